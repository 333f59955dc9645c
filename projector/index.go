package projector

import (
	"encoding/binary"
	"encoding/hex"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// The rows that only readers need. Positions are fixed-width hex, so that keys sort as they do.
const (
	proposedPrefix   = "P/" // position of an intent's first event, or of an add → mark
	endedPrefix      = "E/" // position of its last → mark
	begunPrefix      = "B/" // session, position → begun
	labelPrefix      = "X/" // label, block → nothing
	historyPrefix    = "H/" // resource, position → write
	refusalPrefix    = "R/" // position → refusal
	checkpointPrefix = "F/" // position → the head of the frame that ends there
)

// blockEvents is the grain of the label index. A label marks the blocks of the
// ledger in which an intent with it begins, ends or gains a step. One row per intent and label
// would be exact, but would double the rows written; a block is quick to search.
const blockEvents = 512

// stoppedLabel is the state label behind Filter.Stopped.
const stoppedLabel = "stopped"

// checkpointFrames is how far apart the points are from which the ledger can be followed.
const checkpointFrames = 64

// A mark has the two rarest labels of its intent, so that a search of a block reads few intents.
type mark struct {
	Intent    string      `json:"i"`
	Step      int         `json:"n,omitempty"` // that was added
	Time      events.Time `json:"t"`
	Session   string      `json:"s,omitempty"`
	Requester string      `json:"r,omitempty"`
}

type write struct {
	Intent  string `json:"i"`
	Step    int    `json:"s"`
	Inverse int    `json:"u,omitempty"`
}

type nothing struct{}

func at(prefix string, position uint64) string {
	var number [8]byte
	var digits [16]byte
	hex.Encode(digits[:], binary.BigEndian.AppendUint64(number[:0], position))
	return prefix + string(digits[:])
}

func labelKey(name, value string) string { return labelPrefix + name + "=" + value + "\x00" }

func historyKey(resource string) string { return historyPrefix + resource + "\x00" }

// index adds the reader's rows for an event that s has applied.
func index(rows rules.Rows, s *rules.State, e events.Event) {
	label := func(position uint64, name, value string) {
		if value != "" {
			rows.Put(at(labelKey(name, value), position/blockEvents), &nothing{})
		}
	}
	labelState := func(in *rules.Intent, state string) {
		for _, p := range ProposalsOf(s, in) {
			label(p.Position, "state", state)
		}
	}
	list := func(prefix string, in *rules.Intent, step int) {
		rows.Put(at(prefix, e.Position), &mark{in.ID, step, e.Time, in.Session, in.Requester})
		label(e.Position, "session", in.Session)
		label(e.Position, "agent", in.Agent)
		label(e.Position, "requester", in.Requester)
	}
	indexSubjects(rows, s, e)
	indexInForce(rows, s, e)
	switch b := e.Body.(type) {
	case *events.RequestRefused:
		rows.Put(at(refusalPrefix, e.Position), &Refusal{Position: e.Position, Time: e.Time, Actor: e.Actor, RequestRefused: *b})
	case *events.IntentProposed:
		list(proposedPrefix, s.Intent(e.Intent), 0)
		indexBegun(rows, e, b, s.Intent(e.Intent).Owner)
		for _, step := range b.Steps {
			label(e.Position, "op", step.Op)
		}
	case *events.StepAdded:
		list(proposedPrefix, s.Intent(e.Intent), b.Number)
		label(s.Intent(e.Intent).Position, "op", b.Op)
		label(e.Position, "op", b.Op)
	case *events.UndoPlanned:
		for _, step := range b.Steps {
			for _, call := range step.Calls {
				label(s.Intent(e.Intent).Position, "op", call.Op)
			}
		}
	case *events.IntentStopped:
		labelState(s.Intent(e.Intent), stoppedLabel)
	case *events.StepRefused:
		label(s.Intent(e.Intent).Position, "state", stoppedLabel)
		label(s.Step(s.Intent(e.Intent), b.Step).Position, "state", stoppedLabel)
	case *events.StepApplied:
		indexWrites(rows, s, e.Intent, b.Ref, false)
	case *events.StepChecked:
		if len(b.Changes) > 0 {
			indexWrites(rows, s, e.Intent, b.Ref, true)
		}
	case *events.IntentCommitted, *events.IntentPartial, *events.IntentRefused, *events.IntentAborted, *events.IntentCompensated:
		in := s.Intent(e.Intent)
		if countOutcome(rows, in); in.Phase == rules.Refused {
			labelState(in, stoppedLabel)
		}
		if labelState(in, in.State()); in.Phase == rules.Committed || in.Phase == rules.Partial {
			list(endedPrefix, in, 0)
		}
	}
}

// indexWrites enters a call in the history of what it changed. Until its changes were known, its resources stood in for them.
func indexWrites(rows rules.Rows, s *rules.State, intent string, ref events.Ref, again bool) {
	call := s.Step(s.Intent(intent), ref.Step).CallState(ref.Inverse)
	for i := 0; again && i < len(call.Resources); i++ {
		rows.Put(at(historyKey(call.Resources[i]), call.Position), nil)
	}
	for _, resource := range call.Touched() {
		rows.Put(at(historyKey(resource), call.Position), &write{intent, ref.Step, ref.Inverse})
	}
}

func checkpoint(rows rules.Rows, head events.Head) {
	if head.Seq%checkpointFrames == 0 {
		rows.Put(at(checkpointPrefix, head.Position), &head)
	}
}
