// Package rowset is how the rows that a statement changed are counted and stored.
//
// A few rows are a change each. Many are stored in pages, each of which is one change of their table.
// Either side of a page is an object. Its "rows" are in the same order on both sides; where there are both,
// those after have only the columns that differ. Its "key" names the primary key's columns, and
// its "secret" holds the values of secret columns, as the text of a second list, so that they are sealed as one.
package rowset

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
)

// Changes counts the rows that a step changed, by table. Rules see it as changes.
type Changes struct {
	Rows     int            `json:"rows"`
	Tables   map[string]int `json:"tables"`
	Inserted map[string]int `json:"inserted"`
	Updated  map[string]int `json:"updated"`
	Deleted  map[string]int `json:"deleted"`
}

// Member is where a state or a result has its Changes.
const Member = "changes"

// NewChanges returns those of a step that changed nothing.
func NewChanges() Changes {
	return Changes{Tables: map[string]int{}, Inserted: map[string]int{}, Updated: map[string]int{}, Deleted: map[string]int{}}
}

// Add counts rows of a table.
func (c *Changes) Add(table string, inserted, updated, deleted int) {
	for i, n := range [...]int{inserted, updated, deleted} {
		if n > 0 {
			[...]map[string]int{c.Inserted, c.Updated, c.Deleted}[i][table] += n
			c.Tables[table] += n
			c.Rows += n
		}
	}
}

// JSON spells c.
func (c Changes) JSON() []byte {
	text, _ := json.Marshal(c) // strings and numbers always encode
	return text
}

// In returns the Changes of a state or a result, if it has them.
func In(state []byte) (c Changes, ok bool) {
	member, ok := userjson.Get(state, "/"+Member)
	return c, ok && json.Unmarshal(member, &c) == nil && c.Tables != nil
}

// SecretMember is where a page has the values of its secret columns.
const SecretMember = "secret"

// Hidden stands for the value of a secret column.
const Hidden = `"[secret]"`

// Page returns one side of a page.
func Page(key []string, rows iter.Seq[[]byte], secret []string) []byte {
	var hidden [][]byte
	size := 0
	for row := range rows {
		size += len(row) + 1
	}
	names, _ := json.Marshal(append([]string{}, key...)) // strings always encode
	page := append(append(append(make([]byte, 0, size+len(names)+32), `{"key":`...), names...), `,"rows":[`...)
	empty := len(page)
	for row := range rows {
		if len(secret) > 0 {
			members, _ := userjson.Members(row)
			var cut []userjson.Member
			for j, m := range members {
				if slices.Contains(secret, m.Name) && string(m.Value) != "null" {
					cut, members[j].Value = append(cut, m), []byte(Hidden)
				}
			}
			row, hidden = userjson.Object(members...), append(hidden, userjson.Object(cut...))
		}
		if len(page) > empty {
			page = append(page, ',')
		}
		page = append(page, row...)
	}
	if page = append(page, ']'); hidden != nil {
		page = userjson.AppendString(append(page, `,"`+SecretMember+`":`...), string(userjson.Array(hidden...)))
	}
	return append(page, '}')
}

// Rows returns the key's columns and the rows of one side of a page, with their secrets if those are at hand. count is how many it should have.
func Rows(page []byte, count int) (key []string, rows [][]byte) {
	var hidden [][]byte
	r := userjson.Reader(page)
	if !r.Enter('{') {
		return nil, nil
	}
	for name := r.Next(); name != nil; name = r.Next() {
		switch {
		case string(name) == `"key"`:
			_ = json.Unmarshal(r.Next(), &key) // the rows can be shown without
		case string(name) == `"rows"` && r.Enter('['):
			rows = make([][]byte, 0, min(count, len(page)))
			for row := r.Next(); row != nil; row = r.Next() {
				rows = append(rows, row)
			}
		case string(name) == `"`+SecretMember+`"`:
			text, _ := userjson.Text(r.Next())
			hidden, _ = userjson.Elements([]byte(text))
		default:
			r.Next()
		}
	}
	for i := range min(len(rows), len(hidden)) {
		rows[i] = Overlay(rows[i], hidden[i])
	}
	return key, rows
}

// Overlay returns a row with other values in some of its columns.
func Overlay(row, values []byte) []byte {
	members, _ := userjson.Members(row)
	others, _ := userjson.Members(values)
	for _, other := range others {
		if i := slices.IndexFunc(members, func(m userjson.Member) bool { return m.Name == other.Name }); i >= 0 {
			members[i].Value = other.Value
		}
	}
	return userjson.Object(members...)
}

// A Row is one that a step changed.
type Row struct {
	Table         string
	Key           []string // the values of its primary key, as text
	Before, After []byte   // whole objects; nil where it does not exist
}

// Decode returns the rows of one change. rows is how many a page has, or 0 for a change that is no page.
func Decode(name string, rows int, before, after []byte) []Row {
	segments := resource.Split(name)
	if len(segments) < 2 || len(before)+len(after) == 0 {
		return nil
	}
	if rows == 0 {
		return []Row{{Table: segments[1], Key: segments[2:], Before: before, After: after}}
	}
	key, found := Rows(before, rows)
	keyAfter, left := Rows(after, rows)
	if key == nil {
		key = keyAfter
	}
	all := make([]Row, max(len(found), len(left)))
	for i := range all {
		r, named := &all[i], []byte(nil)
		if r.Table = segments[1]; i < len(found) {
			r.Before, named = found[i], found[i]
		}
		if i < len(left) {
			if r.After = left[i]; r.Before != nil {
				r.After = Overlay(r.Before, r.After)
			}
			named = r.After
		}
		for _, column := range key {
			value, _ := userjson.Get(named, userjson.Child("", column))
			text, ok := userjson.Text(value)
			if !ok {
				text = string(bytes.TrimSpace(value))
			}
			r.Key = append(r.Key, text)
		}
	}
	return all
}
