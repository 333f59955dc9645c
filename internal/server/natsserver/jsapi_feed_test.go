package natsserver

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/internal/test/expect"
	"example.com/amends/streams"
)

func TestNoReaderTakesAHalfBuiltStreamForTheWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	f := expect.Must(r.Streams().Feed(r.ctx, "default"))
	publish := func(first, last int) {
		for i := first; i <= last; i++ {
			expect.OK(t, f.Publish(r.ctx, uint64(i), "intent.committed", []byte(mark(i))))
		}
		expect.OK(t, f.Flush(r.ctx))
	}
	wanted := expect.Must(f.Listen(r.ctx, func() uint64 { return 5 }))
	audit, subscriber := r.client(auditor), r.client(shipping)
	expect.Same(t, expect.Must(audit.js.StreamNameBySubject(r.ctx, intents)), feedName)
	expect.Same(t, len(wanted), 0)

	durables := make(chan jetstream.Consumer, 1)
	go func() {
		durables <- expect.Must(subscriber.js.CreateConsumer(r.ctx, feedName, durableConfig("shipping")))
	}()
	expect.Receive(t, wanted)
	expect.OK(t, f.Begin(r.ctx))
	publish(1, 2)

	stream := expect.Must(audit.js.Stream(r.ctx, feedName))
	for _, info := range []*jetstream.StreamInfo{stream.CachedInfo(), expect.Receive(t, audit.js.ListStreams(r.ctx).Info())} {
		expect.Same(t, [3]uint64{info.State.FirstSeq, info.State.LastSeq, info.State.Msgs}, [3]uint64{1, 5, 5})
	}
	const building = "being built, and has 2 of 5 events"
	expect.Fails(t, expect.ErrOf(stream.GetMsg(r.ctx, 3)), nil, building)
	expect.Fails(t, expect.ErrOf(stream.GetLastMsgForSubject(r.ctx, intents)), nil, building)
	expect.Fails(t, expect.ErrOf(stream.Info(r.ctx, jetstream.WithSubjectFilter(intents))), nil, building)
	for _, policy := range []jetstream.DeliverPolicy{jetstream.DeliverNewPolicy, jetstream.DeliverLastPolicy} {
		expect.Fails(t, expect.ErrOf(stream.CreateConsumer(r.ctx, jetstream.ConsumerConfig{DeliverPolicy: policy})), nil, building)
	}
	fourth := expect.Must(stream.CreateConsumer(r.ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 4, InactiveThreshold: auditorIdleMax,
	}))
	durable := expect.Receive(t, durables)
	pulled := expect.Must(durable.Fetch(1, jetstream.FetchMaxWait(expect.Patience)))
	expect.Eventually(t, "the pull waits", func() bool { return expect.Must(durable.Info(r.ctx)).NumWaiting == 1 })
	expect.Same(t, [2]bool{durable.CachedInfo().Paused, fourth.CachedInfo().Paused}, [2]bool{true, true})
	expect.Same(t, expect.Must(f.Stage(r.ctx)), streams.FeedBuilding)

	publish(3, 5)
	expect.OK(t, f.Finish(r.ctx))
	expect.OK(t, f.Resume(r.ctx))
	m := expect.Receive(t, pulled.Messages())
	expect.Same(t, string(m.Data()), mark(1))
	expect.Same(t, expect.Must(m.Metadata()).NumPending, 4)
	expect.Same(t, string(next(fourth).Data()), mark(4))
	expect.Same(t, string(expect.Must(stream.GetMsg(r.ctx, 3)).Data), mark(3))
}

func TestAStreamThatNobodyCanBuildIsNotShownAsEmpty(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	expect.Fails(t, expect.ErrOf(r.client(auditor).js.Stream(r.ctx, feedName)), nil, "not built yet, and its tenant is not running")
}
