package natsserver

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/streams"
)

// The EVENTS stream is built when a reader first asks about it. Until it is built,
// no answer may pass a part of it for the whole: the stream is described with every
// event of the ledger, its consumers are paused, and what needs its end is refused.

const (
	// buildPatience is how long a reader's first request waits for the stream. NATS clients give up after 5 s.
	buildPatience = 3 * time.Second
	// buildPause outlasts any building, whose end cuts it short.
	buildPause = 365 * 24 * time.Hour
)

// want returns the zero WantedFeed for any stream but EVENTS.
func (r *reader) want(ctx context.Context, stream string) (streams.WantedFeed, error) {
	if stream != streams.FeedStream(r.Tenant) {
		return streams.WantedFeed{}, nil
	}
	if r.patientUntil.IsZero() {
		r.patientUntil = time.Now().Add(buildPatience)
	}
	feed, err := streams.WantFeed(ctx, r.proxy.back, r.Tenant, r.patientUntil)
	if err == nil && !feed.Building {
		r.patientUntil = time.Time{}
	}
	return feed, err
}

func stillBuilding(feed streams.WantedFeed) error {
	return fmt.Errorf("the event stream is being built, and has %d of %d events; try again later, or read it from the first event or from a sequence",
		feed.Info.State.LastSeq, feed.Position)
}

// asBuilt describes the stream as its readers will find it.
func asBuilt(feed streams.WantedFeed) *jetstream.StreamInfo {
	if state := &feed.Info.State; feed.Position > state.LastSeq {
		state.Msgs += feed.Position - state.LastSeq
		state.FirstSeq, state.LastSeq = max(state.FirstSeq, 1), feed.Position
	}
	return feed.Info
}

// askStream calls STREAM.INFO or STREAM.MSG.GET.
func (r *reader) askStream(ctx context.Context, verb, stream string, body []byte) ([]byte, error) {
	feed, err := r.want(ctx, stream)
	if err != nil {
		return nil, err
	}
	if !feed.Building {
		return r.proxy.ask(ctx, verb+stream, body)
	}
	var request server.JSApiStreamInfoRequest
	if verb != "STREAM.INFO." || json.Unmarshal(body, &request) == nil && request.SubjectsFilter != "" {
		return nil, stillBuilding(feed)
	}
	return json.Marshal(struct {
		Type string `json:"type"`
		*jetstream.StreamInfo
	}{server.JSApiStreamInfoResponseType, asBuilt(feed)})
}

// pauseIfBuilding keeps a new consumer from delivering until its stream is built.
func (r *reader) pauseIfBuilding(ctx context.Context, stream string, c *jetstream.ConsumerConfig) error {
	feed, err := r.want(ctx, stream)
	if err != nil || !feed.Building {
		return err
	}
	if c.DeliverPolicy != jetstream.DeliverAllPolicy && c.DeliverPolicy != jetstream.DeliverByStartSequencePolicy {
		return stillBuilding(feed)
	}
	c.PauseUntil = new(time.Now().Add(buildPause))
	return nil
}
