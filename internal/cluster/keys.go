package cluster

import (
	"cmp"
	"context"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"example.com/amends/streams"
)

// KeysBucket names the first bucket of Keys, and begins the names of the later ones.
const KeysBucket = "AMENDS_KEYS"

const (
	nameKey    = "name."
	barrierKey = "barrier"
)

// ErrWrongSecret means that the bucket was written under another cluster key.
var ErrWrongSecret = errors.New("the cluster key is not the one that this cluster was set up with; give every node the same one")

// Keys holds what every node needs and no ledger may hold, by name, encrypted with the cluster key.
type Keys struct {
	buckets streams.Buckets
	cipher  cipher.AEAD
	place   atomic.Pointer[place] // where they were last found
}

// OpenKeys finds a cluster's keys, and makes their first bucket if there is none.
func OpenKeys(ctx context.Context, buckets streams.Buckets, secret Secret) (*Keys, error) {
	k := &Keys{buckets: buckets, cipher: secret.cipher("keys")}
	_, err := k.locate(ctx)
	return k, err
}

func keyOf(name string) string { return nameKey + base64.RawURLEncoding.EncodeToString([]byte(name)) }

func (k *Keys) open(name string, sealed []byte) ([]byte, error) {
	value, err := k.cipher.Open(nil, nil, sealed, []byte(name))
	if err != nil {
		return nil, ErrWrongSecret
	}
	return value, nil
}

// Create stores a value unless the name has one, and returns the one that it then has.
func (k *Keys) Create(ctx context.Context, name string, value []byte) ([]byte, error) {
	var entry streams.Entry
	err := k.use(ctx, func(p *place) (uint64, error) {
		sealed, err := p.unmoved(ctx, keyOf(name))
		if err != nil {
			return 0, err
		}
		if sealed == nil {
			sealed = k.cipher.Seal(nil, nil, value, []byte(name))
		}
		entry, err = p.current.Create(ctx, keyOf(name), sealed)
		return entry.Revision, err
	})
	if err != nil {
		return nil, fmt.Errorf("share %s with the cluster: %w", name, err)
	}
	return k.open(name, entry.Value)
}

// Put replaces a value. An empty one stands for a key that was destroyed, and makes a Move due.
func (k *Keys) Put(ctx context.Context, name string, value []byte) error {
	sealed := k.cipher.Seal(nil, nil, value, []byte(name))
	err := k.use(ctx, func(p *place) (uint64, error) {
		if len(value) == 0 {
			return p.destroy(ctx, keyOf(name), sealed)
		}
		return p.current.Put(ctx, keyOf(name), sealed)
	})
	if err != nil {
		return fmt.Errorf("share %s with the cluster: %w", name, err)
	}
	return nil
}

// A Position is a place in the order of all writes to the keys.
type Position struct {
	Generation uint64 `json:"keys_generation,omitempty"` // of the bucket
	Revision   uint64 `json:"keys_revision"`
}

// Before reports whether p comes before other.
func (p Position) Before(other Position) bool {
	return p.Generation < other.Generation || p.Generation == other.Generation && p.Revision < other.Revision
}

// Barrier returns a position that comes after every write that has been acknowledged.
func (k *Keys) Barrier(ctx context.Context) (at Position, err error) {
	err = k.use(ctx, func(p *place) (_ uint64, err error) {
		at.Generation = p.current.generation
		at.Revision, err = p.current.Put(ctx, barrierKey, nil)
		return at.Revision, err
	})
	return at, err
}

// Read calls each for the values written after a position, and returns the position that it reached.
// It is an error if that is short of barrier. Every value comes again when the keys move.
func (k *Keys) Read(ctx context.Context, at, barrier Position, each func(name string, value []byte) error) (Position, error) {
	err := k.use(ctx, func(p *place) (uint64, error) {
		if p.old != nil && at.Generation <= p.old.generation {
			if err := k.read(ctx, p.old, &at, each); !errors.Is(err, errClosed) {
				return 0, cmp.Or(err, errBehind)
			}
		}
		if at.Generation > p.current.generation {
			return 0, errBehind
		}
		if err := k.read(ctx, p.current, &at, each); err != nil || !at.Before(barrier) {
			return 0, err
		}
		return 0, errBehind
	})
	return at, err
}

// read stops with errClosed where a bucket was closed, since no later write to it counts.
func (k *Keys) read(ctx context.Context, b *keyBucket, at *Position, each func(name string, value []byte) error) error {
	if at.Generation < b.generation {
		*at = Position{Generation: b.generation}
	}
	return b.Since(ctx, at.Revision, func(e streams.Entry) error {
		if e.Key == closedMark {
			return errClosed
		}
		if encoded, ok := strings.CutPrefix(e.Key, nameKey); ok {
			name, _ := base64.RawURLEncoding.DecodeString(encoded) // with a wrong name, it does not open
			value, err := k.open(string(name), e.Value)
			if err == nil {
				err = each(string(name), value)
			}
			if err != nil {
				return err
			}
		}
		at.Revision = e.Revision
		return nil
	})
}
