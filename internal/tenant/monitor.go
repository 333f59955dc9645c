package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/base/tracing"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant/metrics"
	"example.com/amends/internal/tenant/notify"
	"example.com/amends/internal/tenant/spans"
	"example.com/amends/streams"
)

// measureTimeout bounds the questions that one scrape puts to JetStream.
const measureTimeout = 3 * time.Second

// A monitor is how a tenant is watched from outside: its metrics, its spans and its webhook.
type monitor struct {
	counters *metrics.Counters
	notifier *notify.Notifier
	spans    *spans.Recorder // nil unless the environment asks for them
	reached  sync.Map        // a consumer's name → *atomic.Uint64, the position that it has got to
}

func (t *Tenant) newMonitor() *monitor {
	counters := metrics.New()
	return &monitor{counters: counters, notifier: notify.New(t.waiting, counters.Webhook, t.sparse())}
}

func (t *Tenant) sparse() zerolog.Logger {
	return t.log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})
}

// store is the writer's way to store an event, so all that it adds must be cheap.
func (t *Tenant) store(e *events.Event, s *rules.State) error {
	t.monitor.counters.Event(e, s)
	t.monitor.spans.Event(e, s)
	if need, needed := notify.NeedOf(e, s); needed && !t.options.Brief {
		need.Log(t.log)
		t.monitor.notifier.Wake()
	}
	return t.vault.Store(e, s)
}

// waiting returns the notices of all that needs a person, once that is durable.
func (t *Tenant) waiting(ctx context.Context) (notices []notify.Notice, err error) {
	var position uint64
	t.inspect(func(m *rules.Machine) {
		for _, in := range m.Waiting() {
			notices, position = append(notices, notify.Of(t.Name(), m.State, in)), max(position, in.Asked)
		}
	})
	return notices, t.prompt().Sync(ctx, position)
}

// watched times a consumer's tasks, and has each carry its intent's trace.
func (m *monitor) watched(perform func(context.Context, rules.Job) rules.Command) func(context.Context, rules.Job) rules.Command {
	return func(ctx context.Context, job rules.Job) rules.Command {
		began := time.Now()
		job.Trace = m.spans.Under(job)
		report := perform(tracing.With(ctx, job.Trace), job)
		m.counters.Task(job, time.Since(began))
		return report
	}
}

// Measure returns the tenant's metrics. A lag that cannot be learnt in time is left out.
func (t *Tenant) Measure(ctx context.Context) metrics.Reading {
	r := metrics.Reading{Tenant: t.Name(), Counters: t.monitor.counters, Up: t.unwritable() == nil}
	if !r.Up {
		return r
	}
	t.inspect(func(m *rules.Machine) { r.Stats = m.Stats() })
	r.Position = t.writer.Durable()
	behind := func(reached uint64) uint64 { return r.Position - min(reached, r.Position) }
	r.Lag = map[string]uint64{"projector": behind(t.views.Head().Position)}
	for name, reached := range t.monitor.reached.Range {
		r.Lag[name.(string)] = behind(reached.(*atomic.Uint64).Load())
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	if stage, err := t.feed.Feed.Stage(ctx); err == nil && stage == streams.FeedAbsent {
		r.Lag["events"] = 0 // nobody waits for it
		return r
	}
	if last, err := t.feed.Feed.Last(ctx); err == nil {
		r.Lag["events"] = behind(last)
	}
	if backlogs, err := t.feed.Feed.Backlogs(ctx); err == nil {
		r.Subscribers = backlogs
	}
	return r
}
