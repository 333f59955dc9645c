package compensator

import (
	"context"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
	"example.com/amends/projector"
)

// A checker finds what stands in the way of an undo's steps. It must be shown
// them newest first, so that it knows which later writes will be gone by then.
type checker struct {
	v          *projector.View
	env        consumer.Env
	onConflict string
	chosen     func(done) bool // set for a forced undo
	open       []later         // only a plan that holds no locks can meet their work

	own        map[uint64]bool          // by position, the steps examined so far, and whether each is taken back
	addresses  map[string]events.StepID // the oldest of those, without resources, that reads each thing
	down       map[string]error         // the targets that did not answer
	incidental map[uint64][]string      // by position, what a step changed only to make room, and was not checked for
	taken      map[string]bool          // the targets at which a step is taken back
	fields     fieldIndexes
	paged      pagedWrites
	trial      *trial
	paths      *declared.Paths
	trials     map[string]target.Trial // of the outside targets that offer one
}

func newChecker(v *projector.View, env consumer.Env, owner rules.Owner, u events.Undo) *checker {
	c := &checker{
		v: v, env: env, onConflict: u.OnConflict, open: openWrites(v),
		own: map[uint64]bool{}, addresses: map[string]events.StepID{}, down: map[string]error{}, trial: newTrial(v, env.Vault()),
		trials: map[string]target.Trial{}, incidental: map[uint64][]string{}, paths: declared.NewPaths(),
		taken: map[string]bool{},
	}
	if u.OnConflict == rules.OnConflictForce {
		s, _ := choose(v, owner, u) // the planner reports the error; under locks, a live intent of the session is none
		c.chosen = s.has
	}
	return c
}

// A finding is what stands in the way of one step.
type finding struct {
	conflicts []events.Conflict
	beneath   *later // a newer step of this undo that is left, and wrote over this one
	rewound   *later // an undo that has already put back an older value

	changes   []target.Change   // what taking it back does to records
	addresses map[string]string // what it reads, if it has no resources
	takeBack  func() error      // takes it back in its target's trial
}

// reason says why the step cannot be taken back without overwriting something, or is nil.
func (f finding) reason() *events.Failure {
	switch l := f.beneath; {
	case len(f.conflicts) > 0:
		return rules.Conflicted(f.conflicts)
	case l != nil:
		return rules.Beneath(l.resource, l.id())
	}
	return nil
}

// examine compares a step, which calls would take back, with the ledger and with its target.
func (c *checker) examine(ctx context.Context, d done, works []rules.CallRecord, calls []events.Call) (finding, error) {
	for _, call := range calls {
		if _, err := c.target(c.v.Capability(d.in, d.st, call.Op)); err != nil {
			return finding{}, err
		}
	}
	if len(calls) == 0 && d.changedNothing(c.v) {
		return finding{}, nil
	}
	if tried, f, err := c.examineInTrial(ctx, d, works); tried {
		return f, err
	}
	f, err := c.laterWrites(d, works)
	if err != nil || f.rewound != nil {
		return f, err
	}
	w := works[len(works)-1]
	if w.Class == events.Irreversible || w.Capability.Class != events.Reversible {
		return f, nil
	}
	t, err := c.target(w.Capability)
	if err != nil {
		return f, err
	}
	e, err := w.Effect(c.env.Vault())
	switch {
	case err != nil:
	case w.Capability.Traits().InLedger:
		err = c.tryOut(ctx, d, t, e, &f)
	default:
		if err = c.compare(ctx, d, w, t, e, &f); err == nil && w.Left != "" && f.reason() == nil {
			err = c.compareLeft(ctx, d, w, &f)
		}
	}
	return f, err
}

// compareLeft is for an undo's step of several calls, the last of which reads only a part of what they changed.
// If newer steps of this undo have been there, it is left to the check before the step's own inverse.
func (c *checker) compareLeft(ctx context.Context, d done, last rules.CallRecord, f *finding) error {
	root := c.v.Root(d.in, d.st)
	own, err := c.ownAround(d, root.Resources, f)
	if err != nil || own || len(root.Resources) == 0 && c.taken[root.Capability.Target.Name] {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, root.Capability.Timeout)
	defer cancel()
	if f.conflicts, err = consumer.ChangedSince(limited, c.env, &root, last.Left); err != nil && ctx.Err() == nil {
		return c.unread(d, root, err, f)
	}
	return err
}

// note records what becomes of the step that was examined last.
func (c *checker) note(ctx context.Context, d done, f finding, taken bool) error {
	c.own[d.position()] = taken
	for _, address := range f.addresses {
		c.addresses[address] = d.id()
	}
	if !taken {
		return nil
	}
	if calls := d.st.Calls(); len(calls) > 0 && !calls[0].Unchanged && f.rewound == nil {
		c.taken[resource.TargetOf(calls[0].Op)] = true
		if err := c.takeBackDeclared(ctx, d); err != nil {
			return err
		}
	}
	if f.takeBack != nil {
		return f.takeBack()
	}
	return c.trial.apply(f.changes)
}

func (c *checker) target(capability *catalog.Capability) (target.Target, error) {
	t, err := c.env.Target(capability, c.onConflict == rules.OnConflictForce)
	if err != nil {
		return nil, problem(rules.CodeUnreachable, "%v", err)
	}
	return t, nil
}

// tryOut takes a step back in the trial's records, if need be by force.
func (c *checker) tryOut(ctx context.Context, d done, t target.Target, e target.Effect, f *finding) error {
	if f.beneath != nil { // the trial would only show what that step left
		return nil
	}
	r := target.Request{Capability: c.v.Capability(d.in, d.st, e.Capability.InverseOps()[0]), Undoes: &e, Store: c.trial.records}
	o := t.Call(ctx, r)
	seen := o.Conflicts
	if o.Verdict == target.Failed {
		r.Force = true
		o = t.Call(ctx, r)
	}
	switch f.changes = o.Changes; o.Verdict {
	case target.Applied:
		// To fit a model, force also rewrites records that the step never touched.
		f.conflicts = union(union(f.conflicts, seen), rewritten(e.Changes, o.Changes))
	case target.Failed:
		if len(o.Conflicts) == 0 {
			o.Conflicts = []events.Conflict{{Resource: e.Changes[0].Resource, Note: o.Error.Message}}
		}
		for i := range o.Conflicts {
			o.Conflicts[i].Unforceable = true
		}
		f.conflicts = slices.Concat(f.conflicts, o.Conflicts, missingFrom(slices.Concat(f.conflicts, o.Conflicts), seen))
	default:
		return fmt.Errorf("try out an inverse: %s", o.Error.Message)
	}
	return nil
}

func rewritten(step, inverse []target.Change) (conflicts []events.Conflict) {
	if len(inverse) == 0 || len(inverse) == 1 && inverse[0].Resource == step[0].Resource {
		return nil
	}
	touched := map[string]bool{}
	for _, change := range step {
		touched[change.Resource] = true
	}
	for _, change := range inverse {
		if !touched[change.Resource] {
			conflicts = append(conflicts, events.Conflict{Resource: change.Resource, Now: events.Inline(change.Before), Note: "it would not fit the restored model"})
		}
	}
	return conflicts
}

// union returns first, and those of second that are about something else.
func union(first, second []events.Conflict) []events.Conflict {
	return append(first, missingFrom(first, second)...)
}

func missingFrom(first, second []events.Conflict) []events.Conflict {
	if len(second) == 0 {
		return nil
	}
	fields := map[string][]string{}
	for _, c := range first {
		fields[c.Resource] = append(fields[c.Resource], c.Field)
	}
	return slices.DeleteFunc(slices.Clone(second), func(c events.Conflict) bool { return overlaps(c.Field, fields[c.Resource]) })
}

// compare asks an outside target how it differs from what a declared step left.
func (c *checker) compare(ctx context.Context, d done, w rules.CallRecord, t target.Target, e target.Effect, f *finding) error {
	name := w.Capability.Target.Name
	var seen, atPaths []events.Conflict
	f.takeBack = func() error { c.paths.TakeBack(e); return nil }
	err := c.down[name] // so that a long plan does not wait out a time-out for each step
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, w.Capability.Timeout)
		seen, atPaths, err = c.paths.Conflicts(limited, t, e)
		cancel()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return c.unread(d, w, err, f)
	case len(w.Touched()) == 0:
		seen, err = c.lessOwnAddresses(t, e, seen, f)
	default:
		seen, err = c.lessOwnReads(d, w, t, e, seen, f)
	}
	if err == nil {
		atPaths, err = c.lessLeft(d, atPaths, f)
	}
	if seen = declared.Merge(seen, atPaths); err == nil {
		err = c.attribute(d, w, seen)
	}
	if len(seen) > 0 { // its reads are not tied to one resource, so the two lists cannot be matched
		f.conflicts = seen
	}
	return err
}

// unread decides on a step whose target cannot be read. Force goes on, and says that it does so
// unseen. Keep leaves a step that can never be compared, but not one for a mere outage.
func (c *checker) unread(d done, w rules.CallRecord, err error, f *finding) error {
	name := w.Capability.Target.Name
	why, definite := consumer.Failure(err)
	if !definite {
		c.down[name] = err
	}
	if c.onConflict == rules.OnConflictForce || c.onConflict == rules.OnConflictKeep && definite {
		f.conflicts = append(f.conflicts, events.Conflict{
			Resource: append(slices.Clone(w.Touched()), resource.Join(name))[0],
			Note:     "it could not be read, so a later change cannot be ruled out: " + why.Message,
		})
		return nil
	}
	advice := "Send it again when the target is back"
	if definite {
		advice = "Set on_conflict to keep to leave such steps"
	}
	return problem(why.Code, "%s could not be compared with how intent %s left it: %s; nothing was changed. "+
		"%s; or an operator can force it, which overwrites whatever is there", name, d.in.ID, why.Message, advice)
}
