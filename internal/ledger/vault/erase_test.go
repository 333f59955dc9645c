package vault_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/tenant"
)

func (r *rig) erased(session string, p events.Payload) {
	r.Helper()
	if _, err := r.Vault().Open(p); !errors.Is(err, rules.ErrErased) {
		r.Errorf("opening an erased value gave %v", err)
	}
	if _, err := os.Stat(r.keyPath(session)); !os.IsNotExist(err) {
		r.Errorf("the key is still there: %v", err)
	}
}

func TestEraseTakesEveryCopyAndNothingElse(t *testing.T) {
	r := newRig(t)
	a, b := r.session(), r.session()
	first := r.submit("committed", a, put("1", `{"name":"visible","ssn":%q}`, ssn), charge(5, ""), put("2", `{"name":"Bo"}`))
	second := r.submit("committed", b, charge(1, ""), bound(patch("1", `{}`), "/patch/token", 1, "/token"),
		bound(step("shop.charge", `{"cents":1}`), "/card", 2, "/value/ssn"))
	r.check(r.Erase(r.ctx, operator, a))
	r.check(r.Erase(r.ctx, operator, a))

	r.erased(a, first.StepRows[0].Forward.Args)
	r.erased(a, second.StepRows[2].Forward.Args)
	r.equal(r.public(second.StepRows[2].Forward.Args), `{"cents":1,"card":"[erased]"}`)
	r.equal(r.opened(second.StepRows[0].Forward.Args), string(charge(1, "").Args.JSON))
	r.equal(r.public(r.record("people/1")), `{"name":"visible","ssn":"[erased]","token":"[secret]"}`)

	r.undo("committed", r.submit("committed", b, patch("1", `{"age":3}`)).ID)
	r.equal(r.opened(r.record("people/1")), `{"name":"visible","ssn":"[erased]","token":"`+token+`"}`)

	undo := r.undo("partial", first.ID)
	if steps := undo.StepRows; !r.record("people/2").IsZero() || steps[1].Kept.Code != "erased" || steps[2].Kept == nil {
		t.Errorf("the undo came to %s", r.shown(undo))
	}
	late := r.submit("refused", a, charge(1, ""))
	r.erased(a, late.StepRows[0].Forward.Args)
	r.nowhere(ssn, card, token)
}

func TestARebuildAfterEraseGivesTheSameRows(t *testing.T) {
	r := newRig(t)
	session := r.session()
	snap := r.submit("committed", session, put("1", `{"name":"visible","ssn":%q}`, ssn))
	r.check(r.Erase(r.ctx, operator, session))
	r.stop()
	rows := func() map[string]string {
		r.Tenant = must(tenant.Open(r.ctx, tenant.Options{Name: "default", Dir: r.path("default"), Streams: r.nats.Streams(), ReadOnly: true}))
		defer r.stop()
		r.equal(r.public(r.await("committed", snap.ID).StepRows[0].Forward.Args), `{"collection":"people","id":"1","value":{"name":"visible","ssn":"[erased]"}}`)
		return r.rows()
	}
	before := rows()
	r.check(os.RemoveAll(r.path("default", "views")))
	if !maps.Equal(before, rows()) {
		t.Error("the rows differ")
	}
	feed := must(r.nats.Streams().Feed(r.ctx, "default"))
	r.check(feed.Reset(r.ctx))
	r.check(feed.Finish(r.ctx))
	r.start()
	r.nowhere(ssn)
}

func TestAnEraseThatWasCutShortIsFinished(t *testing.T) {
	r := newRig(t)
	for _, finish := range []func(session string){
		func(string) { r.restart() },
		func(session string) { r.check(r.Erase(r.ctx, operator, session)) },
	} {
		session := r.session()
		snap := r.submit("committed", session, charge(1, ""))
		must(r.Do(r.ctx, rules.Erase{By: operator, Session: session}))
		must(os.Stat(r.keyPath(session)))
		finish(session)
		r.erased(session, snap.StepRows[0].Forward.Args)
	}

	// An erase whose event was never stored destroys nothing.
	session := r.session()
	snap := r.submit("committed", session, charge(1, ""))
	r.check(os.WriteFile(r.path("default", "keys", "erasing", session), nil, 0o600))
	r.restart()
	r.equal(r.opened(snap.StepRows[0].Forward.Args), string(charge(1, "").Args.JSON))
}

func TestALostKeyIsAFault(t *testing.T) {
	r := newRig(t)
	session := r.session()
	snap := r.submit("committed", session, charge(1, ""))
	key := must(os.ReadFile(r.keyPath(session)))
	r.check(os.Remove(r.keyPath(session)))
	r.restart()

	args := snap.StepRows[0].Forward.Args
	if _, err := r.Vault().Open(args); !errors.Is(err, vault.ErrKey) || errors.Is(err, rules.ErrErased) || !strings.Contains(err.Error(), session) {
		t.Errorf("opening it gave %v", err)
	}
	r.equal(r.public(args), `{"cents": 1, "card": "[secret]", "how": ""}`)
	if kept := r.undo("partial", snap.ID).StepRows[0].Kept; !strings.Contains(kept.Message, "from a backup") {
		t.Errorf("the undo says %s", kept.Message)
	}
	r.check(os.WriteFile(r.keyPath(session), key, 0o600))
	r.undo("committed", snap.ID)
}

func TestEraseWaitsForAnIntentThatReadTheSecret(t *testing.T) {
	r := newRig(t)
	a, b := r.session(), r.session()
	r.submit("committed", a, put("1", `{"ssn":%q}`, ssn))
	snap := r.submit("unknown", b, get("1"), step("records.delete", `{"collection":"people","id":"1"}`),
		step("shop.manual", `{"how":"lose"}`), bound(step("shop.tell", `{}`), "/text", 1, "/value/ssn"))
	if err := r.Erase(r.ctx, operator, a); err == nil || !strings.Contains(err.Error(), snap.ID) {
		t.Fatalf("erase gave %v", err)
	}
	must(r.Do(r.ctx, rules.Resolve{By: operator, Intent: snap.ID, As: rules.ResolveApplied}))
	r.await("committed", snap.ID)
	r.got("POST /note", ssn)
	r.check(r.Erase(r.ctx, operator, a))
}

func TestErasesAmidOtherWorkNeverStopTheWriter(t *testing.T) {
	r := newRig(t)
	var workers sync.WaitGroup
	for seed := range uint64(3) {
		workers.Go(func() {
			random, reader := rand.New(rand.NewPCG(seed, 0)), r.session()
			submit := func(session string, steps ...events.Step) string {
				return must(r.Submit(r.ctx, tenant.Submission{Session: session, Steps: steps, Wait: patience})).ID
			}
			for range 15 {
				owner, id := r.session(), string(rune('1'+random.IntN(2)))
				intents := []string{submit(owner, put(id, `{"name":"visible","ssn":%q}`, ssn+owner))}
				var erasing sync.WaitGroup
				erasing.Go(func() { _ = r.Erase(r.ctx, operator, owner) }) // it may have to wait, which is a refusal
				intents = append(intents, submit(reader, get(id), bound(patch(id, `{}`), "/patch/copy", 1, "/value/ssn"),
					bound(step("shop.tell", `{"how":%q}`, []string{"", "fail"}[random.IntN(2)]), "/text", 1, "/value")))
				erasing.Wait()
				undo := events.Undo{Intent: intents[random.IntN(2)], OnConflict: []string{"refuse", "keep", "force"}[random.IntN(3)]}
				if snap, err := r.Undo(r.ctx, tenant.UndoRequest{By: operator, Undo: undo, Wait: patience}); err == nil && !snap.Final() {
					t.Errorf("an undo is %s: %s", snap.State(), r.shown(snap))
				}
			}
		})
	}
	workers.Wait()
	r.nowhere(ssn)
}
