package streams

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
)

const (
	blobBytesMax = 256 << 20
	chunkBytes   = 512 << 10 // under 1 MiB even as the base64 in which JetStream returns it
)

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// PutBlob stores up to 256 MiB under their SHA-256, and returns once they are
// synced. It writes only what is missing or wrong, so a repeat costs
// no space, completes a put that was cut short, and mends a damaged blob.
func (l *Ledger) PutBlob(ctx context.Context, data []byte) (events.Blob, error) {
	return l.PutVersion(ctx, data, nil)
}

// PutVersion is PutBlob for bytes that may be much like earlier ones, which have just been put.
// If they are, only their difference is stored.
func (l *Ledger) PutVersion(ctx context.Context, data, earlier []byte) (events.Blob, error) {
	if len(data) > blobBytesMax {
		return events.Blob{}, fmt.Errorf("store a blob of %d bytes: %w: the limit is %d MiB", len(data), ErrRefused, blobBytesMax>>20)
	}
	blob, stored := blobOf(data), false
	err := l.resend(ctx, func() (err error) {
		stored, err = l.putDelta(ctx, blob, data, earlier)
		return err
	})
	for index := 0; err == nil && !stored && index*chunkBytes < len(data); index++ {
		m := &nats.Msg{Subject: l.chunkSubject(blob, index), Data: data[index*chunkBytes : min(len(data), (index+1)*chunkBytes)]}
		err = l.resend(ctx, func() error { return l.putChunk(ctx, m) })
	}
	if err == nil {
		err = l.blobFiles.sync(0)
	}
	if err != nil {
		return events.Blob{}, fmt.Errorf("store blob %s: %w", blob.Digest, err)
	}
	return blob, nil
}

func blobOf(data []byte) events.Blob {
	return events.Blob{Digest: events.Digest(data), Size: len(data)}
}

func (l *Ledger) putChunk(ctx context.Context, m *nats.Msg) error {
	stored, err := l.blobs.GetLastMsgForSubject(ctx, m.Subject)
	if err == nil && bytes.Equal(stored.Data, m.Data) {
		return nil
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	return refusal(l.publish(ctx, m))
}

// Blob returns a blob's bytes. If they are missing or do not match its digest,
// the error wraps events.ErrDamaged.
func (l *Ledger) Blob(ctx context.Context, blob events.Blob) ([]byte, error) {
	return l.readBlob(ctx, blob, &l.lastBase)
}

// readBlob reads a blob from its chunks, or else from its delta.
func (l *Ledger) readBlob(ctx context.Context, blob events.Blob, last *baseCache) ([]byte, error) {
	data, lacking := l.readChunks(ctx, blob)
	if !errors.Is(lacking, events.ErrDamaged) || !possible(blob) {
		return data, lacking
	}
	chain, err := l.deltas(ctx, blob)
	if err != nil || len(chain) == 0 {
		return nil, cmp.Or(err, lacking)
	}
	return l.readDeltas(ctx, blob, chain, last)
}

func possible(blob events.Blob) bool {
	return digestPattern.MatchString(blob.Digest) && blob.Size >= 0 && blob.Size <= blobBytesMax
}

func (l *Ledger) readChunks(ctx context.Context, blob events.Blob) ([]byte, error) {
	if !possible(blob) {
		return nil, fmt.Errorf("%w: no blob can have the digest %.80q and %d bytes", events.ErrDamaged, blob.Digest, blob.Size)
	}
	data := []byte{}
	for index := 0; index*chunkBytes < blob.Size; index++ {
		chunk, err := l.blobPart(ctx, l.chunkSubject(blob, index))
		if err != nil {
			return nil, err
		}
		if chunk == nil {
			return nil, fmt.Errorf("%w: blob %s lacks its chunk %d", events.ErrDamaged, blob.Digest, index)
		}
		if index == 0 {
			data = make([]byte, 0, blob.Size)
		}
		data = append(data, chunk...)
	}
	return matching(blob, data)
}

// blobPart returns a chunk or a delta, or nil if there is none.
func (l *Ledger) blobPart(ctx context.Context, subject string) ([]byte, error) {
	m, err := l.blobs.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read blob %s: %w", strings.TrimPrefix(subject, BlobPrefix(l.tenant)), err)
	}
	return m.Data, nil
}

func matching(blob events.Blob, data []byte) ([]byte, error) {
	if blobOf(data) != blob {
		return nil, fmt.Errorf("%w: blob %s does not match its digest and size", events.ErrDamaged, blob.Digest)
	}
	return data, nil
}

func (l *Ledger) chunkSubject(blob events.Blob, index int) string {
	return BlobPrefix(l.tenant) + blob.Digest + "." + strconv.Itoa(index)
}
