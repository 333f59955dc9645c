package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
)

// A Course is where an intent heads once it is resolved.
type Course string

// The courses.
const (
	CourseForward Course = "forward" // its steps go on
	CourseBack    Course = "back"    // its inverses do
	CourseWait    Course = "wait"    // it needs a person again
	CourseEnd     Course = "end"
)

// A Way is one answer to an intent that waits for an operator, with what follows from it.
type Way struct {
	As       string
	Result   string // ResultOptional or ResultRequired, if it takes the target's answer
	Course   Course
	Sends    []Send      // the first StepsMax
	Counts   []SendCount // of them all
	PlanHash string
}

// A Send is a write that a Way leads to.
type Send struct {
	Step    int
	Op      string
	Args    events.Payload // zero where they are not yet known, or are made from a secret
	Inverse bool
	Maybe   bool // it waits on an answer, an approval or a result that is still to come
}

// A SendCount is how many of a Way's writes have one op.
type SendCount struct {
	Op    string
	Count int
}

// Ways tries out each resolution that an intent takes now, and changes nothing.
func (s *State) Ways(in *Intent, now events.Time) (ways []Way) {
	st := s.stepInQuestion(in)
	for _, as := range in.Resolutions(st) {
		t := s.tryWay(in, as, now)
		t.way = Way{As: as, Result: in.takesResult(st, as), Course: t.course, PlanHash: t.hash}
		t.list(now)
		s.fail(t.Err())
		ways = append(ways, t.way)
	}
	return ways
}

// A trial is a copy of an intent on which a resolution has been played.
type trial struct {
	*Machine
	in, before *Intent
	course     Course
	hash       string
	way        Way
	stops      bool // a halt, a loss of authority or the want of a result will stop it
	maybe      bool // holds for every send from here on
}

// tryWay plays the resolution, and then the intent's own moves, up to its next request to a target.
func (s *State) tryWay(in *Intent, as string, now events.Time) *trial {
	m := &Machine{State: s.scratch(), record: func(*events.Event) error { return nil }, scheduler: newScheduler(), locks: newLockTable()}
	t := &trial{Machine: m, in: m.Intent(in.ID), before: in}
	m.emit(Resolve{By: Principal{Role: RoleOperator}, As: as}.taken(m, t.in, now), now)
	result := in.takesResult(s.stepInQuestion(in), as)
	// It stops short of planning inverses, since they may be made from a result that the operator has yet to give.
	for !t.in.Final() && t.in.Undo == nil && t.in.Task != TaskPlan && m.Err() == nil && result != ResultRequired {
		binds := func(b events.Bind) bool { return b.Step == in.At.Step }
		if t.stops = result != "" && t.in.Phase == Running && slices.ContainsFunc(m.stepInQuestion(t.in).Bind, binds); t.stops {
			break // it goes on only if the operator gives that result
		}
		tr := m.proceed(t.in, now)
		if len(tr.bodies) == 0 {
			break
		}
		if _, sends := tr.bodies[0].(*events.StepPrepared); sends {
			break
		}
		m.play(t.in, tr, now)
	}
	switch {
	case t.in.Final():
		t.course = CourseEnd
	case t.in.Approval != nil && t.in.Undo == nil:
		t.course, t.maybe = CourseForward, true
	case t.in.NeedsPerson():
		t.course = CourseWait
	case t.in.Phase == Compensating || t.in.Undo != nil:
		t.course = CourseBack
	default:
		t.course = CourseForward
		if t.in.Phase == Running && t.in.Stop == nil {
			tr, _ := m.permitted(t.in, now)
			t.stops = t.stops || len(tr.bodies) > 0
		}
	}
	t.hash = events.Digest(fmt.Appendf(nil, "%s %d %v %t %t %s %s", in.ID, in.Asked, in.At.Ref, in.At.InDoubt, in.Stop != nil || t.stops, as, t.course))[:32]
	return t
}

func (t *trial) send(s Send) {
	if s.Maybe = s.Maybe || t.maybe; len(t.way.Sends) < StepsMax {
		t.way.Sends = append(t.way.Sends, s)
	}
	i := slices.IndexFunc(t.way.Counts, func(c SendCount) bool { return c.Op == s.Op })
	if i < 0 {
		i, t.way.Counts = len(t.way.Counts), append(t.way.Counts, SendCount{Op: s.Op})
	}
	t.way.Counts[i].Count++
}

func (t *trial) list(now events.Time) {
	in := t.in
	switch {
	case t.course == CourseEnd, t.course == CourseWait:
	case t.course == CourseForward:
		t.listSteps(now)
	case in.Undo != nil && in.Cancelled():
		if st := t.stepInQuestion(in); in.midStep(st) {
			t.maybe = t.asksFirst() // if its first call turns out absent, the step is left
			t.listInverses(in.At.Step)
		}
	case in.Undo != nil:
		for n := max(in.At.Step, 1); n <= in.Steps; n++ {
			t.listInverses(n)
		}
	default:
		t.listUnwinding()
	}
}

// asksFirst reports whether the call that the intent is at is looked up before it is sent again.
func (t *trial) asksFirst() bool {
	if t.in.At.Stage != StageSettle {
		return false
	}
	c := t.capability(t.in)
	return c.Retry != catalog.RetrySafe || c.Lookup != nil || t.before.Restored
}

func (t *trial) listSteps(now events.Time) {
	in := t.in
	if in.Stop == nil {
		t.maybe = t.maybe || t.stops // a resume may come first
		t.listForward(now)
	}
	if (in.Stop != nil || t.stops) && !in.onlyForward() { // it only waits to learn what became of this call
		t.maybe = in.At.InDoubt || t.stops
		t.listUnwinding()
	}
}

func (t *trial) listForward(now events.Time) {
	in, first := t.in, max(t.in.At.Step, 1)
	for n := range t.remaining(in) {
		st := t.Step(in, n)
		if st.Refusal != nil && t.goesOnWithout(in, st, st.Refusal) {
			continue
		}
		if st.Refusal != nil || t.catalogChanged(in) && st.Forward.State != CallApplied && t.stepWithdrawn(t.Authority(in.Session), in, n) != nil {
			return // it will be stuck there
		}
		if i, beside := in.besideAt(n); beside && i < len(in.Beside) && in.Beside[i].Cause != nil { // it has failed ahead of its turn
			var skips bool
			if in.focus(i, func() { skips = t.skipsFailure(in) }); skips {
				continue
			}
			t.stops = true
			return
		}
		if st.Class == events.Read || st.Forward.State == CallApplied {
			continue
		}
		// An add that has yet to have its turn may be held, or may be under way already.
		s := Send{Step: n, Op: st.Forward.Op, Maybe: n == first && t.asksFirst() || n != t.before.At.Step && in.adding()}
		if len(st.Bind) == 0 || st.Forward.Attempts > 0 {
			s.Args = st.Forward.Args
		}
		for _, b := range st.Bind {
			source := t.Step(in, b.Step)
			t.maybe = t.maybe || source.Skipped != nil || t.awaitsResult(b.Step)
		}
		t.maybe = t.maybe || st.approvalLapsed(now) || st.Class == events.Irreversible && st.Approved == nil && st.Waiver == "" && st.Forward.Attempts == 0
		t.send(s)
	}
}

// awaitsResult reports whether step n has only the result that the operator may give with this way.
func (t *trial) awaitsResult(n int) bool { return t.way.Result != "" && n == t.before.At.Step }

func (t *trial) listUnwinding() {
	for n := range t.Backward(t.in) {
		st := t.Step(t.in, n)
		_, beside := t.in.besideAt(n)
		switch open := t.in.At.Ref == (events.Ref{Step: n}) && t.in.Task == TaskCall; {
		case (open || beside && !t.in.passed(n)) && st.Forward.Attempts > 0 && st.Class != events.Read:
			t.maybe = true
			for _, op := range t.Capability(t.in, st, st.Forward.Op).InverseOps() {
				t.send(Send{Step: n, Op: op, Inverse: true})
			}
		case st.CompensatedAt != 0, st.Kept != nil, st.Class == events.Read, st.Class == events.Irreversible:
		case len(st.Inverses) > 0:
			t.listInverses(n)
		case st.Forward.State != CallApplied && st.Forward.State != CallUnknown:
		case !t.planInverses(n, st):
			return // it will be stuck there
		}
	}
}

func (t *trial) listInverses(n int) {
	st := t.Step(t.in, n)
	if st.PlanError != nil {
		return
	}
	for i, a := range st.Inverses {
		ref := events.Ref{Step: n, Inverse: i + 1}
		if i >= st.Round && a.State != CallApplied {
			t.send(Send{Step: n, Op: a.Op, Args: a.Args, Inverse: true, Maybe: ref == t.in.At.Ref && t.asksFirst()})
		}
	}
}

// planInverses lists the inverses of a step that has none on record, and reports whether there will be any way past it.
func (t *trial) planInverses(n int, st *Step) bool {
	w := t.CallRecord(t.in, n, st, st.Forward)
	calls, why := w.Inverse(t.vault)
	if st.PlanError != nil && !t.awaitsResult(n) {
		return false
	}
	if why != nil && why.Code != CodeIrreversible {
		if !t.awaitsResult(n) && st.Forward.State != CallUnknown && t.in.At.Stage != StageCheck {
			return false
		}
		t.maybe = t.maybe || t.way.Result != ResultRequired
		for _, op := range w.Capability.InverseOps() {
			t.send(Send{Step: n, Op: op, Inverse: true})
		}
		return true
	}
	shown := t.publicInverse(w)
	for i, call := range calls {
		if i >= len(shown) || !bytes.Equal(shown[i].Args.JSON, call.Args.JSON) {
			call.Args = events.Payload{}
		}
		t.send(Send{Step: n, Op: call.Op, Args: call.Args, Inverse: true})
	}
	return true
}

// publicInverse works a step's inverse out from what anyone may see of it.
func (t *trial) publicInverse(w CallRecord) []events.Call {
	e, err := w.effect(t.vault.Public)
	calls, failed := w.Capability.Inverse(e.Scope)
	if cmp.Or(err, failed) != nil {
		return nil
	}
	return calls
}
