package importtest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

// giteaConfig keeps it on loopback, with nothing to fetch or send. Its queues run at once, so that a reply means done.
const giteaConfig = `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[1]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = OFF
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[webhook]
ALLOWED_HOST_LIST = none.invalid
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = immediate
[log]
LEVEL = Fatal
`

const nobody = 65534

type gitea struct {
	t          *testing.T
	url, token string
}

func startGitea(t *testing.T) *gitea {
	program := expect.Must(filepath.EvalSymlinks(rig.Tool(t, rig.Gitea, "gitea")))
	dir := expect.Must(os.MkdirTemp("", "amends-gitea-")) // nobody cannot enter t.TempDir
	t.Cleanup(func() { expect.OK(t, os.RemoveAll(dir)) })
	port := rig.FreePort()
	config := filepath.Join(dir, "app.ini")
	expect.OK(t, os.WriteFile(config, fmt.Appendf(nil, giteaConfig, port), 0o600))
	var user *syscall.Credential
	if os.Geteuid() == 0 { // Gitea does not run as root
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		expect.OK(t, os.Chown(dir, nobody, nobody))
		expect.OK(t, os.Chown(config, nobody, nobody))
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append(args, "--config", config, "--work-path", dir)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user, Setpgid: true}
		cmd.Env = []string{"HOME=" + dir, "USER=nobody", "GOGC=400", "GOMAXPROCS=1", "PATH=" + filepath.Dir(program) + ":/usr/bin:/bin"}
		return cmd
	}
	run := func(args ...string) string {
		out, err := command(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("gitea %s: %v\n%s", args[0], err, out)
		}
		return string(out)
	}
	run("migrate")
	_, said, _ := strings.Cut(run("admin", "user", "create", "--admin", "--username", "ana", "--password", "only-for-tests", "--email", "ana@example.invalid",
		"--access-token", "--access-token-scopes", "all"), "Access token was successfully created... ")
	g := &gitea{t, "http://127.0.0.1:" + port, "token " + strings.TrimSpace(said)}

	web := command("web")
	expect.OK(t, web.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-web.Process.Pid, syscall.SIGKILL) // with the git processes that it keeps
		_ = web.Wait()
	})
	rig.Eventually(t, "Gitea to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return g
}

// send asks Gitea itself, and returns the body of a success.
func (g *gitea) send(method, path, body string) string {
	g.t.Helper()
	request := expect.Must(http.NewRequest(method, g.url+path, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {g.token}, "Content-Type": {"application/json"}}
	reply, err := http.DefaultClient.Do(request)
	expect.OK(g.t, err)
	defer reply.Body.Close()
	text := string(expect.Must(io.ReadAll(reply.Body)))
	if reply.StatusCode >= 300 {
		g.t.Fatalf("%s %s: %s %s", method, path, reply.Status, text)
	}
	return text
}
