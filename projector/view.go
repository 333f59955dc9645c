package projector

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/overlay"
	"example.com/amends/internal/rules"
)

// A View is the ledger's state at one moment, for one goroutine.
type View struct {
	*rules.State
	rows reader
	head events.Head
}

// Read runs f on the rows as they are now stored. To include an event, Sync first.
func (v *Views) Read(f func(*View) error) error {
	v.open.RLock()
	db := v.db
	if db == nil {
		v.open.RUnlock()
		return errClosed
	}
	v.readers.Add(1)
	v.open.RUnlock()
	defer v.readers.Done()

	snapshot := db.NewSnapshot()
	view := &View{rows: reader{snapshot}}
	rows := overlay.New(view.rows)
	view.State = rules.NewState(rows, v.vault, v.catalogs)
	if at, ok := rows.Get(cursorKey, func() any { return new(cursor) }).(*cursor); ok {
		view.head = at.Head
	}
	defer snapshot.Close()
	err := f(view)
	// A row that could not be read looks absent to f, so that fault comes first.
	return cmp.Or(view.Err(), err)
}

// Position returns that of the last event in the view.
func (v *View) Position() uint64 { return v.head.Position }

// Head returns the last frame in the view.
func (v *View) Head() events.Head { return v.head }

// each decodes the rows in a range.
func each[T any](v *View, lower, upper string, backwards bool, visit func(key string, row *T) bool) error {
	return v.rows.scan(lower, upper, backwards, func(key string, value []byte) (bool, error) {
		row := new(T)
		if err := events.Unmarshal(value, row); err != nil {
			return false, unreadable(err)
		}
		return visit(key, row), v.Err()
	})
}

// Rows visits every row, in key order. Equal ledgers give equal rows.
func (v *View) Rows(visit func(key string, value []byte) bool) error {
	return v.rows.scan("", after(""), false, func(key string, value []byte) (bool, error) { return visit(key, value), nil })
}

// Records visits the committed records below parent whose resources come after from, in order.
func (v *View) Records(parent, from string, visit func(resource string, value events.Payload) bool) error {
	return v.RecordsOf("", parent, from, visit)
}

// RecordsOf is Records as a live intent sees them, with its own writes.
func (v *View) RecordsOf(intent, parent, from string, visit func(resource string, value events.Payload) bool) error {
	prefix := rules.RecordPrefix + parent + "/"
	return each(v, max(prefix, rules.RecordPrefix+from+"\x00"), after(prefix), false, func(key string, row *rules.Record) bool {
		value := v.Visible(row, intent)
		return value.IsZero() || visit(strings.TrimPrefix(key, rules.RecordPrefix), value)
	})
}

// Savepoints visits every owner's savepoints, by owner and name.
func (v *View) Savepoints(visit func(*rules.Savepoint) bool) error {
	return each(v, rules.SavepointPrefix, after(rules.SavepointPrefix), false, func(_ string, s *rules.Savepoint) bool { return visit(s) })
}

// A Refusal is a no that made no intent.
type Refusal struct {
	Position uint64      `json:"position"`
	Time     events.Time `json:"time"`
	Actor    string      `json:"actor"`
	events.RequestRefused
}

// Refusals visits those from a position on.
func (v *View) Refusals(from uint64, visit func(Refusal) bool) error {
	return each(v, at(refusalPrefix, from), after(refusalPrefix), false, func(_ string, r *Refusal) bool { return visit(*r) })
}

// checkpointAt returns the latest head, up to a position, from which the ledger can be followed.
func (v *View) checkpointAt(position uint64) (head events.Head, err error) {
	err = each(v, checkpointPrefix, at(checkpointPrefix, position+1), true, func(_ string, h *events.Head) bool {
		head = *h
		return false
	})
	return head, err
}

// A Write is one call that changed one resource. Its intent may still be live.
type Write struct {
	Cursor, Resource string
	Position         uint64
	Intent           string
	events.Ref
}

// History visits a resource's writes, oldest first; with below, then those of
// each resource beneath it. It continues after the Write whose Cursor is from.
func (v *View) History(resource string, below bool, from string, visit func(Write) bool) error {
	prefixes := []string{historyKey(resource)}
	if below {
		prefixes = append(prefixes, historyPrefix+resource+"/")
	}
	more := true
	var err error
	for _, prefix := range prefixes {
		if more && err == nil {
			err = v.writes(max(prefix, historyPrefix+from+"\x00"), after(prefix), false, func(w Write) bool {
				more = visit(w)
				return more
			})
		}
	}
	return err
}

// WritesAfter visits a resource's writes that come after a position, oldest first.
func (v *View) WritesAfter(resource string, position uint64, visit func(Write) bool) error {
	return v.writes(at(historyKey(resource), position+1), after(historyKey(resource)), false, visit)
}

func (v *View) writes(lower, upper string, backwards bool, visit func(Write) bool) error {
	var malformed error
	err := each(v, lower, upper, backwards, func(key string, row *write) bool {
		w := Write{Cursor: strings.TrimPrefix(key, historyPrefix), Intent: row.Intent, Ref: events.Ref{Step: row.Step, Inverse: row.Inverse}}
		w.Resource, _, _ = strings.Cut(w.Cursor, "\x00")
		w.Position, malformed = positionOf(key)
		return malformed == nil && visit(w)
	})
	return errors.Join(err, malformed)
}

// RecordAt returns a record as the intents that had ended by a position left it.
func (v *View) RecordAt(resource string, position uint64) (value events.Payload, err error) {
	prefix := historyKey(resource)
	err = v.writes(prefix, at(prefix, position+1), true, func(w Write) bool {
		in, st := v.Find(events.StepID{Intent: w.Intent, Step: w.Step})
		if !in.Final() || in.Last > position {
			return true
		}
		changes := st.Action(w.Inverse).Changes
		if i := slices.IndexFunc(changes, func(c events.Change) bool { return c.Resource == resource }); i >= 0 {
			value = changes[i].After
		}
		return false
	})
	return value, err
}
