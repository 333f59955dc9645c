package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func card(id string) string { return "#card-" + id }

func TestAnOperatorsDay(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	s.do(client.StateCommitted, "", put("1", `{"status":"new","fee":0.25}`))
	const markup = `<img src=/x onerror="document.title='hacked'"></dd><script>alert(1)</script>`
	good := s.do(client.StateAwaitingApproval, markup+"\u202eevil",
		patch("1", `{"status":"paid","fee":0.10,"ref":9007199254740993}`), charge("c-1042", 500),
		rig.Step("billing.mail", `{"to":"a@example.com","subject":%q}`, markup))
	bad := s.do(client.StateAwaitingApproval, "", mail("b@example.com"))

	b.signIn(s.link())
	contains(t, b.text(card(good.ID)+" .lasting"), "Cannot be undone", "billing.mail", "A mail cannot be unsent.")
	contains(t, b.text(card(good.ID)+" h2"), markup+"U+202Eevil")
	contains(t, b.text(card(good.ID)+" .step:last-child .fields"), markup)
	contains(t, b.text(card(good.ID)+" .diff"), "0.25\n0.10", "9007199254740993", `"new"`, `"paid"`)
	equal(t, "markup became an element", b.holds(`document.querySelector("main img, main script")`), false)
	equal(t, "the cookies that scripts see", run(b, chromedp.Evaluate[string]("document.cookie")), "")

	t.Log("approve and deny")
	b.settle()
	b.write(card(good.ID)+" [name=reason]", "as agreed"+kb.Enter)
	equal(t, "Enter in the reason sent a form", b.holds(`document.querySelector("[aria-busy], .notice")`), false)
	b.press(card(good.ID) + " [value=approve]")
	s.Await(client.StateCommitted, good.ID)
	b.write(card(bad.ID)+" [name=reason]", "wrong address")
	b.leave(chromedp.KeyEvent(kb.Tab + kb.Enter))
	contains(t, s.Await(client.StateRefused, bad.ID).Refusal.Message, "wrong address")
	contains(t, b.text("main"), "refused", "Nothing waits for you")
	equal(t, "the mails", s.Billing.Mails(), []billing.Mail{{To: "a@example.com", Subject: markup}})
	equal(t, "the balance", s.Billing.Balance("c-1042"), 500)

	t.Log("resolve")
	lost := s.loseReply("", "c@example.com")
	b.open("/inbox")
	run(b, chromedp.Click(chromedp.CSS(card(lost)+" [name=as][value=applied]")))
	b.write(card(lost)+` [name="result.applied"]`, `{"id": 9007199254740993}`)
	b.press(card(lost) + " [value=resolve]")
	equal(t, "the result", string(s.Await(client.StateCommitted, lost).Steps[0].Result), `{"id":9007199254740993}`)
	equal(t, "the mails", len(s.Billing.Mails()), 2)

	t.Log("undo over a conflict")
	later := s.do(client.StateCommitted, "", patch("1", `{"status":"shipped"}`))
	b.open("/intents/" + good.ID)
	b.press("#undo")
	contains(t, b.text(".conflict"), "/status", `"new"`, `"paid"`, `"shipped"`, later.ID[len(later.ID)-8:])
	equal(t, "an undo that would be refused is offered", b.holds(`document.querySelector("[value=undo]")`), false)
	b.press(`.switch a[href*="on_conflict=force"]`)
	contains(t, b.text("main"), "Will not be taken back", "A mail cannot be unsent")
	equal(t, "the refunds after a preview", len(s.Billing.Refunds()), 0)
	b.press("[value=undo]")
	b.awaitText("#summary .over", "partial")
	equal(t, "the balance", s.Billing.Balance("c-1042"), 0)
	equal(t, "the order", s.Records("orders")["orders/1"], `{"status":"new","fee":0.25}`)

	t.Log("restore")
	b.open("/savepoints")
	b.write("[name=name]", "before & after")
	b.press("[value=savepoint]")
	s.do(client.StateCommitted, "", setPlan("team"), rig.Step("site.write", `{"path":"a.txt","content":"a"}`))
	b.press(".rows a.button")
	b.press("[value=undo]")
	b.awaitText("#summary .over", "committed")
	customer, _ := s.Billing.Customer("c-1042")
	equal(t, "the plan and the files", []any{customer.Plan, len(s.Site())}, []any{"starter", 0})

	t.Log("cancel, halt and resume")
	b.open("/intents/" + s.do(client.StateAwaitingApproval, "", mail("d@example.com")).ID)
	run(b, chromedp.Click(chromedp.CSS("#cancel summary")))
	b.press("[value=cancel]")
	contains(t, b.text("#summary .over"), "aborted")
	b.press(".power .button")
	b.press("#halt-all")
	b.press("[value=halt]")
	equal(t, "the refusal", s.do(client.StateRefused, "", charge("c-1042", 1)).Refusal.Code, "halted")
	equal(t, "the charges", len(s.Billing.Charges()), 1)
	for _, path := range []string{"/inbox", "/intents", "/sessions", "/resources", "/savepoints", "/halt"} {
		b.open(path)
		contains(t, b.text("#halted"), "Everything is halted")
	}
	b.press("[value=resume]")
	s.do(client.StateCommitted, "", charge("c-1042", 1))

	b.press("footer button")
	equal(t, "the page after signing out", b.text("h1"), "Sign in")
	equal(t, "the mails", len(s.Billing.Mails()), 2)
}

func TestLivePagesLeaveAPersonAlone(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	first := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	second := s.do(client.StateAwaitingApproval, "", mail("b@example.com"))
	b.open("/inbox")
	b.write("[name=token]", s.Token("on-call", "operator"))
	b.press("[value=token]")

	reason, button := card(second.ID)+" [name=reason]", card(second.ID)+" [value=approve]"
	b.write(reason, "half a sent")
	place := func() float64 {
		return run(b, chromedp.Evaluate[float64](fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().top", button)))
	}
	before := place()
	// The first intent comes back with another question, and a third arrives.
	s.Billing.Inject(billing.PostMail, 1, billing.Drop())
	s.approve(client.StateUnknown, first)
	third := s.do(client.StateAwaitingApproval, "", mail("c@example.com"))
	b.awaitText(card(third.ID), "c@example.com")
	contains(t, b.text(card(first.ID)), "awaiting approval", "This has changed")
	equal(t, "a button that still works on the stale card", b.holds(fmt.Sprintf("document.querySelector(%q)", card(first.ID)+" button:enabled")), false)
	equal(t, "the focus and the text are kept", b.holds(fmt.Sprintf(`document.activeElement.matches(%q) && document.activeElement.value == "half a sent"`, reason)), true)
	equal(t, "the place of the button", place(), before)
	contains(t, b.text("#waiting"), "3")

	b.open("/intents")
	run(b, chromedp.Focus(chromedp.CSS("#row-"+second.ID+" a")))
	s.do(client.StateCommitted, "news", put("1", "1"))
	b.awaitText("#intents li", "news")
	contains(t, b.text("#legend"), "1\ncommitted")
	equal(t, "the focus is kept", b.holds(fmt.Sprintf("document.activeElement.closest('#row-%s')", second.ID)), true)
	s.MustRun("deny", second.ID)
	b.awaitText("#row-"+second.ID, "refused")
	equal(t, "the focus on a row that has changed", b.holds(fmt.Sprintf("document.activeElement.closest('#row-%s')", second.ID)), true)

	b.open("/resources")
	_, err := s.Operator.Halt(t.Context(), client.HaltRequest{Target: "billing"})
	s.Check(err)
	b.awaitText("#halted", "The target billing is halted")

	_, err = s.Operator.RevokeToken(t.Context(), client.TokenRequest{Name: "on-call"})
	s.Check(err)
	b.awaitText("#offline", "signed out")
	equal(t, "the log holds a token", strings.Contains(s.Log(), "amends_default_"), false)
}
