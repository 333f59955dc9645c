package wrap_test

import (
	"bytes"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

var threeEdits = [][2]string{
	{"edit_file", `{"path":"win.txt","edits":[{"oldText":"two","newText":"2"}]}`},
	{"write_file", `{"path":"todo.txt","content":"nothing"}`},
	{"move_file", `{"source":"win.txt","destination":"moved.txt"}`},
}

// notes returns a folder to edit, and what it holds.
func notes(t *testing.T) (root string, before map[string]string) {
	root = mcptest.RealDir(t)
	mcptest.Plant(t, root, map[string]string{"win.txt": "\ufeffone\r\ntwo\r\n", "todo.txt": "buy milk\n", "logo.png": "\x89PNG\xff\xfe\x00"})
	return root, tree(t, root)
}

func beginAndEdit(t *testing.T, root string, call func(tool, args string) mcptest.Result) (intent string) {
	t.Helper()
	intent = call("amends_begin", `{}`).Meta.Intent
	for _, edit := range threeEdits {
		result := call(edit[0], edit[1])
		equal(t, "the intent of "+result.Text(), [2]any{result.Meta.Intent, result.IsError}, [2]any{intent, false})
	}
	equal(t, "the edits", [2]string{tree(t, root)["moved.txt"], tree(t, root)["todo.txt"]}, [2]string{"\ufeffone\n2\n", "nothing"})
	return intent
}

func calling(c *mcptest.Client) func(tool, args string) mcptest.Result {
	return func(tool, args string) mcptest.Result { return c.Try(tool, "%s", args) }
}

func TestALaterWriteOfABatchIsJudgedBeforeTheFirst(t *testing.T) {
	u := newUser(t)
	root, before := notes(t)
	c := u.wrap(mcptest.Filesystem(t, root))
	waiting := c.Try("amends_submit", `{"steps":[{"op":"write_file","args":{"path":"todo.txt","content":"x"}},{"op":"write_file","args":{"path":"logo.png","content":"y"}}]}`)
	equal(t, "while it waits", tree(t, root), before)
	u.approve(0, waiting)
	equal(t, "once approved", [2]string{tree(t, root)["todo.txt"], tree(t, root)["logo.png"]}, [2]string{"x", "y"})
}

func TestEditsAreRolledBackToTheExactBytes(t *testing.T) {
	u := newUser(t)
	root, before := notes(t)
	c := u.wrap(mcptest.Filesystem(t, root))
	beginAndEdit(t, root, calling(c))
	equal(t, "a read", c.Call("read_text_file", `{"path":"todo.txt"}`).Text(), "nothing")
	contains(t, "a failed read", c.Try("read_text_file", `{"path":"missing"}`).Text(), "ENOENT", "still open")
	equal(t, "the rollback", c.Call("amends_rollback", `{}`).Meta.State, client.StateCompensated)
	equal(t, "after the rollback", tree(t, root), before)

	beginAndEdit(t, root, calling(c))
	contains(t, "a failed edit", c.Try("edit_file", `{"path":"todo.txt","edits":[{"oldText":"absent","newText":"x"}]}`).Text(), "did NOT succeed", "was taken back")
	equal(t, "after the failed edit", tree(t, root), before)

	// The client dies.
	intent := beginAndEdit(t, root, calling(c))
	c.Kill()
	u.awaitStop()
	equal(t, "after the client has died", tree(t, root), before)

	// Its model may not know that, when it connects again.
	c = u.wrap(mcptest.Filesystem(t, root))
	c.Call("read_text_file", `{"path":"todo.txt"}`)
	contains(t, "a write", c.Try("write_file", `{"path":"todo.txt","content":"x"}`).Text(), "NOT made", intent, "was taken back")
	equal(t, "after that write", tree(t, root), before)

	// A commit that waits for a person outlives its client.
	beginAndEdit(t, root, calling(c))
	contains(t, "a write that cannot be undone", c.Try("write_file", `{"path":"logo.png","content":"text"}`).Text(), "NOT done yet")
	waiting := c.Try("amends_commit", `{}`)
	c.Close()
	u.awaitStop()
	equal(t, "the held write", tree(t, root)["logo.png"], before["logo.png"])
	u.approve(0, waiting)
	equal(t, "after the approval", tree(t, root), map[string]string{".": "a folder", "moved.txt": "\ufeffone\n2\n", "todo.txt": "nothing", "logo.png": "text"})
}

func TestTheEditsOfAKilledWrapAreRolledBack(t *testing.T) {
	u := newUser(t)
	root, before := notes(t)
	beginAndKill := func() (intent string) {
		cmd := u.command(append([]string{"wrap", "--"}, mcptest.Filesystem(t, root)...)...)
		c := mcptest.RawStdio(t, "test", cmd)
		intent = beginAndEdit(t, root, func(tool, args string) mcptest.Result { return c.Send(tool, "%s", args).Wait() })
		check(t, cmd.Process.Kill())
		return intent
	}
	beginAndKill()
	u.awaitStop()
	equal(t, "once the ledger has stopped", tree(t, root), before)

	// Another client keeps the ledger running, and its own intent stays open.
	otherRoot, _ := notes(t)
	other := u.wrap(mcptest.Filesystem(t, otherRoot))
	beginAndEdit(t, otherRoot, calling(other))
	intent := beginAndKill()
	rig.Eventually(t, "the edits to be rolled back", func() bool {
		shown, _ := u.command("show", intent).Output() // its exit code follows the state
		return bytes.Contains(shown, []byte(intent+": compensated"))
	})
	equal(t, "while the ledger runs", tree(t, root), before)
	other.Call("amends_commit", `{}`)
	equal(t, "the other client's edit", tree(t, otherRoot)["todo.txt"], "nothing")
}
