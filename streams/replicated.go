package streams

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	replicas = 3

	// A stream without a leader does not answer, so a question is asked again soon,
	// and waits a little longer each time, in case the cluster is only slow.
	askTimeoutFirst = time.Second
	askTimeoutMore  = 250 * time.Millisecond
	askPause        = 100 * time.Millisecond
)

// replicated is a cluster's JetStream. Its streams have replicas, and its calls outlast an election.
type replicated struct{ jetstream.JetStream }

func (r replicated) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return patiently(ask(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		stream, err := r.JetStream.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		if c := stream.CachedInfo().Cluster; c != nil && c.Leader == "" { // a replica answered, and it may be behind
			return nil, errUnsettled
		}
		return stream, nil
	}))
}

func (r replicated) CreateStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	return patiently(ask(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		return r.JetStream.CreateStream(ctx, replicate(c))
	}))
}

func (r replicated) UpdateStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	return patiently(ask(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		return r.JetStream.UpdateStream(ctx, replicate(c))
	}))
}

func replicate(c jetstream.StreamConfig) jetstream.StreamConfig {
	c.Replicas, c.PersistMode = replicas, jetstream.DefaultPersistMode
	return c
}

type patientStream struct{ jetstream.Stream }

func patiently(s jetstream.Stream, err error) (jetstream.Stream, error) {
	if err != nil {
		return nil, err
	}
	return patientStream{s}, nil
}

func (s patientStream) GetMsg(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return ask(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return s.Stream.GetMsg(ctx, seq, opts...) })
}

func (s patientStream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return ask(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	})
}

// ask repeats a call that is safe to repeat until it is answered, for requestTimeout at most.
func ask[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for timeout := askTimeoutFirst; ; timeout += askTimeoutMore {
		once, cancel := context.WithTimeout(ctx, timeout)
		answer, err := call(once)
		if cancel(); err == nil || !transient(err) && !regrouping(err) {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return answer, errors.Join(ctx.Err(), err)
		case <-time.After(askPause):
		}
	}
}
