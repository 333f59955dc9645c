package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target"
)

func restore(ctx context.Context, r target.Request) (update, error) {
	name, err := subject(r)
	if err != nil {
		return update{}, err
	}
	v, err := reverse(ctx, r.Store, r.Undoes.Changes, r.Force)
	if err != nil {
		return update{}, err
	}
	if len(v.conflicts) > 0 {
		first := v.conflicts[0]
		if first.Note != "" {
			return update{conflicts: v.conflicts}, target.Failf("conflict", "%s cannot be put back: %s", label(first.Resource), first.Note)
		}
		return update{conflicts: v.conflicts}, target.Failf("conflict", "%s has changed since; undo the later change first, or keep it, or force this undo", label(first.Resource))
	}
	return update{value: v.values[name], changes: v.changes, result: userjson.Object(count("changed", len(v.changes)))}, nil
}

// A reversal is what taking back a call comes to.
type reversal struct {
	store target.Store
	force bool

	values    map[string][]byte // what each resource of the call would hold
	changes   []target.Change
	conflicts []events.Conflict
}

func reverse(ctx context.Context, store target.Store, changes []target.Change, force bool) (*reversal, error) {
	v := &reversal{store: store, force: force, values: map[string][]byte{}}
	name := subjectOf(changes)
	if name == "" {
		return v, nil
	}
	var modelChange target.Change
	for _, c := range changes {
		if c.Resource == modelOf(name) {
			modelChange = c
		}
		if err := v.revert(c, name); err != nil {
			return nil, err
		}
	}
	switch {
	case len(v.conflicts) > 0:
		return v, nil
	case name == modelOf(name):
		return v, v.fitCollection(ctx, name, modelChange)
	}
	return v, v.fitRecord(changes[0])
}

func (v *reversal) refuse(conflicts ...events.Conflict) {
	v.conflicts = append(v.conflicts, conflicts...)
}

// revert puts back the fields of one change.
func (v *reversal) revert(c target.Change, subject string) error {
	now, err := v.store.Get(c.Resource)
	if err != nil {
		return err
	}
	if conflicts := compare(c, c.After, now); len(conflicts) > 0 && !v.force {
		v.refuse(conflicts...)
		return nil
	}
	if now == nil && c.Resource != subject {
		return nil // Taking back a change of the model brings no deleted record to life.
	}
	next := putBack(c, now)
	if err := checkSize(c.Resource, next); err != nil {
		v.refuse(conflict(c.Resource, "", c.Before, c.After, now, err.Error()))
	}
	v.values[c.Resource] = next
	if bytes.Equal(now, c.After) && !bytes.Equal(now, next) { // the fields are known, and finding them again parses the record twice
		v.changes = append(v.changes, target.Change{Resource: c.Resource, Before: now, After: next, Fields: c.Fields})
	} else {
		v.changes = append(v.changes, changed(c.Resource, now, next)...)
	}
	return nil
}

// putBack returns now with the fields that c changed as c found them.
func putBack(c target.Change, now []byte) []byte {
	if now == nil || userjson.Equal(now, c.After) {
		return c.Before
	}
	before, next := &tree{value: c.Before}, &tree{value: now}
	for _, pointer := range fieldsOf(c) {
		path := userjson.Names(pointer)
		was, _ := before.get(path...)
		if _, depth := next.get(path...); depth < len(path) {
			if was == nil {
				continue
			}
			// An object on the way is gone, and comes back whole.
			path = path[:depth]
			was, _ = before.get(path...)
		}
		next.put(was, path...)
	}
	return next.bytes()
}

// fitRecord checks a restored record against the model in force. Force cannot
// override that: a record trimmed to fit would not be what the undo promised.
func (v *reversal) fitRecord(c target.Change) error {
	next := v.values[c.Resource]
	if next == nil {
		return nil
	}
	stored, err := v.store.Get(modelOf(c.Resource))
	if err != nil {
		return err
	}
	m, err := parseModel(stored)
	if err != nil {
		return err
	}
	if misfit := m.check(next); misfit != nil {
		now, err := v.store.Get(c.Resource)
		v.refuse(conflict(c.Resource, "", c.Before, c.After, now,
			fmt.Sprintf("it would not fit today's model: %v; undo the change of the model first, or keep this step", misfit)))
		return err
	}
	return nil
}

var errEnough = errors.New("enough conflicts")

// fitCollection checks every record against a restored model. Force brings the
// fields whose definition is restored into line, as add_field and drop_field do.
func (v *reversal) fitCollection(ctx context.Context, name string, c target.Change) error {
	stored, ok := v.values[name]
	if !ok { // A forced restore found the model as it wanted it, and changed only records.
		var err error
		if stored, err = v.store.Get(name); err != nil {
			return err
		}
		v.values[name] = stored
	}
	m, err := parseModel(stored)
	if f, ok := errors.AsType[*events.Failure](err); ok {
		now, err := v.store.Get(name)
		v.refuse(conflict(name, "", c.Before, c.After, now, f.Message))
		return err
	}
	if m == nil {
		return err
	}
	var names []string
	for _, pointer := range fieldsOf(c) {
		if path := userjson.Names(pointer); v.force && len(path) >= 2 {
			names = append(names, path[1])
		}
	}

	var mended rewrite
	misfitBytes := 0
	err = v.store.Scan(ctx, name, func(record string, now []byte) error {
		next, restored := v.values[record]
		if !restored {
			next = now
		}
		misfit := m.check(next)
		if misfit == nil {
			return nil
		}
		if next = m.conform(now, names); !restored && m.check(next) == nil {
			return mended.add(record, now, next)
		}
		v.refuse(conflict(record, "", nil, nil, now,
			fmt.Sprintf("it would not fit the restored model: %v; undo the later writes or change this record first", misfit)))
		// Not even force could rewrite more, so nobody will confirm the count.
		if misfitBytes += len(now); len(v.conflicts) > rewriteRecordsMax || misfitBytes > rewriteBytesMax {
			return errEnough
		}
		return nil
	})
	v.changes = append(v.changes, mended.changes...)
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
