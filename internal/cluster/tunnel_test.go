package cluster

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const patience = 30 * time.Second

// A pair is the nodes a and b, on a NATS server that loses every "drop".
type pair struct {
	*testing.T
	server *server.Server
	a, b   *Tunnels
	forget context.CancelFunc // has b take a for gone
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{T: t}
	lossy := &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{nodesPrefix + "*.*.drop"}}}
	var err error
	p.server, err = server.NewServer(&server.Options{DontListen: true, NoSigs: true, Users: []*server.User{{Username: "node", Permissions: lossy}}})
	p.check(err)
	p.server.Start()
	t.Cleanup(p.server.Shutdown)
	var presence context.Context
	presence, p.forget = context.WithCancel(t.Context())
	listen := func(id string) *Tunnels {
		ts, err := Listen(id, p.connect(), Secret{[]byte("key")}, func(context.Context, string, string) (context.Context, bool) { return presence, true })
		p.check(err)
		t.Cleanup(func() { ts.Shutdown(t.Context()) })
		return ts
	}
	p.a, p.b = listen("a"), listen("b")
	return p
}

func (p *pair) check(err error) {
	if p.Helper(); err != nil {
		p.Fatal(err)
	}
}

func (p *pair) connect() *nats.Conn {
	conn, err := nats.Connect("", nats.InProcessServer(p.server), nats.UserInfo("node", ""), nats.Timeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	p.check(err)
	p.Cleanup(conn.Close)
	return conn
}

func (p *pair) dial() net.Conn {
	conn, err := p.a.Dial(p.Context(), p.Context(), "b", "test")
	p.check(err)
	return conn
}

// hear returns all that b's next connection brings.
func (p *pair) hear() <-chan string {
	heard := make(chan string, 1)
	go func() {
		var text []byte
		if conn, err := p.b.Accept(); err == nil {
			text, _ = io.ReadAll(conn)
		}
		heard <- string(text)
	}()
	return heard
}

func TestRecordedRequestIsNotTakenAgain(t *testing.T) {
	p := newPair(t)
	recorder := p.connect()
	tape, err := recorder.SubscribeSync(nodesPrefix + "b.>")
	p.check(err)
	p.check(recorder.Flush())

	heard := p.hear()
	conn := p.dial()
	_, err = io.WriteString(conn, "pay")
	p.check(err)
	p.check(conn.(dialled).Conn.Close())
	if text := <-heard; text != "pay" {
		t.Fatalf("b heard %q", text)
	}
	dial, err := tape.NextMsg(patience)
	p.check(err)
	chunk, err := tape.NextMsg(patience)
	p.check(err)
	for probe := strings.TrimSuffix(dial.Subject, "dial") + "9"; ; { // until b has forgotten the tunnel
		if answer, err := recorder.Request(probe, nil, resendPause); err == nil && string(answer.Data) == refused {
			break
		}
	}

	heard = p.hear()
	_, err = recorder.Request(dial.Subject, dial.Data, patience)
	p.check(err)
	_, _ = recorder.Request(chunk.Subject, chunk.Data, resendAfter)
	p.forget()
	if text := <-heard; text != "" {
		t.Errorf("b heard %q again", text)
	}
}

func TestCallerLearnsOfAnEndThatItWasNotTold(t *testing.T) {
	p := newPair(t)
	p.hear()
	conn := p.dial()
	p.check(conn.SetReadDeadline(time.Now().Add(patience)))
	p.forget()
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the caller still waits for an answer: %v", err)
	}
}
