package rules

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
)

// A Phase is where an intent is in its life. Its state, as users see it, also
// depends on what it waits for: see Intent.State.
type Phase string

// The phases. The last five are final, and are states of the same name.
const (
	Proposed     Phase = "proposed"   // an undo that is being planned
	Authorized   Phase = "authorized" // waiting for approval, then for its locks
	Checking     Phase = "checking"   // an undo that holds its locks and looks for conflicts
	Running      Phase = "running"
	Compensating Phase = "compensating"

	Committed   Phase = "committed"
	Refused     Phase = "refused"
	Aborted     Phase = "aborted"
	Compensated Phase = "compensated"
	Partial     Phase = "partial"
)

// States that are not phases.
const (
	StateOpen             = "open"
	StateAwaitingApproval = "awaiting_approval"
	StateUnknown          = "unknown"
	StateStuck            = "stuck"
)

// An Intent is the row of one intent, without its steps: those are rows of
// their own, so that a long undo is never in memory whole.
type Intent struct {
	Owner
	ID       string       `json:"id"`
	Key      string       `json:"key,omitempty"`
	Note     string       `json:"note,omitempty"`
	Session  string       `json:"session,omitempty"`
	Actor    string       `json:"actor"`
	Catalog  string       `json:"catalog"`
	Undo     *events.Undo `json:"undo,omitempty"`
	Open     Open         `json:"open,omitempty"`
	Steps    int          `json:"steps"`
	PlanHash string       `json:"plan_hash,omitempty"`
	Phase    Phase        `json:"phase"`

	Subjects []events.Subject `json:"subjects,omitempty"`  // the first ListedSubjectsMax
	SealedBy string           `json:"sealed_by,omitempty"` // the key of its text

	Traceparent string `json:"traceparent,omitempty"`
	Tracestate  string `json:"tracestate,omitempty"`

	Position     uint64      `json:"position"` // of its first event
	Last         uint64      `json:"last"`     // of its latest; once it is final, its end
	ProposedAt   events.Time `json:"proposed_at"`
	AuthorizedAt events.Time `json:"authorized_at,omitempty"`
	ApprovedAt   events.Time `json:"approved_at,omitempty"`
	EndedAt      events.Time `json:"ended_at,omitempty"`
	Approver     string      `json:"approver,omitempty"`

	Approval *events.ApprovalRequested `json:"approval,omitempty"` // the one that it waits for
	Votes    []Vote                    `json:"votes,omitempty"`    // on all of its plans, oldest first
	Shares   []events.Share            `json:"shares,omitempty"`   // an undo's; otherwise each step has its own

	Locks       []string    `json:"locks,omitempty"`  // held from IntentStarted on
	Shared      []string    `json:"shared,omitempty"` // likewise, with other readers
	Wanted      []string    `json:"wanted,omitempty"` // asked for since
	WantsShared bool        `json:"wants_shared,omitempty"`
	Queued      uint64      `json:"queued,omitempty"` // its age in the queue for locks
	QueuedAt    events.Time `json:"queued_at,omitempty"`

	At           Progress    `json:"at,omitempty"`
	Task         Task        `json:"task,omitempty"`   // what a consumer is doing for it now
	TaskPosition uint64      `json:"turn,omitempty"`   // position of the event that handed out Task
	Epoch        uint64      `json:"epoch,omitempty"`  // in which that was
	Beside       []Cursor    `json:"beside,omitempty"` // of the steps after At that have started
	Began        bool        `json:"began,omitempty"`  // an attempt has been prepared
	UnwindAfter  events.Time `json:"quiet,omitempty"`  // until then an unanswered attempt may land, so nothing is unwound

	ReadAhead bool   `json:"read_ahead,omitempty"` // its later steps are still to be judged on their prior state
	NoReturn  int    `json:"no_return,omitempty"`  // the irreversible step after which it goes only forward
	Released  bool   `json:"released,omitempty"`   // it has given up locks, so each call makes sure of its own
	Extended  bool   `json:"extended,omitempty"`   // an operator told it to go on after its session had ended
	Asked     uint64 `json:"asked,omitempty"`      // position of the event with which it last came to a person's attention

	Restored bool `json:"restored,omitempty"` // it was live in the backup that the ledger came from

	Stop      *events.Failure     `json:"stop,omitempty"`    // why no forward attempt may be prepared
	Cause     *events.Failure     `json:"cause,omitempty"`   // why it unwinds
	Failed    *events.Failure     `json:"failed,omitempty"`  // why it will, once the steps in Beside are settled
	Refusal   *events.Failure     `json:"refusal,omitempty"` // why it was refused
	Policy    string              `json:"policy,omitempty"`  // the catalog version that refused or stopped it
	Stops     []events.Failure    `json:"stops,omitempty"`   // every rule's no half-way, even if an operator then had it go on
	Stuck     *events.IntentStuck `json:"stuck,omitempty"`
	Conflicts []events.Conflict   `json:"conflicts,omitempty"` // the first ConflictsMax

	ConflictsTotal int          `json:"conflicts_total,omitempty"`
	Summary        *UndoSummary `json:"summary,omitempty"`

	Changed   int         `json:"changed,omitempty"`   // steps whose change stands, or stood until an undo
	Unwound   int         `json:"unwound,omitempty"`   // steps taken back
	Kept      int         `json:"kept,omitempty"`      // steps that could not be
	Skipped   int         `json:"skipped,omitempty"`   // steps that it went on without
	Refused   int         `json:"refused,omitempty"`   // steps of an open intent that were not let run
	Disputed  *events.Ref `json:"disputed,omitempty"`  // a call that took effect after it was given up
	Dismissed bool        `json:"dismissed,omitempty"` // a person has seen what it left or skipped
	UndoneBy  []string    `json:"undone_by,omitempty"` // the undos that claimed any of its steps

	Log []Moment `json:"log,omitempty"`

	steps map[int]*Step // a bounded cache
	held  *resource.Set // what its held steps may touch; nil until needed

	conditions map[string]condition       // by key, of its calls that are under way
	readings   map[int]authority.Readings // by step, likewise
}

// IsZero lets a finished intent's row leave its Progress out.
func (p Progress) IsZero() bool { return p.Step == 0 }

// Progress is the call that an intent is at, and how far that has got.
type Progress struct {
	events.Ref
	Stage     Stage       `json:"stage,omitempty"`
	NotBefore events.Time `json:"not_before,omitempty"`
	Deadline  events.Time `json:"deadline,omitempty"` // of the latest attempt
	Delayed   bool        `json:"delayed,omitempty"`  // the capability's delay has begun
	Force     bool        `json:"force,omitempty"`    // an operator said to overwrite later changes
	Late      bool        `json:"late,omitempty"`     // the read after the call did not follow it at once

	// These count since the call began or an operator said "retry".
	Sends   int         `json:"sends,omitempty"`
	Looks   int         `json:"looks,omitempty"`
	Tries   int         `json:"tries,omitempty"`   // failed tries in a row that left no doubt
	Since   events.Time `json:"since,omitempty"`   // of the first of those
	Stalled bool        `json:"stalled,omitempty"` // it waits out an outage, in a person's sight

	// InDoubt holds from an unknown outcome until the target or a person settles it.
	InDoubt    bool            `json:"doubt,omitempty"`
	Unanswered int             `json:"unanswered,omitempty"` // attempts that may still land
	Silent     int             `json:"silent,omitempty"`     // the latest of them, if nothing at all was heard of it
	Settled    events.Time     `json:"settled,omitempty"`    // when the last of them no longer can
	AcceptedAt events.Time     `json:"accepted_at,omitempty"`
	Reply      events.Payload  `json:"reply,omitempty"`   // the target's "pending"
	Person     bool            `json:"person,omitempty"`  // the reconciler has given up
	Why        *events.Failure `json:"why,omitempty"`     // for this reason
	Ordered    bool            `json:"ordered,omitempty"` // an operator said to send it again
}

// A Stage is what a call needs next.
type Stage string

// The stages of a call.
const (
	StageStart  Stage = ""       // its read, if any, and first attempt
	StageResend Stage = "resend" // another attempt, with all as frozen
	StageSettle Stage = "settle" // the reconciler
	StageCheck  Stage = "check"  // the read after it
)

// A Task is work that the writer has handed to a consumer.
type Task string

// The tasks.
const (
	TaskRead      Task = "read"   // executor
	TaskReadAhead Task = "ahead"  // executor: the prior state of later steps
	TaskCall      Task = "call"   // executor
	TaskCheck     Task = "check"  // executor
	TaskSettle    Task = "settle" // reconciler
	TaskPlan      Task = "plan"   // compensator: the inverses of an intent that unwinds
	TaskPlanUndo  Task = "undo"   // compensator: the steps of an undo
	TaskCheckUndo Task = "verify" // compensator: an undo's conflicts
)

// Final reports whether the intent has ended.
func (in *Intent) Final() bool { return in.EndedAt != 0 }

// NeedsPerson reports whether the intent will not move until someone acts.
func (in *Intent) NeedsPerson() bool {
	return in.Approval != nil || in.Stuck != nil || in.At.Person || in.Restored
}

// Dismissable reports whether the intent has ended in a way that a person has yet to see.
func (in *Intent) Dismissable() bool {
	return in.Final() && !in.Dismissed && (in.Phase == Partial || in.Phase == Committed && in.Skipped > 0 || in.Disputed != nil)
}

// Cancelled reports whether someone has asked for the intent to be unwound.
func (in *Intent) Cancelled() bool { return in.Stop != nil && in.Stop.Code == CodeCancelled }

// StoppedByRule returns the rule's no that has stopped the intent half-way, or nil.
func (in *Intent) StoppedByRule() *events.Failure {
	if in.Stop != nil && byRule(in.Stop) {
		return in.Stop
	}
	return nil
}

func byRule(stop *events.Failure) bool {
	return stop.Code != CodeCancelled && stop.Code != CodeIdle && stop.Code != codeSettling
}

// onlyForward reports whether the intent is past its point of no return, and nobody has turned it back.
func (in *Intent) onlyForward() bool {
	return in.NoReturn > 0 && in.Phase == Running && !in.Cancelled()
}

// State is the intent's state as users see it.
func (in *Intent) State() string {
	switch {
	case in.Restored:
		return StateUnknown
	case in.Stuck != nil:
		return StateStuck
	case in.At.InDoubt:
		return StateUnknown
	case in.Approval != nil:
		return StateAwaitingApproval
	case in.Phase == Authorized:
		return string(Proposed)
	case in.Phase == Checking:
		return string(Running)
	case in.takesSteps():
		return StateOpen
	}
	return string(in.Phase)
}

func (in *Intent) holdsLocks() bool {
	return in.Phase == Checking || in.Phase == Running || in.Phase == Compensating
}

// A Step is the row of one step. An undo's step has no Forward call: it
// consists of the Inverses of the step that it Undoes.
type Step struct {
	Name       string        `json:"name,omitempty"`
	Class      events.Class  `json:"class,omitempty"`
	Bind       []events.Bind `json:"bind,omitempty"`
	Optional   bool          `json:"optional,omitempty"`
	CannotUndo string        `json:"cannot_undo,omitempty"` // why its prior state makes it irreversible
	Forward    CallState     `json:"forward,omitempty"`
	Inverses   []CallState   `json:"inverses,omitempty"`
	Round      int           `json:"round,omitempty"` // Inverses before this index were run, then forced again

	Subjects []events.Subject `json:"subjects,omitempty"`  // the first ListedSubjectsMax
	SealedBy string           `json:"sealed_by,omitempty"` // the key of what it holds from now on

	Shares   []events.Share `json:"shares,omitempty"` // held, until it applies or is known not to
	Approved *Approved      `json:"approved,omitempty"`
	Waiver   string         `json:"waiver,omitempty"`

	// Of a step that was added to an open intent.
	AddedAt  events.Time     `json:"added_at,omitempty"`
	Position uint64          `json:"position,omitempty"` // of its add
	Key      string          `json:"key,omitempty"`
	Hold     bool            `json:"hold,omitempty"`
	NoHold   bool            `json:"no_hold,omitempty"`
	Held     *Held           `json:"held,omitempty"`
	Unseen   int             `json:"unseen,omitempty"` // the held step whose change this read does not show
	Refusal  *events.Failure `json:"refusal,omitempty"`
	Policy   string          `json:"policy,omitempty"` // the catalog version that refused it

	PlanError     *events.Failure   `json:"plan_error,omitempty"` // why it has no Inverses
	Conflicts     []events.Conflict `json:"conflicts,omitempty"`  // behind a PlanError
	Kept          *events.Failure   `json:"kept,omitempty"`
	Skipped       *events.Failure   `json:"skipped,omitempty"`
	CompensatedAt events.Time       `json:"compensated_at,omitempty"`
	Restored      bool              `json:"restored,omitempty"` // the prior state was read back
	Vouched       bool              `json:"vouched,omitempty"`  // an operator said that an inverse is done, and no read confirmed it

	// A step, its undo, the undo of that, and so on form a chain, in which each
	// is claimed once. Depth counts from 0, so the first step is in force exactly
	// when the last one's Depth is even.
	Undoes    *events.StepID `json:"undoes,omitempty"`
	UndoneBy  *events.StepID `json:"-"` // see claimKey
	Depth     int            `json:"depth,omitempty"`
	Catalog   string         `json:"catalog,omitempty"`   // if not its intent's; of an undo's step, that of the chain's first step
	Session   string         `json:"session,omitempty"`   // an undo's step: that of the chain's first step
	Resources []string       `json:"resources,omitempty"` // likewise

	Log []Moment `json:"log,omitempty"`
}

// Approved is what a person's yes covers for one step.
type Approved struct {
	PlanHash string      `json:"plan_hash"`
	Rules    []string    `json:"rules,omitempty"`
	Final    bool        `json:"final,omitempty"`   // the arguments shown had nothing left to bind
	Late     bool        `json:"late,omitempty"`    // the intent had stopped at this step to ask
	Digest   string      `json:"digest,omitempty"`  // of the prior state shown
	Touched  string      `json:"touched,omitempty"` // of the rows shown
	Expires  events.Time `json:"expires"`
	By       string      `json:"by"`
	At       events.Time `json:"at"`
}

// The states of a CallState. Users also see "compensated" and "skipped", which belong to the step.
const (
	CallPrepared = "prepared"
	CallApplied  = "applied"
	CallFailed   = "failed"
	CallUnknown  = "unknown"
)

// A CallState is one call and what came of it.
type CallState struct {
	Op        string          `json:"op"`
	Args      events.Payload  `json:"args,omitempty"`
	Resources []string        `json:"resources,omitempty"`
	State     string          `json:"state,omitempty"` // empty until its first attempt
	Error     *events.Failure `json:"error,omitempty"`

	// Frozen at the first attempt.
	Key    string         `json:"key,omitempty"`
	Now    events.Time    `json:"now,omitempty"`
	Before events.Payload `json:"before,omitempty"`

	Staged *events.StepStaged `json:"staged,omitempty"` // what its latest attempt did, if that committed

	Renewals  int             `json:"renewals,omitempty"` // how often it failed, and began again under a new key
	Attempts  int             `json:"attempts,omitempty"`
	AppliedAt events.Time     `json:"applied_at,omitempty"`
	Position  uint64          `json:"position,omitempty"` // of StepApplied
	Result    events.Payload  `json:"result,omitempty"`
	After     events.Payload  `json:"after,omitempty"`
	Changes   []events.Change `json:"changes,omitempty"`
	Unchanged bool            `json:"unchanged,omitempty"` // it applied, and is known to have changed nothing
	Left      string          `json:"left,omitempty"`      // see events.StepChecked
}

// IsZero lets an undo's step leave its Forward call out.
func (a CallState) IsZero() bool { return a.Op == "" }

// Touched returns the resources that an applied call changed.
func (a *CallState) Touched() []string {
	if a.State != CallApplied || a.Unchanged {
		return nil
	}
	if len(a.Changes) == 0 {
		return a.Resources
	}
	touched := make([]string, len(a.Changes))
	for i, c := range a.Changes {
		touched[i] = c.Resource
	}
	return slices.Compact(touched) // a table may have several pages
}

// CallState returns the step's own call for 0, else that inverse.
func (st *Step) CallState(inverse int) *CallState {
	if inverse == 0 {
		return &st.Forward
	}
	return &st.Inverses[inverse-1]
}

// takenBack returns the resources that the step's inverses change.
func (st *Step) takenBack() []string { return slices.Concat(st.Resources, st.Forward.Resources) }

// Calls returns the calls that make up the step's own effect: its Forward call,
// or in an undo its Inverses. Those of an earlier round count if they applied,
// because only the first of them found the state that the undo replaced.
func (st *Step) Calls() []CallState {
	if st.Undoes == nil {
		return []CallState{st.Forward} // on the caller's stack, as long as Calls is small enough to be inlined
	}
	return st.undoCalls()
}

func (st *Step) undoCalls() []CallState {
	if st.Round == 0 {
		return st.Inverses
	}
	earlier := slices.DeleteFunc(slices.Clone(st.Inverses[:st.Round]), func(a CallState) bool { return a.State != CallApplied })
	return append(earlier, st.Inverses[st.Round:]...)
}

// Stands reports whether the step changed something and its own intent left it so.
func (st *Step) Stands() bool {
	if st.Undoes != nil {
		return st.CompensatedAt != 0
	}
	return st.Forward.State == CallApplied && !st.Forward.Unchanged && st.CompensatedAt == 0
}

// PartlyUnwound reports whether an inverse of the step applied, or may have.
func (st *Step) PartlyUnwound() bool {
	return slices.ContainsFunc(st.Inverses, func(a CallState) bool { return a.State == CallApplied || a.State == CallUnknown })
}

func definition(c *catalog.Catalog, op string) *catalog.Capability {
	if found := c.Capabilities[op]; found != nil {
		return found
	}
	return &catalog.Capability{Op: op, Target: &catalog.Target{}} // only a refused step has none
}
