package streams

import (
	"cmp"
	"context"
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
)

const (
	payloadBytesMax  = 9 << 20 // an 8 MiB request and its headers
	connectionsMax   = 16384
	subscriptionsMax = 16384 // of one connection
	handshakeTimeout = 10 * time.Second
	flushTimeout     = time.Second // for the last replies, at shutdown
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
	// Reserve is the bytes of the disk that Room reports as kept. Zero means 256 MiB,
	// or a quarter of the disk if that is less.
	Reserve int64
	// Cluster, if not nil, holds the streams. Dir then only says which disk Room measures.
	Cluster *Cluster
	Log     zerolog.Logger
}

// A Server is an embedded NATS server whose JetStream syncs every message
// before it acknowledges it. With a Cluster it stores nothing, and is only the clients' door.
type Server struct {
	nats  *server.Server
	log   zerolog.Logger
	dir   string
	url   string
	door  *door
	store *server.Account // holds every stream; no client is ever placed in it
	gate  *gate
	disk  *disk

	cluster *Cluster // nil if the store is embedded

	serverLog  *serverLog
	unloadable map[string]error // why a stream was kept from JetStream, by its name

	api *nats.Conn
	// The two have a connection each, so that no append queues behind the feed.
	ledgers, feeds jetstream.JetStream

	mu       sync.Mutex
	conns    []*nats.Conn
	services map[string]*nats.Conn // by tenant
}

// Start runs the server, and returns once its streams are recovered. A stream that
// is too corrupt to load is left out, and its tenant's Ledger says so.
func Start(o Options) (*Server, error) {
	opts, err := o.serverOptions()
	if err != nil {
		return nil, err
	}
	s := &Server{dir: o.Dir, cluster: o.Cluster, log: o.Log, serverLog: &serverLog{log: o.Log}, services: map[string]*nats.Conn{}}
	if s.disk, err = newDisk(o.Dir, o.Reserve, o.Log); err != nil {
		return nil, fmt.Errorf("measure the room for the streams: %w", err)
	}
	if s.unloadable, err = screenTails(o.Dir, o.Log); err != nil {
		return nil, err
	}
	s.door = newDoor(s, o.Authenticate)
	opts.CustomClientAuthentication = s.door
	if s.nats, err = server.NewServer(opts); err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	s.nats.SetLogger(s.serverLog, false, false)
	s.nats.Start()
	if err = s.serverLog.fatal(); err == nil {
		err = s.setUp()
	}
	err = errors.Join(err, putBack(o.Dir))
	s.door.open(err == nil)
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("start NATS: %w", err)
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
		o.Cluster.asDoor(opts)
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
	if host == "" {
		host = "127.0.0.1"
	}
	if port == 0 {
		return host, server.RANDOM_PORT, nil
	}
	return host, int(port), nil
}

func (s *Server) setUp() (err error) {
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
	s.gate, err = newGate(s)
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
	// Each Feed bounds what it has in flight, so the shared bound is out of reach.
	return jetstream.New(conn,
		jetstream.WithDefaultTimeout(requestTimeout),
		jetstream.WithPublishAsyncTimeout(requestTimeout),
		jetstream.WithPublishAsyncMaxPending(1<<30))
}

// connect opens an in-process connection to an account, which Shutdown closes.
func (s *Server) connect(account *server.Account, name string) (*nats.Conn, error) {
	conn, err := nats.Connect("",
		nats.InProcessServer(s.nats),
		nats.Name(name),
		nats.Token(s.door.insideToken(account)),
		nats.Timeout(handshakeTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1), // a message leaves now or never
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			level := zerolog.WarnLevel
			// nats.go leaves no room for status messages in a pull's buffer, so a reader
			// that is a whole pull behind loses a message. Its cursor then asks again.
			if errors.Is(err, nats.ErrSlowConsumer) && name == "ledgers" {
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

// URL is where clients connect. It is empty if there is no listener.
func (s *Server) URL() string { return s.url }

// Conn is the in-process connection on which the API takes amends.api.*.> and
// replies. A request's subject proves its tenant. Shutdown closes it.
func (s *Server) Conn() *nats.Conn { return s.api }

// Services is the in-process connection that reaches a tenant's services.
// Shutdown closes it.
func (s *Server) Services(tenant string) (*nats.Conn, error) {
	if err := checkTenant(tenant); err != nil {
		return nil, err
	}
	s.mu.Lock()
	conn := s.services[tenant]
	s.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	conn, err := s.connect(s.servicesAccount(tenant), "services/"+tenant)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.services[tenant]; first != nil {
		conn.Close()
		return first, nil
	}
	s.services[tenant] = conn
	return conn, nil
}

// Disconnect closes a principal's connections. Call it once Authenticate
// refuses the principal's token.
func (s *Server) Disconnect(tenant, name string) { s.door.evict(tenant, name) }

// Ledger opens a tenant's ledger, creating it if there never was one. headFile
// keeps a recent head outside the store; if it is empty, none is kept. A stream
// that has gaps, or lacks that head, is an error that wraps events.ErrDamaged.
func (s *Server) Ledger(ctx context.Context, tenant, headFile string) (*Ledger, error) {
	if err := cmp.Or(checkTenant(tenant), s.unloadable[ledgerStream(tenant)], s.unloadable[blobStream(tenant)]); err != nil {
		return nil, err
	}
	return s.openLedger(ctx, tenant, headFile)
}

// Feed opens a tenant's EVENTS stream, creating it if it is missing.
func (s *Server) Feed(ctx context.Context, tenant string) (*Feed, error) {
	return openFeed(ctx, s.feeds, s.disk, tenant)
}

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
