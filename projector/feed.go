package projector

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"example.com/amends/events"
	"example.com/amends/internal/base/wait"
	"example.com/amends/streams"
)

const (
	feedRetryAfter    = time.Second
	messageBytesUsual = 8 << 10
	// buildPassMax is how long the last pass over the ledger may take, and so bounds how far a stream lags when it counts as built.
	buildPassMax = 250 * time.Millisecond
)

// A Publisher is the consumer that builds the EVENTS stream once a reader wants it, and then keeps it level with the ledger.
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
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var wanted <-chan struct{}
	for {
		var err error
		if wanted == nil {
			wanted, err = p.Feed.Listen(ctx, p.Durable)
		}
		if err == nil {
			err = p.build(ctx, wanted)
		}
		if err == nil {
			err = p.keepLevel(ctx)
		}
		if ctx.Err() != nil || errors.Is(err, events.ErrDamaged) || errors.Is(err, events.ErrTooNew) {
			return err
		}
		if !errors.Is(err, errReset) {
			p.Log.Warn().Err(err).Msg("the event stream is behind, and will catch up")
			wait.Sleep(ctx, feedRetryAfter)
		}
	}
}

// build returns once the stream is built.
func (p Publisher) build(ctx context.Context, wanted <-chan struct{}) error {
	stage, err := p.Feed.Stage(ctx)
	if err == nil && stage == streams.FeedAbsent {
		select {
		case <-wanted:
		case <-ctx.Done():
			return ctx.Err()
		}
		p.Log.Info().Uint64("events", p.Durable()).Msg("building the event stream for its first reader")
		err = p.Feed.Begin(ctx)
	}
	for behind := stage != streams.FeedBuilt; err == nil && behind; {
		began, end := time.Now(), p.Durable()
		err = p.publish(ctx, p.replay)
		behind = p.Durable() > end && time.Since(began) > buildPassMax
	}
	if err != nil {
		return err
	}
	return p.Feed.Finish(ctx)
}

// keepLevel publishes, and meanwhile resumes the consumers that waited for the building.
// No event may wait for that: a cluster cannot list the consumers while the server of one is down.
func (p Publisher) keepLevel(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var resuming sync.WaitGroup
	defer resuming.Wait()
	defer stop()
	resuming.Go(func() {
		for p.Feed.Resume(ctx) != nil {
			if !wait.Sleep(ctx, feedRetryAfter) {
				return
			}
		}
	})
	return p.publish(ctx, p.follow)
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
			if !wait.Sleep(ctx, feedRetryAfter) {
				return ctx.Err()
			}
		}
		return err
	})
	return both.Wait()
}

// CatchUp publishes up to the ledger's present end, if the stream is built. It must not overlap Run.
func (p Publisher) CatchUp(ctx context.Context) error {
	if stage, err := p.Feed.Stage(ctx); err != nil || stage != streams.FeedBuilt {
		return err
	}
	return p.publish(ctx, p.replay)
}

func (p Publisher) replay(ctx context.Context, from events.Head, each func(streams.Batch) error) error {
	if _, err := p.Ledger.Replay(ctx, from, each); err != nil {
		return err
	}
	return p.Feed.Flush(ctx)
}

// errReset has Run build the stream again.
var errReset = errors.New("it did not match the ledger, and was emptied")

func (p Publisher) publish(ctx context.Context, read func(context.Context, events.Head, func(streams.Batch) error) error) error {
	last, err := p.Feed.Last(ctx)
	if errors.Is(err, streams.ErrFeedMismatch) || err == nil && last > p.Durable() {
		if p.Leading != nil { // the stream is also ahead of a writer that was deposed
			if err := p.Leading(ctx); err != nil {
				return err
			}
		}
		p.Log.Warn().Err(err).Msg("the event stream does not match the ledger, and will be rebuilt from it")
		return cmp.Or(p.Feed.Reset(ctx), errReset)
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
	return read(ctx, from, Publishing(ctx, p.Feed, p.Source, last))
}

// Publishing returns a reader of the ledger that puts its events after a position on the EVENTS stream.
func Publishing(ctx context.Context, feed *streams.Feed, source string, last uint64) func(streams.Batch) error {
	room := make([]byte, messageBytesUsual)
	return func(b streams.Batch) error {
		for _, stored := range b.Events {
			if stored.Position <= last {
				continue
			}
			e, err := stored.Decode()
			var message []byte
			if err == nil {
				message, err = messageIn(room, source, b.Head, e)
			}
			if err == nil && e.Position < b.Head.Position {
				err = feed.PublishUnacknowledged(ctx, e.Position, stored.Kind, message)
			} else if err == nil {
				err = feed.Publish(ctx, e.Position, stored.Kind, message)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
