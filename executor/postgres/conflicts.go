package postgres

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target"
)

// A sighting is a row as a step found it, as it left it, and as it is now.
type sighting struct {
	of                 *table
	before, after, now row
}

func (s sighting) name() string { return s.of.resource(slices.Concat(s.after, s.before, s.now)) }

func (s sighting) veiled() sighting {
	return sighting{s.of, s.of.veil(s.before), s.of.veil(s.after), s.of.veil(s.now)}
}

func (s sighting) whole(note string) events.Conflict {
	name, s := s.name(), s.veiled()
	return events.Conflict{Resource: name, Note: note, Before: events.Inline(s.before.json()), After: events.Inline(s.after.json()), Now: events.Inline(s.now.json())}
}

func (s sighting) at(column, note string) events.Conflict {
	name, s := s.name(), s.veiled()
	return events.Conflict{
		Resource: name, Field: userjson.Child("", column), Note: note,
		Before: events.Inline(s.before.get(column)), After: events.Inline(s.after.get(column)), Now: events.Inline(bytes.Clone(s.now.get(column))),
	}
}

// subject names a part's one row, or else its table.
func (p *part) subject() string {
	if len(p.edits) != 1 {
		return p.prefix
	}
	before, after := p.edits[0].rows()
	return p.resource(slices.Concat(after, before))
}

// A conflictList keeps the first conflicts, and the first that cannot be forced.
type conflictList []events.Conflict

func (l *conflictList) add(c events.Conflict) {
	if len(*l) < conflictsMax {
		*l = append(*l, c)
	} else if c.Unforceable && !l.bars() {
		(*l)[conflictsMax-1] = c
	}
}

func (l conflictList) bars() bool {
	return slices.ContainsFunc(l, func(c events.Conflict) bool { return c.Unforceable })
}

func unforceable(c events.Conflict) events.Conflict {
	c.Unforceable = true
	return c
}

// unrecorded is the conflict of a write that a person called applied, and that Amends never asked the
// database to commit, or did under an earlier release. One that is known to have changed nothing has no inverse.
func unrecorded(e target.Effect) events.Conflict {
	name := e.Capability.Target.Name
	if len(e.Resources) > 0 {
		name = e.Resources[0]
	}
	return events.Conflict{Resource: name, Unforceable: true, Before: events.Inline(rowIn(e.Before).json()),
		Note: "a person said that this write was made, and what it changed is not on record; put the rows back by hand"}
}

// compare reads the rows, and works out the writes that take the step back, over any conflicts.
// With lock, it also switches off the attempt's triggers, so that it takes all of one table's locks before the next.
func (u *undo) compare(lock bool) error {
	u.conflicts, u.writes, u.absent = slices.Clone(u.migrated), nil, nil
	for _, p := range u.parts {
		w, absent := &part{table: p.table, known: p.known, off: p.off, edits: make([]edit, len(p.edits))}, &part{table: p.table}
		defaults, err := u.addedDefaults(p)
		if err != nil {
			return err
		}
		if u.locking = p; lock {
			if err := u.switchTriggers(slices.DeleteFunc(slices.Clone(u.off), func(g trigger) bool { return !slices.Contains(p.Triggers, g) }), false); err != nil {
				return err
			}
		}
		seen := make([]bool, len(p.edits))
		taken := map[int]edit{} // the keys of deleted rows that are in use
		err = p.locate(u.tx, lock, func(i int, now row, place string) {
			if p.edits[i].after == nil {
				taken[i] = edit{after: now.json()}.at(place)
				return
			}
			seen[i], w.edits[i] = true, u.reverse(p, p.edits[i], now, defaults).at(place)
		})
		if err != nil {
			return err
		}
		going := map[string]bool{} // such a row may be the step's own, whose key is equal but spelt otherwise
		for i := 0; len(taken) > 0 && i < len(w.edits); i++ {
			going[w.edits[i].place()] = true
		}
		for _, i := range slices.Sorted(maps.Keys(taken)) {
			if !going[taken[i].place()] {
				seen[i], w.edits[i] = true, u.reverse(p, p.edits[i], parseRow(taken[i].after), nil).at(taken[i].place())
			}
		}
		u.locking = nil
		for i, e := range p.edits {
			if !seen[i] {
				if w.edits[i] = u.reverse(p, e, nil, nil); e.kind() == onInsert && p.rowSecurity {
					absent.edits = append(absent.edits, e)
				}
			}
		}
		// Where their order cannot matter, rows keep it. Their pages are then the step's, and are stored once.
		if p.count().updated > 0 || p.runsCode(onInsert|onUpdate|onDelete) {
			slices.Reverse(w.edits)
		}
		w.edits = slices.DeleteFunc(w.edits, func(e edit) bool { return e.before == nil && e.after == nil })
		if u.writes = append(u.writes, w); absent.edits != nil {
			u.absent = append(u.absent, absent)
		}
	}
	return nil
}

// reverse returns the write that takes an edit back, and notes what that overwrites. defaults are those of the columns that came later.
func (u *undo) reverse(p *part, e edit, now, defaults row) (w edit) {
	if e.before == nil && now != nil && bytes.Equal(now.json(), e.after) {
		return edit{before: e.after}
	}
	if e.after == nil && now == nil && !u.lacksValue(p, e.before) {
		return edit{after: e.before}
	}
	s := sighting{of: p.table, now: now}
	s.before, s.after = e.rows()
	if (s.after == nil) != (now == nil) {
		c := s.whole("")
		if now == nil && p.rowSecurity {
			c.Note = "the row was deleted, or row security now hides it from this database role"
		} else if len(p.key) == 0 {
			c.Note, c.Unforceable = "a row that the step left was changed or deleted, and without a primary key it cannot be found", true
		}
		u.conflicts.add(c)
	}
	var values row
	switch {
	case s.before == nil:
		for _, m := range p.stored(now) {
			if left := s.after.get(m.Name); u.isBookkeeping(p.table, m.Name) || bytes.Equal(left, m.Value) {
				continue
			} else if left != nil {
				u.conflicts.add(s.at(m.Name, ""))
			} else if string(m.Value) != "null" && !bytes.Equal(m.Value, defaults.get(m.Name)) {
				u.conflicts.add(s.at(m.Name, "the column was added later, and has a value; keep this step, or force the undo"))
			}
		}
		return edit{before: now.json()}
	case now == nil:
		values, w.after = s.before, e.before
	default:
		for _, m := range s.before {
			left, present := s.after.get(m.Name), now.get(m.Name)
			moved := s.after != nil && !bytes.Equal(left, present)
			p.moved = p.moved || moved && !u.isBookkeeping(p.table, m.Name)
			if c, _ := p.column(m.Name); c.generated || bytes.Equal(left, m.Value) {
				continue
			}
			// What a trigger set along with the step goes back too, unless it has moved on since.
			owned := s.after == nil || slices.Contains(e.fields(), m.Name)
			if owned && moved {
				u.conflicts.add(s.at(m.Name, ""))
			}
			if (owned || !moved && !u.ignores(p.label, m.Name)) && !bytes.Equal(present, m.Value) {
				values = append(values, m)
			}
		}
		if values == nil {
			return edit{}
		}
		if w = (edit{before: now.json(), after: values.json(), detail: e.detail}); s.after == nil {
			w = w.owning(values.names())
		}
	}
	for _, m := range values {
		if string(m.Value) == "null" {
			if c, _ := p.column(m.Name); c.notNull && !c.generated {
				u.conflicts.add(unforceable(s.at(m.Name, "the column no longer takes NULL")))
			}
		}
	}
	return w
}

// lacksValue reports whether a row has a NULL in a column that takes none.
func (u *undo) lacksValue(p *part, object []byte) bool {
	if !bytes.Contains(object, []byte("null")) {
		return false
	}
	u.scratch = u.scratch.reparse(object)
	return slices.ContainsFunc(p.columns, func(c column) bool { return c.notNull && string(u.scratch.get(c.name)) == "null" })
}

// conflicts compares the rows with how a call left them, or with found, with how it found them. It only reads.
func (db *database) conflicts(ctx context.Context, e target.Effect, found bool) (conflicts []events.Conflict, err error) {
	err = db.look(ctx, func(tx *tx) error {
		u, err := tx.load(e)
		if err != nil {
			return err
		}
		if conflicts = u.migrated; u.migrated.bars() {
			return nil
		}
		for _, p := range u.parts {
			for i := 0; found && i < len(p.edits); i++ {
				before, after := p.edits[i].rows()
				p.edits[i].before, p.edits[i].after = after.json(), before.json()
			}
		}
		var dependents []events.Conflict
		if err = u.compare(false); err == nil && !found {
			dependents, _, err = tx.dependents(u.writes)
		} else if refusal, ok := errors.AsType[*conflictError](err); ok {
			dependents, err = refusal.conflicts, nil
		}
		for i, c := range u.conflicts {
			if found {
				u.conflicts[i].Before, u.conflicts[i].After = c.After, c.Before
			}
		}
		conflicts = append(u.conflicts, dependents...)
		return err
	})
	return conflicts, err
}
