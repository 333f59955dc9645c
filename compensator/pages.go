package compensator

import (
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// writesToPages is writesTo for a table whose rows a call has stored in pages. Those rows have no
// history of their own, so the pages are searched for the ones that later steps have named.
func (c *checker) writesToPages(d done, w rules.CallRecord, table string, f *finding) error {
	named := map[string]string{}
	err := c.laters(d, table, true, func(l later) bool {
		if segments := resource.Split(l.resource); len(segments) > 2 {
			named[rowKey(segments[2:])] = l.resource
		}
		return true
	})
	if err != nil || len(named) == 0 {
		return err
	}
	for _, page := range w.Changes {
		if page.Resource != table {
			continue
		}
		before, _ := c.env.Vault().Public(page.Before) // what was erased cannot be taken back at all
		after, _ := c.env.Vault().Public(page.After)
		for _, row := range rowset.Decode(table, page.Rows, before, after) {
			name := named[rowKey(row.Key)]
			if name == "" {
				continue
			}
			one, fields := w, changedIn(row, page.Fields)
			one.Changes = []events.Change{{Resource: name, Before: events.Inline(row.Before), After: events.Inline(row.After), Fields: fields}}
			if len(fields) > 0 || row.Before == nil || row.After == nil {
				if err := c.writesTo(d, one, name, f); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// rowKey spells a primary key. As in a row's name, 1.50 and 1.5 are one.
func rowKey(values []string) (key string) {
	for _, value := range values {
		if strings.Contains(value, ".") && strings.Trim(value, "-.0123456789") == "" {
			value = strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
		}
		key += "/" + resource.Escape(value)
	}
	return key
}

// changedIn returns those of a page's fields that one of its rows has changed, or may have.
func changedIn(row rowset.Row, fields []string) []string {
	return slices.DeleteFunc(slices.Clone(fields), func(field string) bool {
		was := userjson.At(row.Before, field)
		return string(was) != rowset.Hidden && userjson.Equal(was, userjson.At(row.After, field))
	})
}
