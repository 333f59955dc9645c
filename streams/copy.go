package streams

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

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
	m := &nats.Msg{Subject: l.subject, Data: data, Header: expecting(after.Seq)}
	err = l.resend(ctx, func() error {
		if err := l.publish(ctx, m); err != nil {
			return l.settle(ctx, head.Seq, data, err)
		}
		return nil
	})
	if err != nil {
		return after, fmt.Errorf("append frame %d: %w", head.Seq, err)
	}
	l.head.advance(head)
	return head, nil
}
