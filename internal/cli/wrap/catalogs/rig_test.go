package catalogs_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/cli/roundtrip"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

var (
	seed     = flag.Uint64("seed", 1, "of the random calls")
	calls    = flag.Int("calls", 21, "how many random calls each catalog gets")
	fromDisk = flag.Bool("from-disk", false, "use the catalogs in this folder, in place of those in the binary")
)

func TestMain(m *testing.M) { rig.Main(m) }

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

// node returns the command that runs a script below testdata.
func node(t testing.TB, script string, args ...string) []string {
	t.Helper()
	dir, err := filepath.Abs("testdata")
	check(t, err)
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "obsidian-mcp")); err != nil {
		rig.Missing(t, "the MCP servers in "+dir+", which .ci/tools installs")
	}
	return append([]string{rig.Tool(t, rig.NodeTools, "node"), filepath.Join(dir, script)}, args...)
}

// listing returns all below root but one folder, with each file's bytes.
func listing(t testing.TB, root, skip string) string {
	var b strings.Builder
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == skip {
			return fs.SkipDir
		}
		text, _ := os.ReadFile(path)
		link, _ := os.Readlink(path)
		fmt.Fprintf(&b, "%s %s %q\n", path[len(root):], link, text)
		return err
	}))
	return b.String()
}

// listen starts a database on a free port of loopback, and ends it with the test. It is ready once it has said so.
func listen(t testing.TB, ready string, command func(port string) *exec.Cmd) (port string) {
	t.Helper()
	log := filepath.Join(t.TempDir(), "log")
	for range 5 { // another program may take the port first
		port = rig.FreePort()
		out, err := os.Create(log)
		check(t, err)
		cmd, ended := command(port), make(chan struct{})
		cmd.Stdout, cmd.Stderr = out, out
		check(t, cmd.Start())
		go func() { _, _ = cmd.Wait(), out.Close(); close(ended) }()
		t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGKILL); <-ended })
		up := false
		rig.Eventually(t, cmd.Path+" to start", func() bool {
			select {
			case <-ended:
				return true
			default:
				said, _ := os.ReadFile(log)
				up = bytes.Contains(said, []byte(ready))
				return up
			}
		})
		if up {
			return port
		}
	}
	said, _ := os.ReadFile(log)
	t.Fatalf("the database did not start:\n%s", said)
	return ""
}

// A server is a real MCP server, and the back end that a test has given it.
type server struct {
	catalog string
	words   []string
	flags   []string // of amends wrap
	dir     string
	env     []string
	dump    func() string // the back end's own account of all that it holds
}

// A user has wrapped a server, with a home and a ledger of their own.
type user struct {
	*mcptest.Client
	server
	t    *testing.T
	home string
}

func newUser(t *testing.T, s server) *user {
	u := &user{server: s, t: t, home: mcptest.RealDir(t)}
	if u.dir == "" {
		u.dir = mcptest.RealDir(t)
	}
	if *fromDisk && s.flags == nil {
		path, err := filepath.Abs(s.catalog + ".yaml")
		check(t, err)
		u.flags = []string{"--catalog", path}
	}
	t.Cleanup(func() { rig.AwaitClosed(t, u.data()) })
	return u
}

func (u *user) data() datadir.Folder {
	return datadir.Folder(filepath.Join(u.home, ".local", "share", "amends"))
}

func (u *user) environment() []string {
	return append([]string{"HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "DO_NOT_TRACK=1"}, u.env...)
}

func (u *user) connect() *user {
	u.t.Helper()
	inDir := []string{"sh", "-c", `cd "$0" && exec "$@"`, u.dir, rig.Binary(u.t), "wrap"}
	u.Client = mcptest.Connect(u.t, u.environment(), slices.Concat(inDir, u.flags, []string{"--"}, u.words)...)
	return u
}

func (u *user) run(code int, args ...string) (stdout, stderr string) {
	u.t.Helper()
	var out, said strings.Builder
	cmd := exec.Command(rig.Binary(u.t), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = u.dir, u.environment(), &out, &said
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != code {
		u.t.Fatalf("amends %s exited with %d, not %d:\n%.4000s%.4000s", strings.Join(args, " "), cmd.ProcessState.ExitCode(), code, &out, &said)
	}
	return out.String(), said.String()
}

func (u *user) receipt(code int, args ...string) (r client.Receipt) {
	u.t.Helper()
	out, _ := u.run(code, append(args, "--json")...)
	check(u.t, json.Unmarshal([]byte(out), &r))
	return r
}

// holds fails unless the back end is as it was.
func (u *user) holds(want, when string) {
	u.t.Helper()
	got := u.dump()
	if got == want {
		return
	}
	only := func(a, b string) string {
		others := strings.Split(b, "\n")
		return strings.Join(slices.DeleteFunc(strings.Split(a, "\n"), func(line string) bool { return slices.Contains(others, line) }), "\n")
	}
	u.t.Fatalf("%s, the back end has\n%.3000s\nin place of\n%.3000s", when, only(got, want), only(want, got))
}

// roundTrip runs check --roundtrip on the catalog that wrap has written, of which all must fit and every example be restored.
func (u *user) roundTrip(examples int) {
	u.t.Helper()
	before := u.dump()
	if notes := u.Stderr(); strings.Contains(notes, "the catalog") {
		u.t.Fatal(notes)
	}
	out, warnings := u.run(0, "check", "--config", filepath.Join(u.data().Wrapped(), u.catalog+".yaml"), "--roundtrip", "--scratch", u.catalog, "--json")
	var report struct{ Results []roundtrip.Result }
	check(u.t, json.Unmarshal([]byte(out), &report))
	tried := slices.DeleteFunc(report.Results, func(r roundtrip.Result) bool { return r.Example == 0 })
	if len(tried) != examples || warnings != "" || slices.ContainsFunc(tried, func(r roundtrip.Result) bool { return r.Verdict != roundtrip.Restored }) {
		u.t.Fatalf("of %d examples: %+v\n%s", examples, tried, warnings)
	}
	u.holds(before, "after the round trips")
}

// A call is a tool and its arguments.
type call struct{ tool, args string }

func callOf(tool, args string, values ...any) call { return call{tool, fmt.Sprintf(args, values...)} }

// asks fails unless each call waits for a person, having changed nothing.
func (u *user) asks(all ...call) {
	u.t.Helper()
	before := u.dump()
	for _, c := range all {
		r := u.Try(c.tool, "%s", c.args)
		if r.Meta.State != client.StateAwaitingApproval {
			u.t.Fatalf("%.300s did not ask, and is %s: %.1000s", c, r.Meta.State, r.Text())
		}
		u.run(0, "cancel", r.Meta.Intent)
	}
	u.holds(before, "after calls that asked")
}

// undoes fails unless each call changes something without asking, and its undo leaves the back end as it was.
func (u *user) undoes(all ...call) {
	u.t.Helper()
	before := u.dump()
	for _, c := range all {
		r := u.Call(c.tool, "%s", c.args)
		if u.t.Failed() || u.dump() == before {
			u.t.Fatalf("%.300s changed nothing: %.1000s", c, r.Text())
		}
		u.Call("amends_undo", `{"intent":%q}`, r.Meta.Intent)
		u.holds(before, fmt.Sprintf("after the undo of %.300s", c))
	}
}

// undoesWithALostReply is undoes for a server that dies between doing the work of a tool in the undo and saying so.
func (s server) undoesWithALostReply(t *testing.T, c call, tool string) {
	t.Helper()
	lose := filepath.Join(t.TempDir(), "lose")
	s.words = slices.Concat(node(t, "lose.mjs", lose), s.words)
	u := newUser(t, s).connect()
	before := u.dump()
	r := u.Call(c.tool, "%s", c.args)
	after := u.dump()
	u.Close()
	check(t, os.WriteFile(lose, []byte(tool), 0o600))
	u.run(0, "undo", r.Meta.Intent, "--wait", "90s")
	if _, err := os.Stat(lose); err == nil || after == before {
		t.Fatalf("%s changed nothing, or its undo lost no reply of %s", c, tool)
	}
	u.holds(before, "after an undo that lost a reply")
}

// conflicts fails unless an undo of the call is refused, and changes nothing, once someone else has made a change.
func (u *user) conflicts(c call, change func()) {
	u.t.Helper()
	r := u.Call(c.tool, "%s", c.args)
	change()
	changed := u.dump()
	if undo := u.receipt(1, "undo", r.Meta.Intent); undo.State != client.StateRefused || len(undo.Conflicts) == 0 {
		u.t.Fatalf("the undo of %s is %s, with the conflicts %v", c, undo.State, undo.Conflicts)
	}
	u.holds(changed, "after a refused undo")
}

type dice struct{ *rand.Rand }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

// randomRun makes random calls. It undoes some at once, and redoes and undoes some of those.
// It then restores the rest together, as an operator whose client has gone.
func (u *user) randomRun(next func(dice) call) {
	u.t.Helper()
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	start := u.dump()
	u.run(0, "savepoint", "start")
	state, counts := start, map[string]int{}
	for i := range *calls {
		c := next(d)
		what := fmt.Sprintf("call %d of seed %d, %.500s", i, *seed, c)
		switch r := u.Try(c.tool, "%s", c.args); r.Meta.State {
		case client.StateAwaitingApproval:
			u.run(0, "cancel", r.Meta.Intent)
			fallthrough
		case client.StateAborted:
			counts[r.Meta.State]++
			u.holds(state, "after "+what+", which is "+r.Meta.State)
		case client.StateCommitted:
			after := u.dump()
			if after == state {
				counts["unchanged"]++
				continue
			}
			if counts["changed"]++; d.IntN(3) > 0 {
				counts["left"]++
				state = after
				continue
			}
			undo := u.receipt(0, "undo", r.Meta.Intent)
			if u.holds(state, "after the undo of "+what); d.IntN(2) == 0 {
				u.run(0, "undo", undo.ID)
				if u.dump() == state {
					u.t.Fatalf("the redo of %s changed nothing", what)
				}
				u.run(0, "undo", r.Meta.Intent)
				u.holds(state, "after the second undo of "+what)
			}
		default:
			u.t.Fatalf("%s is %q: %.2000s", what, r.Meta.State, r.Text())
		}
	}
	if u.t.Log(counts); counts["changed"] < *calls/3 || counts["left"] < *calls/6 {
		u.t.Fatalf("too few of %d calls applied: %v", *calls, counts)
	}
	u.Close()
	u.run(0, "restore", "start", "--wait", "90s")
	u.holds(start, fmt.Sprintf("after the restore of seed %d", *seed))
}
