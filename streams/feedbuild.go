package streams

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/internal/base/wait"
)

// A FeedStage says how far a tenant's EVENTS stream has come. The stream is made
// only when a reader first wants it, and is kept level with the ledger from then on.
//
// With the stream, an intent of `make bench` is 14 to 25 more JetStream messages, for about an eighth of the server's CPU.
type FeedStage int

// The stages, in order.
const (
	FeedAbsent FeedStage = iota
	FeedBuilding
	FeedBuilt
)

const (
	// buildingKey marks, in its metadata, a stream that has yet to reach the ledger's end.
	buildingKey = "amends.building"
	// A reader that waits for the stream looks again after wantPause, which doubles.
	wantPauseMin = 5 * time.Millisecond
	wantPauseMax = 200 * time.Millisecond
	wantTimeout  = time.Second // for the answer of the tenant's writer
)

func wantSubject(tenant string) string { return "amends.wanted." + tenant }

// stageOf returns the stream's description too, unless it is absent.
func stageOf(ctx context.Context, js jetstream.JetStream, name string) (FeedStage, *jetstream.StreamInfo, error) {
	info, err := source{js: js, name: name}.state(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return FeedAbsent, nil, nil
	case err != nil:
		return FeedAbsent, nil, err
	case info.Config.Metadata[buildingKey] != "":
		return FeedBuilding, info, nil
	}
	return FeedBuilt, info, nil
}

// Stage looks up how far the stream has come.
func (f *Feed) Stage(ctx context.Context) (FeedStage, error) {
	stage, _, err := stageOf(ctx, f.source.js, f.source.name)
	return stage, err
}

// Listen signals when a reader wants the stream, until ctx ends. It tells each where the ledger ends.
func (f *Feed) Listen(ctx context.Context, position func() uint64) (<-chan struct{}, error) {
	wanted := make(chan struct{}, 1)
	sub, err := f.source.js.Conn().Subscribe(wantSubject(f.tenant), func(m *nats.Msg) {
		wait.Wake(wanted)
		_ = m.Respond(strconv.AppendUint(nil, position(), 10)) // otherwise it asks again
	})
	if err != nil {
		return nil, fmt.Errorf("listen for the readers of %s: %w", f.source.name, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	return wanted, nil
}

// Begin makes the stream, empty and at FeedBuilding.
func (f *Feed) Begin(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.begin(ctx)
}

func (f *Feed) begin(ctx context.Context) error {
	if _, err := f.source.js.CreateStream(ctx, f.config(f.maxAge, map[string]string{buildingKey: "true"})); err != nil {
		return fmt.Errorf("create stream %s: %w", f.source.name, err)
	}
	return nil
}

// Finish takes the stream to FeedBuilt. It may be repeated.
func (f *Feed) Finish(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.flush(ctx); err != nil {
		return err
	}
	info, err := f.source.state(ctx)
	if err != nil {
		return asMismatch(err)
	}
	if marks := info.Config.Metadata; marks[buildingKey] != "" {
		delete(marks, buildingKey)
		if _, err := f.source.js.UpdateStream(ctx, f.config(info.Config.MaxAge, marks)); err != nil {
			return fmt.Errorf("mark %s as built: %w", f.source.name, err)
		}
	}
	f.building = false
	return nil
}

// Resume is ResumeFeed for this stream.
func (f *Feed) Resume(ctx context.Context) error { return ResumeFeed(ctx, f.source.js, f.tenant) }

// ResumeFeed ends the pause of the stream's consumers, if it is built.
func ResumeFeed(ctx context.Context, js jetstream.JetStream, tenant string) error {
	stream, err := js.Stream(ctx, FeedStream(tenant))
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); info.Config.Metadata[buildingKey] != "" || info.State.Consumers == 0 {
		return nil
	}
	consumers := stream.ListConsumers(ctx)
	for c := range consumers.Info() {
		if !c.Paused {
			continue
		}
		if _, failed := stream.ResumeConsumer(ctx, c.Name); !errors.Is(failed, jetstream.ErrConsumerNotFound) {
			err = errors.Join(err, failed)
		}
	}
	return errors.Join(err, consumers.Err())
}

// A WantedFeed is an EVENTS stream as a reader finds it.
type WantedFeed struct {
	Info     *jetstream.StreamInfo
	Building bool
	Position uint64 // where the ledger ends, if it is Building
}

// WantFeed has a tenant's writer build the EVENTS stream, unless it is built. It waits
// for that until a time, and beyond that only for the stream to exist.
func WantFeed(ctx context.Context, js jetstream.JetStream, tenant string, until time.Time) (WantedFeed, error) {
	for pause := wantPauseMin; ; pause = min(2*pause, wantPauseMax) {
		stage, info, err := stageOf(ctx, js, FeedStream(tenant))
		if err != nil || stage == FeedBuilt {
			return WantedFeed{Info: info}, err
		}
		position, err := askWriter(ctx, js.Conn(), tenant)
		switch {
		case time.Now().Before(until):
		case errors.Is(err, nats.ErrNoResponders):
			return WantedFeed{}, errors.New("the event stream is not built yet, and its tenant is not running; try again when /readyz answers 200")
		case err == nil && stage == FeedBuilding:
			return WantedFeed{Info: info, Building: true, Position: position}, nil
		}
		if !wait.Sleep(ctx, pause) {
			return WantedFeed{}, fmt.Errorf("wait for the event stream to be made: %w", ctx.Err())
		}
	}
}

func askWriter(ctx context.Context, conn *nats.Conn, tenant string) (position uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, wantTimeout)
	defer cancel()
	m, err := conn.RequestWithContext(ctx, wantSubject(tenant), nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(m.Data), 10, 64)
}
