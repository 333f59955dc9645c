// Package streams is all that Amends knows of NATS JetStream.
package streams

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.com/amends/events"
)

// Options configure the embedded server.
type Options struct {
	Dir          string
	Listen       string
	TLS          *tls.Config
	Authenticate func(token string) (Principal, bool)
	Log          zerolog.Logger
}

// A Principal is whom a token stands for.
type Principal struct {
	Tenant, Name, Role string
	Prefix             string
	Expires            time.Time
}

// A Batch is one frame's events.
type Batch struct {
	Head   events.Head
	Events []events.Stored
	Raw    []byte
}

// ErrFenced means that another writer has appended to the ledger.
var ErrFenced = errors.New("another writer has appended to the ledger")

// ErrFeedAstray means that the feed's messages are not the ledger's events in order. Reset it.
var ErrFeedAstray = errors.New("the event stream does not match the ledger")

type (
	// Server is the embedded server.
	Server struct{}
	// Ledger is a tenant's commit log.
	Ledger struct{}
	// Feed is a tenant's EVENTS stream.
	Feed struct{}
)

func Start(Options) (*Server, error)                         { panic("skeleton") }
func (s *Server) URL() string                                { panic("skeleton") }
func (s *Server) Shutdown()                                  { panic("skeleton") }
func (s *Server) Disconnect(tenant, name string)             { panic("skeleton") }
func (s *Server) Conn() *nats.Conn                           { panic("skeleton") }
func (s *Server) Services(tenant string) (*nats.Conn, error) { panic("skeleton") }
func (s *Server) Ledger(ctx context.Context, tenant, headFile string) (*Ledger, error) {
	panic("skeleton")
}
func (s *Server) Feed(ctx context.Context, tenant string) (*Feed, error) { panic("skeleton") }
func (l *Ledger) Append(ctx context.Context, after events.Head, f events.Frame) (events.Head, error) {
	panic("skeleton")
}
func (l *Ledger) Replay(ctx context.Context, after events.Head, each func(Batch) error) (events.Head, error) {
	panic("skeleton")
}
func (l *Ledger) Follow(ctx context.Context, consumer string, after events.Head, each func(Batch) error) error {
	panic("skeleton")
}
func (l *Ledger) PutBlob(ctx context.Context, data []byte) (events.Blob, error) { panic("skeleton") }
func (l *Ledger) Blob(ctx context.Context, b events.Blob) ([]byte, error)       { panic("skeleton") }
func (l *Ledger) Check(ctx context.Context, known events.Head) error            { panic("skeleton") }
func (l *Ledger) SavedHead() events.Head                                        { panic("skeleton") }
func (l *Ledger) Close() error                                                  { panic("skeleton") }
func (f *Feed) Last(ctx context.Context) (position uint64, err error)           { panic("skeleton") }
func (f *Feed) Publish(ctx context.Context, position uint64, kind string, message []byte) error {
	panic("skeleton")
}
func (f *Feed) Flush(ctx context.Context) error { panic("skeleton") }
func (f *Feed) Replay(ctx context.Context, each func(position uint64, kind string, message []byte) error) error {
	panic("skeleton")
}
func (f *Feed) Reset(ctx context.Context) error                        { panic("skeleton") }
func (f *Feed) Retain(ctx context.Context, maxAge time.Duration) error { panic("skeleton") }
