package api

import (
	"cmp"
	"slices"
	"strconv"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
	"example.com/amends/projector"
)

func undo(r *request, q client.UndoRequest) (outcome, error) {
	switch filtered := q.Subject != "" || q.Requester != "" || !q.Since.IsZero(); {
	case !filtered && !q.Until.IsZero():
		return outcome{}, invalid("field /until: alone it would undo the whole ledger up to then; give subject, requester or since too")
	case q.Last < 0:
		return outcome{}, invalid("field /last: it must be 1 or more")
	case countSet(q.Intent != "", q.Session != "", q.Last > 0, filtered) != 1:
		return outcome{}, invalid("give exactly one of intent, session and last, or else any of subject, requester, since and until")
	}
	u := events.Undo{
		Intent: q.Intent, Session: q.Session, Last: q.Last, OnConflict: q.OnConflict, PlanHash: q.PlanHash,
		Requester: q.Requester, Since: ledgerTime(q.Since), Until: ledgerTime(q.Until),
	}
	err := cmp.Or(label("intent", q.Intent, nameBytesMax), label("session", q.Session, nameBytesMax),
		label("subject", q.Subject, subjectBytesMax), label("requester", q.Requester, requesterBytesMax), r.listRows(q.Rows))
	if err == nil && q.Subject != "" {
		err = r.view(func(v *projector.View) error {
			u.Subject = v.SubjectRef(q.Subject)
			return nil
		})
	}
	if err != nil {
		return outcome{}, err
	}
	return r.takeBack(tenant.UndoRequest{
		Undo: u, Key: q.Key, Note: q.Note, DryRun: q.DryRun, Wait: r.wait(q.Wait, waitDefault),
	})
}

func restore(r *request, q client.RestoreRequest) (outcome, error) {
	if err := cmp.Or(required("name", q.Name, nameBytesMax), r.listRows(q.Rows)); err != nil {
		return outcome{}, err
	}
	return r.takeBack(tenant.UndoRequest{
		Undo: events.Undo{Savepoint: q.Name, OnConflict: q.OnConflict, PlanHash: q.PlanHash},
		Key:  q.Key, Note: q.Note, DryRun: q.DryRun, Wait: r.wait(q.Wait, waitDefault),
	})
}

func (r *request) takeBack(u tenant.UndoRequest) (outcome, error) {
	u.By, u.Undo.OnConflict = r.by, cmp.Or(u.Undo.OnConflict, rules.OnConflictRefuse)
	err := cmp.Or(bounded("key", u.Key, keyBytesMax), bounded("note", u.Note, noteBytesMax), label("plan_hash", u.Undo.PlanHash, nameBytesMax),
		oneOf("on_conflict", u.Undo.OnConflict, rules.OnConflictRefuse, rules.OnConflictKeep, rules.OnConflictForce))
	if err != nil {
		return outcome{}, err
	}
	snap, err := r.tenant.Undo(r.ctx, u)
	return outcome{Snapshot: snap, dryRun: u.DryRun}, err
}

func wireUndo(u *events.Undo) *client.UndoTerms {
	if u == nil {
		return nil
	}
	return &client.UndoTerms{
		Savepoint: u.Savepoint, Intent: u.Intent, Session: u.Session, Last: u.Last,
		Subject: u.Subject, Requester: u.Requester, Since: u.Since.Std(), Until: u.Until.Std(), OnConflict: u.OnConflict,
	}
}

// addTotals puts in a receipt the counts of all that its lists may leave out.
func (s *receiptSource) addTotals(a *abridger, r *client.Receipt) {
	r.NotUndoneTotal, r.ConflictsTotal = max(s.Kept, len(r.NotUndone)), s.ConflictsTotal
	if s.Stuck != nil {
		r.ConflictsTotal += len(s.Stuck.Conflicts) + s.Stuck.Unlisted
	}
	if s.Summary == nil || s.Refusal != nil && !s.dryRun {
		return
	}
	r.Plan = &client.UndoPlan{Sends: wireTallies(a, s.Summary.Sends), Leaves: wireTallies(a, s.Summary.Leaves)}
	if !s.Final() {
		left := 0
		for _, t := range s.Summary.Leaves {
			left += t.Count
		}
		r.NotUndoneTotal = max(r.NotUndoneTotal, left)
	}
}

func wireTallies(a *abridger, tallies []events.Tally) []client.Tally {
	wired := make([]client.Tally, len(tallies))
	for i, t := range tallies {
		wired[i] = client.Tally{Op: t.Op, Count: t.Count, Class: string(t.Class), Code: t.Code, CannotUndo: a.text(t.CannotUndo)}
	}
	return wired
}

func createSavepoint(r *request, q client.SavepointRequest) (*client.Savepoint, error) {
	if err := required("name", q.Name, nameBytesMax); err != nil {
		return nil, err
	}
	reply, err := r.do(rules.CreateSavepoint{By: r.by, Name: q.Name})
	return &client.Savepoint{Name: q.Name, Position: reply.Position}, err
}

func listSavepoints(r *request, q client.SavepointsRequest) (*client.SavepointsReply, error) {
	after, limit, err := positionPage(q.After, q.Limit)
	if err != nil {
		return nil, err
	}
	order := cmp.Compare[uint64]
	if q.NewestFirst {
		order = func(a, b uint64) int { return cmp.Compare(b, a) }
	}
	// The views order savepoints by owner and name, so the page is picked out as they pass.
	picked := []client.Savepoint{}
	err = r.view(func(v *projector.View) error {
		owner := r.owner(v)
		return v.Savepoints(func(s *rules.Savepoint) bool {
			if (after == 0 || order(s.Position, after) > 0) && (!r.isAgent() || s.Owner == owner) {
				i, _ := slices.BinarySearchFunc(picked, s.Position, func(s client.Savepoint, p uint64) int { return order(s.Position, p) })
				picked = slices.Insert(picked, i, client.Savepoint{
					Name: s.Name, Position: s.Position, Time: s.Time.Std(), By: s.By, Agent: s.Agent, Requester: s.Requester,
				})
				picked = picked[:min(len(picked), limit+1)]
			}
			return true
		})
	})
	reply := &client.SavepointsReply{Savepoints: picked}
	if len(picked) > limit {
		reply.Savepoints, reply.Next = picked[:limit], strconv.FormatUint(picked[limit-1].Position, 10)
	}
	return reply, err
}

// owner returns an agent's own Owner, and for anyone else the operators'.
func (r *request) owner(v *projector.View) rules.Owner {
	if r.isAgent() {
		return v.Session(r.by.Name).Owner()
	}
	return rules.Owner{}
}
