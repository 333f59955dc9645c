package sim

import (
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
)

// ended judges an intent's last event, while nothing else can yet have touched its resources.
func (o *oracle) ended(in *intent, end rules.Phase) {
	in.end = end
	o.live--
	o.commitRecords(in)
	if kept := slices.ContainsFunc(in.steps, func(st *step) bool { return st.kept }); kept != (end == rules.Partial) {
		o.fail("partial", "%s ended %s, which does not fit the steps that it kept", in.id, end)
	}
	if in.undo != nil {
		o.undoEnded(in)
		return
	}
	for _, st := range in.steps {
		if end == rules.Committed || end == rules.Partial && !in.unwound || st.kept || !st.op.sets {
			continue
		}
		for _, item := range o.world.items {
			if item[0] == st.values[0] || item[1] == st.values[1] {
				o.fail("nothing left", "%s ended %s, and the value of step %d is still there", in.id, end, st.n)
			}
		}
	}
}

// tip returns the last of the undos that begin at st, and whether st is then in force.
func (st *step) tip() (tip *step, inForce bool) {
	for tip, inForce = st, true; tip.undoneBy != nil; inForce = !inForce {
		tip = tip.undoneBy
	}
	return tip, inForce
}

func (o *oracle) undoEnded(in *intent) {
	o.counts["undo "+in.undo.OnConflict+": "+string(in.end)]++
	for _, st := range in.steps {
		if done := in.end == rules.Committed || in.end == rules.Partial; done != (st.compensated || st.kept) || !done && st.calls != nil {
			o.fail("undo whole", "%s ended %s, which does not fit its step %d", in.id, in.end, st.n)
		}
	}
	if in.end != rules.Committed {
		return
	}
	if named := o.intents[in.undo.Intent]; named != nil {
		o.checkUndone(in, named)
	}
	if then := o.savepoints[in.undo.Savepoint]; then != nil && in.alone && !o.untidy && slices.Max(o.outside[:]) < then.moment {
		o.counts["restore compared"]++
		if now := o.picture(); now.items != then.items || now.records != then.records || now.standing != then.standing {
			o.fail("restore", "%s committed, and left %+v where the savepoint had %+v", in.id, *now, *then)
		}
	}
}

// checkUndone wants nothing of an undone intent left in force, but for what a
// concurrent redo, which this undo did not see at all, has brought back.
func (o *oracle) checkUndone(undo, named *intent) {
	for _, st := range named.steps {
		changed := st.entry() != nil || st.root().op.sets && st.prior != (fields{}) || st.root().op.local() && st.prior != st.written
		stood := st.undoes != nil && st.compensated || st.undoes == nil && (!named.unwound || st.kept)
		tip, inForce := st.tip()
		seen := tip == st || undo.alone || slices.ContainsFunc(undo.steps, func(u *step) bool { return u.undoes.in == tip.in })
		if changed && stood && inForce && seen {
			o.fail("undo whole", "%s committed, and step %d of %s is still in force", undo.id, st.n, named.id)
		}
	}
}

// A picture is all that a restore has to bring back.
type picture struct {
	moment         int
	items, records [len(names)]fields
	standing       uint64 // a bit for each entry of an agent's that is in force
}

func (o *oracle) picture() *picture {
	p := &picture{moment: o.moments, items: o.world.items, records: o.records}
	for _, e := range o.world.entries {
		if e.call == nil || e.call.Inverse > 0 {
			continue
		}
		for answer := e; answer != nil; answer = answer.answer {
			p.standing ^= 1 << e.id
		}
	}
	return p
}

// conclude judges the whole history, once every intent has ended and every request has landed.
func (o *oracle) conclude(n *node) {
	spent := map[string]int64{}
	for _, in := range o.order {
		for _, st := range in.steps {
			if o.checkStep(st); st.op.name != "" && st.op.charges() && (st.entry() != nil || st.keptInDoubt) {
				spent[in.session.Agent] += int64(st.cents)
			}
		}
	}
	for _, s := range sessions {
		if used := n.machine.Used("spend", "agent:"+s.agent, 0, o.now).IntPart(); used != spent[s.agent] {
			o.fail("budget", "the ledger counts %d cents for %s, and the world %d", used, s.agent, spent[s.agent])
		}
		for _, account := range [][2]string{{"spend", "agent:" + s.agent}, {"mails", "tenant"}, {"releases", "requester:" + s.requester}} {
			if held := n.machine.Used(account[0], account[1], 1, never); !held.IsZero() {
				o.fail("nothing held", "%s of the budget %s is still held", held, account[0])
			}
		}
	}
	if o.keysDir == "" {
		o.checkReplay(n)
	} else { // the writer's rows are in the clear, and a replay's are sealed
		o.checkHistories(n)
	}
	o.checkFree(n)
}

// checkStep holds what the receipt says of a step against its effects.
func (o *oracle) checkStep(st *step) {
	in, e := st.in, st.origin().entry()
	answered := e != nil && e.answer != nil && (e.answer.call == nil && st.undoes == nil || e.answer.call != nil && e.answer.call.step == st)
	wrong := func(check, what string) {
		o.fail(check, "%s ended %s, but its step %d %s", in.id, in.end, st.n, what)
	}
	switch {
	case st.keptInDoubt:
		o.counts["kept in doubt"]++
	case answered && !st.compensated && e.answer.call != nil:
		wrong("partial", "was taken back, and the receipt does not say so")
	case st.undoes != nil, !st.op.sets && !st.op.adds():
	case st.skipped && st.checked == 0:
		if !o.overwritten(st) && slices.ContainsFunc(st.calls, func(c *call) bool { return c.effects > 0 }) {
			wrong("all applied", "is listed as skipped, and took effect")
		}
	case st.skipped:
	case in.end == rules.Committed, in.end == rules.Partial && !in.unwound:
		// Without a post-condition, an outsider's value passes for the target's own form of the step's.
		masked := st.op.noticed && o.outside[st.at] > in.proposed
		if len(st.calls) != 1 || st.calls[0].effects == 0 || st.calls[0].intact != st.calls[0].wants && !masked {
			wrong("all applied", "did not take effect, or not whole")
		}
	case st.kept && st.calls[0].effects == 0:
		wrong("partial", "is listed as left, and never took effect")
	case !st.kept && e != nil && !answered:
		wrong("nothing left", "still stands")
	}
}

// checkReplay wants the stored frames alone to give the rows that the writer has.
func (o *oracle) checkReplay(n *node) {
	written, replayed := n.store, newStore()
	o.must(n.rows.Drain(written.put))
	o.replay(replayed, o.head.Seq)
	if key := written.differs(replayed); key != "" {
		o.fail("replay", "the row %q is %q, and after a replay %q", key, written.rows[key], replayed.rows[key])
	}
}

// checkFree proposes an intent that needs every lock. None of its events is stored.
func (o *oracle) checkFree(n *node) {
	m := n.machine
	if m.Busy() != 0 {
		o.fail("nothing held", "%d slots are still taken", m.Busy())
	}
	n.batch = &batch{}
	plan := rules.Plan{Catalog: o.version, Locks: []string{"shop", "app", "mail", "records", "@undo"}}
	for _, c := range []rules.Command{
		rules.OpenSession{By: operator, ID: "probe", Session: expr.Session{Agent: "alpha"}, TTL: time.Hour},
		rules.Submit{ID: "probe", Session: "probe", Plan: plan},
	} {
		_, err := m.Do(c, o.now)
		o.must(err)
	}
	for more := true; more && o.violation == ""; {
		var err error
		more, err = m.Advance(o.now)
		o.must(err)
	}
	if !slices.ContainsFunc(n.batch.events, func(e events.Event) bool { return e.Body.Kind() == "intent.started" }) {
		o.fail("nothing held", "a lock is still held, though every intent has ended")
	}
}
