package rules

import (
	"cmp"

	"example.com/amends/events"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
)

// permitted checks again the authority and the halts that were checked at authorization.
func (m *Machine) permitted(in *Intent, now events.Time) (tr transition, barred bool) {
	if why := m.withdrawn(in, now); why != nil && why.Step != 0 && why.Step == in.At.Step {
		return m.refuse(in, why), true
	} else if why != nil {
		return m.stop(in, why), true
	}
	if m.PausedBy(in) != nil {
		return transition{halted: true}, true
	}
	if h := m.haltOf(in); h != nil && h.Scope.Target != "" && in.adding() {
		return m.refuse(in, haltRefusal(h)), true
	} else if h != nil {
		return m.stop(in, haltRefusal(h)), true
	}
	return transition{}, false
}

// PausedBy returns the halt that an intent's steps wait for, or nil.
func (s *State) PausedBy(in *Intent) *Halt {
	if len(s.haltsByScope()) == 0 || !s.pauses(in) {
		return nil
	}
	return s.haltOf(in)
}

// pauses reports whether a halt makes an intent wait, where it would stop another:
// this one is or may be past its point of no return, or has a person's fresh yes.
func (s *State) pauses(in *Intent) bool {
	switch {
	case in.Approval != nil, in.Stop != nil:
		return false
	case in.Phase == Authorized:
		return in.Approver != ""
	case in.Phase != Running, in.Undo != nil:
		return false
	case in.At.Step > in.Steps:
		return in.adding() && in.NoReturn > 0
	}
	st := s.Step(in, in.At.Step)
	return in.NoReturn > 0 || in.Approver != "" && !in.Began && !in.Opened() || in.Open.Approved && in.ReadAhead ||
		in.At.InDoubt && st.Class == events.Irreversible && !s.capability(in).NoPivot ||
		st.Approved != nil && st.Approved.Late && st.Forward.Attempts == 0
}

// withdrawn says why an intent has lost the authority for its steps still to
// come, or returns nil. An operator's undo needs none.
func (m *Machine) withdrawn(in *Intent, now events.Time) *events.Failure {
	if in.Session == "" {
		return nil
	}
	if why := m.lapsed(in.Session, now); why != nil && !in.Extended {
		return why
	}
	if !m.catalogChanged(in) {
		return nil
	}
	a := m.Authority(in.Session)
	if in.Undo != nil {
		return cmp.Or(a.ForbidsUndo(), refusal(CodeAuthority, "catalog", "the policy changed while this undo waited; send it again"))
	}
	for n := range m.pledged(in) {
		if in.onlyForward() && n != in.At.Step { // there is no going back, so each step runs that may
			break
		}
		if why := m.stepWithdrawn(a, in, n); why != nil {
			return why
		}
	}
	return nil
}

// catalogChanged reports whether any of an intent's steps may have been judged under another catalog than today's.
func (s *State) catalogChanged(in *Intent) bool {
	return in.Catalog != s.Tenant().Catalog || in.Open.Mixed
}

func (m *Machine) stepWithdrawn(a authority.Authority, in *Intent, n int) *events.Failure {
	st := m.Step(in, n)
	op := st.Forward.Op
	if why := a.Forbids(op); why != nil {
		return atStep(n, why)
	}
	if m.Capability(in, st, op).Digest != a.Current.Capabilities[op].Digest {
		return atStep(n, refusal(CodeAuthority, "catalog", "%s or its target was redefined after this intent was proposed; submit it again", op))
	}
	return nil
}

// haltOf returns the halt that covers an intent or a step that it has yet to run, or nil.
// An operator's undo runs during a halt, and waits only for a halted target. An open
// intent meets a halt at its next request, so that a short one does not end it.
func (s *State) haltOf(in *Intent) *Halt {
	if in.Session == "" || len(s.haltsByScope()) == 0 || in.AtRest() {
		return nil
	}
	return s.haltOver(in.Session, in.Agent, s.opsAhead(in))
}

// opsAhead returns the ops whose targets an intent needs in order to go on.
func (s *State) opsAhead(in *Intent) (ops []string) {
	if in.Undo == nil {
		for n := range s.pledged(in) {
			op := s.Step(in, n).Forward.Op
			ops = append(ops, op)
			for _, read := range s.terms(in).PolicyReads(op) {
				ops = append(ops, read.Op)
			}
		}
	}
	return ops
}

// TargetHalted returns the halt that keeps a new intent from an op's target, or nil.
func (s *State) TargetHalted(op string) *events.Failure {
	return haltRefusal(s.Halt(events.Scope{Target: resource.TargetOf(op)}))
}

func (s *State) halted(session, agent string, ops []string) *events.Failure {
	return haltRefusal(s.haltOver(session, agent, ops))
}

func (s *State) haltOver(session, agent string, ops []string) *Halt {
	h := cmp.Or(s.Halt(events.Scope{}), s.Halt(events.Scope{Agent: agent}), s.Halt(events.Scope{Session: session}))
	for _, op := range ops {
		h = cmp.Or(h, s.Halt(events.Scope{Target: resource.TargetOf(op)}))
	}
	return h
}

func haltRefusal(h *Halt) *events.Failure {
	if h == nil {
		return nil
	}
	return refusal(CodeHalted, "halt", "%s; an operator can resume it",
		withReason(DescribeScope(h.Scope)+" is halted since "+h.Since.String(), h.Reason))
}

// DescribeScope names a halt's scope in a sentence.
func DescribeScope(s events.Scope) string {
	switch {
	case s.Agent != "":
		return "the agent " + s.Agent
	case s.Session != "":
		return "the session " + s.Session
	case s.Target != "":
		return "the target " + s.Target
	}
	return "the tenant"
}
