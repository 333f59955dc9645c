package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// serviceCallsMax is the most calls that one Service works on at once. It tells Amends to send the rest later.
	serviceCallsMax = 4096
	// serviceQueue is the queue group: of several processes that serve a subject, one gets each call.
	serviceQueue = "amends"
)

// A Service answers the calls of one nats target. It is safe for concurrent use.
type Service struct {
	conn   *nats.Conn
	prefix string
	slots  chan struct{}
	calls  sync.WaitGroup // and subscriptions, which start them
	life   context.Context
	end    context.CancelFunc

	mu   sync.Mutex
	subs []*nats.Subscription
}

// A ServiceCall is one request from Amends to a service.
type ServiceCall[T any] struct {
	// Key is the same for every attempt at one step, and differs for its inverse.
	// A handler that writes should store it with its effect, and answer a repeat as it did the first.
	Key     string
	Subject string // below the prefix
	Body    T
}

// A RejectedError tells Amends that a call changed nothing, and that trying again will not help.
type RejectedError struct{ Message string }

// Error implements error.
func (e *RejectedError) Error() string { return e.Message }

// A BusyError tells Amends that a call changed nothing, and is worth sending again.
type BusyError struct {
	Message    string
	RetryAfter time.Duration // optional
}

// Error implements error.
func (e *BusyError) Error() string { return e.Message }

// NewService connects to the NATS port of a server. The token has the role
// service and the target's name, and prefix is the target's.
func NewService(natsURL, token, prefix string, with ...nats.Option) (*Service, error) {
	conn, err := nats.Connect(natsURL, append([]nats.Option{
		nats.Token(token),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1), // a reply is allowed only on the connection that got the call
	}, with...)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, unauthorized()
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	s := &Service{conn: conn, prefix: prefix + ".", slots: make(chan struct{}, serviceCallsMax)}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Handle answers the calls to a subject below the prefix, each in a goroutine of
// its own, with the JSON of what handler returns. Any error but a
// [*RejectedError] or a [*BusyError], and a panic, leaves the outcome unknown.
func Handle[In, Out any](s *Service, subject string, handler func(context.Context, ServiceCall[In]) (Out, error)) error {
	return s.subscribe(subject, func(m *nats.Msg) ([]byte, error) {
		call := ServiceCall[In]{Key: m.Header.Get("Idempotency-Key"), Subject: strings.TrimPrefix(m.Subject, s.prefix)}
		if len(m.Data) > 0 {
			if err := json.Unmarshal(m.Data, &call.Body); err != nil {
				return nil, &RejectedError{"the service cannot read this body: " + err.Error()}
			}
		}
		result, err := handler(s.life, call)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
}

func (s *Service) subscribe(subject string, serve func(*nats.Msg) ([]byte, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub, err := s.conn.QueueSubscribe(s.prefix+subject, serviceQueue, func(m *nats.Msg) {
		select {
		case s.slots <- struct{}{}:
			s.calls.Go(func() {
				defer func() { <-s.slots }()
				answer(m, serve)
			})
		default:
			answer(m, func(*nats.Msg) ([]byte, error) {
				return nil, &BusyError{Message: "the service has too many calls open"}
			})
		}
	})
	if err == nil {
		s.calls.Add(1)
		sub.SetClosedHandler(func(string) { s.calls.Done() })
		s.subs = append(s.subs, sub)
		err = s.conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("listen on %s%s: %w", s.prefix, subject, err)
	}
	if err := s.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(sub.Subject)) {
		return errors.Join(fmt.Errorf("this token may not answer on %s; it needs the role service, and the name of the target with that prefix", sub.Subject), sub.Unsubscribe())
	}
	return nil
}

func answer(m *nats.Msg, serve func(*nats.Msg) ([]byte, error)) {
	defer func() {
		if cause := recover(); cause != nil {
			_ = m.RespondMsg(errorReply(fmt.Errorf("the service panicked: %v", cause)))
		}
	}()
	body, err := serve(m)
	if err == nil {
		err = m.Respond(body)
	}
	if err != nil {
		_ = m.RespondMsg(errorReply(err)) // without a reply the outcome is unknown, which is never wrong
	}
}

func errorReply(err error) *nats.Msg {
	status, header := http.StatusInternalServerError, nats.Header{}
	if _, ok := errors.AsType[*RejectedError](err); ok {
		status = http.StatusUnprocessableEntity
	} else if busy, ok := errors.AsType[*BusyError](err); ok {
		if status = http.StatusTooManyRequests; busy.RetryAfter > 0 {
			header.Set("Retry-After", strconv.FormatFloat(busy.RetryAfter.Seconds(), 'f', -1, 64))
		}
	}
	header.Set("Nats-Service-Error-Code", strconv.Itoa(status))
	header.Set("Nats-Service-Error", cmp.Or(strings.Join(strings.Fields(err.Error()), " "), http.StatusText(status)))
	return &nats.Msg{Header: header}
}

// Close stops taking calls, and waits for the open ones until ctx ends. Then it
// cancels their context and disconnects.
func (s *Service) Close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.conn.Close()
	defer s.end()
	for _, sub := range s.subs {
		_ = sub.Drain() // fails only if it has closed already
	}
	idle := make(chan struct{})
	go func() {
		defer close(idle)
		s.calls.Wait()
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
