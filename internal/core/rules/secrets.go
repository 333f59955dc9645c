package rules

import (
	"bytes"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// A Sealer is a Vault that can hold secrets.
type Sealer interface {
	Vault
	// OpenUnerased is Open, with a mark in place of each secret that was erased.
	OpenUnerased(p events.Payload) ([]byte, error)
	// Redact puts marks in place of the secrets in a dry run's events, which s has applied.
	Redact(s *State, intent string, bodies []events.Body) error

	// DropNames empties the key, and whatever names something in the steps, where that repeats one of their
	// secrets or their session's. in is the intent that they are added to, or nil. It returns the first such place.
	DropNames(s *State, session string, in *Intent, key *string, steps []events.Step) (Exposure, error)
	// Withheld is OpenUnerased with a mark in place of each secret. Unlike Public, it shows what may be a copy only by chance.
	Withheld(p events.Payload) ([]byte, error)

	// Attribute returns the events that say whom the values of a coming event show its steps to be about.
	Attribute(s *State, intent string, body events.Body) ([]events.Body, error)
	// Gone reports whether a value went with an erased subject.
	Gone(p events.Payload) bool

	// Transient is Digest under a key that ends with the process, for what is never made again to be compared.
	Transient(data []byte) string
	// Tie returns a digest of a digest that takes the keys of some sessions to make.
	Tie(digest string, sessions ...string) (string, error)
	// Matches reports whether a stored digest, which may be tied, was made from digest. It fails if its keys are gone.
	Matches(stored, digest string) (bool, error)
}

func gone(v Vault, p events.Payload) bool {
	if p.Seal == nil {
		return false
	}
	sealer, ok := v.(Sealer)
	return ok && sealer.Gone(p)
}

func (s *State) transient(data []byte) string {
	if sealer, ok := s.vault.(Sealer); ok {
		return sealer.Transient(data)
	}
	return s.vault.Digest(data)
}

func (s *State) matches(stored, digest string) (bool, error) {
	if sealer, ok := s.vault.(Sealer); ok {
		return sealer.Matches(stored, digest)
	}
	return stored == digest, nil
}

// changedSince reports whether a step's prior state is another than its approver was shown.
func (s *State) changedSince(approved *Approved, digest string) bool {
	if approved == nil || approved.Digest == "" {
		return false
	}
	same, _ := s.matches(approved.Digest, digest) // what cannot be compared is asked about again
	return !same
}

// params returns a session's params. Once they are erased it has no live intent, and gets only refusals.
func (s *State) params(p events.Payload) []byte {
	sealer, ok := s.vault.(Sealer)
	if p.Seal == nil || !ok {
		return s.open(p)
	}
	value, err := sealer.OpenUnerased(p)
	s.fail(err)
	return value
}

// despiteErasure opens a call that needs nothing of what was erased: its session's params, or if it wrote
// to records, secrets in fields that its undo will not put back. Any other call gives ErrErased.
func (w CallRecord) despiteErasure(v Vault) (target.Effect, error) {
	if gone(v, w.Params) { // an expression that needs one of them fails
		w.Params = events.Payload{}
		e, err := w.Effect(v)
		e.Session.ParamsErased = true
		return e, err
	}
	sealer, ok := v.(Sealer)
	if len(w.Changes) > 1 && isLocal(w.Capability) { // a change of a model is taken back in the records that are left
		w.Changes = slices.DeleteFunc(slices.Clone(w.Changes), func(c events.Change) bool { return gone(v, c.Before) || gone(v, c.After) })
	}
	if _, err := v.Open(w.Args); err != nil || !ok || !isLocal(w.Capability) {
		return target.Effect{}, ErrErased
	}
	e, err := w.effect(sealer.OpenUnerased)
	for _, c := range e.Changes {
		if len(c.Fields) == 0 && isErased(c.Before, "") || slices.ContainsFunc(c.Fields, func(f string) bool { return isErased(c.Before, f) }) {
			return target.Effect{}, ErrErased
		}
	}
	return e, err
}

// isErased reports whether anything at a JSON Pointer, or a value around it, was erased.
func isErased(doc []byte, pointer string) bool {
	if value, ok := userjson.Get(doc, pointer); ok {
		return bytes.Contains(value, []byte(erasedMark))
	}
	for above := range resource.Ancestors(pointer) {
		// The name itself may be what was erased.
		value, _ := userjson.Get(doc, above)
		members, _ := userjson.Members(value)
		if string(value) == `"`+erasedMark+`"` || slices.ContainsFunc(members, func(m userjson.Member) bool { return strings.HasPrefix(m.Name, erasedMark) }) {
			return true
		}
	}
	return false
}

// Erase closes a session and records that its key is to be destroyed. It waits
// for the session's live intents, and for those of other sessions that have come
// by one of its secrets, through a record.
//
// Invariant: no live intent ever holds an erased value. It could not go on, and
// a copy that it had yet to report could no longer be recognised and sealed.
type Erase struct {
	By      Principal
	Session string
}

func (c Erase) decide(m *Machine, now events.Time) decision {
	session := m.Session(c.Session)
	if session == nil {
		return rejected(c.By, "erase", noSession(c.Session))
	}
	if session.Erased != 0 {
		return decision{}
	}
	why := m.needsKeys("this session's", func(key string) bool { return key == c.Session }, func(in *Intent) bool { return in.Session == c.Session })
	if why != nil {
		return rejected(c.By, "erase", why)
	}
	closing := CloseSession(c).decide(m, now).bodies
	return decision{actor: c.By.Actor(), bodies: append([]events.Body{&events.SessionErased{Session: c.Session}}, closing...)}
}

// needsKeys says which live intent keeps some keys from being destroyed, or returns nil.
func (m *Machine) needsKeys(whose string, goes func(key string) bool, uses func(*Intent) bool) *events.Failure {
	// An undo may need any values, and only its plan says which.
	if live := m.scheduler.where(func(in *Intent) bool { return uses(in) || in.Undo != nil }); len(live) > 0 {
		return failure(CodeWrongState, "intent %s is %s and may need %s values; erase when it has ended", live[0].ID, live[0].State(), whose)
	}
	if live := m.scheduler.where(func(in *Intent) bool { return in.holdsLocks() && m.mayHold(in, goes) }); len(live) > 0 {
		return failure(CodeWrongState, "intent %s is %s and works on records that may hold %s values; erase when it has ended", live[0].ID, live[0].State(), whose)
	}
	return nil
}

// mayHold reports whether an intent has stored a value under one of some keys, or may be reading one.
func (s *State) mayHold(in *Intent, goes func(key string) bool) bool {
	holds := func(payloads ...events.Payload) bool {
		return slices.ContainsFunc(payloads, func(p events.Payload) bool {
			return p.Seal != nil && slices.ContainsFunc(p.Seal.Sessions, goes)
		})
	}
	for _, name := range slices.Concat(in.Locks, in.Shared) {
		// Less than a record's name covers a whole collection.
		if resource.Covers(catalog.Records, name) && (len(resource.Split(name)) < 3 || holds(s.Record(name, in.ID))) {
			return true
		}
	}
	for n := 1; n <= in.Steps; n++ {
		st := s.Step(in, n)
		for _, a := range append([]CallState{st.Forward}, st.Inverses...) {
			if b := a.Staged; b != nil {
				a.Result, a.After, a.Changes = b.Result, b.After, b.Changes
			}
			if holds(a.Args, a.Before, a.Result, a.After) ||
				slices.ContainsFunc(a.Changes, func(c events.Change) bool { return holds(c.Before, c.After) }) {
				return true
			}
		}
	}
	return false
}
