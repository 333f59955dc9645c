package rules

import (
	"slices"

	"example.com/amends/events"
)

const (
	// unwindingBytesMax bounds the inverses of one intent, which share a frame.
	unwindingBytesMax = 128 << 20

	// The writer itself plans an unwinding that is within both of these.
	atOnceStepsMax = 16
	atOnceBytesMax = 16 << 10
)

// PlanUnwinding returns the inverses of applied steps.
func PlanUnwinding(applied []CallRecord, v Vault) (inverses []events.InversePlanned) {
	room := unwindingBytesMax
	for _, w := range applied {
		planned := events.InversePlanned{Step: w.Step}
		planned.Calls, planned.Error = w.Inverse(v)
		if size := SizeOf(planned.Calls); size <= room {
			room -= size
		} else {
			planned.Calls, planned.Error = nil, failure("too_large",
				"the inverses of this intent pass the limit of %d MiB; keep this step, and undo the intent once it has ended", unwindingBytesMax>>20)
		}
		inverses = append(inverses, planned)
	}
	return inverses
}

// SizeOf returns about how many bytes calls take in an event.
func SizeOf(calls []events.Call) (size int) {
	for _, call := range calls {
		size += len(call.Op) + len(call.Args.JSON)
	}
	return size
}

// planAtOnce plans a small unwinding in the frame that begins it, which saves the intent
// one sync. It leaves to the compensator any that needs a blob or a key, so that the writer reads nothing.
//
// Without it, a lone intent of `make bench` that is unwound takes 14% longer.
func (m *Machine) planAtOnce(in *Intent, now events.Time) (tr transition) {
	if in.Steps > atOnceStepsMax {
		return tr
	}
	applied, size := m.job(in, now).Applied, 0
	for _, w := range applied {
		payloads := []events.Payload{w.Args, w.Before, w.Result, w.After, w.Params}
		for _, c := range w.Changes {
			payloads = append(payloads, c.Before, c.After)
		}
		for _, p := range payloads {
			size += len(p.JSON)
		}
		if size > atOnceBytesMax || slices.ContainsFunc(payloads, func(p events.Payload) bool { return p.Blob != nil || p.Seal != nil }) {
			return tr
		}
	}
	for _, planned := range PlanUnwinding(applied, m.vault) {
		tr.bodies = append(tr.bodies, &planned)
	}
	return tr
}
