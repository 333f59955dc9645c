package natsserver

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"example.com/amends/streams"
)

const (
	// A connection to the cluster is given up after pingsLostMax pings without an answer.
	pingInterval   = time.Second
	pingsLostMax   = 3
	reconnectPause = 100 * time.Millisecond
	dialTimeout    = 2 * time.Second
	// asyncTimeout is how long the feed waits for a server that may have died.
	asyncTimeout = 5 * time.Second

	allReplies             = "_R_.>" // to the requests that clients make through service imports
	clusterDomain          = "amends"
	clusterPayloadBytesMin = 1 << 20
)

// A Cluster is a NATS cluster that holds the streams, in three replicas. The
// embedded server then stores nothing, and only takes the clients' connections.
// Nobody but Amends has an account on the cluster.
type Cluster struct {
	URLs []*url.URL // of the servers' client ports
	// LeafURLs are those of their leaf node ports. Readers' pulls take that way,
	// since a client cannot hand a message on under its own subject and sequence.
	LeafURLs []*url.URL

	// At most one of these three signs in.
	User, Password string
	Seed           string // of a user's nkey
	CredsFile      string

	TLS *tls.Config // nil for none
}

// withoutStore takes the store away from the embedded server, and leads its store account to the cluster.
func (c *Cluster) withoutStore(opts *server.Options) {
	opts.JetStream, opts.StoreDir, opts.JetStreamMaxStore = false, "", 0
	opts.ServerName = "" // the cluster drops a leaf when another of its name arrives
	opts.Accounts = []*server.Account{server.NewAccount(streams.Account)}
	if len(c.LeafURLs) == 0 {
		return
	}
	remote := &server.RemoteLeafOpts{
		LocalAccount: streams.Account, Credentials: c.CredsFile, Nkey: c.Seed, IgnoreDiscoveredServers: true,
		TLS: c.TLS != nil, TLSConfig: c.TLS.Clone(), DenyImports: []string{allAPI},
		DenyExports: []string{allAPI, allReplies}, // both hold tokens, and would go to whoever subscribes to > on the cluster
	}
	for _, u := range c.LeafURLs {
		signed := *u
		if c.User != "" {
			signed.User = url.UserPassword(c.User, c.Password)
		}
		remote.URLs = append(remote.URLs, &signed)
	}
	opts.LeafNode.Remotes, opts.LeafNode.ReconnectInterval = []*server.RemoteLeafOpts{remote}, pingInterval
}

// pulls is the start of the subjects by which the store account reaches consumers.
// The JetStream API crosses a leaf link only under the cluster's domain.
func (c *Cluster) pulls() string {
	if c == nil {
		return pullAPI
	}
	return "$JS." + clusterDomain + ".API.CONSUMER.MSG.NEXT."
}

func (c *Cluster) signIn() (nats.Option, error) {
	switch {
	case c.CredsFile != "":
		return nats.UserCredentials(c.CredsFile), nil
	case c.Seed == "":
		return nats.UserInfo(c.User, c.Password), nil
	}
	pair, err := nkeys.FromSeed([]byte(c.Seed))
	if err != nil {
		return nil, fmt.Errorf("read the nkey: %w", err)
	}
	public, err := pair.PublicKey()
	return nats.Nkey(public, pair.Sign), err
}

// dial opens a connection to the cluster, which Shutdown closes.
func (s *Server) dial(name string) (*nats.Conn, error) {
	signIn, err := s.cluster.signIn()
	if err != nil {
		return nil, err
	}
	log := s.log.With().Str("connection", name).Logger()
	options := []nats.Option{
		signIn, nats.Name("amends " + name), nats.Timeout(dialTimeout), nats.IgnoreDiscoveredServers(), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(pingsLostMax), nats.FlusherTimeout(pingsLostMax * pingInterval),
		nats.MaxReconnects(-1), nats.ReconnectWait(reconnectPause), nats.ReconnectJitter(reconnectPause, reconnectPause),
		nats.ReconnectBufSize(-1), // a message leaves now or never
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS connection error") }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn().Err(err).Msg("lost a connection to the NATS cluster")
			}
		}),
	}
	if s.cluster.TLS != nil {
		options = append(options, nats.Secure(s.cluster.TLS.Clone()))
	}
	var urls []string
	for _, u := range s.cluster.URLs {
		urls = append(urls, u.String())
	}
	conn, err := nats.Connect(strings.Join(urls, ","), options...)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster at %s: %w", strings.Join(urls, ", "), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns = append(s.conns, conn); conn.MaxPayload() < clusterPayloadBytesMin {
		return nil, fmt.Errorf("the cluster's max_payload is %d bytes; raise it to 1MB, the default", conn.MaxPayload())
	}
	return conn, nil
}

func (s *Server) clusterJetStream(name string) (jetstream.JetStream, error) {
	conn, err := s.dial(name)
	if err != nil {
		return nil, err
	}
	js, err := newJetStream(conn, asyncTimeout)
	return streams.Replicated(js), err
}

// Bucket opens one of the cluster's buckets, on a connection of its own. Shutdown closes that.
func (s *Server) Bucket(ctx context.Context, name string) (*streams.Bucket, error) {
	js, err := s.clusterJetStream(name)
	if err != nil {
		return nil, err
	}
	return streams.OpenBucket(ctx, js, name)
}

// Buckets reaches the cluster's buckets that come and go, on a connection of their own. Shutdown closes that.
func (s *Server) Buckets(connection string) (streams.Buckets, error) {
	js, err := s.clusterJetStream(connection)
	return streams.NewBuckets(js), err
}

// Peers opens a connection to the cluster, for what nodes say to each other. Shutdown closes it.
func (s *Server) Peers() (*nats.Conn, error) { return s.dial("peers") }

// Linked reports whether readers can reach the cluster's streams through this server.
func (s *Server) Linked() bool { return s.nats.NumLeafNodes() > 0 }
