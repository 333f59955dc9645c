package streams

import (
	"context"

	"example.com/amends/events"
)

// AppendStored is Append for a frame that was stored elsewhere. Its bytes stay as
// they are, so the copy has the hashes of the original. Put its blobs first.
func (l *Ledger) AppendStored(ctx context.Context, after events.Head, data []byte) (events.Head, error) {
	_, head, err := after.Next(data)
	if err != nil {
		return after, err
	}
	l.appending.Lock()
	defer l.appending.Unlock()
	if err := l.store(ctx, head, data); err != nil {
		return after, err
	}
	return head, nil
}
