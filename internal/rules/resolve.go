package rules

import (
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// The ways to resolve an intent.
const (
	ResolveApplied    = "applied"     // the call took effect, or was done by hand
	ResolveNotApplied = "not_applied" // it did not
	ResolveRetry      = "retry"       // try it again
	ResolveForce      = "force"       // take the step back even over a later change
	ResolveKeep       = "keep"        // leave the step as it is, and say so in the receipt
)

// Resolutions lists the ways in which an operator can resolve an intent now, the likeliest first.
func (in *Intent) Resolutions(st *Step) []string {
	switch at := in.At; {
	case in.Restored:
		return []string{ResolveNotApplied, ResolveKeep}
	case at.Doubt:
		return []string{ResolveApplied, ResolveNotApplied, ResolveRetry, ResolveKeep}
	case in.Stuck == nil:
		return nil
	case at.Inverse == 0:
		return []string{ResolveRetry, ResolveApplied}
	case st.PlanError != nil:
		return []string{ResolveApplied, ResolveKeep}
	case targetOf(st.Action(at.Inverse).Op) == catalog.Records:
		return []string{ResolveKeep, ResolveForce, ResolveRetry} // only the ledger writes records, so nobody did it by hand
	case at.Stage == StageCheck && st.Class != events.Reversible:
		return []string{ResolveRetry, ResolveApplied, ResolveKeep} // forcing would counteract it twice
	case len(in.Stuck.Conflicts) > 0:
		return []string{ResolveKeep, ResolveForce, ResolveRetry, ResolveApplied}
	}
	return []string{ResolveRetry, ResolveKeep, ResolveForce, ResolveApplied}
}

// Resolve is an operator's decision on an intent that is stuck or unknown.
type Resolve struct {
	By                 Principal
	Intent, As, Reason string
	Result             []byte // with ResolveApplied: what the target answered
}

func (c Resolve) decide(m *Machine, now events.Time) decision {
	in := m.Intent(c.Intent)
	if in == nil {
		return rejected(c.By, "resolve", NoIntent(c.Intent))
	}
	if in.Restored {
		return c.afterRestore(m, in)
	}
	if why := c.check(m, in, now); why != nil {
		return rejected(c.By, "resolve", why)
	}
	bodies := []events.Body{&events.IntentResolved{Ref: in.At.Ref, As: c.As, Reason: c.Reason}}
	return decision{intent: in.ID, actor: c.By.Actor(), bodies: append(bodies, c.consequences(m, in, now)...)}
}

func (c Resolve) check(m *Machine, in *Intent, now events.Time) *events.Failure {
	if in.Stuck == nil && !in.At.Doubt {
		return failure(CodeWrongState, "intent %s is %s, so there is nothing to resolve", in.ID, in.State())
	}
	if in.Task == TaskCall {
		return failure(CodeWrongState, "an attempt of step %d is open until %s; resolve it after that, if it is still unknown", in.At.Step, in.At.Deadline)
	}
	ways := in.Resolutions(m.Step(in, in.At.Step))
	if !slices.Contains(ways, c.As) {
		return failure(CodeInvalid, "intent %s is %s at step %d, and can be resolved as one of %q", in.ID, in.State(), in.At.Step, ways)
	}
	// A person who looks at the target cannot see a request that is still on its way there.
	if now < in.At.Settled && (c.As == ResolveNotApplied || c.As == ResolveRetry && !m.canSettle(in, now)) {
		return refusal(CodeWrongState, "settle", "an attempt of step %d may still land, for %s more (until %s); look at the target again after that, then resolve it",
			in.At.Step, (time.Duration(in.At.Settled-now) + time.Second - 1).Truncate(time.Second), in.At.Settled.Add(time.Second-1))
	}
	return c.checkResult(m, in)
}

// checkResult keeps a step from being called applied without what its inverse needs.
func (c Resolve) checkResult(m *Machine, in *Intent) *events.Failure {
	if c.As == ResolveApplied && c.Result != nil && m.Step(in, in.At.Step).PlanError != nil {
		if _, err := c.replan(m, in); err != nil {
			return failure(CodeInvalid, "with that result the inverse still cannot be worked out: %v", err)
		}
	}
	if c.As != ResolveApplied || !in.At.Doubt || in.At.Inverse > 0 || c.Result == nil {
		return nil
	}
	candidate, _ := m.candidate(in)
	candidate.scope.Result = c.Result
	if err := candidate.capability.Rehearse(candidate.scope, knownAtResult); err != nil && candidate.step.Class != events.Irreversible {
		return failure(CodeInvalid, "with that result the step could not be taken back: %v; give the target's whole answer, or none", err)
	}
	return nil
}

// replan works out the inverse that failed for want of the step's result, from the one that the operator gives.
func (c Resolve) replan(m *Machine, in *Intent) ([]events.Call, error) {
	st := m.Step(in, in.At.Step)
	e, err := m.Work(in, in.At.Step, st, st.Forward).Effect(m.vault)
	if err != nil {
		return nil, err
	}
	e.Result = c.Result
	return e.Capability.Inverse(e.Scope)
}

func (c Resolve) consequences(m *Machine, in *Intent, now events.Time) []events.Body {
	at, st := in.At, m.Step(in, in.At.Step)
	said := func(code, what string) *events.Failure {
		return failure(code, "%s", withReason(c.By.Name+" "+what, c.Reason))
	}
	var body events.Body
	switch {
	case c.As == ResolveKeep && at.Doubt:
		body = &events.StepKept{Step: at.Step, Why: *said(CodeUnknown, "left the outcome of "+m.action(in).Op+" unknown")}
	case c.As == ResolveKeep:
		body = &events.StepKept{Step: at.Step, Why: *said(CodeKept, "kept it ("+in.Stuck.Cause.Message+")"), Conflicts: in.Stuck.Conflicts}
	case c.As == ResolveNotApplied && at.Inverse == 0:
		body = &events.StepFailed{Ref: at.Ref, Error: *said("not_applied", "found that it did not apply")}
	case c.As == ResolveNotApplied:
		body = &events.StepReconciled{Ref: at.Ref, Finding: events.FoundAbsent}
	case c.As == ResolveApplied && at.Stage == StageCheck:
		body = &events.StepChecked{Ref: at.Ref}
	case c.As == ResolveApplied && at.Doubt:
		body = m.applied(in, target.Outcome{Result: c.Result})
	case c.As == ResolveApplied && st.PlanError != nil && c.Result != nil:
		calls, _ := c.replan(m, in) // checkResult has seen it work
		body = &events.InversePlanned{Step: at.Step, Calls: calls}
	case c.As == ResolveApplied && st.PlanError != nil, c.As == ResolveApplied && m.capability(in).InverseOnly:
		body = &events.StepCompensated{Step: at.Step}
	case c.As == ResolveApplied:
		body = m.applied(in, target.Outcome{Result: c.Result})
	case c.As == ResolveRetry && at.Doubt && !m.canSettle(in, now):
		body = &events.StepReconciled{Ref: at.Ref, Finding: events.FoundResend}
	default:
		return nil // IntentResolved itself sets the call going again
	}
	return []events.Body{body}
}

// canSettle reports whether the reconciler has a way of its own, which a retry then tries first.
func (m *Machine) canSettle(in *Intent, now events.Time) bool {
	c := m.capability(in)
	return c.BuiltIn || c.Lookup != nil && c.Retry != catalog.RetryManual || c.Retry == catalog.RetrySafe && KeyHolds(c, m.action(in).Now, now)
}
