package files

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Probe puts an empty file in a root while it calls look with the file's name, so that
// another machine can tell whether it has the same folder. No capability shows the file.
func Probe(root string, look func(name string)) error {
	name := temporaryPrefix + rand.Text() + ".probe"
	if err := os.WriteFile(filepath.Join(root, name), nil, 0o600); err != nil {
		return err
	}
	look(name)
	return os.Remove(filepath.Join(root, name))
}

// Outline does the same for a root that takes no file. It is a digest of the names, sizes and times of its first entries.
func Outline(root string) string {
	digest, left := sha256.New(), listEntriesMax
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if left--; left < 0 {
			return fs.SkipAll
		}
		if err == nil {
			if info, _ := entry.Info(); info != nil {
				fmt.Fprintf(digest, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil // what cannot be read is left out on each machine
	})
	return fmt.Sprintf("%x", digest.Sum(nil))
}
