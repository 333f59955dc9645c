package rules

import (
	"cmp"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// RefOf returns the call that an event is about, if that is a step which its intent has already.
func RefOf(body events.Body) (events.Ref, bool) {
	switch b := body.(type) {
	case *events.StepDelayed:
		return events.Ref{Step: b.Step}, true
	case *events.StepReading:
		return b.Ref, true
	case *events.StepPrepared:
		return b.Ref, true
	case *events.StepDeferred:
		return b.Ref, true
	case *events.StepStaged:
		return b.Ref, true
	case *events.StepApplied:
		return b.Ref, true
	case *events.StepChecked:
		return b.Ref, true
	case *events.StepFailed:
		return b.Ref, true
	case *events.StepStalled:
		return b.Ref, true
	case *events.StepExtended:
		return b.Ref, true
	case *events.StepRenewed:
		return b.Ref, true
	case *events.StepSkipped:
		return events.Ref{Step: b.Step}, true
	case *events.StepRefused:
		return events.Ref{Step: b.Step}, true
	case *events.StepHeld:
		return events.Ref{Step: b.Step}, true
	case *events.StepUnknown:
		return b.Ref, true
	case *events.StepReconciling:
		return b.Ref, true
	case *events.StepReconciled:
		return b.Ref, true
	case *events.InversePlanned:
		return events.Ref{Step: b.Step}, true
	case *events.StepCompensated:
		return events.Ref{Step: b.Step}, true
	case *events.StepKept:
		return events.Ref{Step: b.Step}, true
	}
	return events.Ref{}, false
}

// promptReadMax is how long the read after a call may be held up, as by a halt, before it counts as late.
const promptReadMax = time.Second

func (s *State) applyToStep(e events.Event, in *Intent, st *Step) {
	switch b := e.Body.(type) { // these may be about any step, and end no task
	case *events.StepRefused:
		s.applyRefused(in, st, b)
		return
	case *events.StepExtended:
		applyExtended(in, b)
		return
	}
	at := &in.At
	if in.AwaitsProcess() {
		at.Stalled, at.Why = false, nil
	}
	in.Task = ""
	switch b := e.Body.(type) {
	case *events.StepHeld:
		s.applyHeld(in, st, b)
	case *events.StepDelayed:
		at.Delayed, at.NotBefore = true, b.Until
	case *events.StepReading:
		at.Late = at.Late || b.After && (in.Epoch != s.Tenant().Epoch || e.Time > st.CallState(b.Inverse).AppliedAt.Add(promptReadMax))
		if s.assign(in, TaskRead, e); b.After {
			in.Task = TaskCheck
		}
	case *events.StepPrepared:
		s.prepared(e, in, st, b)
	case *events.StepDeferred:
		at.NotBefore, at.Since = b.Until, cmp.Or(at.Since, e.Time)
		if b.Error.Code != target.CodeNoProcess {
			at.Tries++
		}
		at.Late = at.Stage == StageCheck
		if a := st.CallState(b.Inverse); at.Stage != StageCheck {
			a.Error = &b.Error
		}
	case *events.StepStaged:
		st.CallState(b.Inverse).Staged, in.Task = b, TaskCall // the attempt is still open
	case *events.StepApplied:
		s.applied(e, in, st, b)
	case *events.StepChecked:
		s.checked(in, st, b)
	case *events.StepFailed:
		s.failed(e, in, st, b)
	case *events.StepStalled:
		at.Stalled, at.Why, in.Asked = true, b.Why, e.Position
	case *events.StepRenewed:
		a := st.CallState(b.Inverse)
		s.release(st.Shares) // their amounts may depend on the prior state
		st.Shares = nil
		in.At = Progress{Ref: b.Ref, Force: at.Force, Delayed: a.Attempts > 0}
		if b.Ref == (events.Ref{Step: 1}) && a.State == CallPrepared && in.At.Delayed && !in.Opened() {
			in.Began = false // its only attempts were rolled back
		}
		*a = CallState{Op: a.Op, Args: a.Args, Resources: a.Resources, Renewals: a.Renewals + 1}
	case *events.StepSkipped:
		s.release(st.Shares)
		st.Shares, st.Skipped, in.Cause, in.Wanted = nil, &b.Why, nil, nil
		if !b.Harmless {
			in.Skipped++
		}
		s.nextCall(in)
	case *events.StepUnknown:
		a := st.CallState(b.Inverse)
		a.State, a.Error = CallUnknown, &b.Error
		at.Stage, at.InDoubt, at.NotBefore, at.Ordered = StageSettle, true, b.Until, false
		if b.Settled != 0 {
			at.Settled = max(at.Settled, b.Settled)
			if at.Unanswered++; b.Error.Code != target.CodeThrew {
				at.Silent = a.Attempts
			}
		}
		if b.Accepted {
			at.AcceptedAt, at.Reply = cmp.Or(at.AcceptedAt, e.Time), b.Reply
		}
	case *events.StepReconciling:
		s.assign(in, TaskSettle, e)
	case *events.StepReconciled:
		if reconciled(e, at, st.CallState(b.Inverse), b); b.Finding == events.FoundPerson {
			in.Asked = e.Position
		}
	case *events.InversePlanned:
		st.PlanError = b.Error
		for _, call := range b.Calls {
			st.Inverses = append(st.Inverses, CallState{Op: call.Op, Args: call.Args})
		}
	case *events.StepCompensated:
		st.CompensatedAt, st.Restored = e.Time, b.Restored
		in.Unwound++
		if st.Undoes != nil {
			s.claim(in, b.Step, st)
			in.Changed++
		} else if !st.Forward.Unchanged {
			in.Changed--
		}
		s.moveOn(in)
	case *events.StepKept:
		s.kept(e, in, st, b)
	}
}

func (s *State) prepared(e events.Event, in *Intent, st *Step, b *events.StepPrepared) {
	a := st.CallState(b.Inverse)
	if b.Attempt == 1 {
		a.Key, a.Now, a.Before = b.Key, e.Time, b.Before
		if !b.Args.IsZero() {
			a.Args = b.Args
		}
		if b.Inverse > 0 {
			a.Resources = slices.Concat(st.Resources, st.Forward.Resources)
		} else if b.Resources != nil {
			a.Resources = b.Resources
		}
		st.Class, st.CannotUndo, st.Unseen = cmp.Or(b.Class, st.Class), cmp.Or(b.CannotUndo, st.CannotUndo), b.Unseen
	}
	s.hold(b.Shares)
	st.Shares = slices.Concat(st.Shares, b.Shares)
	if a.Attempts = b.Attempt; !in.At.InDoubt {
		a.State = CallPrepared
	}
	in.At.Stage, in.At.Deadline, in.Began = StageResend, b.Deadline, true
	in.At.Sends++
	s.assign(in, TaskCall, e)
}

func (s *State) applied(e events.Event, in *Intent, st *Step, b *events.StepApplied) {
	a := st.CallState(b.Inverse)
	if in.conditions[a.Key].attempt > 0 {
		delete(in.conditions, a.Key)
	}
	delete(in.readings, b.Step)
	a.State, a.Error, a.AppliedAt, a.Position = CallApplied, nil, e.Time, e.Position
	a.Result, a.After, a.Changes, a.Unchanged, a.Staged = b.Result, b.After, b.Changes, b.Unchanged, nil
	if b.Inverse > 0 && a.Attempts == 0 { // done by hand, and part of its resources' history all the same
		a.Resources = slices.Concat(st.Resources, st.Forward.Resources)
	}
	a.Resources = slices.Concat(a.Resources, b.Resources)
	reads := b.Inverse == 0 && st.Class == events.Read
	in.gain(in.lacks(b.Resources, reads), reads)
	s.writeRecords(in, b.Changes)
	s.spend(st.Shares, e.Time)
	if st.Shares = nil; b.Inverse == 0 {
		if !a.Unchanged {
			in.Changed++
		}
		if in.NoReturn == 0 && st.Class == events.Irreversible && !a.Unchanged && !b.NoPivot {
			in.NoReturn = b.Step
		}
	}
	s.leaveDoubt(e, in, st)
	if b.Unchecked {
		in.At = Progress{Ref: b.Ref, Stage: StageCheck, Force: in.At.Force, Late: in.At.InDoubt}
	} else {
		s.nextCall(in)
	}
}

func (s *State) checked(in *Intent, st *Step, b *events.StepChecked) {
	a := st.CallState(b.Inverse)
	delete(in.conditions, a.Key)
	if a.Error = b.Error; !b.After.IsZero() {
		a.After = b.After
	}
	if a.Left = b.Left; b.Changes != nil {
		a.Changes = b.Changes
	}
	switch {
	case b.Error == nil:
		s.nextCall(in)
	case b.Inverse == 0:
		in.Cause = atStep(b.Step, b.Error)
	}
}

func (s *State) failed(e events.Event, in *Intent, st *Step, b *events.StepFailed) {
	a := st.CallState(b.Inverse)
	a.State, a.Error = CallFailed, &b.Error
	s.leaveDoubt(e, in, st)
	in.At = Progress{Ref: b.Ref, Force: in.At.Force}
	if a.Attempts > 0 {
		in.At.Stage = StageResend
	}
	s.release(st.Shares)
	if st.Shares = nil; b.Inverse == 0 {
		in.Cause = atStep(b.Step, &b.Error)
	}
}

func reconciled(e events.Event, at *Progress, a *CallState, b *events.StepReconciled) {
	at.NotBefore = b.Until
	switch b.Finding {
	case events.FoundApplied:
		if b.ByKey && at.Unanswered == 1 {
			at.Settled = 0 // the one attempt that could still land has landed
		}
	case events.FoundAbsent:
		if b.ByKey {
			a.Staged = nil
		}
		at.Stage, at.InDoubt, at.Unanswered, at.Settled, at.Looks = StageResend, false, 0, 0, 0
		at.AcceptedAt, at.Reply, a.State = 0, events.Payload{}, CallPrepared
	case events.FoundUndecided:
		at.Looks++
	case events.FoundResend:
		at.Stage, at.Ordered = StageResend, e.Actor != self
	case events.FoundPerson:
		at.Person, at.Why = true, b.Why
	}
}

func (s *State) kept(e events.Event, in *Intent, st *Step, b *events.StepKept) {
	st.Kept, in.Stuck = &b.Why, nil
	in.Kept++
	s.noteKept(in, st, b)
	in.UnwindAfter = max(in.UnwindAfter, in.At.Settled)
	s.leaveDoubt(e, in, st)
	if in.At.Inverse == 0 || in.At.InDoubt {
		s.spend(st.Shares, e.Time) // an operator gave up on an unknown outcome, which may have applied
	} else {
		s.release(st.Shares)
	}
	if st.Shares = nil; in.At.Inverse == 0 {
		in.Cause, in.At = atStep(b.Step, &b.Why), Progress{Ref: in.At.Ref}
		return
	}
	if st.Undoes != nil && st.PartlyUnwound() {
		s.claim(in, b.Step, st)
	}
	s.moveOn(in)
}

// leaveDoubt provides for attempts that were never answered, when the call is
// left behind: they may land later still.
func (s *State) leaveDoubt(e events.Event, in *Intent, st *Step) {
	until := in.At.Settled
	if until <= e.Time {
		return
	}
	if in.At.Inverse == 0 {
		in.UnwindAfter = max(in.UnwindAfter, until)
	}
	// A call that sets state is safe to repeat only while nothing else has set it since.
	// One whose prior state made it irreversible still sets state.
	if a := st.CallState(in.At.Inverse); st.Class == events.Reversible || st.Class == events.Irreversible && !a.Before.IsZero() {
		s.addFence(Fence{Resources: fenceAround(a), Until: until}, e.Time)
	}
}

// fenceAround names what a call changes: failing all else, its whole target.
func fenceAround(a *CallState) []string {
	if len(a.Resources) > 0 {
		return a.Resources
	}
	return []string{resource.TargetOf(a.Op)}
}

// nextCall moves past a call that is complete.
func (s *State) nextCall(in *Intent) {
	if at := in.At; at.Inverse == 0 {
		in.At = Progress{Ref: events.Ref{Step: s.after(in, at.Step)}}
		in.takeUp()
	} else {
		in.At = Progress{Ref: events.Ref{Step: at.Step, Inverse: at.Inverse + 1}, Force: at.Force}
	}
}

// moveOn moves past a step that is taken back or kept. An undo's steps are
// already listed newest first, so it moves up where an unwinding moves down.
func (s *State) moveOn(in *Intent) {
	if in.Undo != nil {
		in.At = Progress{Ref: events.Ref{Step: in.At.Step + 1, Inverse: 1}}
	} else {
		s.seekBack(in, in.At.Step)
	}
}

// seekBack moves to the newest step before step n that has to be taken back, or to step 0.
func (s *State) seekBack(in *Intent, n int) {
	for n = s.before(in, n); n > 0 && !s.Step(in, n).needsInverse(); {
		n = s.before(in, n)
	}
	if in.At = (Progress{}); n > 0 {
		in.At.Ref = events.Ref{Step: n, Inverse: 1}
	}
}

func (st *Step) needsInverse() bool {
	return st.Forward.State == CallApplied && st.Class != events.Read
}

func (s *State) addUndoSteps(in *Intent, steps []events.UndoStep) {
	for _, planned := range steps {
		from, origin := s.Find(planned.Undoes)
		st := &Step{
			Class: origin.Class, Undoes: &planned.Undoes, Depth: origin.Depth + 1, Resources: planned.Resources,
			Catalog: cmp.Or(origin.Catalog, from.Catalog), Session: cmp.Or(origin.Session, from.Session),
			PlanError: planned.Kept, Conflicts: planned.Conflicts,
		}
		for _, call := range planned.Calls {
			st.Inverses = append(st.Inverses, CallState{Op: call.Op, Args: call.Args})
		}
		in.UnwindAfter = max(in.UnwindAfter, from.UnwindAfter)
		s.attributeNew(in, st, origin.Subjects, origin.SealedBy)
		s.addStep(in, st)
	}
}
