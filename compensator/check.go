package compensator

import (
	"context"

	"example.com/amends/events"
	"example.com/amends/internal/consumer"
	"example.com/amends/internal/rules"
	"example.com/amends/projector"
)

// checkUndo looks at every step of an undo that holds its locks, before the first runs.
func checkUndo(ctx context.Context, desk viewDesk, ticket rules.Ticket) rules.Command {
	report := rules.UndoCheck{Ticket: ticket}
	err := desk.View(ctx, func(v *projector.View) error {
		in := v.Intent(ticket.Intent)
		c, j := newChecker(v, desk, in.ID), newJudge(v, desk, in.Session)
		for n := 1; n <= in.Steps && len(report.Conflicts) < rules.ConflictsMax && v.Err() == nil; n++ {
			st := v.Step(in, n)
			if st.PlanError != nil {
				continue
			}
			d := find(v, *st.Undoes)
			if by := d.st.UndoneBy; by != nil {
				return problem(rules.CodeConflict, "step %d of intent %s was undone meanwhile, by %s; nothing was changed", d.n, d.in.ID, by.Intent)
			}
			if err := j.again(ctx, in, n, d, st); err != nil {
				return err
			}
			c.takeBack(d)
			var found []events.Conflict
			var err error
			switch in.Undo.OnConflict {
			case rules.OnConflictRefuse:
				found, err = c.conflicts(ctx, d)
			case rules.OnConflictKeep: // those that the plan saw are kept, and outside changes are met one by one
				found, err = c.laterWrites(d)
			}
			if report.Conflicts = append(report.Conflicts, found...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		report.Refusal, _ = consumer.Failure(err)
	}
	return report
}
