package vault

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// What a whole record is called in arguments and results, and in a preview.
const (
	recordName  = "value"
	previewName = "record"
)

// A call is a source, with what its op adds.
type call struct {
	*source
	marks
	op        string
	action    *rules.CallState // nil if it is not recorded yet
	resources []string
	literals  []string // the secrets inside the text of its arguments
	digests   marks
	private   marks
	records   *secrets // of the records that it names

	origins map[string]origin // if it stands for all of an undo's calls: by the resource of a conflict
}

// originSessionsMax bounds the sessions, newest first, whose keys it takes to show one conflict.
const originSessionsMax = 16

// An origin is whose private values a resource holds, and where.
type origin struct {
	owner   owner
	private marks
}

// noteOrigin takes a call that the source's owner made. A conflict is erased with any session that it may quote.
func (c call) noteOrigin(a rules.CallState) {
	private := privateMarks(c.catalog.of, a.Op)
	if private.change == nil {
		return
	}
	for name, known := range c.origins {
		named := resource.AnyOverlap([]string{name}, a.Resources) && strings.Count(string(known.owner), " ") < originSessionsMax-1
		if named || known.owner == "" && resource.Covers(resource.TargetOf(a.Op), name) {
			c.origins[name] = origin{c.owner.with(known.owner), private}
		}
	}
}

// about narrows a call to one resource.
func (c call) about(name string) call {
	if o := c.origins[name]; o.owner != "" {
		src := *c.source
		c.source, src.owner, c.private = &src, o.owner, o.private
	}
	return c
}

func (w *sealing) call(src *source, op string, resources []string) call {
	c := call{source: src, op: op, resources: resources, marks: src.catalog.byOp[op], records: w.inRecords(src, resources...)}
	c.private = privateMarks(src.catalog.of, op)
	if t := w.state.Current().Targets[resource.TargetOf(op)]; t != nil && t.Traits().HoldsFiles {
		c.digests = fileDigests
	}
	return c
}

// callAt returns one of an intent's calls, or if it has no such call, the intent as a whole.
func (w *sealing) callAt(in *rules.Intent, ref events.Ref) call {
	src := w.ofStep(in, ref.Step)
	if src.steps == nil {
		return w.call(src, "", nil)
	}
	st := src.steps[0]
	action := st.CallState(min(ref.Inverse, len(st.Inverses)))
	resources := slices.Concat(st.Resources, st.Forward.Resources)
	if len(resources) == 0 && isLocal(action.Op) { // a bind names its record
		resources = slices.Concat(in.Locks, in.Shared)
	}
	c := w.call(src, action.Op, resources)
	c.action = action
	columns, literals := columnMarks(src.catalog.of, action.Op, func() []byte {
		args, _ := w.vault.Public(action.Args) // without them, any table's secret columns are marked
		return args
	})
	c.marks, c.literals = c.with(columns), literals
	if src.intent != nil && ref.Inverse == 0 {
		c.result = slices.Concat(c.result, src.intent.bound[ref.Step])
	}
	return c
}

func (c call) sets(records *secrets) []*secrets {
	return append([]*secrets{c.own, records}, c.wider...)
}

func (w *sealing) value(c call, s slot) {
	s.source, s.sets, s.subject = c.source, c.sets(c.records), c.subject
	w.add(s)
}

// onlyRead reports whether a call reads a private target, for an intent that needs nothing of it again.
func (c call) onlyRead() bool {
	return c.private.result != nil && c.intent != nil && c.intent.onlyReads
}

func (w *sealing) args(c call, p *events.Payload, marks []path, shared bool) {
	w.value(c, slot{payload: p, marks: marks, literals: c.literals, private: c.private.args, shared: shared})
}

// image takes the state of a target, before or after a call.
func (w *sealing) image(c call, p *events.Payload, shared bool) {
	s := slot{payload: p, marks: c.state, digests: c.digests.state, private: c.private.state, shared: shared}
	if _, asks := w.event.Body.(*events.ApprovalRequested); !asks && c.onlyRead() && c.digests.state != nil {
		s.keep = keepNothing // a files target's image repeats the result, and its read never looks at it
	}
	w.value(c, s)
}

// side takes a resource's value. What a step found belongs first to whoever put it there.
func (w *sealing) side(c call, p *events.Payload, name string, within path, records *secrets, found bool) {
	sets := c.sets(records)
	if found {
		sets[0], sets[1] = sets[1], sets[0]
	}
	w.add(slot{
		payload: p, name: name, marks: below(c.change, within...), digests: c.digests.change,
		private: below(c.private.change, within...), source: c.source, sets: sets, subject: c.subject,
	})
}

func (w *sealing) text(c call, text *string) {
	if *text != "" {
		w.texts = append(w.texts, message{
			text: text, marks: slices.Concat(c.args, c.result, c.state), sets: c.sets(c.records), private: w.quotable(c), owner: c.owner,
			sealed: c.private.result != nil || c.intent != nil && (c.intent.erasable || c.intent.byText != nil),
		})
	}
}

// reason takes a text that belongs to no intent, and may be about a session or some intents.
func (w *sealing) reason(text *string, session string, about ...*rules.Intent) {
	if *text == "" || !w.vault.keys.used.Load() {
		return
	}
	sets := w.inParams(session)
	for _, in := range about {
		if in != nil && in.Undo == nil && w.intent(in).byText != nil {
			sets = append(sets, &w.intent(in).secrets)
		}
	}
	w.texts = append(w.texts, message{text: text, sets: sets})
}

// gather finds the event's values and texts, and the marks and secrets that bear on each.
func (w *sealing) gather(in *rules.Intent) {
	switch b := w.event.Body.(type) {
	case *events.IntentProposed:
		w.proposed(b)
	case *events.SessionOpened:
		all := w.known.marks(w.state, b.Catalog)
		w.add(slot{payload: &b.Params, marks: all.params[b.Agent], source: &source{owner: owner(b.Session)}, subject: w.attributeSession(b, all)})
	case *events.HaltPlaced: // a halt_when quotes the reply that the event before it was about
		if last := w.known.last; w.state.Intent(last.Intent) != nil {
			w.text(w.callAt(w.state.Intent(last.Intent), events.Ref{Step: last.Step}), &b.Reason)
		}
		w.reason(&b.Reason, b.Scope.Session, w.state.Live()...)
	case *events.HaltLifted:
		w.reason(&b.Reason, b.Scope.Session, w.state.Live()...)
	case *events.AttentionDismissed:
		w.reason(&b.Reason, "", w.state.Intent(b.Intent))
	default:
		if in != nil {
			w.ofLive(in)
		}
	}
}

func (w *sealing) ofLive(in *rules.Intent) {
	var texts []*string
	var conflicts *[]events.Conflict
	hasValues := false
	events.Walk(w.event.Body, func(*events.Payload) { hasValues = true }, func(text *string) { texts = append(texts, text) })
	switch b := w.event.Body.(type) {
	case *events.StepAdded:
		w.added(in, b)
	case *events.StepHeld:
		c := w.callAt(in, events.Ref{Step: b.Step})
		w.args(c, &b.Args, w.boundMarks(c, in), true)
	case *events.StepPrepared:
		if !b.Args.IsZero() || !b.Before.IsZero() {
			c := w.callAt(in, b.Ref)
			w.args(c, &b.Args, w.boundMarks(c, in), true)
			w.image(c, &b.Before, true)
		}
	case *events.StepStaged:
		w.applied(w.callAt(in, b.Ref), (*events.StepApplied)(b))
	case *events.StepApplied:
		w.applied(w.callAt(in, b.Ref), b)
	case *events.StepChecked:
		c := w.callAt(in, b.Ref)
		w.image(c, &b.After, !isLocal(c.op))
		w.changes(c, b.Changes)
	case *events.StepUnknown:
		c := w.callAt(in, b.Ref)
		w.value(c, slot{payload: &b.Reply, marks: c.result, private: c.private.result})
	case *events.InversePlanned:
		w.calls(w.ofStep(in, b.Step), b.Calls)
	case *events.UndoPlanned:
		for i := range b.Steps {
			w.planned(in, &b.Steps[i])
		}
		return
	case *events.UndoRevised:
		for i := range b.Steps {
			w.planned(in, &b.Steps[i].UndoStep)
		}
		return
	case *events.UndoSummarized:
		if len(b.Conflicts) > 0 {
			w.conflicts(w.wholeUndo(in, b.Conflicts), &b.Conflicts)
		}
		return
	case *events.ApprovalRequested:
		w.approval(in, b)
	case *events.ApprovalGranted:
		texts = append(texts, &b.Reason)
	case *events.ApprovalVoted:
		texts = append(texts, &b.Reason)
	case *events.ApprovalDenied:
		texts = append(texts, &b.Reason)
	case *events.IntentResolved:
		texts = append(texts, &b.Reason)
	case *events.IntentRefused:
		if in.Undo != nil {
			c := w.wholeUndo(in, b.Conflicts)
			w.text(c, &b.Refusal.Message)
			w.conflicts(c, &b.Conflicts)
			return
		}
		conflicts = &b.Conflicts
	case *events.IntentStuck:
		conflicts = &b.Conflicts
	case *events.StepKept:
		conflicts = &b.Conflicts
	default:
		if hasValues {
			w.fail(fmt.Errorf("the vault does not know where %s has its secrets", b.Kind()))
		}
	}
	if texts == nil {
		return
	}
	c := w.callAt(in, callOf(w.event, in))
	for _, text := range texts {
		w.text(c, text)
	}
	if conflicts != nil {
		w.conflicts(c, conflicts)
	}
}

// callOf returns the call that an event is about, or else the one that its intent is at.
func callOf(e *events.Event, in *rules.Intent) events.Ref {
	if ref, ok := rules.RefOf(e.Body); ok && in.Opened() {
		return ref
	}
	return in.At.Ref
}

func omitted(step events.Step) bool { return userjson.IsOmitted(step.Args.JSON) }

func (w *sealing) proposed(b *events.IntentProposed) {
	all := w.known.marks(w.state, b.Catalog)
	src := &source{own: none, owner: owner(b.Session), catalog: all}
	params := w.inParams(b.Session)
	w.attributeIntent(b, all, params)
	// The secrets in arguments that were left out are not known, so anything may repeat them.
	blind := slices.ContainsFunc(b.Steps, func(step events.Step) bool {
		return omitted(step) && step.Resources == nil && all.byOp[step.Op].args != nil
	})
	for i := range b.Steps {
		s := proposedArgs(src, &b.Steps[i])
		if s.sets = params; blind && !omitted(b.Steps[i]) {
			s.marks, s.loose = []path{{}}, false
		}
		w.add(s)
	}
	if blind && b.Note != "" {
		b.Note = markSecret
	}
	sealed := params != nil || slices.ContainsFunc(b.Steps, func(step events.Step) bool { return all.seals(step.Op) })
	if len(b.Steps) == 0 && b.Undo == nil { // its steps are still to come
		sealed = sealed || all.private || len(all.byOp) > 0
	}
	w.texts = append(w.texts, message{text: &b.Note, sets: params, owner: src.owner, sealed: sealed && b.Session != ""})
}

// added takes a step whose arguments may repeat the secrets of those before it.
func (w *sealing) added(in *rules.Intent, b *events.StepAdded) {
	src := w.ofIntent(in)
	src.catalog = w.known.marks(w.state, cmp.Or(b.Catalog, in.Catalog))
	src.intent.noteBinds(b.Bind, src.catalog.byOp[b.Op].args)
	src.intent.erasable = src.intent.erasable || src.catalog.seals(b.Op)
	if !w.dry && (src.catalog.of.HasSubjects || w.vault.keys.tabled.Load()) {
		w.attributeStep(&b.Step, b.Number, in.Session, src.catalog, src.wider, w.storedSubjects(in))
	}
	s := proposedArgs(src, &b.Step)
	s.sets, s.shared = src.wider, true
	w.add(s)
}

// proposedArgs returns the slot of a step's arguments, which need not fit any schema.
func proposedArgs(src *source, step *events.Step) slot {
	all := src.catalog
	s := slot{payload: &step.Args, marks: all.byOp[step.Op].args, private: privateMarks(all.of, step.Op).args, source: src, subject: owner(step.SealedBy)}
	columns, literals := columnMarks(all.of, step.Op, func() []byte { return step.Args.JSON })
	if s.marks, s.literals = slices.Concat(s.marks, columns.args), literals; omitted(*step) {
		s.private, s.subject = nil, ""
	} else if s.private != nil && step.Class == "" { // it was refused, and may have anything anywhere
		s.private = everyMember
	}
	var bound []string
	for _, bind := range step.Bind {
		bound = append(bound, bind.To)
	}
	switch c := all.of.Capabilities[step.Op]; {
	case c == nil:
		s.marks = all.args
	case s.marks != nil && step.Class == "" && !omitted(*step) && c.Validate(step.Args.JSON, bound) != nil:
		s.marks, s.loose = slices.Concat(s.marks, strays(step.Args.JSON, c.Input, s.marks, nil)), true
	}
	return s
}

// boundMarks returns the marks of a step's arguments, with the places that secrets are bound into.
func (w *sealing) boundMarks(c call, in *rules.Intent) []path {
	marks := slices.Clone(c.args)
	for _, b := range c.steps[0].Bind {
		result := w.state.Step(in, b.Step).Forward.Result
		if !result.HasSecret() {
			continue
		}
		public, err := w.vault.Public(result)
		w.fail(err)
		if value, ok := userjson.Get(public, b.From); !ok || string(value) == `"`+markSecret+`"` {
			marks = append(marks, pathOf(b.To))
		}
	}
	return marks
}

func (w *sealing) applied(c call, b *events.StepApplied) {
	result := slot{payload: &b.Result, marks: c.result, digests: c.digests.result, private: c.private.result, shared: !isLocal(c.op)}
	if c.onlyRead() {
		result.keep = keepDigest
	}
	w.value(c, result)
	w.image(c, &b.After, true)
	w.changes(c, b.Changes)
}

func (w *sealing) changes(c call, changes []events.Change) {
	for i := range changes {
		change, c := &changes[i], c.ofRow(changes[i])
		records := w.inRecords(c.source, change.Resource)
		w.side(w.holding(c, change.Resource, change.Before), &change.Before, recordName, nil, records, true)
		w.side(w.holding(c, change.Resource, change.After), &change.After, recordName, nil, records, false)
	}
}

func (w *sealing) calls(src *source, calls []events.Call) {
	for i := range calls {
		c := w.call(src, calls[i].Op, nil)
		w.args(c, &calls[i].Args, c.args, true)
	}
}
