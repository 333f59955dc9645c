package streams

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrNoBucket means that a bucket does not exist, or no longer does.
var ErrNoBucket error = jetstream.ErrStreamNotFound

// Buckets makes, finds and deletes buckets that others may be using.
type Buckets struct{ js jetstream.JetStream }

// NewBuckets returns those of a Replicated JetStream.
func NewBuckets(js jetstream.JetStream) Buckets { return Buckets{js} }

// Open opens a bucket. With create, it makes one that is missing.
func (s Buckets) Open(ctx context.Context, name string, create bool) (*Bucket, error) {
	b, err := openBucket(ctx, s.js, name, 0, create)
	b.mayGo = true
	return b, err
}

// Names returns those that begin with a prefix.
func (s Buckets) Names(ctx context.Context, prefix string) ([]string, error) {
	return retry(ctx, s.js, "", func(once context.Context) (names []string, _ error) {
		list := s.js.StreamNames(once)
		for stream := range list.Name() {
			if strings.HasPrefix(stream, bucketStream+prefix) {
				names = append(names, strings.TrimPrefix(stream, bucketStream))
			}
		}
		return names, list.Err()
	})
}

// Delete removes a bucket, if it exists. Each server then removes its files, with those of its Raft log.
func (s Buckets) Delete(ctx context.Context, name string) error {
	_, err := retry(ctx, s.js, "", func(once context.Context) (struct{}, error) {
		return struct{}{}, s.js.DeleteStream(once, bucketStream+name)
	})
	if errors.Is(err, ErrNoBucket) {
		return nil
	}
	return err
}
