package streams

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
)

const (
	ledgerName = "AMENDS_LEDGER_default"
	feedName   = "AMENDS_EVENTS_default"
	blobsName  = "AMENDS_BLOBS_default"
)

// StartServer runs the embedded server on a folder. That server imports this package, so server_test.go sets it from outside.
var StartServer func(dir string) (_ *Store, shutdown func(), _ error)

// A rig is a real server in a folder of its own, with the tenant "default".
type rig struct {
	*Store
	Shutdown func()
	t        testing.TB
	ctx      context.Context
	dir      string
}

func newRig(t testing.TB) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 3*expect.Patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, dir: t.TempDir()}
	r.start()
	t.Cleanup(func() { r.Shutdown() })
	return r
}

func (r *rig) start() { expect.OK(r.t, r.tryStart()) }

func (r *rig) tryStart() error {
	store, shutdown, err := StartServer(filepath.Join(r.dir, "store"))
	if err == nil {
		r.Store, r.Shutdown = store, shutdown
	}
	return err
}

func (r *rig) headFile() string { return filepath.Join(r.dir, "head.json") }

func (r *rig) streamDir(name string) string {
	return filepath.Join(streamsDir(filepath.Join(r.dir, "store")), name)
}

func (r *rig) ledger() *Ledger {
	l := expect.Must(r.Ledger(r.ctx, "default", r.headFile()))
	r.t.Cleanup(func() { expect.OK(r.t, l.Close()) })
	return l
}

// feed returns the EVENTS stream, which it makes if need be.
func (r *rig) feed() *Feed {
	f := expect.Must(r.Feed(r.ctx, "default"))
	if expect.Must(f.Stage(r.ctx)) == FeedAbsent {
		expect.OK(r.t, f.Begin(r.ctx))
		expect.OK(r.t, f.Finish(r.ctx))
	}
	return f
}

// stream gives full control of a stream, as only the server's own process has.
func (r *rig) stream(name string) jetstream.Stream { return expect.Must(r.ledgers.Stream(r.ctx, name)) }

func (r *rig) count(name string) uint64 { return r.stream(name).CachedInfo().State.Msgs }

// fill appends n frames of one event each, and returns every head from the empty one on.
func (r *rig) fill(l *Ledger, n int) []events.Head {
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

func nameIn(s events.Stored) string {
	return expect.Must(s.Decode()).Body.(*events.SavepointCreated).Name
}
