// Package files is the target that writes inside one folder.
//
// A call is planned from its request alone, as the way from one image of some
// paths to another. Carrying out the plan changes those paths only by renames,
// so that after a crash the disk itself tells how far the call came.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

const (
	fileBytesMax        = 16 << 20
	treeBytesMax        = 32 << 20 // of a folder that is moved or deleted
	treeEntriesMax      = 5_000    // of the same
	listEntriesMax      = 10_000   // that a read of a folder returns
	textBytesMax        = 4 << 10  // shown in history and conflicts
	previewTextBytesMax = 64 << 10 // shown to an approver, of a single file
)

type folder struct {
	name, root string
	forbidden  []string

	// fault, if a test sets it, runs before each system call that writes.
	fault func() error
}

var (
	_ target.Previewer = (*folder)(nil)
	_ target.Trier     = (*folder)(nil)
	_ target.Locator   = (*folder)(nil)
)

// Open returns the target called name over the folder root, which it creates if
// need be. The root may not be, contain or lie inside any forbidden path.
func Open(name, root string, forbidden ...string) (target.Target, error) {
	f := &folder{name: name}
	if err := f.prepare(root, forbidden); err != nil {
		return nil, fmt.Errorf("files target %q: %w", name, err)
	}
	return f, nil
}

func (f *folder) prepare(root string, forbidden []string) (err error) {
	if root == "" {
		return errors.New("it has no root; name a folder, such as ./site")
	}
	if f.root, err = filepath.Abs(root); err != nil {
		return err
	}
	for _, path := range forbidden {
		if path == "" {
			continue
		}
		if path, err = filepath.Abs(path); err != nil {
			return err
		}
		f.forbidden = append(f.forbidden, path)
	}
	resolved, err := confine(f.root, f.forbidden)
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(resolved, 0o755); err != nil {
		return err
	}
	d, err := f.open()
	if err != nil {
		return err
	}
	return d.root.Close()
}

// open looks the root up anew for each operation. A handle kept from the start
// would follow a folder that a deployment has since moved away or replaced.
func (f *folder) open() (*disk, error) {
	resolved, err := confine(f.root, f.forbidden)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return nil, fmt.Errorf("open the root: %w", err)
	}
	return &disk{root: root, fault: f.fault}, nil
}

func (f *folder) Close() error { return nil }

func (f *folder) resource(path string) string {
	return resource.Join(append([]string{f.name}, segments(path)...)...)
}

func (f *folder) resources(paths []string) []string {
	var names []string
	for _, path := range paths {
		names = append(names, f.resource(path))
	}
	return names
}

func (f *folder) Read(ctx context.Context, r target.Request) (target.Reading, error) {
	d, err := f.open()
	if err != nil {
		return target.Reading{}, err
	}
	defer d.root.Close()
	if r.Result != nil && r.Capability.Name != "read" {
		return f.declaredApplied(ctx, d, r)
	}
	seen, err := f.observe(ctx, d, r)
	if err != nil {
		if why := refusal(err); why != nil {
			err = why
		}
		return target.Reading{}, err
	}
	state := seen.state()
	return target.Reading{State: state, Digest: events.Digest(state), Resources: f.resources(tops(seen.paths()))}, nil
}

// declaredApplied is the read after a call that a person has resolved as applied. The call left
// what it was meant to: if the disk shows anything else, an undo must not take that for its work.
func (f *folder) declaredApplied(ctx context.Context, d *disk, r target.Request) (target.Reading, error) {
	p, err := f.plan(r)
	if _, refused := errors.AsType[*events.Failure](err); refused {
		return target.Reading{}, nil // the call could never have run, so its work was done some other way
	} else if err != nil {
		return target.Reading{}, err
	}
	if done, err := d.progress(ctx, p); err == nil && done == len(p.renames) {
		if _, err := d.settle(ctx, p); err != nil {
			return target.Reading{}, err
		}
	}
	o := f.applied(p)
	return target.Reading{State: o.After, Changes: o.Changes}, nil
}

func (f *folder) Locate(r target.Request) []string {
	d, err := f.open()
	if err != nil {
		return nil
	}
	defer d.root.Close()
	// This is a hint, so whatever goes wrong is left for Read to report.
	var paths []string
	if r.Capability.Name == "restore" {
		e, _ := parseEffect(r.Undoes)
		paths = e.changed()
	} else if a, _ := parseArgs(r); r.Capability.Name != "read" {
		paths = a.paths()
	}
	missing := image{}
	for _, path := range paths {
		_ = d.parents(missing, path)
	}
	return f.resources(tops(missing.paths()))
}

func (f *folder) Preview(_ context.Context, r target.Request) (before, after []byte, err error) {
	p, err := f.plan(r)
	if err != nil {
		return nil, nil, err
	}
	limit := textBytesMax
	if len(p.before.files()) <= 1 && len(p.after.files()) <= 1 {
		limit = previewTextBytesMax
	}
	return p.before.described(limit).state(), p.after.described(limit).state(), nil
}

func (f *folder) Call(ctx context.Context, r target.Request) target.Outcome {
	return f.alone(r, notApplied, func(d *disk) target.Outcome {
		if r.Capability.Name == "read" {
			return d.read(ctx, r)
		}
		p, err := f.plan(r)
		if err == nil && !r.Force {
			err = d.checkClosed(ctx, p)
		}
		if err == nil {
			err = d.apply(ctx, p)
		}
		if err == nil {
			return f.applied(p)
		}
		outcome := notApplied(err)
		if outcome.Verdict == target.Failed && (outcome.Error.Code == "conflict" || outcome.Error.Code == "unsupported") && r.Undoes != nil {
			outcome.Conflicts, _ = f.Conflicts(ctx, *r.Undoes) // The refusal stands even without its details.
		}
		return outcome
	})
}

func (f *folder) Lookup(ctx context.Context, r target.Request) target.Outcome {
	return f.alone(r, unknown, func(d *disk) target.Outcome {
		p, err := f.plan(r)
		if _, refused := errors.AsType[*events.Failure](err); refused || r.Capability.Name == "read" {
			return target.Outcome{Verdict: target.Absent} // Such a call never writes.
		}
		if err != nil {
			return unknown(err)
		}
		switch applied, err := d.settle(ctx, p); {
		case err != nil:
			return unknown(err)
		case applied:
			return f.applied(p)
		}
		return target.Outcome{Verdict: target.Absent}
	})
}

// running holds the calls that are under way in this process, whichever
// reload of the config opened their target.
var running sync.Map

// alone runs work unless an attempt of the same call is still under way, whose
// temporary files a look-up would take for debris.
func (f *folder) alone(r target.Request, fail func(error) target.Outcome, work func(*disk) target.Outcome) target.Outcome {
	call := [2]string{f.root, r.Key}
	if _, busy := running.LoadOrStore(call, true); busy {
		return unknown(errors.New("an attempt of this call is still running"))
	}
	defer running.Delete(call)
	d, err := f.open()
	if err != nil {
		// Not wrapped: a root that is away may come back, whatever the reason.
		return fail(errors.New(err.Error()))
	}
	defer d.root.Close()
	return work(d)
}

func (f *folder) applied(p *plan) target.Outcome {
	var changes []target.Change
	for _, path := range p.after.paths() {
		if was, is := p.before[path], p.after[path]; !same(was, is) {
			changes = append(changes, target.Change{Resource: f.resource(path), Before: was.description(), After: is.description()})
		}
	}
	p.result.Changed = len(changes)
	return target.Outcome{Verdict: target.Applied, Result: encode(p.result), After: p.after.bare().state(), Changes: changes}
}

// A doubt is an error after which the disk may not be as the call found it.
type doubt struct{ error }

func unknown(err error) target.Outcome {
	return target.Outcome{Verdict: target.Unknown, Error: target.Failf("unknown", "%v", err)}
}

// notApplied is the outcome of a call that ended in err.
func notApplied(err error) target.Outcome {
	if _, ok := errors.AsType[doubt](err); ok {
		return unknown(err)
	}
	if why := refusal(err); why != nil {
		return target.Outcome{Verdict: target.Failed, Error: why}
	}
	return target.Outcome{Verdict: target.Later, Error: target.Failf("unavailable", "%v", err)}
}

// refusal returns the failure for an error that trying again will not mend, else nil.
func refusal(err error) *events.Failure {
	if why, ok := errors.AsType[*events.Failure](err); ok {
		return why
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return target.Failf("permission", "%v; give the server's user access, or choose another path", err)
	case syscall.ENAMETOOLONG, syscall.EILSEQ:
		return target.Failf("invalid", "%v; choose a name that the file system accepts", err)
	case syscall.EXDEV, syscall.EBUSY:
		return target.Failf("unsupported", "%v; a mount point cannot be crossed, moved or replaced", err)
	case syscall.EEXIST, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.ENOTEMPTY:
		return target.Failf("conflict", "something else changed the folder meanwhile (%v); look at it and submit again", err)
	}
	return nil
}

// encode is for this package's own types, all of which can be encoded.
func encode(v any) []byte {
	data, err := userjson.Encode(v)
	if err != nil {
		panic(err)
	}
	return data
}
