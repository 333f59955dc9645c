package rules

import (
	"cmp"
	"slices"

	"example.com/amends/events"
)

// What an undo does about a conflict.
const (
	OnConflictRefuse = "refuse"
	OnConflictKeep   = "keep"
	OnConflictForce  = "force"
)

// unwind moves an intent that runs inverses: one that is compensating, or an
// undo. Nothing here asks for authority, and only a halted target holds it up.
func (m *Machine) unwind(in *Intent, now events.Time) transition {
	at := in.At
	if now < in.UnwindAfter {
		return transition{until: in.UnwindAfter}
	}
	if at.Step < 1 || at.Step > in.Steps {
		return m.finish(in)
	}
	st := m.Step(in, at.Step)
	switch {
	case st.PlanError != nil && (in.Undo != nil || st.PlanError.Code == CodeIrreversible):
		return do(&events.StepKept{Step: at.Step, Why: *st.PlanError, Conflicts: st.Conflicts})
	case st.PlanError != nil:
		return do(&events.IntentStuck{Ref: at.Ref, Cause: *st.PlanError})
	case at.Inverse > len(st.Inverses):
		return do(&events.StepCompensated{Step: at.Step, Restored: m.restores(in, st)})
	case at.Stage == StageCheck:
		return m.atTarget(in, now, &events.StepReading{Ref: at.Ref, After: true})
	case in.Undo != nil && in.Cancelled() && !in.midStep(st):
		return do(&events.StepKept{Step: at.Step, Why: *in.Stop})
	}
	if kept := m.keptAbove(in, st); kept != nil {
		return do(kept)
	}
	if in.Wanted != nil {
		return m.lock(in, now, &events.LockGranted{})
	}
	if missing := m.missingLocks(in); missing != nil {
		return do(&events.LockRequested{Resources: missing})
	}
	if wait, must := m.waitToCall(in, st.takenBack(), now); must {
		return wait
	}
	if _, reads := m.counter(in); reads || m.guarded(in) || m.rereadsInverse(in) || m.currentCall(in).Attempts == 0 && hasReads(m.capability(in)) {
		return do(&events.StepReading{Ref: at.Ref})
	}
	return m.prepareInverse(in, ReadReport{}, now)
}

// midStep reports whether an inverse of the step that an intent is at has applied, or may have.
func (in *Intent) midStep(st *Step) bool {
	return in.Task == TaskCall || in.At.InDoubt || st.PartlyUnwound()
}

func (m *Machine) prepareInverse(in *Intent, r ReadReport, now events.Time) transition {
	if lapsed := m.keyLapsed(in, now); lapsed != nil {
		return do(lapsed)
	}
	prepared := m.attempt(in, r.Reading, now)
	prepared.Shares = m.inverseShares(in, r, now)
	return do(prepared)
}

// origin returns the step whose effect st's inverses take back, and its intent.
func (s *State) origin(in *Intent, st *Step) (*Intent, *Step) {
	if st.Undoes == nil {
		return in, st
	}
	return s.Find(*st.Undoes)
}

// comparable reports whether the effect that st's inverses take back can be
// read from its target, to compare with what was recorded.
func (s *State) comparable(in *Intent, st *Step) bool {
	from, origin := s.origin(in, st)
	return !slices.ContainsFunc(origin.Calls(), func(a CallState) bool {
		c := s.Capability(from, origin, a.Op)
		return c.Class != events.Reversible || !hasReads(c)
	})
}

func (in *Intent) forced() bool {
	return in.At.Force || in.Undo != nil && in.Undo.OnConflict == OnConflictForce
}

// guarded reports whether the target must be compared before the next attempt.
// While an attempt is in doubt a difference may be its own, and only for an
// inverse's last call is it on record what that difference would be.
func (s *State) guarded(in *Intent) bool {
	st := s.Step(in, in.At.Step)
	return (in.At.Inverse == st.Round+1 || s.left(in, st) != "") && (!in.At.InDoubt || in.At.Inverse == len(st.Inverses)) && !in.forced() && s.comparable(in, st)
}

// rereadsInverse reports whether a call that cannot be guarded so is held against its own prior state, as the repeat of a step's call is.
func (s *State) rereadsInverse(in *Intent) bool {
	st := s.Step(in, in.At.Step)
	return in.At.InDoubt && in.At.Inverse < len(st.Inverses) && !in.forced() && s.capability(in).Overwrites() && s.comparable(in, st)
}

// No one call of an inverse that has several reads all that they change, and between
// them the target is neither as the step found it nor as it left it. So what the step's
// own reads show is recorded after each, and the next call, or a redo, must find the same.

// left returns that record for the current call, if there is one.
func (s *State) left(in *Intent, st *Step) string {
	earlier := st.Inverses[:in.At.Inverse-1]
	if len(earlier) == 0 && st.Undoes != nil {
		_, origin := s.origin(in, st)
		earlier = origin.Inverses
	}
	if len(earlier) == 0 {
		return ""
	}
	return earlier[len(earlier)-1].Left
}

// recordsLeft reports whether it is made after the current call.
func (s *State) recordsLeft(in *Intent) bool {
	st := s.Step(in, in.At.Step)
	return in.At.Inverse > 0 && len(st.Inverses)-st.Round > 1 && (!in.forced() || in.At.Inverse == len(st.Inverses)) && s.comparable(in, st)
}

// Root returns the call of the step with which a chain of undos began.
func (s *State) Root(in *Intent, st *Step) CallRecord {
	for st.Undoes != nil && s.Err() == nil {
		in, st = s.Find(*st.Undoes)
	}
	return s.CallRecord(in, 0, st, st.Forward)
}

// readsBack reports whether the current call is an inverse after which the
// target must be as the step found it.
func (s *State) readsBack(in *Intent) bool {
	st := s.Step(in, in.At.Step)
	return in.At.Inverse > 0 && in.At.Inverse == len(st.Inverses) && !isLocal(s.capability(in)) && s.comparable(in, st)
}

// restores reports whether a completed inverse was seen to bring back the prior
// state. An operator's word for it is not that, nor is a counter-action, nor
// a forced restore of a row, which accepts whatever the row's triggers make of it.
func (s *State) restores(in *Intent, st *Step) bool {
	from, origin := s.origin(in, st)
	if in.forced() && slices.ContainsFunc(origin.Calls(), func(a CallState) bool {
		return s.Capability(from, origin, a.Op).Traits().ForceMayDiffer
	}) {
		return false
	}
	return !st.Vouched && st.Class != events.Compensable && s.comparable(in, st)
}

// obstructed is the transition of an inverse that cannot go on.
func (m *Machine) obstructed(in *Intent, why *events.Failure, conflicts []events.Conflict) events.Body {
	unlisted := max(0, len(conflicts)-ConflictsMax)
	conflicts = conflicts[:len(conflicts)-unlisted]
	if len(conflicts) > 0 && in.Undo != nil && in.Undo.OnConflict == OnConflictKeep && !m.Step(in, in.At.Step).PartlyUnwound() {
		return &events.StepKept{Step: in.At.Step, Why: *why, Conflicts: conflicts, Unlisted: unlisted}
	}
	return &events.IntentStuck{Ref: in.At.Ref, Cause: *atStep(in.At.Step, why), Conflicts: conflicts, Unlisted: unlisted}
}

// ConflictsMax is the most conflicts that one event or receipt lists.
const ConflictsMax = 100

// Conflicted says in one sentence why conflicts keep a step from being taken back.
func Conflicted(conflicts []events.Conflict) *events.Failure {
	first := conflicts[0]
	by := "from outside the ledger"
	if first.By != "" {
		by = "by intent " + first.By
	}
	return refusal(CodeConflict, "later-change", "%s%s", first.Resource,
		cmp.Or(prefixed(": ", first.Note), prefixed(" at ", first.Field)+" was changed later, "+by))
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
