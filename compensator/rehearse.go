package compensator

import (
	"cmp"
	"context"
	"errors"

	"example.com/amends/events"
	"example.com/amends/internal/consumer"
	"example.com/amends/internal/rules"
	"example.com/amends/internal/userjson"
	"example.com/amends/projector"
)

// previewBytesMax bounds the values that one dry run shows.
const previewBytesMax = 4 << 20

// Rehearse plans an undo and looks for its conflicts, without locks, and changes nothing.
func Rehearse(ctx context.Context, desk consumer.Desk, v *projector.View, c rules.ProposeUndo) (*rules.Snapshot, error) {
	p := newPlanner(v, desk, c.Undo, c.By.Session())
	var steps []events.UndoStep
	var conflicts []events.Conflict
	room := previewBytesMax
	err := p.run(ctx, v.OwnerOf(c.By), func(step events.UndoStep, d done) error {
		if step.Kept == nil && c.Undo.OnConflict != rules.OnConflictForce && len(conflicts) < rules.ConflictsMax {
			found, err := p.checker.conflicts(ctx, d)
			if err != nil {
				return err
			}
			if len(found) > 0 && c.Undo.OnConflict == rules.OnConflictKeep {
				step.Calls, step.Kept, step.Conflicts = nil, rules.Conflicted(found), found[:1]
			} else {
				conflicts = append(conflicts, found...)
			}
		}
		if len(steps) == rules.StepsMax {
			return nil
		}
		if steps = append(steps, step); step.Kept == nil && room > 0 {
			shown, err := preview(desk.Vault(), d)
			shown.Step, room = len(steps), room-len(shown.Before.JSON)-len(shown.After.JSON)
			if err != nil || shown.Before.IsZero() {
				return err
			}
			p.plan.Previews = append(p.plan.Previews, shown)
		}
		return nil
	})
	if why, refused := errors.AsType[*events.Failure](err); refused {
		p.plan.Refusal = why
	} else if err != nil {
		return nil, err
	}
	return v.RehearseUndo(c, steps, p.steps, p.plan, conflicts, desk.Now())
}

// preview shows a step backwards: Before is what it left, and After what its undo would.
func preview(v rules.Vault, d done) (events.Preview, error) {
	var left, found []userjson.Member
	var failed error
	show := func(name string, p events.Payload) userjson.Member {
		value, err := v.Public(p)
		if failed = cmp.Or(failed, err); value == nil {
			value = []byte("null")
		}
		return userjson.Member{Name: name, Value: value}
	}
	for _, call := range d.st.Calls() {
		for _, c := range call.Changes[:min(len(call.Changes), rules.ConflictsMax)] {
			left, found = append(left, show(c.Resource, c.After)), append(found, show(c.Resource, c.Before))
		}
		if len(call.Changes) == 0 && !call.Before.IsZero() && d.st.Class == events.Reversible && left == nil {
			name := call.Op
			if len(call.Resources) > 0 {
				name = call.Resources[0]
			}
			left, found = append(left, show(name, call.After)), append(found, show(name, call.Before))
		}
	}
	if left == nil {
		return events.Preview{}, failed
	}
	return events.Preview{Before: events.Inline(userjson.Object(left...)), After: events.Inline(userjson.Object(found...))}, failed
}
