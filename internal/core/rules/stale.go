package rules

import (
	"cmp"

	"example.com/amends/events"
	"example.com/amends/internal/target"
)

// Locks do not hold back outsiders, so a prior state is good only for the attempt that
// follows its read. A step that is tried again reads again, and starts over if the state
// has moved. Where the target has conditional writes, they cover the moment in between.

// rereads reports whether the next attempt of a step's own call needs such a read.
// While an attempt is in doubt, a difference may be its own, which only the values that it sends can tell.
func (in *Intent) rereads(c candidate) bool {
	sets := c.capability.Class == events.Reversible && len(c.capability.Reads) > 0 && !c.capability.Traits().Hosted
	return in.At.Stage == StageResend && (c.capability.Overwrites() || sets && !in.At.InDoubt)
}

// startOver has a step that has not applied read and judged afresh, as if it had come after the outsider's write.
func (m *Machine) startOver(in *Intent) []events.Body {
	if m.currentCall(in).Renewals >= m.backoff(in).Tries {
		return m.giveUp(in, failure(CodeConflict, "something else keeps changing what this step reads, which is left as it is; look at it and submit again"), nil)
	}
	return []events.Body{&events.StepRenewed{Ref: in.At.Ref}}
}

// A condition is that of one attempt, or with no attempt the tag in its reply. It is kept in memory only: an attempt is sent in the
// epoch of its read or never, and an entity tag may be a digest of what is secret.
type condition struct {
	target.Condition
	attempt int
	dropped bool
}

func (m *Machine) noteCondition(in *Intent, prepared *events.StepPrepared, c target.Condition) {
	if c.Header == "" {
		return
	}
	call := m.currentCall(in)
	key := cmp.Or(prepared.Key, call.Key)
	// A target that has refused a condition which still holds does not understand it.
	refused := call.Error != nil && call.Error.Code == target.CodeCondition && in.conditions[key].Condition == c
	in.keepCondition(key, condition{c, prepared.Attempt, refused})
}

// noteTag keeps the tag in a reply for the read after the call.
func (m *Machine) noteTag(in *Intent, tag target.Condition) {
	if tag.Header != "" {
		in.keepCondition(m.currentCall(in).Key, condition{Condition: tag})
	}
}

func (in *Intent) keepCondition(key string, c condition) {
	if in.conditions == nil {
		in.conditions = map[string]condition{}
	}
	in.conditions[key] = c
}

func (in *Intent) conditionOf(key string, attempt int) target.Condition {
	if c := in.conditions[key]; c.attempt == attempt && !c.dropped {
		return c.Condition
	}
	return target.Condition{}
}
