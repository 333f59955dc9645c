package postgres

import (
	"context"

	"example.com/amends/internal/target"
)

// Prune does now what the target does every hour.
func Prune(ctx context.Context, t target.Target) error { return t.(*database).prune(ctx) }
