package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"example.com/amends/internal/cluster"
	"example.com/amends/internal/ledger/audit"
	"example.com/amends/internal/ledger/backup"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/server/natsserver"
	"example.com/amends/streams"
)

// errLeftOver keeps out frames that are not this backup's. They would run without their keys, and not halted.
var errLeftOver = errors.New("the cluster holds part of another backup, from a restore that did not finish\n" +
	"next: restore a whole copy of that backup, or restore this one into a new cluster or a new account")

// Restore fills a NATS cluster that no node has served from a backup. It
// works in the empty folder f, and leaves it empty. No node can start on the
// cluster until a restore has ended well, and one that was cut short can be run again.
func Restore(ctx context.Context, f datadir.Folder, to *natsserver.Cluster, secret cluster.Secret, from *backup.Archive, log zerolog.Logger, progress func(audit.Progress)) (_ []audit.SignedHead, err error) {
	staging, release, err := f.Stage(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, release()) }()
	to.LeafURLs = nil
	store, err := natsserver.Start(natsserver.Options{Dir: string(staging), Cluster: to, Log: log})
	if err != nil {
		return nil, err
	}
	defer store.Shutdown()
	if err := requireSync(ctx, store); err != nil {
		return nil, err
	}
	m, state, err := openKeySync(ctx, store, secret, staging, stateRestoring)
	if err != nil {
		return nil, err
	}
	if state != stateRestoring {
		return nil, errors.New("the cluster holds ledgers already, and a restore overwrites nothing\nnext: restore into a new cluster, or a new account, before any node starts on it")
	}
	var unmarked error
	storeOf := func(name string) audit.Store { return staging.Store(name, store.Streams(), log, progress) }
	heads, err := from.Restore(ctx, func(name string) audit.Store {
		_, err := m.keys.Create(ctx, name+"/"+restoredAtFile, []byte("0")) // for the next restore, if this one breaks off
		unmarked = cmp.Or(unmarked, err)
		return storeOf(name)
	})
	if errors.Is(err, streams.ErrFenced) {
		return nil, errLeftOver
	}
	if err = cmp.Or(err, unmarked); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkNoOtherTenant(ctx, m.keys, heads), checkNoLaterFrame(ctx, storeOf, heads)); err != nil {
		return nil, err
	}
	for _, head := range heads {
		if err := vault.ShareAll(staging.Path("tenants", head.Tenant, "keys"), sharer{ctx, m.keys, head.Tenant}); err != nil {
			return nil, err
		}
		if err := m.keys.Put(ctx, head.Tenant+"/"+restoredAtFile, strconv.AppendUint(nil, head.Seq, 10)); err != nil {
			return nil, err
		}
	}
	return heads, m.keys.Put(ctx, sharedState, []byte(stateServing))
}

func checkNoOtherTenant(ctx context.Context, keys *cluster.Keys, heads []audit.SignedHead) error {
	barrier, err := keys.Barrier(ctx)
	if err != nil {
		return err
	}
	_, err = keys.Read(ctx, cluster.Position{}, barrier, func(name string, _ []byte) error {
		tenant, file, _ := strings.Cut(name, "/")
		if file == restoredAtFile && !slices.ContainsFunc(heads, func(h audit.SignedHead) bool { return h.Tenant == tenant }) {
			return errLeftOver
		}
		return nil
	})
	return err
}

func checkNoLaterFrame(ctx context.Context, storeOf func(tenant string) audit.Store, heads []audit.SignedHead) error {
	for _, head := range heads {
		ledger, err := storeOf(head.Tenant).Open(ctx)
		if err != nil {
			return err
		}
		_, err = ledger.Replay(ctx, head.Head, func(streams.Batch) error { return errLeftOver })
		if err := cmp.Or(err, ledger.Close()); err != nil {
			return err
		}
	}
	return nil
}
