package catalogs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

func TestGit(t *testing.T) {
	rig.Program(t, "git")
	repo := mcptest.RealDir(t)
	env := []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_SIGN_COMMITS=false", "MCP_TRANSPORT_TYPE=stdio", "MCP_LOG_LEVEL=error", "LOGS_DIR=" + t.TempDir()}
	sh := func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = repo, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(repo, ".git")}, env...)
		out, err := cmd.CombinedOutput()
		if t.Helper(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	mcptest.Plant(t, repo, map[string]string{"a": "1", "b": "1", "gone": "1", "dir/c d": "1", ".gitignore": "ignored\n"})
	sh(`git init -qb main; git config user.name Ann; git config user.email ann@example.com; git config gc.auto 0; git config maintenance.auto false
		git add .; git commit -qm one; git tag -am old v0; git checkout -qb side; echo side >side; git add side; git commit -qm side; git checkout -q main
		echo 2 >a; echo 2 >b; echo 2 >'dir/c d'; rm gone; echo x >ignored; for name in n1 n2 n3 n4 n5 'n*'; do echo "$name" >"$name"; done`)
	u := newUser(t, server{catalog: "git", words: node(t, "node_modules/@cyanheads/git-mcp-server/dist/index.js"), dir: repo, env: env, dump: func() string {
		return sh(`git for-each-ref; cat .git/HEAD .git/config; git ls-files --stage -v; git stash list; cat .git/MERGE_HEAD 2>&1 || true`) + listing(t, repo, ".git")
	}})
	in := func(tool, args string, values ...any) call {
		return callOf("git_"+tool, fmt.Sprintf(`{"path":%q,`, repo)+args+`}`, values...)
	}
	u.connect().roundTrip(7)
	u.asks(
		in("reset", `"mode":"hard"`),
		in("reset", `"mode":"mixed"`),
		in("checkout", `"target":"side"`),
		in("checkout", `"target":"main","paths":["a"]`),
		in("branch", `"mode":"delete","branchName":"side","force":true`),
		in("branch", `"mode":"create","branchName":"side","force":true`),
		in("tag", `"mode":"create","tagName":"v0","force":true`),
		callOf("git_stash", `{"path":%q}`, repo),
	)
	for _, c := range []struct{ change, back string }{
		{`git add a; echo 3 >a`, `git reset -q; echo 2 >a`},
		{`git add -N n1`, `git reset -q`},
		{`git mv .gitignore moved`, `git mv moved .gitignore`},
		{`git rm -q --cached .gitignore`, `git reset -q`},
		{`git merge -q --no-ff --no-commit side`, `git merge --abort`},
	} {
		sh(c.change)
		u.asks(in("add", `"all":true`))
		sh(c.back)
	}
	for _, tool := range []string{"branch", "tag", "stash", "remote", "worktree"} {
		c := in(tool, `"mode":"list"`)
		u.Call(c.tool, "%s", c.args)
	}
	sh(`git add 'n[*]' gone`)
	u.undoes(in("add", `"all":true`), in("commit", `"message":"m","filesToStage":["a"]`), in("commit", `"message":"m","amend":true`))
	u.conflicts(in("branch", `"mode":"create","branchName":"theirs"`), func() { sh(`git branch -f theirs side`) })

	// The restore runs in a process that has no working folder.
	u.Call("git_set_working_dir", `{"path":%q}`, filepath.Join(repo, "dir"))
	u.randomRun(func(d dice) call {
		file, name := d.of("a", "b", "dir", "n1", "n2", "n3", "n4", "n5"), d.of("x", "y", "z", "f/x", "side")
		return []call{
			in("add", `"paths":[%q]`, file),
			callOf("git_add", `{"paths":["../%s"]}`, d.of(file, "missing")),
			callOf("git_commit", `{"message":"m"%s}`, d.of("", `,"allowEmpty":true`, `,"amend":true,"allowEmpty":true`)),
			in("commit", `"message":"m","filesToStage":[%q]`, file),
			in("reset", `"mode":"soft","target":%q`, d.of("HEAD~1", "HEAD~1", "v0")),
			callOf("git_branch", `{"mode":"create","branchName":%q%s}`, name, d.of("", `,"startPoint":"v0"`)),
			in("branch", `"mode":"rename","branchName":%q,"newBranchName":%q`, d.of("main", "x", "side"), name),
			in("checkout", `"target":%q,"createBranch":%s`, name, d.of("true", "true", "false")),
			in("tag", `"mode":"create","tagName":%q%s`, d.of("v1", "v2", "v3", "v0"), d.of("", `,"message":"m"`)),
		}[d.IntN(9)]
	})
	sh(`git branch same`)
	u.undoesWithALostReply(t, in("checkout", `"target":"same"`), "git_checkout")

	inCI := u.server
	inCI.env = append(env, "GITHUB_SHA="+strings.TrimSpace(sh(`git rev-parse HEAD`)))
	newUser(t, inCI).connect().asks(in("commit", `"message":"m","allowEmpty":true`))
}
