package declared

import (
	"bytes"
	"net/http"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/target"
)

// An entity tag shows that a thing was written, and not by whom. So where a call may have been
// followed by someone else's, its values decide: what it did not send may be the other's.

// straysMax bounds the values that are tried on an inverse. More are taken for someone else's.
const straysMax = 100

// OthersWrote reports whether a state that was read after an attempt has a new value which the call did not
// send, and which its repeat or its inverse would overwrite. retagged says that the entity tag has
// moved since the call's reply. It is false for a capability that overwrites nothing.
func OthersWrote(r target.Request, state []byte, retagged bool) bool {
	c := r.Capability
	if !c.Overwrites() {
		return false
	}
	sent := sentBy(r)
	var strays []field
	for _, read := range c.Reads {
		was, now := without(member(r.Before, read.Name), read.Ignore), without(member(state, read.Name), read.Ignore)
		if read.Once || needsCall(read) || isNull(now) && c.Call.Method == http.MethodDelete {
			continue
		}
		for _, f := range changedFields(field{userjson.Child("", read.Name), "", now}, was) {
			switch {
			case sent.has(f), ensured(c, r.Scope, state, f):
			case sent.named[f.name] != nil, len(strays) == straysMax:
				return true
			case !isNull(was):
				strays = append(strays, f)
			case retagged && !userjson.Equal(userjson.At(r.Result, f.pointer[len(userjson.Child("", read.Name)):]), f.value):
				return true // the call made the thing, and would otherwise answer for the target's defaults
			}
		}
	}
	if c.Class == events.Irreversible {
		return len(strays) > 0 && c.Call.Method == http.MethodDelete
	}
	r.After = state
	return len(strays) > 0 && inverseSets(c, r.Scope, strays)
}

// ensured reports whether the post-condition asks for a new value: it holds, and would not with the value before.
func ensured(c *catalog.Capability, s expr.Scope, state []byte, f field) bool {
	if s.After = state; c.Ensure == nil {
		return false
	}
	if holds, _ := c.Ensure.Bool(s); !holds {
		return false
	}
	was := userjson.At(s.Before, f.pointer)
	if was == nil {
		was = null()
	}
	var err error
	if s.After, err = userjson.Set(state, f.pointer, was); err != nil {
		return false
	}
	holds, _ := c.Ensure.Bool(s)
	return !holds
}

// inverseSets reports whether the inverse would be another, had the step found these values.
func inverseSets(c *catalog.Capability, s expr.Scope, fields []field) bool {
	planned, err := c.Inverse(s)
	for _, f := range fields {
		if err == nil {
			s.Before, err = userjson.Set(s.Before, f.pointer, f.value)
		}
	}
	if err != nil {
		return true
	}
	other, err := c.Inverse(s)
	return err != nil || !slices.EqualFunc(planned, other, func(a, b events.Call) bool {
		return a.Op == b.Op && userjson.Equal(a.Args.JSON, b.Args.JSON)
	})
}

// A field is a value that has no members.
type field struct {
	pointer, name string
	value         []byte
}

// changedFields returns the fields at or below f that were otherwise. One that is missing is null.
func changedFields(f field, was []byte) (changed []field) {
	members, isObject := userjson.Members(f.value)
	earlier, _ := userjson.Members(was)
	if !isObject {
		if !userjson.Equal(f.value, was) {
			changed = append(changed, f)
		}
		return changed
	}
	old := make(map[string][]byte, len(earlier))
	for _, m := range earlier {
		old[m.Name] = m.Value
	}
	for _, m := range members {
		value, had := old[m.Name]
		if delete(old, m.Name); !had {
			value = null()
		}
		changed = append(changed, changedFields(field{userjson.Child(f.pointer, m.Name), m.Name, m.Value}, value)...)
	}
	for _, m := range earlier {
		if value, gone := old[m.Name]; gone && !isNull(value) {
			changed = append(changed, field{userjson.Child(f.pointer, m.Name), m.Name, null()})
		}
	}
	return changed
}

// sentValues are the fields of a step's arguments and of its request's body.
type sentValues struct {
	named map[string][][]byte
	all   map[string]bool
}

func sentBy(r target.Request) sentValues {
	sent, values := sentValues{map[string][][]byte{}, map[string]bool{}}, [][]byte{r.Args}
	for _, t := range []*expr.Template{r.Capability.Call.Body, r.Capability.Call.Form} {
		if t == nil {
			continue
		}
		if body, err := t.JSON(r.Scope); err == nil {
			values = append(values, body)
		}
	}
	for _, value := range values {
		sent.add("", value)
	}
	return sent
}

func (s sentValues) add(name string, value []byte) {
	members, isObject := userjson.Members(value)
	for _, m := range members {
		s.add(m.Name, m.Value)
	}
	if !isObject {
		s.named[name], s.all[string(value)] = append(s.named[name], value), true
	}
}

// has also finds a value under another name, unless it is one that any field could have by chance.
func (s sentValues) has(f field) bool {
	if named := s.named[f.name]; named != nil {
		return slices.ContainsFunc(named, func(value []byte) bool { return catalog.Alike(value, f.value) })
	}
	return s.all[string(f.value)] && !slices.Contains([]string{"true", "false", "null"}, string(f.value))
}

func isNull(value []byte) bool { return bytes.Equal(value, null()) }
