package postgres

import (
	"fmt"
	"slices"
	"strings"
)

// levels returns the sets of triggers to switch off, each tried after the last: those that set timestamps, all that
// shape a row, all but constraint triggers, and all. Only those are switched off whose work the step's capture has, so an audit log still sees the undo if it can.
func (u *undo) levels() [][]trigger {
	levels := make([][]trigger, 4)
	for _, p := range u.parts {
		kinds := p.undoKinds()
		if u.force || p.mayNeedReplacing() { // a row may then go back in another way
			kinds = onInsert | onUpdate | onDelete
		}
		for _, g := range p.firing(kinds) {
			for level, off := range [...]bool{g.stamps && g.Type&p.undoKinds() != 0, g.stamps || g.Type&firesBefore != 0, g.stamps || !g.Constraint, true} {
				if off && p.off && p.switchable() && slices.Contains(p.known, g.Name) {
					levels[level] = append(levels[level], g)
				}
			}
		}
	}
	return slices.CompactFunc(levels, func(a, b []trigger) bool { return len(a) == len(b) })
}

// onlyConstraintsLeft reports whether the next level adds only constraint triggers. Those are switched off so that they write nothing twice, and never for refusing.
func onlyConstraintsLeft(levels [][]trigger) bool {
	return len(levels) == 2 && !slices.ContainsFunc(levels[1], func(g trigger) bool { return !g.Constraint && !slices.Contains(levels[0], g) })
}

// switchTriggers changes only this transaction's view of them. Its lock keeps the tables' other writers waiting until the end.
func (u *undo) switchTriggers(triggers []trigger, on bool) error {
	var sql strings.Builder
	for _, g := range triggers {
		state := "DISABLE"
		if on && g.Always {
			state = "ENABLE ALWAYS"
		} else if on {
			state = "ENABLE"
		}
		fmt.Fprintf(&sql, "ALTER TABLE ONLY %s %s TRIGGER %s;", g.Table, state, quote(g.Name))
	}
	if sql.Len() == 0 {
		return nil
	}
	return u.tx.run(sql.String())
}
