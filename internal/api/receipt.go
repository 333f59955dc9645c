package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// timelineMomentsMax bounds a receipt's timeline. Past it the middle gives way.
const timelineMomentsMax = 5000

// A receiptSource is all that a receipt is made from.
type receiptSource struct {
	outcome
	situation            situation
	origins              map[events.StepID]*rules.Step // of an undo: the steps that it takes back
	later                []rules.NumberedStep          // of a long undo: the kept steps beyond the snapshot's
	showBlocks, showWays bool
	ways                 []rules.Way
	voter                *rules.Principal // the caller, if a person who may be asked
	whyNot               *events.Failure  // their yes would not count
	public               func(events.Payload) json.RawMessage
	rows                 *client.RowsPage // nil lists none
	toAgent              bool
}

func (r *request) receipt(o outcome) (reply []byte, err error) {
	if o.task != nil {
		return taskReply(o.task)
	}
	if r.by.Role == agent && o.Undo == nil && (o.Approval != nil || len(o.Previews) > 0) {
		o.Snapshot = readable(o.Snapshot)
	}
	if r.by.Role == agent {
		o.Snapshot = r.tenant.ForAgent(o.Snapshot)
	}
	source := receiptSource{outcome: o, situation: situation{Intent: &o.Intent, step: o.Row(o.Focus()), behind: o.Behind, quorums: o.Quorums, dryRun: o.dryRun && o.Position == 0}}
	source.public, source.rows, source.toAgent = r.public, r.rows, r.by.Role == agent
	if r.rows == nil && o.Only == 0 && (o.dryRun || o.Approval != nil || o.Undo != nil) {
		source.rows = &client.RowsPage{}
	}
	source.showBlocks = r.by.Role != agent
	source.showWays = r.by.Role != agent && o.Resolvable() && (o.Task != rules.TaskCall || o.Restored)
	if o.Approval != nil && !o.dryRun && (r.by.Role == operator || r.by.Role == approver) {
		source.voter = &r.by
	}
	if o.Undo != nil || source.voter != nil || source.showWays || mayBeHeld(&o.Intent) || mayBeFenced(&o.Intent) {
		// Without these details the receipt is still true, and the caller needs it.
		_ = r.glance(source.complete)
	}
	for _, allowed := range allowances {
		a := &abridger{allowance: allowed}
		if reply, err = source.encode(a); err != nil || len(reply) < replyBytesMax {
			break
		}
	}
	return reply, err
}

func (s *receiptSource) encode(a *abridger) ([]byte, error) {
	if s.Only != 0 {
		reply := s.buildAdd(a)
		a.fill(s.public)
		reply.Abridged = a.abridged
		return userjson.Encode(reply)
	}
	receipt := s.build(a)
	a.fill(s.public)
	receipt.Abridged = a.abridged
	return userjson.Encode(receipt)
}

// readable leaves out the previews that would show an agent a record or file that its grant does not let it read.
func readable(whole *rules.Snapshot) *rules.Snapshot {
	hidden := func(p events.Preview) bool {
		st := whole.Row(p.Step)
		return st == nil || whole.Capability(st, st.Forward.Op).Traits().ReadsState && !grantReads(whole, st)
	}
	s := *whole
	if s.Previews = slices.DeleteFunc(slices.Clone(s.Previews), hidden); s.Approval != nil {
		approval := *s.Approval
		approval.Previews = slices.DeleteFunc(slices.Clone(approval.Previews), hidden)
		s.Approval = &approval
	}
	return &s
}

// grantReads reports whether an intent's grant lets its agent read a step's target at will.
func grantReads(s *rules.Snapshot, st *rules.Step) bool {
	name := s.Capability(st, opOf(st)).Target.Name
	return s.Terms != nil && slices.ContainsFunc(s.Terms.Grant.Ops, func(op string) bool {
		granted := s.Capability(st, op)
		traits := granted.Traits()
		return granted.Target.Name == name && traits.ReadsState && (granted.Class == events.Read || traits.Unnamed && !traits.Borrows)
	})
}

// complete adds what the snapshot does not hold.
func (s *receiptSource) complete(v *projector.View) error {
	if s.voter != nil {
		s.whyNot = v.WhyNotApprove(*s.voter, &s.Intent)
	}
	stored := v.Intent(s.ID)
	if stored != nil && stored.Asked == s.Asked && stored.At.Ref == s.At.Ref && stored.Phase == s.Phase {
		if s.showWays {
			s.ways = v.Ways(stored, events.At(clock.Now()))
		}
		if s.situation.held = heldBy(v, stored); mayBeFenced(stored) {
			s.situation.fenced = v.FencedUntil(stored, events.At(clock.Now()))
		}
	}
	if s.Undo == nil {
		return nil
	}
	s.origins = map[events.StepID]*rules.Step{}
	unseen := s.Kept
	for i := range s.StepRows {
		st := &s.StepRows[i]
		if _, s.origins[*st.Undoes] = v.Find(*st.Undoes); st.Kept != nil {
			unseen--
		}
	}
	if stored == nil {
		for _, st := range s.Later {
			_, s.origins[*st.Undoes] = v.Find(*st.Undoes)
		}
		return nil
	}
	if n := s.situation.Focus(); n > len(s.StepRows) {
		s.situation.step = v.Step(stored, n)
	}
	for n := len(s.StepRows) + 1; n <= s.Steps && len(s.later) < min(unseen, rules.StepsMax); n++ {
		if st := v.Step(stored, n); st.Kept != nil {
			s.later = append(s.later, rules.NumberedStep{N: n, Step: st})
			_, s.origins[*st.Undoes] = v.Find(*st.Undoes)
		}
	}
	return nil
}

func (s *receiptSource) build(a *abridger) *client.Receipt {
	r := &client.Receipt{
		ID: s.ID, Key: s.Key, Note: s.Note, State: s.State(), PlanHash: s.PlanHash, Session: s.Session, Agent: s.Agent, Requester: s.Requester,
		Subjects: wireSubjects(s.Subjects), Undo: wireUndo(s.Undo),
		DryRun: s.dryRun, NeedsPerson: s.NeedsPerson(), Resolutions: s.situation.resolutions(),
		Refusal: a.failure(refusalOf(&s.Intent)), Cause: a.failure(s.situation.why()), Approver: nameOf(s.Approver),
		Steps: make([]client.StepReceipt, len(s.StepRows)), StepsTotal: s.Steps, NotUndone: []client.NotUndone{},
		UndoneBy: s.UndoneBy, ProposedAt: s.ProposedAt.Std(), EndedAt: s.EndedAt.Std(),
	}
	happened, command := s.situation.explain()
	r.Ways, r.Dismissable, r.NoReturn = s.situation.wireWays(a, s.ways), s.Dismissable(), s.NoReturn
	for _, waits := range first(a, s.Unjudged, rules.StepsMax+10*a.items) {
		r.Unjudged = append(r.Unjudged, client.Ask(waits))
	}
	r.Happened, r.Next, r.WaitsFor = happened, withCommand(happened, command), s.Behind
	if r.Stalled = s.At.Stalled; s.AwaitsProcess() {
		r.NeedsTool = strings.TrimSuffix(s.Row(s.At.Step).CallState(s.At.Inverse).Op, catalog.UndoSuffix)
	}
	if s.showBlocks {
		r.Blocks = s.Blocks
	}
	if s.Opened() {
		r.OnFailure, r.Idle, r.Committing = client.OnFailureUnwind, client.Wait(s.Open.Idle), s.Open.Committing
		if s.Open.Continue {
			r.OnFailure = client.OnFailureContinue
		}
	}
	if s.situation.dryRun { // It is in no ledger, so nobody can show or approve it.
		r.ID, r.NeedsPerson = "", false
	}
	for i := range s.StepRows {
		st := &s.StepRows[i]
		s.step(a, &r.Steps[i], i+1)
		s.noteKept(a, r, rules.NumberedStep{N: i + 1, Step: st})
		if st.Undoes != nil && !slices.Contains(r.Undoes, st.Undoes.Intent) {
			r.Undoes = append(r.Undoes, st.Undoes.Intent)
		}
	}
	for _, st := range slices.Concat(s.Later, s.later) {
		s.noteKept(a, r, st)
	}
	s.addTotals(a, r)
	s.approval(a, r)
	s.votes(r)
	conflicts := s.Conflicts
	if s.Stuck != nil {
		r.Stuck, conflicts = a.failure(&s.Stuck.Cause), slices.Concat(s.Stuck.Conflicts, conflicts)
	}
	r.Conflicts = wireConflicts(a, conflicts)
	if !s.noTimeline && !s.situation.dryRun {
		r.Timeline = s.timeline(a)
	}
	return r
}

// refusalOf returns the rule's no that ended an intent, before it began or half-way.
func refusalOf(in *rules.Intent) *events.Failure {
	if in.Refusal == nil && in.Phase != rules.Committed {
		return in.StoppedByRule()
	}
	return in.Refusal
}

// noteKept lists a step that was not taken back, or in an undo will not be.
func (s *receiptSource) noteKept(a *abridger, r *client.Receipt, st rules.NumberedStep) {
	why := st.Kept
	if why == nil && st.Undoes != nil && !s.Final() {
		why = st.PlanError
	}
	if why == nil {
		return
	}
	kept := client.NotUndone{Step: st.N, Op: opOf(st.Step), Code: why.Code, Reason: a.text(why.Message), Undoes: (*client.StepID)(st.Undoes)}
	if st.Undoes != nil {
		kept.Op = cmp.Or(opOf(s.origins[*st.Undoes]), kept.Op)
	}
	if slices.ContainsFunc(st.Inverses, func(call rules.CallState) bool { return call.State == rules.CallApplied }) {
		kept.Reason += " (part of its inverse did apply)"
	}
	r.NotUndone = append(r.NotUndone, kept)
}

func (s *receiptSource) approval(a *abridger, r *client.Receipt) {
	previews := s.Previews
	if r.Approval = wireApproval(a, s.Approval); s.Approval != nil && len(previews) == 0 {
		previews = s.Approval.Previews
	}
	wired := wirePreviews(a, previews)
	for i, p := range previews {
		if p.Step >= 1 && p.Step <= len(r.Steps) {
			r.Steps[p.Step-1].Preview = &wired[i]
		}
	}
}

func wireApproval(a *abridger, asked *events.ApprovalRequested) *client.Approval {
	if asked == nil {
		return nil
	}
	wired := &client.Approval{PlanHash: asked.PlanHash, Expires: asked.Expires.Std(), Step: asked.Step, Previews: wirePreviews(a, asked.Previews)}
	for _, ask := range first(a, asked.Asks, rules.StepsMax+10*a.items) {
		wired.Asks = append(wired.Asks, client.Ask(ask))
	}
	a.value(&wired.Args, asked.Args)
	return wired
}

func wirePreviews(a *abridger, previews []events.Preview) []client.Preview {
	wired := make([]client.Preview, len(previews))
	for i, p := range previews {
		wired[i].Step = p.Step
		a.value(&wired[i].Before, p.Before)
		a.value(&wired[i].After, p.After)
	}
	return wired
}

func wireConflicts(a *abridger, conflicts []events.Conflict) []client.Conflict {
	wired := make([]client.Conflict, len(conflicts))
	for i, c := range conflicts {
		wired[i] = client.Conflict{Resource: c.Resource, Field: a.text(c.Field), By: c.By, Note: a.text(c.Note), Unforceable: c.Unforceable}
		a.value(&wired[i].Before, c.Before)
		a.value(&wired[i].After, c.After)
		a.value(&wired[i].Now, c.Now)
	}
	return wired
}

func (s *receiptSource) timeline(a *abridger) []client.Moment {
	var all []client.Moment
	add := func(step int, log []rules.Moment) {
		for _, m := range log {
			all = append(all, client.Moment{
				Position: m.Position, Time: m.Time.Std(), Kind: m.Kind, Step: step, Inverse: m.Inverse, Actor: m.Actor, Note: a.text(m.Note),
			})
		}
	}
	add(0, s.Log)
	for i := range s.StepRows {
		add(i+1, s.StepRows[i].Log)
	}
	slices.SortFunc(all, func(x, y client.Moment) int { return cmp.Compare(x.Position, y.Position) })
	half := min(timelineMomentsMax/2, 10+10*a.items)
	if left := len(all) - 2*half; left > 1 {
		gap := client.Moment{Position: all[half].Position, Time: all[half].Time, Kind: "omitted", Note: fmt.Sprintf("%d events; amends export has them", left)}
		all, a.abridged = slices.Replace(all, half, half+left, gap), true
	}
	return all
}
