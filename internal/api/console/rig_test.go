package console_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const authority = `agents:
  support: {version: "1.4", may: [records.put, records.patch, records.get, site.write, billing.charge, billing.set_plan, billing.mail], undo: true}
policy:
  rules:
    - {name: large-charge, ops: [billing.charge], ask: args.cents > 10000, expires: 72h}
    - {name: no-free-plans, ops: [billing.set_plan], deny: args.plan == 'free'}
  budgets:
    - {name: daily-spend, ops: [billing.charge], amount: args.cents, limit: 100000, per: agent, window: 24h}
`

// A shop is the real server, with an agent at work in it.
type shop struct {
	*rig.Rig
	agent *rig.Agent
}

func openShop(t *testing.T) *shop { return openShopWith(t, rig.Options{Authority: authority}) }

// openCustomersShop has orders, and the op billing.credit, that are about their customers. Each credit asks for approval.
func openCustomersShop(t *testing.T) *shop {
	return openShopWith(t, rig.Options{
		Authority: strings.NewReplacer("may: [", "may: [billing.credit, ", "  rules:\n", "  rules:\n    - {name: credits, ops: [billing.credit], ask: 'true'}\n").Replace(authority) +
			"collections:\n  orders: {subject: /value/customer}\n",
		Billing: billing.Options{Capabilities: `
billing.credit:
  class: compensable
  subject: ${{ args.customer }}
  input: {type: object, properties: {customer: {type: string}, cents: {type: integer}, why: {type: string}, card: {type: string, secret: true}}}
  call: {method: POST, path: /charges, body: {customer: "${{ args.customer }}", cents: "${{ args.cents }}", ref: "${{ step.key }}"}}
  timeout: 5m
  inverse: [{op: billing.refund, args: {charge: "${{ result.id }}"}}]
`},
	})
}

func credit(customer string, cents int) client.Step {
	return rig.Step("billing.credit", `{"customer":%q,"cents":%d}`, customer, cents)
}

func short(id string) string { return id[len(id)-8:] }

func openShopWith(t *testing.T, o rig.Options) *shop {
	r := rig.Start(t, o)
	r.Billing.SetCustomer(billing.Customer{ID: "c-1042", Name: "Example Ltd", Plan: "starter"})
	return &shop{r, r.Open(client.OpenSessionRequest{Agent: "support", Requester: "helpdesk", Params: []byte(`{"ticket":"T-5521"}`)})}
}

func (s *shop) do(want, note string, steps ...client.Step) *client.Receipt {
	s.T.Helper()
	return s.Want(want)(s.agent.Submit(s.T.Context(), client.Intent{Note: note, Steps: steps, Wait: client.Wait(rig.Patience)}))
}

func (s *shop) approve(want string, r *client.Receipt) {
	s.T.Helper()
	s.Want(want)(s.Operator.Approve(s.T.Context(), client.DecisionRequest{Intent: r.ID, PlanHash: r.PlanHash, Wait: client.Wait(rig.Patience)}))
}

// loseReply leaves an intent whose mail was sent, and never acknowledged.
func (s *shop) loseReply(note, to string) string {
	s.T.Helper()
	s.Billing.Inject(billing.PostMail, 1, billing.Drop())
	r := s.do(client.StateAwaitingApproval, note, mail(to))
	s.approve(client.StateUnknown, r)
	return r.ID
}

// link runs amends console.
func (s *shop) link(args ...string) string {
	s.T.Helper()
	return strings.TrimSpace(s.MustRun(append([]string{"console"}, args...)...))
}

func put(id, value string) client.Step {
	return rig.Step("records.put", `{"collection":"orders","id":%q,"value":%s}`, id, value)
}

func patch(id, patch string) client.Step {
	return rig.Step("records.patch", `{"collection":"orders","id":%q,"patch":%s}`, id, patch)
}

func charge(customer string, cents int) client.Step {
	return rig.Step("billing.charge", `{"customer":%q,"cents":%d}`, customer, cents)
}

func setPlan(plan string) client.Step {
	return rig.Step("billing.set_plan", `{"customer":"c-1042","plan":%q}`, plan)
}

func mail(to string) client.Step { return rig.Step("billing.mail", `{"to":%q}`, to) }

func equal(t testing.TB, what string, got, want any) {
	if t.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.5000s", part, text)
		}
	}
}

// A browser is Chromium. It fails the test if a page logs an error or asks for anything outside its origin.
type browser struct {
	t      testing.TB
	ctx    context.Context
	origin string

	mu       sync.Mutex
	faults   []string
	expected string
}

func openBrowser(t testing.TB, origin string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("disable-lcd-text", true), chromedp.WindowSize(1200, 900))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	b := &browser{t: t, origin: origin}
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(sent.Request.URL, origin+"/") &&
			!strings.HasPrefix(sent.Request.URL, "data:image/svg+xml") { // the browser's own icons in a date field
			b.fault("a request for " + sent.Request.URL)
		}
	}))
	var listening sync.WaitGroup
	t.Cleanup(func() {
		if t.Failed() {
			shown, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
			t.Logf("the last page:\n%.3000s", shown)
		}
		closeTab()
		free()
		listening.Wait()
		equal(t, "what the browser should not have done", b.faults, []string{})
	})
	b.ctx = ctx
	if err := chromedp.Do(ctx); err != nil { // without a deadline, which would end the browser
		t.Fatal(err)
	}
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && m.Type != "debug" {
				b.fault(fmt.Sprint(m.Type, ": ", m.Text, " at ", m.URL))
			}
		}
	})
	return b
}

func (b *browser) fault(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.expected == "" || !strings.Contains(text, b.expected) {
		b.faults = append(b.faults, text)
	}
}

// expect allows the errors that hold a text.
func (b *browser) expect(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = text
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// loaded holds once a page has come, and is not one that is about to fetch another in its place.
const loaded = `document.readyState == "complete" && !document.querySelector("#unproven[hidden]")`

func (b *browser) open(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.origin+path))
	b.await(loaded)
}

func (b *browser) signIn(link string) {
	b.t.Helper()
	b.open(strings.TrimPrefix(link, b.origin))
	b.press("button[value=link]")
}

// press clicks something that leads to another page, and waits for that.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.leave(chromedp.Click(chromedp.CSS(selector)))
}

// settle waits until no button is held.
func (b *browser) settle() {
	b.t.Helper()
	b.await(`document.readyState == "complete" && !document.querySelector("[aria-disabled]")`)
}

func (b *browser) leave(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.settle()
	run(b, chromedp.Evaluate[bool]("window.left = true"))
	run(b, action)
	b.await("!window.left && " + loaded)
}

// pressInVain clicks a button whose form fails, and returns the error that the page then shows in place.
func (b *browser) pressInVain(selector string) string {
	b.t.Helper()
	b.settle()
	run(b, chromedp.Evaluate[bool](`document.querySelector(".failed")?.remove(), window.stays = true`))
	run(b, chromedp.Click(chromedp.CSS(selector)))
	b.await(`window.stays && document.querySelector(".failed") && !document.querySelector("[aria-busy]")`)
	return b.text(".failed")
}

// sleep keeps the page from getting news, as in the background or on a sleeping laptop.
func (b *browser) sleep() {
	run(b, chromedp.Evaluate[bool](`(send => window.fetch = (to, how) => how.method ? send(to, how) : new Promise(() => {}))(fetch.bind(window)), true`))
}

func (b *browser) value(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).value", selector)))
}

// ids returns those of the elements that match.
func (b *browser) ids(selector string) []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.id)", selector)))
}

// focusIs checks where the keyboard is, and that it can be seen there.
func (b *browser) focusIs(selector string) {
	b.t.Helper()
	if !b.holds(fmt.Sprintf(`(e => e.matches(%q) && (r => r.bottom > 0 && r.top < innerHeight)(e.getBoundingClientRect()))(document.activeElement)`, selector)) {
		b.t.Fatalf("the focus is not in sight on %s, but on %s", selector, run(b, chromedp.Evaluate[string]("document.activeElement.outerHTML.slice(0, 200)")))
	}
}

func (b *browser) write(selector, text string) {
	b.t.Helper()
	run(b, chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q)?.innerText ?? 'nothing'", selector)))
}

func (b *browser) holds(condition string) bool {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	yes, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("!!("+condition+")"))
	return yes && err == nil // between two pages there is nothing to ask
}

func (b *browser) await(condition string) {
	b.t.Helper()
	rig.Eventually(b.t, condition, func() bool { return b.holds(condition) })
}

// awaitText waits, without reloading, for an element to show a text.
func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}
