package rules

import (
	"maps"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
)

// haltsAgainMax bounds the further reasons that a halt keeps. Past it the latest takes the last place.
const haltsAgainMax = 8

// PlaceHalt stops new work in a scope.
type PlaceHalt struct {
	By     Principal
	Scope  events.Scope
	Reason string
}

func (c PlaceHalt) decide(m *Machine, _ events.Time) decision {
	if why := c.Check(m.State); why != nil {
		return rejected(c.By, "halt", why)
	}
	// An operator's further halt is recorded, so that a resume of the one before it does not lift it unseen.
	if h := m.Halt(c.Scope); h != nil && (c.By.Role == RoleAgent || h.lastPlacedBy(c.By.Actor(), c.Reason)) {
		return decision{}
	}
	return decision{actor: c.By.Actor(), bodies: []events.Body{&events.HaltPlaced{Scope: c.Scope, Reason: c.Reason}}}
}

// Check refuses a misspelt name, since a halt of nothing would look like a stop.
func (c PlaceHalt) Check(s *State) *events.Failure {
	current, scope := s.Current(), c.Scope
	_, isAgent := current.Agents[scope.Agent]
	switch {
	case c.By.Role == RoleAgent && scope != events.Scope{Session: c.By.Name} && scope != events.Scope{Agent: s.Session(c.By.Name).Opened.Agent}:
		return refusal(CodeForbidden, "role", "an agent may halt only itself")
	case scope.Agent != "" && s.planOnly(c.By.Session()) != nil:
		return refusal(CodeForbidden, "plan_only", "a session that may only plan can halt only itself")
	case scope.Session != "" && s.Session(scope.Session) == nil:
		return noSession(scope.Session)
	case scope.Agent != "" && !isAgent:
		return failure(CodeNotFound, "there is no agent %q%s", scope.Agent, userjson.Suggest(scope.Agent, slices.Sorted(maps.Keys(current.Agents))))
	case scope.Target != "" && current.Targets[scope.Target] == nil:
		return failure(CodeNotFound, "there is no target %q%s", scope.Target, userjson.Suggest(scope.Target, slices.Sorted(maps.Keys(current.Targets))))
	}
	return nil
}

// placeHalt keeps the reasons for which a scope is halted.
func (s *State) placeHalt(e events.Event, b *events.HaltPlaced) {
	h := Halt{Scope: b.Scope, Reason: b.Reason, By: e.Actor, Since: e.Time}
	if first := s.Halt(b.Scope); first != nil {
		h = *first
		h.Again = slices.Concat(h.Again[:min(len(h.Again), haltsAgainMax-1)], []string{haltedAgain(e.Actor, b.Reason)})
	}
	h.Position = e.Position
	s.haltsByScope()[b.Scope] = &h
	s.rows.Put(haltKey(b.Scope), &h)
}

func haltedAgain(actor, reason string) string {
	return withReason("halted again by "+ActorInWords(actor), reason)
}

func (h *Halt) lastPlacedBy(actor, reason string) bool {
	if n := len(h.Again); n > 0 {
		return h.Again[n-1] == haltedAgain(actor, reason)
	}
	return h.By == actor && h.Reason == reason
}

// A HaltEffect is what a halt does to an intent.
type HaltEffect int

// The effects.
const (
	HaltPasses HaltEffect = iota // it is not covered, or unwinds already
	HaltUnwinds
	HaltPauses
	HaltLeavesWaiting // for a person
)

// EffectOf says what a halt of a scope would do to a live intent.
func (s *State) EffectOf(scope events.Scope, in *Intent) HaltEffect {
	uses := func(op string) bool { return resource.TargetOf(op) == scope.Target }
	switch {
	case in.Session == "", scope.Agent != "" && scope.Agent != in.Agent, scope.Session != "" && scope.Session != in.Session,
		scope.Target != "" && !slices.ContainsFunc(s.opsAhead(in), uses):
		return HaltPasses
	case in.NeedsPerson():
		return HaltLeavesWaiting
	case s.pauses(in):
		return HaltPauses
	case in.Stop != nil, in.Phase == Compensating:
		return HaltPasses
	}
	return HaltUnwinds
}

// LiftHalt ends the halt of exactly one scope, if there is one.
type LiftHalt struct {
	By       Principal
	Scope    events.Scope
	Reason   string
	Position uint64 // of the halt that was seen; 0 for whichever is in force
}

func (c LiftHalt) decide(m *Machine, _ events.Time) decision {
	h := m.Halt(c.Scope)
	if h == nil {
		if why := (PlaceHalt{By: c.By, Scope: c.Scope}).Check(m.State); why != nil {
			return rejected(c.By, "resume", why)
		}
		return decision{}
	}
	if c.Position != 0 && c.Position != h.Position {
		inForce := withReason("halted by "+ActorInWords(h.By)+" since "+h.Since.String(), h.Reason)
		for _, again := range h.Again {
			inForce += "; " + again
		}
		return rejected(c.By, "resume", failure(CodeWrongState, "that is not the halt in force, so %s stays %s; look at the halts again, and decide on what you see",
			DescribeScope(c.Scope), inForce))
	}
	return decision{actor: c.By.Actor(), bodies: []events.Body{&events.HaltLifted{Scope: c.Scope, Reason: c.Reason}}}
}
