package vault_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
	"example.com/amends/projector"
)

func named(name string, s events.Step) events.Step {
	s.Name = name
	return s
}

func (r *rig) keyed(session, key string, steps ...events.Step) (*rules.Snapshot, error) {
	return r.Submit(r.ctx, tenant.Submission{Session: session, Key: key, Steps: steps, Wait: patience})
}

// begin returns an open intent, and what adds a step to it and returns that step's row.
func (r *rig) begin(session string) (string, func(key string, s events.Step) rules.Step) {
	id, agent := tenant.NewID("i"), rules.Principal{Role: rules.RoleAgent, Name: session}
	must(r.Do(r.ctx, rules.Begin{ID: id, Session: session, Idle: time.Hour}))
	return id, func(key string, s events.Step) rules.Step {
		must(r.Do(r.ctx, rules.Add{By: agent, Intent: id, Key: key, Step: s}))
		rows := r.await("open", id).StepRows
		return rows[len(rows)-1]
	}
}

func TestANameThatRepeatsASecretIsRefusedAndNotStored(t *testing.T) {
	r := newRig(t)
	session := r.session()
	type request struct {
		key  string
		step events.Step
	}
	repeats := map[string]request{
		"the key":                {"pay-" + card, put("1", `{}`)},
		"its name":               {"", named("to_"+card, put("1", `{}`))},
		"the name of a resource": {"", step("plain.write", `{"path":"cards/%s.txt","content":"x"}`, card)},
		"the name of a field":    {"", patch("0", `{"cards":{"`+card+`":true}}`)},
		"a bind":                 {"", bound(put("1", `{}`), "/value/"+card, 1, "/id")},
	}
	for what, q := range repeats {
		snap, err := r.keyed(session, q.key, charge(1, "visible"), q.step)
		if why := r.reached("refused", snap, err).Refusal; why.Rule != "secret-in-name" || !strings.Contains(why.Message, what) {
			t.Errorf("%s: refused with %+v", what, why)
		}
	}
	snap, err := r.keyed(session, "pay-"+card, charge(1_000_000, ""))
	r.equal(r.reached("refused", snap, err).Refusal.Rule, "deny-huge")
	if len(r.received) > 0 {
		t.Errorf("the shop got %q", r.received)
	}

	_, add := r.begin(session)
	add("", charge(1, ""))
	for what, q := range repeats {
		if why := add(q.key, q.step).Refusal; why == nil || !strings.Contains(why.Message, what) {
			t.Errorf("%s in an open intent: refused with %+v", what, why)
		}
	}
	// A short secret may be there by chance.
	snap, err = r.keyed(session, "order-1234", put("1234", `{"pin":1234}`))
	r.reached("committed", snap, err)
	r.nowhere(card)
}

func TestABindSendsASecretOnlyIntoAMarkedArgument(t *testing.T) {
	r := newRig(t)
	r.submit("committed", r.session(), put("1", `{"name":"visible","ssn":%q,"pin":7}`, ssn))
	session, note := r.session(), step("shop.note", `{}`)
	for what, steps := range map[string][]events.Step{
		"a field":         {get("1"), bound(note, "/text", 1, "/value/ssn")},
		"a short one":     {get("1"), bound(note, "/text", 1, "/value/pin")},
		"a whole record":  {get("1"), bound(note, "/text", 1, "/value")},
		"beside a mark":   {get("1"), bound(step("shop.tell", `{}`), "/how", 1, "/value/ssn")},
		"into a file":     {get("1"), bound(step("plain.write", `{"path":"a"}`), "/content", 1, "/value/ssn")},
		"through another": {get("1"), bound(put("2", `{}`), "/value/n", 1, "/value/pin"), get("2"), bound(note, "/text", 3, "/value")},
	} {
		snap := must(r.keyed(session, "", steps...))
		if snap.Cause == nil || !strings.Contains(snap.Cause.Message, "only into an argument that is marked") {
			t.Errorf("%s: the intent is %s, for %+v", what, snap.State(), snap.Cause)
		}
	}
	early := r.submit("refused", session, charge(1, ""), bound(note, "/text", 1, "/token"))
	if !strings.Contains(early.Refusal.Message, "add /args/text to the secret of shop.note") {
		t.Errorf("refused with %+v", early.Refusal)
	}
	if _, err := os.Stat(filepath.Join(r.dir, "plain", "a")); len(r.received) > 0 || err == nil {
		t.Fatalf("the shop got %q, and looking for the file gave %v", r.received, err)
	}

	echoed := r.submit("compensated", session, get("1"), bound(step("shop.tell", `{}`), "/text", 1, "/value/ssn"), bound(note, "/text", 2, "/said"))
	if r.got("POST /note", ssn); echoed.Cause.Step != 3 {
		t.Errorf("a target's copy: stopped for %+v", echoed.Cause)
	}
	r.submit("committed", session, get("1"), bound(note, "/text", 1, "/value/name"))
	r.submit("committed", session, step("shop.charge", `{"cents":321,"card":321}`), bound(note, "/text", 1, "/echo/cents"))
	r.got("POST /note", `{"text":321}`)
}

func TestMarkedParamsAreSealedAndErased(t *testing.T) {
	const email = "ada-QZX81@example.com"
	r := newRig(t)
	session := r.sessionWith([]byte(`{"ticket":"visible","email":"` + email + `"}`))
	r.submit("committed", session, step("shop.greet", `{}`))
	r.got("POST /note", email)
	r.restart()
	r.submit("committed", session, put("1", `{"to":%q}`, email))
	r.submit("refused", session, put(email, `{}`))
	must(r.Do(r.ctx, rules.PlaceHalt{By: operator, Scope: events.Scope{Session: session}, Reason: "it keeps mailing " + email}))
	r.check(r.Erase(r.ctx, operator, session))
	r.check(r.View(r.ctx, func(v *projector.View) error {
		r.equal(r.public(v.Session(session).Opened.Params), `{"ticket":"visible","email":"[erased]"}`)
		return nil
	}))
	r.equal(r.public(r.record("people/1")), `{"to":"[erased]"}`)
	r.submit("refused", session, step("shop.greet", `{}`))
	r.nowhere(email)
}

func TestAReasonLosesTheSecretsOfLiveIntents(t *testing.T) {
	r := newRig(t)
	r.submit("awaiting_approval", r.session(), charge(5000, "visible"))
	r.submit("committed", r.session(), put("1", `{}`))
	must(r.Do(r.ctx, rules.PlaceHalt{By: operator, Reason: card + " is stolen"}))
	must(r.Do(r.ctx, rules.LiftHalt{By: operator, Reason: card + " was found"}))
	r.nowhere(card)
}

// Whoever has the keys that are left, and guesses right, makes none of the digests that are stored.
func TestAGuessCannotBeCheckedAfterAnErase(t *testing.T) {
	r := newRig(t)
	owner, other := r.session(), r.session()
	steps := []events.Step{put("1", `{"name":"visible","pin":1234}`), charge(5000, "")}
	first := r.approve(must(r.keyed(owner, "k", steps...)), "")
	review := r.submit("awaiting_approval", other, patch("1", `{"review":true}`))
	undoHash := func() string {
		return must(r.Undo(r.ctx, tenant.UndoRequest{By: operator, DryRun: true, Undo: events.Undo{Intent: first.ID}})).PlanHash
	}
	planned := undoHash()

	r.restart()
	r.equal(must(r.keyed(other, "k", steps...)).ID, first.ID)
	r.equal(undoHash(), planned)
	r.undo("committed", r.approve(review, "").ID)

	key := must(os.ReadFile(r.keyPath(owner)))
	r.check(r.Erase(r.ctx, operator, owner))
	if _, err := r.keyed(other, "k", steps...); err == nil || !strings.Contains(err.Error(), first.ID+", which cannot be compared") {
		t.Errorf("a repeat gave %v", err)
	}
	var fingerprint string
	r.check(r.View(r.ctx, func(v *projector.View) error {
		fingerprint = rules.Review(v.Authority(other), r.Vault(), first.ID, steps, 0).Fingerprint
		return nil
	}))
	guesses := map[string]string{
		"fingerprint": fingerprint,
		"prior state": rules.StateDigest(r.Vault(), events.Digest([]byte(`{"record":{"name":"visible","pin":1234}}`))),
		"plan hash":   must(r.Submit(r.ctx, tenant.Submission{Session: other, DryRun: true, Steps: steps})).PlanHash,
	}
	for place, data := range r.stored() {
		for what, guess := range guesses {
			if strings.Contains(data, guess) || strings.Contains(data, string(key)) {
				t.Errorf("%s holds the guessed %s, or the key", place, what)
			}
		}
	}
}

// A model's default is written to later records, and its enum is quoted to whoever misses it.
func TestABindTakesNoSecretIntoAModel(t *testing.T) {
	r := newRig(t)
	r.submit("committed", r.session(), put("1", `{"name":"visible","ssn":%q}`, ssn))
	for to, change := range map[string]events.Step{
		"/fields/x/default": step("records.define_model", `{"collection":"m","fields":{"x":{"type":"string","default":"a"}}}`),
		"/fields/x/enum/0":  step("records.define_model", `{"collection":"m","fields":{"x":{"type":"string","enum":["a"]}}}`),
		"/default":          step("records.add_field", `{"collection":"m","field":"x","type":"string"}`),
	} {
		if snap := r.submit("aborted", r.session(), get("1"), bound(change, to, 1, "/value/ssn")); !strings.Contains(snap.Cause.Message, "only into a record's value") {
			t.Errorf("%s: stopped for %+v", to, snap.Cause)
		}
	}
}
