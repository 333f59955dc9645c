// Package peopletest tests the built binary as a team would run it: approvers, budgets by key, sign-in, credentials, notices and spans.
package peopletest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/cli"
	"example.com/amends/internal/test/rig"
)

// clockVariable makes of this test binary the amends command, with its clock started at the given time.
const clockVariable = "AMENDS_TEST_CLOCK"

func TestMain(m *testing.M) {
	if start, err := time.Parse(time.RFC3339, os.Getenv(clockVariable)); err == nil {
		ahead := time.Until(start)
		clock.Now = func() time.Time { return time.Now().Add(ahead) }
		cli.Main()
		return
	}
	rig.Main(m)
}

// A shop has two services. One knows the charges, and the other pays out whatever it is told to.
type shop struct {
	*rig.Rig
	targets string

	ordersDown atomic.Bool
	unanswered atomic.Int64 // requests for a charge meanwhile

	mu       sync.Mutex
	refunded map[string]int // by charge
}

type charge struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

var charges = map[string]charge{"ch_1": {"ch_1", "c1", 1000}, "ch_2": {"ch_2", "c1", 500}, "ch_3": {"ch_3", "c2", 9000}}

func newShop(t *testing.T, policy string) *shop {
	s := &shop{Rig: rig.New(t, rig.Options{}), refunded: map[string]int{}}
	orders := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if s.ordersDown.Load() {
			s.unanswered.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if c, ok := charges[strings.ToLower(strings.TrimPrefix(r.URL.Path, "/charges/"))]; ok {
			_ = json.NewEncoder(w).Encode(c)
		} else {
			http.NotFound(w, r)
		}
	}))
	payments := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var refund charge
		_ = json.NewDecoder(r.Body).Decode(&refund)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refunded[strings.ToLower(refund.ID)] += refund.Cents
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(func() { s.Kill(); orders.Close(); payments.Close() })
	s.targets = fmt.Sprintf(`targets:
  orders: {type: http, url: %q}
  payments: {type: http, url: %q}
capabilities:
  orders.charge:
    class: read
    input: {type: object, required: [id], properties: {id: {type: string}}}
    call: {path: "/charges/${{ args.id }}"}
  payments.refund:
    class: irreversible
    cannot_undo: The money has left.
    input: {type: object, required: [charge, cents], properties: {charge: {type: string}, cents: {type: integer}}}
    call: {method: POST, path: /refunds, body: {id: "${{ args.charge }}", cents: "${{ args.cents }}"}}
  payments.collect:
    class: compensable
    input: {type: object, required: [charge, cents], properties: {charge: {type: string}, cents: {type: integer}}}
    call: {method: POST, path: /collections, body: {}}
    inverse: [{op: payments.refund, args: "${{ args }}"}]
agents:
  default: {may: [payments.*, records.*], undo: true}
`, orders.URL, payments.URL)
	s.configure(policy)
	return s
}

func openShop(t *testing.T, policy string) *shop {
	s := newShop(t, policy)
	s.Serve()
	return s
}

func (s *shop) configure(policy string) { s.Write("amends.yaml", s.targets+policy) }

func (s *shop) paid(charge string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refunded[charge]
}

func (s *shop) customer() *rig.Agent {
	return s.Open(client.OpenSessionRequest{Agent: "default", Requester: "helpdesk", Params: []byte(`{"customer":"c1"}`)})
}

func refund(charge string, cents int) client.Step {
	return rig.Step("payments.refund", `{"charge":%q,"cents":%d}`, charge, cents)
}

func put(id string) client.Step {
	return rig.Step("records.put", `{"collection":"notes","id":%q,"value":1}`, id)
}

func yes(r *client.Receipt) client.DecisionRequest {
	return client.DecisionRequest{Intent: r.ID, PlanHash: r.PlanHash, Wait: client.Wait(rig.Patience)}
}

func approvers(r *rig.Rig, names ...string) map[string]*client.Client {
	all := map[string]*client.Client{}
	for _, name := range names {
		all[name] = r.Client(r.Token(name, "approver"))
	}
	return all
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.5000s", part, text)
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in:\n%.5000s", part, text)
		}
	}
}

const (
	awaiting  = client.StateAwaitingApproval
	committed = client.StateCommitted
	refused   = client.StateRefused
)
