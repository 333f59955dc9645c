package declared_test

import (
	"testing"

	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/config"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
)

const users = `
targets: {api: {type: http, url: "http://api.invalid"}}
capabilities:
  api.put: &put
    class: reversible
    input: {type: object, required: [id], properties: {id: {type: string}, name: {type: string}, active: {type: boolean}, admin: {type: boolean}}}
    reads: [{name: user, call: {path: "/${{ args.id }}"}, ignore: [/seen]}]
    call: {method: PUT, path: "/${{ args.id }}", body: "${{ args }}"}
    inverse:
      - {op: api.delete, each: "before.user == null ? [1] : []", args: {id: "${{ args.id }}"}}
      - op: api.put
        each: "before.user == null ? [] : [1]"
        args: {id: "${{ args.id }}", name: "${{ before.user.name }}", active: "${{ before.user.active }}", admin: "${{ before.user.admin }}"}
  api.delete: {<<: *put, call: {method: DELETE, path: "/${{ args.id }}"}}
`

func TestOthersWritesAreToldFromTheCallsOwn(t *testing.T) {
	parsed, err := config.Parse("amends.yaml", []byte(users), func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	const old = `{"name":"Ann","active":false,"admin":false,"edits":1}`
	for _, c := range []struct {
		what, op, before, now string
		retagged, want        bool
	}{
		{"nothing", "put", old, old, true, false},
		{"what was sent, and what no inverse sets", "put", old, `{"name":"bo ","active":true,"admin":false,"edits":2,"seen":1}`, true, false},
		{"another value", "put", old, `{"name":"Cy","active":true,"admin":false}`, false, true},
		{"a field that only the inverse sets", "put", old, `{"name":"Bo","active":true,"admin":true}`, false, true},
		{"a deletion", "put", old, `null`, false, true},
		{"the defaults of a new thing", "put", `null`, `{"name":"Bo","active":true,"admin":false}`, false, false},
		{"those that its reply has", "put", `null`, `{"name":"Bo","active":true,"admin":false}`, true, false},
		{"one that its reply lacks", "put", `null`, `{"name":"Bo","active":true,"admin":true}`, true, true},
		{"another's new thing", "put", `null`, `{"name":"Cy","active":true}`, false, true},
		{"its own deletion", "delete", old, `null`, false, false},
		{"a change to what it deletes", "delete", old, `{"name":"Ann","active":false,"admin":true,"edits":1}`, false, true},
	} {
		r := target.Request{Capability: parsed.Catalog.Capabilities["api."+c.op], Scope: expr.Scope{
			Args: []byte(`{"id":"1","name":"Bo","active":true}`), Before: []byte(`{"user":` + c.before + `}`), Result: []byte(`{"admin":false}`),
		}}
		if got := declared.OthersWrote(r, []byte(`{"user":`+c.now+`}`), c.retagged); got != c.want {
			t.Errorf("%s: got %v", c.what, got)
		}
	}
}
