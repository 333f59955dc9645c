package cluster

import (
	"context"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"example.com/amends/streams"
)

// KeysBucket names the bucket of Keys.
const KeysBucket = "AMENDS_KEYS"

const (
	nameKey    = "name."
	barrierKey = "barrier"
)

// ErrWrongSecret means that the bucket was written under another cluster key.
var ErrWrongSecret = errors.New("the cluster key is not the one that this cluster was set up with; give every node the same one")

// Keys holds what every node needs and no ledger may hold, by name, encrypted with the cluster key.
type Keys struct {
	bucket *streams.Bucket
	cipher cipher.AEAD
}

// NewKeys returns those in a bucket.
func NewKeys(bucket *streams.Bucket, secret Secret) *Keys {
	return &Keys{bucket: bucket, cipher: secret.cipher("keys")}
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
	sealed, err := k.bucket.Create(ctx, keyOf(name), k.cipher.Seal(nil, nil, value, []byte(name)))
	if err != nil {
		return nil, fmt.Errorf("share %s with the cluster: %w", name, err)
	}
	return k.open(name, sealed)
}

// Put replaces a value. An empty one stands for a key that was destroyed.
func (k *Keys) Put(ctx context.Context, name string, value []byte) error {
	if _, err := k.bucket.Put(ctx, keyOf(name), k.cipher.Seal(nil, nil, value, []byte(name))); err != nil {
		return fmt.Errorf("share %s with the cluster: %w", name, err)
	}
	return nil
}

// Barrier returns a revision that comes after every write that has been acknowledged.
func (k *Keys) Barrier(ctx context.Context) (uint64, error) {
	return k.bucket.Put(ctx, barrierKey, nil)
}

// Read calls each for the values written after a revision, and returns the revision
// that it reached. It is an error if that is short of barrier.
func (k *Keys) Read(ctx context.Context, revision, barrier uint64, each func(name string, value []byte) error) (uint64, error) {
	err := k.bucket.Since(ctx, revision, func(e streams.Entry) error {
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
		revision = e.Revision
		return nil
	})
	if err == nil && revision < barrier {
		err = errors.New("a server that is behind answered for the keys")
	}
	return revision, err
}
