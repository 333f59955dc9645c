package userjson

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// seeded checks property on the same draws in every run.
func seeded(t *testing.T, property func(*rapid.T) (complaint string)) {
	t.Helper()
	trial := rapid.Custom(property)
	for seed := range 500 {
		if complaint := trial.Example(seed); complaint != "" {
			t.Fatalf("seed %d: %s", seed, complaint)
		}
	}
}

var (
	numbers = rapid.StringMatching(`-?(0|[19][01]{0,2}|1[0-9]{20})(\.[01]{1,3})?([eE][-+]?[0-2]{1,2})?`)
	names   = rapid.SampledFrom([]string{"", "a", "b", "0", "-", "a/b", "~", "é\n", `"`})
)

func drawValue(t *rapid.T, depth int) []byte {
	switch rapid.IntRange(0, min(2*depth+1, 4)).Draw(t, "kind") {
	case 0:
		return []byte(numbers.Draw(t, "number"))
	case 1:
		return []byte(rapid.SampledFrom([]string{"true", `"\u0061"`, `"a"`, `"}],"`, "[ ]", "[null]"}).Draw(t, "scalar"))
	case 2:
		return fmt.Appendf(nil, "[ %s ,\n%s ]", drawValue(t, depth-1), drawValue(t, depth-1))
	}
	return drawObject(t, depth)
}

func drawObject(t *rapid.T, depth int) []byte {
	var members []Member
	for _, name := range rapid.SliceOfNDistinct(names, 0, 4, rapid.ID).Draw(t, "names") {
		members = append(members, Member{name, fmt.Appendf(nil, " %s ", drawValue(t, depth-1))})
	}
	return Object(members...)
}

func TestNumbersAreEqualAsFractionsAre(t *testing.T) {
	seeded(t, func(t *rapid.T) string {
		a := numbers.Draw(t, "a")
		x, _ := new(big.Rat).SetString(a)
		canonical, _ := Canonical([]byte(a))
		for _, b := range []string{numbers.Draw(t, "b"), x.FloatString(40), string(canonical)} {
			y, _ := new(big.Rat).SetString(b)
			if Equal([]byte(a), []byte(b)) != (x.Cmp(y) == 0) || !Equal([]byte(a), canonical) {
				return a + " against " + b
			}
		}
		return ""
	})
}

func TestCopyingWhatDiffersMakesEqual(t *testing.T) {
	seeded(t, func(t *rapid.T) string {
		a, b := drawObject(t, 3), drawObject(t, 3)
		original, edited := bytes.Clone(a), a
		for _, pointer := range Diff(a, b) {
			if value, ok := Get(b, pointer); ok {
				edited, _ = Set(edited, pointer, value)
			} else {
				edited = Remove(edited, pointer)
			}
		}
		if !Equal(edited, b) || !bytes.Equal(a, original) || Equal(a, b) != (Diff(a, b) == nil) {
			return fmt.Sprintf("%s towards %s gave %s", original, b, edited)
		}
		return ""
	})
}

func TestAReaderFindsWhatMembersDoes(t *testing.T) {
	seeded(t, func(t *rapid.T) string {
		text := rapid.StringMatching(`[\\"}a]{0,4}`).Draw(t, "text")
		doc := Object(Member{text, String(text)}, Member{"in", Array(String(text), drawObject(t, 3))}, Member{"last", drawValue(t, 2)})
		members, _ := Members(doc)
		r := Reader(doc)
		r.Enter('{')
		for _, m := range members {
			if name, _ := Unquoted(r.Next()); string(name) != m.Name || !bytes.Equal(r.Next(), m.Value) {
				return string(doc)
			}
		}
		if r.Next() != nil || len(r) > 0 {
			return "the end of " + string(doc)
		}
		for end := range doc {
			for cut := Reader(doc[end/2 : end]); len(cut) > 0; { // it ends, whatever it is given
				Unquoted(cut.Next())
			}
		}
		return ""
	})
}

func TestMergeTouchesOnlyWhatThePatchNames(t *testing.T) {
	seeded(t, func(t *rapid.T) string {
		doc, patch := drawObject(t, 3), drawObject(t, 3)
		once, _ := Merge(doc, patch)
		twice, _ := Merge(once, patch)
		members, _ := Members(doc)
		lost := slices.ContainsFunc(members, func(m Member) bool {
			_, patched := Get(patch, Child("", m.Name))
			kept, _ := Get(once, Child("", m.Name))
			return !patched && !bytes.Equal(kept, m.Value)
		})
		if lost || Check(once) != nil || !Equal(once, twice) {
			return fmt.Sprintf("%s with %s gave %s", doc, patch, once)
		}
		return ""
	})
}

func TestDamagedInputIsRefusedEverywhere(t *testing.T) {
	seeded(t, func(t *rapid.T) string {
		doc := drawObject(t, 2)
		cut := rapid.IntRange(0, len(doc)-1).Draw(t, "cut")
		doc = slices.Delete(doc, cut, cut+1)
		_, canonicalErr := Canonical(doc)
		_, compactErr := Compact(doc)
		_, mergeErr := Merge([]byte("{}"), doc)
		Get(Remove(doc, "/a/0"), "/b")
		Members(doc)
		if valid := Check(doc) == nil; valid != (canonicalErr == nil) || valid != (compactErr == nil) || valid != (mergeErr == nil) {
			return fmt.Sprintf("they disagree on %s", doc)
		}
		return ""
	})
}

func BenchmarkLargeInputs(b *testing.B) {
	const size = 8 << 20
	var wide []Member
	for i := size / 12; i > 0; i-- {
		wide = append(wide, Member{strconv.Itoa(i), []byte("1")})
	}
	for name, doc := range map[string][]byte{
		"wide":     Object(wide...),
		"deep":     []byte(strings.Repeat(`{"b":1,"a":`, 60) + "[" + strings.Repeat("1,", size/2) + "1]" + strings.Repeat("}", 60)),
		"exponent": []byte("10e" + strings.Repeat("9", size)),
	} {
		other := bytes.Clone(doc)
		other[bytes.LastIndexByte(other, '1')] = '2'
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Merge(doc, other); err != nil || Equal(doc, other) || len(Diff(doc, other)) != 1 {
					b.Fatal("they must differ in one place", err)
				}
			}
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	data := []byte(`{"key":"order-789","steps":[{"op":"billing.charge","args":{"customer":"c1","cents":5000}}]}`)
	for b.Loop() {
		if err := Decode(data, new(sample)); err != nil {
			b.Fatal(err)
		}
	}
}
