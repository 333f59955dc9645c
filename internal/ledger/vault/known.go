package vault

import (
	"cmp"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// Bounds of what is remembered between events. All of it can be had again from the State.
const (
	knownIntentsMax  = 4096
	knownBytesMax    = 64 << 20
	knownCatalogsMax = 32
)

// known spares each event the opening of all that its intent has stored.
type known struct {
	catalogs map[string]*catalogMarks
	intents  map[string]*knownIntent
	bytes    int
	last     events.StepID // that the latest event was about

	remarks map[string]owner // the sessions that its texts are to be sealed by, from Store until SealText
}

// A knownIntent is the secrets that an intent's targets may repeat. It leaves out
// what its steps only came across in records, which nothing but a bind passes on.
type knownIntent struct {
	secrets
	bound map[int][]path // by step: the places in its result that are bound into secret arguments
	// It only reads, and nothing needs its results again: no bind, no check and no repeat of a key.
	onlyReads bool
	erasable  bool // one of its ops has a mark or is private
}

func (k *known) marks(s *rules.State, version string) *catalogMarks {
	if k.catalogs[version] == nil {
		if k.catalogs == nil || len(k.catalogs) >= knownCatalogsMax {
			k.catalogs = map[string]*catalogMarks{}
		}
		k.catalogs[version] = marksOf(s.Catalog(version))
	}
	return k.catalogs[version]
}

// anyMarks reports whether an event comes under a catalog with marks. An undo's steps run under older ones.
func (k *known) anyMarks(s *rules.State, version string, e *events.Event, in *rules.Intent) bool {
	has := func(version string) bool { return version != "" && k.marks(s, version).any() }
	if added, ok := e.Body.(*events.StepAdded); ok && added.Catalog != "" || in != nil && in.Open.Mixed {
		return true // its steps have several catalogs
	}
	if planned, ok := e.Body.(*events.UndoPlanned); ok {
		return slices.ContainsFunc(planned.Steps, func(step events.UndoStep) bool {
			from, origin := s.Find(step.Undoes)
			return has(cmp.Or(origin.Catalog, from.Catalog))
		})
	}
	// Until an undo begins, an event may be about any of its steps.
	return has(version) || in != nil && in.Undo != nil && (in.At.Step == 0 || in.At.Step <= in.Steps && has(s.Step(in, in.At.Step).Catalog))
}

// seals reports whether an op has values that go with their session.
func (m *catalogMarks) seals(op string) bool {
	_, marked := m.byOp[op]
	return marked || privateMarks(m.of, op).result != nil
}

func (k *known) drop(intent string) {
	if found := k.intents[intent]; found != nil {
		k.bytes -= found.bytes
		delete(k.intents, intent)
	}
}

func (k *known) forget() { k.intents, k.bytes = nil, 0 }

func isRecords(name string) bool { return resource.Covers(catalog.Records, name) }

// isLocal reports whether an op is one of the record store's.
func isLocal(op string) bool { return resource.TargetOf(op) == catalog.Records }

// intent returns what is known of an intent that is not an undo.
func (w *sealing) intent(in *rules.Intent) *knownIntent {
	k := w.known
	if found := k.intents[in.ID]; found != nil {
		return found
	}
	found := &knownIntent{bound: map[int][]path{}, onlyReads: in.Key == "" && !in.Opened()}
	w.learn(&found.secrets, w.params(in.Session))
	for n := 1; n <= in.Steps; n++ {
		st := w.state.Step(in, n)
		all := k.marks(w.state, cmp.Or(st.Catalog, in.Catalog))
		w.learnStep(&found.secrets, st)
		if c := all.of.Capabilities[st.Forward.Op]; st.Class != events.Read || len(st.Bind) > 0 || c == nil || c.Ensure != nil {
			found.onlyReads = false
		}
		found.noteBinds(st.Bind, all.byOp[st.Forward.Op].args)
		found.erasable = found.erasable || all.seals(st.Forward.Op)
	}
	if k.intents == nil || len(k.intents) >= knownIntentsMax || k.bytes > knownBytesMax {
		k.intents, k.bytes = map[string]*knownIntent{}, 0
	}
	k.intents[in.ID], k.bytes = found, k.bytes+found.bytes
	return found
}

func (w *sealing) params(session string) events.Payload {
	if s := w.state.Session(session); s != nil {
		return s.Opened.Params
	}
	return events.Payload{}
}

// inParams returns the secrets in a session's params, if it has any.
func (w *sealing) inParams(session string) []*secrets {
	params := w.params(session)
	if !params.HasSecret() {
		return nil
	}
	set := &secrets{}
	w.learn(set, params)
	return []*secrets{set}
}

func (in *knownIntent) noteBinds(binds []events.Bind, secretArgs []path) {
	for _, b := range binds {
		for _, rest := range below(secretArgs, pathOf(b.To)...) {
			in.bound[b.Step] = append(in.bound[b.Step], slices.Concat(pathOf(b.From), rest))
		}
	}
}

func (w *sealing) learn(set *secrets, payloads ...events.Payload) {
	w.fail(w.vault.learn(set, payloads...))
}

func callsOf(st *rules.Step) []rules.CallState {
	return append([]rules.CallState{st.Forward}, st.Inverses...)
}

func (w *sealing) learnStep(set *secrets, st *rules.Step) {
	for _, a := range callsOf(st) {
		if w.learn(set, a.Args); !isLocal(a.Op) {
			w.learn(set, a.Before, a.Result, a.After)
		}
	}
}

// A source is where the values in part of an event can have come from.
type source struct {
	own     *secrets   // the step's
	wider   []*secrets // its intent's
	steps   []*rules.Step
	changes map[string][]events.Change // those of steps, by resource; nil until needed
	owner   owner                      // of a secret that is new
	subject owner                      // whose key all of it is sealed with besides, if it may be about someone
	catalog *catalogMarks
	intent  *knownIntent // which new secrets are added to; nil in an undo
}

// ofIntent is the source of what concerns no step in particular.
func (w *sealing) ofIntent(in *rules.Intent) *source {
	src := &source{own: &secrets{}, owner: w.ownerOf(in.Session), subject: owner(in.SealedBy), catalog: w.known.marks(w.state, in.Catalog)}
	if in.Undo == nil {
		src.intent = w.intent(in)
		src.wider = []*secrets{&src.intent.secrets}
		if in.Session != "" {
			src.owner = owner(in.Session) // if it is erased, so is what it sends
		}
	}
	w.learn(src.own, in.At.Reply)
	if in.Approval != nil {
		w.learn(src.own, in.Approval.Args)
	}
	return src
}

func (w *sealing) ofStep(in *rules.Intent, n int) *source {
	src := w.ofIntent(in)
	if n < 1 || n > in.Steps {
		return src
	}
	st := w.state.Step(in, n)
	src.steps, src.catalog = []*rules.Step{st}, w.known.marks(w.state, cmp.Or(st.Catalog, in.Catalog))
	if st.Undoes != nil {
		w.learnStep(src.own, st)
		w.undoing(src, in, *st.Undoes)
	} else if isLocal(st.Forward.Op) {
		w.learn(src.own, st.Forward.Args)
	}
	src.subject = owner(st.SealedBy)
	for _, b := range st.Bind {
		if st.Forward.Attempts == 0 {
			w.learn(src.own, w.state.Step(in, b.Step).Forward.Result)
		}
	}
	return src
}

// undoing adds a step that an undo takes back, and the intent that began its chain.
func (w *sealing) undoing(src *source, undo *rules.Intent, id events.StepID) {
	from, origin := w.state.Find(id)
	w.learnStep(src.own, origin)
	src.steps = append(src.steps, origin)
	for origin.Undoes != nil && w.state.Err() == nil {
		from, origin = w.state.Find(*origin.Undoes)
	}
	src.owner, src.catalog = w.ownerOf(from.Session, undo.Session), w.known.marks(w.state, cmp.Or(origin.Catalog, from.Catalog))
	if !isLocal(origin.Forward.Op) {
		if set := &w.intent(from).secrets; set.byText != nil && !slices.Contains(src.wider, set) {
			src.wider = append(src.wider, set)
		}
	}
}

// ownerOf returns the first of some sessions that can still have a key.
func (w *sealing) ownerOf(sessions ...string) owner {
	for _, id := range sessions {
		if session := w.state.Session(id); session != nil && session.Erased == 0 {
			return owner(id)
		}
	}
	return ledgerOwner
}

func holdsSecret(st *rules.Step) bool {
	return slices.ContainsFunc(callsOf(st), func(a rules.CallState) bool {
		return a.Args.HasSecret() || a.Before.HasSecret() || a.Result.HasSecret() || a.After.HasSecret() || slices.ContainsFunc(a.Changes, changesSecret)
	})
}

func changesSecret(c events.Change) bool { return c.Before.HasSecret() || c.After.HasSecret() }

// inRecords returns the secrets that some records hold, or held for the source's steps.
func (w *sealing) inRecords(src *source, names ...string) *secrets {
	var set *secrets
	learn := func(payloads ...events.Payload) {
		if set == nil && slices.ContainsFunc(payloads, events.Payload.HasSecret) {
			set = &secrets{holders: map[string]bool{}}
		}
		w.learn(set, payloads...)
	}
	for _, name := range names {
		if isRecords(name) {
			learn(w.state.Record(name, w.event.Intent))
			for _, c := range src.changesOf(name) {
				learn(c.Before, c.After)
			}
		}
	}
	if set == nil {
		return none
	}
	// A record as a whole goes by two names.
	for _, c := range set.byName[recordName] {
		set.add(&secret{name: previewName, value: c.value, owner: c.owner})
	}
	set.holders[previewName] = set.holders[previewName] || set.holders[recordName]
	return set
}

// none is the set of no secrets. Nothing is ever added to it.
var none = &secrets{}

func (src *source) changesOf(name string) []events.Change {
	if src.changes == nil {
		src.changes = map[string][]events.Change{}
		for _, st := range src.steps {
			for _, a := range callsOf(st) {
				for _, c := range a.Changes {
					if changesSecret(c) {
						src.changes[c.Resource] = append(src.changes[c.Resource], c)
					}
				}
			}
		}
	}
	return src.changes[name]
}
