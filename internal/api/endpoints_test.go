package api

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"example.com/amends/client"
	"example.com/amends/internal/base/pool"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
)

func TestEveryVerbRoleAndEndpoint(t *testing.T) {
	r := newRig(t)
	// Written out apart from the table, so that a slip there shows here.
	allowed := map[string]string{
		approver:             "overview show approve deny attention earlier ids",
		auditor:              "overview intents earlier sessions resources changes outcomes session.show show savepoints log history drift records.get records.list ids token.list",
		host:                 "session.open session.close session.show ids declare work extend report lend",
		agent:                "session.show capabilities submit begin add step commit show cancel undo savepoint savepoints restore halt ids",
		rules.RoleSubscriber: "",
		operator:             strings.NewReplacer("submit", "", "begin", "", "add", "", "step", "", "commit", "").Replace(strings.Join(verbNames, " ")),
	}
	for role, verbs := range allowed {
		p := r.root
		if role != operator {
			p = r.principal("default", role)
		}
		for name, call := range r.endpoints(p) {
			for _, v := range Verbs() {
				want := http.StatusForbidden
				if slices.Contains(strings.Fields(verbs), v.Name) {
					want = http.StatusBadRequest
				}
				if reply, err := call(r.ctx, v.Name, []byte(`{"nonsense":1}`)); statusOf(reply, err) != want {
					t.Fatalf("%s, %s over %s: got %v, want status %d", v.Name, role, name, err, want)
				}
			}
		}
	}
}

func TestBadTokensAllGetOneAnswer(t *testing.T) {
	r := newRig(t)
	revoked, closed := r.principal("default", auditor), r.agent("ana")
	must(r.operator.RevokeToken(r.ctx, client.TokenRequest{Name: revoked.name}))
	r.equal(must(r.operator.CloseSession(r.ctx, client.SessionRequest{Session: closed.name})).State, "closed")
	expired := must(r.operator.OpenSession(r.ctx, client.OpenSessionRequest{Agent: "clerk", Requester: "ana", TTL: 1}))
	unknown, _ := tenant.NewToken("default")
	nowhere, _ := tenant.NewToken("nowhere")
	for _, token := range []string{"nonsense", unknown, nowhere, revoked.token, closed.token, expired.Token} {
		_, err := r.overHTTP(principal{token: token}).CallRaw(r.ctx, "nonsense", []byte("{"))
		r.equal(err, error(&client.Error{Code: "unauthorized", Status: 401, Message: "the token is wrong, expired or revoked"}))
		r.equal(statusOf(client.New(r.nats.URL(), token, client.WithPrincipal("x"))), 401)
	}
}

func (r *rig) natsConn(p principal) *nats.Conn {
	conn := must(nats.Connect(r.nats.URL(), nats.Token(p.token), nats.CustomInboxPrefix("_INBOX."+p.name)))
	r.Cleanup(conn.Close)
	return conn
}

func message(verb, token, body string) *nats.Msg {
	return &nats.Msg{Subject: "amends.api.default." + verb, Header: nats.Header{"authorization": {"bearer " + token}}, Data: []byte(body)}
}

func TestTenantsAreApart(t *testing.T) {
	r := newRig(t)
	stranger := r.principal("other", operator)
	receipt := r.submit(r.overHTTP(r.agent("ana")), put("1", "1"))
	r.equal(statusOf(r.overNATS(stranger).Show(r.ctx, client.ShowRequest{Intent: receipt.ID})), 404)

	reply := must(r.natsConn(r.root).RequestMsgWithContext(r.ctx, message("status", stranger.token, "")))
	r.equal(reply.Header.Get("Nats-Service-Error-Code"), "401")
	r.contains(reply.Header.Get("Nats-Service-Error"), "wrong")
	r.contains(string(reply.Data), `{"error":{"code":"unauthorized"`)
}

func TestMessageWithoutReplySubjectIsTaken(t *testing.T) {
	r := newRig(t)
	p := r.agent("ana")
	if err := r.natsConn(p).PublishMsg(message("submit", p.token, `{"key":"k","steps":[{"op":"shop.slow"}]}`)); err != nil {
		t.Fatal(err)
	}
	<-r.arrived
	close(r.release)
	r.states(must(r.overNATS(p).Submit(r.ctx, client.Intent{Key: "k", Steps: []client.Step{{Op: "shop.slow"}}})), "committed: applied")
	r.equal(len(r.arrived), 0)
}

func TestClientFindsAWrongPrincipalOrTenant(t *testing.T) {
	r := newRig(t)
	_, err := client.New(r.nats.URL(), r.root.token, client.WithPrincipal("someone"))
	r.contains(fmt.Sprint(err), `not that of "someone"`)
	_, err = r.overNATS(principal{"other", r.root.name, r.root.token}).Status(r.ctx)
	r.contains(fmt.Sprint(err), "WithTenant")
}

func TestLargeBodies(t *testing.T) {
	r := newRig(t)
	for name, call := range r.endpoints(r.agent("ana")) {
		t.Log(name)
		r.equal(statusOf(call(r.ctx, "submit", make([]byte, BodyBytesMax+1))), 413)
		r.equal(statusOf(call(r.ctx, "halt", make([]byte, smallBodyBytesMax+1))), 413)
	}
	// A body of unstated length.
	request := must(http.NewRequest(http.MethodPost, r.http.URL+"/v1/status", io.MultiReader(strings.NewReader(strings.Repeat(" ", 1<<20)))))
	request.Header.Set("Authorization", "Bearer "+r.root.token)
	response, err := r.http.Client().Do(request)
	r.equal(err, nil)
	defer response.Body.Close()
	r.equal(response.StatusCode, 413)
}

func TestStrangerIsAnsweredBeforeItsBody(t *testing.T) {
	r := newRig(t)
	conn := must(net.Dial("tcp", r.http.Listener.Addr().String()))
	defer conn.Close()
	fmt.Fprint(conn, "POST /v1/submit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer x\r\nContent-Length: 8000000\r\n\r\n")
	r.contains(must(bufio.NewReader(conn).ReadString('\n')), "401")
}

func TestStopsGetThroughWhenAllElseIsFull(t *testing.T) {
	r := newRig(t)
	clerk := r.overNATS(r.agent("ana"))
	running := must(clerk.Submit(r.ctx, client.Intent{Wait: client.Wait(0), Steps: []client.Step{{Op: "shop.slow"}}}))
	<-r.arrived
	defer close(r.release)

	found, _ := r.api.capacity.Load("default")
	ordinary := found.(*capacity).ordinary
	ordinary.mu.Lock()
	ordinary.requests -= 2 * ordinaryRequestsMax
	ordinary.mu.Unlock()

	_, err := clerk.Show(r.ctx, client.ShowRequest{Intent: running.ID})
	e, _ := errors.AsType[*client.Error](err)
	r.equal([]any{e.Status, e.RetryAfter}, []any{429, time.Second})
	r.states(must(clerk.Cancel(r.ctx, client.CancelRequest{Intent: running.ID, Wait: client.Wait(time.Hour)})), "running: prepared")
	halted := must(r.operator.Halt(r.ctx, client.HaltRequest{}))
	r.equal([]any{halted.Halted, len(halted.InFlight)}, []any{true, 1})
	r.equal([]any{halted.InFlight[0].Intent, halted.InFlight[0].Op}, []any{running.ID, "shop.slow"})
}

func TestRelayedCancelsOfAgentsLeaveRoomForAHalt(t *testing.T) {
	arrived, release := make(chan string), make(chan struct{})
	d := &natsEndpoint{ctx: t.Context(), running: pool.New(), api: New(Options{
		Role: func(token string) string { return strings.TrimPrefix(token, "amends_default_") },
		Relay: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			arrived <- r.URL.Path
			<-release
		}),
	})}
	defer d.running.Close()
	defer close(release)
	send := func(role, verb string) {
		d.receive(&nats.Msg{Subject: "amends.api.default." + verb, Header: nats.Header{"Authorization": {"Bearer amends_default_" + role}}})
	}
	for range urgentRequestsMax {
		send(agent, "cancel")
		<-arrived
	}
	send(agent, "cancel") // is turned away
	send(operator, "halt")
	select {
	case path := <-arrived:
		if path != "/v1/halt" {
			t.Fatalf("%s was passed on, beyond its lane", path)
		}
	case <-time.After(time.Minute):
		t.Fatal("the halt was not passed on")
	}
}

func TestTicketsGiveBackWhatTheyTook(t *testing.T) {
	from, to := newLane(1, 10), newLane(1, 10)
	var first, second permit
	if !first.enter(from) || second.enter(from) || !first.grow(6) || !first.enter(to) || !second.enter(from) || first.grow(6) {
		t.Fatal("a lane took too much, or too little")
	}
	first.release()
	second.release()
	if from.requests != 1 || from.bytes != 10 || to.requests != 1 || to.bytes != 10 {
		t.Fatalf("the lanes are left as %+v and %+v", from, to)
	}
}

func TestPanicEndsOnlyItsRequest(t *testing.T) {
	r := newRig(t)
	a := New(Options{Tenant: r.tenant, Revoked: func(string, string) { panic("broken") }})
	r.principal("default", auditor)
	r.equal(statusOf(a.Call(r.ctx, r.root.token, "token.revoke", []byte(`{"name":"the-auditor"}`))), 500)
	r.equal(statusOf(a.Call(r.ctx, r.root.token, "status", nil)), 200)
}

func TestBadRequests(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		verb, body string
		status     int
		want       string
	}{
		{"sumbit", `{}`, 404, `did you mean "submit"`},
		{"submit", `{}`, 403, "session.open"},
		{"token.create", `{"name":"a.b","role":"host"}`, 400, "field /name"},
		{"token.create", `{"name":"a","role":"admin"}`, 400, "field /role"},
		{"token.create", `{"name":"the-operator","role":"host"}`, 409, "in use"},
		{"session.open", `{"agent":"clerk"}`, 400, "field /requester"},
		{"session.open", `{"agent":"clerk","requester":"a\u0000b"}`, 400, "control characters"},
		{"session.open", `{"agent":"clerk","requester":"a","ttl":"366d"}`, 400, "365d"},
		{"session.open", `{"agent":"clerk","requester":"a","params":[]}`, 400, "field /params"},
		{"session.open", `{"agent":"clerk","requester":"a","params":{"a":"` + strings.Repeat("x", paramsBytesMax) + `"}}`, 413, "field /params"},
		{"session.open", `{"agent":"clark","requester":"a"}`, 400, `did you mean "clerk"`},
		{"show", `{"intent":"x"}`, 404, "no intent"},
		{"approve", `{"intent":"x"}`, 400, "plan_hash"},
		{"resolve", `{"intent":"x","as":"keep","result":1}`, 400, "field /result"},
		{"undo", `{"intent":"x","last":1}`, 400, "exactly one"},
		{"undo", `{"last":1,"on_conflict":"merge"}`, 400, "refuse, keep, force"},
		{"halt", `{"agent":"clerk","target":"shop"}`, 400, "at most one"},
		{"log", `{"state":"done"}`, 400, "committed"},
		{"log", `{"after":"x"}`, 400, "field /after"},
		{"history", `{"resource":"records","after":"abc"}`, 400, "field /after"},
		{"records.get", `{"collection":"c","id":"1"}`, 404, "no record"},
		{"records.get", `{"collection":"c","id":"1","at":"never"}`, 404, "no savepoint"},
		{"records.get", `{"collection":"c","id":"1","at":999999}`, 400, "field /at"},
	} {
		reply, err := r.operator.CallRaw(r.ctx, c.verb, []byte(c.body))
		if statusOf(reply, err) != c.status || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s %s: got %d %v, want %d %s", c.verb, clip(c.body, 100), statusOf(reply, err), err, c.status, c.want)
		}
	}
}

func TestEveryVerbIsDocumented(t *testing.T) {
	page := string(must(os.ReadFile("../../docs/reference/api.md")))
	for _, v := range Verbs() {
		if !strings.Contains(page, "\n| `"+v.Name+"` |") && !strings.Contains(page, "\n| [`"+v.Name+"`](") {
			t.Errorf("docs/reference/api.md has no row for %s", v.Name)
		}
	}
}
