package streams

import (
	"sync"

	"example.com/amends/events"
)

const (
	tailFramesMax = 1024
	tailBytesMax  = 1 << 20 // apart from the newest frame
)

// A tail holds the newest frames that this process has appended, so that its
// followers get each without a delivery from JetStream, and share one decoding of it.
//
// Without it, a lone intent of `make bench` takes 70% longer, and 64 clients do 19% fewer.
type tail struct {
	mu     sync.Mutex
	frames []Batch // consecutive; one has no Events if they have to be read from Raw
	bytes  int
	grown  chan struct{}
}

func newTail() *tail { return &tail{grown: make(chan struct{})} }

// add takes a frame that JetStream has acknowledged, and so is synced.
func (t *tail) add(b Batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.frames) > 0 && (b.Head.Seq != t.last()+1 || len(t.frames) >= tailFramesMax || t.bytes > tailBytesMax) {
		t.bytes -= len(t.frames[0].Raw)
		t.frames[0], t.frames = Batch{}, t.frames[1:]
	}
	t.frames, t.bytes = append(t.frames, b), t.bytes+len(b.Raw)
	close(t.grown)
	t.grown = make(chan struct{})
}

func (t *tail) last() uint64 {
	if len(t.frames) == 0 {
		return 0
	}
	return t.frames[len(t.frames)-1].Head.Seq
}

// after returns the frame that follows a head, if the tail has both; the last
// sequence appended, or 0; and what to wait on for the next.
func (t *tail) after(head events.Head) (b Batch, last uint64, grown <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last = t.last()
	if back := last - head.Seq; head.Seq < last && back <= uint64(len(t.frames)) {
		if next := t.frames[len(t.frames)-int(back)]; next.after == head {
			b = next
		}
	}
	return b, last, t.grown
}
