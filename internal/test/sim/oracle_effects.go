package sim

import (
	"slices"

	"example.com/amends/internal/core/rules"
)

// sent judges the nth attempt of a call as it leaves, and returns it, or nil.
func (o *oracle) sent(key string, n int) *attempt {
	c := o.calls[key]
	if c == nil || n < 1 || n > len(c.attempts) || c.attempts[n-1].sent {
		o.fail("no effect without its event", "attempt %d of %s was sent twice, or before it was durably prepared", n, key)
		return nil
	}
	a := c.attempts[n-1]
	if a.sent = true; o.now >= a.deadline && (!c.op.hosted() || n == 1) { // an earlier attempt that still runs extends it
		o.fail("deadline", "%s was sent after its deadline", key)
	}
	if o.running.node.stale() {
		o.counts["sent by a stale node"]++
	}
	return a
}

// landed judges a write as it takes effect.
func (o *oracle) landed(a *attempt) {
	c, st := a.call, a.call.step
	in := st.in
	// Setting a field is the one thing that the catalog calls safe to repeat without a key.
	if c.effects++; c.effects > 1 && (c.op.adds() || c.op.keyed) {
		o.fail("no effect twice", "%s of %s, step %d, took effect twice", c.op.name, in.id, st.n)
	}
	if o.now > a.deadline {
		o.counts["landed after its deadline"]++
	}
	switch {
	case c.replaced:
		o.fail("late arrival", "step %d of %s landed under a key that was given up", st.n, in.id)
	case c.Inverse > 0, st.keptInDoubt && c.op.adds():
	case in.unwinding != nil:
		o.fail("late arrival", "step %d of %s landed beneath an inverse", st.n, in.id)
	case in.end != "" && in.end != rules.Committed && (in.unwound || st.skipped && st.checked == 0 && !st.keptInDoubt):
		o.fail("late arrival", "step %d of %s landed after the intent ended %s", st.n, in.id, in.end)
	}
}

// setting judges a write of one field, just before it is made.
func (o *oracle) setting(a *attempt, item, field int, dropped bool) {
	c, st := a.call, a.call.step
	now, value := o.world.items[item][field], c.wants[field]
	if c.position < o.newest[item] {
		o.fail("late arrival", "a call of %s, step %d, landed on item %s after a later call", st.in.id, st.n, names[item])
	}
	if o.checkGuard(st, item); c.Inverse == 0 {
		o.checkWriteOrder(st, "item "+names[item])
	}
	if o.newest[item] = c.position; c.own() && st.prior[field] == 0 {
		st.at, st.prior[field] = item, now
	}
	if o.checkConditional(a, item, field); dropped {
		return
	}
	if c.intact[field] = value; c.Inverse == 0 {
		if o.born[value] == 0 {
			o.born[value] = o.moments
		}
		return
	}
	// Without entity tags, what was written before the step was read back passes for the step's own doing.
	origin := st.origin()
	later := origin.checked != 0 && o.born[now] > origin.checked && o.born[now] < a.guardedFrom
	later = later || a.between != 0 && o.born[now] > a.between && o.born[now] < a.turned
	if o.world.conditional && o.fromOutside[now] && origin.undoes == nil && !c.op.hosted() && !st.conditionRefused {
		later = true
	}
	if later && now != value && !st.forced && st.root().op.guarded && now != st.root().values[field] {
		o.fail("later change", "%s, step %d, overwrote %d in item %s without force", st.in.id, st.n, now, names[item])
	}
}

// checkConditional wants no step to write over an outsider's value that it has not read, where the target could have refused.
func (o *oracle) checkConditional(a *attempt, item, field int) {
	c, now := a.call, o.world.items[item][field]
	if o.world.conditional && c.Inverse == 0 && c.op.guarded && !c.op.hosted() && !c.step.conditionRefused && o.fromOutside[now] && now != c.found[field] {
		o.fail("outside write", "%s, step %d, overwrote %d in item %s unread", c.step.in.id, c.step.n, now, names[item])
	}
}

// overwritten reports whether an outsider has replaced what a step set. No look-up can find it then, and nothing of it stands.
func (o *oracle) overwritten(st *step) bool {
	return st.op.sets && o.outside[st.at] > o.born[st.values[0]] && !slices.Contains(o.world.items[st.at][:], st.values[0])
}

// adding judges a new entry, which may answer an earlier one.
func (o *oracle) adding(e *entry, of int) {
	if of != 0 && o.world.entries[of-1].answer != nil {
		o.fail("one refund", "entry %d was answered twice", of)
	}
	if e.call == nil {
		return
	}
	st := e.call.step
	if e.call.Inverse > 0 {
		if own := st.origin().entry(); own == nil || own.id != of {
			o.fail("one refund", "%s, step %d, answered entry %d, which is not its own", st.in.id, st.n, of)
		}
		return
	}
	if st.op.charges() && e.cents != st.cents {
		o.fail("arguments", "%s, step %d, charged %d and not %d", st.in.id, st.n, e.cents, st.cents)
	}
	cents, mails := 0, 0
	for _, other := range o.world.entries {
		switch c := other.call; {
		case c == nil || c.Inverse > 0:
		case c.op.charges() && c.step.in.session.Agent == st.in.session.Agent:
			cents += other.cents
		case c.op.target() == "mail" && other.at.Add(mailWindow) > o.now && !c.step.keptInDoubt:
			mails++
		}
	}
	if cents > spendMax || mails > mailsMax {
		o.fail("budget", "with %s, its agent has charged %d cents, and %d mails went out in one window", st.in.id, cents, mails)
	}
}

// compensated judges the claim that a step has been taken back.
func (o *oracle) compensated(st *step) {
	origin := st.origin()
	if st.compensated = true; st.undoes != nil {
		if origin.undoneBy != nil {
			o.fail("one refund", "step %d of %s was undone by both %s and %s", origin.n, origin.in.id, origin.undoneBy.in.id, st.in.id)
		}
		if origin.undoneBy = st; origin.undoes != nil {
			o.counts["undo undone"]++
		}
	}
	if len(st.inverses) > 1 {
		o.counts["inverse of several calls"]++
	}
	switch op := st.root().op; {
	case op.adds():
		if e := origin.entry(); e == nil || e.answer == nil {
			o.fail("taken back", "step %d of %s is called compensated, and its entry is missing or unanswered", origin.n, origin.in.id)
		}
	case op.sets && o.outside[origin.at] < origin.in.proposed:
		if now := o.world.items[origin.at]; !now.has(origin.prior) {
			o.fail("taken back", "step %d of %s is called compensated, but item %s is %v and was %v",
				origin.n, origin.in.id, names[origin.at], now, origin.prior)
		}
	}
}
