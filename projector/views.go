// Package projector keeps all that is derived from the ledger: the Pebble views
// of current state, history and the audit record, and the EVENTS stream. Either
// can be deleted, and comes back the same.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package projector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/rs/zerolog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/amends/events"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/overlay"
	"example.com/amends/streams"
)

// layout is the version of the rows. Views of another are rebuilt.
const layout = 8

// Rows are stored when any of these is reached, or when a reader needs them.
// Waiting lets most intents be stored once, finished, rather than at each step.
const (
	flushRows  = 8192
	flushBytes = 4 << 20
	flushEvery = 200 * time.Millisecond
)

// rowBytesUsual sizes a batch, which would otherwise be copied each time it doubles.
const rowBytesUsual = 384

const cursorKey = "Cursor"

// A cursor says how much of the ledger the rows hold. It is stored with them, atomically.
type cursor struct {
	Layout int         `json:"layout"`
	Head   events.Head `json:"head"`
}

// Views is a tenant's Pebble store. It is safe for concurrent use.
type Views struct {
	reader
	db              *pebble.DB
	vault           rules.Vault
	catalogs        *rules.Catalogs
	stored          atomic.Pointer[events.Head]
	backgroundFault *backgroundFault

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
	if err == nil || errors.Is(err, syscall.ENOSPC) { // a rebuild would need more room still
		return v, err
	}
	log.Warn().Err(err).Msg("the views cannot be used, and will be rebuilt from the ledger")
	if err := os.RemoveAll(dir); err != nil {
		return nil, fmt.Errorf("remove the views: %w", err)
	}
	return open(dir, vault, catalogs, log)
}

// OpenAsIs opens the views of a ledger that cannot be opened, for Read and Close.
// It changes nothing, and opens no payloads. If they are unreadable, so is every row.
func OpenAsIs(dir string, log zerolog.Logger) *Views {
	v := &Views{failure: errClosed}
	v.stored.Store(&events.Head{})
	if db, err := openPebble(dir, true, new(backgroundFault), log); err == nil {
		v.reader, v.db = reader{db}, db
	}
	return v
}

func open(dir string, vault rules.Vault, catalogs *rules.Catalogs, log zerolog.Logger) (*Views, error) {
	watch := new(backgroundFault)
	db, err := openPebble(dir, false, watch, log)
	if err != nil {
		return nil, fmt.Errorf("open the views: %w", err)
	}
	return newViews(db, watch, vault, catalogs)
}

// OpenInMemory opens empty views that touch no disk, for a short ledger.
func OpenInMemory(vault rules.Vault, catalogs *rules.Catalogs) (*Views, error) {
	db, err := pebble.Open("", &pebble.Options{
		FS: vfs.NewMem(), MemTableSize: 256 << 10, DisableWAL: true, Logger: pebbleLog{zerolog.Nop()},
	})
	if err != nil {
		return nil, fmt.Errorf("open the views: %w", err)
	}
	return newViews(db, new(backgroundFault), vault, catalogs)
}

// newViews closes db if it fails.
func newViews(db *pebble.DB, watch *backgroundFault, vault rules.Vault, catalogs *rules.Catalogs) (_ *Views, err error) {
	v := &Views{reader: reader{db}, db: db, vault: vault, catalogs: catalogs, backgroundFault: watch}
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

func (v *Views) apply(b streams.Batch) (err error) {
	defer func() {
		if broken := recover(); broken != nil { // a row that could not be read may be behind it
			err = cmp.Or(v.state.Err(), fmt.Errorf("project frame %d: a rule is broken: %v\n%s", b.Head.Seq, broken, debug.Stack()))
		}
	}()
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
	// Rows that were worked out from an unreadable one must never be stored.
	if err := v.state.Err(); err != nil || v.rows.Len() < flushRows && v.bytes < flushBytes {
		return err
	}
	return v.flush()
}

func (v *Views) signal() {
	if v.moved != nil {
		close(v.moved)
		v.moved = nil
	}
}

func (v *Views) flush() error {
	head := v.head
	if err := v.backgroundFault.first(); err != nil || head == v.Head() {
		return err
	}
	v.rows.Put(cursorKey, &cursor{Layout: layout, Head: head})
	batch := v.db.NewBatchWithSize(min(v.rows.Len(), flushRows) * rowBytesUsual)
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
		for wait.Sleep(ctx, flushEvery) {
			if _, err := v.flushAt(0); err != nil {
				cancel(err)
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
		err = cmp.Or(v.flush(), v.persist())
	}
	v.failure = errClosed
	v.signal()
	v.mu.Unlock()

	v.open.Lock()
	db := v.db
	v.db = nil
	v.open.Unlock()
	if v.readers.Wait(); db == nil {
		return err
	}
	return errors.Join(err, db.Close())
}

// persist is DB.Flush, which would wait for ever on a full disk.
func (v *Views) persist() error {
	done, err := v.db.AsyncFlush()
	for ; err == nil; err = v.backgroundFault.first() {
		if wait.For(done, backgroundRetryPause) {
			return nil
		}
	}
	return err
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", overlay.ErrUnreadable, err)
}
