package postgres

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target"
)

// shareRows is how many rows one goroutine takes at a time.
const shareRows = 4096

// inShares cuts the numbers below n into shares, and works on them with every core.
func inShares(n, share int, work func(from, to int)) {
	var all errgroup.Group
	all.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < n; from += share {
		all.Go(func() error {
			work(from, min(n, from+share))
			return nil
		})
	}
	_ = all.Wait() // none fails
}

// decode returns an edit for each of a table's entries, with its sides whole. It empties the entries.
func (tx *tx) decode(t *table, entries []entry) ([]edit, error) {
	edits := make([]edit, len(entries))
	relations := map[uint32]*table{}
	for _, e := range entries {
		if relations[e.relation] == nil {
			relations[e.relation], _ = tx.shapeOf(e.relation) // byTable has read it
		}
	}
	failures := make([]error, len(entries)/shareRows+1)
	inShares(len(entries), shareRows, func(from, to int) {
		readers, failed := map[uint32]*recordReader{}, &failures[from/shareRows]
		for i := from; i < to && *failed == nil; i++ {
			e := entries[i]
			r := readers[e.relation]
			if r == nil {
				r = newRecordReader(t, relations[e.relation])
				readers[e.relation] = r
			}
			before, errBefore := r.json(e.before)
			after, errAfter := r.json(e.after)
			entries[i], edits[i], *failed = entry{}, edit{before: before, after: after}, cmp.Or(errBefore, errAfter)
		}
	})
	return edits, cmp.Or(failures...)
}

// A recordReader spells captured rows as JSON. They are of one relation, which may be a partition with its columns in another order than its table.
type recordReader struct {
	of      *table
	width   int      // of the relation
	places  []int    // there, of each column of the table
	members [][]byte // how each starts in JSON

	fields    [][]byte
	room, out []byte
}

func newRecordReader(of, relation *table) *recordReader {
	r := &recordReader{of: of, width: len(relation.columns)}
	order := names(relation.columns)
	for _, c := range of.columns {
		r.places = append(r.places, slices.Index(order, c.name))
		r.members = append(r.members, append(userjson.String(c.name), ':'))
	}
	return r
}

// blockBytes is how much memory rows share, so that each needs no allocation of its own.
const blockBytes = 32 << 10

// json returns the row that has a text, if there is one.
func (r *recordReader) json(text string) ([]byte, error) {
	if text == "" {
		return nil, nil
	}
	if r.split(text); len(r.fields) != r.width || slices.Contains(r.places, -1) {
		return nil, target.Failf("rejected", "it was rolled back, because the columns of %s changed while it wrote rows there; do the two in steps of their own", r.of.label)
	}
	if room := 2 * len(text); cap(r.out)-len(r.out) < room {
		r.out = make([]byte, 0, max(room, min(2*cap(r.out), blockBytes)))
	}
	start, out := len(r.out), r.out
	out = append(out, '{')
	for i, place := range r.places {
		if c := &r.of.columns[i]; !c.virtual {
			if len(out) > start+1 {
				out = append(out, ',')
			}
			out = c.appendJSON(append(out, r.members[i]...), r.fields[place])
		}
	}
	r.out = append(out, '}')
	return slices.Clip(r.out[start:]), nil
}

// cutRecord returns the text of the first of some rows. A field with a bracket is quoted, and a quote in it is doubled.
func cutRecord(text string) (record, rest string) {
	for end, quotes := 0, 0; ; {
		n := strings.IndexByte(text[end:], ')') + 1
		if n == 0 {
			return text, ""
		}
		if quotes, end = quotes+strings.Count(text[end:end+n], `"`), end+n; quotes%2 == 0 {
			return text[:end], text[end:]
		}
	}
}

// split finds the fields of a row's text, such as (1,"a ""b""",), in which nothing at all is NULL.
func (r *recordReader) split(record string) {
	r.room, r.fields = append(r.room[:0], record...), r.fields[:0]
	for text := r.room; len(text) > 1; { // from the sign before a field
		var field []byte
		if text = text[1:]; text[0] == '"' {
			field, text = cutQuotedField(text)
		} else if end := bytes.IndexByte(text, ','); end > 0 {
			field, text = text[:end], text[end:]
		} else if last := len(text) - 1; end < 0 && last > 0 {
			field, text = text[:last], text[last:]
		}
		r.fields = append(r.fields, field)
	}
}

// cutQuotedField takes the quotes and escapes out of a field, in its place.
func cutQuotedField(text []byte) (field, rest []byte) {
	field = text[:0]
	for i := 1; i < len(text)-1; i++ {
		if text[i] == '\\' || text[i] == '"' && text[i+1] == '"' {
			i++
		} else if text[i] == '"' {
			return field, text[i+1:]
		}
		field = append(field, text[i])
	}
	return field, nil
}
