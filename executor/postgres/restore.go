package postgres

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"example.com/amends/events"
	"example.com/amends/internal/target"
	"example.com/amends/internal/userjson"
)

// restore compares and writes under one lock on the row, so no later change can slip in between.
func (tx *tx) restore(r target.Request) (target.Outcome, error) {
	if r.Undoes == nil {
		return target.Outcome{}, failure("invalid", "a restore needs the step that it takes back; use undo")
	}
	if len(r.Undoes.Changes) == 0 {
		return target.Outcome{Verdict: target.Applied, Result: state(nil), After: state(nil)}, nil
	}
	v, err := tx.reversal(r.Undoes.Changes[0], true)
	if err != nil {
		return target.Outcome{}, err
	}
	conflicts, err := v.changedSince()
	if err != nil {
		return target.Outcome{}, err
	}
	if len(conflicts) > 0 && !r.Force {
		return target.Outcome{}, &conflictError{conflicts}
	}
	found := v.now
	written, err := v.putBack()
	if err != nil {
		return target.Outcome{}, v.obstacle(err, found)
	}
	overridden, err := v.account(found, written, r.Force)
	if err != nil {
		return target.Outcome{}, err
	}
	o := applied(v.table, v.Resource, found, v.now, slices.DeleteFunc(written.names(), func(name string) bool { return !v.owns(name) }))
	if o.Result = state(v.now); len(overridden) > 0 {
		list, _ := json.Marshal(overridden) // strings always encode
		o.Result = userjson.Object(append(parseRow(o.Result), userjson.Member{Name: "set_by_trigger", Value: list})...)
	}
	return o, nil
}

// putBack returns the values that it wrote, and leaves the row as it then is in v.now.
func (v *reversal) putBack() (written row, err error) {
	written = v.stored(v.before.only(names(v.table.columns)))
	switch {
	case v.before == nil && v.now == nil:
	case v.before == nil:
		err = v.delete(v.table, v.now)
		v.now = nil
	case v.now == nil:
		err = v.reinsert(written)
	default:
		// What a trigger set along with the call goes back too, unless it has moved on since.
		moved, err := v.differing(v.after)
		if err != nil {
			return nil, err
		}
		changed := v.before.differences(v.after)
		written = slices.DeleteFunc(written, func(m userjson.Member) bool {
			return !v.owns(m.Name) && (!slices.Contains(changed, m.Name) || slices.Contains(moved, m.Name))
		})
		if values := written.only(written.differences(v.now)); len(values) > 0 {
			v.now, err = v.update(v.table, v.now, values)
		}
		return written, err
	}
	return written, err
}

// reinsert brings a row back. What a trigger sets only on insert, such as created_at, it mends with an update.
func (v *reversal) reinsert(values row) (err error) {
	if v.now, err = v.insert(v.table, values, true); err != nil {
		return err
	}
	if v.table.resource(v.now) != v.Resource {
		return &conflictError{v.whole(nil, "a trigger gives the row another key when it is inserted again; keep this step, and put the row back by hand")}
	}
	wrong := values.differences(v.now)
	if len(wrong) == 0 {
		return nil
	}
	if err := v.run("SAVEPOINT mend"); err != nil {
		return err
	}
	mended, err := v.update(v.table, v.now, values.only(wrong))
	spoils := func(name string) bool { return !slices.Contains(wrong, name) && !v.isBookkeeping(name) }
	if err == nil && len(values.only(wrong).differences(mended)) < len(wrong) && !slices.ContainsFunc(values.differences(mended), spoils) {
		v.now = mended
		return nil
	}
	return v.run("ROLLBACK TO mend")
}

func (v *reversal) isStamp(name string) bool {
	c, _ := v.table.column(name)
	return c.isTime()
}

// isBookkeeping reports whether a column is the database's to keep: a timestamp, or one that the target ignores.
func (v *reversal) isBookkeeping(name string) bool {
	return v.isStamp(name) || slices.Contains(v.ignored, name) || slices.Contains(v.ignored, v.table.label+"."+name)
}

// account returns the columns in which a trigger overrode what was written. The database
// may keep its bookkeeping, unless an update set that itself; anything else is not a restore.
func (v *reversal) account(found, written row, force bool) ([]string, error) {
	overridden := written.differences(v.now)
	var lost []string
	for _, name := range overridden {
		if !v.isBookkeeping(name) || found != nil && v.owns(name) {
			lost = append(lost, name)
		}
		// Unless it is forced, a restore that lost a column is rolled back, and this note with it.
		if _, err := v.query(insertKey, v.standIn(name, written), []byte(v.holder)); err != nil {
			return nil, err
		}
	}
	if found != nil && v.now != nil {
		// The write back may also set off a trigger on a column that it left alone.
		astray := v.before.differences(v.now)
		for _, name := range v.stored(found).differences(v.now) {
			if written.get(name) == nil && slices.Contains(astray, name) && !v.isBookkeeping(name) {
				lost, overridden = append(lost, name), append(overridden, name)
			}
		}
	}
	if len(lost) > 0 && !force {
		return nil, &conflictError{v.at(lost, v.now, "a trigger keeps this column from going back, so nothing was written; "+
			"keep this step, or force the undo and set the column by hand. Name a mere counter in the URL's "+ignoreParameter)}
	}
	return overridden, nil
}

// obstacle makes a conflict of a constraint that later rows hold against the old one. Force cannot override it.
func (v *reversal) obstacle(err error, now row) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	own, failed := errors.AsType[*events.Failure](err)
	if refused && strings.HasPrefix(refusal.Code, integrityViolations) || failed && own.Code == codeCascade {
		why, _ := v.explain(err)
		return &conflictError{v.whole(now, why.Message)}
	}
	return err
}
