package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
)

// check reads what a call has left, and judges it.
func (x executor) check(ctx context.Context, job rules.Job) rules.CheckReport {
	report := rules.CheckReport{TaskID: job.TaskID}
	t, r, err := consumer.Open(x.env, job)
	if err == nil && job.RecordsLeft {
		report.Left, err = x.left(ctx, job, r)
	}
	if err == nil && (r.After == nil || !r.Capability.Traits().ListsChanges) {
		var after target.Reading
		after, err = t.Read(ctx, r)
		r.After, report.After, report.Changes, report.Halt = after.State, after.State, after.Changes, after.Halt
	}
	if err == nil && job.ReadBack {
		report.Conflicts, err = x.compare(ctx, job, job.Restores, target.Target.Restored)
	}
	if job.Force { // it overwrites what the step changed, and cannot answer for the rest
		report.Conflicts = slices.DeleteFunc(report.Conflicts, untouched)
	}
	if err != nil {
		report.Err, report.Permanent = consumer.Failure(err)
		report.RetryAfter = target.RetryAfter(err)
	} else if ensure := r.Capability.Ensure; ensure != nil {
		report.Broken = broken(ensure, r.Scope)
	} else if at := r.Capability.Dropped(r.Scope); at != "" && job.Inverse == 0 {
		report.Broken = target.Failf(rules.CodePostcondition, "the target answered yes, but still has the earlier value in place of the argument %s", at)
	}
	// What is not recorded as the step's own, the inverse's guard leaves to a person.
	if err == nil && job.Inverse == 0 && mayBeOthers(ctx, t, r, job.At.Late, report.Broken != nil) {
		report.After = nil
	}
	return report
}

// left returns the record of how one of an inverse's several calls has left the target.
func (x executor) left(ctx context.Context, job rules.Job, r target.Request) (string, error) {
	left, err := consumer.ReadLeft(ctx, x.env, job.Root, job.Force)
	if _, definite := errors.AsType[*events.Failure](err); definite {
		return left, nil // the reads were not written for a state between the calls
	}
	now := declared.ConditionFor(ctx, r)
	retagged := r.Condition.Header != "" && now != r.Condition
	if err == nil && !job.ReadBack && now.Header != "" && (retagged || job.At.Late || job.Call.Attempts > 1) {
		return events.LeftUnsure, nil // someone may have written since the call before
	}
	return left, err
}

// mayBeOthers reports whether the state that was read after a call may hold an outsider's write.
func mayBeOthers(ctx context.Context, t target.Target, r target.Request, late, broken bool) bool {
	now := declared.ConditionFor(ctx, r)
	tagged := r.Condition.Header != "" && now.Header != ""
	switch {
	case tagged && now == r.Condition, !tagged && !late:
		return false
	case r.Capability.Class == events.Reversible && declared.OthersWrote(r, r.After, tagged):
		return true
	case !broken || !late:
		return false
	}
	changed, err := t.Restored(ctx, target.Effect{Request: r}) // it is neither as before nor as intended
	return err != nil || len(changed) > 0
}

// untouched reports whether a difference is in a field that the step left as it found it.
func untouched(c events.Conflict) bool {
	shown := !c.Before.IsZero() || !c.Now.IsZero()
	return c.Field != "" && c.Note == "" && shown && userjson.Equal(c.Before.JSON, c.After.JSON)
}

// broken returns the post-condition unless it is seen to hold.
func broken(ensure *expr.Expr, s expr.Scope) *events.Failure {
	holds, err := ensure.Bool(s)
	if holds {
		return nil
	}
	why := &events.Failure{Code: rules.CodePostcondition, Message: fmt.Sprintf("the target answered yes, but afterwards %s does not hold", ensure)}
	if err != nil {
		why.Message += ": " + err.Error()
	}
	return why
}
