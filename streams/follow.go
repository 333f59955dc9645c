package streams

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
)

const (
	// pollInterval is how often a follower that does not write looks for more.
	pollInterval = time.Second
	// watchInterval is how often one that waits for this process makes sure that the stream is still there.
	watchInterval = 3 * time.Second
)

// A Batch is one frame, checked against the chain. Its receiver may keep it, and must not change it.
type Batch struct {
	Head   events.Head // after this frame
	Events []events.Stored
	Raw    []byte // the stored message

	after events.Head // the head that it follows; set only in the tail
}

// Replay calls each for every frame from after to the stream's present end, and
// returns the head of the last one that each accepted. A gap or a broken chain
// is an error that wraps events.ErrDamaged.
func (l *Ledger) Replay(ctx context.Context, after events.Head, each func(Batch) error) (events.Head, error) {
	info, err := l.frames.state(ctx)
	if err != nil {
		return after, l.explain(1, err)
	}
	return l.read(ctx, "replay", after, info.State.LastSeq, each)
}

// Follow is Replay without an end. It takes this process's frames from the tail, and reads
// the stream only when it is further behind. It returns the error of ctx, of each, or of the ledger.
//
// Invariant: once this process has appended, a follower gets no frame beyond
// its last append. So a deposed writer's consumers never see its successor's.
func (l *Ledger) Follow(ctx context.Context, follower string, head events.Head, each func(Batch) error) error {
	head, err := l.read(ctx, follower, head, head.Seq, each) // which only checks it
	pace, watch := l.paceOf(follower), time.NewTicker(watchInterval)
	defer watch.Stop()
	for pause, caughtUp := time.Duration(0), time.Now(); err == nil && ctx.Err() == nil; {
		switch b, appended, grown := l.tail.after(head); {
		case b.Events != nil:
			head, err = b.Head, each(b)
		case b.Raw != nil:
			if b, err = l.unpack(ctx, head, b.Raw); err == nil {
				head, err = b.Head, each(b)
			}
		case head.Seq < appended:
			head, err = l.read(ctx, follower, head, appended, each)
		case appended > 0:
			select {
			case <-grown:
				pace.await(ctx, caughtUp)
				caughtUp = time.Now()
			case <-watch.C:
				err = l.reaches(ctx, appended)
			case <-ctx.Done():
			}
		default:
			if stored := l.poll(ctx, pause, grown); stored > head.Seq {
				head, err = l.read(ctx, follower, head, stored, func(b Batch) error {
					l.head.advance(b.Head) // a node that follows keeps a head too
					return each(b)
				})
			}
			pause = pollInterval
		}
	}
	if err == nil {
		return ctx.Err()
	}
	return err
}

// reaches returns an error if an embedded stream is known to have lost a frame. A replica in a cluster may only be behind.
func (l *Ledger) reaches(ctx context.Context, seq uint64) error {
	if onCluster(l.js) {
		return nil
	}
	info, err := l.frames.state(ctx)
	switch {
	case transient(err):
		return nil
	case err == nil && info.State.LastSeq < seq:
		err = shortStream(info.State.LastSeq, seq)
	}
	return l.explain(seq, err)
}

// poll returns the stream's last sequence after a pause, or 0 if that is not known or no longer wanted.
func (l *Ledger) poll(ctx context.Context, pause time.Duration, grown <-chan struct{}) uint64 {
	select {
	case <-grown:
		return 0
	case <-ctx.Done():
		return 0
	case <-time.After(pause):
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeoutFirst)
	defer cancel()
	info, err := l.frames.state(ctx)
	if _, appended, _ := l.tail.after(events.Head{}); err != nil || appended > 0 {
		return 0
	}
	return info.State.LastSeq
}

func (l *Ledger) read(ctx context.Context, consumer string, head events.Head, last uint64, each func(Batch) error) (events.Head, error) {
	if err := l.checkBlocks(head.Seq); err != nil {
		return head, err
	}
	if err := l.Check(ctx, head); err != nil {
		return head, err
	}
	c := cursor{source: l.frames, consumer: consumer, next: head.Seq + 1, last: last}
	c.each = func(m *jetstream.RawStreamMsg) error {
		batch, err := l.unpack(ctx, head, m.Data)
		if err == nil { // a reader can get a frame before its writer hears of it
			err = l.frameFiles.sync(batch.Head.Seq)
		}
		if err == nil {
			err = each(batch)
		}
		if err == nil {
			head = batch.Head
		}
		return err
	}
	err := c.run(ctx)
	return head, l.explain(c.next, err)
}

func (l *Ledger) unpack(ctx context.Context, after events.Head, data []byte) (Batch, error) {
	f, head, err := after.Next(data)
	if err != nil {
		return Batch{}, err
	}
	if f.Blob != nil {
		if f.Events, err = l.Blob(ctx, *f.Blob); err != nil {
			return Batch{}, fmt.Errorf("%w; it holds the events of frame %d", err, f.Seq)
		}
	}
	stored, err := f.Split()
	return Batch{Head: head, Events: stored, Raw: data}, err
}
