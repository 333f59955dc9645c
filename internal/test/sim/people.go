package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/amends/compensator"
	"example.com/amends/events"
	"example.com/amends/executor"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// people are the agents, and all who stop, approve, resolve and undo their work.
type people struct {
	*sim
	catalog    int  // the version in the config file
	menu       []op // what this history's agents use
	spread     int  // over how many items
	plain      int  // one step in so many has a bind
	apart      bool // the steps of an intent take the items in turn, so that they may run side by side
	count      int  // of ids given out
	submitted  []submission
	savepoints []rules.CreateSavepoint
}

var operator = rules.Principal{Role: rules.RoleOperator, Name: "root"}

var sessions = []struct{ id, agent, requester string }{{"s1", "alpha", trusted}, {"s2", "alpha", "bob"}, {"s3", "beta", trusted}}

// A wish is a step as its agent means it, with all that is to be bound.
type wish struct {
	op       op
	item     string
	values   fields
	cents    int
	optional bool
	hold     *bool
	mayBeBad bool // its arguments may turn out not to fit
}

type submission struct {
	session, key string
	steps        []events.Step
	wishes       []wish
}

func (p *people) post(c rules.Command) {
	if n := p.leader(); n != nil {
		n.post(c)
	}
}

func (p *people) newID(prefix string) string {
	p.count++
	return fmt.Sprint(prefix, p.count)
}

func (p *people) arrive() {
	for _, s := range sessions {
		ttl := 1000 * time.Hour
		if p.oneIn(20) {
			ttl = p.upTo(time.Minute)
		}
		p.post(rules.OpenSession{By: operator, ID: s.id, TokenHash: s.id, Session: expr.Session{Agent: s.agent, Requester: s.requester}, TTL: ttl})
	}
	p.drain()
	p.spread, p.plain = 1+p.rand.IntN(len(names)), pick(p.sim, 2, 6, 50)
	if p.apart = p.oneIn(3); p.apart {
		p.spread, p.plain = len(names), 50
	}
	hosted := p.oneIn(4) // then items are set by a tool alone, since its locks are not the shop's
	if hosted {
		p.menu = append(p.menu, opNamed(pick(p.sim, "app.set", "app.book", "app.book_keyed", "app.book_manual")))
	}
	unnamed := !hosted && p.oneIn(8) // likewise
	if unnamed {
		p.menu = append(p.menu, opNamed(unnamedOp))
	}
	p.world.conditional = p.oneIn(2)
	for size := 1 + p.rand.IntN(6); len(p.menu) < size; {
		if o := pick(p.sim, ops...); !o.aside && (o.hosted() == hosted || hosted && !o.sets) && (!unnamed || !o.sets) {
			if p.menu = append(p.menu, o); o.local() {
				p.menu = append(p.menu, opNamed("records.put"))
			}
		}
	}
	if p.oneIn(4) { // so that many intents pass a point of no return
		p.menu = append(p.menu, opNamed(pick(p.sim, "mail.send", "mail.post")))
	}
}

// work is the history's script: a few intents, and in some histories then undos among them.
func (p *people) work() {
	undoes := p.oneIn(3) || p.keysDir != ""
	actions, gap := 2+p.rand.IntN(3), pick(p.sim, 10*time.Millisecond, 300*time.Millisecond, 5*time.Second)
	patient := pick(p.sim, 0, 1, 3) // in 4: the chance of waiting until all is still
	if undoes {
		actions, patient = 4+p.rand.IntN(5), patient+1
	}
	opens := pick(p.sim, 0, 2, 4) // in 4: the chance that an intent is built one call at a time
	faultsFrom := 0
	if undoes && p.oneIn(2) { // so that there is much to undo
		faultsFrom = 2
	}
	for i := 0; i < actions && p.violation == ""; i++ {
		if i == faultsFrom {
			p.faultsLeft = faultsMax
		}
		if p.keysDir != "" && i >= 1 && p.oneIn(3) {
			p.erase()
		}
		switch {
		case undoes && i < 3 && p.oneIn(4):
			p.savepoint()
		case undoes && i >= 2 && !p.oneIn(4):
			p.undo()
		case p.rand.IntN(4) < opens:
			p.converse()
		default:
			p.submit()
		}
		if p.rand.IntN(4) < patient {
			p.drain()
		} else {
			until := p.now.Add(p.upTo(gap))
			p.at(until, func() {})
			p.runUntil(until)
		}
	}
}

func (p *people) submit() {
	sub := p.compose()
	if len(p.submitted) > 0 && p.oneIn(10) {
		sub = pick(p.sim, p.submitted...)
	}
	p.submitted = append(p.submitted, sub)
	n := p.leader()
	if n == nil || p.oracle.sessions[sub.session] == nil {
		return
	}
	c := rules.Submit{ID: p.newID("i"), Session: sub.session, Key: sub.key}
	r := executor.Reviewer{Env: env{n}, Authority: n.machine.Authority(c.Session), Intent: c.ID}
	if r.Review(sub.steps); r.Plan.Refusal == nil && len(r.Plan.Asks) > 0 {
		_ = r.ReadAhead(context.Background(), true) // what cannot be read now is read again
	}
	c.Plan = r.Plan
	p.oracle.wishes[c.ID] = sub.wishes
	n.post(c)
}

func (p *people) compose() submission {
	sub := submission{session: pick(p.sim, sessions...).id, key: p.newID("k")}
	for range 1 + p.rand.IntN(pick(p.sim, 3, 3, 4)) {
		w := wish{op: pick(p.sim, p.menu...), item: names[p.rand.IntN(p.spread)], cents: 10 + p.rand.IntN(85)}
		w.values = fields{p.world.newValue(), p.world.newValue()}
		if w.optional = p.oneIn(8); p.apart {
			w.item = names[(len(sub.steps)+p.count)%p.spread]
		}
		var binds []events.Bind
		if to := w.bindable(); to != "" && p.oneIn(p.plain) {
			echo := wish{op: opNamed("shop.echo"), item: w.item, cents: w.cents}
			sub.add(echo, nil)
			binds = []events.Bind{{To: to, Step: len(sub.steps), From: "/item"}}
			if w.op.charges() {
				binds = append(binds, events.Bind{To: "/cents", Step: len(sub.steps), From: "/cents"})
			}
		}
		sub.add(w, binds)
	}
	return sub
}

// bindable points to the argument that names the step's item, if it has one.
func (w wish) bindable() string {
	switch {
	case w.op.local():
		return "/id"
	case w.op.sets, w.op.charges():
		return "/item"
	}
	return ""
}

func (sub *submission) add(w wish, binds []events.Bind) {
	shown := w
	if binds != nil {
		shown.item, shown.cents = "unbound", w.cents%2
	}
	sub.wishes = append(sub.wishes, w)
	step := events.Step{Op: w.op.name, Args: events.Inline(shown.args()), Bind: binds, Optional: w.optional}
	if w.op.hosted() && w.op.sets {
		step.Resources = []string{"app/items/" + w.item}
	}
	sub.steps = append(sub.steps, step)
}

func (w wish) args() []byte {
	x, y := w.values[0], w.values[1]
	switch name := w.op.name; {
	case name == "shop.set_both":
		return fmt.Appendf(nil, `{"item":%q,"x":%d,"y":%d}`, w.item, x, y)
	case name == "shop.set_y":
		return fmt.Appendf(nil, `{"item":%q,"y":%d}`, w.item, y)
	case w.op.sets:
		return fmt.Appendf(nil, `{"item":%q,"x":%d}`, w.item, x)
	case w.op.charges(), name == "shop.echo":
		return fmt.Appendf(nil, `{"item":%q,"cents":%d}`, w.item, w.cents)
	case name == "records.put", name == "records.create":
		return fmt.Appendf(nil, `{"collection":"r","id":%q,"value":%s}`, w.item, w.values.json())
	case name == "records.patch":
		return fmt.Appendf(nil, `{"collection":"r","id":%q,"patch":{"%c":%d}}`, w.item, "xy"[w.patched()], x)
	case w.op.local():
		return fmt.Appendf(nil, `{"collection":"r","id":%q}`, w.item)
	}
	return []byte("{}")
}

// patched returns the field that a patch sets.
func (w wish) patched() int { return w.cents % 2 }

func (p *people) someone() rules.Principal {
	if p.oneIn(3) {
		return rules.Principal{Role: rules.RoleAgent, Name: pick(p.sim, sessions...).id}
	}
	return operator
}

func (p *people) savepoint() {
	c := rules.CreateSavepoint{By: p.someone(), Name: p.newID("p")}
	p.savepoints = append(p.savepoints, c)
	p.post(c)
}

func (p *people) undo() {
	by := p.someone()
	u := events.Undo{OnConflict: pick(p.sim, rules.OnConflictRefuse, rules.OnConflictRefuse, rules.OnConflictKeep, rules.OnConflictForce)}
	standing := slices.DeleteFunc(slices.Clone(p.oracle.order), func(in *intent) bool { return in.end != rules.Committed && in.end != rules.Partial })
	switch kind := p.rand.IntN(8); {
	case kind < 3 && len(p.savepoints) > 0:
		savepoint := pick(p.sim, p.savepoints...)
		by, u.Savepoint = savepoint.By, savepoint.Name
	case len(standing) == 0:
		p.submit()
		return
	case kind == 3:
		u.Last = 1 + p.rand.IntN(2)
	case kind == 4:
		u.Session = pick(p.sim, sessions...).id
	default:
		in := pick(p.sim, standing[len(standing)-1], pick(p.sim, standing...))
		if u.Intent = in.id; by != operator && in.session != nil {
			by.Name = in.session.Session
		}
	}
	if p.proposeUndo(by, u); p.oneIn(5) {
		p.counts["undos raced"]++
		p.after(p.lag()*4, func() { p.proposeUndo(operator, u) })
	}
}

func (p *people) proposeUndo(by rules.Principal, u events.Undo) {
	n := p.leader()
	if n == nil {
		return
	}
	c := rules.ProposeUndo{By: by, ID: p.newID("u"), Undo: u}
	err := n.view(func(v *projector.View) error {
		if err := compensator.CheckSelection(v, v.OwnerOf(by), u); err != nil || !p.oneIn(10) {
			return err
		}
		_, err := compensator.DryRun(context.Background(), env{n}, v, c)
		p.must(err)
		return nil
	})
	if why, futile := errors.AsType[*events.Failure](err); futile {
		c.NothingToDo = why
	} else {
		p.must(err)
	}
	n.post(c)
}
