package rules

import (
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// Sees reports whether a principal may know of an intent. An agent sees only
// those of the same agent and requester.
func (s *State) Sees(by Principal, in *Intent) bool {
	if in == nil || by.Role != RoleAgent {
		return in != nil
	}
	session := s.Session(by.Name)
	return session != nil && session.Owner() == in.Owner
}

// NoIntent is the answer for an intent that does not exist, or is not the caller's.
func NoIntent(id string) *events.Failure {
	return failure(CodeNotFound, "there is no intent %q that you may see; check the id in its receipt", id)
}

// Cancel stops an intent and unwinds what it has applied.
type Cancel struct {
	By             Principal
	Intent, Reason string
}

func (c Cancel) decide(m *Machine, _ events.Time) decision {
	in := m.Intent(c.Intent)
	if !m.Sees(c.By, in) {
		return rejected(c.By, "cancel", NoIntent(c.Intent))
	}
	if m.planOnly(c.By.Session()) != nil {
		return rejected(c.By, "cancel", refusal(CodeForbidden, "plan_only", "this session may only plan"))
	}
	d := decision{intent: in.ID, actor: c.By.Actor()}
	stopped := &events.IntentStopped{
		Cause: *failure(CodeCancelled, "%s", withReason("cancelled by "+ActorInWords(c.By.Actor()), c.Reason)), Catalog: m.Tenant().Catalog,
	}
	switch {
	case in.Restored:
		return rejected(c.By, "cancel", restoredIntent(in))
	case in.Final(), in.Stop != nil, in.Phase == Compensating:
		// The receipt says how it ended, or will.
	case in.Phase != Running:
		d.bodies = []events.Body{stopped, &events.IntentAborted{Summary: m.summarize(in)}}
	case in.Undo != nil:
		return rejected(c.By, "cancel", failure(CodeWrongState, "an undo that has begun is not cancelled; let it end, then undo it"))
	default:
		d.bodies = []events.Body{stopped}
	}
	return d
}

// Decide is an approver's yes or no to the plan that an intent waits with.
type Decide struct {
	By                       Principal
	Intent, PlanHash, Reason string
	Approve                  bool
}

func (c Decide) decide(m *Machine, now events.Time) decision {
	verb := "deny"
	if c.Approve {
		verb = "approve"
	}
	in := m.Intent(c.Intent)
	if in == nil {
		return rejected(c.By, verb, NoIntent(c.Intent))
	}
	d := decision{intent: in.ID, actor: c.By.Actor()}
	switch {
	case in.Restored:
		return rejected(c.By, verb, restoredIntent(in))
	case c.Approve && c.By.Name == in.Requester:
		return rejected(c.By, verb, refusal(CodeForbidden, "self-approval", "%s requested this intent, so someone else must approve it", in.Requester))
	case in.Approval == nil && (in.Phase == Refused || c.Approve && in.Approver != "" && c.PlanHash == in.PlanHash):
		// Already decided, and the receipt cannot be mistaken for this answer's effect.
	case in.Approval == nil:
		return rejected(c.By, verb, failure(CodeWrongState, "intent %s is %s and does not await approval", in.ID, in.State()))
	case c.PlanHash != in.Approval.PlanHash && (c.Approve || c.PlanHash != ""):
		return rejected(c.By, verb, refusal(CodePlanChanged, "plan_hash",
			"that is not the plan that intent %s waits with; show it again, and decide on what you see", in.ID))
	case now >= in.Approval.Expires:
		d.actor, d.bodies = "", m.awaitApproval(in, now).bodies
	case c.Approve:
		d.bodies = []events.Body{&events.ApprovalGranted{PlanHash: in.PlanHash, Reason: c.Reason}}
	default:
		why := refusal(CodeDenied, in.Approval.Asks[0].Rule, "%s", withReason("denied by "+c.By.Name, c.Reason))
		d.bodies = append([]events.Body{&events.ApprovalDenied{PlanHash: in.PlanHash, Reason: c.Reason}},
			m.stop(in, atStep(in.Approval.Asks[0].Step, why)).bodies...)
	}
	return d
}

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

// Show decides nothing. It names an intent, for a caller that waits for it.
type Show struct {
	By     Principal
	Intent string
}

func (c Show) decide(m *Machine, _ events.Time) decision {
	if !m.Sees(c.By, m.Intent(c.Intent)) {
		return rejected(c.By, "show", NoIntent(c.Intent))
	}
	return decision{intent: c.Intent}
}
