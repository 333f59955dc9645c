package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// An itemAPI keeps one text at each URL, and lets a test come between a request and its effect.
type itemAPI struct {
	mu       sync.Mutex
	values   map[string]string
	versions map[string]int
	writes   int
	tag      string // the format of its entity tags, if it has any

	// onWrite sees the nth write before it is made. It may change the items, and the value; a status refuses the write.
	onWrite func(n int, r *http.Request, value *string) (status int)
	// afterWrite sees it once it is made, and its tag is chosen. It gives the reply's status.
	afterWrite func(n int) (status int)
}

const itemCapabilities = `items.set: &set
  class: reversible
  input: {type: object, required: [id, value], properties: {id: {type: string}, value: {type: string}}}
  resources: ["${{ args.id }}"]
  reads: [{name: item, call: {path: "/${{ args.id }}"}}]
  call: {method: PUT, path: "/${{ args.id }}", body: {value: "${{ args.value }}"}}
  retry: safe
  settle: 100ms
  inverse: [{op: items.set, args: &back {id: "${{ args.id }}", value: "${{ before.item.value }}"}}]
items.set_unnamed: {<<: *set, resources: [], inverse: [{op: items.set_unnamed, args: *back}]}
items.post: {<<: *set, call: {method: POST, path: "/${{ args.id }}", body: {value: "${{ args.value }}"}}}
items.close:
  <<: *set
  call: {method: POST, path: "/${{ args.id }}"}
  ensure: after.item.value == ''
items.post_blind:
  <<: *set
  resources: []
  reads: []
  call: {method: POST, path: "/${{ args.id }}", body: {value: "${{ args.value }}"}}
  inverse: [{op: items.post_blind, args: {id: "${{ args.id }}", value: old}}]
items.set_for_good: {<<: *set, cannot_undo: It is final., inverse: {when: "args.value != 'final'", calls: [{op: items.set, args: *back}]}}
items.replace: {<<: *set, class: irreversible, cannot_undo: It is final., inverse: null}
items.create:
  <<: *set
  inverse: [{op: items.set, args: {id: "${{ args.id }}", value: "${{ before.item == null ? '' : before.item.value }}"}}]
items.set_pair:
  class: reversible
  input: {type: object, required: [value], properties: {value: {type: string}}}
  resources: [a, b]
  secret: [/after/b]
  reads: [{name: a, call: {path: /a}}, {name: b, call: {path: /b}}]
  call: {method: POST, path: "/a,b", body: {value: "${{ args.value }}"}}
  inverse:
    - {op: items.set, args: {id: a, value: "${{ before.a.value }}"}}
    - {op: items.set, args: {id: b, value: "${{ before.b.value }}"}}
`

// startItems runs a server whose target items has a and b.
func startItems(t *testing.T, tag string) (*rig.Rig, *itemAPI) {
	api := &itemAPI{values: map[string]string{"a": "old", "b": "old"}, versions: map[string]int{}, tag: tag}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return rig.Start(t, rig.Options{Billing: billing.Options{
		Targets: fmt.Sprintf("items: {type: http, url: %q, backoff: {tries: 3, first: 5ms, max: 20ms}}\n", server.URL), Capabilities: itemCapabilities,
	}}), api
}

func (api *itemAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api.mu.Lock()
	defer api.mu.Unlock()
	id := path.Base(r.URL.Path)
	var body struct {
		Value string `json:"value"`
	}
	if r.Method != http.MethodGet {
		_ = json.NewDecoder(r.Body).Decode(&body)
		if api.writes++; api.onWrite != nil {
			if status := api.onWrite(api.writes, r, &body.Value); status != 0 {
				w.WriteHeader(status)
				return
			}
		}
	}
	value, exists := api.values[id]
	tag, match := fmt.Sprintf(api.tag, api.versions[id]), r.Header.Get("If-Match")
	switch {
	case r.Method == http.MethodGet && !exists:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		if body.Value = value; api.tag != "" {
			w.Header().Set("ETag", tag)
		}
		_ = json.NewEncoder(w).Encode(body)
	case match != "" && (match != tag || strings.HasPrefix(tag, "W/")), r.Header.Get("If-None-Match") == "*" && exists:
		w.WriteHeader(http.StatusPreconditionFailed)
	default:
		for id := range strings.SplitSeq(id, ",") {
			api.set(id, body.Value)
		}
		if api.tag != "" {
			w.Header().Set("ETag", fmt.Sprintf(api.tag, api.versions[id]))
		}
		status := http.StatusNoContent
		if api.afterWrite != nil {
			status = api.afterWrite(api.writes)
		}
		w.WriteHeader(status)
	}
}

// set is for onWrite and with, which hold the lock.
func (api *itemAPI) set(id, value string) {
	api.values[id] = value
	api.versions[id]++
}

func (api *itemAPI) with(f func()) {
	api.mu.Lock()
	defer api.mu.Unlock()
	f()
}

// on has f see the writes from now on, counted from 1.
func (api *itemAPI) on(f func(n int, r *http.Request, value *string) int) {
	api.with(func() { api.writes, api.onWrite, api.afterWrite = 0, f, nil })
}

// outsiderBefore has an outsider write just before the nth write from now, which is then answered with status, unless that is 0.
func (api *itemAPI) outsiderBefore(nth int, id string, status int) {
	api.on(func(n int, _ *http.Request, _ *string) int {
		if n != nth {
			return 0
		}
		api.set(id, "theirs")
		return status
	})
}

// afterFirst has f run as soon as the next write is made, which is then answered with status.
func (api *itemAPI) afterFirst(status int, f func()) {
	api.on(nil)
	api.with(func() {
		api.afterWrite = func(n int) int {
			if n != 1 {
				return http.StatusNoContent
			}
			f()
			return status
		}
	})
}

func (api *itemAPI) holds(t *testing.T, a, b string) {
	t.Helper()
	var values map[string]string
	api.with(func() { values = maps.Clone(api.values) })
	equal(t, "the items", []string{values["a"], values["b"]}, []string{a, b})
}

func setItem(id, value string) client.Step {
	return rig.Step("items.set", `{"id":%q,"value":%q}`, id, value)
}
