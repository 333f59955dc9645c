package compensator

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// A done is a step of an intent that has ended.
type done struct {
	in *rules.Intent
	st *rules.Step
	n  int
}

func find(v *projector.View, id events.StepID) done {
	in, st := v.Find(id)
	return done{in, st, id.Step}
}

func (d done) id() events.StepID { return events.StepID{Intent: d.in.ID, Step: d.n} }

// position orders the step among all writes, and identifies it.
func (d done) position() (position uint64) {
	for _, call := range d.st.Calls() {
		position = max(position, call.Position)
	}
	return position
}

func (d done) works(v *projector.View) []rules.CallRecord {
	var all []rules.CallRecord
	for _, call := range d.st.Calls() {
		all = append(all, v.CallRecord(d.in, d.n, d.st, call))
	}
	return all
}

// tip returns the last of the chain of undos that begins at d.
func (d done) tip(v *projector.View) done {
	for d.st.UndoneBy != nil && v.Err() == nil {
		d = find(v, *d.st.UndoneBy)
	}
	return d
}

// first returns the earliest step in d's chain, up to d, that is among the chosen.
func (d done) first(v *projector.View, chosen func(done) bool) done {
	first := d
	for d.st.Undoes != nil && v.Err() == nil {
		if d = find(v, *d.st.Undoes); chosen(d) {
			first = d
		}
	}
	return first
}

// firstAfter returns the earliest step in d's chain, up to d, that came after a position.
func (d done) firstAfter(v *projector.View, position uint64) done {
	return d.first(v, func(o done) bool { return o.position() > position })
}

// inForce reports whether d's effect is there once all up to later has happened.
func (d done) inForce(later done) bool { return (later.st.Depth-d.st.Depth)%2 == 0 }

// sharedWithOthers says why an undo by subject leaves a step, or returns nil. An intent is taken back whole or not at all.
func (d done) sharedWithOthers(v *projector.View, subject string) *events.Failure {
	if subject == "" {
		return nil
	}
	if root := d.first(v, func(done) bool { return true }); len(root.in.Subjects) > 1 {
		return problem("shared", "intent %s is about other people too; to take it back for all of them, undo it by its id", root.in.ID)
	}
	return nil
}

// leftSomething reports whether a step stands, or is not known not to.
func (d done) leftSomething() bool {
	return d.st.Stands() || d.st.Kept != nil && (d.st.Forward.State == rules.CallUnknown || d.st.PartlyUnwound())
}

// A selection is the intents that an undo takes back.
type selection struct {
	v     *projector.View
	ids   []string // those that it names, the latest first; else all that match:
	match projector.Filter
	after uint64

	byAgents bool // it leaves out operators' undos, which it would otherwise redo
}

func problem(code, format string, args ...any) *events.Failure {
	return &events.Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

// choose resolves an undo's request. An agent chooses only among its owner's intents.
func choose(v *projector.View, owner rules.Owner, u events.Undo) (selection, error) {
	s := selection{v: v, match: projector.Filter{Agent: owner.Agent, Requester: owner.Requester}}
	own := func(o rules.Owner) bool { return owner == rules.Owner{} || o == owner }
	switch {
	case u.Intent != "":
		in := v.Intent(u.Intent)
		if in == nil || !own(in.Owner) {
			return s, rules.NoIntent(u.Intent)
		}
		s.ids = []string{in.ID}
		return s, undoable(in)
	case u.Session != "":
		if session := v.Session(u.Session); session == nil || !own(session.Owner()) {
			return s, problem(rules.CodeNotFound, "there is no session %q that you may undo; the log gives each intent's session", u.Session)
		}
		s.match.Session = u.Session
		for _, in := range v.Live() {
			if in.Session == u.Session && in.Undo == nil {
				return s, undoable(in)
			}
		}
	case u.Savepoint != "":
		savepoint := v.Savepoint(owner, u.Savepoint)
		if savepoint == nil {
			return s, noSavepoint(v, owner, u.Savepoint)
		}
		s.after = savepoint.Position
	case u.Last == 0:
		if owner.Requester != "" && u.Requester != "" && u.Requester != owner.Requester {
			return s, nothingLeft(v, u)
		}
		s.match.Subject, s.match.Requester, s.match.Since, s.match.Until = u.Subject, cmp.Or(owner.Requester, u.Requester), u.Since, u.Until
		s.byAgents = true
		for _, in := range v.Live() {
			if u.Subject != "" && in.Undo == nil && own(in.Owner) && s.match.Includes(in.ProposedAt) && v.Concerns(in.ID, u.Subject) {
				return s, undoable(in)
			}
		}
	default:
		return s, s.takeLast(u.Last)
	}
	return s, nil
}

func undoable(in *rules.Intent) error {
	switch {
	case !in.Final():
		return problem(rules.CodeWrongState, "intent %s is %s, and only what has ended can be undone; wait for it, or cancel it", in.ID, in.State())
	case in.Phase != rules.Committed && in.Phase != rules.Partial:
		return problem(rules.CodeWrongState, "intent %s ended %s, and left nothing to undo", in.ID, in.State())
	}
	return nil
}

func noSavepoint(v *projector.View, owner rules.Owner, name string) error {
	why := problem(rules.CodeNotFound, "you have no savepoint %q; `amends savepoints` lists them", name)
	if owner != (rules.Owner{}) {
		return why
	}
	return cmp.Or[error](v.Savepoints(func(s *rules.Savepoint) bool {
		if s.Name == name {
			why.Message = fmt.Sprintf("the savepoint %q is that of the agent %s for %s, and restores only their intents; "+
				"restore it from one of their sessions, or undo their intents by session", name, s.Agent, s.Requester)
		}
		return s.Name != name
	}), why)
}

// takeLast picks the latest committed intents, leaving out undos, what is undone, and what changed nothing.
func (s *selection) takeLast(count int) error {
	err := s.v.InForce(s.match.Agent, s.match.Requester, func(in *rules.Intent) bool {
		if s.stands(in) {
			s.ids = append(s.ids, in.ID)
		}
		return len(s.ids) < count
	})
	if err == nil && len(s.ids) == 0 {
		return problem(rules.CodeWrongState, "there is no committed intent left to undo")
	}
	return err
}

// stands reports whether an intent has a change in force: one that is redone, if an undo has been through it.
func (s *selection) stands(in *rules.Intent) bool {
	for n := 1; n <= in.Steps; n++ {
		d := done{in, s.v.Step(in, n), n}
		if tip := d.tip(s.v); d.leftSomething() && (len(in.UndoneBy) == 0 || d.st.UndoneBy != nil) && d.inForce(tip) && !tip.changedNothing(s.v) {
			return true
		}
	}
	return false
}

func (s *selection) has(d done) bool {
	if s.ids != nil {
		return slices.Contains(s.ids, d.in.ID)
	}
	is := func(want, got string) bool { return want == "" || want == got }
	return d.in.Final() && d.in.Last > s.after && (!s.byAgents || d.in.Session != "") &&
		s.match.Includes(d.in.ProposedAt) && (s.match.Subject == "" || s.v.Concerns(d.in.ID, s.match.Subject)) &&
		is(s.match.Session, d.in.Session) && is(s.match.Agent, d.in.Agent) && is(s.match.Requester, d.in.Requester)
}

// steps visits what has to be taken back, newest first, so that things are as
// if the chosen intents had never run.
//
// A step that was undone and redone is taken back by way of the redo, whose
// result is the one that the target now knows. A step and its undo cancel out.
func (s *selection) steps(visit func(done) bool) error {
	redos, err := s.redos()
	if err != nil {
		return err
	}
	more := true
	visitRedos := func(endedAfter uint64) {
		for ; more && len(redos) > 0 && redos[0].ended >= endedAfter; redos = redos[1:] {
			more = visit(find(s.v, redos[0].StepID))
		}
	}
	err = s.intents(func(in *rules.Intent) bool {
		visitRedos(in.Last)
		for n := range s.v.Backward(in) {
			if !more {
				break
			}
			if tip, ok := s.resolve(done{in, s.v.Step(in, n), n}); ok && tip.in.ID == in.ID {
				more = visit(tip)
			}
		}
		return more
	})
	if err == nil {
		visitRedos(0)
	}
	return err
}

// A redo is a step of an intent that is not chosen, through which a chosen one is taken back.
type redo struct {
	events.StepID
	ended uint64
}

// redos returns them all, newest first. Each takes its turn by when it ran, since it left what it found then.
func (s *selection) redos() (all []redo, unfinished error) {
	err := s.intents(func(in *rules.Intent) bool {
		for n := 1; len(in.UndoneBy) > 0 && n <= in.Steps && unfinished == nil; n++ {
			switch tip, ok := s.resolve(done{in, s.v.Step(in, n), n}); {
			case !ok || tip.in.ID == in.ID:
			case !tip.in.Final(): // a redo that is under way has more to bring back, which this plan would miss
				unfinished = undoable(tip.in)
			default:
				all = append(all, redo{tip.id(), tip.in.Last})
			}
		}
		return unfinished == nil
	})
	slices.SortFunc(all, func(a, b redo) int { return cmp.Or(cmp.Compare(b.ended, a.ended), cmp.Compare(b.Step, a.Step)) })
	return all, cmp.Or(err, unfinished)
}

// intents visits the chosen ones, the latest to end first.
func (s *selection) intents(visit func(*rules.Intent) bool) error {
	each := func(in *rules.Intent) bool { return (s.byAgents && in.Session == "" || visit(in)) && s.v.Err() == nil }
	if s.ids == nil {
		return s.v.Standing(s.match, s.after, each)
	}
	for _, id := range s.ids {
		if !each(s.v.Intent(id)) {
			break
		}
	}
	return nil
}

// resolve returns the step to take back on account of d. Each chain gives at
// most one, at the last of its chosen steps.
func (s *selection) resolve(d done) (tip done, ok bool) {
	if !d.leftSomething() {
		return d, false
	}
	for tip = d; tip.st.UndoneBy != nil && s.v.Err() == nil; {
		if tip = find(s.v, *tip.st.UndoneBy); s.has(tip) {
			return d, false
		}
	}
	// An undo that got half-way leaves the chain in neither state, which has to be said.
	return tip, d.first(s.v, s.has).inForce(tip) || !tip.st.Stands()
}

// CheckSelection says why an undo would have nothing to work on, or returns nil.
func CheckSelection(v *projector.View, owner rules.Owner, u events.Undo) error {
	s, err := choose(v, owner, u)
	if err != nil || u.Savepoint != "" {
		return err
	}
	found := false
	if err := s.steps(func(done) bool { found = true; return false }); err != nil || found {
		return err
	}
	return nothingLeft(v, u)
}

func nothingLeft(v *projector.View, u events.Undo) *events.Failure {
	switch in := v.Intent(u.Intent); {
	case in == nil && u.Session == "" && u.Last == 0:
		return problem(rules.CodeWrongState, "no intent that matches has left anything to undo; the log, with the same filters, shows what there is")
	case in == nil:
		return problem(rules.CodeWrongState, "nothing is left to undo: it changed nothing, or is undone already")
	case len(in.UndoneBy) == 0:
		return problem(rules.CodeWrongState, "intent %s changed nothing, so there is nothing to undo", in.ID)
	default:
		return problem(rules.CodeAlreadyUndone, "intent %s is already undone, by %s; undo that to bring it back", in.ID, in.UndoneBy[len(in.UndoneBy)-1])
	}
}
