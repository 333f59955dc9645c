package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// The capture is a function that triggers on each listed table call. In a transaction that has the mark, it puts the
// text of every old and new row into the changes table. They are read and deleted before the commit.
//
// Invariant: a step is reversible only if every write that the database counted was captured.
const (
	captureName = "amends_capture" // of the function, and of the row triggers
	// deletesName is the trigger that takes all of a statement's deleted rows at once, which is several times faster. A table with partitions, a parent or children
	// has none: there it would miss rows, or get another table's. Nor do other writes, where other clients would pay more for it than Amends gains.
	deletesName = captureName + "_deletes"
	mark        = "amends.capture"
)

// PostgreSQL parses a trigger's condition anew for each statement of every client, and one that reads the mark slows pgbench by 6%.
// So the triggers have the shortest condition that an ordinary role can make true for one transaction: that it holds
// a snapshot of the statistics. Hardly any other writer does, and for those the function finds that there is no mark.
const (
	hasSnapshot = "pg_catalog.pg_stat_get_snapshot_timestamp() IS NOT NULL"
	setMark     = "SET LOCAL " + mark + " = 'on'; SET LOCAL stats_fetch_consistency = snapshot; SELECT pg_catalog.pg_stat_get_db_xact_commit(0)"
	clearMark   = "pg_catalog.set_config('" + mark + "', '', true), pg_catalog.pg_stat_clear_snapshot()"
)

// Bounds of what one step may change.
const (
	rowsMax        = 250_000
	imagesBytesMax = 256 << 20
)

// An entry is one write of one row, as text. A side is empty where the row does not exist.
type entry struct {
	relation, command uint32
	before, after     string
}

// A watch follows what a transaction writes.
type watch struct {
	*tx
	start    counts
	written  counts // since the start, less Amends' own tables; nil if track_counts is off
	codeless bool   // nothing can have been written that the caller does not know of
	orphans  bool   // rows that the undo leaves deleted or changed may be needed by those that it brings back
	log      string // the changes table, quoted, if it has entries
	logged   int    // the rows that were inserted there
	taken    int    // those of them that were not rolled back
	entries  []entry
}

// watch marks the transaction.
func (tx *tx) watch() (w *watch, err error) {
	w = &watch{tx: tx}
	if w.start, err = tx.counts(); err == nil {
		err = tx.run(setMark)
	}
	return w, err
}

// stop takes the mark away, once the deferred triggers have run.
func (w *watch) stop() error {
	err := w.run(fireDeferred)
	if err == nil {
		w.written, err = w.countsSince(w.start)
	}
	if err != nil {
		return err
	}
	r, err := w.query(`SELECT pg_catalog.to_regclass('` + catalog.ChangesTable + `'), ` + clearMark)
	if err != nil {
		return err
	}
	if w.written == nil {
		w.log = string(r.rows[0][0])
	}
	for label, t := range w.written {
		if t.name == steps || t.name == catalog.ChangesTable && t.rows() > t.inserted {
			return target.Failf(codeForbidden, "it was rolled back, because it writes %s, which is Amends' own", label)
		}
		if t.name == catalog.ChangesTable {
			w.log, w.logged = quote(t.schema, t.name), t.inserted
			delete(w.written, label)
		}
	}
	return nil
}

func tooMany() error {
	return target.Failf("too_large", "it was rolled back, because it writes more than %s rows or %d MiB, the most that one step can take back; do it in parts",
		humanize.Comma(rowsMax), imagesBytesMax>>20)
}

const ofTransaction = " WHERE tx = pg_catalog.pg_current_xact_id()"

// take reads the entries in the changes table.
func (w *watch) take() error {
	if w.log == "" {
		return nil
	}
	if w.logged > rowsMax {
		return tooMany()
	}
	const page = 20_000
	err := w.run("DECLARE amends_entries NO SCROLL CURSOR FOR SELECT relation, cmin, before, after FROM " + w.log + ofTransaction)
	rows := 0
	for _, t := range w.written {
		rows += t.rows()
	}
	w.entries = make([]entry, 0, min(rows, rowsMax))
	for n, room := int64(page), imagesBytesMax; err == nil && n == page; {
		n, err = w.conn.query(w.ctx, fmt.Sprint("FETCH ", page, " FROM amends_entries"), nil, func(values [][]byte) error {
			w.add(entry{number(values[0]), number(values[1]), string(values[2]), string(values[3])})
			if room -= len(values[2]) + len(values[3]); room < 0 || len(w.entries) > rowsMax {
				return tooMany()
			}
			return nil
		})
	}
	if err == nil {
		err = w.run("CLOSE amends_entries")
	}
	slices.SortStableFunc(w.entries, func(a, b entry) int { return cmp.Compare(a.command, b.command) })
	return err
}

// add appends a row of the changes table, in which several deleted rows may follow one another.
func (w *watch) add(e entry) {
	w.taken++
	for rest := e.before; ; {
		e.before, rest = cutRecord(rest)
		if w.entries = append(w.entries, e); rest == "" {
			return
		}
	}
}

func (w *watch) discard() error {
	if w == nil || w.log == "" {
		return nil
	}
	return w.run("DELETE FROM " + w.log + ofTransaction)
}

// byTable sorts the entries by the table that they belong to, and counts them.
func (w *watch) byTable() (byTable map[*table][]entry, logged map[*table]count, err error) {
	byTable, logged = map[*table][]entry{}, map[*table]count{}
	for rest := w.entries; len(rest) > 0; {
		t, err := w.shapeOf(rest[0].relation)
		if err == nil && t.root != 0 {
			t, err = w.shapeOf(t.root)
		}
		if err != nil {
			return nil, nil, err
		}
		c, n := logged[t], 0
		for ; n < len(rest) && rest[n].relation == rest[0].relation; n++ {
			c.add(rest[n].before != "", rest[n].after != "")
		}
		run := rest[:n:n]
		if earlier := byTable[t]; earlier != nil {
			run = append(earlier, run...)
		}
		byTable[t], logged[t], rest = run, c, rest[n:]
	}
	return byTable, logged, nil
}

// parts returns what the entries come to in the listed tables, and takes those tables out of w.written.
// What is left there was not captured. named holds the tables and columns that the step names, and so does not ignore.
// It empties the changes table. The entries of a transaction's last watch stay there until just before the commit.
func (w *watch) parts(named map[string]bool) (parts []*part, err error) {
	byTable, logged, err := w.byTable()
	if err != nil {
		return nil, err
	}
	// Rows that a subtransaction wrote and rolled back are counted, and so are their entries, which there share no row of the changes table.
	unexplained := w.taken - w.logged
	w.entries = nil
	for _, label := range w.written.labels() {
		if counted := w.written[label]; counted.schema != systemSchema {
			t, err := w.shapeOf(counted.oid)
			if err == nil {
				err = w.examine(t)
			}
			if err != nil {
				return nil, err
			}
			if w.leaves(t, named) {
				w.orphans = w.orphans || t.Referred && counted.deleted > 0 || t.Cascades && counted.updated > 0
				delete(w.written, label)
			}
			if t.Captured {
				if _, has := byTable[t]; !has {
					byTable[t] = nil
				}
				unexplained += counted.less(logged[t]).rows()
			}
		}
	}
	for _, t := range slices.SortedFunc(maps.Keys(byTable), func(a, b *table) int { return cmp.Compare(a.label, b.label) }) {
		listed, err := w.isListed(t.oid)
		if err != nil {
			return nil, err
		}
		if !listed || w.leaves(t, named) {
			continue
		}
		p, err := w.net(t, byTable[t], named)
		whole := w.written == nil
		if err == nil && !whole {
			whole, err = w.capturedAll(t, logged[t], unexplained == 0)
		}
		if err != nil {
			return nil, err
		}
		if whole {
			if delete(w.written, t.label); len(p.edits) > 0 {
				parts = append(parts, p)
			}
		}
	}
	if w.lastWatch == w {
		return parts, nil
	}
	return parts, w.discard()
}

// capturedAll reports whether the logged writes are all that stand in a table, though more may have been counted.
func (w *watch) capturedAll(t *table, logged count, rolledBack bool) (bool, error) {
	switch missed := w.written[t.label].less(logged); {
	case missed.inserted < 0 || missed.updated < 0 || missed.deleted < 0:
		return false, target.Failf(codeForbidden, "it was rolled back, because %s has rows that nothing wrote to %s", catalog.ChangesTable, t.label)
	case missed == count{} || t.Captured && rolledBack:
		return true, nil
	case !t.Captured || missed.deleted > 0 || t.rowSecurity || t.Deletes && logged.deleted > 0: // the entries of those have no writer
		return false, nil
	case w.log == "":
		more, err := w.wroteMore(t, 0)
		return !more, err
	}
	// A write that broke a constraint, and whose error was caught, never came to the trigger, and has left no version of a row.
	// Any other that was missed has left one, which is still there or was replaced, and which is the after of no entry.
	entries := fmt.Sprintf("%s%s AND coalesce(pg_catalog.pg_partition_root(relation), relation) = %d", w.log, ofTransaction, t.oid)
	r, err := w.query(fmt.Sprintf("SELECT FROM (SELECT (t.*)::text FROM %s t WHERE %s UNION ALL SELECT before FROM %s AND %s EXCEPT ALL SELECT after FROM %[3]s) missed LIMIT 1",
		t.only, isOwn("t.xmin"), entries, isOwn("writer")))
	return r.count == 0, err
}

// net returns the rows that are gone and those that are new, paired by their keys. A row that was written several
// times counts once, and one whose key changed twice. It needs no order, which nested triggers do not keep.
func (w *watch) net(t *table, entries []entry, named map[string]bool) (*part, error) {
	if err := w.examine(t); err != nil {
		return nil, err
	}
	// Where there are only inserts, or only deletes, nothing cancels or pairs.
	oneSided := !slices.ContainsFunc(entries, func(e entry) bool { return e.before != "" }) || !slices.ContainsFunc(entries, func(e entry) bool { return e.after != "" })
	if !oneSided {
		cancelOut(entries)
	}
	edits, err := w.decode(t, entries)
	if err != nil {
		return nil, err
	}
	p := &part{table: t, edits: edits}
	if !oneSided {
		pairs := pairing{part: p, at: map[string]int{}, owns: func(name string) bool { return named[name] || !w.isBookkeeping(t, name) }}
		p.edits = make([]edit, 0, len(edits))
		var sides [2]row
		for i, e := range edits {
			sides, edits[i] = [2]row{sides[0].reparse(e.before), sides[1].reparse(e.after)}, edit{}
			pairs.add(sides)
		}
	}
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool {
		return e.before == nil && e.after == nil || len(w.ignored) > 0 && e.before != nil && e.after != nil && !slices.ContainsFunc(parseRow(e.after), func(m userjson.Member) bool {
			return named[m.Name] || !w.ignores(t.label, m.Name)
		})
	})
	if slices.ContainsFunc(p.edits, func(e edit) bool { return max(len(e.before), len(e.after)) > rowBytesMax }) {
		return nil, tooLarge()
	}
	return p, nil
}

// cancelOut empties the sides that are a version of a row which one write made and another replaced.
func cancelOut(entries []entry) {
	type version struct {
		relation uint32
		text     string
	}
	balance := make(map[version]int32, len(entries))
	for _, e := range entries {
		balance[version{e.relation, e.before}]--
		balance[version{e.relation, e.after}]++
	}
	for i := range entries {
		for side, text := range [...]*string{&entries[i].before, &entries[i].after} {
			if v, sign := (version{entries[i].relation, *text}), int32(2*side-1); balance[v]*sign > 0 {
				balance[v] -= sign
			} else {
				*text = ""
			}
		}
	}
}

// A pairing joins the rows that are gone with the new ones that have their keys.
type pairing struct {
	part *part
	at   map[string]int // the edits that have one side so far, by key
	owns func(column string) bool
}

func (g pairing) add(sides [2]row) {
	p := g.part
	if !slices.ContainsFunc(p.key, func(c column) bool { return !bytes.Equal(sides[0].get(c.name), sides[1].get(c.name)) }) {
		p.add(sides[0], sides[1], g.owns)
		return
	}
	for side, r := range sides {
		if r == nil {
			continue
		}
		var pair [2]row
		// Not by resource, which two keys may share, as the JSON 1 and "1" do.
		name := string(r.only(names(p.key)).json())
		if j, ok := g.at[name]; ok { // the other side came with another entry
			pair, p.edits[j] = [2]row{parseRow(p.edits[j].before), parseRow(p.edits[j].after)}, edit{}
		} else {
			g.at[name] = len(p.edits)
		}
		pair[side] = r
		p.add(pair[0], pair[1], g.owns)
	}
}
