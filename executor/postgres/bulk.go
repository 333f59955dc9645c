package postgres

import (
	"fmt"
	"slices"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target"
)

// An input is many rows as the parameters of one statement: a list of texts for each column. The statement calls it v, and its table t.
type input struct {
	match, values []column // those that find a row, and those that are written
	lists         []textList
	rows          int
	err           error
}

func newInput(match []column, values ...column) *input {
	return &input{match: match, values: values, lists: make([]textList, len(match)+len(values))}
}

func (in *input) add(match, values row) {
	for i := range in.lists {
		var text []byte
		var err error
		if i < len(in.match) {
			text, err = in.match[i].textIn(match)
		} else {
			text, err = in.values[i-len(in.match)].textIn(values)
		}
		if err != nil {
			in.err = err
			return
		}
		in.lists[i].add(text)
	}
	in.rows++
}

// source returns the input as an item of FROM, and appends its parameters. v.n counts its rows from 1.
func (in *input) source(params *[][]byte) string {
	var lists, aliases []string
	for i, list := range in.lists {
		*params = append(*params, list.text())
		lists, aliases = append(lists, fmt.Sprintf("$%d::text[]", len(*params))), append(aliases, fmt.Sprint("c", i))
	}
	return fmt.Sprintf("unnest(%s) WITH ORDINALITY v(%s, n)", strings.Join(lists, ", "), strings.Join(aliases, ", "))
}

// spell joins a format for some columns, of which %[1]s is the name and %[2]s the value.
func spell(format, separator string, columns []column, first int) string {
	terms := make([]string, len(columns))
	for i, c := range columns {
		terms[i] = fmt.Sprintf(format, c.quoted, c.inputAt(first+i))
	}
	return strings.Join(terms, separator)
}

func (c column) inputAt(i int) string { return fmt.Sprintf("v.c%d::%s", i, c.baseName) }

func (in *input) matches() string {
	terms := make([]string, len(in.match))
	for i, c := range in.match {
		terms[i] = c.equals("t.", c.inputAt(i))
	}
	return strings.Join(terms, " AND ")
}

func placeOf(alias string) string { return alias + ".tableoid || ' ' || " + alias + ".ctid" }

func alsoList(qualifier string, columns []column) string {
	if len(columns) == 0 {
		return ""
	}
	return ", " + quotedList(qualifier, columns)
}

var placeColumns = []column{
	{name: "tableoid", quoted: "tableoid", baseName: "oid", sqlType: &sqlType{}}, {name: "ctid", quoted: "ctid", baseName: "tid", sqlType: &sqlType{}},
}

// identity returns the columns that find a row which has been located.
func (t *table) identity() []column {
	if len(t.key) == 0 {
		return placeColumns
	}
	return t.key
}

// appendKey appends the key of a row, each column from the first of its sides that has it.
func (t *table) appendKey(key row, sides ...[]byte) row {
	for i := range t.key {
		m := userjson.Member{Name: t.key[i].name}
		for j := 0; j < len(sides) && m.Value == nil; j++ {
			m.Value = valueIn(sides[j], m.Name)
		}
		key = append(key, m)
	}
	return key
}

// identify returns their values, for the row before an edit.
func (t *table) identify(e edit) row {
	if len(t.key) > 0 {
		return t.appendKey(nil, e.before)
	}
	oid, tid, _ := strings.Cut(e.place(), " ")
	return row{{Name: "tableoid", Value: []byte(oid)}, {Name: "ctid", Value: userjson.String(tid)}}
}

func (t *table) columnsOf(r row) []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.generated || r.get(c.name) == nil })
}

// A way is how updates are sent. A later one is for when a unique index refuses an earlier.
type way int

const (
	together way = iota
	inOrder      // newest first
	replaced     // as a delete and an insert, so that rows can swap their values
)

// separateMax is the most updates that are kept in order by being statements of their own.
const separateMax = 200

// apply makes some writes in one statement. Foreign keys are checked at its end, so the order of the tables does not
// matter. Deletes come first and inserts last, as unique indexes need. It returns the writes as they were made.
func (tx *tx) apply(writes []*part, how way) (made []*part, err error) {
	if p := tx.loneInserts(writes); p != nil {
		return writes, tx.copyIn(p)
	}
	type write struct {
		sql string
		in  *input
		of  *table
	}
	var byKind [3][]write
	var params [][]byte
	hints := false
	for _, p := range writes {
		if how == replaced && p.mayNeedReplacing() {
			p = p.replacing()
		}
		made = append(made, p)
		deleted, updated, inserted := p.inputs(how)
		hints = hints || how == inOrder && len(updated) == 1 && updated[0].rows > 1
		for kind, inputs := range [...][]*input{deleted, updated, inserted} {
			for _, in := range inputs {
				if in.err != nil {
					return nil, in.err
				}
				w := write{in: in, of: p.table}
				switch source := in.source(&params); kind {
				case 0:
					w.sql = fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", p.only, source, in.matches())
				case 1:
					w.sql = fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s", p.only, spell("%[1]s = %[2]s", ", ", in.values, len(in.match)), source, in.matches())
				default:
					w.sql = fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", p.quoted, quotedList("", in.values), spell("%[2]s", ", ", in.values, 0), source)
				}
				byKind[kind] = append(byKind[kind], w)
			}
		}
	}
	all := slices.Concat(byKind[:]...)
	if len(all) == 0 {
		return made, nil
	}
	if hints { // so that the input leads the join
		err = tx.run("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")
	}
	sql := all[0].sql // alone it may be for a table with rules, which WITH does not take
	if len(all) > 1 {
		var parts, sums []string
		for i, w := range all {
			parts, sums = append(parts, fmt.Sprintf("amends_%d AS (%s RETURNING 1)", i, w.sql)), append(sums, fmt.Sprintf("(SELECT count(*) FROM amends_%d)", i))
		}
		sql = "WITH " + strings.Join(parts, ", ") + " SELECT unnest(ARRAY[" + strings.Join(sums, ", ") + "])"
	}
	var r result
	if err == nil {
		r, err = tx.query(sql, params...)
	}
	if err != nil {
		return nil, err
	}
	for i, w := range all {
		if len(all) == 1 && int(r.count) != w.in.rows || len(all) > 1 && int(number(r.rows[i][0])) != w.in.rows {
			return nil, w.of.missed()
		}
	}
	if hints {
		return made, tx.run("SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT; " + fireDeferred)
	}
	return made, tx.run(fireDeferred)
}

// missed says why a table took fewer rows than it was given.
func (t *table) missed() error {
	if t.rowSecurity {
		return target.Failf(codeForbidden, "row security or a trigger keeps this database role from writing a row of %s", t.label)
	}
	return t.didOtherwise()
}

// mayNeedReplacing reports whether a part's updates may be refused in any order: one sets an identity, or several may have taken each other's unique values.
func (p *part) mayNeedReplacing() bool {
	identities := names(slices.DeleteFunc(slices.Clone(p.columns), func(c column) bool { return !c.identity }))
	for i, unique := 0, 0; len(identities)+len(p.Unique) > 0 && i < len(p.edits); i++ {
		e := p.edits[i]
		if e.kind() != onUpdate {
			continue
		}
		changed := parseRow(e.after).differences(parseRow(e.before))
		among := func(columns []string) bool {
			return slices.ContainsFunc(changed, func(name string) bool { return slices.Contains(columns, name) })
		}
		if among(p.Unique) {
			unique++
		}
		if unique > 1 || among(identities) {
			return true
		}
	}
	return false
}

// replacing returns a part with each update as a delete and an insert.
func (p *part) replacing() *part {
	split := &part{table: p.table, known: p.known, off: p.off}
	for _, e := range p.edits {
		if e.kind() == onUpdate {
			_, after := e.rows()
			split.edits, e = append(split.edits, edit{before: e.before}.at(e.place())), edit{after: after.json()}
		}
		split.edits = append(split.edits, e)
	}
	return split
}

func (p *part) inputs(how way) (deleted, updated, inserted []*input) {
	var set row
	for _, e := range p.edits {
		if e.kind() != onUpdate {
			continue
		}
		for _, m := range parseRow(e.after) {
			if set.get(m.Name) == nil {
				set = append(set, m)
			}
		}
	}
	separate := how == inOrder && p.count().updated <= separateMax
	byWidth := map[int]*input{} // a row on record may lack a column that one which is replaced has
	for _, e := range p.edits {
		switch e.kind() {
		case onDelete:
			if deleted == nil {
				deleted = []*input{newInput(p.identity())}
			}
			deleted[0].add(p.identify(e), nil)
		case onUpdate:
			if updated == nil || separate {
				updated = append(updated, newInput(p.identity(), p.columnsOf(set)...))
			}
			after := parseRow(e.after)
			if len(after) < len(set) {
				_, after = e.rows()
			}
			updated[len(updated)-1].add(p.identify(e), after)
		default:
			after := parseRow(e.after)
			if byWidth[len(after)] == nil {
				byWidth[len(after)] = newInput(nil, p.columnsOf(after)...)
				inserted = append(inserted, byWidth[len(after)])
			}
			byWidth[len(after)].add(nil, after)
		}
	}
	return deleted, updated, inserted
}
