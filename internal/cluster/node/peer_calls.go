package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"example.com/amends/internal/cluster"
)

// askTimeout is how long a leader has to answer a node's question. A NATS client waits 2 s for its sign-in.
const askTimeout = 1500 * time.Millisecond

var errLeadsHere = errors.New("this node leads the tenant itself")

// askLeader is callPeer for the node that leads a tenant.
func (n *Node) askLeader(ctx context.Context, tenant, path string, question, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := n.reach(ctx, tenant)
	if conn == nil {
		return cmp.Or(err, errLeadsHere)
	}
	return n.callPeer(ctx, conn, path, question, answer)
}

// askPeer is callPeer for a live node.
func (n *Node) askPeer(ctx context.Context, id string, peer cluster.Peer, path string, question, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := n.tunnels.Dial(ctx, peer.Presence, id, forNode)
	if err != nil {
		return err
	}
	return n.callPeer(ctx, conn, path, question, answer)
}

// callPeer sends one of a node's own requests, and closes the connection.
func (n *Node) callPeer(ctx context.Context, conn net.Conn, path string, question, answer any) error {
	defer conn.Close()
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(question); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://amends"+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set(nodeHeader, n.leases.ID)
	response, err := singleUseTransport(conn).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the other node answered %s", response.Status)
	}
	return gob.NewDecoder(response.Body).Decode(answer)
}

// peerHandler is the other end of callPeer.
func peerHandler[Question, Answer any](answer func(context.Context, Question) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var q Question
		var a Answer
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = gob.NewDecoder(bytes.NewReader(body)).Decode(&q)
		}
		if err == nil {
			// The asking node bounds the wait. A service may take longer than any request.
			control := http.NewResponseController(w)
			err = errors.Join(control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{}))
		}
		if err == nil {
			a, err = answer(r.Context(), q)
		}
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_ = gob.NewEncoder(w).Encode(a) // fails only if the other node has left
	}
}

// singleUseTransport returns a transport for one request. It has no connection to use again, so it never resends.
func singleUseTransport(conn net.Conn) *http.Transport {
	only := make(chan net.Conn, 1)
	only <- conn
	close(only)
	return &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if conn, ok := <-only; ok {
				return conn, nil
			}
			return nil, net.ErrClosed
		},
	}
}
