package sim

import (
	"encoding/json"
	"slices"
	"time"

	"example.com/amends/compensator"
	"example.com/amends/events"
	"example.com/amends/executor"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/ledger/overlay"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/reconciler"
)

// A node is one run of the server: a writer's loop and its consumers.
type node struct {
	*sim
	id        int
	store     *store
	rows      *overlay.Overlay
	machine   *rules.Machine
	consumers []consumer.Consumer
	vault     rules.Vault
	sealer    *vault.Vault // the same, if the history has subjects
	erased    bool         // its latest frame has an erasure

	durable   events.Head // the last frame that it knows to be stored
	inbox     []request
	batch     *batch // being filled
	appending bool
	wake      events.Time
	fenced    bool // its writer has stopped; its consumers go on until it is dead
	dead      bool
}

// A request makes its command at the moment of the decision.
type request struct {
	command  func(*rules.Machine) rules.Command // nil decides nothing
	recorded func(rules.Reply)                  // its frame has landed
	answered func()                             // and the node knows it
}

// A batch is a frame with the requests that it answers.
type batch struct {
	frame    events.Frame
	events   []events.Event
	requests []request
	replies  []rules.Reply
}

// start begins a node on rows that may lag.
func (s *sim) start(st *store) {
	n := &node{sim: s, id: len(s.nodes) + 1, store: st, rows: overlay.New(st), durable: s.head}
	s.nodes = append(s.nodes, n)
	s.note("node %d starts, with rows at frame %d of %d", n.id, st.head.Seq, s.head.Seq)
	s.replay(st, s.head.Seq)
	n.openVault()
	n.machine = rules.NewMachine(rules.NewState(n.rows, n.vault, &s.catalogs), s.head.Position, n.record)
	d := env{n}
	n.consumers = []consumer.Consumer{executor.New(d), compensator.New(d), reconciler.New(d)}
	n.post(rules.StartEpoch{Ledger: "sim", Tenant: "default", Catalog: s.versions[s.people.catalog]})
	n.after(pick(s, s.lag(), s.upTo(time.Second)), func() { s.host.connect(n) })
}

// leader returns the newest node that takes commands, or nil. It may be stale.
func (s *sim) leader() *node {
	for _, n := range slices.Backward(s.nodes) {
		if !n.dead && !n.fenced {
			return n
		}
	}
	return nil
}

func (n *node) post(c rules.Command) {
	n.ask(request{command: func(*rules.Machine) rules.Command { return c }})
}

func (n *node) ask(r request) {
	n.inbox = append(n.inbox, r)
	n.after(0, n.pump)
}

func (n *node) record(e *events.Event) error {
	plain, stored, err := n.seal(e)
	if err != nil {
		return err
	}
	n.batch.frame.Count++
	n.batch.events = append(n.batch.events, plain)
	n.batch.frame.Events, err = events.Append(n.batch.frame.Events, stored)
	return err
}

// pump is one turn of the writer's loop.
func (n *node) pump() {
	if n.dead || n.fenced || n.appending {
		return
	}
	if n.erased {
		n.forget()
	} else if n.oneIn(40) {
		n.replay(n.store, n.durable.Seq-min(n.durable.Seq, n.rand.Uint64N(3)))
		n.rows.Trim(n.store.head.Seq)
	}
	n.batch = &batch{}
	n.rows.Begin(n.durable.Seq + 1)
	more := n.decide()
	switch b := n.batch; {
	case n.dead:
	case b.frame.Count > 0:
		n.append(b)
	default:
		b.recorded()
		n.answer(b, more)
	}
}

// decide fills a frame, which may be full, or be lost in a crash, after any decision.
func (n *node) decide() (more bool) {
	for {
		if len(n.inbox) > 0 {
			r, reply := n.inbox[0], rules.Reply{}
			n.inbox = n.inbox[1:]
			if c := r.command(n.machine); c != nil {
				var err error
				reply, err = n.machine.Do(c, n.now)
				n.stopOn(err)
			}
			n.batch.requests, n.batch.replies = append(n.batch.requests, r), append(n.batch.replies, reply)
		}
		for more = true; more; {
			if n.violation != "" || n.dead || n.erased || n.oneIn(12) {
				return true
			}
			var err error
			more, err = n.machine.Advance(n.now)
			n.stopOn(err)
		}
		if n.batch.frame.Count > 0 && n.mayCrash("crash before an append") || len(n.inbox) == 0 {
			return false
		}
	}
}

func (n *node) stale() bool { return n.machine.Tenant().Epoch < n.head.Epoch }

// stopOn ends a stale node whose machine has failed: its views show intents that
// it never heard of. In any other node, an error is a violation.
func (n *node) stopOn(err error) {
	if err != nil && n.stale() {
		n.die()
	} else {
		n.must(err)
	}
}

// append sends a frame. It may land although its sender has died, or has not heard.
func (n *node) append(b *batch) {
	if n.sealer != nil {
		n.must(n.sealer.Flush())
	}
	b.frame.Epoch = n.machine.Tenant().Epoch
	data, next, err := n.durable.Extend(b.frame)
	n.must(err)
	n.appending = true
	there, back := n.lag(), n.lag()/4
	if n.fault(n.odds.appendTimeout, "append timed out") {
		if resend := time.Second + n.upTo(timeout+settle); n.oneIn(2) {
			there += resend
		} else {
			back += resend
		}
	}
	n.after(there, func() {
		switch {
		case n.dead && n.oneIn(2):
		case n.head != n.durable:
			n.fence()
		default:
			n.land(b, data, next)
			n.after(back, func() {
				n.durable, n.appending = next, false
				n.answer(b, true)
			})
		}
	})
	n.mayCrash("crash during an append")
}

func (n *node) land(b *batch, data []byte, next events.Head) {
	n.frames, n.head = append(n.frames, data), next
	b.recorded()
	for _, e := range b.events {
		if n.transcript != nil {
			body, _ := json.Marshal(e.Body)
			n.note("frame %d  #%d %s %s %.400s", next.Seq, e.Position, e.Intent, e.Body.Kind(), body)
		}
		n.oracle.observe(e)
		n.oracle.observeSubjects(e)
		n.people.observe(e)
		// Every node that is alive follows the stream, whoever wrote the frame.
		for _, follower := range n.nodes {
			follower.deliver(next.Epoch, e)
		}
	}
	n.oracle.checkReaders(n.machine.State)
	n.people.interfere()
	if n.mayCrash("crash after an append") || !n.fault(n.odds.takeover, "takeover") {
		return
	}
	n.after(n.lag(), func() { n.start(n.store.clone()) })
}

func (b *batch) recorded() {
	for i, r := range b.requests {
		if r.recorded != nil {
			r.recorded(b.replies[i])
		}
	}
}

func (n *node) answer(b *batch, more bool) {
	if n.dead {
		return
	}
	for _, r := range b.requests {
		if r.answered != nil {
			n.after(0, r.answered)
		}
	}
	if at := n.machine.WakeAt(); more {
		n.after(0, n.pump)
	} else if at != 0 && (at < n.wake || n.wake <= n.now) {
		n.wake = at
		n.at(at, n.pump)
	}
}

// fence stops a writer that another has overtaken.
func (n *node) fence() {
	n.counts["writer fenced"]++
	n.note("node %d is fenced", n.id)
	n.fenced = true
	n.after(n.lagOrStall(), n.die)
}

func (n *node) mayCrash(when string) bool {
	if !n.dead && n.fault(n.odds.crash, when) {
		n.die()
	}
	return n.dead
}

// die ends a node, and starts another unless one that can still write is left.
func (n *node) die() {
	if n.dead {
		return
	}
	n.note("node %d is dead", n.id)
	n.dead = true
	n.after(pick(n.sim, n.lag(), n.lag(), n.upTo(timeout+settle), n.upTo(2*keyLifetime)), func() {
		for _, other := range n.nodes {
			if other.stale() {
				other.dead = true
			}
		}
		if n.leader() == nil {
			n.start(n.store.clone())
		}
	})
}
