package console_test

import (
	"fmt"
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

var listedID = regexp.MustCompile(`id="(?:row|card)-(\w+)"`)

// listed returns the ids of a page's rows or cards.
func (a answer) listed() (ids []string) {
	for _, found := range listedID.FindAllStringSubmatch(a.body, -1) {
		ids = append(ids, found[1])
	}
	return ids
}

func (s *shop) askForCredits(count int) (ids []string) {
	for n := range count {
		ids = append(ids, s.do(client.StateAwaitingApproval, fmt.Sprintf("Goodwill for ticket T-%d", 7000+n), credit(fmt.Sprint("c-", 2000+n), 500+n)).ID)
	}
	return ids
}

func TestOneRequestAmong200IsFoundAndDecidedByKeyboard(t *testing.T) {
	s := openCustomersShop(t)
	s.do(client.StateCommitted, "Record order 31", put("31", `{"customer":"c-2166","total":49}`))
	s.approve(client.StateCommitted, s.do(client.StateAwaitingApproval, "Parcel was late", credit("c-2166", 1250)))
	ids := s.askForCredits(200)
	b := openBrowser(t, s.URL())
	b.signIn(s.link("--token", s.Token("ana", "approver")))
	equal(t, "the rows of the compact list", len(b.ids("#queue > li")), 100)
	contains(t, b.text("#row-"+ids[0]), "T-7000", "billing.credit", "cents 500", "about c-2000")
	b.look("inbox-list")

	t.Log("a row leads to its card, and the decision back to the next row")
	run(b, chromedp.Focus(chromedp.CSS("#row-"+ids[60]+" a")))
	b.leave(chromedp.KeyEvent(kb.Enter))
	b.focusIs(card(ids[60]))
	b.write("[name=reason]", "no"+kb.Tab)
	b.leave(chromedp.KeyEvent(kb.Enter))
	s.Await(client.StateRefused, ids[60])
	b.focusIs("#row-" + ids[61] + " a")
	equal(t, "the notice is in sight", b.holds(`document.querySelector(".notice").getBoundingClientRect().top > 0`), true)
	b.leave(chromedp.KeyEvent(kb.Enter))
	b.press("#return")
	b.focusIs("#row-" + ids[61] + " a")

	t.Log("a search leads to the card, with what came before")
	b.leave(chromedp.SendKeys(chromedp.CSS("[name=search]"), "t-7166"+kb.Enter))
	b.focusIs("[name=search]")
	equal(t, "the cards", b.ids("#cards > *"), []string{"card-" + ids[166]})
	contains(t, b.text(card(ids[166])+" .earlier"), "Earlier about c-2166", "Parcel was late", "cents 1250", "Record order 31")
	equal(t, "another's intent is beside the card", strings.Contains(b.text(".earlier"), "T-7165"), false)
	b.look("inbox-earlier")
	b.press("[value=approve]")
	s.Await(client.StateCommitted, ids[166])
	b.focusIs("[name=search]")

	t.Log("among cards, the focus goes to the next, and never to its buttons")
	b.open("/inbox?view=cards")
	b.press(card(ids[5]) + " [value=deny]")
	b.focusIs(card(ids[6]))
	run(b, chromedp.Focus(chromedp.CSS(card(ids[6])+" [value=approve]")))
	s.MustRun("deny", ids[6])
	b.awaitText(card(ids[6]), "answered elsewhere")
	b.focusIs(card(ids[6]) + " [role=status] a")
	equal(t, "the balances", []any{s.Billing.Balance("c-2166"), len(s.Billing.Charges())}, []any{1250 + 666, 2})
}

func TestTheInboxIsSearchedAndFiltered(t *testing.T) {
	s := openCustomersShop(t)
	ids := s.askForCredits(2)
	const odd = `R&D "50%" <b>é`
	other := s.Open(client.OpenSessionRequest{Agent: "support", Requester: "night desk"})
	escaped := other.Do(client.StateAwaitingApproval, rig.Step("billing.credit", `{"customer":"c-9","cents":1,"card":"card-in-secret","why":"R&D \"50%%\" <b>\u00c9"}`)).ID
	lost := s.loseReply("Tell them", "a@example.com")
	ended := s.do(client.StateCommitted, "", put("1", "1")).ID
	v := s.signedIn("ana", "approver")
	all, day := []string{ids[0], ids[1], escaped, lost}, func(from int) string { return time.Now().UTC().AddDate(0, 0, from).Format(time.DateOnly) }
	for query, want := range map[string][]string{
		"":                                       all,
		"search=GOODWILL":                        ids,
		"search=goodwill+c-2001":                 ids[1:],
		"search=goodwill+night":                  nil,
		"search=card-in-secret":                  nil,
		"search=credits":                         all[:3],
		"search=a@example.com":                   {lost},
		"search=" + url.QueryEscape(odd):         {escaped},
		"search=…" + short(ids[0]):               ids[:1],
		"search=" + lost + "-1":                  {lost},
		"search=" + short(other.Session.Session): {escaped},
		"state=unknown":                          {lost},
		"requester=+night+desk":                  {escaped},
		"agent=nobody":                           nil,
		"subject=c-2001":                         ids[1:],
		"subject=c-200":                          nil,
		"op=billing.mail":                        {lost},
		"op=*.mail":                              {lost},
		"since=" + day(-1):                       all,
		"until=" + day(-2):                       nil,
	} {
		for _, view := range []string{"cards", "list"} {
			equal(t, query+" as "+view, v.get("/inbox?view="+view+"&"+query).listed(), want)
		}
	}
	contains(t, v.get("/inbox?search="+url.QueryEscape(odd)).body, `value="R&amp;D &#34;50%&#34; &lt;b&gt;é"`)
	contains(t, s.signedIn("bo", "operator").get("/inbox?search="+short(ended)).body, "Nothing that waits matches", `href="/intents/`+ended)

	wrong := v.get("/inbox?search=goodwill&since=2026-02-30")
	equal(t, "a date that there is not", wrong.status, 400)
	contains(t, wrong.body, "is not a date", `value="goodwill"`, `value="2026-02-30"`)
}

func TestAFilterConfirmsNoGuessAtASecretID(t *testing.T) {
	s := openShopWith(t, rig.Options{
		Authority: strings.Replace(authority, "may: [", "may: [billing.tell, ", 1),
		Billing: billing.Options{Capabilities: `
billing.tell:
  class: irreversible
  cannot_undo: A mail cannot be unsent.
  subject: "${{ has(args.ssn) ? args.ssn : args.customer }}"
  input: {type: object, properties: {customer: {type: string}, ssn: {type: string, secret: true}}}
  call: {method: POST, path: /mail}
`},
	})
	const secret = "078-05-1120"
	bySecret, byName := rig.Step("billing.tell", `{"ssn":%q}`, secret), rig.Step("billing.tell", `{"customer":"c-1"}`)
	hidden := s.do(client.StateAwaitingApproval, "", bySecret)
	equal(t, "the id that is shown", hidden.Subjects[0].ID, "")
	s.do(client.StateAwaitingApproval, "", byName)
	s.do(client.StateRefused, "", bySecret, setPlan("free"))
	s.do(client.StateRefused, "", byName, setPlan("free"))
	for role, paths := range map[string][]string{"approver": {"/inbox"}, "auditor": {"/intents", "/sessions", "/refusals"}, "operator": {"/inbox", "/intents"}} {
		v := s.signedIn("an-"+role, role)
		for _, path := range paths {
			for subject, want := range map[string]bool{secret: role == "operator", hidden.Subjects[0].Ref: true, "c-1": true} {
				body := v.get(path + "?subject=" + url.QueryEscape(subject)).body
				equal(t, fmt.Sprintf("the %s finds %s in %s", role, subject, path), strings.Contains(body, "helpdesk"), want)
			}
		}
	}
}

func TestShortIDsWorkWhereverAnIDDoes(t *testing.T) {
	s := openShop(t)
	v, session := s.signedIn("on-call", "operator"), s.agent.Session.Session
	done := s.do(client.StateCommitted, "", charge("c-1042", 5)).ID
	waiting := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	for path, want := range map[string]string{
		"/intents/" + short(done):                  "/intents/" + done,
		"/intents/…" + short(done) + "?page=2":     "/intents/" + done + "?page=2",
		"/sessions/" + short(session):              "/sessions/" + session,
		"/find?id=+…" + short(done) + "+":          "/intents/" + done,
		"/find?id=" + strings.ToUpper(session[:9]): "/sessions/" + session,
	} {
		equal(t, path+" leads to", v.get(path).header.Get("Location"), want)
	}
	contains(t, v.get("/find?id=i").body, done, waiting.ID)
	equal(t, "an id that fits nothing", v.get("/find?id=zzzzzzzz").status, 404)
	contains(t, v.get("/intents/i").body, "fits several")
	equal(t, "the session's intents", v.get("/intents?session=…"+short(session)).listed(), []string{waiting.ID, done})
	contains(t, v.get("/intents/"+short(done)+"/receipt.json").body, done)
	contains(t, v.get("/undo?intent="+short(done)).body, "1 step to take back", `href="/intents/`+done)
	equal(t, "the session to halt", v.get("/halt/confirm?scope=session&name="+short(session)).hidden(t, "name"), session)
	v.post("/intents/"+short(waiting.ID)+"/approve", "plan_hash", waiting.PlanHash)
	s.Await(client.StateCommitted, waiting.ID)
}

func TestANoticeFollowsItsIntentToTheEnd(t *testing.T) {
	s := openCustomersShop(t)
	b := openBrowser(t, s.URL())
	ids := s.askForCredits(2)
	gate := billing.NewGate()
	s.Billing.Inject(billing.PostCharge, 1, billing.HoldBefore(gate))
	b.signIn(s.link())
	b.press(card(ids[0]) + " [value=approve]")
	b.awaitText("#notice-"+ids[0], "running")
	contains(t, b.text("#notice-"+ids[0]), "T-7000")
	b.press(card(ids[1]) + " [value=deny]")
	equal(t, "the notices after another decision", b.ids(".notice"), []string{"notice-" + ids[0], "notice-" + ids[1]})
	b.look("inbox-notices")
	b.open("/savepoints")
	equal(t, "the notices on another page", b.ids(".notice"), []string{"notice-" + ids[0]})
	gate.Release()
	b.awaitText("#notice-"+ids[0], "committed")
	b.open("/inbox")
	run(b, chromedp.Click(chromedp.CSS("#notices button")))
	equal(t, "the notices that were hidden", b.ids(".notice"), []string{})
	b.open("/inbox")
	equal(t, "the notices after the end was told", b.ids(".notice"), []string{})
}

func TestAnErrorKeepsWhatWasTyped(t *testing.T) {
	s := openShop(t)
	b := openBrowser(t, s.URL())
	b.expect("Failed to load resource")
	lost := s.loseReply("", "a@example.com")
	s.Savepoint("start")
	b.signIn(s.link())

	run(b, chromedp.Click(chromedp.CSS("[name=as][value=applied]")))
	b.write(`[name="result.applied"]`, `{"id": "m_1"`)
	b.write("[name=reason]", "seen in the <outbox>")
	contains(t, b.pressInVain("[value=resolve]"), "Nothing was done", "must be JSON")
	b.focusIs("[value=resolve]")
	equal(t, "the form", []string{b.value("[name=as]:checked"), b.value("[name=reason]")}, []string{"applied", "seen in the <outbox>"})
	b.look("error")
	b.write(`[name="result.applied"]`, "}")

	t.Log("and so does a sign-in that has ended")
	b.sleep()
	post := func(path, form string) {
		run(b, chromedp.Evaluate[bool](fmt.Sprintf(`window.sent = false, fetch(%q, {method: "POST", body: new URLSearchParams(%s)}).then(() => window.sent = true), true`, path, form)))
		b.await("window.sent")
	}
	post("/sign-out", "{}")
	contains(t, b.pressInVain("[value=resolve]"), "signed out", "Sign in in a new tab")
	_, code, _ := strings.Cut(s.link(), "#")
	post("/sign-in", fmt.Sprintf("{code: %q, proof: proof()}", code))
	b.press("[value=resolve]")
	equal(t, "the result", string(s.Await(client.StateCommitted, lost).Steps[0].Result), `{"id":"m_1"}`)
	contains(t, s.MustRun("show", lost, "--json"), "outbox")

	t.Log("and a name that is taken, a browser without scripts, and a server that has gone")
	b.open("/savepoints")
	b.write("[name=name]", "start")
	contains(t, b.pressInVain("[value=savepoint]"), "choose another name")
	contains(t, s.signedIn("bo", "operator").post("/savepoints", "name", "start").body, "What you typed", ">start</textarea>")
	s.Stop()
	contains(t, b.pressInVain("[value=savepoint]"), "it is not known whether that was done")
	equal(t, "the name", b.value("[name=name]"), "start")
}

func TestAnUnknownCallShowsTheKeyThatItsTargetKnows(t *testing.T) {
	s := openCustomersShop(t)
	v := s.signedIn("on-call", "operator")
	s.Billing.Inject(billing.PostCharge, 1, billing.Drop())
	asked := s.do(client.StateAwaitingApproval, "", credit("c-1", 5))
	s.approve(client.StateUnknown, asked)
	for _, path := range []string{"/inbox", "/intents/" + asked.ID} {
		contains(t, v.get(path).body, `has the key <code class="key">`+s.Billing.Charges()[0].Ref+"</code>")
	}
	shown, _, _ := s.Run("show", asked.ID)
	contains(t, shown, "billing.credit has the key "+s.Billing.Charges()[0].Ref+"\n")
	keyless := v.get("/intents/" + s.loseReply("", "a@example.com")).body
	contains(t, keyless, "gave the target no key")
	equal(t, "a key that the target never saw is shown", strings.Contains(keyless, `class="key"`), false)
}

func TestACardThatWaitsForACredentialSaysSo(t *testing.T) {
	s := openShop(t)
	s.Billing.Inject(billing.PatchCustomer, billing.Every, billing.Refuse(401))
	s.agent.Start(setPlan("team"))
	v := s.signedIn("ana", "approver")
	rig.Eventually(t, "the card", func() bool {
		return strings.Contains(v.get("/inbox").body, "once an operator has replaced the target's credential")
	})
}

func TestAnApproverIsShownWhatCameBeforeOnlyWhileItWaits(t *testing.T) {
	s := openCustomersShop(t)
	var done []string
	for n := range 6 {
		done = append(done, s.do(client.StateCommitted, "", put(fmt.Sprint(n), `{"customer":"c-1"}`)).ID)
	}
	waiting := s.do(client.StateAwaitingApproval, "", credit("c-1", 5))
	s.do(client.StateCommitted, "", put("later", `{"customer":"c-1"}`))
	approver := s.Client(s.Token("ana", "approver"))
	earlier, err := approver.Earlier(t.Context(), client.EarlierRequest{Intent: waiting.ID})
	s.Check(err)
	equal(t, "the earlier intents", []any{len(earlier.Intents), earlier.Intents[0].ID, earlier.More}, []any{5, done[5], true})
	earlier, err = approver.Earlier(t.Context(), client.EarlierRequest{Intent: done[1]})
	s.Check(err)
	equal(t, "those before one that has ended", len(earlier.Intents), 0)
}
