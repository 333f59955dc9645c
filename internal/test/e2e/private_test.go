package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
	"example.com/amends/internal/test/stored"
)

const (
	oldEnv = "DB_PASSWORD=old-QZX81-hunter\n"
	newEnv = "DB_PASSWORD=new-WVK27-hunter\n"
)

func lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Fatalf("%s holds %q: %q", what, part, text[max(0, at-200):min(len(text), at+100)])
		}
	}
}

// storedNowhere stops the server, and looks in all that it has written for
// some texts: as they are, in base64, and as digests that a guess could be tried against. It returns what the keys open.
func storedNowhere(r *rig.Rig, texts ...string) (opened string) {
	r.T.Helper()
	var forms []string
	for _, text := range texts {
		forms = append(forms, strings.TrimSpace(text), base64.StdEncoding.EncodeToString([]byte(text)), events.Digest([]byte(text)))
	}
	contents := stored.Read(r, r.Stop)
	for place, text := range contents.Places {
		lacks(r.T, place, text, forms...)
	}
	lacks(r.T, "the log", r.Log(), forms...)
	r.Check(filepath.WalkDir(r.Path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		lacks(r.T, path, string(data), forms...)
		return err
	}))
	return contents.Opened
}

func contentOf(r *rig.Rig, name string) string {
	r.T.Helper()
	content, err := os.ReadFile(r.Path(name))
	r.Check(err)
	return string(content)
}

// Hard case 51.
func TestWhatAWrappedServerReadsIsNotStored(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Write("notes/.env", oldEnv)
	root, err := filepath.EvalSymlinks(r.Path("notes"))
	r.Check(err)
	env := []string{"HOME=" + r.Dir, "PATH=" + os.Getenv("PATH"), "AMENDS_DATA=" + r.Path("data")}
	c := mcptest.Connect(t, env, append([]string{rig.Binary(t), "wrap", "--"}, mcptest.Filesystem(t, root)...)...)

	read := c.Call("read_text_file", `{"path":".env"}`)
	equal(t, "what the agent read", read.Text(), oldEnv)
	shown := r.MustRun("show", read.Meta.Intent, "--json")
	contains(t, "an operator's receipt", shown, `"$digest"`, ".env")
	lacks(t, "an operator's receipt", shown, "QZX81")

	const guess = "DB_PASSWORD=near-JYQ55-miss"
	contains(t, "the tool's own error", c.Try("edit_file", `{"path":".env","edits":[{"oldText":%q,"newText":""}]}`, guess).Text(), guess)
	written := c.Call("write_file", `{"path":".env","content":%q}`, newEnv).Meta.Intent
	contains(t, "a write's receipt", r.MustRun("show", written, "--json"), "WVK27")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: written})
	equal(t, "the file after the undo", contentOf(r, "notes/.env"), oldEnv)

	edited := c.Call("edit_file", `{"path":".env","edits":[{"oldText":"old-QZX81","newText":"new-WVK27"}]}`).Meta.Intent
	c.Close()
	r.MustRun("erase", r.Await(client.StateCommitted, edited).Session)
	for _, args := range [][]string{{"log", "--json"}, {"show", written, "--json"}, {"show", edited, "--json"}, {"history", "filesystem", "--json"}} {
		lacks(t, args[0]+" after the erase", r.MustRun(args...), "QZX81", "WVK27", "JYQ55")
	}
	equal(t, "the file after the erase", contentOf(r, "notes/.env"), newEnv)
	storedNowhere(r, oldEnv, newEnv, guess)
}

// Hard case 51, on a files target.
func TestFileContentsAreShownButErasable(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Authority: rig.Everything + "policy:\n  rules:\n    - {name: env, ops: [site.write], ask: args.path == '.env'}\n"})
	large := strings.Repeat("LARGE-KDM40-", 20_000)
	r.Write("site/.env", oldEnv)
	r.Write("site/large", large)
	a, read := r.Agent(), rig.Step("site.read", `{"path":".env"}`)
	result := func(receipt *client.Receipt, err error) string {
		return string(r.Want(client.StateCommitted)(receipt, err).Steps[0].Result)
	}

	once := a.Do(client.StateCommitted, read, rig.Step("site.read", `{"path":"large"}`))
	contains(t, "what the agent read", string(once.Steps[0].Result)+string(once.Steps[1].Result), "QZX81", large)
	if keys, _ := os.ReadDir(r.Path("data/tenants/default/keys/sessions")); len(keys) > 0 {
		t.Fatal("a key was made, so something of the reads was stored")
	}
	keyed := client.Intent{Key: "k", Steps: []client.Step{read}}
	contains(t, "a read with a key", result(a.Submit(t.Context(), keyed)), "QZX81")

	// The bind and the approver outlive a restart.
	named, copied := read, rig.Step("site.write", `{"path":"copy"}`)
	named.Name, copied.Bind = "env", map[string]string{"/content": "env/content"}
	waiting := a.Do(client.StateAwaitingApproval, named, copied, write(".env", newEnv))
	r.Kill()
	r.Serve()
	contains(t, "a repeated key", result(a.Submit(t.Context(), keyed)), "QZX81")
	contains(t, "a read that was not stored", result(a.Show(t.Context(), client.ShowRequest{Intent: once.ID})), `"$digest"`)
	asking := a.Do(client.StateAwaitingApproval, write(".env", newEnv))
	preview := r.Await(client.StateAwaitingApproval, asking.ID).Approval.Previews[0]
	contains(t, "the approver's diff", string(preview.Before)+string(preview.After), "QZX81", "WVK27")
	r.MustRun("cancel", asking.ID)
	r.Want(client.StateCommitted)(r.Operator.Approve(t.Context(), client.DecisionRequest{Intent: waiting.ID, PlanHash: waiting.PlanHash}))
	equal(t, "the bound copy", contentOf(r, "site/copy"), oldEnv)

	const outside = "DB_PASSWORD=outside-PLM93\n"
	r.Write("site/.env", outside)
	refused := r.Undo(client.StateRefused, client.UndoRequest{Intent: waiting.ID})
	contains(t, "the conflict", string(refused.Conflicts[0].Now), "PLM93")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: waiting.ID, OnConflict: "force"})
	equal(t, "the file after the undo", contentOf(r, "site/.env"), oldEnv)
	a.Do(client.StateRefused, rig.Step("site.write", `{"path":"x","contents":%q}`, newEnv))
	a.Do(client.StateCommitted, rig.Step("site.delete", `{"path":"large"}`))

	r.MustRun("erase", a.Session.Session)
	for _, args := range [][]string{{"log", "--json"}, {"show", refused.ID, "--json"}, {"show", waiting.ID, "--json"}, {"history", "site", "--json"}} {
		lacks(t, args[0]+" after the erase", r.MustRun(args...), "QZX81", "WVK27", "PLM93")
	}
	r.MustRun("verify")
	storedNowhere(r, oldEnv, newEnv, outside, large[:120])
}

func TestTheTextAroundSealedValuesGoesWithTheSession(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Authority: rig.Everything + "policy:\n  rules:\n    - {name: env, ops: [site.write], ask: args.path == '.env'}\n"})
	a, other := r.Agent(), r.Agent()
	submit := func(a *rig.Agent, want, note string, steps ...client.Step) string {
		return r.Want(want)(a.Submit(t.Context(), client.Intent{Note: note, Steps: steps})).ID
	}
	denied := submit(a, client.StateAwaitingApproval, "set it to QZX81", write(".env", newEnv))
	r.MustRun("deny", denied, "--reason", "WVK27 is too weak")
	open := a.Open(client.BeginRequest{Note: "then try PLM93"})
	open.Add(client.StepApplied, write("other", "x"))
	open.Commit(client.StateCommitted)
	plain := submit(a, client.StateCommitted, "nothing here is sealed", put("notes", "1", `1`))
	kept := submit(other, client.StateCommitted, "another session's", write("third", "x"))
	shown := func() (all string) {
		for _, id := range []string{denied, open.ID, plain, kept} {
			all += r.MustRun("show", id) + r.MustRun("show", id, "--json")
		}
		return all
	}
	r.Kill()
	r.Serve()
	contains(t, "what is shown before", shown(), "set it to QZX81", "WVK27 is too weak", "then try PLM93")
	contains(t, "the export", r.MustRun("export"), "nothing here is sealed")

	r.MustRun("erase", a.Session.Session)
	lacks(t, "what is shown", shown(), "QZX81", "WVK27", "PLM93", `\u001e`)
	contains(t, "what is shown", shown(), "another session's")
	r.MustRun("verify")
	opened := storedNowhere(r, "QZX81", "WVK27", "PLM93", "another session's")
	lacks(t, "what the keys that are left can open", opened, "QZX81", "WVK27", "PLM93")
	contains(t, "what the keys that are left can open", opened, "another session's")
}
