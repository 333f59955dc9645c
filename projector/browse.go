package projector

import (
	"strings"

	"example.com/amends/internal/core/rules"
)

// Browse visits the intents that match, newest first, from f.From back, or from
// the end if that is 0. So that its cost does not grow with the ledger, it gives
// up after searching blocksMax blocks, and returns the From with which to go on.
// That is 0 if it reached the start, or if visit said no.
func (v *View) Browse(f Filter, blocksMax int, visit func(*rules.Intent) bool) (from uint64, err error) {
	f.Newest = true
	labels := v.labels(f)
	if len(labels) == 0 || f.State != "" && !isFinal(f.State) {
		return 0, v.Intents(f, visit)
	}
	lower, upper, err := v.bounds(f)
	if err != nil || upper <= lower {
		return 0, err
	}
	more := true
	err = v.blocks(labels[0], lower, upper, true, func(block uint64) (bool, error) {
		end := min(upper, (block+1)*blockEvents)
		if blocksMax--; blocksMax < 0 {
			from = end - 1
			return false, nil
		}
		err := v.search(proposedPrefix, f, max(lower, block*blockEvents), end, func(in *rules.Intent) bool {
			more = visit(in)
			return more
		})
		return more, err
	})
	return from, err
}

// NewestSessions visits the sessions whose ids come before one, or all for "".
// An id begins with the time at which it was made, so the newest come first.
func (v *View) NewestSessions(before string, visit func(*rules.Session) bool) error {
	upper := after(rules.SessionPrefix)
	if before != "" {
		upper = rules.SessionPrefix + before
	}
	return each(v, rules.SessionPrefix, upper, true, func(_ string, s *rules.Session) bool { return visit(s) })
}

// NewestIDs visits the ids of the rows of one kind, such as rules.IntentPrefix,
// that begin with start. Ids sort by time, so the newest come first. It decodes no row.
func (v *View) NewestIDs(kind, start string, visit func(id string) bool) error {
	return v.rows.scan(kind+start, after(kind+start), true, func(key string, _ []byte) (bool, error) {
		return visit(strings.TrimPrefix(key, kind)), nil
	})
}
