package rules

import (
	"cmp"

	"example.com/amends/events"
	"example.com/amends/internal/authority"
)

// withdrawn says why an intent has lost the authority for its steps still to
// come, or returns nil. An operator's undo needs none.
func (m *Machine) withdrawn(in *Intent, now events.Time) *events.Failure {
	if in.Session == "" {
		return nil
	}
	if why := m.lapsed(in.Session, now); why != nil || in.Catalog == m.Tenant().Catalog {
		return why
	}
	a := m.Authority(in.Session)
	if in.Undo != nil {
		return cmp.Or(a.ForbidsUndo(), refusal(CodeAuthority, "catalog", "the policy changed while this undo waited; send it again"))
	}
	for n := max(in.At.Step, 1); n <= in.Steps; n++ {
		if why := m.stepWithdrawn(a, in, n); why != nil {
			return why
		}
	}
	return nil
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

// haltedFrom returns the halt that covers an intent or any step from n on, or nil.
// An operator's undo runs during a halt, and waits only for a halted target.
func (m *Machine) haltedFrom(in *Intent, n int) *events.Failure {
	if in.Session == "" || len(m.haltsByScope()) == 0 {
		return nil
	}
	var ops []string
	for ; in.Undo == nil && n <= in.Steps; n++ {
		ops = append(ops, m.Step(in, n).Forward.Op)
	}
	return m.halted(in.Session, in.Agent, ops)
}

// TargetHalted returns the halt that keeps a new intent from an op's target, or nil.
func (s *State) TargetHalted(op string) *events.Failure {
	return haltRefusal(s.Halt(events.Scope{Target: targetOf(op)}))
}

func (s *State) halted(session, agent string, ops []string) *events.Failure {
	h := cmp.Or(s.Halt(events.Scope{}), s.Halt(events.Scope{Agent: agent}), s.Halt(events.Scope{Session: session}))
	for _, op := range ops {
		h = cmp.Or(h, s.Halt(events.Scope{Target: targetOf(op)}))
	}
	return haltRefusal(h)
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
