package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

// stagingDir, in a data folder, holds a restore until it is whole.
const stagingDir = "restoring"

// Stage locks an empty folder for a restore, and names a place in it to work. release removes that, and unlocks.
func (f Folder) Stage(ctx context.Context) (staging Folder, release func() error, err error) {
	if err := f.checkEmpty(); err != nil {
		return "", nil, err
	}
	lock, err := f.Lock(ctx)
	if err != nil {
		return "", nil, err
	}
	dir := f.Path(stagingDir)
	if err := errors.Join(f.checkEmpty(), os.RemoveAll(dir)); err != nil {
		_ = lock.Close() // the first error is the one to mend
		return "", nil, err
	}
	return Folder(dir), func() error {
		defer lock.Close()
		return os.RemoveAll(dir)
	}, nil
}

func (f Folder) checkEmpty() error {
	entries, err := os.ReadDir(string(f))
	if err != nil && PathExists(string(f)) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !slices.Contains([]string{"lock", stagingDir, ignoreFile, "lost+found"}, name) {
			return fmt.Errorf("%s is not empty, and a restore overwrites nothing\nnext: name a new folder with --data, or move this one away", f)
		}
	}
	return nil
}
