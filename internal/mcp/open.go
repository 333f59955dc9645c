package mcp

import (
	"context"
	"maps"
	"slices"
	"sync"

	"example.com/amends/client"
)

// openIntentsMax bounds the unfinished intents that a door remembers. Past it, it forgets some.
const openIntentsMax = 4096

// A fingerprint is the same for identical calls by one session. A batch or an undo has the zero one.
type fingerprint [32]byte

// openIntents are those that had not ended when the door last saw them.
type openIntents struct {
	mu     sync.Mutex
	calls  map[string]fingerprint // by intent
	unsure bool                   // there may be others
}

func (o *openIntents) find(same fingerprint) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, call := range o.calls {
		if call == same {
			return id
		}
	}
	return ""
}

func (o *openIntents) track(call fingerprint, r *client.Receipt) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.Final() || r.DryRun {
		delete(o.calls, r.ID)
		return
	}
	if o.calls == nil || len(o.calls) >= openIntentsMax {
		o.calls, o.unsure = map[string]fingerprint{}, o.unsure || o.calls != nil
	}
	o.calls[r.ID] = call
}

func (o *openIntents) doubt() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unsure = true
}

// Unfinished reports, after Serve, whether an intent may not have ended. Closing its session would stop it.
func (d *Door) Unfinished(ctx context.Context) bool {
	d.open.mu.Lock()
	ids, unsure := slices.Collect(maps.Keys(d.open.calls)), d.open.unsure
	d.open.mu.Unlock()
	return unsure || slices.ContainsFunc(ids, func(id string) bool {
		r, err := send[client.Receipt](visit{Door: d, ctx: ctx}, "show", client.ShowRequest{Intent: id})
		return err != nil || !r.Final()
	})
}
