package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FeedMessageBytesMax is the size of the largest message that a Feed takes. With
// its headers, it fits the default payload limit of a NATS server.
const FeedMessageBytesMax = 1<<20 - 4<<10

const (
	inFlightMessagesMax    = 128     // acknowledged ones, each of which may stand for those before it
	unacknowledgedMax      = 32      // in a row
	unacknowledgedBytesMax = 2 << 10 // of one
	inFlightBytesMax       = 4 << 20

	positionHeader = "Amends-Position"
	// trimmedKey marks, in its metadata, a stream whose first messages may have aged out.
	trimmedKey = "amends.trimmed"
)

// ErrFeedMismatch means that the EVENTS stream does not hold the ledger's events
// in their places. Reset it, and publish them again.
var ErrFeedMismatch = errors.New("the event stream does not match the ledger")

// isKind reports whether kind is words of lower-case letters, digits and _, with dots between.
func isKind(kind string) bool {
	for word := range strings.SplitSeq(kind, ".") {
		if word == "" || strings.ContainsFunc(word, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
			return false
		}
	}
	return true
}

// A Feed is a tenant's EVENTS stream, in which event N is message N. Each message
// expects the sequence before its own, so it lands in its place or not at all.
// The stream is not synced: after a crash, as after any error, go on from Last.
//
// One goroutine publishes; others may call Last and Replay meanwhile.
type Feed struct {
	source source // without a handle, since the stream comes and goes
	tenant string
	prefix string
	disk   *disk

	mu            sync.Mutex
	header        nats.Header // of the latest message; only one that awaits an answer needs a copy
	maxAge        time.Duration
	building      bool         // as Last found it
	inFlight      []pendingAck // oldest first
	inFlightBytes int
	failed        error  // not yet reported
	contested     uint64 // the first position that was refused as out of sequence
}

type pendingAck struct {
	position uint64
	ack      jetstream.PubAckFuture
}

// Feed opens a tenant's EVENTS stream, which may be absent.
func (s *Store) Feed(ctx context.Context, tenant string) (*Feed, error) {
	if err := CheckTenant(tenant); err != nil {
		return nil, err
	}
	f := &Feed{tenant: tenant, prefix: FeedPrefix(tenant), disk: s.disk, header: expecting(0)}
	f.header[positionHeader], f.header["Content-Type"] = []string{""}, []string{"application/cloudevents+json"}
	f.source = source{js: s.feeds, name: FeedStream(tenant)}
	_, info, err := stageOf(ctx, s.feeds, f.source.name)
	if err != nil {
		return nil, err
	}
	if info != nil {
		f.maxAge = info.Config.MaxAge
	}
	return f, nil
}

// config keeps the marks of a stream's metadata.
func (f *Feed) config(maxAge time.Duration, marks map[string]string) jetstream.StreamConfig {
	c := permanent(f.source.name, f.prefix+">", "Amends events, as CloudEvents JSON in ledger order")
	c.PersistMode, c.MaxAge, c.Compression, c.Metadata = jetstream.AsyncPersistMode, maxAge, compression(f.source.js), map[string]string{}
	if marks[trimmedKey] != "" || maxAge > 0 {
		c.Metadata[trimmedKey] = "true"
	}
	if marks[buildingKey] != "" {
		c.Metadata[buildingKey] = "true"
	}
	return c
}

// Last returns the position of the stream's last event, once all that is in
// flight has settled. The error wraps ErrFeedMismatch if the stream is gone, has a
// gap, or ends in a message that is not the event of its position.
func (f *Feed) Last(ctx context.Context) (position uint64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.await(ctx, 0, 0); err != nil {
		return 0, err
	}
	stream, info, err := f.whole(ctx)
	if err != nil {
		return 0, err
	}
	f.building = info.Config.Metadata[buildingKey] != ""
	// A stranger's message refuses the one event whose place it took, and lets the later ones in.
	for _, seq := range []uint64{f.contested, info.State.LastSeq} {
		if seq == 0 || seq < info.State.FirstSeq || seq > info.State.LastSeq {
			continue
		}
		m, err := stream.get(ctx, seq)
		if err == nil {
			err = checkPosition(seq, m.Header)
		}
		if err != nil && !f.agedOut(ctx, seq) {
			return 0, asMismatch(err)
		}
	}
	f.contested = 0
	return info.State.LastSeq, nil
}

// whole returns the stream and its state, if its counts show no gap.
func (f *Feed) whole(ctx context.Context) (source, *jetstream.StreamInfo, error) {
	stream, err := openSource(ctx, f.source.js, jetstream.StreamConfig{Name: f.source.name}, false)
	if err != nil {
		return source{}, nil, asMismatch(err)
	}
	info := stream.CachedInfo()
	want := info.State.LastSeq
	if info.Config.Metadata[trimmedKey] != "" && want > 0 {
		want -= max(info.State.FirstSeq, 1) - 1
	}
	if info.State.Msgs != want {
		return source{}, nil, fmt.Errorf("%w: it holds %d messages, not %d", ErrFeedMismatch, info.State.Msgs, want)
	}
	return stream, info, nil
}

func (f *Feed) agedOut(ctx context.Context, seq uint64) bool {
	_, info, err := f.whole(ctx)
	return err == nil && seq < info.State.FirstSeq
}

func checkPosition(seq uint64, header nats.Header) error {
	if header.Get(positionHeader) != strconv.FormatUint(seq, 10) {
		return &gapError{seq: seq, what: "is not the event of that position"}
	}
	return nil
}

func asMismatch(err error) error {
	if _, gap := errors.AsType[*gapError](err); gap || errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("%w: %w", ErrFeedMismatch, err)
	}
	return err
}

// Publish sends the event at a position, without waiting unless much is in flight.
// Its error may be that of an earlier event. It keeps no hold of message.
func (f *Feed) Publish(ctx context.Context, position uint64, kind string, message []byte) error {
	return f.publish(ctx, position, kind, message, true)
}

// PublishUnacknowledged is Publish for an event that another follows at once. It mostly asks for no
// acknowledgement: if it is lost, the next is out of sequence, and that one's tells.
func (f *Feed) PublishUnacknowledged(ctx context.Context, position uint64, kind string, message []byte) error {
	return f.publish(ctx, position, kind, message, position%unacknowledgedMax == 0 || len(message) > unacknowledgedBytesMax)
}

func (f *Feed) publish(ctx context.Context, position uint64, kind string, message []byte, acknowledged bool) error {
	switch {
	case position == 0 || !isKind(kind):
		return fmt.Errorf("publish event %d of kind %q: positions count from 1, and a kind is like noun.verb", position, kind)
	case len(message) > FeedMessageBytesMax:
		return fmt.Errorf("publish event %d: it has %d bytes, and the limit is %d", position, len(message), FeedMessageBytesMax)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	keep := f.disk.reserve / 2 // the feed can catch up later, so it leaves that to the ledger
	if f.building {
		keep = f.disk.reserve + f.disk.reserve/4 // a reader's first question must not get new intents refused
	}
	if err := f.disk.take(len(message), keep); err != nil {
		return fmt.Errorf("publish event %d: %w: %w", position, ErrRefused, err)
	}
	if err := f.await(ctx, inFlightMessagesMax-1, inFlightBytesMax-len(message)); err != nil {
		return err
	}
	if f.failed != nil {
		return f.flush(ctx)
	}
	f.header[jetstream.ExpectedLastSeqHeader][0] = strconv.FormatUint(position-1, 10)
	f.header[positionHeader][0] = strconv.FormatUint(position, 10)
	subject := f.prefix + kind
	if !acknowledged && f.source.js.Conn().PublishMsg(&nats.Msg{Subject: subject, Header: f.header, Data: message}) == nil {
		return nil
	}
	ack, err := f.source.js.PublishMsgAsync(&nats.Msg{Subject: subject, Header: nats.Header(http.Header(f.header).Clone()), Data: bytes.Clone(message)})
	if err != nil {
		f.fail(position, err)
		return f.flush(ctx)
	}
	f.inFlight = append(f.inFlight, pendingAck{position, ack})
	f.inFlightBytes += len(message)
	return nil
}

// Flush waits until the stream has taken all that was published, or reports the first failure.
func (f *Feed) Flush(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flush(ctx)
}

// flush leaves nothing in flight when it reports a failure, so none is reported twice.
func (f *Feed) flush(ctx context.Context) (err error) {
	if err = f.await(ctx, 0, 0); err == nil {
		err, f.failed = f.failed, nil
	}
	return err
}

// await collects the answers that have come, and waits for more until no more
// than the given messages and bytes are in flight.
func (f *Feed) await(ctx context.Context, messages, bytes int) error {
	for len(f.inFlight) > 0 {
		oldest := f.inFlight[0]
		ok, failed := oldest.ack.Ok(), oldest.ack.Err()
		if len(ok)+len(failed) == 0 && len(f.inFlight) <= messages && f.inFlightBytes <= bytes {
			return nil
		}
		select {
		case <-ok:
		case err := <-failed:
			f.fail(oldest.position, err)
		case <-ctx.Done():
			return ctx.Err()
		}
		f.inFlightBytes -= len(oldest.ack.Msg().Data)
		f.inFlight[0] = pendingAck{}
		f.inFlight = f.inFlight[1:]
	}
	return nil
}

func (f *Feed) fail(position uint64, err error) {
	if f.failed == nil {
		f.failed = fmt.Errorf("publish event %d: %w", position, refusal(err))
	}
	if f.contested == 0 && wrongSequence(err) {
		f.contested = position
	}
}

// Replay calls each for every message that the stream now holds, in order. A gap
// or a misplaced message is an error that wraps ErrFeedMismatch.
func (f *Feed) Replay(ctx context.Context, each func(position uint64, kind string, message []byte) error) error {
	stream, info, err := f.whole(ctx)
	if err != nil {
		return err
	}
	c := cursor{source: stream, consumer: "replay", next: max(info.State.FirstSeq, 1), last: info.State.LastSeq}
	c.each = func(m *jetstream.RawStreamMsg) error {
		if err := checkPosition(m.Sequence, m.Header); err != nil {
			return err
		}
		return each(m.Sequence, strings.TrimPrefix(m.Subject, f.prefix), m.Data)
	}
	for {
		err := c.run(ctx)
		if _, gap := errors.AsType[*gapError](err); !gap {
			return asMismatch(err)
		}
		// Retention may have overtaken the reader.
		if _, now, _ := f.whole(ctx); now != nil && now.State.FirstSeq > c.next {
			c.next = now.State.FirstSeq
			continue
		}
		return asMismatch(err)
	}
}

// Reset replaces the stream with an empty one of the same retention, at FeedBuilding.
// The durable consumers of subscribers go with it.
func (f *Feed) Reset(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.await(ctx, 0, 0); err != nil {
		return err
	}
	f.failed, f.contested = nil, 0
	if err := f.source.js.DeleteStream(ctx, f.source.name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete stream %s: %w", f.source.name, err)
	}
	return f.begin(ctx)
}

// Retain has the stream drop messages once they have been in it for maxAge; 0 keeps them for ever.
func (f *Feed) Retain(ctx context.Context, maxAge time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, info, err := stageOf(ctx, f.source.js, f.source.name)
	if err != nil {
		return err
	}
	if info != nil && info.Config.MaxAge != maxAge {
		if _, err := f.source.js.UpdateStream(ctx, f.config(maxAge, info.Config.Metadata)); err != nil {
			return fmt.Errorf("keep the messages of %s for %s: %w", f.source.name, maxAge, err)
		}
	}
	f.maxAge = maxAge
	return nil
}

// Backlogs returns how many messages each subscriber has yet to acknowledge.
func (f *Feed) Backlogs(ctx context.Context) (map[string]uint64, error) {
	stream, err := f.source.js.Stream(ctx, f.source.name)
	if err != nil {
		return nil, err
	}
	backlogs, consumers := map[string]uint64{}, stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		if info.Config.Durable != "" {
			backlogs[info.Name] = info.NumPending + uint64(info.NumAckPending)
		}
	}
	return backlogs, consumers.Err()
}
