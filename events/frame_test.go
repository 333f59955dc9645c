package events

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// chain builds frames of two events each, and the head that they make.
func chain(frames int) (stored [][]byte, head Head) {
	for i := range frames {
		f := Frame{Epoch: uint64(1 + i/2), Count: 2}
		for range f.Count {
			f.Events = must(Append(f.Events, Event{Actor: "amends", Body: &SavepointCreated{Name: fmt.Sprint(i)}}))
		}
		data, next, err := head.Extend(f)
		stored, head = append(stored, must(data, err)), next
	}
	return stored, head
}

func read(stored [][]byte) (head Head, err error) {
	for _, data := range stored {
		var f Frame
		if f, head, err = head.Next(data); err != nil {
			return head, err
		}
		if _, err = f.Split(); err != nil {
			return head, err
		}
	}
	return head, nil
}

func TestChainReadsBack(t *testing.T) {
	stored, head := chain(5)
	same(t, must(read(stored)), head)
	same(t, head, Head{Seq: 5, Hash: Digest(stored[4]), Position: 10, Epoch: 3})
}

func TestChainDamageNamesTheFrame(t *testing.T) {
	s, _ := chain(4)
	edited := func(edit func(*Frame)) [][]byte {
		var f Frame
		same(t, Unmarshal(s[2], &f), nil)
		edit(&f)
		return [][]byte{s[0], s[1], must(Marshal(&f)), s[3]}
	}
	for name, c := range map[string]struct {
		stored [][]byte
		want   string
	}{
		"dropped":          {[][]byte{s[0], s[2]}, "frame 2 is missing"},
		"reordered":        {[][]byte{s[0], s[2], s[1]}, "frame 2 is missing"},
		"repeated":         {[][]byte{s[0], s[0]}, "frame 2 is missing"},
		"beheaded":         {s[1:], "frame 1 is missing"},
		"cut":              {[][]byte{s[0], s[1][:20]}, "frame 2 is unreadable"},
		"padded":           {[][]byte{append(slices.Clone(s[0]), 0)}, "frame 1 is unreadable"},
		"edited":           {edited(func(f *Frame) { f.Events[len(f.Events)-1] = '9' }), "frame 4 does not carry the hash of frame 3"},
		"skipped position": {edited(func(f *Frame) { f.First++ }), "frame 3 holds 2 events from 6"},
		"no events":        {edited(func(f *Frame) { f.Count = 0 }), "frame 3 holds 0 events"},
		"count too low":    {edited(func(f *Frame) { f.Count = 1 }), "frame 3 holds unreadable events"},
		"count too high":   {edited(func(f *Frame) { f.Count = math.MaxInt }), "frame 3 holds unreadable events"},
		"short envelope":   {edited(func(f *Frame) { f.Events = []byte{0x90, 0x90} }), "frame 3 holds unreadable events"},
		"earlier epoch":    {edited(func(f *Frame) { f.Epoch = 0 }), "frame 3 is of epoch 0"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(c.stored)
			fails(t, err, ErrDamaged, c.want)
		})
	}
}

// Nothing follows the last frame, so only a head kept elsewhere shows a change in it.
func TestEveryFlippedBitIsFound(t *testing.T) {
	stored, want := chain(3)
	for frame, data := range stored {
		for bit := range 8 * len(data) {
			data[bit/8] ^= 1 << (bit % 8)
			head, err := read(stored)
			if err != nil || frame < 2 || head == want {
				fails(t, err, ErrDamaged, "frame")
			}
			data[bit/8] ^= 1 << (bit % 8)
		}
	}
}

// FuzzFrame feeds the decoder bytes as a whole frame and as a frame's events.
// What it accepts must hold together, and encode to something that reads the same.
func FuzzFrame(f *testing.F) {
	for _, kind := range Kinds() {
		encoded := must(Append(nil, Event{Body: fullBody(kind, rand.New(rand.NewPCG(1, 0)))}))
		data, _, err := Head{}.Extend(Frame{Count: 1, Events: encoded})
		f.Add(must(data, err))
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, head, err := Head{}.Next(data)
		if err != nil {
			fails(t, err, ErrDamaged, "frame 1")
			frame, head = Frame{Seq: 1, First: 1, Count: 1, Events: data}, Head{Position: 1}
		}
		all, err := frame.Split()
		if err != nil {
			fails(t, err, ErrDamaged, "frame 1")
			return
		}
		same(t, all[len(all)-1].Position, head.Position)
		for _, stored := range all {
			if e, err := stored.Decode(); err == nil {
				encoded := must(Append(nil, e))
				again := must(must(Frame{Count: 1, Events: encoded}.Split())[0].Decode())
				same(t, must(Append(nil, again)), encoded)
			}
		}
	})
}
