// Package node makes a server one of several on a NATS cluster. It follows or leads
// each tenant, and passes requests on to the node that leads theirs.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/cluster"
	"example.com/amends/internal/config"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/server/natsserver"
	"example.com/amends/internal/tenant"
)

const (
	// openingMax bounds the tenants whose streams and views are being opened to follow.
	openingMax = 8
	// joinWaitMax is how long AwaitReady waits for every tenant to have a leader.
	joinWaitMax = time.Minute
	// upkeepInterval is how often a node fetches new keys and checks its NATS clients' tokens.
	upkeepInterval = time.Second
	// shutdownTimeout is how long the last messages to other nodes get to leave.
	shutdownTimeout = 2 * time.Second
)

// Options are what a Node needs of its server.
type Options struct {
	Folder  datadir.Folder
	NATS    *natsserver.Server
	Secret  cluster.Secret
	HasLeaf bool // NATS was given the cluster's leaf node ports
	// Tenants is where the node puts those that it leads, or last led.
	Tenants *tenant.Set
	// HTTP answers the clients' requests that other nodes pass on, and its limits apply to them.
	HTTP *http.Server
	API  http.Handler // answers the calls that did not reach the other node by HTTP
	// BackupPath is the one route that is served for a tenant which no node has in its config.
	BackupPath string
	Log        zerolog.Logger
}

// A Node is one server's part in a cluster.
type Node struct {
	Options
	leases     *cluster.Leases
	leasesConn *nats.Conn
	keySync    *keySync
	tunnels    *cluster.Tunnels
	peerServer *http.Server // takes what other nodes pass on
	opening    chan struct{}

	unsynced atomic.Pointer[error] // why the cluster may lose what it acknowledges, if it may

	quit    context.CancelFunc // ends the leases and the upkeep, after the runners
	serving sync.WaitGroup
	running sync.WaitGroup

	runnersMu   sync.Mutex
	runners     map[string]*tenantRunner
	natsClients sync.Map // the token of a reader or service that has connected → tenant.Principal
}

var notInID = regexp.MustCompile(`[^a-zA-Z0-9-]`)

// Join returns a running node. It leads nothing until it is given a config.
func Join(ctx context.Context, o Options) (_ *Node, err error) {
	host, _ := os.Hostname() // it only helps people to tell nodes apart
	id := notInID.ReplaceAllString(host, "-") + "-" + strings.ToLower(rand.Text()[:10])
	n := &Node{Options: o, opening: make(chan struct{}, openingMax), runners: map[string]*tenantRunner{}}
	if err := requireSync(ctx, n.NATS); err != nil {
		return nil, err
	}
	var state string
	if n.keySync, state, err = openKeySync(ctx, n.NATS, o.Secret, n.Folder, stateServing); err != nil {
		return nil, err
	}
	if state != stateServing {
		return nil, errors.New("a restore into this cluster has not finished\nnext: wait for it, or run the same `amends backup restore` again")
	}
	if err := n.keySync.save(); err != nil {
		return nil, err
	}
	if err := n.keySync.sync(ctx, true); err != nil {
		return nil, fmt.Errorf("fetch the cluster's keys: %w", err)
	}
	bucket, err := n.NATS.Bucket(ctx, cluster.LeasesBucket)
	if err != nil {
		return nil, err
	}
	n.leases, n.leasesConn = cluster.NewLeases(id, bucket, n.Log), bucket.Conn()
	peers, err := n.NATS.Peers()
	if err != nil {
		return nil, err
	}
	if n.tunnels, err = cluster.Listen(id, peers, o.Secret, n.admit); err != nil {
		return nil, err
	}
	life, quit := context.WithCancel(context.Background())
	n.quit, n.peerServer = quit, n.newPeerServer()
	n.serving.Go(func() { _ = n.peerServer.Serve(n.tunnels) }) // it ends only when it is closed
	for _, part := range []func(context.Context){n.leases.Run, n.upkeep, n.moveKeys, n.watchSyncAlways, n.watchConfigs, n.watchAbsence, n.NATS.AvoidPartitions} {
		n.serving.Go(func() { part(life) })
	}
	if !n.HasLeaf {
		n.Log.Warn().Msg("without --nats-leaf, auditors and subscribers cannot consume streams through this node")
	}
	n.Log.Info().Str("node", id).Msg("joined the cluster")
	return n, nil
}

func (n *Node) upkeep(ctx context.Context) {
	sparse := n.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for wait.Sleep(ctx, upkeepInterval) {
		if err := n.keySync.sync(ctx, false); err != nil && ctx.Err() == nil {
			sparse.Warn().Err(err).Msg("this node's copy of the keys is behind")
		}
		n.checkNATSClients(ctx, false)
	}
}

func (n *Node) runner(name string) *tenantRunner {
	n.runnersMu.Lock()
	defer n.runnersMu.Unlock()
	return n.runners[name]
}

func (n *Node) allRunners() map[string]*tenantRunner {
	n.runnersMu.Lock()
	defer n.runnersMu.Unlock()
	return maps.Clone(n.runners)
}

// Apply calls commit, and then adds and removes runners to match a config. It cannot fail.
func (n *Node) Apply(_ context.Context, configs map[string]*config.Config, forbidden []string, commit func()) error {
	commit()
	for name, r := range n.allRunners() {
		if configs[name] != nil {
			continue
		}
		n.Log.Warn().Str("tenant", name).Msg("leaving a tenant that the config no longer names; its ledger is kept")
		r.quit()
		<-r.ended
		n.Tenants.Remove(name)
	}
	n.runnersMu.Lock()
	defer n.runnersMu.Unlock()
	maps.DeleteFunc(n.runners, func(name string, _ *tenantRunner) bool { return configs[name] == nil })
	for name, cfg := range configs {
		if n.runners[name] == nil {
			n.runners[name] = n.newRunner(name, cfg, forbidden)
		}
	}
	return nil
}

// AwaitReady gives the tenants time to get their first leaders, so that a node that says it is ready is.
func (n *Node) AwaitReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, joinWaitMax)
	defer cancel()
	for _, r := range n.allRunners() {
		for r.whyUnready() != "" && r.fault.Load() == nil && wait.Sleep(ctx, 20*time.Millisecond) {
			if n.leases.State(r.name).Holder != "" && !datadir.PathExists(n.Folder.TokenFile(r.name)) {
				_ = n.keySync.sync(ctx, false) // the upkeep reports its errors
			}
		}
	}
	if !n.HasLeaf {
		return
	}
	for giveUp := time.Now().Add(5 * time.Second); !n.NATS.Linked() && wait.Sleep(ctx, 20*time.Millisecond); {
		if time.Now().After(giveUp) {
			n.Log.Warn().Msg("no leaf node port of --nats-leaf has taken this node yet; until one does, readers cannot consume streams through it")
			return
		}
	}
}

// Unready says why this node cannot serve some tenant.
func (n *Node) Unready() (reasons []string) {
	if !n.leases.Heard() {
		return []string{cluster.ErrNoQuorum.Error()}
	}
	if why := n.unsynced.Load(); why != nil {
		return []string{(*why).Error()}
	}
	runners := n.allRunners()
	for _, name := range slices.Sorted(maps.Keys(runners)) {
		if why := runners[name].whyUnready(); why != "" {
			reasons = append(reasons, why)
		}
	}
	return reasons
}

// Leave hands the node's tenants over. Their open calls may finish until ctx ends.
func (n *Node) Leave(ctx context.Context) {
	for _, r := range n.allRunners() {
		r.quit()
		defer context.AfterFunc(ctx, r.abort)()
	}
	n.running.Wait()
	brief, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = n.leases.Refresh(brief) // otherwise the leases lapse
	if n.peerServer.Shutdown(brief) != nil {
		_ = n.peerServer.Close() // only nodes that do not read are left
	}
}

// Close ends what Leave has left, once this node's own callers have their answers.
func (n *Node) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	n.tunnels.Shutdown(ctx)
	n.quit()
	n.serving.Wait()
}
