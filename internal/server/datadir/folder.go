// Package datadir is the data folder: where its files are, and the locks on it.
package datadir

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/ledger/audit"
	"example.com/amends/streams"
)

// DefaultTenant is the tenant of the top config file.
const DefaultTenant = "default"

const (
	// lockWaitMax is how long Lock waits for a folder that is held, but not served.
	lockWaitMax      = 20 * time.Second
	lockPollInterval = 25 * time.Millisecond
)

// A Folder is the path of a data folder.
//
// It has two locks, which end with their process. "lock" belongs to whoever has
// the ledger open. "serving.lock" is held only while server.json tells the
// truth, so that nobody sends a token to the port of a server that has died.
type Folder string

// Path joins names to the folder's path.
func (f Folder) Path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

// Info is the content of server.json.
type Info struct {
	URL         string `json:"url,omitempty"`
	NATSURL     string `json:"nats_url,omitempty"`
	PID         int    `json:"pid,omitempty"`
	Certificate string `json:"certificate_sha256,omitempty"` // of the TLS certificate, in hex
	ConsoleURL  string `json:"console_url,omitempty"`        // where a browser accepts that certificate
	Config      string `json:"config,omitempty"`             // absolute; it outlasts the server
	Data        string `json:"data"`                         // where the folder was at the time
}

// Exists reports whether the folder holds a ledger.
func (f Folder) Exists() bool { return PathExists(f.Path("tenants")) }

// HasTenant reports whether the folder holds a tenant's ledger.
func (f Folder) HasTenant(name string) bool { return PathExists(f.Path("tenants", name)) }

// Serving returns the server that takes requests for this folder now, if any.
func (f Folder) Serving() (Info, bool) {
	probe := flock.New(f.Path("serving.lock"), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	if free, err := probe.TryRLock(); free || err != nil {
		return Info{}, false
	}
	info := f.info()
	return info, info.URL != ""
}

// LastConfig returns the config file that the folder was last served with, or "".
// If the two were moved or copied together, it is the one in the new place: the
// original's files targets would be those of the original project.
func (f Folder) LastConfig() string {
	info := f.info()
	if here, err := filepath.Abs(string(f)); err == nil && info.Config != "" && info.Data != here {
		if way, err := filepath.Rel(info.Data, info.Config); err == nil && PathExists(filepath.Join(here, way)) {
			return filepath.Join(here, way)
		}
	}
	return info.Config
}

// info is zero if server.json is missing or unreadable: it holds nothing that the ledger needs.
func (f Folder) info() (info Info) {
	if text, err := os.ReadFile(f.Path("server.json")); err != nil || json.Unmarshal(text, &info) != nil {
		return Info{}
	}
	return info
}

// WriteInfo replaces server.json.
func (f Folder) WriteInfo(info Info) error {
	info.Data = string(f)
	text, err := json.MarshalIndent(info, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(f.Path("server.json"), append(text, '\n'))
}

// A BusyError says that another process has the data folder.
type BusyError struct {
	Folder Folder
	Holder Info // zero unless it is a server that takes requests
}

func (e *BusyError) Error() string {
	if e.Holder.URL == "" {
		return fmt.Sprintf("the data folder %s is held by another amends command, or by a server that is starting or stopping\n"+
			"next: try again when it is done; with `amends serve` running, commands do not wait for each other", e.Folder)
	}
	return fmt.Sprintf("the data folder %s is already served by process %d at %s\n"+
		"next: use that server, stop it, or choose another folder with --data", e.Folder, e.Holder.PID, e.Holder.URL)
}

// Lock creates the folder if need be, and takes it for this process.
func (f Folder) Lock(ctx context.Context) (*flock.Flock, error) {
	if err := f.create(); err != nil {
		return nil, fmt.Errorf("prepare the data folder: %w\nnext: choose another with --data", err)
	}
	lock := flock.New(f.Path("lock"), flock.SetPermissions(0o600))
	for giveUp := time.After(lockWaitMax); ; {
		switch taken, err := lock.TryLock(); {
		case err != nil:
			return nil, fmt.Errorf("lock the data folder: %w", err)
		case taken:
			return lock, nil
		}
		if holder, ok := f.Serving(); ok {
			return nil, &BusyError{f, holder}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-giveUp:
			return nil, &BusyError{Folder: f}
		case <-time.After(lockPollInterval):
		}
	}
}

// ignoreFile keeps a folder's keys and tokens out of git.
const ignoreFile = ".gitignore"

func (f Folder) create() error {
	if err := durable.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	if entries, err := os.ReadDir(string(f)); err == nil && len(entries) == 0 { // one that has other files may be a project's own
		if err := os.WriteFile(f.Path(ignoreFile), []byte("*\n"), 0o600); err != nil {
			return err
		}
	}
	info, err := os.Stat(string(f))
	if err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	// A sticky folder, such as /tmp, is everybody's, and closing it would break other programs.
	if info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("%s is shared with other users, and a ledger needs a folder of its own", f)
	}
	return os.Chmod(string(f), 0o700)
}

// Announce lets other commands find the server, until the returned lock is closed.
func (f Folder) Announce(info Info) (*flock.Flock, error) {
	if err := f.WriteInfo(info); err != nil {
		return nil, err
	}
	lock := flock.New(f.Path("serving.lock"), flock.SetPermissions(0o600))
	return lock, lock.Lock()
}

// PathExists is false only if a path is known to be missing.
func PathExists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Tenants lists the tenants whose ledgers the folder holds, served or not.
func (f Folder) Tenants() (names []string) {
	entries, _ := os.ReadDir(f.Path("tenants")) // whoever opens the folder reports why not
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Store is what the audit and the backup need of a tenant's ledger.
func (f Folder) Store(tenant string, s *streams.Store, log zerolog.Logger, progress func(audit.Progress)) audit.Store {
	store := audit.Store{Tenant: tenant, Dir: f.Path("tenants", tenant), Streams: s, Log: log, Progress: progress}
	if tenant == DefaultTenant {
		store.Wrapped = f.Wrapped()
	}
	return store
}

// Wrapped is where `amends wrap` keeps a config file for each server that it wraps.
func (f Folder) Wrapped() string { return f.Path("wrapped") }

// Clients is where each `amends wrap` that needs a process of its own has a file.
// It holds a lock on that file while it runs, and writes its session's id there.
func (f Folder) Clients() string { return filepath.Join(f.Wrapped(), "clients") }

// NodeFile, in a data folder, says that the folder is a cluster node's, and holds no ledger of its own.
const NodeFile = "cluster.json"

// CheckKind keeps a node's folder and a single server's from being taken for each other.
func (f Folder) CheckKind(node bool) error {
	switch isNode := PathExists(f.Path(NodeFile)); {
	case isNode && !node:
		return fmt.Errorf("%s is the folder of a cluster node, whose ledger is on the NATS cluster\n"+
			"next: start the node with `amends serve --nats URL`, or ask another node with --url", f)
	case node && !isNode && f.Exists():
		return fmt.Errorf("%s holds a ledger of its own, and cannot join a cluster\n"+
			"next: name a new folder with --data; to move this ledger, use `amends backup` and `amends backup restore --nats URL`", f)
	}
	return nil
}

// TLS returns a client's config that trusts exactly the server's certificate,
// which is seldom issued for the loopback address by which local commands come.
func (i Info) TLS() *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection is stricter
		VerifyConnection: func(state tls.ConnectionState) error {
			if events.Digest(state.PeerCertificates[0].Raw) != i.Certificate {
				return errors.New("the certificate is not the one that server.json names")
			}
			return nil
		},
	}
}
