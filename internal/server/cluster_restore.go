package server

import (
	"context"
	"errors"
	"os"
	"strconv"

	"example.com/amends/internal/audit"
	"example.com/amends/internal/backup"
	"example.com/amends/internal/vault"
	"example.com/amends/streams"
)

// RestoreCluster fills a NATS cluster that no node has served from a backup. It
// works in the empty folder o.DataDir, and leaves it empty. No node can start on the
// cluster until a restore has ended well, and one that was cut short can be run again.
func RestoreCluster(ctx context.Context, o Options, from *backup.Archive, progress func(audit.Progress)) (_ []audit.SignedHead, err error) {
	to, secret, err := o.cluster()
	if err != nil {
		return nil, err
	}
	f := Folder(o.DataDir)
	if err := f.checkEmpty(); err != nil {
		return nil, err
	}
	lock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	staging := Folder(f.path(stagingDir))
	if err := os.RemoveAll(string(staging)); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(staging))) }()
	to.LeafURLs = nil
	store, err := streams.Start(streams.Options{Dir: string(staging), Cluster: to, Log: o.Log})
	if err != nil {
		return nil, err
	}
	defer store.Shutdown()
	m, state, err := openMirror(ctx, store, secret, staging, stateRestoring)
	if err != nil {
		return nil, err
	}
	if state != stateRestoring {
		return nil, errors.New("the cluster holds ledgers already, and a restore overwrites nothing\nnext: restore into a new cluster, or a new account, before any node starts on it")
	}
	warnOfLazySync(ctx, store, o.Log)
	heads, err := from.Restore(ctx, func(name string) audit.Store {
		s := staging.store(name, store, o.Log)
		s.Progress = progress
		return s
	})
	if err != nil {
		return nil, err
	}
	for _, head := range heads {
		if err := vault.ShareAll(staging.path("tenants", head.Tenant, "keys"), sharer{ctx, m.keys, head.Tenant}); err != nil {
			return nil, err
		}
		if err := m.keys.Put(ctx, head.Tenant+"/"+restoredAtFile, strconv.AppendUint(nil, head.Seq, 10)); err != nil {
			return nil, err
		}
	}
	return heads, m.keys.Put(ctx, sharedState, []byte(stateServing))
}
