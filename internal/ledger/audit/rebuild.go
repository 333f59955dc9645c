package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

// Rebuild makes a stopped ledger's views anew, and with feed its EVENTS stream.
// It replaces nothing until the whole ledger has been read.
func Rebuild(ctx context.Context, s Store, feed bool) (head events.Head, err error) {
	ledger, err := s.Open(ctx)
	if err != nil {
		return head, err
	}
	defer ledger.Close()
	var old events.Head
	_ = projector.Inspect(s.viewsDir(), s.Log, func(v *projector.View) error { // views that cannot be read prove nothing
		old = v.Head()
		return nil
	})
	if err := ledger.Check(ctx, old); err != nil {
		return head, fmt.Errorf("%w (compared with the views; to trust the ledger as it is, remove %s)", err, s.viewsDir())
	}
	scratch, release, err := s.takeScratch(ctx)
	if err != nil {
		return head, err
	}
	defer func() { err = errors.Join(err, release()) }()
	views, err := projector.Open(scratch, nil, nil, s.Log)
	if err != nil {
		return head, err
	}
	err = views.CatchUp(ctx, ledger, func(at events.Head) { s.tell("rebuilding the views", at.Seq, ledger.SavedHead().Seq) })
	if err := cmp.Or(err, views.Close()); err != nil {
		return head, err
	}
	if err := os.RemoveAll(s.viewsDir()); err != nil {
		return head, err
	}
	if err := cmp.Or(os.Rename(scratch, s.viewsDir()), durable.Sync(s.Dir)); err != nil || !feed {
		return views.Head(), err
	}
	return views.Head(), s.republish(ctx, ledger)
}

func (s Store) republish(ctx context.Context, ledger *streams.Ledger) error {
	id, err := ID(ctx, ledger)
	if err != nil {
		return err
	}
	feed, err := s.Streams.Feed(ctx, s.Tenant)
	if err != nil {
		return err
	}
	if err := feed.Reset(ctx); err != nil {
		return err
	}
	publish := projector.Publishing(ctx, feed, projector.Source(s.Tenant, id), 0)
	_, err = ledger.Replay(ctx, events.Head{}, func(b streams.Batch) error {
		s.tell("rebuilding the event stream", b.Head.Seq, ledger.SavedHead().Seq)
		return publish(b)
	})
	if err != nil {
		return err
	}
	return feed.Finish(ctx)
}
