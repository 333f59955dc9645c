package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"example.com/amends/events"
)

// A blob that is much like an earlier one is stored as a delta, so a small patch to a record of
// 8 MB adds a few kilobytes to the disk, where whole copies added 16 MB.
const (
	versionBytesMax = 16 << 20 // of either blob
	deltaShare      = 8        // a delta is at most one part in so many of its blob
	// chainMax bounds the deltas between a blob and one that is whole. The next is a delta of that one again.
	chainMax = 8
)

// A baseCache keeps the whole blob that deltas were last applied to. Its versions are usually read together.
type baseCache struct{ atomic.Pointer[wholeBlob] }

type wholeBlob struct {
	events.Blob
	data []byte
}

func (l *Ledger) deltaSubject(blob events.Blob) string {
	return BlobPrefix(l.tenant) + blob.Digest + ".delta"
}

// deltas returns a blob's delta, then that of its base, and so on, until a base has chunks or no delta.
func (l *Ledger) deltas(ctx context.Context, blob events.Blob) (chain []delta, _ error) {
	for {
		data, err := l.blobPart(ctx, l.deltaSubject(blob))
		if data == nil {
			return chain, err
		}
		if len(chain) > 0 { // one whose delta was damaged has been stored again, whole
			if _, err := l.readChunks(ctx, blob); !errors.Is(err, events.ErrDamaged) {
				return chain, err
			}
		}
		var d delta
		if events.Unmarshal(data, &d) != nil || !possible(d.Base) || len(chain) == 2*chainMax { // two writers may lengthen a chain
			return nil, fmt.Errorf("%w: blob %s has a delta that cannot be read", events.ErrDamaged, blob.Digest)
		}
		chain, blob = append(chain, d), d.Base
	}
}

func (l *Ledger) readDeltas(ctx context.Context, blob events.Blob, chain []delta, last *baseCache) ([]byte, error) {
	base, whole := chain[len(chain)-1].Base, last.Load()
	if whole == nil || whole.Blob != base {
		data, err := l.readChunks(ctx, base)
		if err != nil {
			return nil, fmt.Errorf("read the base of blob %s: %w", blob.Digest, err)
		}
		whole = &wholeBlob{base, data}
		last.Store(whole)
	}
	data := whole.data
	var buffers [2][]byte
	for i, d := range slices.Backward(chain) {
		buffers[i%2] = d.apply(slices.Grow(buffers[i%2][:0], min(blob.Size, versionBytesMax)), data)
		data = buffers[i%2]
	}
	return matching(blob, data)
}

// putDelta reports whether a blob is now stored as a delta that can be read. If not, it needs its chunks.
func (l *Ledger) putDelta(ctx context.Context, blob events.Blob, data, earlier []byte) (stored bool, _ error) {
	known, err := l.blobPart(ctx, l.deltaSubject(blob))
	if known != nil {
		_, err = l.readBlob(ctx, blob, &baseCache{}) // from the disk, since the next version will rest on it
		return err == nil, unlessDamaged(err)
	}
	if err != nil || earlier == nil || max(len(data), len(earlier)) > versionBytesMax {
		return false, err
	}
	if chunk, err := l.blobPart(ctx, l.chunkSubject(blob, 0)); chunk != nil || err != nil {
		return false, err
	}
	d, err := l.deltaOf(ctx, data, earlier)
	if err != nil || d.Pieces == nil {
		return false, unlessDamaged(err)
	}
	m := &nats.Msg{Subject: l.deltaSubject(blob)}
	if m.Data, err = events.Marshal(&d); err == nil {
		err = refusal(l.publish(ctx, m))
	}
	return err == nil, err
}

// deltaOf returns one without pieces if data is better stored whole.
func (l *Ledger) deltaOf(ctx context.Context, data, earlier []byte) (delta, error) {
	room := min(len(data)/deltaShare, chunkBytes)
	pieces := diff(earlier, data, room)
	if pieces == nil {
		return delta{}, nil
	}
	base := blobOf(earlier)
	chain, err := l.deltas(ctx, base)
	if err != nil || len(chain) < chainMax {
		return delta{base, pieces}, err
	}
	base = chain[len(chain)-1].Base
	earlier, err = l.readChunks(ctx, base)
	return delta{base, diff(earlier, data, room)}, err
}

func unlessDamaged(err error) error {
	if errors.Is(err, events.ErrDamaged) {
		return nil
	}
	return err
}
