package vault

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// undone returns the call that an undo takes back.
func (w *sealing) undone(undo *rules.Intent, id events.StepID) call {
	src := w.ofIntent(undo)
	w.undoing(src, undo, id)
	src.subject = owner(src.steps[0].SealedBy)
	op := ""
	if calls := src.steps[0].Calls(); len(calls) > 0 {
		op = calls[0].Op
	}
	return w.call(src, op, nil)
}

func (w *sealing) planned(undo *rules.Intent, step *events.UndoStep) {
	c := w.undone(undo, step.Undoes)
	w.calls(c.source, step.Calls)
	if step.Kept != nil {
		w.text(c, &step.Kept.Message)
		w.conflicts(c, &step.Conflicts)
	}
}

// wholeUndo looks through all of an undo's steps, since a refusal or a summary does not say which it is about.
func (w *sealing) wholeUndo(undo *rules.Intent, conflicts []events.Conflict) call {
	all := w.ofIntent(undo)
	c := call{source: all, records: none}
	ops := map[string]bool{}
	c.origins = map[string]origin{}
	for _, conflict := range conflicts {
		c.origins[conflict.Resource] = origin{}
	}
	for n := 1; n <= undo.Steps && w.state.Err() == nil; n++ {
		w.undoing(all, undo, *w.state.Step(undo, n).Undoes)
		last := len(all.steps) - 1
		undone := all.steps[last]
		if !holdsSecret(undone) {
			all.steps = all.steps[:last]
		}
		for _, a := range undone.Calls() {
			c.noteOrigin(a)
			if !ops[a.Op] {
				one := w.call(all, a.Op, nil)
				ops[a.Op], c.marks, c.digests = true, c.with(one.marks), c.digests.with(one.digests)
			}
		}
	}
	return c
}

func (w *sealing) conflicts(c call, list *[]events.Conflict) {
	*list = slices.Clone(*list) // it may be a row's
	for i := range *list {
		conflict := &(*list)[i]
		field := append(path{recordName}, pathOf(conflict.Field)...)
		records := w.inRecords(c.source, conflict.Resource)
		c := w.quoting(c.about(conflict.Resource).ofRow(events.Change{Resource: conflict.Resource}), conflict)
		for _, p := range []*events.Payload{&conflict.Before, &conflict.After, &conflict.Now} {
			w.side(c, p, field[len(field)-1], field[1:], records, true)
		}
		w.text(c, &conflict.Note)
	}
}
