package console_test

import (
	"html"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// A visitor uses the console over plain HTTP, and follows no redirect.
type visitor struct {
	*shop
	http   *http.Client
	viewer string // of its pages
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (s *shop) visitor() *visitor {
	jar, err := cookiejar.New(nil)
	s.Check(err)
	return &visitor{shop: s, http: &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

func (s *shop) signedIn(name, role string) *visitor {
	v := s.visitor()
	equal(s.T, "signing in", v.post("/sign-in", "token", s.Token(name, role)+"\r\n").status, 303)
	v.viewer = v.get("/halt").hidden(s.T, "viewer")
	return v
}

func (v *visitor) send(method, path string, form url.Values, headers ...string) answer {
	v.T.Helper()
	request, err := http.NewRequestWithContext(v.T.Context(), method, v.URL()+path, strings.NewReader(form.Encode()))
	v.Check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Amends-Proof", "of this browser")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := v.http.Do(request)
	v.Check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	v.Check(err)
	return answer{response.StatusCode, response.Header, string(body)}
}

func (v *visitor) get(path string, headers ...string) answer {
	return v.send(http.MethodGet, path, nil, headers...)
}

func (v *visitor) post(path string, fields ...string) answer {
	form := url.Values{"proof": {"of this browser"}, "viewer": {v.viewer}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return v.send(http.MethodPost, path, form)
}

func (v *visitor) isSignedIn() bool { return strings.Contains(v.get("/").body, "Sign out") }

// hidden returns the value of a form's hidden field.
func (a answer) hidden(t testing.TB, name string) string {
	t.Helper()
	found := regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(a.body)
	if found == nil {
		t.Fatalf("there is no field %s in:\n%s", name, a.body)
	}
	return html.UnescapeString(found[1])
}

func (s *shop) halts() int {
	status, err := s.Operator.Status(s.T.Context())
	s.Check(err)
	return len(status.Halts)
}

func TestSigningIn(t *testing.T) {
	s := openShop(t)
	v := s.visitor()
	page := v.get("/")
	equal(t, "the status for anyone", page.status, 200)
	contains(t, page.body, "Sign in")
	contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	equal(t, "framing and caching", []string{page.header.Get("X-Frame-Options"), page.header.Get("Cache-Control")}, []string{"DENY", "no-store"})

	token := s.Token("on-call", "operator")
	link := s.link("--token", token)
	path, code, _ := strings.Cut(strings.TrimPrefix(link, s.URL()), "#")
	equal(t, "the token is in the link", strings.Contains(link, token[len(token)-10:]), false)
	v.get(path + "?code=" + code)
	equal(t, "a GET signs in", v.isSignedIn(), false)
	cookie := v.post("/sign-in", "code", code).header.Get("Set-Cookie")
	contains(t, cookie, "HttpOnly", "SameSite=Strict")
	equal(t, "the token is in the cookie", strings.Contains(cookie, token[len(token)-10:]), false)
	equal(t, "the link signs in", v.isSignedIn(), true)
	contains(t, s.visitor().post("/sign-in", "code", code).body, "has been used")

	for next, want := range map[string]string{"/intents?state=stuck": "/intents?state=stuck", "//example.com": "/", `/\example.com`: "/", "https://example.com": "/"} {
		equal(t, "the page after "+next, s.visitor().post("/sign-in", "token", token, "next", next).header.Get("Location"), want)
	}
	for wrong, status := range map[string]int{"": 401, "nonsense": 401, s.agent.Token: 403, s.Token("launcher", "host"): 403} {
		refused := s.visitor().post("/sign-in", "token", wrong)
		equal(t, "a token that may not sign in", []any{refused.status, refused.header.Get("Set-Cookie")}, []any{status, ""})
		equal(t, "a link for it", s.visitor().send(http.MethodPost, "/v1/console.link", nil, "Authorization", "Bearer "+wrong).status, status)
	}

	leaver := s.visitor()
	kept, _, _ := strings.Cut(leaver.post("/sign-in", "token", token).header.Get("Set-Cookie"), ";")
	leaver.post("/sign-out")
	equal(t, "a cookie works after signing out", strings.Contains(s.visitor().get("/", "Cookie", kept).body, "Sign out"), false)

	_, unused, _ := strings.Cut(s.link("--token", token), "#")
	_, err := s.Operator.RevokeToken(t.Context(), client.TokenRequest{Name: "on-call"})
	s.Check(err)
	equal(t, "a form after revoking", []int{v.post("/halt", "scope", "all").status, s.halts()}, []int{401, 0})
	equal(t, "a link after revoking", s.visitor().post("/sign-in", "code", unused).status, 401)
}

func TestASignInAndALinkOutlastARestart(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	token := s.Token("on-call", "operator")
	v := s.visitor()
	cookie, _, _ := strings.Cut(v.post("/sign-in", "token", token).header.Get("Set-Cookie"), ";")
	_, code, _ := strings.Cut(s.link(), "#")
	// Each start has another port, and a browser reaches a server under one name.
	_, secret, _ := strings.Cut(cookie, "=")
	as := []string{"Host", "localhost", "Cookie", "amends-console=" + secret}
	restart := func() bool {
		s.Kill()
		s.Serve()
		return strings.Contains(s.visitor().get("/", as...).body, "Sign out")
	}
	equal(t, "signed in after a restart", restart(), true)
	equal(t, "the link", s.visitor().post("/sign-in", "code", code).status, 303)
	equal(t, "signing out", s.visitor().send(http.MethodPost, "/sign-out", nil, as...).status, 303)
	equal(t, "signed in after that and a restart", restart(), false)
	equal(t, "the link again", s.visitor().post("/sign-in", "code", code).status, 403)

	s.Check(filepath.WalkDir(s.Path("data/jetstream"), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // a folder has none
		equal(t, "a token or a cookie in "+path, strings.Contains(string(data), token) || strings.Contains(string(data), secret), false)
		return nil
	}))
}

func TestFormsFromElsewhereDoNothing(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("on-call", "operator")
	form := url.Values{"scope": {"all"}, "proof": {"of this browser"}, "viewer": {v.viewer}}
	for _, header := range [][]string{
		{"Origin", "https://example.com"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Host", "example.com"},
	} {
		equal(t, strings.Join(header, ": "), v.send(http.MethodPost, "/halt", form, header...).status, 403)
	}
	equal(t, "the cookie alone", v.post("/halt", "scope", "all", "proof", "").status, 403)
	equal(t, "too large a form", v.post("/halt", "scope", "all", "reason", strings.Repeat("x", 1<<20)).status, 413)
	equal(t, "a part without a name", v.post("/halt", "scope", "agent", "name", " ").status, 400)
	v.get("/halt?" + form.Encode())
	equal(t, "the halts", s.halts(), 0)
	equal(t, "the console's own form", []int{v.send(http.MethodPost, "/halt", form, "Origin", s.URL()).status, s.halts()}, []int{303, 1})

	for host, status := range map[string]int{"localhost:1": 200, "[::1]:7420": 200, "example.com": 403, "127.0.0.1.example.com": 403, "192.0.2.1": 403} {
		equal(t, "the host "+host, v.get("/", "Host", host).status, status)
	}
	_, stderr, exit := s.Run("serve", "--console-host", "https://example.com")
	equal(t, "the exit for a URL as a host", exit, 2)
	contains(t, stderr, "no scheme")
}

func TestEachRoleSeesOnlyWhatItMayUse(t *testing.T) {
	s := openShop(t)
	done := s.do(client.StateCommitted, "", charge("c-1042", 5))
	lost := s.loseReply("", "a@example.com")
	waiting := s.do(client.StateAwaitingApproval, "", mail("b@example.com"))
	s.Savepoint("now")
	_, err := s.Operator.Halt(t.Context(), client.HaltRequest{Agent: "support"})
	s.Check(err)
	shared := []string{"/", "/halt", "/intents/" + done.ID, "/intents/" + lost, "/intents/" + waiting.ID}
	audit := []string{"/intents", "/refusals", "/sessions", "/sessions/" + s.agent.Session.Session, "/resources?name=billing/customers/c-1042", "/savepoints"}
	control := regexp.MustCompile(`<button[^>]* value="([a-z]+)"|href="/(undo)\?`)
	visitors := map[string]*visitor{}
	for role, want := range map[string]struct {
		pages, closed []string
		controls      string
	}{
		"operator": {append(audit, "/inbox", "/halt/confirm?scope=all"), nil, "approve cancel deny halt resolve resume savepoint undo"},
		"approver": {[]string{"/inbox", "/inbox?view=list&search=mail"}, append(audit, "/undo?savepoint=now", "/halt/confirm?scope=all"), "approve deny"},
		"auditor":  {audit, []string{"/inbox", "/undo?savepoint=now"}, ""},
	} {
		v, found := s.signedIn("the-"+role, role), map[string]bool{}
		visitors[role] = v
		for _, path := range slices.Concat(shared, want.pages) {
			page := v.get(path)
			contains(t, page.body, "The agent support is halted")
			equal(t, role+" at "+path, page.status, 200)
			for _, match := range control.FindAllStringSubmatch(page.body, -1) {
				found[match[1]+match[2]] = true
			}
		}
		equal(t, "the controls of an "+role, strings.Join(slices.Sorted(maps.Keys(found)), " "), want.controls)
		for _, path := range want.closed {
			equal(t, role+" at "+path, v.get(path).status, 403)
		}
	}
	equal(t, "refusals that mere looking recorded", len(s.Events("request.refused")), 0)

	for _, path := range []string{"/intents/" + lost + "/resolve", "/intents/" + waiting.ID + "/cancel", "/undo?savepoint=now", "/halt", "/resume", "/savepoints"} {
		for _, role := range []string{"approver", "auditor"} {
			equal(t, role+" posts to "+path, visitors[role].post(path, "as", "keep", "plan_hash.keep", "1", "digest", "1", "scope", "all", "agent", "support", "name", "x", "position", "1").status, 403)
		}
	}
	equal(t, "an auditor approves", visitors["auditor"].post("/intents/"+waiting.ID+"/approve", "plan_hash", waiting.PlanHash).status, 403)
	s.Await(client.StateAwaitingApproval, waiting.ID)
	equal(t, "the refused forms on record", len(s.Events("request.refused")), 13)

	own := s.signedIn("helpdesk", "approver").get("/").body
	contains(t, own, "someone else must approve")
	equal(t, "the requester is offered Approve", strings.Contains(own, `value="approve"`), false)
}

func TestAFormAnswersOnlyWhatItShowed(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("on-call", "operator")

	twice := s.do(client.StateAwaitingApproval, "", mail("a@example.com"), mail("b@example.com"))
	path := "/intents/" + twice.ID
	equal(t, "another plan", v.post(path+"/approve", "plan_hash", "0123").status, 409)
	equal(t, "no plan", v.post(path+"/approve").status, 400)
	equal(t, "the mails", len(s.Billing.Mails()), 0)
	s.Billing.Inject(billing.PostMail, billing.Every, billing.Drop())
	equal(t, "the plan shown", v.post(path+"/approve", "plan_hash", v.get(path).hidden(t, "plan_hash")).status, 303)

	s.Await(client.StateUnknown, twice.ID)
	aboutTheFirst := v.get(path).hidden(t, "plan_hash.applied")
	contains(t, v.post(path+"/resolve", "as", "applied", "plan_hash.applied", aboutTheFirst, "result.applied", "{oops").body, "must be JSON")
	s.Resolve(client.StateUnknown, twice.ID, "applied")
	equal(t, "an answer about the first mail", v.post(path+"/resolve", "as", "applied", "plan_hash.applied", aboutTheFirst).status, 409)
	equal(t, "an answer to no question", v.post(path+"/resolve", "as", "applied").status, 400)
	s.Resolve(client.StateCommitted, twice.ID, "applied")

	s.Savepoint("start")
	s.do(client.StateCommitted, "", charge("c-1042", 1))
	const restore = "/undo?on_conflict=refuse&savepoint=start"
	old := v.get(restore)
	s.do(client.StateCommitted, "", charge("c-1042", 2))
	equal(t, "an old preview leads to", v.post(restore, "digest", old.hidden(t, "digest")).header.Get("Location"), restore)
	equal(t, "the refunds", len(s.Billing.Refunds()), 0)
	fresh := v.get(restore)
	contains(t, fresh.body, "things have changed", "2 steps to take back", "A refund cannot be recalled")
	form := []string{"digest", fresh.hidden(t, "digest"), "key", fresh.hidden(t, "key")}
	s.Await(client.StateCommitted, strings.TrimPrefix(v.post(restore, form...).header.Get("Location"), "/intents/"))
	v.post(restore, form...)
	equal(t, "the refunds", len(s.Billing.Refunds()), 2)
}

func TestALateApprovalShowsTheFinalArguments(t *testing.T) {
	s := openShop(t)
	s.do(client.StateCommitted, "", put("1", `{"cents":12345}`))
	read, pay := rig.Step("records.get", `{"collection":"orders","id":"1"}`), rig.Step("billing.charge", `{"customer":"c-1042"}`)
	read.Name, pay.Bind = "order", map[string]string{"/cents": "order/value/cents"}
	late := s.do(client.StateAwaitingApproval, "", read, pay)
	v := s.signedIn("finance", "approver")
	page := v.get("/")
	contains(t, page.body, "stopped half-way", "<dt>cents</dt><dd>12345</dd>")
	equal(t, "the argument is still to come", strings.Contains(page.body, "will come from"), false)
	v.post("/intents/"+late.ID+"/approve", "plan_hash", page.hidden(t, "plan_hash"))
	equal(t, "the approver", s.Await(client.StateCommitted, late.ID).Approver, "finance")
	equal(t, "the balance", s.Billing.Balance("c-1042"), 12345)
}

func TestLongListsAndLongIntents(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("on-call", "operator")
	oldest := s.do(client.StateCommitted, "", put("1", "0"))
	long := s.do(client.StateAwaitingApproval, "", append(slices.Repeat([]client.Step{put("1", "1")}, 40), mail("a@example.com"))...)
	inbox := v.get("/inbox").body
	contains(t, inbox, "Review 41 steps", "A mail cannot be unsent")
	equal(t, "Approve without the plan", strings.Contains(inbox, `value="approve"`), false)
	contains(t, v.get("/intents/"+long.ID).body, `value="approve"`, "a@example.com")

	for range 25 {
		s.do(client.StateCommitted, "", rig.Step("records.get", `{"collection":"orders","id":"1"}`))
	}
	first := v.get("/intents?state=committed").body
	equal(t, "the oldest is on the first page", strings.Contains(first, oldest.ID), false)
	next := regexp.MustCompile(`rel="next" href="([^"]*)"`).FindStringSubmatch(first)[1]
	second := v.get(html.UnescapeString(next)).body
	contains(t, second, oldest.ID)
	equal(t, "the filter was dropped", strings.Contains(second, long.ID), false)

	for path, status := range map[string]int{"/intents/nothing": 404, "/sessions/nothing": 404, "/nothing": 404, "/intents?state=odd": 400, "/intents?agent=%00": 400, "/undo": 400} {
		equal(t, path, v.get(path).status, status)
	}
}
