package streams

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/internal/base/wait"
)

const (
	// Replicas is how many copies of each stream a cluster holds.
	Replicas = 3

	// A stream without a leader does not answer, so a question is asked again soon,
	// and waits a little longer each time, in case the cluster is only slow.
	retryTimeoutFirst = time.Second
	retryTimeoutMore  = 250 * time.Millisecond
	retryPause        = 50 * time.Millisecond
)

// Replicated wraps a cluster's JetStream, so that its streams have replicas and its calls outlast an election.
// It takes over the connection's reconnect handler.
func Replicated(js jetstream.JetStream) jetstream.JetStream {
	return replicated{js, watchElections(js.Conn())}
}

type replicated struct {
	jetstream.JetStream
	elections *elections
}

// PublishMsg sends a message once, since only its caller knows whether it may be sent again.
func (r replicated) PublishMsg(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	stream := ""
	if tenant, ok := strings.CutPrefix(m.Subject, LedgerSubject("")); ok {
		stream = LedgerStream(tenant)
	}
	return inTerm(ctx, r.elections, stream, func(ctx context.Context) (*jetstream.PubAck, error) {
		return r.JetStream.PublishMsg(ctx, m, append(opts, jetstream.WithRetryAttempts(0))...)
	})
}

func (r replicated) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return r.withRetries(retry(ctx, r, name, func(ctx context.Context) (jetstream.Stream, error) {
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
	return r.withRetries(retry(ctx, r, "", func(ctx context.Context) (jetstream.Stream, error) {
		return r.JetStream.CreateStream(ctx, replicate(c))
	}))
}

func (r replicated) UpdateStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	return r.withRetries(retry(ctx, r, "", func(ctx context.Context) (jetstream.Stream, error) {
		return r.JetStream.UpdateStream(ctx, replicate(c))
	}))
}

func replicate(c jetstream.StreamConfig) jetstream.StreamConfig {
	c.Replicas, c.PersistMode = Replicas, jetstream.DefaultPersistMode
	return c
}

type retryingStream struct {
	jetstream.Stream
	js   replicated
	name string
}

func (r replicated) withRetries(s jetstream.Stream, err error) (jetstream.Stream, error) {
	if err != nil {
		return nil, err
	}
	return retryingStream{s, r, s.CachedInfo().Config.Name}, nil
}

func (s retryingStream) GetMsg(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return retry(ctx, s.js, s.name, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetMsg(ctx, seq, opts...)
	})
}

func (s retryingStream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return retry(ctx, s.js, s.name, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	})
}

func onCluster(js jetstream.JetStream) bool {
	_, ok := js.(replicated)
	return ok
}

// retry repeats a request of a stream that is safe to repeat until it is answered, for requestTimeout at most.
func retry[T any](ctx context.Context, js jetstream.JetStream, stream string, call func(context.Context) (T, error)) (T, error) {
	cluster, _ := js.(replicated)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for timeout := retryTimeoutFirst; ; timeout += retryTimeoutMore {
		once, cancel := context.WithTimeout(ctx, timeout)
		answer, err := inTerm(once, cluster.elections, stream, call)
		if cancel(); err == nil || !transient(err) && !clusterChanging(err) {
			return answer, err
		}
		if !wait.Sleep(ctx, retryPause) {
			return answer, errors.Join(ctx.Err(), err)
		}
	}
}
