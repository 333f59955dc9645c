package compensator

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

const (
	// pagedRowsMax is how many rows of later steps a checker keeps decoded. Past it, it starts again.
	pagedRowsMax = 500_000
	// pagedConflictsMax is how many rows are named for one later step and table.
	pagedConflictsMax = 20
)

// rowFields has, by rowKey, the fields that a call changed in the rows of one table.
type rowFields map[string][]string

type callOnTable struct {
	position uint64
	table    string
}

// pagedWrites keeps the rowFields of later calls, since each older step of an undo asks for them.
type pagedWrites struct {
	of   map[callOnTable]rowFields
	rows int
}

// laterPages finds the standing writes to a call's rows that are stored in pages, and so are in no row's history.
// Comparing values misses them where one has changed a value and another has changed it back.
func (c *checker) laterPages(d done, w rules.CallRecord) (conflicts []events.Conflict, err error) {
	if traits := w.Capability.Traits(); !traits.ListsChanges || traits.InLedger || w.Capability.Target.Traits().HoldsFiles {
		return nil, nil
	}
	for _, table := range tablesOf(w.Changes) {
		var ours rowFields
		var found []events.Conflict
		err := c.laters(d, table, false, func(l later) bool {
			if change := l.call.ChangeOf(table); c.owns(l) || change == nil || change.Rows == 0 {
				return true
			}
			if ours == nil {
				ours = c.rowFieldsOf(&w.CallState, table)
			}
			found = union(overwritten(table, ours, c.pagedBy(l), l.in.ID), found) // the latest is named
			return true
		})
		if err != nil {
			return nil, err
		}
		conflicts = append(conflicts, found...)
	}
	return conflicts, nil
}

func tablesOf(changes []events.Change) (tables []string) {
	for _, change := range changes {
		if segments := resource.Split(change.Resource); len(segments) >= 2 {
			tables = append(tables, resource.Join(segments[:2]...))
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

func overwritten(table string, ours, theirs rowFields, by string) (conflicts []events.Conflict) {
	var keys []string
	for key, fields := range ours {
		if resource.AnyOverlap(fields, theirs[key]) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys[:min(len(keys), pagedConflictsMax)] {
		for _, field := range ours[key] {
			if overlaps(field, theirs[key]) {
				conflicts = append(conflicts, events.Conflict{Resource: table + key, Field: field, By: by, Note: "a later statement on many rows changed it"})
			}
		}
	}
	return conflicts
}

func (c *checker) pagedBy(l later) rowFields {
	all, key := &c.paged, callOnTable{l.call.Position, l.resource}
	if all.of[key] == nil {
		if all.of == nil || all.rows > pagedRowsMax {
			*all = pagedWrites{of: map[callOnTable]rowFields{}}
		}
		all.of[key] = c.rowFieldsOf(l.call, l.resource)
		all.rows += len(all.of[key])
	}
	return all.of[key]
}

// rowFieldsOf leaves out rows without a primary key, which are known only by their values.
func (c *checker) rowFieldsOf(call *rules.CallState, table string) rowFields {
	rows := rowFields{}
	for _, change := range call.Changes {
		if !resource.Covers(table, change.Resource) {
			continue
		}
		before, _ := c.env.Vault().Public(change.Before) // what was erased is left to the comparison of values
		after, _ := c.env.Vault().Public(change.After)
		for _, row := range rowset.Decode(change.Resource, change.Rows, before, after) {
			switch {
			case len(row.Key) == 0:
			case row.Before == nil || row.After == nil:
				rows[rowKey(row.Key)] = []string{""}
			default:
				rows[rowKey(row.Key)] = changedIn(row, change.Fields)
			}
		}
	}
	return rows
}
