package compensator

import (
	"cmp"
	"context"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/projector"
)

// Bounds of the steps in one event.
const (
	chunkSteps = 500
	chunkBytes = 256 << 10
)

// planUndo stores an undo's steps, and reports which locks and approvals it needs.
func planUndo(ctx context.Context, env consumer.Env, taskID rules.TaskID) rules.Command {
	steps := &chunker{env: env, command: func(chunk []events.NumberedUndoStep) rules.Command {
		return rules.UndoSteps{TaskID: taskID, Steps: chunk}
	}}
	return rules.UndoReport{TaskID: taskID, Plan: withPlanner(ctx, env, taskID, func(p *planner, in *rules.Intent) error {
		if in.Session == "" { // no policy or approver has to know beforehand which steps are left
			p.checker = nil
		}
		err := p.decideAll(ctx, func(step decision) error { return steps.add(ctx, step) })
		return cmp.Or(err, steps.send(ctx))
	})}
}

// checkUndo decides on the stored steps again, now that the undo holds its locks. This is the plan that runs.
func checkUndo(ctx context.Context, env consumer.Env, taskID rules.TaskID) rules.Command {
	revised := &chunker{env: env, command: func(chunk []events.NumberedUndoStep) rules.Command {
		return rules.UndoRevision{TaskID: taskID, Steps: chunk}
	}}
	return rules.UndoCheck{TaskID: taskID, Plan: withPlanner(ctx, env, taskID, func(p *planner, in *rules.Intent) error {
		for n := 1; n <= in.Steps && p.v.Err() == nil; n++ {
			st := p.v.Step(in, n)
			d := find(p.v, *st.Undoes)
			if d.st.UndoneBy != nil && st.PlanError == nil {
				return undoneMeanwhile(in, d)
			}
			step, err := p.decide(ctx, d, st.PlanError)
			if err == nil {
				err = unapproved(p.v, in, st, step.asks)
			}
			if err == nil && step.Kept != nil && st.PlanError == nil {
				err = revised.add(ctx, step)
			}
			if err != nil {
				return err
			}
		}
		return revised.send(ctx)
	})}
}

// withPlanner returns the plan that decide makes for a task id's undo.
func withPlanner(ctx context.Context, env consumer.Env, taskID rules.TaskID, decide func(*planner, *rules.Intent) error) rules.UndoPlan {
	p := &planner{}
	err := env.View(ctx, func(v *projector.View) error {
		in := v.Intent(taskID.Intent)
		p = newPlanner(v, env, in.Owner, in.Session, *in.Undo)
		defer p.close()
		return decide(p, in)
	})
	return p.result(err)
}

func undoneMeanwhile(undo *rules.Intent, d done) error {
	code := rules.CodeConflict
	if undo.Undo.PlanHash != "" {
		code = rules.CodePlanChanged
	}
	return problem(code, "step %d of intent %s was undone meanwhile, by %s; nothing was changed", d.n, d.in.ID, d.st.UndoneBy.Intent)
}

// unapproved refuses a step whose prior state has moved, while the undo waited, so that another rule asks.
func unapproved(v *projector.View, undo *rules.Intent, st *rules.Step, asks []events.Ask) error {
	for _, ask := range asks {
		if !v.Covers(undo, st.Approved, ask) {
			return &events.Failure{Code: rules.CodeAuthority, Rule: ask.Rule, Step: ask.Step,
				Message: "while undo " + undo.ID + " waited, its prior state or the policy changed so that it needs another approval; send it again"}
		}
	}
	return nil
}

// A chunker hands steps to the writer, an event's worth at a time.
type chunker struct {
	env     consumer.Env
	command func([]events.NumberedUndoStep) rules.Command
	steps   []events.NumberedUndoStep
	bytes   int
}

func (c *chunker) add(ctx context.Context, step decision) error {
	c.steps, c.bytes = append(c.steps, step.NumberedUndoStep), c.bytes+rules.SizeOf(step.Calls)
	for _, conflict := range step.Conflicts {
		c.bytes += len(conflict.Before.JSON) + len(conflict.After.JSON) + len(conflict.Now.JSON)
	}
	if len(c.steps) < chunkSteps && c.bytes < chunkBytes {
		return nil
	}
	return c.send(ctx)
}

func (c *chunker) send(ctx context.Context) (err error) {
	if len(c.steps) > 0 {
		_, err = c.env.Do(ctx, c.command(c.steps))
	}
	c.steps, c.bytes = nil, 0
	return err
}
