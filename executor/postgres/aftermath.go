package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"example.com/amends/events"
)

// An aftermath is what the tables' own code made of an undo's writes.
type aftermath struct {
	overridden []string // the columns that triggers set to something else
	inexact    bool     // some of those are not ignored
	lost       []string // those that are more than bookkeeping
	lostIn     string
	others     []string // the tables in which other rows were written
	reached    []string // those, ignored or not, in which other rows were changed or deleted
	uncounted  bool     // that cannot be told
	objections conflictList
}

func (u *undo) object(why string) {
	u.objections.add(events.Conflict{Resource: u.parts[0].subject(),
		Note: why + "; keep this step, or force the undo and see to those rows by hand. Name a mere log in the target's ignore, as TABLE.*"})
}

// setsOffMore reports whether writing a part's rows may write more.
func (p *part) setsOffMore() bool { return p.Cascades || p.runsCode(onInsert|onUpdate|onDelete) }

// watched makes writes, and returns the tables in which other rows were written. seen is false if that cannot be told.
func (u *undo) watched(writes []*part, how way) (others []string, seen bool, err error) {
	if !slices.ContainsFunc(writes, (*part).setsOffMore) {
		_, err = u.apply(writes, how)
		return nil, true, err
	}
	counted, err := u.counts()
	if err == nil {
		writes, err = u.apply(writes, how)
	}
	if err == nil {
		counted, err = u.countsSince(counted)
	}
	if u.reached = counted.changedBeside(writes); err == nil && how == replaced && (counted == nil || len(u.reached) > 0) {
		err = u.refuseReplacing()
	}
	if err == nil {
		others, err = u.writtenBeside(counted, writes, u.last)
	}
	return others, counted != nil, err
}

// refuseReplacing is for deletes that only stand for updates, and reach other rows. Neither force nor ignore means to lose those.
func (u *undo) refuseReplacing() error {
	c := events.Conflict{Resource: u.parts[0].subject(), Unforceable: true, Note: "its rows can only go back by being deleted and inserted again, which may change rows of " +
		cmp.Or(listed(u.reached), "other tables") + "; keep this step, or put the rows back by hand"}
	if u.objections.add(c); u.last {
		return &conflictError{[]events.Conflict{c}}
	}
	return nil
}

const lostAdvice = "a trigger keeps this column from going back, so nothing was written; " +
	"keep this step, or force the undo and set the column by hand. Name a mere counter in the target's ignore"

// readBack returns the edits that some writes came to, and notes where a trigger overrode them. step holds the edits that they take back.
func (u *undo) readBack(step, writes *part, last bool) (*part, error) {
	// The code of one table may write the rows of another.
	if !slices.ContainsFunc(u.writes, (*part).setsOffMore) && !writes.rowSecurity && !u.altered && !slices.ContainsFunc(writes.columns, func(c column) bool { return c.generated }) {
		return writes, nil
	}
	final, err := u.reread(writes)
	if err == nil && last {
		final, err = u.mend(writes, final)
	}
	if err != nil {
		return nil, err
	}
	made := &part{table: writes.table, known: writes.known, off: writes.off}
	for i, e := range writes.edits {
		found, meant := e.rows()
		s := sighting{of: writes.table, before: meant, after: found, now: parseRow(final[i].after)}
		if (meant == nil) != (s.now == nil) {
			return nil, writes.missed()
		}
		for _, name := range writes.stored(meant).differences(s.now) {
			c, _ := writes.column(name)
			written, ignored := parseRow(e.after).get(name) != nil, u.ignores(writes.label, name)
			if len(step.edits) == 1 && !written && bytes.Equal(parseRow(step.edits[0].before).get(name), s.now.get(name)) {
				continue // the trigger has put it back itself
			}
			if u.inexact = u.inexact || !ignored; !slices.Contains(u.overridden, name) {
				u.overridden = append(u.overridden, name)
			}
			// The database may keep its bookkeeping, unless an update set that itself.
			if !c.isTime() && !ignored || written && slices.Contains(e.fields(), name) {
				if step.moved && !last && !written && !u.derived {
					u.derived = true
					u.migrated.add(s.at(name, "a trigger derives this column from the step's and from one that changed later; keep this step, or force the undo and set the column by hand"))
				}
				if u.objections.add(s.at(name, lostAdvice)); !slices.Contains(u.lost, name) {
					u.lost, u.lostIn = append(u.lost, name), writes.label
				}
			}
		}
		if made.add(found, s.now, func(name string) bool { return slices.Contains(e.fields(), name) }); len(made.edits) > 0 && s.now != nil {
			made.edits[len(made.edits)-1] = made.edits[len(made.edits)-1].at(final[i].place())
		}
	}
	return made, nil
}

// reread returns the rows of some writes as they are now, each as an edit's after.
func (u *undo) reread(writes *part) ([]edit, error) {
	final, own := make([]edit, len(writes.edits)), map[string]bool{}
	err := writes.locate(u.tx, false, func(i int, now row, place string) {
		if final[i] = (edit{after: now.json()}).at(place); writes.edits[i].after != nil {
			own[place] = true
		}
	})
	for i, e := range writes.edits {
		if e.after == nil && own[final[i].place()] { // another has an equal key
			final[i] = edit{}
		}
	}
	return final, err
}

// mend updates what a trigger that cannot be switched off sets only on insert, such as created_at, if that does no harm.
func (u *undo) mend(writes *part, final []edit) ([]edit, error) {
	wrong := func(final []edit, i int) []string {
		return slices.DeleteFunc(writes.stored(parseRow(writes.edits[i].after)).differences(parseRow(final[i].after)), func(name string) bool { return u.isBookkeeping(writes.table, name) })
	}
	updates := &part{table: writes.table}
	for i, e := range writes.edits {
		if e.kind() == onInsert && final[i].after != nil && len(writes.key) > 0 && len(wrong(final, i)) > 0 {
			updates.edits = append(updates.edits, edit{before: final[i].after, after: parseRow(e.after).only(wrong(final, i)).json()})
		}
	}
	if updates.edits == nil {
		return final, nil
	}
	_, err := u.atomically(func() (bool, error) {
		others, _, err := u.watched([]*part{updates}, together)
		if err != nil || len(others) > 0 {
			return false, err
		}
		mended, err := u.reread(writes)
		for i := range mended {
			if was := wrong(final, i); slices.ContainsFunc(wrong(mended, i), func(name string) bool { return !slices.Contains(was, name) }) {
				return false, err
			}
		}
		if err == nil {
			final = mended
		}
		return true, err
	})
	return final, err
}

// replay tries the step again where a table has code that the step's own checks did not see, as for one of an earlier release.
// If that writes other rows, so may the step have, and they would be left.
func (u *undo) replay() error {
	unseen := func(p *part) bool {
		return p.Rules && p.known == nil || slices.ContainsFunc(p.Triggers, func(g trigger) bool {
			return !slices.Contains(p.known, g.Name) && slices.ContainsFunc(p.edits, func(e edit) bool { return g.Type&edit{before: e.after, after: e.before}.kind() != 0 })
		})
	}
	i := slices.IndexFunc(u.writes, unseen)
	if i < 0 {
		return nil
	}
	var redo []*part
	for _, p := range u.writes {
		again := &part{table: p.table}
		for _, e := range slices.Backward(p.edits) {
			found, now := e.rows()
			if found != nil && now != nil {
				found = p.stored(found.only(e.fields()))
			}
			again.edits = append(again.edits, edit{before: now.json(), after: found.json()}.at(e.place()))
		}
		redo = append(redo, again)
	}
	var others []string
	refusal, err := u.try(func() (err error) {
		others, _, err = u.watched(redo, together)
		return err
	})
	if len(others) > 0 {
		u.object(writesOthers("the step", others))
	} else if refusal != nil {
		u.object(fmt.Sprintf("the step may have written other rows through a trigger, rule or function of %s, and the database refuses the trial that would show it%s",
			u.writes[i].label, causeOf(refusal)))
	}
	return err
}
