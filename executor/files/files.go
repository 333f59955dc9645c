// Package files is the target that writes inside one folder.
package files

import "example.com/amends/internal/target"

// Open returns the target called name over the folder root, which must lie apart from the forbidden paths.
func Open(name, root string, forbidden ...string) (target.Target, error) { panic("skeleton") }
