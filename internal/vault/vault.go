// Package vault holds what the ledger only points to: blobs, and the keys that stay outside the stream.
package vault

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/durable"
	"example.com/amends/internal/rules"
)

// InlineBytesMax is the size past which a payload goes into a blob.
const InlineBytesMax = 64 << 10

const blobTimeout = 2 * time.Minute

// Blobs stores bytes by their digest.
type Blobs interface {
	PutBlob(ctx context.Context, data []byte) (events.Blob, error)
	Blob(ctx context.Context, blob events.Blob) ([]byte, error)
}

// A Vault is a rules.Vault. It is safe for concurrent use.
type Vault struct {
	dir       string
	blobs     Blobs
	digestKey []byte
	recent    cache
}

// Open uses the keys in dir, and makes them on first use.
func Open(dir string, blobs Blobs) (*Vault, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "digest.key")
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key = []byte(rand.Text() + rand.Text())
		err = durable.WriteFile(path, key)
	}
	if err != nil {
		return nil, fmt.Errorf("open the ledger's keys: %w", err)
	}
	return &Vault{dir: dir, blobs: blobs, digestKey: key}, nil
}

// Digest implements rules.Vault.
func (v *Vault) Digest(data []byte) string {
	mac := hmac.New(sha256.New, v.digestKey)
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil))
}

// Open implements rules.Vault.
func (v *Vault) Open(p events.Payload) ([]byte, error) { return v.Public(p) }

// Public implements rules.Vault.
func (v *Vault) Public(p events.Payload) ([]byte, error) {
	if p.Blob == nil {
		return p.JSON, nil
	}
	return v.load(*p.Blob)
}

func (v *Vault) load(blob events.Blob) ([]byte, error) {
	if data := v.recent.get(blob.Digest); data != nil {
		return data, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), blobTimeout)
	defer cancel()
	data, err := v.blobs.Blob(ctx, blob)
	if err == nil {
		v.recent.put(blob.Digest, data)
	}
	return data, err
}

// Store turns a new event's payloads into their stored form. The State is as
// it was before the event. Blobs are synced before it returns.
func (v *Vault) Store(e *events.Event, _ *rules.State) error {
	var failed error
	events.Walk(e.Body, func(p *events.Payload) {
		if len(p.JSON) <= InlineBytesMax || failed != nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), blobTimeout)
		defer cancel()
		var blob events.Blob
		if blob, failed = v.blobs.PutBlob(ctx, p.JSON); failed == nil {
			v.recent.put(blob.Digest, p.JSON)
			p.JSON, p.Blob = nil, &blob
		}
	}, nil)
	return failed
}
