package sim

import (
	"errors"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/projector"
)

// In a history with subjects each item is a person, who may be erased at any time. Each node then has the
// real vault, on one folder of keys. Its rows and views are sealed, and the oracle hears the events in the clear.

// openVault gives a node its vault.
func (n *node) openVault() {
	if n.vault = (publicVault{}); n.keysDir == "" {
		return
	}
	var err error
	if n.sealer, err = vault.Open(n.keysDir, nil); err != nil {
		panic(err)
	}
	n.vault, n.rows.Opener = n.sealer, n.sealer
}

// seal gives an event its stored form, as the writer does, and returns what it was before.
func (n *node) seal(e *events.Event) (plain, stored events.Event, err error) {
	if n.sealer == nil {
		return *e, *e, nil
	}
	encoded, err := events.Append(nil, *e)
	if err != nil {
		return plain, stored, err
	}
	copied, err := events.Frame{Count: 1, Events: encoded}.Split()
	if err == nil {
		plain, err = copied[0].Decode()
	}
	if err == nil {
		plain.Position = e.Position
		err = n.sealer.Store(e, n.machine.State)
	}
	if err == nil {
		stored, err = n.sealer.SealText(*e, n.machine.State)
	}
	_, erases := e.Body.(*events.SubjectErased)
	n.erased = n.erased || erases
	return plain, stored, err
}

// forget drops what a writer has in the clear, once an erasure is stored.
func (n *node) forget() {
	n.replay(n.store, n.durable.Seq)
	n.rows.Trim(n.store.head.Seq)
	n.machine.Forget()
	n.erased = false
}

func (p *people) erase() {
	n, item := p.leader(), p.rand.IntN(p.spread)
	if n == nil {
		return
	}
	refs, err := n.sealer.SubjectRefs(names[item])
	if p.must(err); len(refs) == 0 {
		return
	}
	c := rules.EraseSubject{By: operator, SubjectErased: events.SubjectErased{Subject: refs[0]}}
	p.oracle.itemOf[c.Subject] = item
	n.ask(request{
		command: func(*rules.Machine) rules.Command { return c },
		recorded: func(r rules.Reply) {
			if r.Rejected != nil {
				p.counts["erasure refused"]++
			}
		},
		answered: func() {
			switch done := n.machine.Erasure(c.Subject); {
			case done == nil || n.dead:
			case n.oneIn(5): // the next start destroys the keys
				p.counts["crash in an erasure"]++
				n.die()
			default:
				p.must(n.sealer.DestroySubject(c.Subject, done.Keys))
			}
		},
	})
}

// subjectOf returns whom an agent's step is about by its own op, or "". A bind may make it about its item too.
func (o *oracle) subjectOf(st *step) string {
	switch {
	case st.undoes != nil || st.op.name == "" || st.op.hosted() || st.bindable() == "":
		return ""
	case st.op.name == "shop.set_linked":
		return names[(indexOf(st.item)+1)%o.people.spread]
	}
	return st.item
}

// observeSubjects judges erasures, and what comes after them.
func (o *oracle) observeSubjects(e events.Event) {
	switch b := e.Body.(type) {
	case *events.SubjectErased:
		o.erased(o.itemOf[b.Subject])
	case *events.StepPrepared:
		if st := o.intents[e.Intent].steps[b.Step-1]; st.root().erased {
			o.fail("erased", "%s, step %d, takes back a step that was erased", e.Intent, b.Step)
		}
	case *events.StepKept:
		root := o.intents[e.Intent].steps[b.Step-1].root()
		if b.Why.Code != "erased" {
			return
		}
		if o.counts["left as erased"]++; !root.erased && !slices.Contains(root.erasedWith, root.item) {
			o.fail("erased", "%s left step %d as erased, though its subject was not", e.Intent, b.Step)
		}
	}
}

func (o *oracle) erased(item int) {
	for _, in := range o.order {
		for _, st := range in.steps {
			st.erasedWith = append(st.erasedWith, names[item])
			if st.erased = st.erased || o.subjectOf(st) == names[item] && st.calls != nil; in.end == "" && (st.erased || in.undo != nil) {
				o.fail("erased", "%s was erased while %s needed them", names[item], in.id)
			}
		}
	}
	o.records[item], o.unread = fields{}, true
	for _, then := range o.savepoints {
		then.records[item] = fields{}
	}
}

// checkHistories wants each call that set an item in that item's history, where an undo looks for later changes.
func (o *oracle) checkHistories(n *node) {
	o.must(n.view(func(v *projector.View) (failed error) {
		listed := map[events.StepID]bool{}
		for _, name := range names {
			failed = errors.Join(failed, v.WritesAfter("shop/items/"+name, 0, func(w projector.Write) bool {
				listed[events.StepID{Intent: w.Intent, Step: w.Step}] = true
				return true
			}))
		}
		for _, in := range o.order {
			for _, st := range in.steps {
				root := st.root()
				wrote := root.op.sets && !root.op.hosted() && root.op.name != unnamedOp && slices.ContainsFunc(st.calls, func(c *call) bool { return c.applied })
				if wrote && !root.erased && !listed[events.StepID{Intent: in.id, Step: st.n}] {
					o.fail("history", "step %d of %s is in the history of no item", st.n, in.id)
				}
			}
		}
		return failed
	}))
}
