package events

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A plan says how one type is encoded and decoded. The bytes are those that
// msgpack itself would give; but it looks each struct up anew, and allocates
// for every field that may be left out. The values that a plan is given have addresses.
//
// Without plans, `make bench` does 14% fewer intents a second at 64 clients when step four fails, for 16% more CPU each.
type plan struct {
	encode func(*encoder, reflect.Value) error
	decode func(*decoder, reflect.Value) error
	empty  func(reflect.Value) bool
}

var plans sync.Map // reflect.Type → *plan

// planOf returns the plan for what v points to. It is nil for all that is left
// to msgpack, which is whatever events and rows do not hold, such as a map.
func planOf(v any) (*plan, reflect.Value) {
	pointer := reflect.ValueOf(v)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return nil, pointer
	}
	found, ok := plans.Load(pointer.Type())
	if !ok {
		found, _ = plans.LoadOrStore(pointer.Type(), newPlan(pointer.Type().Elem(), nil))
	}
	return found.(*plan), pointer.Elem()
}

// newPlan is given the types that t is inside, so that it ends at one that is inside itself.
func newPlan(t reflect.Type, outer []reflect.Type) *plan {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Payload]():
		return &plan{
			func(e *encoder, v reflect.Value) error { return payloadAt(v).EncodeMsgpack(e.Encoder) },
			func(d *decoder, v reflect.Value) error { return payloadAt(v).DecodeMsgpack(d.Decoder) },
			func(v reflect.Value) bool { return payloadAt(v).IsZero() },
		}
	case slices.Contains(outer, t) || encodesItself(t):
		return nil
	case kind == reflect.String:
		return scalar(reflect.Value.String, (*encoder).EncodeString, (*decoder).text, reflect.Value.SetString)
	case kind == reflect.Bool:
		return scalar(reflect.Value.Bool, (*encoder).EncodeBool, (*decoder).DecodeBool, reflect.Value.SetBool)
	case kind == reflect.Int, kind == reflect.Int64:
		return scalar(reflect.Value.Int, (*encoder).EncodeInt, (*decoder).DecodeInt64, reflect.Value.SetInt)
	case kind == reflect.Uint64:
		return scalar(reflect.Value.Uint, (*encoder).EncodeUint, (*decoder).DecodeUint64, reflect.Value.SetUint)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		p := scalar(reflect.Value.Bytes, (*encoder).EncodeBytes, (*decoder).DecodeBytes, reflect.Value.SetBytes)
		p.empty = hasNoLength
		return p
	case kind == reflect.Slice:
		return slicePlan(newPlan(t.Elem(), append(outer, t)))
	case kind == reflect.Pointer && !t.Implements(reflect.TypeFor[zeroer]()):
		return pointerPlan(newPlan(t.Elem(), append(outer, t)))
	case kind == reflect.Struct:
		return structPlan(t, append(outer, t))
	}
	return nil
}

type zeroer interface{ IsZero() bool }

func payloadAt(v reflect.Value) *Payload { return v.Addr().Interface().(*Payload) }

func hasNoLength(v reflect.Value) bool { return v.Len() == 0 }

func encodesItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler](),
		reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	}, reflect.PointerTo(t).Implements)
}

func scalar[T any](get func(reflect.Value) T, write func(*encoder, T) error, read func(*decoder) (T, error), set func(reflect.Value, T)) *plan {
	return &plan{
		encode: func(e *encoder, v reflect.Value) error { return write(e, get(v)) },
		decode: func(d *decoder, v reflect.Value) error {
			value, err := read(d)
			set(v, value)
			return err
		},
		empty: reflect.Value.IsZero,
	}
}

func pointerPlan(to *plan) *plan {
	if to == nil {
		return nil
	}
	return &plan{
		encode: func(e *encoder, v reflect.Value) error {
			if v.IsNil() {
				return e.EncodeNil()
			}
			return to.encode(e, v.Elem())
		},
		decode: func(d *decoder, v reflect.Value) error {
			if code, err := d.PeekCode(); err != nil || code == msgpcode.Nil {
				v.SetZero()
				return d.DecodeNil()
			}
			v.Set(reflect.New(v.Type().Elem()))
			return to.decode(d, v.Elem())
		},
		empty: reflect.Value.IsNil,
	}
}

func slicePlan(of *plan) *plan {
	if of == nil {
		return nil
	}
	return &plan{
		encode: func(e *encoder, v reflect.Value) error {
			if v.IsNil() {
				return e.EncodeNil()
			}
			err := e.EncodeArrayLen(v.Len())
			for i := 0; i < v.Len() && err == nil; i++ {
				err = of.encode(e, v.Index(i))
			}
			return err
		},
		decode: func(d *decoder, v reflect.Value) error {
			n, err := d.DecodeArrayLen()
			if v.SetZero(); n == 0 {
				v.Set(reflect.MakeSlice(v.Type(), 0, 0))
			}
			for i := 0; i < n && err == nil; i++ {
				v.Grow(min(n-i, 64)) // an element may be far larger than the byte that stands for it
				v.SetLen(i + 1)
				err = of.decode(d, v.Index(i))
			}
			return err
		},
		empty: hasNoLength,
	}
}

type field struct {
	*plan
	name     string
	index    []int
	optional bool
}

// fields are those of a struct, with an embedded struct's in its place.
type fields []field

func structPlan(t reflect.Type, outer []reflect.Type) *plan {
	var all fields
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && (f.Type.Kind() != reflect.Struct || f.Tag != "") || f.Tag.Get("msgpack") != "" {
			return nil
		}
		if f.Anonymous || !f.IsExported() || name == "-" {
			continue
		}
		next := field{newPlan(f.Type, outer), cmp.Or(name, f.Name), f.Index, strings.Contains(options, "omitempty")}
		if next.plan == nil || all.find([]byte(next.name), 0) >= 0 {
			return nil
		}
		all = append(all, next)
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[zeroer]()) {
		return &plan{all.encode, all.decode, func(v reflect.Value) bool { return v.Addr().Interface().(zeroer).IsZero() }}
	}
	return &plan{all.encode, all.decode, func(v reflect.Value) bool { return len(all.present(v, make([]*field, 0, fieldsUsual))) == 0 }}
}

// fieldsUsual is how many fields of a value are listed without an allocation.
const fieldsUsual = 32

// present appends the fields that are not left out.
func (all fields) present(v reflect.Value, kept []*field) []*field {
	for i := range all {
		if f := &all[i]; !f.optional || !f.empty(v.FieldByIndex(f.index)) {
			kept = append(kept, f)
		}
	}
	return kept
}

func (all fields) encode(e *encoder, v reflect.Value) error {
	kept := all.present(v, make([]*field, 0, fieldsUsual))
	err := e.EncodeMapLen(len(kept))
	for i := 0; i < len(kept) && err == nil; i++ {
		f := kept[i]
		if err = e.EncodeString(f.name); err == nil {
			err = f.encode(e, v.FieldByIndex(f.index))
		}
	}
	return err
}

// find returns a field's index, or -1. It looks first at from, since fields mostly come in order.
func (all fields) find(name []byte, from int) int {
	for i := range all {
		if at := (from + i) % len(all); all[at].name == string(name) {
			return at
		}
	}
	return -1
}

func (all fields) decode(d *decoder, v reflect.Value) error {
	n, err := d.DecodeMapLen()
	for at := -1; n > 0 && err == nil; n-- {
		var name []byte
		if name, err = d.bytes(); err != nil {
			break
		}
		if at = all.find(name, at+1); at < 0 {
			err = d.Skip()
		} else {
			err = all[at].decode(d, v.FieldByIndex(all[at].index))
		}
	}
	return err
}
