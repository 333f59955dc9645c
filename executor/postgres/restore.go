package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// An undo takes a step's edits back. It compares, writes and reads back under one lock on the rows, so no later change can slip in between.
//
// Invariant: unless it is forced, it commits only if every row that it wrote is as it meant, and it wrote no other.
type undo struct {
	*tx
	parts    []*part
	migrated conflictList // what the schema no longer has room for, and what else holds for every attempt
	derived  bool         // that has a column which would be stale with its trigger switched off
	altered  bool         // the schema is not as it was
	force    bool         // it goes on over conflicts
	yields   bool         // its transaction has other locks, so after a wait for one it is for the caller to start again
	within   bool         // it is tried within the step's own transaction, which after such a wait has to free its locks

	// Of its latest attempt.
	off       []trigger
	last      bool  // no more triggers can be switched off
	locking   *part // while it waits for that part's locks
	conflicts conflictList
	writes    []*part // from the rows as it found them
	absent    []*part // inserted rows that row security may only hide
	aftermath

	scratch row // in which to read one after another
}

func (tx *tx) restore(r target.Request) (target.Outcome, error) {
	if r.Undoes == nil {
		return target.Outcome{}, target.Failf("invalid", "a restore needs the step that it takes back; use undo")
	}
	u, err := tx.load(*r.Undoes)
	if err != nil {
		return target.Outcome{}, err
	}
	u.force = r.Force
	if err := u.run(); hasCode(err, integrityViolations) { // later rows hold a constraint against the old ones
		return target.Outcome{}, &conflictError{u.barred(err)}
	} else if err != nil {
		return target.Outcome{}, err
	}
	if len(u.objections) > 0 && !r.Force {
		return target.Outcome{}, &conflictError{u.objections}
	}
	f, after := effect{parts: slices.DeleteFunc(u.writes, func(p *part) bool { return len(p.edits) == 0 })}, row{}
	if len(f.parts) == 1 && len(f.parts[0].edits) == 1 {
		_, now := f.parts[0].edits[0].rows()
		after = parseRow(state(f.parts[0].veil(now)))
	}
	o := tx.outcome(r, f, after)
	if after = after.with(rowset.Member, f.summary().JSON()); len(u.overridden) > 0 {
		list, _ := json.Marshal(u.overridden) // strings always encode
		after = after.with("set_by_trigger", list)
	}
	o.Result = after.json()
	return o, nil
}

// readRestore gives rules the rows that a restore would change, and the one that it would replace if there is only one.
func (db *database) readRestore(ctx context.Context, r target.Request) (reading target.Reading, err error) {
	changes, undoes := rowset.NewChanges(), cmp.Or(r.Undoes, &target.Effect{})
	for _, c := range undoes.Changes {
		if segments, n := resource.Split(c.Resource), (count{}); c.Before != nil || c.After != nil {
			n.add(c.After != nil, c.Before != nil)
			changes.Add(segments[1], n.inserted*max(c.Rows, 1), n.updated*max(c.Rows, 1), n.deleted*max(c.Rows, 1))
		}
	}
	var found row
	if changes.Rows == 1 {
		err = db.look(ctx, func(tx *tx) error {
			u, err := tx.load(*undoes)
			if err != nil || len(u.parts) == 0 || u.migrated.bars() {
				return err
			}
			err = u.parts[0].locate(tx, false, func(_ int, now row, _ string) { found = parseRow(u.parts[0].veil(now).json()) })
			if _, conflict := errors.AsType[*conflictError](err); conflict {
				return nil // the call names it
			}
			return err
		})
	}
	reading.State = parseRow(state(found)).with(rowset.Member, changes.JSON()).with(catalog.UndoMember, []byte("true")).json()
	return reading, err
}

// barred makes conflicts of a refusal. Force cannot override them.
func (u *undo) barred(refusal error) []events.Conflict {
	if own, ok := errors.AsType[*conflictError](refusal); ok {
		return own.conflicts
	}
	if e, ok := errors.AsType[*pgconn.PgError](refusal); ok && slices.ContainsFunc(u.parts, func(p *part) bool { return len(p.sealed) > 0 }) {
		e.Detail = "" // it may quote one of those
	}
	why, _ := u.explain(refusal)
	c := events.Conflict{Resource: u.name, Note: "the database would refuse to put this back: " + why.Message, Unforceable: true}
	if isForbidden(refusal) {
		c.Note = "the database role may not put this back: " + why.Message
	}
	if len(u.parts) > 0 {
		c.Resource = u.parts[0].subject()
	}
	return []events.Conflict{c}
}

// yielding has a transaction give up waiting for a lock before the database looks for a deadlock, so that it is not another client's that is ended.
const yielding = `SET LOCAL jit = off; SELECT set_config('lock_timeout', (extract(epoch FROM current_setting('deadlock_timeout')::interval) * 400 + 1)::int::text, true)`

// run makes the writes, and lets as many triggers fire as can without spoiling them.
// After a wait for a lock it starts again with that table, and so comes to lock the tables in the order that other clients do.
func (u *undo) run() error {
	if u.migrated.bars() {
		u.conflicts = u.migrated
		return &conflictError{u.migrated}
	}
	if err := u.tx.run(yielding); err != nil {
		return err
	}
	levels, how, pause := u.levels(), together, 20*time.Millisecond
	for {
		last := len(levels) == 1
		refusal, err := u.atomically(func() (bool, error) {
			err := u.attempt(levels[0], how, last)
			return last || !u.inexact && len(u.objections) == 0, err
		})
		_, conflict := errors.AsType[*conflictError](refusal)
		switch {
		case isContested(err) && u.within:
			return err
		case isContested(err) && u.yields && u.locking != nil:
			return &contestedError{err, u.locking.quoted}
		case isContested(err) && wait.Sleep(u.ctx, pause):
			if pause = min(2*pause, 2*time.Second); u.locking != nil {
				u.parts = toFront(u.parts, u.locking)
			}
		case err != nil || conflict:
			return cmp.Or(err, refusal)
		case how < replaced && slices.ContainsFunc(u.writes, func(p *part) bool {
			return p.count().updated > 1 || p.count().updated > 0 && hasCode(refusal, setsIdentity)
		}) &&
			(hasCode(refusal, uniqueViolation) || hasCode(refusal, exclusionViolation) || hasCode(refusal, setsIdentity)):
			how++
		case last || refusal != nil && onlyConstraintsLeft(levels) || refusal == nil && !u.inexact && len(u.objections) == 0:
			return refusal
		default:
			levels = levels[1:]
		}
	}
}

func isContested(err error) bool { return hasCode(err, lockNotAvailable) || hasCode(err, deadlock) }

// A contestedError ends a wait for the locks of a table.
type contestedError struct {
	error
	table string // quoted
}

func (e *contestedError) Unwrap() error { return e.error }

func toFront[T comparable](list []T, first T) []T {
	return append([]T{first}, slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == first })...)
}

func (u *undo) attempt(off []trigger, how way, last bool) error {
	u.aftermath, u.off, u.last = aftermath{}, off, last
	if err := u.compare(true); err != nil {
		return err
	}
	if len(u.conflicts) > 0 && (!u.force || u.conflicts.bars()) {
		return &conflictError{u.conflicts}
	}
	dependents, hidden, err := u.dependents(u.writes)
	if err == nil && len(dependents) > 0 {
		err = &conflictError{dependents}
	}
	if err == nil {
		err = u.proveAbsent()
	}
	var seen bool
	if err == nil {
		u.others, seen, err = u.watched(u.writes, how)
	}
	if err != nil {
		return err
	}
	for label, c := range hidden {
		if !seen || slices.Contains(u.reached, label) {
			return &conflictError{[]events.Conflict{c}}
		}
	}
	for _, p := range u.writes {
		kinds := onInsert | onUpdate | onDelete
		if len(p.edits) == 1 {
			kinds = p.edits[0].kind()
		}
		u.uncounted = u.uncounted || !seen && len(p.edits) > 0 && (p.Rules || p.Functions || slices.ContainsFunc(p.firing(kinds), func(g trigger) bool { return !slices.Contains(off, g) }))
	}
	if u.uncounted {
		u.object(uncounted("the undo"))
	} else if len(u.others) > 0 {
		u.object(writesOthers("the undo", u.others))
	}
	for i, p := range u.writes {
		if last || len(u.objections) == 0 {
			made, err := u.readBack(u.parts[i], p, last)
			if err != nil {
				return err
			}
			u.writes[i] = made
		}
	}
	if len(u.objections) == 0 {
		err = u.replay()
	}
	if err != nil {
		return err
	}
	return u.switchTriggers(off, true)
}

// proveAbsent tells a row that is gone from one that row security hides: only the first can be inserted again.
func (u *undo) proveAbsent() error {
	for _, p := range u.absent {
		refusal, err := u.try(func() error {
			_, err := u.apply([]*part{p}, together)
			return err
		})
		if err != nil {
			return err
		}
		if refusal != nil {
			return &conflictError{[]events.Conflict{{Resource: p.subject(), Unforceable: true,
				Note: "row security may hide the row from this database role, which then cannot delete it; keep this step, or delete it by hand"}}}
		}
	}
	return nil
}
