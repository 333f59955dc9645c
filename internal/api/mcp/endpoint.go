// Package mcp is the endpoint by which an agent's MCP client reaches the ledger.
// Its tools are a session's grant, and each call is an intent, or a step of
// the one that the agent has begun. It knows the ledger only by its verbs.
package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/amends/client"
	"example.com/amends/internal/base/mcpwire"
	"example.com/amends/internal/base/tracing"
	"example.com/amends/internal/base/userjson"
)

const (
	// waitDefault is how long a call waits for its intent. Many clients give up after 60 s.
	waitDefault = 45 * time.Second

	// dispatcher is the one tool that the SDK knows. A grant can shrink at any
	// moment, so the real ones are looked up at each request.
	dispatcher = "dispatch"
)

const instructions = `Each call to these tools is recorded by Amends, a transaction ledger. A call may be refused, or may wait for a person's approval. ` +
	`Its result then says so, with an intent id: tell the user, and use amends_status rather than repeating the call. ` +
	`By default each call takes effect at once, by itself. When several changes must happen together or not at all, call amends_begin first, ` +
	`use the tools as usual, and end with amends_commit to keep all the changes or amends_rollback to take them all back. ` +
	`In between, a call that cannot be undone is held, and is not made until the commit.`

// Options configure an Endpoint.
type Options struct {
	// Call sends a verb. An error that is not a *client.Error leaves open whether it was taken.
	Call func(ctx context.Context, token, verb string, body []byte) ([]byte, error)
	// ToolName names an op's tool. By default its dot becomes an underscore, since many clients take no dots.
	ToolName func(op string) string
	Version  string
	Wait     time.Duration // waitDefault if zero

	// Command returns a command line of amends that finds this ledger, given its arguments.
	Command func(args string) string
	// Console returns the URL of the web console, or "".
	Console func() string

	// For a stream:
	Wrapped *Wrapped
	Person  *Person // nil if nobody at the client may approve

	// Token is that of a stream's session, if an earlier endpoint may have served that session too.
	Token string
	// Since is when this endpoint took over from any earlier one. By default it is now.
	Since time.Time
}

// An Endpoint serves MCP, in both protocol generations. It binds authority to a
// token and never to an MCP session.
type Endpoint struct {
	options  Options
	server   *sdk.Server
	salt     string // stands for the token of a stream whose session is its own
	requests requests
	calls    calls
	turns    turns
	begun    begun
	names    *strings.Replacer // of its own tools
	granted  atomic.Pointer[grant]
}

// New returns an Endpoint.
func New(o Options) *Endpoint {
	o.Wait, o.Since = cmp.Or(o.Wait, waitDefault), cmp.Or(o.Since, time.Now())
	if o.ToolName == nil {
		o.ToolName = func(op string) string { return strings.ReplaceAll(op, ".", "_") }
	}
	if o.Command == nil {
		o.Command = func(args string) string { return "amends " + args }
	}
	if o.Console == nil {
		o.Console = func() string { return "" }
	}
	d := &Endpoint{options: o, salt: rand.Text(), names: ownNames(o.Wrapped)}
	d.server = sdk.NewServer(&sdk.Implementation{Name: "amends", Version: cmp.Or(o.Version, "1")}, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	d.server.AddTool(&sdk.Tool{Name: dispatcher, InputSchema: json.RawMessage(`{"type":"object"}`)}, d.callOverHTTP)
	d.server.AddReceivingMiddleware(d.route)
	return d
}

// Handler serves streamable HTTP, with the token in each request's Authorization header.
// It leaves Host and Origin for the caller to check.
func (d *Endpoint) Handler() http.Handler {
	return d.requests.overHTTP(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return d.server }, &sdk.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: mcpwire.BytesMax,
	}))
}

type toolNameKey struct{}

func (d *Endpoint) route(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		switch r := req.(type) {
		case *sdk.ListToolsRequest:
			g, err := d.visit(ctx, req).grant()
			if err != nil {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: fmt.Sprintf("ask the ledger for this session's tools: %v", err)}
			}
			return &sdk.ListToolsResult{Tools: d.tools(g), Cacheable: sdk.Cacheable{CacheScope: "private"}}, nil
		case *sdk.CallToolRequest:
			ctx = context.WithValue(ctx, toolNameKey{}, r.Params.Name)
			r.Params.Name = dispatcher
		}
		return next(ctx, method, req)
	}
}

// A visit is one request, by one session.
type visit struct {
	*Endpoint
	ctx   context.Context
	token string // empty on a stream, where Options.Call has its own

	asPerson bool // its verbs are those of Options.Person

	// For a call of a tool:
	request *request
	call    *streamCall // nil over HTTP
	turn    turn
	arrived time.Time
	silent  bool // its client may give up without a word
	trace   tracing.Trace
}

// secret is known only to the session's holder.
func (v visit) secret() string { return cmp.Or(v.token, v.options.Token, v.salt) }

func (d *Endpoint) visit(ctx context.Context, req sdk.Request) visit {
	v := visit{Endpoint: d, ctx: ctx}
	if extra := req.GetExtra(); extra != nil {
		v.token = tokenIn(extra.Header)
	}
	return v
}

func send[Reply any](v visit, verb string, request any) (*Reply, error) {
	body, err := userjson.Encode(v.traced(request))
	if err != nil {
		return nil, &client.Error{Code: "invalid", Message: err.Error()}
	}
	if v.asPerson {
		body, err = v.options.Person.Call(v.ctx, verb, body)
	} else {
		body, err = v.options.Call(v.ctx, v.token, verb, body)
	}
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	return reply, json.Unmarshal(body, reply)
}

// traced puts a request that starts an intent under the trace of the call.
func (v visit) traced(request any) any {
	switch r := request.(type) {
	case client.Intent:
		r.Traceparent, r.Tracestate = v.trace.Parent, v.trace.State
		return r
	case client.BeginRequest:
		r.Traceparent, r.Tracestate = v.trace.Parent, v.trace.State
		return r
	}
	return request
}

// traceIn returns the trace context in a call's _meta. One that is not valid is left out, as a header would be.
func traceIn(meta func(name string) string) tracing.Trace {
	t, _ := tracing.Parse(meta(tracing.ParentHeader), meta(tracing.StateHeader))
	return t
}
