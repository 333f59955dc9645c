package streams

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
)

func (r *rig) block(name string) string { return filepath.Join(r.streamDir(ledgerName), "msgs", name) }

// fillBlocks appends until a block has its first frame and the first block is compressed. It returns the heads before and after that frame.
func (r *rig) fillBlocks(l *Ledger, head events.Head, next string) (before, after events.Head) {
	for {
		before, head = head, expect.Must(l.Append(r.ctx, head, frameOf(strings.Repeat("x", 500<<10))))
		if _, err := os.Stat(r.block(next)); err == nil {
			break
		}
	}
	expect.Eventually(r.t, "the block is compressed", func() bool { return expect.Must(os.Stat(r.block("1.blk"))).Size() < 1<<20 })
	return before, head
}

func TestACrashAsABlockIsCompressedLosesNothing(t *testing.T) {
	for name, crash := range map[string]func(next string) error{
		"before the next exists":    os.Remove,
		"while the next is empty":   func(next string) error { return os.Truncate(next, 0) },
		"in the next's first write": func(next string) error { return os.Truncate(next, 1000) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			l := r.ledger()
			head, _ := r.fillBlocks(l, events.Head{}, "2.blk")
			expect.OK(t, l.Close())
			r.Shutdown()
			expect.OK(t, crash(r.block("2.blk")))
			expect.OK(t, os.Remove(r.block("index.db")))
			expect.OK(t, os.Remove(r.headFile()))
			expect.OK(t, os.WriteFile(r.block("1.blk.tmp"), []byte("cmp\x01 unfinished"), 0o600))

			r.start()
			l = r.ledger()
			head = expect.Must(l.Append(r.ctx, head, frameOf(mark(1))))
			_, head = r.fillBlocks(l, head, "2.blk")
			expect.OK(t, l.Close())
			r.Shutdown()
			r.start()
			expect.Same(t, expect.Must(r.ledger().Replay(r.ctx, events.Head{}, ignore)), head)
		})
	}
}

func TestAFlippedBitInACompressedBlockIsDamageAndTheBlockIsKept(t *testing.T) {
	r := newRig(t)
	l := r.ledger()
	_, head := r.fillBlocks(l, events.Head{}, "3.blk")
	expect.OK(t, l.Close())
	r.Shutdown()
	time.Sleep(duplicateWindow) // until the block is old, so that no start reads it into JetStream's cache
	flip := func() []byte {
		block := expect.Must(os.ReadFile(r.block("1.blk")))
		block[len(block)/2] ^= 1
		expect.OK(t, os.WriteFile(r.block("1.blk"), block, 0o600))
		return block
	}
	block := flip()
	r.start()
	expect.Fails(t, r.readAll(), events.ErrDamaged, `1\.blk is corrupt`)
	r.Shutdown()
	expect.Same(t, bytes.Equal(expect.Must(os.ReadFile(r.block("1.blk"))), block), true)

	flip()
	r.start()
	l = r.ledger()
	expect.OK(t, l.checkBlocks(1))
	flip() // behind the back of the check
	expect.Fails(t, expect.ErrOf(l.Replay(r.ctx, events.Head{}, ignore)), events.ErrDamaged, "")
	flip()
	expect.OK(t, l.Close())
	r.Shutdown()
	r.start()
	expect.Same(t, expect.Must(r.ledger().Replay(r.ctx, events.Head{}, ignore)), head)
}

func TestAnOlderLedgerTakesUpCompression(t *testing.T) {
	r := newRig(t)
	plain := permanent(ledgerName, LedgerSubject("default"), "")
	expect.Must(r.ledgers.CreateStream(r.ctx, plain))
	l := r.ledger()
	head := r.fill(l, 3)[3]
	expect.Same(t, r.stream(ledgerName).CachedInfo().Config.Compression, jetstream.NoCompression)
	expect.OK(t, l.Compress(r.ctx))
	expect.OK(t, l.Close())
	r.Shutdown()
	r.start()
	l = r.ledger()
	_, head = r.fillBlocks(l, head, "2.blk")
	expect.Same(t, expect.Must(l.Replay(r.ctx, events.Head{}, ignore)), head)
}
