// Package api is the one table of verbs, and the doors that lead to it.
package api

import (
	"context"
	"net/http"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// BodyBytesMax is the size of the largest request.
const BodyBytesMax = 8<<20 + 512<<10

// Options configure an API.
type Options struct {
	// Also, once that package exists: Tenant func(name string) *tenant.Tenant, nil for no such tenant.
	Revoked func(tenant, principal string) // closes a principal's NATS connections; may be nil
	Log     zerolog.Logger
}

// An API serves the verbs of any number of tenants.
type API struct{}

// New returns an API.
func New(Options) *API { panic("skeleton") }

// Handler serves POST /v1/VERB.
func (a *API) Handler() http.Handler { panic("skeleton") }

// ServeNATS answers on amends.api.TENANT.VERB until stop, which waits for the requests under way.
func (a *API) ServeNATS(*nats.Conn) (stop func(), err error) { panic("skeleton") }

// Call is the door for this process. It returns the reply's JSON, or a *client.Error.
func (a *API) Call(ctx context.Context, token, verb string, body []byte) ([]byte, error) {
	panic("skeleton")
}
