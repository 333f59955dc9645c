package natsservice

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"example.com/amends/internal/target/declared"
)

// A Server is the NATS server in this process.
type Server interface {
	Services(tenant string) (*nats.Conn, error)
	Request(ctx context.Context, tenant string, m *nats.Msg) (*nats.Msg, error)
	Receivers(tenant, subject string) (int, error)
}

// Local is the Conn to a tenant's services on a Server.
type Local struct {
	*nats.Conn
	server Server
	tenant string
}

// Connect returns the Local of a tenant. The server closes it.
func Connect(server Server, tenant string) (Local, error) {
	conn, err := server.Services(tenant)
	return Local{conn, server, tenant}, err
}

// RequestMsgWithContext implements Conn. The client library's own method takes any
// empty reply with the header Status: 503 for "no responders", even one that a service
// sends after its work. The server's own also names the request's subject.
func (l Local) RequestMsgWithContext(ctx context.Context, m *nats.Msg) (*nats.Msg, error) {
	if n, err := l.server.Receivers(l.tenant, m.Subject); err != nil {
		return nil, &declared.UnsentError{Err: err}
	} else if n > 1 {
		return nil, &declared.UnsentError{Err: fmt.Errorf("%d subscribers of %s would each carry out the call; put them in one queue group", n, m.Subject)}
	}
	answer, err := l.server.Request(ctx, l.tenant, m)
	if err == nil && len(answer.Data) == 0 && answer.Header.Get("Status") == "503" && answer.Header.Get("Nats-Subject") == m.Subject {
		return nil, nats.ErrNoResponders
	}
	return answer, err
}
