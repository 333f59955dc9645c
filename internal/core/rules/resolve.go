package rules

import (
	"cmp"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// The ways to resolve an intent.
const (
	ResolveApplied    = "applied"     // the call took effect, or was done by hand
	ResolveNotApplied = "not_applied" // it did not
	ResolveRetry      = "retry"       // try it again
	ResolveForce      = "force"       // take the step back even over a later change
	ResolveKeep       = "keep"        // leave the step as it is, and say so in the receipt
	ResolveSkip       = "skip"        // go on without the step
	ResolveUnwind     = "unwind"      // take back what can be, even past the point of no return
	ResolveCommit     = "commit"      // commit an open intent in its agent's place
)

// AllResolutions lists them.
var AllResolutions = []string{ResolveApplied, ResolveNotApplied, ResolveRetry, ResolveForce, ResolveKeep, ResolveSkip, ResolveUnwind, ResolveCommit}

// Resolvable reports whether there is anything for an operator to decide.
func (in *Intent) Resolvable() bool {
	return in.Restored || in.Stuck != nil || in.At.InDoubt || in.At.Stalled
}

// Resolutions lists the ways in which an operator can resolve an intent now, the likeliest first.
func (in *Intent) Resolutions(st *Step) []string {
	switch at := in.At; {
	case !in.Resolvable():
		return nil
	case in.Restored:
		return []string{ResolveNotApplied, ResolveKeep}
	case at.Step > in.Steps && in.Open.Committing:
		return []string{ResolveRetry, ResolveUnwind}
	case at.Step > in.Steps:
		return []string{ResolveCommit, ResolveRetry, ResolveUnwind}
	case st.Refusal != nil:
		return []string{ResolveSkip, ResolveUnwind}
	case at.InDoubt:
		return []string{ResolveApplied, ResolveNotApplied, ResolveRetry, ResolveKeep}
	case at.Inverse == 0 && at.Stage == StageCheck && in.Cause == nil:
		return []string{ResolveRetry, ResolveApplied}
	case at.Inverse == 0 && in.onlyForward():
		return []string{ResolveRetry, ResolveSkip, ResolveUnwind}
	case at.Inverse == 0:
		return []string{ResolveRetry, ResolveUnwind}
	case st.PlanError != nil && st.PlanError.Code == CodeNoInverse:
		return []string{ResolveRetry, ResolveApplied, ResolveKeep}
	case st.PlanError != nil:
		return []string{ResolveApplied, ResolveKeep}
	case resource.TargetOf(st.CallState(at.Inverse).Op) == catalog.Records:
		return []string{ResolveKeep, ResolveForce, ResolveRetry} // only the ledger writes records, so nobody did it by hand
	case at.Stage == StageCheck && st.Class != events.Reversible:
		return []string{ResolveRetry, ResolveApplied, ResolveKeep} // forcing would counteract it twice
	case in.Stuck == nil:
		return []string{ResolveRetry, ResolveKeep, ResolveApplied}
	case len(in.Stuck.Conflicts) > 0:
		return []string{ResolveKeep, ResolveForce, ResolveRetry, ResolveApplied}
	}
	return []string{ResolveRetry, ResolveKeep, ResolveForce, ResolveApplied}
}

// Whether a way to resolve takes the target's answer.
const (
	ResultOptional = "optional"
	ResultRequired = "required"
)

func (in *Intent) takesResult(st *Step, as string) string {
	switch {
	case in.Restored:
	case st.PlanError != nil && as == ResolveRetry:
		return ResultRequired
	case st.PlanError == nil && as == ResolveApplied && in.At.Stage != StageCheck:
		return ResultOptional
	}
	return ""
}

// Resolve is an operator's decision on an intent that is stuck or unknown, or waits out an outage.
type Resolve struct {
	By                 Principal
	Intent, As, Reason string
	Result             []byte // what the target answered
	PlanHash           string // of the Way that the operator read, if any
}

func (c Resolve) decide(m *Machine, now events.Time) decision {
	in := m.Intent(c.Intent)
	if in == nil {
		return rejected(c.By, "resolve", NoIntent(c.Intent))
	}
	if why := c.check(m, in, now); why != nil {
		return rejected(c.By, "resolve", why)
	}
	return c.taken(m, in, now)
}

func (c Resolve) taken(m *Machine, in *Intent, now events.Time) decision {
	if in.Restored {
		return c.afterRestore(m, in)
	}
	bodies := []events.Body{&events.IntentResolved{Ref: in.At.Ref, As: c.As, Reason: c.Reason, GoOn: in.onlyForward() && c.As != ResolveUnwind}}
	return decision{intent: in.ID, actor: c.By.Actor(), bodies: append(bodies, c.consequences(m, in, now)...)}
}

func (c Resolve) check(m *Machine, in *Intent, now events.Time) *events.Failure {
	if !in.Resolvable() {
		return failure(CodeWrongState, "intent %s is %s, so there is nothing to resolve", in.ID, in.State())
	}
	if in.Task == TaskCall && !in.Restored {
		return failure(CodeWrongState, "an attempt of step %d is open until %s; resolve it after that, if it is still unknown", in.At.Step, in.At.Deadline)
	}
	st := m.stepInQuestion(in)
	ways := in.Resolutions(st)
	switch offered := slices.Contains(ways, c.As); {
	case c.PlanHash != "" && (!offered || c.PlanHash != m.tryWay(in, c.As, now).hash):
		return refusal(CodePlanChanged, "plan_hash", "intent %s has moved on since it was shown; show it again, and decide on what you see", in.ID)
	case in.Restored:
		return nil
	case !offered:
		return failure(CodeInvalid, "intent %s is %s at step %d, and can be resolved as one of %q", in.ID, in.State(), in.At.Step, ways)
	}
	// A person who looks at the target cannot see a request that is still on its way there.
	if now < in.At.Settled && (c.As == ResolveNotApplied || c.As == ResolveRetry && !m.canSettle(in, now)) {
		return refusal(CodeWrongState, "settle", "an attempt of step %d may still land, for %s more (until %s); look at the target again after that, then resolve it",
			in.At.Step, (time.Duration(in.At.Settled-now) + time.Second - 1).Truncate(time.Second), in.At.Settled.Add(time.Second-1))
	}
	return c.checkResult(m, in, st)
}

// stepInQuestion returns the step that an intent is at. One from a backup may be at none.
func (s *State) stepInQuestion(in *Intent) *Step {
	if in.At.Step < 1 || in.At.Step > in.Steps {
		return &Step{}
	}
	return s.Step(in, in.At.Step)
}

// checkResult keeps a step from being called applied without what its inverse needs.
func (c Resolve) checkResult(m *Machine, in *Intent, st *Step) *events.Failure {
	switch takes := in.takesResult(st, c.As); {
	case st.PlanError != nil && (c.Result != nil) != (takes == ResultRequired):
		return failure(CodeInvalid, "if you took step %d back by hand, resolve it as applied, with no result, and nothing is sent for it; "+
			"to have Amends take it back, resolve it as retry, with the step's own result", in.At.Step)
	case c.Result == nil:
	case takes == "" && c.As != ResolveApplied:
		return failure(CodeInvalid, "field /result: %q takes none here", c.As)
	case takes == ResultRequired:
		if _, err := c.replan(m, in); err != nil {
			return failure(CodeInvalid, "with that result the inverse still cannot be worked out: %v", err)
		}
	case in.At.InDoubt && in.At.Inverse == 0:
		candidate, _ := m.candidate(in)
		candidate.scope.Result = c.Result
		if err := candidate.capability.Precheck(candidate.scope, knownAtResult); err != nil && candidate.step.Class != events.Irreversible {
			return failure(CodeInvalid, "with that result the step could not be taken back: %v; give the target's whole answer, or none", err)
		}
	}
	return nil
}

// replan works out the inverse that failed for want of the step's result, from the one that the operator gives.
func (c Resolve) replan(m *Machine, in *Intent) ([]events.Call, error) {
	st := m.Step(in, in.At.Step)
	e, err := m.CallRecord(in, in.At.Step, st, st.Forward).Effect(m.vault)
	if err != nil {
		return nil, err
	}
	e.Result = c.Result
	calls, err := e.Capability.Inverse(e.Scope)
	if err == nil && e.Capability.Traits().Hosted { // an undo function takes the step's result as it is
		calls[0].Args = events.Inline(userjson.Object(userjson.Member{Name: catalog.GivenResult, Value: c.Result}))
	}
	return calls, err
}

func (c Resolve) said(code, what string) *events.Failure {
	return failure(code, "%s", withReason(c.By.Name+" "+what, c.Reason))
}

// consequences returns what follows IntentResolved, which by itself sets the call going again.
func (c Resolve) consequences(m *Machine, in *Intent, now events.Time) []events.Body {
	at, st := in.At, m.stepInQuestion(in)
	switch {
	case at.InDoubt:
		return c.ofDoubt(m, in, now)
	case c.As == ResolveCommit:
		return []events.Body{&events.IntentCommitting{}}
	case c.As == ResolveApplied && at.Stage == StageCheck && m.recordsLeft(in) && at.Inverse < len(st.Inverses):
		return []events.Body{&events.StepChecked{Ref: at.Ref, Left: events.LeftUnsure}}
	case c.As == ResolveApplied && at.Stage == StageCheck:
		return []events.Body{&events.StepChecked{Ref: at.Ref}}
	case c.As == ResolveApplied && (st.PlanError != nil || m.capability(in).InverseOnly):
		return []events.Body{&events.StepCompensated{Step: at.Step}}
	case c.As == ResolveApplied:
		return []events.Body{m.applied(in, target.Outcome{Result: c.Result})}
	case c.As == ResolveRetry && st.PlanError != nil:
		calls, _ := c.replan(m, in) // checkResult has seen it work
		return []events.Body{&events.InversePlanned{Step: at.Step, Calls: calls}}
	case c.As == ResolveRetry || c.As == ResolveForce:
		if st.CallState(at.Inverse).State == CallFailed {
			return []events.Body{&events.StepRenewed{Ref: at.Ref}}
		}
		return nil
	}
	return c.giveUp(m, in)
}

// giveUp leaves behind a call whose outcome is known.
func (c Resolve) giveUp(m *Machine, in *Intent) (bodies []events.Body) {
	at, stuck := in.At, in.Stuck
	if stuck == nil {
		stuck = &events.IntentStuck{Cause: *atStep(at.Step, cmp.Or(m.currentCall(in).Error, at.Why, failure("unverified", "its effect could not be read back")))}
		if at.Stage == StageResend {
			bodies = append(bodies, &events.StepFailed{Ref: at.Ref, Error: stuck.Cause})
		}
	}
	switch c.As {
	case ResolveSkip:
		return append(bodies, &events.StepSkipped{Step: at.Step, Why: *c.said(stuck.Cause.Code, "skipped it ("+stuck.Cause.Message+")")})
	case ResolveUnwind:
		return append(bodies, unwinding(in, &stuck.Cause))
	}
	return append(bodies, &events.StepKept{Step: at.Step, Why: *c.said(CodeKept, "kept it ("+stuck.Cause.Message+")"), Conflicts: stuck.Conflicts})
}

func (c Resolve) ofDoubt(m *Machine, in *Intent, now events.Time) []events.Body {
	switch at := in.At; {
	case c.As == ResolveApplied && c.Result == nil && at.Inverse == 0 && m.capability(in).Traits().Hosted:
		return []events.Body{m.applied(in, target.Outcome{Result: []byte(catalog.NoResult)})}
	case c.As == ResolveApplied:
		return []events.Body{m.applied(in, target.Outcome{Result: c.Result})}
	case c.As == ResolveNotApplied && at.Inverse == 0:
		return []events.Body{&events.StepFailed{Ref: at.Ref, Error: *c.said("not_applied", "found that it did not apply")}}
	case c.As == ResolveNotApplied:
		return []events.Body{&events.StepReconciled{Ref: at.Ref, Finding: events.FoundAbsent}}
	case c.As == ResolveKeep:
		why := c.said(CodeUnknown, "left the outcome of "+m.currentCall(in).Op+" unknown")
		bodies := []events.Body{&events.StepKept{Step: at.Step, Why: *why}}
		if at.Inverse == 0 && (in.onlyForward() || in.Stop == nil && m.goesOnWithout(in, m.Step(in, at.Step), why)) {
			bodies = append(bodies, &events.StepSkipped{Step: at.Step, Why: *why})
		}
		return bodies
	case !m.canSettle(in, now):
		return []events.Body{&events.StepReconciled{Ref: at.Ref, Finding: events.FoundResend}}
	}
	return nil
}

// canSettle reports whether the reconciler has a way of its own, which a retry then tries first.
func (s *State) canSettle(in *Intent, now events.Time) bool {
	c := s.capability(in)
	return c.Traits().LooksUp || c.Lookup != nil && c.Retry != catalog.RetryManual || c.Retry == catalog.RetrySafe && KeyHolds(c, s.currentCall(in).Now, now)
}
