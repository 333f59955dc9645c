package streams

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/amends/internal/base/durable"
)

// blockFiles does for a stream's files what JetStream leaves undone. It syncs a
// block's bytes, but not the folder entries that lead to the block, and POSIX
// does not promise that those outlast a power cut. It also goes on acknowledging
// messages into a file that someone has deleted. It is nil for a stream on a cluster.
type blockFiles struct {
	blockDir

	mu     sync.Mutex
	block  int   // the newest whose entry is synced
	size   int64 // that it is known to have reached
	synced uint64
}

// openBlockFiles syncs the way to a stream's blocks, and the newest of them: a
// process that was killed may have written a message there, and not synced it.
func openBlockFiles(store, stream string) (*blockFiles, error) {
	f := &blockFiles{blockDir: blocksOf(store, stream)}
	blocks, err := f.list()
	if len(blocks) > 0 {
		f.block = slices.Max(blocks)
		err = durable.Sync(f.path(f.block))
	}
	for dir := string(f.blockDir); err == nil; dir = filepath.Dir(dir) {
		if err = durable.Sync(dir); dir == filepath.Clean(store) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: sync the files of %s: %w", ErrUnwritable, stream, err)
	}
	return f, nil
}

// sync makes sure that a message which JetStream has stored can be found after a
// power cut. If its sequence is not known, seq is 0.
func (f *blockFiles) sync(seq uint64) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if seq != 0 && seq <= f.synced {
		return nil
	}
	for {
		_, err := os.Stat(f.path(f.block + 1))
		if errors.Is(err, fs.ErrNotExist) {
			f.synced = max(f.synced, seq)
			return nil
		}
		if err == nil {
			err = durable.Sync(string(f.blockDir))
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnwritable, err)
		}
		f.block, f.size = f.block+1, 0
	}
}

// lost says what has become of the newest block, if it is gone or has shrunk. No
// write may be under way.
func (f *blockFiles) lost() string {
	if f == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch info, err := os.Stat(f.path(f.block)); {
	case f.block == 0:
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(string(f.blockDir)); err != nil {
			return "is missing, with the whole stream in " + filepath.Dir(string(f.blockDir))
		}
		return "is missing, with the file " + f.path(f.block)
	case err != nil: // a write will say what is wrong
	case info.Size() < f.size:
		if _, err := os.Stat(f.path(f.block + 1)); err == nil { // it is full, and was compressed
			break
		}
		return fmt.Sprintf("is missing: %s was cut from %d bytes to %d", f.path(f.block), f.size, info.Size())
	default:
		f.size = info.Size()
	}
	return ""
}
