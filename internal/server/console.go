package server

import (
	"net/http"

	"example.com/amends/internal/console"
)

// serveConsole gives the console every path that nothing else has.
func (s *Server) serveConsole(mux *http.ServeMux) {
	c := console.New(console.Options{Call: s.api.Call, Hosts: s.options.ConsoleHosts, Log: s.log})
	mux.Handle("/", s.whileRunning(c))
	mux.Handle("POST /v1/"+console.LinkVerb, s.whileRunning(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.ServeLink(w, r, bearer(r))
	})))
}
