package compensator

import (
	"bytes"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// classOf is a step's class as far as conflicts go. One that is compensable only
// by its prior state, as a created file is, changes state like a reversible one.
func (c *checker) classOf(d done) events.Class {
	if d.st.Class != events.Compensable {
		return d.st.Class
	}
	root := d.first(c.v, func(done) bool { return true })
	return c.v.Capability(root.in, root.st, root.st.Forward.Op).Class
}

// changedNothing reports whether a step was no write: it takes no call to reverse, and it is
// reversible or has said so itself, as a forced inverse that found its work done does.
func (d done) changedNothing(v *projector.View) bool {
	works := d.works(v)
	for _, w := range works {
		if w.Capability.Traits().ListsChanges && !w.Unchanged {
			return false
		}
		if calls, why := w.Inverse(v.Vault()); why != nil || len(calls) > 0 {
			return false
		}
	}
	return len(works) == 0 || slices.ContainsFunc(works, func(w rules.CallRecord) bool { return w.Unchanged || w.Class == events.Reversible })
}

// A later is a write after a step's own, whose effect is still there.
type later struct {
	done
	resource string
	call     *rules.CallState
}

// laters is writesAfter without the writes of live intents, which may yet be unwound.
func (c *checker) laters(d done, name string, around bool, visit func(later) bool) error {
	return c.writesAfter(d, name, around, ofEnded(visit))
}

func ofEnded(visit func(later) bool) func(later) bool {
	return func(l later) bool { return !l.in.Final() || visit(l) }
}

// openWrites returns the calls that may have reached their targets without the ledger knowing yet.
func openWrites(v *projector.View) (open []later) {
	for _, in := range v.Live() {
		if in.Task == rules.TaskCall || in.At.InDoubt {
			if st := v.Step(in, in.At.Step); st.Class != events.Read {
				open = append(open, later{done: done{in, st, in.At.Step}, call: st.CallState(in.At.Inverse)})
			}
		}
	}
	return open
}

// writesAfter visits the writes to name that came after d and stand; with around,
// also those to what lies above or below it.
func (c *checker) writesAfter(d done, name string, around bool, visit func(later) bool) error {
	if around {
		return c.v.WritesAround(name, d.position(), c.standing(d, visit))
	}
	return c.v.WritesAfter(name, d.position(), c.standing(d, visit))
}

// standing passes on to visit those of the writes after d that stand.
func (c *checker) standing(d done, visit func(later) bool) func(projector.Write) bool {
	since := d.position()
	return func(w projector.Write) bool {
		l := c.laterOf(w)
		unwinds := l.st.Undoes == nil && w.Inverse > 0
		if !unwinds && l.st.UndoneBy == nil && l.leftSomething() && c.classOf(l.done) != events.Compensable &&
			(c.owns(l) || l.firstAfter(c.v, since).inForce(l.done)) && !l.changedNothing(c.v) {
			return visit(l)
		}
		return true
	}
}

func (c *checker) laterOf(w projector.Write) later {
	d := find(c.v, events.StepID{Intent: w.Intent, Step: w.Step})
	return later{d, w.Resource, d.st.CallState(w.Inverse)}
}

// written returns the fields that a write changed or set.
func (c *checker) written(l later) []string {
	return slices.Concat(fieldsOf(l.call, l.resource), c.named(l))
}

// fieldsOf returns the fields that a call changed. If their names were erased, it may have been any.
func fieldsOf(call *rules.CallState, name string) []string {
	if change := call.ChangeOf(name); change != nil && len(change.Fields) > 0 && strings.HasPrefix(change.Fields[0], "/") {
		return change.Fields
	}
	return []string{""}
}

// named returns the fields that a patch or an update set by name, even to the value that they had.
func (c *checker) named(l later) []string {
	root := l.first(c.v, func(done) bool { return true })
	capability := c.v.Capability(root.in, root.st, root.st.Forward.Op)
	traits := capability.Traits()
	if traits.SetsAt == "" || !root.inForce(l.done) {
		return nil
	}
	args, _ := c.env.Vault().Public(root.st.Forward.Args) // without them, the fields that it changed still count
	set, _ := userjson.Get(args, traits.SetsAt)
	return leaves("", set, traits.SetsDepth)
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

// laterWrites finds the standing writes to what a step changed. Each field that
// another intent wrote is a conflict, whatever the value. A compensable step has none.
func (c *checker) laterWrites(d done, works []rules.CallRecord) (f finding, err error) {
	if c.classOf(d) != events.Reversible {
		return f, nil
	}
	seen := map[string]bool{}
	for _, w := range works {
		for _, name := range w.Touched() {
			if !seen[name] && !slices.Contains(c.incidental[d.position()], name) && err == nil {
				seen[name], err = true, c.writesTo(d, w, name, &f)
			}
		}
		if err != nil {
			return f, err
		}
		var paged []events.Conflict
		paged, err = c.laterPages(d, w)
		f.conflicts = union(f.conflicts, paged)
	}
	return f, err
}

func (c *checker) writesTo(d done, w rules.CallRecord, name string, f *finding) (err error) {
	if change := w.ChangeOf(name); change != nil && change.Rows > 0 {
		return c.writesToPages(d, w, name, f)
	}
	fields := fieldsOf(&w.CallState, name)
	open, last := fields, map[string]later{}
	visit := func(l later) bool {
		theirs := fieldsOf(l.call, l.resource)
		taken, own := c.own[l.position()]
		if c.rewinds(d, l) && resource.AnyOverlap(open, theirs) {
			f.rewound = &l
		}
		if !taken {
			written := c.written(l)
			for _, field := range open {
				switch {
				case !overlaps(field, written):
				case own:
					f.beneath = &l
				case last[field].call == nil || last[field].call.Position < l.call.Position:
					last[field] = l
				}
			}
		}
		if own && l.resource == name && !slices.Contains(c.incidental[l.position()], name) { // what came after that one was checked with it
			open = resource.Uncovered(open, theirs)
		}
		return len(open) > 0
	}
	if w.Capability.Traits().ListsChanges {
		err = c.writesAt(name, d.position(), func() []string { return open }, c.standing(d, ofEnded(visit)))
	} else { // a declared call may reach further than it says
		err = c.laters(d, name, true, visit)
	}
	if len(last) > 0 {
		f.conflicts = append(f.conflicts, c.describe(w, name, fields, last)...)
	}
	return err
}

// rewinds reports whether l belongs to an undo of an older step that was forced over d. What d found there
// is that step's value, which must not come back, unless this undo is to bring that step back too.
func (c *checker) rewinds(d done, l later) bool {
	if l.st.Undoes == nil || c.chosen == nil {
		return false
	}
	over := l.firstAfter(c.v, d.position())
	if c.owns(l) {
		older := l.first(c.v, c.chosen)
		return older.position() < d.position() && !older.inForce(over)
	}
	return over.st.Undoes != nil && slices.ContainsFunc(find(c.v, *over.st.Undoes).st.Calls(), func(call rules.CallState) bool {
		return slices.Contains(call.Touched(), l.resource)
	})
}

func overlaps(field string, fields []string) bool {
	return slices.ContainsFunc(fields, func(other string) bool { return resource.Overlap(field, other) })
}

// describe gives the three values of each field that has a last later write.
func (c *checker) describe(w rules.CallRecord, name string, fields []string, last map[string]later) (conflicts []events.Conflict) {
	before, after := sides(&w.CallState, name)
	for _, field := range fields {
		l, written := last[field]
		if !written {
			continue
		}
		_, now := sides(l.call, name)
		if w.Capability.Traits().InLedger {
			now = c.v.Record(name, "")
		}
		conflicts = append(conflicts, events.Conflict{
			Resource: name, Field: field, Before: c.part(before, field), After: c.part(after, field), Now: c.part(now, field), By: l.in.ID,
		})
	}
	return conflicts
}

func sides(call *rules.CallState, name string) (before, after events.Payload) {
	if change := call.ChangeOf(name); change != nil {
		return change.Before, change.After
	}
	return call.Before, call.After
}

func (c *checker) part(p events.Payload, field string) events.Payload {
	if field == "" {
		return p
	}
	whole, _ := c.env.Vault().Public(p) // the conflict stands, with or without its values
	value, _ := userjson.Get(whole, field)
	return events.Inline(bytes.Clone(value)) // so that it does not hold on to the whole
}
