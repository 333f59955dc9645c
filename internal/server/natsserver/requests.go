package natsserver

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"example.com/amends/streams"
)

// A requester is the connection to one tenant's services. All their answers come on
// one subscription: with one for each request, `make bench` takes 5 to 7% more CPU.
type requester struct {
	conn    *nats.Conn
	inbox   string
	waiting sync.Map // a reply subject → chan *nats.Msg
}

// Services is the in-process connection that reaches a tenant's services. Shutdown closes it.
func (s *Server) Services(tenant string) (*nats.Conn, error) {
	r, err := s.requester(tenant)
	if err != nil {
		return nil, err
	}
	return r.conn, nil
}

// Request sends a message to a tenant's services, and returns the first answer as it came, even if it is a status of the server's own.
func (s *Server) Request(ctx context.Context, tenant string, m *nats.Msg) (*nats.Msg, error) {
	r, err := s.requester(tenant)
	if err != nil {
		return nil, err
	}
	reply, answers := r.inbox+strconv.FormatUint(rand.Uint64(), 36), make(chan *nats.Msg, 1)
	r.waiting.Store(reply, answers)
	if err = r.conn.PublishMsg(&nats.Msg{Subject: m.Subject, Reply: reply, Header: m.Header, Data: m.Data}); err == nil {
		select {
		case answer := <-answers:
			return answer, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	r.waiting.Delete(reply)
	return nil, err
}

func (r *requester) receive(answer *nats.Msg) {
	if answers, ok := r.waiting.LoadAndDelete(answer.Subject); ok {
		answers.(chan *nats.Msg) <- answer
	}
}

func (s *Server) requester(tenant string) (*requester, error) {
	s.servicesMu.Lock()
	defer s.servicesMu.Unlock()
	if r := s.services[tenant]; r != nil {
		return r, nil
	}
	if err := streams.CheckTenant(tenant); err != nil {
		return nil, err
	}
	conn, err := s.connect(s.servicesAccount(tenant), "services/"+tenant)
	if err != nil {
		return nil, err
	}
	r := &requester{conn: conn, inbox: conn.NewInbox() + "."}
	answers, err := conn.Subscribe(r.inbox+"*", r.receive)
	if err == nil {
		err = answers.SetPendingLimits(-1, -1) // a service may answer each request once, so the open calls bound them
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	s.services[tenant] = r
	return r, nil
}
