package sim

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/overlay"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

// A store is a node's encoded rows, which lag behind its ledger. It stands in
// for Pebble beneath the writer's overlay.
type store struct {
	rows map[string][]byte
	head events.Head
}

func newStore() *store { return &store{rows: map[string][]byte{}} }

func (st *store) clone() *store { return &store{maps.Clone(st.rows), st.head} }

// Load implements overlay.Base.
func (st *store) Load(key string) ([]byte, error) { return st.rows[key], nil }

// Keys implements overlay.Base.
func (st *store) Keys(prefix string) (keys []string, _ error) {
	for key := range st.rows {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (st *store) put(key string, data []byte) error {
	if st.rows[key] = data; data == nil {
		delete(st.rows, key)
	}
	return nil
}

// differs returns a key whose row is not the same in both stores, or "".
func (st *store) differs(other *store) string {
	for _, pair := range [][2]*store{{st, other}, {other, st}} {
		for _, key := range slices.Sorted(maps.Keys(pair[0].rows)) {
			if !bytes.Equal(pair[0].rows[key], pair[1].rows[key]) {
				return key
			}
		}
	}
	return ""
}

// follow decodes the stored frames after a head, up to a sequence.
func (s *sim) follow(head events.Head, seq uint64, each func(streams.Batch) error) error {
	for _, data := range s.frames[min(head.Seq, seq):seq] {
		frame, next, err := head.Next(data)
		if err != nil {
			return err
		}
		b := streams.Batch{Head: next, Raw: data}
		if b.Events, err = frame.Split(); err != nil {
			return err
		}
		if err := each(b); err != nil {
			return err
		}
		head = next
	}
	return nil
}

// replay brings a store up to a frame, from the stored bytes alone.
func (s *sim) replay(st *store, seq uint64) {
	rows := overlay.New(st)
	state := rules.NewState(rows, publicVault{}, &s.catalogs)
	s.must(s.follow(st.head, seq, func(b streams.Batch) error {
		for _, stored := range b.Events {
			e, err := stored.Decode()
			if err == nil {
				err = state.Apply(e)
			}
			if err != nil {
				return err
			}
		}
		st.head = b.Head
		return nil
	}))
	s.must(rows.Drain(st.put))
}

// view runs f on the real views, which it opens and brings up to date only now.
func (n *node) view(f func(*projector.View) error) (err error) {
	views := n.views[n.vault]
	if views == nil {
		if views, err = projector.OpenInMemory(n.vault, &n.catalogs); err != nil {
			return err
		}
		n.views[n.vault] = views
	}
	n.must(n.follow(views.Head(), n.head.Seq, views.Apply))
	if n.violation == "" {
		n.must(views.Sync(context.Background(), n.head.Position))
	}
	return views.Read(f)
}

// publicVault is a rules.Vault for values that are all small and public.
type publicVault struct{}

func (publicVault) Open(p events.Payload) ([]byte, error)   { return p.JSON, nil }
func (publicVault) Public(p events.Payload) ([]byte, error) { return p.JSON, nil }
func (publicVault) Digest(data []byte) string               { return events.Digest(data)[:16] }
