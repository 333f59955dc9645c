package natsserver

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
	"example.com/amends/streams"
)

const (
	ledgerName = "AMENDS_LEDGER_default"
	feedName   = "AMENDS_EVENTS_default"
	blobsName  = "AMENDS_BLOBS_default"
	intents    = "amends.events.default.intent.*"
)

var (
	auditor  = Principal{Name: "audit", Role: "auditor"}
	operator = Principal{Name: "operator", Role: "operator"}
	shipping = Principal{Name: "shipping", Role: "subscriber"}
	mailer   = Principal{Name: "mailer", Role: "subscriber"}
)

// stockedRig has three frames, a blob, and four events, of which the even ones are commits.
func stockedRig(t *testing.T) (*rig, *streams.Ledger) {
	r := newRig(t)
	l, f := r.ledger(), r.feed()
	r.fill(l, 3)
	expect.Must(l.PutBlob(r.ctx, []byte(mark(1))))
	for i := 1; i <= 4; i++ {
		expect.OK(t, f.Publish(r.ctx, uint64(i), []string{"intent.committed", "step.applied"}[i%2], []byte(mark(i))))
	}
	expect.OK(t, f.Flush(r.ctx))
	expect.OK(t, expect.Must(r.Streams().Feed(r.ctx, "other")).Begin(r.ctx))
	return r, l
}

func durableConfig(name string) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{Durable: name, FilterSubject: intents, AckWait: time.Hour}
}

func next(c jetstream.Consumer) jetstream.Msg {
	return expect.Must(c.Next(jetstream.FetchMaxWait(expect.Patience)))
}

func TestAuditorReadsWithOrderedConsumers(t *testing.T) {
	r, _ := stockedRig(t)
	for _, p := range []Principal{auditor, operator} {
		c := r.client(p)
		frames := expect.Must(expect.Must(c.js.OrderedConsumer(r.ctx, ledgerName, jetstream.OrderedConsumerConfig{})).Messages())
		var head events.Head
		for range 3 {
			var err error
			_, head, err = head.Next(expect.Must(frames.Next(jetstream.NextContext(r.ctx))).Data())
			expect.OK(t, err)
		}
		frames.Stop()
		m := next(expect.Must(c.js.OrderedConsumer(r.ctx, feedName, jetstream.OrderedConsumerConfig{})))
		expect.Same(t, m.Subject(), "amends.events.default.step.applied")
		expect.Same(t, m.Headers().Get("Content-Type"), "application/cloudevents+json")
		chunk := expect.Must(expect.Must(c.js.Stream(r.ctx, blobsName)).GetLastMsgForSubject(r.ctx, "amends.blobs.default."+events.Digest([]byte(mark(1)))+".0"))
		expect.Same(t, string(chunk.Data), mark(1))
		expect.Same(t, expect.Must(c.js.StreamNameBySubject(r.ctx, intents)), feedName)
		expect.Same(t, expect.Must(c.js.AccountInfo(r.ctx)).Streams, 0)
		expect.Same(t, len(c.errs), 0)
	}
}

func TestAuditorReadsWithTheStockCLI(t *testing.T) {
	r, _ := stockedRig(t)
	run := func(args ...string) string {
		out, err := r.cli(auditor, args...)
		if err != nil {
			t.Fatalf("nats %v: %v\n%s", args, err, out)
		}
		return out
	}
	expect.Same(t, strings.Join(strings.Fields(run("stream", "ls", "--names")), " "), blobsName+" "+feedName+" "+ledgerName)
	expect.Matches(t, run("stream", "ls"), ledgerName)
	for _, stream := range []string{ledgerName, feedName, blobsName} {
		expect.Matches(t, run("stream", "info", stream), `Messages: [134]\n`)
		expect.Matches(t, run("stream", "get", stream, "1"), mark(1))
		expect.Matches(t, run("sub", "--stream", stream, "--all", "--count", "1"), mark(1))
	}
	expect.Matches(t, run("sub", "--stream", feedName, "--all", "--count", "2", "--raw", intents), mark(2)+`\s+`+mark(4))
	for _, verb := range []string{"rm", "purge"} {
		out, _ := r.cli(auditor, "stream", verb, "--force", feedName)
		expect.Matches(t, out, "may not call")
	}
	expect.Same(t, r.count(feedName), 4)
}

func TestAuditorPagesWithTheStockCLI(t *testing.T) {
	r, _ := stockedRig(t)
	view := r.natsCommand(auditor, "--token", r.token(auditor), "stream", "view", feedName)
	// The pager wants a terminal, which script provides.
	args := []string{"-qec", strings.Join(view.Args, " "), "/dev/null"}
	if runtime.GOOS == "darwin" {
		args = append([]string{"-q", "/dev/null"}, view.Args...)
	}
	cmd := exec.CommandContext(r.ctx, program(t, "script"), args...)
	cmd.Env = view.Env
	out, err := cmd.CombinedOutput()
	expect.Matches(t, string(out), `(?s)`+mark(1)+`.*`+mark(4)+`.*end of data`)
	expect.OK(t, err)
}

func TestReadersChangeNothing(t *testing.T) {
	r, _ := stockedRig(t)
	for _, p := range []Principal{auditor, operator, shipping} {
		c := r.client(p)
		for _, call := range []string{
			"STREAM.DELETE.", "STREAM.PURGE.", "STREAM.UPDATE.", "STREAM.CREATE.", "STREAM.MSG.DELETE.", "STREAM.SNAPSHOT.",
			"STREAM.RESTORE.", "DIRECT.GET.", "CONSUMER.NAMES.", "CONSUMER.LIST.", "CONSUMER.PAUSE.", "CONSUMER.RESET.",
		} {
			expect.Matches(t, string(expect.Must(c.Request("$JS.API."+call+feedName, []byte(`{"seq":1}`), expect.Patience)).Data), `"code":403`)
		}
		push := durableConfig(p.Name)
		push.DeliverSubject = "amends.ledger.default"
		expect.Fails(t, expect.ErrOf(c.js.CreatePushConsumer(r.ctx, feedName, push)), nil, "push consumers are not allowed")
		expect.Fails(t, expect.ErrOf(c.js.Stream(r.ctx, "AMENDS_EVENTS_other")), jetstream.ErrStreamNotFound, "")
		expect.Fails(t, expect.ErrOf(c.js.CreateConsumer(r.ctx, "AMENDS_EVENTS_other", durableConfig(p.Name))), jetstream.ErrStreamNotFound, "")
		expect.Matches(t, string(expect.Must(c.Request("$JS.API.CONSUMER.CREATE."+feedName, []byte("{"), expect.Patience)).Data), `"code":400`)
		c.cannotPublish(t, "amends.ledger.default", "amends.events.default.intent.committed")
	}
	expect.Same(t, [2]uint64{r.count(ledgerName), r.count(feedName)}, [2]uint64{3, 4})
}

// cannotTouch tries every way to use a consumer that is not the client's own.
func (c *client) cannotTouch(r *rig, stream, consumer string) {
	r.t.Helper()
	expect.Fails(r.t, expect.ErrOf(c.js.Consumer(r.ctx, stream, consumer)), nil, "")
	expect.Fails(r.t, c.js.DeleteConsumer(r.ctx, stream, consumer), nil, "")
	pulled := expect.Must(c.Request(pullAPI+stream+"."+consumer, nil, expect.Patience))
	expect.Same(r.t, pulled.Header.Get("Status"), "409")
	expect.Fails(r.t, expect.ErrOf(c.Request("$JS.ACK."+stream+"."+consumer+".1.2.1.1.0", nil, expect.Patience)), nats.ErrNoResponders, "")
}

func TestConsumersBelongToTheirOwners(t *testing.T) {
	r, l := stockedRig(t)
	reading := make(chan struct{})
	go l.Replay(r.ctx, events.Head{}, func(streams.Batch) error { close(reading); <-r.ctx.Done(); return r.ctx.Err() }) //nolint:errcheck // it ends with the test
	expect.Receive(t, reading)
	own := expect.Receive(t, r.stream(ledgerName).ConsumerNames(r.ctx).Name())
	expect.Matches(t, own, "^replay=")
	owner := expect.Must(r.client(shipping).js.CreateConsumer(r.ctx, feedName, durableConfig("shipping")))
	next(owner)

	for _, p := range []Principal{auditor, operator, mailer} {
		c := r.client(p)
		c.cannotTouch(r, ledgerName, own)
		c.cannotTouch(r, feedName, "shipping")
	}
	expect.Fails(t, expect.ErrOf(r.client(mailer).js.CreateOrUpdateConsumer(r.ctx, feedName, durableConfig("shipping"))), nil, `name it "mailer"`)
	// An auditor's consumer of the same name is another consumer.
	namesake := expect.Must(r.client(auditor).js.CreateOrUpdateConsumer(r.ctx, feedName, jetstream.ConsumerConfig{Name: "shipping", InactiveThreshold: time.Hour}))
	expect.Same(t, string(next(namesake).Data()), mark(1))
	r.client(operator).cannotTouch(r, feedName, "shipping")

	info := expect.Must(owner.Info(r.ctx))
	expect.Same(t, [2]int{int(info.Delivered.Consumer), info.NumAckPending}, [2]int{1, 1})
	expect.Must(r.stream(ledgerName).Consumer(r.ctx, own))
}

func TestSubscriberResumesItsDurable(t *testing.T) {
	r, _ := stockedRig(t)
	m := next(expect.Must(r.client(shipping).js.CreateOrUpdateConsumer(r.ctx, feedName, durableConfig("shipping"))))
	expect.Same(t, string(m.Data()), mark(2))
	expect.OK(t, m.DoubleAck(r.ctx))
	r.Shutdown()
	r.start()

	c := r.client(shipping)
	expect.Same(t, string(next(expect.Must(c.js.Consumer(r.ctx, feedName, "shipping"))).Data()), mark(4))
	expect.Must(c.js.CreateOrUpdateConsumer(r.ctx, feedName, durableConfig("shipping")))
	f := r.feed()
	expect.OK(t, f.Publish(r.ctx, 5, "intent.committed", []byte(mark(5))))
	out, err := r.cli(shipping, "consumer", "next", feedName, "shipping")
	expect.Matches(t, out, mark(5))
	expect.OK(t, err)
	expect.OK(t, c.js.DeleteConsumer(r.ctx, feedName, "shipping"))
}

func TestSubscriberReadsOnlyIntentEvents(t *testing.T) {
	r, _ := stockedRig(t)
	c := r.client(shipping)
	expect.Must(c.js.CreateConsumer(r.ctx, feedName, durableConfig("shipping")))
	for _, config := range []jetstream.ConsumerConfig{
		{},
		{FilterSubject: "amends.events.default.>"},
		{FilterSubject: "amends.events.default.*.applied"},
		{FilterSubjects: []string{intents, "amends.events.default.step.applied"}},
	} {
		config.Durable = "shipping"
		expect.Fails(t, expect.ErrOf(c.js.CreateOrUpdateConsumer(r.ctx, feedName, config)), nil, "only intent events")
	}
	expect.Fails(t, expect.ErrOf(expect.Must(c.js.Stream(r.ctx, feedName)).GetMsg(r.ctx, 1)), nil, "may not call")
	expect.Fails(t, expect.ErrOf(c.js.Stream(r.ctx, ledgerName)), jetstream.ErrStreamNotFound, "")
	expect.Fails(t, expect.ErrOf(c.js.Stream(r.ctx, blobsName)), jetstream.ErrStreamNotFound, "")
}

func TestAuditorsConsumersAreBounded(t *testing.T) {
	r, _ := stockedRig(t)
	c := r.client(auditor)
	create := func(i int) (jetstream.Consumer, error) {
		return c.js.CreateConsumer(r.ctx, feedName, jetstream.ConsumerConfig{
			Name: fmt.Sprint("c", i), InactiveThreshold: time.Hour, DeliverPolicy: jetstream.DeliverNewPolicy,
		})
	}
	for i := range auditorConsumersMax + 3 {
		expect.Must(create(i))
	}
	expect.Same(t, r.stream(feedName).CachedInfo().State.Consumers, auditorConsumersMax)
	for i := 3; i < auditorConsumersMax+3; i++ {
		busy := expect.Must(c.js.Consumer(r.ctx, feedName, fmt.Sprint("c", i)))
		expect.Must(busy.Fetch(1, jetstream.FetchMaxWait(expect.Patience)))
		expect.Eventually(t, "the pull waits", func() bool { return expect.Must(busy.Info(r.ctx)).NumWaiting == 1 })
	}
	expect.Fails(t, expect.ErrOf(create(0)), nil, "maximum consumers")
	expect.Fails(t, expect.ErrOf(c.js.CreateConsumer(r.ctx, feedName, durableConfig("kept"))), nil, "temporary")
}
