package files

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func showsOnlyWriters(t *testing.T, writerOf func(context.Context, []string) (string, error)) {
	g := newRig(t)
	g.must(os.Mkdir(g.at("elsewhere"), 0o700))
	for name, mode := range map[string]int{
		"closed": -1, "elsewhere/closed": os.O_WRONLY, "read": os.O_RDONLY, "-appended": os.O_WRONLY | os.O_APPEND, "read and written": os.O_RDWR,
	} {
		g.must(os.WriteFile(g.at(name), nil, 0o600))
		if mode >= 0 {
			file, err := os.OpenFile(g.at(name), mode, 0)
			g.must(err)
			t.Cleanup(func() { g.must(file.Close()) })
		}
	}
	for _, writer := range []string{"", "-appended", "read and written"} {
		paths := []string{g.at("closed"), g.at("read")}
		if writer != "" {
			paths = append(paths, g.at(writer))
		}
		path, err := writerOf(t.Context(), paths)
		g.must(err)
		if _, got := filepath.Split(path); got != writer {
			t.Errorf("of %q, the writer has %q", paths, got)
		}
	}
	late, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := writerOf(late, []string{g.at("closed")}); err == nil {
		t.Error("a list that was cut short passes for one without a writer")
	}
}

func TestTheListOfOpenFilesShowsOnlyWriters(t *testing.T) { showsOnlyWriters(t, listedWriter) }

func TestLsofShowsOnlyWriters(t *testing.T) {
	if _, err := writerByLsof(t.Context(), filepath.Join(t.TempDir(), "lsof"), []string{"any"}); err == nil {
		t.Error("a missing lsof passes for one that shows no writer")
	}
	if _, err := exec.LookPath("lsof"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs the program lsof")
	}
	showsOnlyWriters(t, func(ctx context.Context, paths []string) (string, error) { return writerByLsof(ctx, "lsof", paths) })
}
