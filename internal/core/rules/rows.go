package rules

import (
	"strconv"
	"strings"

	"example.com/amends/events"
)

// Rows is where a State keeps what it knows: Pebble beneath an overlay, or in
// a simulation a map. A failure to read is kept for Err, and reads as "absent".
type Rows interface {
	// Get returns the row at key, or nil. It decodes stored bytes into blank().
	Get(key string, blank func() any) any
	// Put keeps a pointer to a row, which may be changed and Put again. Nil deletes.
	Put(key string, row any)
	// Keys lists the keys that start with prefix, sorted.
	Keys(prefix string) []string
	Err() error
}

func get[T any](rows Rows, key string) *T {
	row, _ := rows.Get(key, func() any { return new(T) }).(*T)
	return row
}

// The first bytes of each kind of row's key. The projector's own start with a capital.
const (
	tenantKey       = "t"
	catalogPrefix   = "c/"
	haltPrefix      = "h/"
	principalPrefix = "p/"
	personPrefix    = "e/"
	tokenPrefix     = "k/"
	stepPrefix      = "j/"
	stepUsePrefix   = "q/"
	keyUsePrefix    = "y/"
	budgetPrefix    = "b/"
	runPrefix       = "w/"
	requesterPrefix = "n/"
	aboutPrefix     = "m/"
	dependentPrefix = "d/"
	erasurePrefix   = "x/"

	IntentPrefix      = "i/" // then its id
	livePrefix        = "l/" // then an intent's id
	UndismissedPrefix = "a/" // then an ended intent's first position
	SessionPrefix     = "s/" // then a session's id
	RecordPrefix      = "r/" // then a resource
	SavepointPrefix   = "v/" // then its owner and name
)

func stepKey(intent string, step int) string {
	var digits [20]byte
	return stepPrefix + intent + "/" + string(strconv.AppendInt(digits[:0], int64(100_000_000+step), 10)[1:])
}

// An Owner is an agent acting for a requester: the unit that shares idempotency
// keys and savepoints. The zero Owner stands for the operators.
type Owner struct {
	Agent     string `json:"agent,omitempty"`
	Requester string `json:"requester,omitempty"`
}

func (o Owner) key(prefix, name string) string {
	return prefix + o.Agent + "\x00" + o.Requester + "\x00" + events.IndexOf(name)
}

// Tenant is the row of what holds for the whole ledger.
type Tenant struct {
	Ledger  string  `json:"ledger"`
	Name    string  `json:"name"`
	Epoch   uint64  `json:"epoch"`
	Catalog string  `json:"catalog"` // the version in force
	Fences  []Fence `json:"fences,omitempty"`
	Shared  bool    `json:"shared,omitempty"` // an earlier epoch's writer may still be alive

	ResumedAt   events.Time `json:"resumed_at,omitempty"`  // when a halt was last lifted
	Undismissed int         `json:"undismissed,omitempty"` // ended intents that a person has yet to see
}

// A Fence keeps steps off resources on which an unanswered attempt may still land.
type Fence struct {
	Resources []string    `json:"resources"`
	Until     events.Time `json:"until"`
}

// A Principal is who a token stands for. An agent's Name is its session's id.
type Principal struct {
	Role      string `json:"role"`
	Name      string `json:"name"`
	TokenHash string `json:"token_hash,omitempty"`

	// Of any token but an agent's.
	Position  uint64      `json:"position,omitempty"` // of the event that made it
	Since     events.Time `json:"since,omitempty"`
	By        string      `json:"by,omitempty"` // the actor who made it, unless it is a sign-in's
	Delegated bool        `json:"delegated,omitempty"`

	// Of a sign-in through the provider.
	Expires  events.Time `json:"expires,omitempty"`
	Settings string      `json:"settings,omitempty"`
}

// The roles of a principal.
const (
	RoleOperator   = "operator"
	RoleApprover   = "approver"
	RoleAuditor    = "auditor"
	RoleHost       = "host"
	RoleSubscriber = "subscriber"
	RoleService    = "service"
	RoleAgent      = "agent"
)

// Actor is how events name p.
func (p Principal) Actor() string { return p.Role + ":" + p.Name }

// ActorInWords spells an event's actor for a sentence.
func ActorInWords(actor string) string {
	switch role, name, named := strings.Cut(actor, ":"); {
	case !named:
		return actor
	case role == RoleAgent:
		return "the agent of session " + name
	case role == name:
		return "the " + role
	default:
		return name + " (" + role + ")"
	}
}

// self is the actor of the ledger's own decisions.
const self = "amends"

// A Session is one run of an agent.
type Session struct {
	Opened   events.SessionOpened `json:"opened"`
	Host     string               `json:"host"` // the actor who opened it
	OpenedAt events.Time          `json:"opened_at"`
	Closed   events.Time          `json:"closed,omitempty"`
	Erased   events.Time          `json:"erased,omitempty"`
}

// Owner returns the session's agent and requester.
func (s *Session) Owner() Owner { return Owner{s.Opened.Agent, s.Opened.Requester} }

// A Halt is a stop that only an operator lifts.
type Halt struct {
	Scope  events.Scope `json:"scope"`
	Reason string       `json:"reason,omitempty"`
	By     string       `json:"by"`
	Since  events.Time  `json:"since"`

	Position uint64   `json:"position"`        // of the latest event that placed it
	Again    []string `json:"again,omitempty"` // in words, the events after the first
}

func haltKey(s events.Scope) string {
	return haltPrefix + s.Agent + "\x00" + s.Session + "\x00" + s.Target
}

// A Savepoint names a position in the ledger.
type Savepoint struct {
	Owner
	Name     string      `json:"name"`
	Position uint64      `json:"position"`
	Time     events.Time `json:"time"`
	By       string      `json:"by"`
}

// A keyUse ties an idempotency key to its intent, for ever.
type keyUse struct {
	Intent      string `json:"intent"`
	Fingerprint string `json:"fingerprint"`
}

// A liveMark lists an intent that has not ended, so that start-up reads only those.
type liveMark struct{}
