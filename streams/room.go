package streams

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// reserveBytes of the disk are left to others, or half of what is free if that is less.
const reserveBytes = 64 << 20

// storeRoom is the store's limit for this run: what it holds, and nearly all
// that is free. At that limit JetStream refuses a message cleanly, while on a
// full disk it stops answering. No stream reserves bytes, so a store opens
// however full the disk has become.
func storeRoom(dir string) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	free := int64(min(disk.Bavail*uint64(disk.Bsize), 1<<60))
	room := 1 + free - min(reserveBytes, free/2)
	err := filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			room += info.Size()
		}
		return err
	})
	return room, err
}
