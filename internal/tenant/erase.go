package tenant

import (
	"context"

	"example.com/amends/internal/rules"
)

// Erase destroys the key of a session's sealed values.
func (t *Tenant) Erase(ctx context.Context, by rules.Principal, session string) error {
	_, err := t.Do(ctx, rules.EraseSession{By: by, Session: session})
	return err
}
