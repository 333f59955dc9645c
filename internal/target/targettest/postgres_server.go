package targettest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"example.com/amends/internal/test/rig"
)

// A Server is a PostgreSQL on loopback, with temporary data. It starts at its
// first use, and ends with the test process however that ends.
type Server struct {
	programs func(testing.TB) string // the folder of initdb
	flags    string
	asRoot   func(*exec.Cmd) error // makes root's command another user's, because the server refuses root

	start   sync.Once
	listens string
	failure error

	filling   sync.Mutex
	templates map[string]string
}

var (
	// Installed is the machine's own PostgreSQL.
	Installed = &Server{programs: installed, asRoot: asNobody, flags: "-F", templates: map[string]string{}}
	// Newest is the one that .ci/tools installs.
	Newest = &Server{programs: newest, asRoot: inUserNamespace, flags: "-F", templates: map[string]string{}}
	// Durable is Installed with fsync on, for benchmarks.
	Durable = &Server{programs: installed, asRoot: asNobody, templates: map[string]string{}}
)

func installed(t testing.TB) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		rig.Missing(t, "PostgreSQL (apt-get install postgresql)")
	}
	path, err := filepath.EvalSymlinks(found[len(found)-1]) // psql and pgbench are beside the real one
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(path)
}

func newest(t testing.TB) string { return filepath.Dir(rig.Tool(t, rig.NewestPostgres, "initdb")) }

const servePostgres = `
	"$2/initdb" -D data -U admin --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync &&
	{ "$2/postgres" -D data -h 127.0.0.1 -p "$1" -k '' $3 -c max_connections=200 -c TimeZone=Asia/Kolkata -c DateStyle='SQL, DMY' -c extra_float_digits=0 &
	read -r _; kill -QUIT $!; wait; }`

func (s *Server) address(t testing.TB) string {
	t.Helper()
	programs := s.programs(t)
	s.start.Do(func() {
		s.listens, _, s.failure = serve(s.asRoot, func(ctx context.Context, address string) error {
			return administer(ctx, address, "postgres", "CREATE ROLE shop LOGIN PASSWORD '"+Password+"'")
		}, servePostgres, programs, s.flags)
	})
	if s.failure != nil {
		t.Fatalf("PostgreSQL: %v", s.failure)
	}
	return s.listens
}

const servePgBouncer = `
	echo "\"shop\" \"$(cat password)\"" >users
	printf '%s\n' '[databases]' "* = host=127.0.0.1 port=$3" '[pgbouncer]' 'listen_addr = 127.0.0.1' "listen_port = $1" 'unix_socket_dir =' \
		'auth_type = scram-sha-256' 'auth_file = users' 'pool_mode = transaction' "default_pool_size = $4" 'server_round_robin = 1' >pgbouncer.ini
	"$2" pgbouncer.ini &
	read -r _; kill $!; wait`

// Pooled starts a PgBouncer in transaction mode, which hands out at most so many
// connections to the database in turn. It returns the URL of the database through it.
func (db *Database) Pooled(connections int) string {
	db.t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = rig.Program(db.t, "/usr/sbin/pgbouncer")
	}
	address, stop, err := serve(asNobody, func(ctx context.Context, address string) error {
		conn, err := pgconn.Connect(ctx, db.URLAt(address))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}, servePgBouncer, program, portOf(db.Address), fmt.Sprint(connections))
	if err != nil {
		db.t.Fatalf("PgBouncer: %v", err)
	}
	db.t.Cleanup(stop)
	return db.URLAt(address)
}

const nobody = 65534

func asNobody(cmd *exec.Cmd) error {
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(cmd.Dir, nobody, nobody)
}

// inUserNamespace is for programs inside the checkout, which other users may be unable to read.
func inUserNamespace(cmd *exec.Cmd) (err error) {
	cmd.Args = append([]string{"unshare", fmt.Sprint("--map-user=", nobody)}, cmd.Args...)
	cmd.Path, err = exec.LookPath("unshare")
	return err
}

func portOf(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }

// serve runs a script in a temporary folder, with a free port as its first argument, and waits until it is ready.
// The script must end when its input closes, which stop does.
func serve(asRoot func(*exec.Cmd) error, ready func(ctx context.Context, address string) error, script string, args ...string) (address string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "amends-postgres-")
	if err != nil {
		return "", nil, err
	}
	address = "127.0.0.1:" + rig.FreePort()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return "", nil, err
	}
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", script + ` && rm -rf "$0"`, dir, portOf(address)}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, log, log, &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		err = asRoot(cmd)
	}
	input, pipeErr := cmd.StdinPipe()
	if err := errors.Join(err, pipeErr, os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644)); err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		defer input.Close() // until then this keeps the pipe from being collected, which would close it
		_ = cmd.Wait()
		cancel()
	}()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if err = ready(ctx, address); err == nil {
			return address, func() { _ = input.Close(); <-exited }, nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return "", nil, fmt.Errorf("it did not start: %w\n%s", err, said)
}
