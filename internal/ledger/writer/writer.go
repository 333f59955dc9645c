// Package writer is the one loop that turns a tenant's commands into frames.
package writer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/overlay"
)

const (
	// inboxMax bounds the commands that wait for the loop; more wait for a place.
	inboxMax = 4096
	// New intents beyond either of these are turned away, which leaves the rest of
	// the inbox to reports, halts and cancels.
	queuedIntentsMax = inboxMax / 2
	queuedBytesMax   = 256 << 20
	// frameBytes is the size at which a frame takes no further decision.
	frameBytes = 256 << 10
	// Past either of these the writer waits for the projector.
	overlayRowsMax  = 50_000
	overlayBytesMax = 16 << 20
)

// A Log stores frames.
type Log interface {
	Append(ctx context.Context, after events.Head, f events.Frame) (events.Head, error)
}

// Views is the projector's store, as the writer needs it.
type Views interface {
	overlay.Base
	// Head returns the last frame that Load reflects.
	Head() events.Head
	// Sync waits until Head has reached a position.
	Sync(ctx context.Context, position uint64) error
}

// A TextSealer is a Vault under which the text of events is stored otherwise than the writer applies it.
type TextSealer interface {
	overlay.Opener
	// SealText returns the event that is stored, and leaves e as it is.
	SealText(e events.Event, s *rules.State) (events.Event, error)
	// Flush makes the keys of a frame's events durable.
	Flush() error
}

// Options are a Writer's parts. Views must hold the whole ledger.
type Options struct {
	Log      Log
	Views    Views
	Vault    rules.Vault
	Catalogs *rules.Catalogs
	// Store gives a new event's payloads their stored form.
	Store func(*events.Event, *rules.State) error
	// Room returns the free bytes of the ledger's disk, and how many of them new work must leave.
	Room func() (free, reserve int64)
}

// A Writer decides commands one at a time, and appends their events in groups.
type Writer struct {
	Options
	sealer  TextSealer // nil if the Vault is none
	inbox   chan *request
	stopped chan struct{}
	err     error // why it stopped; set before stopped is closed
	durable atomic.Uint64
	queued  struct{ intents, bytes atomic.Int64 }

	// mu is held while the loop decides, and not while it appends.
	mu       sync.Mutex
	machine  *rules.Machine
	rows     *overlay.Overlay
	live     *footprints
	head     events.Head // durable
	now      events.Time
	frame    events.Frame // being filled
	touched  []string     // its intents that have watchers
	watchers map[string][]*request
	idle     chan struct{} // closed once a drain has left no call open
	erased   bool          // the last frame has an erasure, and rows in memory may still have its text

	unprojected []frameSize
	behindBytes int
}

type frameSize struct {
	seq   uint64
	bytes int
}

// New returns a Writer that continues from the views' head. Its first command must be rules.StartEpoch.
func New(o Options) (*Writer, error) {
	w := &Writer{
		Options: o, inbox: make(chan *request, inboxMax), stopped: make(chan struct{}),
		rows: overlay.New(o.Views), head: o.Views.Head(), watchers: map[string][]*request{},
	}
	if sealer, ok := o.Vault.(TextSealer); ok {
		w.sealer, w.rows.Opener = sealer, sealer
	}
	w.machine = rules.NewMachine(rules.NewState(w.rows, o.Vault, o.Catalogs), w.head.Position, w.record)
	w.live = newFootprints(w.machine.State)
	w.Heard(w.head.Position)
	return w, w.machine.Err()
}

// Stopped stands for the Writer of a ledger that could not be opened. It takes no
// command, and since nobody knows where that ledger ends, no view is level with it.
func Stopped(fault error) *Writer {
	w := &Writer{stopped: make(chan struct{})}
	w.Heard(math.MaxUint64)
	w.stop(fault, nil)
	return w
}

// Err returns the fault that has stopped the loop, or nil.
func (w *Writer) Err() error {
	select {
	case <-w.stopped:
		return w.err
	default:
		return nil
	}
}

// Run is the loop. It returns nil when ctx ends, and otherwise the fault that stopped it.
func (w *Writer) Run(ctx context.Context) (err error) {
	var batch []*request
	defer func() { w.stop(err, batch) }()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var wake <-chan time.Time
	for more := false; ; {
		if !more {
			select {
			case r := <-w.inbox:
				batch = append(batch, r)
			case <-wake:
			case <-ctx.Done():
				return nil
			}
		}
		if err = w.makeRoom(ctx); err == nil {
			more, err = w.decide(&batch)
		}
		if err == nil {
			err = w.commit(ctx)
		}
		if err != nil {
			return err
		}
		wake = w.answer(batch, timer)
		clear(batch)
		batch = batch[:0]
	}
}

// makeRoom drops what the projector has stored, and waits for it if that is not enough.
func (w *Writer) makeRoom(ctx context.Context) error {
	if w.trim() && !w.erased {
		return nil
	}
	if err := w.Views.Sync(ctx, w.head.Position); err != nil {
		return fmt.Errorf("wait for the projector: %w", err)
	}
	if w.trim(); w.erased {
		w.Inspect(func(m *rules.Machine) { m.Forget() })
		w.erased = false
	}
	return nil
}

func (w *Writer) trim() (room bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	projected := w.Views.Head().Seq
	for ; len(w.unprojected) > 0 && w.unprojected[0].seq <= projected; w.unprojected = w.unprojected[1:] {
		w.behindBytes -= w.unprojected[0].bytes
	}
	w.rows.Trim(projected)
	return w.rows.Len() < overlayRowsMax && w.behindBytes < overlayBytesMax
}

// decide fills a frame: with the batch's first request, if it has one, then
// with whatever is already waiting. No timer holds a lone step back.
// With more, the frame filled up before all that follows from it was decided.
func (w *Writer) decide(batch *[]*request) (more bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer func() {
		if broken := recover(); broken != nil {
			err = fmt.Errorf("a rule is broken: %v\n%s", broken, debug.Stack())
		}
	}()
	w.now = max(w.now, events.At(clock.Now()))
	w.rows.Begin(w.head.Seq + 1)
	for next := 0; ; next++ {
		if next < len(*batch) && (*batch)[next].command != nil {
			r := (*batch)[next]
			w.dequeue(r)
			for _, report := range r.first {
				if _, err = w.do(report); err != nil {
					return false, err
				}
			}
			if r.reply, err = w.do(r.command); err != nil || w.erased { // no later event may copy what was erased
				return w.erased, err
			}
		}
		for more = true; more && len(w.frame.Events) < frameBytes; {
			if more, err = w.machine.Advance(w.now); err != nil {
				return false, err
			}
		}
		if more || next >= inboxMax {
			return more, nil
		}
		select {
		case r := <-w.inbox:
			*batch = append(*batch, r)
			next = len(*batch) - 2
		default:
			return false, nil
		}
	}
}

func (w *Writer) record(e *events.Event) (err error) {
	if err := w.Store(e, w.machine.State); err != nil {
		return fmt.Errorf("store the payloads of %s: %w", e.Body.Kind(), err)
	}
	w.live.observe(e)
	w.frame.Count++
	if n := len(w.touched); w.watchers[e.Intent] != nil && (n == 0 || w.touched[n-1] != e.Intent) {
		w.touched = append(w.touched, e.Intent)
	}
	stored := *e
	if w.sealer != nil {
		if stored, err = w.sealer.SealText(stored, w.machine.State); err != nil {
			return fmt.Errorf("seal the text of %s: %w", e.Body.Kind(), err)
		}
	}
	switch e.Body.(type) {
	case *events.SubjectErased, *events.SessionErased:
		w.erased = true
	}
	w.frame.Events, err = events.Append(w.frame.Events, stored)
	return err
}

// commit makes the frame durable. Until it has, nobody hears of its events.
func (w *Writer) commit(ctx context.Context) error {
	if w.frame.Count == 0 {
		return nil
	}
	w.mu.Lock()
	w.frame.Epoch = w.machine.Tenant().Epoch
	w.mu.Unlock()
	if w.sealer != nil {
		if err := w.sealer.Flush(); err != nil {
			return err
		}
	}
	// Append resends through time-outs, and fails if another writer has moved the log past w.head.
	head, err := w.Log.Append(ctx, w.head, w.frame)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Heard(head.Position)
	size := len(w.frame.Events)
	w.head, w.unprojected, w.behindBytes = head, append(w.unprojected, frameSize{head.Seq, size}), w.behindBytes+size
	if w.frame = (events.Frame{Events: w.frame.Events[:0]}); size > 2*frameBytes {
		w.frame.Events = nil
	}
	return nil
}

// Inspect runs f on the machine, between decisions. What f sees may not be
// durable yet, so it may lead to a command, but never to an effect or an answer.
func (w *Writer) Inspect(f func(*rules.Machine)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f(w.machine)
}

// Durable returns the position of the last event that anyone knows to be synced.
func (w *Writer) Durable() uint64 { return w.durable.Load() }

// Heard says that a position is synced. A consumer can get a frame before the
// writer gets its acknowledgement.
func (w *Writer) Heard(position uint64) {
	for known := w.durable.Load(); known < position && !w.durable.CompareAndSwap(known, position); {
		known = w.durable.Load()
	}
}

// Idle waits until no call is open, and the outcome of each is durable.
func (w *Writer) Idle(ctx context.Context) error {
	idle := make(chan struct{})
	w.Inspect(func(*rules.Machine) { w.idle = idle })
	if _, err := w.Do(ctx, nil); err != nil {
		return err
	}
	select {
	case <-idle:
		return nil
	case <-w.stopped:
		return errors.Join(errors.New("the writer stopped"), w.err)
	case <-ctx.Done():
		return ctx.Err()
	}
}
