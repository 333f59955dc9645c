package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"example.com/amends/executor/natsservice"
	"example.com/amends/internal/target/declared"
)

// services reaches a tenant's services on this node, or failing that, on any other.
type services struct {
	natsservice.Local
	node   *Node
	tenant string
}

type serviceCall struct {
	Tenant, Subject string
	Header          nats.Header
	Data            []byte
	Deadline        time.Time // zero for none
}

type serviceReply struct {
	Unsent bool
	Header nats.Header
	Data   []byte
}

// RequestMsgWithContext goes on to the next node only when the last has said that it sent nothing.
func (s services) RequestMsgWithContext(ctx context.Context, m *nats.Msg) (*nats.Msg, error) {
	answer, err := s.Local.RequestMsgWithContext(ctx, m)
	if !errors.Is(err, nats.ErrNoResponders) {
		return answer, err
	}
	call := serviceCall{Tenant: s.tenant, Subject: m.Subject, Header: m.Header, Data: m.Data}
	call.Deadline, _ = ctx.Deadline()
	for id, peer := range s.node.leases.Peers() {
		conn, err := s.node.tunnels.Dial(ctx, peer.Presence, id, forNode)
		if err != nil {
			continue
		}
		var reply serviceReply
		if err := s.node.callPeer(ctx, conn, "/service", call, &reply); err != nil {
			return nil, fmt.Errorf("no answer through node %s: %w", id, err)
		}
		if !reply.Unsent {
			return &nats.Msg{Header: reply.Header, Data: reply.Data}, nil
		}
	}
	return nil, nats.ErrNoResponders
}

// callService sends another node's attempt, unless its deadline has passed: the reconciler counts on that.
func (n *Node) callService(ctx context.Context, call serviceCall) (serviceReply, error) {
	conn, err := natsservice.Connect(n.NATS, call.Tenant)
	if err != nil {
		return serviceReply{}, err
	}
	if !call.Deadline.IsZero() && !time.Now().Before(call.Deadline) {
		return serviceReply{Unsent: true}, nil
	}
	answer, err := conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: call.Subject, Header: call.Header, Data: call.Data})
	if _, unsent := errors.AsType[*declared.UnsentError](err); unsent || errors.Is(err, nats.ErrNoResponders) {
		return serviceReply{Unsent: true}, nil
	} else if err != nil {
		return serviceReply{}, err
	}
	return serviceReply{Header: answer.Header, Data: answer.Data}, nil
}
