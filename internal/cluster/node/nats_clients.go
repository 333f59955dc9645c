package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
)

// A node's NATS clients are connected to its own embedded server. This file lets
// them sign in, whichever node leads their tenant, and disconnects those whose token is revoked.
//
// A revocation is answered once every live node has disconnected the client. A node
// that is cut off cannot be told, so it disconnects them all before its leases lapse.

const (
	// absencePause is how often a node looks whether the others may take it for gone.
	absencePause = 100 * time.Millisecond
	// quorumTimeout is how long the NATS servers then have to show that it is not cut off.
	quorumTimeout = 500 * time.Millisecond
	// stillMax is the longest that a node can have stood still and be sure that it missed no revocation.
	stillMax = 1500 * time.Millisecond
)

// A tokenCheck is what a leader says of a token.
type tokenCheck struct {
	Principal tenant.Principal
	Valid     bool
}

func (n *Node) checkToken(_ context.Context, token string) (v tokenCheck, err error) {
	t := n.Led(tenant.TenantOf(token))
	if t != nil {
		v.Principal, v.Valid = t.Principal(token)
	}
	if t == nil || t.Retired() != nil {
		return tokenCheck{}, tenant.ErrDeposed
	}
	return v, nil
}

// leaderOn returns what a token's leader says of it.
func (n *Node) leaderOn(ctx context.Context, token string) (v tokenCheck, err error) {
	if err = n.askLeader(ctx, tenant.TenantOf(token), "/principal", token, &v); errors.Is(err, errLeadsHere) {
		return n.checkToken(ctx, token)
	}
	return v, err
}

// checkTokenLocally is what this node's own state says of a token. It may be behind.
func (n *Node) checkTokenLocally(token string) (v tokenCheck) {
	r := n.runner(tenant.TenantOf(token))
	if r == nil {
		return v
	}
	t := r.follower.Load()
	if t == nil {
		t = n.Led(r.name)
	}
	if t != nil {
		v.Principal, v.Valid = t.Principal(token)
	}
	return v
}

// KnownRole is a token's role as far as this node's own state knows it, or "".
func (n *Node) KnownRole(token string) string { return n.checkTokenLocally(token).Principal.Role }

// Identify takes only a leader's word, since this node's views may not know of a new token yet, or of a revocation.
func (n *Node) Identify(ctx context.Context, token string) (_ tenant.Principal, valid bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, holdMax)
	defer cancel()
	for {
		v, err := n.leaderOn(ctx, token)
		if err == nil || errors.Is(err, errNoSuchTenant) {
			return v.Principal, v.Valid, nil
		}
		if !wait.Sleep(ctx, holdPause) {
			return v.Principal, false, err
		}
	}
}

// SignIn lets a NATS client time out sooner than it says no, since one that is
// refused does not come back.
func (n *Node) SignIn(ctx context.Context, token string) (tenant.Principal, bool) {
	p, valid, err := n.Identify(ctx, token)
	if err != nil {
		return tenant.Principal{}, false
	}
	if valid && p.Role != rules.RoleAgent { // an agent can only ask the leader, who checks its token each time
		n.natsClients.Store(token, p)
	}
	return p, valid
}

// checkNATSClients disconnects those whose token was revoked while this node did not hear of it, as when the
// leader died first. With all, it does not trust its own views. It reports whether each leader answered.
func (n *Node) checkNATSClients(ctx context.Context, all bool) bool {
	silent := map[string]bool{} // tenants whose leader has not answered
	for token, client := range n.natsClients.Range {
		p := client.(tenant.Principal)
		if silent[p.Tenant] || !all && n.checkTokenLocally(token.(string)).Valid {
			continue
		}
		if v, err := n.leaderOn(ctx, token.(string)); err != nil {
			silent[p.Tenant] = true
		} else if !v.Valid {
			n.natsClients.Delete(token)
			n.NATS.Disconnect(p.Tenant, p.Name)
		}
	}
	return len(silent) == 0
}

// watchAbsence disconnects the clients of a node that is cut off or was paused. Those whose tokens hold sign in again, on any node.
// An election in NATS also keeps a node from renewing its leases. It ends none, so the clients stay, and a service can finish its calls.
func (n *Node) watchAbsence(ctx context.Context) {
	for checked, slept := time.Now(), time.Now(); wait.Sleep(ctx, absencePause); slept = time.Now() {
		switch began := time.Now(); {
		case began.Sub(slept) > stillMax, n.leases.Doubted(checked) && !n.reachesQuorum(ctx):
			n.dropNATSClients(func(tenant.Principal) bool { return true })
		case n.leases.Doubted(checked) && !n.leases.Doubted(began) && n.checkNATSClients(ctx, true): // it is back
			checked = began
		}
	}
}

func (n *Node) reachesQuorum(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	return n.NATS.ReachesQuorum(ctx, n.leasesConn)
}

func (n *Node) dropNATSClients(which func(tenant.Principal) bool) {
	for token, client := range n.natsClients.Range {
		if p := client.(tenant.Principal); which(p) {
			n.natsClients.Delete(token)
			n.NATS.Disconnect(p.Tenant, p.Name)
		}
	}
}

// Revoked returns once each other node has disconnected a principal, or has lost its leases.
func (n *Node) Revoked(tenantName, name string) {
	ctx, cancel := context.WithTimeout(context.Background(), holdMax)
	defer cancel()
	var asking sync.WaitGroup
	for id, peer := range n.leases.Peers() {
		asking.Go(func() {
			for n.askPeer(ctx, id, peer, "/disconnect", tenant.Principal{Tenant: tenantName, Name: name}, new(bool)) != nil {
				if peer.Presence.Err() != nil || !wait.Sleep(ctx, holdPause) {
					return
				}
			}
		})
	}
	asking.Wait()
}

func (n *Node) disconnect(_ context.Context, who tenant.Principal) (bool, error) {
	n.NATS.Disconnect(who.Tenant, who.Name) // an agent is not among natsClients
	// The name may have a new token before checkNATSClients would come to the old one.
	n.dropNATSClients(func(p tenant.Principal) bool { return p.Tenant == who.Tenant && p.Name == who.Name })
	return true, nil
}
