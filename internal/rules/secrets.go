package rules

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/resource"
)

// Erase is EraseSession that also waits for the live intents of other sessions
// that have come by one of the session's secrets, through a record.
//
// Invariant: no live intent ever holds an erased value. It could not go on, and
// a copy that it had yet to report could no longer be recognised and sealed.
type Erase EraseSession

func (c Erase) decide(m *Machine, now events.Time) decision {
	if session := m.Session(c.Session); session != nil && session.Erased != 0 {
		return decision{}
	}
	d := EraseSession(c).decide(m, now)
	if d.rejected != nil {
		return d
	}
	if live := m.agenda.where(func(in *Intent) bool { return in.holdsLocks() && m.mayHold(in, c.Session) }); len(live) > 0 {
		return rejected(c.By, "erase", failure(CodeWrongState,
			"intent %s is %s and works on records that may hold this session's values; erase when it has ended", live[0].ID, live[0].State()))
	}
	return d
}

// mayHold reports whether an intent has stored a session's secret, or may be reading one.
func (s *State) mayHold(in *Intent, session string) bool {
	holds := func(payloads ...events.Payload) bool {
		return slices.ContainsFunc(payloads, func(p events.Payload) bool {
			return p.Seal != nil && slices.Contains(p.Seal.Sessions, session)
		})
	}
	for _, name := range in.Locks {
		// Less than a record's name covers a whole collection.
		if resource.Covers(catalog.Records, name) && (len(resource.Split(name)) < 3 || holds(s.Record(name, in.ID))) {
			return true
		}
	}
	for n := 1; n <= in.Steps; n++ {
		st := s.Step(in, n)
		for _, a := range append([]Action{st.Forward}, st.Inverses...) {
			if holds(a.Args, a.Before, a.Result, a.After) ||
				slices.ContainsFunc(a.Changes, func(c events.Change) bool { return holds(c.Before, c.After) }) {
				return true
			}
		}
	}
	return false
}
