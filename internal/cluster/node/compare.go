package node

import (
	"context"
	"encoding/json"
	"time"

	"example.com/amends/internal/base/wait"
)

// compareInterval is how often a node compares its config with those of the others.
const compareInterval = 3 * time.Second

// A configPart is a tenant's target, or with no target, its catalog.
type configPart struct{ Tenant, Target string }

// A difference is a part that a peer has otherwise than this node.
type difference struct {
	configPart
	peer, theirs string
}

// watchConfigs warns once of each difference. It stops nothing: while a config
// or a credential is replaced node by node, either node must be able to lead.
func (n *Node) watchConfigs(ctx context.Context) {
	for known := map[difference]bool{}; wait.Sleep(ctx, compareInterval); {
		found := map[difference]bool{}
		for _, d := range n.differences(ctx, known) {
			if found[d] = true; known[d] {
				continue
			}
			warning := n.Log.Warn().Str("tenant", d.Tenant).Str("peer", d.peer)
			if d.Target == "" {
				warning.Msg("another node has a different config for this tenant; give every node the same one")
			} else {
				warning.Str("target", d.Target).Msg("another node has different credentials for this target; give every node the same ones")
			}
		}
		known = found
	}
}

// differences takes those that are known to hold still for a peer that does not answer.
func (n *Node) differences(ctx context.Context, known map[difference]bool) (found []difference) {
	for id, peer := range n.leases.Peers() {
		for name, version := range peer.Offers {
			if r := n.runner(name); r != nil && r.version() != version {
				found = append(found, difference{configPart{Tenant: name}, id, version})
			}
		}
		var theirs map[configPart]string
		if n.askPeer(ctx, id, peer, "/credentials", id, &theirs) != nil {
			for d := range known {
				if d.peer == id && d.Target != "" {
					found = append(found, d)
				}
			}
			continue
		}
		ours, _ := n.credentials(ctx, id)
		for part, digest := range theirs {
			if r := n.runner(part.Tenant); r != nil && r.version() == peer.Offers[part.Tenant] && ours[part] != digest {
				found = append(found, difference{part, id, digest})
			}
		}
	}
	return found
}

// credentials returns a digest of all that may hold each target's credentials. The digests
// are keyed with the cluster key, cross only in tunnels, and are never stored or logged.
func (n *Node) credentials(_ context.Context, salt string) (map[configPart]string, error) {
	digests := map[configPart]string{}
	for name, r := range n.allRunners() {
		for target, c := range r.config.Load().Connections {
			text, _ := json.Marshal([]any{salt, name, target, c.URL, c.Headers, c.Command, c.Env}) // strings always encode
			digests[configPart{name, target}] = n.Secret.Digest(text)
		}
	}
	return digests, nil
}
