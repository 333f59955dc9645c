package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"example.com/amends/internal/api"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/cluster"
	"example.com/amends/internal/ledger/writer"
	"example.com/amends/internal/tenant"
)

const (
	// holdMax is how long a request waits for its tenant to have a leader. It outlasts a takeover.
	holdMax   = 6 * time.Second
	holdPause = 50 * time.Millisecond
)

// A tunnel's purpose is a request for the leader of a tenant, or one for the node itself.
const (
	forLeader = "lead "
	forNode   = "serve"
)

// nodeHeader marks a node's own request, as against a client's HTTP request that it passes on.
const nodeHeader = "Amends-Node"

var (
	errNoSuchTenant = errors.New("there is no such tenant")
	errUnserved     = errors.New("no running node has the tenant in its config")
)

// Led returns a tenant that runs on this node, or nil.
func (n *Node) Led(name string) *tenant.Tenant {
	if t := n.Tenants.Get(name); t != nil && t.Retired() == nil {
		return t
	}
	return nil
}

// leads returns nil if this node may answer a request that has arrived.
//
// Invariant: every request waits for a write through the quorum that began after
// it came. So no node answers from state that a successor has moved past, however
// long it was paused, and without a quorum no request reaches a writer.
func (n *Node) leads(ctx context.Context, name string) error {
	t := n.Led(name)
	if t == nil {
		return cluster.ErrNotLeading
	}
	if err := n.leases.Confirm(ctx, name); err != nil || t.Retired() == nil {
		return err
	}
	return cluster.ErrNotLeading
}

// Confirm returns nil if t still runs under this node's lease. A backup needs that at its end:
// the frames are the cluster's and the keys this folder's, which may lack a successor's newest.
func (n *Node) Confirm(ctx context.Context, t *tenant.Tenant) error {
	if err := n.leases.Confirm(ctx, t.Name()); t.Retired() == nil {
		return err
	}
	return tenant.ErrDeposed
}

// reach returns a connection to a tenant's leader, or nil if that is this node.
// It tries again only while nothing of the request has been sent.
func (n *Node) reach(ctx context.Context, name string) (net.Conn, error) {
	if name == "" {
		return nil, errNoSuchTenant
	}
	if why := n.unsynced.Load(); why != nil {
		return nil, *why
	}
	for {
		holder := n.leases.State(name).Holder
		if holder == n.leases.ID && n.leads(ctx, name) == nil {
			return nil, nil
		}
		if peer, ok := n.leases.Peers()[holder]; ok {
			if conn, err := n.tunnels.Dial(ctx, peer.Presence, holder, forLeader+name); err == nil {
				return conn, nil
			}
		}
		if n.leases.Refresh(ctx) == nil {
			if err := n.checkServed(name); err != nil {
				return nil, err
			}
			if wait.Sleep(ctx, holdPause) {
				continue
			}
		}
		if !n.leases.Heard() {
			return nil, cluster.ErrNoQuorum
		}
		if r := n.runner(name); r != nil && r.whyUnready() != "" {
			return nil, errors.New(r.whyUnready())
		}
		return nil, fmt.Errorf("the node that leads tenant %s does not answer", name)
	}
}

// checkServed returns nil if any node has a tenant in its config. It needs leases that were just refreshed.
func (n *Node) checkServed(name string) error {
	switch lease := n.leases.State(name); {
	case n.runner(name) != nil || lease.Planned != "":
		return nil
	case lease.Known:
		return errUnserved
	}
	return errNoSuchTenant
}

// Route passes a request on or turns it away, and reports whether it did. If not, it is this node's to answer.
func (n *Node) Route(w http.ResponseWriter, r *http.Request) bool {
	ctx, cancel := context.WithTimeout(r.Context(), holdMax)
	conn, err := n.reach(ctx, tenant.TenantOf(api.Bearer(r.Header.Get("Authorization"))))
	switch cancel(); {
	case errors.Is(err, errNoSuchTenant), errors.Is(err, errUnserved) && r.URL.Path == n.BackupPath: // its ledger is kept
		return false
	case err != nil:
		RejectNoLeader(w, err)
		return true
	case conn == nil:
		return false
	}
	defer conn.Close()
	proxy := httputil.ReverseProxy{
		Transport: singleUseTransport(conn),
		ErrorLog:  n.HTTP.ErrorLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", "amends"
			if p.Out.Header.Del(nodeHeader); r.Context().Value(relayedKey{}) != nil {
				p.Out.Header.Set(nodeHeader, n.leases.ID)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			api.Reject(w, http.StatusGatewayTimeout, writer.CodeUnsettled,
				"the node that leads the tenant was lost, and may have taken this request; send it again with the same key to learn its outcome")
		},
	}
	proxy.ServeHTTP(deadlineWriter{w, n.HTTP.WriteTimeout}, r)
	return true
}

// RejectNoLeader answers a request whose tenant's leader was not reached.
func RejectNoLeader(w http.ResponseWriter, why error) {
	w.Header().Set("Retry-After", "1")
	api.Reject(w, http.StatusServiceUnavailable, writer.CodeUnavailable, "the request was not taken, and can be sent again: "+why.Error())
}

// relayedKey marks a call that did not come by HTTP. It may reach the verbs, and no other route.
type relayedKey struct{}

// Relayed marks the request that carries a call which did not come by HTTP. It is a request of
// its own, whatever its caller came by: it is confirmed anew, and has no connection to abort.
func Relayed(r *http.Request) *http.Request {
	ctx := context.WithValue(context.WithValue(r.Context(), forwardedKey{}, nil), http.ServerContextKey, nil)
	return r.WithContext(context.WithValue(ctx, relayedKey{}, true))
}

// A deadlineWriter lets a reply that is passed on take any time in all, as a download may.
type deadlineWriter struct {
	http.ResponseWriter
	timeout time.Duration // of each write
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) Write(data []byte) (int, error) {
	// A ResponseWriter without deadlines is not a connection, and needs none.
	control, deadline := http.NewResponseController(w.ResponseWriter), time.Now().Add(w.timeout)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
	return w.ResponseWriter.Write(data)
}

// admit decides on another node's tunnel. One that has only just joined is known after the refresh.
func (n *Node) admit(ctx context.Context, from, purpose string) (context.Context, bool) {
	if name, ok := strings.CutPrefix(purpose, forLeader); ok && n.leads(ctx, name) != nil {
		return nil, false
	}
	peer, ok := n.leases.Peers()[from]
	if !ok && n.leases.Refresh(ctx) == nil {
		peer, ok = n.leases.Peers()[from]
	}
	return peer.Presence, ok
}

type forwardedKey struct{}

// Forwarded reports whether a request came from another node, which admit has confirmed this one for.
func Forwarded(r *http.Request) bool { return r.Context().Value(forwardedKey{}) != nil }

func (n *Node) newPeerServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("POST /principal", peerHandler(n.checkToken))
	mux.Handle("POST /root", peerHandler(n.lacksProbe))
	mux.Handle("POST /service", peerHandler(n.callService))
	mux.Handle("POST /disconnect", peerHandler(n.disconnect))
	mux.Handle("POST /credentials", peerHandler(n.credentials))
	mux.Handle("/v1/", n.API)
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(nodeHeader) != "" {
				mux.ServeHTTP(w, r)
			} else {
				n.HTTP.Handler.ServeHTTP(w, r)
			}
		}),
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.Background(), forwardedKey{}, true)
		},
		MaxHeaderBytes:    2 * n.HTTP.MaxHeaderBytes,
		ReadHeaderTimeout: n.HTTP.ReadHeaderTimeout,
		ReadTimeout:       n.HTTP.ReadTimeout,
		WriteTimeout:      n.HTTP.WriteTimeout,
		ErrorLog:          n.HTTP.ErrorLog,
	}
}
