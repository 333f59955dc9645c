package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/ledger/audit"
	"example.com/amends/streams"
)

// An Archive is a backup that is being read.
type Archive struct {
	gzip *gzip.Reader
	reader
}

// Open checks that from begins as a backup does. One that is encrypted needs one of the identities.
func Open(from io.Reader, identities []age.Identity) (*Archive, error) {
	from, err := decrypted(from, identities)
	if err != nil {
		return nil, err
	}
	notOne := errors.New("it is not a backup that `amends backup` made")
	unzipped, err := gzip.NewReader(from)
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, notOne
	} else if err != nil {
		return nil, damaged(err)
	}
	a := &Archive{gzip: unzipped, reader: reader{tar: tar.NewReader(unzipped)}}
	switch e, err := a.next(); {
	case err != nil || e.path != formatEntry:
		return nil, notOne
	case string(e.data) != formatText:
		return nil, fmt.Errorf("it has the format %.40q, %w", bytes.TrimSpace(e.data), events.ErrTooNew)
	}
	return a, nil
}

// Restore fills an empty store for each tenant, verifies it, and returns the heads.
// After an error, the stores are to be thrown away.
func (a *Archive) Restore(ctx context.Context, storeOf func(tenant string) audit.Store) ([]audit.SignedHead, error) {
	for {
		e, err := a.entry()
		if err != nil {
			return nil, err
		}
		if e.path == endEntry {
			// Only at its very end does gzip compare its checksum, which also covers the keys.
			if _, err := io.Copy(io.Discard, a.gzip); err != nil {
				return nil, damaged(err)
			}
			if !bytes.Equal(e.data, a.endText()) || len(a.done) == 0 {
				return nil, damaged(errors.New("it lacks a tenant"))
			}
			return a.done, nil
		}
		if e.tenant == "" {
			return nil, damaged(fmt.Errorf("the entry %s is out of place", e.path))
		}
		if err := a.restoreTenant(ctx, storeOf(e.tenant), e); err != nil {
			return nil, fmt.Errorf("tenant %s: %w", e.tenant, err)
		}
	}
}

func (a *Archive) entry() (entry, error) {
	e, err := a.next()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	}
	return e, damaged(err)
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the backup is damaged: %w\nnext: restore another copy of it, or an earlier backup", err)
}

func (a *Archive) restoreTenant(ctx context.Context, s audit.Store, e entry) error {
	ledger, err := s.Open(ctx)
	if err != nil {
		return err
	}
	if err := cmp.Or(a.load(ctx, s, ledger, e), ledger.Close()); err != nil {
		return err
	}
	report, err := audit.Verify(ctx, s, audit.Checks{Kept: &a.done[len(a.done)-1]})
	if err != nil {
		return err
	}
	for _, fault := range report.Faults {
		if fault.Part != audit.PartKeys { // a key that was lost before the backup must not cost the whole ledger
			return damaged(errors.New(fault.Message))
		}
	}
	return nil
}

func (a *Archive) load(ctx context.Context, s audit.Store, ledger *streams.Ledger, e entry) (err error) {
	var head events.Head
	var lastBlob []byte
	keys := keyWriter{dir: s.KeysDir()}
	for err == nil && e.kind != headEntry {
		switch e.kind {
		case framesDir:
			if head, err = ledger.AppendStored(ctx, head, e.data); s.Progress != nil {
				s.Progress(audit.Progress{Tenant: s.Tenant, Doing: "restoring", Frame: head.Seq})
			}
		case blobsDir:
			_, err = ledger.PutVersion(ctx, e.data, lastBlob)
			lastBlob = e.data
		case keysDir:
			err = keys.write(e)
		case wrappedDir:
			err = restoreWrapped(s.Wrapped, e)
		default:
			err = damaged(errors.New("it lacks the head"))
		}
		if err == nil {
			e, err = a.entry()
		}
	}
	return err
}

type keyWriter struct{ dir, round string }

func (k *keyWriter) write(e entry) error {
	round, name, _ := strings.Cut(e.name, "/")
	if round != k.round {
		if err := os.RemoveAll(k.dir); err != nil {
			return err
		}
		k.round = round
	}
	path := filepath.Join(k.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(path, e.data)
}
