package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/amends/internal/base/wait"
	"example.com/amends/streams"
)

// NATS leaves a replaced value in a bucket's block files and Raft log, and has no request that clears both but the
// deletion of the bucket. So after an erasure the keys move:
//
//  1. A new bucket is made, under a name that is never used again.
//  2. The old one is closed with a mark that names the new one. From then on, writes go there.
//  3. Each value is copied, unless the new bucket has one of that name.
//  4. The new bucket is marked complete.
//  5. The old one is deleted.
//
// Invariant: a write counts only once its bucket was seen to be open after it, and a bucket is deleted only once a later
// one is complete. So any node can repeat any step at any time, and none needs a lock or a clock.
const (
	anyMark      = "mark.*"
	openedMark   = "mark.opened" // every bucket in use has it, so a list without it is not to be believed
	erasedMark   = "mark.erased"
	closedMark   = "mark.closed"
	completeMark = "mark.complete" // the first bucket is complete without it
)

const (
	copiesAtOnce = 16
	// A search for the keys fails if they move meanwhile, and is made again.
	locateTriesMax = 20
	locatePause    = 100 * time.Millisecond
)

var (
	errBehind = errors.New("a server that is behind answered for the keys")
	errClosed = errors.New("the keys are moving to another bucket")
	errLost   = errors.New("no bucket of the cluster holds all its keys")
)

type keyBucket struct {
	*streams.Bucket
	name       string
	generation uint64
}

// A place is where the keys are.
type place struct {
	current  *keyBucket // it takes the writes
	old      *keyBucket // nil, unless its values are still to be copied
	closedAt uint64     // the revision of old's closedMark
	unused   []string   // buckets that are still to be deleted
	erased   atomic.Bool
}

func generationOf(name string) uint64 {
	number, _, _ := strings.Cut(strings.TrimPrefix(name, KeysBucket+"_"), "_")
	generation, _ := strconv.ParseUint(number, 10, 64) // the first has no number
	return generation
}

func (k *Keys) bucket(ctx context.Context, name string, create bool) (*keyBucket, error) {
	b, err := k.buckets.Open(ctx, name, create)
	return &keyBucket{b, name, generationOf(name)}, err
}

// use runs op, which returns the revision that it wrote or relied on, and runs it again if the keys have moved.
func (k *Keys) use(ctx context.Context, op func(*place) (uint64, error)) error {
	for p := k.place.Load(); ; {
		revision, err := op(p)
		if err == nil {
			err = p.checkOpen(ctx, revision)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		now, why := k.locate(ctx)
		if why != nil || now.current.name == p.current.name && (now.old == nil) == (p.old == nil) {
			return cmp.Or(why, err)
		}
		p = now
	}
}

// checkOpen fails if the current bucket was closed before a revision.
func (p *place) checkOpen(ctx context.Context, revision uint64) error {
	marks, err := p.current.Keys(ctx, anyMark, revision)
	switch {
	case err != nil:
		return err
	case slices.Contains(marks, closedMark) || !slices.Contains(marks, openedMark):
		return errClosed
	case slices.Contains(marks, erasedMark):
		p.erased.Store(true)
	}
	return nil
}

// unmoved returns a key's value in the old bucket, or nil.
func (p *place) unmoved(ctx context.Context, key string) ([]byte, error) {
	if p.old == nil {
		return nil, nil
	}
	listed, err := p.old.Keys(ctx, key, p.closedAt)
	if err != nil {
		return nil, err
	}
	entry, err := p.old.Get(ctx, key)
	if err == nil && entry.Revision == 0 && listed != nil {
		err = errBehind
	}
	return entry.Value, err
}

// destroy writes the mark first, so that no crash leaves an erased key without one.
func (p *place) destroy(ctx context.Context, key string, sealed []byte) (uint64, error) {
	if !p.erased.Load() {
		if _, err := p.current.Put(ctx, erasedMark, nil); err != nil {
			return 0, err
		}
	}
	return p.current.Put(ctx, key, sealed)
}

func (k *Keys) locate(ctx context.Context) (*place, error) {
	for try := 1; ; try++ {
		p, err := k.search(ctx)
		if err == nil {
			k.place.Store(p)
			return p, nil
		}
		if !errors.Is(err, errLost) && !errors.Is(err, streams.ErrNoBucket) || try == locateTriesMax || !wait.Sleep(ctx, locatePause) {
			return nil, fmt.Errorf("find the bucket %s: %w", KeysBucket, err)
		}
	}
}

// search finds the latest bucket that is complete, and its successor if it is closed.
func (k *Keys) search(ctx context.Context) (*place, error) {
	names, err := k.buckets.Names(ctx, KeysBucket)
	if err != nil {
		return nil, err
	}
	if names == nil && k.place.Load() == nil {
		_, err := k.bucket(ctx, KeysBucket, true)
		return nil, cmp.Or(err, errLost) // only the next search can tell that it is the latest
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(generationOf(b), generationOf(a)) })
	for _, name := range names {
		b, err := k.bucket(ctx, name, false)
		var mark streams.Entry
		if err == nil && b.generation == 0 {
			mark, err = b.Create(ctx, openedMark, nil)
		} else if err == nil {
			mark, err = b.Get(ctx, completeMark)
		}
		if err != nil {
			return nil, err
		}
		if mark.Revision != 0 {
			return k.placeFrom(ctx, b, names)
		}
	}
	return nil, errLost
}

func (k *Keys) placeFrom(ctx context.Context, complete *keyBucket, names []string) (*place, error) {
	p := &place{current: complete}
	p.unused = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == complete.name || generationOf(name) > complete.generation })
	closed, err := complete.Get(ctx, closedMark)
	if err == nil && closed.Revision != 0 {
		p.old, p.closedAt = complete, closed.Revision
		p.current, err = k.bucket(ctx, string(closed.Value), false)
	}
	return p, err
}

// MoveDue reports whether the last use of the keys found work for Move.
func (k *Keys) MoveDue() bool {
	p := k.place.Load()
	return p.erased.Load() || p.old != nil || len(p.unused) > 0
}

// Move takes erased keys out of the NATS servers' files, or finishes a move that was cut short. The keys can be used meanwhile.
func (k *Keys) Move(ctx context.Context) error {
	p, err := k.locate(ctx)
	if err == nil && p.old == nil {
		err = p.checkOpen(ctx, 0)
	}
	if err == nil && p.old == nil && p.erased.Load() {
		if err = k.closeBucket(ctx, p.current); err == nil {
			p, err = k.locate(ctx)
		}
	}
	if err == nil && p.old != nil {
		if err = k.copyValues(ctx, p); err == nil {
			p, err = k.locate(ctx)
		}
	}
	if err != nil {
		return err
	}
	for _, name := range p.unused {
		if err := k.buckets.Delete(ctx, name); err != nil {
			return err
		}
	}
	_, err = k.locate(ctx)
	return err
}

// closeBucket gives a bucket a successor. If another node's came first, this one stays empty and is deleted with the old.
func (k *Keys) closeBucket(ctx context.Context, old *keyBucket) error {
	next, err := k.bucket(ctx, fmt.Sprintf("%s_%d_%s", KeysBucket, old.generation+1, rand.Text()[:12]), true)
	if err == nil {
		_, err = next.Put(ctx, openedMark, nil)
	}
	if err == nil {
		_, err = old.Create(ctx, closedMark, []byte(next.name))
	}
	return err
}

// copyValues reads on past the closedMark, since a write that came too late has still replaced the value before it.
func (k *Keys) copyValues(ctx context.Context, p *place) error {
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(copiesAtOnce)
	var reached, count uint64
	err := p.old.Since(copying, 0, func(e streams.Entry) error {
		if reached, count = e.Revision, count+1; strings.HasPrefix(e.Key, nameKey) {
			copies.Go(func() error { return k.copyValue(copying, p, e) })
		}
		return nil
	})
	if err := cmp.Or(copies.Wait(), err); err != nil {
		return err
	}
	held, err := p.old.Len(ctx)
	if err != nil {
		return err
	}
	if reached < p.closedAt || count < held { // a server passes over what it cannot read
		return fmt.Errorf("only %d of the %d values in the bucket %s were copied", count, held, p.old.name)
	}
	_, err = p.current.Put(ctx, completeMark, nil)
	return err
}

func (k *Keys) copyValue(ctx context.Context, p *place, e streams.Entry) error {
	found, err := p.current.Create(ctx, e.Key, e.Value)
	if empty := k.cipher.Overhead(); err == nil && len(e.Value) == empty && len(found.Value) > empty { // it was copied before it was destroyed
		_, err = p.destroy(ctx, e.Key, e.Value)
	}
	return err
}
