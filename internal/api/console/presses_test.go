package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"example.com/amends/client"
)

type point struct{ X, Y float64 }

func (b *browser) middleOf(selector string) point {
	b.t.Helper()
	return run(b, chromedp.Evaluate[point](fmt.Sprintf(
		`(r => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(document.querySelector(%q).getBoundingClientRect())`, selector)))
}

func (b *browser) isUnder(p point, selector string) bool {
	return b.holds(fmt.Sprintf("document.elementFromPoint(%f, %f).matches(%q)", p.X, p.Y, selector))
}

// clickAt makes a click that bears its own time, so that a busy machine does not stretch a double click.
func (b *browser) clickAt(p point, when time.Time, count int64) {
	b.t.Helper()
	for _, kind := range []input.DispatchMouseEventType{"mousePressed", "mouseReleased"} {
		if _, err := chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{
			Type: kind, X: p.X, Y: p.Y, Button: "left", ClickCount: count, Timestamp: input.TimeSinceEpoch(float64(when.UnixMicro()) / 1e6),
		}); err != nil {
			b.t.Fatal(err)
		}
	}
}

// clickThrough is a first click, which leads to another page. It returns when it was made.
func (b *browser) clickThrough(p point) time.Time {
	b.t.Helper()
	b.settle()
	run(b, chromedp.Evaluate[bool]("window.left = true"))
	now := time.Now()
	b.clickAt(p, now, 1)
	b.await(`!window.left && document.readyState == "complete"`)
	return now
}

// inVain checks that a gesture sends no form.
func (b *browser) inVain(what string, gesture func()) {
	b.t.Helper()
	run(b, chromedp.Evaluate[bool](`addEventListener("submit", () => window.stayed = false), window.stayed = true`))
	gesture()
	equal(b.t, what+" sent a form", !b.holds("window.stayed"), false)
}

// putUnder scrolls an element to a point, as a notice or a shorter card might have.
func (b *browser) putUnder(p point, selector string) {
	b.t.Helper()
	run(b, chromedp.Evaluate[bool](`document.body.style.paddingBlock = "100vh", true`))
	run(b, chromedp.Evaluate[bool](fmt.Sprintf(`scrollBy(0, %f), true`, b.middleOf(selector).Y-p.Y)))
	equal(b.t, selector+" is under the pointer", b.isUnder(p, selector), true)
}

// Hard case 48.
func TestADoubleClickIsOneAct(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	var waiting []string
	for n := range 4 {
		waiting = append(waiting, s.do(client.StateAwaitingApproval, "", charge("c-1042", 20000-n*1000)).ID)
	}
	b.signIn(s.link())
	for i, c := range []struct {
		button, state string
		gap           time.Duration
		count         int64 // 1 if the system does not take the two for a double click
	}{
		{"[value=approve]", client.StateCommitted, 200 * time.Millisecond, 2},
		{"[value=approve]", client.StateCommitted, 500 * time.Millisecond, 1},
		{"[value=deny]", client.StateRefused, 350 * time.Millisecond, 1},
	} {
		pointer, next := b.middleOf(card(waiting[i])+" "+c.button), card(waiting[i+1])+" "+c.button
		first := b.clickThrough(pointer)
		b.putUnder(pointer, next)
		b.inVain("a second click after the reload", func() { b.clickAt(pointer, first.Add(c.gap), c.count) })
		s.Await(c.state, waiting[i])
	}
	pointer := b.middleOf(card(waiting[3]) + " [value=approve]")
	b.settle()
	b.inVain("the second click of a slow double click", func() { b.clickAt(pointer, time.Now(), 2) })

	b.settle()
	run(b, chromedp.Focus(chromedp.CSS(card(waiting[3])+" [value=approve]")))
	for key, text := range map[string]string{"Enter": "\r", " ": " "} {
		b.inVain("a key that is held down", func() {
			for _, event := range []input.DispatchKeyEventParams{{Type: "keyDown", Key: key, Text: text, AutoRepeat: new(true)}, {Type: "keyUp", Key: key}} {
				_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event)
				s.Check(err)
			}
		})
	}
	s.Await(client.StateAwaitingApproval, waiting[3])
	equal(t, "the charges", s.Journal(), []string{"POST /charges ch_1", "POST /charges ch_2"})

	t.Log("resume")
	for _, scope := range []client.HaltRequest{{Target: "site"}, {Target: "billing"}} {
		_, err := s.Operator.Halt(t.Context(), scope)
		s.Check(err)
	}
	b.open("/halt")
	pointer = b.middleOf("[value=resume]")
	first := b.clickThrough(pointer)
	b.putUnder(pointer, "[value=resume]")
	b.inVain("a second click on Resume", func() { b.clickAt(pointer, first.Add(400*time.Millisecond), 1) })
	equal(t, "the refusal", s.do(client.StateRefused, "", charge("c-1042", 1)).Refusal.Code, "halted")
}

// Hard case 48.
func TestAButtonThatALiveUpdateHasJustMovedDoesNothing(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	b.signIn(s.link())
	clickOnArrival := func(selector string, change func()) {
		t.Helper()
		b.settle()
		run(b, chromedp.Evaluate[bool](`window.moved = 0, new MutationObserver(() => window.moved ||= Date.now())
			.observe(document.body, {childList: true, subtree: true}), true`))
		change()
		b.await(fmt.Sprintf("window.moved && document.querySelector(%q)", selector))
		moved := time.UnixMilli(run(b, chromedp.Evaluate[int64]("window.moved")))
		b.inVain("a click on what had just come under the pointer", func() { b.clickAt(b.middleOf(selector), moved.Add(200*time.Millisecond), 1) })
	}
	var waiting *client.Receipt
	clickOnArrival("[value=approve]", func() { waiting = s.do(client.StateAwaitingApproval, "", mail("a@example.com")) })
	clickOnArrival("[value=approve]", func() { s.MustRun("halt", "--target", "site") }) // its banner pushes the card down
	equal(t, "the mails", len(s.Billing.Mails()), 0)
	b.press("[value=approve]")
	s.Await(client.StateCommitted, waiting.ID)
}

// Hard cases 48 and 49.
func TestAStalePageDoesNotAct(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	b.expect("status of 409")
	lost := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	waiting := s.do(client.StateAwaitingApproval, "", mail("b@example.com"))
	b.signIn(s.link("--token", s.Token("alice", "operator")))
	asleep := func(path string) {
		b.open(path)
		b.sleep()
	}

	asleep("/inbox")
	s.Want(client.StateRefused)(s.Client(s.Token("bob", "approver")).Deny(t.Context(), client.DecisionRequest{Intent: lost.ID, Reason: "wrong address"}))
	contains(t, b.pressInVain(card(lost.ID)+" [value=approve]"), "Nothing was done", "bob (approver) denied", "wrong address")

	s.MustRun("halt", "--reason", "a drill")
	asleep("/halt")
	s.MustRun("resume")
	s.MustRun("halt", "--reason", "odd refunds")
	contains(t, b.pressInVain("[value=resume]"), "Nothing was done", "odd refunds")
	equal(t, "the halts", s.halts(), 1)
	s.MustRun("resume")

	signInElsewhere := func(name string) {
		run(b, chromedp.Evaluate[bool](fmt.Sprintf(`fetch("/sign-in", {method: "POST", body: new URLSearchParams({token: %q, proof: proof()})})
			.then(() => window.signedIn = true), true`, s.Token(name, "operator"))))
		b.await("window.signedIn")
	}
	asleep("/inbox")
	signInElsewhere("carol")
	contains(t, b.pressInVain(card(waiting.ID)+" [value=approve]"), "Nothing was done", "carol")
	equal(t, "the mails", len(s.Billing.Mails()), 0)

	b.open("/inbox")
	signInElsewhere("dave")
	b.awaitText("#offline", "Someone else has signed in")
	b.open("/inbox")
	b.press(card(waiting.ID) + " [value=approve]")
	equal(t, "the approver", s.Await(client.StateCommitted, waiting.ID).Approver, "dave")
}
