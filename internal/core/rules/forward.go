package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// What expressions can see before a step's read, after it, and after the call.
const (
	knownAtOnce   = expr.Args | expr.SessionVar | expr.Step | expr.Now
	knownAtCall   = knownAtOnce | expr.Before
	knownAtResult = knownAtCall | expr.Result
)

// forward moves a running intent that is not an undo.
func (m *Machine) forward(in *Intent, now events.Time) transition {
	at := in.At
	switch {
	case in.Cause != nil && in.Stop == nil && m.skipsFailure(in):
		return m.skip(in, in.Cause)
	case in.Cause != nil:
		return turnBack(in, in.Cause)
	case at.Stage == StageCheck:
		return m.atTarget(in, now, &events.StepReading{Ref: at.Ref, After: true})
	case at.Step > in.Steps && in.adding() && in.Stop == nil:
		return m.afterLastAdd(in, now)
	case at.Step > in.Steps && !in.adding() && (in.Stop == nil || in.onlyForward()):
		return m.finish(in)
	case in.Stop != nil && at.InDoubt:
		return do(m.stillUnknown(in, in.Stop, now))
	case in.Stop != nil && (at.Stage == StageResend || in.Stop.Step == at.Step):
		return do(&events.StepFailed{Ref: at.Ref, Error: *in.Stop})
	case in.Stop != nil:
		return turnBack(in, in.Stop)
	}
	if st := m.Step(in, at.Step); st.Refusal != nil && m.goesOnWithout(in, st, st.Refusal) {
		return m.skip(in, st.Refusal)
	} else if st.Refusal != nil {
		return m.stop(in, st.Refusal)
	}
	return m.startCall(in, now)
}

// startCall takes the step that an intent is at towards its next attempt.
func (m *Machine) startCall(in *Intent, now events.Time) transition {
	at := in.At
	if tr, barred := m.gate(in, now); barred {
		return tr
	}
	if in.Wanted != nil {
		return m.lock(in, now, &events.LockGranted{})
	}
	if in.ReadAhead {
		return m.readAhead(in, now)
	}
	c, why := m.candidate(in)
	if why != nil {
		return m.unfit(in, why)
	}
	if in.Released || in.Opened() {
		c.late = c.resources
	}
	if addresses := addressLocks(m.vault, c.capability, c.scope); addresses != nil && m.heldSource(in, c.step) == 0 {
		c.late = slices.Concat(c.late, addresses)
	}
	reads := c.step.Class == events.Read
	if missing := in.lacks(c.late, reads); missing != nil {
		return m.take(in, missing, reads)
	}
	if tr, held := m.putOff(in, c, c.step.Class, "", now); held {
		return tr
	}
	if c.capability.Delay > 0 && !at.Delayed && at.Stage == StageStart {
		return do(&events.StepDelayed{Step: at.Step, Until: now.Add(c.capability.Delay)})
	}
	if wait, must := m.waitToCall(in, c.resources, now); must {
		return wait
	}
	if at.Stage == StageStart && (hasReads(c.capability) || m.policyReads(in, c.capability.Op)) || in.rereads(c) {
		// A read is a request too, so arguments that the policy denies are not even read with.
		if why := m.Authority(in.Session).Judge(m.question(in, c, knownAtOnce, now)).Refusal; why != nil {
			return m.refuse(in, why)
		}
		return do(&events.StepReading{Ref: at.Ref})
	}
	return m.prepare(in, c, ReadReport{}, now)
}

func hasReads(c *catalog.Capability) bool { return c.Traits().ReadsState || len(c.Reads) > 0 }

// policyReads reports whether the policy reads anything to judge a step.
func (s *State) policyReads(in *Intent, op string) bool { return len(s.terms(in).PolicyReads(op)) > 0 }

// keepReadings returns the policy's readings for the current step: fresh ones, or else those of its first attempt.
// They are kept in memory only. A step that is sent again after a restart has passed the rules that needed them.
func (in *Intent) keepReadings(fresh authority.Readings) authority.Readings {
	if fresh != nil {
		if in.readings == nil {
			in.readings = map[int]authority.Readings{}
		}
		in.readings[in.At.Step] = fresh
	}
	return in.readings[in.At.Step]
}

// gate checks again what was checked at authorization, and may have changed since.
func (m *Machine) gate(in *Intent, now events.Time) (tr transition, barred bool) {
	if tr, barred := m.permitted(in, now); barred {
		return tr, true
	}
	return m.outdated(in, in.At.Step, now)
}

// outdated stops an intent if the approval of step n has run out.
func (m *Machine) outdated(in *Intent, n int, now events.Time) (tr transition, barred bool) {
	if st := m.Step(in, n); st.approvalLapsed(now) {
		approved := st.Approved
		return m.expire(in, approved.PlanHash, atStep(n, refusal(CodeExpired, approved.Rules[0],
			"the approval ran out at %s, before this step could start; submit the intent again", approved.Expires))), true
	}
	return transition{}, false
}

// waitToCall holds back an attempt, of a step or of an inverse.
func (m *Machine) waitToCall(in *Intent, resources []string, now events.Time) (wait transition, must bool) {
	if until := m.fenced(in, resources, now); until != 0 {
		return transition{until: until}, true
	}
	return m.waitForTarget(in, now)
}

// FencedUntil returns until when a fence holds up the call that an intent is at, or 0.
func (s *State) FencedUntil(in *Intent, now events.Time) events.Time {
	switch st := s.Step(in, in.At.Step); {
	case in.At.Inverse == 0:
		return s.fencedUntil(fenceAround(&st.Forward), now)
	case in.At.Inverse <= len(st.Inverses):
		return s.fencedUntil(fenceAround(&CallState{Op: s.currentCall(in).Op, Resources: st.takenBack()}), now)
	}
	return 0
}

// fenced returns until when an earlier attempt may land on what the current call changes, or 0.
func (m *Machine) fenced(in *Intent, resources []string, now events.Time) events.Time {
	if len(m.Tenant().Fences) == 0 {
		return 0
	}
	return m.fencedUntil(fenceAround(&CallState{Op: m.currentCall(in).Op, Resources: resources}), now)
}

// A candidate is a step on its way to an attempt, with its binds filled in.
type candidate struct {
	step       *Step
	capability *catalog.Capability
	scope      expr.Scope
	resources  []string
	late       []string // those of resources that may not be locked yet
}

func (s *State) candidate(in *Intent) (candidate, *events.Failure) {
	n := in.At.Step
	st := s.Step(in, n)
	c := candidate{step: st, capability: s.capability(in), resources: st.Forward.Resources}
	c.scope = expr.Scope{
		Args: s.open(st.Forward.Args), Before: s.open(st.Forward.Before), Key: s.callKey(in), Now: st.Forward.Now.Std(),
		Session: expr.Session{Agent: in.Agent, Requester: in.Requester, Params: s.params(s.Session(in.Session).Opened.Params)},
	}
	if len(st.Bind) == 0 || st.Forward.Attempts > 0 || s.heldSource(in, st) != 0 {
		return c, nil
	}
	var err error
	if c.scope.Args, err = s.bind(in, st, c.scope.Args); err == nil {
		err = c.capability.Validate(c.scope.Args, nil)
	}
	if err == nil && !c.capability.Traits().Hosted {
		c.resources, err = c.capability.Resources(c.scope, knownAtOnce, nil)
	}
	if err == nil {
		err = cmp.Or(s.checkSecretBinds(in, c), s.standInBound(in, c))
	}
	if err != nil {
		return c, badStep(n, st.Forward.Op, err)
	}
	c.late = c.resources
	return c, nil
}

func badStep(n int, op string, err error) *events.Failure {
	return atStep(n, refusal(CodeSchema, "input", "step %d (%s): %v", n, op, err))
}

// argsBytesMax bounds one step's arguments once its binds are filled in.
const argsBytesMax = 32 << 20

func (s *State) bind(in *Intent, st *Step, args []byte) ([]byte, error) {
	for _, b := range st.Bind {
		value, ok := userjson.Get(s.open(s.Step(in, b.Step).Forward.Result), b.From)
		if !ok {
			return nil, fmt.Errorf("bind %q: the result of step %d has nothing at %q", b.To, b.Step, b.From)
		}
		if len(args)+len(value) > argsBytesMax {
			return nil, fmt.Errorf("bind %q: the arguments would pass the limit of %d MiB", b.To, argsBytesMax>>20)
		}
		var err error
		if args, err = userjson.Set(args, b.To, value); err != nil {
			return nil, fmt.Errorf("bind %q: %w", b.To, err)
		}
	}
	return args, userjson.Check(args)
}

// CallKey returns a call's step.key: the same for all its attempts, and for no other call.
func CallKey(intent string, ref events.Ref) string {
	if ref.Inverse == 0 {
		return intent + "-" + strconv.Itoa(ref.Step)
	}
	return intent + "-" + strconv.Itoa(ref.Step) + "-u" + strconv.Itoa(ref.Inverse)
}

// callKey returns the key of the current call. A target would only repeat its no to a key that has failed.
func (s *State) callKey(in *Intent) string {
	key := CallKey(in.ID, in.At.Ref)
	if n := s.currentCall(in).Renewals; n > 0 {
		key += "-r" + strconv.Itoa(n)
	}
	return key
}

func (m *Machine) question(in *Intent, c candidate, known expr.Vars, now events.Time) authority.Question {
	c.scope.Now = now.Std()
	return authority.Question{Step: in.At.Step, Op: c.capability.Op, Class: c.step.Class, Scope: c.scope, Known: known}
}

// prepare opens an attempt of a forward call, now that all about it is known.
func (m *Machine) prepare(in *Intent, c candidate, read ReadReport, now events.Time) transition {
	st, at := c.step, in.At
	prepared := m.attempt(in, read.Reading, now)
	class := st.Class
	if prepared.Attempt == 1 && (len(st.Bind) > 0 || hasReads(c.capability) || read.Reading.State != nil) {
		read.Reading.State = c.stillIrreversible(read.Reading.State)
		c.scope.Before, c.scope.Now = read.Reading.State, now.Std()
		var err error
		if class, prepared.CannotUndo, err = c.complete(read.Reading); err != nil {
			return m.unfit(in, badStep(at.Step, st.Forward.Op, err))
		}
		if missing := in.lacks(c.late, class == events.Read); missing != nil {
			return do(&events.LockRequested{Resources: missing, Shared: class == events.Read}) // and then read again
		}
		if tr, held := m.putOff(in, c, class, prepared.CannotUndo, now); held {
			return tr
		}
		if until := m.fenced(in, c.resources, now); until != 0 { // around a resource that only the read named
			why := failure("settling", "an unanswered call may still land on what this step changes, until %s", until)
			return do(&events.StepDeferred{Ref: at.Ref, Error: *why, Until: until})
		}
		if class != st.Class {
			prepared.Class = class
		}
		if len(st.Bind) > 0 {
			prepared.Args = events.Inline(c.scope.Args)
		}
		if !slices.Equal(c.resources, st.Forward.Resources) {
			prepared.Resources = c.resources
		}
	}
	if prepared.Attempt == 1 && class == events.Read {
		prepared.Unseen = m.heldOn(in, c.reach())
	}
	if lapsed := m.keyLapsed(in, now); lapsed != nil {
		return do(lapsed)
	}
	q := m.question(in, c, knownAtCall, now)
	q.Class, q.Readings = class, in.keepReadings(read.Readings)
	a := m.Authority(in.Session)
	if prepared.Attempt == 1 && !q.Readings.Cover(a.PolicyReads(q.Op)) { // the policy has changed since the read
		return do(&events.StepReading{Ref: at.Ref})
	}
	ruling := a.Judge(q)
	if ruling.Refusal == nil && (m.catalogChanged(in) || a.Opened.Version != a.Current.Version) {
		ruling.Refusal = m.stillFit(ruling.Claims, st.Shares, now)
	}
	if ruling.Refusal == nil {
		prepared.Shares, ruling.Refusal = m.reserve(unreserved(ruling.Claims, st.Shares), now)
	}
	if ruling.Refusal != nil {
		return m.refuse(in, ruling.Refusal)
	}
	if asks := m.unapproved(in, ruling.Asks, read.Reading); asks != nil {
		return m.askLate(in, c, read, asks, ruling, prepared.CannotUndo, now)
	}
	return do(prepared)
}

// complete works out what had to wait for binds or prior state.
func (c *candidate) complete(reading target.Reading) (class events.Class, cannotUndo string, err error) {
	if traits := c.capability.Traits(); !traits.ReadsState && !traits.Hosted {
		if c.resources, err = c.capability.Resources(c.scope, knownAtCall, nil); err != nil {
			return "", "", err
		}
	}
	c.resources = slices.Concat(c.resources, resource.Uncovered(reading.Resources, c.resources))
	c.late = c.resources
	return classify(c.capability, c.scope)
}

// classify gives a step the class that its prior state calls for, and makes sure
// of its way back. cannotUndo is set if that state is what makes it irreversible.
func classify(c *catalog.Capability, s expr.Scope) (class events.Class, cannotUndo string, err error) {
	class, cannotUndo, err = c.ClassFor(s)
	if c.Class == events.Irreversible {
		cannotUndo = ""
	}
	if err == nil && class != events.Irreversible {
		err = c.Precheck(s, knownAtCall)
	}
	return class, cannotUndo, err
}

// attempt returns the event that opens the current call's next attempt.
func (m *Machine) attempt(in *Intent, reading target.Reading, now events.Time) *events.StepPrepared {
	c := m.capability(in)
	prepared := &events.StepPrepared{Ref: in.At.Ref, Attempt: m.currentCall(in).Attempts + 1, Deadline: now.Add(c.Timeout)}
	if prepared.Attempt == 1 {
		prepared.Key = m.callKey(in)
		if !isLocal(c) { // a record's prior state is in its Changes, in the same frame
			prepared.Before = events.Inline(reading.State)
		}
	}
	return prepared
}

// isLocal reports whether a capability has no effect outside the ledger.
func isLocal(c *catalog.Capability) bool { return c.Traits().InLedger }

func unreserved(claims []authority.Claim, held []events.Share) []authority.Claim {
	return slices.DeleteFunc(claims, func(c authority.Claim) bool {
		return slices.ContainsFunc(held, func(s events.Share) bool { return s.Budget == c.Budget.Name && s.Holder == c.Holder })
	})
}

// RuleStateChanged asks again when the prior state is not what the approver was shown.
const RuleStateChanged = "state-changed"

// unapproved returns what a person must be asked before the current step runs, or nil.
func (s *State) unapproved(in *Intent, asks []events.Ask, now target.Reading) []events.Ask {
	n := in.At.Step
	approved := cmp.Or(s.Step(in, n).Approved, &Approved{})
	if now.Digest != "" && s.changedSince(approved, now.Digest) || s.otherRows(approved, now.Touched) {
		return append(asks, events.Ask{Step: n, Rule: RuleStateChanged})
	}
	if slices.ContainsFunc(asks, func(a events.Ask) bool { return !approved.Final || !s.Covers(in, approved, a) }) {
		return asks
	}
	return nil
}

// otherRows reports whether a step is known to touch other rows than were shown.
func (s *State) otherRows(a *Approved, touched string) bool {
	if a == nil || touched == "" || a.Touched == "" {
		return false
	}
	same, _ := s.matches(a.Touched, touched) // what cannot be compared is asked about again
	return !same
}

func (m *Machine) askLate(in *Intent, c candidate, read ReadReport, asks []events.Ask, ruling authority.Ruling, cannotUndo string, now events.Time) transition {
	n := in.At.Step
	if c.step.Forward.Attempts > 0 {
		why, _ := WhyAsked(asks[0].Rule)
		return m.stop(in, atStep(n, refusal(CodeAuthority, asks[0].Rule,
			"this step now needs approval, because %s, so it is not tried again; submit the intent again", why)))
	}
	request := &events.ApprovalRequested{
		PlanHash: m.transient(fmt.Appendf(nil, "%s %d %q %s", in.PlanHash, n, read.Reading.Digest+read.Reading.Touched, c.scope.Args)),
		Asks:     asks, Expires: m.approvalExpiry(in.Session, ruling.Expires, now), Step: n, Args: events.Inline(c.scope.Args),
	}
	if cannotUndo != "" {
		request.Irreversible = []events.CannotUndo{{Step: n, Why: cannotUndo}}
	}
	if read.Reading.Digest+read.Reading.Touched != "" {
		request.Previews = []events.Preview{{
			Step: n, Before: events.Inline(read.PreviewBefore), After: events.Inline(read.PreviewAfter), Digest: read.Reading.Digest,
			Touched: read.Reading.Touched, Changes: Inline(read.Reading.Changes),
		}}
	}
	return m.ask(in, request)
}
