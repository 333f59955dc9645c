package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/cli/render"
	"example.com/amends/internal/cli/wrap"
	"example.com/amends/internal/server"
	"example.com/amends/internal/server/datadir"
	"example.com/amends/internal/server/offline"
	"example.com/amends/internal/tenant"
)

const (
	defaultData   = ".amends"
	defaultConfig = "amends.yaml"
)

// An access is what a command may do to a ledger that no server has open.
type access struct {
	write  bool // start a writer, with which unfinished intents go on
	create bool // there need be no ledger yet
	dryRun bool // but only if no intent would go on
}

var reads, writes = access{}, access{write: true}

// withLedger finds the ledger, or opens it for as long as use runs.
func (a *app) withLedger(ctx context.Context, how access, use func(*connection) error) error {
	c := &connection{app: a, access: how, url: a.url, token: a.token, leave: func() {}}
	err := c.find(ctx)
	defer c.leave()
	if err == nil {
		c.client, err = client.New(c.url, c.token, client.WithHTTPClient(c.http))
	}
	if err == nil {
		err = use(c)
	}
	if c.http != nil {
		c.http.CloseIdleConnections()
	}
	if c.own != nil {
		if closeErr := a.shutDown(c.own); closeErr != nil {
			a.note().Line("amends: close the ledger: %v", closeErr)
		}
	}
	return err
}

func (a *app) shutDown(s *server.Server) error {
	ctx, cancel := context.WithTimeout(a.patience, tenant.DrainTimeout)
	defer cancel()
	return s.Close(ctx)
}

func (a *app) tenantName() (string, error) {
	named := tenant.TenantOf(a.token)
	if a.tenant != "" && named != "" && named != a.tenant {
		return "", usage("the token belongs to tenant %s, not %s", named, a.tenant)
	}
	name := cmp.Or(a.tenant, named, datadir.DefaultTenant)
	if !filepath.IsLocal(name) || strings.ContainsAny(name, "./") {
		return "", usage("%q is not the name of a tenant", name)
	}
	return name, nil
}

func (c *connection) find(ctx context.Context) (err error) {
	a := c.app
	if c.tenant, err = a.tenantName(); err != nil {
		return err
	}
	if a.url != "" {
		return c.findByURL()
	}
	folder, err := a.folder(c.access)
	if err != nil {
		return err
	}
	c.leave = wrap.Visit(ctx, folder)
	info, serving := folder.Serving()
	if !serving {
		c.own, err = server.Start(ctx, c.ownOptions(folder))
		if busy, ok := errors.AsType[*datadir.BusyError](err); ok && busy.Holder.URL != "" {
			info = busy.Holder
		} else if err != nil {
			return err
		} else {
			info = datadir.Info{URL: c.own.URL()}
		}
	}
	if c.own == nil && a.config != "" && !sameFile(a.config, info.Config) {
		return usage("the server on %s does not run with %s\nnext: leave out --config, or restart the server with it", folder, a.config)
	}
	return c.useFolder(folder, info)
}

func (c *connection) findByURL() error {
	a := c.app
	if !strings.HasPrefix(a.url, "http://") && !strings.HasPrefix(a.url, "https://") {
		return usage("the server's URL must look like http://127.0.0.1:7420")
	}
	if a.token == "" {
		// The operator's token goes only to the server that it is for.
		if folder, err := a.folder(reads); err == nil {
			if info, ok := folder.Serving(); ok && info.URL == strings.TrimRight(a.url, "/") {
				return c.useFolder(folder, info)
			}
		}
		return usage("a server named by its URL needs a token\nnext: set AMENDS_TOKEN, or add --token")
	}
	secure := &tls.Config{}
	if a.ca != "" {
		pem, err := os.ReadFile(a.ca)
		if secure.RootCAs = x509.NewCertPool(); err != nil || !secure.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("read the certificates in %s: %w", a.ca, cmp.Or(err, errors.New("it has none in PEM form")))
		}
	}
	c.http = httpClient(secure)
	return nil
}

func (c *connection) useFolder(folder datadir.Folder, info datadir.Info) (err error) {
	c.url, c.consoleURL, c.http = info.URL, info.ConsoleURL, httpClient(info.TLS())
	if c.token != "" {
		return nil
	}
	c.tokenFile = folder.TokenFile(c.tenant)
	if c.token, err = folder.OperatorToken(c.tenant); err == nil {
		return nil
	} else if !folder.HasTenant(c.tenant) {
		return fmt.Errorf("%s has no tenant %q\nnext: add it under tenants: in the config", folder, c.tenant)
	}
	return fmt.Errorf("read the operator's token: %w\nnext: give a token in AMENDS_TOKEN, or start `amends serve` anew, which replaces a missing one", err)
}

func httpClient(secure *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ownOptions prefer the config that the folder was last served with: a ledger's
// targets must not depend on where a command happens to be typed.
func (c *connection) ownOptions(folder datadir.Folder) server.Options {
	a := c.app
	config := a.config
	if config == "" && !exists(folder.LastConfig()) {
		config = a.configHere()
	}
	return server.Options{
		ConfigPath: config, DataDir: string(folder), ReadOnly: !c.access.write, OnlyTenant: c.tenant, OnlyAtRest: c.access.dryRun,
		Log: a.warnings(),
	}
}

// folder returns the data folder, which has a ledger unless the access creates one.
func (a *app) folder(how access) (datadir.Folder, error) {
	if named := datadir.Folder(a.data); named != "" {
		if !how.create && !named.Exists() {
			return "", fmt.Errorf("there is no ledger in %s\nnext: check the path, or start one with `amends serve --data %s`", named, render.Word(a.data))
		}
		return named, nil
	}
	if here := datadir.Folder(defaultData); here.Exists() || how.create && a.configHere() != "" {
		return here, nil
	}
	if own := userFolder(); own != "" && own.Exists() {
		return own, nil
	}
	return "", errors.New("there is no ledger here\nnext: start one with `amends init` and `amends serve`, or name one with --data or --url")
}

// userFolder is the per-user data folder, or "" if the user has no home.
func userFolder() datadir.Folder {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return datadir.Folder(filepath.Join(base, "amends"))
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return datadir.Folder(filepath.Join(home, ".local", "share", "amends"))
}

// configHere is the config that is named, or else ./amends.yaml if there is one.
func (a *app) configHere() string {
	if a.config == "" && exists(defaultConfig) {
		return defaultConfig
	}
	return a.config
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func sameFile(a, b string) bool {
	one, oneErr := os.Stat(a)
	other, otherErr := os.Stat(b)
	return oneErr == nil && otherErr == nil && os.SameFile(one, other)
}

// stoppedOrServed is for the commands that must not open a stopped ledger's
// tenant, since that would bring its views up to date, or mend them.
func (a *app) stoppedOrServed(stopped func(s offline.Ledgers, tenant string) error, served func() error) error {
	if a.url != "" {
		return served()
	}
	tenant, err := a.tenantName()
	if err != nil {
		return err
	}
	folder, err := a.folder(reads)
	if err != nil {
		return err
	}
	err = stopped(offline.Ledgers{Folder: folder, Log: a.warnings(), Progress: a.progress()}, tenant)
	if busy, ok := errors.AsType[*datadir.BusyError](err); ok && busy.Holder.URL != "" {
		return served()
	}
	return err
}
