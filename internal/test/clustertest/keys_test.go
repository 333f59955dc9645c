package clustertest

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/client"
	"example.com/amends/internal/base/wait"
	shared "example.com/amends/internal/cluster"
	"example.com/amends/internal/test/rig"
	"example.com/amends/streams"
)

// storedKeys returns the bytes that the first bucket has for the keys of sessions and subjects, by name.
func (c *cluster) storedKeys() map[string]string {
	stored := map[string]string{}
	bucket := must(streams.NewBuckets(c.js).Open(c.Context(), shared.KeysBucket, false))
	for _, e := range must(bucket.Entries(c.Context(), "name.*")) {
		name := string(must(base64.RawURLEncoding.DecodeString(strings.TrimPrefix(e.Key, "name."))))
		if strings.Contains(name, "/sessions/") || strings.Contains(name, "/subjects/") {
			stored[name] = string(e.Value)
		}
	}
	return stored
}

func TestTheKeysStayWhileANodeOfTheFirstReleaseRuns(t *testing.T) {
	t.Parallel()
	c := prepare(t, options{})
	n := c.nodes[0]
	var leases *streams.Bucket
	rig.Eventually(t, "the leases", func() bool {
		var err error
		leases, err = streams.OpenBucket(t.Context(), streams.Replicated(c.js), shared.LeasesBucket)
		return err == nil
	})
	old, stopOld := context.WithCancel(t.Context())
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stopOld()
	beating.Go(func() {
		for wait.Sleep(old, 100*time.Millisecond) {
			_, _ = leases.Put(old, "node.zz-old.beat", nil) // the next makes up for it
		}
	})
	rig.Eventually(t, "the older node's first beat", func() bool { return must(leases.Len(t.Context())) > 0 })
	n.start()
	c.check(c.openKeys("", nil).Put(t.Context(), "erased", nil))

	buckets := func() []string { return must(streams.NewBuckets(c.js).Names(t.Context(), shared.KeysBucket)) }
	rig.Eventually(t, "the node to wait", func() bool { return strings.Contains(n.Log(), "until this peer is upgraded") })
	if names := buckets(); !slices.Equal(names, []string{shared.KeysBucket}) {
		t.Fatalf("the buckets are %q", names)
	}
	stopOld()
	rig.Eventually(t, "the keys to move", func() bool { return !slices.Contains(buckets(), shared.KeysBucket) })
}

func TestAnErasedKeyLeavesTheFilesOfEveryServer(t *testing.T) {
	t.Parallel()
	c := start(t, options{Options: withStock})
	leader, follower := c.settled()
	store := func(id string) *client.Session {
		session := c.session(leader)
		leader.Want(client.StateCommitted)(finish(c.Context(), leader.Client(session.Token), session.Session,
			rig.Step("records.put", `{"collection":"people","id":%q,"value":{"street":"Elm Road","card":%q}}`, id, card)))
		return session
	}
	adas := store("ada@example.com")
	erased := c.storedKeys()
	if len(erased) != 2 {
		t.Fatalf("a session and a subject have the keys %q", slices.Collect(maps.Keys(erased)))
	}
	bobs := store("bob@example.com")
	var folders []string
	for _, s := range c.servers {
		folders = append(folders, s.dir)
		for name, bytes := range erased {
			rig.Eventually(t, name+" in the store and the Raft log of "+s.name, func() bool { return len(c.holding([]string{s.dir}, bytes)) >= 2 })
		}
	}
	gone := func(folders []string) func() bool {
		return func() bool { return c.holding(folders, slices.Collect(maps.Values(erased))...) == nil }
	}

	c.servers[2].kill()
	must(insist(c.Context(), func(ctx context.Context) (*client.EraseSubjectReply, error) {
		return leader.Operator.EraseSubject(ctx, client.EraseSubjectRequest{Subject: "ada@example.com"})
	}))
	must(insist(c.Context(), func(ctx context.Context) (any, error) {
		return leader.Operator.Erase(ctx, client.SessionRequest{Session: adas.Session})
	}))
	rig.Eventually(t, "the keys to leave the servers that run", gone(folders[:2]))
	c.startServer(c.servers[2])
	rig.Eventually(t, "the keys to leave the server that was down", gone(folders))

	// With no folder left, every key has to come from the cluster.
	for _, n := range c.nodes {
		n.Kill()
	}
	c.check(os.RemoveAll(follower.Path("data")))
	follower.start()
	read := follower.Want(client.StateCommitted)(finish(c.Context(), follower.Client(bobs.Token), "read",
		rig.Step("records.patch", `{"collection":"people","id":"bob@example.com","patch":{"seen":true}}`)))
	if result := string(read.Steps[0].Result); !strings.Contains(result, `"street":"Elm Road","card":"[secret]"`) {
		t.Errorf("the person who was not erased is %s", result)
	}
	follower.MustRun("verify")
}

// A stoppingJetStream ends a context after the first write of some kind, as a node that is killed there would.
type stoppingJetStream struct {
	jetstream.JetStream
	after string
	stop  context.CancelFunc
}

func (s stoppingJetStream) wrote(what string) {
	if s.after != "" && strings.Contains(what, s.after) {
		s.stop()
	}
}

func (s stoppingJetStream) PublishMsg(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	defer s.wrote(m.Subject)
	return s.JetStream.PublishMsg(ctx, m, opts...)
}

func (s stoppingJetStream) CreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	defer s.wrote("create")
	return s.JetStream.CreateStream(ctx, config)
}

func (c *cluster) openKeys(stopAfter string, stop context.CancelFunc) *shared.Keys {
	conn := must(nats.Connect(c.servers[0].address, c.signIn...))
	c.Cleanup(conn.Close)
	js := streams.Replicated(stoppingJetStream{must(jetstream.New(conn)), stopAfter, stop})
	return must(shared.OpenKeys(c.Context(), streams.NewBuckets(js), must(shared.NewSecret(clusterKey))))
}

// A keyReader is a node's copy of the keys.
type keyReader struct {
	keys   *shared.Keys
	at     shared.Position
	values map[string]string
}

func (c *cluster) newKeyReader() *keyReader {
	return &keyReader{keys: c.openKeys("", nil), values: map[string]string{}}
}

func (r *keyReader) read(ctx context.Context) map[string]string {
	r.at = must(r.keys.Read(ctx, r.at, must(r.keys.Barrier(ctx)), func(name string, value []byte) error {
		r.values[name] = string(value)
		return nil
	}))
	return r.values
}

func TestNoKeyIsLostWhereverAMoveStops(t *testing.T) {
	t.Parallel()
	c := prepare(t, options{})
	ctx, want := t.Context(), map[string]string{}
	var mu sync.Mutex
	create := func(keys *shared.Keys, name, value string) {
		got, err := keys.Create(ctx, name, []byte(value))
		mu.Lock()
		defer mu.Unlock()
		if _, ok := want[name]; !ok {
			want[name] = value
		}
		if err != nil || string(got) != want[name] {
			t.Errorf("%s is %q (%v), and should be %q", name, got, err, want[name])
		}
	}
	following, asleep := c.newKeyReader(), c.newKeyReader()
	judge := func(when string, readers ...*keyReader) {
		for i, r := range append(readers, following, c.newKeyReader()) {
			if got := r.read(ctx); !maps.Equal(got, want) {
				t.Fatalf("%s, reader %d has %q, and should have %q", when, i, got, want)
			}
		}
	}
	create(following.keys, "first", "1")
	judge("at first", asleep)

	for _, step := range []string{"create", "mark.opened", "mark.closed", "name.", "mark.complete"} {
		// Each of these last looked for the keys before the move.
		creator, repeater, eraser, busy := c.openKeys("", nil), c.openKeys("", nil), c.openKeys("", nil), c.openKeys("", nil)
		create(creator, "erased before "+step, "key")
		create(creator, "erased after "+step, "key")
		c.check(eraser.Put(ctx, "erased before "+step, nil))

		stopped, stop := context.WithCancel(ctx)
		if err := c.openKeys(step, stop).Move(stopped); err == nil {
			t.Fatalf("the move did not stop after %s", step)
		}
		create(creator, "after "+step, "new")
		create(repeater, "first", "another")
		c.check(eraser.Put(ctx, "erased after "+step, nil))
		want["erased before "+step], want["erased after "+step] = "", ""
		judge("after " + step)

		var all sync.WaitGroup
		for _, mover := range []*shared.Keys{creator, repeater} {
			all.Go(func() { _ = mover.Move(ctx) }) // one may delete what the other reads
		}
		for i := range 10 {
			create(busy, fmt.Sprint("during ", step, i), "new")
		}
		all.Wait()
		judge("after two more moves from " + step)
	}
	rig.Eventually(t, "one bucket to be left", func() bool {
		c.check(following.keys.Move(ctx))
		return !following.keys.MoveDue() && len(must(streams.NewBuckets(c.js).Names(ctx, shared.KeysBucket))) == 1
	})
	judge("in the end", asleep)
}
