package events

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// depthMax is far more nesting than any event has. Users' JSON is opaque bytes here.
const depthMax = 16

var errCutShort = errors.New("msgpack is cut short")

// checkBounds verifies that data is exactly count msgpack values, none nested
// too deeply or claiming more than is there. The msgpack decoder trusts every
// length and recurses without limit, so nothing reaches it unchecked.
func checkBounds(data []byte, count int) (err error) {
	for range count {
		if data, err = skipValue(data, depthMax); err != nil {
			return err
		}
	}
	if len(data) > 0 {
		return fmt.Errorf("msgpack has %d stray bytes at its end", len(data))
	}
	return nil
}

func skipValue(data []byte, depth int) ([]byte, error) {
	if depth == 0 {
		return nil, fmt.Errorf("msgpack is nested more than %d deep", depthMax)
	}
	data, size, children, err := readHeader(data)
	if err != nil {
		return nil, err
	}
	if size+children > uint64(len(data)) {
		return nil, errCutShort
	}
	data = data[size:]
	for ; children > 0 && err == nil; children-- {
		data, err = skipValue(data, depth-1)
	}
	return data, err
}

// readHeader returns what follows a value's header, and how many bytes and
// further values of that belong to the value.
func readHeader(data []byte) (rest []byte, size, children uint64, err error) {
	if len(data) == 0 {
		return nil, 0, 0, errCutShort
	}
	code, rest := data[0], data[1:]
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
	case msgpcode.IsFixedString(code):
		size = uint64(code & msgpcode.FixedStrMask)
	case msgpcode.IsFixedArray(code):
		children = uint64(code & msgpcode.FixedArrayMask)
	case msgpcode.IsFixedMap(code):
		children = 2 * uint64(code&msgpcode.FixedMapMask)
	case code == msgpcode.Float, code == msgpcode.Double:
		size = 4 << (code - msgpcode.Float)
	case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
		size = 1 << ((code - msgpcode.Uint8) % 4)
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		rest, size, err = readLength(rest, 1<<(code-msgpcode.Bin8))
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		rest, size, err = readLength(rest, 1<<(code-msgpcode.Str8))
	case code == msgpcode.Array16, code == msgpcode.Array32:
		rest, children, err = readLength(rest, 2<<(code-msgpcode.Array16))
	case code == msgpcode.Map16, code == msgpcode.Map32:
		rest, children, err = readLength(rest, 2<<(code-msgpcode.Map16))
		children *= 2
	default:
		err = fmt.Errorf("msgpack type 0x%02x is not used in a ledger", code)
	}
	return rest, size, children, err
}

func readLength(data []byte, width int) (rest []byte, length uint64, err error) {
	if len(data) < width {
		return nil, 0, errCutShort
	}
	for _, b := range data[:width] {
		length = length<<8 | uint64(b)
	}
	return data[width:], length, nil
}
