package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"example.com/amends/events"
	"example.com/amends/internal/ledger/overlay"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

// A viewCheck projects the ledger anew, to compare rows at the frame that the stored views have reached.
type viewCheck struct {
	stored  *projector.View // nil if there are none
	scratch *projector.Views
	rows    int
}

func (v *verifier) compareViews(ctx context.Context, at events.Head) error {
	stored := v.views.stored
	if stored == nil || stored.Head().Seq != at.Seq {
		return nil
	}
	if stored.Head() != at {
		v.report.add(Fault{Part: PartViews, Frame: at.Seq, Next: nextAhead,
			Message: fmt.Sprintf("the views were built from another frame %d than the ledger has", at.Seq)})
		return nil
	}
	if err := v.views.scratch.Sync(ctx, at.Position); err != nil {
		return err
	}
	v.tell("comparing the views", at.Seq, v.saved.Seq)
	return v.views.scratch.Read(func(rebuilt *projector.View) error { return v.compareRows(ctx, stored, rebuilt) })
}

func (v *verifier) compareRows(ctx context.Context, stored, rebuilt *projector.View) error {
	var unreadable error
	next, stop := iter.Pull2(func(yield func(string, []byte) bool) { unreadable = stored.Rows(yield) })
	defer stop()
	fault := func(key, what string) {
		v.report.add(Fault{Part: PartViews, Message: fmt.Sprintf("row %.200q %s", key, what), Next: nextViews})
	}
	key, value, more := next()
	surplus := func(before func() bool) {
		for ; more && before() && ctx.Err() == nil; key, value, more = next() {
			fault(key, "does not follow from the ledger")
		}
	}
	err := rebuilt.Rows(func(wantKey string, want []byte) bool {
		if surplus(func() bool { return key < wantKey }); unreadable != nil {
			return false
		}
		if v.views.rows++; !more || key != wantKey {
			fault(wantKey, "is missing")
		} else {
			if !bytes.Equal(value, want) {
				fault(key, "differs from what the ledger gives")
			}
			key, value, more = next()
		}
		return ctx.Err() == nil
	})
	if err != nil {
		return err
	}
	if surplus(func() bool { return true }); errors.Is(unreadable, overlay.ErrUnreadable) {
		v.report.add(Fault{Part: PartViews, Message: unreadable.Error(), Next: nextViews})
		return nil
	}
	return errors.Join(unreadable, ctx.Err())
}

func (v *verifier) judgeViews() {
	if v.views.stored == nil {
		return
	}
	at, end := v.views.stored.Head().Seq, v.report.Head.Seq
	if at > end {
		v.report.add(Fault{Part: PartViews, Frame: end + 1, Next: nextAhead,
			Message: fmt.Sprintf("the views were built from %d frames, and the ledger has %d", at, end)})
	}
	v.report.passed(PartViews, "%d rows match%s", v.views.rows, lag(at, end, "frame"))
}

func lag(at, end uint64, noun string) string {
	if at >= end {
		return ""
	}
	return fmt.Sprintf(", as of %s %d; the rest will follow", noun, at)
}

type message struct {
	position uint64
	kind     string
	data     []byte
}

// A feedCheck reads the EVENTS stream in step with the ledger.
type feedCheck struct {
	next    func() (message, bool)
	ahead   message // the first that has not been compared; zero at the end
	err     error   // that ended the stream's replay
	last    uint64
	matched int
	absent  bool
}

func (v *verifier) openFeed(ctx context.Context) (stop func(), err error) {
	if v.FeedFault != nil {
		v.report.add(Fault{Part: PartEvents, Message: plain(v.FeedFault) + "; opening the store may have discarded the stream", Next: nextEvents})
		return func() {}, nil //nolint:nilerr // Damage goes into the report.
	}
	feed, err := v.Streams.Feed(ctx, v.Tenant)
	if err != nil {
		return nil, err
	}
	f := &v.feed
	if stage, err := feed.Stage(ctx); err != nil || stage == streams.FeedAbsent {
		f.absent = true
		return func() {}, err
	}
	f.next, stop = iter.Pull(func(yield func(message) bool) {
		f.err = feed.Replay(ctx, func(position uint64, kind string, data []byte) error {
			if !yield(message{position, kind, data}) {
				return context.Canceled
			}
			return nil
		})
	})
	f.ahead, _ = f.next()
	return stop, nil
}

func (v *verifier) compareMessage(frame events.Head, e events.Event) error {
	f := &v.feed
	if f.ahead.position != e.Position { // it has aged out, or is still to come
		return nil
	}
	want, err := projector.Message(v.source, frame, e)
	if err != nil {
		return fmt.Errorf("%w: event %d cannot be written as JSON: %w", events.ErrDamaged, e.Position, err)
	}
	if f.ahead.kind != e.Body.Kind() || !bytes.Equal(f.ahead.data, want) {
		v.report.add(Fault{Part: PartEvents, Frame: frame.Seq, Event: e.Position, Next: nextEvents,
			Message: fmt.Sprintf("message %d differs from the ledger's event %d (%s)", e.Position, e.Position, e.Body.Kind())})
	}
	f.last, f.matched = e.Position, f.matched+1
	f.ahead, _ = f.next()
	return nil
}

func (v *verifier) judgeFeed() error {
	switch f, end := &v.feed, v.report.Head.Position; {
	case f.absent:
		v.report.passed(PartEvents, "0 messages match; it is built when it is first read")
	case f.ahead.position != 0:
		v.report.add(Fault{Part: PartEvents, Event: f.ahead.position, Next: nextAhead,
			Message: fmt.Sprintf("the stream holds message %d, and the ledger ends at event %d", f.ahead.position, end)})
	case errors.Is(f.err, streams.ErrFeedMismatch):
		v.report.add(Fault{Part: PartEvents, Message: f.err.Error(), Next: nextEvents})
	case f.err != nil:
		return f.err
	default:
		v.report.passed(PartEvents, "%d messages match%s", f.matched, lag(f.last, end, "event"))
	}
	return nil
}
