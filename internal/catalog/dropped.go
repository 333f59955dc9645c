package catalog

import (
	"strings"
	"time"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/expr"
)

// Dropped is the post-condition of a capability that has none. It returns a JSON Pointer to an
// argument that the target has ignored, or "". An inverse that calls the same capability with
// a value from the prior state says where that argument shows, so the value there has to move.
// It need not become the argument, since a target may put that in a form of its own.
func (c *Capability) Dropped(s expr.Scope) string {
	for _, call := range c.inverse {
		if call.op != c.Op || call.each != nil {
			continue
		}
		for name, from := range call.args.Copies(expr.Before) {
			pointer := userjson.Child("", name)
			if !c.Call.Body.Touches(pointer) && !c.Call.Form.Touches(pointer) || c.ReadsTouch(pointer) {
				continue // it says what to change, and not to what
			}
			if at, ok := unmoved(userjson.At(s.Args, pointer), userjson.At(s.Before, from), userjson.At(s.After, from)); ok {
				return pointer + at
			}
		}
	}
	return ""
}

// unmoved finds a value that was sent, differs from the one before, and is still that one.
// Lists and null prove nothing: a target may take a list to add to, and null for "as it is".
func unmoved(sent, was, now []byte) (pointer string, found bool) {
	if sent == nil || was == nil || now == nil {
		return "", false
	}
	if members, ok := userjson.Members(sent); ok {
		for _, m := range members {
			member := userjson.Child("", m.Name)
			if at, ok := unmoved(m.Value, userjson.At(was, member), userjson.At(now, member)); ok {
				return member + at, true
			}
		}
		return "", false
	}
	kind := userjson.Kind(sent)
	sameKind := kind == userjson.Kind(was) || was[0] == 'n' && string(sent) != `""`
	return "", sent[0] != '[' && sent[0] != 'n' && sameKind && userjson.Equal(was, now) && !Alike(sent, was)
}

// Alike reports whether two values could be spellings of one.
func Alike(a, b []byte) bool {
	x, okX := userjson.Text(a)
	y, okY := userjson.Text(b)
	if !okX || !okY {
		return userjson.Equal(a, b)
	}
	x, y = strings.TrimSpace(x), strings.TrimSpace(y)
	if userjson.Check([]byte(x)) == nil && userjson.Check([]byte(y)) == nil && userjson.Equal([]byte(x), []byte(y)) {
		return true // "10" and "10.00"
	}
	timeX, errX := time.Parse(time.RFC3339, x)
	timeY, errY := time.Parse(time.RFC3339, y)
	return strings.EqualFold(x, y) || errX == nil && errY == nil && timeX.Equal(timeY)
}
