package rules

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/amends/events"
	"example.com/amends/internal/base/tracing"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/target"
)

// Bounds of the record-store calls that one report may carry.
const (
	followingMax      = 250
	FollowingBytesMax = 256 << 10 // of their changes
)

// A Job is a task with a copy of all that its consumer needs.
type Job struct {
	TaskID
	Task    Task
	Epoch   uint64 // of the writer that handed it out
	At      Progress
	Backoff catalog.Backoff
	Call    CallRecord
	Trace   tracing.Trace
	StepKey string
	Awaited bool // the request that added its step waits for it

	// For an inverse: the newest and the oldest of the calls that it takes back.
	Undoes, Restores *CallRecord
	Guard            bool // compare the target with how Undoes left it, first
	ReadBack         bool // compare it with how Restores found it, afterwards
	Force            bool

	// For an inverse of several calls: the step whose reads are compared, and what they must show first.
	Root        *CallRecord
	Left        string
	RecordsLeft bool

	Reread    bool             // the read is for another attempt, and says whether the frozen prior state still holds
	Condition target.Condition // from the read before this attempt; for a check, from the call's reply

	Stopped   bool // no forward attempt will be prepared
	Preview   bool // a person may be asked about this step
	Following []Job

	Applied []CallRecord // for TaskPlan: the steps to take back

	// For TaskReadAhead: the steps to come as proposed, their numbers, and who proposed them.
	Steps     []events.Step
	Numbers   []int
	Authority *authority.Authority // also for TaskRead, if the policy has reads to make
}

// A CallRecord is one call with all that is recorded of it.
type CallRecord struct {
	CallState
	Step       int
	Class      events.Class
	CannotUndo string // why its prior state made it irreversible
	Capability *catalog.Capability
	Owner      Owner
	Params     events.Payload
}

// CallRecord returns a call of a step.
func (s *State) CallRecord(in *Intent, n int, st *Step, a CallState) CallRecord {
	w := CallRecord{CallState: a, Step: n, Class: st.Class, CannotUndo: st.CannotUndo, Capability: s.Capability(in, st, a.Op)}
	if st.Undoes != nil {
		w.Class = w.Capability.Class
	}
	if session := s.Session(cmp.Or(st.Session, in.Session)); session != nil {
		w.Owner, w.Params = session.Owner(), session.Opened.Params
	}
	return w
}

// Effect opens the call's payloads.
func (w CallRecord) Effect(v Vault) (target.Effect, error) {
	e, err := w.effect(v.Open)
	if errors.Is(err, ErrErased) {
		return w.despiteErasure(v)
	}
	e.Digest = v.Digest
	return e, err
}

// PagesAtOnce is how many pages of rows are stored, or fetched, side by side.
const PagesAtOnce = 3

func (w CallRecord) effect(read func(events.Payload) ([]byte, error)) (target.Effect, error) {
	var failed error
	var failing sync.Mutex
	open := func(p events.Payload) []byte {
		value, err := read(p)
		failing.Lock()
		defer failing.Unlock()
		failed = errors.Join(failed, err)
		return value
	}
	e := target.Effect{Resources: w.Resources, Request: target.Request{Capability: w.Capability, Scope: expr.Scope{
		Args: open(w.Args), Before: open(w.Before), Result: open(w.Result), After: open(w.After), Key: w.Key, Now: w.Now.Std(),
		Session: expr.Session{Agent: w.Owner.Agent, Requester: w.Owner.Requester, Params: open(w.Params)},
	}}}
	e.Changes = slices.Grow(e.Changes, len(w.Changes))[:len(w.Changes)]
	var pages errgroup.Group
	pages.SetLimit(PagesAtOnce)
	for i, c := range w.Changes {
		change := func() target.Change {
			return target.Change{Resource: c.Resource, Before: open(c.Before), After: open(c.After), Fields: c.Fields, Rows: c.Rows}
		}
		if c.Rows == 0 {
			e.Changes[i] = change()
			continue
		}
		pages.Go(func() error {
			e.Changes[i] = change()
			return nil
		})
	}
	_ = pages.Wait() // open keeps every failure
	return e, failed
}

// Inverse returns the declared calls that take back an applied one, or why there are none.
func (w CallRecord) Inverse(v Vault) ([]events.Call, *events.Failure) {
	irreversible := &events.Failure{Code: CodeIrreversible, Message: cmp.Or(w.CannotUndo, w.Capability.CannotUndo)}
	switch {
	case w.Unchanged:
		return nil, nil
	case w.Class == events.Irreversible:
		return nil, irreversible
	}
	e, err := w.Effect(v)
	if errors.Is(err, ErrErased) {
		return nil, failure("erased", "the values that its inverse needs were erased")
	}
	class, why := w.Class, ""
	if err == nil {
		class, why, err = w.Capability.ClassFor(e.Scope)
	}
	if err == nil && class == events.Irreversible {
		return nil, failure(CodeIrreversible, "%s", why)
	}
	var calls []events.Call
	if err == nil {
		calls, err = w.Capability.Inverse(e.Scope)
	}
	if err != nil {
		return nil, failure(CodeNoInverse, "the inverse could not be worked out: %v", err)
	}
	return calls, nil
}

// Caller says where the job comes from.
func (j Job) Caller() target.Caller {
	return target.Caller{Intent: j.Intent, Ref: j.Ref, Attempt: j.Call.Attempts, StepKey: j.StepKey, Awaited: j.Awaited, Traceparent: j.Trace.Parent}
}

// Request opens the job's own call.
func (j Job) Request(v Vault) (target.Request, error) {
	e, err := j.Call.Effect(v)
	r := e.Request
	r.Caller, r.Condition = j.Caller(), j.Condition
	if r.Force = j.Force; err == nil && j.Undoes != nil {
		undoes, err := j.Undoes.Effect(v)
		r.Undoes = &undoes
		return r, err
	}
	return r, err
}

// Job returns the task that the event at taskPosition handed out, if it is still to be done.
func (m *Machine) Job(intent string, taskPosition uint64, now events.Time) (job Job, ok bool) {
	if in := m.live[intent]; in != nil {
		in.eachTask(func() {
			if in.TaskPosition == taskPosition && in.Epoch == m.Tenant().Epoch {
				job, ok = m.job(in, now), true
			}
		})
	}
	return job, ok && m.Err() == nil
}

func (m *Machine) job(in *Intent, now events.Time) Job {
	job := Job{TaskID: TaskID{Intent: in.ID, TaskPosition: in.TaskPosition, Ref: in.At.Ref}, Task: in.Task}
	switch in.Task {
	case TaskPlanUndo, TaskCheckUndo:
	case TaskReadAhead:
		job.Steps, job.Numbers = m.proposedSteps(in)
		job.Authority, job.Preview = new(m.Authority(in.Session)), in.Approver != ""
	case TaskPlan:
		for n := range m.backFrom(in, in.At.Step) {
			if st := m.Step(in, n); st.needsInverse() {
				job.Applied = append(job.Applied, m.CallRecord(in, n, st, st.Forward))
			}
		}
	default:
		job = m.callJob(in, now)
		if in.Task == TaskRead && isLocal(job.Call.Capability) && !in.adding() {
			job.Following = m.following(in, now)
		}
	}
	job.Epoch, job.Trace = in.Epoch, tracing.Trace{Parent: in.Traceparent, State: in.Tracestate}
	return job
}

func (m *Machine) callJob(in *Intent, now events.Time) Job {
	at, st := in.At, m.Step(in, in.At.Step)
	job := Job{
		TaskID: TaskID{Intent: in.ID, TaskPosition: in.TaskPosition, Ref: at.Ref}, Task: in.Task, At: at, Backoff: m.backoff(in),
		Call: m.CallRecord(in, at.Step, st, *st.CallState(at.Inverse)), Stopped: in.Stop != nil && at.Inverse == 0,
		StepKey: st.Key, Awaited: in.adding(),
	}
	if job.Call.Attempts == 0 {
		job.Call.Key, job.Call.Now = m.callKey(in), now
	} else if in.Task == TaskCall {
		job.Condition = in.conditionOf(job.Call.Key, job.Call.Attempts)
	} else if in.Task == TaskCheck {
		job.Condition = in.conditionOf(job.Call.Key, 0)
	}
	if at.Inverse > 0 {
		from, origin := m.origin(in, st)
		calls := origin.Calls()
		if len(calls) > 0 {
			newest, oldest := m.CallRecord(from, 0, origin, calls[len(calls)-1]), m.CallRecord(from, 0, origin, calls[0])
			job.Undoes, job.Restores = &newest, &oldest
		}
		job.Guard, job.ReadBack, job.Force = m.guarded(in), m.readsBack(in), in.forced()
		job.Reread = in.Task == TaskRead && m.rereadsInverse(in)
		if job.Left, job.RecordsLeft = m.left(in, st), m.recordsLeft(in); job.Left != "" || job.RecordsLeft {
			job.Root = new(m.Root(in, st))
		}
		if a, reads := m.counter(in); reads && in.Task == TaskRead {
			job.Authority = a
		}
	} else if job.Reread = in.Task == TaskRead && job.Call.Attempts > 0; in.Task == TaskRead && !job.Reread {
		if len(st.Bind) > 0 {
			c, _ := m.candidate(in) // it passed, or there would be no read
			job.Call.Args = events.Inline(c.scope.Args)
		}
		a := m.Authority(in.Session)
		job.Preview = !job.Call.Capability.Traits().ReadsState || st.Approved != nil || len(a.Opened.Rules)+len(a.Current.Rules) > 0
		if len(a.PolicyReads(job.Call.Op)) > 0 {
			job.Authority = new(a)
		}
	}
	return job
}

// following returns the record-store calls that come straight after the current one.
func (m *Machine) following(in *Intent, now events.Time) []Job {
	var jobs []Job
	ahead := *in
	for bytes := 0; len(jobs) < followingMax && bytes <= FollowingBytesMax; {
		if in.At.Inverse == 0 {
			m.nextCall(&ahead)
		} else {
			m.moveOn(&ahead)
		}
		if ahead.At.Step < 1 || ahead.At.Step > in.Steps {
			break
		}
		st := m.Step(&ahead, ahead.At.Step)
		if forward := in.At.Inverse == 0; forward && len(st.Bind) > 0 || !forward && len(st.Inverses) != 1 || !isLocal(m.capability(&ahead)) {
			break
		}
		job := m.callJob(&ahead, now)
		if jobs = append(jobs, job); job.Undoes != nil { // a job that the executor does not come to would be read again for the next
			for _, c := range job.Undoes.Changes {
				bytes += c.Before.Size() + c.After.Size()
			}
		}
	}
	return jobs
}

// InFlight returns the attempts that are open, of the intents that match.
func (m *Machine) InFlight(match func(*Intent) bool, now events.Time) []Job {
	var jobs []Job
	for _, in := range among(m.scheduler.working, func(in *Intent) bool { return in.Task == TaskCall || len(in.Beside) > 0 }) {
		in.eachTask(func() {
			if in.Task == TaskCall && in.Epoch == m.Tenant().Epoch && match(in) {
				jobs = append(jobs, m.job(in, now))
			}
		})
	}
	return jobs
}
