package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/audit"
	"example.com/amends/internal/rules"
	"example.com/amends/internal/tenant"
)

// progressInterval is how often a verification says how far it is, which also keeps its connection alive.
const progressInterval = time.Second

func (s *Server) routeAudit(mux *http.ServeMux) {
	mux.Handle("GET /v1/head", s.whileRunning(http.HandlerFunc(s.head)))
	mux.Handle("GET /v1/verify", s.whileRunning(http.HandlerFunc(s.verify)))
	mux.Handle("GET /v1/backup", s.whileRunning(http.HandlerFunc(s.backup)))
}

// callerIn is caller for a route that only some roles may use.
func (s *Server) callerIn(w http.ResponseWriter, r *http.Request, route string, roles ...string) *tenant.Tenant {
	t, holder := s.caller(w, r)
	if t == nil || slices.Contains(roles, holder.Role) {
		return t
	}
	why := events.Failure{Code: rules.CodeForbidden, Rule: "role", Message: fmt.Sprintf("%s needs the token of an %s", route, strings.Join(roles, " or an "))}
	_, _ = t.Do(r.Context(), rules.Refuse{By: holder, Verb: route, Refusal: why}) // the answer is no, on record or not
	reject(w, http.StatusForbidden, why.Code, why.Message)
	return nil
}

// untilStopping returns the context of a request that shutdown does not wait for.
func (s *Server) untilStopping(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	unhook := context.AfterFunc(s.stopping, cancel)
	return ctx, func() {
		unhook()
		cancel()
	}
}

func (s *Server) head(w http.ResponseWriter, r *http.Request) {
	t := s.callerIn(w, r, "head", rules.RoleOperator, rules.RoleAuditor)
	if t == nil {
		return
	}
	head, err := t.Head(r.Context())
	if err != nil {
		reject(w, http.StatusServiceUnavailable, "unavailable", err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(head) // fails only if the caller has left
}

// A VerifyLine is one line of the answer to GET /v1/verify. The last has a Report or an Error.
type VerifyLine struct {
	Progress *audit.Progress `json:"progress,omitempty"`
	Report   *audit.Report   `json:"report,omitempty"`
	Error    *client.Error   `json:"error,omitempty"`
}

func (s *Server) verify(w http.ResponseWriter, r *http.Request) {
	t := s.callerIn(w, r, "verify", rules.RoleOperator, rules.RoleAuditor)
	if t == nil {
		return
	}
	var kept *audit.SignedHead
	if query := r.URL.Query(); query.Has("head") {
		head, err := audit.ReadHead(strings.NewReader(query.Get("head")))
		if err != nil {
			reject(w, http.StatusBadRequest, rules.CodeInvalid, "the parameter head: "+err.Error())
			return
		}
		kept = &head
	}
	ctx, cancel := s.untilStopping(r)
	defer cancel()
	var latest atomic.Pointer[audit.Progress]
	latest.Store(&audit.Progress{Tenant: t.Name(), Doing: "waiting for another verification"})
	ended := make(chan VerifyLine, 1)
	go func() {
		report, err := t.Verify(ctx, kept, func(p audit.Progress) { latest.Store(&p) })
		if err != nil {
			ended <- VerifyLine{Error: &client.Error{Code: "unavailable", Message: "the verification did not finish: " + err.Error()}}
			return
		}
		ended <- VerifyLine{Report: report}
	}()
	w.Header().Set("Content-Type", "application/x-ndjson")
	out, tick := json.NewEncoder(&download{to: w}), time.NewTicker(progressInterval)
	defer tick.Stop()
	for {
		select {
		case last := <-ended:
			_ = out.Encode(last) // fails only if the caller has left
			return
		case <-tick.C:
			if out.Encode(VerifyLine{Progress: latest.Load()}) != nil || http.NewResponseController(w).Flush() != nil {
				cancel()
			}
		}
	}
}
