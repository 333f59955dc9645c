package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"example.com/amends/internal/rules"
	"example.com/amends/internal/tenant"
)

// An Identity is whom a token stands for: the answer to GET /v1/whoami.
type Identity struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	Role   string `json:"role"`
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// caller returns who sent a request, or answers 401 and returns a nil tenant.
func (s *Server) caller(w http.ResponseWriter, r *http.Request) (*tenant.Tenant, rules.Principal) {
	token := bearer(r)
	if t := s.Tenant(tenant.TenantOf(token)); t != nil {
		if holder, ok := t.Authenticate(token); ok {
			return t, holder
		}
		if why := t.Retired(); why != nil {
			reject(w, http.StatusServiceUnavailable, why.Code, why.Message)
			return nil, rules.Principal{}
		}
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	reject(w, http.StatusUnauthorized, "unauthorized", "the token is wrong, expired or revoked")
	return nil, rules.Principal{}
}

func (s *Server) whoami(w http.ResponseWriter, r *http.Request) {
	if t, holder := s.caller(w, r); t != nil {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Identity{tenant.TenantOf(bearer(r)), holder.Name, holder.Role}) // fails only if the caller has left
	}
}
