package vault

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
)

// A textKind says what becomes of a string in an event.
type textKind int

const (
	plainText     textKind = iota // the ledger or the catalog chose it
	freeText                      // it is sealed whole
	remarkText                    // likewise, and with its session's key too, if that seals any of its intent
	lockText                      // a resource that no row is found by: sealed whole, if there is a key
	resourceText                  // the ids in it are sealed
	requesterText                 // likewise, and always in the same way
	holderText                    // of a budget, which may be a requester
	indexedText                   // it is sealed whole, and found by a digest
	savepointText
	fieldText // a JSON Pointer into a change, sealed as its values are
	idText    // of a subject, sealed with their key
)

// textKinds has the strings that users write, by the name of their field, or of its struct and that.
var textKinds = map[string]textKind{
	"Message": remarkText, "Note": remarkText, "Reason": remarkText, "CannotUndo": freeText, "CannotUndo.Why": freeText,
	"Conflict.Field": freeText, "Bind.To": freeText, "Bind.From": freeText, "Step.Name": freeText, "RanStep.Name": freeText,
	"Summary.Key": freeText, "Undo.Savepoint": freeText, "IntentProposed.Key": indexedText, "StepAdded.Key": indexedText,

	"Resources": lockText, "Locks": lockText, "Shared": lockText, "StepHeld.Addresses": lockText,
	"Step.Resources": resourceText, "StepPrepared.Resources": resourceText, "StepApplied.Resources": resourceText,
	"StepStaged.Resources": resourceText, "StepAttributed.Resources": resourceText, "UndoStep.Resources": resourceText,
	"StepHeld.Resources": resourceText, "Summary.Resources": resourceText, "Change.Resource": resourceText, "Conflict.Resource": resourceText,

	"Requester": requesterText, "Share.Holder": holderText, "SavepointCreated.Name": savepointText, "Change.Fields": fieldText, "Subject.ID": idText,
}

func kindOf(in reflect.Type, field string) textKind {
	return cmp.Or(textKinds[in.Name()+"."+field], textKinds[field])
}

// A textSealing makes the stored copy of one event's body.
type textSealing struct {
	*sealing
	in       *rules.Intent // nil before it is applied, or if the event has none
	key      string        // of its free text, or ""
	quoted   []string      // the keys of the intents that such text may quote, if it is not theirs
	keepsAll bool          // the names are not known to be those of the subjects so far, and are sealed whole
	about    func(ref string) bool

	remarks     map[string]owner // the sessions that some of its texts go with
	onlyRemarks bool             // the ledger has no subjects
}

// SealText returns the event that is stored for one whose payloads are in their stored form already. The State is as it was before it.
func (v *Vault) SealText(e events.Event, s *rules.State) (events.Event, error) {
	v.storing.Lock()
	defer v.storing.Unlock()
	remarks, onlyRemarks := v.known.remarks, s.Tenant().Catalog == "" || !v.keys.tabled.Load() && !s.Current().HasSubjects
	if v.known.remarks = nil; onlyRemarks && remarks == nil {
		return e, nil
	}
	return v.sealedCopy(e, s, remarks, onlyRemarks)
}

func (v *Vault) sealedCopy(e events.Event, s *rules.State, remarks map[string]owner, onlyRemarks bool) (events.Event, error) {
	t := textSealing{
		sealing: &sealing{vault: v, known: &v.known, state: s, event: &e}, about: func(string) bool { return false },
		remarks: remarks, onlyRemarks: onlyRemarks,
	}
	stored := reflect.New(reflect.TypeOf(e.Body).Elem())
	stored.Elem().Set(reflect.ValueOf(e.Body).Elem())
	body, _ := reflect.TypeAssert[events.Body](stored)
	t.begin(body)
	t.walk(stored.Elem())
	e.Body = body
	return e, cmp.Or(t.err, s.Err())
}

func among(subjects []events.Subject) func(string) bool {
	return func(ref string) bool {
		return slices.ContainsFunc(subjects, func(s events.Subject) bool { return s.Ref == ref })
	}
}

// begin finds the key of an event's text, and whom it is about.
func (t *textSealing) begin(body events.Body) {
	if b, isNew := body.(*events.IntentProposed); isNew {
		t.key = b.SealedBy
		return
	}
	if t.event.Intent == "" {
		t.beginOutsideIntents(body)
		return
	}
	t.in = t.state.Intent(t.event.Intent)
	t.key = t.in.SealedBy
	switch b := body.(type) {
	case *events.StepAdded:
		if t.about = among(b.Subjects); b.SealedBy != "" {
			t.key = rules.OwnKey(t.in.ID, 0)
		}
	case *events.StepAttributed:
		t.ofStep(events.StepID{Intent: t.in.ID, Step: b.Step})
		known, more := t.about, among(b.Subjects)
		t.about = func(ref string) bool { return known(ref) || more(ref) }
	case *events.LockReleased: // a lock need not be spelt as it was when it was taken
		b.Left = &events.Locks{Locks: without(t.in.Locks, b.Resources), Shared: without(t.in.Shared, b.Resources)}
	default:
		if ref, ok := rules.RefOf(body); ok {
			t.ofStep(events.StepID{Intent: t.in.ID, Step: ref.Step})
			switch body.(type) {
			case *events.StepHeld, *events.StepPrepared:
				t.keepsAll = isOwnKey(t.state.Step(t.in, ref.Step).SealedBy)
			}
		} else {
			t.about, t.keepsAll = among(t.in.Subjects), len(t.in.Subjects) != 1
		}
	}
}

func without(names, gone []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(gone, name) })
}

func isOwnKey(name string) bool { return name != "" && !events.IsSubjectRef(name) }

func (t *textSealing) ofStep(id events.StepID) {
	t.about, t.keepsAll = func(ref string) bool { return t.state.IsAbout(id, ref) }, false
}

// beginOutsideIntents gives text that is nobody's a key for itself. An erasure looks through all such text.
func (t *textSealing) beginOutsideIntents(body events.Body) {
	session, _ := strings.CutPrefix(t.event.Actor, rules.RoleAgent+":")
	t.key, t.about = rules.EventKey(t.event.Position), among(t.sessionSubjects(session))
	var quoted []string
	switch b := body.(type) {
	case *events.SessionOpened:
		t.about = among(b.Subjects)
	case *events.AttentionDismissed:
		quoted = []string{b.Intent}
	case *events.HaltPlaced:
		if b.Scope.Target != "" && !strings.Contains(t.event.Actor, ":") { // it quotes the reply that the event before it was about
			quoted = []string{t.known.last.Intent}
		}
	case *events.RequestRefused:
		if quoted = intentID.FindAllString(b.Refusal.Message, quotedIntentsMax); len(t.sessionSubjects(session)) > 0 {
			t.key = rules.OwnKey(session, 0)
		}
	}
	for _, id := range quoted {
		if in := t.state.Intent(id); in != nil && in.SealedBy != "" && !slices.Contains(t.quoted, in.SealedBy) {
			t.quoted = append(t.quoted, in.SealedBy)
		}
	}
}

// A refusal that quotes an intent's key or failure also names that intent.
var intentID = regexp.MustCompile(`\bi[0-9a-z]{26}\b`)

const quotedIntentsMax = 4

// walk seals the strings in a copy of a struct. It copies whatever it comes to, since the writer's rows share that.
func (t textSealing) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			own := reflect.New(v.Type().Elem())
			own.Elem().Set(v.Elem())
			v.Set(own)
			t.walk(own.Elem())
		}
	case reflect.Slice:
		if v.Len() > 0 && v.Type().Elem().Kind() == reflect.Struct {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				t.walk(v.Index(i))
			}
		}
	case reflect.Struct:
		t.walkStruct(v)
	}
}

func (t textSealing) walkStruct(v reflect.Value) {
	whole := v.Addr().Interface()
	switch s := whole.(type) {
	case *events.Payload:
		return
	case *events.Step:
		t.about, t.keepsAll = among(s.Subjects), isOwnKey(s.SealedBy)
	case *events.UndoStep:
		t.ofStep(s.Undoes)
		t.quote(s.Conflicts)
	case *events.StepKept:
		t.quote(s.Conflicts)
	case *events.IntentStuck:
		t.quote(s.Conflicts)
	case *events.IntentRefused:
		t.quote(s.Conflicts)
		t.quote(t.in.Conflicts)
	case *events.Conflict:
		t.keepsAll, t.quoted = true, nil
		t.quote([]events.Conflict{*s})
	case *events.Preview:
		t.keepsAll = true
	case *events.Share:
		if t.in != nil && s.Step >= 1 && s.Step <= t.in.Steps {
			t.ofStep(events.StepID{Intent: t.in.ID, Step: s.Step})
		}
	}
	for i := range v.NumField() {
		switch field := v.Field(i).Addr().Interface().(type) {
		case *string:
			*field = t.seal(kindOf(v.Type(), v.Type().Field(i).Name), *field, whole)
		case *[]string:
			if kind := kindOf(v.Type(), v.Type().Field(i).Name); kind != plainText {
				*field = slices.Clone(*field)
				for j, text := range *field {
					(*field)[j] = t.seal(kind, text, whole)
				}
			}
		default:
			t.walk(v.Field(i))
		}
	}
}

// quote has text go with the subject of the first conflict's record, which it quotes. That may be nobody whom the intent is about.
func (t *textSealing) quote(conflicts []events.Conflict) {
	if len(conflicts) == 0 || !isRecords(conflicts[0].Resource) {
		return
	}
	if key := t.storedKey(conflicts[0].Resource); key != "" && !slices.Contains(t.quoted, key) {
		t.quoted = append(slices.Clip(t.quoted), key)
	}
}

// seal returns the stored form of a string in a struct.
func (t textSealing) seal(kind textKind, text string, in any) string {
	if kind == remarkText {
		for _, session := range t.remarks[text].sessions() {
			text = t.whole(sessionTextKey+session, text)
		}
		kind = freeText
	}
	if text == "" || kind == plainText || t.onlyRemarks {
		return text
	}
	_, added := t.event.Body.(*events.StepAdded)
	if step, ok := in.(*events.Step); ok && added && kind == freeText && text == step.Name {
		kind = indexedText
	}
	switch change, _ := in.(*events.Change); {
	case kind == indexedText && t.key != "":
		return t.indexed(text, added)
	case kind == freeText, kind == indexedText:
		for _, key := range t.quoted {
			text = t.whole(key, text)
		}
		return t.whole(t.key, text)
	case kind == idText:
		return t.whole(in.(*events.Subject).Ref, text)
	case kind == fieldText:
		keys := slices.DeleteFunc(sealedBy(change.Before).with(sealedBy(change.After)).sessions(), func(name string) bool { return !inTable(name) })
		for _, key := range keys {
			text = t.whole(key, text)
		}
		return text
	case kind == requesterText:
		return t.requester(text)
	case kind == holderText:
		return t.holder(in.(*events.Share).Budget, text)
	case kind == savepointText:
		return t.name(text, t.vault.nameSpans, t.about)
	case t.key != "" && kind == lockText:
		return t.whole(t.key, text)
	case isRecords(text): // it may be another's than the intent's
		if text = t.record(text, change); t.keepsAll {
			return t.whole(t.key, text)
		}
		return text
	case t.key != "" && t.keepsAll:
		return t.whole(t.key, text)
	}
	return t.name(text, t.vault.resourceSpans, t.about)
}

func (t textSealing) whole(key, text string) string {
	if key == "" {
		return text
	}
	sealed, err := t.vault.sealText(key, text)
	t.fail(err)
	return sealed.String()
}

func (t textSealing) indexed(text string, ofStep bool) string {
	sealed, err := t.vault.sealText(t.key, text)
	t.fail(err)
	intent := ""
	if ofStep {
		intent = t.event.Intent
	}
	sealed.Index, err = t.vault.index(intent, text, true)
	t.fail(err)
	return sealed.String()
}

// name seals the ids in a name of the subjects that it is about. Any other's is there by chance.
func (t textSealing) name(name string, find spanFinder, about func(string) bool) string {
	spans, err := find(name)
	t.fail(err)
	refs := slices.DeleteFunc(refsOf(spans), func(ref string) bool { return !about(ref) })
	spelt, err := t.vault.spell(name, spans, refs[:min(len(refs), namedSubjectsMax)]...)
	t.fail(err)
	return spelt
}

// spellingInUse returns how the row of a name is spelt, if there is one. A name has one row, so it keeps that spelling.
func (w *sealing) spellingInUse(name string, find spanFinder, rowKey func(string) string) (spelt string, found bool) {
	spellings, err := w.vault.spellings(name, find)
	w.fail(err)
	for _, spelt := range append(spellings, name) {
		if w.state.HasRow(rowKey(spelt)) {
			return spelt, true
		}
	}
	return name, false
}

func (t textSealing) requester(name string) string {
	spelt, found := t.spellingInUse(name, t.vault.nameSpans, rules.RequesterKey)
	if _, opens := t.event.Body.(*events.SessionOpened); found {
		return spelt
	} else if !opens { // nobody has acted for them
		return t.whole(t.key, name)
	}
	if spelt = t.name(name, t.vault.nameSpans, t.about); spelt != name {
		t.state.NoteRow(rules.RequesterKey(spelt))
	}
	return spelt
}

// holder seals the requester of a budget's share, and the parts of its key that are the ids of the step's subjects.
func (t textSealing) holder(budget, holder string) string {
	key, rest, requester := rules.SplitHolder(holder)
	if requester != "" {
		spelt, _ := t.spellingInUse(requester, t.vault.nameSpans, rules.RequesterKey)
		rest += spelt
	}
	if key == "" {
		return rest
	}
	rowKey := func(key string) string { return rules.AccountKey(budget, key+rest) }
	spelt, found := t.spellingInUse(key, t.vault.budgetKeySpans, rowKey)
	if !found {
		spelt = t.name(key, t.vault.budgetKeySpans, t.about)
	}
	if spelt+rest != holder {
		t.state.NoteRow(rowKey(spelt))
	}
	return spelt + rest
}

// record seals the id of a record's own subject in its name.
func (t textSealing) record(name string, change *events.Change) string {
	spelt, found := t.spellingInUse(name, t.vault.resourceSpans, rules.RecordKey)
	if !found {
		about := t.about
		if change != nil {
			about = func(ref string) bool { return slices.Contains(sealedBy(change.After).sessions(), ref) }
		}
		// A record whose name is erased cannot be found, so an id that is there by chance stays.
		if !byChance(name[strings.LastIndexByte(name, '/')+1:]) || t.state.Current().PointerOf(name) == catalog.SubjectIsID {
			spelt = t.name(name, t.vault.resourceSpans, about)
		}
	}
	if spelt != name && change != nil {
		t.state.NoteRow(rules.RecordKey(spelt))
	}
	return spelt
}
