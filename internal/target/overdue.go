package target

import (
	"context"
	"time"
)

// Overdue is ctx.Err for the moment before an effect. It asks the clock too,
// because a context's timer fires late in a process that was paused.
func Overdue(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
