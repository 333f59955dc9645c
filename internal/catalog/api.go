package catalog

import (
	"example.com/amends/events"
	"example.com/amends/internal/expr"
)

// Load reads a config file, and those of its tenants. Mistakes come back as Problems.
func Load(path string, env func(string) (string, bool)) (*Config, error) { panic("skeleton") }

// Parse is Load for text that is already in memory. Relative paths start beside path.
func Parse(path string, text []byte, env func(string) (string, bool)) (*Config, error) {
	panic("skeleton")
}

// Default is the config without a file: the record store, and an agent named
// default that may use it and undo.
func Default() *Config { panic("skeleton") }

// Restore rebuilds a catalog from its Stored bytes.
func Restore(stored []byte) (*Catalog, error) { panic("skeleton") }

// Match reports whether any pattern covers op.
func (p Patterns) Match(op string) bool { panic("skeleton") }

// Validate checks arguments against the input schema; the error names the field.
// The values at the bound pointers are not known yet: they may be missing or
// wrong, but the schema must have a place for them.
func (c *Capability) Validate(args []byte, bound []string) error { panic("skeleton") }

// Resources returns the canonical resources that a call changes (for a read,
// that it reads). It leaves out those that need a variable that is not among
// the known, or a part of args that is still to be bound.
func (c *Capability) Resources(s expr.Scope, known expr.Vars, bound []string) ([]string, error) {
	panic("skeleton")
}

// Rehearse evaluates every template of the call, reads, look-up and inverse
// that needs only known variables, and validates such inverses' arguments, so
// that a step whose way back cannot be worked out never starts.
func (c *Capability) Rehearse(s expr.Scope, known expr.Vars) error { panic("skeleton") }

// ClassFor returns the class given prior state: irreversible where an inverse's
// "when" is false. With the class comes the reason, in words for an approver.
func (c *Capability) ClassFor(s expr.Scope) (class events.Class, cannotUndo string, err error) {
	panic("skeleton")
}

// Inverse returns the validated calls that take back an applied step, in the
// order to run them. For a built-in write it is one call of TARGET.restore.
func (c *Capability) Inverse(s expr.Scope) ([]events.Call, error) { panic("skeleton") }

// InverseOps names the capabilities that Inverse calls.
func (c *Capability) InverseOps() []string { panic("skeleton") }
