package backup_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func put(id, value string) client.Step {
	return rig.Step("records.put", `{"collection":"orders","id":%q,"value":%s}`, id, value)
}

func charge(customer string) client.Step {
	return rig.Step("billing.charge", `{"customer":%q,"cents":5}`, customer)
}

func fails(r *rig.Rig, want string, args ...string) {
	r.T.Helper()
	if stdout, stderr, exit := r.Run(args...); exit != 1 || !strings.Contains(stderr, want) {
		r.T.Fatalf("amends %v: exit %d, want 1 and %q\n%s%s", args, exit, want, stdout, stderr)
	}
}

// replace loses the data folder, and serves backup.tar.gz in its place.
func replace(r *rig.Rig) {
	r.T.Helper()
	r.Kill()
	r.Check(os.RemoveAll(r.Path("data")))
	r.MustRun("backup", "restore", "backup.tar.gz")
	r.Operator = nil // the first start writes a new token
	r.Serve()
}

func TestARestoredLedgerSendsNothingUntilAPersonDecides(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	agent := r.Agent()
	done := agent.Do(client.StateCommitted, put("large", `"`+strings.Repeat("x", 600<<10)+`"`), charge("c0"))
	movesOn, neverLands := billing.NewGate(), billing.NewGate()
	r.Billing.Inject(billing.PostCharge, 1, billing.HoldBefore(movesOn))
	finished := agent.Start(charge("c1"), charge("c1"))
	rig.Receive(t, movesOn.Arrived(), "the first call")
	r.Billing.Inject(billing.PostCharge, 1, billing.HoldBefore(neverLands))
	lost := agent.Start(charge("c2"))
	rig.Receive(t, neverLands.Arrived(), "the second call")
	unapproved := agent.Do(client.StateAwaitingApproval, rig.Step("billing.mail", `{"to":"someone@example.com"}`))
	r.Write("head.json", r.MustRun("head"))
	r.MustRun("backup", "backup.tar.gz")

	movesOn.Release()
	r.Await(client.StateCommitted, finished)
	r.Write("later.json", r.MustRun("head"))
	sent, records := r.Billing.Requests(billing.PostCharge), r.Records("orders")
	replace(r)
	r.MustRun("verify", "--head", "head.json")
	fails(r, "", "verify", "--head", "later.json")
	if got := r.Records("orders"); got["orders/large"] != records["orders/large"] {
		t.Fatal("the large record did not come back")
	}
	if refused := agent.Do(client.StateRefused, charge("c3")); refused.Refusal.Code != "halted" {
		t.Fatalf("refused with %+v", refused.Refusal)
	}
	r.Resolve(client.StateAwaitingApproval, unapproved.ID, "not_applied")
	r.Kill()
	r.Serve()
	must(r.Operator.Resume(t.Context(), client.HaltRequest{}))
	agent.Do(client.StateCommitted, put("1", "1"))
	r.Await(client.StateUnknown, finished)
	r.Await(client.StateUnknown, lost)
	if got := r.Billing.Requests(billing.PostCharge) + r.Billing.Requests(billing.ListCharges) + r.Billing.Requests(billing.PostRefund); got != sent {
		t.Fatalf("%d requests were sent after the restore", got-sent)
	}

	if kept := r.Resolve(client.StatePartial, finished, "keep"); len(kept.NotUndone) != 2 {
		t.Fatalf("not undone: %+v", kept.NotUndone)
	}
	r.Resolve(client.StateCommitted, lost, "not_applied")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
	if got := []int64{r.Billing.Balance("c0"), r.Billing.Balance("c1"), r.Billing.Balance("c2")}; !slices.Equal(got, []int64{0, 10, 5}) {
		t.Fatalf("the balances are %v", got)
	}
	r.MustRun("verify")
}

const secretCharge = `billing.secret:
  class: compensable
  input: {type: object, properties: {card: {type: string}}}
  secret: [/args/card]
  call: {method: POST, path: /charges, body: {customer: "${{ args.card }}", cents: 5}}
  inverse: [{op: billing.charge, args: {customer: "${{ args.card }}", cents: 1}}]
`

func TestABackupUnderLoadHasAllThatWasAcknowledgedAndItsKeys(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Billing: billing.Options{Capabilities: secretCharge}})
	kept := r.Agent().Do(client.StateCommitted, rig.Step("billing.secret", `{"card":"4242-kept"}`))
	gone := r.Agent()
	gone.Do(client.StateCommitted, rig.Step("billing.secret", `{"card":"4242-gone"}`))
	must(r.Operator.Erase(t.Context(), client.SessionRequest{Session: gone.Session.Session}))

	load, stop := context.WithCancel(t.Context())
	var writers errgroup.Group
	for w := range 8 {
		agent := r.Agent()
		writers.Go(func() (err error) {
			for n := 0; load.Err() == nil && err == nil; n++ {
				_, err = agent.Submit(t.Context(), client.Intent{Steps: []client.Step{put(fmt.Sprint(w, "a"), fmt.Sprint(n)), put(fmt.Sprint(w, "b"), fmt.Sprint(n))}})
			}
			return err
		})
	}
	rig.Eventually(t, "every writer", func() bool { return len(r.Records("orders")) == 16 })
	r.Write("head.json", r.MustRun("head"))
	r.MustRun("backup", "backup.tar.gz")
	stop()
	r.Check(writers.Wait())

	replace(r)
	r.MustRun("verify", "--head", "head.json")
	records := r.Records("orders")
	for w := range 8 {
		if a, b := records[fmt.Sprint("orders/", w, "a")], records[fmt.Sprint("orders/", w, "b")]; a != b || a == "" {
			t.Fatalf("half an intent shows: %q and %q", a, b)
		}
	}
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: kept.ID})
	if got := r.Billing.Balance("4242-kept"); got != 6 {
		t.Fatalf("the inverse did not get the sealed value: the balance is %d", got)
	}
	if keys := must(filepath.Glob(r.Path("data/tenants/default/keys/sessions/" + gone.Session.Session))); len(keys) > 0 {
		t.Fatal("an erased key came back")
	}
}

func TestEveryTenantIsCopiedButNoTokenReachesAnother(t *testing.T) {
	t.Parallel()
	tenants := func(names string) rig.Options {
		return rig.Options{Authority: rig.Everything + "tenants: {" + names + "}\n"}
	}
	r := rig.New(t, tenants("acme: {config: acme.yaml}, former: {config: former.yaml}"))
	r.Write("acme.yaml", rig.Everything)
	r.Write("former.yaml", rig.Everything)
	r.Serve()
	r.Stop()
	copied := func(want string, args ...string) {
		t.Helper()
		var got []string
		for line := range strings.Lines(r.MustRun(args...)) {
			got = append(got, strings.Fields(line[strings.Index(line, "tenant "):])[1])
		}
		if strings.Join(got, " ") != want {
			t.Fatalf("amends %v: got the tenants %v, want %s", args, got, want)
		}
	}
	copied("acme default former", "backup", "stopped")
	r.Configure(tenants("acme: {config: acme.yaml}"))
	r.Serve()
	copied("acme default former", "backup", "running")
	copied("acme", "backup", "one", "--tenant", "acme")
	copied("default", "backup", "remote", "--url", r.URL(), "--token", r.Token("ops", "operator"))
	fails(r, "needs the token of an operator", "backup", "denied", "--token", r.Token("audit", "auditor"))
	fails(r, "token is wrong", "backup", "denied", "--token", "amends_former_WRONG")
	for _, name := range []string{"stopped", "running"} {
		copied("acme default former", "backup", "restore", name, "--data", name+".data")
		r.MustRun("verify", "--data", name+".data", "--tenant", "former")
	}
}

func TestNothingHalfMadeLooksWhole(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Agent().Do(client.StateCommitted, put("1", `"owed 100"`), put("2", `"`+strings.Repeat("x", 100<<10)+`"`))
	r.MustRun("backup", "good")
	good := must(os.ReadFile(r.Path("good")))
	if mode := must(os.Stat(r.Path("good"))).Mode(); mode != 0o600 {
		t.Fatalf("the backup has the mode %s", mode)
	}
	fails(r, "overwrites nothing", "backup", "good")
	fails(r, "a folder that you can write to", "backup", "nowhere/file")
	fails(r, "is not empty", "backup", "restore", "good")

	plain := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(good)))))
	breaking := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(plain[1024 : len(plain)/2]) }))
	defer breaking.Close()
	fails(r, "no backup was made", "backup", "cut", "--url", breaking.URL, "--token", "any")
	if left := must(filepath.Glob(r.Path("cut*"))); len(left) > 0 {
		t.Fatalf("a failed backup left %v", left)
	}

	edited := func(old, with string) []byte {
		var out bytes.Buffer
		zip := gzip.NewWriter(&out)
		must(zip.Write(bytes.Replace(plain, []byte(old), []byte(with), 1)))
		r.Check(zip.Close())
		return out.Bytes()
	}
	wrongSum := bytes.Clone(good)
	wrongSum[len(good)-6] ^= 1
	for _, c := range []struct {
		file []byte
		want string
	}{
		{good[:len(good)/2], "cut short"},
		{good[:len(good)-4], "damaged"},
		{wrongSum, "checksum"},
		{edited("owed 100", "owed 900"), "does not carry the hash"},
		{edited("xxxx", "xxxy"), "does not match its digest"},
		{edited("amends backup 1", "amends backup 2"), "later release"},
		{[]byte("hello"), "not a backup"},
	} {
		r.Write("bad", string(c.file))
		fails(r, c.want, "backup", "restore", "bad", "--data", "new")
		fails(r, "there is no ledger", "verify", "--data", "new")
	}
	r.MustRun("backup", "restore", "good", "--data", "new")
}

func TestAnIntentThatIsResolvedDuringTheHaltUnwinds(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	gate := billing.NewGate()
	r.Billing.Inject(billing.PostCharge, 2, billing.HoldBefore(gate))
	intent := r.Agent().Start(charge("c1"), charge("c1"))
	rig.Receive(t, gate.Arrived(), "the second call")
	r.MustRun("backup", "backup.tar.gz")
	replace(r)
	if r.Resolve(client.StateCompensated, intent, "not_applied"); r.Billing.Balance("c1") != 0 || len(r.Billing.Refunds()) != 1 {
		t.Fatalf("the service saw %v", r.Journal())
	}
}

func TestUndoLastFindsARedoThatWasKeptAfterARestore(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Billing.SetCustomer(billing.Customer{ID: "c1", Plan: "basic"})
	agent := r.Agent()
	agent.Do(client.StateCommitted, put("older", "1"))
	moved := agent.Do(client.StateCommitted, rig.Step("billing.set_plan", `{"customer":"c1","plan":"team"}`))
	undo := r.Undo(client.StateCommitted, client.UndoRequest{Intent: moved.ID})
	applied := billing.NewGate()
	r.Billing.Inject(billing.PatchCustomer, 1, billing.HoldAfter(applied))
	redo := must(r.Operator.Undo(t.Context(), client.UndoRequest{Intent: undo.ID, Wait: client.Wait(0)}))
	rig.Receive(t, applied.Arrived(), "the redo's call")
	r.MustRun("backup", "backup.tar.gz")
	replace(r)
	r.MustRun("resume")
	r.Resolve(client.StatePartial, redo.ID, "keep")

	last := must(r.Operator.Undo(t.Context(), client.UndoRequest{Last: 1, Wait: client.Wait(rig.Patience)}))
	if r.Records("orders")["orders/older"] != "1" || len(last.NotUndone) != 1 {
		t.Fatalf("the undo did not take up the intent that was redone: %+v", last)
	}
}
