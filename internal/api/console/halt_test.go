package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func TestHaltingAsksFirst(t *testing.T) {
	s := openShopWith(t, rig.Options{Authority: strings.Replace(authority, "agents:\n", "agents:\n  idle: {may: [records.get]}\n", 1)})
	b := openBrowser(t, s.URL())
	b.expect("status of 404")
	open := s.agent.Open(client.BeginRequest{})
	open.Add("applied", charge("c-1042", 500))
	s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	b.signIn(s.link())

	b.press(".power .button")
	contains(t, b.text("#agents"), "idle", "support", "1 intent would unwind")
	b.look("halts")
	b.press("#halt-all")
	contains(t, b.text("main"), "Halt everything?", "Running intents will unwind")
	equal(t, "the agents", strings.Fields(b.text("#effects")), []string{"idle", "0", "0", "0", "support", "1", "0", "1"})
	b.settle()
	b.inVain("Enter in the reason", func() { b.write("[name=reason]", "by mistake"+kb.Enter) })
	b.press(".answer a")
	equal(t, "the halts before a yes", s.halts(), 0)

	b.write("#halt-session [name=name]", "zzzzzzzz")
	b.press("#halt-session button")
	contains(t, b.text(".failed"), "no session")
	equal(t, "the id that was typed", b.value("#halt-session [name=name]"), "zzzzzzzz")
	b.open("/halt/confirm?scope=target&name=site")
	contains(t, b.text("#effects"), "No agent has an intent that needs this target")

	t.Log("each further reason is kept")
	b.open("/halt")
	reasons := []string{"odd refunds", "ticket <88>", "the bank called"}
	for i, reason := range reasons {
		b.press(`#agents a[href$="name=support"]`)
		contains(t, b.text("main"), append(reasons[:i:i], "Halt the agent support?")...)
		b.focusIs("[name=reason]")
		b.write("[name=reason]", reason)
		b.press("[value=halt]")
		contains(t, b.text("#halts"), reasons[:i+1]...)
	}
	contains(t, b.text(".notice"), "halted already")
	equal(t, "the halts", s.halts(), 1)
	equal(t, "the refusal", s.do(client.StateRefused, "", charge("c-1042", 1)).Refusal.Code, "halted")
	b.press("[value=resume]")
	equal(t, "the halts", s.halts(), 0)
}

func TestAHaltDoesWhatItsPreviewCounts(t *testing.T) {
	s := openShop(t)
	start := func(steps ...client.Step) (string, *billing.Gate) {
		gate := billing.NewGate()
		s.Billing.Inject(billing.PostCharge, 1, billing.HoldBefore(gate))
		r, err := s.agent.Submit(t.Context(), client.Intent{Steps: steps, Wait: client.Wait(0)})
		s.Check(err)
		if steps[0].Op == "billing.mail" {
			_, err = s.Operator.Approve(t.Context(), client.DecisionRequest{Intent: r.ID, PlanHash: r.PlanHash, Wait: client.Wait(0)})
			s.Check(err)
		}
		<-gate.Arrived()
		return r.ID, gate
	}
	running, first := start(charge("c-1", 1), put("1", "1"))
	pastNoReturn, second := start(mail("a@example.com"), charge("c-2", 2), put("2", "1"))
	waiting := s.do(client.StateAwaitingApproval, "", mail("b@example.com")).ID
	for target, want := range map[string]string{"": "[{support 1 1 1}]", "records": "[{support 1 1 0}]", "site": "[]"} {
		preview, err := s.Operator.PreviewHalt(t.Context(), client.HaltPreviewRequest{Target: target})
		s.Check(err)
		equal(t, "the preview for the target "+target, preview.Agents, want)
	}
	s.MustRun("halt")
	first.Release()
	second.Release()
	s.Await(client.StateCompensated, running)
	rig.Eventually(t, "the pause", func() bool { return strings.Contains(s.MustRun("attention"), pastNoReturn) })
	s.MustRun("resume")
	s.Await(client.StateCommitted, pastNoReturn)
	s.Await(client.StateAwaitingApproval, waiting)
	equal(t, "the balances", []any{s.Billing.Balance("c-1"), s.Billing.Balance("c-2")}, []any{0, 2})
}
