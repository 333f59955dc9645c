package overlay

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type row struct {
	N int `json:"n"`
}

func blank() any { return new(row) }

type base map[string][]byte

func (b base) Load(key string) ([]byte, error) { return b[key], nil }

func (b base) Keys(prefix string) ([]string, error) { return keysOf(b, prefix), nil }

func (b base) Scan(prefix string, visit func(string, []byte) bool) error {
	for _, key := range keysOf(b, prefix) {
		if !visit(key, b[key]) {
			break
		}
	}
	return nil
}

func (b base) store(key string, data []byte) error {
	if b[key] = data; data == nil {
		delete(b, key)
	}
	return nil
}

func keysOf[V any](m map[string]V, prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// As in a tenant, one overlay is ahead, and another stores the same changes later.
func TestAnOverlayHidesHowFarBehindItsBaseIs(t *testing.T) {
	type change struct {
		key string
		row any
	}
	const keys = 2 * neighboursAsked // of each of two kinds
	for seed := range uint64(50) {
		random, stored, want := rand.New(rand.NewPCG(seed, 0)), base{}, map[string]int{}
		ahead, behind := New(stored), New(stored)
		var frames [][]change
		projected := 0
		project := func(upTo int) {
			for ; projected < upTo; projected++ {
				for _, c := range frames[projected] {
					behind.Put(c.key, c.row)
				}
			}
			if err := behind.Drain(stored.store); err != nil {
				t.Fatal(err)
			}
		}
		for range 100 {
			ahead.Begin(uint64(len(frames) + 1))
			var frame []change
			for range random.IntN(4) {
				c := change{key: fmt.Sprint(random.IntN(2), "/", 10+random.IntN(keys))}
				if delete(want, c.key); random.IntN(3) > 0 {
					want[c.key] = 1 + random.IntN(1000)
					c.row = &row{want[c.key]}
				}
				ahead.Put(c.key, c.row)
				frame = append(frame, c)
			}
			frames = append(frames, frame)
			project(min(len(frames), projected+random.IntN(3)))
			if random.IntN(2) == 0 {
				ahead.Trim(uint64(projected))
			}
			for range 2 * keys {
				key := fmt.Sprint(random.IntN(2), "/", 10+random.IntN(keys))
				if got, _ := ahead.Get(key, blank).(*row); (got == nil) != (want[key] == 0) || got != nil && got.N != want[key] {
					t.Fatalf("seed %d, frame %d: %s is %v, want %d", seed, len(frames), key, got, want[key])
				}
			}
			if got := ahead.Keys("1/"); !slices.Equal(got, keysOf(want, "1/")) {
				t.Fatalf("seed %d, frame %d: the keys are %v, want those of %v", seed, len(frames), got, want)
			}
		}
		project(len(frames))
		if ahead.Trim(uint64(projected)); ahead.Len() != 0 || len(ahead.order) != 0 || ahead.Err() != nil {
			t.Fatalf("seed %d: %d rows are still held; %v", seed, ahead.Len(), ahead.Err())
		}
	}
}

func TestAnUnreadableRowIsNotTakenForAnAbsentOne(t *testing.T) {
	o := New(base{"spoiled": {0xc1}})
	o.Get("spoiled", blank)
	o.Get("absent", blank)
	if err := o.Err(); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), `"spoiled"`) {
		t.Fatalf("got the error %v", err)
	}
}

type countingBase struct {
	base
	loads int
}

func (b *countingBase) Load(key string) ([]byte, error) {
	b.loads++
	return b.base.Load(key)
}

func TestRowsThatAreReadInOrderAreFetchedTogetherAndOnce(t *testing.T) {
	stored := &countingBase{base: base{}}
	o := New(stored)
	for n := 1000; n < 2000; n++ {
		o.Put(fmt.Sprint(n), &row{n})
	}
	if err := o.Drain(stored.store); err != nil {
		t.Fatal(err)
	}
	for n := 1999; n >= 1000; n-- {
		for range 2 {
			if got := o.Get(fmt.Sprint(n), blank).(*row); got.N != n {
				t.Fatalf("row %d is %v", n, got)
			}
		}
	}
	if stored.loads != 10*neighboursAsked {
		t.Fatalf("1,000 rows took %d loads", stored.loads)
	}
}

func TestARowThatWasReadAsOneTypeCanBeReadAsAnother(t *testing.T) {
	stored := base{}
	o := New(stored)
	o.Put("key", &row{7})
	if err := o.Drain(stored.store); err != nil {
		t.Fatal(err)
	}
	there := o.Get("key", func() any { return new(struct{}) })
	if got, _ := o.Get("key", blank).(*row); there == nil || got == nil || got.N != 7 {
		t.Fatalf("got %v, and then %v", there, got)
	}
}
