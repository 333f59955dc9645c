package events

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func fails(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %v with %q", err, kind, text)
	}
}

func emptyBody(kind string) Body { return reflect.New(bodies[kind]).Interface().(Body) }

// fullBody sets every field at every depth, so that none can be lost unseen.
func fullBody(kind string, random *rand.Rand) Body {
	b := emptyBody(kind)
	fill(reflect.ValueOf(b).Elem(), random)
	return b
}

func fill(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(random.Uint64())>>random.IntN(64) | 1)
	case reflect.Uint64:
		v.SetUint(random.Uint64()>>random.IntN(64) | 1)
	case reflect.String:
		v.SetString(strings.Repeat("é\x00", 1+random.IntN(100)))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes(fmt.Appendf(nil, `{"n": %d.0}`, random.Uint64()))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), random)
		fill(v.Index(1), random)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
		if p, ok := v.Addr().Interface().(*Payload); ok {
			*p = []Payload{{JSON: p.JSON}, {Blob: p.Blob}, {JSON: p.JSON, Seal: p.Seal}, {Seal: p.Seal}}[random.IntN(4)]
		}
	default:
		panic("an event holds a " + v.Type().String() + ", whose encoding is not known to be stable")
	}
}

func TestEveryKindComesBackWhole(t *testing.T) {
	for _, kind := range Kinds() {
		t.Run(kind, func(t *testing.T) {
			all := []Body{emptyBody(kind)}
			for seed := range uint64(20) {
				all = append(all, fullBody(kind, rand.New(rand.NewPCG(seed, 0))))
			}
			for _, body := range all {
				want := Event{Position: 7, Time: 1 << 60, Actor: "agent:a", Cause: 3, Intent: "i", Body: body}
				encoded := must(Append(nil, want))
				stored := must(Frame{First: 7, Count: 1, Events: encoded}.Split())[0]
				same(t, stored.Kind, kind)
				got := must(stored.Decode())
				same(t, got, want)
				same(t, must(Append(nil, got)), encoded)
				same(t, json.Valid(must(json.Marshal(got.Body))), true)
			}
		})
	}
}

func TestStoredBytesStayAsDocumented(t *testing.T) {
	encoded := must(Append(nil, Event{Time: 1700000000e9, Actor: "amends", Cause: 3, Intent: "i1", Body: &StepApplied{
		Ref: Ref{Step: 1}, Result: Inline([]byte(`{"id":7}`)),
	}}))
	same(t, hex.EncodeToString(encoded), "97"+"ac737465702e6170706c696564"+"01"+"cf17979cfe362a0000"+"a6616d656e6473"+"03"+"a26931"+
		"c418"+"82"+"a473746570"+"01"+"a6726573756c74"+"c4087b226964223a377d")
	data, _, err := Head{}.Extend(Frame{Epoch: 1, Count: 1, Events: []byte{0xc0}})
	same(t, err, nil)
	same(t, string(data), "\x86\xa3seq\x01\xa4prev\xa0\xa5epoch\x01\xa5first\x01\xa5count\x01\xa6events\xc4\x01\xc0")
}

func TestFormatPageListsEveryKindAndField(t *testing.T) {
	rows := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile("../docs/reference/format.md")))) {
		if name, rest, ok := strings.Cut(strings.TrimPrefix(line, "| "), " | "); ok {
			rows[strings.Trim(name, "`")] += rest
		}
	}
	var check func(row string, typ reflect.Type)
	check = func(row string, typ reflect.Type) {
		if rows[row] == "" {
			t.Errorf("docs/reference/format.md has no row for %s", row)
		}
		for _, field := range reflect.VisibleFields(typ) {
			if field.Anonymous {
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !strings.Contains(rows[row], "`"+name+"`") {
				t.Errorf("docs/reference/format.md lacks the field %s of %s", name, row)
			}
			inner := field.Type
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct {
				check(inner.Name(), inner)
			}
		}
	}
	for kind, typ := range bodies {
		check(kind, typ)
	}
}

// envelope encodes an event as some other release might.
func envelope(kind string, version int, body any, more ...any) Frame {
	fields := append([]any{kind, version, 5, "amends", 0, "", must(Marshal(body))}, more...)
	return Frame{Seq: 4, First: 9, Count: 1, Events: must(Marshal(fields))}
}

func TestUnknownKindOrVersionIsRefusedByName(t *testing.T) {
	_, err := must(envelope("step.teleported", 1, struct{}{}).Split())[0].Decode()
	fails(t, err, ErrTooNew, `event 9 is a "step.teleported"`)
	_, err = must(envelope("step.applied", 2, struct{}{}).Split())[0].Decode()
	fails(t, err, ErrTooNew, `"step.applied" of version 2`)
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	later := map[string]any{"list": []any{1, -1.5, "x", nil}}
	f := envelope("step.applied", 1, map[string]any{
		"later": later, "step": 2, "result": map[string]any{"later": later, "blob": map[string]any{"digest": "d", "later": 1}},
	}, "", later)
	f.Events, f.Count = bytes.Repeat(f.Events, 2), 2
	for _, stored := range must(f.Split()) {
		same(t, must(stored.Decode()).Body, &StepApplied{Ref: Ref{Step: 2}, Result: Payload{Blob: &Blob{Digest: "d"}}})
	}
	_, head, err := Head{}.Next(must(Marshal(map[string]any{"seq": 1, "first": 1, "count": 2, "later": later})))
	same(t, err, nil)
	same(t, head.Position, uint64(2))
}

func TestBodyOfTheWrongShapeIsDamage(t *testing.T) {
	_, err := must(envelope("step.applied", 1, map[string]any{"step": "two"}).Split())[0].Decode()
	fails(t, err, ErrDamaged, "event 9 (step.applied)")
}

func TestWalkReachesEveryPayloadAndMessage(t *testing.T) {
	for _, kind := range Kinds() {
		body := fullBody(kind, rand.New(rand.NewPCG(1, 0)))
		Walk(body, func(p *Payload) { *p = Inline([]byte("0")) }, func(text *string) { *text = "" })
		for _, left := range []string{`{"n":`, `"$blob"`, `null`, `"message":"é`} {
			if bytes.Contains(must(json.Marshal(body)), []byte(left)) {
				t.Errorf("Walk left %s in %s", left, kind)
			}
		}
	}
}

func TestPayloadAsJSONHidesItsSeal(t *testing.T) {
	seal := &Seal{Sessions: []string{"s"}, Box: []byte("box")}
	for want, p := range map[string]Payload{
		`12345678901234567890.10`:           {JSON: []byte("12345678901234567890.10"), Seal: seal},
		`{"$blob":{"digest":"d","size":3}}`: {Blob: &Blob{Digest: "d", Size: 3}, Seal: seal},
		`null`:                              {Seal: seal},
	} {
		same(t, string(must(json.Marshal(p))), want)
	}
}

func TestTimeInJSON(t *testing.T) {
	for want, at := range map[string]Time{
		`"2023-11-14T22:13:20.000000001Z"`: At(time.Unix(1700000000, 1)),
		`"0001-01-01T00:00:00Z"`:           At(time.Time{}),
	} {
		same(t, string(must(json.Marshal(at))), want)
		back := Time(1)
		same(t, json.Unmarshal([]byte(want), &back), nil)
		same(t, back, at)
	}
}

func TestPlansAgreeWithMsgpack(t *testing.T) {
	type inside struct {
		Self  *inside           `json:"self,omitempty"`
		Where netip.Addr        `json:"where"`
		Names map[string]string `json:"names,omitempty"`
	}
	values := []any{&inside{Self: &inside{Names: map[string]string{"a": "b"}}}, &Frame{}, &Frame{Events: []byte{}}, &Summary{Resources: []string{}}}
	var many []reflect.StructField // as an intent's row has
	for i := range 100 {
		many = append(many, reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[int]()})
	}
	wide := reflect.New(reflect.StructOf(many))
	wide.Elem().Field(99).SetInt(1)
	if p, _ := planOf(wide.Interface()); p == nil {
		t.Error("a struct of 100 fields has no plan")
	}
	values = append(values, wide.Interface())
	for _, kind := range Kinds() {
		for seed := range uint64(50) {
			random := rand.New(rand.NewPCG(seed, 0))
			body := fullBody(kind, random)
			for _, field := range reflect.ValueOf(body).Elem().Fields() {
				if random.IntN(2) == 0 {
					field.SetZero()
				}
			}
			values = append(values, body)
		}
	}
	for _, v := range values {
		var want bytes.Buffer
		enc := msgpack.NewEncoder(&want)
		enc.SetCustomStructTag("json")
		enc.UseCompactInts(true)
		same(t, enc.Encode(v), nil)
		same(t, must(Marshal(v)), want.Bytes())

		got, theirs := reflect.New(reflect.TypeOf(v).Elem()).Interface(), reflect.New(reflect.TypeOf(v).Elem()).Interface()
		same(t, Unmarshal(want.Bytes(), got), nil)
		dec := msgpack.NewDecoder(&want)
		dec.SetCustomStructTag("json")
		same(t, dec.Decode(theirs), nil)
		same(t, got, theirs)
	}
}
