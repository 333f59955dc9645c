package catalog

import (
	"bytes"
	"slices"

	"example.com/amends/internal/base/userjson"
)

// A plainSchema is what an input schema says of arguments that are only text, numbers and
// booleans, with a type and no other constraint. It is worked out once for a catalog, and accepts
// most such arguments without decoding them. All others, and so every fault, are left to the validator.
//
// Without it, `make bench` does 4 to 6% fewer intents a second when step four fails.
type plainSchema struct {
	types    map[string]string // of each such property
	required []string
}

// plainOf returns nil for a schema that says more of the object as a whole than which members it has.
func plainOf(input []byte) *plainSchema {
	if !onlyKeywords(input, "$schema", "required", "properties", "additionalProperties") || typeOf(input) != "object" {
		return nil
	}
	p := &plainSchema{types: map[string]string{}}
	if required, ok := userjson.Get(input, "/required"); ok && userjson.Decode(required, &p.required) != nil {
		return nil
	}
	properties, _ := userjson.Members(userjson.At(input, "/properties"))
	for _, property := range properties {
		if onlyKeywords(property.Value) {
			p.types[property.Name] = typeOf(property.Value)
		}
	}
	return p
}

func typeOf(schema []byte) string {
	name, _ := userjson.Text(userjson.At(schema, "/type"))
	return name
}

func onlyKeywords(schema []byte, others ...string) bool {
	members, ok := userjson.Members(schema)
	return ok && !slices.ContainsFunc(members, func(m userjson.Member) bool {
		return m.Name != "type" && m.Name != "title" && m.Name != "description" && !slices.Contains(others, m.Name)
	})
}

// accepts reports whether arguments are sure to be valid.
func (p *plainSchema) accepts(args []byte) bool {
	if p == nil || userjson.Check(args) != nil {
		return false
	}
	members, ok := userjson.Members(args)
	missing := len(p.required)
	for _, m := range members {
		if ok = ok && isOfType(m.Value, p.types[m.Name]); slices.Contains(p.required, m.Name) {
			missing--
		}
	}
	return ok && missing == 0
}

func isOfType(value []byte, name string) bool {
	switch first := value[0]; {
	case first == '"':
		return name == "string"
	case first == 't', first == 'f':
		return name == "boolean"
	case first == '-', '0' <= first && first <= '9':
		return len(value) <= NumberCharsMax && !bytes.ContainsAny(value, "eE") && (name == "number" || name == "integer" && !bytes.ContainsRune(value, '.'))
	}
	return false
}
