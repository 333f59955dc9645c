// Package executor is the consumer that applies operations: it reads targets,
// sends each prepared attempt once, and checks what came of it. Its
// sub-packages are the types of target.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
)

// New returns the executor.
func New(env consumer.Env) consumer.Consumer {
	return consumer.Consumer{
		Name:    "executor",
		Kinds:   []string{"step.reading", "step.prepared", "intent.reading", "intent.resumed"},
		Tasks:   []rules.Task{rules.TaskRead, rules.TaskReadAhead, rules.TaskCall, rules.TaskCheck},
		Perform: executor{env}.perform,
	}
}

type executor struct{ env consumer.Env }

func (x executor) perform(ctx context.Context, job rules.Job) rules.Command {
	if job.Task == rules.TaskCall {
		if o := x.call(ctx, job); o.Verdict != target.Handed {
			return rules.CallReport{TaskID: job.TaskID, Outcome: o}
		}
		return nil
	}
	if job.Task == rules.TaskReadAhead {
		return x.readAhead(declared.ReadingTask(ctx), job)
	}
	ctx, cancel := context.WithTimeout(declared.ReadingTask(ctx), job.Call.Capability.Timeout)
	defer cancel()
	if job.Task == rules.TaskCheck {
		return x.check(ctx, job)
	}
	store := &target.Scratch{Store: x.env.Store(job.Intent)}
	report := x.read(ctx, job, store)
	last := report
	for _, next := range job.Following {
		if last.Outcome == nil || last.Outcome.Verdict != target.Applied || store.Bytes > rules.FollowingBytesMax {
			break
		}
		last = x.read(ctx, next, store)
		report.Following = append(report.Following, last)
	}
	return report
}

// call sends one attempt, unless its deadline has passed: the reconciler counts on that.
func (x executor) call(ctx context.Context, job rules.Job) target.Outcome {
	t, r, err := consumer.Open(x.env, job)
	left := time.Duration(job.At.Deadline - x.env.Now())
	if err == nil && left <= 0 {
		err = fmt.Errorf("the attempt was not sent, because its deadline of %s had passed", job.Call.Capability.Timeout)
	}
	if err != nil {
		why, _ := consumer.Failure(err)
		return target.Outcome{Verdict: target.Later, Error: why}
	}
	if !r.Capability.Traits().Borrows { // or else it lasts for as long as its process extends it
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
	}
	var staged, declined target.Outcome
	r.Stage = func(ctx context.Context, o target.Outcome) error {
		o = consumer.Located(r, o)
		reply, err := x.env.Do(ctx, rules.StageReport{TaskID: job.TaskID, Outcome: o})
		if err == nil && reply.Intent == "" {
			declined, err = o, errors.New("it was rolled back, because another intent holds what it changed, the policy objects, or its attempt was over")
		} else if err == nil {
			staged = o
		}
		return err
	}
	o := consumer.Located(r, t.Call(ctx, r))
	if o.Verdict == target.Later {
		o.Resources, o.Found = declined.Resources, declined.Found
	} else if o.Verdict == target.Applied && staged.Verdict == target.Applied {
		return target.Outcome{Verdict: target.Applied, Unchanged: o.Unchanged, Halt: o.Halt} // the ledger has the rest
	}
	// A forced inverse may fail because someone has done its work, such as removing what the step created.
	if o.Verdict == target.Failed && job.Force && job.ReadBack && !job.At.InDoubt {
		if left, err := x.compare(ctx, job, job.Restores, target.Target.Restored); err == nil && len(left) == 0 {
			return target.Outcome{Verdict: target.Applied, Unchanged: true, Halt: o.Halt}
		}
	}
	return o
}

func (x executor) read(ctx context.Context, job rules.Job, store *target.Scratch) rules.ReadReport {
	report := rules.ReadReport{TaskID: job.TaskID}
	if err := x.fill(ctx, job, store, &report); err != nil {
		report.Err, report.Permanent = consumer.Failure(err)
		report.RetryAfter = target.RetryAfter(err)
	}
	return report
}

func (x executor) fill(ctx context.Context, job rules.Job, store *target.Scratch, report *rules.ReadReport) error {
	t, r, err := consumer.Open(x.env, job)
	if err != nil {
		return err
	}
	r.Store = store
	local := r.Capability.Traits().InLedger
	if job.Guard && !local && !r.Capability.Traits().ChecksItself { // a restore of records compares for itself too
		if report.Conflicts, err = x.guard(ctx, job); err != nil || len(report.Conflicts) > 0 {
			return err
		}
	}
	if job.Authority != nil {
		if report.Readings, err = consumer.ReadForPolicy(ctx, x.env, *job.Authority, r.Capability.Op, r); err != nil {
			return err
		}
	}
	if r.InDoubt = job.Reread && job.At.InDoubt; job.Call.Attempts == 0 || job.Reread {
		if report.Reading, err = t.Read(ctx, r); err != nil {
			return err
		}
	}
	if job.Call.Attempts == 0 {
		r.Before = report.Reading.State
	}
	if job.Guard || (job.Inverse == 0 || job.Reread) && r.Capability.Overwrites() {
		report.Condition = declared.ConditionFor(ctx, r)
	}
	if job.Call.Attempts > 0 { // the prior state is frozen
		report.Stale = job.Reread && !job.At.InDoubt && declared.Stale(r, report.Reading)
		if r.InDoubt && declared.OthersWrote(r, report.Reading.State, false) {
			report.Conflicts = []events.Conflict{{
				Resource: append(slices.Clone(job.Call.Resources), r.Capability.Target.Name)[0],
				Note:     "it now has a value that the step neither found nor sent, which may be someone else's",
			}}
		}
		return nil
	}
	if previewer, ok := t.(target.Previewer); ok && job.Preview {
		// A step that cannot be previewed can still be approved; its call will say what is wrong.
		report.PreviewBefore, report.PreviewAfter, _ = previewer.Preview(ctx, r)
	}
	if !local {
		return nil
	}
	outcome := t.Call(ctx, r)
	if outcome.Verdict != target.Applied && outcome.Verdict != target.Failed {
		return fmt.Errorf("read the record store: %s", outcome.Error.Message)
	}
	store.Apply(outcome.Changes)
	report.Outcome = &outcome
	return nil
}

// guard returns the later changes that an inverse would overwrite.
func (x executor) guard(ctx context.Context, job rules.Job) (conflicts []events.Conflict, err error) {
	if job.Left == events.LeftUnsure {
		return x.thirdValues(ctx, job)
	}
	if job.Inverse == 1 || job.Left == "" {
		conflicts, err = x.compare(ctx, job, job.Undoes, target.Target.Conflicts)
	}
	if err == nil && len(conflicts) == 0 && job.Left != "" {
		conflicts, err = consumer.ChangedSince(ctx, x.env, job.Root, job.Left)
	}
	if err != nil || len(conflicts) == 0 || !job.At.InDoubt {
		return conflicts, err
	}
	// An earlier attempt may have applied, and then the target is as the step found it.
	if others, err := x.compare(ctx, job, job.Restores, target.Target.Restored); err != nil || len(others) == 0 {
		return nil, err
	}
	return conflicts, nil
}

// thirdValues returns the conflicts in which a field is neither as the step found it nor as it left it.
func (x executor) thirdValues(ctx context.Context, job rules.Job) ([]events.Conflict, error) {
	conflicts, err := x.compare(ctx, job, job.Restores, func(t target.Target, ctx context.Context, e target.Effect) ([]events.Conflict, error) {
		e.HalfWay = true
		return t.Restored(ctx, e)
	})
	if _, definite := errors.AsType[*events.Failure](err); definite {
		return nil, nil // the reads were not written for a state between the calls
	}
	return conflicts, err
}

// compare asks the target of an earlier call how it stands now.
func (x executor) compare(ctx context.Context, job rules.Job, w *rules.CallRecord,
	how func(target.Target, context.Context, target.Effect) ([]events.Conflict, error),
) ([]events.Conflict, error) {
	if w == nil {
		return nil, nil
	}
	t, err := x.env.Target(w.Capability, job.Force)
	if err != nil {
		return nil, err
	}
	e, err := w.Effect(x.env.Vault())
	if err != nil {
		return nil, err
	}
	e.Store, e.Caller = x.env.Store(job.Intent), job.Caller()
	return how(t, ctx, e)
}
