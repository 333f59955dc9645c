package files

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	listedPathsMax = 500              // that one run of lsof is asked about
	listingTimeout = 10 * time.Second // for all the runs, so that the call has time left
)

// checkClosed keeps a file from being replaced or deleted under a program that would go on writing to the old one.
func (d *disk) checkClosed(ctx context.Context, p *plan) error {
	var unsure []string
	for _, r := range p.renames {
		dropped := r.to
		if slices.Contains(p.trash, r.to) {
			dropped = r.from
		} else if !r.replace {
			continue
		}
		for path, e := range p.before.tree(dropped) {
			if !e.is(kindFile) {
				continue
			}
			if open, sure := d.hasWriter(path); open {
				return stillOpen(path)
			} else if !sure {
				unsure = append(unsure, path)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	for paths := range slices.Chunk(unsure, listedPathsMax) {
		if path := d.listedWriter(ctx, paths); path != "" {
			return stillOpen(path)
		}
	}
	return nil
}

func stillOpen(path string) error {
	return fmt.Errorf("a program has %q open for writing, and what it writes next would be lost; have it close the file", path)
}

// listedWriter returns the name of one of some files that lsof shows as open for writing, or "".
func (d *disk) listedWriter(ctx context.Context, paths []string) string {
	args := []string{"-w", "-F", "an", "--"}
	for _, path := range paths {
		args = append(args, filepath.Join(d.root.Name(), path))
	}
	// It fails if any of them is not open. Its output has a line for each field: the access, and then the name.
	listing, _ := exec.CommandContext(ctx, "lsof", args...).Output()
	writing := false
	for line := range strings.Lines(string(listing)) {
		if name, ok := strings.CutPrefix(line, "n"); ok && writing {
			return filepath.Base(strings.TrimSuffix(name, "\n"))
		}
		writing = line == "aw\n" || line == "au\n"
	}
	return ""
}
