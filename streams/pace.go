package streams

import (
	"context"
	"time"

	"example.com/amends/internal/base/wait"
)

const (
	// A paced follower that is not flushed lets a frame wait for paceDelay, and
	// under steady load until paceInterval has passed since it last took any.
	paceDelay    = 10 * time.Millisecond
	paceInterval = 50 * time.Millisecond
)

// Pace lets followers take this process's frames in batches, a little late,
// unless they are flushed. That leaves the cores to the work that an intent waits for, and
// without it a lone intent of `make bench` takes 3% longer. Call it before they Follow.
func (l *Ledger) Pace(followers ...string) {
	for _, name := range followers {
		l.paces.Store(name, make(pace, 1))
	}
}

// Flush has a paced follower take what has been appended, now.
func (l *Ledger) Flush(follower string) { wait.Wake(l.paceOf(follower)) }

func (l *Ledger) paceOf(follower string) pace {
	found, _ := l.paces.Load(follower)
	p, _ := found.(pace)
	return p
}

// A pace carries a follower's flushes. It is nil for one that takes each frame as it comes.
type pace chan struct{}

// await returns when it is time to take more frames, for a follower that last took any at a time.
func (p pace) await(ctx context.Context, caughtUp time.Time) {
	if p == nil {
		return
	}
	select {
	case <-p:
	case <-time.After(max(paceDelay, paceInterval-time.Since(caughtUp))):
	case <-ctx.Done():
	}
}
