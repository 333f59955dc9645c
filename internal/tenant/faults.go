package tenant

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"example.com/amends/events"
	"example.com/amends/internal/overlay"
	"example.com/amends/internal/rules"
	"example.com/amends/internal/writer"
	"example.com/amends/streams"
)

var errViews = overlay.ErrUnreadable

// fail stops the tenant: no further event is written, and no effect starts.
func (t *Tenant) fail(err error) {
	if t.life.Err() == nil {
		t.log.Error().Err(t.explain(err)).Msg("the tenant has stopped")
		t.stop(err)
	}
}

// contained keeps a bug in one task from taking the other tenants with it.
func (t *Tenant) contained(perform func(context.Context, rules.Job) rules.Command) func(context.Context, rules.Job) rules.Command {
	return func(ctx context.Context, job rules.Job) rules.Command {
		defer func() {
			if broken := recover(); broken != nil {
				t.fail(fmt.Errorf("a task of intent %s broke: %v\n%s", job.Intent, broken, debug.Stack()))
			}
		}()
		return perform(ctx, job)
	}
}

// explain adds the way out to a fault.
func (t *Tenant) explain(err error) error {
	var next string
	switch {
	case errors.Is(err, events.ErrDamaged):
		next = "keep a copy of the data folder, then put back a backup of it; Amends does not run on a ledger that may have lost events"
	case errors.Is(err, events.ErrTooNew):
		next = "run the release that wrote it, or a later one"
	case errors.Is(err, streams.ErrFenced):
		next = "another Amends is writing this ledger; stop one of the two, then start the other again"
	case errors.Is(err, streams.ErrRefused):
		next = "free some disk space, or mend the disk, then start Amends again; nothing that was acknowledged is lost"
	case errors.Is(err, errViews):
		next = "start Amends again, and it will rebuild the views from the ledger"
	default:
		return fmt.Errorf("tenant %s: %w", t.options.Name, err)
	}
	return fmt.Errorf("tenant %s: %w\nnext: %s", t.options.Name, err, next)
}

// unwritable says why the tenant takes no commands, or returns nil.
func (t *Tenant) unwritable() *events.Failure {
	switch err := t.Err(); {
	case err != nil:
		return &events.Failure{Code: writer.CodeUnavailable, Message: "the ledger has stopped, and did not take this request: " + err.Error()}
	case t.writer == nil:
		return &events.Failure{Code: writer.CodeUnavailable, Message: "the ledger is open for reading only; start it with `amends serve`"}
	}
	return nil
}
