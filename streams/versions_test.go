package streams

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/amends/events"
	"example.com/amends/internal/test/expect"
)

// edited replaces a few bytes of data, anywhere, by a few others.
func edited(random *rand.Rand, data []byte) []byte {
	at := []int{0, len(data), random.IntN(len(data))}[min(2, random.IntN(8))]
	return slices.Concat(data[:at], fmt.Append(nil, random.Uint64()), data[min(len(data), at+random.IntN(40)):])
}

func TestADeltaGivesBackItsBytes(t *testing.T) {
	var members []byte
	for i := range 100 {
		members = fmt.Appendf(members, `"key%d":"%0600d",`, i, 0)
	}
	for _, base := range [][]byte{noise(50_000), bytes.Repeat([]byte("x"), 50_000), members} {
		for seed := range uint64(30) {
			random, data := rand.New(rand.NewPCG(seed, 0)), base
			for range 1 + seed%4 {
				data = edited(random, data)
			}
			d := delta{Pieces: diff(base, data, len(data)/deltaShare)}
			if !bytes.Equal(d.apply(nil, base), data) {
				t.Fatalf("seed %d: the %d pieces give other bytes", seed, len(d.Pieces))
			}
		}
	}
	expect.Same(t, len(diff(members, noise(len(members)), len(members)/deltaShare)), 0)
	expect.Same(t, len(diff(nil, members, len(members)/deltaShare)), 0)
}

func TestVersionsOfABlobStoreWhatChanged(t *testing.T) {
	r := newRig(t)
	l, random, versions := r.ledger(), rand.New(rand.NewPCG(1, 0)), [][]byte{noise(chunkBytes + 1000)}
	expect.Must(l.PutBlob(r.ctx, versions[0]))
	for i := range 3 * chainMax {
		versions = append(versions, edited(random, versions[i]))
		blob := expect.Must(l.PutVersion(r.ctx, versions[i+1], versions[i]))
		expect.Same(t, len(expect.Must(l.deltas(r.ctx, blob))) <= chainMax, true)
	}
	stored := r.stream(blobsName).CachedInfo().State.Bytes
	if limit := uint64(len(versions[0]) + 1000*len(versions)); stored > limit {
		t.Fatalf("they take %d bytes, and the limit is %d", stored, limit)
	}
	l = expect.Must(r.Ledger(r.ctx, "default", ""))
	defer l.Close()
	for _, data := range versions {
		expect.Same(t, bytes.Equal(expect.Must(l.Blob(r.ctx, blobOf(data))), data), true)
	}
	expect.Must(l.PutBlob(r.ctx, versions[5]))
	expect.Must(l.PutVersion(r.ctx, versions[0], versions[5]))
	expect.Same(t, r.stream(blobsName).CachedInfo().State.Bytes, stored)
}

func TestADamagedVersionIsFoundAndMended(t *testing.T) {
	random, first := rand.New(rand.NewPCG(1, 0)), noise(100_000)
	second := edited(random, first)
	third := edited(random, second)
	marshal := func(d delta) []byte { return expect.Must(events.Marshal(&d)) }
	for name, damage := range map[string][]byte{
		"no delta at all":  []byte("text"),
		"other bytes":      marshal(delta{blobOf(first), []piece{{Size: len(first)}}}),
		"beyond its base":  marshal(delta{blobOf(first), []piece{{From: 10, Size: len(first)}}}),
		"a missing base":   marshal(delta{blobOf(noise(10)), []piece{{Size: 10}}}),
		"a base of itself": marshal(delta{blobOf(second), []piece{{Size: len(second)}}}),
		"a damaged base":   nil,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			l := r.ledger()
			expect.Must(l.PutBlob(r.ctx, first))
			expect.Must(l.PutVersion(r.ctx, second, first))
			expect.Must(l.PutVersion(r.ctx, third, second))
			if damage != nil {
				expect.Must(r.ledgers.Publish(r.ctx, l.deltaSubject(blobOf(second)), damage))
			} else {
				expect.Must(r.ledgers.Publish(r.ctx, l.chunkSubject(blobOf(first), 0), second))
			}
			for _, data := range [][]byte{second, third} {
				expect.Fails(t, expect.ErrOf(l.Blob(r.ctx, blobOf(data))), events.ErrDamaged, "blob")
			}
			expect.Must(l.PutBlob(r.ctx, second))
			for _, data := range [][]byte{second, third} {
				expect.Same(t, bytes.Equal(expect.Must(l.Blob(r.ctx, blobOf(data))), data), true)
			}
		})
	}
}
