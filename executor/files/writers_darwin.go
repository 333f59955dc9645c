package files

import "context"

// hasWriter cannot tell, since macOS has no leases for ordinary programs.
func (*disk) hasWriter(string) (open, sure bool) { return false, false }

// listedWriter asks the lsof that comes with macOS.
func listedWriter(ctx context.Context, paths []string) (string, error) {
	return writerByLsof(ctx, "/usr/sbin/lsof", paths)
}
