package projector

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/rs/zerolog"
)

const (
	memtableBytes = 8 << 20
	// Pebble takes the room for its two memtables out of the cache. With none left for blocks,
	// each read of a row decompresses an index and a block, and costs more the larger the store is.
	cacheBytes = 2*memtableBytes + 8<<20
)

// openPebble opens the store without a write-ahead log: the ledger is that log.
// After a crash Pebble holds an earlier batch's rows with that batch's cursor.
func openPebble(dir string, readOnly bool, watch *backgroundFault, log zerolog.Logger) (db *pebble.DB, err error) {
	defer func() {
		if fatal := recover(); fatal != nil {
			err = fmt.Errorf("%v", fatal)
		}
	}()
	options := &pebble.Options{
		CacheSize: cacheBytes, MemTableSize: memtableBytes, DisableWAL: true, ReadOnly: readOnly,
		FormatMajorVersion: pebble.FormatTableFormatV6, Logger: pebbleLog{log},
		EventListener: watch.listener(log),
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// With Pebble's default, Snappy in blocks of 4 KiB, the rows of an intent of `make bench` take 1,010 bytes and not 750.
	options.Levels[0].BlockSize = 8 << 10
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	return pebble.Open(dir, options)
}

type pebbleLog struct{ log zerolog.Logger }

func (l pebbleLog) Infof(format string, args ...any)  { l.log.Debug().Msgf("pebble: "+format, args...) }
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Warn().Msgf("pebble: "+format, args...) }
func (l pebbleLog) Fatalf(format string, args ...any) { panic(fmt.Sprintf("pebble: "+format, args...)) }

var rowsRead atomic.Uint64

// RowsRead returns how many rows the process has asked its stores for.
func RowsRead() uint64 { return rowsRead.Load() }

// A reader is the store or a snapshot of it, as an overlay.Base.
type reader struct{ from pebble.Reader }

func (r reader) Load(key string) ([]byte, error) {
	rowsRead.Add(1)
	value, closer, err := r.from.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

func (r reader) Keys(prefix string) (keys []string, err error) {
	err = r.scan(prefix, after(prefix), false, func(key string, _ []byte) (bool, error) {
		keys = append(keys, key)
		return true, nil
	})
	return keys, err
}

// Scan implements overlay.Scanner.
func (r reader) Scan(prefix string, visit func(key string, data []byte) bool) error {
	return r.scan(prefix, after(prefix), false, func(key string, data []byte) (bool, error) { return visit(key, data), nil })
}

// Scan implements overlay.Scanner.
func (v *Views) Scan(prefix string, visit func(key string, data []byte) bool) error {
	v.open.RLock()
	defer v.open.RUnlock()
	if v.db == nil {
		return errClosed
	}
	return v.reader.Scan(prefix, visit)
}

// after returns the first key past all that start with prefix. Keys are UTF-8, which never holds 0xff.
func after(prefix string) string { return prefix + "\xff" }

// scan visits the rows from lower up to but not including upper, until visit
// says no. A value is valid only during its visit.
func (r reader) scan(lower, upper string, backwards bool, visit func(key string, value []byte) (bool, error)) (err error) {
	if lower >= upper {
		return nil
	}
	it, err := r.from.NewIter(&pebble.IterOptions{LowerBound: []byte(lower), UpperBound: []byte(upper)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unreadable(it.Close())) }()
	first, next := it.First, it.Next
	if backwards {
		first, next = it.Last, it.Prev
	}
	for more := first(); more; more = more && next() {
		rowsRead.Add(1)
		value, err := it.ValueAndErr()
		if err != nil {
			return unreadable(err)
		}
		if more, err = visit(string(it.Key()), value); err != nil {
			return err
		}
	}
	return nil
}
