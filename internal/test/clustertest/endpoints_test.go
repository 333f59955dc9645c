package clustertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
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

var withStock = rig.Options{Billing: billing.Options{
	Targets: "stock: {type: nats, prefix: services.stock}",
	Capabilities: `records.put: {secret: [/args/value/card]}
stock.count: {class: read, input: {type: object}, call: {subject: count}}`,
}, Authority: rig.Everything + "collections: {people: {subject: /id}}\n"}

const card = "4111-1111-1111-1111"

func (c *cluster) overNATS(n *node, token, name string) *client.Client {
	c.Helper()
	over, err := client.New(n.NATSURL(), token, client.WithPrincipal(name), client.WithNATSOptions(nats.Timeout(rig.Patience)))
	c.check(err)
	c.Cleanup(over.Close)
	return over
}

func (c *cluster) connect(n *node, token, name string, more ...nats.Option) jetstream.JetStream {
	c.Helper()
	conn, err := nats.Connect(n.NATSURL(), append(more, nats.NoReconnect(), nats.Token(token), nats.CustomInboxPrefix("_INBOX."+name), nats.Timeout(rig.Patience))...)
	c.check(err)
	c.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(rig.Patience))
	c.check(err)
	return js
}

// holding returns the files below some folders that hold any of some texts.
func (c *cluster) holding(dirs []string, texts ...string) (paths []string) {
	for _, dir := range dirs {
		c.check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // a folder, or a file that has just gone
			for _, text := range texts {
				if bytes.Contains(data, []byte(text)) {
					paths = append(paths, path)
				}
			}
			return nil
		}))
	}
	return paths
}

func TestEitherNodeIsAWholeDoor(t *testing.T) {
	t.Parallel()
	c := start(t, options{Options: withStock, tenants: []string{"b", "c", "d"}})
	for _, part := range []struct {
		name string
		test func(c *cluster, leader, follower *node)
	}{
		{"large intents", largeIntents}, {"readers", readers}, {"services", services}, {"isolation", isolation}, {"privacy", privacy},
		{"about the node", aboutTheNode}, {"mcp", mcp}, {"console", console}, {"keys", keys}, {"subjects", subjects},
	} {
		leader, follower := c.settled()
		t.Log(part.name)
		part.test(c, leader, follower)
	}
	for _, n := range c.nodes {
		if log := n.Log(); strings.Contains(log, password) || strings.Contains(log, clusterKey) || strings.Contains(log, "differ") {
			t.Errorf("a log holds a credential, or a false warning:\n%s", log)
		}
	}
}

func largeIntents(c *cluster, _, follower *node) {
	session := c.session(follower)
	for i, agent := range []*client.Client{follower.Client(session.Token), c.overNATS(follower, session.Token, session.Session)} {
		value := strconv.Quote(strings.Repeat(fmt.Sprint(i), 8<<20-1024))
		follower.Want(client.StateCommitted)(finish(c.Context(), agent, fmt.Sprint("large", i), put("large", value)))
		record, err := insist(c.Context(), func(ctx context.Context) (*client.Record, error) {
			return follower.Operator.GetRecord(ctx, client.GetRecordRequest{Collection: "cells", ID: "large"})
		})
		if c.check(err); string(record.Value) != value {
			c.Errorf("a record of %d bytes came back with %d", len(value), len(record.Value))
		}
		_, err = agent.Show(c.Context(), client.ShowRequest{Intent: "i-none"})
		_ = rig.WantError(c, err, http.StatusNotFound, "not_found")
	}
}

// pull returns a consumer's next message. On a busy cluster a pull can go unanswered, and a client then pulls again.
func (c *cluster) pull(consumer jetstream.Consumer) (m jetstream.Msg) {
	c.Helper()
	rig.Eventually(c, "a message", func() bool {
		var err error
		m, err = consumer.Next(jetstream.FetchMaxWait(5 * time.Second))
		return err == nil
	})
	return m
}

func readers(c *cluster, leader, follower *node) {
	audit, subscriber, agent := follower.Token("audit", "auditor"), leader.Token("cache", "subscriber"), follower.Client(c.session(follower).Token)
	for i, n := range []*node{follower, leader} {
		consumer, err := c.connect(n, audit, "audit").OrderedConsumer(c.Context(), "AMENDS_EVENTS_default", jetstream.OrderedConsumerConfig{})
		c.check(err)
		m := c.pull(consumer)
		if meta, err := m.Metadata(); err != nil || meta.Sequence.Stream != 1 || m.Subject() != "amends.events.default.ledger.created" {
			c.Errorf("the auditor's first message is %s, %+v, %v", m.Subject(), meta, err)
		}

		// The subscriber's place is the cluster's, so on the second node it goes on from the first.
		key := fmt.Sprint("heard", i)
		follower.Want(client.StateCommitted)(finish(c.Context(), agent, key, put("a", i)))
		durable, err := c.connect(n, subscriber, "cache").CreateOrUpdateConsumer(c.Context(), "AMENDS_EVENTS_default",
			jetstream.ConsumerConfig{Durable: "cache", FilterSubject: "amends.events.default.intent.committed", AckWait: 10 * time.Second})
		c.check(err)
		for heard := false; !heard; {
			m := c.pull(durable)
			c.check(m.DoubleAck(c.Context()))
			if heard = bytes.Contains(m.Data(), []byte(key)); i > 0 && !heard {
				c.Errorf("the subscriber heard again of %s", m.Data())
			}
		}
	}

	cut := make(chan struct{})
	c.connect(follower, audit, "audit", nats.ClosedHandler(func(*nats.Conn) { close(cut) }))
	_, err := leader.Operator.RevokeToken(c.Context(), client.TokenRequest{Name: "audit"})
	c.check(err)
	rig.Receive(c, cut, "the other node to cut a revoked auditor off")
}

func services(c *cluster, leader, follower *node) {
	token, agent := leader.Token("stock", "service"), leader.Client(c.session(leader).Token)
	for i, n := range []*node{follower, leader} {
		service, err := client.NewService(n.NATSURL(), token, "services.stock", nats.Timeout(rig.Patience))
		c.check(err)
		c.check(client.Handle(service, "count", func(context.Context, client.ServiceCall[struct{}]) (int, error) { return 7 + i, nil }))
		receipt := leader.Want(client.StateCommitted)(finish(c.Context(), agent, fmt.Sprint("count", i), rig.Step("stock.count", `{}`)))
		if got := string(receipt.Steps[0].Result); got != fmt.Sprint(7+i) {
			c.Errorf("the service answered %s", got)
		}
		c.check(service.Close(c.Context()))
	}
}

func isolation(c *cluster, leader, follower *node) {
	session := c.session(follower)
	if conn, err := nats.Connect(c.servers[0].address, nats.Token(session.Token)); !errors.Is(err, nats.ErrAuthorization) {
		conn.Close()
		c.Errorf("an Amends token at the cluster's own port gives %v", err)
	}
	denied := make(chan error, 8)
	conn := c.connect(follower, session.Token, session.Session, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denied <- err })).Conn()
	for _, subject := range []string{"amends.ledger.default", "$KV.AMENDS_LEASES.tenant.default", "amends.api.b.status", "_INBOX.operator.>", "amends.nodes.>"} {
		if strings.HasSuffix(subject, ">") {
			_, err := conn.SubscribeSync(subject)
			c.check(err)
		} else {
			c.check(conn.Publish(subject, nil))
		}
		if err := rig.Receive(c, denied, "a refusal of "+subject); !errors.Is(err, nats.ErrPermissionViolation) {
			c.Errorf("%s gives %v", subject, err)
		}
	}
	// An answer goes only to the asker's own account, whatever the reply subject says.
	c.check(conn.PublishMsg(&nats.Msg{Subject: "amends.api.default.capabilities", Reply: "amends.ledger.default", Header: nats.Header{"Authorization": {"Bearer " + session.Token}}}))
	reader := c.connect(follower, follower.Token("nosy", "auditor"), "nosy")
	for _, stream := range []string{"AMENDS_LEDGER_b", "KV_AMENDS_KEYS"} {
		if _, err := reader.Stream(c.Context(), stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			c.Errorf("an auditor's look at %s gives %v", stream, err)
		}
	}
	_, err := follower.Client("amends_default_WRONG").Status(c.Context())
	_ = rig.WantError(c, err, http.StatusUnauthorized, "unauthorized")
	leader.MustRun("verify")
}

// Whoever watches the cluster's account sees nothing of what clients and nodes tell each other.
func privacy(c *cluster, _, _ *node) {
	watched, err := c.js.Conn().SubscribeSync(">")
	c.check(err)
	defer watched.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	c.check(c.js.Conn().Flush())
	var tokens []string
	for _, n := range c.nodes {
		operator := n.operatorToken("default")
		session, err := c.overNATS(n, operator, "operator").OpenSession(c.Context(), client.OpenSessionRequest{Agent: "default", Requester: "user-1"})
		c.check(err)
		tokens = append(tokens, operator, session.Token)
	}
	c.session(c.nodes[0]) // by its end, the last answer has had time to cross
	c.check(c.js.Conn().Publish("end", nil))
	for m := must(watched.NextMsg(rig.Patience)); m.Subject != "end"; m = must(watched.NextMsg(rig.Patience)) {
		if slices.ContainsFunc(tokens, func(token string) bool {
			return strings.Contains(string(m.Data)+m.Header.Get("Authorization"), token)
		}) {
			c.Errorf("a token crossed the cluster in the clear, on %s", m.Subject)
		}
	}
}

// A secret that one node sealed is opened by the other, and is erased on a node that was down at the time.
func keys(c *cluster, leader, follower *node) {
	session := c.session(leader)
	file := "data/tenants/default/keys/sessions/" + session.Session
	leader.Want(client.StateCommitted)(finish(c.Context(), leader.Client(session.Token), "seal", put("wallet", fmt.Sprintf(`{"card":%q}`, card))))
	leader.Write("head.json", leader.MustRun("head"))
	secrets := []string{card, clusterKey}
	for _, name := range []string{file, "data/tenants/default/keys/digest.key", "data/tenants/default/keys/head.key", "data/operator.token"} {
		key, err := os.ReadFile(leader.Path(name))
		c.check(err)
		secrets = append(secrets, strings.TrimSpace(string(key)))
	}
	if found := c.holding([]string{c.servers[0].dir, c.servers[1].dir, c.servers[2].dir}, secrets...); found != nil {
		c.Errorf("a key or a secret is in the clear in %v", found)
	}

	leader.Stop()
	if _, stderr, exit := leader.Run("status"); exit == 0 || !strings.Contains(stderr, "cluster node") {
		c.Errorf("a command on a stopped node's folder: exit %d, %s", exit, stderr)
	}
	follower.Want(client.StateCommitted)(finish(c.Context(), follower.Client(session.Token), "open",
		rig.Step("records.patch", `{"collection":"cells","id":"wallet","patch":{"seen":true}}`)))
	follower.MustRun("verify", "--head", leader.Path("head.json"))
	_, err := follower.Operator.Erase(c.Context(), client.SessionRequest{Session: session.Session})
	c.check(err)

	leader.start()
	if found := c.holding([]string{leader.Path("data"), follower.Path("data")}, card, secrets[2]); found != nil {
		c.Errorf("the erased key or its secret is still in %v", found)
	}
	c.settled()
}
