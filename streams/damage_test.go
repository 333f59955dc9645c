package streams

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
)

// A fault damages the marked message in the folder of a stopped stream.
type fault func(t *testing.T, dir, mark string)

func editBlock(edit func(block []byte, at int) []byte) fault {
	return func(t *testing.T, dir, mark string) {
		path := filepath.Join(dir, "msgs", "1.blk")
		block, _, err := expand(path, expect.Must(os.ReadFile(path))) // as if it was damaged before it was compressed, or never was
		expect.OK(t, err)
		expect.OK(t, os.WriteFile(path, edit(block, bytes.Index(block, []byte(mark))), 0o600))
	}
}

// withoutIndex is a fault after a crash, which leaves no index of the blocks.
func withoutIndex(f fault) fault {
	return func(t *testing.T, dir, mark string) {
		f(t, dir, mark)
		expect.OK(t, os.Remove(filepath.Join(dir, "msgs", "index.db")))
	}
}

var (
	flipBit  = editBlock(func(block []byte, at int) []byte { block[at] ^= 1; return block })
	truncate = editBlock(func(block []byte, at int) []byte { return block[:at] })
	faults   = map[string]fault{
		"flipped bit":           flipBit,
		"truncated":             truncate,
		"flipped bit, no index": withoutIndex(flipBit),
		"truncated, no index":   withoutIndex(truncate),
	}
)

func damagedRig(t *testing.T, f fault, frame int) *rig {
	r := stoppedRig(t, f, frame)
	r.start()
	return r
}

// stoppedRig has a ledger of 100 frames, with a fault in one of them.
func stoppedRig(t *testing.T, f fault, frame int) *rig {
	r := newRig(t)
	l := r.ledger()
	r.fill(l, 100)
	expect.OK(t, l.Close())
	r.Shutdown()
	f(t, r.streamDir(ledgerName), mark(frame))
	return r
}

func TestStorageFaultsNameTheFrame(t *testing.T) {
	for name, f := range faults {
		for _, frame := range []int{1, 50, 100} {
			t.Run(fmt.Sprint(name, " in frame ", frame), func(t *testing.T) {
				t.Parallel()
				expect.Fails(t, damagedRig(t, f, frame).readAll(), events.ErrDamaged, fmt.Sprintf(`damaged: frame %d\b`, frame))
			})
		}
	}
}

// nextRecord is how far from a mark the store's next record begins: past the mark and a checksum.
const nextRecord = len("mark-0000") + 8

// leap makes the sequence of the record after the mark 16 million too high, which
// is enough to be checked out, and too little to hurt the machine if it is not.
var leap = editBlock(func(block []byte, at int) []byte { block[at+nextRecord+7] ^= 1; return block })

// A flip may also hit the store's own record of a frame: its checksum, length,
// sequence, time, subject or headers.
func TestFlipInARecordIsFound(t *testing.T) {
	for _, offset := range []int{-1, 0, 1, 3, 4, 5, 6, 7, 12, 20, 22, 43, 60} {
		t.Run(fmt.Sprint("byte ", offset), func(t *testing.T) {
			t.Parallel()
			r := stoppedRig(t, editBlock(func(block []byte, at int) []byte { block[at+nextRecord+offset] ^= 1; return block }), 50)
			err := r.tryStart()
			if err == nil {
				err = r.readAll()
			}
			expect.Fails(t, err, events.ErrDamaged, `damaged: frame 5[0-2]\b`)
		})
	}
}

// After a crash the saved head may be behind, and only the bytes tell damage from a write that never finished.
func TestDamageBeyondTheSavedHeadIsNoUnfinishedWrite(t *testing.T) {
	type edit = func(block []byte, last int) []byte // last is where the newest record begins
	zeroSector := func(block []byte, from int) []byte {
		clear(block[from:min(len(block), from+sectorBytes-from%sectorBytes)])
		return block
	}
	for name, c := range map[string]struct {
		edit edit
		lost int // the first frame that is, or 0 if the third was never whole
	}{
		"cut in its head":        {func(b []byte, last int) []byte { return b[:last+9] }, 0},
		"cut in its body":        {func(b []byte, _ int) []byte { return b[:len(b)-100] }, 0},
		"no first sector":        {zeroSector, 0},
		"no middle sector":       {func(b []byte, last int) []byte { return zeroSector(b, (last/sectorBytes+2)*sectorBytes) }, 0},
		"a flipped bit":          {func(b []byte, _ int) []byte { b[len(b)-100] ^= 1; return b }, 3},
		"a flip in its length":   {func(b []byte, last int) []byte { b[last+2] ^= 1; return b }, 3},
		"a flip in the previous": {func(b []byte, last int) []byte { b[last-100] ^= 1; return b }, 2},
		"zeros in the previous":  {func(b []byte, last int) []byte { return zeroSector(b, (last/sectorBytes-2)*sectorBytes) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			l, frame := r.ledger(), frameOf(strings.Repeat("x", 4000))
			head := r.fill(l, 1)[1]
			expect.OK(t, l.Close())
			head = expect.Must(l.Append(r.ctx, head, frame))
			last := int(expect.Must(os.Stat(r.block("1.blk"))).Size())
			expect.Must(l.Append(r.ctx, head, frame))
			r.Shutdown()
			withoutIndex(editBlock(func(block []byte, _ int) []byte { return c.edit(block, last) }))(t, r.streamDir(ledgerName), "")
			for i := 0; c.lost > 0 && i < 2; i++ {
				r.start()
				expect.Fails(t, r.readAll(), events.ErrDamaged, fmt.Sprintf(`frame %d is corrupt.* move .*\.lost away`, c.lost))
				r.Shutdown()
			}
			if c.lost > 0 {
				expect.OK(t, os.RemoveAll(damagedDir(filepath.Join(r.dir, "store"), "")))
			}
			r.start()
			expect.OK(t, r.readAll())
		})
	}
}

func TestLeapInAnOldBlockIsFoundBeforeItIsLoaded(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	head := r.fill(l, 10)[10]
	for range 50 {
		head = expect.Must(l.Append(r.ctx, head, frameOf(strings.Repeat("x", 500<<10))))
	}
	expect.OK(t, l.Close())
	r.Shutdown()
	leap(t, r.streamDir(ledgerName), mark(5))
	time.Sleep(duplicateWindow) // until the block is old
	r.start()
	l = r.ledger()
	expect.Same(t, expect.Must(l.Replay(r.ctx, head, ignore)), head)
	expect.Fails(t, expect.ErrOf(l.Replay(r.ctx, events.Head{}, ignore)), events.ErrDamaged, `frame 6 is corrupt in .*1\.blk`)
}

func TestLeapInTheFeedEmptiesIt(t *testing.T) {
	r := newRig(t)
	expect.OK(t, r.publish(r.feed(), 1, 10))
	r.Shutdown()
	leap(t, r.streamDir(feedName), mark(5))
	r.start()
	r.holds(r.feed(), 1, 0)
}

func TestFullBlocksOfTheFeedAreCompressedAndChecked(t *testing.T) {
	r := newRig(t)
	f, message := r.feed(), bytes.Repeat([]byte("event "), 100<<10)
	for position := uint64(1); position <= 20; position++ {
		expect.OK(t, f.Publish(r.ctx, position, "step.applied", message))
	}
	expect.OK(t, f.Flush(r.ctx))
	path := filepath.Join(r.streamDir(feedName), "msgs", "1.blk")
	expect.Eventually(t, "the first block is compressed", func() bool { return expect.Must(os.Stat(path)).Size() < 1<<20 })
	r.Shutdown()
	expect.OK(t, CheckFeedFiles(filepath.Join(r.dir, "store"), "default"))
	r.start()
	read := 0
	expect.OK(t, r.feed().Replay(r.ctx, func(_ uint64, _ string, got []byte) error {
		read++
		expect.Same(t, bytes.Equal(got, message), true)
		return nil
	}))
	expect.Same(t, read, 20)
	r.Shutdown()

	block := expect.Must(os.ReadFile(path))
	block[len(block)/2] ^= 1
	expect.OK(t, os.WriteFile(path, block, 0o600))
	expect.Fails(t, CheckFeedFiles(filepath.Join(r.dir, "store"), "default"), events.ErrDamaged, `1\.blk is corrupt`)
	r.start()
	r.holds(r.feed(), 1, 0)
}

func (r *rig) readAll() error {
	l, err := r.Ledger(r.ctx, "default", r.headFile())
	if err != nil {
		return err
	}
	defer l.Close()
	return expect.ErrOf(l.Replay(r.ctx, events.Head{}, ignore))
}

func TestCorruptLastFrameDoesNotHangAReader(t *testing.T) {
	t.Parallel()
	r := damagedRig(t, flipBit, 100)
	l := expect.Must(r.Ledger(r.ctx, "default", ""))
	defer l.Close()
	f := follow(r, l)
	head, err := l.Replay(r.ctx, events.Head{}, ignore)
	expect.Fails(t, err, events.ErrDamaged, `frame 100\b`)
	expect.Same(t, head.Seq, 99)
	expect.Fails(t, expect.Receive(t, f.ended), events.ErrDamaged, `frame 100\b`)
}

func TestLostFilesAreNotAnEmptyLedger(t *testing.T) {
	for _, lost := range []string{".", "msgs", "msgs/1.blk", "meta.inf"} {
		t.Run(lost, func(t *testing.T) {
			r := damagedRig(t, func(t *testing.T, dir, _ string) { expect.OK(t, os.RemoveAll(filepath.Join(dir, lost))) }, 0)
			for range 2 {
				expect.Fails(t, expect.ErrOf(r.Ledger(r.ctx, "default", r.headFile())), events.ErrDamaged, `frame 1 is missing`)
			}
		})
	}
}

func TestStreamDeletedWhileRunning(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	head := r.fill(l, 1)[1]
	f := follow(r, l)
	expect.Receive(t, f.batches)
	expect.OK(t, r.ledgers.DeleteStream(r.ctx, ledgerName))
	expect.Fails(t, expect.Receive(t, f.ended), events.ErrDamaged, "whole stream")
	expect.Fails(t, expect.ErrOf(l.Append(r.ctx, head, frameOf("a"))), events.ErrDamaged, "whole stream")
	expect.Fails(t, l.Check(r.ctx, head), events.ErrDamaged, "whole stream")
}

func TestAnotherHistoryIsFound(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	saved := r.fill(l, 1)[1]
	expect.OK(t, l.Close())
	expect.OK(t, r.ledgers.DeleteStream(r.ctx, ledgerName))
	other := expect.Must(r.Ledger(r.ctx, "default", ""))
	defer other.Close()
	head := expect.Must(other.Append(r.ctx, events.Head{}, frameOf("rewritten")))

	expect.Fails(t, expect.ErrOf(r.Ledger(r.ctx, "default", r.headFile())), events.ErrDamaged, "frame 1 is not the frame")
	expect.Fails(t, expect.ErrOf(other.Replay(r.ctx, saved, ignore)), events.ErrDamaged, "frame 1 is not the frame")
	expect.Must(other.Append(r.ctx, saved, frameOf("grafted")))
	expect.Fails(t, expect.ErrOf(other.Replay(r.ctx, head, ignore)), events.ErrDamaged, "frame 2 does not carry the hash")
}

func TestChangedRetentionIsFound(t *testing.T) {
	for want, change := range map[string]func(*jetstream.StreamConfig){
		"frame 1 is missing": func(c *jetstream.StreamConfig) { c.MaxMsgs, c.Discard = 2, jetstream.DiscardOld },
		"limit on age":       func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"protection":         func(c *jetstream.StreamConfig) { c.AllowMsgTTL = true },
	} {
		r := newRig(t)
		r.fill(r.ledger(), 3)
		config := r.stream(ledgerName).CachedInfo().Config
		change(&config)
		expect.Must(r.ledgers.UpdateStream(r.ctx, config))
		expect.Fails(t, expect.ErrOf(r.Ledger(r.ctx, "default", "")), events.ErrDamaged, want)
	}
}

func TestStorageFaultsInABlob(t *testing.T) {
	for name, f := range faults {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			blob := expect.Must(r.ledger().PutBlob(r.ctx, []byte(mark(1))))
			r.Shutdown()
			f(t, r.streamDir(blobsName), mark(1))
			r.start()
			l := r.ledger()
			expect.Fails(t, expect.ErrOf(l.Blob(r.ctx, blob)), events.ErrDamaged, blob.Digest)
			expect.Must(l.PutBlob(r.ctx, []byte(mark(1))))
			expect.Same(t, string(expect.Must(l.Blob(r.ctx, blob))), mark(1))
		})
	}
}
