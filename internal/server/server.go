// Package server runs Amends in one process: it starts the embedded NATS server,
// opens every tenant, and serves the HTTP and NATS endpoints. On a NATS cluster the
// process is one node of several, and runs the tenants that it leads.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/executor/mcpserver"
	"example.com/amends/internal/api"
	"example.com/amends/internal/cluster/node"
	"example.com/amends/internal/config"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/server/natsserver"
	"example.com/amends/internal/tenant"
)

// Options configure a Server.
type Options struct {
	// ConfigPath is the amends.yaml. If it is empty, the one that the data folder
	// was last served with is used, or else config.Default.
	ConfigPath string
	DataDir    string
	// HTTP and NATS are HOST:PORT. Empty means a free port on loopback.
	HTTP, NATS      string
	Metrics         string // a loopback HOST:PORT at which the metrics need no token; empty for none
	TLSCert, TLSKey string // PEM files, for both listeners
	AllowPlaintext  bool   // listen beyond loopback without TLS
	// ConsoleHosts are the names, besides loopback, under which browsers may reach the console.
	ConsoleHosts []string
	// ReadOnly opens an existing ledger with no writer and no effects, and reads no config.
	ReadOnly bool
	// OnlyTenant opens one tenant for one command: without a NATS listener, without
	// watching the config, and unannounced, so that other commands wait their turn.
	OnlyTenant string
	// OnlyAtRest refuses a ledger whose unfinished intents would go on. A dry run
	// needs the writer and the targets, and yet must start no effect.
	OnlyAtRest bool
	// DiskReserve is the bytes of the data folder's disk that new work must leave
	// free. Zero means 256 MiB, or a quarter of the disk if that is less.
	DiskReserve int64
	Cluster     ClusterOptions
	Env         func(name string) (string, bool) // nil means the process's
	Log         zerolog.Logger
}

func (o Options) env(name string) (string, bool) {
	if o.Env == nil {
		return os.LookupEnv(name)
	}
	return o.Env(name)
}

// A Server is a running Amends.
type Server struct {
	options Options
	folder  datadir.Folder
	log     zerolog.Logger
	url     string

	lock, announcement *flock.Flock
	http, metricsHTTP  *http.Server
	nats               *natsserver.Server
	api                *api.API
	stopNATS           func()
	cluster            *natsserver.Cluster // nil, as node is, unless the ledger is on a cluster
	node               *node.Node
	clients            *mcpserver.Clients
	runner             runner // single, until the server has joined a cluster

	started  chan struct{}   // closed when Start has ended, well or not
	stopping context.Context // ends when Close begins
	stop     context.CancelFunc
	running  sync.WaitGroup
	closing  sync.Once
	closeErr error

	changing sync.Mutex                          // one reload or shutdown at a time
	files    []string                            // of the config as last read; guarded by changing
	inForce  reading                             // guarded by changing
	served   atomic.Pointer[reading]             // inForce, for those who do not wait
	waiting  atomic.Pointer[map[string][]string] // by tenant: why the files are not in force

	tenants tenant.Set
}

// Start returns a server that takes requests. ctx bounds only the start.
func Start(ctx context.Context, o Options) (*Server, error) {
	if o.DataDir == "" {
		return nil, errors.New("no data folder is named; name one with --data")
	}
	dir, err := filepath.Abs(o.DataDir)
	if err != nil {
		return nil, err
	}
	s := &Server{options: o, folder: datadir.Folder(dir), log: o.Log, started: make(chan struct{})}
	s.runner, s.clients = single{s}, &mcpserver.Clients{Present: s.clientPresent}
	s.stopping, s.stop = context.WithCancel(context.Background())
	if err = s.start(ctx); err != nil {
		s.stop()
	}
	close(s.started)
	if err != nil {
		_ = s.Close(ctx) // the first error is the one to mend
		return nil, err
	}
	return s, nil
}

// start goes from what changes nothing to what changes most, so that a mistake
// in the flags or the config creates no folder, and a busy port starts no epoch.
func (s *Server) start(ctx context.Context) error {
	httpAddress, httpErr := s.options.address("--http", s.options.HTTP)
	natsAddress, natsErr := s.options.address("--nats-listen", s.options.NATS)
	metricsAddress, metricsErr := s.options.metricsAddress()
	secure, tlsErr := s.options.tlsConfig()
	to, secret, clusterErr := s.options.cluster()
	if err := cmp.Or(tlsErr, httpErr, natsErr, metricsErr, clusterErr, s.folder.CheckKind(to != nil)); err != nil {
		return err
	}
	s.cluster = to
	config, loaded, err := s.firstConfig()
	if err != nil {
		return err
	}
	if s.lock, err = s.folder.Lock(ctx); err != nil {
		return err
	}
	if s.options.OnlyTenant != "" {
		natsAddress = ""
	}
	s.api = api.New(api.Options{Tenant: s.Tenant, Revoked: s.disconnect, Relay: s.relay(), Role: s.knownRole, ConfigWaiting: s.configWaiting, Log: s.log})
	if metricsAddress != "" {
		if err := s.serveMetrics(metricsAddress); err != nil {
			return err
		}
	}
	if err := s.listen(httpAddress, natsAddress, secure); err != nil {
		return err
	}
	if s.cluster != nil {
		if err := s.join(ctx, secret); err != nil {
			return err
		}
	}
	if s.options.ReadOnly {
		err = s.openForReading(ctx)
	} else {
		err = s.applyFirst(ctx, config)
	}
	if err = cmp.Or(err, s.noneOpened()); err != nil {
		return err
	}
	s.runner.AwaitReady(ctx)
	if s.stopNATS, err = s.api.ServeNATS(s.nats.Conn()); err != nil {
		return fmt.Errorf("take requests over NATS: %w", err)
	}
	if err := s.announce(config, secure); err != nil {
		return fmt.Errorf("write server.json: %w", err)
	}
	if loaded != nil && s.options.OnlyTenant == "" {
		s.running.Go(func() { s.watch(loaded) })
	}
	if !s.options.ReadOnly && !s.options.OnlyAtRest {
		s.running.Go(s.watchClients)
	}
	return nil
}

func (s *Server) applyFirst(ctx context.Context, top *config.Config) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.applyTop(ctx, top)
}

// firstConfig also returns a look at the config's files, if it has any.
func (s *Server) firstConfig() (cfg *config.Config, loaded look, err error) {
	if s.options.ReadOnly {
		if !s.folder.Exists() {
			return nil, nil, fmt.Errorf("there is no ledger in %s\nnext: name its folder with --data, or start one with `amends serve`", s.folder)
		}
		return nil, nil, nil
	}
	s.options.ConfigPath = s.configPath()
	before, _ := os.ReadFile(s.options.ConfigPath) // Check reports what is wrong
	if cfg, err = Check(s.options); err != nil || cfg.Path == "" {
		return cfg, nil, err
	}
	s.files, loaded = configFiles(cfg), look{}
	maps.Copy(loaded, lookAt(s.files, nil))
	loaded[cfg.Path] = string(before)
	for _, one := range tenantConfigs(cfg) {
		maps.Copy(loaded, one.CredentialFiles)
	}
	return cfg, loaded, nil
}

func (s *Server) listen(httpAddress, natsAddress string, secure *tls.Config) error {
	listener, err := net.Listen("tcp", httpAddress)
	if err != nil {
		return fmt.Errorf("open the HTTP port: %w\nnext: choose another with --http, such as 127.0.0.1:0 for any free one", err)
	}
	s.serveHTTP(listener, secure.Clone())
	dir := s.folder.Path("jetstream")
	if s.cluster != nil {
		dir = string(s.folder)
	}
	s.nats, err = natsserver.Start(natsserver.Options{
		Dir: dir, Cluster: s.cluster, Listen: natsAddress, TLS: secure, Authenticate: s.natsPrincipal,
		Reserve: s.options.DiskReserve, Log: s.log,
	})
	if err != nil && natsAddress != "" && !free(natsAddress) {
		return fmt.Errorf("%w\nnext: choose another port with --nats-listen, such as 127.0.0.1:0 for any free one", err)
	}
	return err
}

func (s *Server) announce(cfg *config.Config, secure *tls.Config) (err error) {
	info := datadir.Info{Config: s.folder.LastConfig()}
	if cfg != nil {
		info.Config = cfg.Path
	}
	switch {
	case s.options.OnlyTenant == "":
		info.URL, info.NATSURL, info.PID = s.URL(), s.NATSURL(), os.Getpid()
		if secure != nil {
			info.Certificate, info.ConsoleURL = events.Digest(secure.Certificates[0].Certificate[0]), s.consoleURL()
		}
		s.announcement, err = s.folder.Announce(info)
	case cfg != nil:
		err = s.folder.WriteInfo(info)
	}
	return err
}

// URL is where HTTP clients on this machine connect.
func (s *Server) URL() string { return s.url }

// NATSURL is where NATS clients on this machine connect.
func (s *Server) NATSURL() string { return reachable(s.nats.URL()) }

// ConfigPath is the config file in force, or "" if there is none.
func (s *Server) ConfigPath() string { return s.options.ConfigPath }

// Close stops taking requests, lets calls to targets finish until ctx ends,
// answers whoever still waits, and frees the data folder.
func (s *Server) Close(ctx context.Context) error {
	s.closing.Do(func() { s.closeErr = s.close(ctx) })
	return s.closeErr
}

func (s *Server) close(ctx context.Context) error {
	s.stop()
	var errs []error
	if s.announcement != nil {
		errs = append(errs, s.announcement.Close(), s.folder.WriteInfo(datadir.Info{Config: s.folder.LastConfig()}))
	}
	if s.stopNATS != nil {
		s.running.Go(s.stopNATS) // it waits for requests, which wait for the tenants
	}
	errs = append(errs, s.closeTenants(ctx))
	if s.http != nil {
		s.closeHTTP()
	}
	if s.metricsHTTP != nil {
		errs = append(errs, s.metricsHTTP.Close())
	}
	s.running.Wait()
	s.runner.Close()
	if s.nats != nil {
		s.nats.Shutdown()
	}
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return errors.Join(errs...)
}
