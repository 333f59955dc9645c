package api

import (
	"strconv"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/rules"
	"example.com/amends/projector"
)

// rowTextBytesMax bounds a text that a list repeats. The receipt has all of it.
const rowTextBytesMax = 512

func attention(r *request, q client.AttentionRequest) (*client.AttentionReply, error) {
	after, limit, err := positionPage(q.After, q.Limit)
	if err != nil {
		return nil, err
	}
	reply := &client.AttentionReply{Intents: []client.AttentionRow{}}
	return reply, r.view(func(v *projector.View) error {
		for _, in := range v.Live() {
			if !needsAttention(v, in) {
				continue
			}
			switch reply.Total++; {
			case in.Position <= after:
			case len(reply.Intents) < limit:
				reply.Intents, after = append(reply.Intents, attentionRow(v, in)), in.Position
			default:
				reply.Next = strconv.FormatUint(after, 10)
			}
		}
		return nil
	})
}

func needsAttention(v *projector.View, in *rules.Intent) bool {
	return in.NeedsPerson() || heldBy(v, in) != nil
}

// mayBeHeld reports whether an intent is at a call that a halted target would
// hold up. Any other call gives up, and the intent unwinds.
func mayBeHeld(in *rules.Intent) bool {
	at := in.At
	return !in.NeedsPerson() && in.Task == "" && at.Step >= 1 && at.Step <= in.Steps &&
		(at.Doubt || at.Inverse > 0 || at.Stage == rules.StageCheck)
}

// heldBy returns the halt of the target that an intent waits for, or nil.
func heldBy(v *projector.View, in *rules.Intent) *rules.Halt {
	if !mayBeHeld(in) {
		return nil
	}
	target, _, _ := strings.Cut(callAt(v.Step(in, in.At.Step), in.At.Inverse).Op, ".")
	if target == "" {
		return nil
	}
	return v.Halt(events.Scope{Target: target})
}

func attentionRow(v *projector.View, in *rules.Intent) client.AttentionRow {
	s := situation{Intent: in, held: heldBy(v, in)}
	if n := s.focus(); n > 0 {
		s.step = v.Step(in, n)
	}
	row := client.AttentionRow{
		ID: in.ID, State: in.State(), Key: in.Key, Note: clip(in.Note, rowTextBytesMax), Session: in.Session,
		Agent: in.Agent, Requester: in.Requester, PlanHash: in.PlanHash, Step: s.focus(), Op: s.op(),
		Resolutions: s.resolutions(), ProposedAt: in.ProposedAt.Std(),
	}
	row.Happened, row.Next = s.explain()
	if in.Approval != nil {
		row.Expires = in.Approval.Expires.Std()
	}
	return row
}
