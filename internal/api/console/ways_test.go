package console_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// Only a person can settle these, and soon may.
const manualOps = `
billing.pay:
  class: compensable
  call: {method: POST, path: /charges, body: {customer: c-1042, cents: 5}}
  timeout: 3s
  settle: 100ms
  inverse: [{op: billing.refund, args: {charge: "${{ result.id }}"}}]
billing.book:
  class: compensable
  call: {method: POST, path: /charges, body: {customer: c-1042, cents: 6}}
  inverse: [{op: billing.call_off}]
billing.call_off:
  class: irreversible
  cannot_undo: A mail cannot be unsent.
  call: {method: POST, path: /mail, body: {to: desk@example.com}}
  timeout: 3s
  settle: 100ms
`

var writeRoutes = map[string]billing.Route{
	"billing.charge": billing.PostCharge, "billing.pay": billing.PostCharge, "billing.book": billing.PostCharge,
	"billing.refund": billing.PostRefund, "billing.mail": billing.PostMail, "billing.call_off": billing.PostMail,
}

func openManualShop(t *testing.T) *shop {
	r := rig.Start(t, rig.Options{Billing: billing.Options{Capabilities: manualOps}})
	return &shop{r, r.Agent()}
}

func (s *shop) writesAsked() int {
	return s.Billing.Requests(billing.PostCharge) + s.Billing.Requests(billing.PostRefund) + s.Billing.Requests(billing.PostMail)
}

var namedCall = regexp.MustCompile(`(perhaps )?(billing\.\w+) (?:for|to take back) step \d`)

// choose resolves an intent in the browser, and checks that the target then gets just the calls that the page named.
func (s *shop) choose(b *browser, id, as, result string) {
	s.T.Helper()
	way, written, asked := fmt.Sprintf("%s .way:has([name=as][value=%s])", card(id), as), len(s.Billing.Journal()), s.writesAsked()
	var words string
	rig.Eventually(s.T, "the lost attempt to be past landing", func() bool {
		b.open("/intents/" + id)
		run(b, chromedp.Click(chromedp.CSS(way+" [name=as]")))
		if words = b.text(way); result != "" && strings.Contains(words, "What the target answered") {
			b.write(way+" textarea", result)
			words += result
		}
		b.settle()
		run(b, chromedp.Evaluate[bool]("window.left = true"))
		run(b, chromedp.Click(chromedp.CSS("[value=resolve]")))
		b.await(`document.querySelector(".failed") || !window.left && document.readyState == "complete"`)
		return !strings.Contains(b.text(".failed"), "may still land, for")
	})
	equal(s.T, "the error", b.text(".failed"), "nothing")
	_, err := s.Operator.Show(s.T.Context(), client.ShowRequest{Intent: id, Wait: client.Wait(rig.Patience)})
	s.Check(err)

	sent, promised := s.Billing.Journal()[written:], ""
	_, calls, sends := strings.Cut(words, "Amends then sends ")
	if !sends {
		contains(s.T, words, "Amends sends nothing")
	}
	for _, call := range namedCall.FindAllStringSubmatch(calls, -1) {
		if promised += "(" + string(writeRoutes[call[2]]) + ";)"; call[1] != "" {
			promised += "?"
		}
	}
	got := ""
	for _, write := range sent {
		if got += string(write.Route) + ";"; write.Route == billing.PostRefund {
			contains(s.T, words, write.Subject)
		}
	}
	if !regexp.MustCompile("^"+promised+"$").MatchString(got) || s.writesAsked()-asked != len(sent) {
		s.T.Fatalf("%s: the page said %q, and the target got %d requests, with the effects %v", as, words, s.writesAsked()-asked, sent)
	}
	s.T.Logf("%s: %q sent %v", as, words, sent)
}

// offered returns the ways on an intent's page.
func (b *browser) offered(id string) string {
	b.open("/intents/" + id)
	return run(b, chromedp.Evaluate[string](`[...document.querySelectorAll("[name=as]")].map(e => e.value).join(" ")`))
}

// Hard case 47.
func TestEachWaySendsWhatItsWordsSay(t *testing.T) {
	s := openManualShop(t)
	b := openBrowser(t, s.URL())
	b.expect("status of 409")
	b.signIn(s.link())
	first, pay, declined := charge("c-1042", 1), rig.Step("billing.pay", `{}`), charge(billing.Declined, 1)
	lastCharge := func() string {
		charges := s.Billing.Charges()
		return fmt.Sprintf(`{"id":%q}`, charges[len(charges)-1].ID)
	}
	unknownStep := func(last client.Step) string {
		s.Billing.Inject(billing.PostCharge, 2, billing.Drop())
		return s.do(client.StateUnknown, "", first, pay, last).ID
	}
	for _, situation := range []struct {
		name, ways string
		arrange    func() (id, result string)
	}{
		{"unknown-step", "applied not_applied retry keep", func() (string, string) {
			return unknownStep(charge("c-1042", 3)), lastCharge()
		}},
		{"unknown-step-cancelled", "applied not_applied retry keep", func() (string, string) {
			id := unknownStep(charge("c-1042", 3))
			s.Want(client.StateUnknown)(s.Operator.Cancel(t.Context(), client.CancelRequest{Intent: id}))
			return id, lastCharge()
		}},
		{"unknown-inverse", "applied not_applied retry keep", func() (string, string) {
			s.Billing.Inject(billing.PostMail, 1, billing.Lose())
			return s.do(client.StateUnknown, "", first, rig.Step("billing.book", `{}`), declined).ID, ""
		}},
		{"stuck-inverse", "retry keep force applied", func() (string, string) {
			s.Billing.Inject(billing.PostRefund, billing.Every, billing.Refuse(400))
			defer s.Billing.Mend()
			return s.do(client.StateStuck, "", first, charge("c-1042", 2), declined).ID, ""
		}},
		{"stuck-without-result", "retry applied keep", func() (string, string) {
			return s.Resolve(client.StateStuck, unknownStep(declined), "applied").ID, lastCharge()
		}},
		{"stuck-past-no-return", "retry skip unwind", func() (string, string) {
			s.Billing.Inject(billing.PostCharge, 2, billing.Refuse(400))
			r := s.do(client.StateAwaitingApproval, "", first, mail("a@example.com"), charge("c-1042", 3), charge("c-1042", 4))
			s.approve(client.StateStuck, r)
			return r.ID, ""
		}},
	} {
		t.Log(situation.name)
		for i, as := range strings.Fields(situation.ways) {
			id, result := situation.arrange()
			if i == 0 {
				equal(t, "the ways", b.offered(id), situation.ways)
				run(b, chromedp.Click(chromedp.CSS("[name=as]")))
				b.look("ways-" + situation.name)
				run(b, chromedp.EmulateViewport(1200, 900))
			}
			s.choose(b, id, as, result)
		}
	}
}

// Hard case 47.
func TestEachWayAfterABackupSendsWhatItsWordsSay(t *testing.T) {
	s := openManualShop(t)
	var ids []string
	for n := range 4 {
		customer := fmt.Sprint("c-", n)
		s.Billing.Inject(billing.PostCharge, 2, billing.HoldBefore(billing.NewGate()))
		ids = append(ids, s.agent.Start(charge(customer, 1), charge(customer, 2), charge(customer, 3)))
		rig.Eventually(t, "the second charge", func() bool { return s.Billing.Requests(billing.PostCharge) == 2*n+2 })
	}
	s.MustRun("backup", "ledger.tar.gz")
	s.Kill()
	s.Check(os.RemoveAll(s.Path("data")))
	s.MustRun("backup", "restore", "ledger.tar.gz")
	s.Operator = nil
	s.Serve()

	b := openBrowser(t, s.URL())
	b.signIn(s.link())
	equal(t, "the ways", b.offered(ids[0]), "not_applied keep")
	for i, id := range ids {
		if i == 2 { // a restored ledger starts halted
			s.MustRun("resume")
		}
		s.choose(b, id, []string{"not_applied", "keep"}[i%2], "")
	}
}

func TestTheInboxShowsWhatIsLeftAndWhatWaits(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	optional := charge(billing.Declined, 1)
	optional.Optional = true
	skipped := s.do(client.StateCommitted, "", put("1", "1"), optional)
	s.Billing.Inject(billing.PatchCustomer, billing.Every, billing.Refuse(429).WithHeader("Retry-After", "1200"))
	outage := s.agent.Start(setPlan("team"))
	rig.Eventually(t, "the outage to be listed", func() bool { return strings.Contains(s.MustRun("attention"), outage) })
	waiting := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	b.signIn(s.link())
	contains(t, b.text(card(skipped.ID)), "committed without 1", "optional", "Skipped:")
	contains(t, b.text(card(outage)), "needs nobody", "You need not act")
	b.look("inbox-left")
	b.press(card(skipped.ID) + " [value=dismiss]")
	equal(t, "the dismissed card", b.text(card(skipped.ID)), "nothing")

	t.Log("hard case 49")
	s.MustRun("halt", "--agent", "support")
	b.open("/inbox")
	contains(t, b.text(card(waiting.ID)), "The agent support is halted. If you approve, the plan waits")
	b.press(card(waiting.ID) + " [value=approve]")
	contains(t, b.text(".notice"), "is halted")
	contains(t, b.text(card(waiting.ID)), "It goes on when an operator lifts the halt")
	equal(t, "the mails during the halt", len(s.Billing.Mails()), 0)
	b.open("/halt")
	b.press("[value=resume]")
	s.Await(client.StateCommitted, waiting.ID)
	equal(t, "the mails", len(s.Billing.Mails()), 1)
}
