package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"example.com/amends/events"
)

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
	turn, first := map[int]int{}, map[int][]byte{}
	alike := true
	_, err := tx.conn.query(tx.ctx, sql, params, func(values [][]byte) error {
		n, now := int(number(values[0]))-1, decodeRow(columns, values[2:])
		if group := n; len(p.key) == 0 {
			taken, again := turn[group]
			if later := len(columns) > len(in.match); later && !again {
				first[group] = now.json()
			} else if later {
				alike = alike && bytes.Equal(first[group], now.json())
			}
			if again && next[taken] == 0 {
				return nil
			} else if again {
				n = next[taken]
			}
			turn[group] = n
		}
		visit(at[n], now, string(values[1]))
		return nil
	})
	if err == nil && !alike {
		return &conflictError{[]events.Conflict{{Resource: p.prefix, Unforceable: true,
			Note: "rows that were equal now differ in a column that was added, and without a primary key the step's cannot be told from the others; keep this step"}}}
	}
	return err
}

// noneInRange reports whether the table has no row between the least and the greatest key of many deleted ones, which then need not be sent.
// Its scan of the index also marks their entries as dead, so that to insert them again takes less time. It needs a key that starts with an integer.
func (p *part) noneInRange(tx *tx) (bool, error) {
	if len(p.edits) <= namedRowsMax || len(p.key) == 0 || !p.key[0].isInteger() {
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
