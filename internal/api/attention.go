package api

import (
	"math"
	"slices"
	"strconv"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// What a row of a list repeats of a text, and of a step's arguments. The receipt has all of it.
const (
	rowTextBytesMax = 512
	rowArgsBytesMax = 1 << 10
)

func attention(r *request, q client.AttentionRequest) (*client.AttentionReply, error) {
	after, limit, err := positionPage(q.After, q.Limit)
	if err != nil {
		return nil, err
	}
	filter, err := newAttentionFilter(r, q)
	if err != nil {
		return nil, err
	}
	rows, total := newPage[client.AttentionRow](limit), 0
	err = r.view(func(v *projector.View) error {
		live := liveInAttention(v)
		total, filter.Subject = len(live)+v.Tenant().Undismissed, r.subjectRef(v, q.Subject)
		return inAttention(v, live, after, func(in *rules.Intent) bool {
			cursor := strconv.FormatUint(in.Position, 10)
			if filter.passes(v, in) && !rows.add(cursor, func() client.AttentionRow { return r.attentionRow(v, in) }) {
				return false
			}
			if filter.spent() {
				rows.next = cursor
			}
			return rows.next == ""
		})
	})
	return &client.AttentionReply{Intents: rows.rows, Total: total, Next: rows.next}, err
}

// inAttention visits some live intents and the undismissed ones together, oldest first, after a position.
func inAttention(v *projector.View, live []*rules.Intent, after uint64, visit func(*rules.Intent) bool) error {
	more := true
	visitLive := func(before uint64) {
		for ; more && len(live) > 0 && live[0].Position < before; live = live[1:] {
			more = live[0].Position <= after || visit(live[0])
		}
	}
	err := v.Undismissed(after+1, func(in *rules.Intent) bool {
		visitLive(in.Position)
		more = more && visit(in)
		return more
	})
	visitLive(math.MaxUint64)
	return err
}

func liveInAttention(v *projector.View) []*rules.Intent {
	return slices.DeleteFunc(v.Live(), func(in *rules.Intent) bool { return !needsAttention(v, in) })
}

// attentionTotal counts the rows of attention.
func attentionTotal(v *projector.View) int { return len(liveInAttention(v)) + v.Tenant().Undismissed }

func needsAttention(v *projector.View, in *rules.Intent) bool {
	return in.NeedsPerson() || in.At.Stalled || heldBy(v, in) != nil
}

// mayBeHeld reports whether an intent is idle, as one is that waits for a halt to be lifted.
func mayBeHeld(in *rules.Intent) bool {
	return !in.Final() && !in.NeedsPerson() && in.Task == "" && !in.AtRest()
}

// heldBy returns the halt that an intent waits for, or nil.
func heldBy(v *projector.View, in *rules.Intent) *rules.Halt {
	if !mayBeHeld(in) {
		return nil
	}
	at := in.At
	// Any other call gives up at a halted target, and the intent unwinds.
	if at.Step >= 1 && at.Step <= in.Steps && (at.InDoubt || at.Inverse > 0 || at.Stage == rules.StageCheck) {
		target := resource.TargetOf(callAt(v.Step(in, at.Step), at.Inverse).Op)
		if h := v.Halt(events.Scope{Target: target}); h != nil && target != "" {
			return h
		}
	}
	return v.PausedBy(in)
}

func (r *request) attentionRow(v *projector.View, in *rules.Intent) client.AttentionRow {
	s := situation{Intent: in, held: heldBy(v, in), quorums: v.Standings(in)}
	if n := s.Focus(); n > 0 {
		s.step = v.Step(in, n)
	}
	row := client.AttentionRow{
		ID: in.ID, State: in.State(), Key: in.Key, Note: clip(in.Note, rowTextBytesMax), Session: in.Session,
		Agent: in.Agent, Requester: in.Requester, PlanHash: in.PlanHash, Step: s.Focus(), Op: s.op(),
		Resolutions: s.resolutions(), Dismissable: in.Dismissable(), ProposedAt: in.ProposedAt.Std(),
		Subjects: wireSubjects(in.Subjects), StepsTotal: in.Steps, Blocks: r.tenant.Blocks(in.ID),
	}
	row.Happened, row.Next = s.explain()
	args := s.inFocus().Args
	if in.Approval != nil {
		if row.Expires = in.Approval.Expires.Std(); in.Approval.Step == row.Step && !in.Approval.Args.IsZero() {
			args = in.Approval.Args
		}
	}
	row.Args = r.publicWithin(args, rowArgsBytesMax)
	return row
}
