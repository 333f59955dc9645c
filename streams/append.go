package streams

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/base/wait"
)

const (
	inlineEventsBytesMax = 512 << 10 // more go into a blob
	publishTimeout       = 3 * time.Second
	resendPauseMin       = 10 * time.Millisecond
	resendPauseMax       = time.Second
	// storageWaitMax is how long a write waits for storage that is silent or full.
	storageWaitMax = time.Minute
)

var (
	// ErrFenced means that another writer has appended to the ledger. The frame was not stored.
	ErrFenced = errors.New("another writer has appended to the ledger")
	// ErrRefused means that storage said no, as it does when the disk is full. The frame was not stored.
	ErrRefused = errors.New("storage refused it")
	// ErrUnwritable means that a write has failed, or has gone unanswered for a minute.
	// The frame may have been stored; the next start will show.
	ErrUnwritable = errors.New("the ledger cannot be written")
)

// Append stores f as the frame that follows after, and returns the new head once
// the frame is synced. It resends through time-outs, for a minute at most.
// Unless an error wraps ErrFenced or ErrRefused, the frame may have been stored.
func (l *Ledger) Append(ctx context.Context, after events.Head, f events.Frame) (events.Head, error) {
	if f.Count < 1 || len(f.Events) == 0 {
		return after, fmt.Errorf("append frame %d: it holds no events", after.Seq+1)
	}
	if f.Epoch < after.Epoch {
		return after, fmt.Errorf("append frame %d of epoch %d after epoch %d: %w", after.Seq+1, f.Epoch, after.Epoch, ErrFenced)
	}
	l.appending.Lock()
	defer l.appending.Unlock()
	if len(f.Events) > inlineEventsBytesMax {
		blob, err := l.PutBlob(ctx, f.Events)
		if err != nil {
			return after, fmt.Errorf("append frame %d: %w", after.Seq+1, err)
		}
		f.Events, f.Blob = nil, &blob
	}
	b := Batch{after: after}
	var err error
	if b.Raw, b.Head, err = after.Extend(f); err == nil && f.Blob == nil {
		f.Seq, f.First, f.Events = b.Head.Seq, after.Position+1, bytes.Clone(f.Events) // the caller may reuse them
		b.Events, _ = f.Split()                                                        // if it fails, so will each reader
	}
	if err != nil {
		return after, err
	}
	return l.store(ctx, b)
}

// AppendStored is Append for a frame that was stored elsewhere. Its bytes stay as
// they are, so the copy has the hashes of the original. Put its blobs first.
func (l *Ledger) AppendStored(ctx context.Context, after events.Head, data []byte) (events.Head, error) {
	_, head, err := after.Next(data)
	if err != nil {
		return after, err
	}
	l.appending.Lock()
	defer l.appending.Unlock()
	return l.store(ctx, Batch{Head: head, Raw: data, after: after})
}

// store appends a frame and returns its head, or with an error the head before. The caller holds l.appending.
func (l *Ledger) store(ctx context.Context, b Batch) (events.Head, error) {
	after, head, data := b.after, b.Head, b.Raw
	if what := l.frameFiles.lost(); what != "" {
		return after, damaged(max(head.Seq-1, 1), "%s", what)
	}
	m := &nats.Msg{Subject: l.subject, Data: data, Header: expecting(head.Seq - 1)}
	err := l.resend(ctx, func() error {
		if err := l.publish(ctx, m); err != nil {
			return l.settle(ctx, head.Seq, data, err)
		}
		return nil
	})
	if err == nil {
		err = l.frameFiles.sync(head.Seq)
	}
	if err != nil {
		return after, fmt.Errorf("append frame %d: %w", head.Seq, err)
	}
	if what := l.frameFiles.lost(); what != "" {
		return after, damaged(head.Seq, "%s", what)
	}
	l.head.advance(head)
	l.tail.add(b)
	return head, nil
}

func expecting(last uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(last, 10)}}
}

func (l *Ledger) publish(ctx context.Context, m *nats.Msg) error {
	if err := l.disk.take(len(m.Data), 0); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	_, err := l.js.PublishMsg(ctx, m)
	return err
}

// settle works out what a failed publish means from what sequence seq holds now.
// Even a refusal needs this, since an earlier attempt may have been stored.
func (l *Ledger) settle(ctx context.Context, seq uint64, data []byte, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	m, err := l.frames.get(ctx, seq)
	gap, isGap := errors.AsType[*gapError](err)
	switch broken := l.writeFailure(); {
	case broken != nil: // what can be read back after a failed sync may not be on the disk
		return broken
	case err == nil && bytes.Equal(m.Data, data):
		return nil
	case err == nil:
		return ErrFenced
	case isGap && gap.seq == seq && gap.beyondEnd:
		if wrongSequence(cause) {
			return errUnsettled // a cluster has another's message in flight
		}
		return refusal(cause)
	}
	return l.explain(seq, err)
}

var errUnsettled = errors.New("the sequence is contended")

// writeFailure returns the error that has shut one of the ledger's streams, if any has.
func (l *Ledger) writeFailure() error {
	if err := cmp.Or(l.writeError(l.frames.name), l.writeError(l.blobs.name)); err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	}
	return nil
}

// resend repeats attempt until it succeeds, fails for good, or has outlasted l.waitMax.
func (l *Ledger) resend(ctx context.Context, attempt func() error) error {
	began := time.Now()
	for pause := resendPauseMin; ; pause = min(2*pause, resendPauseMax) {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := attempt()
		if err == nil || !transient(err) {
			return err
		}
		switch broken := l.writeFailure(); {
		case broken != nil:
			return broken
		case ctx.Err() != nil:
		case time.Since(began) > l.waitMax:
			return fmt.Errorf("%w: storage has taken nothing for %s: %w", ErrUnwritable, l.waitMax, err)
		default:
			l.log.Warn().Err(err).Str("tenant", l.tenant).Msg("storage has not taken a write; sending it again")
		}
		wait.Sleep(ctx, pause)
	}
}
