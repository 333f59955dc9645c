package streams

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// bucketStream begins the name of a bucket's stream.
const bucketStream = "KV_"

// ErrChanged means that a key is no longer at the revision that was expected.
var ErrChanged = errors.New("the key has changed")

// A Bucket is a key-value bucket. Unlike those that nats.go makes, on a cluster
// it is read only from its leader, so a reader never finds a replica's old value.
// It is safe for concurrent use.
type Bucket struct {
	source source
	prefix string
	mayGo  bool // it may be deleted while it is in use
}

// An Entry is a key's value. Revisions count the writes to the whole bucket.
type Entry struct {
	Key      string
	Value    []byte
	Revision uint64
}

// OpenBucket opens a bucket on a Replicated JetStream, and creates it if it is missing.
func OpenBucket(ctx context.Context, js jetstream.JetStream, name string) (*Bucket, error) {
	return openBucket(ctx, js, name, 0, true)
}

// Bucket opens a bucket beside the ledgers, whose keys go a while after their last write. It creates one that is missing.
func (s *Store) Bucket(ctx context.Context, name string, keep time.Duration) (*Bucket, error) {
	return openBucket(ctx, s.ledgers, name, keep, true)
}

func openBucket(ctx context.Context, js jetstream.JetStream, name string, keep time.Duration, create bool) (b *Bucket, err error) {
	b = &Bucket{prefix: "$KV." + name + "."}
	b.source, err = openSource(ctx, js, jetstream.StreamConfig{
		Name: bucketStream + name, Subjects: []string{b.prefix + ">"}, Storage: jetstream.FileStorage,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DenyDelete: true, Duplicates: duplicateWindow, MaxAge: keep,
	}, create)
	return b, err
}

// Conn returns the connection that the bucket is reached by.
func (b *Bucket) Conn() *nats.Conn { return b.source.js.Conn() }

// Put sets a key, and returns its revision once a quorum has it. It may take effect more than once.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) (revision uint64, err error) {
	return b.write(ctx, &nats.Msg{Subject: b.prefix + key, Data: value})
}

// Update is Put for a key that is still at a revision, with 0 for none. Even
// after ErrChanged, the change may be this one: an earlier try may have gone unanswered.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) error {
	_, err := b.update(ctx, key, value, revision)
	return err
}

func (b *Bucket) update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	header := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(revision, 10)}}
	revision, err := b.write(ctx, &nats.Msg{Subject: b.prefix + key, Data: value, Header: header})
	if wrongSequence(err) {
		return 0, ErrChanged
	}
	return revision, err
}

func (b *Bucket) write(ctx context.Context, m *nats.Msg) (uint64, error) {
	ack, err := retry(ctx, b.source.js, b.source.name, func(ctx context.Context) (*jetstream.PubAck, error) {
		ack, err := b.source.js.PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
		if b.mayGo && errors.Is(err, jetstream.ErrNoStreamResponse) { // a stream without a leader is as silent as one that is gone
			if _, why := b.source.state(ctx); errors.Is(why, ErrNoBucket) {
				return nil, why
			}
		}
		return ack, err
	})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// Create sets a key unless it has a value, and returns the entry that it then has.
func (b *Bucket) Create(ctx context.Context, key string, value []byte) (Entry, error) {
	return retry(ctx, b.source.js, b.source.name, func(once context.Context) (Entry, error) {
		if found, err := b.Get(once, key); err != nil || found.Revision != 0 {
			return found, err
		}
		revision, err := b.update(once, key, value, 0)
		if errors.Is(err, ErrChanged) {
			err = errUnsettled
		}
		return Entry{key, value, revision}, err
	})
}

// Keys returns those that match a pattern. It takes no answer from a server that is short of a revision, as a deposed leader may be.
func (b *Bucket) Keys(ctx context.Context, pattern string, revision uint64) ([]string, error) {
	return retry(ctx, b.source.js, b.source.name, func(once context.Context) (keys []string, _ error) {
		stream, err := b.source.js.Stream(once, b.source.name) // Info writes to its handle
		if err != nil {
			return nil, err
		}
		info, err := stream.Info(once, jetstream.WithSubjectFilter(b.prefix+pattern))
		if err != nil {
			return nil, err
		}
		if info.State.LastSeq < revision {
			return nil, errUnsettled
		}
		for subject := range info.State.Subjects {
			keys = append(keys, strings.TrimPrefix(subject, b.prefix))
		}
		return keys, nil
	})
}

// Len returns the number of keys.
func (b *Bucket) Len(ctx context.Context) (uint64, error) {
	info, err := b.source.state(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.Msgs, nil
}

// Get returns a key's entry, which is zero if it has none.
func (b *Bucket) Get(ctx context.Context, key string) (Entry, error) {
	m, err := retry(ctx, b.source.js, b.source.name, func(once context.Context) (*jetstream.RawStreamMsg, error) {
		return b.source.GetLastMsgForSubject(once, b.prefix+key)
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Entry{}, nil
	} else if err != nil {
		return Entry{}, err
	}
	return Entry{key, m.Data, m.Sequence}, nil
}

// Entries returns those whose keys match a pattern, in the order of their last writes.
func (b *Bucket) Entries(ctx context.Context, pattern string) (entries []Entry, err error) {
	err = b.scan(ctx, pattern, 0, func(e Entry) error {
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

// Since calls each for the keys that were written after a revision, in the order of their last writes.
func (b *Bucket) Since(ctx context.Context, revision uint64, each func(Entry) error) error {
	return b.scan(ctx, ">", revision, each)
}

func (b *Bucket) scan(ctx context.Context, pattern string, revision uint64, each func(Entry) error) error {
	for {
		m, err := b.source.GetMsg(ctx, revision+1, jetstream.WithGetMsgSubject(b.prefix+pattern))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err == nil {
			revision, err = m.Sequence, each(Entry{strings.TrimPrefix(m.Subject, b.prefix), m.Data, m.Sequence})
		}
		if err != nil {
			return err
		}
	}
}

// Forget removes the keys that match a pattern. Since does not report that.
func (b *Bucket) Forget(ctx context.Context, pattern string) error {
	return b.source.Purge(ctx, jetstream.WithPurgeSubject(b.prefix+pattern))
}
