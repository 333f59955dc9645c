// Package records is the target of the built-in record store.
package records

import "example.com/amends/internal/target"

// New returns the record store's target.
func New() target.Target { panic("skeleton") }
