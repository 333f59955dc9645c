package projector

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"example.com/amends/events"
	"example.com/amends/internal/userjson"
	"example.com/amends/streams"
)

const feedRetryAfter = time.Second

// A cloudEvent is one message of the EVENTS stream, and one line of an export.
type cloudEvent struct {
	SpecVersion string      `json:"specversion"`
	ID          string      `json:"id"`
	Source      string      `json:"source"`
	Type        string      `json:"type"`
	Subject     string      `json:"subject,omitempty"`
	Time        events.Time `json:"time"`
	Kind        string      `json:"kind"`
	Actor       string      `json:"actor"`
	Cause       string      `json:"cause,omitempty"`
	Traceparent string      `json:"traceparent,omitempty"`
	Frame       string      `json:"frame"`
	FrameHash   string      `json:"framehash"`
	Omitted     string      `json:"omitted,omitempty"` // "values" or "data", if the message would be too large
	Data        events.Body `json:"data,omitempty"`
}

// Source names a ledger in its events.
func Source(tenant, ledger string) string { return "/amends/" + tenant + "/" + ledger }

// JSON returns an event as CloudEvents JSON. It may change e's body.
func JSON(source string, frame events.Head, e events.Event) ([]byte, error) {
	return userjson.Encode(envelope(source, frame, e))
}

func envelope(source string, frame events.Head, e events.Event) *cloudEvent {
	switch b := e.Body.(type) {
	case *events.TokenCreated:
		b.TokenHash = ""
	case *events.SessionOpened:
		b.TokenHash = ""
	}
	c := &cloudEvent{
		SpecVersion: "1.0", ID: strconv.FormatUint(e.Position, 10), Source: source, Type: e.Body.Kind(), Subject: e.Intent, Time: e.Time,
		Kind: e.Body.Kind(), Actor: e.Actor, Frame: strconv.FormatUint(frame.Seq, 10), FrameHash: frame.Hash, Data: e.Body,
		Traceparent: e.Traceparent,
	}
	if e.Cause != 0 {
		c.Cause = strconv.FormatUint(e.Cause, 10)
	}
	return c
}

// Message is JSON cut to fit the EVENTS stream: if need be, users' values give
// way to their sizes, and then the data altogether. The ledger has all of it.
func Message(source string, frame events.Head, e events.Event) ([]byte, error) {
	c := envelope(source, frame, e)
	message, err := userjson.Encode(c)
	if err == nil && len(message) > streams.FeedMessageBytesMax {
		c.Omitted = "values"
		events.Walk(c.Data, func(p *events.Payload) {
			if p.Blob == nil {
				*p = events.Inline(fmt.Appendf(nil, `{"$omitted_bytes":%d}`, len(p.JSON)))
			}
		}, nil)
		message, err = userjson.Encode(c)
	}
	if err == nil && len(message) > streams.FeedMessageBytesMax {
		c.Omitted, c.Data = "data", nil
		message, err = userjson.Encode(c)
	}
	return message, err
}

// A Publisher is the consumer that keeps the EVENTS stream level with the ledger.
type Publisher struct {
	Views   *Views
	Ledger  *streams.Ledger
	Feed    *streams.Feed
	Source  string
	Durable func() uint64 // the position of the ledger's last event
	// Leading, in a cluster, returns nil if no other node has taken the ledger over.
	Leading func(context.Context) error
	Log     zerolog.Logger
}

// Run publishes until ctx ends or the ledger proves unreadable. Trouble with
// the EVENTS stream itself only delays it.
func (p Publisher) Run(ctx context.Context) error {
	for {
		err := p.publish(ctx, func(from events.Head, each func(streams.Batch) error) error {
			return p.follow(ctx, from, each)
		})
		if ctx.Err() != nil || errors.Is(err, events.ErrDamaged) || errors.Is(err, events.ErrTooNew) {
			return err
		}
		p.Log.Warn().Err(err).Msg("the event stream is behind, and will catch up")
		select {
		case <-ctx.Done():
		case <-time.After(feedRetryAfter):
		}
	}
}

// follow also watches for messages that a cluster loses with a server. Without
// that, the loss would show only when the ledger has another event.
func (p Publisher) follow(ctx context.Context, from events.Head, each func(streams.Batch) error) error {
	if p.Leading == nil {
		return p.Ledger.Follow(ctx, "events", from, each)
	}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return p.Ledger.Follow(ctx, "events", from, each) })
	both.Go(func() (err error) {
		for ; err == nil; err = p.Feed.Flush(ctx) {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(feedRetryAfter):
			}
		}
		return err
	})
	return both.Wait()
}

// CatchUp publishes up to the ledger's present end. It must not overlap Run.
func (p Publisher) CatchUp(ctx context.Context) error {
	return p.publish(ctx, func(from events.Head, each func(streams.Batch) error) error {
		if _, err := p.Ledger.Replay(ctx, from, each); err != nil {
			return err
		}
		return p.Feed.Flush(ctx)
	})
}

func (p Publisher) publish(ctx context.Context, read func(from events.Head, each func(streams.Batch) error) error) error {
	last, err := p.Feed.Last(ctx)
	if errors.Is(err, streams.ErrFeedAstray) || err == nil && last > p.Durable() {
		if p.Leading != nil { // the stream is also ahead of a writer that was deposed
			if err := p.Leading(ctx); err != nil {
				return err
			}
		}
		p.Log.Warn().Err(err).Msg("the event stream does not match the ledger, and will be rebuilt from it")
		last, err = 0, p.Feed.Reset(ctx)
	}
	var from events.Head
	if err == nil {
		err = p.Views.Read(func(v *View) (err error) {
			from, err = v.checkpointAt(last)
			return err
		})
	}
	if err != nil {
		return err
	}
	return read(from, func(b streams.Batch) error {
		for _, stored := range b.Events {
			if stored.Position <= last {
				continue
			}
			e, err := stored.Decode()
			var message []byte
			if err == nil {
				message, err = Message(p.Source, b.Head, e)
			}
			if err == nil && e.Position < b.Head.Position {
				err = p.Feed.Precede(ctx, e.Position, stored.Kind, message)
			} else if err == nil {
				err = p.Feed.Publish(ctx, e.Position, stored.Kind, message)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
