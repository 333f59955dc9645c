package userjson

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// A Member is one entry of an object.
type Member struct {
	Name  string
	Value []byte
}

// Members returns an object's entries in order; ok is false for any other value.
func Members(doc []byte) (members []Member, ok bool) {
	s := scanLoosely(doc)
	defer s.close()
	if s.PeekKind() != '{' || !s.next() {
		return nil, false
	}
	for s.PeekKind() != '}' {
		name, named := s.value()
		value, ok := s.value()
		if !named || !ok {
			return nil, false
		}
		if members == nil {
			members = make([]Member, 0, 4)
		}
		members = append(members, Member{string(unquote(name)), value})
	}
	if !s.finish() {
		return nil, false
	}
	return members, true
}

// Elements returns an array's values; ok is false for any other value.
func Elements(doc []byte) (values [][]byte, ok bool) {
	s := scanLoosely(doc)
	defer s.close()
	if s.PeekKind() != '[' || !s.next() {
		return nil, false
	}
	for s.PeekKind() != ']' {
		value, ok := s.value()
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	if !s.finish() {
		return nil, false
	}
	return values, true
}

// Text returns the text of a JSON string; ok is false for any other value.
func Text(doc []byte) (text string, ok bool) {
	doc = bytes.Trim(doc, space)
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, 64), doc)
	if err != nil {
		return "", false
	}
	return string(unquoted), true
}

// Object builds an object. A member without a value is null.
func Object(members ...Member) []byte {
	size := len("{}")
	for _, m := range members {
		size += len(m.Name) + len(m.Value) + len(`"":,`)
	}
	out := append(make([]byte, 0, size), '{')
	for i, m := range members {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(AppendString(out, m.Name), ':'), orNull(m.Value)...)
	}
	return append(out, '}')
}

// Array builds an array. An empty value is null.
func Array(values ...[]byte) []byte {
	out := []byte{'['}
	for i, value := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, orNull(value)...)
	}
	return append(out, ']')
}

func orNull(value []byte) []byte {
	if len(value) == 0 {
		return []byte("null")
	}
	return value
}

// String returns text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func String(text string) []byte { return AppendString(make([]byte, 0, len(text)+2), text) }

// AppendString appends String(text) to out.
func AppendString[Text string | []byte](out []byte, text Text) []byte {
	out, _ = jsontext.AppendQuote(out, text) // Its only error reports the replacement.
	return out
}

// Kind names the type of a value for a message: "an object", "a list", "a string",
// "a number", "true or false" or "null".
func Kind(value []byte) string { return kindName(jsontext.Value(orNull(value)).Kind()) }

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case '0':
		return "a number"
	case 't', 'f':
		return "true or false"
	case 'n':
		return "null"
	}
	return "something else"
}

const omittedStart = `{"$omitted_bytes":`

// Omitted returns what stands for a value that is left out for its size.
func Omitted(size int) []byte { return fmt.Appendf(nil, "%s%d}", omittedStart, size) }

// OmittedSize returns the digits of the size that Omitted was given.
func OmittedSize(value []byte) (digits []byte, ok bool) { return Get(value, "/$omitted_bytes") }

// IsOmitted reports whether Omitted made a value.
func IsOmitted(value []byte) bool { return bytes.HasPrefix(value, []byte(omittedStart)) }
