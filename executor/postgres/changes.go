package postgres

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

const (
	// namedRowsMax is the most rows of a table that a step locks, and enters in the ledger's history, one by one. Past it, the table stands for them.
	namedRowsMax = 100
	pageBytes    = 2<<20 - 8<<10 // so that its last row seldom needs one more chunk of a blob, and one more sync
)

// An edit is what became of one row. There may be very many, so it is small, and its sides stay JSON until they are needed.
type edit struct {
	before, after []byte  // nil where the row does not exist. With both, after need only have the columns that differ
	detail        *detail // which edits share, so it is never changed
}

type detail struct {
	fields []string // with both sides: the columns that are the step's own doing, and not the database's bookkeeping
	place  string   // in an undo: where the row is now
}

func (e edit) fields() []string { return cmp.Or(e.detail, &detail{}).fields }
func (e edit) place() string    { return cmp.Or(e.detail, &detail{}).place }

func (e edit) owning(fields []string) edit {
	e.detail = &detail{fields, e.place()}
	return e
}

func (e edit) at(place string) edit {
	e.detail = &detail{e.fields(), place}
	return e
}

// rows returns both sides whole.
func (e edit) rows() (before, after row) {
	before, after = parseRow(e.before), parseRow(e.after)
	if before == nil || after == nil {
		return before, after
	}
	whole := slices.Clone(before)
	for i, m := range whole {
		if value := after.get(m.Name); value != nil {
			whole[i].Value = value
		}
	}
	return before, whole
}

// kind returns the bit of the triggers that an edit sets off.
func (e edit) kind() int {
	switch {
	case e.before == nil:
		return onInsert
	case e.after == nil:
		return onDelete
	}
	return onUpdate
}

// A part is the edits of one table.
type part struct {
	*table
	edits []edit
	known []string // in an undo: the triggers that the table had at the time of the step
	moved bool     // whether others have since changed other columns of its rows
	off   bool     // and whether the step's capture saw what they wrote, so that they may be switched off
}

// add appends an edit, unless the row is as it was.
func (p *part) add(before, after row, owns func(column string) bool) {
	e := edit{before: before.json()}
	if before != nil && after != nil {
		var differing row
		var fields []string
		for _, m := range after {
			if !bytes.Equal(m.Value, before.get(m.Name)) {
				differing = append(differing, m)
				if c, _ := p.column(m.Name); !c.generated && owns(m.Name) {
					fields = append(fields, m.Name)
				}
			}
		}
		if after = differing; after == nil {
			return
		}
		if len(fields) == 0 && len(p.key) > 0 {
			fields = names(p.key[:1]) // without any, the change would be of the whole row
		}
		if n := len(p.edits); n > 0 && p.edits[n-1].place() == "" && slices.Equal(p.edits[n-1].fields(), fields) {
			e.detail = p.edits[n-1].detail
		} else {
			e = e.owning(fields)
		}
	}
	if e.after = after.json(); before != nil || after != nil {
		p.edits = append(p.edits, e)
	}
}

func (p *part) count() (c count) {
	for _, e := range p.edits {
		c.add(e.before != nil, e.after != nil)
	}
	return c
}

// undoKinds returns the bits of the triggers that taking the edits back sets off.
func (p *part) undoKinds() (kinds int) {
	c := p.count()
	for kind, n := range map[int]int{onDelete: c.inserted, onUpdate: c.updated, onInsert: c.deleted} {
		if n > 0 {
			kinds |= kind
		}
	}
	return kinds
}

func (p *part) paged(secret []string) bool {
	return len(p.key) == 0 || len(p.edits) > namedRowsMax || p.hasInKey(secret) || len(p.sealed) > 0
}

func (t *table) hasInKey(columns []string) bool {
	return slices.ContainsFunc(t.key, func(c column) bool { return slices.Contains(columns, c.name) })
}

func pointers(columns []string) (fields []string) {
	for _, name := range columns {
		fields = append(fields, userjson.Child("", name))
	}
	return fields
}

// changes returns the edits as the ledger stores them, and the resources that stand for them.
func (p *part) changes(secret []string) (changes []target.Change, resources []string) {
	if p.paged(secret) {
		return p.pages(secret), []string{p.prefix}
	}
	for _, e := range p.edits {
		before, after := e.rows()
		name := p.resource(slices.Concat(after, before))
		if len(name) > resource.BytesMax {
			return p.pages(secret), []string{p.prefix}
		}
		changes, resources = append(changes, target.Change{Resource: name, Before: e.before, After: after.json(), Fields: pointers(e.fields())}), append(resources, name)
	}
	return changes, resources
}

func (p *part) pages(secret []string) []target.Change {
	type run struct {
		kind  int
		edits []edit // among which are those of other kinds
	}
	var runs []run
	for _, kind := range []int{onDelete, onUpdate, onInsert} {
		from, size := 0, 0
		for i := range p.edits {
			if e := &p.edits[i]; e.kind() == kind {
				size += len(e.before) + len(e.after) + 1
			}
			if size >= pageBytes || size > 0 && i == len(p.edits)-1 {
				runs, from, size = append(runs, run{kind, p.edits[from : i+1]}), i+1, 0
			}
		}
	}
	pages := make([]target.Change, len(runs))
	inShares(len(runs), 1, func(i, _ int) { pages[i] = p.page(runs[i].kind, runs[i].edits, secret) })
	return pages
}

// page returns the edits of one kind as one change.
func (p *part) page(kind int, edits []edit, secret []string) target.Change {
	c := target.Change{Resource: p.prefix}
	var fields []string
	for _, e := range edits {
		if e.kind() != kind {
			continue
		}
		for _, name := range e.fields() {
			if !slices.Contains(fields, name) {
				fields = append(fields, name)
			}
		}
		c.Rows++
	}
	side := func(of func(edit) []byte) iter.Seq[[]byte] {
		return func(yield func([]byte) bool) {
			for _, e := range edits {
				if e.kind() == kind && !yield(of(e)) {
					return
				}
			}
		}
	}
	if c.Fields = pointers(fields); kind != onInsert {
		c.Before = rowset.Page(names(p.key), side(func(e edit) []byte { return e.before }), secret)
	}
	if kind != onDelete {
		c.After = rowset.Page(names(p.key), side(func(e edit) []byte { return e.after }), secret)
	}
	return c
}

// editsOf reverses changes.
func editsOf(changes []target.Change) ([]edit, error) {
	rows := 0
	for _, c := range changes {
		rows += max(c.Rows, 1)
	}
	edits := make([]edit, rows)
	var pages errgroup.Group
	pages.SetLimit(runtime.GOMAXPROCS(0))
	rest := edits
	for _, c := range changes {
		var fields []string
		for _, pointer := range c.Fields {
			fields = append(fields, userjson.Names(pointer)...)
		}
		own := rest[:max(c.Rows, 1)]
		if rest = rest[len(own):]; c.Rows > 0 {
			pages.Go(func() error { return readPage(c, &detail{fields: fields}, own) })
			continue
		}
		if fields == nil && c.Before != nil && c.After != nil {
			fields = parseRow(c.After).names()
		}
		own[0] = edit{before: c.Before, after: c.After}.owning(fields)
	}
	return edits, pages.Wait()
}

func readPage(c target.Change, shared *detail, edits []edit) error {
	for side, page := range [...][]byte{c.Before, c.After} {
		if page == nil {
			continue
		}
		_, rows := rowset.Rows(page, c.Rows)
		if len(rows) != c.Rows {
			return target.Failf("invalid", "a page of the rows of %s is damaged", c.Resource)
		}
		for i, r := range rows {
			*[...]*[]byte{&edits[i].before, &edits[i].after}[side], edits[i].detail = r, shared
		}
	}
	return nil
}

// A recorded is a table as a step found it, so that an undo can tell what a migration has done since.
type recorded struct {
	OID      uint32     `json:"oid"`
	Columns  [][]string `json:"columns"` // name and type, by the column's number
	Triggers []string   `json:"triggers,omitempty"`
	Captured bool       `json:"captured,omitempty"`
	Secret   []string   `json:"secret,omitempty"` // the columns that were sealed, and so are in its undo
}

// shapesMember is where the state after a write has them, by label.
const shapesMember = "shapes"

// knowing notes that a step's own checks have seen all that the table's triggers do.
func (p *part) knowing() *part {
	for _, g := range p.Triggers {
		if !slices.Contains(p.known, g.Name) {
			p.known = append(p.known, g.Name)
		}
	}
	p.off = p.Captured
	return p
}

// An effect is all that a write did.
type effect struct {
	parts        []*part
	uncaptured   counts
	cannotUndo   string // as part of a sentence
	schemaChange bool
	withheld     bool // the rows of tables with row security are not to be shown, since the role may not see them
}

func (f effect) summary() rowset.Changes {
	all := rowset.NewChanges()
	for _, p := range f.parts {
		c := p.count()
		all.Add(p.label, c.inserted, c.updated, c.deleted)
	}
	for label, t := range f.uncaptured {
		if t.schema != systemSchema {
			all.Add(label, t.inserted, t.updated, t.deleted)
		}
	}
	return all
}

// state adds to a step's prior state what rules see of its effect.
func (f effect) state(prior row) []byte {
	prior = prior.without(rowset.Member, catalog.CannotUndoMember, catalog.SchemaChangeMember).with(rowset.Member, f.summary().JSON())
	if f.cannotUndo != "" {
		prior = prior.with(catalog.CannotUndoMember, userjson.String(sentence(f.cannotUndo)))
	}
	if f.schemaChange {
		prior = prior.with(catalog.SchemaChangeMember, []byte("true"))
	}
	return prior.json()
}

// touched says which rows were changed, in any order. New rows are only counted, since each run gives them other keys.
func (f effect) touched(t *catalog.Target) []byte {
	var sum atomic.Uint64
	for _, p := range f.parts {
		secret := p.secretColumns(t)
		if len(p.key) == 0 && (t.Private || secret != nil) || p.hasInKey(secret) { // a digest would outlast the erasure of its values
			continue
		}
		inShares(len(p.edits), shareRows, func(from, to int) { sum.Add(p.sumOfKeys(p.edits[from:to])) })
	}
	return fmt.Appendf(nil, "%x %s %s", sum.Load(), f.summary().JSON(), f.cannotUndo)
}

// sumOfKeys adds up the digests of the rows that were there before some edits.
func (t *table) sumOfKeys(edits []edit) (sum uint64) {
	var key row
	var name []byte
	for _, e := range edits {
		if e.before == nil {
			continue
		}
		name, key = append(name[:0], t.prefix...), t.appendKey(key[:0], e.before)
		for _, m := range key {
			name = append(append(name, ','), m.Value...)
		}
		if len(key) == 0 {
			name = append(name, e.before...)
		}
		digest := sha256.Sum256(name)
		sum += binary.BigEndian.Uint64(digest[:])
	}
	return sum
}

// outcome describes the write of a request. after is the state that it left, so far.
func (tx *tx) outcome(r target.Request, f effect, after row) target.Outcome {
	o, shapes := target.Outcome{Verdict: target.Applied}, map[string]recorded{}
	of := r.Capability.Target
	for _, p := range f.parts {
		p.seal(of, p.filledFrom(tx.sources)...)
	}
	tx.paged = secretsIn(f.parts, of)
	unlisted := func(name string) { // so that the step does not pass for one that changed nothing
		o.Changes, o.Resources = append(o.Changes, target.Change{Resource: name}), append(o.Resources, name)
	}
	for _, p := range f.parts {
		if f.withheld && p.rowSecurity && p.Captured {
			unlisted(p.prefix)
			continue
		}
		p.seal(of, tx.paged.copies(p, p.secretColumns(of))...)
		secret := p.secretColumns(of)
		changes, resources := p.changes(secret)
		o.Changes, o.Resources = append(o.Changes, changes...), append(o.Resources, resources...)
		shape := recorded{OID: p.oid, Columns: make([][]string, p.columns[len(p.columns)-1].number), Triggers: p.known, Captured: p.off, Secret: secret}
		for _, c := range p.columns {
			shape.Columns[c.number-1] = []string{c.name, c.typeName}
		}
		shapes[p.label] = shape
	}
	if f.schemaChange || f.cannotUndo != "" && len(f.uncaptured)+len(f.parts) == 0 {
		unlisted(resource.Join(tx.name))
	}
	for _, label := range f.uncaptured.labels() {
		if f.uncaptured[label].schema != systemSchema {
			unlisted(resource.Join(tx.name, label))
		}
	}
	encoded, _ := json.Marshal(shapes) // strings and numbers always encode
	o.After = after.with(rowset.Member, f.summary().JSON()).with(shapesMember, encoded).json()
	return o
}

// found adds to an outcome what the policy judges before the commit.
func (tx *tx) found(r target.Request, f effect, o target.Outcome, prior row) target.Outcome {
	run := &target.Run{Reading: target.Reading{State: f.state(prior), Touched: r.Digest(f.touched(r.Capability.Target)), Changes: o.Changes}}
	r.Before = run.State
	run.PreviewBefore, run.PreviewAfter, _ = tx.Preview(tx.ctx, r) // it never fails
	o.Found = run
	return o
}
