package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	// idleMax is how long a connection is kept for another request. It is below
	// the idle limit of common servers (2s and up), because a request that crosses
	// the server's goodbye has an unknown outcome.
	idleMax = time.Second

	// connectTimeout bounds the dial, and again the TLS handshake.
	connectTimeout = 10 * time.Second

	replyHeaderBytesMax = 256 << 10
)

// A pool holds the idle connections to one server; never more than were once in use together.
//
// http.Transport has a pool of its own, but when a reused connection drops it
// resends any GET, and any request with an Idempotency-Key. An http.ClientConn
// never does, and it keeps connecting apart from sending.
type pool struct {
	dialer          *http.Transport
	scheme, address string

	mu     sync.Mutex
	idle   []idleConn // the newest last
	closed bool
}

type idleConn struct {
	conn   *http.ClientConn
	expiry *time.Timer // closes conn
}

func newPool(base *url.URL) (*pool, error) {
	// ProxyFromEnvironment never names a proxy for a loopback host.
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: base})
	if err != nil {
		return nil, errors.New("the proxy in HTTP_PROXY or HTTPS_PROXY cannot be used; mend it, or list this host in NO_PROXY")
	}
	port := "80"
	if base.Scheme == "https" {
		port = "443"
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true) // one request to a connection: losing it leaves only one in doubt
	return &pool{
		scheme:  base.Scheme,
		address: net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), port)),
		dialer: &http.Transport{
			Proxy:                  http.ProxyURL(proxy),
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:    connectTimeout,
			MaxResponseHeaderBytes: replyHeaderBytesMax,
			Protocols:              &protocols,
		},
	}, nil
}

// take returns a connection that is reserved for one request.
func (p *pool) take(ctx context.Context) (*http.ClientConn, error) {
	if conn, err := p.reuse(); conn != nil || err != nil {
		return conn, err
	}
	conn, err := p.dialer.NewClientConn(ctx, p.scheme, p.address)
	if err != nil {
		return nil, err
	}
	if err := conn.Reserve(); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (p *pool) reuse() (*http.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the target is closed")
	}
	for len(p.idle) > 0 {
		last := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if !last.expiry.Stop() {
			continue
		}
		if last.conn.Reserve() == nil {
			return last.conn, nil
		}
		last.conn.Close()
	}
	return nil, nil
}

// put takes back a connection whose reply has been read to its end.
func (p *pool) put(conn *http.ClientConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || conn.Available() == 0 {
		conn.Close()
		return
	}
	p.idle = append(p.idle, idleConn{conn, time.AfterFunc(idleMax, func() { conn.Close() })})
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.expiry.Stop()
		c.conn.Close()
	}
	p.idle, p.closed = nil, true
}
