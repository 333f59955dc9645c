package clustertest

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/server"
	"example.com/amends/internal/test/rig"
)

func TestATakeoverBringsNoOlderPolicyAndNoOtherFolder(t *testing.T) {
	t.Parallel()
	c := start(t, options{})
	first, second := c.settled()
	token, old := c.session(first).Token, string(must(os.ReadFile(first.Path("amends.yaml"))))
	first.Write("amends.yaml", old+"policy: {rules: [{name: stop, ops: [billing.charge], deny: 'true'}]}\n")
	first.MustRun("reload")
	first.Stop()
	second.Want(client.StateRefused)(finish(t.Context(), second.Client(token), "1", charge("ann")))
	second.Stop()
	second.start()
	second.Want(client.StateRefused)(finish(t.Context(), second.Client(token), "2", charge("ann")))
	second.Want(client.StateCommitted)(finish(t.Context(), second.Client(token), "3", rig.Step("site.write", `{"path":"a","content":"x"}`)))
	if c.charges("ann") != 0 || !strings.Contains(second.Log(), "not the cluster's newest") {
		t.Fatalf("the target got %d charges, and the log is\n%s", c.charges("ann"), second.Log())
	}
	second.MustRun("reload")
	second.Want(client.StateCommitted)(finish(t.Context(), second.Client(c.session(second).Token), "4", charge("ann")))

	first.Write("amends.yaml", strings.Replace(old, strconv.Quote(c.nodes[0].Path("site")), "./own", 1))
	first.start()
	rig.Eventually(t, "the node to find that its folder is its own", func() bool {
		_, why := first.Ready()
		return strings.Contains(why, "another folder")
	})
	second.Stop()
	c.want(http.StatusServiceUnavailable, first, request{method: "GET", path: "/v1/whoami", token: token})
	if own, shared := must(os.ReadDir(first.Path("own"))), must(os.ReadDir(c.nodes[0].Path("site"))); len(own) != 0 || len(shared) != 2 {
		t.Errorf("the folders hold %v and %v", own, shared)
	}
}

func TestANodeThatIsCutOffTakesNoRevokedToken(t *testing.T) {
	t.Parallel()
	c := start(t, options{})
	leader, follower := c.settled()
	token := leader.Token("leaver", "operator")
	leader.Want(client.StateCommitted)(finish(t.Context(), leader.Client(c.session(leader).Token), "1", put("1", 1)))
	c.want(http.StatusOK, follower, request{method: "GET", path: "/metrics", token: token})
	dropped := make(chan struct{})
	c.connect(follower, token, "leaver", nats.ClosedHandler(func(*nats.Conn) { close(dropped) }))
	follower.wire.cut()
	_, err := insist(t.Context(), func(ctx context.Context) (*client.TokenReply, error) {
		return leader.Operator.RevokeToken(ctx, client.TokenRequest{Name: "leaver"})
	})
	c.check(err)
	rig.Receive(t, dropped, "the node to drop its client while it is still cut off")
	var tries sync.WaitGroup
	for _, q := range []request{{method: "GET", path: "/metrics", token: token}, {method: "POST", path: server.ReloadPath, token: token}} {
		tries.Go(func() { c.want(http.StatusServiceUnavailable, follower, q) })
	}
	conn, err := nats.Connect(follower.NATSURL(), nats.Token(token), nats.Timeout(rig.Patience))
	if conn.Close(); err == nil {
		t.Error("a NATS client signed in")
	}
	tries.Wait()
}

func TestNodesCompareTheirTargetsCredentials(t *testing.T) {
	t.Parallel()
	c := prepare(t, options{Options: rig.Options{Billing: billing.Options{Targets: `crm: {type: http, url: "${{ env.URL }}", headers: {Authorization: "Bearer ${{ env.CRM_KEY }}"}}
shop: {type: http, url: "${{ env.URL }}", headers: {Authorization: "Bearer ${{ env.SHOP_KEY }}"}}`}}})
	address, keys := deadEnd(t), []string{"the-first-crm-key", "the-second-crm-key", "the-only-shop-key"}
	for i, n := range c.nodes {
		n.Env = append(n.Env, "URL=http://"+address, "CRM_KEY="+keys[i], "SHOP_KEY="+keys[2])
		n.start()
	}
	const warning = "different credentials"
	for _, n := range c.nodes {
		rig.Eventually(t, "a warning", func() bool { return strings.Contains(n.Log(), warning) })
		for line := range strings.Lines(n.Log()) {
			if strings.Contains(line, warning) && !strings.Contains(line, `"target":"crm"`) {
				t.Errorf("the nodes differ only in crm, and one says %s", line)
			}
		}
	}
	if paths := c.holding([]string{c.nodes[0].Dir, c.nodes[1].Dir, filepath.Dir(c.servers[0].dir)}, keys...); len(paths) > 0 {
		t.Errorf("a credential is in %v", paths)
	}
}

// A browser behind a load balancer gets its link from one node, spends it on the other, and signs out on the first.
func console(c *cluster, leader, follower *node) {
	send := func(n *node, method, path, cookie string, form url.Values) (status int, setCookie string) {
		r := must(http.NewRequestWithContext(c.Context(), method, n.URL()+path, strings.NewReader(form.Encode())))
		r.Host, r.Header = "localhost", http.Header{"Cookie": {cookie}, "Content-Type": {"application/x-www-form-urlencoded"}}
		response, err := http.DefaultTransport.RoundTrip(r)
		c.check(err)
		defer response.Body.Close()
		setCookie, _, _ = strings.Cut(response.Header.Get("Set-Cookie"), ";")
		return response.StatusCode, setCookie
	}
	_, code, _ := strings.Cut(strings.TrimSpace(leader.MustRun("console")), "#")
	link := url.Values{"code": {code}}
	spent, cookie := send(follower, "POST", "/sign-in", "", link)
	again, _ := send(leader, "POST", "/sign-in", "", link)
	signedIn, _ := send(leader, "GET", "/intents/i-none", cookie, nil) // only who is signed in learns that there is none
	send(leader, "POST", "/sign-out", cookie, nil)
	signedOut, _ := send(follower, "GET", "/intents/i-none", cookie, nil)
	if spent != http.StatusSeeOther || again != http.StatusForbidden || signedIn != http.StatusNotFound || signedOut != http.StatusOK {
		c.Errorf("the link gave %d and then %d, and the page %d and then %d", spent, again, signedIn, signedOut)
	}
}
