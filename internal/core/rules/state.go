// Package rules is the pure core of the ledger. A State is what the events
// add up to; a Machine decides which events come next. Neither has a clock, a
// network or randomness, so the writer, the projector and the simulator all
// run the same code.
package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
)

// StepsMax is the most steps that one submitted intent may have.
const StepsMax = 1000

// Bounds of what a State keeps decoded.
const (
	cachedStepsMax    = 2 * StepsMax // of one intent
	cachedSessionsMax = 4096
	cachedCatalogsMax = 32
)

// ErrErased means that a value was sealed with a key that has been destroyed.
var ErrErased = errors.New("the value was erased")

// A Vault holds what the ledger only points to. For one Payload it always gives
// the same answer, until the payload is erased.
type Vault interface {
	// Open returns a payload's whole value, or nil for the zero Payload.
	Open(p events.Payload) ([]byte, error)
	// Public returns it less its secrets.
	Public(p events.Payload) ([]byte, error)
	// Digest is a keyed hash, so that a short secret cannot be guessed from it.
	Digest(data []byte) string
}

// Catalogs caches compiled catalogs by version. States may share one.
type Catalogs struct {
	mu       sync.Mutex
	compiled map[string]*catalog.Catalog
}

// Add spares c from being compiled again.
func (cs *Catalogs) Add(c *catalog.Catalog) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.compiled == nil || len(cs.compiled) >= cachedCatalogsMax {
		cs.compiled = map[string]*catalog.Catalog{}
	}
	cs.compiled[c.Version] = c
}

func (cs *Catalogs) find(version string) *catalog.Catalog {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.compiled[version]
}

// A State is the ledger as of one position. It is not safe for concurrent use,
// and what it returns is its own: copy before you keep, and change nothing.
type State struct {
	rows     Rows
	vault    Vault
	catalogs *Catalogs
	err      error

	tenant   *Tenant
	halts    map[events.Scope]*Halt // nil until first needed
	live     map[string]*Intent     // those read so far; all, after Live
	sessions map[string]*Session
	tokens   map[string]*Principal // by hash
}

// NewState reads from rows as it needs to.
func NewState(rows Rows, vault Vault, catalogs *Catalogs) *State {
	return &State{rows: rows, vault: vault, catalogs: catalogs, live: map[string]*Intent{}, sessions: map[string]*Session{}, tokens: map[string]*Principal{}}
}

// Err returns the first failure to read rows or payloads. After one, no answer
// of the State can be trusted.
func (s *State) Err() error { return cmp.Or(s.rows.Err(), s.err) }

func (s *State) fail(err error) { s.err = cmp.Or(s.err, err) }

// Tenant returns the ledger's own row.
func (s *State) Tenant() *Tenant {
	if s.tenant == nil {
		s.tenant = cmp.Or(get[Tenant](s.rows, tenantKey), &Tenant{})
	}
	return s.tenant
}

// Catalog returns a version that the ledger holds. If it cannot, it sets Err
// and returns an empty catalog.
func (s *State) Catalog(version string) *catalog.Catalog {
	if c := s.catalogs.find(version); c != nil {
		return c
	}
	c, err := s.restoreCatalog(version)
	if err != nil {
		s.fail(fmt.Errorf("open catalog %s: %w", version, err))
		return &catalog.Catalog{}
	}
	s.catalogs.Add(c)
	return c
}

func (s *State) restoreCatalog(version string) (*catalog.Catalog, error) {
	row := get[events.CatalogLoaded](s.rows, catalogPrefix+version)
	if row == nil {
		return nil, errors.New("the ledger does not hold it")
	}
	stored, err := s.vault.Open(row.Catalog)
	if err != nil {
		return nil, err
	}
	return catalog.Restore(stored)
}

// Current returns the catalog in force.
func (s *State) Current() *catalog.Catalog { return s.Catalog(s.Tenant().Catalog) }

// open is Vault.Open for a value that cannot have been erased: that of a live
// intent, since Erase waits for every intent that may hold one.
func (s *State) open(p events.Payload) []byte {
	value, err := s.vault.Open(p)
	if err != nil {
		s.fail(fmt.Errorf("open a payload: %w", err))
	}
	return value
}

// Intent returns an intent, or nil.
func (s *State) Intent(id string) *Intent {
	if in := s.live[id]; in != nil {
		return in
	}
	in := get[Intent](s.rows, IntentPrefix+id)
	if in != nil && !in.Final() {
		s.live[id] = in
	}
	return in
}

// Live returns the intents that have not ended, oldest first.
func (s *State) Live() []*Intent {
	var all []*Intent
	for _, key := range s.rows.Keys(livePrefix) {
		if in := s.Intent(strings.TrimPrefix(key, livePrefix)); in != nil {
			all = append(all, in)
		}
	}
	slices.SortFunc(all, byAge)
	return all
}

func byAge(a, b *Intent) int { return cmp.Compare(a.Position, b.Position) }

// Step returns step n of an intent, counted from 1.
func (s *State) Step(in *Intent, n int) *Step {
	if st := in.steps[n]; st != nil {
		return st
	}
	st := get[Step](s.rows, stepKey(in.ID, n))
	if st == nil {
		s.fail(fmt.Errorf("the views lack step %d of intent %s", n, in.ID))
		return &Step{}
	}
	if len(in.UndoneBy) > 0 {
		st.UndoneBy = get[events.StepID](s.rows, claimKey(in.ID, n))
	}
	if !in.AtRest() {
		in.cache(n, st)
	}
	return st
}

func (in *Intent) cache(n int, st *Step) {
	if in.steps == nil || len(in.steps) >= cachedStepsMax {
		in.steps = make(map[int]*Step, min(in.Steps, 8))
	}
	in.steps[n] = st
}

// Find returns a step that the ledger refers to, and its intent.
func (s *State) Find(id events.StepID) (*Intent, *Step) {
	in := s.Intent(id.Intent)
	if in == nil {
		s.fail(fmt.Errorf("the views lack intent %s", id.Intent))
		return &Intent{}, &Step{}
	}
	return in, s.Step(in, id.Step)
}

// Session returns a session, or nil.
func (s *State) Session(id string) *Session { return cached(s.rows, s.sessions, SessionPrefix, id) }

// cached reads a row that most requests need. Apply changes such a row in place, or removes it from the cache.
func cached[T any](rows Rows, cache map[string]*T, prefix, id string) *T {
	if row := cache[id]; row != nil || id == "" {
		return row
	}
	row := get[T](rows, prefix+id)
	if row != nil {
		if len(cache) >= cachedSessionsMax {
			clear(cache)
		}
		cache[id] = row
	}
	return row
}

func (s *State) dropToken(hash string) {
	delete(s.tokens, hash)
	s.rows.Put(tokenPrefix+hash, nil)
}

// Authenticate returns who holds the token with this hash, unless it is
// unknown, revoked or expired.
func (s *State) Authenticate(tokenHash string, now events.Time) (Principal, bool) {
	p := cached(s.rows, s.tokens, tokenPrefix, tokenHash)
	if p == nil || p.Role == RoleAgent && s.lapsed(p.Name, now) != nil || p.Expires != 0 && now >= p.Expires {
		return Principal{}, false
	}
	return *p, true
}

// Principal returns the holder of a named token, or nil.
func (s *State) Principal(name string) *Principal {
	return get[Principal](s.rows, principalPrefix+name)
}

// Savepoint returns one of an owner's savepoints, or nil.
func (s *State) Savepoint(o Owner, name string) *Savepoint {
	return get[Savepoint](s.rows, o.key(SavepointPrefix, name))
}

// lapsed says why a session has no authority any more, or returns nil.
func (s *State) lapsed(id string, now events.Time) *events.Failure {
	switch session := s.Session(id); {
	case session == nil || session.Closed != 0:
		return refusal(CodeAuthority, "session", "the session was closed; a host can open a new one")
	case now >= session.Opened.Expires:
		return refusal(CodeAuthority, "session", "the session expired at %s; a host can open a new one", session.Opened.Expires)
	}
	return nil
}

// Authority returns what an existing session may do under today's catalog.
func (s *State) Authority(sessionID string) authority.Authority {
	opened := cmp.Or(s.Session(sessionID), &Session{}).Opened
	return authority.Authority{
		SessionID: sessionID,
		Session:   expr.Session{Agent: opened.Agent, Requester: opened.Requester, Params: s.params(opened.Params)},
		Grant:     opened.Grant,
		Opened:    s.Catalog(opened.Catalog),
		Current:   s.Current(),
		Digest:    s.vault.Digest,
	}
}

func (s *State) haltsByScope() map[events.Scope]*Halt {
	if s.halts == nil {
		s.halts = map[events.Scope]*Halt{}
		for _, key := range s.rows.Keys(haltPrefix) {
			if h := get[Halt](s.rows, key); h != nil {
				s.halts[h.Scope] = h
			}
		}
	}
	return s.halts
}

// Halts returns the halts in force, oldest first.
func (s *State) Halts() []*Halt {
	return slices.SortedFunc(maps.Values(s.haltsByScope()), func(a, b *Halt) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(haltKey(a.Scope), haltKey(b.Scope)))
	})
}

// Halt returns the halt of exactly this scope, or nil.
func (s *State) Halt(scope events.Scope) *Halt { return s.haltsByScope()[scope] }
