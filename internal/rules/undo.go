package rules

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/resource"
	"example.com/amends/internal/tracing"
)

// OwnerOf returns whose keys and savepoints a principal uses.
func (s *State) OwnerOf(by Principal) Owner {
	if session := s.Session(by.Session()); session != nil {
		return session.Owner()
	}
	return Owner{}
}

// Session returns an agent's session, and "" for anyone else.
func (p Principal) Session() string {
	if p.Role == RoleAgent {
		return p.Name
	}
	return ""
}

// mayUndo says why a principal may not undo or make savepoints, or returns nil.
func (s *State) mayUndo(by Principal, now events.Time) *events.Failure {
	if by.Role != RoleAgent {
		return nil
	}
	if why := s.lapsed(by.Name, now); why != nil {
		return why
	}
	return s.Authority(by.Name).ForbidsUndo()
}

// CreateSavepoint names the present position.
type CreateSavepoint struct {
	By   Principal
	Name string
}

func (c CreateSavepoint) decide(m *Machine, now events.Time) decision {
	owner := m.OwnerOf(c.By)
	if why := cmp.Or(m.mayUndo(c.By, now), m.planOnly(c.By.Session())); why != nil {
		why.Code = CodeForbidden
		return rejected(c.By, "savepoint", why)
	}
	if old := m.Savepoint(owner, c.Name); old != nil {
		return rejected(c.By, "savepoint", failure(CodeExists, "the savepoint %q was made at %s, and a savepoint never moves; choose another name", c.Name, old.Time))
	}
	return decision{actor: c.By.Actor(), bodies: []events.Body{&events.SavepointCreated{Name: c.Name, Agent: owner.Agent, Requester: owner.Requester}}}
}

// ProposeUndo proposes an undo or a restore. The compensator plans its steps.
type ProposeUndo struct {
	Trace         tracing.Trace
	By            Principal
	ID, Key, Note string
	Undo          events.Undo
	// Futile says why there is nothing to plan. It yields to a repeated key,
	// since an undo that has run finds its own work done.
	Futile *events.Failure
}

func (c ProposeUndo) decide(m *Machine, now events.Time) decision {
	if d, repeated := m.repeat(c.By, "undo", m.OwnerOf(c.By), c.Key, c.fingerprint()); repeated {
		return d
	}
	d := decision{intent: c.ID, actor: c.By.Actor(), bodies: []events.Body{c.proposed(m.State)}}
	if why := cmp.Or(c.barred(m.State, now), m.planOnly(c.By.Session())); why != nil {
		d.bodies = append(d.bodies, &events.IntentRefused{Refusal: *why, Catalog: m.Tenant().Catalog})
		return d
	}
	if why := c.Futile; why != nil {
		return rejected(c.By, "undo", why)
	}
	if why := m.overloaded(false); why != nil && c.By.Role == RoleAgent {
		return rejected(c.By, "undo", why)
	}
	return d
}

func (c ProposeUndo) fingerprint() string {
	u := c.Undo
	return events.Digest(fmt.Appendf(nil, "undo %q %q %d %q %q", u.Intent, u.Session, u.Last, u.Savepoint, u.OnConflict))
}

func (c ProposeUndo) proposed(s *State) *events.IntentProposed {
	proposed := &events.IntentProposed{Session: c.By.Session(), Key: c.Key, Note: c.Note, Catalog: s.Tenant().Catalog, Undo: &c.Undo}
	proposed.Traceparent, proposed.Tracestate = c.Trace.Parent, c.Trace.State
	if c.Key != "" {
		proposed.Fingerprint = c.fingerprint()
	}
	return proposed
}

func (c ProposeUndo) barred(s *State, now events.Time) *events.Failure {
	if c.By.Role != RoleAgent {
		return nil
	}
	if c.Undo.OnConflict == OnConflictForce {
		return refusal(CodeAuthority, "force", "only an operator may force an undo; on_conflict may be refuse or keep")
	}
	return cmp.Or(s.mayUndo(c.By, now), s.halted(c.By.Name, s.OwnerOf(c.By).Agent, nil))
}

// RehearseUndo returns an undo as it would stand before anything runs, and
// changes nothing. steps are the first of its total steps.
func (s *State) RehearseUndo(c ProposeUndo, steps []events.UndoStep, total int, plan Plan, conflicts []events.Conflict, now events.Time) (*Snapshot, error) {
	bodies := []events.Body{c.proposed(s)}
	if why := c.barred(s, now); why != nil {
		return s.rehearse(c.ID, c.By, append(bodies, &events.IntentRefused{Refusal: *why}), nil, now)
	}
	bodies = append(bodies, &events.UndoPlanned{Steps: steps})
	previews := plan.Previews
	if plan.Previews = nil; len(conflicts) > 0 && plan.Refusal == nil {
		bodies = append(bodies, refusedByConflicts(s, conflicts))
	} else {
		bodies = append(bodies, s.verdict(c.By.Session(), plan, now)...)
	}
	snap, err := s.rehearse(c.ID, c.By, bodies, previews, now)
	if err == nil {
		snap.Steps = total
	}
	return snap, err
}

func refusedByConflicts(s *State, conflicts []events.Conflict) events.Body {
	why := Conflicted(conflicts)
	why.Message += "; nothing was changed. Undo the later change first, or set on_conflict to keep or force"
	return &events.IntentRefused{Refusal: *why, Catalog: s.Tenant().Catalog, Conflicts: conflicts[:min(len(conflicts), ConflictsMax)]}
}

// UndoSteps adds steps to an undo that is being planned.
type UndoSteps struct {
	Ticket
	Steps []events.UndoStep
}

func (r UndoSteps) decide(m *Machine, _ events.Time) decision {
	in := m.holder(r.Ticket, TaskPlanUndo)
	if in == nil {
		return decision{}
	}
	return decision{intent: in.ID, bodies: []events.Body{&events.UndoPlanned{Steps: r.Steps}}}
}

// An UndoReport completes an undo's plan. Plan.Steps is empty: they came in UndoSteps.
type UndoReport struct {
	Ticket
	Plan Plan
}

func (r UndoReport) decide(m *Machine, now events.Time) decision {
	in := m.holder(r.Ticket, TaskPlanUndo)
	if in == nil {
		return decision{}
	}
	r.Plan.Previews = nil
	if r.Plan.Refusal == nil && in.Undo.Savepoint != "" {
		r.Plan.Refusal = m.overlapping(in, r.Plan.Locks)
	}
	return decision{intent: in.ID, bodies: m.verdict(in.Session, r.Plan, now)}
}

// overlapping refuses a restore while a live intent could change what it restores.
func (m *Machine) overlapping(restore *Intent, locks []string) *events.Failure {
	live := m.agenda.where(func(in *Intent) bool { return in != restore && resource.AnyOverlap(in.Locks, locks) })
	if len(live) == 0 {
		return nil
	}
	return refusal(CodeConflict, "live-intent", "intent %s is %s on resources that this restore covers; restore when it has ended, or cancel it",
		live[0].ID, live[0].State())
}

// An UndoCheck is the compensator's last word on an undo, given under its locks.
type UndoCheck struct {
	Ticket
	Conflicts []events.Conflict
	Refusal   *events.Failure
}

func (r UndoCheck) decide(m *Machine, now events.Time) decision {
	in := m.holder(r.Ticket, TaskCheckUndo)
	if in == nil {
		return decision{}
	}
	d := decision{intent: in.ID, bodies: []events.Body{&events.UndoChecked{}}}
	if why := cmp.Or(r.Refusal, m.withdrawn(in, now), m.haltedFrom(in, 1)); why != nil {
		d.bodies = m.stop(in, why).bodies
	} else if len(r.Conflicts) > 0 {
		d.bodies = []events.Body{refusedByConflicts(m.State, slices.Clone(r.Conflicts))}
	} else if in.Approver != "" {
		for n := 1; n <= in.Steps; n++ {
			if mv, barred := m.outdated(in, n, now); barred {
				return decision{intent: in.ID, bodies: mv.bodies}
			}
		}
	}
	return d
}
