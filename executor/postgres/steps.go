package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// The steps table has a row for each key. With an outcome, the write committed.
// Without one it is a fence, which a look-up left when it found no write. What
// the write did is not there: the ledger has it before the commit is asked for.
//
// Invariant: once a look-up has answered "absent", no earlier attempt commits.
// An attempt locks its key's row before it writes, so the look-up either waits
// for its end, or comes first. Then the fence stops every attempt but those of
// its holder, the connection that looked; and that one looks only when it has
// no attempt under way. Its next attempt, with the same key, goes through.
const (
	steps     = catalog.StepsTable
	committed = "committed"

	createSteps = `SELECT pg_advisory_xact_lock(hashtext('` + steps + `'));
		CREATE TABLE IF NOT EXISTS ` + steps + ` (key text PRIMARY KEY, holder text NOT NULL, outcome text, at timestamptz NOT NULL DEFAULT now())`

	insertKey = `INSERT INTO ` + steps + ` AS s (key, holder) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET at = now()`
	claimKey  = insertKey + ` RETURNING s.outcome, s.holder`
	fenceKey  = insertKey + `, holder = excluded.holder RETURNING s.outcome, s.holder`
)

// keyLifetime is how long after a call its absence from the table proves anything.
const keyLifetime = 30 * 24 * time.Hour

var errFenced = &doubtError{errors.New("another connection has looked this call up, and fenced it")}

// once makes a write, unless its key has been used.
func (db *database) once(r target.Request, transact func(func(*tx) error) error, perform func(*tx, target.Request) (target.Outcome, error)) (o target.Outcome) {
	if r.Key == "" {
		return db.notApplied(target.Failf("invalid", "a write needs a step key"))
	}
	if _, twice := db.open.LoadOrStore(r.Key, nil); twice {
		return db.unknown("not sent", errUnderWay)
	}
	defer db.open.Delete(r.Key)
	err := transact(func(tx *tx) error {
		stored, holder, err := tx.lockKey(claimKey, r.Key)
		switch {
		case err != nil:
			return err
		case stored != nil:
			o, err = decodeOutcome(stored, r)
			o.Replayed = true
			return err
		case holder != db.holder:
			return errFenced
		}
		if o, err = perform(tx, r); err != nil {
			return err
		}
		return tx.commitWith(r, o)
	})
	if doubt, ok := errors.AsType[*doubtError](err); ok {
		return db.unknown("the database did not confirm the commit", doubt.error)
	} else if err != nil {
		return db.notApplied(err)
	}
	return o
}

// commitWith commits a write together with its key, once the ledger has its outcome.
func (tx *tx) commitWith(r target.Request, o target.Outcome) error {
	marked, err := tx.query(`UPDATE `+steps+` SET outcome = '`+committed+`' WHERE key = $1`, []byte(r.Key))
	if err != nil {
		return err
	}
	if marked.count != 1 {
		return target.Failf("rejected", "the step's key is no longer in the table %s; a statement must not begin another transaction, nor a trigger or policy guard that table", steps)
	}
	var discarding errgroup.Group // the database has nothing else to do meanwhile
	discarding.Go(tx.lastWatch.discard)
	staging := r.Stage(tx.ctx, o)
	if err = discarding.Wait(); staging != nil {
		return errors.New("the write was not committed: " + staging.Error()) // not wrapped: no cause of the ledger's is for good
	} else if err != nil {
		return err
	}
	return tx.commit()
}

var errUnderWay = errors.New("an earlier attempt is still under way")

func (db *database) Lookup(ctx context.Context, r target.Request) target.Outcome {
	const lead = "the table " + steps + " could not be asked"
	if _, open := db.open.Load(r.Key); open {
		return db.unknown(lead, errUnderWay)
	}
	o := target.Outcome{Verdict: target.Absent}
	err := db.transact(ctx, beginWriting, func(tx *tx) error {
		stored, _, err := tx.lockKey(fenceKey, r.Key)
		if stored != nil {
			o, err = decodeOutcome(stored, r)
		}
		if err != nil {
			return err
		}
		return tx.commit()
	})
	if err != nil {
		return db.unknown(lead, err)
	}
	if o.Verdict == target.Absent && time.Since(r.Now) > keyLifetime {
		return target.Outcome{Final: true, Error: target.Failf("key_lapsed", "%s keeps a key for %d days, and this call is older", steps, keyLifetime/(24*time.Hour))}
	}
	o.Exact = true
	return o
}

func (tx *tx) hasSteps() (bool, error) {
	r, err := tx.query(`SELECT WHERE to_regclass('` + steps + `') IS NOT NULL`)
	return r.count > 0, err
}

// lockKey waits for any transaction that has the key, and creates the table at its first use.
func (tx *tx) lockKey(statement, key string) (outcome []byte, holder string, err error) {
	exists, err := tx.hasSteps()
	if err == nil && !exists {
		if err = tx.run(createSteps); err != nil && !hasCode(err, readOnly) {
			if why, definite := tx.explain(err); definite {
				err = target.Failf(why.Code, "cannot create the table %s: %s; grant CREATE on the schema, or create it as docs/reference/postgres.md shows", steps, why.Message)
			}
		}
	}
	var r result
	if err == nil {
		r, err = tx.queryUpTo(messageBytesMax, statement, []byte(key), []byte(tx.holder))
	}
	if err != nil {
		return nil, "", err
	}
	if len(r.rows) != 1 {
		return nil, "", target.Failf("rejected", "the table %s did not take the step's key; remove any trigger or rule from it", steps)
	}
	return r.rows[0][0], string(r.rows[0][1]), nil
}

// decodeOutcome reads the word that a write left, or the whole outcome that an earlier release did.
func decodeOutcome(stored []byte, r target.Request) (target.Outcome, error) {
	if string(stored) == committed {
		return target.Outcome{Verdict: target.Applied}, nil
	}
	if string(stored) == escaped {
		return target.Outcome{Final: true, Error: target.Failf("unclear", escapedWords)}, nil
	}
	var s struct {
		Result, Before, After json.RawMessage
		Resource, Halt        string
		Fields                []string
	}
	if err := json.Unmarshal(stored, &s); err != nil || s.Result == nil {
		return target.Outcome{}, &doubtError{fmt.Errorf("the outcome that %s has for %s is damaged", steps, r.Key)}
	}
	o := target.Outcome{Verdict: target.Applied, Result: s.Result, Halt: s.Halt}
	if r.Capability.BuiltIn {
		o.After = state(rowIn(s.Result))
	}
	if s.Resource != "" {
		o.After, o.Resources = state(parseRow(s.After)), []string{s.Resource}
		o.Changes = []target.Change{{Resource: s.Resource, Before: parseRow(s.Before).json(), After: parseRow(s.After).json(), Fields: s.Fields}}
	}
	return o, nil
}
