package streams

import (
	"bytes"
	"sync"

	"example.com/amends/events"
)

const (
	recentFramesMax = 32
	// recentBytesMax is the size of the largest frame that is kept.
	recentBytesMax = 64 << 10
)

// recent holds the frames that were last unpacked, since five consumers take each.
type recent struct {
	mu     sync.Mutex
	frames [recentFramesMax]unpacked
}

type unpacked struct {
	after events.Head
	Batch
}

// find returns a batch only if it was made of these very bytes, and checked against this very head.
func (r *recent) find(after events.Head, data []byte) (Batch, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := &r.frames[after.Seq%recentFramesMax]
	return u.Batch, u.Raw != nil && u.after == after && bytes.Equal(u.Raw, data)
}

func (r *recent) keep(after events.Head, b Batch) {
	if len(b.Raw) <= recentBytesMax {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.frames[after.Seq%recentFramesMax] = unpacked{after, b}
	}
}
