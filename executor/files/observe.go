package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"unicode/utf8"

	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// observe returns the before-image of a call.
func (f *folder) observe(ctx context.Context, d *disk, r target.Request) (image, error) {
	op := r.Capability.Name
	if op == "restore" {
		e, err := parseEffect(r.Undoes)
		if err != nil {
			return nil, target.Failf("invalid", "%v", err)
		}
		seen, err := d.observeRestore(ctx, e)
		if err != nil {
			return nil, err
		}
		return seen, f.observeEmptied(ctx, d, seen, e, r.History)
	}
	a, err := parseArgs(r)
	if err != nil {
		return nil, err
	}
	if op == "move" && resource.Covers(a.From, a.To) {
		return nil, target.Failf("invalid", "%q cannot be moved into or onto itself; choose a destination outside it", a.From)
	}
	seen := image{}
	for _, path := range a.paths() {
		if err := d.checkSpelling(path); err != nil {
			return nil, err
		}
		if path == a.To || op == "write" || op == "mkdir" {
			err = d.parents(seen, path)
		} else {
			err = d.parents(image{}, path)
		}
		if err != nil {
			return nil, err
		}
		info, err := d.subject(path)
		switch {
		case err != nil:
			return nil, err
		case info == nil:
			seen[path] = nil
			continue
		case path == a.To:
			return nil, target.Failf("exists", "%q already exists; delete it first, or choose another destination", path)
		case !info.IsDir():
		case op == "mkdir" || op == "read":
			seen[path] = &entry{Kind: kindFolder, Mode: modeOf(info), Shallow: true}
			continue
		case op == "write" || op == "edit":
			return nil, target.Failf("invalid", "%q is a folder; name a file", path)
		case op == "delete" && !a.Recursive:
			if names, err := d.names(path, 1); err != nil {
				return nil, err
			} else if len(names) > 0 {
				return nil, target.Failf("not_empty", "the folder %q is not empty; set recursive to delete all that it holds", path)
			}
		}
		if err := d.scan(ctx, seen, path); err != nil {
			return nil, err
		}
	}
	if op == "read" {
		return seen.bare(), nil
	}
	return seen, nil
}

// observeRestore returns what the call e changed as it is now, and the parents
// that its restore will create.
func (d *disk) observeRestore(ctx context.Context, e transition) (image, error) {
	seen := image{}
	for _, path := range e.changed() {
		missing := seen
		if e.before[path] == nil {
			missing = image{}
		}
		if err := d.parents(missing, path); err != nil {
			return nil, err
		}
		if err := d.scan(ctx, seen, path); err != nil {
			return nil, err
		}
	}
	for _, path := range e.removed() {
		if err := d.parents(seen, path+"/"); err != nil {
			return nil, err
		}
	}
	return seen, nil
}

// parents checks that only folders lead to path, and notes those that are missing.
func (d *disk) parents(missing image, path string) error {
	for above := range resource.Ancestors(path) {
		switch info, err := d.subject(above); {
		case err != nil:
			return err
		case info == nil:
			missing[above] = nil
		case !info.IsDir():
			return cannotHold(above, path)
		}
	}
	return nil
}

func cannotHold(file, path string) error {
	return target.Failf("invalid", "%q is a file, so it cannot hold %q; choose another path", file, path)
}

// subject is lstat for a path that a call names, which may not be a symlink.
func (d *disk) subject(path string) (fs.FileInfo, error) {
	info, err := d.lstat(path)
	if info != nil && info.Mode().Type() == fs.ModeSymlink {
		return nil, target.Failf("symlink", "%q is a symlink, which steps neither follow nor replace; name the real path", path)
	}
	return info, err
}

// look returns what exists at and below path.
func (d *disk) look(ctx context.Context, path string) (image, error) {
	if err := d.parents(image{}, path); err != nil {
		return nil, err
	}
	seen := image{}
	err := d.scan(ctx, seen, path)
	return seen.tree(path), err
}

// scan adds top, and all below it, to seen.
func (d *disk) scan(ctx context.Context, seen image, top string) error {
	if info, err := d.subject(top); info == nil {
		seen[top] = nil
		return err
	}
	bytes := 0
	for queue, done := []string{top}, 0; done < len(queue); done++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		path := queue[done]
		e, err := d.entry(path)
		if err != nil {
			return err
		}
		seen[path] = e
		bytes += e.Size + e.Attributes.size()
		if e.is(kindFolder) {
			names, err := d.names(path, treeEntriesMax+1)
			if err != nil {
				return err
			}
			for _, name := range names {
				if !utf8.ValidString(name) {
					return target.Failf("unsupported", "the name %q in %q is not UTF-8, so it could not be put back; rename it by hand", name, path)
				}
				queue = append(queue, path+"/"+name)
			}
		}
		if len(queue)-1 > treeEntriesMax || bytes > treeBytesMax {
			return target.Failf("too_large", "the folder %q holds more than %d entries or %d MiB, too much to record; move or delete it in parts", top, treeEntriesMax, treeBytesMax>>20)
		}
	}
	return nil
}

var errUnsteady = errors.New("something else is changing the folder while it is read")

// entry reads what stands at path, which must exist.
func (d *disk) entry(path string) (*entry, error) {
	info, err := d.lstat(path)
	if err != nil {
		return nil, err
	}
	if info == nil {
		return nil, errUnsteady
	}
	var e *entry
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		link, err := d.root.Readlink(path)
		if err != nil {
			return nil, err
		}
		e = newEntry(kindSymlink, 0o777, []byte(link)) // A symlink's own mode means nothing.
		e.Attributes = attributes{}
	case 0, fs.ModeDir:
		if e, err = d.opened(path, info); err != nil {
			return nil, err
		}
	default:
		return nil, target.Failf("unsupported", "%q is a device, pipe or socket, which steps leave alone; handle it by hand", path)
	}
	e.Owner, e.Linked = ownerOf(info), !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
	return e, nil
}

// opened reads a file or a folder's own state.
func (d *disk) opened(path string, info fs.FileInfo) (*entry, error) {
	// Without O_NONBLOCK, a pipe that has just taken the file's place would hold this for ever.
	file, err := d.root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !os.SameFile(info, opened) || opened.Mode().Type() != info.Mode().Type() {
		return nil, errUnsteady
	}
	e := &entry{Kind: kindFolder, Mode: modeOf(info)}
	if !info.IsDir() {
		if err := checkSize(path, info.Size()); err != nil {
			return nil, err
		}
		content, err := io.ReadAll(io.LimitReader(file, fileBytesMax+1))
		if err := cmp.Or(err, checkSize(path, int64(len(content)))); err != nil {
			return nil, err
		}
		e = newEntry(kindFile, modeOf(info), content)
	}
	if e.Attributes, err = readAttributes(file, path); err != nil {
		return nil, err
	}
	e.Flags, err = readFlags(file)
	return e, err
}

func checkSize(path string, size int64) error {
	if size > fileBytesMax {
		return target.Failf("too_large", "%q comes to %d bytes, and the limit for a file is %d MiB; split it, or handle it by hand", path, size, fileBytesMax>>20)
	}
	return nil
}

func modeOf(info fs.FileInfo) mode { return mode(info.Sys().(*syscall.Stat_t).Mode) & 0o7777 }

func ownerOf(info fs.FileInfo) *owner {
	stat := info.Sys().(*syscall.Stat_t)
	return &owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}
