package rules

import (
	"slices"

	"example.com/amends/events"
)

// A step's UndoneBy is a row of its own. The step's row holds all its values, and storing
// each of those again took a tenth of a restore's CPU.
func claimKey(intent string, step int) string { return "z/" + stepKey(intent, step) }

// claim marks the step that an undo's step takes back, so that no other undo will.
// Until the undo ends, its lock on that intent keeps other undos away.
func (s *State) claim(in *Intent, n int, st *Step) {
	from, by := s.Intent(st.Undoes.Intent), &events.StepID{Intent: in.ID, Step: n}
	s.rows.Put(claimKey(from.ID, st.Undoes.Step), by)
	if origin := from.steps[st.Undoes.Step]; origin != nil {
		origin.UndoneBy = by
	}
	if !slices.Contains(from.UndoneBy, in.ID) {
		from.UndoneBy = append(from.UndoneBy, in.ID)
		s.rows.Put(IntentPrefix+from.ID, from)
	}
}
