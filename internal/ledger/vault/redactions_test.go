package vault

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
)

type memoryBlobs map[string][]byte

func (m memoryBlobs) PutVersion(_ context.Context, data, _ []byte) (events.Blob, error) {
	m[events.Digest(data)] = data
	return events.Blob{Digest: events.Digest(data), Size: len(data)}, nil
}

func (m memoryBlobs) Blob(_ context.Context, b events.Blob) ([]byte, error) { return m[b.Digest], nil }

func testVault(t testing.TB) *Vault {
	v, err := Open(t.TempDir(), memoryBlobs{})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// hide seals the value at /s and its copies, and checks that the exact bytes come back.
func hide(t testing.TB, v *Vault, doc string) string {
	t.Helper()
	p := events.Inline([]byte(doc))
	w := &sealing{vault: v}
	s := &slot{payload: &p, source: &source{owner: "session"}}
	w.slots = []*slot{s}
	if w.mark(s, []path{{"s"}}); w.search() {
		if err := v.seal(&p, s.redactions, ""); err != nil {
			t.Fatal(err)
		}
	}
	if back, err := v.Open(p); err != nil || string(back) != doc {
		t.Fatalf("%.200s came back as %.200s, %v", doc, back, err)
	}
	if err := userjson.Check(p.JSON); err != nil {
		t.Fatalf("%.200s became %.200s: %v", doc, p.JSON, err)
	}
	return string(p.JSON)
}

func TestCopiesAreFound(t *testing.T) {
	v := testVault(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("user:hunter22?!"))
	for doc, want := range map[string]string{
		` {"s" : "hunter22", "a":["xhunter22y"] } `:        ` {"s" : "[secret]", "a":["x[secret]y"] } `,
		`{"s":"é😀 a/b","a":"\n\u00e9\ud83d\ude00 a\/b\t"}`: `{"s":"[secret]","a":"\n[secret]\t"}`,
		`{"s":"a b&c=d","a":"?q=a+b%26c%3Dd"}`:             `{"s":"[secret]","a":"?q=[secret]"}`,
		`{"s":"hunter22","a":"Basic ` + encoded + `"}`:     `{"s":"[secret]","a":"Basic [secret]"}`,
		`{"s":"hunter22","a":"said hunter…"}`:              `{"s":"[secret]","a":"said [secret]…"}`,
		`{"s":123,"a":"123","b":"cvc 123.","c":51234}`:     `{"s":"[secret]","a":"[secret]","b":"cvc [secret].","c":51234}`,
		`{"s":"123","content_base64":"eCAxMjM="}`:          `{"s":"[secret]","content_base64":"[secret]"}`,
		`{"s":1,"a":1,"b":{"s":1},"c":{"s":2}}`:            `{"s":"[secret]","a":1,"b":{"s":"[secret]"},"c":{"s":2}}`,
		`{"s":{"n":"hunter22","t":true},"a":"hunter22"}`:   `{"s":"[secret]","a":"[secret]"}`,
		`{"s":["abcdef","defghi"],"a":"abcdefghi"}`:        `{"s":"[secret]","a":"[secret]"}`,
		`{"s":null,"a":null}`:                              `{"s":null,"a":null}`,
	} {
		if got := hide(t, v, doc); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", doc, got, want)
		}
	}
	if got := hide(t, v, `{"s":["hunter22","hunter33"],"hunter22":1,"hunter33":2}`); strings.Contains(got, "hunter") {
		t.Errorf("a name gives the secret away: %s", got)
	}
}

func TestAValueThatIsTooCostlyToSearchIsSealedWhole(t *testing.T) {
	many := strings.Repeat("a", 100<<10)
	if got := hide(t, testVault(t), `{"s":"`+many+`b","a":"`+many+many+`b!"}`); got != `{"s":"[secret]","a":"[secret]"}` {
		t.Errorf("got %.100s", got)
	}
}

func TestAnySpellingIsHiddenAndComesBack(t *testing.T) {
	v := testVault(t)
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		pieces := [][]string{{"a", `\u0061`}, {"é", `\u00e9`}, {"😀", `\ud83d\ude00`}, {`\"`, `\u0022`}, {`\\`}, {`\n`}, {"/", `\/`}, {" "}}
		spell := func(letters []int) (text string) {
			for _, i := range letters {
				text += pieces[i][random.IntN(len(pieces[i]))]
			}
			return text
		}
		secret := random.Perm(len(pieces))
		around := func() string { return spell(random.Perm(len(pieces))[:random.IntN(4)]) }
		doc := fmt.Sprintf(`{"a":[{"b":"%s"}], "s":"%s"}`, around()+spell(secret)+around()+spell(secret), spell(secret))
		public, _ := userjson.Canonical([]byte(hide(t, v, doc)))
		plain, _ := userjson.Canonical([]byte(`"` + spell(secret) + `"`))
		if bytes.Contains(public, plain[1:len(plain)-1]) {
			t.Fatalf("seed %d: %s still holds %s", seed, public, plain)
		}
	}
}
