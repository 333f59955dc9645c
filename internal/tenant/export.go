package tenant

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"example.com/amends/events"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

// Export writes every event as one line of JSON, as the EVENTS stream has it,
// but with large values in full.
func (t *Tenant) Export(ctx context.Context, w io.Writer) error {
	out := bufio.NewWriter(w)
	_, err := t.ledger.Replay(ctx, events.Head{}, func(b streams.Batch) error {
		for _, stored := range b.Events {
			line, err := t.exportLine(b.Head, stored)
			if err == nil {
				_, err = out.Write(append(line, '\n'))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(err, out.Flush())
}

func (t *Tenant) exportLine(frame events.Head, stored events.Stored) ([]byte, error) {
	e, failed := stored.Decode()
	if failed != nil {
		return nil, failed
	}
	events.Walk(e.Body, func(p *events.Payload) {
		value, err := t.vault.Public(*p)
		*p, failed = events.Inline(value), cmp.Or(failed, err)
	}, nil)
	if failed != nil {
		return nil, failed
	}
	return projector.JSON(t.source, frame, e)
}
