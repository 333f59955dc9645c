package console

import (
	"bytes"
	"encoding/json"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/cli/render"
)

const (
	lineBytesMax = 56   // of an object or a list that is shown on one line
	diffLinesMax = 2000 // of one diff, which says how many more there are
	// indentBytesMax bounds a value that is spread over lines, since deep nesting multiplies its size.
	indentBytesMax = 256 << 10
)

// showValue writes users' JSON for reading. It never parses a number, so each keeps its digits.
func showValue(value []byte) string {
	if text, ok := userjson.Text(value); ok && !strings.Contains(text, "\x00") { // a page cannot hold a NUL
		return `"` + text + `"`
	}
	var out bytes.Buffer
	switch {
	case len(value) <= lineBytesMax && json.Indent(&out, value, "", "") == nil:
		return strings.ReplaceAll(out.String(), "\n", " ") // so that a narrow page breaks it between values
	case len(value) > indentBytesMax || json.Indent(&out, value, "", "  ") != nil:
		return string(value)
	}
	return out.String()
}

// A field is one member of an object, or with no Name a whole value.
type field struct{ Name, Value string }

func fieldsOf(value []byte) (fields []field) {
	members, ok := userjson.Members(value)
	if !ok && len(value) > 0 {
		return []field{{Value: showValue(value)}}
	}
	for _, m := range members {
		fields = append(fields, field{m.Name, showValue(m.Value)})
	}
	return fields
}

// brief writes a call's arguments for one line of a list.
func brief(args []byte) string {
	if userjson.IsOmitted(args) {
		return "…"
	}
	var parts []string
	for _, f := range fieldsOf(args) {
		parts = append(parts, strings.TrimSpace(f.Name+" "+f.Value))
	}
	return strings.Join(parts, ", ")
}

// A difference is what differs between two values, field by field.
type difference struct {
	Title string
	Lines []diffLine
	More  int // lines that are left out
}

// A diffLine is a field's "path", a value or line that is "gone", "new" or the "same", or a "gap".
type diffLine struct{ Kind, Text string }

// compare takes an empty value for one that does not exist.
func compare(title string, before, after []byte) difference {
	d := difference{Title: title}
	pointers := []string{""}
	if shown(before) && shown(after) {
		pointers = userjson.Diff(before, after)
	}
	for _, pointer := range pointers {
		if len(d.Lines) >= diffLinesMax {
			d.More++
			continue
		}
		from, to := userjson.At(before, pointer), userjson.At(after, pointer)
		if pointer != "" {
			d.add("path", pointer)
		}
		if d.addText(from, to) {
			continue
		}
		if len(from) > 0 {
			d.add("gone", showValue(from))
		}
		if len(to) > 0 {
			d.add("new", showValue(to))
		}
	}
	return d
}

// shown is false also for a value that the API has left out, since two of one size would look equal.
func shown(value []byte) bool {
	return len(value) > 0 && !userjson.IsOmitted(value)
}

func (d *difference) add(kind, text string) {
	if len(d.Lines) < diffLinesMax {
		d.Lines = append(d.Lines, diffLine{kind, text})
	} else {
		d.More++
	}
}

var lineKinds = map[byte]string{'-': "gone", '+': "new", ' ': "same"}

// addText compares line by line, if both values are texts and one has several lines.
func (d *difference) addText(before, after []byte) bool {
	lines, isText := render.TextDiff(before, after)
	for _, line := range lines {
		if kind, ok := lineKinds[line[0]]; ok {
			d.add(kind, line[1:])
		} else {
			d.add("gap", line)
		}
	}
	return isText
}
