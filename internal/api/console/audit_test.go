package console_test

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func TestListsAreFilteredBySubjectRequesterAndTime(t *testing.T) {
	s := openCustomersShop(t)
	v := s.signedIn("audit", "auditor")
	other := s.Open(client.OpenSessionRequest{Agent: "support", Requester: "night desk"})
	first := s.do(client.StateCommitted, "", put("1", `{"customer":"ana@example.com"}`))
	second := other.Do(client.StateRefused, setPlan("free"))
	day, minute := first.ProposedAt.Format(time.DateOnly), first.ProposedAt.Format("15:04")
	lastDay, nextDay := first.ProposedAt.AddDate(0, 0, -1).Format(time.DateOnly), second.ProposedAt.AddDate(0, 0, 1).Format(time.DateOnly)
	both := []string{second.ID, first.ID}
	for path, want := range map[string][]string{
		"/intents?subject=ana@example.com":                                            {first.ID},
		"/intents?subject=" + url.QueryEscape(first.Subjects[0].Ref):                  {first.ID},
		"/intents?requester=night+desk":                                               {second.ID},
		"/intents?since=" + day + "&until=" + second.ProposedAt.Format(time.DateOnly): both,
		"/intents?since=" + day + "&since_time=" + minute:                             both,
		"/intents?until=" + day + "&until_time=" + minute:                             nil,
		"/intents?until=" + lastDay:                                                   nil,
		"/intents?since=" + nextDay:                                                   nil,
		"/sessions?subject=ana@example.com":                                           {s.agent.Session.Session},
		"/sessions?requester=night+desk&since=" + lastDay:                             {other.Session.Session},
		"/sessions?since=" + nextDay:                                                  nil,
	} {
		page := v.get(path)
		equal(t, path, []any{page.status, page.listed()}, []any{200, want})
	}
	for query, want := range map[string]bool{"requester=night+desk": true, "since=" + lastDay: true, "requester=helpdesk": false, "until=" + lastDay: false, "subject=ana@example.com": false} {
		equal(t, "the refusal under "+query, strings.Contains(v.get("/refusals?"+query).body, second.ID), want)
	}
	for query, want := range map[string]string{"since=" + nextDay + "&until=" + lastDay: "must end after", "until_time=09:00": "Give a date", "since=today": "is not a date"} {
		page := v.get("/intents?requester=helpdesk&" + query)
		equal(t, query, page.status, 400)
		contains(t, page.body, want, `value="helpdesk"`)
	}
	equal(t, "a link holds the subject's id", regexp.MustCompile(`href="[^"]*ana`).MatchString(v.get("/intents/"+first.ID).body), false)
}

func TestASelectionIsUndoneFromItsPreview(t *testing.T) {
	s := openCustomersShop(t)
	b := openBrowser(t, s.URL())
	mine := s.do(client.StateCommitted, "Record order 1", put("1", `{"customer":"c-42"}`))
	s.approve(client.StateCommitted, s.do(client.StateAwaitingApproval, "Goodwill", credit("c-42", 700)))
	s.do(client.StateCommitted, "", put("2", `{"customer":"c-43"}`))
	s.Open(client.OpenSessionRequest{Agent: "support", Requester: "night desk"}).Do(client.StateCommitted, put("3", `{"customer":"c-42"}`))
	b.signIn(s.link())
	b.open("/intents/" + mine.ID)
	b.press("#subjects a")
	equal(t, "the subject and its intents", []any{b.value("[name=subject]"), len(b.ids("#intents > li"))}, []any{"c-42", 3})
	run(b, chromedp.Evaluate[string](`document.querySelector("[name=since]").value = "`+mine.ProposedAt.Format(time.DateOnly)+`"`))
	b.leave(chromedp.SendKeys(chromedp.CSS("[name=requester]"), "helpdesk"+kb.Enter))
	b.focusIs("[name=requester]")
	equal(t, "the intents", len(b.ids("#intents > li")), 2)
	b.look("intents-selected")
	b.press("#undo")
	contains(t, b.text("main"), "Undo what agents did about c-42 for helpdesk from", "2 steps to take back")
	b.look("undo-selection")
	equal(t, "after the preview", []int{len(s.Records("orders")), len(s.Billing.Refunds())}, []int{3, 0})
	b.press("[value=undo]")
	b.awaitText("#summary .over", "committed")
	contains(t, b.text("#terms"), "an undo of what agents did about c-42 for helpdesk")
	equal(t, "the orders", s.Records("orders"), map[string]string{"orders/2": `{"customer":"c-43"}`, "orders/3": `{"customer":"c-42"}`})
	equal(t, "the balance", s.Billing.Balance("c-42"), 0)

	for _, narrower := range []string{"op=records.put", "state=committed", "agent=support", "by=end"} {
		b.open("/intents?subject=c-42&" + narrower)
		equal(t, "an undo of more than is listed under "+narrower, b.ids("#undo"), []string{})
	}
}

func TestABarLeadsToItsIntents(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	done := s.do(client.StateCommitted, "", put("1", "1"))
	s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	refused := s.do(client.StateRefused, "", setPlan("free"))
	b.signIn(s.link())
	b.open("/intents?span=30d")
	run(b, chromedp.Focus(chromedp.CSS("#plot a:last-of-type")))
	b.leave(chromedp.KeyEvent(kb.Enter))
	want := []string{"row-" + refused.ID, "row-" + done.ID}
	if done.EndedAt.Day() != refused.EndedAt.Day() {
		want = want[:1]
	}
	equal(t, "the bar's intents", b.ids("#intents > li"), want)
	b.open("/intents")
	b.press("#total-refused a")
	equal(t, "the legend's intents", b.ids("#intents > li"), want[:1])
}

func TestEachRefusalNamesItsRule(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("on-call", "operator")
	deny := func(step client.Step) string {
		id := s.do(client.StateAwaitingApproval, "", step).ID
		s.Want(client.StateRefused)(s.Operator.Deny(t.Context(), client.DecisionRequest{Intent: id}))
		return id
	}
	rules := map[string]string{
		s.do(client.StateRefused, "", setPlan("free")).ID:           "rule no-free-plans",
		s.do(client.StateRefused, "", charge("c-1042", 100_001)).ID: "rule daily-spend",
		deny(charge("c-1042", 20000)):                               "rule large-charge",
		deny(mail("a@example.com")):                                 "built-in check: it cannot be undone",
	}
	for id, rule := range rules {
		contains(t, v.get("/intents/"+id).body, "<bdi>"+rule)
		for _, path := range []string{"/refusals", "/intents?state=refused", "/sessions/" + s.agent.Session.Session} {
			_, row, _ := strings.Cut(v.get(path).body, `href="/intents/`+id)
			row, _, _ = strings.Cut(row, "</li>")
			contains(t, row, rule)
		}
	}
	s.Savepoint("start")
	v.post("/savepoints", "name", "start")
	contains(t, v.get("/refusals").body, "built-in check: exists")
}

func TestAnIntentsPageSaysHowItCameAbout(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("audit", "auditor")
	s.Savepoint("before <it>")
	first := s.do(client.StateCommitted, "", put("1", `{"n":1}`))
	s.do(client.StateCommitted, "", put("1", `{"n":2}`))
	forced := s.Want(client.StateCommitted)(s.Operator.Undo(t.Context(), client.UndoRequest{Intent: first.ID, OnConflict: "force"}))
	contains(t, v.get("/intents/"+forced.ID).body, "This is an undo of", "It was forced", forced.ProposedAt.Format("2 January 2006"))
	s.Savepoint("after <it>")
	s.do(client.StateCommitted, "", put("2", "1"))
	restore := v.get("/intents/" + s.Want(client.StateCommitted)(s.Operator.Restore(t.Context(), client.RestoreRequest{Name: "after <it>"})).ID).body
	contains(t, restore, "<h1>Restore", "This is a restore of the savepoint <bdi>after &lt;it&gt;</bdi>")
	equal(t, "it says that it was forced", strings.Contains(restore, "forced"), false)
	contains(t, v.get("/intents").body, ">Restore<", ">Undo, forced<")

	s.Billing.Inject(billing.PostRefund, billing.Every, billing.Refuse(400))
	stuck := s.do(client.StateStuck, "", charge("c-1042", 1), charge(billing.Declined, 1))
	s.Billing.Mend()
	s.Resolve(client.StateCompensated, stuck.ID, "force")
	contains(t, v.get("/intents/"+stuck.ID).body, "It was forced</b> by")

	t.Log("savepoints come newest first")
	for n := range 24 {
		s.Savepoint(strings.Repeat("z", n+1))
	}
	page := v.get("/savepoints").body
	names := regexp.MustCompile(`<b><bdi>(.*?)</bdi>`).FindAllStringSubmatch(page, -1)
	equal(t, "the first and the last of the page", []string{names[0][1], names[24][1]}, []string{strings.Repeat("z", 24), "after &lt;it&gt;"})
	page = v.get(html.UnescapeString(regexp.MustCompile(`rel="next" href="([^"]*)"`).FindStringSubmatch(page)[1])).body
	equal(t, "the next page", []bool{strings.Contains(page, "before &lt;it"), strings.Contains(page, "after &lt;it")}, []bool{true, false})
}

func TestAResourceIsFoundAsItIsTyped(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("audit", "auditor")
	s.do(client.StateCommitted, "", put("2026/7", "1"), put("50%", "1"), put("a/b%2F/", "1"), put("42", "1"), put(" 42", "1"), put("two words", "1"),
		rig.Step("site.write", `{"path":"docs/100%%.md","content":"a"}`))
	for typed, want := range map[string]string{
		"records/orders/2026/7":          "records/orders/2026%2F7",
		" records/orders/2026%2F7\t":     "records/orders/2026%2F7",
		"records/orders/50%":             "records/orders/50%25",
		"records/orders/a/b%2F/":         "records/orders/a%2Fb%252F%2F",
		"/records//orders/42 ":           "records/orders/42",
		" records/orders/ 42":            "records/orders/ 42",
		"records / orders / two words /": "records/orders/two words",
		" site/docs/100%.md":             "site/docs/100%25.md",
	} {
		to := v.get("/resources?name=" + url.QueryEscape(typed)).header.Get("Location")
		equal(t, typed+" leads to", to, "/resources?name="+url.QueryEscape(want))
		contains(t, v.get(to).body, "History")
	}
	contains(t, v.get("/resources?name=records/orders/43").body, `value="records/orders/43"`, "The nearest is", ">records/orders</a>")
	contains(t, v.get("/resources?name="+strings.Repeat("/a/%00", 900)).body, "No history")
	equal(t, "refusals that mere looking recorded", len(s.Events("request.refused")), 0)
}

func TestAnUndoneSessionSaysSoAndOffersNoUndo(t *testing.T) {
	s := openShop(t)
	v, session := s.signedIn("on-call", "operator"), s.agent.Session.Session
	check := func(undone, offered bool, texts ...string) {
		t.Helper()
		page := v.get("/sessions/" + session).body
		contains(t, page, texts...)
		equal(t, "undone, and an undo offered", []bool{strings.Contains(page, "has been undone"), strings.Contains(page, "/undo?session=")}, []bool{undone, offered})
	}
	s.Open(client.OpenSessionRequest{Agent: "support", Requester: "night desk"}).Do(client.StateCommitted, put("1", "0"))
	s.do(client.StateCommitted, "", rig.Step("records.get", `{"collection":"orders","id":"1"}`))
	check(false, false)
	s.do(client.StateCommitted, "", put("1", "1"))
	check(false, true)
	undo := s.Want(client.StateCommitted)(s.Operator.Undo(t.Context(), client.UndoRequest{Session: session}))
	check(true, false, undo.ID)
	s.Want(client.StateCommitted)(s.Operator.Undo(t.Context(), client.UndoRequest{Intent: undo.ID}))
	check(false, true)
	mixed := s.do(client.StateAwaitingApproval, "", charge("c-1042", 1), mail("a@example.com"))
	s.approve(client.StateCommitted, mixed)
	s.Want(client.StatePartial)(s.Operator.Undo(t.Context(), client.UndoRequest{Session: session}))
	check(true, false, "partly undone", "What cannot be undone is left: 1 step")
	equal(t, "an undo of just a mail is offered", strings.Contains(v.get("/intents/"+mixed.ID).body, "/undo?"), false)
}
