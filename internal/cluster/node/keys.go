package node

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/cluster"
	"example.com/amends/internal/ledger/audit"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/server/natsserver"
)

// The names in a cluster's keys: these two, and TENANT/keys/PATH, TENANT/operator.token and TENANT/restored-at.
const (
	sharedID    = "id"
	sharedState = "state"

	stateRestoring = "restoring"
	stateServing   = "serving"

	sharedToken    = "operator.token"
	restoredAtFile = "restored-at"
)

// Between two moves of the keys a node waits this long, and so many times as long as the first took.
const (
	movePauseMin    = 5 * time.Second
	movePauseFactor = 3
)

type nodeRecord struct {
	Cluster          string `json:"cluster"`
	cluster.Position        // the folder holds the keys up to here
}

// A keySync keeps a node's folder level with the keys that the cluster shares.
type keySync struct {
	keys   *cluster.Keys
	folder datadir.Folder

	mu     sync.Mutex
	record nodeRecord
}

// openKeySync also sets the state of a cluster that has none, and returns the state that it then has.
func openKeySync(ctx context.Context, store *natsserver.Server, secret cluster.Secret, f datadir.Folder, state string) (*keySync, string, error) {
	buckets, err := store.Buckets(cluster.KeysBucket)
	k := &keySync{folder: f}
	if err == nil {
		k.keys, err = cluster.OpenKeys(ctx, buckets, secret)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w\nnext: check that three NATS servers run as one cluster, and that the account has JetStream", err)
	}
	id, err := k.keys.Create(ctx, sharedID, []byte(rand.Text()))
	if err != nil {
		return nil, "", err
	}
	text, err := os.ReadFile(f.Path(datadir.NodeFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		k.record.Cluster = string(id)
	case err != nil:
		return nil, "", err
	case json.Unmarshal(text, &k.record) != nil || k.record.Cluster != string(id):
		return nil, "", fmt.Errorf("%s belongs to another cluster, or this cluster has lost its data\n"+
			"next: check --nats; to join it anyway, name a new folder with --data, and keep this one for its keys", f)
	}
	found, err := k.keys.Create(ctx, sharedState, []byte(state))
	return k, string(found), err
}

func (k *keySync) save() error {
	text, err := json.Marshal(k.record)
	if err != nil {
		return err
	}
	return durable.WriteFile(k.folder.Path(datadir.NodeFile), append(text, '\n'))
}

// sync brings the folder up to date. With whole, it misses nothing that was shared before the call.
func (k *keySync) sync(ctx context.Context, whole bool) (err error) {
	var barrier cluster.Position
	if whole {
		if barrier, err = k.keys.Barrier(ctx); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if whole && !k.record.Before(barrier) {
		return nil
	}
	changed := false
	k.record.Position, err = k.keys.Read(ctx, k.record.Position, barrier, func(name string, value []byte) error {
		changed = true
		return k.adopt(name, value)
	})
	if changed {
		return errors.Join(err, k.save())
	}
	return err
}

func (k *keySync) adopt(name string, value []byte) error {
	tenant, file, _ := strings.Cut(name, "/")
	if file == "" || !filepath.IsLocal(name) {
		return nil
	}
	dir := k.folder.Path("tenants", tenant)
	path := filepath.Join(dir, file)
	if file == sharedToken {
		path = k.folder.TokenFile(tenant)
	}
	if old, err := os.ReadFile(path); err == nil && len(value) > 0 && bytes.Equal(old, value) {
		return nil
	}
	if err := durable.MkdirAll(filepath.Join(dir, "keys"), 0o700); err != nil {
		return err
	}
	if key, ok := strings.CutPrefix(file, "keys/"); ok {
		return vault.Adopt(filepath.Join(dir, "keys"), key, value)
	}
	return durable.WriteFile(path, value)
}

// provide gives the folder a tenant's digest key and signing key. Those of the first node to ask count.
func (k *keySync) provide(ctx context.Context, tenant string) error {
	dir := k.folder.Path("tenants", tenant, "keys")
	if _, err := vault.Open(dir, nil); err != nil {
		return err
	}
	if _, err := audit.Sign(dir, tenant, "", events.Head{}); err != nil {
		return err
	}
	for _, file := range []string{"digest.key", "head.key"} {
		name := tenant + "/keys/" + file
		key, err := os.ReadFile(filepath.Join(dir, file))
		if err == nil {
			key, err = k.keys.Create(ctx, name, key)
		}
		if err == nil {
			err = k.adopt(name, key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// moveKeys moves the keys to a new bucket after erasures. Any number of nodes could at once, so the one with the least id does.
func (n *Node) moveKeys(ctx context.Context) {
	sparse := n.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for pause := upkeepInterval; wait.Sleep(ctx, pause); {
		pause = upkeepInterval
		if !n.keySync.keys.MoveDue() {
			continue
		}
		peers := n.leases.Peers()
		others := slices.Sorted(maps.Keys(peers))
		if i := slices.IndexFunc(others, func(id string) bool { return !peers[id].FindsKeys }); i >= 0 { // the keys that it makes would be lost
			sparse.Warn().Str("peer", others[i]).Msg("erased keys stay in the NATS servers' files until this peer is upgraded or stopped")
			continue
		}
		if len(others) > 0 && others[0] < n.leases.ID {
			continue
		}
		began := time.Now()
		err := n.keySync.keys.Move(ctx)
		if pause = movePauseMin; err == nil {
			pause += movePauseFactor * time.Since(began)
		} else if ctx.Err() == nil {
			n.Log.Warn().Err(err).Stringer("retry_in", pause).Msg("erased keys are still in the NATS servers' files")
		}
	}
}

// A sharer is one tenant's part of the cluster's keys.
type sharer struct {
	ctx    context.Context
	keys   *cluster.Keys
	tenant string
}

func (s sharer) Create(name string, key []byte) ([]byte, error) {
	return s.keys.Create(s.ctx, s.tenant+"/keys/"+name, key)
}

func (s sharer) Put(name string, key []byte) error {
	return s.keys.Put(s.ctx, s.tenant+"/keys/"+name, key)
}
