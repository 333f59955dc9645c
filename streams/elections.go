package streams

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// elections ends the wait for an answer that will not come: a request is lost in silence
// if its stream had no leader, or if the connection has moved to another server since.
// The time-outs are then needed only when the news is lost too.
type elections struct {
	conn *nats.Conn

	mu    sync.Mutex
	terms map[string]term // by stream
}

// A term ends with its stream's next election, or the connection's next move.
type term struct {
	context.Context
	end context.CancelFunc
}

func watchElections(conn *nats.Conn) *elections {
	e := &elections{conn: conn, terms: map[string]term{}}
	const elected = server.JSAdvisoryStreamLeaderElectedPre + "."
	_, _ = conn.Subscribe(elected+"*", func(m *nats.Msg) { // it fails only on a closed connection
		e.mu.Lock()
		defer e.mu.Unlock()
		e.end(strings.TrimPrefix(m.Subject, elected))
	})
	conn.SetReconnectHandler(func(*nats.Conn) {
		e.mu.Lock()
		defer e.mu.Unlock()
		for stream := range e.terms {
			e.end(stream)
		}
	})
	return e
}

// end needs e.mu to be held.
func (e *elections) end(stream string) {
	if t, ok := e.terms[stream]; ok {
		t.end()
		delete(e.terms, stream)
	}
}

func (e *elections) current(stream string) term {
	e.mu.Lock()
	defer e.mu.Unlock()
	t, ok := e.terms[stream]
	if !ok {
		t.Context, t.end = context.WithCancel(context.Background())
		e.terms[stream] = t
	}
	return t
}

// inTerm makes a request of a stream, and gives errUnsettled if the term ends before the answer comes.
// With no stream, only a move ends it. e is nil for an embedded store.
func inTerm[T any](ctx context.Context, e *elections, stream string, call func(context.Context) (T, error)) (T, error) {
	if e == nil {
		return call(ctx)
	}
	once, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.current(stream).Context, cancel)()
	answer, err := call(once)
	moving := errors.Is(err, nats.ErrConnectionClosed) && !e.conn.IsClosed() // as nats.go ends requests at a ForceReconnect
	if moving || errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = errUnsettled
	}
	return answer, err
}
