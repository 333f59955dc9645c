package rules_test

import (
	"testing"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// The simulator tests the rules at large. These are the corners that it reaches seldom or never.

func TestNobodyRulesOutAnAttemptThatMayStillLand(t *testing.T) {
	for as, then := range map[string]string{rules.ResolveNotApplied: "aborted", rules.ResolveRetry: "unknown"} {
		t.Run(as, func(t *testing.T) {
			r := newRig(t)
			r.submit("i", "shop.mail")
			r.lose("i", events.FoundPerson)
			resolve := rules.Resolve{By: operator, Intent: "i", As: as}
			if why := r.try(resolve); why == nil || why.Code != rules.CodeWrongState || why.Rule != "settle" {
				t.Fatalf("before the attempt settled, the answer was %+v", why)
			}
			r.wait(landing)
			r.do(resolve)
			r.want("i", then)
		})
	}
}

func TestNoStepPassesAnAttemptThatMayStillLand(t *testing.T) {
	for _, ops := range [][2]string{{"shop.set", "shop.set"}, {"shop.set_once", "shop.set"}, {"shop.set", "shop.set_linked"}} {
		t.Run(ops[0]+" then "+ops[1], func(t *testing.T) {
			r := newRig(t)
			r.submit("first", ops[0])
			r.read("first")
			r.lose("first", events.FoundResend)
			r.read("first")
			r.apply("first")
			r.want("first", "committed")
			r.submit("second", ops[1])
			for r.Intent("second").Task == rules.TaskRead {
				r.read("second")
			}
			r.taskID("second", "")
			r.wait(landing)
			r.read("second")
			r.taskID("second", rules.TaskCall)
		})
	}
}

func TestAnInverseInDoubtStaysInDoubtWhenItsGuardFails(t *testing.T) {
	for name, report := range map[string]rules.ReadReport{
		"conflict":   {Conflicts: []events.Conflict{{Resource: "shop/items/a"}}},
		"unreadable": {Err: &events.Failure{Message: "no"}, Permanent: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.undo(operator, rules.Plan{})
			r.do(rules.UndoCheck{TaskID: r.taskID("undo", rules.TaskCheckUndo)})
			r.read("undo")
			r.lose("undo", events.FoundResend)
			report.TaskID = r.taskID("undo", rules.TaskRead)
			r.do(report)
			if r.want("undo", rules.StateUnknown); !r.Intent("undo").NeedsPerson() {
				t.Error("it does not wait for a person")
			}
		})
	}
}

func TestAForcedUndoStillKnowsWhatItReplaced(t *testing.T) {
	r := newRig(t)
	r.undo(operator, rules.Plan{})
	r.do(rules.UndoCheck{TaskID: r.taskID("undo", rules.TaskCheckUndo)})
	r.read("undo")
	r.answer("undo", target.Applied)
	r.do(rules.CheckReport{TaskID: r.taskID("undo", rules.TaskCheck), Conflicts: []events.Conflict{{Resource: "shop/items/a"}}})
	r.do(rules.Resolve{By: operator, Intent: "undo", As: rules.ResolveForce})
	r.read("undo")
	r.apply("undo")
	r.want("undo", "committed")
	if calls := r.Step(r.Intent("undo"), 1).Calls(); len(calls) != 2 || calls[0].Key == calls[1].Key {
		t.Errorf("its effect is %+v, want both rounds, each with its own key", calls)
	}
}

func TestAnUndoDoesNotBeginOnAnApprovalThatRanOut(t *testing.T) {
	r := newRig(t)
	r.undo(rules.Principal{Role: rules.RoleAgent, Name: "s"}, rules.Plan{Asks: []events.Ask{{Step: 1, Rule: "ask"}}, Expires: time.Minute})
	r.do(rules.Decide{By: operator, Intent: "undo", PlanHash: r.Intent("undo").PlanHash, Approve: true})
	r.wait(time.Minute)
	r.do(rules.UndoCheck{TaskID: r.taskID("undo", rules.TaskCheckUndo)})
	if r.want("undo", "refused"); r.Intent("undo").Refusal.Code != rules.CodeExpired {
		t.Errorf("the refusal is %+v", r.Intent("undo").Refusal)
	}
}

func TestALedgerFromABackupWaitsForAPerson(t *testing.T) {
	r := newRig(t)
	r.submit("i", "shop.mail")
	open := r.taskID("i", rules.TaskCall)
	r.do(rules.StartEpoch{Catalog: r.catalog, Restored: true})
	r.wait(time.Hour)
	r.do(rules.CallReport{TaskID: open, Outcome: target.Outcome{Verdict: target.Failed}})
	if r.want("i", rules.StateUnknown); r.Halt(events.Scope{}) == nil {
		t.Error("the tenant is not halted")
	}
	r.do(rules.Resolve{By: operator, Intent: "i", As: rules.ResolveKeep})
	r.want("i", "partial")
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	r := newRig(t)
	before := r.Position()
	for range 2 * rules.RefusalsPerSecondMax {
		if r.try(rules.Cancel{By: operator, Intent: "none"}) == nil {
			t.Fatal("an intent that does not exist was cancelled")
		}
	}
	r.wait(time.Second)
	if got := r.Position() - before; got != rules.RefusalsPerSecondMax+1 {
		t.Errorf("they made %d events, want %d and one count", got, rules.RefusalsPerSecondMax)
	}
}

func TestNoFloodLetsAnIntentCommitPastARefusal(t *testing.T) {
	r := newRig(t)
	agent := rules.Principal{Role: rules.RoleAgent, Name: "s"}
	r.do(rules.Begin{ID: "o", Session: "s", Idle: time.Minute})
	for range rules.RefusalsPerSecondMax {
		if r.try(rules.Cancel{By: agent, Intent: "none"}) == nil {
			t.Fatal("an intent that does not exist was cancelled")
		}
	}
	r.do(rules.Add{By: agent, Intent: "o", Step: events.Step{Op: "records.restore", Args: events.Inline([]byte("{}"))}}) // no agent may
	r.do(rules.Commit{By: agent, Intent: "o"})
	r.want("o", "aborted")
}
