// Package overlay keeps changed rows in memory, above a store that will get them later.
package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/amends/events"
)

// ErrUnreadable marks a base that is damaged. Since it is a view, it can be rebuilt.
var ErrUnreadable = errors.New("the views are unreadable")

// A Base holds encoded rows.
type Base interface {
	// Load returns a row's bytes, or nil.
	Load(key string) ([]byte, error)
	// Keys lists the keys that start with prefix.
	Keys(prefix string) ([]string, error)
}

// An Opener reads rows whose text is sealed.
type Opener interface {
	// RowKeys returns the other keys that a row may be stored under.
	RowKeys(key string) ([]string, error)
	// OpenRow opens the text of a row that was decoded from stored.
	OpenRow(stored []byte, row any) error
}

// An Overlay is a rules.Rows. It is not safe for concurrent use.
type Overlay struct {
	Opener Opener // nil leaves rows as they are stored

	base  cache
	rows  map[string]entry
	order []stamp // each change, oldest first
	frame uint64
	err   error
}

type entry struct {
	row   any // nil if deleted
	frame uint64
}

type stamp struct {
	key   string
	frame uint64
}

// New returns an empty overlay.
func New(base Base) *Overlay { return &Overlay{base: newCache(base), rows: map[string]entry{}} }

// Get implements rules.Rows.
func (o *Overlay) Get(key string, blank func() any) any {
	if e, ok := o.rows[key]; ok {
		return e.row
	}
	// One who only asks whether a row is there decodes it as another type.
	if row, known := o.base.decoded[key]; known && (row == nil || reflect.TypeOf(row) == reflect.TypeOf(blank())) {
		return row
	}
	var row any
	data, err := o.load(key)
	if data != nil {
		row = blank()
		if err = events.Unmarshal(data, row); err == nil && o.Opener != nil {
			o.err = cmp.Or(o.err, o.Opener.OpenRow(data, row))
		}
	}
	if err != nil {
		o.err = cmp.Or(o.err, fmt.Errorf("%w: row %q: %w", ErrUnreadable, key, err))
		return nil
	}
	o.base.decoded[key] = row
	return row
}

func (o *Overlay) load(key string) ([]byte, error) {
	data, err := o.base.Load(key)
	if data != nil || err != nil || o.Opener == nil {
		return data, err
	}
	others, failed := o.Opener.RowKeys(key)
	o.err = cmp.Or(o.err, failed)
	for i := 0; i < len(others) && data == nil && err == nil; i++ {
		data, err = o.base.Load(others[i])
	}
	return data, err
}

// Put implements rules.Rows.
func (o *Overlay) Put(key string, row any) {
	if old, ok := o.rows[key]; !ok || old.frame != o.frame {
		o.order = append(o.order, stamp{key, o.frame})
	}
	o.rows[key] = entry{row, o.frame}
}

// Keys implements rules.Rows.
func (o *Overlay) Keys(prefix string) []string {
	keys, err := o.base.Keys(prefix)
	if err != nil {
		o.err = cmp.Or(o.err, fmt.Errorf("%w: rows %q: %w", ErrUnreadable, prefix, err))
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { _, changed := o.rows[key]; return changed })
	for key, e := range o.rows {
		if e.row != nil && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Err implements rules.Rows.
func (o *Overlay) Err() error { return o.err }

// Len returns how many rows are held.
func (o *Overlay) Len() int { return len(o.rows) }

// Begin says which frame the coming changes belong to.
func (o *Overlay) Begin(frame uint64) { o.frame = frame }

// Trim forgets the rows whose last change is in a frame that the base now holds, and with them all that it has read.
func (o *Overlay) Trim(frame uint64) {
	n := 0
	for ; n < len(o.order) && o.order[n].frame <= frame; n++ {
		if key := o.order[n].key; o.rows[key].frame <= frame {
			delete(o.rows, key)
		}
	}
	if n > 0 {
		o.order = slices.Delete(o.order, 0, n)
		o.base.forget()
	}
}

// Drain hands over every row, encoded and in key order, and forgets them. A
// deleted row's bytes are nil.
func (o *Overlay) Drain(store func(key string, data []byte) error) error {
	keys := slices.AppendSeq(make([]string, 0, len(o.rows)), maps.Keys(o.rows))
	slices.Sort(keys)
	for _, key := range keys {
		var data []byte
		var err error
		if row := o.rows[key].row; row != nil {
			data, err = events.Marshal(row)
		}
		if err == nil {
			err = store(key, data)
		}
		if err != nil {
			return fmt.Errorf("store row %q: %w", key, err)
		}
	}
	clear(o.rows)
	o.order = o.order[:0]
	o.base.forget()
	return nil
}
