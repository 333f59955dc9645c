package server

import (
	"errors"
	"net/http"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/rules"
)

// export streams a tenant's events. An export that fails half-way breaks the
// connection, so that no HTTP client can take it for a whole one.
func (s *Server) export(w http.ResponseWriter, r *http.Request) {
	t, holder := s.caller(w, r)
	if t == nil {
		return
	}
	if holder.Role != rules.RoleOperator && holder.Role != rules.RoleAuditor {
		const message = "export needs the token of an operator or an auditor"
		why := events.Failure{Code: rules.CodeForbidden, Rule: "role", Message: message}
		_, _ = t.Do(r.Context(), rules.Refuse{By: holder, Verb: "export", Refusal: why}) // the answer is no, on record or not
		reject(w, http.StatusForbidden, rules.CodeForbidden, message)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	out := &download{to: w}
	err := t.Export(r.Context(), out)
	switch {
	case err == nil:
	case !out.begun:
		reject(w, http.StatusServiceUnavailable, "unavailable", err.Error())
	default:
		if r.Context().Err() == nil {
			s.log.Error().Err(err).Msg("an export was cut off")
		}
		panic(http.ErrAbortHandler)
	}
}

// A download may take any time in all, as long as each write gets through.
type download struct {
	to    http.ResponseWriter
	begun bool
}

func (d *download) Write(data []byte) (int, error) {
	d.begun = true
	control, deadline := http.NewResponseController(d.to), time.Now().Add(requestTimeout)
	if err := errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)); err != nil {
		return 0, err
	}
	return d.to.Write(data)
}
