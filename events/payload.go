package events

import (
	"encoding/json"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A Payload is a user's JSON value, kept as the bytes that arrived. It is
// inline, or in a blob; and if any of it can be erased, sealed as well.
type Payload struct {
	JSON []byte `json:"json,omitempty"` // the value, with a mark for each sealed part, if inline
	Blob *Blob  `json:"blob,omitempty"` // the same, if it is not
	Seal *Seal  `json:"seal,omitempty"` // those parts, if it has any
}

// A Blob names bytes that are stored beside the ledger stream.
type Blob struct {
	Digest string `json:"digest"` // SHA-256, in hex
	Size   int    `json:"size"`
}

// A Seal is the parts that were cut out of a value, each encrypted with the key
// of the session that brought it. A secret part is never shown; a private one is, until it is erased.
type Seal struct {
	Sessions []string `json:"sessions"`       // whose keys it takes to open all of it
	Box      []byte   `json:"box,omitempty"`  // the parts and their places, if inline
	Blob     *Blob    `json:"blob,omitempty"` // the same, if not

	Shown    int  `json:"shown,omitempty"`     // the bytes of the value as it is shown, rounded up, if a part is private
	NoSecret bool `json:"no_secret,omitempty"` // every part is private
}

// Inline wraps a JSON value. Nil gives the zero Payload, which means "none".
func Inline(value []byte) Payload { return Payload{JSON: value} }

// IsZero reports whether p holds no value.
func (p Payload) IsZero() bool { return len(p.JSON) == 0 && p.Blob == nil && p.Seal == nil }

// HasSecret reports whether a part of p is never shown.
func (p Payload) HasSecret() bool { return p.Seal != nil && !p.Seal.NoSecret }

// Size returns the bytes of the value as it is shown, rounded up if a part is private.
func (p Payload) Size() int {
	switch {
	case p.Seal != nil && p.Seal.Shown != 0:
		return p.Seal.Shown
	case p.Blob != nil:
		return p.Blob.Size
	}
	return len(p.JSON)
}

// MarshalJSON gives the value less its sealed parts, or {"$blob": …} for a value
// that is not inline.
func (p Payload) MarshalJSON() ([]byte, error) {
	switch {
	case len(p.JSON) > 0:
		return p.JSON, nil
	case p.Blob != nil:
		return json.Marshal(struct {
			Blob *Blob `json:"$blob"`
		}{p.Blob})
	}
	return []byte("null"), nil
}

// payloadFields is Payload without its methods.
type payloadFields Payload

// EncodeMsgpack writes a plain inline value as bare bytes, and any other as a map.
func (p Payload) EncodeMsgpack(enc *msgpack.Encoder) error {
	if p.Blob == nil && p.Seal == nil {
		return enc.EncodeBytes(p.JSON)
	}
	return enc.Encode(payloadFields(p))
}

// DecodeMsgpack implements msgpack.CustomDecoder.
func (p *Payload) DecodeMsgpack(dec *msgpack.Decoder) error {
	code, err := dec.PeekCode()
	if err != nil {
		return err
	}
	if msgpcode.IsBin(code) || code == msgpcode.Nil {
		p.JSON, err = dec.DecodeBytes()
		return err
	}
	return dec.Decode((*payloadFields)(p))
}

// Walk calls payload for every Payload in b that holds a value, and text, if it
// is not nil, for every Failure's message. Both may change what they are given.
func Walk(b Body, payload func(*Payload), text func(*string)) {
	walk(reflect.ValueOf(b), payload, text)
}

func walk(v reflect.Value, payload func(*Payload), text func(*string)) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			walk(v.Elem(), payload, text)
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Struct {
			for i := range v.Len() {
				walk(v.Index(i), payload, text)
			}
		}
	case reflect.Struct:
		switch found := v.Addr().Interface().(type) {
		case *Payload:
			if !found.IsZero() {
				payload(found)
			}
		case *Failure:
			if text != nil {
				text(&found.Message)
			}
		default:
			for i := range v.NumField() {
				walk(v.Field(i), payload, text)
			}
		}
	}
}
