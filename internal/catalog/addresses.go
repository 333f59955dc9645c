package catalog

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/expr"
)

// Addresses returns the requests that tell apart the things which a write changes, if it names
// no resources: the reads that its arguments decide, or else the URL that it sets. Locking the
// whole target instead would make every customer wait for every other. Reversible writes that
// have neither could change anything, so they share the empty request.
func (c *Capability) Addresses() (addresses []*Call) {
	if len(c.resources) > 0 || c.Call == nil || c.Class == events.Read {
		return nil
	}
	var constant []*Call
	creates := false // then its result says what it changed, and no other call can have been there
	for _, read := range c.Reads {
		switch call := read.Call.Address(); {
		case !covers(expr.Args|expr.SessionVar, call.Uses()):
			creates = creates || call.Uses()&expr.Result != 0
		case call.Uses() != 0:
			addresses = append(addresses, call)
		case !read.Once && c.Class == events.Reversible: // any other write only consults what all of its calls read
			constant = append(constant, call)
		}
	}
	if addresses == nil && c.Class == events.Reversible && c.Call.SetsURL() && covers(expr.Args|expr.SessionVar, c.Call.Address().Uses()) {
		return []*Call{c.Call.Address()}
	}
	if addresses == nil && constant == nil && c.Class == events.Reversible && !creates {
		return []*Call{anywhere}
	}
	if addresses == nil {
		return constant
	}
	return addresses
}

// Unaddressed reports whether a write has only the empty request among its Addresses.
func (c *Capability) Unaddressed() bool {
	addresses := c.Addresses()
	return len(addresses) == 1 && addresses[0] == anywhere
}

var anywhere = &Call{}

// Overwrites reports whether a capability reads, and then replaces what it has read: its method says so, or
// it is reversible and is repeated unasked. A compensable one adds to what is there.
func (c *Capability) Overwrites() bool {
	if len(c.Reads) == 0 || c.Call == nil {
		return false
	}
	return c.Class == events.Reversible && (c.Call.SetsURL() || c.Retry == RetrySafe) || c.Class == events.Irreversible && c.Call.SetsURL()
}

// SetsURL reports whether a call's method says that it changes what is at its URL.
func (c *Call) SetsURL() bool {
	return c != nil && (c.Method == http.MethodPut || c.Method == http.MethodPatch || c.Method == http.MethodDelete)
}

// Address returns the parts of a call that say what it is about.
func (c *Call) Address() *Call {
	switch {
	case c == nil:
		return &Call{}
	case c.Method == http.MethodGet || c.Method == http.MethodHead || c.SetsURL():
		return &Call{Path: c.Path, Query: c.Query}
	}
	return &Call{Path: c.Path, Query: c.Query, Subject: c.Subject, Tool: c.Tool, Body: c.Body, Form: c.Form}
}

// Spell spells a request so that two can be compared, whatever their transport.
func (c *Call) Spell(s expr.Scope) ([]byte, error) {
	parts := map[string]*expr.Template{"path": c.Path, "query": c.Query, "subject": c.Subject, "body": c.Body, "form": c.Form}
	for name, t := range c.Headers {
		parts["header "+strings.ToLower(name)] = t
	}
	lines := [][]byte{[]byte("call " + c.Method + " " + c.Tool)}
	for name, t := range parts {
		if t == nil {
			continue
		}
		value, err := t.JSON(s)
		if err == nil {
			value, err = userjson.Canonical(value)
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, append([]byte(name+" "), value...))
	}
	slices.SortFunc(lines, bytes.Compare)
	return bytes.Join(lines, []byte("\n")), nil
}
