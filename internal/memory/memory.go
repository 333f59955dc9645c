// Package memory keeps a server's heap close to what it needs.
package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitMin is the memory below which Go's own pace is kept.
const limitMin = 176 << 20

// Restrain lets a large heap grow by half between collections, where Go would
// let it double. Most of a busy server's heap is JetStream's and Pebble's
// buffers, which cost little to mark. GOGC or GOMEMLIMIT, if set, decides instead.
func Restrain() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		follow(struct{}{})
	}
}

// follow sets the limit now, and again after each collection. A fixed one would
// have the collector run without rest once the live heap had outgrown it.
func follow(struct{}) {
	needed := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(needed)
	debug.SetMemoryLimit(max(limitMin, int64(needed[0].Value.Uint64()+needed[1].Value.Uint64())*3/2))
	runtime.AddCleanup(new(*byte), follow, struct{}{})
}
