package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

const (
	locateTimeout = time.Second
	// locatePause keeps a database that does not answer from holding up every step of every submission.
	locatePause = 10 * time.Second
)

// A rowCall is the arguments of insert, update, delete or get.
type rowCall struct {
	op, table   string
	key, values row
}

func parseCall(r target.Request) rowCall {
	args := parseRow(r.Args)
	c := rowCall{op: r.Capability.Name, key: parseRow(args.get("key")), values: parseRow(args.get("set"))}
	if c.table, _ = userjson.Text(args.get("table")); c.op == "insert" {
		c.values = parseRow(args.get("row"))
		c.key = c.values
	}
	return c
}

// subject returns the call's table, and its row as it is now. The name is empty if the database is still to choose the key.
func (tx *tx) subject(c rowCall, lock bool) (t *table, name string, found row, err error) {
	if t, err = tx.listed(c.table, lock); err != nil {
		return nil, "", nil, err
	}
	whole := t.resource(c.key) != ""
	if c.op == "insert" && !whole {
		return t, "", nil, nil
	}
	if c.op != "insert" && (!whole || len(c.key) != len(t.key)) {
		return nil, "", nil, target.Failf("invalid", "key must have a value for each column of the primary key of %s, and no other: %s",
			t.label, strings.Join(names(t.key), ", "))
	}
	if found, err = tx.fetch(t, c.key, lock && c.op != "insert"); err == nil {
		name, err = tx.nameOf(t, c.key, found)
	}
	return t, name, found, err
}

func state(r row) []byte { return userjson.Object(userjson.Member{Name: "row", Value: r.json()}) }

func rowIn(state []byte) row { return parseRow(parseRow(state).get("row")) }

// readRow does not fail on a missing row: the intent that deleted it may yet be unwound, and holds its lock.
func (db *database) readRow(ctx context.Context, r target.Request) (reading target.Reading, err error) {
	c, rehearses := parseCall(r), false
	err = db.look(ctx, func(tx *tx) error {
		t, name, found, err := tx.subject(c, false)
		if reading.State = state(found); name != "" {
			reading.Resources = []string{name}
		}
		if reading.Digest = events.Digest(reading.State); err != nil || c.op == "get" || !r.Rehearse || r.Result != nil {
			return err
		}
		if err := tx.examine(t); err != nil {
			return err
		}
		changes, n := rowset.NewChanges(), count{}
		n.add(c.op != "insert", c.op != "delete")
		changes.Add(t.label, n.inserted, n.updated, n.deleted)
		reading.State, rehearses = parseRow(reading.State).with(rowset.Member, changes.JSON()).json(), !c.plain(t)
		return nil
	})
	if err == nil && rehearses {
		err = db.dryRun(ctx, func(tx *tx) error {
			_, err := tx.try(func() error { // a write that is refused now will say so itself, if it still is
				o, err := tx.writeRow(r, c, nil)
				if err == nil {
					reading.State, reading.Touched, reading.Changes = o.Found.State, o.Found.Touched, o.Found.Changes
				}
				return err
			})
			return err
		})
	}
	return reading, err
}

// plain reports whether the write, and its undo, are sure to change just its row.
func (c rowCall) plain(t *table) bool {
	return !t.Restricted && !t.runsCode(c.kinds()) && (c.op == "insert" || !t.Cascades)
}

// kinds returns the bits of the triggers that the write and its undo set off.
func (c rowCall) kinds() int {
	if c.op == "update" {
		return onUpdate
	}
	return onInsert | onDelete
}

func (tx *tx) callRow(r target.Request) (target.Outcome, error) {
	c := parseCall(r)
	if c.op == "get" {
		t, name, found, err := tx.subject(c, false)
		if err == nil && found == nil {
			err = t.missing(name)
		}
		if err != nil {
			return target.Outcome{}, err
		}
		return target.Outcome{Verdict: target.Applied, After: state(found), Result: c.result(t, found, found)}, nil
	}
	if r.Undoes != nil { // a declared inverse is not judged
		return tx.writeRow(r, c, nil)
	}
	return tx.writeRow(r, c, r.Before)
}

func (t *table) missing(name string) error {
	if t.rowSecurity {
		return target.Failf("not_found", "%s does not exist, or row security hides it from this database role; check the key and the policies", name)
	}
	return target.Failf("not_found", "%s does not exist; check the key, or insert the row first", name)
}

// writeRow makes an insert, update or delete. judged is the state that the policy and any approver saw, if they did.
func (tx *tx) writeRow(r target.Request, c rowCall, judged []byte) (target.Outcome, error) {
	t, name, before, err := tx.subject(c, true)
	if err == nil {
		err = tx.examine(t)
	}
	switch {
	case err != nil:
	case c.op == "insert" && before != nil:
		err = target.Failf("exists", "%s already exists; use update to change it", name)
	case c.op == "insert":
	case before == nil:
		err = t.missing(name)
	case judged != nil && !slices.Equal(rowIn(judged).json(), before.json()):
		err = target.Failf("changed", "%s was changed from outside the ledger since this step read it; submit the intent again", name)
	case t.Cascades:
		intended := edit{before: before.json()}
		if c.op == "update" {
			intended.after = c.values.only(c.values.differences(before)).json()
		}
		err = tx.refuseCascade(&part{table: t, edits: []edit{intended}})
	}
	var w *watch
	if err == nil && !c.plain(t) {
		w, err = tx.watch()
	}
	var after row
	switch {
	case err != nil:
	case c.op == "insert":
		if after, err = tx.insert(t, c.values); err == nil {
			_, err = tx.nameOf(t, nil, after)
		}
	case c.op == "update":
		after, err = tx.update(t, before, c.values)
	default:
		err = tx.delete(t, before)
	}
	var f effect
	if err == nil {
		f, err = c.effect(w, t, before, after)
	}
	if err != nil {
		return target.Outcome{}, err
	}
	o := tx.found(r, f, tx.outcome(r, f, parseRow(state(after))), parseRow(state(before)))
	o.Result, o.Found.Digest = c.result(t, before, after), events.Digest(state(before))
	return o, nil
}

// effect returns all that a write did. Where its table is not captured, its own row is all that can go back.
func (c rowCall) effect(w *watch, t *table, before, after row) (f effect, err error) {
	named := map[string]bool{t.schema: true, t.name: true}
	for _, m := range c.values {
		named[m.Name] = true
	}
	own := &part{table: t}
	if own.add(before, after, func(name string) bool { return named[name] }); w == nil {
		if len(own.edits) > 0 {
			f.parts = []*part{own.knowing()}
		}
		return f, nil
	}
	if err := w.stop(); err != nil {
		return f, err
	}
	w.codeless = !t.runsCode(c.kinds()) && !t.Captured // and refuseCascade has seen to its foreign keys
	if t.Captured {
		return w.effect(named, nil)
	}
	if counted, ok := w.written[t.label]; ok && len(own.edits) == 0 { // an update to the same values
		counted.updated--
		if w.written[t.label] = counted; counted.rows() == 0 {
			delete(w.written, t.label)
		}
	}
	return w.effect(named, own)
}

func (c rowCall) result(t *table, before, after row) []byte {
	key := slices.Concat(after, before)[:len(t.columns)].only(names(t.key))
	return row{{Name: "table", Value: userjson.String(c.table)}, {Name: "key", Value: key.json()}, {Name: "row", Value: after.json()}}.json()
}

// Preview shows a row's values as they were given, and counts all that would change. A rehearsal lists those rows.
func (db *database) Preview(_ context.Context, r target.Request) (before, after []byte, err error) {
	if !r.Capability.Traits().ListsChanges || r.Capability.InverseOnly {
		return r.Before, nil, nil
	}
	prior := parseRow(r.Before)
	if r.Capability.Traits().Unnamed {
		return nil, prior.only([]string{rowset.Member, catalog.CannotUndoMember}).json(), nil
	}
	c, next := parseCall(r), rowIn(r.Before)
	switch c.op {
	case "insert":
		next = c.values
	case "delete":
		next = nil
	}
	for i, m := range next {
		if value := c.values.get(m.Name); value != nil {
			next[i].Value = value
		}
	}
	return prior.without(rowset.Member).json(), parseRow(state(next)).with(rowset.Member, prior.get(rowset.Member)).json(), nil
}

// Locate names the row by its key as the call spells it, which is usually how
// the database does. Intents then take their rows together, and cannot deadlock.
func (db *database) Locate(r target.Request) []string {
	if !r.Capability.BuiltIn || r.Capability.Traits().Unnamed {
		return nil
	}
	c := parseCall(r)
	known, ok := db.keys.Load(c.table)
	if !ok && time.Now().UnixNano() > db.quietAt.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), locateTimeout)
		defer cancel()
		err := db.look(ctx, func(tx *tx) error {
			_, err := tx.listed(c.table, false)
			return err
		})
		known, ok = db.keys.Load(c.table)
		if _, answered := errors.AsType[*events.Failure](err); err != nil && !answered { // Read will say what is wrong
			db.quietAt.Store(time.Now().Add(locatePause).UnixNano())
		}
	}
	if ok {
		if name := known.(*table).resource(c.key); name != "" && len(name) <= resource.BytesMax {
			return []string{name}
		}
	}
	return nil
}
