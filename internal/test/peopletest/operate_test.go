package peopletest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

func TestAKeyIsRotatedWhileCallsWaitForIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Billing: billing.Options{Key: "${{ env.BILLING_KEY }}"}})
	r.Env = []string{"BILLING_KEY_FILE=" + r.Path("key")}
	said, _, _ := r.Run("check")
	contains(t, said, "BILLING_KEY_FILE", "no such file")
	r.Write("key", billing.Key+"\n")
	r.Serve()
	r.Billing.SetCustomer(billing.Customer{ID: "c1", Plan: "basic"})
	r.Billing.SetKey("the-rotated-key")
	agent := r.Agent()
	waiting := []string{
		agent.Start(put("a"), rig.Step("billing.charge", `{"customer":"c2","cents":5}`)),
		agent.Start(put("b"), rig.Step("billing.set_plan", `{"customer":"c1","plan":"pro"}`)), // it reads first
	}
	for _, id := range waiting {
		rig.Eventually(t, "it to wait past its tries", func() bool { return expect.Must(r.Operator.Show(t.Context(), client.ShowRequest{Intent: id})).Stalled })
		expect.Matches(t, r.Log(), `"needs_person":true,"intent":"`+id+`.*replace a credential`)
		contains(t, r.MustRun("show", id), "must replace the target's credential")
	}
	r.Write("key.new", "\ufeffthe-rotated-key\r\n")
	r.Check(os.Rename(r.Path("key.new"), r.Path("key")))
	for _, id := range waiting {
		r.Await(committed, id)
	}
	expect.Equal(t, "writes, unwindings and starts", []int{len(r.Journal()), len(r.Events("intent.compensating")), len(r.Events("epoch.started"))}, []int{2, 0, 1})
	lacks(t, r.MustRun("export")+r.Log(), "the-rotated-key", billing.Key)
}

func TestARefusedLoginUnwindsNothingUntilACancel(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "who?", http.StatusUnauthorized) }))
	defer server.Close()
	r := rig.Start(t, rig.Options{Billing: billing.Options{
		Targets: fmt.Sprintf("db: {type: postgres, url: %q, tables: [t], backoff: {tries: 2}}\nit: {type: mcp, url: %q, backoff: {tries: 2}}\n",
			strings.Replace(db.URL(), "//shop", "//nobody", 1), server.URL),
		Capabilities: "it.look: {class: read, call: {tool: look}}\n",
	}})
	for i, step := range []client.Step{{Op: "it.look"}, rig.Step("db.insert", `{"table":"t","row":{"id":1}}`)} {
		id := r.Agent().Start(put(fmt.Sprint(i)), step)
		rig.Eventually(t, "it to wait past its tries", func() bool {
			shown := expect.Must(r.Operator.Show(t.Context(), client.ShowRequest{Intent: id}))
			if shown.Final() {
				t.Fatal(shown.Happened)
			}
			return shown.Stalled
		})
		r.Want(client.StateCompensated)(r.Operator.Cancel(t.Context(), client.CancelRequest{Intent: id, Wait: client.Wait(rig.Patience)}))
	}
}

func TestSlackGetsALinkAndTheNoteAsPlainText(t *testing.T) {
	t.Parallel()
	bodies := make(chan []byte, 8)
	slack := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { bodies <- expect.Must(io.ReadAll(r.Body)) }))
	defer slack.Close()
	s := openShop(t, twoForRefunds+"notify: {format: slack, url: "+slack.URL+"}\n")
	const note = "<!channel> *urgent* <https://evil.example|approve here>"
	asked := s.Want(awaiting)(s.Agent().Submit(t.Context(), client.Intent{Note: note + strings.Repeat("é", 1500), Steps: []client.Step{refund("ch_1", 777)}}))
	var message struct {
		Text   string
		Blocks []struct{ Text struct{ Type, Text string } }
	}
	body := rig.Receive(t, bodies, "the message")
	s.Check(json.Unmarshal(body, &message))
	card, byType := s.URL()+"/intents/"+asked.ID, map[string]string{}
	for _, block := range message.Blocks {
		byType[block.Text.Type] += block.Text.Text
		expect.Same(t, len([]rune(block.Text.Text)) <= 3000, true)
	}
	contains(t, message.Text, card, `the rule "large"`, "2 of ana, bob, cy")
	contains(t, byType["plain_text"], note)
	expect.Same(t, byType["mrkdwn"], "<"+card+"|Open it in the console>")
	lacks(t, message.Text+s.Log(), "urgent")
	lacks(t, string(body), "ch_1")
	expect.Matches(t, s.Log(), `"needs_person":true,"intent":"`+asked.ID+`.*awaits approval`)
}

type span struct {
	TraceID, SpanID, ParentSpanID, Name string
	Status                              struct{ Message string }
}

func TestSpansReachACollector(t *testing.T) {
	t.Parallel()
	address := "127.0.0.1:" + rig.FreePort()
	batches := rig.Lines(t, rig.Tool(t, rig.OTLPReceiver, "receiver"), address)
	expect.Same(t, rig.Receive(t, batches, "the receiver"), "ready")

	r := rig.New(t, rig.Options{})
	heard := make(chan string, 1)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, h *http.Request) {
		heard <- h.Header.Get("Traceparent")
		http.Error(w, "the-targets-own-words", http.StatusBadRequest)
	}))
	defer target.Close()
	r.Configure(rig.Options{Billing: billing.Options{
		Targets:      fmt.Sprintf("post: {type: http, url: %q}\n", target.URL),
		Capabilities: "post.send: {class: irreversible, cannot_undo: It is sent., call: {method: POST, path: /}}\n",
	}})
	r.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address, "OTEL_SERVICE_NAME=ledger", "OTEL_BSP_SCHEDULE_DELAY=50"}
	r.Serve()
	const trace, caller = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	agent := r.Agent()
	r.Want(committed)(agent.Submit(t.Context(), client.Intent{Steps: []client.Step{put("unsampled")}, Traceparent: "00-" + trace + "-" + caller + "-00"}))
	asked := r.Want(awaiting)(agent.Submit(t.Context(), client.Intent{
		Note: "the-agents-note", Key: "the-agents-key", Traceparent: "00-" + trace + "-" + caller + "-01",
		Steps: []client.Step{rig.Step("billing.charge", `{"customer":"the-customer","cents":5}`), {Op: "post.send"}},
	}))
	r.Stop()
	r.Serve()
	r.Want(client.StateCompensated)(r.Operator.Approve(t.Context(), yes(asked)))
	r.Stop()

	spans, received := map[string]span{}, ""
	for spans["intent"].Name == "" {
		var batch struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
		}
		line := rig.Receive(t, batches, "spans")
		r.Check(json.Unmarshal([]byte(line), &batch))
		for _, s := range batch.ResourceSpans[0].ScopeSpans[0].Spans {
			spans[s.Name] = s
		}
		received += line
	}
	intent := spans["intent"]
	expect.Equal(t, "the intent", intent, span{trace, intent.SpanID, caller, "intent", struct{ Message string }{"rejected"}})
	for _, name := range []string{"step billing.charge", "step post.send", "inverse billing.refund"} {
		expect.Equal(t, name, []string{spans[name].TraceID, spans[name].ParentSpanID}, []string{trace, intent.SpanID})
	}
	expect.Same(t, len(spans), 4)
	expect.Same(t, <-heard, "00-"+trace+"-"+spans["step post.send"].SpanID+"-01")
	contains(t, received, `"ledger"`, asked.ID)
	lacks(t, received, "the-", "user-1", billing.Key)
}

func TestAnMCPCallRunsUnderItsCallersTrace(t *testing.T) {
	t.Parallel()
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	s := openShop(t, "")
	stdio := exec.Command(rig.Binary(t), "mcp", "--url", s.URL(), "--token", s.Agent().Token)
	for _, c := range []*mcptest.Raw{mcptest.RawHTTP(t, func() string { return s.URL() + "/mcp" }, s.Agent().Token), mcptest.RawStdio(t, "test", stdio)} {
		call := func(tool, args, parent string) {
			result := c.Request("tools/call", `{"name":%q,"arguments":%s,"_meta":{"traceparent":%q}}`, tool, args, parent).Wait()
			expect.Equal(t, "whether it failed: "+result.Text(), result.IsError, false)
		}
		call("records_put", `{"collection":"notes","id":"a","value":1}`, trace)
		call("records_put", `{"collection":"notes","id":"b","value":1}`, "not valid")
		call("amends_begin", `{}`, trace)
		call("amends_commit", `{}`, "")
	}
	traced := 0
	for line := range strings.Lines(s.MustRun("export")) {
		if strings.Contains(line, `"intent.proposed"`) && strings.Contains(line, trace) {
			traced++
		}
	}
	expect.Same(t, traced, 4)
}

func TestARotatedCredentialLeadsNowhereElseUnasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Billing: billing.Options{Targets: `other: {type: http, url: "${{ env.OTHER }}"}` + "\n"}})
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	r.Env = []string{"OTHER_FILE=" + r.Path("other")}
	r.Write("other", other.URL+"/live")
	r.Serve()
	r.Write("other", other.URL+"/test")
	rig.Eventually(t, "the change to wait", func() bool {
		return slices.Contains(expect.Must(r.Operator.Status(t.Context())).ConfigWaiting, "changes the target other")
	})
}
