package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.com/amends/events"
	"example.com/amends/internal/target"
)

const systemSchema = "pg_catalog"

// captured runs work, which may be any statements, and describes all that they wrote.
func (tx *tx) captured(r target.Request, work func() (result []byte, err error)) (target.Outcome, error) {
	return tx.capturedNaming(r, nil, work)
}

// capturedNaming is captured for work whose text is known, so that the tables and columns which it names are not ignored.
func (tx *tx) capturedNaming(r target.Request, named map[string]bool, work func() (result []byte, err error)) (target.Outcome, error) {
	w, err := tx.watch()
	var result []byte
	if err == nil {
		result, err = work()
	}
	if err == nil {
		err = w.stop()
	}
	if err != nil {
		return target.Outcome{}, err
	}
	o, err := w.describe(r, named)
	o.Result = result
	return o, err
}

// describe returns the outcome of all that a watch has seen.
func (w *watch) describe(r target.Request, named map[string]bool) (target.Outcome, error) {
	w.lastWatch = w
	f, err := w.effect(named, nil)
	if err != nil {
		return target.Outcome{}, err
	}
	return w.found(r, f, w.outcome(r, f, nil), row{}), nil
}

// effect returns what a watch has seen, and why it cannot be taken back, if it cannot. An approval is bound to those
// words, so they quote no value. own is a row that the caller has read itself, for want of the capture.
func (w *watch) effect(named map[string]bool, own *part) (f effect, err error) {
	if err = w.take(); err == nil {
		f.parts, err = w.parts(named)
	}
	if err == nil && own != nil {
		var others []string
		if others, err = w.writtenBeside(w.written, []*part{own}, true); !slices.Contains(others, own.label) {
			delete(w.written, own.label)
		}
		if len(own.edits) > 0 {
			f.parts = append([]*part{own}, f.parts...)
		}
	}
	if err != nil {
		return f, err
	}
	for _, p := range f.parts {
		p.knowing()
	}
	f.uncaptured = w.written
	for _, t := range w.written {
		f.schemaChange = f.schemaChange || t.schema == systemSchema && !strings.HasPrefix(t.name, "pg_largeobject") && t.name != "pg_shdepend"
	}
	switch labels := w.written.labels(); {
	case w.written == nil && !w.codeless:
		f.cannotUndo = uncounted("this step")
	case len(labels) > 0 && own != nil:
		f.cannotUndo = writesOthers("this step", labels)
	case f.schemaChange:
		f.cannotUndo, err = w.schemaChanges(labels)
	case len(labels) > 0:
		f.cannotUndo = fmt.Sprintf("this step writes rows that are not captured, in %s; to undo those, list the tables and run amends postgres install", listed(labels))
	default:
		f.cannotUndo, err = w.cannotUndo(f.parts)
	}
	f.withheld = f.cannotUndo != ""
	return f, err
}

// exclusiveQuery lists the tables that this transaction has locked as only TRUNCATE and DDL do. One that it has dropped has no name.
const exclusiveQuery = `SELECT l.relation, n.nspname, c.relname FROM pg_catalog.pg_locks l
	LEFT JOIN pg_catalog.pg_class c ON c.oid = coalesce(pg_catalog.pg_partition_root(l.relation), l.relation)
	LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	WHERE l.pid = pg_catalog.pg_backend_pid() AND l.locktype = 'relation' AND l.mode = 'AccessExclusiveLock'
		AND (c.oid IS NULL OR c.relkind IN ('r', 'p', 'f', 'm') AND c.relname <> '` + steps + `')`

// schemaChanges says what a step has done that wrote some tables, system catalogs among them.
func (tx *tx) schemaChanges(written []string) (string, error) {
	r, err := tx.query(exclusiveQuery)
	var tables []string
	for _, found := range r.rows {
		if found[2] != nil {
			tables = append(tables, labelOf(string(found[1]), string(found[2])))
		} else if i := slices.Index(tx.oids, number(found[0])); i >= 0 {
			tables = append(tables, tx.tables[i])
		}
	}
	if slices.Sort(tables); tables == nil {
		return "this step changes the schema, and so writes " + listed(written), err
	}
	return "this step truncates, drops or changes the schema of " + listed(slices.Compact(tables)) + ", and so writes " + listed(written), err
}

// cannotUndo says why the edits that were just made cannot be taken back, or returns "". Where anything may bar that, it tries.
func (w *watch) cannotUndo(parts []*part) (string, error) {
	var labels []string
	for _, p := range parts {
		if mayBar, err := w.mayBarUndo(p); err != nil {
			return "", err
		} else if mayBar || w.orphans {
			labels = append(labels, p.label)
		}
	}
	doubtful := listed(labels)
	if doubtful == "" {
		return "", nil
	}
	u := &undo{tx: w.tx, parts: parts, within: true}
	refusal, err := w.try(u.run)
	_, conflicts := errors.AsType[*conflictError](refusal)
	switch {
	case err != nil:
		return "", err
	case isForbidden(refusal) || conflicts && slices.ContainsFunc(parts, func(p *part) bool { return p.rowSecurity }):
		return "the database role lacks the privileges or row policies on " + doubtful + " to take this step back", nil
	case refusal != nil:
		return "the database would refuse to take this write of " + doubtful + " back" + causeOf(refusal), nil
	case len(u.lost) > 0:
		return fmt.Sprintf("a trigger of %s keeps %s from going back", u.lostIn, strings.Join(u.lost, ", ")), nil
	case u.uncounted:
		return uncounted("its undo"), nil
	case len(u.others) > 0:
		return writesOthers("its undo", u.others), nil
	}
	return "", nil
}

// mayBarUndo reports whether only a trial can show that a part's edits can be taken back.
func (tx *tx) mayBarUndo(p *part) (bool, error) {
	if p.Restricted || p.Rules || slices.ContainsFunc(p.firing(p.undoKinds()), func(g trigger) bool { return g.Constraint || !p.switchable() }) {
		return true, nil
	}
	// Only a foreign key or a trigger can spoil a delete and an insert in the place of an update.
	if (p.Referred || p.runsCode(onInsert|onDelete)) && p.mayNeedReplacing() {
		return true, nil
	}
	c := p.count()
	if c.inserted+c.updated == 0 {
		return false, nil
	}
	refs, err := tx.references(p.table)
	if err != nil {
		return false, err
	}
	for _, ref := range refs {
		child, _, err := tx.childOf(ref)
		if err != nil {
			return false, err
		}
		// Its rows may refer to the new ones and not go back with them, or its code may run though it has none.
		inTheWay := ref.NotValid || ref.Triggered && (ref.OnDelete || ref.OnUpdate) || tx.ignoresTable(child.label) || slices.ContainsFunc(ref.Own, func(name string) bool {
			own, _ := child.column(name)
			return own.generated || tx.ignores(child.label, name)
		})
		// A value that it refers to may have passed from one row to another, or a key may be the same under a new spelling.
		passed := c.rows() > max(c.inserted, c.updated, c.deleted) && !ref.toKey(p.table) ||
			c.inserted > 0 && c.deleted > 0 && slices.ContainsFunc(p.key, func(k column) bool { return !k.isInteger() && k.oid != pgtype.UUIDOID })
		if passed || inTheWay && (c.inserted > 0 || !ref.toKey(p.table)) {
			return true, nil
		}
	}
	return false, nil
}

func causeOf(refusal error) string {
	if e, ok := errors.AsType[*pgconn.PgError](refusal); ok {
		return fmt.Sprintf(" (%s)", strings.TrimSpace("SQLSTATE "+e.Code+" "+e.ConstraintName))
	}
	if _, ok := errors.AsType[*events.Failure](refusal); ok {
		return ", since a trigger or rule does something else in its place"
	}
	return ", since a foreign key ties it to other rows, which may be in a table that is ignored or hidden"
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
