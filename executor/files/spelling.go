package files

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// checkSpelling refuses a path that reaches something only because the file system ignores case
// or Unicode normalization. So a file has one name in rules and in history, and keeps it in an undo.
func (d *disk) checkSpelling(name string) error {
	for _, part := range append(slices.Collect(resource.Ancestors(name)), name) {
		if info, err := d.subject(part); info == nil {
			return err
		}
		switch stored, err := d.storedName(part); {
		case err != nil:
			return err
		case stored != path.Base(part):
			return target.Failf("spelling", "%+q is spelt %+q on the disk; name it so", part, path.Join(parent(part), stored))
		}
	}
	return nil
}

// storedName returns the name under which its folder lists something that exists.
func (d *disk) storedName(name string) (string, error) {
	base := path.Base(name)
	if !strings.ContainsFunc(base, func(r rune) bool { return r >= utf8.RuneSelf }) { // which spares most file systems the listing
		other := strings.ToUpper(base)
		if other == base {
			other = strings.ToLower(base)
		}
		if info, err := d.lstat(path.Join(parent(name), other)); info == nil || other == base {
			return base, err
		}
	}
	dir, err := d.openFolder(parent(name))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	for stored, folded := base, resource.Fold(base); ; {
		names, err := dir.Readdirnames(listEntriesMax)
		if slices.Contains(names, base) {
			return base, nil
		} else if errors.Is(err, io.EOF) {
			return stored, nil
		} else if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(names, func(listed string) bool { return resource.Fold(listed) == folded }); i >= 0 {
			stored = names[i]
		}
	}
}
