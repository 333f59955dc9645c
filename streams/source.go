package streams

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/internal/base/wait"
)

const (
	// A consumer has about two pulls under way, each of at most this much.
	pullMessagesMax = 512
	pullBytesMax    = 2 << 20

	// A consumer that hears nothing for this long asks whether it should have.
	// The wait doubles while the stream is idle.
	silenceMin = time.Second
	silenceMax = 8 * time.Second

	consumerIdleMax = 5 * time.Minute // before JetStream removes an abandoned consumer
	deleteTimeout   = time.Second
)

// A source is a stream that is read in strict sequence.
type source struct {
	// Its Info method writes to the handle, so concurrent callers use state instead.
	jetstream.Stream
	js   jetstream.JetStream
	name string
}

// A gapError says that a stream lacks a message that it should hold.
type gapError struct {
	seq       uint64
	what      string
	beyondEnd bool
}

func (e *gapError) Error() string { return fmt.Sprintf("message %d %s", e.seq, e.what) }

func shortStream(last, wanted uint64) *gapError {
	return &gapError{last + 1, fmt.Sprintf("is missing: the stream ends at %d, short of %d", last, wanted), true}
}

// openSource leaves the configuration of an existing stream as it is.
func openSource(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, create bool) (source, error) {
	stream, err := js.Stream(ctx, config.Name)
	if create && errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return source{}, fmt.Errorf("open stream %s: %w", config.Name, err)
	}
	return source{stream, js, config.Name}, nil
}

func (s source) state(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return nil, fmt.Errorf("look up stream %s: %w", s.name, err)
	}
	return stream.CachedInfo(), nil
}

// GetLastMsgForSubject says so if the stream is gone. A direct request then only goes unanswered.
func (s source) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	m, err := s.Stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, nats.ErrNoResponders) {
		if _, gone := s.state(ctx); errors.Is(gone, jetstream.ErrStreamNotFound) {
			return nil, gone
		}
	}
	return m, err
}

// get returns one message, or a *gapError for the first that is known to be missing.
func (s source) get(ctx context.Context, seq uint64) (*jetstream.RawStreamMsg, error) {
	m, err := s.GetMsg(ctx, seq)
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return m, err
	}
	info, err := s.state(ctx)
	if err != nil {
		return nil, err
	}
	if info.State.LastSeq < seq {
		return nil, shortStream(info.State.LastSeq, seq)
	}
	// It may have arrived between the two questions.
	if m, err = s.GetMsg(ctx, seq); errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, &gapError{seq: seq, what: "is missing or corrupt in the store"}
	}
	return m, err
}

// A cursor is an ordered consumer: temporary, unacknowledged, and replaced from
// the next sequence whenever a delivery goes astray. The one in nats.go will not
// do, because JetStream passes over a corrupt message in silence: it would skip
// the message, or wait for ever if that was the last.
type cursor struct {
	source
	consumer string
	next     uint64 // the sequence to deliver next
	last     uint64 // the sequence to stop after
	each     func(*jetstream.RawStreamMsg) error
}

// run delivers each message once and in order. An error from each comes back as it is.
func (c *cursor) run(ctx context.Context) error {
	if onCluster(c.js) {
		return c.fetch(ctx)
	}
	for pause := resendPauseMin; c.next <= c.last; pause = min(2*pause, resendPauseMax) {
		from := c.next
		again, err := c.consume(ctx)
		if ctx.Err() != nil && (again || err == nil) && c.next <= c.last {
			return ctx.Err()
		}
		if !again {
			return err
		}
		if c.next > from {
			pause = resendPauseMin
		}
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// consume reads through one consumer, and says whether another should take over.
func (c *cursor) consume(ctx context.Context) (again bool, err error) {
	name := c.consumer + "=" + rand.Text()[:12]
	consumer, err := c.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Name:              name,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       c.next,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: consumerIdleMax,
	})
	if err != nil {
		return transient(err), fmt.Errorf("create consumer %s of %s: %w", name, c.name, err)
	}
	defer c.remove(ctx, name)
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(pullMessagesMax, pullBytesMax))
	if err != nil {
		return transient(err), fmt.Errorf("start consumer %s of %s: %w", name, c.name, err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	return c.deliver(ctx, messages)
}

func (c *cursor) deliver(ctx context.Context, messages jetstream.MessagesContext) (again bool, err error) {
	for silence := silenceMin; c.next <= c.last; {
		m, err := messages.Next(jetstream.NextMaxWait(silence))
		if errors.Is(err, nats.ErrTimeout) {
			if behind, err := c.behind(ctx); behind || err != nil {
				return err == nil || transient(err), err
			}
			silence = min(2*silence, silenceMax)
			continue
		}
		if err != nil {
			return true, nil //nolint:nilerr // If the cause lasts, creating the next consumer reports it.
		}
		if done, again, err := c.take(ctx, m); done {
			return again, err
		}
		silence = silenceMin
	}
	return false, nil
}

// take delivers a message if it is the next. With done, this consumer is of no further use.
func (c *cursor) take(ctx context.Context, m jetstream.Msg) (done, again bool, err error) {
	meta, err := m.Metadata()
	if err != nil {
		return true, false, fmt.Errorf("read stream %s: %w", c.name, err)
	}
	switch seq := meta.Sequence.Stream; {
	case seq > c.next:
		_, err := c.get(ctx, c.next)
		return true, err == nil || transient(err), err
	case seq == c.next:
		if err := c.pass(&jetstream.RawStreamMsg{Sequence: seq, Subject: m.Subject(), Header: m.Headers(), Data: m.Data()}); err != nil {
			return true, false, err
		}
	}
	return false, false, nil
}

// behind reports whether the stream holds a message that has not been delivered.
func (c *cursor) behind(ctx context.Context) (bool, error) {
	info, err := c.state(ctx)
	switch {
	case err != nil:
		return false, err
	case info.State.LastSeq+1 < c.next:
		return false, shortStream(info.State.LastSeq, c.next-1)
	case info.State.LastSeq < c.next:
		return false, nil
	}
	_, err = c.get(ctx, c.next)
	return true, err
}

func (c *cursor) remove(ctx context.Context, consumer string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
	defer cancel()
	_ = c.DeleteConsumer(ctx, consumer) // otherwise it goes when it has been idle
}

func (c *cursor) pass(m *jetstream.RawStreamMsg) error {
	if err := c.each(m); err != nil {
		return err
	}
	c.next++
	return nil
}
