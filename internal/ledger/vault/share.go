package vault

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"example.com/amends/internal/base/durable"
)

// A Sharer keeps keys where every node of a cluster finds them. A key's name is
// its path in the keys' folder, with slashes. An empty key is one that was destroyed.
type Sharer interface {
	// Create stores a key unless the name has one, and returns the one that it then has.
	Create(name string, key []byte) ([]byte, error)
	Put(name string, key []byte) error
}

// Share has each key reach s before it is used, and before it is destroyed here. It takes
// up the keys that the folder has gained since Open, and must not overlap another call.
func (v *Vault) Share(s Sharer) error {
	v.keys.sharer = s
	return v.keys.open(v.keys.dir)
}

func sharedName(session string) string { return keysDir + "/" + url.PathEscape(session) }

// Adopt makes the folder dir hold a key as a Sharer has it.
func Adopt(dir, name string, key []byte) error {
	if entry, ok := strings.CutPrefix(name, tableDir+"/"); ok {
		return adoptEntry(dir, entry, key)
	}
	if len(key) > 0 {
		return durable.WriteFileAll(filepath.Join(dir, name), key)
	}
	escaped, ok := strings.CutPrefix(name, keysDir+"/")
	session, err := url.PathUnescape(escaped)
	if !ok || err != nil {
		return fmt.Errorf("%q is not the key of a session, and cannot be destroyed", name)
	}
	k := keyring{dir: dir}
	_, erased := os.Stat(k.path(erasedDir, session))
	if _, kept := os.Stat(k.path(keysDir, session)); erased == nil && errors.Is(kept, fs.ErrNotExist) { // it comes again whenever the keys move
		return nil
	}
	if err := k.open(dir); err != nil {
		return err
	}
	return k.destroy(session)
}

// ShareAll gives s every key in the folder dir, and every erasure.
func ShareAll(dir string, s Sharer) error {
	keys := os.DirFS(dir)
	return fs.WalkDir(keys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		switch filepath.Dir(name) {
		case erasingDir:
			return nil // the next epoch goes by the ledger
		case idsDir:
			return nil // each node makes them from the keys
		case tableDir:
			return shareEntries(filepath.Join(dir, name), s)
		case erasedDir:
			return s.Put(keysDir+"/"+entry.Name(), nil)
		case keysDir:
			if _, err := fs.Stat(keys, erasedDir+"/"+entry.Name()); err == nil {
				return nil
			}
		}
		key, err := fs.ReadFile(keys, name)
		if err != nil {
			return err
		}
		return s.Put(name, key)
	})
}
