package compensator

import (
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/amends/internal/core/resource"
)

func TestAnIndexFindsTheNextWriteThatOverlaps(t *testing.T) {
	names := []string{"", "/", "/a", "/ab", "/a/b", "/a/b/c", "/a/c", "/b", "/b/a", "/c", "/d", "/e"}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func() []string { return []string{names[random.IntN(len(names))], names[2+random.IntN(len(names)-2)]} }
		index, writes := &fieldIndex{at: map[string][]uint64{}, below: map[string][]uint64{}}, make([][]string, 30)
		for i := range slices.Backward(writes) {
			writes[i] = some()
			index.add(uint64(i+1), writes[i])
		}
		for after := range writes {
			fields, want := some(), 0
			if i := slices.IndexFunc(writes[after:], func(w []string) bool { return resource.AnyOverlap(w, fields) }); i >= 0 {
				want = after + i + 1
			}
			if got := index.next(fields, uint64(after)); got != uint64(want) {
				t.Fatalf("seed %d: after %d, the next write at %q is %d, want %d", seed, after, fields, got, want)
			}
		}
	}
}
