package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"example.com/amends/internal/target"
)

// apply carries out a plan: it creates parents, builds what is new under
// temporary names, renames, and removes what is left over. The last rename
// decides. Until then all can be taken back, and from then on all can be finished.
//
// After any error but a doubt, the disk is as it was.
func (d *disk) apply(ctx context.Context, p *plan) error {
	if err := d.verify(ctx, p); err != nil {
		return err
	}
	for _, path := range p.created() {
		if info, err := d.lstat(path); err != nil {
			return err
		} else if info != nil {
			return changedMeanwhile(path)
		}
	}
	for _, r := range p.renames {
		if slices.Contains(p.trash, r.to) {
			if err := d.checkRemovable(p.before.tree(r.from)); err != nil {
				return err
			}
		}
	}
	if p.trial != "" {
		if err := d.checkRestorable(ctx, p.before.tree(p.result.Path), p.trial); err != nil {
			return err
		}
	}
	done, err := d.advance(ctx, p)
	if _, ok := errors.AsType[doubt](err); ok {
		return err
	}
	if err != nil {
		if stuck := d.retreat(p, done); stuck != nil {
			return doubt{fmt.Errorf("%w; and clearing up: %w", err, stuck)}
		}
		return err
	}
	if err := d.finish(p); err != nil {
		return doubt{err}
	}
	return nil
}

// verify checks that the subjects are as in the before-image.
func (d *disk) verify(ctx context.Context, p *plan) error {
	for _, path := range p.subjects() {
		if err := d.verifySubject(ctx, p, path, path); err != nil {
			return err
		}
	}
	for path, e := range p.after {
		if !e.shallow() || !p.before[path].shallow() {
			continue
		}
		if info, err := d.lstat(path); err != nil {
			return err
		} else if info == nil || !info.IsDir() {
			return changedMeanwhile(path)
		}
	}
	return nil
}

// verifySubject checks one of them, which may have been renamed to another place.
func (d *disk) verifySubject(ctx context.Context, p *plan, subject, at string) error {
	now, err := d.look(ctx, at)
	if why := refusal(err); why != nil {
		return target.Failf("conflict", "%q changed after it was read: %v", subject, why)
	}
	if err != nil {
		return err
	}
	now = now.moved(at, subject)
	if found := differences(p.before.tree(subject), now); len(found) > 0 {
		return changedMeanwhile(found[0])
	}
	for path, e := range now {
		if !sameAccess(p.before[path], e) {
			return changedMeanwhile(path)
		}
	}
	return nil
}

func changedMeanwhile(path string) error {
	return target.Failf("conflict", "%q changed after it was read, and is left as it is; look at it and submit again", path)
}

// advance goes as far as the last rename, and returns how many it has done.
func (d *disk) advance(ctx context.Context, p *plan) (done int, err error) {
	if err := d.removeAll(slices.Concat(p.scratch(), p.trash)...); err != nil {
		return 0, err
	}
	parents := image{}
	for _, path := range p.created() {
		parents[path] = p.after[path]
	}
	for _, tree := range []image{parents, p.staged} {
		if err := d.build(ctx, tree); err != nil {
			return 0, err
		}
	}
	for i, r := range p.renames {
		if err := target.Overdue(ctx); err != nil {
			return i, err
		}
		if r.replace {
			err = d.replace(ctx, p, r)
		} else {
			err = d.inDoubt(r, d.rename(r.from, r.to))
		}
		if err != nil {
			return i, err
		}
		// Only what has left its name is safe from an outsider, so that is when it is checked last.
		if slices.Contains(p.trash, r.to) {
			if err := d.verifySubject(ctx, p, r.from, r.to); err != nil {
				return i + 1, err
			}
		}
		if err := d.syncParents(r.from, r.to); err != nil {
			return i, doubt{err}
		}
	}
	return len(p.renames), nil
}

// replace puts a new file in the place of one that is still as it was read.
func (d *disk) replace(ctx context.Context, p *plan, r rename) error {
	err := d.exchange(r.from, r.to)
	if errors.Is(err, errors.ErrUnsupported) {
		if err := cmp.Or(d.verifySubject(ctx, p, r.to, r.to), target.Overdue(ctx)); err != nil {
			return err
		}
		return d.inDoubt(r, d.do(func() error { return d.root.Rename(r.from, r.to) }))
	} else if err != nil {
		return d.inDoubt(r, err)
	}
	changed := d.verifySubject(ctx, p, r.to, r.from)
	if changed == nil {
		err = d.do(func() error { return d.root.Remove(r.from) })
	} else if err = d.exchange(r.from, r.to); err == nil {
		err = d.syncParents(r.to)
	}
	if err != nil {
		return doubt{err}
	}
	return changed
}

// inDoubt returns a rename's error, as a doubt if need be.
func (d *disk) inDoubt(r rename, err error) error {
	if err != nil && d.mayHaveRenamed(r, err) {
		return doubt{err}
	}
	return err
}

// mayHaveRenamed reports whether a rename may have happened in spite of its error. It may after
// an I/O error, and after any other on NFS, which repeats a request whose reply it has lost.
func (d *disk) mayHaveRenamed(r rename, err error) bool {
	if refusal(err) == nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return true
	}
	if source, _ := d.lstat(r.from); source != nil {
		return false
	}
	destination, err := d.lstat(r.to)
	return destination != nil || err != nil
}

// retreat takes back the first renames, and all that led up to them.
func (d *disk) retreat(p *plan, done int) error {
	for _, r := range slices.Backward(p.renames[:done]) {
		if err := d.rename(r.to, r.from); err != nil {
			return err
		}
		if err := d.syncParents(r.from, r.to); err != nil {
			return err
		}
	}
	if err := d.removeAll(p.scratch()...); err != nil {
		return err
	}
	_, err := d.removeEmpty(p.created())
	return err
}

// finish removes what the last rename left over. A parent that an outsider has
// just put something into stays, in the after-image too.
func (d *disk) finish(p *plan) error {
	if err := d.removeAll(slices.Concat(p.scratch(), p.trash)...); err != nil {
		return err
	}
	kept, err := d.removeEmpty(p.removed())
	for _, path := range kept {
		p.after[path] = p.before[path]
	}
	p.result.ParentsLeft = slices.DeleteFunc(p.made, func(path string) bool {
		info, _ := d.lstat(path)
		return info == nil
	})
	return err
}

// settle finds out how far an interrupted call came, and then finishes it or takes it back.
func (d *disk) settle(ctx context.Context, p *plan) (applied bool, err error) {
	done, err := d.progress(ctx, p)
	if err != nil {
		// What was being built can be built again. What was renamed away may be someone's only copy.
		return false, errors.Join(err, d.removeAll(p.scratch()...))
	}
	if done < len(p.renames) || done == 0 && len(p.created()) > 0 {
		if err := d.retreat(p, done); err != nil {
			return false, err
		}
		// An earlier look-up may have died between its own rename and its sync.
		return false, d.syncParents(p.changed()...)
	}
	if err := d.syncParents(p.changed()...); err != nil {
		return false, err
	}
	return true, d.finish(p)
}

// progress returns the number of renames after which the subjects would be as they are.
func (d *disk) progress(ctx context.Context, p *plan) (int, error) {
	subjects := p.changed()
	now := map[string]image{}
	for _, path := range subjects {
		tree, err := d.look(ctx, path)
		if err != nil {
			return 0, err
		}
		now[path] = tree
	}
	for done := range len(p.renames) + 1 {
		if !slices.ContainsFunc(subjects, func(path string) bool { return !equal(now[path], p.expected(path, done)) }) {
			return done, nil
		}
	}
	err := fmt.Errorf("%q: neither as before the call nor as after it, so something else has written there; look, and resolve the step", subjects)
	for _, path := range p.trash {
		if info, _ := d.lstat(path); info != nil {
			err = fmt.Errorf("%w; what the call set aside is at %q", err, path)
		}
	}
	return 0, err
}
