package records_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/amends/internal/target"
)

func TestValuesKeepTheirBytes(t *testing.T) {
	g := newRig(t)
	const value = `{"z":9007199254740993,"a":0.10,"s":"<\u00e9>"}`
	g.do("create", `{"collection":"a/b","id":"50%","value":`+value+`}`)
	g.holds("a%2Fb/50%25", value)
	if got := g.do("get", `{"collection":"a/b","id":"50%"}`); string(got.Result) != `{"collection":"a/b","id":"50%","value":`+value+`}` || got.Changes != nil {
		t.Errorf("get gave %s and %d changes", got.Result, len(got.Changes))
	}
	patch := g.do("patch", `{"collection":"a/b","id":"50%","patch":{"s":null,"n": {"x": 1}}}`)
	g.holds("a%2Fb/50%25", `{"z":9007199254740993,"a":0.10,"n":{"x":1}}`)
	if got := patch.Changes[0].Fields; !slices.Equal(got, []string{"/n", "/s"}) {
		t.Errorf("fields %q", got)
	}
	if again := g.do("patch", string(patch.Args)); again.Changes != nil {
		t.Error("a patch that changes nothing has changes")
	}
	g.undo(patch)
	g.holds("a%2Fb/50%25", value)
}

func TestRefusals(t *testing.T) {
	g := newRig(t)
	g.do("put", `{"collection":"loose","id":"7","value":{"n":"x"}}`)
	g.do("define_model", in(`"fields":{"title":{"type":"string","required":true},"n":{"type":"integer"},"state":{"type":"string","enum":["new","paid"],"default":"new"}}`))
	g.do("create", on("value", `{"title":"t"}`))
	g.holds("c/1", `{"title":"t","state":"new"}`)

	for _, c := range []struct{ op, args, code, says string }{
		{"create", on("value", `{}`), "exists", `record "1" in "c"`},
		{"get", in(`"id":"2"`), "not_found", `"2"`},
		{"delete", in(`"id":"2"`), "not_found", `"2"`},
		{"patch", in(`"id":"2","patch":{}`), "not_found", `"2"`},
		{"put", on("value", `{"titel":"t"}`), "invalid", `did you mean "title"`},
		{"put", on("value", `[]`), "invalid", "must be an object"},
		{"patch", on("patch", `{"title":null}`), "invalid", `"title" is required`},
		{"patch", on("patch", `{"n":1.5}`), "invalid", "integer, not number"},
		{"patch", on("patch", `{"n":1e-99999999999}`), "invalid", "integer, not number"},
		{"patch", on("patch", `{"state":"lost"}`), "invalid", `one of "new", "paid"`},
		{"patch", on("patch", `{"title":"`+strings.Repeat("x", 8<<20)+`"}`), "too_large", "8 MiB"},
		{"define_model", in(`"fields":{}`), "exists", "add_field"},
		{"define_model", `{"collection":"loose","fields":{"n":{"type":"number"}}}`, "invalid", `record "7"`},
		{"add_field", in(`"field":"n","type":"any"`), "exists", `"n"`},
		{"add_field", in(`"field":"x","type":"any","required":true`), "invalid", "give the field a default"},
		{"add_field", in(`"field":"x","type":"string","default":1`), "invalid", "its default"},
		{"add_field", in(`"field":"x","type":"string","enum":[1]`), "invalid", "its enum"},
		{"add_field", `{"collection":"loose","field":"x","type":"any"}`, "not_found", "define_model"},
		{"drop_field", in(`"field":"stat"`), "not_found", `did you mean "state"`},
	} {
		_, out := g.call(g.request(c.op, c.args))
		if out.Verdict != target.Failed || out.Error.Code != c.code || !strings.Contains(out.Error.Message, c.says) || out.Changes != nil {
			t.Errorf("%s %.80s: got %#v, want %s saying %s", c.op, c.args, out.Error, c.code, c.says)
		}
	}
	for _, whole := range []string{"1.0", "-0", "1.5e1", "100e-2", "1E999999999999", "0e-999999999"} {
		g.do("patch", on("patch", `{"n":`+whole+`}`))
	}
}

func TestModelChangeIsBounded(t *testing.T) {
	g := newRig(t)
	g.do("define_model", in(`"fields":{}`))
	for i := range 330 {
		g.store[fmt.Sprint("records/c/", i)] = "{}"
	}
	_, out := g.call(g.request("add_field", in(`"field":"x","type":"string","default":"`+strings.Repeat("x", 200<<10)+`"`)))
	if out.Verdict != target.Failed || out.Error.Code != "too_large" {
		t.Fatalf("got %+v", out.Error)
	}
}

func TestPreview(t *testing.T) {
	g := newRig(t)
	g.do("put", on("value", `{"a":1}`))
	before, after, err := subject.(target.Previewer).Preview(ctx, g.request("patch", on("patch", `{"a":2}`)))
	if err != nil || string(before) != `{"record":{"a":1}}` || string(after) != `{"record":{"a":2}}` {
		t.Fatalf("got %s, %s, %v", before, after, err)
	}
}
