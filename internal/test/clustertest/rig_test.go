package clustertest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

const (
	password   = "password-of-the-amends-account"
	clusterKey = "0123456789abcdef-the-key-that-nodes-share"
)

type options struct {
	rig.Options
	tenants []string            // beyond default
	edit    func(string) string // changes the shipped nats.conf
	routes  bool                // the routes between the NATS servers can be cut
	flags   []string            // how a node signs in; by default with the password
	signIn  []nats.Option       // how the test does
}

// A cluster is three NATS servers with the shipped config, and two nodes that
// share the first one's billing service and site.
type cluster struct {
	testing.TB
	options
	servers [3]*natsServer
	nodes   [2]*node
	billing *billing.Service
	js      jetstream.JetStream
}

type natsServer struct {
	name, dir, address, leaf string
	env                      []string
	process                  *exec.Cmd
	routes                   []*wire // to the other servers
}

type node struct {
	*rig.Rig
	wire  wire
	flags []string
}

// start returns a cluster that takes requests.
func start(t testing.TB, o options) *cluster {
	c := prepare(t, o)
	for _, n := range c.nodes {
		n.start()
	}
	return c
}

// prepare starts only the NATS servers.
func prepare(t testing.TB, o options) *cluster {
	rig.Binary(t)
	c := &cluster{TB: t, options: o}
	if o.flags == nil {
		c.flags, c.signIn = []string{"--nats-user", "amends"}, []nats.Option{nats.UserInfo("amends", password)}
	}
	c.startServers()
	for i := range c.nodes {
		n := &node{}
		var urls, leaves []string
		for _, s := range c.servers {
			urls, leaves = append(urls, "nats://"+n.wire.proxy(t, s.address)), append(leaves, "nats://"+n.wire.proxy(t, s.leaf))
		}
		t.Cleanup(n.wire.mend)
		n.Rig, n.flags = rig.New(t, o.Options), append([]string{"--nats", strings.Join(urls, ","), "--nats-leaf", strings.Join(leaves, ",")}, c.flags...)
		n.Env = []string{"AMENDS_NATS_PASSWORD=" + password, "AMENDS_CLUSTER_KEY=" + clusterKey}
		c.nodes[i] = n
	}
	first := c.nodes[0]
	c.billing = first.Billing
	first.Write("site/index.html", "home")
	text, err := os.ReadFile(first.Path("amends.yaml"))
	c.check(err)
	config := strings.Replace(string(text), "./site", strconv.Quote(first.Path("site")), 1)
	for i, name := range o.tenants {
		if i == 0 {
			config += "tenants:\n"
		}
		config += fmt.Sprintf("  %s: {config: %[1]s.yaml}\n", name)
	}
	for _, n := range c.nodes {
		n.Write("amends.yaml", config)
		for _, name := range o.tenants {
			n.Write(name+".yaml", rig.Everything)
		}
	}
	return c
}

func (n *node) start() { n.ServeWith(rig.Launch{Flags: n.flags}) }

func (c *cluster) check(err error) {
	if c.Helper(); err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) startServers() {
	dir := c.TempDir()
	text, err := os.ReadFile(filepath.Join(rig.Root(), "examples", "cluster", "nats.conf"))
	c.check(err)
	if c.edit != nil {
		text = []byte(c.edit(string(text)))
	}
	if c.routes { // or a server would go around the wires, to an address that it has heard of
		text = bytes.Replace(text, []byte("  routes:"), fmt.Appendf(nil, "  advertise: %q\n  routes:", deadEnd(c)), 1)
	}
	config := filepath.Join(dir, "nats.conf")
	c.check(os.WriteFile(config, text, 0o600))
	addresses := freeAddresses(9)
	shared := []string{natsConfigVariable + "=" + config, "NATS_ROUTE_PASSWORD=route-password", "NATS_AMENDS_PASSWORD=" + password}
	var between [3]wire // each pair of servers, by the index of the third
	for i := range c.servers {
		s := &natsServer{name: fmt.Sprint("nats-", i), address: addresses[i], leaf: addresses[3+i]}
		s.dir = filepath.Join(dir, s.name)
		s.env = append(slices.Clone(shared), "NATS_NAME="+s.name, "NATS_STORE="+strconv.Quote(s.dir), "NATS_LISTEN="+strconv.Quote(s.address),
			"NATS_LEAF_LISTEN="+strconv.Quote(s.leaf), "NATS_CLUSTER_LISTEN="+strconv.Quote(addresses[6+i]))
		for j, address := range addresses[6:] {
			if c.routes && i != j {
				s.routes, address = append(s.routes, &between[3-i-j]), between[3-i-j].proxy(c, address)
			}
			s.env = append(s.env, fmt.Sprintf("NATS_ROUTE_%d=nats://route:route-password@%s", j+1, address))
		}
		c.servers[i] = s
	}
	for _, s := range c.servers { // after the proxies, whose end waits for that of the servers
		c.Cleanup(func() {
			if s.kill(); c.Failed() {
				log, _ := os.ReadFile(s.dir + ".log")
				c.Logf("the end of the log of %s:\n%s", s.name, log[max(0, len(log)-1000):])
			}
		})
		c.startServer(s)
	}
	var conn *nats.Conn
	for _, s := range c.servers {
		rig.Eventually(c, s.name+" to take clients", func() bool {
			conn, err = nats.Connect(s.address, c.signIn...)
			conn.Close()
			return err == nil
		})
	}
	conn, err = nats.Connect(strings.Join(addresses[:3], ","), append(c.signIn, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond))...)
	c.check(err)
	c.Cleanup(conn.Close)
	c.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	c.check(err)
}

func freeAddresses(count int) (addresses []string) {
	for range count {
		addresses = append(addresses, "127.0.0.1:"+rig.FreePort())
	}
	return addresses
}

func (c *cluster) startServer(s *natsServer) {
	log, err := os.OpenFile(s.dir+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	c.check(err)
	defer log.Close()
	self, err := os.Executable()
	c.check(err)
	s.process = exec.Command(self)
	s.process.Env, s.process.Stdout, s.process.Stderr = s.env, log, log
	c.check(s.process.Start())
}

func (s *natsServer) kill() {
	if s.process != nil && s.process.ProcessState == nil {
		_, _ = s.process.Process.Kill(), s.process.Wait()
	}
}

// isolate cuts a server off from the others, and leaves it its clients.
func (s *natsServer) isolate() {
	for _, route := range s.routes {
		route.cut()
	}
}

func (s *natsServer) rejoin() {
	for _, route := range s.routes {
		route.mend()
	}
}

// streamLeader waits until a stream's replicas are level, and returns the server that leads it.
func (c *cluster) streamLeader(stream string) (leader *natsServer) {
	rig.Eventually(c, "the replicas of "+stream, func() bool {
		s, err := c.js.Stream(c.Context(), stream)
		if err != nil {
			return false
		}
		info := s.CachedInfo().Cluster
		i := slices.IndexFunc(c.servers[:], func(s *natsServer) bool { return s.name == info.Leader })
		if i < 0 || len(info.Replicas) != 2 || !info.Replicas[0].Current || !info.Replicas[1].Current {
			return false
		}
		leader = c.servers[i]
		return true
	})
	return leader
}

// leads returns the tenants that a node last said it leads, since it last joined.
func (n *node) leads() []string {
	led := map[string]bool{}
	for line := range strings.Lines(n.Log()) {
		_, rest, _ := strings.Cut(line, `"tenant":"`)
		switch tenant, _, _ := strings.Cut(rest, `"`); {
		case strings.Contains(line, "joined the cluster"):
			clear(led)
		case strings.Contains(line, `"message":"leading"`):
			led[tenant] = true
		case strings.Contains(line, "no longer leading"):
			delete(led, tenant)
		}
	}
	return slices.Sorted(maps.Keys(led))
}

// settled waits until both nodes are ready and the tenants are spread, and returns who leads default.
func (c *cluster) settled() (leader, follower *node) {
	c.Helper()
	rig.Eventually(c, "the tenants to be spread", func() bool {
		a, b := c.nodes[0].leads(), c.nodes[1].leads()
		if leader, follower = c.nodes[0], c.nodes[1]; slices.Contains(b, "default") {
			leader, follower = follower, leader
		}
		if len(a)+len(b) != len(c.tenants)+1 || max(len(a)-len(b), len(b)-len(a)) > 1 {
			time.Sleep(100 * time.Millisecond)
			return false
		}
		first, _ := leader.Ready()
		second, _ := follower.Ready()
		return first && second
	})
	return leader, follower
}

// insist repeats a call for as long as a careful client would: through "unavailable", "unsettled" and lost connections.
func insist[T any](ctx context.Context, call func(context.Context) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*rig.Patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		answer, err = call(ctx)
		if why, answered := errors.AsType[*client.Error](err); err == nil || answered && why.Code != "unavailable" && why.Code != "unsettled" {
			return answer, err
		}
	}
	return answer, cmp.Or(err, ctx.Err())
}

var errUnfinished = errors.New("the intent has not ended")

// finish sends an intent with a key until it has ended.
func finish(ctx context.Context, agent *client.Client, key string, steps ...client.Step) (*client.Receipt, error) {
	return insist(ctx, func(ctx context.Context) (*client.Receipt, error) {
		r, err := agent.Submit(ctx, client.Intent{Key: key, Steps: steps})
		if err == nil && !r.NeedsPerson && slices.Contains([]string{client.StateProposed, client.StateRunning, client.StateCompensating, client.StateUnknown}, r.State) {
			return nil, errUnfinished
		}
		return r, err
	})
}

func (c *cluster) session(n *node) *client.Session {
	c.Helper()
	s, err := insist(c.Context(), func(ctx context.Context) (*client.Session, error) {
		return n.Operator.OpenSession(ctx, client.OpenSessionRequest{Agent: "default", Requester: "user-1"})
	})
	c.check(err)
	return s
}

func put(id string, value any) client.Step {
	return rig.Step("records.put", `{"collection":"cells","id":%q,"value":%v}`, id, value)
}

func charge(customer string) client.Step {
	return rig.Step("billing.charge", `{"customer":%q,"cents":100}`, customer)
}

func (c *cluster) charges(customer string) (count int) {
	for _, made := range c.billing.Charges() {
		if made.Customer == customer {
			count++
		}
	}
	return count
}
