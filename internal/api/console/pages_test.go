package console_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

var shots = flag.String("shots", "", "a folder in which to leave screenshots of every page")

// look checks that the page fits a phone and a desk, and that its controls have names.
func (b *browser) look(name string) {
	b.t.Helper()
	b.settle()
	equal(b.t, name+" has a field without a label", b.holds(
		`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].some(e => !e.labels.length && !e.ariaLabel)`), false)
	for size, width := range map[string]int64{"wide": 1200, "narrow": 375} {
		run(b, chromedp.EmulateViewport(width, 800))
		if *shots != "" {
			b.shoot(name + "-" + size)
		}
		equal(b.t, name+" scrolls sideways when "+size, b.holds("document.documentElement.scrollWidth > innerWidth"), false)
	}
}

func (b *browser) shoot(name string) {
	if err := os.MkdirAll(*shots, 0o755); err != nil {
		b.t.Fatal(err)
	}
	for _, scheme := range []string{"light", "dark"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media)
		if err == nil {
			err = os.WriteFile(filepath.Join(*shots, name+"-"+scheme+".png"), run(b, chromedp.FullScreenshot(100)), 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestEveryPageFits(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	visit := func(name, path string, texts ...string) {
		t.Helper()
		b.open(path)
		contains(t, b.text("main"), texts...)
		b.look(name)
	}
	visit("sign-in", "/", "Sign in")
	b.signIn(s.link())
	visit("inbox-empty", "/", "Nothing waits")

	for n := range 4 {
		s.do(client.StateCommitted, fmt.Sprintf("Record order %d from the web shop", 786+n), put(fmt.Sprint(786+n), `{"status":"open","plan":"starter","total":49.00}`))
	}
	s.do(client.StateCommitted, "Publish the price list", rig.Step("site.write", `{"path":"prices.md","content":"# Prices\n\nStarter: 49\nTeam: 199\n"}`))
	s.Savepoint("before-price-change")
	raised := s.do(client.StateCommitted, "Raise the price of the team plan", rig.Step("site.write", `{"path":"prices.md","content":"# Prices\n\nStarter: 49\nTeam: 240\n"}`))
	paid := s.do(client.StateCommitted, "Take payment for order 786", patch("786", `{"status":"paid"}`), charge("c-1042", 4900))
	s.do(client.StateCommitted, "Mark order 786 as shipped", patch("786", `{"status":"shipped","parcel":"PX-20931"}`))
	unwound := s.do(client.StateCompensated, "Upgrade the plan, and split the bill between two cards",
		setPlan("team"), charge("c-1042", 9000), charge(billing.Declined, 9000), patch("787", `{"status":"paid"}`))
	s.do(client.StateRefused, "Move the customer to the free plan", setPlan("free"))
	_, err := s.agent.Log(t.Context(), client.LogRequest{})
	equal(t, "the rule that refused", rig.WantError(t, err, 403, "forbidden").Rule, "role")
	s.do(client.StateAwaitingApproval, "Upgrade order 789 to the team plan, as asked in ticket T-5521",
		patch("789", `{"plan":"team","total":240.00}`), charge("c-1042", 24000),
		rig.Step("billing.mail", `{"to":"accounts@example.com","subject":"Your receipt for order 789"}`))
	visit("inbox-approval", "/inbox", "Cannot be undone", "large-charge", "240.00")

	s.loseReply("Tell the customer that order 786 has shipped", "orders@example.com")
	s.Billing.Inject(billing.PostRefund, billing.Every, billing.Refuse(400))
	s.do(client.StateStuck, "Charge a deposit, then the rest", charge("c-1042", 1000), charge(billing.Declined, 3900))
	s.Billing.Mend()
	s.do(client.StateAwaitingApproval, "Move to <b>enterprise</b> \u202egnp.exe", setPlan("enterprise"), charge("c-1042", 30000))
	visit("inbox", "/inbox", "It took effect", "Keep it as it is", "At the target beforehand")

	visit("intents", "/intents", "Outcomes", "Take payment")
	visit("intents-filtered", "/intents?state=refused", "free plan")
	visit("intent-unwound", "/intents/"+unwound.ID, "billing.refund", "the prior state was read back")
	visit("intent-committed", "/intents/"+paid.ID, "Undo…")
	visit("sessions", "/sessions", "helpdesk")
	visit("session", "/sessions/"+s.agent.Session.Session, "daily-spend", "no-free-plans", "A request to log", "T-5521")
	visit("refusals", "/refusals", "no-free-plans", "A request to log")
	visit("resources", "/resources?name=records/orders", "786")
	visit("resource", "/resources?name=records/orders/786", "PX-20931")
	visit("resource-file", "/resources?name=site/prices.md", "Team: 240")
	visit("savepoints", "/savepoints", "before-price-change")
	visit("undo-conflict", "/undo?intent="+paid.ID, "There now")
	visit("undo-keep", "/undo?on_conflict=keep&intent="+paid.ID, "Will not be taken back")
	visit("restore", "/undo?savepoint=before-price-change", "on resources that this restore covers")
	b.open("/undo?intent=" + raised.ID)
	b.press("[value=undo]")
	b.awaitText("#summary .over", "committed")
	b.look("undone")
	_, err = s.Operator.Halt(t.Context(), client.HaltRequest{Reason: "Looking into the failed refunds"})
	s.Check(err)
	visit("halt", "/halt", "Resume")
	visit("halt-confirm", "/halt/confirm?scope=all", "Running intents will unwind", "Looking into")
	visit("find", "/find?id=i", "Several ids fit")
}
