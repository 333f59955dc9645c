// Package projector keeps all that is derived from the ledger: the Pebble views
// of current state, history and the audit record, and the EVENTS stream. Either
// can be deleted, and comes back the same.
package projector

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/overlay"
	"example.com/amends/internal/rules"
	"example.com/amends/streams"
)

// layout is the version of the rows. Views of another are rebuilt.
const layout = 1

// Rows are stored when any of these is reached, or when a reader needs them.
// Waiting lets most intents be stored once, finished, rather than at each step.
const (
	flushRows  = 8192
	flushBytes = 4 << 20
	flushEvery = 200 * time.Millisecond
)

const cursorKey = "Cursor"

// A cursor says how much of the ledger the rows hold. It is stored with them, atomically.
type cursor struct {
	Layout int         `json:"layout"`
	Head   events.Head `json:"head"`
}

// Views is a tenant's Pebble store. It is safe for concurrent use.
type Views struct {
	reader
	db       *pebble.DB
	vault    rules.Vault
	catalogs *rules.Catalogs
	stored   atomic.Pointer[events.Head]

	open    sync.RWMutex // guards db against Close, for all but the projector itself
	readers sync.WaitGroup

	mu      sync.Mutex
	rows    *overlay.Overlay
	state   *rules.State
	head    events.Head // applied
	bytes   int         // of the frames since the last flush
	moved   chan struct{}
	failure error
}

var errClosed = errors.New("the views are closed")

// Open opens the views in dir. If they are unreadable, or of another layout,
// it starts them afresh.
func Open(dir string, vault rules.Vault, catalogs *rules.Catalogs, log zerolog.Logger) (*Views, error) {
	v, err := open(dir, vault, catalogs, log)
	if err == nil {
		return v, nil
	}
	log.Warn().Err(err).Msg("the views cannot be used, and will be rebuilt from the ledger")
	if err := os.RemoveAll(dir); err != nil {
		return nil, fmt.Errorf("remove the views: %w", err)
	}
	return open(dir, vault, catalogs, log)
}

func open(dir string, vault rules.Vault, catalogs *rules.Catalogs, log zerolog.Logger) (*Views, error) {
	db, err := openPebble(dir, false, log)
	if err != nil {
		return nil, fmt.Errorf("open the views: %w", err)
	}
	v := &Views{reader: reader{db}, db: db, vault: vault, catalogs: catalogs}
	v.rows = overlay.New(v.reader)
	v.state = rules.NewState(v.rows, vault, catalogs)
	at, _ := v.rows.Get(cursorKey, func() any { return new(cursor) }).(*cursor)
	if err = v.rows.Err(); at == nil {
		at = &cursor{Layout: layout}
	} else if at.Layout != layout {
		err = fmt.Errorf("they have layout %d, and this release uses %d", at.Layout, layout)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	v.head = at.Head
	v.stored.Store(&at.Head)
	return v, nil
}

// Head returns the last frame whose rows are stored.
func (v *Views) Head() events.Head { return *v.stored.Load() }

// Load returns a stored row, or nil.
func (v *Views) Load(key string) ([]byte, error) {
	v.open.RLock()
	defer v.open.RUnlock()
	if v.db == nil {
		return nil, errClosed
	}
	return v.reader.Load(key)
}

// Apply projects the next frame.
func (v *Views) Apply(b streams.Batch) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.failure == nil {
		v.failure = v.apply(b)
	}
	v.signal()
	return v.failure
}

func (v *Views) apply(b streams.Batch) error {
	for _, stored := range b.Events {
		e, err := stored.Decode()
		if err == nil {
			err = v.state.Apply(e)
		}
		if err != nil {
			return fmt.Errorf("project frame %d: %w", b.Head.Seq, err)
		}
		index(v.rows, v.state, e)
	}
	checkpoint(v.rows, b.Head)
	v.head, v.bytes = b.Head, v.bytes+len(b.Raw)
	if v.rows.Len() >= flushRows || v.bytes >= flushBytes {
		return v.flush()
	}
	return v.state.Err()
}

func (v *Views) signal() {
	if v.moved != nil {
		close(v.moved)
		v.moved = nil
	}
}

func (v *Views) flush() error {
	head := v.head
	if head == v.Head() {
		return nil
	}
	v.rows.Put(cursorKey, &cursor{Layout: layout, Head: head})
	batch := v.db.NewBatch()
	err := v.rows.Drain(func(key string, data []byte) error {
		if data == nil {
			return batch.Delete([]byte(key), nil)
		}
		return batch.Set([]byte(key), data, nil)
	})
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err = errors.Join(err, batch.Close()); err != nil {
		return fmt.Errorf("store the views at frame %d: %w", head.Seq, err)
	}
	v.bytes = 0
	v.stored.Store(&head)
	return nil
}

// Sync waits until the rows of every event up to a position are stored.
func (v *Views) Sync(ctx context.Context, position uint64) error {
	for v.Head().Position < position {
		moved, err := v.flushAt(position)
		if moved == nil {
			return err
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// flushAt stores the rows if they have reached a position, and otherwise returns what to wait on.
func (v *Views) flushAt(position uint64) (moved <-chan struct{}, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.failure != nil:
	case v.head.Position >= position:
		v.failure = v.flush()
	default:
		if v.moved == nil {
			v.moved = make(chan struct{})
		}
		return v.moved, nil
	}
	return nil, v.failure
}

// CatchUp projects the ledger up to its present end, after checking that it
// still holds the frame that the views end with.
func (v *Views) CatchUp(ctx context.Context, ledger *streams.Ledger, progress func(events.Head)) error {
	if _, err := v.flushAt(0); err != nil {
		return err
	}
	if err := ledger.Check(ctx, v.Head()); err != nil {
		return err
	}
	head, err := ledger.Replay(ctx, v.Head(), func(b streams.Batch) error {
		progress(b.Head)
		return v.Apply(b)
	})
	if err != nil {
		return err
	}
	return v.Sync(ctx, head.Position)
}

// Run is the projector: it consumes the ledger until ctx ends or a frame cannot be projected.
func (v *Views) Run(ctx context.Context, ledger *streams.Ledger) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var flusher sync.WaitGroup
	defer flusher.Wait()
	flusher.Go(func() {
		tick := time.NewTicker(flushEvery)
		defer tick.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
				if _, err := v.flushAt(0); err != nil {
					cancel(err)
				}
			}
		}
	})
	cancel(ledger.Follow(ctx, "projector", v.Head(), v.Apply))
	return context.Cause(ctx)
}

// Close stores what is projected, once the last reader is done.
func (v *Views) Close() error {
	v.mu.Lock()
	var err error
	if v.failure == nil {
		err = errors.Join(v.flush(), v.db.Flush())
	}
	v.failure = errClosed
	v.signal()
	v.mu.Unlock()

	v.open.Lock()
	db := v.db
	v.db = nil
	v.open.Unlock()
	v.readers.Wait()
	return errors.Join(err, db.Close())
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", overlay.ErrUnreadable, err)
}
