package overlay

import "bytes"

// A restore asks for each row several times within a few hundred steps, and for rows in about the order of
// their keys. Fetching them one by one, each time, took half of its CPU.
const (
	cacheBytesMax = 2 << 20 // as the rows are stored

	// Rows are neighbours if their keys differ only in the last two bytes, as those of 100 steps of one intent do.
	neighbourBytes = 2
	// Once so many of them have been fetched, the rest are, within two bounds.
	neighboursAsked    = 8
	neighboursMax      = 128
	neighboursBytesMax = 256 << 10
)

// A Scanner is a Base that reads many rows in order for much less than it takes to load each.
type Scanner interface {
	// Scan visits the rows whose keys start with prefix, until visit says no. The data is valid only during its visit.
	Scan(prefix string, visit func(key string, data []byte) bool) error
}

// A cache is a Base with what has been read from it. It must forget that when a row in it goes out of date.
type cache struct {
	Base
	decoded map[string]any    // nil for a row that the base lacks
	ahead   map[string][]byte // rows that have yet to be asked for
	asked   map[string]int    // by the keys' common start
	bytes   int
}

func newCache(base Base) cache {
	return cache{Base: base, decoded: map[string]any{}, ahead: map[string][]byte{}, asked: map[string]int{}}
}

func (c *cache) forget() {
	clear(c.decoded)
	clear(c.ahead)
	clear(c.asked)
	c.bytes = 0
}

func (c *cache) Load(key string) ([]byte, error) {
	if data := c.ahead[key]; data != nil {
		delete(c.ahead, key)
		return data, nil
	}
	if c.bytes > cacheBytesMax {
		c.forget()
	}
	data, err := c.Base.Load(key)
	c.bytes += len(key) + len(data)
	if scanner, ok := c.Base.(Scanner); ok && data != nil && err == nil {
		err = c.readAhead(scanner, key[:max(0, len(key)-neighbourBytes)])
	}
	return data, err
}

func (c *cache) readAhead(scanner Scanner, prefix string) error {
	if c.asked[prefix]++; c.asked[prefix] != neighboursAsked {
		return nil
	}
	rows, before := 0, c.bytes
	return scanner.Scan(prefix, func(key string, data []byte) bool {
		if _, known := c.decoded[key]; !known {
			c.ahead[key] = bytes.Clone(data)
		}
		rows, c.bytes = rows+1, c.bytes+len(key)+len(data)
		return rows < neighboursMax && c.bytes-before < neighboursBytesMax
	})
}
