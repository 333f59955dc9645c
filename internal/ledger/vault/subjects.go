package vault

import (
	"cmp"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// This file finds whom a session or a step is about. The answer goes into an event, so a replay evaluates nothing.

// idBytesMax is the longest id that is stored to be shown. A longer one works all the same.
const idBytesMax = 256

// An attribution gathers the subjects of one step or session.
type attribution struct {
	*sealing
	subjects []events.Subject
	seen     map[string]bool
	hidden   []*secrets // an id that repeats one of these is not shown
	late     bool       // it may be about someone who is not known yet
}

func (w *sealing) attribution(known ...*secrets) *attribution {
	return &attribution{sealing: w, hidden: append([]*secrets{{}}, known...)}
}

// refOf returns the key of the subject with an id, and makes one for a person who is new, or back after an erasure.
func (w *sealing) refOf(id string) string {
	refs, err := w.vault.usableRefs(id)
	if w.fail(err); len(refs) > 1 {
		return refs[max(0, slices.IndexFunc(refs, w.state.KnowsSubject))]
	} else if len(refs) == 1 {
		return refs[0]
	}
	return w.vault.newSubject(id)
}

func (a *attribution) include(subjects ...events.Subject) {
	for _, s := range subjects {
		if a.seen == nil {
			a.seen = map[string]bool{}
		}
		if len(a.subjects) >= rules.ListedSubjectsMax {
			s.ID = ""
		}
		if !a.seen[s.Ref] {
			a.seen[s.Ref], a.subjects = true, append(a.subjects, s)
		}
	}
}

func (a *attribution) name(secret bool, ids ...string) {
	for _, id := range ids {
		s, f := events.Subject{Ref: a.refOf(id)}, a.finder(a.hidden)
		if !secret && len(id) <= idBytesMax && (f.empty() || f.equal(userjson.String(id)) == nil && f.search(id) == nil) {
			s.ID = id
		}
		a.include(s)
	}
}

func (a *attribution) hide(value []byte, marks []path) {
	if root := rootOf(value, ""); len(root.value) > 0 {
		marked(root, marks, false, func(n node) { a.hidden[0].add(&secret{name: n.name, value: n.value}) })
	}
}

// byExpression names the subjects that a capability's expression gives, once all that it uses is known.
func (a *attribution) byExpression(c *catalog.Capability, m marks, s expr.Scope, known expr.Vars, bound []string) {
	if c.Subject == nil {
		return
	}
	var ids []string
	if c.Subject.Uses()&^known == 0 && !slices.ContainsFunc(bound, c.Subject.Touches) {
		a.hide(s.Args, m.args)
		a.hide(s.Before, m.state)
		a.hide(s.Result, m.result)
		ids = catalog.SubjectsFrom(c.Subject, s)
	}
	a.name(false, ids...)
	a.late = a.late || ids == nil
}

// inRecord names the subject of a record that has, or will have, a value.
func (a *attribution) inRecord(name string, value []byte) {
	a.name(false, a.state.Current().SubjectsOfRecord(name, value)...)
}

// storedKey returns the key of the subject that a record is stored under, or "".
func (w *sealing) storedKey(name string) string {
	if seal := w.state.Record(name, w.event.Intent).Seal; seal != nil {
		if i := slices.IndexFunc(seal.Sessions, events.IsSubjectRef); i >= 0 {
			return seal.Sessions[i]
		}
	}
	return ""
}

// ofRecord returns the keys that one side of a record's change is sealed under. A record that
// no longer says whose it is stays its last subject's.
func (w *sealing) ofRecord(name string, value []byte) (o owner) {
	if !w.state.Current().HasSubjects && !w.vault.keys.tabled.Load() || w.dry || len(value) == 0 {
		return ""
	}
	for _, id := range w.state.Current().SubjectsOfRecord(name, value) {
		o = o.with(owner(w.refOf(id)))
	}
	return cmp.Or(o, owner(w.storedKey(name)))
}

func (c call) sealedBy(subject owner) call {
	src := *c.source
	c.source, src.subject = &src, subject
	return c
}

// holding narrows a call to one side of a change. A record outlasts the step that wrote it, so it is only ever its own subject's.
func (w *sealing) holding(c call, name string, side events.Payload) call {
	if !isRecords(name) || side.Seal != nil {
		return c
	}
	if o := w.ofRecord(name, side.JSON); o != c.subject {
		return c.sealedBy(o)
	}
	return c
}

// quoting widens a call to whomever else a conflict may quote.
func (w *sealing) quoting(c call, conflict *events.Conflict) call {
	if !w.vault.keys.tabled.Load() {
		return c
	}
	o := c.subject
	if isRecords(conflict.Resource) {
		o = o.with(owner(w.storedKey(conflict.Resource)))
	}
	if by := w.state.Intent(conflict.By); by != nil {
		o = o.with(owner(by.SealedBy))
	}
	return c.sealedBy(o)
}

// inRecordArgs names the subjects of the record that a step is proposed on.
func (a *attribution) inRecordArgs(args []byte, m marks, bound []string) {
	current := a.state.Current()
	collection, named := userjson.Text(userjson.At(args, "/collection"))
	id, single := userjson.Text(userjson.At(args, "/id"))
	if !named || !single || catalog.IsBound("/collection", bound) || catalog.IsBound("/id", bound) {
		a.late = a.late || current.Collections[collection] != "" || !named && len(current.Collections) > 0
		return
	}
	name := resource.Join(catalog.Records, collection, id)
	if current.Collections[collection] == "" && a.storedKey(name) == "" {
		return
	}
	a.hide(args, m.args)
	a.hidden = append(a.hidden, a.inRecords(&source{}, name))
	stored, err := a.vault.OpenUnerased(a.state.Record(name, a.event.Intent))
	if !isGone(err) { // else the step fails on it
		a.fail(err)
	}
	found := len(a.subjects)
	for _, value := range [][]byte{userjson.At(args, "/value"), userjson.At(args, "/patch"), stored} {
		a.inRecord(name, value)
	}
	if key := a.storedKey(name); key != "" {
		a.include(events.Subject{Ref: key})
	}
	a.late = a.late || len(a.subjects) == found || len(bound) > 0
}

// inRow names the subjects in the columns of a table's row, and reports whether the table has any such column.
func (a *attribution) inRow(t *catalog.Target, table string, m marks, rows ...[]byte) bool {
	columns := t.SubjectColumns(table)
	for _, row := range rows {
		if columns != nil {
			a.hide(row, m.change)
		}
		for _, column := range columns {
			a.name(slices.Contains(t.SecretColumns(table), column), catalog.SubjectsIn(userjson.At(row, userjson.Child("", column)))...)
		}
	}
	return columns != nil
}

// inRowArgs names the subjects in the arguments of a step on a table. Its rows may show others.
func (a *attribution) inRowArgs(c *catalog.Capability, m marks, args []byte) {
	table, named := userjson.Text(userjson.At(args, "/table"))
	if !named || c.Traits().Unnamed {
		a.late = true
		return
	}
	a.hide(args, m.args)
	row := userjson.At(args, "/row")
	if a.inRow(c.Target, table, m, row, userjson.At(args, "/key"), userjson.At(args, "/set")) && (row == nil || len(a.subjects) == 0) {
		a.late = true
	}
}

func (a *attribution) inChanges(c *catalog.Capability, m marks, changes []events.Change) {
	for _, change := range changes {
		switch {
		case change.Before.Seal != nil || change.After.Seal != nil: // it was staged, and attributed then
		case isLocal(c.Op) && len(changes) == 1: // a change of a model is about nobody, though each record is
			a.hide(change.After.JSON, m.change)
			a.hidden = append(a.hidden, a.inRecords(&source{}, change.Resource))
			a.inRecord(change.Resource, change.Before.JSON)
			a.inRecord(change.Resource, change.After.JSON)
		case len(c.Target.Subject) > 0:
			for _, row := range rowset.Decode(change.Resource, change.Rows, change.Before.JSON, change.After.JSON) {
				a.inRow(c.Target, row.Table, m, row.Before, row.After)
			}
		}
	}
}

// inherit takes on the subjects of the steps whose results a step binds, and returns their keys.
func (a *attribution) inherit(binds []events.Bind, source func(n int) ([]events.Subject, string)) (keys []string) {
	for _, b := range binds {
		subjects, key := source(b.Step)
		a.include(subjects...)
		keys = append(keys, key)
	}
	return keys
}

func (w *sealing) storedSubjects(in *rules.Intent) func(n int) ([]events.Subject, string) {
	return func(n int) ([]events.Subject, string) {
		if n < 1 || n > in.Steps {
			return nil, ""
		}
		return w.state.Step(in, n).Subjects, w.state.Step(in, n).SealedBy
	}
}

// attributeStep fills in whom a new step is about, and which key seals it.
func (w *sealing) attributeStep(step *events.Step, n int, session string, all *catalogMarks, known []*secrets, source func(n int) ([]events.Subject, string)) {
	a, m := w.attribution(known...), all.byOp[step.Op]
	var bound []string
	for _, b := range step.Bind {
		bound = append(bound, b.To)
	}
	args := step.Args.JSON
	switch c := all.of.Capabilities[step.Op]; {
	case c == nil:
		a.late = all.of.HasSubjects
	case isLocal(step.Op):
		a.inRecordArgs(args, m, bound)
		fallthrough
	default:
		a.byExpression(c, m, expr.Scope{Args: args, Session: w.state.Authority(session).Session}, expr.Args|expr.SessionVar, bound)
		if len(c.Target.Subject) > 0 && c.Traits().ListsChanges {
			a.inRowArgs(c, m, args)
		}
	}
	keys := a.inherit(step.Bind, source)
	a.include(w.sessionSubjects(session)...)
	for _, s := range a.subjects {
		keys = append(keys, s.Ref)
	}
	own := rules.OwnKey(w.event.Intent, n)
	if a.late {
		keys = append(keys, own)
	}
	step.Subjects, step.SealedBy = a.subjects, oneKey(own, keys)
}

// oneKey returns the key for what has to go with any of some keys: the only one, or else own.
func oneKey(own string, keys []string) (one string) {
	for _, key := range keys {
		if one = cmp.Or(one, key); key != "" && key != one {
			return own
		}
	}
	return one
}

func (w *sealing) sessionSubjects(id string) []events.Subject {
	if session := w.state.Session(id); session != nil {
		return session.Opened.Subjects
	}
	return nil
}

func (w *sealing) attributeIntent(b *events.IntentProposed, all *catalogMarks, params []*secrets) {
	if w.dry || !all.of.HasSubjects && !w.vault.keys.tabled.Load() {
		return
	}
	own, keys := rules.OwnKey(w.event.Intent, 0), make([]string, 0, len(b.Steps))
	for i := range b.Steps {
		w.attributeStep(&b.Steps[i], i+1, b.Session, all, params, func(n int) ([]events.Subject, string) {
			if n < 1 || n > i {
				return nil, ""
			}
			return b.Steps[n-1].Subjects, b.Steps[n-1].SealedBy
		})
		keys = append(keys, b.Steps[i].SealedBy)
	}
	if b.SealedBy = oneKey(own, keys); len(b.Steps) == 0 { // its steps are still to come
		b.SealedBy = own
	}
}

// attributeSession fills in whom a session is about, and returns the key of its params.
func (w *sealing) attributeSession(b *events.SessionOpened, all *catalogMarks) owner {
	if !all.of.HasSubjects && !w.vault.keys.tabled.Load() {
		return ""
	}
	a := w.attribution()
	a.hide(b.Params.JSON, all.params[b.Agent])
	if e := all.of.Agents[b.Agent].Subject; e != nil {
		a.name(false, catalog.SubjectsFrom(e, expr.Scope{Session: expr.Session{Agent: b.Agent, Requester: b.Requester, Params: b.Params.JSON}})...)
	}
	// A requester whose name is sealed is a subject, whichever agent acts for them.
	spelt, _ := w.spellingInUse(b.Requester, w.vault.nameSpans, rules.RequesterKey)
	events.ReplaceSealed(spelt, func(t events.SealedText) string {
		a.include(events.Subject{Ref: t.Key})
		return ""
	})
	if b.Subjects = a.subjects; strings.TrimSpace(string(b.Params.JSON)) == "{}" {
		return ""
	}
	return owner(rules.OwnKey(b.Session, 0))
}

// Attribute implements rules.Sealer.
func (v *Vault) Attribute(s *rules.State, intent string, body events.Body) (found []events.Body, err error) {
	if !v.keys.tabled.Load() && !s.Current().HasSubjects {
		return nil, nil
	}
	v.storing.Lock()
	defer v.storing.Unlock()
	w, in := &sealing{vault: v, known: &v.known, state: s, event: &events.Event{Intent: intent}}, s.Intent(intent)
	add := func(ref events.Ref, scope expr.Scope, changes []events.Change, applied bool) {
		if b := w.attributeLater(in, ref, scope, changes, applied); b != nil {
			found = append(found, b)
		}
	}
	switch b := body.(type) {
	case *events.StepHeld:
		add(events.Ref{Step: b.Step}, expr.Scope{Args: b.Args.JSON}, nil, false)
	case *events.StepPrepared:
		add(b.Ref, expr.Scope{Args: b.Args.JSON, Before: b.Before.JSON}, nil, false)
	case *events.StepStaged:
		add(b.Ref, expr.Scope{Result: b.Result.JSON}, b.Changes, false)
	case *events.StepApplied:
		add(b.Ref, expr.Scope{Result: b.Result.JSON}, b.Changes, true)
	case *events.StepChecked:
		add(b.Ref, expr.Scope{}, b.Changes, false)
	case *events.ApprovalRequested:
		for _, p := range b.Previews {
			add(events.Ref{Step: p.Step}, expr.Scope{Args: b.Args.JSON, Before: p.Before.JSON}, p.Changes, false)
		}
	}
	return found, cmp.Or(w.err, s.Err())
}

// attributeLater returns what the values of a new event add to a step's subjects, or nil.
func (w *sealing) attributeLater(in *rules.Intent, ref events.Ref, scope expr.Scope, changes []events.Change, applied bool) *events.StepAttributed {
	st := w.state.Step(in, ref.Step)
	call := st.CallState(ref.Inverse)
	c, all := w.state.Capability(in, st, call.Op), w.known.marks(w.state, cmp.Or(st.Catalog, in.Catalog))
	// The step's key is no subject's own, so there may be more to learn.
	open := ref.Inverse == 0 && st.Undoes == nil && st.SealedBy != "" && !events.IsSubjectRef(st.SealedBy)
	a, m := w.attribution(), all.byOp[call.Op]
	if in.Undo == nil {
		a.hidden = append(a.hidden, &w.intent(in).secrets)
	}
	if open {
		a.inherit(st.Bind, w.storedSubjects(in))
		a.inValues(in, c, m, st, scope)
	}
	a.inChanges(c, m, changes)
	b := &events.StepAttributed{Step: ref.Step, Subjects: slices.DeleteFunc(a.subjects, func(s events.Subject) bool {
		return w.state.IsAbout(events.StepID{Intent: in.ID, Step: ref.Step}, s.Ref)
	})}
	if open && applied {
		b.Resources = call.Resources
	}
	if len(b.Subjects)+len(b.Resources) == 0 {
		return nil
	}
	return b
}

// inValues looks for subjects in a step's values: those of a new event, and for the rest those that are stored.
func (a *attribution) inValues(in *rules.Intent, c *catalog.Capability, m marks, st *rules.Step, s expr.Scope) {
	if c.Subject == nil && (!c.Traits().ReadsState || len(c.Target.Subject) == 0 && !isLocal(c.Op)) {
		return
	}
	known, call := expr.SessionVar, &st.Forward
	if s.Args != nil || len(st.Bind) == 0 || call.Attempts > 0 {
		known |= expr.Args
	}
	open := func(given []byte, stored events.Payload) []byte {
		if given != nil {
			return given
		}
		value, err := a.vault.Open(stored)
		a.fail(err)
		return value
	}
	if s.Args, s.Before = open(s.Args, call.Args), open(s.Before, call.Before); s.Result != nil {
		known |= expr.Before | expr.Result
	} else if s.Before != nil {
		known |= expr.Before
	}
	s.Session = a.state.Authority(in.Session).Session
	a.byExpression(c, m, s, known, nil)
	if table, named := userjson.Text(userjson.At(s.Args, "/table")); isLocal(c.Op) && known&expr.Args != 0 {
		a.inRecordArgs(s.Args, m, nil)
	} else if c.Traits().ListsChanges && !c.Traits().Unnamed && named {
		row := "/" + c.Target.Traits().ValueName
		a.inRow(c.Target, table, m, userjson.At(s.Before, row), userjson.At(s.Result, row), userjson.At(s.Args, "/row"))
	}
}
