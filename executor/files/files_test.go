package files

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/amends/internal/target"
)

func TestOpenKeepsAwayFromForbiddenPaths(t *testing.T) {
	base := t.TempDir()
	at := func(path string) string { return filepath.Join(base, path) }
	for _, err := range []error{
		os.Mkdir(at("real"), 0o755), os.Symlink("real", at("alias")), os.Symlink("future/deep", at("dangling")),
		os.Symlink("../elsewhere.yaml", at("real/amends.yaml")), os.Symlink("loop", at("loop")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range [][3]string{
		{"data", "data", "contains"}, {"new", "new/a/data", "contains"}, {"data/site", "data", "inside"},
		{"alias", "real/data", "contains"}, {"real/data/site", "alias/data", "inside"},
		{"future", "dangling/data", "contains"}, {"dangling", "future", "inside"},
		{"real", "real/amends.yaml", "contains"}, {"loop", "data", "loop"},
	} {
		if _, err := Open("site", at(c[0]), at(c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("root %s, forbidden %s: %v", c[0], c[1], err)
		}
	}
	if left, _ := os.ReadDir(base); len(left) != 4 {
		t.Errorf("a refused root was created: %v", left)
	}
	if _, err := Open("site", at("data2/site"), at("data"), at("amends.yaml"), ""); err != nil {
		t.Error(err)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	g := newRig(t)
	g.must(os.Symlink("tree", g.at("alias")))
	g.must(os.Symlink("..", g.at("out")))
	g.put("odd/aaa", "aaa", 0o644)
	g.must(syscall.Mkfifo(g.at("odd/pipe"), 0o644))
	before := g.snapshot()
	for _, c := range [][3]string{
		{"write", `{"path":"../x","content":""}`, "invalid"},
		{"write", `{"path":"out/x","content":""}`, "symlink"},
		{"write", `{"path":"alias/x","content":""}`, "symlink"},
		{"write", `{"path":"tree","content":""}`, "invalid"},
		{"write", `{"path":"page/x","content":""}`, "invalid"},
		{"write", `{"path":"x"}`, "invalid"},
		{"write", `{"path":"x","content_base64":"!"}`, "invalid"},
		{"write", `{"path":"x","content":"","mode":"4755"}`, "invalid"},
		{"write", `{"path":"x","content":"","mode":"0200"}`, "invalid"},
		{"write", `{"path":".amends-tmp-1","content":""}`, "invalid"},
		{"write", `{"path":"new/` + strings.Repeat("n", 300) + `","content":""}`, "invalid"},
		{"write", `{"path":"new/` + strings.Repeat("n", 300) + `/x","content":""}`, "invalid"},
		{"write", `{"path":"odd/pipe","content":""}`, "unsupported"},
		{"read", `{"path":"odd/pipe"}`, "unsupported"},
		{"read", `{"path":"alias"}`, "symlink"},
		{"read", `{"path":"x/y"}`, "not_found"},
		{"edit", `{"path":"page","old":"two","new":""}`, "ambiguous"},
		{"edit", `{"path":"odd/aaa","old":"aa","new":""}`, "ambiguous"},
		{"edit", `{"path":"page","old":"one\ntwo","new":""}`, "no_match"},
		{"edit", `{"path":"odd/aaa","old":"a","all":true,"new":"` + strings.Repeat("x", 6<<20) + `"}`, "too_large"},
		{"move", `{"from":"page","to":"tree"}`, "exists"},
		{"move", `{"from":"tree","to":"tree/in"}`, "invalid"},
		{"move", `{"from":"x","to":"y/z"}`, "not_found"},
		{"delete", `{"path":"tree"}`, "not_empty"},
		{"delete", `{"path":"alias"}`, "symlink"},
		{"delete", `{"path":"odd","recursive":true}`, "unsupported"},
		{"mkdir", `{"path":"page"}`, "exists"},
	} {
		if _, out := g.try(g.request(c[0], c[1])); out.Verdict != target.Failed || out.Error.Code != c[2] {
			t.Errorf("%s %.60s: got %#v, want %s", c[0], c[1], out.Error, c[2])
		}
		g.is(before, "after a refused "+c[0])
	}
}

func TestLimitsOfWhatIsRecorded(t *testing.T) {
	g := newRig(t)
	for path, size := range map[string]int64{"huge": fileBytesMax + 1, "heavy/1": fileBytesMax, "heavy/2": fileBytesMax, "heavy/3": 1} {
		g.put(path, "", 0o644)
		g.must(os.Truncate(g.at(path), size))
	}
	g.put("many/0", "", 0o644)
	for i := range treeEntriesMax {
		g.must(os.Link(g.at("many/0"), g.at(fmt.Sprint("many/", i+1))))
	}
	for _, path := range []string{"huge", "heavy", "many"} {
		if _, out := g.try(g.request("delete", `{"recursive":true,"path":"`+path+`"}`)); out.Verdict != target.Failed || out.Error.Code != "too_large" {
			t.Errorf("%s: got %v", path, out.Error)
		}
	}
}

func TestWriteEditAndRead(t *testing.T) {
	g := newRig(t)
	was := g.snapshot()["page"]
	edit := g.do("edit", `{"path":"./page","old":"two","new":"2","all":true}`)
	if got, want := g.snapshot()["page"], strings.ReplaceAll(was, "two", "2"); got != want {
		t.Errorf("edit left %s, want %s", got, want)
	}
	if c := edit.Changes[0]; c.Resource != "site/page" || !strings.Contains(string(c.After), `one\r\n2`) || strings.Contains(string(edit.After), "content") {
		t.Errorf("change %s to %s, after %s", c.Resource, c.After, edit.After)
	}
	g.do("write", `{"path":"a//b","content_base64":"/wA=","mode":"0600"}`)
	g.holds("a/b", "\xff\x00")
	for path, want := range map[string]string{
		"a/b":               `"content_base64":"/wA="`,
		"tree/sealed/empty": `"content":""`,
		"a":                 `"entries":[{"name":"b","kind":"file","size":2}]`,
	} {
		if got := g.do("read", `{"path":"`+path+`"}`).Result; !strings.Contains(string(got), want) {
			t.Errorf("read %s gave %s, want %s", path, got, want)
		}
	}
	for _, e := range []target.Effect{g.do("mkdir", `{"path":"tree"}`), g.do("write", `{"path":"a/b","content_base64":"/wA"}`)} {
		if e.Changes != nil || g.undo(e, false).Changes != nil {
			t.Errorf("%s changed something", e.Args)
		}
	}
}

func TestMissingParentIsNamedAndPreviewed(t *testing.T) {
	g := newRig(t)
	r := g.request("write", `{"path":"tree/50%/b/c","content":"hello"}`)
	reading, err := g.Read(ctx, r)
	g.must(err)
	if want := []string{"site/tree/50%25"}; !slices.Equal(reading.Resources, want) || !slices.Equal(g.Locate(r), want) {
		t.Errorf("read names %q, and Locate %q", reading.Resources, g.Locate(r))
	}
	r.Before = reading.State
	before, after, err := g.Preview(ctx, r)
	g.must(err)
	if string(before) != `{"files":{"tree/50%":null,"tree/50%/b":null,"tree/50%/b/c":null}}` || !strings.Contains(string(after), `"text":"hello"`) {
		t.Errorf("preview from %s to %s", before, after)
	}
}

func TestOutsiderWinsAtAnyPointBeforeTheRename(t *testing.T) {
	for _, path := range []string{"page", "new"} {
		for _, midCall := range []bool{false, true} {
			g := newRig(t)
			r := g.prepared(g.request("write", `{"path":"`+path+`","content":"ours"}`))
			theirs := func() error { g.put(path, "theirs", 0o644); return nil }
			if g.fault = theirs; !midCall {
				g.fault = nil
				g.must(theirs())
			}
			if out := g.Call(ctx, r); out.Verdict != target.Failed || out.Error.Code != "conflict" {
				t.Errorf("%s: got %+v", path, out)
			}
			g.holds(path, "theirs")
			if out := g.Lookup(ctx, r); out.Verdict != target.Unknown {
				t.Errorf("%s: look-up gave %+v", path, out)
			}
		}
	}
}

func TestLateCallDoesNotLand(t *testing.T) {
	g := newRig(t)
	before := g.snapshot()
	r := g.prepared(g.request("write", `{"path":"page","content":"late"}`))
	late, cancel := context.WithCancel(ctx)
	defer cancel()
	g.fault = func() error {
		if out := g.Lookup(ctx, r); out.Verdict != target.Unknown {
			t.Errorf("a look-up during the call gave %+v", out)
		}
		cancel()
		return nil
	}
	if out := g.Call(late, r); out.Verdict != target.Later {
		t.Errorf("got %+v", out)
	}
	g.is(before, "after the deadline")
}

func TestReplacedRootIsFollowed(t *testing.T) {
	g := newRig(t)
	g.must(os.Rename(g.root, g.root+".old"))
	if _, out := g.try(g.request("mkdir", `{"path":"a"}`)); out.Verdict == target.Applied {
		t.Error("applied without a root")
	}
	g.must(os.Mkdir(g.root, 0o755))
	g.do("write", `{"path":"a","content":"x"}`)
	g.holds("a", "x")
	g.must(os.Chmod(g.root+".old/tree/sealed", 0o700))
}

func TestConflictShowsThreeValues(t *testing.T) {
	g := newRig(t)
	g.put("n", "10", 0o644)
	e := g.do("write", `{"path":"n","content":"20"}`)
	g.put("n", "30", 0o644)
	_, out := g.try(g.restoring(e, false))
	data, err := json.Marshal(out.Conflicts)
	g.must(err)
	var got []struct{ Before, After, Now struct{ Text string } }
	g.must(json.Unmarshal(data, &got))
	if out.Verdict != target.Failed || fmt.Sprint(got) != "[{{10} {20} {30}}]" {
		t.Errorf("got %v, %s", out.Error, data)
	}
	g.holds("n", "30")
}
