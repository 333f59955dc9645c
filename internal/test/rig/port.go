package rig

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The system gives outgoing connections no port in this range.
const portFirst, portCount = 12000, 14000

// claimed holds the UDP twin of each port that FreePort gave out, which keeps other test processes off it.
var claimed sync.Map

// FreePort returns a port of loopback for a program that is yet to start. It stays free of other tests, also while that program restarts.
func FreePort() string {
	for {
		port := strconv.Itoa(portFirst + rand.IntN(portCount))
		claim, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		claimed.Store(port, claim)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
}
