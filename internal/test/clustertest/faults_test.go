package clustertest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// recoveryMax is generous, for a slow machine. The times themselves are logged.
const recoveryMax = time.Minute

var patient = rig.Options{Billing: billing.Options{Timeout: 3 * time.Second, Settle: 4 * time.Second, Tries: 100, BackoffMax: 500 * time.Millisecond}}

// outage breaks something, and waits until a new intent commits through a node.
func (c *cluster) outage(what string, through *client.Client, fault func()) (began, ended time.Time) {
	c.Helper()
	fault()
	began = time.Now()
	c.nodes[0].Want(client.StateCommitted)(finish(c.Context(), through, fmt.Sprint(what, began.UnixNano()), put("probe", 1)))
	ended = time.Now()
	if c.Logf("%s: service is back after %.1f s", what, ended.Sub(began).Seconds()); ended.Sub(began) > recoveryMax {
		c.Errorf("%s: that is more than %s", what, recoveryMax)
	}
	return began, ended
}

// A fault befalls the node that leads the tenant, or the NATS server that leads its ledger's stream.
type fault struct {
	name        string
	ofServer    bool
	cause, mend func(*cluster, *node, *natsServer)
}

var faults = []fault{
	{"node-killed", false, func(_ *cluster, n *node, _ *natsServer) { n.Kill() }, func(_ *cluster, n *node, _ *natsServer) { n.start() }},
	{"node-paused", false, func(_ *cluster, n *node, _ *natsServer) { n.Signal(syscall.SIGSTOP) }, func(_ *cluster, n *node, _ *natsServer) { n.Signal(syscall.SIGCONT) }},
	{"node-cut-off", false, func(_ *cluster, n *node, _ *natsServer) { n.wire.cut() }, func(_ *cluster, n *node, _ *natsServer) { n.wire.mend() }},
	{"server-killed", true, func(_ *cluster, _ *node, s *natsServer) { s.kill() }, func(c *cluster, _ *node, s *natsServer) { c.startServer(s) }},
	{"server-partitioned", true, func(_ *cluster, _ *node, s *natsServer) { s.isolate() }, func(_ *cluster, _ *node, s *natsServer) { s.rejoin() }},
}

// suffer returns how long service was out, and how much of that came after NATS had elected the leaders that it needs.
func (l *load) suffer(f fault, token string) (out, afterElections time.Duration) {
	l.flow()
	l.streamLeader(leasesStream)
	server := l.streamLeader(ledgerStream)
	leader, follower := l.settled()
	began, ended := l.outage(f.name, follower.Client(token), func() { f.cause(l.cluster, leader, server) })
	if f.ofServer {
		afterElections = ended.Sub(l.lastElection(server))
		for i, n := range l.nodes { // neither may be left waiting on that server
			n.Want(client.StateCommitted)(finish(l.Context(), n.Client(token), fmt.Sprint(i, began.UnixNano()), put("probe", 2)))
		}
	}
	f.mend(l.cluster, leader, server)
	return ended.Sub(began), afterElections
}

const ledgerStream, leasesStream = "AMENDS_LEDGER_default", "KV_AMENDS_LEASES"

// lastElection asks another server than one that is lost.
func (c *cluster) lastElection(lost *natsServer) (last time.Time) {
	conn, err := nats.Connect(c.servers[(slices.Index(c.servers[:], lost)+1)%3].address, c.signIn...)
	c.check(err)
	defer conn.Close()
	js := must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second)))
	for _, name := range []string{ledgerStream, leasesStream} {
		rig.Eventually(c, "the leader of "+name, func() bool {
			s, err := js.Stream(c.Context(), name)
			if err != nil || s.CachedInfo().Cluster.LeaderSince == nil {
				return false
			}
			if since := *s.CachedInfo().Cluster.LeaderSince; since.After(last) {
				last = since
			}
			return true
		})
	}
	return last
}

func TestFaultsUnderLoadLoseNoReceiptAndDoubleNoEffect(t *testing.T) {
	t.Parallel()
	c := start(t, options{Options: patient, routes: true})
	_, follower := c.settled()
	token := c.session(follower).Token
	l := c.startLoad(token)
	for _, f := range faults {
		l.suffer(f, token)
	}
	l.flow()
	for _, stream := range []string{ledgerStream, leasesStream, "KV_AMENDS_KEYS"} { // a server that rejoins may call elections
		c.streamLeader(stream)
	}
	l.judge()
	c.settled()
	for _, n := range c.nodes {
		n.MustRun("verify")
	}
}

// BenchmarkFaults has each fault once, whatever b.N is: use -benchtime 1x, and -count for more.
func BenchmarkFaults(b *testing.B) {
	c := start(b, options{Options: patient, routes: true})
	_, follower := c.settled()
	token := c.session(follower).Token
	l := c.startLoad(token)
	for _, f := range faults {
		b.Run(f.name, func(b *testing.B) {
			out, afterElections := l.suffer(f, token)
			if b.ReportMetric(out.Seconds(), "s/outage"); f.ofServer {
				b.ReportMetric(afterElections.Seconds(), "s/after-elections")
			}
		})
	}
	l.judge()
}

func TestASubscriberOutlastsAPartitionThatStrandsItsNodesLink(t *testing.T) {
	t.Parallel()
	c := prepare(t, options{routes: true})
	n := c.nodes[0]
	n.start()
	token, agent := n.Token("cache", "subscriber"), n.Client(c.session(n).Token)
	const stream = "AMENDS_EVENTS_default"
	n.Want(client.StateCommitted)(finish(t.Context(), agent, "before", put("a", 1)))
	durable, err := c.connect(n, token, "cache").CreateOrUpdateConsumer(t.Context(), stream,
		jetstream.ConsumerConfig{Durable: "cache", FilterSubject: "amends.events.default.intent.committed", AckWait: time.Second})
	c.check(err)
	c.check(c.pull(durable).DoubleAck(t.Context()))

	var linked *natsServer
	rig.Eventually(t, "a server to have the node's leaf link", func() bool {
		for _, s := range c.servers {
			if log := string(must(os.ReadFile(s.dir + ".log"))); strings.Count(log, "Leafnode connection created") > strings.Count(log, "Leafnode connection closed") {
				linked = s
			}
		}
		return linked != nil
	})
	linked.isolate()
	n.Want(client.StateCommitted)(finish(t.Context(), agent, "meanwhile", put("a", 2)))
	rig.Eventually(t, "the subscriber to hear of it", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		js := c.connect(n, token, "cache") // the node may have dropped the last connection
		defer js.Conn().Close()
		durable, err := js.Consumer(ctx, stream, "cache")
		if err != nil {
			return false
		}
		m, err := durable.Next(jetstream.FetchMaxWait(2 * time.Second))
		if err != nil {
			return false
		}
		_ = m.DoubleAck(ctx) // or it comes again
		return strings.Contains(string(m.Data()), "meanwhile")
	})
}

func TestWithoutAQuorumNothingIsTaken(t *testing.T) {
	t.Parallel()
	c := start(t, options{Options: patient})
	leader, follower := c.settled()
	session := c.session(leader)
	overNATS := c.overNATS(follower, session.Token, session.Session)
	c.servers[0].kill()
	c.servers[1].kill()

	answers := make(chan error)
	for _, agent := range []*client.Client{leader.Client(session.Token), follower.Client(session.Token), overNATS} {
		go func() {
			_, err := agent.Submit(t.Context(), client.Intent{Steps: []client.Step{charge("ada")}})
			answers <- err
		}()
	}
	for range 3 {
		if why := rig.WantError(t, rig.Receive(t, answers, "an answer"), http.StatusServiceUnavailable, "unavailable"); !strings.Contains(why.Message, "quorum") {
			t.Errorf("the answer does not name the cause: %s", why.Message)
		}
	}
	if ready, text := leader.Ready(); ready {
		t.Errorf("/readyz says %q", text)
	}
	rig.Eventually(t, "the leader to give up", func() bool { return len(leader.leads()) == 0 })

	c.outage("bring a quorum back", follower.Client(session.Token), func() { c.startServer(c.servers[0]) })
	if sent := c.billing.Requests(billing.PostCharge); sent != 0 {
		t.Errorf("the target got %d charges that were answered as not taken", sent)
	}
}

// The charge is on its way when its node is paused, and lands after the takeover.
// A successor that believed its first look-up would charge again.
func TestSuccessorWaitsForWhatAPausedLeaderHasSent(t *testing.T) {
	t.Parallel()
	c := start(t, options{Options: rig.Options{Billing: billing.Options{Timeout: time.Minute, Settle: time.Minute, Tries: 10000}}})
	leader, follower := c.settled()
	token := c.session(leader).Token
	gate := billing.NewGate()
	c.billing.Inject(billing.PostCharge, 1, billing.HoldBefore(gate))
	answer := make(chan error, 1)
	go func() {
		_, err := follower.Client(token).Submit(t.Context(), client.Intent{Key: "once", Steps: []client.Step{charge("ada")}, Wait: client.Wait(rig.Patience)})
		answer <- err
	}()
	rig.Receive(t, gate.Arrived(), "the charge")
	leader.Signal(syscall.SIGSTOP)

	_ = rig.WantError(t, rig.Receive(t, answer, "the answer to what was passed on"), http.StatusGatewayTimeout, "unsettled")
	rig.Eventually(t, "the successor to look twice", func() bool { return c.billing.Requests(billing.ListCharges) >= 2 })
	gate.Release()
	follower.Want(client.StateCommitted)(finish(t.Context(), follower.Client(token), "once", charge("ada")))
	follower.Want(client.StateCommitted)(finish(t.Context(), follower.Client(token), "later", put("a", 2)))

	leader.Signal(syscall.SIGCONT)
	record, err := insist(t.Context(), func(ctx context.Context) (*client.Record, error) {
		return leader.Operator.GetRecord(ctx, client.GetRecordRequest{Collection: "cells", ID: "a"})
	})
	if err != nil || string(record.Value) != "2" {
		t.Fatalf("the woken node read %v, %v", record, err)
	}
	c.settled()
	follower.Stop()
	leader.Want(client.StateCommitted)(finish(t.Context(), leader.Client(token), "again", put("a", 3)))
	if !slices.Contains(leader.leads(), "default") || c.billing.Requests(billing.PostCharge) != 1 || c.charges("ada") != 1 {
		t.Errorf("the woken node leads %v, and the target got %d charges", leader.leads(), c.billing.Requests(billing.PostCharge))
	}
	leader.MustRun("verify")
}
