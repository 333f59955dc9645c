package projector

import (
	"cmp"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

const outcomesPrefix = "O/" // number of the period since 1970 → Outcomes

// OutcomesGrain is the period in which the ends of intents are counted together.
const OutcomesGrain = 5 * time.Minute

// Outcomes counts intents by how they ended.
type Outcomes struct {
	Committed   int `json:"c,omitempty"`
	Refused     int `json:"r,omitempty"`
	Aborted     int `json:"a,omitempty"`
	Compensated int `json:"u,omitempty"`
	Partial     int `json:"p,omitempty"`

	Earliest events.Time `json:"e,omitempty"` // when the first of them was proposed
}

func outcomesKey(t events.Time) string {
	return at(outcomesPrefix, uint64(max(t, 0))/uint64(OutcomesGrain))
}

// countOutcome counts an intent that has just ended.
func countOutcome(rows rules.Rows, in *rules.Intent) {
	key := outcomesKey(in.EndedAt)
	counts, ok := rows.Get(key, func() any { return new(Outcomes) }).(*Outcomes)
	if !ok {
		counts = new(Outcomes)
	}
	counts.Earliest = min(cmp.Or(counts.Earliest, in.ProposedAt), in.ProposedAt)
	switch in.Phase {
	case rules.Committed:
		counts.Committed++
	case rules.Refused:
		counts.Refused++
	case rules.Aborted:
		counts.Aborted++
	case rules.Compensated:
		counts.Compensated++
	case rules.Partial:
		counts.Partial++
	}
	rows.Put(key, counts)
}

// Outcomes counts the intents that ended from since up to but not including
// until. Both are rounded down to the grain, and it reads one row for each grain between.
func (v *View) Outcomes(since, until events.Time) (sum Outcomes, err error) {
	err = each(v, outcomesKey(since), outcomesKey(until), false, func(_ string, o *Outcomes) bool {
		sum.Committed += o.Committed
		sum.Refused += o.Refused
		sum.Aborted += o.Aborted
		sum.Compensated += o.Compensated
		sum.Partial += o.Partial
		sum.Earliest = min(cmp.Or(sum.Earliest, o.Earliest), o.Earliest)
		return true
	})
	return sum, err
}
