package natsserver

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"
	"github.com/rs/zerolog"

	"example.com/amends/internal/test/expect"
	"example.com/amends/streams"
)

var (
	alice = Principal{Name: "alice", Role: "agent"}
	bob   = Principal{Name: "bob", Role: "agent"}
)

func TestServerSyncsAlwaysAndStartsQuietly(t *testing.T) {
	var log lockedBuffer
	s := expect.Must(Start(Options{Dir: t.TempDir(), Log: zerolog.New(&log).Level(zerolog.InfoLevel)}))
	expect.Same(t, s.nats.JetStreamConfig().SyncAlways, true)
	expect.Same(t, s.URL(), "")
	expect.Same(t, s.nats.Addr() == nil, true)
	expect.OK(t, expect.Must(s.Streams().Ledger(t.Context(), "default", "")).Close())
	s.Shutdown()
	expect.Same(t, log.String(), "")
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	r := newRig(t)
	expect.Fails(t, expect.ErrOf(Start(Options{Dir: t.TempDir(), Listen: r.nats.Addr().String()})), nil, "address already in use")
	expect.Fails(t, expect.ErrOf(Start(Options{Dir: t.TempDir(), Listen: "7422"})), nil, "not host:port")
	expect.Fails(t, expect.ErrOf(Start(Options{})), nil, "Dir is empty")
	expect.Fails(t, expect.ErrOf(r.Streams().Ledger(r.ctx, "a.b", "")), nil, "tenant")
	expect.Fails(t, expect.ErrOf(r.Streams().Feed(r.ctx, "*")), nil, "tenant")
	expect.Fails(t, expect.ErrOf(r.Services("")), nil, "tenant")
}

func TestTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	defer issuer.Close()
	s := expect.Must(Start(Options{
		Dir: t.TempDir(), Listen: ":0", TLS: &tls.Config{Certificates: issuer.TLS.Certificates},
		Authenticate: func(string) (Principal, bool) { return Principal{Tenant: "default", Name: "alice"}, true },
	}))
	defer s.Shutdown()
	expect.Matches(t, s.URL(), `^tls://127\.0\.0\.1:`)
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	conn := expect.Must(nats.Connect(s.URL(), nats.Token("t"), nats.Timeout(expect.Patience), nats.Secure(&tls.Config{RootCAs: roots})))
	defer conn.Close()
	expect.Same(t, expect.Must(conn.TLSConnectionState()).HandshakeComplete, true)
}

func TestSignIn(t *testing.T) {
	r := newRig(t)
	token := r.token(alice)
	for _, way := range []nats.Option{nats.Token(token), nats.UserInfo("anyone", token), nats.UserInfo(token, "")} {
		expect.Must(nats.Connect(r.URL(), way, nats.Timeout(expect.Patience))).Close()
	}
	for _, way := range []nats.Option{
		nats.Name("no token"),
		nats.Token("secret-wrong"),
		nats.UserInfo("secret-wrong", ""),
		nats.Token(r.auth.inProcessToken(r.store)),
		nats.Token(r.token(Principal{Name: "late", Expires: time.Now().Add(-time.Second)})),
		nats.Token(r.token(Principal{Name: ">"})),
		nats.Token(r.token(Principal{Name: "alice", Tenant: "*"})),
		nats.Token(r.token(Principal{Name: "spy", Role: "service", Prefix: "_INBOX"})),
	} {
		expect.Fails(t, expect.ErrOf(nats.Connect(r.URL(), way, nats.Timeout(expect.Patience))), nats.ErrAuthorization, "")
	}
	expect.Same(t, strings.Contains(r.log.String(), "secret-"), false)
}

func TestStockCLICallsTheAPI(t *testing.T) {
	r := newRig(t)
	r.echo()
	for _, flag := range []string{"--token", "--user"} {
		out := expect.Must(r.natsCommand(alice, flag, r.token(alice), "request", "amends.api.default.submit", "hello").CombinedOutput())
		expect.Matches(t, string(out), "amends.api.default.submit hello")
	}
}

func TestRequestsReachTheAPI(t *testing.T) {
	r := newRig(t)
	requests := expect.Must(r.Conn().SubscribeSync(allAPI))
	expect.OK(t, r.Conn().Flush())
	c := r.client(alice)
	expect.OK(t, c.PublishMsg(&nats.Msg{Subject: "amends.api.default.submit", Header: nats.Header{"Authorization": {"Bearer x"}}, Data: make([]byte, 8<<20)}))
	m := expect.Must(requests.NextMsg(expect.Patience))
	expect.Same(t, len(m.Data), 8<<20)
	expect.Same(t, m.Reply, "")
	expect.Same(t, m.Header.Get("Authorization"), "Bearer x")
	expect.Same(t, expect.Must(r.store.ServiceExportResponseThreshold(allAPI)) > 90*time.Second, true)
}

func TestAnswerArrivesAfterTheLongestWait(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	expect.Must(r.Conn().Subscribe(allAPI, func(m *nats.Msg) {
		time.AfterFunc(95*time.Second, func() { _ = m.Respond([]byte("late")) })
	}))
	expect.OK(t, r.Conn().Flush())
	expect.Same(t, string(expect.Must(r.client(alice).RequestWithContext(r.ctx, "amends.api.default.submit", nil)).Data), "late")
}

func TestAgentIsConfined(t *testing.T) {
	r := newRig(t)
	c := r.client(alice)
	c.cannotPublish(t, "amends.api.other.submit", "amends.ledger.default", "amends.events.default.intent.committed",
		"$JS.API.STREAM.INFO.AMENDS_LEDGER_default", "$SYS.REQ.USER.INFO", "_INBOX.bob.x", "billing.charge")
	c.cannotSubscribe(t, ">", "amends.api.default.*", "_INBOX.>", "_INBOX.*.>", "_INBOX.bob.>", "_R_.>", "amends.events.>")
}

func TestReplySubjectsLeadNowhere(t *testing.T) {
	r := newRig(t)
	r.echo()
	r.fill(r.ledger(), 1)
	r.feed()
	victim, service := r.client(bob), r.client(Principal{Name: "billing", Role: "service", Prefix: "billing"})
	inbox, calls := expect.Must(victim.SubscribeSync("_INBOX.bob.x")), expect.Must(service.SubscribeSync("billing.>"))
	expect.OK(t, victim.Flush())
	expect.OK(t, service.Flush())

	for _, p := range []Principal{alice, auditor} {
		c := r.client(p)
		subjects := []string{"amends.api.default.submit"}
		if p.audits() {
			expect.Must(c.js.CreateConsumer(r.ctx, ledgerName, jetstream.ConsumerConfig{Name: "mine", InactiveThreshold: time.Hour}))
			subjects = append(subjects, "$JS.API.STREAM.INFO."+ledgerName, pullAPI+ledgerName+".mine")
		}
		for _, subject := range subjects {
			for _, reply := range []string{"amends.ledger.default", "amends.events.default.x", "amends.blobs.default.x", "_INBOX.bob.x", "billing.charge"} {
				expect.OK(t, c.PublishRequest(subject, reply, nil))
			}
		}
		// Answers come in order, so those above have gone wherever they go.
		expect.Must(c.Request("amends.api.default.submit", nil, expect.Patience))
		if p.audits() {
			expect.Must(c.js.Consumer(r.ctx, ledgerName, "mine"))
		}
		expect.OK(t, c.PublishRequest("amends.api.default.submit", "$JS.API.STREAM.DELETE."+ledgerName, nil))
		expect.Fails(t, expect.Receive(t, c.errs), nats.ErrPermissionViolation, "Reply")
	}

	expect.OK(t, victim.PublishRequest("amends.api.default.show", "_INBOX.bob.x", []byte("own")))
	expect.Same(t, string(expect.Must(inbox.NextMsg(expect.Patience)).Data), "amends.api.default.show own")
	expect.OK(t, expect.Must(r.Services("default")).Publish("billing.real", nil))
	expect.Same(t, expect.Must(calls.NextMsg(expect.Patience)).Subject, "billing.real")
	expect.Same(t, [3]uint64{r.count(ledgerName), r.count(feedName), r.count(blobsName)}, [3]uint64{1, 0, 0})
}

func TestConnectionsEndWithTheirAuthority(t *testing.T) {
	r := newRig(t)
	r.echo()
	first, second := r.client(alice), r.client(alice)
	namesake := r.client(Principal{Tenant: "other", Name: "alice"})
	r.Disconnect("default", "alice")
	expect.Receive(t, first.closed)
	expect.Receive(t, second.closed)
	expect.Must(namesake.Request("amends.api.other.show", nil, expect.Patience))

	expect.Receive(t, r.client(Principal{Name: "brief", Expires: time.Now().Add(3 * time.Second)}).closed)
}

func TestRevocationDuringSignInIsNotMissed(t *testing.T) {
	var s *Server
	started, revoked := make(chan struct{}), false
	s = expect.Must(Start(Options{Dir: t.TempDir(), Listen: ":0", Authenticate: func(string) (Principal, bool) {
		<-started
		valid := !revoked
		revoked = true
		s.Disconnect("default", "alice")
		return Principal{Tenant: "default", Name: "alice"}, valid
	}}))
	defer s.Shutdown()
	close(started)
	expect.Fails(t, expect.ErrOf(nats.Connect(s.URL(), nats.Token("t"), nats.Timeout(expect.Patience))), nats.ErrAuthorization, "")
}

func TestAccountsOfPastSessionsAreUsedAgain(t *testing.T) {
	r := newRig(t)
	requests := expect.Must(r.Conn().SubscribeSync(allAPI))
	expect.OK(t, r.Conn().Flush())
	gone := r.client(alice)
	expect.OK(t, gone.PublishRequest("amends.api.default.submit", "_INBOX.bob.x", nil))
	unanswered := expect.Must(requests.NextMsg(expect.Patience))
	gone.Close()

	const sessions = 6 * sweepConnectionsMin
	for i := range sessions {
		r.client(Principal{Name: fmt.Sprint("session", i)}).Close()
	}
	r.auth.mu.Lock()
	accounts, held := r.auth.accounts, len(r.auth.assigned[principalKey{"default", "alice"}])
	r.auth.mu.Unlock()
	expect.Same(t, accounts < sessions/2, true)
	expect.Same(t, held, 1) // while an answer is due, nobody else gets the account
	expect.OK(t, unanswered.Respond(nil))
}

func TestServiceAnswersUnderItsPrefix(t *testing.T) {
	r := newRig(t)
	caller := expect.Must(r.Services("default"))
	expect.Fails(t, expect.ErrOf(caller.Request("pay.v1.charge", nil, expect.Patience)), nats.ErrNoResponders, "")

	billing := Principal{Name: "billing", Role: "service", Prefix: "pay.v1"}
	c := r.client(billing)
	expect.Must(micro.AddService(c.Conn, micro.Config{Name: "billing", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: "pay.v1.charge",
		Handler: micro.HandlerFunc(func(q micro.Request) { _ = q.Respond([]byte(q.Headers().Get("Idempotency-Key"))) }),
	}}))
	expect.OK(t, c.Flush())
	reply := expect.Must(caller.RequestMsg(&nats.Msg{Subject: "pay.v1.charge", Header: nats.Header{"Idempotency-Key": {"k1"}}}, expect.Patience))
	expect.Same(t, string(reply.Data), "k1")
	expect.Same(t, len(c.errs), 0)
	expect.Fails(t, expect.ErrOf(expect.Must(r.Services("other")).Request("pay.v1.charge", nil, expect.Patience)), nats.ErrNoResponders, "")

	c = r.client(billing)
	c.cannotSubscribe(t, "mail.>", "pay.>", "_INBOX.>")
	c.cannotPublish(t, "mail.send", "pay.v1.charge", "amends.ledger.default", caller.NewRespInbox())
}

func TestFullStoreRefuses(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	head := r.fill(l, 2)[2]
	expect.OK(t, r.store.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {MaxStore: 1024, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1}}))
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, frameOf(strings.Repeat("x", 2048)))), streams.ErrRefused, "frame 3.*full")
	expect.Fails(t, expect.ErrOf(l.PutBlob(r.ctx, make([]byte, 2048))), streams.ErrRefused, "full")
	expect.Same(t, r.count(ledgerName), 2)
}

func TestAFailedWriteIsNotedFromTheLog(t *testing.T) {
	var log serverLog
	log.Errorf("JetStream stream '%s > %s' critical write error: %v", streams.Account, ledgerName, "input/output error")
	expect.Fails(t, log.writeFailure(ledgerName), nil, "input/output error")
	expect.OK(t, log.writeFailure(blobsName))
}
