// Package cluster is what Amends nodes share beyond their ledgers: the leases
// that say who leads each tenant, the keys, and the tunnels by which they pass
// requests on. docs/concepts/cluster.md describes the whole.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/internal/base/wait"
	"example.com/amends/streams"
)

const (
	beatInterval = 250 * time.Millisecond
	// leaseTime is how long a node may be silent before its leases lapse. Each node
	// counts only time in which it was heard itself, so an outage of NATS ends no lease.
	leaseTime = 2 * time.Second
	// doubtTime without a write makes a node reckon with that. It leaves the node time to act first.
	doubtTime = leaseTime / 2
	// beatTimeout keeps the patience with each try short, for when a new leader appears.
	beatTimeout = 3 * time.Second
	// steadyTime is how long a node must be live before tenants move to it.
	steadyTime = 3 * time.Second
	// cutOffTime without a quorum makes a node give up. It outlasts an election in NATS.
	cutOffTime = 12 * time.Second
	forgetTime = 10 * time.Minute // of silence, before a node's keys are removed
)

// The bucket has tenant.NAME, whose value is the node that holds that lease;
// node.ID.offers; and node.ID.beat, whose every write renews all of a node's leases.
const (
	// LeasesBucket names it.
	LeasesBucket = "AMENDS_LEASES"
	tenantKey    = "tenant."
	nodeKey      = "node."
	// beatValue tells the others that this node finds the keys after a move. The first release's beats are empty.
	beatValue = "1"
)

var (
	// ErrNoQuorum means that the NATS cluster did not take a write in time.
	ErrNoQuorum = errors.New("this node cannot reach a quorum of the NATS cluster")
	// ErrNotLeading means that a tenant's lease is not this node's.
	ErrNotLeading = errors.New("this node does not hold the lease")
)

// Leases is one node's part in electing the tenants' leaders. No clock is
// trusted: a lease that lapses too early costs a takeover, and nothing else.
type Leases struct {
	ID     string
	bucket *streams.Bucket
	log    zerolog.Logger
	kick   chan struct{}
	read   uint64 // the revision that the table has reached; only Run's goroutine uses it

	mu      sync.Mutex
	nodes   map[string]*node
	leases  map[string]lease  // by tenant
	leaders map[string]string // the plan
	stale   bool              // the plan has to be made again
	planned time.Time
	offers  map[string]string
	offered map[string]string // as last written
	claims  map[string]bool   // the leases that this node wants to keep

	begun, done uint64 // beats, counted; done is the last that succeeded
	heard       time.Time
	renewed     time.Time // when the last renewal that succeeded was sent
	returned    time.Time // when one last succeeded after doubtTime without
	cutOff      bool
	beaten      chan struct{}
	changed     chan struct{}
}

type lease struct {
	holder   string
	revision uint64
}

type node struct {
	offers       map[string]string
	silent, live time.Duration
	spoke        bool // since the last beat ended
	findsKeys    bool
	presence     context.Context // ends when the node is taken for gone
	leave        context.CancelFunc
}

// NewLeases returns the leases of a node with an id that no other run has had.
func NewLeases(id string, bucket *streams.Bucket, log zerolog.Logger) *Leases {
	return &Leases{
		ID: id, bucket: bucket, log: log, kick: make(chan struct{}, 1), heard: time.Now(),
		nodes: map[string]*node{}, leases: map[string]lease{}, offers: map[string]string{}, claims: map[string]bool{},
		beaten: make(chan struct{}), changed: make(chan struct{}),
	}
}

// Run renews the node's leases until ctx ends.
func (l *Leases) Run(ctx context.Context) {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	renewing.Go(func() { l.renewBetweenBeats(ctx) })
	for ctx.Err() == nil {
		once, cancel := context.WithTimeout(ctx, beatTimeout)
		err := l.beat(once)
		cancel()
		pause := beatInterval
		if err != nil && ctx.Err() == nil {
			pause /= 5
			l.missed(err)
		}
		select {
		case <-ctx.Done():
		case <-l.kick:
		case <-time.After(pause):
		}
	}
}

// renewBetweenBeats keeps a node's leases while a beat has much to write or read, as when many tenants move.
func (l *Leases) renewBetweenBeats(ctx context.Context) {
	for wait.Sleep(ctx, beatInterval/2) {
		l.mu.Lock()
		due := l.done > 0 && !l.cutOff && time.Since(l.renewed) > 2*beatInterval
		l.mu.Unlock()
		if due {
			once, cancel := context.WithTimeout(ctx, doubtTime)
			_, _ = l.renew(once) // the beats report an outage
			cancel()
		}
	}
}

// renew renews all of the node's leases.
func (l *Leases) renew(ctx context.Context) (own streams.Entry, err error) {
	own.Key = nodeKey + l.ID + ".beat"
	sent := time.Now()
	if own.Revision, err = l.bucket.Put(ctx, own.Key, []byte(beatValue)); err != nil {
		return own, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.renewed) > doubtTime {
		l.returned = time.Now()
	}
	if sent.After(l.renewed) {
		l.renewed = sent
	}
	return own, nil
}

// beat writes through the quorum, and then reads all that was written before.
func (l *Leases) beat(ctx context.Context) error {
	l.mu.Lock()
	l.begun++
	number, offers := l.begun, maps.Clone(l.offers)
	fresh := l.offered != nil && maps.Equal(offers, l.offered) && time.Since(l.heard) < leaseTime // or it may have been forgotten
	unwanted := map[string]lease{}
	for tenant, held := range l.leases {
		if held.holder == l.ID && !l.claims[tenant] {
			unwanted[tenant] = held
		}
	}
	l.mu.Unlock()

	if !fresh {
		value, _ := json.Marshal(offers) // strings always encode
		if _, err := l.bucket.Put(ctx, nodeKey+l.ID+".offers", value); err != nil {
			return err
		}
	}
	for tenant, held := range unwanted {
		if err := l.bucket.Update(ctx, tenantKey+tenant, nil, held.revision); err != nil && !errors.Is(err, streams.ErrChanged) {
			return err
		}
	}
	own, err := l.renew(ctx)
	if err != nil {
		return err
	}
	if own.Revision == l.read+1 {
		err = l.learn(own)
	} else if err = l.bucket.Since(ctx, l.read, l.learn); err == nil && l.read < own.Revision {
		err = errors.New("a server that is behind answered for the leases")
	}
	if err != nil {
		return err
	}
	for _, id := range l.conclude(number, offers) {
		_ = l.bucket.Forget(ctx, nodeKey+id+".*") // the next node to start tries again
	}
	return nil
}

func (l *Leases) learn(e streams.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.read = e.Revision
	if tenant, ok := strings.CutPrefix(e.Key, tenantKey); ok {
		l.leases[tenant], l.stale = lease{string(e.Value), e.Revision}, true
		return nil
	}
	id, what, _ := strings.Cut(strings.TrimPrefix(e.Key, nodeKey), ".")
	n := l.nodes[id]
	if n == nil {
		n = &node{}
		l.nodes[id] = n
	}
	if n.silent, n.spoke = 0, true; n.presence == nil || n.presence.Err() != nil {
		n.presence, n.leave = context.WithCancel(context.Background())
		n.live, l.stale = 0, true
	}
	if what == "beat" {
		n.findsKeys = len(e.Value) > 0
	}
	if what == "offers" {
		n.offers, l.stale = nil, true
		_ = json.Unmarshal(e.Value, &n.offers) // a node that cannot be understood is given nothing
	}
	return nil
}

// conclude ends a beat that succeeded, and returns the nodes to forget.
func (l *Leases) conclude(number uint64, offered map[string]string) (forgotten []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	passed := min(time.Since(l.heard), 2*beatInterval)
	if l.cutOff {
		l.log.Info().Msg("reached a quorum of the NATS cluster again")
	}
	l.done, l.offered, l.heard, l.stale, l.cutOff = number, offered, time.Now(), l.stale || l.cutOff, false
	candidates := map[string]candidate{}
	for id, n := range l.nodes {
		if !n.spoke {
			n.silent += passed
		}
		switch n.spoke = false; {
		case n.silent >= forgetTime:
			delete(l.nodes, id)
			forgotten = append(forgotten, id)
		case n.presence.Err() != nil:
		case n.silent >= leaseTime:
			if n.leave(); len(n.offers) > 0 {
				l.log.Warn().Str("peer", id).Msg("a node has gone silent, and its leases have lapsed")
			}
			l.stale = true
		default:
			l.stale = l.stale || n.live < steadyTime && n.live+passed >= steadyTime
			n.live += passed
			candidates[id] = candidate{n.offers, n.live >= steadyTime && n.silent < leaseTime/2}
		}
	}
	if l.stale || time.Since(l.planned) > steadyTime {
		holders := map[string]string{}
		for tenant, held := range l.leases {
			holders[tenant] = held.holder
		}
		l.leaders, l.planned, l.stale = plan(holders, candidates), time.Now(), false
		announce(&l.changed)
	}
	announce(&l.beaten)
	return forgotten
}

func (l *Leases) missed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cutOff || time.Since(l.heard) < cutOffTime {
		return
	}
	l.log.Error().Err(err).Msg("no quorum of the NATS cluster; this node takes no requests and starts no effect until there is one")
	l.cutOff, l.leaders = true, nil
	for _, n := range l.nodes {
		n.leave()
	}
	l.read = 0 // so that it meets them all again
	announce(&l.changed)
	announce(&l.beaten)
}

func announce(signal *chan struct{}) {
	close(*signal)
	*signal = make(chan struct{})
}

// Refresh returns once the leases are known as they stood at some moment after
// the call. Callers at the same time share one write to the cluster.
func (l *Leases) Refresh(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait.Wake(l.kick)
	for wanted := l.begun + 1; l.done < wanted; {
		if l.cutOff || ctx.Err() != nil {
			return ErrNoQuorum
		}
		beaten := l.beaten
		l.mu.Unlock()
		select {
		case <-beaten:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	return nil
}

// Confirm returns nil if this node held a tenant's lease at some moment after the
// call. No other node had begun a later epoch by then.
func (l *Leases) Confirm(ctx context.Context, tenant string) error {
	if err := l.Refresh(ctx); err != nil {
		return err
	}
	if l.State(tenant).Holder != l.ID {
		return ErrNotLeading
	}
	return nil
}

// A LeaseState is how a tenant's lease stood at the last beat.
type LeaseState struct {
	Holder  string          // empty if no live node does
	Planned string          // the node that should
	Known   bool            // some node has led the tenant
	Changed <-chan struct{} // closed when that may no longer be so
}

// State returns that of a tenant's lease.
func (l *Leases) State(tenant string) LeaseState {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, known := l.leases[tenant]
	s := LeaseState{Planned: l.leaders[tenant], Known: known, Changed: l.changed}
	if n := l.nodes[held.holder]; n != nil && n.presence.Err() == nil {
		s.Holder = held.holder
	}
	return s
}

// A Peer is another live node.
type Peer struct {
	Offers    map[string]string // the version of its catalog, by tenant; not to be changed
	Presence  context.Context   // ends when it has gone silent, or this node is cut off
	FindsKeys bool              // in whichever bucket they are
}

// Peers returns the other live nodes, by id.
func (l *Leases) Peers() map[string]Peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	peers := map[string]Peer{}
	for id, n := range l.nodes {
		if id != l.ID && n.presence.Err() == nil {
			peers[id] = Peer{n.offers, n.presence, n.findsKeys}
		}
	}
	return peers
}

// Heard reports whether the cluster has lately taken a write from this node.
func (l *Leases) Heard() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.done > 0 && time.Since(l.heard) < beatTimeout
}

// Doubted reports whether, at some time since another, the other nodes may have been about to take this one for gone.
func (l *Leases) Doubted(since time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.renewed) > doubtTime || l.returned.After(since)
}

// Offer says that this node could lead a tenant, under a version of its catalog.
// An empty version takes the offer back.
func (l *Leases) Offer(tenant, catalog string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.offers[tenant] = catalog; catalog == "" {
		delete(l.offers, tenant)
	}
}

// Claim takes a tenant's lease, if the plan has it for this node and no live node holds it.
func (l *Leases) Claim(ctx context.Context, tenant string) error {
	l.mu.Lock()
	held := l.leases[tenant]
	holder := l.nodes[held.holder]
	due := l.leaders[tenant] == l.ID && (holder == nil || holder.presence.Err() != nil)
	l.claims[tenant] = due
	l.mu.Unlock()
	if !due {
		return ErrNotLeading
	}
	err := l.bucket.Update(ctx, tenantKey+tenant, []byte(l.ID), held.revision)
	if err == nil || errors.Is(err, streams.ErrChanged) {
		err = l.Confirm(ctx, tenant)
	}
	if err != nil {
		l.Release(tenant)
	}
	return err
}

// Release gives a lease up, with the next beat.
func (l *Leases) Release(tenant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.claims, tenant)
	wait.Wake(l.kick)
}
