// Package consumer is what the executor, compensator and reconciler share: how
// they hear of a task, and what they are handed to do it with.
package consumer

import (
	"context"
	"errors"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/pool"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

// An Env is a consumer's whole view of its tenant. It is safe for concurrent use.
type Env interface {
	// Job returns the task that the event at a position handed out, unless it is no longer wanted.
	Job(intent string, taskPosition uint64) (rules.Job, bool)
	// Overdue returns the attempts whose deadline is before a time.
	Overdue(before events.Time) []rules.TaskID
	// Report hands the writer a command.
	Report(rules.Command)
	// Do is Report that waits for the frame.
	Do(ctx context.Context, c rules.Command) (rules.Reply, error)
	// Target returns the connection that serves a capability. Unless anywhere is
	// set, it must still lead to the system that the capability was declared on.
	Target(c *catalog.Capability, anywhere bool) (target.Target, error)
	// Store returns the record store as an intent sees it.
	Store(intent string) target.Store
	// View runs f on a snapshot that holds every durable event.
	View(ctx context.Context, f func(*projector.View) error) error
	Vault() rules.Vault
	Now() events.Time
}

// Follow feeds each the frames from this epoch on, each once and in order.
type Follow func(ctx context.Context, each func(streams.Batch) error) error

// A Consumer does the tasks that some kinds of event hand out.
type Consumer struct {
	Name    string
	Kinds   []string
	Tasks   []rules.Task
	Perform func(context.Context, rules.Job) rules.Command // nil: nothing to report
}

// A Set is the consumers of one ledger. They follow it together, so that a frame wakes one goroutine.
type Set []Consumer

// Run does each task in a goroutine of its own; the writer's slots bound how
// many. It returns when ctx has ended and they all have.
//
// Invariant: a task starts only once the stream has acknowledged its event,
// which is then synced; and each event starts at most one.
func (s Set) Run(ctx context.Context, follow Follow, env Env) error {
	tasks := pool.New()
	defer tasks.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return follow(ctx, func(b streams.Batch) error {
		for _, e := range b.Events {
			for _, c := range s {
				if !slices.Contains(c.Kinds, e.Kind) {
					continue
				}
				if job, ok := c.Take(env, b.Head.Epoch, e.Event); ok {
					tasks.Go(c.task(ctx, env, job))
				}
			}
		}
		return nil
	})
}

func (c Consumer) task(ctx context.Context, env Env, job rules.Job) func() {
	return func() {
		if report := c.Perform(ctx, job); report != nil && ctx.Err() == nil {
			env.Report(report)
		}
	}
}

// Take returns the job that a durable event hands this consumer, if any.
// epoch is that of the event's frame. A deposed writer may have given the same
// position to an event of its own that was never stored, and its job is not this one.
func (c Consumer) Take(env Env, epoch uint64, e events.Event) (rules.Job, bool) {
	job, ok := env.Job(e.Intent, e.Position)
	return job, ok && job.Epoch == epoch && slices.Contains(c.Tasks, job.Task)
}

// Open returns a job's target and request.
func Open(env Env, job rules.Job) (target.Target, target.Request, error) {
	t, err := env.Target(job.Call.Capability, job.Force && !job.At.InDoubt)
	if err != nil {
		return nil, target.Request{}, err
	}
	r, err := job.Request(env.Vault())
	r.Store, r.History = env.Store(job.Intent), historyOf(env, job)
	return t, r, err
}

// Failure puts an error in the ledger's terms. It reports whether the error was
// one already, which from a target means that trying again will not help.
func Failure(err error) (why *events.Failure, definite bool) {
	if why, ok := errors.AsType[*events.Failure](err); ok {
		return why, true
	}
	return &events.Failure{Code: target.CodeOf(err, rules.CodeUnreachable), Message: err.Error()}, false
}

// Located adds to an outcome the resources that only its result names.
func Located(r target.Request, o target.Outcome) target.Outcome {
	if o.Verdict == target.Applied && r.Capability.ResourcesUse()&expr.Result != 0 {
		r.Result = o.Result
		// The call has applied whatever its resources are called, so a name that cannot be made is left out.
		named, _ := r.Capability.Resources(r.Scope, expr.Args|expr.Before|expr.Result|expr.SessionVar, nil)
		o.Resources = slices.Concat(o.Resources, named)
	}
	return o
}
