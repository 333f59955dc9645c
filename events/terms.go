package events

import "time"

// A Class says how far a step can be taken back.
type Class string

// The classes of a capability.
const (
	Read         Class = "read"         // changes nothing
	Reversible   Class = "reversible"   // its inverse restores the prior state
	Compensable  Class = "compensable"  // its inverse answers it, and both stand
	Irreversible Class = "irreversible" // has no inverse
)

// A Ref names one call of an intent.
type Ref struct {
	Step    int `json:"step"`              // counted from 1
	Inverse int `json:"inverse,omitempty"` // 0 for the step's own call, else its nth inverse
}

// A StepID names a step of any intent.
type StepID struct {
	Intent string `json:"intent"`
	Step   int    `json:"step"`
}

// A Failure says why something did not happen, or is not known to have.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Rule    string `json:"rule,omitempty"` // the rule that said no, in a refusal
	Step    int    `json:"step,omitempty"` // the step at fault, in a refusal
}

// Error implements error.
func (f *Failure) Error() string { return f.Message }

// A Step is one operation of an intent, as proposed.
type Step struct {
	Op         string   `json:"op"`
	Name       string   `json:"name,omitempty"`
	Class      Class    `json:"class,omitempty"`
	Args       Payload  `json:"args,omitzero,omitempty"`
	Bind       []Bind   `json:"bind,omitempty"`
	Resources  []string `json:"resources,omitempty"`   // those known before it runs
	Optional   bool     `json:"optional,omitempty"`    // if it fails, the intent goes on
	CannotUndo string   `json:"cannot_undo,omitempty"` // why its prior state makes it irreversible

	Subjects []Subject `json:"subjects,omitempty"`  // whom it is known to be about so far
	SealedBy string    `json:"sealed_by,omitempty"` // the key of all that it holds, if it may be about someone
}

// A Bind copies part of an earlier step's result into a step's arguments.
type Bind struct {
	To   string `json:"to"`   // JSON Pointer into the arguments
	Step int    `json:"step"` // whose result
	From string `json:"from"` // JSON Pointer into that result
}

// A Call is a capability with its arguments.
type Call struct {
	Op   string  `json:"op"`
	Args Payload `json:"args,omitzero,omitempty"`
}

// A Change is one resource going from one value to another. A zero Payload
// means that the resource does not exist.
type Change struct {
	Resource string   `json:"resource"`
	Before   Payload  `json:"before,omitzero,omitempty"`
	After    Payload  `json:"after,omitzero,omitempty"`
	Fields   []string `json:"fields,omitempty"` // JSON Pointers to what changed; none means all
	Rows     int      `json:"rows,omitempty"`   // if set, the resource is a table, and the values are a page of so many of its rows
}

// A Conflict is a resource that is no longer as a step left it.
type Conflict struct {
	Resource string  `json:"resource"`
	Field    string  `json:"field,omitempty"`           // JSON Pointer; empty for the whole resource
	Before   Payload `json:"before,omitzero,omitempty"` // what the step found
	After    Payload `json:"after,omitzero,omitempty"`  // what the step left
	Now      Payload `json:"now,omitzero,omitempty"`    // what is there now
	By       string  `json:"by,omitempty"`              // the later intent; empty for an outside change
	Note     string  `json:"note,omitempty"`

	Unforceable bool `json:"unforceable,omitempty"` // not even a forced inverse can take the step back

}

// A Grant is the most that a session may do.
type Grant struct {
	Ops      []string `json:"ops"`
	Undo     bool     `json:"undo,omitempty"`
	PlanOnly bool     `json:"plan_only,omitempty"`
}

// An Ask is a reason why a step needs a person's approval.
type Ask struct {
	Step int    `json:"step"`
	Rule string `json:"rule"`
}

// A CannotUndo says why a step's prior state makes it irreversible.
type CannotUndo struct {
	Step int    `json:"step"`
	Why  string `json:"why"`
}

// A Preview is what an approver is shown of a step's effect.
type Preview struct {
	Step   int     `json:"step"`
	Before Payload `json:"before,omitzero,omitempty"`
	After  Payload `json:"after,omitzero,omitempty"`
	Digest string  `json:"digest"` // of the prior state, less the parts that the catalog ignores

	// Of a step that was run and rolled back.
	Touched string   `json:"touched,omitempty"` // a keyed digest of which rows it changed
	Changes []Change `json:"changes,omitempty"` // the first of those
}

// A Share is what one step takes from one budget.
type Share struct {
	Step   int           `json:"step"`
	Budget string        `json:"budget"`
	Holder string        `json:"holder"` // "tenant", or "PER:NAME" such as "agent:support"; with a key, "key:DIGESTS " comes first
	Amount string        `json:"amount"` // a decimal number
	Window time.Duration `json:"window_ns,omitempty"`
}

// A Scope is what a halt covers. The zero Scope is the whole tenant; at most one field is set.
type Scope struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Target  string `json:"target,omitempty"`
}

// An Undo says what an undo intent takes back. One of its first four fields is set, or else some of the last four.
type Undo struct {
	Intent     string `json:"intent,omitempty"`
	Session    string `json:"session,omitempty"`
	Last       int    `json:"last,omitempty"`
	Savepoint  string `json:"savepoint,omitempty"`
	OnConflict string `json:"on_conflict"`         // refuse, keep or force
	PlanHash   string `json:"plan_hash,omitempty"` // of the dry run that it has to match

	Subject   string `json:"subject,omitempty"` // a Subject's Ref
	Requester string `json:"requester,omitempty"`
	Since     Time   `json:"since,omitempty"` // of an intent's proposal
	Until     Time   `json:"until,omitempty"` // not included
}

// An UndoStep takes back one step of another intent.
type UndoStep struct {
	Undoes    StepID     `json:"undoes"`
	Calls     []Call     `json:"calls,omitempty"`
	Resources []string   `json:"resources,omitempty"`
	Kept      *Failure   `json:"kept,omitempty"`      // why it has no calls
	Conflicts []Conflict `json:"conflicts,omitempty"` // if they are why
}
