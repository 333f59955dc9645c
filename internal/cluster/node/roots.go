package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/amends/executor/files"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/cluster"
	"example.com/amends/internal/config"
)

// A node that took a tenant over with another folder under a files target would write where nobody
// looks, and could undo nothing. So a follower has the leader look for a file that it has put there.

// A rootProbe asks whether the folder of a tenant's target has a file. If the follower could put
// none there, it asks whether the folder is read-only for the leader too, and has the same outline.
type rootProbe struct{ Tenant, Target, File, Outline string }

// A rootsCheck is what a follower has learnt of its folders.
type rootsCheck struct {
	config   *config.Config // that names them
	leader   string         // that was found to have the same ones
	unshared error          // it lasts until a leader says otherwise, or the config is reloaded
}

// lacksProbe says no for a target that this node's config does not have.
func (n *Node) lacksProbe(_ context.Context, q rootProbe) (bool, error) {
	r := n.runner(q.Tenant)
	if r == nil {
		return false, cluster.ErrNotLeading
	}
	c := r.config.Load().Connections[q.Target]
	if c.Type != catalog.Files {
		return false, nil
	}
	if q.File == "" {
		return files.Outline(c.Root) != q.Outline || files.Probe(c.Root, func(string) {}) == nil, nil
	}
	_, err := os.Lstat(filepath.Join(c.Root, filepath.Base(q.File)))
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return false, err
}

// checkRoots returns an error if this node is known to have another folder than a leader had. It asks each leader until it has an answer.
func (r *tenantRunner) checkRoots(ctx context.Context, leader string) error {
	cfg := r.config.Load()
	if r.roots.config != cfg {
		r.roots = rootsCheck{config: cfg}
	}
	if leader == "" || leader == r.node.leases.ID || leader == r.roots.leader {
		return r.roots.unshared
	}
	for name, c := range cfg.Connections {
		if c.Type != catalog.Files {
			continue
		}
		var lacks bool
		var unanswered error
		ask := func(file, outline string) {
			unanswered = r.node.askLeader(ctx, r.name, "/root", rootProbe{r.name, name, file, outline}, &lacks)
		}
		how := "is another folder here than on the node that leads it"
		// A missing folder would be created at a takeover too.
		if os.MkdirAll(c.Root, 0o755) != nil || files.Probe(c.Root, func(file string) { ask(file, "") }) != nil {
			how = "takes no file here, and on the node that leads it either does or is another folder"
			ask("", files.Outline(c.Root))
		}
		if unanswered != nil {
			return r.roots.unshared
		}
		if lacks {
			r.roots.unshared = fmt.Errorf("the root of its files target %s, %s, %s\n"+
				"next: mount one shared folder there on every node, with the same rights", name, c.Root, how)
			return r.roots.unshared
		}
	}
	r.roots.leader, r.roots.unshared = leader, nil
	return nil
}
