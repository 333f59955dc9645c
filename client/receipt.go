package client

import (
	"encoding/json"
	"time"
)

// The states of an intent.
const (
	StateProposed         = "proposed"
	StateOpen             = "open" // it takes steps, until Commit or Cancel
	StateAwaitingApproval = "awaiting_approval"
	StateRunning          = "running"
	StateCompensating     = "compensating"
	StateUnknown          = "unknown" // a call may or may not have taken effect
	StateStuck            = "stuck"   // it cannot go on without an operator

	StateCommitted   = "committed"   // every step applied, but for any that is skipped
	StateRefused     = "refused"     // nothing ran
	StateAborted     = "aborted"     // it stopped, and had changed nothing
	StateCompensated = "compensated" // it stopped, and every change was taken back
	StatePartial     = "partial"     // something could not be taken back: see NotUndone
)

// The states of a step.
const (
	StepProposed    = "proposed"
	StepHeld        = "held"    // it runs when its open intent commits
	StepRefused     = "refused" // a rule of an open intent said no to it, or its arguments were bad
	StepPrepared    = "prepared"
	StepApplied     = "applied"
	StepFailed      = "failed" // known not to have applied
	StepUnknown     = "unknown"
	StepCompensated = "compensated"
	StepSkipped     = "skipped" // never ran and never will, or failed and was left out
)

// A Receipt says what became of an intent. Values that are marked secret are left out of it.
type Receipt struct {
	ID        string `json:"id"` // empty in a dry run
	Key       string `json:"key,omitempty"`
	Note      string `json:"note,omitempty"`
	State     string `json:"state"`
	PlanHash  string `json:"plan_hash"`
	Session   string `json:"session,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Requester string `json:"requester,omitempty"`

	Subjects    []Subject `json:"subjects,omitempty"` // the first 8 people whom it is about
	DryRun      bool      `json:"dry_run,omitempty"`
	NeedsPerson bool      `json:"needs_person,omitempty"`

	// Of an intent that Begin made, also after it has ended.
	OnFailure  string    `json:"on_failure,omitempty"`
	Idle       *Duration `json:"idle,omitempty"`
	Committing bool      `json:"committing,omitempty"` // its commit has been asked for

	WaitsFor string   `json:"waits_for,omitempty"` // the intent that has a lock which this one needs
	Blocks   []string `json:"blocks,omitempty"`    // the first 100 that wait for its locks; not shown to agents

	Stalled   bool   `json:"stalled,omitempty"`    // it waits out an outage, or for a process, and is in Attention
	NeedsTool string `json:"needs_tool,omitempty"` // the tool that it waits for a process to have
	// Task answers a request that named a process. The reply then has no other field.
	Task *Task `json:"task,omitempty"`

	Happened    string   `json:"happened,omitempty"`    // in words, unless it simply committed
	Next        string   `json:"next,omitempty"`        // Happened, then what to do about it, if anything
	Resolutions []string `json:"resolutions,omitempty"` // what Resolve takes now, the likeliest first
	Ways        []Way    `json:"ways,omitempty"`        // the same, each with what it would send
	Dismissable bool     `json:"dismissable,omitempty"` // it has ended, and is in Attention until Dismiss
	NoReturn    int      `json:"no_return,omitempty"`   // the irreversible step after which it goes only forward

	Refusal   *Failure  `json:"refusal,omitempty"` // the rule that refused it, or stopped it half-way
	Cause     *Failure  `json:"cause,omitempty"`   // why it stopped or unwinds
	Stuck     *Failure  `json:"stuck,omitempty"`   // why it cannot go on
	Approval  *Approval `json:"approval,omitempty"`
	Approver  string    `json:"approver,omitempty"`
	Approvals []Vote    `json:"approvals,omitempty"` // every yes that it has had, oldest first
	Unjudged  []Ask     `json:"unjudged,omitempty"`  // in a dry run: the rules and budgets that can be judged only at their step

	Steps      []StepReceipt `json:"steps"`
	StepsTotal int           `json:"steps_total"` // an undo may have more than the 1,000 that are shown
	NotUndone  []NotUndone   `json:"not_undone"`
	// NotUndoneTotal also counts the steps that are not shown.
	NotUndoneTotal int        `json:"not_undone_total,omitempty"`
	Conflicts      []Conflict `json:"conflicts"`
	ConflictsTotal int        `json:"conflicts_total,omitempty"` // also counts those that are not listed
	Undo           *UndoTerms `json:"undo,omitempty"`            // of an undo
	Plan           *UndoPlan  `json:"plan,omitempty"`            // of an undo
	Undoes         []string   `json:"undoes,omitempty"`          // of an undo: the intents of the steps shown
	UndoneBy       []string   `json:"undone_by,omitempty"`       // the undos that took back any of its steps

	ProposedAt time.Time `json:"proposed_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	Timeline   []Moment  `json:"timeline,omitempty"` // not in the reply to Submit

	// Abridged says that the largest values were replaced by {"$omitted_bytes": N},
	// or lists and texts cut short, for the reply to fit one message.
	Abridged bool `json:"abridged,omitempty"`
}

// Final reports whether the intent has ended.
func (r *Receipt) Final() bool { return isFinal(r.State) }

func isFinal(state string) bool {
	switch state {
	case StateCommitted, StateRefused, StateAborted, StateCompensated, StatePartial:
		return true
	}
	return false
}

// A Way is one answer that Resolve takes, with all that follows from it.
type Way struct {
	As       string `json:"as"`               // applied, not_applied, retry, force, keep, skip, unwind or commit
	Label    string `json:"label"`            // a few words, for a button
	Meaning  string `json:"meaning"`          // what choosing it says, and then each call that it sends
	Result   string `json:"result,omitempty"` // "optional" or "required", if it takes the target's answer
	Sends    []Send `json:"sends"`            // the writes that follow, in order, if none of them fails
	PlanHash string `json:"plan_hash"`        // binds a ResolveRequest to this question and these Sends
}

// A Send is a write that a Way leads to.
type Send struct {
	Step    int             `json:"step"`
	Op      string          `json:"op"`
	Args    json.RawMessage `json:"args,omitempty"`    // left out where they depend on an answer still to come
	Inverse bool            `json:"inverse,omitempty"` // it takes the step back
	Maybe   bool            `json:"maybe,omitempty"`   // it depends on what the target says first
}

// A StepReceipt says what became of one step. In an undo, Op and Args are those
// of the first call that takes the other step back, and Calls has them all.
type StepReceipt struct {
	Op         string            `json:"op"`
	Name       string            `json:"name,omitempty"`
	State      string            `json:"state"`
	Args       json.RawMessage   `json:"args,omitempty"`
	Bind       map[string]string `json:"bind,omitempty"`
	Class      string            `json:"class,omitempty"`       // read, reversible, compensable or irreversible
	Inverse    []Call            `json:"inverse,omitempty"`     // only the ops, until the calls are planned
	CannotUndo string            `json:"cannot_undo,omitempty"` // in the catalog's words
	Resources  []string          `json:"resources,omitempty"`
	Result     json.RawMessage   `json:"result,omitempty"`
	Error      *Failure          `json:"error,omitempty"`
	Attempts   int               `json:"attempts,omitempty"`
	CallKey    string            `json:"call_key,omitempty"` // while its outcome is unknown: the key that its target was given, if any
	Optional   bool              `json:"optional,omitempty"`
	Skipped    *Failure          `json:"skipped,omitempty"`  // why the intent went on without it
	Restored   bool              `json:"restored,omitempty"` // the prior state was read back from the target
	UndoneBy   *StepID           `json:"undone_by,omitempty"`
	Preview    *Preview          `json:"preview,omitempty"`
	Tables     []TableChanges    `json:"tables,omitempty"` // on a database: the rows that it changed, or would

	// In an open intent.
	Key     string   `json:"key,omitempty"`
	Held    string   `json:"held,omitempty"` // why it waits, or waited, for the commit
	Refusal *Failure `json:"refusal,omitempty"`
	Unseen  int      `json:"unseen,omitempty"` // of a read: a held step whose change it does not show

	Undoes  *StepID  `json:"undoes,omitempty"`
	Calls   []Call   `json:"calls,omitempty"`
	Changes []Change `json:"changes,omitempty"` // of an undo's step, on a built-in target
}

// A Call is one inverse of a step.
type Call struct {
	Op       string          `json:"op"`
	Args     json.RawMessage `json:"args,omitempty"`
	State    string          `json:"state,omitempty"` // empty until its first attempt
	Result   json.RawMessage `json:"result,omitempty"`
	Error    *Failure        `json:"error,omitempty"`
	Attempts int             `json:"attempts,omitempty"`
	CallKey  string          `json:"call_key,omitempty"` // as in a StepReceipt
}

// A StepID names a step of an intent, counted from 1.
type StepID struct {
	Intent string `json:"intent"`
	Step   int    `json:"step"`
}

// A Failure says why something did not happen, or is not known to have.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Rule    string `json:"rule,omitempty"`
	Step    int    `json:"step,omitempty"`
}

// An Approval is what an intent waits for a person to decide.
type Approval struct {
	PlanHash string    `json:"plan_hash"`
	Asks     []Ask     `json:"asks"`
	Expires  time.Time `json:"expires"`
	Previews []Preview `json:"previews,omitempty"`
	// Step is set when the intent stopped half-way to ask. Args are that step's final arguments.
	Step int             `json:"step,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`

	Quorums []Quorum `json:"quorums,omitempty"` // each has to be met; with none, one approver will do
	WhyNot  string   `json:"why_not,omitempty"` // why the caller's yes would not count
}

// A Quorum is how many of which people a rule wants to approve.
type Quorum struct {
	Rule      string   `json:"rule"`
	Approvers []string `json:"approvers"` // people, and groups as group:NAME
	Needs     int      `json:"needs"`
	Approved  []Vote   `json:"approved,omitempty"`
	Missing   int      `json:"missing"`
	Waiting   []string `json:"waiting,omitempty"` // those of Approvers who may still approve
}

// A Vote is one person's yes to a plan.
type Vote struct {
	Name     string    `json:"name"` // of a token, or the e-mail address of a sign-in
	At       time.Time `json:"at"`
	PlanHash string    `json:"plan_hash"`
}

// An Ask is a rule that wants a step approved.
type Ask struct {
	Step int    `json:"step"`
	Rule string `json:"rule"`
}

// A Preview is a step's expected effect, as far as its target can tell.
type Preview struct {
	Step   int             `json:"step"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// A Change is one resource going from one value to another. A value is left
// out where the resource does not exist.
type Change struct {
	Resource string          `json:"resource"`
	Before   json.RawMessage `json:"before,omitempty"`
	After    json.RawMessage `json:"after,omitempty"`
	Fields   []string        `json:"fields,omitempty"` // JSON Pointers; none means all
}

// A NotUndone is a step that was not taken back.
type NotUndone struct {
	Step   int     `json:"step"`
	Op     string  `json:"op"`
	Code   string  `json:"code"`
	Reason string  `json:"reason"`
	Undoes *StepID `json:"undoes,omitempty"` // in an undo: the step that still stands
}

// A Conflict is a resource that is no longer as a step left it.
type Conflict struct {
	Resource string          `json:"resource"`
	Field    string          `json:"field,omitempty"`  // a JSON Pointer; empty for the whole resource
	Before   json.RawMessage `json:"before,omitempty"` // what the step found
	After    json.RawMessage `json:"after,omitempty"`  // what the step left
	Now      json.RawMessage `json:"now,omitempty"`    // what is there now
	By       string          `json:"by,omitempty"`     // the later intent; empty for an outside change
	Note     string          `json:"note,omitempty"`
	// Unforceable says that not even a forced undo can take the step back.
	Unforceable bool `json:"unforceable,omitempty"`
}

// A Moment is one event in an intent's timeline.
type Moment struct {
	Position uint64    `json:"position"`
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"`
	Step     int       `json:"step,omitempty"`
	Inverse  int       `json:"inverse,omitempty"` // which of the step's inverses, from 1
	Actor    string    `json:"actor,omitempty"`   // empty for the ledger itself
	Note     string    `json:"note,omitempty"`
}
