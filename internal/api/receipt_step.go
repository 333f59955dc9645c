package api

import (
	"cmp"
	"slices"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
)

// stepState is a step's state as users see it.
func stepState(in *rules.Intent, n int, st *rules.Step) string {
	switch {
	case st.Undoes != nil:
		return undoStepState(in, st)
	case st.CompensatedAt != 0:
		return client.StepCompensated
	case stepRefusal(in, n, st) != nil:
		return client.StepRefused
	case st.Skipped != nil && !in.Opened() && st.Forward.State != rules.CallApplied && st.Forward.State != rules.CallUnknown:
		return client.StepSkipped
	case st.Forward.State != "":
		return st.Forward.State
	case st.Skipped != nil, in.Final() || in.Stuck == nil && (in.Cause != nil || in.Stop != nil), in.Phase == rules.Compensating:
		return client.StepSkipped
	case st.Held != nil:
		return client.StepHeld
	}
	return client.StepProposed
}

// stepRefusal returns the no that kept a step of an open intent from running, or nil.
func stepRefusal(in *rules.Intent, n int, st *rules.Step) *events.Failure {
	if st.Refusal == nil && in.Opened() && st.Forward.State == rules.CallFailed && st.Forward.Attempts == 0 {
		return in.StopAt(n)
	}
	return st.Refusal
}

// undoStepState never calls a step applied before all of its calls are, nor skipped once one has landed.
func undoStepState(in *rules.Intent, st *rules.Step) string {
	has := func(state string) bool {
		return slices.ContainsFunc(st.Inverses, func(a rules.CallState) bool { return a.State == state })
	}
	switch {
	case st.CompensatedAt != 0:
		return client.StepApplied
	case has(rules.CallUnknown):
		return client.StepUnknown
	case st.Kept != nil && has(rules.CallApplied):
		return client.StepFailed
	case st.Kept != nil || st.PlanError != nil || in.Final():
		return client.StepSkipped
	case has(rules.CallFailed):
		return client.StepFailed
	case has(rules.CallPrepared) || has(rules.CallApplied):
		return client.StepPrepared
	}
	return client.StepProposed
}

// ownCall returns a step's call, or in an undo the first of them. It is empty if there is none.
func ownCall(st *rules.Step) *rules.CallState {
	if st != nil && st.Undoes != nil {
		return callAt(st, st.Round+1)
	}
	return callAt(st, 0)
}

func opOf(st *rules.Step) string { return ownCall(st).Op }

func (s *receiptSource) step(a *abridger, out *client.StepReceipt, n int) {
	st := s.Row(n)
	call := ownCall(st)
	*out = client.StepReceipt{
		Op: call.Op, Name: st.Name, State: stepState(&s.Intent, n, st), Class: string(st.Class), Error: a.failure(call.Error),
		Attempts: call.Attempts, Restored: st.Restored, UndoneBy: (*client.StepID)(st.UndoneBy), Undoes: (*client.StepID)(st.Undoes),
	}
	a.value(&out.Args, call.Args)
	a.value(&out.Result, call.Result)
	out.Tables, out.CallKey = s.tables(a, n), s.callKey(st, call)
	if st.Undoes != nil {
		s.undoStep(a, out, st)
		return
	}
	out.Resources, out.Optional, out.Skipped = first(a, call.Resources, a.items), st.Optional, a.failure(st.Skipped)
	out.Key, out.Held, out.Unseen, out.Refusal = st.Key, heldInWords(st.Held), st.Unseen, a.failure(stepRefusal(&s.Intent, n, st))
	for _, b := range first(a, st.Bind, a.items) {
		if out.Bind == nil {
			out.Bind = map[string]string{}
		}
		out.Bind[b.To] = s.Row(b.Step).Name + b.From
	}
	if len(st.Inverses) > 0 {
		out.Inverse = s.inverses(a, st)
		return
	}
	// An inverse with a "when" shows both, until the prior state has told which holds.
	c := s.Capability(st, call.Op)
	if st.Class == events.Irreversible || call.Attempts == 0 {
		out.CannotUndo = a.text(cmp.Or(st.CannotUndo, c.CannotUndo))
	}
	if st.Class != events.Irreversible {
		for _, op := range c.InverseOps() {
			out.Inverse = append(out.Inverse, client.Call{Op: op})
		}
	}
}

func (s *receiptSource) undoStep(a *abridger, out *client.StepReceipt, st *rules.Step) {
	origin := s.origins[*st.Undoes]
	out.Resources, out.Calls = first(a, st.Resources, a.items), s.inverses(a, st)
	out.Error = cmp.Or(a.failure(cmp.Or(st.Kept, st.PlanError)), out.Error)
	if out.Op == "" { // It has no calls, so it goes by the name of what it could not take back.
		out.Op = opOf(origin)
	} else {
		c := s.Capability(st, out.Op)
		out.Class, out.CannotUndo = string(c.Class), a.text(c.CannotUndo)
	}
	var changes []events.Change
	for _, call := range st.Inverses {
		changes = append(changes, call.Changes...)
	}
	if out.State == client.StepProposed && origin != nil {
		changes = reversed(origin)
	}
	if len(changes) > 0 && opOf(st) != "" && countsRows(s.Capability(st, opOf(st))) { // Tables has the pages of rows
		changes = slices.DeleteFunc(changes, func(c events.Change) bool { return c.Rows > 0 || !s.showsRows(st) })
	}
	changes = first(a, changes, a.items)
	out.Changes = make([]client.Change, len(changes))
	for i, c := range changes {
		out.Changes[i] = client.Change{Resource: c.Resource, Fields: first(a, c.Fields, a.items)}
		a.value(&out.Changes[i].Before, c.Before)
		a.value(&out.Changes[i].After, c.After)
	}
}

// reversed returns the changes that would take a step back. Only their Fields would be written.
func reversed(st *rules.Step) (changes []events.Change) {
	for _, call := range slices.Backward(st.Calls()) {
		for _, c := range slices.Backward(call.Changes) {
			changes = append(changes, events.Change{Resource: c.Resource, Before: c.After, After: c.Before, Fields: c.Fields, Rows: c.Rows})
		}
	}
	return changes
}

// callKey returns the key by which a person can look for a call at its target, if its outcome is unknown.
func (s *receiptSource) callKey(st *rules.Step, call *rules.CallState) string {
	if call.State != rules.CallUnknown && (call.State != rules.CallPrepared || s.State() != rules.StateUnknown) {
		return ""
	}
	c := s.Capability(st, call.Op)
	if traits := c.Traits(); traits.Hosted || traits.Borrows || c.Call != nil && (c.Call.IdempotencyHeader != "" || c.Call.Uses()&expr.Step != 0) {
		return call.Key
	}
	return ""
}

func (s *receiptSource) inverses(a *abridger, st *rules.Step) []client.Call {
	calls := first(a, st.Inverses, a.items)
	wired := make([]client.Call, len(calls))
	for i, call := range calls {
		wired[i] = client.Call{Op: call.Op, State: call.State, Error: a.failure(call.Error), Attempts: call.Attempts, CallKey: s.callKey(st, &call)}
		a.value(&wired[i].Args, call.Args)
		a.value(&wired[i].Result, call.Result)
	}
	return wired
}
