package files

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func BenchmarkDeleteAndRestoreLargestTree(b *testing.B) {
	opened, err := Open("site", filepath.Join(b.TempDir(), "root"))
	if err != nil {
		b.Fatal(err)
	}
	g := &rig{folder: opened.(*folder), t: b}
	for i := range treeEntriesMax {
		g.put(fmt.Sprint("tree/", i), strings.Repeat("x", treeBytesMax/treeEntriesMax), 0o644)
	}
	for b.Loop() {
		g.undo(g.do("delete", `{"path":"tree","recursive":true}`), false)
	}
}
