package clustertest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A wire carries one node's connections to the cluster, or those between two NATS servers. While it is cut nothing
// passes and nothing closes, and what was sent meanwhile arrives once it is mended.
type wire struct {
	mu     sync.Mutex
	mended chan struct{} // nil while it is whole
}

func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mended = make(chan struct{})
}

func (w *wire) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mended != nil {
		close(w.mended)
		w.mended = nil
	}
}

type heldWriter struct {
	io.Writer
	wire *wire
}

func (h heldWriter) Write(data []byte) (int, error) {
	h.wire.mu.Lock()
	mended := h.wire.mended
	h.wire.mu.Unlock()
	if mended != nil {
		<-mended
	}
	return h.Writer.Write(data)
}

// deadEnd returns an address that hangs up on every caller.
func deadEnd(t testing.TB) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// proxy returns an address that leads over the wire to another.
func (w *wire) proxy(t testing.TB, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() { // the processes at both ends are gone by then
		listener.Close()
		w.mend()
		running.Wait()
	})
	pour := func(to, from net.Conn) {
		_, _ = io.Copy(heldWriter{to, w}, from)
		to.Close()
		from.Close()
	}
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			running.Go(func() { pour(near, far) })
			running.Go(func() { pour(far, near) })
		}
	})
	return listener.Addr().String()
}
