package streams

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// fetchMessagesMax bounds the messages that are asked for at once.
const fetchMessagesMax = 16

// fetch is cursor.run for a cluster: it asks the stream's leader for each message. A JetStream
// consumer would live on a single server, and after that server's death would take a second election to replace.
func (c *cursor) fetch(ctx context.Context) error {
	for c.next <= c.last {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.fetchUpTo(ctx, min(c.last, c.next+fetchMessagesMax-1)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) fetchUpTo(ctx context.Context, last uint64) error {
	messages, faults := make([]*jetstream.RawStreamMsg, last-c.next+1), make([]error, last-c.next+1)
	var asking sync.WaitGroup
	for i := range messages {
		asking.Go(func() { messages[i], faults[i] = c.get(ctx, c.next+uint64(i)) })
	}
	asking.Wait()
	for i, m := range messages {
		if faults[i] == nil {
			faults[i] = c.pass(m)
		}
		if faults[i] != nil {
			return faults[i]
		}
	}
	return nil
}
