package files

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

const listingTimeout = 10 * time.Second // so that the call has time left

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
				unsure = append(unsure, filepath.Join(d.root.Name(), path))
			}
		}
	}
	if unsure == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	switch path, err := listedWriter(ctx, unsure); {
	case err != nil: // not wrapped: no cause of it is for good
		return fmt.Errorf("it cannot be told whether a program has %q open for writing: %s", filepath.Base(unsure[0]), err.Error())
	case path != "":
		return stillOpen(filepath.Base(path))
	}
	return nil
}

func stillOpen(path string) error {
	return fmt.Errorf("a program has %q open for writing, and what it writes next would be lost; have it close the file", path)
}
