// Package target is the interface between the ledger's consumers and the
// systems that they write to.
package target

import (
	"context"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
)

// A Target carries out capabilities. It is safe for concurrent use, keeps
// nothing between calls that a restart would lose, and sends each call at most
// once. Only Call changes anything.
type Target interface {
	// Read returns the state that a call will change. With Request.Result set
	// it is the read after the call. An *events.Failure means that the step
	// cannot succeed; any other error is worth trying again.
	Read(ctx context.Context, r Request) (Reading, error)

	// Call makes one attempt.
	Call(ctx context.Context, r Request) Outcome

	// Lookup asks whether an earlier attempt took effect. It answers Applied,
	// Absent, Failed (the target has given the call up for good) or Unknown.
	Lookup(ctx context.Context, r Request) Outcome

	// Conflicts compares the target with how an applied call left it.
	Conflicts(ctx context.Context, e Effect) ([]events.Conflict, error)

	// Restored compares the target with how an applied call found it.
	Restored(ctx context.Context, e Effect) ([]events.Conflict, error)

	// Between compares how one call left its resources with how a later call
	// found them, where both saw the same ones. A difference is an outside
	// change between the two. It does not touch the target.
	Between(earlier, later Effect) []events.Conflict

	Close() error
}

// A Locator is a Target that can tell, before an intent takes its locks, of
// resources that a step will need beyond those that its arguments name.
// It is a hint that spares a later wait: Read has the last word.
type Locator interface {
	Locate(r Request) []string
}

// A Previewer is a Target that can tell what a call would leave, given the
// state that Read returned in Request.Before. Both values are for people to read.
type Previewer interface {
	Preview(ctx context.Context, r Request) (before, after []byte, err error)
}

// A Request is one call with all that is frozen for it.
type Request struct {
	Capability *catalog.Capability
	expr.Scope

	// For a built-in restore: what it takes back, and whether to do so even
	// over a later change.
	Undoes *Effect
	Force  bool

	// Rehearse lets Read make the call and roll it back, to show what it would change.
	Rehearse bool
	// InDoubt says that an attempt may have applied, so Read looks where it did before that, as after a call.
	InDoubt bool

	Caller    Caller
	Condition Condition

	Store   Store   // for the record store
	History History // for a restore of files; nil in a preview

	// Stage makes a write's outcome durable in the ledger. A target with transactions
	// calls it before it commits, and after an error does not commit. Its Lookup may then
	// answer a bare Applied.
	Stage func(context.Context, Outcome) error
	// Digest is keyed by the ledger, so that a target can store one from which no value can be guessed.
	Digest func([]byte) string
}

// A Condition is the header with which an HTTP target refuses a write to what has
// changed since it was read. The zero Condition is none.
type Condition struct{ Header, Value string }

// A Caller is where in the ledger a request comes from, for a target that answers later and by another way.
type Caller struct {
	Intent string
	events.Ref
	Attempt     int
	StepKey     string
	Awaited     bool // the request that added the step waits for it
	Traceparent string
}

// An Effect is a call that applied: Before, Result and After are filled in.
type Effect struct {
	Request
	Resources []string
	Changes   []Change
	// HalfWay says that it is partly taken back, so a field may be as it was before or after.
	HalfWay bool
}

// A Change is an events.Change with its values at hand. Nil means absent.
type Change struct {
	Resource      string
	Before, After []byte
	Fields        []string
	Rows          int
}

// A Reading is the state around a call.
type Reading struct {
	State     []byte   // a JSON object, which expressions see as before or after
	Digest    string   // of State, less what the catalog ignores
	Resources []string // all that the call will change, if the read adds any
	Halt      string   // why the target should be halted, if it should
	Changes   []Change // after a built-in call whose own outcome is not on record; or what a rehearsal changed
	Touched   string   // after a rehearsal: a keyed digest of which resources those were
}

// A Run is what a write that has yet to commit shows of itself. If the policy does not let it
// commit as it is, it is rolled back, and the Run stands for the step's read.
type Run struct {
	Reading
	PreviewBefore, PreviewAfter []byte
}

// A Verdict is what is known of an attempt.
type Verdict int

// The verdicts. The zero Verdict is Unknown: knowledge has to be earned.
const (
	Unknown Verdict = iota
	Applied
	Failed  // not applied, and trying again will not help
	Later   // not applied, and worth trying again: never sent, or rate-limited
	Pending // accepted, and not yet done
	Absent  // a look-up found no trace of it
	Handed  // a process has it, and will report to the writer
)

// Codes of failures that the rules treat apart.
const (
	CodeNoProcess    = "no_process"   // no try was used up
	CodeThrew        = "threw"        // a function ended with an error, as it would again
	CodeUnauthorized = "unauthorized" // the target does not take its credential
	CodeCondition    = "condition"    // the target refused an attempt that had a Condition
)

// An Outcome is a target's answer to a call or a look-up.
type Outcome struct {
	Verdict Verdict
	Result  []byte          // Applied, Pending
	Error   *events.Failure // Unknown, Failed, Later: in the target's own words

	// A built-in capability knows what it did, so it needs no read after the call.
	After   []byte
	Changes []Change
	Found   *Run // when it is staged; and Later, if the ledger then said no

	Conflicts  []events.Conflict // Failed: a restore met a later change
	Resources  []string          // Applied: those that only the result names, which the executor fills in; Later: those to wait for
	Tag        Condition         // Applied: it holds until someone writes there again
	RetryAfter time.Duration
	AgeMax     time.Duration // how long before it was asked a look-up's answer may have been made, by way of a cache
	Exact      bool          // a look-up went by the key, and no earlier attempt can land after its answer
	Final      bool          // a look-up cannot tell, and never will
	Unchanged  bool          // Applied: it found its work done
	Ended      bool          // Unknown: the attempt is over, though what it sent may still land
	Replayed   bool          // the target repeats its answer to an earlier attempt
	Halt       string        // why the target should be halted, if it should
}

// A Store is the record store as one intent sees it: every commit, and its own
// writes. The intent's locks keep what it reads from changing.
type Store interface {
	// Get returns a resource's value, or nil.
	Get(resource string) ([]byte, error)
	// Scan visits the resources below parent, in order.
	Scan(ctx context.Context, parent string, visit func(resource string, value []byte) error) error
}
