package peopletest

import (
	"net/url"
	"os"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

const signedOut = "Sign in with localhost"

func TestSignIn(t *testing.T) {
	t.Parallel()
	issuer, signIn := rig.Provider(t)
	s := openShop(t, signIn+`policy: {rules: [{name: large, ops: [payments.refund], ask: "true", approvers: ["group:finance"], quorum: 2}]}`)
	v := rig.NewVisitor(t)
	contains(t, v.SignIn(s.URL(), "unverified"), "has not verified the address", signedOut)
	contains(t, v.SignIn(s.URL(), "visitor"), "in no group that has a role", signedOut)

	t.Log("state, nonce and PKCE")
	contains(t, rig.NewVisitor(t).Finish(s.URL(), v.Answer(v.Start(s.URL()), "ana")), "not started in this browser")
	other := rig.NewVisitor(t)
	stolen := v.Answer(v.Start(s.URL()), "ana")
	stolen.Set("state", other.Start(s.URL()).Query().Get("state"))
	contains(t, other.Finish(s.URL(), stolen), "did not take the code")
	start := v.Start(s.URL())
	query := start.Query()
	query.Set("nonce", "of-another-sign-in")
	start.RawQuery = query.Encode()
	contains(t, v.Finish(s.URL(), v.Answer(start, "ana")), "for another sign-in")
	expect.Same(t, len(s.Events("person.signed_in")), 0)

	t.Log("a new address is no new person, and a host may know a person by less than the address")
	asked := s.Open(client.OpenSessionRequest{Agent: "default", Requester: "cy"}).Do(awaiting, refund("ch_1", 1))
	approve := func(name, email string) string {
		contains(t, v.SignIn(s.URL(), name), "<b>"+email+"</b>, with the role approver")
		return v.Post(s.URL()+"/intents/"+asked.ID+"/approve", url.Values{"plan_hash": {asked.PlanHash}, "viewer": {url.QueryEscape("default/approver:" + email)}})
	}
	approve("ana", "ana@example.com")
	contains(t, approve("ana-renamed", "ana.new@example.com"), "counts once")
	contains(t, approve("cy", "cy@example.com"), "requested this")
	approve("bob", "bob@example.com")
	s.Await(committed, asked.ID)

	t.Log("how a sign-in ends")
	expect.Matches(t, s.MustRun("token", "list"), `bob@example.com +approver .* a sign-in, until`)
	s.MustRun("token", "revoke", "Bob@example.com")
	contains(t, v.Open(s.URL()), signedOut)
	contains(t, v.SignIn(s.URL(), "sam"), "with the role operator")
	s.configure(expect.Edit(t, signIn, ", operator: [sre]", ""))
	s.MustRun("reload")
	contains(t, v.Open(s.URL()), signedOut)
	lacks(t, s.MustRun("export")+s.Log(), "the-client-secret", "token_hash")

	t.Log("an issuer that is nearly right")
	s.configure(expect.Edit(t, signIn, issuer, issuer+"/"))
	s.MustRun("reload")
	contains(t, v.Post(s.URL()+"/sign-in/start", url.Values{"tenant": {"default"}}), "did not match", "returned by provider")
	s.configure(signIn)
	s.MustRun("reload")

	v.SignIn(s.URL(), "dee")
	contains(t, s.MustRun("token", "list"), "dee@")
	s.Kill()
	s.Program, s.Env = expect.Must(os.Executable()), []string{clockVariable + "=" + time.Now().Add(13*time.Hour).Format(time.RFC3339)}
	s.Serve()
	lacks(t, s.MustRun("token", "list"), "dee@")
}

func TestSomeoneRemovedAtTheProviderCannotAct(t *testing.T) {
	t.Parallel()
	issuer, signIn := rig.Provider(t)
	s := openShop(t, signIn)
	v, paid := rig.NewVisitor(t), 0
	approves := func(viewer string, counts bool) {
		t.Helper()
		asked := s.customer().Do(awaiting, refund("ch_1", 1))
		page := v.Post(s.URL()+"/intents/"+asked.ID+"/approve", url.Values{"plan_hash": {asked.PlanHash}, "viewer": {url.QueryEscape("default/" + viewer + "@example.com")}})
		if counts {
			lacks(t, page, signedOut)
			s.Await(committed, asked.ID)
			paid++
		} else {
			contains(t, page, "You are signed out, so nothing was done")
			contains(t, v.Open(s.URL()), signedOut)
		}
		expect.Same(t, s.paid("ch_1"), paid)
	}
	for _, c := range []struct{ name, role, group string }{{"bob", "approver", ""}, {"cy", "approver", "finance"}, {"brief", "operator", ""}} {
		v.SignIn(s.URL(), c.name)
		approves(c.role+":"+c.name, true)
		approves(c.role+":"+c.name, true)
		v.Open(issuer + "/remove?name=" + c.name + "&group=" + c.group)
		approves(c.role+":"+c.name, false)
	}
	v.SignIn(s.URL(), "briefer")
	approves("operator:briefer", false)
}
