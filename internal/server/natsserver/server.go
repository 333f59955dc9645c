// Package natsserver is the NATS server inside Amends: who may connect and what
// each may do, and the connections to the streams, in this process or on a cluster.
package natsserver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"example.com/amends/streams"
)

const (
	payloadBytesMax  = 9 << 20 // an 8 MiB request and its headers
	connectionsMax   = 16384
	subscriptionsMax = 16384 // of one connection
	handshakeTimeout = 10 * time.Second
	flushTimeout     = time.Second      // for the last replies, at shutdown
	requestTimeout   = 30 * time.Second // of one call of the JetStream API
	storeBytesMax    = 1 << 60          // out of reach, since the Store watches the disk itself
)

// Options configure the embedded server.
type Options struct {
	// Dir holds the JetStream store. The caller keeps other processes out of it.
	Dir string
	// Listen is the host:port for clients. Port 0 picks a free one, an empty host
	// means loopback, and an empty Listen means no listener.
	Listen string
	TLS    *tls.Config
	// Authenticate says whom a token stands for. NATS clients stop reconnecting
	// once refused, so during start-up it should wait rather than say no.
	Authenticate func(token string) (Principal, bool)
	// Reserve is the bytes of the disk that DiskSpace reports as kept. Zero means 256 MiB,
	// or a quarter of the disk if that is less.
	Reserve int64
	// Cluster, if not nil, holds the streams. Dir then only says which disk DiskSpace measures.
	Cluster *Cluster
	Log     zerolog.Logger
}

// A Server is an embedded NATS server whose JetStream syncs every message
// before it acknowledges it. With a Cluster it stores nothing, and only takes the clients' connections.
type Server struct {
	nats  *server.Server
	log   zerolog.Logger
	url   string
	auth  *authenticator
	store *server.Account // holds every stream; no client is ever placed in it

	cluster *Cluster // nil if the store is embedded

	serverLog *serverLog
	jsAPI     *jsAPIProxy
	streams   *streams.Store

	api            *nats.Conn
	ledgers, feeds jetstream.JetStream

	mu    sync.Mutex
	conns []*nats.Conn

	servicesMu sync.Mutex
	services   map[string]*requester // by tenant
}

// Start runs the server, and returns once its streams are recovered. A stream that
// is too corrupt to load is left out, and its tenant's Ledger says so.
func Start(o Options) (*Server, error) {
	opts, err := o.serverOptions()
	if err != nil {
		return nil, err
	}
	s := &Server{cluster: o.Cluster, log: o.Log, serverLog: &serverLog{log: o.Log}, services: map[string]*requester{}}
	s.auth = newAuthenticator(s, o.Authenticate)
	opts.CustomClientAuthentication = s.auth
	s.streams, err = streams.Open(streams.Options{
		Dir: o.Dir, Reserve: o.Reserve, WriteError: s.serverLog.writeFailure, Log: o.Log,
		Connect: func() (ledgers, feeds jetstream.JetStream, err error) {
			err = s.start(opts)
			return s.ledgers, s.feeds, err
		},
	})
	s.auth.open(err == nil)
	if err != nil && s.nats != nil {
		s.Shutdown()
		err = fmt.Errorf("start NATS: %w", err)
	}
	if err != nil {
		return nil, err
	}
	if addr := s.nats.Addr(); addr != nil {
		s.url = s.nats.ClientURL()
	}
	return s, nil
}

func (o Options) serverOptions() (*server.Options, error) {
	if o.Dir == "" {
		return nil, errors.New("start NATS: Options.Dir is empty; name a folder for the streams")
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the folder for the streams: %w", err)
	}
	opts := &server.Options{
		ServerName:        "amends",
		DontListen:        o.Listen == "",
		NoSigs:            true,
		JetStream:         true,
		StoreDir:          o.Dir,
		SyncAlways:        true,
		JetStreamMaxStore: storeBytesMax,
		MaxPayload:        payloadBytesMax,
		MaxConn:           connectionsMax,
		MaxSubs:           subscriptionsMax,
		AuthTimeout:       handshakeTimeout.Seconds(),
		TLSTimeout:        handshakeTimeout.Seconds(),
		TLSConfig:         o.TLS,
	}
	if o.Cluster != nil {
		o.Cluster.withoutStore(opts)
	}
	var err error
	if o.Listen != "" {
		opts.Host, opts.Port, err = splitAddress(o.Listen)
	}
	return opts, err
}

func splitAddress(address string) (string, int, error) {
	host, digits, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil {
		return "", 0, fmt.Errorf("the NATS address %q is not host:port, such as 127.0.0.1:7422", address)
	}
	return cmp.Or(host, "127.0.0.1"), cmp.Or(int(port), server.RANDOM_PORT), nil
}

func (s *Server) start(opts *server.Options) (err error) {
	if s.nats, err = server.NewServer(opts); err != nil {
		return fmt.Errorf("configure NATS: %w", err)
	}
	s.nats.SetLogger(s.serverLog, false, false)
	s.nats.Start()
	if err := s.serverLog.fatal(); err != nil {
		return err
	}
	if s.store, err = s.newStoreAccount(); err != nil {
		return err
	}
	if s.api, err = s.connect(s.store, "api"); err != nil {
		return err
	}
	if s.ledgers, err = s.jetStream("ledgers"); err != nil {
		return err
	}
	if s.feeds, err = s.jetStream("feeds"); err != nil {
		return err
	}
	s.jsAPI, err = newJSAPIProxy(s)
	return err
}

func (s *Server) jetStream(name string) (jetstream.JetStream, error) {
	if s.cluster != nil {
		return s.clusterJetStream(name)
	}
	conn, err := s.connect(s.store, name)
	if err != nil {
		return nil, err
	}
	return newJetStream(conn, requestTimeout)
}

func newJetStream(conn *nats.Conn, timeout time.Duration) (jetstream.JetStream, error) {
	// Each Feed bounds what it has in flight, so the shared bound is out of reach.
	return jetstream.New(conn, jetstream.WithDefaultTimeout(timeout), jetstream.WithPublishAsyncTimeout(timeout), jetstream.WithPublishAsyncMaxPending(1<<30))
}

// connect opens an in-process connection to an account, which Shutdown closes.
func (s *Server) connect(account *server.Account, name string) (*nats.Conn, error) {
	conn, err := nats.Connect("",
		nats.InProcessServer(s.nats),
		nats.Name(name),
		nats.Token(s.auth.inProcessToken(account)),
		nats.Timeout(handshakeTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1), // a message leaves now or never
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			level := zerolog.WarnLevel
			// nats.go leaves no room for status messages in a pull's buffer, so a reader
			// that is a whole pull behind loses a message. Its cursor then asks again.
			if errors.Is(err, nats.ErrSlowConsumer) && (name == "ledgers" || name == "feeds") {
				level = zerolog.DebugLevel
			}
			s.log.WithLevel(level).Err(err).Str("connection", name).Msg("NATS connection error")
		}))
	if err != nil {
		return nil, fmt.Errorf("open the in-process connection %q: %w", name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, conn)
	return conn, nil
}

// Streams opens the tenants' streams. Shutdown closes their connections.
func (s *Server) Streams() *streams.Store { return s.streams }

// URL is where clients connect. It is empty if there is no listener.
func (s *Server) URL() string { return s.url }

// Conn is the in-process connection on which the API takes amends.api.*.> and
// replies. A request's subject proves its tenant. Shutdown closes it.
func (s *Server) Conn() *nats.Conn { return s.api }

// Disconnect closes a principal's connections. Call it once Authenticate
// refuses the principal's token.
func (s *Server) Disconnect(tenant, name string) { s.auth.evict(tenant, name) }

// Shutdown stops the server and waits for it. Close each Ledger first.
func (s *Server) Shutdown() {
	if s.api != nil {
		_ = s.api.FlushTimeout(flushTimeout) // a reply that misses this was never promised
	}
	s.mu.Lock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.mu.Unlock()
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
