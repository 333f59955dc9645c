// Package console is the web console: pages that are rendered from the replies
// of the API's verbs, and forms that call them. It knows nothing of tenants or
// of the ledger, and has no authority but the token of whoever signed in.
// docs/reference/console.md describes it.
package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/internal/api"
	"example.com/amends/internal/api/provider"
	"example.com/amends/internal/config"
	"example.com/amends/streams"
)

const (
	linkLifetime   = 5 * time.Minute
	signInLifetime = api.SignInLifetime
)

// Options configure a Console.
type Options struct {
	// Call answers a verb with the reply's JSON, or a *client.Error.
	Call      func(ctx context.Context, token, verb string, body []byte) ([]byte, error)
	Streams   func() *streams.Store            // where links and sign-ins are kept
	Hosts     []string                         // names by which it may be reached, besides loopback and the listener's own address
	Providers func() map[string]*config.SignIn // by tenant
	Log       zerolog.Logger
}

// A Console is an http.Handler for every path outside the API.
type Console struct {
	options   Options
	routes    *http.ServeMux
	origins   http.CrossOriginProtection
	logins    loginStore
	providers provider.Client

	confirming sync.Map // a tenant's name → the *sync.Mutex of those who ask its provider
}

// New returns a Console.
func New(o Options) *Console {
	c := &Console{options: o, routes: http.NewServeMux(), logins: loginStore{streams: o.Streams}}
	c.routes.HandleFunc("GET /assets/{name}", serveAsset)
	c.routes.Handle("GET /favicon.ico", http.RedirectHandler("/assets/mark.svg", http.StatusFound)) // for what is no HTML
	c.routes.HandleFunc("GET /sign-in", c.signInPage)
	c.routes.HandleFunc("POST /sign-in", c.signIn)
	c.routes.HandleFunc("POST /sign-in/start", c.startFlow)
	c.routes.HandleFunc("GET "+callbackPath, c.callbackPage)
	c.routes.HandleFunc("POST "+callbackPath, c.finishFlow)
	c.routes.HandleFunc("POST /sign-out", c.signOut)
	c.routes.HandleFunc("/", c.notFound)
	for _, r := range []route{
		{"GET /{$}", "overview", home},
		{"GET /inbox", "attention", inbox},
		{"GET /find", "ids", find},
		{"GET /intents", "intents", listIntents},
		{"GET /intents/{id}", "show", showIntent},
		{"GET /intents/{id}/receipt.json", "show", showReceipt},
		{"POST /intents/{id}/approve", "approve", approve},
		{"POST /intents/{id}/deny", "deny", deny},
		{"POST /intents/{id}/resolve", "resolve", resolve},
		{"POST /intents/{id}/cancel", "cancel", cancel},
		{"POST /intents/{id}/dismiss", "dismiss", dismiss},
		{"GET /sessions", "sessions", listSessions},
		{"GET /sessions/{id}", "session.show", showSession},
		{"GET /refusals", "log", listRefusals},
		{"GET /resources", "resources", showResource},
		{"GET /savepoints", "savepoints", listSavepoints},
		{"POST /savepoints", "savepoint", createSavepoint},
		{"GET /undo", "undo", previewUndo},
		{"POST /undo", "undo", undo},
		{"GET /halt", "overview", showHalts},
		{"GET /halt/confirm", "halt.preview", confirmHalt},
		{"POST /halt", "halt", halt},
		{"POST /resume", "resume", resume},
	} {
		c.routes.Handle(r.pattern, c.signedIn(r))
	}
	return c
}

// A route is a page or a form, for the roles that may use its main verb.
type route struct {
	pattern, verb string
	serve         func(*pageRequest) error
}

// ServeHTTP implements http.Handler.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c.guard(w, r) {
		c.routes.ServeHTTP(w, r)
	}
}

func (c *Console) notFound(w http.ResponseWriter, r *http.Request) {
	c.newRequest(w, r).fail(problem(http.StatusNotFound, "There is no such page. The console starts at /, and the API is at POST /v1/VERB."))
}

func home(v *pageRequest) error {
	if v.Can("attention") {
		return inbox(v)
	}
	return listIntents(v)
}
