package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
)

// Bounds of the previews of one intent. A step past them is judged all the same, and shown without.
const (
	previewsBytesMax = 4 << 20
	rowsBytesMax     = 32 << 20 // of the rows that they list
	previewsTimeout  = 10 * time.Second
)

// A Reviewer judges an intent's steps before any of them runs. A dry run, a
// request for approval and the intent's own start all use it.
type Reviewer struct {
	Env       consumer.Env
	Authority authority.Authority
	Intent    string
	Plan      rules.Plan
}

// Review judges what the steps' arguments decide. It reads no target.
func (r *Reviewer) Review(steps []events.Step, numbers ...int) {
	if r.Plan = rules.Review(r.Authority, r.Env.Vault(), r.Intent, steps, r.Env.Now(), numbers...); r.Plan.Refusal != nil {
		return
	}
	r.Plan.Locate(r.Authority, func(n int) []string {
		t, request, err := r.request(n)
		if locator, ok := t.(target.Locator); ok && err == nil && len(r.Plan.Step(n).Bind) == 0 {
			return locator.Locate(request)
		}
		return nil
	})
}

func (r *Reviewer) request(n int) (target.Target, target.Request, error) {
	c := r.Authority.Current.Capabilities[r.Plan.Step(n).Op]
	t, err := r.Env.Target(c, false)
	return t, target.Request{Capability: c, Scope: r.Plan.Scope(r.Authority, r.Intent, n, r.Env.Now()), Store: r.Env.Store(r.Intent)}, err
}

// ReadAhead judges the steps again on the prior state that can be known now, and
// previews them if asked to, or if a person will be. It returns why a step past
// the point of no return could not be read, if trying again may help.
func (r *Reviewer) ReadAhead(ctx context.Context, previews bool) (trouble *events.Failure) {
	previews = previews || len(r.Plan.Asks) > 0
	shown, cancel := context.WithTimeout(ctx, previewsTimeout)
	defer cancel()
	room, rowsRoom := previewsBytesMax, rowsBytesMax
	r.Plan.Previews = nil
	for _, n := range r.Plan.Early() {
		step := r.Plan.Step(n)
		// A read's preview would be its result, without a record of the read.
		preview := previews && room > 0 && shown.Err() == nil && step.Class != events.Read && len(step.Bind) == 0
		within := ctx
		if !r.Plan.MustRead(n) {
			if within = shown; !preview {
				continue
			}
		}
		p, err := r.step(within, n, preview)
		if size := len(p.Before.JSON) + len(p.After.JSON); p.Step != 0 && size <= room {
			p.Changes = firstChanges(p.Changes, &rowsRoom)
			r.Plan.Previews, room = append(r.Plan.Previews, p), room-size
		}
		if err != nil && r.Plan.MustRun(n) {
			why, definite := consumer.Failure(err)
			why = &events.Failure{Code: why.Code, Step: n, Message: fmt.Sprintf(
				"step %d (%s) comes after a step that cannot be undone, and could not run now: %s", n, step.Op, why.Message)}
			if !definite {
				return why
			}
			r.Plan.Refusal = why
		}
		if r.Plan.Refusal != nil {
			return nil
		}
	}
	if !previews && len(r.Plan.Asks) > 0 {
		return r.ReadAhead(ctx, true)
	}
	return nil
}

// firstChanges returns those that fit into room, and takes that.
func firstChanges(changes []events.Change, room *int) []events.Change {
	for i, c := range changes {
		if *room -= c.Before.Size() + c.After.Size(); *room < 0 {
			return slices.Clone(changes[:i])
		}
	}
	return changes
}

func (r *Reviewer) step(ctx context.Context, n int, preview bool) (events.Preview, error) {
	t, request, err := r.request(n)
	if err != nil {
		return events.Preview{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, request.Capability.Timeout)
	defer cancel()
	request.Rehearse, request.Digest = true, r.Env.Vault().Digest
	readings, err := r.readForPolicy(ctx, n, request)
	var reading target.Reading
	if err == nil {
		reading, err = r.priorState(ctx, n, t, request)
	}
	if request.Before = reading.State; err != nil || reading.State == nil {
		if readings != nil {
			request.Before = nil
			r.Plan.Rejudge(r.Authority, n, request.Scope, readings)
		}
		if _, definite := errors.AsType[*events.Failure](err); definite && len(r.Plan.Step(n).Bind) > 0 {
			return events.Preview{}, nil // it may only lack what is still to be bound
		}
		return events.Preview{}, err
	}
	if r.Plan.Rejudge(r.Authority, n, request.Scope, readings); r.Plan.Refusal != nil {
		r.Plan.RefusedOn = &events.StepPrepared{Ref: events.Ref{Step: n}, Before: events.Inline(reading.State)}
	}
	previewer, ok := t.(target.Previewer)
	if !ok || !preview || r.Plan.Refusal != nil {
		return events.Preview{}, nil
	}
	// A step that cannot be previewed can still be approved; its call will say what is wrong.
	if before, after, err := previewer.Preview(ctx, request); err == nil {
		return events.Preview{
			Step: n, Before: events.Inline(before), After: events.Inline(after), Digest: reading.Digest,
			Touched: reading.Touched, Changes: rules.Inline(reading.Changes),
		}, nil
	}
	return events.Preview{}, nil
}

// priorState has no State if an earlier step may change it. Where its state names its resources, only a read can tell.
func (r *Reviewer) priorState(ctx context.Context, n int, t target.Target, request target.Request) (target.Reading, error) {
	known := r.Plan.HasState(n)
	if !known && !r.Plan.Unnamed(n) {
		return target.Reading{}, nil
	}
	reading, err := t.Read(ctx, request)
	request.Before = reading.State
	if apart := err == nil && reading.State != nil && r.Plan.Name(r.Authority, n, request.Scope); !apart && !known {
		return target.Reading{}, nil
	}
	return reading, err
}

// readForPolicy returns nil where the policy's reads have to wait for the step: it has a
// bind, or a read has failed and an earlier step may yet make what it looks for.
func (r *Reviewer) readForPolicy(ctx context.Context, n int, step target.Request) (authority.Readings, error) {
	if len(r.Plan.Step(n).Bind) > 0 {
		return nil, nil
	}
	readings, err := consumer.ReadForPolicy(ctx, r.Env, r.Authority, step.Capability.Op, step)
	for _, read := range r.Authority.PolicyReads(step.Capability.Op) {
		if readings[read.Digest].Failure != "" && r.Plan.WritesBefore(n, read.Op) {
			return nil, nil
		}
	}
	return readings, err
}

func (x executor) readAhead(ctx context.Context, job rules.Job) rules.AheadReport {
	report := rules.AheadReport{TaskID: job.TaskID}
	for i := range job.Steps {
		args, err := x.env.Vault().Open(job.Steps[i].Args)
		if job.Steps[i].Args = events.Inline(args); err != nil {
			report.Err, _ = consumer.Failure(err)
			return report
		}
	}
	r := Reviewer{Env: x.env, Authority: *job.Authority, Intent: job.Intent}
	if r.Review(job.Steps, job.Numbers...); r.Plan.Refusal == nil {
		report.Err = r.ReadAhead(ctx, job.Preview)
	}
	report.Plan = r.Plan
	return report
}
