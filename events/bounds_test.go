package events

import (
	"math"
	"strings"
	"testing"
)

func TestHostileMsgpackNeverReachesTheDecoder(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"nothing":      {"", "cut short"},
		"huge array":   {"\xdd\xff\xff\xff\xff", "cut short"},
		"huge map":     {"\xdf\xff\xff\xff\xff", "cut short"},
		"huge binary":  {"\xc6\xff\xff\xff\xff", "cut short"},
		"huge string":  {"\xdb\xff\xff\xff\xff", "cut short"},
		"huge field":   {"\x81\xa6events\xc6\x7f\xff\xff\xff", "cut short"},
		"half a size":  {"\xc6\xff", "cut short"},
		"half a map":   {"\x81\xa1a", "cut short"},
		"deep arrays":  {strings.Repeat("\x91", 8<<20) + "\x00", "nested"},
		"deep maps":    {strings.Repeat("\x81\xa1a", 1<<20) + "\x00", "nested"},
		"extension":    {"\xc9\xff\xff\xff\xff\x01", "not used"},
		"reserved":     {"\xc1", "not used"},
		"second value": {"\x80\x80", "stray"},
	} {
		t.Run(name, func(t *testing.T) {
			data := []byte(c.data)
			fails(t, Unmarshal(data, new(any)), nil, c.want)
			_, _, err := Head{}.Next(data)
			fails(t, err, ErrDamaged, c.want)
			_, err = Frame{Count: 1, Events: data}.Split()
			fails(t, err, ErrDamaged, c.want)
			_, err = Stored{Kind: "intent.proposed", version: version, body: data}.Decode()
			fails(t, err, ErrDamaged, c.want)
		})
	}
}

func TestBoundsKnowTheWidthOfEveryType(t *testing.T) {
	values := []any{nil, true, false, float32(1.5), 1.5, uint64(math.MaxUint64)}
	for _, shift := range []int{0, 7, 15, 31, 62} {
		values = append(values, 1<<shift, -1<<shift)
	}
	for _, size := range []int{0, 15, 16, 32, 256, 1 << 16} {
		table := map[int]bool{}
		for i := range size {
			table[i] = true
		}
		values = append(values, strings.Repeat("x", size), make([]byte, size), make([]bool, size), table)
	}
	for _, v := range values {
		data := must(Marshal(v))
		same(t, checkBounds(data, 1), nil)
		fails(t, checkBounds(data[:len(data)-1], 1), errCutShort, "")
	}
}
