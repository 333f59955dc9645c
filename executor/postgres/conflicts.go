package postgres

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/target"
	"example.com/amends/internal/userjson"
)

// A change is a target.Change with its rows parsed.
type change struct {
	target.Change
	before, after row
}

func parseChange(c target.Change) change { return change{c, parseRow(c.Before), parseRow(c.After)} }

// owns reports whether the call itself wrote a column. An insert and a delete write them all.
func (c change) owns(name string) bool {
	return len(c.Fields) == 0 || slices.Contains(c.Fields, userjson.Child("", name))
}

func (c change) whole(now row, note string) []events.Conflict {
	return []events.Conflict{{
		Resource: c.Resource, Note: note, Before: events.Inline(c.Before), After: events.Inline(c.After), Now: events.Inline(now.json()),
	}}
}

func (c change) at(columns []string, now row, note string) (conflicts []events.Conflict) {
	for _, name := range columns {
		conflicts = append(conflicts, events.Conflict{
			Resource: c.Resource, Field: userjson.Child("", name), Note: note,
			Before: events.Inline(c.before.get(name)), After: events.Inline(c.after.get(name)), Now: events.Inline(now.get(name)),
		})
	}
	return conflicts
}

func between(earlier, later target.Change) []events.Conflict {
	e, l := parseChange(earlier), parseChange(later)
	if (e.after == nil) != (l.before == nil) {
		return e.whole(l.before, "")
	}
	// What a trigger set during the later call, it will also have set during any undo in between.
	triggered := slices.DeleteFunc(l.before.differences(l.after), l.owns)
	return e.at(slices.DeleteFunc(e.after.differences(l.before), func(name string) bool {
		return !e.owns(name) || slices.Contains(triggered, name)
	}), l.before, "")
}

// A reversal is a change, with its row as it is now.
type reversal struct {
	*tx
	change
	table *table
	now   row
}

func (tx *tx) reversal(c target.Change, lock bool) (v *reversal, err error) {
	v = &reversal{tx: tx, change: parseChange(c)}
	if v.table, err = tx.tableOf(c.Resource, lock); err == nil {
		v.now, err = tx.fetch(v.table, slices.Concat(v.after, v.before), lock)
	}
	return v, err
}

// stored leaves out generated columns, which follow from the rest.
func (v *reversal) stored(r row) row {
	return slices.DeleteFunc(slices.Clone(r), func(m userjson.Member) bool {
		c, _ := v.table.column(m.Name)
		return c.generated
	})
}

// differing names the columns in which the row is not as wanted, nor holds a stand-in for it.
func (v *reversal) differing(wanted row) ([]string, error) {
	var columns []string
	for _, name := range v.stored(wanted).differences(v.now) {
		r, err := v.query(`SELECT FROM `+steps+` WHERE key = $1`, v.standIn(name, wanted))
		if err != nil {
			return nil, err
		}
		if r.count == 0 {
			columns = append(columns, name)
		}
	}
	return columns, nil
}

// standIn is the key under which a restore notes that it wrote a value back and
// a trigger put the present one in its place, as with updated_at. Without that
// note, undoing an update would look like an outside change to the insert before it.
func (v *reversal) standIn(column string, wanted row) []byte {
	return fmt.Appendf(nil, "stand-in-%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", v.Resource, column, wanted.get(column), v.now.get(column))))
}

// against compares the columns that the call wrote with how it found or left them.
func (v *reversal) against(wanted row) ([]events.Conflict, error) {
	if (wanted == nil) != (v.now == nil) {
		return v.whole(v.now, ""), nil
	}
	columns, err := v.differing(slices.DeleteFunc(slices.Clone(wanted), func(m userjson.Member) bool { return !v.owns(m.Name) }))
	return v.at(columns, v.now, ""), err
}

// changedSince returns what a restore would overwrite, or could not bring back.
func (v *reversal) changedSince() ([]events.Conflict, error) {
	conflicts, err := v.against(v.after)
	if v.before == nil {
		added := slices.DeleteFunc(v.stored(v.now).names(), func(name string) bool {
			return v.after.get(name) != nil || string(v.now.get(name)) == "null"
		})
		conflicts = append(conflicts, v.at(added, v.now, "the column was added later, and has a value; keep this step, or force the undo")...)
	}
	if v.after == nil {
		dropped := slices.DeleteFunc(v.before.names(), func(name string) bool { return slices.Contains(names(v.table.columns), name) })
		conflicts = append(conflicts, v.at(dropped, nil, "the table no longer has this column; keep this step, or force the undo to do without it")...)
	}
	return conflicts, err
}

func (tx *tx) conflicts(c target.Change) ([]events.Conflict, error) {
	v, err := tx.reversal(c, false)
	if err != nil {
		return nil, err
	}
	conflicts, err := v.changedSince()
	if err != nil || v.before != nil || v.now == nil {
		return conflicts, err
	}
	dependents, err := tx.dependents(v.table, v.now)
	return append(conflicts, dependents...), err
}

func (tx *tx) restored(c target.Change) ([]events.Conflict, error) {
	v, err := tx.reversal(c, false)
	if err != nil {
		return nil, err
	}
	return v.against(v.before.only(names(v.table.columns)))
}
