package declared

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

const afterUnrecorded = "what the step left was never read, so a later change cannot be ruled out"

func (d *declared) Conflicts(ctx context.Context, e target.Effect) ([]events.Conflict, error) {
	return d.compare(ctx, e, e.After, afterUnrecorded)
}

func (d *declared) Restored(ctx context.Context, e target.Effect) ([]events.Conflict, error) {
	return d.compare(ctx, e, e.Before, "what the step found is not on record, so its return cannot be confirmed")
}

// compare reads the target now and holds it against a recorded state.
func (d *declared) compare(ctx context.Context, e target.Effect, recorded []byte, unrecorded string) ([]events.Conflict, error) {
	reading, err := d.readAll(ctx, e.Request, true)
	if err != nil {
		return nil, err
	}
	c := e.Capability
	paths := pathConflicts(e, treeOf(c, recorded), treeOf(c, reading.State), hidesPaths(c))
	if e.HalfWay {
		sinceStep := pathConflicts(e, treeOf(c, e.After), treeOf(c, reading.State), hidesPaths(c))
		paths = slices.DeleteFunc(paths, func(p events.Conflict) bool {
			return !slices.ContainsFunc(sinceStep, func(s events.Conflict) bool { return s.Resource == p.Resource })
		})
	}
	return Merge(readConflicts(e, recorded, reading.State, unrecorded), paths), nil
}

// readConflicts compares two states, apart from their paths.
func readConflicts(e target.Effect, recorded, state []byte, unrecorded string) (conflicts []events.Conflict) {
	for _, read := range e.Capability.Reads {
		if read.Once {
			continue
		}
		want := member(recorded, read.Name)
		c := comparison{effect: e, read: read, now: member(state, read.Name), hidden: secretIn(e.Capability, read)}
		fields := c.differences(want)
		if e.HalfWay {
			sinceStep := c.differences(member(e.After, read.Name))
			fields = slices.DeleteFunc(fields, func(field string) bool { return !slices.Contains(sinceStep, field) })
		}
		if want == nil {
			conflicts = append(conflicts, c.conflict([]string{""}, unrecorded))
		} else if len(fields) > 0 && read.Paths == "" {
			conflicts = append(conflicts, c.conflict(fields, ""))
		}
	}
	return conflicts
}

func (d *declared) Between(earlier, later target.Effect) []events.Conflict {
	var conflicts []events.Conflict
	for _, read := range earlier.Capability.Reads {
		left := member(earlier.After, read.Name)
		for _, again := range later.Capability.Reads {
			found := member(later.Before, again.Name)
			if left == nil || found == nil || read.Once || again.Once || read.Paths != "" || needsCall(again) ||
				!sameRead(read, earlier.Scope, again, later.Scope) {
				continue
			}
			if skipped(read, earlier.Scope) || skipped(again, later.Scope) {
				continue
			}
			c := comparison{effect: earlier, read: read, now: found}
			c.read.Ignore = slices.Concat(read.Ignore, again.Ignore)
			c.hidden = slices.Concat(secretIn(earlier.Capability, read), secretIn(later.Capability, again))
			if fields := c.differences(left); len(fields) > 0 {
				conflicts = append(conflicts, c.conflict(fields, ""))
			}
			break
		}
	}
	return conflicts
}

// skipped reports a read that was not sent, so that its null says nothing of the target.
func skipped(read catalog.Read, s expr.Scope) bool {
	wanted, err := wants(read, s, true)
	return !wanted && err == nil
}

// sameRead reports whether two reads send the same request and take the same from its reply.
func sameRead(a catalog.Read, inA expr.Scope, b catalog.Read, inB expr.Scope) bool {
	if a.Each != nil || b.Each != nil || !sameExpr(a.Value, inA, b.Value, inB) || !sameExpr(a.Absent, inA, b.Absent, inB) {
		return false
	}
	requestA, errA := a.Call.Spell(inA)
	requestB, errB := b.Call.Spell(inB)
	return errA == nil && errB == nil && bytes.Equal(requestA, requestB)
}

// sameExpr reports whether two expressions are sure to make the same of any reply.
func sameExpr(a *expr.Expr, inA expr.Scope, b *expr.Expr, inB expr.Scope) bool {
	if a == nil || b == nil {
		return a == b
	}
	uses := a.Uses() &^ expr.ReplyVar
	return a.String() == b.String() && (uses == 0 || uses == expr.Args && userjson.Equal(inA.Args, inB.Args))
}

// A comparison is one read of an effect, with the value that it has since taken.
type comparison struct {
	effect target.Effect
	read   catalog.Read
	now    []byte
	hidden []string // JSON Pointers to what is compared but never shown
}

func (c comparison) differences(want []byte) []string {
	return userjson.Diff(without(want, c.read.Ignore), without(c.now, c.read.Ignore))
}

// conflict shows the three values at the deepest place that covers all the
// fields that differ, less the members there that do not.
func (c comparison) conflict(fields []string, note string) events.Conflict {
	place := fields[0]
	for _, field := range fields {
		for !resource.Covers(place, field) {
			place = place[:strings.LastIndexByte(place, '/')]
		}
	}
	show := func(value []byte) events.Payload {
		if value == nil {
			return events.Payload{}
		}
		value, _ = userjson.Get(without(value, c.hidden), place)
		if members, ok := userjson.Members(value); ok && len(fields) > 1 {
			value = userjson.Object(slices.DeleteFunc(members, func(m userjson.Member) bool {
				pointer := userjson.Child(place, m.Name)
				return !slices.ContainsFunc(fields, func(f string) bool { return resource.Covers(pointer, f) })
			})...)
		}
		return events.Inline(value)
	}
	e := c.effect
	name := resource.Join(e.Capability.Target.Name, c.read.Name)
	if len(e.Resources) > 0 {
		name = e.Resources[0]
	}
	unforceable := e.Capability.Unforceable && note == "" // with a note, no change was seen
	if note == "" && len(e.Capability.Reads) > 1 {
		note = "seen by the read " + c.read.Name
	}
	return events.Conflict{
		Resource: name, Field: place, Note: note, Unforceable: unforceable,
		Before: show(member(e.Before, c.read.Name)), After: show(member(e.After, c.read.Name)), Now: show(c.now),
	}
}

// member returns one read's value in a state, or nil if it is not on record.
func member(state []byte, name string) []byte { return userjson.At(state, userjson.Child("", name)) }

// secretIn returns pointers to the parts of a read's value that are marked secret.
// A conflict's values are cut out of their state, where no mark could find them later.
func secretIn(c *catalog.Capability, read catalog.Read) (pointers []string) {
	for _, mark := range c.Secret {
		path := userjson.Names(mark)
		switch {
		case len(path) == 0 || path[0] != "before" && path[0] != "after" && path[0] != "*":
		case len(path) == 1:
			pointers = append(pointers, "")
		case path[1] == "*" || path[1] == read.Name:
			pointers = append(pointers, userjson.Pointer(path[2:]...))
		}
	}
	return pointers
}
