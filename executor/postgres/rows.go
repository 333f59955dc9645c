package postgres

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// A row is values by column, in JSON. A nil row is one that does not exist.
type row []userjson.Member

// parseRow takes JSON that has been checked, or made here. It returns nil for anything but an object.
func parseRow(object []byte) row { return row(nil).reparse(object) }

// reparse is parseRow in the place of another row. That costs no memory where the two have the same columns.
func (r row) reparse(object []byte) row {
	in := userjson.Reader(object)
	if !in.Enter('{') {
		return nil
	}
	if r == nil {
		r = make(row, 0, 8)
	}
	r = r[:0]
	for name, ok := userjson.Unquoted(in.Next()); ok; name, ok = userjson.Unquoted(in.Next()) {
		r = slices.Grow(r, 1)[:len(r)+1]
		m := &r[len(r)-1]
		if m.Value = in.Next(); m.Name != string(name) {
			m.Name = string(name)
		}
	}
	return r
}

// valueIn returns one column of such an object, and does not read the rest.
func valueIn(object []byte, column string) []byte {
	in := userjson.Reader(object)
	in.Enter('{')
	for name, ok := userjson.Unquoted(in.Next()); ok; name, ok = userjson.Unquoted(in.Next()) {
		if value := in.Next(); string(name) == column {
			return value
		}
	}
	return nil
}

func decodeRow(columns []column, values [][]byte) row {
	r := make(row, len(columns))
	for i, c := range columns {
		r[i] = userjson.Member{Name: c.name, Value: c.json(values[i])}
	}
	return r
}

func (r row) json() []byte {
	if r == nil {
		return nil
	}
	return userjson.Object(r...)
}

func (r row) get(name string) []byte {
	for i := range r {
		if r[i].Name == name {
			return r[i].Value
		}
	}
	return nil
}

func (r row) only(names []string) row {
	return slices.DeleteFunc(slices.Clone(r), func(m userjson.Member) bool { return !slices.Contains(names, m.Name) })
}

func (r row) without(names ...string) row {
	return slices.DeleteFunc(slices.Clone(r), func(m userjson.Member) bool { return slices.Contains(names, m.Name) })
}

// with adds a member, unless it has no value.
func (r row) with(name string, value []byte) row {
	if value == nil {
		return r
	}
	return append(slices.Clip(r), userjson.Member{Name: name, Value: value})
}

func (r row) names() []string {
	names := make([]string, len(r))
	for i, m := range r {
		names[i] = m.Name
	}
	return names
}

// differences names the columns of r that other does not match. It compares
// bytes, because 1.0 and 1.00 are different values of a numeric column.
func (r row) differences(other row) []string {
	return slices.DeleteFunc(r.names(), func(name string) bool { return bytes.Equal(r.get(name), other.get(name)) })
}

// A statement collects the parameters of SQL that is being put together.
type statement struct {
	table  *table
	params [][]byte
	err    error
}

// bind returns the quoted column, and a placeholder for its value.
func (s *statement) bind(m userjson.Member) (quoted, placeholder string) {
	c, ok := s.table.column(m.Name)
	if !ok {
		s.err = target.Failf("invalid", "%s has no column %.80q%s", s.table.label, m.Name, userjson.Suggest(m.Name, names(s.table.columns)))
		return "", ""
	}
	text, err := c.text(m.Value)
	if err != nil {
		s.err = target.Failf("invalid", "the column %s of %s is %s: %v", c.quoted, s.table.label, c.typeName, err)
	}
	s.params = append(s.params, text)
	return c.quoted, fmt.Sprintf("$%d", len(s.params))
}

// where matches the row that has r's key.
func (s *statement) where(qualifier string, r row) string {
	var terms []string
	for _, c := range s.table.key {
		value := r.get(c.name)
		if value == nil {
			s.err = target.Failf("invalid", "the primary key of %s now has the column %s, which is not on record", s.table.label, c.quoted)
			return ""
		}
		_, placeholder := s.bind(userjson.Member{Name: c.name, Value: value})
		terms = append(terms, c.equals(qualifier, placeholder))
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

// rows runs a statement that returns some columns.
func (tx *tx) rows(s *statement, sql string, columns []column) ([]row, error) {
	if s.err != nil {
		return nil, s.err
	}
	r, err := tx.query(sql, s.params...)
	if err != nil {
		return nil, err
	}
	rows := make([]row, len(r.rows))
	for i, values := range r.rows {
		if rows[i] = decodeRow(columns, values); len(rows[i].json()) > rowBytesMax {
			return nil, tooLarge()
		}
	}
	return rows, nil
}

// fetch returns the row that has key's key, or nil.
func (tx *tx) fetch(t *table, key row, lock bool) (row, error) {
	s := &statement{table: t}
	sql := "SELECT " + quotedList("", t.columns) + " FROM " + t.only + s.where("", key)
	if lock {
		sql += " FOR UPDATE"
	}
	rows, err := tx.rows(s, sql, t.columns)
	if len(rows) > 0 {
		return rows[0], nil
	}
	if err == nil && lock && t.rowSecurity { // a lock passes over a row that the role may see and not update
		var seen row
		if seen, err = tx.fetch(t, key, false); seen != nil {
			err = target.Failf(codeForbidden, "row security does not let this database role lock %s; it needs a policy for UPDATE", t.resource(seen))
		}
	}
	return nil, err
}

// nameOf returns the resource of a row, as found or else as it would be with a key.
func (tx *tx) nameOf(t *table, key, found row) (string, error) {
	if found == nil {
		s := &statement{table: t}
		var casts []string
		for _, c := range t.key {
			_, placeholder := s.bind(userjson.Member{Name: c.name, Value: key.get(c.name)})
			casts = append(casts, placeholder+"::"+c.typeName)
		}
		rows, err := tx.rows(s, "SELECT "+strings.Join(casts, ", "), t.key)
		if err != nil {
			return "", err
		}
		found = rows[0]
	}
	name := t.resource(found)
	if len(name) > resource.BytesMax {
		return "", target.Failf("too_large", "the key makes a name of %d bytes, and the limit is %d", len(name), resource.BytesMax)
	}
	return name, nil
}

// insert returns the new row.
func (tx *tx) insert(t *table, values row) (row, error) {
	s := &statement{table: t}
	columns, placeholders := make([]string, len(values)), make([]string, len(values))
	for i, m := range values {
		columns[i], placeholders[i] = s.bind(m)
	}
	source := " DEFAULT VALUES"
	if len(values) > 0 {
		source = fmt.Sprintf(" (%s) VALUES (%s)", strings.Join(columns, ", "), strings.Join(placeholders, ", "))
	}
	return tx.write(s, "INSERT INTO "+t.quoted+source, true)
}

// update returns the row as it is afterwards. The caller holds before locked.
func (tx *tx) update(t *table, before, values row) (row, error) {
	s := &statement{table: t}
	var assignments []string
	for _, m := range values {
		quoted, placeholder := s.bind(m)
		assignments = append(assignments, quoted+" = "+placeholder)
	}
	after, err := tx.write(s, "UPDATE "+t.only+" SET "+strings.Join(assignments, ", ")+s.where("", before), true)
	if err == nil && len(before.only(names(t.key)).differences(after)) > 0 {
		return nil, target.Failf("key_change", "this would change the primary key of %s; delete the row and insert another, in one intent", t.resource(before))
	}
	return after, err
}

// delete removes a row that the caller holds locked.
func (tx *tx) delete(t *table, before row) error {
	s := &statement{table: t}
	_, err := tx.write(s, "DELETE FROM "+t.only+s.where("", before), false)
	return err
}

// fireDeferred runs the checks and triggers that would wait for the commit.
const fireDeferred = "SET CONSTRAINTS ALL IMMEDIATE"

// write changes one row, and reads it again once every trigger has run, deferred ones too.
func (tx *tx) write(s *statement, sql string, remains bool) (after row, err error) {
	t := s.table
	keys, err := tx.rows(s, sql+" RETURNING "+quotedList("", t.key), t.key)
	if err == nil {
		err = tx.run(fireDeferred)
	}
	if err == nil && len(keys) == 1 {
		after, err = tx.fetch(t, keys[0], false)
	}
	if err == nil && (len(keys) != 1 || remains != (after != nil)) {
		err = t.didOtherwise()
	}
	return after, err
}

func (t *table) didOtherwise() error {
	return target.Failf("rejected", "a trigger, rule or row policy of %s did something else in place of this write, so it was rolled back", t.label)
}
