package streams

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"example.com/amends/events"
)

// nats-server 2.15 believes the sequence in a stored record before it has checked
// the record, and allocates for every sequence that it seems to pass over. One
// flipped bit there makes it take all memory, in silence. So the block files are
// checked for that one fault first; every other is left to the hash chain.
//
// It also cuts a block off at the first record that it cannot make sense of, and
// with it the sound records that follow. So the check keeps a copy of such a block.

const (
	// A record begins with its length in 4 bytes and its sequence in 8, little-endian.
	// Then come its time in 8 and the length of its subject in 2. It ends with a checksum.
	recordHeadBytes  = 22
	checksumBytes    = 8
	recordBytesMin   = recordHeadBytes + checksumBytes
	recordHasHeaders = 1 << 31
	recordLengthMask = 1<<31 - 1
	recordSeqMask    = 1<<62 - 1
	recordTombstone  = 1 << 62

	// seqLeapMax is a leap that the server survives. A sound block has none at all.
	seqLeapMax = 1 << 20
	// tailBlocks of each stream, of up to 8 MiB, are checked at start-up, or all if JetStream is about to read them all.
	tailBlocks = 2
)

func streamsDir(dir string) string {
	return filepath.Join(dir, server.JetStreamStoreDir, Account, "streams")
}

// asideDir holds a corrupt stream for the moment in which JetStream loads the others.
func asideDir(dir string) string { return filepath.Join(dir, "aside") }

// damagedDir holds copies of a stream's blocks as they were before JetStream cut them off.
func damagedDir(dir, stream string) string { return filepath.Join(dir, "damaged", stream) }

// checkNewestBlocks checks what the server is about to load. A damaged EVENTS stream
// is removed, since it can be built again. Any other is set aside until
// putBack, so that it stops only its own tenant, and is returned with its damage.
func checkNewestBlocks(dir string, log zerolog.Logger) (unloadable map[string]error, err error) {
	if err := putBack(dir); err != nil {
		return nil, err
	}
	streams, err := os.ReadDir(streamsDir(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	unloadable = map[string]error{}
	for _, stream := range streams {
		if err != nil || !stream.IsDir() {
			continue
		}
		s := newBlockChecker(dir, stream.Name(), log)
		switch damage := s.beforeLoad(); {
		case damage == nil:
		case errors.Is(damage, events.ErrDamaged) && strings.HasPrefix(stream.Name(), FeedStream("")):
			log.Warn().Str("stream", stream.Name()).Msg("the stream is corrupt, and will be rebuilt when it is next read")
			err = os.RemoveAll(s.dir)
		case !errors.Is(damage, events.ErrDamaged):
			err = damage
		default:
			unloadable[stream.Name()] = damage
			err = errors.Join(os.MkdirAll(asideDir(dir), 0o700), os.Rename(s.dir, filepath.Join(asideDir(dir), stream.Name())))
		}
	}
	return unloadable, err
}

func (s *blockChecker) beforeLoad() error {
	if err := s.expandNewest(); err != nil {
		return err
	}
	blocks := tailBlocks
	if s.atRest, s.reloading = true, !s.indexed(); s.reloading {
		blocks = math.MaxInt
	}
	return s.back(0, blocks)
}

func putBack(dir string) error {
	streams, err := os.ReadDir(asideDir(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, stream := range streams {
		err = errors.Join(err, os.Rename(filepath.Join(asideDir(dir), stream.Name()), filepath.Join(streamsDir(dir), stream.Name())))
	}
	if err != nil {
		return err
	}
	return os.Remove(asideDir(dir))
}

// A blockChecker goes through one stream's blocks from the newest back, each once.
type blockChecker struct {
	blockDir
	dir       string
	noun      string // what a message of this stream is
	keepIn    string // the folder for copies of damaged blocks; empty if the stream can be rebuilt
	atRest    bool   // nothing appends to the newest block
	reloading bool   // JetStream is about to read every block, and to cut off those that are damaged
	log       zerolog.Logger

	mu    sync.Mutex
	block int    // the oldest that was checked
	seq   uint64 // and its first sequence
}

func newBlockChecker(dir, stream string, log zerolog.Logger) *blockChecker {
	s := &blockChecker{blockDir: blocksOf(dir, stream), dir: filepath.Join(streamsDir(dir), stream), noun: "message", log: log, block: math.MaxInt, seq: math.MaxUint64}
	if !strings.HasPrefix(stream, FeedStream("")) {
		s.keepIn = damagedDir(dir, stream)
	}
	if strings.HasPrefix(stream, LedgerStream("")) {
		s.noun = "frame"
	}
	return s
}

// from checks the blocks that hold seq and all after it.
func (s *blockChecker) from(seq uint64) error { return s.back(max(seq, 1), math.MaxInt) }

func (s *blockChecker) back(seq uint64, blocksMax int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seq <= seq {
		return nil
	}
	blocks, err := s.list()
	if err != nil {
		return err
	}
	for _, block := range slices.Backward(blocks[max(0, len(blocks)-blocksMax):]) {
		if block >= s.block {
			continue
		}
		data, err := os.ReadFile(s.path(block))
		if err == nil {
			data, _, err = expand(s.path(block), data)
		}
		if err == nil && (s.atRest || block != blocks[len(blocks)-1]) {
			err = s.keepIfDamaged(block, data)
		}
		if err != nil {
			return err
		}
		first, damage := s.checkBlock(s.path(block), data)
		if damage != nil {
			return damage
		}
		if s.block, s.seq = block, first; first <= seq {
			break
		}
	}
	return nil
}

// A blockDir is the folder in which JetStream keeps a stream's messages, in numbered files.
type blockDir string

func blocksOf(dir, stream string) blockDir {
	return blockDir(filepath.Join(streamsDir(dir), stream, "msgs"))
}

func (b blockDir) path(block int) string { return filepath.Join(string(b), strconv.Itoa(block)+".blk") }

// list returns the numbers of the blocks, in order.
func (b blockDir) list() (blocks []int, err error) {
	files, err := os.ReadDir(string(b))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if block, err := strconv.Atoi(strings.TrimSuffix(file.Name(), ".blk")); err == nil {
			blocks = append(blocks, block)
		}
	}
	slices.Sort(blocks)
	return blocks, nil
}

// checkBlock returns the block's first sequence, or the largest number if it has none.
func (s *blockChecker) checkBlock(path string, data []byte) (first uint64, err error) {
	first = math.MaxUint64
	for last := uint64(0); err == nil && len(data) >= recordBytesMin; {
		length, word := int(binary.LittleEndian.Uint32(data)&recordLengthMask), binary.LittleEndian.Uint64(data[4:])
		if length < recordBytesMin || length > len(data) {
			break // a torn write, which the server deals with
		}
		data = data[length:]
		switch seq := word & recordSeqMask; {
		case word&recordTombstone != 0, seq <= last:
		case last == 0:
			first, last = seq, seq
		case seq-last > seqLeapMax:
			err = fmt.Errorf("%w: %s %d is corrupt in %s", events.ErrDamaged, s.noun, last+1, path)
		default:
			last = seq
		}
	}
	return first, err
}

// CheckFeedFiles looks through the files of a tenant's EVENTS stream, in the store at
// dir, for the corruption on which Start would discard them. If it finds that,
// the error wraps events.ErrDamaged.
func CheckFeedFiles(dir, tenant string) error {
	return newBlockChecker(dir, FeedStream(tenant), zerolog.Nop()).from(1)
}
