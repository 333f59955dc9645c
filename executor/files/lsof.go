package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// lsofPathsMax is how many files one run of lsof is asked about.
const lsofPathsMax = 500

// writerByLsof returns one of some files that a program has open for writing, or "". It is for macOS, and is built everywhere so that it is tested.
func writerByLsof(ctx context.Context, program string, paths []string) (string, error) {
	for paths := range slices.Chunk(paths, lsofPathsMax) {
		// Its output has a line for each field: the access, and then the name.
		listing, err := exec.CommandContext(ctx, program, append([]string{"-w", "-F", "an", "--"}, paths...)...).Output() //nolint:gosec // the program is fixed
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {                 // 1 says that some are not open
			return "", fmt.Errorf("ask lsof: %w", cmp.Or(ctx.Err(), err))
		}
		writing := false
		for line := range strings.Lines(string(listing)) {
			if name, ok := strings.CutPrefix(line, "n"); ok && writing {
				return strings.TrimSuffix(name, "\n"), nil
			}
			writing = line == "aw\n" || line == "au\n"
		}
	}
	return "", nil
}
