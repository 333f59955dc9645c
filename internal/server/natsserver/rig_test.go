package natsserver

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
	"example.com/amends/streams"
)

// A rig is a real server in a folder of its own, with the tenant "default".
type rig struct {
	*Server
	t      testing.TB
	ctx    context.Context
	dir    string
	tokens sync.Map
	log    lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func newRig(t testing.TB) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 3*expect.Patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, dir: t.TempDir()}
	r.start()
	t.Cleanup(func() { r.Shutdown() })
	return r
}

func (r *rig) start() {
	r.Server = expect.Must(Start(Options{
		Dir:    filepath.Join(r.dir, "store"),
		Listen: "127.0.0.1:0",
		Log:    zerolog.New(&r.log),
		Authenticate: func(token string) (Principal, bool) {
			found, _ := r.tokens.Load(token)
			p, ok := found.(Principal)
			return p, ok
		},
	}))
}

func (r *rig) headFile() string { return filepath.Join(r.dir, "head.json") }

func (r *rig) ledger() *streams.Ledger {
	l := expect.Must(r.Streams().Ledger(r.ctx, "default", r.headFile()))
	r.t.Cleanup(func() { expect.OK(r.t, l.Close()) })
	return l
}

// feed returns the EVENTS stream, which it makes if need be.
func (r *rig) feed() *streams.Feed {
	f := expect.Must(r.Streams().Feed(r.ctx, "default"))
	if expect.Must(f.Stage(r.ctx)) == streams.FeedAbsent {
		expect.OK(r.t, f.Begin(r.ctx))
		expect.OK(r.t, f.Finish(r.ctx))
	}
	return f
}

// stream gives full control of a stream, as only the server's own process has.
func (r *rig) stream(name string) jetstream.Stream { return expect.Must(r.ledgers.Stream(r.ctx, name)) }

func (r *rig) count(name string) uint64 { return r.stream(name).CachedInfo().State.Msgs }

// fill appends n frames of one event each, and returns every head from the empty one on.
func (r *rig) fill(l *streams.Ledger, n int) []events.Head {
	heads := []events.Head{{}}
	for i := 1; i <= n; i++ {
		heads = append(heads, expect.Must(l.Append(r.ctx, heads[i-1], frameOf(mark(i)))))
	}
	return heads
}

// mark is text by which the nth message can be found in a file.
func mark(n int) string { return fmt.Sprintf("mark-%04d", n) }

func frameOf(names ...string) events.Frame {
	f := events.Frame{Epoch: 1, Count: len(names)}
	for _, name := range names {
		f.Events = expect.Must(events.Append(f.Events, events.Event{Actor: "amends", Body: &events.SavepointCreated{Name: name}}))
	}
	return f
}

func (r *rig) token(p Principal) string {
	if p.Tenant == "" {
		p.Tenant = "default"
	}
	token := "secret-" + events.Digest(fmt.Append(nil, p))[:16]
	r.tokens.Store(token, p)
	return token
}

// A client is a connection through the listener.
type client struct {
	*nats.Conn
	js     jetstream.JetStream
	errs   chan error
	closed chan struct{}
}

func (r *rig) client(p Principal) *client {
	c := &client{errs: make(chan error, 100), closed: make(chan struct{})}
	c.Conn = expect.Must(nats.Connect(r.URL(), nats.Token(r.token(p)), nats.CustomInboxPrefix("_INBOX."+p.Name),
		nats.NoReconnect(), nats.Timeout(expect.Patience),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.errs <- err }),
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) })))
	c.js = expect.Must(jetstream.New(c.Conn))
	r.t.Cleanup(c.Close)
	return c
}

func (c *client) cannotPublish(t testing.TB, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		expect.OK(t, c.Publish(subject, nil))
		expect.Fails(t, expect.Receive(t, c.errs), nats.ErrPermissionViolation, regexp.QuoteMeta(subject))
	}
}

func (c *client) cannotSubscribe(t testing.TB, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		expect.Must(c.SubscribeSync(subject))
		expect.Fails(t, expect.Receive(t, c.errs), nats.ErrPermissionViolation, regexp.QuoteMeta(subject))
	}
}

// echo answers every API request with its subject and body.
func (r *rig) echo() {
	expect.Must(r.Conn().Subscribe(allAPI, func(m *nats.Msg) { _ = m.Respond(fmt.Appendf(nil, "%s %s", m.Subject, m.Data)) }))
	expect.OK(r.t, r.Conn().Flush())
}

// program finds a program that a test needs.
func program(t testing.TB, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	expect.OK(t, err)
	return path
}

// natsCommand prepares the stock CLI for a principal, with no other settings.
func (r *rig) natsCommand(p Principal, args ...string) *exec.Cmd {
	args = append([]string{"--no-context", "--server", r.URL(), "--timeout", "30s", "--inbox-prefix", "_INBOX." + p.Name}, args...)
	cmd := exec.CommandContext(r.ctx, program(r.t, "nats"), args...)
	cmd.Env = []string{"HOME=" + r.dir}
	return cmd
}

func (r *rig) cli(p Principal, args ...string) (string, error) {
	out, err := r.natsCommand(p, append([]string{"--token", r.token(p)}, args...)...).CombinedOutput()
	return string(out), err
}
