package events

// StepDelayed holds a step for its capability's delay, during which it can be cancelled.
type StepDelayed struct {
	Step  int  `json:"step"`
	Until Time `json:"until"`
}

// StepReading asks the executor to read the target, before a call or after it.
type StepReading struct {
	Ref
	After bool `json:"after,omitempty"`
}

// StepPrepared opens one attempt. It is durable before the call is sent.
// The fields after Deadline come with the first attempt only, and hold for all.
type StepPrepared struct {
	Ref
	Attempt    int      `json:"attempt"`
	Deadline   Time     `json:"deadline"`
	Key        string   `json:"key,omitempty"`
	Class      Class    `json:"class,omitempty"`         // if prior state made it other than proposed
	CannotUndo string   `json:"cannot_undo,omitempty"`   // why, if it made it irreversible
	Args       Payload  `json:"args,omitzero,omitempty"` // if binds made them other than proposed
	Before     Payload  `json:"before,omitzero,omitempty"`
	Resources  []string `json:"resources,omitempty"` // if other than proposed
	Shares     []Share  `json:"shares,omitempty"`    // those not known at authorization
	Unseen     int      `json:"unseen,omitempty"`    // of a read: a held step whose change it does not show
}

// StepDeferred says that a read failed, or that an attempt is known not to have
// applied, and that it will be tried again.
type StepDeferred struct {
	Ref
	Error Failure `json:"error"`
	Until Time    `json:"until"`
}

// StepApplied says that a call took effect. In the record store it is the write.
type StepApplied struct {
	Ref
	Result    Payload  `json:"result,omitzero,omitempty"`
	After     Payload  `json:"after,omitzero,omitempty"` // if the call itself tells
	Changes   []Change `json:"changes,omitempty"`
	Resources []string `json:"resources,omitempty"` // those that only the result names
	Unchecked bool     `json:"unchecked,omitempty"` // StepChecked is still to come
	Unchanged bool     `json:"unchanged,omitempty"` // it is known to have changed nothing
	NoPivot   bool     `json:"no_pivot,omitempty"`  // though irreversible, it is no point of no return
}

// StepChecked records what was read after a call.
type StepChecked struct {
	Ref
	After   Payload  `json:"after,omitzero,omitempty"`
	Error   *Failure `json:"error,omitempty"`   // the post-condition that does not hold
	Changes []Change `json:"changes,omitempty"` // of a built-in call that a person said had applied
	Left    string   `json:"left,omitempty"`    // of one of an inverse's several calls: a digest of what the step's own reads then showed
}

// StepFailed says that no attempt of a call took effect, and none will.
type StepFailed struct {
	Ref
	Error Failure `json:"error"`
}

// StepStalled says that a call has used up its quick tries, or was told to wait
// long. It is still tried, and a person may step in.
type StepStalled struct {
	Ref
	Why *Failure `json:"why,omitempty"` // if it waits for a process
}

// StepRenewed starts a call afresh, under a new key: it has failed, or its prior state changed before it applied.
type StepRenewed struct {
	Ref
}

// StepSkipped says that the intent goes on without a step.
type StepSkipped struct {
	Step     int     `json:"step"`
	Why      Failure `json:"why"`
	Harmless bool    `json:"harmless,omitempty"` // in an open intent: it was a read, or had bad arguments
}

// StepUnknown says that an attempt may or may not have taken effect.
type StepUnknown struct {
	Ref
	Error    Failure `json:"error"`
	Until    Time    `json:"until"`                    // when the reconciler first looks at it
	Settled  Time    `json:"settled,omitempty"`        // if the attempt went unanswered: until then it may still land
	Accepted bool    `json:"accepted,omitempty"`       // the target said "pending"
	Reply    Payload `json:"reply,omitzero,omitempty"` // in these words
}

// StepReconciling asks the reconciler to settle an unknown outcome.
type StepReconciling struct {
	Ref
}

// A Finding is what the reconciler made of an unknown outcome.
type Finding string

// The findings of StepReconciled.
const (
	FoundApplied   Finding = "applied"   // a look-up found the effect
	FoundAbsent    Finding = "absent"    // a look-up found none, after the last attempt could land
	FoundFailed    Finding = "failed"    // a look-up found that the target gave it up
	FoundUndecided Finding = "undecided" // ask again later
	FoundResend    Finding = "resend"    // safe to send again under the same key
	FoundPerson    Finding = "person"    // only a person can say
)

// StepReconciled records one finding.
type StepReconciled struct {
	Ref
	Finding Finding  `json:"finding"`
	ByKey   bool     `json:"by_key,omitempty"` // the look-up named this very call
	Why     *Failure `json:"why,omitempty"`
	Until   Time     `json:"until,omitempty"` // when the next look-up or attempt is due
}

// InversePlanned fixes the calls that take one step back.
type InversePlanned struct {
	Step  int      `json:"step"`
	Calls []Call   `json:"calls,omitempty"`
	Error *Failure `json:"error,omitempty"` // why they could not be worked out
}

// StepCompensated says that a step's inverse is complete.
type StepCompensated struct {
	Step     int  `json:"step"`
	Restored bool `json:"restored,omitempty"` // the prior state was read back
}

// StepKept says that an applied step is not taken back.
type StepKept struct {
	Step      int        `json:"step"`
	Why       Failure    `json:"why"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Unlisted  int        `json:"unlisted,omitempty"` // further conflicts
}

// LeftUnsure is the Left of a StepChecked where the reads were not made, or may have shown an outsider's write. The next call then compares values.
const LeftUnsure = "unsure"
