package sim

import (
	"slices"
	"strings"

	"example.com/amends/events"
)

func (o *oracle) voted(e events.Event, in *intent, b *events.ApprovalVoted) {
	name := strings.ToLower(b.Voter.Name)
	if name == "ed" || in.session != nil && name == in.session.Requester || slices.Contains(in.voters, name) || b.PlanHash != in.asked.PlanHash || e.Time >= in.asked.Expires {
		o.fail("quorum", "%s took the vote of an outsider or its requester, a second one, a late one, or one for another plan", in.id)
	}
	in.voters = append(in.voters, name)
}

// hasQuorum reports whether a step that is about to be sent has two votes that count today, if it needs them.
func (o *oracle) hasQuorum(e events.Event, st *step) bool {
	if st.op.name != pairOp || st.cents <= pairCents {
		return true
	}
	strict := o.versions[1].Version
	counted := slices.DeleteFunc(slices.Clone(st.voters), func(name string) bool {
		return name == "bob" && (o.version == strict || st.in.session.Catalog == strict)
	})
	o.counts["sent with a quorum"]++
	return len(counted) >= 2 && e.Time < st.approved
}
