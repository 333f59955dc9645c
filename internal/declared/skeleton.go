package declared

import "example.com/amends/internal/target"

// New returns the target that t reaches. It strikes the secrets from all that it returns.
func New(t Transport, secrets []string) target.Target { panic("skeleton") }
