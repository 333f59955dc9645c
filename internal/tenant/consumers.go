package tenant

import (
	"context"
	"sync/atomic"

	"example.com/amends/compensator"
	"example.com/amends/events"
	"example.com/amends/executor"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/reconciler"
	"example.com/amends/streams"
)

// consume starts the consumers on the frames after a head.
func (t *Tenant) consume(after events.Head) {
	d := env{t}
	consumers := consumer.Set{executor.New(d), compensator.New(d), reconciler.New(d)}
	reached := new(atomic.Uint64)
	reached.Store(after.Position)
	for i, c := range consumers {
		consumers[i].Perform = t.contained(t.monitor.watched(t.targets.holding(c.Perform)))
		t.monitor.reached.Store(c.Name, reached)
	}
	follow := func(ctx context.Context, each func(streams.Batch) error) error {
		return t.ledger.Follow(ctx, "consumers", after, func(b streams.Batch) error {
			t.writer.Heard(b.Head.Position)
			err := each(b)
			reached.Store(b.Head.Position)
			t.monitor.spans.Durable(b.Head.Position)
			return err
		})
	}
	t.run("consumers", func(ctx context.Context) error { return consumers.Run(ctx, follow, d) })
	t.run("reconciler", func(ctx context.Context) error { return reconciler.Watch(ctx, d) })
}
