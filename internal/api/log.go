package api

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// What one row of the log shows of a step. Its receipt has the rest.
const (
	logArgsBytesMax = 64 << 10
	logResourcesMax = 100
)

var (
	// intentOnlyStates can be looked up in the views. A step's state cannot.
	intentOnlyStates = []string{
		client.StateOpen, client.StateAwaitingApproval, client.StateRunning, client.StateCompensating, client.StateStuck,
		client.StateCommitted, client.StateRefused, client.StateAborted, client.StatePartial,
	}
	stepStates = []string{
		client.StepProposed, client.StepHeld, client.StepPrepared, client.StepApplied, client.StepFailed, client.StepUnknown, client.StepCompensated, client.StepSkipped,
	}
)

// LogStates returns the states by which the log can be filtered.
func LogStates() []string { return slices.Concat(intentOnlyStates, stepStates) }

// A logQuery merges intents' steps and refused requests, in the order of the ledger.
type logQuery struct {
	client.LogRequest
	r        *request
	view     *projector.View
	filter   projector.Filter
	page     *page[client.LogRow]
	position uint64 // with step, the row after which the page starts
	step     int
	refusals []projector.Refusal // that pass the filters and are not yet on the page
}

func auditLog(r *request, asked client.LogRequest) (*client.LogReply, error) {
	q, err := newLogQuery(r, asked)
	if err != nil {
		return nil, err
	}
	err = r.view(q.run)
	return &client.LogReply{Rows: q.page.rows, Next: q.page.next}, cmp.Or(err, r.ctx.Err())
}

func newLogQuery(r *request, asked client.LogRequest) (*logQuery, error) {
	position, step, _ := strings.Cut(asked.After, ".")
	from, limit, err := positionPage(position, asked.Limit)
	if err != nil {
		return nil, err
	}
	q := &logQuery{LogRequest: asked, r: r, page: newPage[client.LogRow](limit), position: from}
	if q.step, err = strconv.Atoi(cmp.Or(step, "0")); err != nil || q.step < 0 || q.step > math.MaxInt32 {
		return nil, badCursor()
	}
	q.filter = projector.Filter{
		Session: q.Session, Agent: q.Agent, Requester: q.Requester, Op: q.Op, From: from, Since: ledgerTime(q.Since), Until: ledgerTime(q.Until),
	}
	switch {
	case q.State == client.StateRefused:
		q.filter.Stopped = true
	case slices.Contains(intentOnlyStates, q.State):
		q.filter.State = q.State
	case q.State != "":
		err = oneOf("state", q.State, LogStates()...)
	}
	return q, cmp.Or(err, label("session", q.Session, nameBytesMax), label("agent", q.Agent, nameBytesMax),
		label("requester", q.Requester, requesterBytesMax), label("subject", q.Subject, subjectBytesMax),
		label("op", q.Op, nameBytesMax), label("intent", q.Intent, nameBytesMax))
}

// ledgerTime brings a time into the years that events.Time can hold.
func ledgerTime(t time.Time) events.Time {
	switch {
	case t.IsZero():
		return 0
	case t.Unix() <= 0:
		return 1
	case t.Year() > 2200:
		return math.MaxInt64
	}
	return events.At(t)
}

func (q *logQuery) run(v *projector.View) error {
	q.view, q.filter.Subject = v, q.r.subjectRef(v, q.Subject)
	from, proposals := q.position+1, func(visit func(projector.Proposal) bool) error { return v.Proposals(q.filter, visit) }
	if q.Intent != "" {
		in := v.Intent(q.Intent)
		if in == nil {
			return rules.NoIntent(q.Intent)
		}
		from, proposals = max(from, in.Position), func(visit func(projector.Proposal) bool) error {
			for _, p := range projector.ProposalsOf(v.State, in) {
				if !visit(p) {
					break
				}
			}
			return nil
		}
	}
	if q.Op == "" && q.Subject == "" && (q.State == "" && q.Intent == "" || q.State == client.StateRefused) {
		err := v.Refusals(from, func(f projector.Refusal) bool {
			if (q.Intent == "" || f.About != nil && f.About.Intent == q.Intent) && q.passes(q.sessionOf(f), f.Time) {
				q.refusals = append(q.refusals, f)
			}
			return len(q.refusals) <= q.page.limit && q.r.ctx.Err() == nil
		})
		if err != nil {
			return err
		}
	}
	room := true
	err := proposals(func(p projector.Proposal) bool {
		room = q.addRefusals(p.Position) && q.addProposal(p)
		return room && q.r.ctx.Err() == nil
	})
	if room {
		q.addRefusals(math.MaxUint64)
	}
	return err
}

func (q *logQuery) passes(by events.SessionOpened, at events.Time) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return is(q.Session, by.Session) && is(q.Agent, by.Agent) && is(q.Requester, by.Requester) && q.filter.Includes(at)
}

// opened returns a session's terms, which are empty for someone who has none.
func (q *logQuery) opened(id string) events.SessionOpened {
	return cmp.Or(q.view.Session(id), &rules.Session{}).Opened
}

// sessionOf returns the session that made a refused request, or whose work it was about.
func (q *logQuery) sessionOf(f projector.Refusal) events.SessionOpened {
	if id, ok := strings.CutPrefix(f.Actor, rules.RoleAgent+":"); ok {
		return q.opened(id)
	}
	about := cmp.Or(f.About, &events.About{})
	return events.SessionOpened{Session: about.Session, Agent: about.Agent, Requester: about.Requester}
}

func rowBy(by events.SessionOpened) client.LogRow {
	return client.LogRow{Session: by.Session, Requester: by.Requester, Agent: by.Agent, AgentVersion: by.AgentVersion, GrantHash: by.GrantHash}
}

// addRefusals adds those that come before a position, and reports whether there is still room.
func (q *logQuery) addRefusals(before uint64) bool {
	for ; len(q.refusals) > 0 && q.refusals[0].Position < before; q.refusals = q.refusals[1:] {
		f := q.refusals[0]
		if !q.page.add(strconv.FormatUint(f.Position, 10), func() client.LogRow {
			row := rowBy(q.sessionOf(f))
			row.Position, row.ProposedAt, row.Actor, row.PolicyVersion = f.Position, f.Time.Std(), f.Actor, f.Catalog
			row.Verb, row.State, row.Refusal = f.Verb, client.StateRefused, (*client.Failure)(&f.Refusal)
			return row
		}) {
			return false
		}
	}
	return true
}

// addProposal adds a row for each step that was proposed there, or one for an intent that has none.
func (q *logQuery) addProposal(p projector.Proposal) bool {
	in := p.Intent
	by, at, from, to := q.opened(in.Session), in.ProposedAt, 1, max(in.Steps, 1)
	if p.Step != 0 {
		at, from, to = q.view.Step(in, p.Step).AddedAt, p.Step, p.Step
	}
	if p.Position < q.position || !q.passes(by, at) || p.Step == 0 && in.Opened() && in.Steps > 0 {
		return true
	}
	if p.Position == q.position {
		from = max(from, q.step+1)
	}
	for n := from; n <= to; n++ {
		var st *rules.Step
		state := in.State()
		if in.Steps > 0 {
			if st = q.view.Step(in, n); in.Phase != rules.Refused {
				state = stepState(in, n, st)
			}
		}
		stopped := in.StopAt(n) != nil || st != nil && st.Refusal != nil
		asRefusal := stopped && q.State == client.StateRefused
		if q.State != "" && q.State != state && q.State != in.State() && !asRefusal || q.Op != "" && !q.callsOp(st) || !q.isAbout(in, n) {
			continue
		}
		if stopped && slices.Contains([]string{client.StepProposed, client.StepSkipped, client.StepFailed}, state) {
			state = client.StateRefused
		}
		if !q.page.add(fmt.Sprintf("%d.%d", p.Position, n), func() client.LogRow { return q.row(by, in, n, st, state) }) {
			return false
		}
	}
	return true
}

// isAbout goes by the whole intent for a refusal, since the step at fault need not be the one that names the subject.
func (q *logQuery) isAbout(in *rules.Intent, n int) bool {
	if ref := q.filter.Subject; ref != "" && in.Steps > 0 && q.State != client.StateRefused {
		return q.view.IsAbout(events.StepID{Intent: in.ID, Step: n}, ref)
	}
	return q.filter.Subject == "" || q.view.Concerns(in.ID, q.filter.Subject)
}

func (q *logQuery) callsOp(st *rules.Step) bool {
	return st != nil && slices.ContainsFunc(st.Calls(), func(a rules.CallState) bool { return catalog.Patterns{q.Op}.Match(a.Op) })
}

func (q *logQuery) row(by events.SessionOpened, in *rules.Intent, n int, st *rules.Step, state string) client.LogRow {
	row := rowBy(by)
	row.Position, row.Intent, row.Key, row.Note, row.Actor = in.Position, in.ID, in.Key, clip(in.Note, rowTextBytesMax), in.Actor
	row.State, row.IntentState, row.Refusal = state, in.State(), (*client.Failure)(cmp.Or(in.StopAt(n), refusalOf(in)))
	row.PolicyVersion, row.PlanHash, row.Approver = cmp.Or(in.Policy, in.Catalog), in.PlanHash, nameOf(in.Approver)
	row.ProposedAt, row.AuthorizedAt, row.ApprovedAt = in.ProposedAt.Std(), in.AuthorizedAt.Std(), in.ApprovedAt.Std()
	if in.Undo != nil {
		if row.Verb = "undo"; in.Undo.Savepoint != "" {
			row.Verb = "restore"
		}
	}
	if st == nil {
		row.Verb = cmp.Or(row.Verb, "begin")
		return row
	}
	if in.Opened() { // each of its steps is judged by itself
		approved := cmp.Or(st.Approved, &rules.Approved{})
		row.Position = st.Position
		row.ProposedAt, row.AuthorizedAt, row.PolicyVersion = st.AddedAt.Std(), st.AddedAt.Std(), cmp.Or(st.Policy, st.Catalog, in.Catalog)
		row.PlanHash, row.Approver, row.ApprovedAt = approved.PlanHash, nameOf(approved.By), approved.At.Std()
		if st.Refusal != nil {
			row.Refusal, row.AuthorizedAt = (*client.Failure)(st.Refusal), time.Time{}
		}
	}
	call := ownCall(st)
	row.Step, row.Op, row.Class, row.Waiver = n, call.Op, string(st.Class), st.Waiver
	row.Args, row.Error = q.r.publicWithin(call.Args, logArgsBytesMax), (*client.Failure)(cmp.Or(st.Kept, call.Error))
	row.Resources = call.Resources[:min(len(call.Resources), logResourcesMax)]
	row.Undoes, row.UndoneBy = (*client.StepID)(st.Undoes), (*client.StepID)(st.UndoneBy)
	row.ExecutedAt, row.Subjects = call.AppliedAt.Std(), wireSubjects(st.Subjects)
	if st.Undoes == nil {
		row.CompensatedAt = st.CompensatedAt.Std()
	}
	return row
}

// nameOf returns the principal's name in an actor.
func nameOf(actor string) string {
	_, name, _ := strings.Cut(actor, ":")
	return name
}
