package sim

import (
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// interfere is what may happen just after any frame.
func (p *people) interfere() {
	if p.fault(p.odds.outsider, "outside write") {
		p.after(p.lag(), func() { p.world.writeFromOutside(p.rand.IntN(p.spread)) })
	}
	if all := p.oracle.order; len(all) > 0 && p.fault(p.odds.cancel, "cancel") {
		p.cancel(pick(p.sim, all[len(all)-1], pick(p.sim, all...)))
	}
	if p.fault(p.odds.halt, "halt") {
		s := pick(p.sim, sessions...)
		if p.oneIn(6) {
			p.post(rules.CloseSession{By: operator, Session: s.id})
			return
		}
		p.post(rules.PlaceHalt{By: operator, Scope: pick(p.sim,
			events.Scope{}, events.Scope{Agent: s.agent}, events.Scope{Session: s.id}, events.Scope{Target: pick(p.sim, p.menu...).target()})})
	}
	if p.fault(p.odds.reload, "reload") {
		p.catalog = 1 - p.catalog
		p.post(rules.LoadCatalog{Catalog: p.versions[p.catalog]})
	}
}

func (p *people) cancel(in *intent) {
	n := p.leader()
	if n == nil {
		return
	}
	n.ask(request{
		command: func(*rules.Machine) rules.Command { return rules.Cancel{By: operator, Intent: in.id} },
		recorded: func(r rules.Reply) {
			if r.Rejected == nil && in.stopped == 0 && !n.stale() {
				in.stopped = r.Position
			}
		},
	})
}

// observe has people react to an event, sooner or later, or not before the end.
func (p *people) observe(e events.Event) {
	react := func(do func()) {
		if !p.oneIn(8) {
			p.after(pick(p.sim, p.lag(), p.upTo(timeout), p.upTo(keyLifetime)), do)
		}
	}
	switch b := e.Body.(type) {
	case *events.HaltPlaced:
		react(func() { p.post(rules.LiftHalt{By: operator, Scope: b.Scope}) })
	case *events.ApprovalRequested:
		for range pick(p.sim, 1, 1, 2) {
			by := rules.Principal{Role: rules.RoleApprover, Name: pick(p.sim, "cy", "cy", "cy", "di", "di", "bob")}
			react(func() { p.post(rules.Decide{By: by, Intent: e.Intent, PlanHash: b.PlanHash, Approve: !p.oneIn(6)}) })
		}
	case *events.ApprovalVoted:
		for range 3 {
			by := rules.Principal{Role: rules.RoleApprover, Name: pick(p.sim, "bob", "cy", "CY", "di", "di", "ed")}
			p.after(p.lag(), func() { p.post(rules.Decide{By: by, Intent: e.Intent, PlanHash: b.PlanHash, Approve: true}) })
		}
	case *events.StepCompensated:
		// Another undo arrives in the middle of this one, for any link of the chain.
		if st := p.oracle.intents[e.Intent].steps[b.Step-1]; st.undoes != nil && p.faultsLeft > 0 && p.oneIn(6) {
			u := events.Undo{Intent: pick(p.sim, st.undoes, st.root()).in.id, OnConflict: st.in.undo.OnConflict}
			p.faultsLeft--
			p.after(p.lag(), func() { p.proposeUndo(operator, u) })
		}
	case *events.IntentStuck, *events.StepStalled:
		react(func() { p.resolve(e.Intent) })
	case *events.StepReconciled:
		if b.Finding == events.FoundPerson {
			react(func() { p.resolve(e.Intent) })
		}
	case *events.StepUnknown:
		if p.oneIn(10) { // an operator need not wait for the reconciler to give up
			react(func() { p.resolve(e.Intent) })
		}
	}
}

func (p *people) resolve(id string) {
	n := p.leader()
	if n == nil {
		return
	}
	n.ask(request{command: func(m *rules.Machine) rules.Command {
		in := m.Intent(id)
		if in == nil || !in.Resolvable() || p.head != n.durable || p.oracle.intents[id].last != in.Last {
			return nil
		}
		ways := m.Ways(in, p.now)
		way := pick(p.sim, ways[0], pick(p.sim, ways...))
		c := rules.Resolve{By: operator, Intent: id, As: way.As, PlanHash: way.PlanHash}
		if in.At.Step <= in.Steps && !p.honest(&c, way, in, m.Step(in, in.At.Step)) {
			return nil
		}
		p.oracle.intents[id].offered = &promise{sends: way.Sends, made: p.now}
		return c
	}})
}

// honest reports whether an operator who looks at the world, as it is now, would
// say c. The operator cannot see requests that are still on their way.
func (p *people) honest(c *rules.Resolve, way rules.Way, in *rules.Intent, row *rules.Step) bool {
	st := p.oracle.intents[in.ID].steps[in.At.Step-1]
	key := ""
	if row.PlanError == nil {
		key = row.CallState(in.At.Inverse).Key
	}
	call := p.oracle.calls[key]
	applied := call != nil && call.effects > 0
	switch {
	case c.As == rules.ResolveKeep, c.As == rules.ResolveForce, c.As == rules.ResolveSkip, c.As == rules.ResolveUnwind:
		return true
	case way.Result == rules.ResultRequired:
		c.Result = st.calls[0].result.Body
		return st.entry() == nil || st.entry().answer == nil
	case c.As != rules.ResolveApplied:
		harmless := c.As == rules.ResolveRetry && (!in.At.InDoubt || call.op.asks)
		return harmless || !applied && !p.world.isPending(key)
	case in.At.InDoubt:
		if applied && !p.oneIn(6) {
			c.Result = call.result.Body
		}
		return applied
	case in.At.Stage == rules.StageCheck:
		return applied && p.world.items[call.item].has(call.wants)
	}
	// A refund by hand. If the resolution is then lost, the operator says it again and does nothing else.
	e := st.origin().entry()
	if e == nil || st.undoes != nil || call != nil || in.Stuck == nil { // or it may yet go on by itself
		return false
	}
	if e.answer == nil {
		p.counts["answered by hand"]++
		p.world.add(nil, 0, e.id)
	}
	return true
}

func (f fields) has(wants fields) bool {
	return (wants[0] == 0 || f[0] == wants[0]) && (wants[1] == 0 || f[1] == wants[1])
}

// roundsMax bounds the operator's tries at what is left when the faults have stopped.
const roundsMax = 200

// tidyUp lifts the halts, and then resolves all that waits for a person.
func (p *people) tidyUp() {
	for _, n := range p.nodes {
		if n.stale() {
			n.die()
		}
	}
	for round := 0; ; round++ {
		if p.drain(); p.violation != "" {
			return
		}
		m := p.leader().machine
		live := m.Live()
		busy := slices.IndexFunc(live, func(in *rules.Intent) bool { return !in.NeedsPerson() })
		switch halts := m.Halts(); {
		case round == roundsMax:
			p.fail("liveness", "an operator cannot bring every intent to an end")
		case len(halts) > 0:
			p.post(rules.LiftHalt{By: operator, Scope: halts[0].Scope})
		case busy >= 0:
			p.fail("liveness", "%s is %s, and waits for nothing and nobody", live[busy].ID, live[busy].State())
		case len(live) == 0:
			return
		default:
			p.after(time.Second, func() { p.resolve(live[0].ID) })
		}
	}
}
