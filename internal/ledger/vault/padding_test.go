package vault

import (
	"bytes"
	"strings"
	"testing"

	"example.com/amends/events"
)

func TestWhatIsStoredDoesNotTellTheLengthOfAValue(t *testing.T) {
	v, err := Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	subject := v.newSubject("ada")
	shapes := map[[4]int]bool{}
	for n := 1; n <= 60; n++ {
		name := strings.Repeat("n", n)
		value := []byte(`{"name":"` + name + `","pin":1234}`)
		p, pin := events.Inline(value), bytes.Index(value, []byte("1234"))
		if err := v.seal(&p, []redaction{{start: pin, end: pin + 4, left: `"`, right: `"`, private: "session"}}, owner(subject)); err != nil {
			t.Fatal(err)
		}
		parts, _ := v.parts(p.Seal)
		text, _ := v.sealText(subject, name)
		opened, _ := v.Open(p)
		if shown, _ := v.OpenText(text.String()); shown != name || !bytes.Equal(opened, value) || p.Size() < len(value) {
			t.Fatalf("%s opens as %s, of %d bytes, and its name as %q", value, opened, p.Size(), shown)
		}
		shapes[[4]int{len(p.Seal.Box), p.Size(), parts[0].At[0], len(text.Box)}] = true
	}
	if len(shapes) > 6 {
		t.Errorf("names of 60 lengths are stored in %d ways that can be told apart", len(shapes))
	}
	for size, want := range map[int]int{0: 0, 1: 32, 33: 64, 256: 256, 513: 576, 8<<20 - 5000: 8<<20 - 4096} {
		if got := roughSize(size); got != want {
			t.Errorf("%d is rounded to %d, not %d", size, got, want)
		}
	}
}
