// Package catalog holds the targets, their capabilities, and who may use them.
// A Catalog is immutable, and all its methods are pure. Package config makes one from amends.yaml.
package catalog

import (
	"cmp"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/shopspring/decimal"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/catalog/spec"
)

// A Connection is how to reach a target. It may hold credentials, so it never
// enters the ledger, and an old catalog is served by today's connections.
type Connection struct {
	Type    string
	Root    string            // files: absolute
	URL     string            // http, postgres, mcp
	Headers map[string]string // http, mcp
	Prefix  string            // nats
	Tables  []string          // postgres: those that the built-in capabilities may use
	Ignore  []string          // postgres: the columns and tables that an undo leaves
	Secret  []string          // postgres: the secret columns
	Command []string          // mcp
	Dir     string            // mcp: where Command runs; absolute
	Env     map[string]string // mcp: beyond the minimal environment
	Secrets []string          // what must be redacted from errors and replies: values from env, header values, passwords

	Repinned map[string]string // mcp: for an earlier pin, the one that has taken its place
}

// A Catalog is one version of a tenant's capabilities and policy.
type Catalog struct {
	Version      string // a short digest of Stored
	Stored       []byte // canonical JSON without credentials; Restore reads it
	Targets      map[string]*Target
	Capabilities map[string]*Capability // by op, built-in ones included
	Agents       map[string]Agent
	Requesters   map[string]Requester // nil restricts nothing
	People       People
	Rules        []Rule
	Budgets      []Budget
	Tripwires    []Tripwire
	Limits       Limits
	Collections  map[string]string // where each has its records' subject
	HasSubjects  bool              // anything in it names one

	reads []PolicyRead
}

// The types of target.
const (
	Records  = spec.Records // also the name of the one target of this type
	Files    = "files"
	HTTP     = "http"
	NATS     = "nats"
	Postgres = "postgres"
	MCP      = "mcp"
	Process  = "process"
)

// A Target is a system that gets written to.
type Target struct {
	Name, Type  string
	Address     string     // a digest of where it is, without credentials
	Concurrency int        // calls at once
	HaltWhen    *expr.Expr // over reply
	Backoff     Backoff
	Private     bool // what its steps hold is stored erasably, and what they only read is not stored

	Subject []string // postgres: the columns that say whom a row is about, as TABLE.COLUMN

	Secret     []string // postgres: columns, as TABLE.COLUMN
	AskOver    int      // postgres: the most rows that a step changes without asking
	SharesWith string   // a target that reaches the same things, under whose name each resource is named too
}

// Backoff bounds the retries of a read, a call or a look-up.
type Backoff struct {
	Tries      int           // default 8
	First, Max time.Duration // default 200ms and 30s; doubling between them
}

// Retry is a capability's rule for an unknown outcome.
type Retry string

// The retry rules.
const (
	RetrySafe   Retry = "safe"
	RetryLookup Retry = "lookup"
	RetryManual Retry = "manual"
)

// A Capability is a typed operation on a target.
type Capability struct {
	Op          string // TARGET.NAME
	Name        string
	Target      *Target
	Description string
	Class       events.Class
	CannotUndo  string
	NoPivot     bool   // where it is irreversible, it is still no point of no return
	Unforceable bool   // its inverse cannot overwrite a later change
	Input       []byte // its JSON Schema
	Digest      string // of its definition, its inverses' and its target's
	BuiltIn     bool   // its target type implements it; it has no Call
	Captured    bool   // a declared statement that is undone by the rows that it changed
	InverseOnly bool   // a built-in "restore", which no grant can hold

	Timeout     time.Duration // default 30s
	Settle      time.Duration // default 10s
	Delay       time.Duration
	Retry       Retry
	KeyLifetime time.Duration // how long the target remembers a key; default 24h
	PendingFor  time.Duration // how long a pending reply is polled; default 10m
	Secret      []string      // JSON Pointers from /args, /result, /before or /after; "*" is any one segment

	Subject  *expr.Expr // whom a step is about
	Erasable bool       // its steps may hold values that can be erased

	Reads   []Read
	Call    *Call
	Applied *expr.Expr // the replies that mean "applied", in place of the default ones
	Failed  *expr.Expr // more replies that mean "not applied"
	Pending *expr.Expr // more replies that mean "accepted, not yet done"
	Result  *expr.Expr
	Ensure  *expr.Expr
	Lookup  *Lookup
	Preview *Preview

	function  *spec.Function // set if a process declared it
	schema    *jsonschema.Schema
	plain     *plainSchema
	secret    []place  // Secret, split
	naming    []string // built in: the arguments that its resources are made from
	resources []resourceName
	when      []*expr.Expr // a step can be taken back only if all are true
	restores  *expr.Expr   // where it is false, a reversible step is only compensable
	inverse   []inverseCall
	confirmed []string    // if not nil, a step with any other argument is irreversible
	guess     *Capability // what it would be if its inverse were confirmed
}

// A Preview is what a person is shown of a call's change, in place of its whole prior state. Either may be nil.
type Preview struct{ Before, After *expr.Expr }

// A Read fetches one named part of the state around a call.
type Read struct {
	Name   string
	Call   *Call
	When   *expr.Expr // where it is false the read is null, and nothing is sent
	Each   *expr.Expr // if set, a request is sent for each item, and the value is the list of their values
	Paths  string     // if set, the value maps paths to what is there, and each is the resource TARGET/Paths/PATH
	Once   bool       // it only says where to look: it runs before the call, and is never compared
	Found  *expr.Expr // over reply: more replies that have a value
	Absent *expr.Expr // over reply; nil means "the status is 404". An absent read is null
	Value  *expr.Expr // over reply; nil means its body
	Ignore []string   // JSON Pointers left out of comparisons; "*" is any one segment
}

// A Lookup asks a target whether a call took effect. In its scope, result is
// the body of a pending reply, if there was one.
type Lookup struct {
	Call                    *Call
	Applied, Absent, Failed *expr.Expr
	Result                  *expr.Expr
	ByKey                   bool // it mentions step.key, or the pending reply
}

// A Call is a request to a target, with its expressions still to be filled in.
type Call struct {
	Method            string         // http
	Path              *expr.Template // http: a string, with the query if any
	Query             *expr.Template // http: an object, added to the path's query
	Headers           map[string]*expr.Template
	Body              *expr.Template // http: sent as JSON; nats: the message; mcp: the arguments; postgres: the parameters
	Form              *expr.Template // http: an object, sent form-encoded
	IdempotencyHeader string         // http
	QuoteKey          bool           // http: send the key in double quotes
	Subject           *expr.Template // nats: a string, below the prefix
	Tool              string         // mcp; postgres: the statement
	Pin               string         // mcp: the hash that the tool's definition must have, if any
}

// An Agent is a manifest.
type Agent struct {
	Version string
	May     Patterns
	Undo    bool
	Secret  []string   // JSON Pointers from /params
	Subject *expr.Expr // whom its sessions are about
}

// A Requester is a set of entitlements.
type Requester struct {
	May Patterns
}

// Patterns are ops, in which * stands for any text.
type Patterns []string

// A Rule has one of Deny, Ask and Waive.
type Rule struct {
	Name             string
	Ops              Patterns
	Deny, Ask, Waive *expr.Expr
	Expires          time.Duration // of an approval that it asks for; 0 means Limits.ApprovalExpiry
	Message          string        // tells the agent what would be allowed
	Approvers        []string      // people and groups, sorted; with none, any approver will do
	Quorum           int           // how many of them
}

// ExpiresIn returns how long an approval that the rule asks for lasts, in its catalog.
func (r Rule) ExpiresIn(c *Catalog) time.Duration { return cmp.Or(r.Expires, c.Limits.ApprovalExpiry) }

// A Budget caps a sum, or with no Amount a count, over its ops.
type Budget struct {
	Name    string
	Ops     Patterns
	Amount  *expr.Expr
	Limit   decimal.Decimal
	LimitOf *expr.Expr    // if set, it gives the Limit for each step
	Key     *expr.Expr    // if set, each of its values has a sum of its own
	Per     string        // session, agent, requester or tenant
	Window  time.Duration // 0 means for ever
}

// A Tripwire halts a session, agent, target or tenant after a run of bad outcomes.
type Tripwire struct {
	Name   string
	On     string // refusals, failures or postconditions
	Count  int
	Window time.Duration // 0 means an unbroken run, however slow
	Per    string        // session, agent, target or tenant
}

// Limits are a tenant's adjustable bounds, with defaults filled in.
type Limits struct {
	LockWait        time.Duration // default 60s
	ApprovalExpiry  time.Duration // default 72h
	LiveIntents     int           // running or queued for locks; default 10,000
	WaitingIntents  int           // awaiting approval; default 100,000
	EventsRetention time.Duration // of the EVENTS stream; 0 keeps all
}
