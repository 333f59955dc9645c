package postgres

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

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

// locate visits the row of each edit as it is now, in no fixed order. It skips those that are not there.
// Without a key, that is a row equal to the edit's after, and another for each edit.
func (p *part) locate(tx *tx, lock bool, visit func(i int, now row, place string)) error {
	if none, err := p.noneInRange(tx); none || err != nil {
		return err
	}
	var in *input
	var r row
	at := make([]int, 0, len(p.edits))
	for i, e := range p.edits {
		if len(p.key) == 0 && e.after == nil {
			continue
		}
		if r = p.appendKey(r[:0], e.after, e.before); len(p.key) == 0 {
			r = slices.Concat(parseRow(e.after), parseRow(e.before))
		}
		if in == nil && len(p.key) == 0 {
			in = newInput(p.columnsOf(r))
		} else if in == nil {
			in = newInput(p.key)
		}
		in.add(r, nil)
		at = append(at, i)
	}
	if in == nil || in.err != nil {
		return cmp.Or(in, &input{}).err
	}
	var params [][]byte
	columns := slices.DeleteFunc(slices.Clone(p.columns), func(c column) bool { return c.virtual })
	source, match := in.source(&params), in.matches()
	if len(p.key) == 0 { // by text, since a type may have no = operator, or one that takes 1.0 for 1.00
		source = fmt.Sprintf("(SELECT min(v.n) AS n, ROW(%s)::text AS whole FROM %s GROUP BY 2) v", spell("%[2]s", ", ", in.match, 0), source)
		match = fmt.Sprintf("ROW(%s)::text = v.whole", quotedList("t.", in.match))
	}
	sql := fmt.Sprintf("SELECT v.n, %s%s FROM %s JOIN %s t ON %s", placeOf("t"), alsoList("t.", columns), source, p.only, match)
	if lock {
		sql += " FOR UPDATE OF t"
	}
	// Equal rows of a table without a key come under the number of the first, and are given to each in turn.
	equal, next := map[string]int{}, make([]int, len(at))
	for n := len(at) - 1; n >= 0 && len(p.key) == 0; n-- {
		_, after := p.edits[at[n]].rows()
		whole := string(p.stored(after).only(names(in.match)).json())
		next[n], equal[whole] = equal[whole], n
	}
	turn := map[int]int{}
	_, err := tx.conn.query(tx.ctx, sql, params, func(values [][]byte) error {
		n := int(number(values[0])) - 1
		if first := n; len(p.key) == 0 {
			if taken, again := turn[first]; again && next[taken] == 0 {
				return nil
			} else if again {
				n = next[taken]
			}
			turn[first] = n
		}
		visit(at[n], decodeRow(columns, values[2:]), string(values[1]))
		return nil
	})
	return err
}

// noneInRange reports whether the table has no row between the least and the greatest key of many deleted ones, which then need not be sent.
// Its scan of the index also marks their entries as dead, so that to insert them again takes less time. It needs a key that starts with an integer.
func (p *part) noneInRange(tx *tx) (bool, error) {
	if len(p.edits) <= namedRowsMax || len(p.key) == 0 || !slices.Contains([]uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}, p.key[0].oid) {
		return false, nil
	}
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for i := range p.edits {
		n, ok := integer(valueIn(p.edits[i].before, p.key[0].name))
		if !ok || p.edits[i].after != nil {
			return false, nil
		}
		least, greatest = min(least, n), max(greatest, n)
	}
	r, err := tx.query(fmt.Sprintf("SELECT FROM %s t WHERE t.%s BETWEEN $1::int8 AND $2::int8 ORDER BY t.%[2]s LIMIT 1", p.only, p.key[0].quoted),
		fmt.Append(nil, least), fmt.Append(nil, greatest))
	return r.count == 0, err
}

func integer(value []byte) (n int64, ok bool) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil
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
		if how == replaced {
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
