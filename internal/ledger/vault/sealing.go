package vault

import (
	"cmp"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/rules"
)

// A sealing hides the secrets in one new event. It first gathers the event's
// values and texts, since a value that is marked in one may be repeated in another.
type sealing struct {
	vault *Vault
	known *known
	state *rules.State
	event *events.Event
	dry   bool // the event will not be stored
	err   error

	slots    []*slot
	texts    []message
	fresh    secrets // those that the event itself marks
	compared int
}

// A slot is one payload of the event.
type slot struct {
	payload  *events.Payload
	name     string // what the value is called where it came from
	marks    []path
	literals []string // secrets inside its texts
	loose    bool     // it does not fit its schema
	source   *source
	sets     []*secrets
	digests  []path // marks that hold only if the call has a secret at all
	shared   bool   // its secrets join those of the intent
	private  []path
	keep     keeping // of its private values
	subject  owner   // if set, all of it is private, and goes with that key too

	whole      map[int]*secret
	redactions []redaction
}

// A keeping is how much of a private value is stored.
type keeping int

const (
	keepSealed keeping = iota
	keepDigest         // and the value in memory, for the agent
	keepNothing
)

type message struct {
	text    *string
	marks   []path
	sets    []*secrets
	private *secrets // nil if there are none
	owner   owner    // of those
	sealed  bool     // it may say more of those values than is struck, so it goes with their owner
}

func (w *sealing) fail(err error) { w.err = cmp.Or(w.err, err) }

// add takes a payload, unless it is stored already.
func (w *sealing) add(s slot) {
	if p := s.payload; p.Seal == nil && len(rootOf(p.JSON, "").value) > 0 {
		w.slots = append(w.slots, &s)
	}
}

func (w *sealing) finder(sets []*secrets) finder {
	return finder{slices.Concat(sets, []*secrets{&w.fresh}), &w.compared}
}

// mark notes the values that marks name. One that is known keeps its owner.
func (w *sealing) mark(s *slot, marks []path) {
	marked(rootOf(s.payload.JSON, s.name), marks, s.loose, func(n node) {
		c := &secret{name: n.name, value: n.value, owner: s.source.owner}
		if known := (finder{sets: s.sets}).under(n.name).equal(n.value); known != nil {
			c.owner = known.owner
		}
		if s.whole == nil {
			s.whole = map[int]*secret{}
		}
		s.whole[n.at] = c
		w.fresh.add(c)
	})
}

func (w *sealing) search() (found bool) {
	for _, s := range w.slots {
		if f := w.finder(s.sets); !f.empty() {
			s.redactions = f.redactions(rootOf(s.payload.JSON, s.name), s.whole, nil)
			found = found || len(s.redactions) > 0
		}
	}
	return found
}

func (w *sealing) finish() error {
	for _, s := range w.slots {
		w.mark(s, s.marks)
		for _, text := range s.literals {
			w.fresh.add(&secret{name: literalName, value: userjson.String(text), owner: s.source.owner})
		}
	}
	found, again := w.search(), false
	for _, s := range w.slots {
		if s.digests != nil && (found || slices.ContainsFunc(s.source.steps, holdsSecret)) {
			w.mark(s, s.digests)
			again = true
		}
	}
	if again {
		w.search()
	}
	for _, t := range w.texts {
		w.strike(t)
	}
	for _, s := range w.slots {
		if w.err == nil {
			w.store(s)
		}
	}
	return cmp.Or(w.err, w.state.Err())
}

func (w *sealing) strike(t message) {
	struck := w.finder(t.sets).strike(strikeMembers(*t.text, t.marks), markSecret)
	if shown := struck; t.private != nil && !w.dry {
		if struck = (finder{[]*secrets{t.private}, &w.compared}).strike(shown, markSealed); struck != shown {
			w.vault.unstored.put(unstoredKey{w.event.Intent, struck}, []byte(shown), t.owner)
		}
	}
	if struck != *t.text { // it may be shared with a reader, so it is written only if it has to be
		*t.text = struck
	}
	if t.sealed && struck != "" && t.owner != ledgerOwner && !w.dry {
		if w.known.remarks == nil {
			w.known.remarks = map[string]owner{}
		}
		w.known.remarks[struck] = w.known.remarks[struck].with(t.owner)
	}
}

// store gives a slot's payload its stored form. One that holds a secret is always
// sealed, since later copies are found by what its seal lists.
func (w *sealing) store(s *slot) {
	p, secret := s.payload, len(s.redactions) > 0
	if w.dry {
		if secret {
			p.JSON, w.err = redacted(p.JSON, s.redactions)
		}
		return
	}
	if s.keep == keepDigest && !secret && w.vault.unstore(w.event.Intent, p, s.source.owner.with(s.subject)) {
		return
	}
	redactions := s.withPrivate()
	if len(redactions) > 0 && s.keep == keepNothing && !secret {
		p.JSON, w.err = redacted(p.JSON, redactions)
		redactions = nil
	}
	if w.err == nil && (len(redactions) > 0 || s.subject != "" && string(p.JSON) != "null") {
		w.fail(w.vault.seal(p, redactions, s.subject))
	}
	if in := s.source.intent; in != nil && s.shared && secret {
		w.known.bytes -= in.bytes
		w.learn(&in.secrets, *p)
		w.known.bytes += in.bytes
	}
}

// Redact implements rules.Sealer. It makes no key and no blob.
func (v *Vault) Redact(s *rules.State, intent string, bodies []events.Body) error {
	w := &sealing{vault: v, known: &known{}, state: s, dry: true}
	if !v.keys.used.Load() && len(w.known.marks(s, s.Tenant().Catalog).byOp) == 0 {
		return nil
	}
	for _, body := range bodies {
		w.event = &events.Event{Intent: intent, Body: body}
		w.gather(s.Intent(intent))
	}
	return w.finish()
}

// redacted puts marks in the redactions, and keeps nothing of what was there.
func redacted(doc []byte, redactions []redaction) ([]byte, error) {
	edits := make([]edit, len(redactions))
	for i, h := range redactions {
		edits[i] = edit{h.start, h.end, []byte(h.left + h.mark() + h.right)}
	}
	return splice(doc, edits)
}
