package e2e

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"example.com/amends/client"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/test/rig"
)

// A caselessNode is part of a file system that finds a name in any spelling, as that of macOS does.
type caselessNode struct{ *fs.LoopbackNode }

func loopbackTo(path string) *fs.LoopbackNode {
	node := &fs.LoopbackNode{RootData: &fs.LoopbackRoot{Path: path}}
	node.RootData.RootNode = node
	return node
}

func (*caselessNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &caselessNode{child.(*fs.LoopbackNode)}
}

func (n *caselessNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	dir := filepath.Join(n.RootData.Path, n.Path(n.RootData.RootNode.EmbeddedInode()))
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		var stat syscall.Stat_t
		if path := filepath.Join(dir, e.Name()); e.Name() != name && resource.Fold(e.Name()) == resource.Fold(name) && syscall.Lstat(path, &stat) == nil {
			out.FromStat(&stat)
			return n.NewInode(ctx, loopbackTo(path), fs.StableAttr{Mode: stat.Mode}), fs.OK
		}
	}
	return n.LoopbackNode.Lookup(ctx, name, out)
}

func TestAFileHasOneSpellingWhereCaseIsIgnored(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{})
	r.Write("disk/Docs/caf\u00e9.txt", "old")
	r.Check(os.Mkdir(r.Path("site"), 0o755))
	root := &caselessNode{loopbackTo(r.Path("disk"))}
	if _, err := fs.Mount(r.Path("site"), root, &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true}}); err != nil {
		t.Skip("this user may not mount a file system:", err)
	}
	t.Cleanup(func() { r.Check(syscall.Unmount(r.Path("site"), syscall.MNT_DETACH)) })
	r.Serve()
	a := r.Agent()
	holds := func(want string) {
		content, err := os.ReadFile(r.Path("disk/Docs/caf\u00e9.txt"))
		r.Check(err)
		equal(t, "the file", string(content), want)
	}
	for _, step := range []client.Step{
		write("docs/new.txt", "x"), write("Docs/CAF\u00c9.txt", "x"), write("Docs/cafe\u0301.txt", "x"), rig.Step("site.read", `{"path":"DOCS"}`),
		rig.Step("site.delete", `{"path":"docs","recursive":true}`), rig.Step("site.move", `{"from":"docs","to":"other"}`),
	} {
		cause := a.Do(client.StateAborted, step).Cause
		equal(t, "the cause of "+cause.Message, cause.Code, "spelling")
		holds("old")
	}
	done := a.Do(client.StateCommitted, write("Docs/caf\u00e9.txt", "new"))
	holds("new")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
	holds("old")
}
