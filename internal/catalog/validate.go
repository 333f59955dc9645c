package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/diag"
)

// Numbers are compared exactly, at a cost that grows with these two.
const (
	NumberCharsMax    = 1000
	NumberExponentMax = 1000
)

// faultsMax is the most faults that one error spells out.
const faultsMax = 5

// Validate checks arguments against the input schema; the error names the field.
// The values at the bound pointers are not known yet: they may be missing or
// wrong, but the schema must have a place for them.
func (c *Capability) Validate(args []byte, bound []string) error {
	faults := c.Faults(args, bound)
	if len(faults) == 0 {
		return nil
	}
	var lines []string
	for _, f := range faults {
		f = c.hideSecret(f)
		line := place{"args"}.Key(f.At...).String() + " " + f.Message
		if f.Suggestion != "" {
			line += " (" + f.Suggestion + ")"
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
		if len(lines) > faultsMax {
			lines[faultsMax] = "and more"
			break
		}
	}
	return errors.New(strings.Join(lines, "; "))
}

// Faults is Validate with each fault apart, and with nothing left out for being secret. No fault quotes a value.
func (c *Capability) Faults(args []byte, bound []string) []diag.Fault {
	if len(args) == 0 {
		args = []byte("{}")
	}
	if len(bound) == 0 && c.plain.accepts(args) {
		return nil
	}
	value, err := decodeValue(args)
	if err != nil {
		return []diag.Fault{{Message: "cannot be read: " + err.Error()}}
	}
	if slices.Contains(bound, "") {
		return nil
	}
	object, ok := value.(map[string]any)
	if !ok {
		return []diag.Fault{{Message: "must be an object"}}
	}
	e := explainer{}
	var faults []diag.Fault
	for _, pointer := range bound {
		if userjson.CheckPointer(pointer) != nil {
			return []diag.Fault{{Message: fmt.Sprintf("cannot be bound at %q", diag.Brief(pointer)), Suggestion: "write a JSON Pointer, such as /id"}}
		}
		at := diag.PlaceOf(pointer)
		if slices.ContainsFunc(e.bound, func(earlier place) bool { return len(at) > len(earlier) && at.Below(earlier) }) {
			if f := c.Lacks(at); f != nil {
				faults = append(faults, *f)
			}
		} else if _, ok := reserve(object, at); !ok {
			faults = append(faults, diag.Fault{At: at, Message: "cannot be bound", Suggestion: "args must hold the object or array that it goes into"})
		}
		e.bound = append(e.bound, at)
	}
	faults = schemaSet{c.schema}.unknownFields(value, nil, len(bound) == 0, faults)
	if err := c.schema.Validate(value); err != nil {
		cause, ok := errors.AsType[*jsonschema.ValidationError](err)
		if !ok {
			return []diag.Fault{{Message: "does not fit the schema"}}
		}
		faults = append(faults, e.explain(cause)...)
	}
	if c.BuiltIn {
		faults = append(faults, c.builtInFaults(object)...)
	}
	// A field that both checks call unknown is one fault; the first has the suggestion.
	slices.SortStableFunc(faults, func(a, b diag.Fault) int {
		return cmp.Or(slices.Compare(a.At, b.At), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(faults, func(a, b diag.Fault) bool { return slices.Equal(a.At, b.At) && a.Message == b.Message })
}

// reserve puts a null where userjson.Set will later put a value. It rewrites
// "-" in at as the index that it stands for.
func reserve(value any, at place) (_ any, ok bool) {
	if len(at) == 0 {
		return nil, true
	}
	switch v := value.(type) {
	case map[string]any:
		inner, ok := reserve(v[at[0]], at[1:])
		if ok {
			v[at[0]] = inner
		}
		return v, ok
	case []any:
		if at[0] == "-" && len(at) == 1 {
			at[0] = strconv.Itoa(len(v))
			return append(v, nil), true
		}
		if i, err := strconv.Atoi(at[0]); err == nil && i >= 0 && i < len(v) && strconv.Itoa(i) == at[0] {
			v[i], ok = reserve(v[i], at[1:])
		}
	}
	return value, ok
}

func (c *Capability) setSecret(pointers []string) {
	c.Secret = slices.Compact(slices.Sorted(slices.Values(pointers)))
	for _, pointer := range c.Secret {
		c.secret = append(c.secret, diag.PlaceOf(pointer))
	}
}

// hideSecret drops what a fault would give away of a secret: the keys inside
// it, and what it nearly spells.
func (c *Capability) hideSecret(f diag.Fault) diag.Fault {
	at := place{"args"}.Key(f.At...)
	for _, secret := range c.secret {
		if len(secret) == 0 || !at.Within(secret) {
			continue
		}
		if len(at) > len(secret) && lacksName(c.schema, f.At) {
			return diag.Fault{At: at[1:len(secret)], Message: "has a part that " + f.Message}
		}
		f.Suggestion = ""
	}
	return f
}

// lacksName reports whether a key of path comes from the value rather than the schema.
func lacksName(schema *jsonschema.Schema, path place) bool {
	f := schemaSet{schema}
	for _, key := range path {
		if f = f.widen(nil); !slices.Contains(f.names(), key) {
			return true
		}
		f, _ = f.member(key)
	}
	return false
}

// decodeValue reads JSON as the validator wants it, with every number exact.
// Its errors quote nothing, since the value may hold a secret.
func decodeValue(data []byte) (any, error) {
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(data))
	value, err := decodeNext(d)
	if err == nil {
		if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
			return value, nil
		}
	}
	switch {
	case errors.Is(err, errHugeNumber), errors.Is(err, errTooDeep):
		return nil, err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return nil, fmt.Errorf("an object has the same key twice, near byte %d", d.InputOffset())
	}
	return nil, fmt.Errorf("it is not one valid JSON value, near byte %d", d.InputOffset())
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

var (
	errHugeNumber = fmt.Errorf("a number has over %d characters or an exponent beyond ±%d; send it as a string", NumberCharsMax, NumberExponentMax)
	errTooDeep    = fmt.Errorf("it is nested more than %d deep", userjson.DepthMax)
)

func decodeNext(d *jsontext.Decoder) (any, error) {
	t, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	if d.StackDepth() > userjson.DepthMax {
		return nil, errTooDeep
	}
	switch t.Kind() {
	case '{':
		object := map[string]any{}
		for d.PeekKind() != '}' {
			if t, err = d.ReadToken(); err != nil {
				return nil, err
			}
			name := t.String()
			if object[name], err = decodeNext(d); err != nil {
				return nil, err
			}
		}
		_, err = d.ReadToken()
		return object, err
	case '[':
		array := []any{}
		for d.PeekKind() != ']' {
			item, err := decodeNext(d)
			if err != nil {
				return nil, err
			}
			array = append(array, item)
		}
		_, err = d.ReadToken()
		return array, err
	case '"':
		return t.String(), nil
	case '0':
		if number := t.String(); NumberFits(number) {
			return json.Number(number), nil
		}
		return nil, errHugeNumber
	case 't', 'f':
		return t.Bool(), nil
	}
	return nil, nil
}

// NumberFits reports whether a number is within NumberCharsMax and NumberExponentMax.
func NumberFits(number string) bool {
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(number[e+1:]); err != nil || exponent > NumberExponentMax || exponent < -NumberExponentMax {
			return false
		}
	}
	return len(number) <= NumberCharsMax
}
