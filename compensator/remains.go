package compensator

import (
	"cmp"
	"errors"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

const remainsUndosMax = 20

// Remains is what an undo of a session would find. It is worked out from the ledger alone, and asks no target.
type Remains struct {
	Undoable bool     // a step stands that has a way back
	Lasting  int      // if none does: the irreversible steps that stand
	UndoneBy []string // the undos that have been through the session's intents, up to remainsUndosMax
}

// RemainsOf returns what stands of a session's ended intents.
func RemainsOf(v *projector.View, session string) (r Remains, err error) {
	s := selection{v: v, match: projector.Filter{Session: session}}
	err = s.steps(func(d done) bool {
		if d.first(v, func(done) bool { return true }).st.Class == events.Irreversible {
			r.Lasting++
		} else {
			r.Undoable, r.Lasting = true, 0
		}
		return !r.Undoable
	})
	if why, unfinished := errors.AsType[*events.Failure](err); unfinished && why.Code == rules.CodeWrongState { // a redo is bringing some of it back
		r.Undoable, err = true, nil
	}
	err = cmp.Or(err, s.intents(func(in *rules.Intent) bool {
		for _, undo := range in.UndoneBy {
			if !slices.Contains(r.UndoneBy, undo) && len(r.UndoneBy) < remainsUndosMax {
				r.UndoneBy = append(r.UndoneBy, undo)
			}
		}
		return len(r.UndoneBy) < remainsUndosMax
	}))
	return r, err
}
