package natsserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/streams"
)

const (
	auditorConsumersMax = 32
	// readerConsumersMax of one stream leave the server room for its own: JetStream allows 1000.
	readerConsumersMax = 900
	auditorIdleMax     = time.Hour // before an auditor's consumer is removed
)

// A consumerID names a consumer as its reader knows it.
type consumerID struct{ stream, name string }

type createRequest struct {
	Stream string                   `json:"stream_name"`
	Config jetstream.ConsumerConfig `json:"config"`
	Action string                   `json:"action,omitempty"`
}

func (r *reader) createConsumer(ctx context.Context, stream string, body []byte) ([]byte, error) {
	if c := r.proxy.cluster; c != nil && len(c.LeafURLs) == 0 {
		return nil, forbidden("this node cannot serve consumers; its operator has to start it with --nats-leaf")
	}
	var request createRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, jetstream.ErrBadRequest.APIError()
	}
	id := consumerID{stream, cmp.Or(request.Config.Durable, request.Config.Name, rand.Text())}
	if err := r.checkOwn(id); err != nil {
		return nil, err
	}
	config, err := r.confine(request.Config)
	if err != nil {
		return nil, err
	}
	config.Name = r.prefix + id.name
	if err := r.pauseIfBuilding(ctx, stream, &config); err != nil {
		return nil, err
	}
	if err := r.keepBounds(ctx, id); err != nil {
		return nil, err
	}
	if body, err = json.Marshal(createRequest{stream, config, request.Action}); err != nil {
		return nil, err
	}
	answer, err := r.askConsumer(ctx, "CONSUMER.CREATE.", id, body)
	var created struct{ Paused bool }
	if err == nil && json.Unmarshal(answer, &created) == nil && created.Paused { // the building may have ended just before
		err = streams.ResumeFeed(ctx, r.proxy.back, r.Tenant)
	}
	return answer, err
}

func (r *reader) checkOwn(id consumerID) error {
	switch {
	case r.subscribes() && id.name != r.Name:
		return forbidden("a subscriber has one consumer, a durable named after its token: name it %q", r.Name)
	case !namePattern.MatchString(id.name):
		return forbidden(`a consumer's name has 1 to 128 characters, without spaces or any of . * > / \ ~ =`)
	}
	return nil
}

// confine builds a consumer's configuration from those settings that are known
// to be harmless, so that one which JetStream gains later does not slip through.
func (r *reader) confine(asked jetstream.ConsumerConfig) (jetstream.ConsumerConfig, error) {
	c := jetstream.ConsumerConfig{
		Description:       asked.Description,
		DeliverPolicy:     asked.DeliverPolicy,
		OptStartSeq:       asked.OptStartSeq,
		OptStartTime:      asked.OptStartTime,
		FilterSubject:     asked.FilterSubject,
		FilterSubjects:    asked.FilterSubjects,
		ReplayPolicy:      asked.ReplayPolicy,
		HeadersOnly:       asked.HeadersOnly,
		InactiveThreshold: asked.InactiveThreshold,
	}
	if asked.DeliverSubject != "" {
		return c, forbidden("push consumers are not allowed: use a pull consumer")
	}
	if r.audits() {
		if asked.Durable != "" && asked.InactiveThreshold == 0 {
			return c, forbidden("the consumers of an %s are temporary: use an ordered consumer, or a subscriber's token", r.Role)
		}
		c.AckPolicy, c.MemoryStorage, c.InactiveThreshold = jetstream.AckNonePolicy, true, min(c.InactiveThreshold, auditorIdleMax)
		return c, nil
	}
	intents := streams.FeedPrefix(r.Tenant) + "intent."
	filters := asked.FilterSubjects
	if asked.FilterSubject != "" || len(filters) == 0 {
		filters = append(slices.Clip(filters), asked.FilterSubject)
	}
	if slices.ContainsFunc(filters, func(f string) bool { return !strings.HasPrefix(f, intents) }) {
		return c, forbidden("a subscriber reads only intent events: filter on %s* or one such subject", intents)
	}
	c.Durable, c.AckPolicy, c.AckWait, c.BackOff = r.Name, asked.AckPolicy, asked.AckWait, asked.BackOff
	c.MaxDeliver, c.MaxAckPending = asked.MaxDeliver, asked.MaxAckPending
	return c, nil
}

// keepBounds keeps the bounds on consumers before id is created, and lets an auditor pull from it.
func (r *reader) keepBounds(ctx context.Context, id consumerID) error {
	stream, err := r.proxy.back.Stream(ctx, id.stream)
	if err != nil {
		return err
	}
	if stream.CachedInfo().State.Consumers >= readerConsumersMax {
		if _, err := stream.Consumer(ctx, r.prefix+id.name); err != nil {
			return jetstream.ErrMaximumConsumersLimit.APIError()
		}
	}
	if !r.audits() || slices.Contains(r.consumers, id) {
		return nil
	}
	if len(r.consumers) >= auditorConsumersMax {
		if err := r.dropIdle(ctx); err != nil {
			return err
		}
	}
	r.consumers = append(r.consumers, id)
	return r.allowPulls(id)
}

// dropIdle removes the oldest of an auditor's consumers on which no pull waits.
// Clients leave their ordered consumers behind, and make another if one is gone.
func (r *reader) dropIdle(ctx context.Context) error {
	for i, id := range r.consumers {
		consumer, err := r.proxy.back.Consumer(ctx, id.stream, r.prefix+id.name)
		if err == nil {
			if consumer.CachedInfo().NumWaiting > 0 {
				continue
			}
			err = r.proxy.back.DeleteConsumer(ctx, id.stream, r.prefix+id.name)
		}
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		r.proxy.account.RemoveMapping(r.pullSubject(id))
		r.consumers = slices.Delete(r.consumers, i, i+1)
		return nil
	}
	return jetstream.ErrMaximumConsumersLimit.APIError()
}

func (r *reader) pullSubject(id consumerID) string {
	return r.subjects + "CONSUMER.MSG.NEXT." + id.stream + "." + id.name
}

func (r *reader) allowPulls(id consumerID) error {
	return r.proxy.account.AddMapping(r.pullSubject(id), r.proxy.cluster.pulls()+id.stream+"."+r.prefix+id.name)
}

// askConsumer calls the API about one of the reader's own consumers.
func (r *reader) askConsumer(ctx context.Context, verb string, id consumerID, body []byte) ([]byte, error) {
	if err := r.checkOwn(id); err != nil {
		return nil, err
	}
	answer, err := r.proxy.ask(ctx, verb+id.stream+"."+r.prefix+id.name, body)
	return bytes.ReplaceAll(answer, []byte(r.prefix), nil), err
}
