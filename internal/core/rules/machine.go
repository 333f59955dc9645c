package rules

import (
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/core/resource"
)

// A Command asks for a decision. Deciding changes nothing: the Machine applies
// the events that come of it.
type Command interface {
	decide(m *Machine, now events.Time) decision
}

// A decision is events that stand or fall together, so they share a frame.
type decision struct {
	intent       string
	step         int // that an Add made or concerns
	pastApproval bool
	actor        string // of the first event; empty for the ledger itself
	bodies       []events.Body
	halts        []events.Body        // follow bodies, and belong to no intent
	read         *events.StepPrepared // the prior state that it was made on, which may not be stored

	rejected *events.Failure // instead of bodies: the command cannot be taken
	verb     string          // that was rejected
}

func rejected(by Principal, verb string, why *events.Failure) decision {
	return decision{actor: by.Actor(), verb: verb, rejected: why}
}

// A Reply is the answer to a Command. It holds once its frame is durable.
type Reply struct {
	Intent       string          // the intent that the command made or concerns
	Step         int             // the step, for an Add
	PastApproval bool            // whoever watches the intent waits on while it awaits approval
	Agent        bool            // the command was an agent's
	Position     uint64          // of the ledger's last event
	Rejected     *events.Failure // why the command was not taken
}

// A Machine is a State with all that the one writer needs besides: the lock
// table, the targets' slots, and what each live intent waits for. It rebuilds
// those from the State, so a restart loses nothing.
type Machine struct {
	*State
	position uint64
	record   func(*events.Event) error

	scheduler  scheduler
	locks      lockTable
	refusals   refusalRate
	outcomes   []outcome // that the tripwires have yet to count
	draining   bool
	held       bool // see StartEpoch.Held
	epochBegan events.Time
	hosted     map[string]bool // the ops of the connected processes
}

// NewMachine continues from a State that is at the given position. It passes
// each new event to record before applying it; record may replace its payloads
// with their stored form.
func NewMachine(s *State, position uint64, record func(*events.Event) error) *Machine {
	m := &Machine{State: s, position: position, record: record, scheduler: newScheduler(), locks: newLockTable()}
	for _, in := range s.Live() {
		m.track(in)
	}
	return m
}

// Position returns that of the last event.
func (m *Machine) Position() uint64 { return m.position }

// Drain stops the handing out of reads and calls, ahead of a clean shutdown.
func (m *Machine) Drain() { m.draining = true }

// Busy returns how many reads, calls and look-ups are under way.
func (m *Machine) Busy() int { return m.scheduler.busy }

// Do decides a command and applies its events. After an error the Machine is
// unusable, and none of the events since the last frame may be stored.
func (m *Machine) Do(c Command, now events.Time) (Reply, error) {
	var d decision
	if r, ok := c.(report); ok {
		d = m.decideReport(r, now)
	} else {
		d = c.decide(m, now)
	}
	if m.Err() != nil {
		return Reply{}, m.Err()
	}
	m.holdOrRelease(c)
	d = m.limitRefusals(c, d, now)
	d.read = readIn(c)
	m.emit(d, now)
	if read, ok := c.(ReadReport); ok && len(d.bodies) > 0 {
		m.follow(read, now)
	} else if call, ok := c.(CallReport); ok && len(d.bodies) > 0 && call.Outcome.Found != nil {
		m.judgeRun(call, now)
	}
	agent := strings.HasPrefix(d.actor, RoleAgent+":")
	if e := m.scheduler.entries[d.intent]; e != nil && agent {
		e.active = now
	}
	return Reply{Intent: d.intent, Step: d.step, PastApproval: d.pastApproval, Agent: agent, Position: m.position, Rejected: d.rejected}, m.Err()
}

func (m *Machine) holdOrRelease(c Command) {
	switch c := c.(type) {
	case StartEpoch:
		m.held = c.Held
	case CreateToken, report: // start-up's own, or a consumer's
	default:
		if m.held {
			m.held = false
			m.scheduler.wakeWhere(func(*Intent) bool { return true })
		}
	}
}

// Advance makes one decision that needs no command, such as starting the next
// step. It reports whether there may be more. Call it until there is none
// before the next Do.
func (m *Machine) Advance(now events.Time) (more bool, err error) {
	if bodies := m.refusals.due(now, m.draining); len(bodies) > 0 {
		m.emit(decision{halts: bodies}, now)
		return true, m.Err()
	}
	in := m.scheduler.pop(now, m.concurrency)
	if in == nil {
		return false, m.Err()
	}
	m.play(in, m.next(in, now), now)
	return true, m.Err()
}

// WakeAt returns when Advance next has something to do by time alone, or 0.
func (m *Machine) WakeAt() events.Time {
	return earliest(m.scheduler.wakeAt(), m.refusals.wakeAt())
}

func earliest(a, b events.Time) events.Time {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// A transition is what an intent does next: some events, or else a wait.
type transition struct {
	bodies []events.Body
	until  events.Time // look again then
	behind *Intent     // or when this one lets go of a lock
	slot   string      // or when this target has a free slot
	halted bool        // or when a halt is lifted
	wakes  []*Intent   // others that are to look again
}

func do(bodies ...events.Body) transition { return transition{bodies: bodies} }

func (m *Machine) play(in *Intent, tr transition, now events.Time) {
	for _, other := range tr.wakes {
		m.scheduler.wake(m.scheduler.entries[other.ID])
	}
	if len(tr.bodies) == 0 {
		m.scheduler.wait(in, tr)
		return
	}
	m.emit(decision{intent: in.ID, bodies: tr.bodies}, now)
}

func (m *Machine) emit(d decision, now events.Time) {
	actor := d.actor
	for _, body := range d.bodies {
		if d.read != nil && m.live[d.intent] != nil {
			m.attributeLater(d.intent, d.read, now)
			d.read = nil
		}
		m.append(events.Event{Time: now, Actor: actor, Intent: d.intent, Body: body})
		switch d.bodies[0].(type) {
		case *events.IntentResolved, *events.ApprovalVoted, *events.TokenRevoked: // what follows these is the same person's word
		default:
			actor = ""
		}
	}
	if d.intent != "" && len(d.bodies) > 0 && m.Err() == nil {
		m.track(m.Intent(d.intent))
		if e := m.scheduler.entries[d.intent]; e != nil {
			e.active, e.changed = now, now
		}
	}
	for _, body := range d.halts {
		m.append(events.Event{Time: now, Body: body})
	}
	m.countOutcomes(now)
}

func (m *Machine) append(e events.Event) {
	if m.attributeLater(e.Intent, e.Body, e.Time); m.Err() != nil {
		return
	}
	if e.Position = m.position + 1; e.Actor == "" {
		e.Actor = self
	}
	if in := m.live[e.Intent]; in != nil {
		e.Cause, e.Traceparent = in.Last, in.Traceparent
	} else if proposed, ok := e.Body.(*events.IntentProposed); ok {
		e.Traceparent = proposed.Traceparent
	}
	if err := m.record(&e); err != nil {
		m.fail(err)
		return
	}
	m.position++
	if m.Apply(e) != nil {
		return
	}
	m.noteOutcome(e)
	if _, ok := e.Body.(*events.EpochStarted); ok {
		m.epochBegan = e.Time
	}
	switch b := e.Body.(type) {
	case *events.EpochStarted, *events.HaltPlaced, *events.HaltLifted:
		for _, in := range m.scheduler.where(func(*Intent) bool { return true }) {
			m.track(in) // the tasks of earlier epochs hold no slots, and a paused intent has no place in a queue
		}
	case *events.CatalogLoaded:
		m.scheduler.wakeWhere(func(*Intent) bool { return true })
	case *events.SessionClosed:
		m.scheduler.wakeWhere(func(in *Intent) bool { return in.Session == b.Session })
	}
}

// track brings the lock table and the scheduler in line with an intent that has changed.
func (m *Machine) track(in *Intent) {
	queued := in.Phase == Authorized && in.Approval == nil && m.PausedBy(in) == nil
	if freed := m.locks.track(in, queued); freed {
		m.scheduler.wakeFollowers(in)
	}
	m.scheduler.track(in)
	in.eachTask(func() {
		switch in.Task {
		case TaskRead, TaskCall, TaskCheck, TaskSettle:
			if in.Epoch == m.Tenant().Epoch {
				m.scheduler.occupy(in, resource.TargetOf(m.currentCall(in).Op))
			}
		}
	})
}

// currentCall returns the call that an intent is at.
func (s *State) currentCall(in *Intent) *CallState {
	return s.Step(in, in.At.Step).CallState(in.At.Inverse)
}

func (m *Machine) concurrency(target string) int {
	if t := m.Current().Targets[target]; t != nil {
		return t.Concurrency
	}
	return 1
}
