package compensator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/consumer"
	"example.com/amends/internal/resource"
	"example.com/amends/internal/rules"
	"example.com/amends/internal/target"
	"example.com/amends/internal/userjson"
	"example.com/amends/projector"
)

// scratchBytesMax bounds the trial run of an undo's record writes. Past it only
// the ledger's own history is searched, which finds all but a clash with a model.
const scratchBytesMax = 16 << 20

// A checker finds what stands in the way of an undo's steps. It must be shown
// them newest first, so that it knows which later writes will be gone by then.
type checker struct {
	v       *projector.View
	desk    consumer.Desk
	taken   map[uint64]struct{} // by position, the steps that the undo takes back
	unnamed map[string]bool     // targets where it takes back a step that has no resources
	scratch *target.Scratch
}

func newChecker(v *projector.View, desk consumer.Desk, intent string) *checker {
	return &checker{v: v, desk: desk, taken: map[uint64]struct{}{}, unnamed: map[string]bool{}, scratch: &target.Scratch{Store: desk.Store(intent)}}
}

func (c *checker) takeBack(d done) { c.taken[d.position()] = struct{}{} }

func (c *checker) takesBack(d done) bool {
	_, ok := c.taken[d.position()]
	return ok
}

// classOf is a step's class as far as conflicts go. One that is compensable only
// by its prior state, as a created file is, changes state like a reversible one.
func (c *checker) classOf(d done) events.Class {
	if d.st.Class != events.Compensable {
		return d.st.Class
	}
	root := d.first(c.v, func(done) bool { return true })
	return c.v.Capability(root.in, root.st, root.st.Forward.Op).Class
}

// A later is a write after a step's own, whose effect is still there.
type later struct {
	done
	resource string
	call     *rules.Action
}

// laters visits the writes to name that came after d and stand; with around,
// also those to what lies above or below it.
func (c *checker) laters(d done, name string, around bool, visit func(later) bool) error {
	since, more := d.position(), true
	each := func(w projector.Write) bool {
		if w.Position <= since {
			return true
		}
		l := later{done: find(c.v, events.StepID{Intent: w.Intent, Step: w.Step}), resource: w.Resource}
		l.call = l.st.Action(w.Inverse)
		own := l.st.Undoes != nil || w.Inverse == 0
		if own && l.in.Final() && l.st.UndoneBy == nil && l.leftSomething() && c.classOf(l.done) != events.Compensable &&
			l.first(c.v, func(o done) bool { return o.position() > since }).inForce(l.done) {
			more = visit(l)
		}
		return more
	}
	err := c.v.WritesAfter(name, since, each)
	if !around {
		return err
	}
	for ancestor := range resource.Ancestors(name) {
		if more && err == nil {
			err = c.v.WritesAfter(ancestor, since, each)
		}
	}
	if more && err == nil {
		err = c.v.History(name, true, name+"\x00\xff", each)
	}
	return err
}

func fieldsOf(call *rules.Action, name string) []string {
	if len(call.Changes) == 0 {
		return []string{""}
	}
	// Changes to a whole collection come sorted; any other list is short.
	i, ok := slices.BinarySearchFunc(call.Changes, name, func(c events.Change, name string) int { return cmp.Compare(c.Resource, name) })
	if !ok {
		i = slices.IndexFunc(call.Changes, func(c events.Change) bool { return c.Resource == name })
	}
	if i < 0 || len(call.Changes[i].Fields) == 0 {
		return []string{""}
	}
	return call.Changes[i].Fields
}

// named returns the fields that a patch or an update set by name, even to the value that they had.
func (c *checker) named(l later) []string {
	root := l.first(c.v, func(done) bool { return true })
	capability := c.v.Capability(root.in, root.st, root.st.Forward.Op)
	if !capability.BuiltIn || !root.inForce(l.done) {
		return nil
	}
	args, _ := c.desk.Vault().Public(root.st.Forward.Args) // without them, the fields that it changed still count
	if capability.Target.Type == catalog.Postgres {
		set, _ := userjson.Get(args, "/set")
		return leaves("", set, 1)
	}
	patch, _ := userjson.Get(args, "/patch")
	return leaves("", patch, userjson.DepthMax)
}

// leaves returns JSON Pointers to the members of an object, down to a depth.
func leaves(pointer string, object []byte, depth int) (all []string) {
	members, ok := userjson.Members(object)
	if pointer != "" && (!ok || depth == 0) {
		return []string{pointer}
	}
	for _, m := range members {
		all = append(all, leaves(userjson.Child(pointer, m.Name), m.Value, depth-1)...)
	}
	return all
}

// laterWrites returns the standing writes, by other intents, to what a step
// changed. They conflict whatever their value. A compensable step has none.
func (c *checker) laterWrites(d done) (conflicts []events.Conflict, err error) {
	if c.classOf(d) != events.Reversible {
		return nil, nil
	}
	for _, w := range d.works(c.v) {
		for _, name := range w.Touched() {
			open := slices.Clone(fieldsOf(&w.Action, name))
			// A built-in call lists all that it changed, so only a declared one may reach further.
			err = cmp.Or(err, c.laters(d, name, !w.Capability.BuiltIn, func(l later) bool {
				theirs := fieldsOf(l.call, l.resource)
				if c.takesBack(l.done) { // what came after that one was checked with it
					if l.resource == name {
						open = resource.Uncovered(open, theirs)
					}
					return len(open) > 0
				}
				theirs = slices.Concat(theirs, c.named(l))
				i := slices.IndexFunc(open, func(field string) bool { return resource.AnyOverlap([]string{field}, theirs) })
				if i >= 0 {
					conflicts = append(conflicts, c.describe(w, name, open[i], l))
				}
				return i < 0
			}))
			if err != nil || len(conflicts) >= rules.ConflictsMax {
				return conflicts, err
			}
		}
	}
	return conflicts, nil
}

// describe gives the three values of a conflict with a later write.
func (c *checker) describe(w rules.Work, name, field string, l later) events.Conflict {
	sides := func(call *rules.Action) (before, after events.Payload) {
		if i := slices.IndexFunc(call.Changes, func(c events.Change) bool { return c.Resource == name }); i >= 0 {
			return call.Changes[i].Before, call.Changes[i].After
		}
		return call.Before, call.After
	}
	part := func(p events.Payload) events.Payload {
		if field == "" {
			return p
		}
		whole, _ := c.desk.Vault().Public(p) // the conflict stands, with or without its values
		value, _ := userjson.Get(whole, field)
		return events.Inline(value)
	}
	before, after := sides(&w.Action)
	_, now := sides(l.call)
	if w.Capability.Target.Type == catalog.Records {
		now = c.v.Record(name, "")
	}
	return events.Conflict{Resource: name, Field: field, Before: part(before), After: part(after), Now: part(now), By: l.in.ID}
}

// conflicts is laterWrites, and what the target itself shows.
func (c *checker) conflicts(ctx context.Context, d done) ([]events.Conflict, error) {
	named, err := c.laterWrites(d)
	works := d.works(c.v)
	if err != nil || len(works) == 0 {
		return named, err
	}
	w := works[len(works)-1]
	if w.Class == events.Irreversible || w.Capability.Class != events.Reversible {
		return named, nil
	}
	seen, err := c.atTarget(ctx, d, w)
	if err != nil {
		return named, fmt.Errorf("%s could not be compared with how intent %s left it: %w", w.Capability.Target.Name, d.in.ID, err)
	}
	if len(named) > 0 && w.Capability.Target.Type == catalog.Records {
		return named, nil
	}
	// The target knows the values as they are now, and the ledger who wrote them.
	for i := range seen {
		err = cmp.Or(err, c.laters(d, seen[i].Resource, true, func(l later) bool {
			if !c.takesBack(l.done) {
				seen[i].By = l.in.ID
			}
			return true
		}))
	}
	if len(seen) > 0 {
		return seen, err
	}
	return named, err
}

func (c *checker) atTarget(ctx context.Context, d done, w rules.Work) ([]events.Conflict, error) {
	local := w.Capability.Target.Type == catalog.Records
	if local && c.scratch.Bytes > scratchBytesMax {
		return nil, nil
	}
	t, err := c.desk.Target(w.Capability, false)
	if err != nil {
		return nil, err
	}
	e, err := w.Effect(c.desk.Vault())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, w.Capability.Timeout)
	defer cancel()
	if e.Store = c.scratch; local {
		restore := c.v.Capability(d.in, d.st, w.Capability.InverseOps()[0])
		o := t.Call(ctx, target.Request{Capability: restore, Undoes: &e, Store: c.scratch})
		if c.scratch.Apply(o.Changes); o.Verdict != target.Applied && len(o.Conflicts) == 0 {
			return nil, o.Error
		}
		return o.Conflicts, nil
	}
	if name := w.Capability.Target.Name; len(w.Touched()) == 0 {
		if c.unnamed[name] {
			return nil, nil // a newer step may have changed the same thing; the guard before its inverse will tell
		}
		c.unnamed[name] = true
	}
	found, err := t.Conflicts(ctx, e)
	if err != nil {
		return nil, err
	}
	return c.lessOwn(d, w, t, e, found)
}

// lessOwn drops the differences that the undo's newer steps will remove, and
// looks instead for an outside change between this step and the next of those.
func (c *checker) lessOwn(d done, w rules.Work, t target.Target, e target.Effect, found []events.Conflict) (conflicts []events.Conflict, err error) {
	nextOwn := func(name string, around bool) (next *later) {
		err = cmp.Or(err, c.laters(d, name, around, func(l later) bool {
			if c.takesBack(l.done) {
				next = &l
			}
			return next == nil
		}))
		return next
	}
	for _, conflict := range found {
		names := []string{conflict.Resource}
		if !w.Capability.BuiltIn {
			names = w.Touched() // its reads are not tied to one resource
		}
		if !slices.ContainsFunc(names, func(name string) bool { return nextOwn(name, true) != nil }) {
			conflicts = append(conflicts, conflict)
		}
	}
	for _, name := range w.Touched() {
		if next := nextOwn(name, false); next != nil {
			after, failed := next.works(c.v)[0].Effect(c.desk.Vault())
			if failed != nil {
				return nil, failed
			}
			conflicts = append(conflicts, slices.DeleteFunc(t.Between(e, after), func(between events.Conflict) bool {
				return w.Capability.BuiltIn && between.Resource != name
			})...)
		}
	}
	return conflicts, err
}
