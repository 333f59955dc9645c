package rules

import (
	"cmp"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
)

// Whatever a rule can know before an intent's first effect, it judges then: in a
// dry run, before a person is asked, and once more under the intent's locks.

// An earlyStep is one whose prior state no earlier step of its intent changes, or for which the policy has reads.
// One that is named by its prior state may prove to be of the first kind once it has been read.
type earlyStep struct {
	n           int
	afterWrite  bool
	afterPivot  bool // so it must not be left to fail
	needsJudged bool // a rule, a budget or its class depends on that state
	stateless   bool // only what the policy reads for it can be known
	unnamed     bool // unless its state names resources that no earlier step changes
	names       bool // its state says what it changes
}

// A stepReach is what one step may write to.
type stepReach struct {
	n         int
	resources []string
}

// Locate finds the steps whose prior state can be known beforehand. hints gives
// the resources that a target foresees for a step, which are locked too.
func (p *Plan) Locate(a authority.Authority, hints func(n int) []string) {
	p.lockAhead(a)
	var changed resource.Set
	wrote, pivoted, left := false, false, len(p.Steps)
	policyReads := func(step *events.Step) bool { return len(step.Bind) == 0 && len(a.PolicyReads(step.Op)) > 0 }
	for left > 0 && !hasReads(a.Current.Capabilities[p.Steps[left-1].Op]) && !policyReads(&p.Steps[left-1]) {
		left--
	}
	for n, step := range p.All() {
		if left--; left < 0 {
			break
		}
		c, hinted := a.Current.Capabilities[step.Op], hints(n)
		if step.Class == events.Read {
			p.Shared = append(p.Shared, resource.Uncovered(hinted, p.Shared)...)
		} else {
			p.Locks = append(p.Locks, resource.Uncovered(hinted, p.Locks)...)
		}
		names := slices.Concat(step.Resources, hinted)
		if len(step.Resources) == 0 || c.ResourcesUse()&expr.Before != 0 {
			names = []string{c.Target.Name}
		}
		known := hasReads(c) && !slices.ContainsFunc(names, changed.Overlaps) && readsUnbound(c, step)
		e := earlyStep{n: n, afterWrite: wrote, stateless: !known, unnamed: !known && namedByState(c, step)}
		if known || policyReads(step) || e.unnamed {
			_, e.needsJudged = slices.BinarySearchFunc(p.Unjudged, n, func(u events.Ask, n int) int { return cmp.Compare(u.Step, n) })
			e.afterPivot, e.names = pivoted && !step.Optional, namedByState(c, step) && step.Class != events.Read
			p.early = append(p.early, e)
		}
		if step.Class != events.Read {
			changed.Add(names...)
			p.changes = append(p.changes, stepReach{n, names})
			wrote, pivoted = true, pivoted || step.Class == events.Irreversible && !c.NoPivot
		}
	}
}

// lockAhead keeps to the intent what it reads of a target on which a bind names what it writes.
// Were that shared, two such intents would each wait for the other.
func (p *Plan) lockAhead(a authority.Authority) {
	var targets []string
	for _, step := range slices.Backward(p.Steps) {
		target := resource.TargetOf(step.Op)
		switch known := slices.Contains(targets, target); {
		case step.Class == events.Read && known:
			p.Locks = append(p.Locks, step.Resources...)
		case step.Class != events.Read && !known && len(step.Bind) > 0 && a.Current.Capabilities[step.Op].NamedBy(boundOf(step.Bind)):
			targets = append(targets, target)
		}
	}
}

// readsUnbound reports whether a step's prior state can be read before its binds are filled in.
func readsUnbound(c *catalog.Capability, step *events.Step) bool {
	return len(step.Bind) == 0 || len(step.Resources) > 0 && !slices.ContainsFunc(boundOf(step.Bind), c.ReadsTouch)
}

func namedByState(c *catalog.Capability, step *events.Step) bool {
	return len(c.Reads) > 0 && len(step.Bind) == 0 && c.ResourcesUse()&expr.Before != 0
}

// Name takes the resources of step n from its prior state, where that names
// them. It reports whether they are apart from all that the steps before it change.
func (p *Plan) Name(a authority.Authority, n int, s expr.Scope) (apart bool) {
	c := a.Current.Capabilities[p.Step(n).Op]
	if !namedByState(c, p.Step(n)) {
		return false
	}
	names, err := c.Resources(s, knownAtCall, nil)
	i, writes := slices.BinarySearchFunc(p.changes, n, func(c stepReach, n int) int { return cmp.Compare(c.n, n) })
	if err != nil || len(names) == 0 || slices.ContainsFunc(p.changes[:i], func(c stepReach) bool { return resource.MayOverlap(c.resources, names) }) {
		return false
	}
	if writes {
		p.changes[i].resources = names
	}
	return true
}

// Unnamed reports whether only Name can tell if an earlier step changes the prior state of one of the Early steps.
func (p *Plan) Unnamed(n int) bool { return p.earlyStep(n).unnamed }

// Early returns the steps whose prior state can be known beforehand.
func (p *Plan) Early() (steps []int) {
	for _, e := range p.early {
		steps = append(steps, e.n)
	}
	return steps
}

func (p *Plan) earlyStep(n int) earlyStep {
	i, _ := slices.BinarySearchFunc(p.early, n, func(e earlyStep, n int) int { return cmp.Compare(e.n, n) })
	return p.early[i]
}

// HasState reports whether the prior state of one of those steps can be read now, and not only what the policy reads for it.
func (p *Plan) HasState(n int) bool { return !p.earlyStep(n).stateless }

// WritesBefore reports whether a step before step n writes to an op's target.
func (p *Plan) WritesBefore(n int, op string) bool {
	for k, step := range p.All() {
		if k < n && step.Class != events.Read && resource.TargetOf(step.Op) == resource.TargetOf(op) {
			return true
		}
	}
	return false
}

// MustRun reports whether one of those steps comes after the point of no return.
func (p *Plan) MustRun(n int) bool { return p.earlyStep(n).afterPivot }

// MustRead reports whether it has to be read for the intent to be judged, if only to tell it from a later step.
func (p *Plan) MustRead(n int) bool {
	this := p.earlyStep(n)
	return slices.ContainsFunc(p.early, func(e earlyStep) bool {
		return (e.afterPivot || e.needsJudged) && (e.n == n || e.n > n && e.unnamed && this.names)
	})
}

// ReadsAhead reports whether something could stop the intent after its first
// write, and be known before it.
func (p *Plan) ReadsAhead() bool {
	lastShown := 0
	if len(p.Asks) > 0 && len(p.Previews) > 0 {
		lastShown = p.Previews[len(p.Previews)-1].Step
	}
	return slices.ContainsFunc(p.early, func(e earlyStep) bool { return e.afterWrite && (e.needsJudged || e.afterPivot || e.n <= lastShown) })
}

// Rejudge judges step n again, now that s holds its prior state, or the policy's reads are made. A no becomes the plan's Refusal.
func (p *Plan) Rejudge(a authority.Authority, n int, s expr.Scope, readings authority.Readings) {
	step := p.Step(n)
	c := a.Current.Capabilities[step.Op]
	ofStep := func(ask events.Ask) bool { return ask.Step == n }
	p.Asks, p.Waivers, p.Unjudged = slices.DeleteFunc(p.Asks, ofStep), slices.DeleteFunc(p.Waivers, ofStep), slices.DeleteFunc(p.Unjudged, ofStep)
	var err error
	known := knownAtCall
	switch {
	case s.Before == nil:
		if known = knownAtOnce; c.ClassUses()&^known != 0 {
			p.Unjudged = append(p.Unjudged, events.Ask{Step: n, Rule: authority.RuleIrreversible})
		}
	case len(step.Bind) == 0:
		step.Class, step.CannotUndo, err = classify(c, s)
	case c.ClassUses()&expr.Args != 0:
		p.Unjudged = append(p.Unjudged, events.Ask{Step: n, Rule: authority.RuleIrreversible})
	case c.ClassUses() != 0:
		step.Class, step.CannotUndo, err = c.ClassFor(s)
	}
	if err != nil {
		if step.Class = c.Class; !step.Optional {
			p.Refusal = badStep(n, step.Op, err)
			return
		}
	}
	p.foreseen = slices.DeleteFunc(p.foreseen, func(claim authority.Claim) bool { return claim.Step == n })
	ruling := a.Judge(authority.Question{Step: n, Op: step.Op, Class: step.Class, Scope: s, Known: known, Bound: boundOf(step.Bind), Readings: readings})
	p.foreseen = append(p.foreseen, slices.DeleteFunc(ruling.Claims, func(claim authority.Claim) bool {
		return slices.ContainsFunc(p.Claims, func(held authority.Claim) bool {
			return held.Step == n && held.Budget.Name == claim.Budget.Name
		})
	})...)
	ruling.Claims = nil
	p.Refusal = p.Add(n, ruling)
	for _, list := range [][]events.Ask{p.Asks, p.Waivers, p.Unjudged} {
		slices.SortStableFunc(list, func(a, b events.Ask) int { return cmp.Compare(a.Step, b.Step) })
	}
	if step.Class == events.Irreversible && !c.NoPivot {
		for i, e := range p.early {
			p.early[i].afterPivot = e.afterPivot || e.n > n && !p.Step(e.n).Optional
		}
	}
}

func (m *Machine) readAhead(in *Intent, now events.Time) transition {
	if m.draining || m.held {
		return transition{}
	}
	if now < in.At.NotBefore {
		return transition{until: in.At.NotBefore}
	}
	if until := m.fencedUntil(slices.Concat(in.Locks, in.Shared), now); until != 0 {
		return transition{until: until}
	}
	return do(&events.IntentReading{})
}

// proposedSteps returns the steps that an intent has yet to run, and their numbers.
func (s *State) proposedSteps(in *Intent) (steps []events.Step, numbers []int) {
	for n := range s.remaining(in) {
		st := s.Step(in, n)
		step := events.Step{Op: st.Forward.Op, Args: st.Forward.Args, Bind: st.Bind, Optional: st.Optional, Resources: st.Forward.Resources}
		steps, numbers = append(steps, step), append(numbers, n)
	}
	return steps, numbers
}

// An AheadReport is an intent as judged under its locks, before its first effect.
type AheadReport struct {
	TaskID
	Plan Plan
	Err  *events.Failure // why a step that must run could not be read
}

func (r AheadReport) decide(m *Machine, now events.Time) decision {
	in := m.assignee(r.TaskID, TaskReadAhead)
	if in == nil {
		return decision{}
	}
	return decision{intent: in.ID, bodies: r.next(m, in, now).bodies}
}

func (r AheadReport) next(m *Machine, in *Intent, now events.Time) transition {
	p := r.Plan
	if p.Refusal == nil && len(p.foreseen) > 0 {
		_, p.Refusal = m.reserve(p.foreseen, now)
	}
	switch {
	case p.Refusal != nil:
		return m.stop(in, p.Refusal)
	case r.Err != nil && (m.hasTries(in) || m.awaitsCredential(in, r.Err, now)):
		return do(&events.StepDeferred{Ref: in.At.Ref, Error: *r.Err, Until: m.retryAt(in, in.At.Tries, 0, now)})
	case r.Err != nil:
		return m.stop(in, r.Err)
	}
	for n := range p.All() {
		if tr, barred := m.outdated(in, n, now); barred {
			return tr
		}
	}
	asks := slices.Clone(p.Asks)
	for _, shown := range p.Previews {
		if approved := m.Step(in, shown.Step).Approved; m.changedSince(approved, StateDigest(m.vault, shown.Digest)) || m.otherRows(approved, shown.Touched) {
			asks = append(asks, events.Ask{Step: shown.Step, Rule: RuleStateChanged})
		}
	}
	if len(asks) == len(p.Asks) && !slices.ContainsFunc(asks, func(a events.Ask) bool {
		return !m.Covers(in, m.Step(in, a.Step).Approved, a)
	}) {
		return do(&events.IntentJudged{})
	}
	request := &events.ApprovalRequested{
		PlanHash: m.transient(append([]byte(in.PlanHash), p.approved()...)),
		Asks:     asks, Expires: m.approvalExpiry(in.Session, p.Expires, now), Previews: slices.Clone(p.Previews),
	}
	for n, step := range p.All() {
		if step.CannotUndo != "" {
			request.Irreversible = append(request.Irreversible, events.CannotUndo{Step: n, Why: step.CannotUndo})
		}
	}
	return m.ask(in, request)
}

// StateDigest keys a target's digest of its state, as an approval stores it. The empty one stays empty.
func StateDigest(v Vault, digest string) string {
	if digest == "" {
		return ""
	}
	return v.Digest([]byte(digest))
}
