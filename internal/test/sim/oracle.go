package sim

import (
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// The oracle hears what the ledger claims, as durable events, and holds it
// against the world and against what the agents asked for. It uses none of the
// rules' state or reasoning.
type oracle struct {
	*sim
	wishes     map[string][]wish // by intent
	added      map[string]wish   // by intent and key
	intents    map[string]*intent
	order      []*intent
	calls      map[string]*call // by step key
	sessions   map[string]*events.SessionOpened
	closed     map[string]bool
	halts      map[events.Scope]bool
	version    string // of the catalog in force
	live       int
	epochBegan events.Time

	born        map[int]int        // the moment at which each value was first written
	fromOutside map[int]bool       // by value
	outside     [len(names)]int    // that of each item's latest outside write
	newest      [len(names)]uint64 // the position of the latest call that has set each item

	records    [len(names)]fields // as committed
	unread     bool               // records were written or committed since readers last looked
	savepoints map[string]*picture
	itemOf     map[string]int // the item of each subject that someone asked to erase, by ref
	untidy     bool           // something was kept or forced, so no restore can be exact

	oversleeping
}

type intent struct {
	open
	id, key  string
	session  *events.SessionOpened // nil for an operator's undo
	undo     *events.Undo
	steps    []*step
	end      rules.Phase
	last     uint64 // the position of its latest event
	stopped  uint64 // that of its cancel or denial
	asked    *events.ApprovalRequested
	voters   []string // on the plan that was last asked about
	proposed int      // a moment, as is the next
	turned   int      // when it last had news, after which a guard has to read
	alone    bool     // no other intent was live at any time in its life

	pivoted          bool         // a step that binds it has applied
	unwound          bool         // it went back
	releasedAt       events.Event // its latest lock.released
	turnedBack       bool         // someone cancelled it, or said to unwind it
	extended         bool         // an operator sent it on after its session ended
	offered, promise *promise     // of a resolution that is on its way, and of the last that was taken

	unwinding *step          // the latest step whose inverse was sent
	records   map[int]fields // its own writes
}

type step struct {
	conditionRefused bool // the target answered as one does that takes no conditions

	in *intent
	n  int
	wish
	undoes, undoneBy *step
	calls            []*call
	inverses         []op

	key       string
	held, bad bool
	over      bool   // its own call has an outcome
	unsent    bool   // it waits for a process, and is known not to have applied
	wrote     string // the item or record

	approved    events.Time // until when
	voters      []string    // by whom, if they voted
	checked     int         // the moment after which a change cannot be its own
	guardedFrom int         // turned, at its inverse's first attempt
	between     int         // the moment of the read after one of its inverse's several calls
	doubt       bool
	forced      bool
	kept        bool
	keptInDoubt bool
	compensated bool
	skipped     bool
	pivot       bool // it is a point of no return, once it applies

	erased     bool     // it had called, and is about someone who was erased
	erasedWith []string // all who were erased since it was proposed

	at      int    // the item or record that its own calls wrote
	prior   fields // what they found in the fields that they wrote
	written fields // what they left in a record
}

// A call is all the attempts under one step key.
type call struct {
	events.Ref
	step     *step
	op       op
	position uint64 // of its first step.prepared
	attempts []*attempt
	found    fields // the item, as its first attempt was told
	applied  bool   // by the ledger's word
	replaced bool   // by one under a new key

	// What it did to the world.
	effects int
	intact  fields // the values that were not dropped
	item    int
	wants   fields
	entry   *entry
	result  expr.Reply
}

type attempt struct {
	call            *call
	deadline        events.Time
	guardedFrom     int
	between, turned int // no change that came between these moments may be overwritten
	sent            bool
}

func newOracle(s *sim) oracle {
	return oracle{
		sim: s, wishes: map[string][]wish{}, added: map[string]wish{}, intents: map[string]*intent{}, calls: map[string]*call{},
		sessions: map[string]*events.SessionOpened{}, closed: map[string]bool{}, halts: map[events.Scope]bool{},
		born: map[int]int{}, fromOutside: map[int]bool{}, savepoints: map[string]*picture{}, itemOf: map[string]int{},
	}
}

// origin returns the step whose effect st's inverses take back.
func (st *step) origin() *step {
	if st.undoes != nil {
		return st.undoes
	}
	return st
}

// root returns the agent's step with which a chain of undos began.
func (st *step) root() *step {
	for st.undoes != nil {
		st = st.undoes
	}
	return st
}

// own reports whether a call is part of its step's effect, rather than of its unwinding.
func (c *call) own() bool { return c.Inverse == 0 || c.step.undoes != nil }

// entry returns what the step added to the world, or nil.
func (st *step) entry() *entry {
	for _, c := range st.calls {
		if c.own() && c.entry != nil {
			return c.entry
		}
	}
	return nil
}

func (o *oracle) observe(e events.Event) {
	o.counts[e.Body.Kind()]++
	switch b := e.Body.(type) {
	case *events.CatalogLoaded:
		o.version = b.Version
		for _, in := range o.order {
			in.promise = nil // it was made under another catalog
		}
	case *events.EpochStarted:
		o.epochBegan = e.Time
	case *events.SessionOpened:
		o.sessions[b.Session] = b
	case *events.SessionClosed:
		o.closed[b.Session] = true
	case *events.HaltPlaced:
		o.halts[b.Scope] = true
	case *events.HaltLifted:
		delete(o.halts, b.Scope)
		for _, in := range o.order { // a resolution can trip the very halt that was to end its intent
			if p := in.promise; p != nil && !p.underWay && len(p.sends) == 0 {
				in.promise = nil
			}
		}
	case *events.SavepointCreated:
		if b.Agent == "" && o.live == 0 {
			o.savepoints[b.Name] = o.picture()
		}
	case *events.IntentProposed:
		o.proposed(e, b)
	case *events.AttentionRaised:
		o.raisedFor(b)
	}
	if in := o.intents[e.Intent]; in != nil {
		o.observeIntent(e, in)
		o.observeStep(e, in)
		o.observeOpen(e, in)
		o.observeCourse(e, in)
		switch in.last = e.Position; e.Body.(type) {
		case *events.StepReading, *events.StepPrepared, *events.IntentResumed, *events.StepExtended:
		default:
			in.turned = o.moments
		}
	}
}

func (o *oracle) proposed(e events.Event, b *events.IntentProposed) {
	in := &intent{id: e.Intent, key: b.Key, session: o.sessions[b.Session], undo: b.Undo, proposed: o.moments, alone: o.live == 0}
	for i, w := range o.wishes[in.id] {
		in.steps = append(in.steps, &step{in: in, n: i + 1, wish: w})
	}
	for _, other := range o.order {
		if other.alone = other.alone && other.end != ""; in.key != "" && other.key == in.key && other.end != rules.Refused {
			o.fail("one intent per key", "%s and %s both have the key %s", other.id, in.id, in.key)
		}
	}
	o.intents[in.id], o.order = in, append(o.order, in)
	o.live++
}

func (o *oracle) observeIntent(e events.Event, in *intent) {
	switch b := e.Body.(type) {
	case *events.UndoPlanned:
		for _, planned := range b.Steps {
			origin := o.intents[planned.Undoes.Intent].steps[planned.Undoes.Step-1]
			st := &step{in: in, n: len(in.steps) + 1, undoes: origin, forced: in.undo.OnConflict == rules.OnConflictForce}
			st.plan(planned.Calls)
			in.steps, o.untidy = append(in.steps, st), o.untidy || st.forced
		}
	case *events.UndoRevised:
		for _, revised := range b.Steps {
			in.steps[revised.Step-1].inverses = nil
		}
	case *events.UndoChecked:
		if slices.ContainsFunc(in.steps, func(st *step) bool { return st.approved != 0 && e.Time >= st.approved }) {
			o.fail("approval", "%s began after its approval ran out", in.id)
		}
	case *events.ApprovalRequested:
		if in.asked, in.voters = b, nil; b.Step != 0 {
			o.counts["late approval"]++
		}
	case *events.ApprovalVoted:
		o.voted(e, in, b)
	case *events.ApprovalGranted:
		if in.session != nil && e.Actor == rules.RoleApprover+":"+in.session.Requester || b.PlanHash != in.asked.PlanHash || e.Time >= in.asked.Expires {
			o.fail("approval", "%s was approved by its requester, too late, or for another plan", in.id)
		}
		for _, ask := range in.asked.Asks {
			in.steps[ask.Step-1].approved, in.steps[ask.Step-1].voters = in.asked.Expires, in.voters
		}
	case *events.ApprovalDenied, *events.ApprovalExpired:
		in.stopped = e.Position
	case *events.IntentStopped:
		o.counts["stopped: "+reason(b.Cause)]++
	case *events.IntentStuck:
		o.counts["stuck: "+b.Cause.Code]++
	case *events.IntentResolved:
		if o.counts["resolved: "+b.As]++; b.As == rules.ResolveForce {
			in.steps[b.Step-1].forced, o.untidy = true, true
		}
	case *events.IntentRefused:
		o.counts["refused: "+reason(b.Refusal)]++
		o.ended(in, rules.Refused)
	case *events.IntentCommitted:
		o.ended(in, rules.Committed)
	case *events.IntentAborted:
		o.ended(in, rules.Aborted)
	case *events.IntentCompensated:
		o.ended(in, rules.Compensated)
	case *events.IntentPartial:
		o.ended(in, rules.Partial)
	}
}

func reason(f events.Failure) string { return strings.TrimSpace(f.Code + " " + f.Rule) }

func (st *step) plan(calls []events.Call) {
	for _, c := range calls {
		st.inverses = append(st.inverses, opNamed(c.Op))
	}
}

func (o *oracle) observeStep(e events.Event, in *intent) {
	switch b := e.Body.(type) {
	case *events.InversePlanned:
		in.steps[b.Step-1].plan(b.Calls)
	case *events.StepPrepared:
		o.prepared(e, in.steps[b.Step-1], b)
	case *events.StepRenewed:
		st := in.steps[b.Step-1]
		if e.Actor == "amends" {
			o.counts["started over"]++
		}
		if st.calls = slices.DeleteFunc(st.calls, func(c *call) bool {
			if c.Ref == b.Ref && (c.entry != nil || c.intact != fields{} && !o.overwritten(st)) {
				o.fail("no effect twice", "%s, step %d, gets a new key for a call that took effect", in.id, st.n)
			}
			c.replaced = c.Ref == b.Ref
			return c.replaced
		}); in.pivoted {
			o.counts["renewed past the point of no return"]++
		}
		if b.Inverse == 0 {
			st.prior = fields{}
		}
	case *events.StepDeferred:
		o.counts["deferred: "+b.Error.Code]++
		if refusesConditions(b.Error) {
			in.steps[b.Step-1].conditionRefused = true
		}
	case *events.StepUnknown:
		st := in.steps[b.Step-1]
		st.doubt, st.conditionRefused = true, st.conditionRefused || refusesConditions(b.Error)
		o.counts["unknown: "+b.Error.Code]++
	case *events.StepReconciled:
		if o.counts["found: "+string(b.Finding)]++; b.Finding == events.FoundAbsent {
			in.steps[b.Step-1].doubt = false
		}
	case *events.StepFailed:
		in.steps[b.Step-1].doubt = false
	case *events.StepApplied:
		st := in.steps[b.Step-1]
		for _, c := range st.calls {
			c.applied = c.applied || c.Ref == b.Ref
		}
		if st.doubt = false; st.root().op.local() {
			o.writeRecord(st, b.Inverse > 0)
		}
	case *events.StepChecked:
		st := in.steps[b.Step-1]
		if b.Inverse == 0 || st.undoes != nil {
			st.checked = o.moments
		}
		if st.between = 0; b.Left != "" {
			st.between = o.moments
		}
	case *events.StepKept:
		st := in.steps[b.Step-1]
		if st.kept, st.keptInDoubt, o.untidy = true, st.doubt, true; b.Why.Code == rules.CodeCancelled {
			o.counts["left by a cancelled undo"]++
			if slices.ContainsFunc(st.calls, func(c *call) bool { return c.entry != nil || c.applied }) {
				o.fail("undo whole", "a cancel left step %d of %s half taken back", st.n, in.id)
			}
		}
	case *events.StepCompensated:
		o.compensated(in.steps[b.Step-1])
	}
}

func (o *oracle) prepared(e events.Event, st *step, b *events.StepPrepared) {
	i := slices.IndexFunc(st.calls, func(c *call) bool { return c.Ref == b.Ref })
	if i < 0 {
		c := &call{Ref: b.Ref, step: st, op: st.op, position: e.Position}
		if c.found = foundIn(b); b.Inverse > 0 { // a forced inverse may run its calls again
			c.op = st.inverses[(b.Inverse-1)%len(st.inverses)]
		}
		if o.calls[b.Key] != nil || b.Key == "" {
			o.fail("one key per call", "the key %q is not new", b.Key)
		}
		o.calls[b.Key], i, st.calls = c, len(st.calls), append(st.calls, c)
	}
	c := st.calls[i]
	if b.Inverse > 0 && (len(st.inverses) == 1 || b.Inverse == 1 && !st.doubt) {
		st.guardedFrom = st.in.turned
	}
	a := &attempt{call: c, deadline: b.Deadline, guardedFrom: st.guardedFrom, between: st.between, turned: st.in.turned}
	c.attempts = append(c.attempts, a)
	if st.in.undo != nil && st.in.stopped != 0 && e.Position > st.in.stopped && !st.doubt && !slices.ContainsFunc(st.calls, func(c *call) bool { return c.applied }) {
		o.fail("cancel", "%s began step %d after it was cancelled", st.in.id, st.n)
	}
	if o.halts[events.Scope{Target: c.op.target()}] {
		o.fail("halt", "%s prepared a call of a halted target", st.in.id)
	}
	if b.Inverse == 0 {
		o.checkAuthority(e, st, b)
	} else {
		o.checkOrder(st)
	}
}

func refusesConditions(why events.Failure) bool {
	return why.Code == target.CodeCondition && strings.Contains(why.Message, "status 400")
}

// checkAuthority judges a forward attempt.
func (o *oracle) checkAuthority(e events.Event, st *step, b *events.StepPrepared) {
	in, s, strict := st.in, st.in.session, o.versions[1].Version
	asks := st.op.charges() && st.cents > largeCents || st.op.target() == "mail" && s.Requester != trusted || st.op.name == "shop.set_when" && foundOdd(b)
	switch {
	case in.stopped != 0 && e.Position > in.stopped:
		o.fail("cancel", "%s prepared step %d after it was cancelled or denied", in.id, st.n)
	case o.halts[events.Scope{}], o.halts[events.Scope{Agent: s.Agent}], o.halts[events.Scope{Session: s.Session}]:
		o.fail("halt", "%s prepared step %d during a halt", in.id, st.n)
	case !in.extended && (o.closed[s.Session] || e.Time >= s.Expires):
		o.fail("authority", "%s prepared step %d after its session ended", in.id, st.n)
	case st.op.name == withdrawnOp && (o.version == strict || s.Catalog == strict):
		o.fail("authority", "%s prepared %s, which is withdrawn", in.id, st.op.name)
	case asks && e.Time >= st.approved:
		o.fail("approval", "%s prepared step %d without an approval in force", in.id, st.n)
	case !o.hasQuorum(e, st):
		o.fail("quorum", "%s prepared step %d with the votes of %v", in.id, st.n, st.voters)
	case in.unwinding != nil:
		o.fail("newest first", "%s went forward after it began to unwind", in.id)
	}
}

// checkOrder judges an attempt of an inverse.
func (o *oracle) checkOrder(st *step) {
	in := st.in
	if before := in.unwinding; before != nil && before != st {
		if !before.compensated && !before.kept {
			o.fail("newest first", "%s began the inverse of step %d before that of step %d had ended", in.id, st.n, before.n)
		}
		// A step that was redone is taken back by way of the redo, which has an order of its own.
		if a, b := before.origin(), st.origin(); a.in == b.in && a.turn() < b.turn() && (a.undoes == nil || a.in.id == in.undo.Intent) {
			o.fail("newest first", "%s took back step %d of %s before step %d", in.id, a.n, a.in.id, b.n)
		}
	}
	in.unwinding = st
}
