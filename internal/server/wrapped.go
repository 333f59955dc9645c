package server

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"example.com/amends/internal/catalog"
	"example.com/amends/internal/rules"
	"example.com/amends/streams"
)

// ReloadPath is where an operator of the default tenant POSTs to have the config read again.
const ReloadPath = "/v1/reload"

// Wrapped is where `amends wrap` keeps a config file for each server that it wraps.
func (f Folder) Wrapped() string { return f.path("wrapped") }

// withWrapped adds the wrapped servers to the default tenant. One whose file
// has mistakes is left out, so that it stops no other.
func (s *Server) withWrapped(top *catalog.Config) *catalog.Config {
	files, err := os.ReadDir(s.folder.Wrapped())
	if errors.Is(err, fs.ErrNotExist) {
		return top
	}
	faults := []error{err}
	var parts []*catalog.Config
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".yaml" {
			continue
		}
		if part, err := catalog.Load(filepath.Join(s.folder.Wrapped(), file.Name()), s.options.env); err != nil {
			faults = append(faults, err)
		} else {
			parts = append(parts, part)
		}
	}
	joined, err := top.Join(parts...)
	if err := errors.Join(append(faults, err)...); err != nil {
		s.log.Warn().Err(err).Msg("a wrapped server is left out")
	}
	return joined
}

func mayReload(p streams.Principal) bool {
	return p.Role == rules.RoleOperator && p.Tenant == DefaultTenant
}

func (s *Server) reloadRequest(w http.ResponseWriter, r *http.Request) {
	t, holder := s.caller(w, r)
	if t == nil {
		return
	}
	if !mayReload(streams.Principal{Tenant: t.Name(), Role: holder.Role}) || s.options.ReadOnly {
		reject(w, http.StatusForbidden, rules.CodeForbidden, "only an operator of the default tenant may reload the config of a running server")
		return
	}
	s.reloadNow(w, r)
}

// reloadNow is Reload that also works for a server without a config file.
func (s *Server) reloadNow(w http.ResponseWriter, _ *http.Request) {
	s.changing.Lock()
	defer s.changing.Unlock()
	var err error
	if s.options.ConfigPath != "" || s.stopping.Err() != nil {
		err = s.reload(s.stopping)
	} else {
		err = s.apply(s.stopping, catalog.Default())
	}
	if err != nil {
		reject(w, http.StatusConflict, rules.CodeInvalid, err.Error())
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
