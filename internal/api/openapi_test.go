package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/amends/client"
)

// A conformer is an HTTP transport that holds all that passes to the OpenAPI document.
type conformer struct {
	*testing.T
	compiler *jsonschema.Compiler
	answered map[string]bool // verbs, with 200
}

func newConformer(t *testing.T) *conformer {
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(OpenAPI())))
	// Replies are open to later fields, but today's must all be described.
	for _, schema := range document.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any) {
		schema.(map[string]any)["additionalProperties"] = false
	}
	c := &conformer{t, jsonschema.NewCompiler(), map[string]bool{}}
	c.compiler.AssertFormat()
	if err := c.compiler.AddResource("urn:amends:api", document); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *conformer) fits(place string, body []byte) error {
	schema := must(c.compiler.Compile("urn:amends:api#" + place + "/content/application~1json/schema"))
	return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(body))))
}

func (c *conformer) RoundTrip(request *http.Request) (*http.Response, error) {
	verb, asked := strings.TrimPrefix(request.URL.Path, "/v1/"), must(io.ReadAll(must(request.GetBody())))
	response := must(http.DefaultTransport.RoundTrip(request))
	defer response.Body.Close()
	reply := must(io.ReadAll(response.Body))
	operation, place := "/paths/~1v1~1"+verb+"/post", "/components/responses/Error"
	if response.StatusCode == http.StatusOK {
		place, c.answered[verb] = operation+"/responses/200", true
	}
	if err := c.fits(operation+"/requestBody", asked); (err == nil) == (response.StatusCode == http.StatusBadRequest) {
		c.Errorf("%s %s got status %d, and the document says: %v", verb, asked, response.StatusCode, err)
	}
	if err := c.fits(place, reply); err != nil {
		c.Errorf("the reply to %s: %v\n%s", verb, err, reply)
	}
	return &http.Response{StatusCode: response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(reply))}, nil
}

func TestRealRequestsAndRepliesFitTheOpenAPIDocument(t *testing.T) {
	r, c := newRig(t), newConformer(t)
	send := func(token, verb, format string, values ...any) (reply client.Receipt) {
		caller := must(client.New(r.http.URL, token, client.WithHTTPClient(&http.Client{Transport: c})))
		text, _ := caller.CallRaw(r.ctx, verb, fmt.Appendf(nil, format, values...)) // the conformer judges errors too
		var named struct {
			ID       string `json:"id"`
			PlanHash string `json:"plan_hash"`
		}
		_ = json.Unmarshal(text, &named)
		return client.Receipt{ID: named.ID, PlanHash: named.PlanHash}
	}
	root, clerk := r.root.token, r.agent("ana")
	const put = `{"op":"records.put","args":{"collection":"notes","id":"1","value":{"n":1.50}}}`
	send(root, "savepoint", `{"name":"start"}`)
	first := send(clerk.token, "submit", `{"key":"k","wait":"1m","steps":[%s,{"op":"shop.charge","name":"pay","args":{"cents":5}}]}`, put)
	send(clerk.token, "submit", `{"steps":[%s],"dry_run":true}`, put)
	send(clerk.token, "submit", `{"steps":[{"op":"no.such"}]}`)
	for _, verb := range []string{"approve", "deny"} {
		asking := send(clerk.token, "submit", `{"steps":[{"op":"shop.mail"}]}`)
		send(root, "attention", `{}`)
		send(root, verb, `{"intent":%q,"plan_hash":%q}`, asking.ID, asking.PlanHash)
	}
	send(root, "resolve", `{"intent":%q,"as":"applied","result":{"id":"ch_2"}}`, send(clerk.token, "submit", `{"steps":[{"op":"shop.flaky"}]}`).ID)
	send(root, "dismiss", `{"intent":%q}`, send(clerk.token, "submit", `{"steps":[{"op":"records.get","optional":true,"args":{"collection":"notes","id":"none"}}]}`).ID)
	open := send(clerk.token, "begin", `{"key":"open","idle":"1h","on_failure":"continue"}`)
	for _, step := range []string{`"op":"shop.charge","args":{"cents":5}`, `"op":"shop.mail"`, `"op":"no.such"`} {
		send(clerk.token, "add", `{"intent":%q,%s}`, open.ID, step)
	}
	send(clerk.token, "step", `{"intent":%q,"step":1}`, open.ID)
	const process = "0123456789012345678901"
	send(root, "declare", `{"process":%q,"tools":[{"name":"app.book","undo":true,"lease":"5s"}]}`, process)
	send(root, "work", `{"process":%q,"wait":"0s"}`, process)
	send(root, "extend", `{"process":%q,"tasks":["none"]}`, process)
	send(root, "lend", `{"process":%q,"task":"none","turn":1,"answer":{"rows":[["1",null]],"tag":"SELECT 1"}}`, process)
	send(root, "report", `{"process":%q,"report":{"task":"none","outcome":"done","result":1}}`, process)
	send(clerk.token, "commit", `{"intent":%q}`, open.ID)
	send(clerk.token, "cancel", `{"intent":%q}`, open.ID)
	send(root, "records.get", `{"collection":"notes","id":"1"}`)
	send(root, "records.get", `{"collection":"notes","id":"1","at":"start"}`)
	send(root, "records.list", `{"collection":"notes"}`)
	send(root, "restore", `{"name":"start","dry_run":true}`)
	for _, verb := range []string{"undo", "show", "earlier", "cancel"} {
		send(root, verb, `{"intent":%q}`, first.ID)
	}
	for _, verb := range []string{"history", "changes"} {
		send(root, verb, `{"resource":"records/notes/1"}`)
	}
	send(root, "ids", `{"of":"intents"}`)
	send(root, "session.open", `{"agent":"clerk","requester":"bo","ttl":"1h","params":{"a":1}}`)
	send(root, "token.create", `{"name":"desk","role":"approver"}`)
	send(root, "token.revoke", `{"name":"desk"}`)
	send(root, "subject.erase", `{"subject":"42"}`)
	for _, verb := range []string{"session.show", "capabilities", "session.close", "erase"} {
		send(root, verb, `{"session":%q}`, clerk.name)
	}
	for _, wrong := range []string{`{}`, `{"intent":1}`, `{"intent":"i","colour":"red"}`} {
		send(root, "show", "%s", wrong)
	}
	for _, v := range Verbs() {
		if !c.answered[v.Name] {
			send(root, v.Name, `{}`)
		}
		if !c.answered[v.Name] {
			t.Errorf("no request of %s was taken; add one to this test", v.Name)
		}
	}
}
