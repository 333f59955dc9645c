package postgres

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// load returns the undo of a call, with its rows as today's schema spells them. The tables keep that schema until the transaction ends.
func (tx *tx) load(e target.Effect) (*undo, error) {
	u := &undo{tx: tx}
	var shapes map[string]recorded
	_ = json.Unmarshal(parseRow(e.After).get(shapesMember), &shapes) // an earlier release recorded none
	changes := map[string][]target.Change{}
	for _, c := range e.Changes {
		segments := resource.Split(c.Resource)
		if c.Before == nil && c.After == nil {
			u.migrated.add(events.Conflict{Resource: c.Resource, Unforceable: true, Note: "the rows that the step changed there are not on record"})
			continue
		}
		changes[segments[1]] = append(changes[segments[1]], c)
	}
	if len(e.Changes) == 0 {
		u.migrated.add(unrecorded(e))
	}
	for _, label := range slices.Sorted(maps.Keys(changes)) {
		edits, err := editsOf(changes[label])
		if err != nil {
			return nil, err
		}
		shape := shapes[label]
		t, err := tx.recall(label, shape)
		if err != nil {
			return nil, err
		}
		if t == nil {
			u.migrated.add(events.Conflict{Resource: resource.Join(tx.name, label), Unforceable: true, Note: "the database no longer has this table"})
			continue
		}
		p := &part{table: t, edits: edits, known: shape.Triggers, off: shape.Captured}
		if err := cmp.Or(u.noteTwin(t, shape), u.migrate(p, shape, e.Capability.Target)); err != nil {
			return nil, err
		}
		u.parts = append(u.parts, p)
	}
	return u, nil
}

// recall returns the table that had a label, whatever is listed today, or nil. It follows one that was renamed, also where a view has taken its name.
func (tx *tx) recall(label string, shape recorded) (*table, error) {
	name := strings.SplitN(label, ".", 2)
	if len(name) == 1 {
		name = []string{"public", label}
	}
	if tx.shapes[quote(name...)] == nil {
		refusal, err := tx.atomically(func() (bool, error) {
			return true, tx.run("LOCK TABLE ONLY " + quote(name...) + " IN ACCESS SHARE MODE")
		})
		if err != nil {
			return nil, err
		}
		if refusal != nil && !hasCode(refusal, "42") && !hasCode(refusal, "3F") { // it is not there, or not this role's to read
			return nil, refusal
		}
	}
	t, err := tx.shape(quote(name...))
	if why, ok := errors.AsType[*events.Failure](err); ok && why.Code == codeNotFound || err == nil && t.indirect {
		// In a database that was restored from a dump, the OID may be that of any table.
		t, err = tx.shapeOf(shape.OID)
		if _, ok := errors.AsType[*events.Failure](err); ok || err == nil && !shape.resembles(t) {
			return nil, nil
		}
	}
	if err != nil || t.indirect {
		return nil, err
	}
	return t, tx.examine(t)
}

// noteTwin makes a conflict of a table that has taken the name of the step's own, while that is still there.
func (u *undo) noteTwin(t *table, shape recorded) error {
	if shape.OID == t.oid || shape.OID == 0 {
		return nil
	}
	old, err := u.shapeOf(shape.OID)
	if _, gone := errors.AsType[*events.Failure](err); gone {
		return nil
	}
	if err == nil && !old.indirect && shape.resembles(old) {
		u.migrated.add(events.Conflict{Resource: t.prefix, Note: fmt.Sprintf(
			"the table that the step wrote is now %s, and another has its name; keep this step, or force the undo to make it in the new table", old.label)})
	}
	return err
}

// numbers reports whether a table's columns still have the numbers on record. A dump leaves out those that were dropped, and may come back under the same OID.
func (shape recorded) numbers(t *table) bool {
	return shape.OID == t.oid && !slices.ContainsFunc(t.columns, func(c column) bool { return int(c.number) <= len(shape.Columns) && shape.Columns[c.number-1] == nil })
}

// resembles reports whether most of the columns are still in their places.
func (shape recorded) resembles(t *table) bool {
	same, all := 0, 0
	for i, was := range shape.Columns {
		if was != nil {
			all++
			if c, ok := t.column(was[0]); ok && int(c.number) == i+1 {
				same++
			}
		}
	}
	return 2*same >= all && same > 0
}

// migrate renames, drops and converts the columns on record, as migrations have in the table. Whatever that would lose is a conflict.
func (u *undo) migrate(p *part, shape recorded, of *catalog.Target) error {
	before, after := p.edits[0].rows()
	sample := before
	if sample == nil {
		sample = after
	}
	renamed, retyped := map[string]string{}, map[string]string{} // a column that was dropped is renamed to ""
	for _, m := range sample {
		now, _ := p.column(m.Name)
		n := slices.IndexFunc(shape.Columns, func(was []string) bool { return len(was) == 2 && was[0] == m.Name })
		if n >= 0 && shape.numbers(p.table) {
			now = column{}
			if i := slices.IndexFunc(p.columns, func(c column) bool { return int(c.number) == n+1 }); i >= 0 {
				now = p.columns[i]
			}
		}
		if now.name != m.Name {
			renamed[m.Name] = now.name
		}
		if n >= 0 && now.name != "" && now.typeName != shape.Columns[n][1] && !now.generated {
			retyped[now.name] = shape.Columns[n][1]
		}
	}
	for _, name := range shape.Secret {
		if now, ok := renamed[name]; ok {
			name = now
		}
		if _, ok := p.column(name); ok {
			p.seal(of, name)
		}
	}
	u.altered = u.altered || len(renamed)+len(retyped) > 0 || len(p.stored(sample)) != len(slices.DeleteFunc(slices.Clone(p.columns), func(c column) bool { return c.generated }))
	for i := 0; len(renamed) > 0 && i < len(p.edits); i++ {
		u.rename(p, &p.edits[i], renamed)
	}
	for _, c := range p.columns {
		if was, ok := retyped[c.name]; ok {
			if err := u.convert(p, c, was); err != nil {
				return err
			}
		}
	}
	before, after = p.edits[0].rows()
	if i := slices.IndexFunc(p.key, func(c column) bool { return slices.Concat(before, after).get(c.name) == nil }); i >= 0 {
		u.migrated.add(events.Conflict{Resource: p.prefix, Unforceable: true, Note: fmt.Sprintf("its primary key now has the column %s, which is not on record", p.key[i].quoted)})
		p.edits = nil
	}
	return nil
}

func (u *undo) rename(p *part, e *edit, renamed map[string]string) {
	translate := func(r row) row {
		r = slices.Clone(r)
		for i, m := range r {
			if name, ok := renamed[m.Name]; ok {
				r[i].Name = name
			}
		}
		return r.without("")
	}
	before, after := e.rows()
	for _, m := range before {
		name, changed := renamed[m.Name]
		if changed && name == "" && (after == nil && string(m.Value) != "null" || slices.Contains(e.fields(), m.Name) && !bytes.Equal(m.Value, after.get(m.Name))) {
			c := sighting{of: p.table, before: before, after: after}.at(m.Name, "the table no longer has this column; keep this step, or force the undo to do without it")
			if c.Resource = p.resource(translate(before)); c.Resource == "" {
				c.Resource = p.prefix
			}
			u.migrated.add(c)
		}
	}
	fields := make(row, len(e.fields()))
	for i, name := range e.fields() {
		fields[i].Name = name
	}
	*e = edit{before: translate(before).json(), after: translate(after).json()}.owning(translate(fields).names())
}

// convert gives the values that the undo needs of a column its new type, if they then read the same, or are the same numbers.
func (u *undo) convert(p *part, c column, was string) error {
	old := &sqlType{}
	r, err := u.query(`SELECT pg_catalog.to_regtype($1)::oid`, []byte(was))
	if err == nil && r.rows[0][0] != nil {
		old, err = u.typeOf(number(r.rows[0][0]))
	}
	if err != nil {
		return err
	}
	needs := func(before, after row) bool {
		return c.keyIndex > 0 || len(p.key) == 0 || before == nil || after == nil || !bytes.Equal(before.get(c.name), after.get(c.name))
	}
	var values, texts [][]byte
	var list textList
	converted := map[string][]byte{"null": []byte("null")}
	for _, e := range p.edits {
		before, after := e.rows()
		for _, value := range [][]byte{before.get(c.name), after.get(c.name)} {
			if _, seen := converted[string(value)]; value != nil && !seen && needs(before, after) {
				text, _ := old.text(value) // one that is NULL for an error is not converted
				converted[string(value)], values, texts = nil, append(values, value), append(texts, text)
				list.add(text)
			}
		}
	}
	n := 0
	refusal, err := u.try(func() error {
		_, err := u.conn.query(u.ctx, fmt.Sprintf("SELECT v::%s FROM unnest($1::text[]) v", c.typeName), [][]byte{list.text()}, func(found [][]byte) error {
			if found[0] != nil && sameValue(texts[n], found[0], old.isNumber() && c.isNumber()) {
				converted[string(values[n])] = bytes.Clone(c.json(found[0]))
			}
			n++
			return nil
		})
		return err
	})
	if err != nil {
		return err
	}
	note := fmt.Sprintf("the column was %s, and is now %s, which does not hold the value on record as it is", was, c.typeName)
	for i, e := range p.edits {
		s := sighting{of: p.table}
		if s.before, s.after = e.rows(); !needs(s.before, s.after) {
			continue
		}
		for _, side := range []row{s.before, s.after} {
			j := slices.IndexFunc(side, func(m userjson.Member) bool { return m.Name == c.name })
			if j >= 0 && (refusal != nil || converted[string(side[j].Value)] == nil) {
				u.migrated.add(unforceable(s.at(c.name, note)))
				break
			} else if j >= 0 {
				side[j].Value = converted[string(side[j].Value)]
			}
		}
		p.edits[i].before, p.edits[i].after = s.before.json(), s.after.json()
	}
	return nil
}

func sameValue(a, b []byte, numbers bool) bool {
	if bytes.Equal(a, b) || !numbers {
		return bytes.Equal(a, b)
	}
	x, errX := decimal.NewFromString(string(a))
	y, errY := decimal.NewFromString(string(b))
	return errX == nil && errY == nil && x.Equal(y)
}

// defaultsQuery gives what the rows that were there got when a column was added: the value that PostgreSQL kept of it, or else a constant default.
const defaultsQuery = `SELECT attname, CASE WHEN atthasmissing THEN quote_literal((attmissingval::text::text[])[1]) ELSE pg_get_expr(adbin, adrelid) END
	FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef ON adrelid = attrelid AND adnum = attnum
	WHERE attrelid = $1::regclass AND attname = ANY ($2::text[]) AND (atthasmissing OR adbin::text LIKE '{CONST%')`

// addedDefaults returns those values, for the columns that came after a part's rows were inserted. Deleting such a row loses nothing.
func (u *undo) addedDefaults(p *part) (defaults row, err error) {
	if !u.altered {
		return nil, nil
	}
	i := slices.IndexFunc(p.edits, func(e edit) bool { return e.kind() == onInsert })
	if i < 0 {
		return nil, nil
	}
	added := slices.DeleteFunc(names(p.columns), func(name string) bool { return parseRow(p.edits[i].after).get(name) != nil })
	r, err := u.query(defaultsQuery, []byte(p.quoted), listOf(added))
	for _, found := range r.rows {
		if c, _ := p.column(string(found[0])); found[1] != nil {
			value, err := u.query(fmt.Sprintf("SELECT (%s)::%s", found[1], c.typeName))
			if err != nil {
				return nil, err
			}
			defaults = defaults.with(c.name, c.json(value.rows[0][0]))
		}
	}
	return defaults, err
}
