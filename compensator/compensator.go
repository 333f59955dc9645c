// Package compensator is the consumer that plans inverses: for an undo, for a restore,
// and for an unwinding that is too large for the writer. The executor runs them.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package compensator

import (
	"context"

	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
)

// New returns the compensator.
func New(env consumer.Env) consumer.Consumer {
	return consumer.Consumer{
		Name:  "compensator",
		Kinds: []string{"intent.compensating", "intent.proposed", "intent.started", "intent.resumed"},
		Tasks: []rules.Task{rules.TaskPlan, rules.TaskPlanUndo, rules.TaskCheckUndo},
		Perform: func(ctx context.Context, job rules.Job) rules.Command {
			switch job.Task {
			case rules.TaskPlanUndo:
				return planUndo(ctx, env, job.TaskID)
			case rules.TaskCheckUndo:
				return checkUndo(ctx, env, job.TaskID)
			}
			return rules.PlanReport{TaskID: job.TaskID, Inverses: rules.PlanUnwinding(job.Applied, env.Vault())}
		},
	}
}
