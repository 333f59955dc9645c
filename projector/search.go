package projector

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
)

// A Filter picks intents. Its zero value picks all, oldest first.
type Filter struct {
	Session, Agent, Requester, State string
	Op                               string      // * stands for any text
	Subject                          string      // from SubjectRef
	Since, Until                     events.Time // of the proposal; Until is not included
	From                             uint64      // the first position to look at; 0 for the start
	Stopped                          bool        // only those that were refused, or that a rule stopped half-way
	Newest                           bool        // go back from From, or from the end
}

// Intents visits the intents that match, in the order in which they were proposed.
func (v *View) Intents(f Filter, visit func(*rules.Intent) bool) error {
	lower, upper, err := v.bounds(f)
	if err != nil {
		return err
	}
	if f.State == "" || isFinal(f.State) {
		return v.search(proposedPrefix, f, lower, upper, visit)
	}
	live := v.Live()
	if f.Newest {
		slices.Reverse(live)
	}
	for _, in := range live {
		if in.Position >= lower && in.Position < upper && v.matches(f, in) && !visit(in) {
			break
		}
	}
	return nil
}

// A Proposal is an intent where it was proposed, or one of its steps where that was added.
type Proposal struct {
	Intent   *rules.Intent
	Step     int // 0 for the intent
	Position uint64
}

// ProposalsOf returns an intent's, oldest first.
func ProposalsOf(s *rules.State, in *rules.Intent) []Proposal {
	all := []Proposal{{in, 0, in.Position}}
	for n := 1; in.Opened() && n <= in.Steps; n++ {
		all = append(all, Proposal{in, n, s.Step(in, n).Position})
	}
	return all
}

// Proposals visits those of the intents that match, oldest first, so that a new one always comes last.
// The filter's times and position are those of the proposal. Its Op only narrows the search.
func (v *View) Proposals(f Filter, visit func(Proposal) bool) error {
	lower, upper, err := v.bounds(f)
	if err != nil {
		return err
	}
	anyOp := f
	anyOp.Op = ""
	if f.State == "" || isFinal(f.State) {
		var in *rules.Intent
		return v.marks(proposedPrefix, f, lower, upper, func(key string, m *mark) bool {
			if in == nil || in.ID != m.Intent {
				in = v.Intent(m.Intent)
			}
			position, _ := positionOf(key) // the key is within the range that at made
			return in == nil || !v.matches(anyOp, in) || visit(Proposal{in, m.Step, position})
		})
	}
	var live []Proposal
	for _, in := range v.Live() {
		if in.Last >= lower && v.matches(anyOp, in) {
			live = append(live, ProposalsOf(v.State, in)...)
		}
	}
	slices.SortFunc(live, func(a, b Proposal) int { return cmp.Compare(a.Position, b.Position) })
	for _, p := range live {
		if p.Position >= lower && p.Position < upper && !visit(p) {
			break
		}
	}
	return nil
}

// Standing visits the committed and partial intents that match and ended after
// a position, the latest end first. Locks make that the reverse of the order of
// their writes. Of the filter it uses session, agent, requester, subject and times.
func (v *View) Standing(f Filter, position uint64, visit func(*rules.Intent) bool) error {
	owners := Filter{Session: f.Session, Agent: f.Agent, Requester: f.Requester, Newest: true}
	chosen := func(in *rules.Intent) bool { return in.Last > position && f.Includes(in.ProposedAt) }
	if f.Subject == "" {
		lower, _, err := v.bounds(Filter{Since: f.Since}) // none ends before it is proposed
		return cmp.Or(err, v.search(endedPrefix, owners, max(lower, position+1), math.MaxInt64, func(in *rules.Intent) bool { return !chosen(in) || visit(in) }))
	}
	type ended struct {
		id   string
		last uint64
	}
	var all []ended // a subject's labels are where its intents began
	owners.Subject, owners.Since, owners.Until = f.Subject, f.Since, f.Until
	err := v.Intents(owners, func(in *rules.Intent) bool {
		if (in.Phase == rules.Committed || in.Phase == rules.Partial) && chosen(in) {
			all = append(all, ended{in.ID, in.Last})
		}
		return true
	})
	slices.SortFunc(all, func(a, b ended) int { return cmp.Compare(b.last, a.last) })
	for i := 0; i < len(all) && err == nil && visit(v.Intent(all[i].id)); {
		i++
	}
	return err
}

// Includes reports whether a time is within the filter's.
func (f Filter) Includes(t events.Time) bool { return t >= f.Since && (f.Until == 0 || t < f.Until) }

func isFinal(state string) bool {
	return slices.Contains([]rules.Phase{rules.Committed, rules.Refused, rules.Aborted, rules.Compensated, rules.Partial}, rules.Phase(state))
}

func (v *View) bounds(f Filter) (lower, upper uint64, err error) {
	lower, upper = 0, math.MaxInt64
	if f.Newest && f.From != 0 {
		upper = f.From + 1
	} else {
		lower = f.From
	}
	// Time does not go back within an epoch, and only with the machine's clock between two.
	firstAt := func(t events.Time) uint64 {
		return uint64(sort.Search(int(v.Position())+1, func(position int) bool {
			found := t
			err = cmp.Or(err, each(v, at(proposedPrefix, uint64(position)), after(proposedPrefix), false, func(_ string, m *mark) bool {
				found = m.Time
				return false
			}))
			return found >= t
		}))
	}
	if f.Since != 0 {
		lower = max(lower, firstAt(f.Since))
	}
	if f.Until != 0 {
		upper = min(upper, firstAt(f.Until))
	}
	return lower, upper, err
}

// search visits the matching intents whose marks lie in a range of positions.
func (v *View) search(prefix string, f Filter, lower, upper uint64, visit func(*rules.Intent) bool) error {
	return v.marks(prefix, f, lower, upper, func(_ string, m *mark) bool {
		if m.Step != 0 {
			return true
		}
		in := v.Intent(m.Intent)
		return in == nil || !v.matches(f, in) || visit(in)
	})
}

// marks visits those in a range of positions that the filter's labels do not rule out.
func (v *View) marks(prefix string, f Filter, lower, upper uint64, visit func(key string, m *mark) bool) error {
	more := true
	span := func(lower, upper uint64) error {
		return each(v, at(prefix, lower), at(prefix, upper), f.Newest, func(key string, m *mark) bool {
			more = !is(f.Session, m.Session) || !is(f.Requester, m.Requester) || visit(key, m)
			return more
		})
	}
	labels := v.labels(f)
	if len(labels) == 0 {
		return span(lower, upper)
	}
	return v.blocks(labels[0], lower, upper, f.Newest, func(block uint64) (bool, error) {
		for _, l := range labels[1:] {
			if has, err := v.hasLabel(l, block); !has {
				return true, err
			}
		}
		err := span(max(lower, block*blockEvents), min(upper, (block+1)*blockEvents))
		return more, err
	})
}

func is(want, got string) bool { return want == "" || want == got }

func (v *View) matches(f Filter, in *rules.Intent) bool {
	if !is(f.Session, in.Session) || !is(f.Agent, in.Agent) || !is(f.Requester, in.Requester) || !is(f.State, in.State()) ||
		f.Subject != "" && !v.Concerns(in.ID, f.Subject) || f.Stopped && in.Refusal == nil && len(in.Stops)+in.Refused == 0 {
		return false
	}
	for n := 1; f.Op != "" && n <= in.Steps; n++ {
		if slices.ContainsFunc(v.Step(in, n).Calls(), func(a rules.CallState) bool { return catalog.Patterns{f.Op}.Match(a.Op) }) {
			return true
		}
	}
	return f.Op == ""
}

// positionOf reverses at.
func positionOf(key string) (uint64, error) {
	position, err := strconv.ParseUint(key[max(len(key)-16, 0):], 16, 64)
	return position, unreadable(err)
}
