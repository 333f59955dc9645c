package streams

import (
	"bytes"
	"hash/maphash"

	"example.com/amends/events"
)

// matchBytes is the shortest run of a base that a delta looks for.
const matchBytes = 256

// A delta is a blob as its difference from another.
type delta struct {
	Base   events.Blob `json:"base"`
	Pieces []piece     `json:"pieces"`
}

// A piece is some new bytes, and then a run of the base.
type piece struct {
	New  []byte `json:"new,omitempty"`
	From int    `json:"from,omitempty"`
	Size int    `json:"size,omitempty"`
}

// pieceBytes is at least what a piece takes besides its new bytes.
const pieceBytes = 32

// diff returns the pieces that make data of base, or nil if they would not fit into room.
func diff(base, data []byte, room int) (pieces []piece) {
	seed := maphash.MakeSeed()
	offsets := make(map[uint64]int, len(base)/matchBytes)
	for at := (len(base)/matchBytes - 1) * matchBytes; at >= 0; at -= matchBytes { // of equal runs, the first stays
		offsets[maphash.Bytes(seed, base[at:at+matchBytes])] = at
	}
	done := 0
	for at := 0; at+matchBytes <= len(data) && at-done < room; {
		from, found := offsets[maphash.Bytes(seed, data[at:at+matchBytes])]
		if !found || !bytes.Equal(base[from:from+matchBytes], data[at:at+matchBytes]) {
			at++
			continue
		}
		for at > done && from > 0 && data[at-1] == base[from-1] {
			at, from = at-1, from-1
		}
		size := commonPrefix(base[from:], data[at:])
		pieces, room = append(pieces, piece{data[done:at], from, size}), room-(at-done)-pieceBytes
		at, done = at+size, at+size
	}
	if len(data)-done+pieceBytes > room {
		return nil
	}
	return append(pieces, piece{New: data[done:]})
}

func commonPrefix(a, b []byte) (n int) {
	end := min(len(a), len(b))
	for n+matchBytes <= end && bytes.Equal(a[n:n+matchBytes], b[n:n+matchBytes]) {
		n += matchBytes
	}
	for n < end && a[n] == b[n] {
		n++
	}
	return n
}

// apply returns the bytes that d makes of base, in out. They are cut short if it is damaged.
func (d delta) apply(out, base []byte) []byte {
	for _, p := range d.Pieces {
		if p.From < 0 || p.Size < 0 || p.Size > len(base)-p.From || len(out)+len(p.New)+p.Size > versionBytesMax {
			break
		}
		out = append(append(out, p.New...), base[p.From:p.From+p.Size]...)
	}
	return out
}
