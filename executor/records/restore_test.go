package records_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/amends/internal/target"
)

func TestUndoBeneathALaterWrite(t *testing.T) {
	for _, c := range []struct{ name, first, step, later, conflict, want string }{
		{"other field", `{"x":1,"y":1}`, `{"x":2,"y":1}`, `{"x":2,"y":2}`, "", `{"x":1,"y":2}`},
		{"nested", `{"o":{"a/b":1}}`, `{"o":{"~":2}}`, `{"o":{"~":2,"c":3}}`, "", `{"o":{"c":3,"a/b":1}}`},
		{"same field", `{"x":10}`, `{"x":20}`, `{"x":30,"y":1}`, "/x 10 20 30", `{"x":10,"y":1}`},
		{"null is not absent", `{"x":1}`, `{}`, `{"x":null}`, "/x 1  null", `{"x":1}`},
		{"object became array", `{"o":{"0":1}}`, `{"o":{"0":2}}`, `{"o":[2]}`, "/o/0 1 2 ", `{"o":{"0":1}}`},
		{"object gone", `{"o":{"a":1,"b":2}}`, `{"o":{"b":2}}`, `{}`, "/o/a 1  ", `{"o":{"a":1,"b":2}}`},
		{"created", ``, `{"x":1}`, `{"x":1,"y":1}`, `  {"x":1} {"x":1,"y":1}`, ``},
		{"deleted", `{"x":1}`, ``, `2`, ` {"x":1}  2`, `{"x":1}`},
		{"deleted later", `{"x":1}`, `{"x":2}`, ``, ` {"x":1} {"x":2} `, `{"x":1}`},
		{"only spelling", `{"x":1}`, `{"x":1.0}`, `{"x":2}`, "", `{"x":2}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := newRig(t)
			set := func(value string) target.Effect {
				if value == "" {
					return g.do("delete", in(`"id":"1"`))
				}
				return g.do("put", on("value", value))
			}
			if c.first != "" {
				set(c.first)
			}
			step := set(c.step)
			set(c.later)
			undo, out := g.tryUndo(step, false)
			got := ""
			for _, f := range out.Conflicts {
				got += fmt.Sprintf("%s %s %s %s", f.Field, f.Before.JSON, f.After.JSON, f.Now.JSON)
			}
			if got != c.conflict {
				t.Fatalf("conflict %q, want %q", got, c.conflict)
			}
			if got != "" {
				g.holds("c/1", c.later)
				undo, _ = g.tryUndo(step, true)
			}
			g.holds("c/1", c.want)
			g.undo(undo)
			g.holds("c/1", c.later)
		})
	}
}

func TestUndoRespectsTheModel(t *testing.T) {
	refused := func(g rig, e target.Effect, force bool, note string) {
		g.t.Helper()
		_, out := g.tryUndo(e, force)
		if out.Verdict != target.Failed || len(out.Conflicts) != 1 || !strings.Contains(out.Conflicts[0].Note, note) {
			g.t.Fatalf("got %+v, want a conflict noting %s", out.Error, note)
		}
	}
	start := func(t *testing.T) rig {
		g := newRig(t)
		g.do("define_model", in(`"fields":{"a":{"type":"integer","required":true},"b":{"type":"any"}}`))
		g.do("put", on("value", `{"a":1,"b":2}`))
		return g
	}
	t.Run("added field since used", func(t *testing.T) {
		g := start(t)
		add := g.do("add_field", in(`"field":"x","type":"any"`))
		g.do("add_field", in(`"field":"y","type":"any","default":null`))
		g.do("patch", on("patch", `{"x":5}`))
		refused(g, add, false, `no field "x"`)
		forced, _ := g.tryUndo(add, true)
		g.holds("c/1", `{"a":1,"b":2,"y":null}`)
		g.holds("c", `{"fields":{"a":{"type":"integer","required":true},"b":{"type":"any"},"y":{"type":"any","default":null}}}`)
		g.undo(forced)
		g.holds("c/1", `{"a":1,"b":2,"y":null,"x":5}`)
	})
	t.Run("written field since dropped", func(t *testing.T) {
		g := start(t)
		write := g.do("patch", on("patch", `{"b":null}`))
		g.do("drop_field", in(`"field":"b"`))
		refused(g, write, false, `no field "b"`)
		refused(g, write, true, `no field "b"`)
	})
	t.Run("required field and newer records", func(t *testing.T) {
		g := start(t)
		drop := g.do("drop_field", in(`"field":"a"`))
		g.holds("c/1", `{"b":2}`)
		newer := g.do("put", in(`"id":"2","value":{}`))
		refused(g, drop, false, `"a" is required`)
		refused(g, drop, true, `"a" is required`)
		g.undo(newer)
		g.undo(drop)
		g.holds("c/1", `{"a":1,"b":2}`)
	})
	t.Run("force revives no record", func(t *testing.T) {
		g := start(t)
		drop := g.do("drop_field", in(`"field":"b"`))
		g.do("delete", in(`"id":"1"`))
		if _, out := g.tryUndo(drop, true); out.Verdict != target.Applied {
			t.Fatal(out.Error)
		}
		g.holds("c/1", "")
	})
}

func TestBetweenAndRestoredSeeOnlyTheStepsFields(t *testing.T) {
	g := newRig(t)
	g.do("put", on("value", `{"x":1,"y":1}`))
	first := g.do("patch", on("patch", `{"x":2}`))
	g.do("patch", on("patch", `{"y":2}`))
	if got := subject.Between(first, g.do("patch", on("patch", `{"x":3}`))); got != nil {
		t.Errorf("a change of another field conflicts: %v", got)
	}
	for _, patch := range []string{`{}`, `{"z":1}`} {
		if got := subject.Between(first, g.do("patch", on("patch", patch))); len(got) != 1 || string(got[0].Now.JSON) != "3" {
			t.Errorf("before %s: got %v", patch, got)
		}
	}
	if got, err := subject.Restored(ctx, first); err != nil || len(got) != 1 || got[0].Field != "/x" {
		t.Errorf("a standing write counts as restored: %v, %v", got, err)
	}
}

func randomHistory(t *rapid.T, g rig) (effects []target.Effect, states []store) {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	for range rapid.IntRange(1, 25).Draw(t, "steps") {
		field := pick(`"a"`, `"b"`, `"x/y"`)
		value := pick(`1`, `1.0`, `2`, `null`, `{"p":1,"q":2}`, `{"q":2,"p":1}`, `{"p":null}`, `[1]`)
		id := `"id":` + pick(`"1"`, `"2"`)
		op := pick("put", "put", "patch", "patch", "delete", "define_model", "add_field", "drop_field")
		args := map[string]string{
			"put":          id + `,"value":{` + field + `:` + value + `}`,
			"patch":        id + `,"patch":{` + field + `:` + value + `}`,
			"delete":       id,
			"define_model": `"fields":{"a":{"type":"any"},"b":{"type":"any"}}`,
			"add_field":    `"field":` + field + `,"type":"any"` + pick(``, `,"default":7`, `,"required":true`, `,"required":true,"default":7`),
			"drop_field":   `"field":` + field,
		}[op]
		state := maps.Clone(g.store)
		if e, out := g.call(g.request(op, in(args))); out.Verdict == target.Applied {
			effects, states = append(effects, e), append(states, state)
		}
	}
	return effects, append(states, maps.Clone(g.store))
}

func TestUndoAndRedoGiveTheVeryBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newRig(t)
		effects, states := randomHistory(t, g)
		for i, e := range slices.Backward(effects) {
			if effects[i] = g.undo(e); !maps.Equal(g.store, states[i]) {
				t.Fatalf("undo %d gave %v, want %v", i, g.store, states[i])
			}
		}
		for i, e := range effects {
			if g.undo(e); !maps.Equal(g.store, states[i+1]) {
				t.Fatalf("redo %d gave %v, want %v", i, g.store, states[i+1])
			}
		}
	})
}

func TestUndoInAnyOrderLeavesRecordsThatFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newRig(t)
		effects, _ := randomHistory(t, g)
		for _, e := range rapid.Permutation(effects).Draw(t, "order") {
			state := maps.Clone(g.store)
			undo, out := g.tryUndo(e, rapid.Bool().Draw(t, "force"))
			if out.Verdict != target.Applied {
				continue
			}
			if model, ok := g.store["records/c"]; ok {
				judge := rig{t, maps.Clone(g.store)}
				delete(judge.store, "records/c")
				judge.do("define_model", in(model[1:len(model)-1]))
			}
			if rapid.Bool().Draw(t, "redo") {
				if g.undo(undo); !maps.Equal(g.store, state) {
					t.Fatalf("redo gave %v, want %v", g.store, state)
				}
			}
		}
	})
}
