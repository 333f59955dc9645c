package compensator

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"example.com/amends/internal/core/resource"
	"example.com/amends/projector"
)

// A step is compared with the later writes to the fields that it changed. Where each step changed another field of one
// resource, each would read all the later ones: over a minute for 2,000 steps. So a long history is read once, into an index.
const (
	writesUnindexed  = 8       // the later writes that are simply read
	indexedFieldsMax = 500_000 // in all of a plan's indexes; past it, all later writes are read
)

type fieldIndexes struct {
	of     map[string]*fieldIndex // by resource
	fields int
}

// A fieldIndex has the positions of the writes to one resource, newest first.
type fieldIndex struct {
	after     uint64              // it has all that come after this one
	at, below map[string][]uint64 // by the field that was written, and by each above it
}

// writesAt is View.WritesAfter that may leave out those to other fields than the caller still asks about.
func (c *checker) writesAt(name string, after uint64, fields func() []string, visit func(projector.Write) bool) (err error) {
	more := true
	read := func(from uint64, count int) (all bool) {
		err = c.v.WritesAfter(name, from, func(w projector.Write) bool {
			after, more, count = w.Position, visit(w), count-1
			return more && count > 0
		})
		return count == 0 && more && err == nil
	}
	if c.fields.of[name] == nil && !read(after, writesUnindexed) {
		return err
	}
	index, err := c.indexOf(name, after)
	if err != nil {
		return err
	}
	if index == nil {
		return c.v.WritesAfter(name, after, visit)
	}
	for next := index.next(fields(), after); next != 0 && read(next-1, 1); {
		next = index.next(fields(), after)
	}
	return err
}

// indexOf returns a resource's index with all its writes after a position, or nil if there is no room.
func (c *checker) indexOf(name string, after uint64) (index *fieldIndex, err error) {
	all := &c.fields
	index = cmp.Or(all.of[name], &fieldIndex{after: math.MaxInt64 - 1, at: map[string][]uint64{}, below: map[string][]uint64{}})
	if after < index.after && all.fields <= indexedFieldsMax {
		err = c.v.WritesBefore(name, index.after+1, func(w projector.Write) bool {
			if w.Position <= after {
				return false
			}
			written := c.written(c.laterOf(w))
			index.add(w.Position, written)
			all.fields += len(written)
			return all.fields <= indexedFieldsMax
		})
		index.after = after
	}
	if all.fields > indexedFieldsMax {
		all.of = nil
		return nil, err
	}
	if all.of == nil {
		all.of = map[string]*fieldIndex{}
	}
	all.of[name] = index
	return index, err
}

func (x *fieldIndex) add(position uint64, fields []string) {
	list := func(lists map[string][]uint64, field string) {
		if all := lists[field]; len(all) == 0 || all[len(all)-1] != position {
			lists[field] = append(all, position)
		}
	}
	for _, field := range fields {
		list(x.at, field)
		for above := range resource.Ancestors(field) {
			list(x.below, above)
		}
	}
}

// next returns the first write after a position that overlaps any of some fields, or 0.
func (x *fieldIndex) next(fields []string, after uint64) (first uint64) {
	search := func(positions []uint64) {
		if n := sort.Search(len(positions), func(i int) bool { return positions[i] <= after }); n > 0 && (first == 0 || positions[n-1] < first) {
			first = positions[n-1]
		}
	}
	for _, field := range fields {
		search(x.below[field])
		for _, around := range append(slices.Collect(resource.Ancestors(field)), field) {
			search(x.at[around])
		}
	}
	return first
}
