// Package vault holds what the ledger only points to: blobs, and the keys that stay outside the stream.
//
// It also keeps secrets out of new events. A value that the catalog marks is cut
// out and encrypted with the key of the session that brought it. So is every
// later copy, which is found by value, among the secrets of what it can have come
// from: its own intent, the records that it touches, and the step that it undoes.
//
// The data of a private target is cut out and encrypted in the same way, so it can
// be erased too. It is not hidden: whoever may see its step is shown it. So is all that a step about a person holds,
// with the key of that subject; and there, so is the text around it.
package vault

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/core/rules"
)

// InlineBytesMax is the size past which a payload goes into a blob.
const InlineBytesMax = 64 << 10

const blobTimeout = 2 * time.Minute

// Blobs stores bytes by their digest.
type Blobs interface {
	// PutVersion stores data, which may be much like the bytes that were put just before.
	PutVersion(ctx context.Context, data, earlier []byte) (events.Blob, error)
	Blob(ctx context.Context, blob events.Blob) ([]byte, error)
}

var _ rules.Sealer = (*Vault)(nil)

// A Vault is a rules.Sealer. It is safe for concurrent use.
type Vault struct {
	blobs        Blobs
	digestKey    []byte
	transientKey []byte // never stored
	recent       cache  // of stored bytes, so never of a secret
	keys         keyring
	unstored     unstored

	storing sync.Mutex
	known   known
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
	v := &Vault{blobs: blobs, digestKey: key, transientKey: []byte(rand.Text())}
	if err == nil {
		err = v.keys.open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the ledger's keys: %w", err)
	}
	return v, nil
}

// fetch returns bytes that are inline, or else in a blob.
func (v *Vault) fetch(inline []byte, blob *events.Blob) ([]byte, error) {
	if blob == nil {
		return inline, nil
	}
	if data := v.recent.get(blob.Digest); data != nil {
		return data, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), blobTimeout)
	defer cancel()
	data, err := v.blobs.Blob(ctx, *blob)
	if err == nil {
		v.recent.put(blob.Digest, data)
	}
	return data, err
}

// spill moves bytes into a blob if they are too many to stay inline.
func (v *Vault) spill(data []byte) (inline []byte, _ *events.Blob, _ error) {
	return v.spillAfter(data, nil)
}

func (v *Vault) spillAfter(data, earlier []byte) (inline []byte, _ *events.Blob, _ error) {
	if len(data) <= InlineBytesMax {
		return data, nil, nil
	}
	if digest := v.recent.digestOf(data); digest != "" {
		return nil, &events.Blob{Digest: digest, Size: len(data)}, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), blobTimeout)
	defer cancel()
	blob, err := v.blobs.PutVersion(ctx, data, earlier)
	if err != nil {
		return nil, nil, err
	}
	v.recent.put(blob.Digest, data)
	return nil, &blob, nil
}

// Store turns a new event's payloads into their stored form, and strikes secrets
// from its texts. The State is as it was before the event. Keys and blobs are
// synced before it returns, but for the keys that Flush stores.
func (v *Vault) Store(e *events.Event, s *rules.State) error {
	failed := v.protect(e, s)
	if staged, ok := e.Body.(*events.StepStaged); ok && failed == nil {
		failed = v.spillPages(staged.Changes)
	}
	var earlier []byte
	spill := func(p *events.Payload) {
		if data := p.JSON; p.Blob == nil && failed == nil {
			if p.JSON, p.Blob, failed = v.spillAfter(data, earlier); p.Blob != nil {
				earlier = data
			}
		}
	}
	// What a change found is usually stored already. What it left is like that, and the result is like what it left.
	if applied, ok := e.Body.(*events.StepApplied); ok {
		for i := range applied.Changes {
			spill(&applied.Changes[i].Before)
			spill(&applied.Changes[i].After)
		}
	}
	events.Walk(e.Body, spill, nil)
	return failed
}

// spillPages stores pages of rows side by side, and whole, since no two are alike.
func (v *Vault) spillPages(changes []events.Change) error {
	var all errgroup.Group
	all.SetLimit(rules.PagesAtOnce)
	for i := range changes {
		for _, p := range []*events.Payload{&changes[i].Before, &changes[i].After} {
			if changes[i].Rows > 0 && len(p.JSON) > InlineBytesMax {
				all.Go(func() (err error) {
					p.JSON, p.Blob, err = v.spill(p.JSON)
					return err
				})
			}
		}
	}
	return all.Wait()
}

func (v *Vault) protect(e *events.Event, s *rules.State) error {
	v.storing.Lock()
	defer v.storing.Unlock()
	version := s.Tenant().Catalog
	var in *rules.Intent
	if _, isNew := e.Body.(*events.IntentProposed); e.Intent != "" && !isNew {
		in = s.Intent(e.Intent)
	}
	if in != nil {
		version, v.known.last = in.Catalog, events.StepID{Intent: in.ID, Step: callOf(e, in).Step}
	}
	switch b := e.Body.(type) {
	case *events.EpochStarted:
		if b.Restored || b.Shared { // an erasure may have begun in another folder than this
			return errors.Join(v.keys.settle(keysDir, s), v.keys.settle(erasingDir, s), v.keys.settleSubjects(s))
		}
		return errors.Join(v.keys.settle(erasingDir, s), v.keys.settleSubjects(s)) // someone may have put back older keys
	case *events.SessionErased:
		v.known.forget()
		v.unstored.erase(b.Session)
		return v.keys.withdraw(b.Session)
	case *events.SubjectErased:
		keys := s.KeysOf(b)
		v.known.forget()
		v.unstored.erase(keys...)
		return v.keys.withdrawAll(b.Subject, keys)
	case *events.ApprovalRequested:
		// A target's digest of a short secret would give it away. Those of a late
		// approval come from a read's report, which is keyed on its way to the writer.
		for i := 0; b.Step == 0 && i < len(b.Previews); i++ {
			b.Previews[i].Digest = rules.StateDigest(v, b.Previews[i].Digest)
		}
	case *events.IntentCommitted, *events.IntentAborted, *events.IntentCompensated, *events.IntentPartial, *events.IntentRefused:
		defer v.known.drop(e.Intent)
	}
	if version == "" || !v.keys.used.Load() && !v.known.anyMarks(s, version, e, in) {
		return nil
	}
	w := &sealing{vault: v, known: &v.known, state: s, event: e}
	w.gather(in)
	w.fail(w.finish())
	w.tieDigests()
	return w.err
}

// Destroy removes a session's key for good. The event that erases the session must be durable.
func (v *Vault) Destroy(session string) error {
	if err := v.keys.destroy(session); err != nil {
		return fmt.Errorf("destroy the key of session %s: %w", session, err)
	}
	return nil
}
