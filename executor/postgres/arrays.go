package postgres

import (
	"bytes"
	"strings"

	"example.com/amends/internal/base/userjson"
)

// flat reports whether an element may itself be spelt as a list, so that a list
// within a list cannot stand for a further dimension.
func (t *sqlType) flat() bool { return t.element.isJSON() || t.element.element != nil }

// arrayJSON spells the server's text of an array as a list. It is not ok for
// one that a list cannot stand for, such as one whose index does not start at 1.
func (t *sqlType) arrayJSON(text []byte) (list []byte, ok bool) {
	if !bytes.HasPrefix(text, []byte("{")) || t.flat() && bytes.HasPrefix(text, []byte("{{")) {
		return nil, false
	}
	for len(text) > 0 {
		if i := strings.IndexByte("{},", text[0]); i >= 0 {
			list, text = append(list, "[],"[i]), text[1:]
			continue
		}
		var element []byte
		if element, text, ok = cutElement(text); !ok {
			return nil, false
		}
		list = t.element.appendJSON(list, element)
	}
	return list, true
}

func cutElement(text []byte) (element, rest []byte, ok bool) {
	if text[0] != '"' {
		end := bytes.IndexAny(text, ",}")
		if end < 0 {
			return nil, nil, false
		}
		if string(text[:end]) == "NULL" {
			return nil, text[end:], true
		}
		return text[:end], text[end:], true
	}
	element = []byte{}
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return element, text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		element = append(element, text[i])
	}
	return nil, nil, false
}

func (t *sqlType) arrayText(elements [][]byte) ([]byte, error) {
	for i, element := range elements {
		var err error
		if inner, ok := userjson.Elements(element); ok && !t.flat() {
			elements[i], err = t.arrayText(inner)
		} else if element, err = t.element.text(element); element == nil {
			elements[i] = []byte("NULL")
		} else {
			elements[i] = append(appendEscaped([]byte{'"'}, element, &elementEscapes), '"')
		}
		if err != nil {
			return nil, err
		}
	}
	return []byte("{" + string(bytes.Join(elements, []byte(","))) + "}"), nil
}

// A textList is the text of a text[] that is being put together.
type textList []byte

// add appends an element; nil is NULL.
func (l *textList) add(element []byte) {
	if *l = append(*l, ','); element == nil {
		*l = append(*l, "NULL"...)
		return
	}
	*l = append(appendEscaped(append(*l, '"'), element, &elementEscapes), '"')
}

// escapes give the letter that stands for a byte after a backslash, for those that need one.
type escapes [256]byte

var elementEscapes = escapes{'\\': '\\', '"': '"'}

func appendEscaped(out, text []byte, letters *escapes) []byte {
	done := 0
	for i, c := range text {
		if letters[c] != 0 {
			out, done = append(append(out, text[done:i]...), '\\', letters[c]), i+1
		}
	}
	return append(out, text[done:]...)
}

// text ends the list.
func (l textList) text() []byte {
	if len(l) == 0 {
		return []byte("{}")
	}
	l[0] = '{'
	return append(l, '}')
}

func listOf(elements []string) []byte {
	var l textList
	for _, element := range elements {
		l.add([]byte(element))
	}
	return l.text()
}
