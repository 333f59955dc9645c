package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// A TaskID names the task that a report answers. A report on any task but the
// intent's present one is dropped, so late and repeated reports do no harm.
type TaskID struct {
	Intent       string
	TaskPosition uint64
	events.Ref
}

func (t TaskID) taskID() TaskID { return t }

// A report is a consumer's answer to a task.
type report interface {
	Command
	taskID() TaskID
}

func (m *Machine) assignee(t TaskID, task Task) *Intent {
	if in := m.live[t.Intent]; in != nil && in.Task == task && in.TaskPosition == t.TaskPosition && in.Epoch == m.Tenant().Epoch {
		return in
	}
	return nil
}

// report is the decision on a consumer's report; halt is the target's halt_when, if it held.
func (m *Machine) report(in *Intent, halt string, bodies ...events.Body) decision {
	d := decision{intent: in.ID, bodies: bodies}
	if scope := (events.Scope{Target: resource.TargetOf(m.currentCall(in).Op)}); halt != "" && m.Halt(scope) == nil {
		d.halts = []events.Body{&events.HaltPlaced{Scope: scope, Reason: halt}}
	}
	return d
}

// A ReadReport is the state before a call.
type ReadReport struct {
	TaskID
	Reading                     target.Reading
	Readings                    authority.Readings // of the policy
	PreviewBefore, PreviewAfter []byte
	Conflicts                   []events.Conflict // the target is not as the step left it
	Stale                       bool              // the prior state that an earlier attempt froze no longer holds
	Condition                   target.Condition  // with which the target itself refuses the call, should it change from now on
	Err                         *events.Failure   // why there is no reading
	Permanent                   bool              // and reading again will not help
	RetryAfter                  time.Duration

	// The record store has no outside effect, so its call comes with its read,
	// and so may those of the calls that follow. Each of those still passes
	// every check, and is dropped if the intent does anything else first.
	Outcome   *target.Outcome
	Following []ReadReport
}

func (r ReadReport) decide(m *Machine, now events.Time) decision {
	in := m.assignee(r.TaskID, TaskRead)
	if in == nil {
		return decision{}
	}
	return m.report(in, r.Reading.Halt, m.afterRead(in, r, now)...)
}

func (m *Machine) afterRead(in *Intent, r ReadReport, now events.Time) []events.Body {
	switch {
	case in.At.InDoubt && len(r.Conflicts) > 0:
		return m.leaveToPerson(in, Conflicted(r.Conflicts))
	case in.At.InDoubt && r.Err != nil && (r.Permanent || !m.hasTries(in) && !KeyHolds(m.capability(in), m.currentCall(in).Now, now)):
		return m.leaveToPerson(in, r.Err)
	case r.Err != nil && r.Permanent:
		return m.giveUp(in, r.Err, nil)
	case r.Err != nil:
		return m.retryLater(in, r.Err, r.RetryAfter, now)
	case len(r.Conflicts) > 0:
		return []events.Body{m.obstructed(in, Conflicted(r.Conflicts), r.Conflicts)}
	case r.Stale && r.Reading.Halt == "":
		return m.startOver(in)
	}
	bodies := m.prepareAfterRead(in, r, now).bodies
	prepared, ok := bodies[0].(*events.StepPrepared)
	if !ok {
		return bodies
	}
	if m.noteCondition(in, prepared, r.Condition); r.Outcome == nil {
		return bodies
	}
	if r.Outcome.Verdict == target.Applied {
		return append(bodies, m.applied(in, *r.Outcome))
	}
	return append(bodies, m.giveUp(in, wordsOf(*r.Outcome), r.Outcome.Conflicts)...)
}

func (m *Machine) prepareAfterRead(in *Intent, r ReadReport, now events.Time) transition {
	if in.At.Inverse > 0 {
		if m.Halt(events.Scope{Target: resource.TargetOf(m.currentCall(in).Op)}) != nil || r.Reading.Halt != "" {
			return readAgainAfterHalt(in, now)
		}
		return m.prepareInverse(in, r, now)
	}
	tr, barred := m.gate(in, now)
	switch {
	case tr.halted, !barred && r.Reading.Halt != "" && m.pauses(in):
		return readAgainAfterHalt(in, now)
	case barred:
		return tr
	case r.Reading.Halt != "":
		return m.stop(in, refusal(CodeHalted, "halt_when", "%s", r.Reading.Halt))
	}
	c, why := m.candidate(in)
	if why != nil {
		return m.unfit(in, why)
	}
	return m.prepare(in, c, r, now)
}

func readAgainAfterHalt(in *Intent, now events.Time) transition {
	return do(&events.StepDeferred{Ref: in.At.Ref, Error: *failure(CodeHalted, "a halt holds it up"), Until: now})
}

// follow takes a report's Following, each in place of the read that would be asked for next.
func (m *Machine) follow(r ReadReport, now events.Time) {
	for _, following := range r.Following {
		for {
			in := m.live[r.Intent]
			if in == nil || m.Err() != nil {
				return
			}
			tr := m.next(in, now)
			if len(tr.bodies) == 0 {
				return
			}
			if _, completed := tr.bodies[0].(*events.StepCompensated); completed {
				m.play(in, tr, now)
				continue
			}
			if reading, ok := tr.bodies[0].(*events.StepReading); !ok || reading.Ref != following.Ref {
				return
			}
			m.play(in, do(m.afterRead(in, following, now)...), now)
			break
		}
	}
}

// A CallReport is the outcome of one attempt.
type CallReport struct {
	TaskID
	Outcome target.Outcome
}

func (r CallReport) decide(m *Machine, now events.Time) decision {
	if in := m.assignee(r.TaskID, TaskCall); in != nil {
		return m.report(in, r.Outcome.Halt, m.afterCall(in, r.Outcome, now)...)
	}
	// An attempt that was given up as overdue may yet report that it applied.
	if in := m.live[r.Intent]; in != nil && in.At.Ref == r.Ref && in.At.Stage == StageSettle && r.Outcome.Verdict == target.Applied {
		return m.report(in, r.Outcome.Halt, m.applied(in, r.Outcome))
	}
	return decision{}
}

func (m *Machine) afterCall(in *Intent, o target.Outcome, now events.Time) []events.Body {
	at, why := in.At, wordsOf(o)
	switch m.noteTag(in, o.Tag); {
	case o.Verdict == target.Applied && o.Replayed && at.InDoubt:
		return []events.Body{&events.StepReconciled{Ref: at.Ref, Finding: events.FoundApplied, ByKey: true}, m.applied(in, o)}
	case o.Verdict == target.Applied:
		return []events.Body{m.applied(in, o)}
	case o.Verdict == target.Pending && m.capability(in).Class != events.Read:
		unknown := m.stillUnknown(in, failure("pending", "the target has accepted the call, and not yet done it"), now)
		unknown.Accepted, unknown.Reply = true, events.Inline(o.Result)
		unknown.Until = m.retryAt(in, at.Sends-1, o.RetryAfter, now)
		return []events.Body{unknown}
	case o.Verdict == target.Unknown && o.Ended:
		unknown := m.stillUnknown(in, why, now)
		unknown.Settled = now.Add(m.capability(in).Settle)
		return []events.Body{unknown}
	case o.Verdict != target.Failed && o.Verdict != target.Later:
		return m.unanswered(in, why, o.RetryAfter, now, false)
	case at.InDoubt && (o.Verdict == target.Later || !o.Replayed):
		// This attempt did not apply, which says nothing of the one before.
		unknown := m.stillUnknown(in, why, now)
		unknown.Until = m.retryAt(in, at.Sends-1, o.RetryAfter, now)
		return []events.Body{unknown}
	case o.Verdict == target.Later && o.Found != nil && !m.mayCommit(in, o.Found, now):
		return m.startAgain(in)
	case o.Verdict == target.Later && len(o.Resources) > 0:
		return m.awaitLocks(in, o, now)
	case o.Verdict == target.Later, at.Inverse > 0 && len(o.Conflicts) == 0 && !at.InDoubt && m.hasTries(in):
		return m.retryLater(in, why, o.RetryAfter, now)
	}
	return m.giveUp(in, why, o.Conflicts)
}

// awaitLocks answers an attempt that was rolled back because its result named what was not to be had.
func (m *Machine) awaitLocks(in *Intent, o target.Outcome, now events.Time) []events.Body {
	bodies := []events.Body{&events.StepDeferred{Ref: in.At.Ref, Error: *wordsOf(o), Until: max(now, m.fencedUntil(o.Resources, now))}}
	if missing := in.lacks(o.Resources, false); missing != nil {
		bodies = append(bodies, &events.LockRequested{Resources: missing})
	}
	return bodies
}

func wordsOf(o target.Outcome) *events.Failure {
	if len(o.Conflicts) > 0 {
		return Conflicted(o.Conflicts)
	}
	return cmp.Or(o.Error, failure(CodeUnknown, "the target gave no clear answer"))
}

// applied is the event for the current call having taken effect.
func (m *Machine) applied(in *Intent, o target.Outcome) *events.StepApplied {
	c := m.capability(in)
	o, staged := m.withStaged(in, o)
	applied := &events.StepApplied{Ref: in.At.Ref, Result: events.Inline(o.Result), After: events.Inline(o.After), Changes: Inline(o.Changes)}
	if staged != nil {
		applied.Changes = slices.Clone(staged) // as they are stored, since they may be large
	}
	if isLocal(c) {
		applied.After = events.Payload{} // it is in Changes
	}
	if len(o.Result) == 0 {
		applied.Result = events.Inline([]byte("null"))
	}
	told := isLocal(c) || c.Traits().ListsChanges && o.After != nil // the call itself said what it did
	applied.Unchanged = o.Unchanged || c.Class == events.Read || told && len(applied.Changes) == 0
	applied.Unchecked = c.Ensure != nil || c.Class != events.Read && hasReads(c) && !told ||
		m.readsBack(in) && (o.Verdict != target.Applied || !c.Traits().ChecksItself) || m.recordsLeft(in)
	if in.At.Inverse == 0 {
		applied.NoPivot = c.NoPivot
		applied.Resources = resource.Uncovered(o.Resources, m.currentCall(in).Resources)
	}
	return applied
}

// Inline returns changes as an event holds them.
func Inline(changes []target.Change) (all []events.Change) {
	for _, c := range changes {
		all = append(all, events.Change{Resource: c.Resource, Before: events.Inline(c.Before), After: events.Inline(c.After), Fields: c.Fields, Rows: c.Rows})
	}
	return all
}

// An Overdue says that an attempt has outlived its deadline without a report.
type Overdue struct{ TaskID }

func (r Overdue) decide(m *Machine, now events.Time) decision {
	in := m.assignee(r.TaskID, TaskCall)
	if in == nil || now <= in.At.Deadline {
		return decision{}
	}
	return m.report(in, "", m.unanswered(in, failure("overdue", "the call has not returned, well past its deadline"), 0, now, false)...)
}

// A CheckReport is the state after a call.
type CheckReport struct {
	TaskID
	After      []byte
	Left       string
	Changes    []target.Change
	Broken     *events.Failure   // the post-condition that does not hold
	Conflicts  []events.Conflict // where an inverse did not bring back the prior state
	Err        *events.Failure   // why the target could not be read
	Permanent  bool              // and waiting out an outage will not help
	RetryAfter time.Duration
	Halt       string
}

func (r CheckReport) decide(m *Machine, now events.Time) decision {
	in := m.assignee(r.TaskID, TaskCheck)
	if in == nil {
		return decision{}
	}
	if r.Permanent && !m.hasTries(in) {
		return m.report(in, r.Halt, m.giveUp(in, r.Err, nil)...)
	}
	if r.Err != nil {
		return m.report(in, r.Halt, m.retryLater(in, r.Err, r.RetryAfter, now)...)
	}
	checked := &events.StepChecked{Ref: r.Ref, After: events.Inline(r.After), Error: r.Broken, Changes: Inline(r.Changes), Left: r.Left}
	if len(r.Conflicts) > 0 {
		checked.Error = failure("not_restored", "the inverse applied, but %s is not as it was before the step", r.Conflicts[0].Resource)
	}
	if checked.Error == nil || r.Inverse == 0 {
		return m.report(in, r.Halt, checked)
	}
	return m.report(in, r.Halt, checked, m.obstructed(in, checked.Error, r.Conflicts))
}

// A SettleReport is the reconciler's finding on an unknown outcome.
type SettleReport struct {
	TaskID
	Finding events.Finding
	ByKey   bool
	Why     *events.Failure
	Outcome target.Outcome // of the look-up, if there was one
}

func (r SettleReport) decide(m *Machine, now events.Time) decision {
	in := m.assignee(r.TaskID, TaskSettle)
	if in == nil {
		return decision{}
	}
	at, call := in.At, m.currentCall(in)
	if m.capability(in).Traits().Hosted && now < at.Settled && r.Finding == events.FoundAbsent {
		r.Finding = events.FoundUndecided // its function turned out to be running still
	}
	found := &events.StepReconciled{Ref: at.Ref, Finding: r.Finding, ByKey: r.ByKey, Why: r.Why}
	bodies := []events.Body{found}
	switch r.Finding {
	case events.FoundApplied:
		bodies = append(bodies, m.applied(in, r.Outcome))
	case events.FoundFailed:
		bodies = append(bodies, m.giveUp(in, wordsOf(r.Outcome), nil)...)
	case events.FoundAbsent:
		if threw(call) && (at.Inverse == 0 || at.Sends >= m.backoff(in).Tries) {
			bodies = append(bodies, m.giveUp(in, call.Error, nil)...)
		} else if at.Sends >= m.backoff(in).Tries && !m.outlasts(in, call.Now, now) {
			bodies = append(bodies, m.giveUp(in, failure("not_applied", "none of %d attempts reached the target", at.Sends), nil)...)
		}
	case events.FoundUndecided:
		if found.Until = m.retryAt(in, at.Looks, r.Outcome.RetryAfter, now); now < at.Settled && r.Outcome.RetryAfter == 0 {
			found.Until = min(found.Until, at.Settled)
		}
	}
	return m.report(in, r.Outcome.Halt, bodies...)
}

// A PlanReport holds the inverses of every step that an unwinding has to take back.
type PlanReport struct {
	TaskID
	Inverses []events.InversePlanned
}

func (r PlanReport) decide(m *Machine, _ events.Time) decision {
	in := m.assignee(r.TaskID, TaskPlan)
	if in == nil {
		return decision{}
	}
	d := decision{intent: in.ID}
	for n := range m.backFrom(in, in.At.Step) {
		if !m.Step(in, n).needsInverse() {
			continue
		}
		i := slices.IndexFunc(r.Inverses, func(p events.InversePlanned) bool { return p.Step == n })
		if i < 0 {
			// A step without a plan would pass for one that needs no calls.
			m.fail(fmt.Errorf("the plan to unwind intent %s leaves out step %d", in.ID, n))
			return decision{}
		}
		planned := r.Inverses[i]
		planned.Calls = slices.Clone(planned.Calls)
		d.bodies = append(d.bodies, &planned)
	}
	return d
}
