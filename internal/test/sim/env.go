package sim

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/executor/process"
	"example.com/amends/executor/records"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
	"example.com/amends/projector"
)

// A task is one Perform. It is a coroutine, so it runs only while the clock
// waits for it, and the seed decides all that happens between its requests.
type task struct {
	node  *node
	job   rules.Job
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

var errOver = errors.New("the history is over")

// pause hands control back until resume.
func (t *task) pause() error {
	if !t.yield(struct{}{}) {
		return errOver
	}
	return nil
}

func (t *task) resume() {
	if n := t.node; !n.dead {
		n.running = t
		t.next()
		n.running = nil
	}
}

// deliver brings a durable event to the node's consumers, each in its own time.
func (n *node) deliver(epoch uint64, e events.Event) {
	if n.dead {
		return
	}
	if extended, ok := e.Body.(*events.StepExtended); ok {
		n.watch(extended.Deadline)
	}
	for _, c := range n.consumers {
		if slices.Contains(c.Kinds, e.Body.Kind()) {
			n.after(n.lagOrStall(), func() {
				if job, ok := c.Take(env{n}, epoch, e); ok {
					n.perform(c, job)
				}
			})
		}
	}
}

// overdueAfter is when the reconciler's watch gives an attempt up.
const overdueAfter = 2 * time.Second

func (n *node) perform(c consumer.Consumer, job rules.Job) {
	t := &task{node: n, job: job}
	t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		n.report(job, c.Perform(context.Background(), job))
	})
	n.tasks = append(n.tasks, t)
	if job.Task == rules.TaskCall {
		n.watch(job.At.Deadline)
	}
	n.after(n.lagOrStall()/2, t.resume)
}

// watch gives up what is overdue soon after a deadline.
func (n *node) watch(deadline events.Time) {
	n.at(deadline.Add(overdueAfter+1), func() {
		for _, taskID := range (env{n}).Overdue(n.now.Add(-overdueAfter)) {
			n.post(rules.Overdue{TaskID: taskID})
		}
	})
}

func (n *node) report(job rules.Job, c rules.Command) {
	if c == nil { // a process has the task
		return
	}
	// Only an attempt has a deadline, so only its report may go missing without a crash.
	if job.Task == rules.TaskCall && n.fault(n.odds.report/2, "report lost") {
		return
	}
	n.after(n.lagOrStall(), func() { n.post(c) })
	if n.fault(n.odds.report/2, "report doubled") {
		n.after(pick(n.sim, n.lag(), n.upTo(timeout+settle)), func() { n.post(c) })
	}
}

// An env is a node as its consumers see it.
type env struct{ n *node }

func (d env) Now() events.Time       { return d.n.now }
func (d env) Vault() rules.Vault     { return d.n.vault }
func (d env) Report(c rules.Command) { d.n.post(c) }

func (d env) Job(intent string, taskPosition uint64) (rules.Job, bool) {
	if d.n.dead {
		return rules.Job{}, false
	}
	return d.n.machine.Job(intent, taskPosition, d.n.now)
}

func (d env) Overdue(before events.Time) (taskIDs []rules.TaskID) {
	for _, job := range d.n.machine.InFlight(func(in *rules.Intent) bool { return in.At.Deadline < before }, d.n.now) {
		taskIDs = append(taskIDs, job.TaskID)
	}
	return taskIDs
}

func (d env) Target(c *catalog.Capability, _ bool) (target.Target, error) {
	if c.Target.Type == catalog.Records {
		return records.New(), nil
	}
	if c.Target.Type == catalog.Process {
		return process.New(&d.n.host), nil
	}
	return declared.New(network{d.n.sim}, nil), nil
}

func (d env) Store(intent string) target.Store { return recordStore{d.n.machine, intent} }

func (d env) View(_ context.Context, f func(*projector.View) error) error { return d.n.view(f) }

func (d env) Do(_ context.Context, c rules.Command) (reply rules.Reply, err error) {
	t := d.n.running
	d.n.ask(request{
		command:  func(*rules.Machine) rules.Command { return c },
		recorded: func(r rules.Reply) { reply = r },
		answered: t.resume,
	})
	err = t.pause()
	return reply, err
}

// A recordStore is the record store as one intent sees it.
type recordStore struct {
	machine *rules.Machine
	intent  string
}

func (r recordStore) Get(resource string) ([]byte, error) {
	return r.machine.Vault().Open(r.machine.Record(resource, r.intent))
}

func (r recordStore) Scan(context.Context, string, func(string, []byte) error) error {
	return errors.New("only a change of a model scans, and the simulator makes none")
}
