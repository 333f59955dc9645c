package files

import (
	"os"
	"os/exec"
	"testing"
)

func TestTheListOfOpenFilesShowsOnlyWriters(t *testing.T) {
	if _, err := exec.LookPath("lsof"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs the program lsof")
	}
	g := newRig(t)
	for name, mode := range map[string]int{"closed": -1, "read": os.O_RDONLY, "-appended": os.O_WRONLY | os.O_APPEND, "read and written": os.O_RDWR} {
		g.must(os.WriteFile(g.at(name), nil, 0o600))
		if mode >= 0 {
			file, err := os.OpenFile(g.at(name), mode, 0)
			g.must(err)
			t.Cleanup(func() { g.must(file.Close()) })
		}
	}
	root, err := os.OpenRoot(g.at("."))
	g.must(err)
	defer root.Close()
	for _, writer := range []string{"", "-appended", "read and written"} {
		paths := []string{"closed", "read"}
		if writer != "" {
			paths = append(paths, writer)
		}
		if got := (&disk{root: root}).listedWriter(t.Context(), paths); got != writer {
			t.Errorf("of %q, the writer has %q", paths, got)
		}
	}
}
