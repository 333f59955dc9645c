package main

import (
	"context"
	"log"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/internal/test/bench/internal/load"
)

// subscribe attaches a subscriber as docs/concepts/auditing.md describes. It returns a function that
// waits until the event stream has reached a position, and the subscriber has heard of so many commits.
func subscribe(natsURL, token string) (await func(position uint64, commits int64)) {
	ctx := context.Background()
	js, err := jetstream.New(connect(natsURL, "subscriber", token))
	load.Must(err)
	stream, err := js.Stream(ctx, "AMENDS_EVENTS_default")
	load.Must(err)
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "subscriber", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1,
		FilterSubjects: []string{"amends.events.default.intent.committed", "amends.events.default.intent.partial"},
	})
	load.Must(err)
	var heard atomic.Int64
	_, err = consumer.Consume(func(m jetstream.Msg) {
		load.Must(m.Ack())
		heard.Add(1)
	})
	load.Must(err)
	return func(position uint64, commits int64) {
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			if heard.Load() < commits {
				continue
			}
			info, err := stream.Info(ctx)
			if load.Must(err); info.State.LastSeq >= position {
				load.Must(js.Conn().Flush())
				return
			}
		}
		log.Fatalf("the subscriber heard of %d commits of %d", heard.Load(), commits)
	}
}
