package streams

import "example.com/amends/events"

// ReadHead returns the head in a Ledger's head file, or the zero Head if there is no file.
func ReadHead(path string) (events.Head, error) { return readHead(path) }

// ScreenFeed looks through the files of a tenant's EVENTS stream, in the store at
// dir, for the corruption on which Start would discard them. If it finds that,
// the error wraps events.ErrDamaged.
func ScreenFeed(dir, tenant string) error { return newScreen(dir, feedStream(tenant)).from(1) }
