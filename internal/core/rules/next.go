package rules

import (
	"cmp"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
)

// next decides what an intent does now. It looks only at the state, never at
// what happened last, so it serves a restart as it serves any other moment.
func (m *Machine) next(in *Intent, now events.Time) transition {
	tr := m.proceed(in, now)
	if len(tr.bodies) == 0 {
		tr.bodies = m.beside(in, now)
	}
	if len(tr.bodies) > 0 || in.Task != "" || in.Restored {
		return tr
	}
	return m.whileWaiting(in, tr, now)
}

func (m *Machine) proceed(in *Intent, now events.Time) transition {
	switch {
	case in.Restored:
		return transition{}
	case in.Task != "" && in.Epoch != m.Tenant().Epoch:
		return m.resume(in, now)
	case in.Task == TaskPlan:
		return m.planAtOnce(in, now)
	case in.Task != "", in.Stuck != nil, in.At.Person:
		return transition{}
	case in.Approval != nil:
		return m.awaitApproval(in, now)
	case in.Phase == Authorized:
		return m.start(in, now)
	case in.At.Stage == StageSettle:
		return m.atTarget(in, now, &events.StepReconciling{Ref: in.At.Ref})
	case in.Phase == Compensating || in.Undo != nil:
		return m.unwind(in, now)
	}
	return m.forward(in, now)
}

// resume takes over a task that an earlier epoch handed out.
func (m *Machine) resume(in *Intent, now events.Time) transition {
	switch {
	case in.Task == TaskCall:
		return do(m.unanswered(in, failure("interrupted", "Amends stopped while this call was open"), 0, now, true)...)
	case in.Task == TaskPlanUndo && in.Steps > 0:
		return m.stop(in, failure("interrupted", "Amends stopped while it planned this undo; nothing changed, so send it again"))
	case in.Task == TaskRead || in.Task == TaskReadAhead || in.Task == TaskCheck || in.Task == TaskSettle:
		return m.atTarget(in, now, &events.IntentResumed{})
	}
	return do(&events.IntentResumed{})
}

func (m *Machine) awaitApproval(in *Intent, now events.Time) transition {
	if now >= in.Approval.Expires {
		who := "nobody"
		if n := len(in.Votes); n > 0 && in.Votes[n-1].PlanHash == in.PlanHash {
			who = "too few people"
		}
		return m.expire(in, in.Approval.PlanHash, refusal(CodeExpired, mainAsk(in.Approval.Asks).Rule,
			"%s approved the plan by %s; submit it again if it is still wanted", who, in.Approval.Expires))
	}
	// A halt is left for the start, so that a short one does not end a long wait.
	if why := m.withdrawn(in, now); why != nil {
		return m.stop(in, why)
	}
	return transition{until: in.Approval.Expires}
}

func (m *Machine) expire(in *Intent, planHash string, why *events.Failure) transition {
	return do(slices.Concat([]events.Body{&events.ApprovalExpired{PlanHash: planHash}}, m.refuse(in, why).bodies)...)
}

// stop refuses a submitted intent of which nothing has run, and otherwise ends its way forward.
func (m *Machine) stop(in *Intent, why *events.Failure) transition {
	if in.Began || in.Opened() {
		return do(&events.IntentStopped{Cause: *why, Catalog: m.Tenant().Catalog})
	}
	return do(&events.IntentRefused{Refusal: *why, Catalog: m.Tenant().Catalog})
}

// start takes all of an intent's locks together.
func (m *Machine) start(in *Intent, now events.Time) transition {
	if tr, barred := m.permitted(in, now); barred {
		return tr
	}
	return m.lock(in, now, &events.IntentStarted{})
}

// atTarget makes a move once the current call's target can take it.
func (m *Machine) atTarget(in *Intent, now events.Time, body events.Body) transition {
	if wait, must := m.waitForTarget(in, now); must {
		return wait
	}
	return do(body)
}

func (m *Machine) waitForTarget(in *Intent, now events.Time) (wait transition, must bool) {
	target := resource.TargetOf(m.currentCall(in).Op)
	switch {
	case m.draining, m.held:
		return transition{}, true
	case m.Halt(events.Scope{Target: target}) != nil:
		return transition{halted: true}, true
	case now < in.At.NotBefore:
		return transition{until: in.At.NotBefore}, true
	case m.lacksProcess(in):
		return m.awaitProcess(in, now), true
	case m.scheduler.slotsOf(target).used >= m.concurrency(target):
		return transition{slot: target}, true
	}
	return transition{}, false
}

// Capability returns the definition that one of a step's calls runs under.
func (s *State) Capability(in *Intent, st *Step, op string) *catalog.Capability {
	return definition(s.Catalog(cmp.Or(st.Catalog, in.Catalog)), op)
}

// capability returns that of the call that an intent is at.
func (s *State) capability(in *Intent) *catalog.Capability {
	return s.Capability(in, s.Step(in, in.At.Step), s.currentCall(in).Op)
}

// Bounds of the lists in a Summary, which has to fit one message.
const (
	summaryBytesMax  = 256 << 10
	summaryUndoesMax = 1000
)

// finish ends an intent that has nothing left to run.
func (m *Machine) finish(in *Intent) transition {
	summary := m.summarize(in)
	switch {
	case in.Kept > 0:
		return do(&events.IntentPartial{Summary: summary})
	case in.Phase == Running:
		return do(&events.IntentCommitted{Summary: summary})
	case in.Unwound > 0:
		return do(&events.IntentCompensated{Summary: summary})
	}
	return do(&events.IntentAborted{Summary: summary})
}

func (m *Machine) summarize(in *Intent) events.Summary {
	sum := events.Summary{Key: in.Key, Session: in.Session, Agent: in.Agent, Requester: in.Requester, Resources: []string{}, Skipped: in.Skipped}
	size, listed := 0, map[string]bool{}
	for n := 1; n <= in.Steps && !sum.Truncated; n++ {
		st := m.Step(in, n)
		if !st.Stands() {
			continue
		}
		if st.Undoes != nil && !slices.Contains(sum.Undoes, st.Undoes.Intent) {
			sum.Undoes = append(sum.Undoes, st.Undoes.Intent)
		}
		for _, call := range st.Calls() {
			for _, name := range call.Touched() {
				if !listed[name] && size < summaryBytesMax {
					listed[name], size = true, size+len(name)
					sum.Resources = append(sum.Resources, name)
				}
			}
		}
		sum.Truncated = size >= summaryBytesMax || n < in.Steps && len(sum.Undoes) == summaryUndoesMax
	}
	if in.Opened() {
		sum.Steps = m.ranSteps(in)
	}
	return sum
}

// ranSteps lists for a subscriber what an open intent did, since its first event could not.
func (s *State) ranSteps(in *Intent) (steps []events.RanStep) {
	for n := range s.Backward(in) {
		if st := s.Step(in, n); st.Forward.State == CallApplied && st.CompensatedAt == 0 {
			steps = append(steps, events.RanStep{Step: n, Op: st.Forward.Op, Name: st.Name})
		}
	}
	slices.Reverse(steps)
	return steps
}
