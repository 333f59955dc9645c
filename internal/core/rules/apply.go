package rules

import (
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/resource"
)

// Apply adds an event to the state. It evaluates no expression and opens no
// payload, so a replay gives the same rows under any later release.
func (s *State) Apply(e events.Event) error {
	if e.Intent == "" {
		s.applyToTenant(e)
		return s.Err()
	}
	in := s.live[e.Intent]
	if proposed, ok := e.Body.(*events.IntentProposed); ok && in == nil {
		in = s.propose(e, proposed) // ids are never reused, so the rows are not searched for it
	} else if in = s.Intent(e.Intent); in == nil || in.Final() {
		s.fail(fmt.Errorf("event %d (%s) is of intent %s, which is not live", e.Position, e.Body.Kind(), e.Intent))
		return s.Err()
	} else if added, ok := e.Body.(*events.StepAdded); ok {
		s.applyAdded(e, in, added)
	} else if attributed, ok := e.Body.(*events.StepAttributed); ok {
		s.applyAttributed(in, attributed)
	} else if ref, ofStep := RefOf(e.Body); ofStep {
		st := s.Step(in, ref.Step)
		in.applyAt(ref.Step, e.Body, func() { s.applyToStep(e, in, st) })
		st.Log = remember(st.Log, e)
		s.rows.Put(stepKey(in.ID, ref.Step), st)
	} else {
		s.applyToIntent(e, in)
		in.Log = remember(in.Log, e)
	}
	if in.Last = e.Position; in.AtRest() {
		in.steps = nil // it may wait long, among thousands
	}
	s.rows.Put(IntentPrefix+in.ID, in)
	return s.Err()
}

func (s *State) applyToTenant(e events.Event) {
	t := s.Tenant()
	switch b := e.Body.(type) {
	case *events.LedgerCreated:
		if b.Format != events.Format {
			s.fail(fmt.Errorf("the ledger has format %d, %w", b.Format, events.ErrTooNew))
		}
		t.Ledger, t.Name = b.Ledger, b.Tenant
		s.rows.Put(tenantKey, t)
	case *events.EpochStarted:
		t.Epoch, t.Shared = b.Epoch, b.Shared
		if s.rows.Put(tenantKey, t); b.Restored {
			s.markRestored()
		}
	case *events.CatalogLoaded:
		t.Catalog = b.Version
		s.rows.Put(tenantKey, t)
		s.rows.Put(catalogPrefix+b.Version, b)
	case *events.TokenCreated:
		p := &Principal{Role: b.Role, Name: b.Name, TokenHash: b.TokenHash, Position: e.Position, Since: e.Time, By: e.Actor, Delegated: b.Delegated}
		s.rows.Put(principalPrefix+p.Name, p)
		s.rows.Put(tokenPrefix+p.TokenHash, p)
	case *events.TokenRevoked:
		if p := s.Principal(b.Name); p != nil {
			s.rows.Put(principalPrefix+p.Name, nil)
			s.dropToken(p.TokenHash)
		}
		s.signOut(b.Name)
	case *events.PersonSignedIn:
		s.signedIn(e, b)
	case *events.SessionOpened:
		s.rows.Put(SessionPrefix+b.Session, &Session{Opened: *b, Host: e.Actor, OpenedAt: e.Time})
		s.rows.Put(tokenPrefix+b.TokenHash, &Principal{Role: RoleAgent, Name: b.Session})
		s.attributeSession(b)
	case *events.SubjectErased:
		s.applySubjectErased(e, b)
	case *events.SessionClosed:
		if session := s.Session(b.Session); session != nil {
			session.Closed = e.Time
			s.rows.Put(SessionPrefix+b.Session, session)
			s.dropToken(session.Opened.TokenHash)
		}
	case *events.SessionErased:
		if session := s.Session(b.Session); session != nil {
			session.Erased = e.Time
			s.rows.Put(SessionPrefix+b.Session, session)
		}
	case *events.HaltPlaced:
		s.placeHalt(e, b)
	case *events.TripwireCounted:
		s.countRun(e, b)
	case *events.HaltLifted:
		delete(s.haltsByScope(), b.Scope)
		s.rows.Put(haltKey(b.Scope), nil)
		t.ResumedAt = e.Time
		s.rows.Put(tenantKey, t)
	case *events.AttentionRaised:
		s.applyRaised(e, b)
	case *events.AttentionDismissed:
		s.dismissed(e, b)
	case *events.SavepointCreated:
		owner := Owner{b.Agent, b.Requester}
		s.rows.Put(owner.key(SavepointPrefix, b.Name), &Savepoint{Owner: owner, Name: b.Name, Position: e.Position, Time: e.Time, By: e.Actor})
	}
}

func (s *State) propose(e events.Event, b *events.IntentProposed) *Intent {
	in := &Intent{
		ID: e.Intent, Key: b.Key, Note: b.Note, Session: b.Session, Actor: e.Actor, Catalog: b.Catalog, Undo: b.Undo,
		Phase: Proposed, Position: e.Position, ProposedAt: e.Time, Log: remember(nil, e), Traceparent: b.Traceparent, Tracestate: b.Tracestate,
	}
	if session := s.Session(b.Session); session != nil {
		in.Owner = session.Owner()
	}
	s.attributeIntent(in, b.SealedBy)
	for _, step := range b.Steps {
		st := newStep(step)
		s.attributeNew(in, st, step.Subjects, step.SealedBy)
		s.addStep(in, st)
		in.gain(step.Resources, step.Class == events.Read)
	}
	if b.Undo != nil {
		s.assign(in, TaskPlanUndo, e)
	}
	if b.Key != "" {
		s.rows.Put(in.key(keyUsePrefix, b.Key), &keyUse{Intent: in.ID, Fingerprint: b.Fingerprint})
	}
	s.live[in.ID] = in
	s.rows.Put(livePrefix+in.ID, &liveMark{})
	return in
}

func newStep(step events.Step) *Step {
	return &Step{
		Name: step.Name, Class: step.Class, Bind: step.Bind, Optional: step.Optional, CannotUndo: step.CannotUndo,
		Forward: CallState{Op: step.Op, Args: step.Args, Resources: step.Resources},
	}
}

func (s *State) addStep(in *Intent, st *Step) {
	in.Steps++
	in.cache(in.Steps, st)
	s.rows.Put(stepKey(in.ID, in.Steps), st)
}

// changeStep edits a step other than the one that the event is about.
func (s *State) changeStep(in *Intent, n int, change func(*Step)) {
	st := s.Step(in, n)
	change(st)
	s.rows.Put(stepKey(in.ID, n), st)
}

// assign gives a consumer its task. Only a report that quotes this position counts.
func (s *State) assign(in *Intent, task Task, e events.Event) {
	in.Task, in.TaskPosition, in.Epoch = task, e.Position, s.Tenant().Epoch
}

func (s *State) applyToIntent(e events.Event, in *Intent) {
	switch b := e.Body.(type) {
	case *events.UndoPlanned:
		s.addUndoSteps(in, b.Steps)
	case *events.UndoRevised:
		s.reviseUndo(in, b)
	case *events.UndoSummarized:
		summarizeUndo(in, b)
	case *events.IntentAuthorized:
		s.authorize(e, in, b)
	case *events.ApprovalRequested:
		s.ask(e, in, b)
	case *events.ApprovalVoted:
		in.Votes = append(in.Votes, Vote{Voter: b.Voter, PlanHash: b.PlanHash, At: e.Time})
	case *events.ApprovalGranted:
		in.noteGranted(e)
		s.approve(e, in)
	case *events.ApprovalDenied, *events.ApprovalExpired:
		in.Approval = nil
	case *events.IntentStarted:
		in.Phase, in.At = Running, Progress{Ref: events.Ref{Step: 1}}
		if in.Undo != nil {
			in.Phase, in.At = Checking, Progress{}
			s.assign(in, TaskCheckUndo, e)
		}
	case *events.IntentOpened:
		s.applyOpened(e, in, b)
	case *events.IntentTakenOver:
		in.Open.Run = b.Run
	case *events.IntentCommitting:
		in.Open.Committing = true
	case *events.IntentReleased:
		s.applyReleased(in)
	case *events.IntentSettling:
		s.applySettling(in, b)
	case *events.IntentReading:
		s.assign(in, TaskReadAhead, e)
	case *events.IntentJudged:
		in.ReadAhead, in.Task, in.At = false, "", Progress{Ref: in.At.Ref}
	case *events.UndoChecked:
		in.Phase, in.Task, in.At = Running, "", Progress{Ref: events.Ref{Step: 1, Inverse: 1}}
		s.spend(in.Shares, e.Time)
		in.Shares = nil
	case *events.LockRequested:
		in.Wanted, in.WantsShared, in.QueuedAt, in.Task = b.Resources, b.Shared, e.Time, ""
	case *events.LockGranted:
		if in.gain(b.Resources, b.Shared); b.Resources == nil {
			in.gain(in.Wanted, in.WantsShared)
			in.Wanted = nil
		}
	case *events.LockReleased:
		in.Locks, in.Shared, in.Released = without(in.Locks, b.Resources), without(in.Shared, b.Resources), true
		if b.Left != nil {
			in.Locks, in.Shared = b.Left.Locks, b.Left.Shared
		}
	case *events.IntentResumed:
		in.At.Late = in.Task == TaskCheck
		s.assign(in, in.Task, e)
	case *events.IntentStopped:
		in.noteStop(b.Cause)
		in.Stop, in.Policy, in.Approval, in.Wanted = &b.Cause, b.Catalog, nil, nil
		in.dropReads()
	case *events.IntentCompensating:
		in.Phase, in.Cause, in.Failed, in.Stuck, in.Wanted = Compensating, &b.Cause, nil, nil, nil
		if s.seekBack(in, in.Steps+1); in.At.Step > 0 {
			s.assign(in, TaskPlan, e)
		}
	case *events.IntentStuck:
		in.Stuck, in.Task, in.Wanted, in.Asked = b, "", nil, e.Position
	case *events.IntentResolved:
		if in.Restored {
			s.resolveRestored(e, in, b)
		} else {
			s.resolve(e, in, b)
		}
	case *events.IntentRefused:
		in.Refusal, in.Policy, in.Conflicts = &b.Refusal, b.Catalog, b.Conflicts
		in.ConflictsTotal = max(in.ConflictsTotal, len(b.Conflicts))
		if in.Key != "" && b.Refusal.Code != CodeDenied {
			s.rows.Put(in.key(keyUsePrefix, in.Key), nil)
		}
		s.end(e, in, Refused)
	case *events.IntentCommitted:
		s.end(e, in, Committed)
	case *events.IntentAborted:
		if in.Key != "" && in.withdrawnUnbegun() {
			s.rows.Put(in.key(keyUsePrefix, in.Key), nil)
		}
		s.end(e, in, Aborted)
	case *events.IntentCompensated:
		s.end(e, in, Compensated)
	case *events.IntentPartial:
		s.end(e, in, Partial)
	default:
		s.fail(fmt.Errorf("event %d (%s) cannot belong to intent %s", e.Position, b.Kind(), in.ID))
	}
}

func (s *State) authorize(e events.Event, in *Intent, b *events.IntentAuthorized) {
	in.Phase, in.PlanHash, in.AuthorizedAt, in.Task = Authorized, b.PlanHash, e.Time, ""
	in.Locks = slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Locks, b.Locks))))
	in.Shared = resource.Uncovered(slices.Concat(in.Shared, b.Shared), in.Locks)
	in.Queued, in.QueuedAt, in.ReadAhead = e.Position, e.Time, b.ReadAhead
	s.hold(b.Shares)
	if in.Undo != nil {
		in.Shares = b.Shares
		return
	}
	for _, share := range b.Shares {
		s.changeStep(in, share.Step, func(st *Step) { st.Shares = append(st.Shares, share) })
	}
	for _, waiver := range b.Waivers {
		s.changeStep(in, waiver.Step, func(st *Step) { st.Waiver = waiver.Rule })
	}
}

// ask holds an intent for a person. One that has only read ahead of its first step lets go of its locks, and will start again.
func (s *State) ask(e events.Event, in *Intent, b *events.ApprovalRequested) {
	if in.Task == TaskReadAhead && !in.Opened() {
		in.Phase, in.At = Authorized, Progress{}
	}
	in.Approval, in.PlanHash, in.Task, in.Asked = b, b.PlanHash, "", e.Position
	in.At.Stalled, in.At.Tries, in.At.Since = false, 0, 0 // the target has answered
	for _, found := range b.Irreversible {
		s.changeStep(in, found.Step, func(st *Step) { st.Class, st.CannotUndo = events.Irreversible, found.Why })
	}
}

// approve notes on each step what the approver was asked and shown.
func (s *State) approve(e events.Event, in *Intent) {
	asked := in.Approval
	in.Approval, in.Approver, in.ApprovedAt = nil, e.Actor, e.Time
	if in.Open.Approved = in.Opened() && in.ReadAhead; in.Phase == Authorized {
		in.Queued, in.QueuedAt = e.Position, e.Time
	}
	note := func(n int, change func(*Approved)) {
		s.changeStep(in, n, func(st *Step) {
			approved := Approved{
				PlanHash: asked.PlanHash, Expires: asked.Expires, Final: len(st.Bind) == 0 || asked.Step == n, Late: asked.Step == n, By: e.Actor, At: e.Time,
			}
			if st.Approved != nil && st.Approved.PlanHash == asked.PlanHash {
				approved = *st.Approved
			}
			change(&approved)
			st.Approved = &approved
		})
	}
	for _, ask := range asked.Asks {
		note(ask.Step, func(a *Approved) { a.Rules = append(a.Rules, ask.Rule) })
	}
	for _, preview := range asked.Previews {
		note(preview.Step, func(a *Approved) { a.Digest, a.Touched = preview.Digest, preview.Touched })
	}
}

func (s *State) resolve(e events.Event, in *Intent, b *events.IntentResolved) {
	at := &in.At
	if b.As == ResolveApplied && at.Inverse > 0 && !at.InDoubt {
		s.changeStep(in, at.Step, func(st *Step) { st.Vouched = true })
	}
	if b.GoOn {
		s.goOn(e, in)
	}
	in.Stuck, in.Task, in.Asked = nil, "", e.Position
	at.Person, at.Stalled, at.NotBefore, at.Since, at.Sends, at.Looks, at.Tries = false, false, 0, 0, 0, 0, 0
	at.Late = at.Stage == StageCheck
	if b.As != ResolveForce {
		return
	}
	at.Force = true
	if at.Stage == StageCheck && at.Inverse > 0 {
		// The inverses applied but did not restore. They run again as new calls,
		// because the target would only replay its answer to their old keys.
		s.changeStep(in, at.Step, func(st *Step) {
			again := st.Inverses[st.Round:]
			st.Round = len(st.Inverses)
			for _, a := range again {
				st.Inverses = append(st.Inverses, CallState{Op: a.Op, Args: a.Args})
			}
			*at = Progress{Ref: events.Ref{Step: at.Step, Inverse: st.Round + 1}, Force: true}
		})
	}
}

// end frees what the intent held. Its writes to records become visible by the
// mere fact that it is no longer live.
func (s *State) end(e events.Event, in *Intent, phase Phase) {
	s.release(in.Shares)
	tidied := 0
	for n := 1; n <= min(in.Steps, StepsMax); n++ {
		st := s.Step(in, n)
		if len(st.Shares) > 0 {
			s.release(st.Shares)
			s.changeStep(in, n, func(st *Step) { st.Shares = nil })
		}
		for _, call := range st.Calls() {
			changes := call.Changes[:min(len(call.Changes), tidyRecordsMax-tidied)]
			s.tidyRecords(in, changes)
			tidied += len(changes)
		}
	}
	in.Phase, in.EndedAt = phase, e.Time
	in.At, in.Task, in.TaskPosition, in.Epoch, in.Queued, in.QueuedAt = Progress{}, "", 0, 0, 0, 0
	in.Locks, in.Shared, in.Wanted, in.WantsShared, in.Shares, in.Approval, in.Beside, in.held = nil, nil, nil, false, nil, nil, nil, nil
	if in.ReadAhead, in.Released, in.Asked, in.conditions, in.readings = false, false, 0, nil, nil; in.Dismissable() {
		s.markUndismissed(in, true)
	}
	delete(s.live, in.ID)
	s.rows.Put(livePrefix+in.ID, nil)
}

// addFence keeps later steps off resources until an unanswered attempt can no longer land.
func (s *State) addFence(f Fence, now events.Time) {
	t := s.Tenant()
	t.Fences = append(slices.DeleteFunc(slices.Clone(t.Fences), func(old Fence) bool { return old.Until <= now }), f)
	s.rows.Put(tenantKey, t)
}

// fencedUntil returns when the last fence around any of the resources ends.
func (s *State) fencedUntil(resources []string, now events.Time) (until events.Time) {
	for _, f := range s.Tenant().Fences {
		if f.Until > max(now, until) && resource.MayOverlap(f.Resources, resources) {
			until = f.Until
		}
	}
	return until
}
