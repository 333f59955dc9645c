package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/amends/internal/target"
)

// A count is how many rows of a table have been written.
type count struct{ inserted, updated, deleted int }

func (c count) less(o count) count {
	return count{c.inserted - o.inserted, c.updated - o.updated, c.deleted - o.deleted}
}

func (c count) rows() int { return c.inserted + c.updated + c.deleted }

// add counts one row, given whether it was there before and is after.
func (c *count) add(before, after bool) {
	switch {
	case !before:
		c.inserted++
	case !after:
		c.deleted++
	default:
		c.updated++
	}
}

// A tally is a table's count, as the database keeps it. That includes what was rolled back.
type tally struct {
	count
	oid          uint32
	schema, name string
}

// counts are by the table's label.
type counts map[string]tally

func (c counts) labels() []string { return slices.Sorted(maps.Keys(c)) }

// countsQuery also counts the connection's earlier transactions, so only a difference means anything. DDL and TRUNCATE
// show as rows of pg_class. A foreign table has no counts, only a lock. A row without a table says that nothing is counted.
const countsQuery = `SELECT c.oid, n.nspname, c.relname, sum(s.i), sum(s.u), sum(s.d) FROM (
		(SELECT oid, pg_catalog.pg_stat_get_xact_tuples_inserted(oid), pg_catalog.pg_stat_get_xact_tuples_updated(oid), pg_catalog.pg_stat_get_xact_tuples_deleted(oid)
			FROM pg_catalog.pg_class WHERE relkind IN ('r', 'm') OFFSET 0)
		UNION ALL SELECT relation, 1, 1, 1 FROM pg_catalog.pg_locks JOIN pg_catalog.pg_foreign_table ON ftrelid = relation
			WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND EXISTS (SELECT FROM pg_catalog.pg_foreign_table)) s(oid, i, u, d)
	JOIN pg_catalog.pg_class c ON c.oid = coalesce(pg_catalog.pg_partition_root(s.oid), s.oid)
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE s.i + s.u + s.d > 0 GROUP BY 1, 2, 3
	UNION ALL SELECT NULL, '', '', 0, 0, 0 WHERE NOT current_setting('track_counts')::bool`

// counts returns the writes so far, or nil if track_counts is off.
func (tx *tx) counts() (counts, error) {
	r, err := tx.query(countsQuery)
	all := counts{}
	for _, found := range r.rows {
		if found[0] == nil {
			return nil, err
		}
		n := func(i int) int {
			n, _ := strconv.Atoi(string(found[i])) // it is a sum of integers
			return n
		}
		t := tally{count{n(3), n(4), n(5)}, number(found[0]), string(found[1]), string(found[2])}
		all[labelOf(t.schema, t.name)] = t
	}
	return all, err
}

// deferralsMax is how often deferred triggers may defer others.
const deferralsMax = 100

// finalCounts follows fireDeferred. A trigger may have deferred the constraints again, and what it set off would then write at the commit, unseen.
func (tx *tx) finalCounts() (counts, error) {
	deferrable, err := tx.query(`SELECT FROM pg_catalog.pg_trigger WHERE tgdeferrable AND NOT tgisinternal LIMIT 1`)
	if err != nil {
		return nil, err
	}
	var earlier counts
	for range deferralsMax {
		now, err := tx.counts()
		if err != nil || deferrable.count == 0 || maps.Equal(now, earlier) {
			return now, err
		}
		if earlier, err = now, tx.run(fireDeferred); err != nil {
			return nil, err
		}
	}
	return nil, target.Failf("rejected", "it was rolled back, because its deferred triggers deferred others more than %d times", deferralsMax)
}

// countsSince returns the tables that have been written since some counts were taken, or nil if that cannot be told.
func (tx *tx) countsSince(before counts) (counts, error) {
	after, err := tx.finalCounts()
	if err != nil || before == nil {
		return nil, err
	}
	for label, t := range after {
		t.count = t.less(before[label].count)
		if after[label] = t; t.count == (count{}) {
			delete(after, label)
		}
	}
	return after, nil
}

// beside returns a table's count less the rows of its part, and that part if it has one.
func (c counts) beside(label string, own []*part) (count, *part) {
	i := slices.IndexFunc(own, func(p *part) bool { return p.label == label })
	if i < 0 {
		return c[label].count, nil
	}
	return c[label].less(own[i].count()), own[i]
}

// changedBeside returns the tables in which more rows were changed or deleted than some parts have.
func (c counts) changedBeside(own []*part) []string {
	return slices.DeleteFunc(c.labels(), func(label string) bool {
		extra, _ := c.beside(label, own)
		return extra.updated == 0 && extra.deleted == 0
	})
}

// writtenBeside returns the tables in which more was written than the rows of some parts, less those that are ignored.
// closely lets a trigger update those same rows again, which takes a scan of their table to tell.
func (tx *tx) writtenBeside(counted counts, own []*part, closely bool) (labels []string, err error) {
	for _, label := range counted.labels() {
		other := !tx.ignoresTable(label)
		if extra, p := counted.beside(label, own); p != nil && other {
			if other = extra != (count{}); other && closely && extra == (count{updated: extra.updated}) && p.count().deleted == 0 && !p.rowSecurity {
				other, err = tx.wroteMore(p.table, len(p.edits))
			}
		}
		if err != nil {
			return nil, err
		}
		if other {
			labels = append(labels, label)
		}
	}
	return labels, nil
}

// isOwn spells the condition that this transaction wrote a row that it sees: the row's writer has not ended.
func isOwn(writer string) string {
	return fmt.Sprintf(`CASE WHEN age(%s) NOT BETWEEN -1000000 AND 0 THEN false
		WHEN txid_current() - age(%[1]s) >= txid_snapshot_xmax(txid_current_snapshot()) THEN true
		ELSE txid_status(txid_current() - age(%[1]s)) = 'in progress' END`, writer)
}

// wroteMore tells a trigger that updates its own rows again from one that updates their neighbours, which the counts cannot.
func (tx *tx) wroteMore(t *table, rows int) (bool, error) {
	r, err := tx.query(fmt.Sprintf("SELECT FROM %s WHERE %s OFFSET %d LIMIT 1", t.only, isOwn("xmin"), rows))
	return r.count > 0, err
}

// writesOthers says that what, such as "this step", writes tables that an undo cannot put back.
func writesOthers(what string, labels []string) string {
	return "through a trigger, rule, foreign key or function, " + what + " also writes other rows, in " + listed(labels)
}

func uncounted(what string) string {
	return what + " may set off triggers, rules or functions, and with track_counts off the database does not show what they write"
}

func listed(labels []string) string {
	return strings.Join(labels[:min(len(labels), conflictsMax)], ", ")
}
