package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
)

type follower struct {
	batches chan Batch
	ended   chan error
	stop    context.CancelFunc
}

func follow(r *rig, l *Ledger) follower {
	ctx, cancel := context.WithCancel(r.ctx)
	f := follower{make(chan Batch, 2000), make(chan error, 1), cancel}
	go func() {
		f.ended <- l.Follow(ctx, "projector", events.Head{}, func(b Batch) error { f.batches <- b; return nil })
	}()
	return f
}

func ignore(Batch) error { return nil }

func noise(size int) []byte {
	data := make([]byte, size)
	expect.Must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

func TestFramesSurviveARestart(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	heads := r.fill(l, 20)
	expect.OK(t, l.Close())
	r.Shutdown()
	r.start()

	l = r.ledger()
	expect.Same(t, l.SavedHead(), heads[20])
	for _, from := range []int{0, 7, 20} {
		seen := from
		end := expect.Must(l.Replay(r.ctx, heads[from], func(b Batch) error {
			seen++
			expect.Same(t, b.Head, heads[seen])
			expect.Same(t, events.Digest(b.Raw), b.Head.Hash)
			expect.Same(t, nameIn(b.Events[0]), mark(seen))
			return nil
		}))
		expect.Same(t, seen, 20)
		expect.Same(t, end, heads[20])
	}
	expect.Same(t, r.stream(ledgerName).CachedInfo().State.Consumers, 0)
}

func TestReplayStopsAtAnError(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	heads := r.fill(l, 3)
	head, err := l.Replay(r.ctx, events.Head{}, func(b Batch) error {
		if b.Head.Seq == 2 {
			return context.DeadlineExceeded // from each, even this is not retried
		}
		return nil
	})
	expect.Same(t, err, context.DeadlineExceeded)
	expect.Same(t, head, heads[1])
}

func TestHeadIsSavedInTheBackground(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	last := r.fill(l, 5)[5]
	expect.Eventually(t, "the head is saved", func() bool { return l.SavedHead() == last })
	expect.Same(t, expect.Must(ReadHead(r.headFile())), last)
	expect.OK(t, os.WriteFile(r.headFile(), []byte("{}"), 0o600))
	expect.Fails(t, expect.ErrOf(r.Ledger(r.ctx, "default", r.headFile())), nil, "does not hold a head")
}

func TestAFollowerThatFallsBehindTheTailMissesNothing(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	l.Pace("projector")
	heads := r.fill(l, 2)
	ctx, stop := context.WithCancel(r.ctx)
	batches, ended := make(chan Batch), make(chan error, 1)
	go func() {
		ended <- l.Follow(ctx, "projector", heads[2], func(b Batch) error { batches <- b; return nil })
	}()
	// A frame of the largest size goes into a blob, and a few of the next push the first out of the tail.
	for _, sizes := range [][]int{{1, 1}, {1, 400 << 10, 400 << 10, 400 << 10, 400 << 10, 1}, {600 << 10, 1}} {
		from := len(heads)
		for _, size := range sizes {
			heads = append(heads, expect.Must(l.Append(r.ctx, heads[len(heads)-1], frameOf(strings.Repeat("x", size)))))
		}
		for i, size := range sizes {
			b := expect.Receive(t, batches)
			expect.Same(t, b.Head, heads[from+i])
			expect.Same(t, b.Events[0].Position, b.Head.Position)
			expect.Same(t, len(nameIn(b.Events[0])), size)
		}
	}
	stop()
	expect.Same(t, expect.Receive(t, ended), context.Canceled)
}

func TestReplayOutlivesItsConsumer(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	heads, seen := r.fill(l, 3*pullMessagesMax), 0
	expect.Must(l.Replay(r.ctx, events.Head{}, func(b Batch) error {
		if seen++; seen == 10 {
			stream := r.stream(ledgerName)
			expect.OK(t, stream.DeleteConsumer(r.ctx, expect.Receive(t, stream.ConsumerNames(r.ctx).Name())))
		}
		expect.Same(t, b.Head, heads[seen])
		return nil
	}))
	expect.Same(t, seen, 3*pullMessagesMax)
}

func TestEverythingEndsWithTheServer(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	head := r.fill(l, 1)[1]
	f := follow(r, l)
	expect.Receive(t, f.batches)
	r.Shutdown()
	expect.Fails(t, expect.Receive(t, f.ended), nats.ErrConnectionClosed, "")
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, frameOf("late"))), nats.ErrConnectionClosed, "")
}

func TestSlowReaderBuffersLittle(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	const frameBytes, frames = 400 << 10, 50
	var head events.Head
	for range frames {
		head = expect.Must(l.Append(r.ctx, head, frameOf(strings.Repeat("x", frameBytes))))
	}
	stream := r.stream(ledgerName)
	expect.Same(t, expect.Must(l.Replay(r.ctx, events.Head{}, func(b Batch) error {
		sent := expect.Receive(t, stream.ListConsumers(r.ctx).Info()).Delivered.Stream
		expect.Same(t, (sent-b.Head.Seq)*frameBytes <= 3*pullBytesMax, true)
		return nil
	})), head)
}

func TestLargeFrameGoesIntoABlob(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	long := strings.Repeat("x", 3<<20)
	head := expect.Must(l.Append(r.ctx, events.Head{}, frameOf(long, "short")))
	expect.Same(t, expect.Must(l.Replay(r.ctx, events.Head{}, func(b Batch) error {
		expect.Same(t, len(b.Raw) < 1024, true)
		expect.Same(t, nameIn(b.Events[0]) == long, true)
		expect.Same(t, nameIn(b.Events[1]), "short")
		return nil
	})), head)
	expect.OK(t, r.ledgers.DeleteStream(r.ctx, blobsName))
	expect.Fails(t, expect.ErrOf(l.Replay(r.ctx, events.Head{}, ignore)), events.ErrDamaged, `frame 1\b`)
}

func TestOnlyOneWriterFillsASequence(t *testing.T) {
	r := newRig(t)
	var head events.Head
	writers := []*Ledger{expect.Must(r.Ledger(r.ctx, "default", "")), expect.Must(r.Ledger(r.ctx, "default", "")), expect.Must(r.Ledger(r.ctx, "default", ""))}
	for range 10 {
		won, lost := make(chan events.Head, 3), make(chan error, 3)
		for i, l := range writers {
			go func(after events.Head) {
				if next, err := l.Append(r.ctx, after, frameOf(mark(i))); err != nil {
					lost <- err
				} else {
					won <- next
				}
			}(head)
		}
		expect.Fails(t, expect.Receive(t, lost), ErrFenced, "")
		expect.Fails(t, expect.Receive(t, lost), ErrFenced, "")
		head = expect.Receive(t, won)
	}
	expect.Same(t, expect.Must(writers[0].Replay(r.ctx, events.Head{}, ignore)), head)
	for _, l := range writers {
		expect.OK(t, l.Close())
	}
}

// A lossyLink is JetStream behind a link that loses some publishes, or their answers.
type lossyLink struct {
	jetstream.JetStream
	publish func(send func() error) error // send works even after the publisher has given up
}

func (j lossyLink) PublishMsg(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return nil, j.publish(func() error { return expect.ErrOf(j.JetStream.PublishMsg(context.WithoutCancel(ctx), m, opts...)) })
}

func TestAppendStoresOnceOverALossyLink(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	random := rand.New(rand.NewPCG(1, 2))
	var late func() error
	l.js = lossyLink{r.ledgers, func(send func() error) error {
		if late != nil {
			_, late = late(), nil
		}
		switch random.IntN(4) {
		case 0: // the frame is lost
		case 1: // the answer is lost
			_ = send()
		case 2: // the frame arrives just before its repeat
			late = send
		default:
			return send()
		}
		return nats.ErrTimeout
	}}
	heads := r.fill(l, 40)
	expect.Same(t, r.count(ledgerName), 40)
	expect.Same(t, expect.Must(l.Replay(r.ctx, events.Head{}, ignore)), heads[40])
	// A repeat of a stored frame meets the fence, and finds its own bytes there.
	l.js = r.ledgers
	expect.Same(t, expect.Must(l.Append(r.ctx, heads[9], frameOf(mark(10)))), heads[10])
	expect.OK(t, l.Close())
	expect.Same(t, l.SavedHead(), heads[40])
}

func TestAppendStaysUnsettledWhileStorageIsSilent(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	ctx, cancel := context.WithCancel(r.ctx)
	attempts := 0
	l.js = lossyLink{r.ledgers, func(func() error) error {
		if attempts++; attempts == 4 {
			cancel()
		}
		return context.DeadlineExceeded
	}}
	_, err := l.Append(ctx, events.Head{}, frameOf("a"))
	expect.Fails(t, err, context.Canceled, "")
	expect.Same(t, errors.Is(err, ErrRefused) || errors.Is(err, ErrFenced), false)
	expect.Same(t, attempts, 4)
}

func TestAppendRefusesWhatReadersWould(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	head := r.fill(l, 1)[1]
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, events.Frame{Epoch: 1})), nil, "no events")
	stale := frameOf("a")
	stale.Epoch = 0
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, stale)), ErrFenced, "epoch")
	head.Seq = 5
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, frameOf("a"))), events.ErrDamaged, `frame 2 is missing`)
	expect.Same(t, r.count(ledgerName), 1)
}

func TestLedgerDeniesDeleteAndPurge(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	r.fill(l, 3)
	expect.Must(l.PutBlob(r.ctx, []byte(mark(1))))
	expect.OK(t, r.publish(r.feed(), 1, 4))
	for _, name := range []string{ledgerName, blobsName, feedName} {
		expect.Fails(t, r.stream(name).Purge(r.ctx), nil, "not permitted")
		expect.Fails(t, r.stream(name).DeleteMsg(r.ctx, 1), nil, "not permitted")
	}
}

func TestBlobs(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	for _, size := range []int{0, 1, chunkBytes, chunkBytes + 1, 3*chunkBytes - 1} {
		data := noise(size)
		blob := expect.Must(l.PutBlob(r.ctx, data))
		expect.Same(t, blob, events.Blob{Digest: events.Digest(data), Size: size})
		stored := r.count(blobsName)
		expect.Same(t, expect.Must(l.PutBlob(r.ctx, data)), blob)
		expect.Same(t, r.count(blobsName), stored)
		expect.Same(t, bytes.Equal(expect.Must(l.Blob(r.ctx, blob)), data), true)
	}
	expect.Fails(t, expect.ErrOf(l.PutBlob(r.ctx, make([]byte, blobBytesMax+1))), ErrRefused, "256 MiB")
	one := events.Digest(noise(1))
	for _, blob := range []events.Blob{{Digest: "*", Size: 1}, {Digest: one, Size: -1}, {Digest: one, Size: 1 << 40}, {Digest: one, Size: 2}, {Digest: one}} {
		expect.Fails(t, expect.ErrOf(l.Blob(r.ctx, blob)), events.ErrDamaged, "blob")
	}
}

func TestPutBlobCompletesAndMends(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	data := noise(3 * chunkBytes)
	blob := events.Blob{Digest: events.Digest(data), Size: len(data)}
	expect.Must(r.ledgers.Publish(r.ctx, l.chunkSubject(blob, 0), data[:chunkBytes]))
	expect.Fails(t, expect.ErrOf(l.Blob(r.ctx, blob)), events.ErrDamaged, "lacks its chunk 1")
	expect.Must(l.PutBlob(r.ctx, data))
	expect.Same(t, r.count(blobsName), 3)

	expect.Must(r.ledgers.Publish(r.ctx, l.chunkSubject(blob, 1), data[:chunkBytes]))
	expect.Fails(t, expect.ErrOf(l.Blob(r.ctx, blob)), events.ErrDamaged, "does not match")
	expect.Must(l.PutBlob(r.ctx, data))
	expect.Same(t, bytes.Equal(expect.Must(l.Blob(r.ctx, blob)), data), true)
}

// BenchmarkAppendAndFollow times a frame from Append until a follower has it.
func BenchmarkAppendAndFollow(b *testing.B) {
	for _, count := range []int{1, 100} {
		b.Run(fmt.Sprint(count, "events"), func(b *testing.B) {
			r := newRig(b)
			l := r.ledger()
			f, frame := follow(r, l), frameOf(strings.Fields(strings.Repeat(strings.Repeat("x", 250)+" ", count))...)
			var head events.Head
			b.ReportAllocs()
			for b.Loop() {
				head = expect.Must(l.Append(r.ctx, head, frame))
				<-f.batches
			}
		})
	}
}
