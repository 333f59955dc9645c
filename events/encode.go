package events

import (
	"bytes"
	"cmp"
	"encoding"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// An encoder gives the bytes that msgpack's own would. That one allocates for
// every field that may be left out, so this one walks structs itself, by a plan
// that it makes once for each type.
type encoder struct {
	*msgpack.Encoder
	out bytes.Buffer
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.Encoder = msgpack.NewEncoder(&e.out)
	e.SetCustomStructTag("json")
	e.UseCompactInts(true)
	return e
}}

func newEncoder() *encoder { return encoders.Get().(*encoder) }

func (e *encoder) release() {
	e.out.Reset()
	encoders.Put(e)
}

func (e *encoder) encode(v any) error {
	value := reflect.ValueOf(v)
	if value.Kind() != reflect.Pointer { // plans need their values' addresses
		return e.Encode(v)
	}
	return planOf(value.Type()).encode(e, value)
}

// A plan says how to encode one type.
type plan struct {
	encode func(*encoder, reflect.Value) error
	empty  func(reflect.Value) bool // nil if the type is left to msgpack
}

var plans sync.Map // reflect.Type → plan

func planOf(t reflect.Type) plan {
	found, ok := plans.Load(t)
	if !ok {
		found, _ = plans.LoadOrStore(t, newPlan(t, map[reflect.Type]bool{}))
	}
	return found.(plan)
}

type zeroer interface{ IsZero() bool }

// newPlan leaves to msgpack whatever events and rows do not hold, such as a map,
// or a type inside itself; outer has the types that t is inside.
func newPlan(t reflect.Type, outer map[reflect.Type]bool) plan {
	general := plan{encode: func(e *encoder, v reflect.Value) error { return e.EncodeValue(v) }}
	if t == reflect.TypeFor[Payload]() {
		return plan{
			func(e *encoder, v reflect.Value) error {
				return v.Addr().Interface().(*Payload).EncodeMsgpack(e.Encoder)
			},
			func(v reflect.Value) bool { return v.Addr().Interface().(*Payload).IsZero() },
		}
	}
	if outer[t] || t.Kind() != reflect.Pointer && encodesItself(reflect.PointerTo(t)) {
		return general
	}
	outer[t] = true
	defer delete(outer, t)
	noLength := func(v reflect.Value) bool { return v.Len() == 0 }
	switch t.Kind() {
	case reflect.String:
		return plan{func(e *encoder, v reflect.Value) error { return e.EncodeString(v.String()) }, noLength}
	case reflect.Bool:
		return plan{func(e *encoder, v reflect.Value) error { return e.EncodeBool(v.Bool()) }, reflect.Value.IsZero}
	case reflect.Int, reflect.Int64:
		return plan{func(e *encoder, v reflect.Value) error { return e.EncodeInt(v.Int()) }, reflect.Value.IsZero}
	case reflect.Uint64:
		return plan{func(e *encoder, v reflect.Value) error { return e.EncodeUint(v.Uint()) }, reflect.Value.IsZero}
	case reflect.Pointer:
		if to := newPlan(t.Elem(), outer); to.empty != nil {
			return plan{pointerEncoder(to), func(v reflect.Value) bool {
				if v.IsNil() {
					return true
				}
				z, ok := v.Interface().(zeroer)
				return ok && z.IsZero()
			}}
		}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return plan{func(e *encoder, v reflect.Value) error { return e.EncodeBytes(v.Bytes()) }, noLength}
		}
		if of := newPlan(t.Elem(), outer); of.empty != nil {
			return plan{sliceEncoder(of), noLength}
		}
	case reflect.Struct:
		if all, ok := fieldsOf(t, outer); ok {
			if reflect.PointerTo(t).Implements(reflect.TypeFor[zeroer]()) {
				return plan{all.encode, func(v reflect.Value) bool { return v.Addr().Interface().(zeroer).IsZero() }}
			}
			return plan{all.encode, func(v reflect.Value) bool { return all.present(v) == 0 }}
		}
	}
	return general
}

func pointerEncoder(to plan) func(*encoder, reflect.Value) error {
	return func(e *encoder, v reflect.Value) error {
		if v.IsNil() {
			return e.EncodeNil()
		}
		return to.encode(e, v.Elem())
	}
}

func sliceEncoder(of plan) func(*encoder, reflect.Value) error {
	return func(e *encoder, v reflect.Value) error {
		if v.IsNil() {
			return e.EncodeNil()
		}
		err := e.EncodeArrayLen(v.Len())
		for i := 0; i < v.Len() && err == nil; i++ {
			err = of.encode(e, v.Index(i))
		}
		return err
	}
}

func encodesItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler](),
		reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	}, t.Implements)
}

type field struct {
	plan
	name     string
	index    []int
	optional bool
}

// fields are those of a struct, with an embedded struct's in its place.
type fields []field

func fieldsOf(t reflect.Type, outer map[reflect.Type]bool) (all fields, ok bool) {
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && (f.Type.Kind() != reflect.Struct || f.Tag != "") {
			return nil, false
		}
		if f.Anonymous || !f.IsExported() || name == "-" {
			continue
		}
		next := field{newPlan(f.Type, outer), cmp.Or(name, f.Name), f.Index, strings.Contains(options, "omitempty")}
		if next.empty == nil || slices.ContainsFunc(all, func(earlier field) bool { return earlier.name == next.name }) {
			return nil, false
		}
		all = append(all, next)
	}
	return all, len(all) <= 64
}

// present has a bit for each field that is not left out.
func (all fields) present(v reflect.Value) (set uint64) {
	for i := range all {
		if f := &all[i]; !f.optional || !f.empty(v.FieldByIndex(f.index)) {
			set |= 1 << i
		}
	}
	return set
}

func (all fields) encode(e *encoder, v reflect.Value) error {
	set := all.present(v)
	err := e.EncodeMapLen(bits.OnesCount64(set))
	for ; set != 0 && err == nil; set &= set - 1 {
		f := &all[bits.TrailingZeros64(set)]
		if err = e.EncodeString(f.name); err == nil {
			err = f.encode(e, v.FieldByIndex(f.index))
		}
	}
	return err
}
