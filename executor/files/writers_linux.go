package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// localSystems refuse a lease only for a writer. One on a network refuses it for other reasons too.
var localSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic,
}

// hasWriter reports whether a file is open for writing. It is sure only on a local disk, and for the file's owner or root.
func (d *disk) hasWriter(name string) (open, sure bool) {
	file, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, false
	}
	defer file.Close()
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil || !slices.Contains(localSystems, uint32(system.Type)) { //nolint:gosec // a magic number has 32 bits
		return false, false
	}
	if _, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // or else it ends with the file
	}
	return errors.Is(err, unix.EAGAIN), err == nil || errors.Is(err, unix.EAGAIN)
}

// listedWriter returns one of some files that a process has open for writing, or "". It sees the processes that this user may look into.
func listedWriter(ctx context.Context, paths []string) (string, error) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		return "", err
	}
	byName := map[string][]string{}
	for _, path := range paths {
		byName[filepath.Base(path)] = append(byName[filepath.Base(path)], path)
	}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is sound
	for _, link := range links {
		// A process in a container has another path for the file. Only files of the same name are looked at, since others may be on a disk that hangs.
		opened, _ := os.Readlink(link) // it may be closed by now
		for _, path := range byName[filepath.Base(opened)] {
			access, errLink := os.Lstat(link)
			theirs, errTheirs := os.Stat(link)
			ours, errOurs := os.Stat(path)
			if errors.Join(errLink, errTheirs, errOurs) == nil && access.Mode()&unix.S_IWUSR != 0 && os.SameFile(theirs, ours) {
				return path, nil
			}
		}
		if err := ctx.Err(); err != nil {
			return "", err
		}
	}
	return "", nil
}
