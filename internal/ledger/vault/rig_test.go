package vault_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/config"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/server/natsserver"
	"example.com/amends/internal/tenant"
	"example.com/amends/projector"
)

const configYAML = `
targets:
  shop: {type: http, url: "URL", halt_when: reply.status == 423}
  site: {type: files, root: ./site}
  plain: {type: files, root: ./plain}
capabilities:
  records.put: {secret: [/args/value/ssn, /args/value/pin, /args/value/card]}
  site.write: {secret: [/args/content]}
  shop.charge:
    class: compensable
    input:
      type: object
      required: [cents]
      properties: {cents: {type: integer}, card: {secret: true}, how: {type: string}, memo: {type: string}}
    secret: [/result/token]
    call: {method: POST, path: /charge, idempotency_header: Idempotency-Key, body: "${{ args }}"}
    retry: lookup
    settle: 1ms
    lookup:
      call: {method: GET, path: "/last?key=${{ step.key }}"}
      applied: has(reply.body.id)
      absent: "!has(reply.body.id)"
    inverse: [{op: shop.note, args: {text: "refund to ${{ args.card }}"}}]
  shop.manual:
    class: compensable
    input: {type: object, properties: {card: {secret: true}, how: {type: string}}}
    secret: [/result/token]
    call: {method: POST, path: /charge, idempotency_header: Idempotency-Key, body: "${{ args }}"}
    settle: 1ms
    inverse: [{op: shop.note, args: {text: "${{ result.token }}"}}]
  shop.note:
    class: compensable
    input: {type: object, properties: {text: {}, how: {type: string}}}
    call: {method: POST, path: /note, body: "${{ args }}"}
    inverse: [{op: shop.note, args: {}}]
  shop.tell:
    class: compensable
    input: {type: object, properties: {text: {secret: true}, how: {type: string}}}
    call: {method: POST, path: /note, body: "${{ args }}"}
    inverse: [{op: shop.note, args: {}}]
  shop.greet:
    class: compensable
    input: {type: object}
    call: {method: POST, path: /note, body: {to: "${{ session.params.email }}"}}
    inverse: [{op: shop.note, args: {}}]
  shop.mint:
    class: read
    input: {type: object}
    call: {method: GET, path: /mint}
  shop.set:
    class: reversible
    input: {type: object, properties: {phrase: {secret: true}}}
    secret: [/before/account/phrase]
    resources: [account]
    reads: [{name: account, call: {method: GET, path: /account}}]
    call: {method: PUT, path: /account, body: "${{ args }}"}
    retry: safe
    inverse: [{op: shop.set, args: {phrase: "${{ before.account.phrase }}"}}]
agents:
  clerk: {version: "1", may: [records.*, shop.*, site.*, plain.*], undo: true, secret: [/params/email]}
policy:
  rules:
    - {name: ask-large, ops: [shop.charge], ask: args.cents > 1000}
    - {name: deny-huge, ops: [shop.charge], deny: args.cents > 100000}
    - {name: ask-review, ops: [records.patch], ask: has(args.patch.review)}
    - {name: ask-config, ops: [site.write], ask: args.path == 'config'}
`

// Secrets that the shop comes up with.
const (
	token     = "tok-QZX81-of-the-shop"
	minted    = "minted-WVK27-card"
	oldPhrase = "old-phrase-JYQ55"
)

var (
	operator = rules.Principal{Role: rules.RoleOperator, Name: "root"}
	patience = time.Minute
)

// A rig is a real tenant, and a shop that repeats all that it is told.
type rig struct {
	*testing.T
	*tenant.Tenant
	ctx    context.Context
	dir    string
	config *config.Config
	nats   *natsserver.Server
	log    bytes.Buffer

	mu       sync.Mutex
	received []string
	last     []byte
	account  []byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, ctx: context.Background(), dir: t.TempDir(), account: []byte(`{"phrase":"` + oldPhrase + `"}`)}
	shop := httptest.NewServer(http.HandlerFunc(r.shop))
	t.Cleanup(shop.Close)
	r.config = must(config.Parse(filepath.Join(r.dir, "amends.yaml"), []byte(strings.Replace(configYAML, "URL", shop.URL, 1)), nil))
	r.nats = must(natsserver.Start(natsserver.Options{Dir: r.path("jetstream")}))
	t.Cleanup(func() { r.nats.Shutdown() })
	feed := must(r.nats.Streams().Feed(r.ctx, "default")) // so that the event stream is searched too
	r.check(feed.Begin(r.ctx))
	r.check(feed.Finish(r.ctx))
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *rig) path(names ...string) string {
	return filepath.Join(append([]string{r.dir, "data"}, names...)...)
}

func (r *rig) keyPath(session string) string { return r.path("default", "keys", "sessions", session) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() {
	r.Tenant = must(tenant.Open(r.ctx, tenant.Options{
		Name: "default", Config: r.config, Dir: r.path("default"), Streams: r.nats.Streams(), Log: zerolog.New(zerolog.SyncWriter(&r.log)),
	}))
}

func (r *rig) stop() {
	r.check(r.Err())
	r.check(r.Close(r.ctx))
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) shop(w http.ResponseWriter, req *http.Request) {
	body := must(io.ReadAll(req.Body))
	var asked struct{ How string }
	_ = json.Unmarshal(body, &asked)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.received = append(r.received, req.Method+" "+req.URL.Path+" "+string(body))
	w.Header().Set("Content-Type", "application/json")
	switch req.URL.Path {
	case "/last":
		_, _ = w.Write(r.last)
	case "/mint":
		fmt.Fprintf(w, `{"card":%q,"brand":"visa"}`, minted)
	case "/account":
		if req.Method == http.MethodPut {
			r.account = body
		}
		_, _ = w.Write(r.account)
	default:
		r.last = fmt.Appendf(nil, `{"id":"ch_1","echo":%s,"said":%s,"trace":%q`,
			body, must(json.Marshal("you sent "+string(body))), base64.StdEncoding.EncodeToString(body))
		if req.URL.Path == "/charge" {
			r.last = fmt.Appendf(r.last, `,"token":%q`, token)
		}
		r.last = append(r.last, '}')
		if status := map[string]int{"fail": 402, "lose": 500, "lock": 423}[asked.How]; status != 0 {
			w.WriteHeader(status)
		}
		_, _ = w.Write(r.last)
	}
}

// got checks that a request that starts so, and holds a text, reached the shop.
func (r *rig) got(request, text string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.received, func(s string) bool { return strings.HasPrefix(s, request) && strings.Contains(s, text) }) {
		r.Fatalf("the shop got no %s with %.100s, only %.300q", request, text, r.received)
	}
}

func (r *rig) session() string { return r.sessionWith(nil) }

func (r *rig) sessionWith(params []byte) string {
	id := tenant.NewID("s")
	must(r.Do(r.ctx, rules.OpenSession{By: operator, ID: id, TokenHash: id, TTL: time.Hour, Session: expr.Session{Agent: "clerk", Requester: "local", Params: params}}))
	return id
}

func step(op, args string, values ...any) events.Step {
	return events.Step{Op: op, Args: events.Inline(fmt.Appendf(nil, args, values...))}
}

func bound(s events.Step, to string, n int, from string) events.Step {
	s.Bind = append(s.Bind, events.Bind{To: to, Step: n, From: from})
	return s
}

func (r *rig) reached(want string, snap *rules.Snapshot, err error) *rules.Snapshot {
	r.Helper()
	if r.check(err); snap.State() != want {
		r.Fatalf("the intent is %s, not %s: %s", snap.State(), want, r.shown(snap))
	}
	return snap
}

func (r *rig) submit(want, session string, steps ...events.Step) *rules.Snapshot {
	r.Helper()
	snap, err := r.Submit(r.ctx, tenant.Submission{Session: session, Steps: steps, Wait: patience})
	return r.reached(want, snap, err)
}

func (r *rig) await(want, intent string) *rules.Snapshot {
	r.Helper()
	snap, err := r.Await(r.ctx, operator, intent, patience)
	return r.reached(want, snap, err)
}

func (r *rig) approve(snap *rules.Snapshot, reason string) *rules.Snapshot {
	r.Helper()
	must(r.Do(r.ctx, rules.Decide{By: operator, Intent: snap.ID, PlanHash: snap.PlanHash, Approve: true, Reason: reason}))
	return r.await("committed", snap.ID)
}

func (r *rig) undo(want, intent string) *rules.Snapshot {
	r.Helper()
	snap, err := r.Undo(r.ctx, tenant.UndoRequest{By: operator, Undo: events.Undo{Intent: intent}, Wait: patience})
	return r.reached(want, snap, err)
}

func (r *rig) shown(v any) string { return string(must(json.Marshal(v))) }

func (r *rig) record(name string) (p events.Payload) {
	r.check(r.View(r.ctx, func(v *projector.View) error {
		p = v.Record("records/"+name, "")
		return nil
	}))
	return p
}

func (r *rig) public(p events.Payload) string { return string(must(r.Vault().Public(p))) }
func (r *rig) opened(p events.Payload) string { return string(must(r.Vault().Open(p))) }

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got  %.500s\nwant %.500s", got, want)
	}
}

func (r *rig) rows() map[string]string {
	rows := map[string]string{}
	r.check(r.View(r.ctx, func(v *projector.View) error {
		return v.Rows(func(key string, value []byte) bool {
			rows[key] = string(value)
			return true
		})
	}))
	return rows
}

// stored returns every byte that Amends has kept or said, by where it is. It restarts the tenant and its streams.
func (r *rig) stored() map[string]string {
	var export bytes.Buffer
	r.check(r.Export(r.ctx, &export, false))
	all := map[string]string{"the export": export.String()}
	for key, value := range r.rows() { // Pebble compresses its files
		all["the row "+key] = key + value
	}
	r.stop()
	r.nats.Shutdown() // the event stream is not synced until then
	all["the log"] = r.log.String()
	r.check(filepath.WalkDir(r.path(), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			all[path] = string(data)
		}
		return err
	}))
	r.nats = must(natsserver.Start(natsserver.Options{Dir: r.path("jetstream")}))
	r.start()
	return all
}

// nowhere checks that no secret is stored, plainly or in base64, and that a
// search of the same files does find "visible", which each test sends unmarked.
func (r *rig) nowhere(secrets ...string) {
	const visible = "visible"
	r.Helper()
	blocks := 0
	for place, data := range r.stored() {
		if strings.HasSuffix(place, ".blk") && strings.Contains(data, visible) {
			blocks++
		}
		for _, secret := range secrets {
			forms := []string{secret}
			for skip := range 3 {
				rest := secret[skip:]
				forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
			}
			for _, form := range forms {
				if at := strings.Index(data, form); at >= 0 {
					r.Errorf("%s holds %s: %q", place, secret, data[max(0, at-150):min(len(data), at+60)])
				}
			}
		}
	}
	if blocks < 2 {
		r.Errorf("%q should be in the ledger and the event stream, and is in %d blocks", visible, blocks)
	}
}
