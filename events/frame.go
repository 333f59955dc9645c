package events

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// ErrDamaged marks a ledger whose stored bytes are not those that were written.
var ErrDamaged = errors.New("the ledger is damaged")

// A Frame is one message of the ledger stream: the events of one group commit.
type Frame struct {
	Seq    uint64 `json:"seq"`  // its sequence in the stream, from 1
	Prev   string `json:"prev"` // the Digest of the frame before; empty in the first
	Epoch  uint64 `json:"epoch"`
	First  uint64 `json:"first"` // the position of its first event
	Count  int    `json:"count"`
	Events []byte `json:"events,omitempty"` // built with Append
	Blob   *Blob  `json:"blob,omitempty"`   // holds Events, if they would outgrow a message
}

// Split returns the frame's events. If they are in a blob, fill in Events first.
func (f Frame) Split() ([]Stored, error) {
	all, err := split(f.Events, f.First, f.Count)
	if err != nil {
		return nil, damaged(f.Seq, "holds unreadable events: %v", err)
	}
	return all, nil
}

// A Head is the end of a chain of frames. The zero Head is an empty ledger.
type Head struct {
	Seq      uint64 `json:"seq"`
	Hash     string `json:"hash"`
	Position uint64 `json:"position"` // of the last event
	Epoch    uint64 `json:"epoch"`
}

// Extend links f to h, setting its Seq, Prev and First. It returns the bytes to
// store and the head that they make.
func (h Head) Extend(f Frame) ([]byte, Head, error) {
	f.Seq, f.Prev, f.First = h.Seq+1, h.Hash, h.Position+1
	data, err := Marshal(&f)
	if err != nil {
		return nil, h, fmt.Errorf("encode frame %d: %w", f.Seq, err)
	}
	return data, f.head(data), nil
}

// Next decodes the stored frame that should follow h, and returns it with the
// head that it makes. If it does not follow, the error wraps ErrDamaged.
func (h Head) Next(data []byte) (Frame, Head, error) {
	var f Frame
	err := Unmarshal(data, &f)
	switch seq := h.Seq + 1; {
	case err != nil:
		err = damaged(seq, "is unreadable: %v", err)
	case f.Seq != seq:
		err = damaged(seq, "is missing: frame %d stands in its place", f.Seq)
	case f.Prev != h.Hash:
		err = damaged(seq, "does not carry the hash of frame %d, so one of the two was changed", h.Seq)
	case f.First != h.Position+1 || f.Count < 1:
		err = damaged(seq, "holds %d events from %d, but event %d is next", f.Count, f.First, h.Position+1)
	case f.Epoch < h.Epoch:
		err = damaged(seq, "is of epoch %d, after a frame of epoch %d", f.Epoch, h.Epoch)
	}
	if err != nil {
		return Frame{}, h, err
	}
	return f, f.head(data), nil
}

func (f Frame) head(data []byte) Head {
	return Head{Seq: f.Seq, Hash: Digest(data), Position: f.First + uint64(f.Count) - 1, Epoch: f.Epoch}
}

// Digest returns the SHA-256 of data in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func damaged(seq uint64, format string, args ...any) error {
	return fmt.Errorf("%w: frame %d %s", ErrDamaged, seq, fmt.Sprintf(format, args...))
}
