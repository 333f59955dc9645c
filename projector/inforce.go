package projector

import (
	"cmp"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// inForcePrefix begins the key of an inForce; a requester, or none for all of them, and a block follow.
const inForcePrefix = "L/"

// An inForce lists the intents that ended in one block and have a change in force. So `undo --last`
// does not pass over what is undone, which took 0.1 s behind 2,000 intents.
type inForce struct {
	// Where in the block they ended, sorted. An intent is there once until it is undone, and then once for each step that is redone.
	Ends []int `json:"e"`
}

func inForceKey(requester string) string { return inForcePrefix + requester + "\x00" }

// indexInForce follows an intent's commit, and the undos and redos of its steps.
func indexInForce(rows rules.Rows, s *rules.State, e events.Event) {
	switch b := e.Body.(type) {
	case *events.IntentCommitted:
		countInForce(rows, s.Intent(e.Intent), true)
	case *events.StepCompensated, *events.StepKept:
		ref, _ := rules.RefOf(e.Body)
		st := s.Step(s.Intent(e.Intent), ref.Step)
		if st.Undoes != nil && (st.Stands() || st.PartlyUnwound()) {
			countUndoStep(rows, s, st)
		}
	case *events.IntentResolved:
		// After a restore from a backup, this gives up steps that get no event of their own. A redo among them may
		// have applied. To count one twice only lists an intent for too long, and the reader checks each.
		in := s.Intent(e.Intent)
		for n := 1; b.As == rules.ResolveKeep && in.Undo != nil && n <= in.Steps && s.Err() == nil; n++ {
			if st := s.Step(in, n); st.Undoes != nil && st.Kept != nil && st.Depth%2 == 0 {
				countUndoStep(rows, s, st)
			}
		}
	}
}

// countUndoStep counts a step of an undo, or of a redo, for the intent at which its chain begins.
func countUndoStep(rows rules.Rows, s *rules.State, st *rules.Step) {
	first := *st.Undoes
	for depth := st.Depth; depth > 1 && s.Err() == nil; depth-- {
		if _, earlier := s.Find(first); earlier.Undoes != nil {
			first = *earlier.Undoes
		}
	}
	if root := s.Intent(first.Intent); root != nil && (st.Depth > 1 || len(root.UndoneBy) == 1) {
		countInForce(rows, root, st.Depth%2 == 0)
	}
}

// countInForce lists an intent once more, or once less.
func countInForce(rows rules.Rows, in *rules.Intent, more bool) {
	if in.Phase != rules.Committed || in.Undo != nil || in.Changed <= 0 {
		return
	}
	end := int(in.Last % blockEvents)
	for _, requester := range slices.Compact([]string{"", in.Requester}) {
		key := at(inForceKey(requester), in.Last/blockEvents)
		row, _ := rows.Get(key, func() any { return new(inForce) }).(*inForce)
		row = cmp.Or(row, &inForce{})
		switch i, listed := slices.BinarySearch(row.Ends, end); {
		case more:
			row.Ends = slices.Insert(row.Ends, i, end)
			rows.Put(key, row)
		case listed && len(row.Ends) == 1:
			rows.Put(key, nil)
		case listed:
			row.Ends = slices.Delete(row.Ends, i, i+1)
			rows.Put(key, row)
		}
	}
}

// InForce visits the committed intents that changed something, and that no undo has been through or that
// have a step redone, the latest end first. It leaves out undos. An empty agent or requester is any.
func (v *View) InForce(agent, requester string, visit func(*rules.Intent) bool) error {
	prefix, more := inForceKey(v.storedRequester(requester)), true
	var failed error
	err := each(v, prefix, after(prefix), true, func(key string, row *inForce) bool {
		var block uint64
		block, failed = positionOf(key)
		ends := slices.Compact(row.Ends)
		for i := len(ends) - 1; i >= 0 && more && failed == nil; i-- {
			end := block*blockEvents + uint64(ends[i])
			failed = v.search(endedPrefix, Filter{}, end, end+1, func(in *rules.Intent) bool {
				more = !is(agent, in.Agent) || !is(requester, in.Requester) || visit(in)
				return false
			})
		}
		return more && failed == nil
	})
	return cmp.Or(err, failed)
}
