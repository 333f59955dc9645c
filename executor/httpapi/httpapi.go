// Package httpapi is the target type for HTTP APIs.
package httpapi

import (
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// Open returns the target that conn describes. It connects at the first request.
func Open(conn catalog.Connection) (target.Target, error) { panic("skeleton") }
