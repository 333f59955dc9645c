package vault

import (
	"bytes"
	"sync"
)

// cacheBytesMax bounds the blobs kept in memory, apart from the newest.
const cacheBytesMax = 32 << 20

// A cache keeps the newest blobs, which a running intent is likely to need again.
type cache struct {
	mu    sync.Mutex
	data  map[string][]byte
	order []string
	bytes int
}

func (c *cache) get(digest string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data[digest]
}

// digestOf returns that of the kept blob with these bytes, or "". The undo of a DELETE stores the pages that
// it has just read, and to hash them and compare them with the stream takes about a twentieth of its time.
func (c *cache) digestOf(data []byte) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for digest, kept := range c.data {
		if bytes.Equal(kept, data) {
			return digest
		}
	}
	return ""
}

func (c *cache) put(digest string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.data == nil {
		c.data = map[string][]byte{}
	}
	if c.data[digest] != nil {
		return
	}
	for ; len(c.order) > 0 && c.bytes+len(data) > cacheBytesMax; c.order = c.order[1:] {
		c.bytes -= len(c.data[c.order[0]])
		delete(c.data, c.order[0])
	}
	c.data[digest], c.order, c.bytes = data, append(c.order, digest), c.bytes+len(data)
}
