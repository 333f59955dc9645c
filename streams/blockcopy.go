package streams

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/highwayhash"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
)

// checksumFor returns JetStream's checksum for the file that it calls by a name.
func checksumFor(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return h
}

// indexed reports whether JetStream will trust the stream's index, as it does
// after a clean shutdown. Otherwise it reads every block, and cuts off those that are damaged.
func (s *blockChecker) indexed() bool {
	index, err := os.ReadFile(filepath.Join(s.dir, "msgs", "index.db"))
	blocks, listErr := s.list()
	if err != nil || listErr != nil || len(blocks) == 0 || len(blocks) != blocks[len(blocks)-1] || len(index) < 2*checksumBytes {
		return false
	}
	// The index ends with the checksum of the newest record, and then its own.
	index, own := index[:len(index)-checksumBytes], index[len(index)-checksumBytes:]
	h := checksumFor(filepath.Base(s.dir))
	h.Write(index)
	newest, err := os.ReadFile(s.path(blocks[len(blocks)-1]))
	return err == nil && bytes.Equal(h.Sum(nil), own) && bytes.HasSuffix(newest, index[len(index)-checksumBytes:])
}

// soundBytes returns how much of a block JetStream would keep.
func soundBytes(data []byte, h hash.Hash) (sound int) {
	for rest := data; len(rest) >= recordBytesMin; rest = data[sound:] {
		word := binary.LittleEndian.Uint32(rest)
		length, subjectEnd := int(word&recordLengthMask), recordHeadBytes+int(binary.LittleEndian.Uint16(rest[recordHeadBytes-2:]))
		bodyStart := subjectEnd
		if word&recordHasHeaders != 0 {
			bodyStart += 4 // their length
		}
		if length > len(rest) || bodyStart > length-checksumBytes {
			break
		}
		h.Reset()
		for _, part := range [][]byte{rest[4 : recordHeadBytes-2], rest[recordHeadBytes:subjectEnd], rest[bodyStart : length-checksumBytes]} {
			h.Write(part)
		}
		if !slices.Equal(h.Sum(nil), rest[length-checksumBytes:length]) {
			break
		}
		sound += length
	}
	return sound
}

// sectorBytes is the least that a disk writes whole.
const sectorBytes = 512

// unfinished reports whether what follows a ledger block's sound records is as a crash can leave the one append
// that was under way: cut short, or with zeros for a sector that was not written. Anything else was once whole.
func unfinished(data []byte, sound int, h hash.Hash) bool {
	rest := data[sound:]
	if len(rest) < recordBytesMin {
		return true
	}
	for later, subject := rest[1:], []byte(LedgerSubject("")); len(later) > recordHeadBytes; later = later[1:] {
		if bytes.HasPrefix(later[recordHeadBytes:], subject) && soundBytes(later, h) > 0 {
			return false
		}
	}
	for from := sound; from < len(data); from += sectorBytes - from%sectorBytes {
		if len(bytes.Trim(data[from:min(len(data), from+sectorBytes-from%sectorBytes)], "\x00")) == 0 {
			return true
		}
	}
	// The checksum does not cover the length.
	mended := append(binary.LittleEndian.AppendUint32(nil, uint32(len(rest))|recordHasHeaders), rest[4:]...) //nolint:gosec // a block has 8 MiB
	return int(binary.LittleEndian.Uint32(rest)&recordLengthMask) > len(rest) && soundBytes(mended, h) == 0
}

// lostSuffix marks the copy of a block from which JetStream has dropped frames that were once whole.
const lostSuffix = ".lost"

// CheckNoneLost fails while there is such a copy. The saved head may be too old to show those frames.
func (l *Ledger) CheckNoneLost() error {
	copies, err := os.ReadDir(l.copies)
	for _, c := range copies {
		if strings.HasSuffix(c.Name(), lostSuffix) {
			return damaged(l.frames.CachedInfo().State.LastSeq+1, "is corrupt, and was dropped with any after it; to go on without them, move %s away", filepath.Join(l.copies, c.Name()))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// keepIfDamaged makes a durable copy of a block that JetStream would cut off, even at an unfinished write.
func (s *blockChecker) keepIfDamaged(block int, data []byte) error {
	if s.keepIn == "" {
		return nil
	}
	sound := soundBytes(data, s.checksum(block))
	if sound == len(data) {
		return nil
	}
	path := filepath.Join(s.keepIn, fmt.Sprintf("%d.blk.%s", block, events.Digest(data)[:16]))
	if s.reloading && s.noun == "frame" && !unfinished(data, sound, s.checksum(block)) {
		path += lostSuffix
	}
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	err := os.MkdirAll(s.keepIn, 0o700)
	if above := filepath.Dir(s.keepIn); err == nil {
		err = errors.Join(durable.WriteFile(path, data), durable.Sync(above), durable.Sync(filepath.Dir(above)))
	}
	if err != nil {
		return fmt.Errorf("keep a copy of the damaged block %s, which JetStream would cut off: %w", s.path(block), err)
	}
	s.log.Warn().Str("block", s.path(block)).Int("at_byte", sound).Str("copy", path).
		Msg("a block is damaged, or ends in an unfinished write; JetStream may cut it off there, so it was copied first")
	return nil
}
