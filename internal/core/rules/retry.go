package rules

import (
	"cmp"
	"hash/fnv"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// retryWindowMax bounds how long an outage is waited out, where keys last longer or are not needed.
const retryWindowMax = 30 * 24 * time.Hour

// RetryWindow returns for how long a call is tried again, or looked up, before it is left to a person.
func RetryWindow(c *catalog.Capability) time.Duration { return min(c.KeyLifetime, retryWindowMax) }

// pause returns the back-off after a number of failed tries. It doubles up to a
// bound, and the seed spreads it over its upper half: jitter that replays.
func pause(b catalog.Backoff, failures int, seed string) time.Duration {
	d := b.First
	for ; failures > 0 && d < b.Max; failures-- {
		d *= 2
	}
	d = min(d, b.Max)
	h := fnv.New64a()
	h.Write([]byte(seed))
	return d/2 + time.Duration(h.Sum64()%uint64(d/2+1))
}

// backoff returns the settings in force for the current call's target. They
// are today's where it still exists, since they say nothing of what a call means.
func (s *State) backoff(in *Intent) catalog.Backoff {
	t := s.capability(in).Target
	if today := s.Current().Targets[t.Name]; today != nil {
		return today.Backoff
	}
	return t.Backoff
}

func (m *Machine) retryAt(in *Intent, failures int, atLeast time.Duration, now events.Time) events.Time {
	seed := CallKey(in.ID, events.Ref{Step: in.At.Step, Inverse: failures})
	return now.Add(max(pause(m.backoff(in), failures, seed), min(atLeast, RetryWindow(m.capability(in)))))
}

// retryLater answers a read that failed, or an attempt known not to have applied:
// back off and try again, within bounds.
func (m *Machine) retryLater(in *Intent, why *events.Failure, retryAfter time.Duration, now events.Time) []events.Body {
	rereads := in.At.InDoubt && in.At.Inverse == 0 // for as long as its key holds
	if retryAfter <= RetryWindow(m.capability(in)) && (m.hasTries(in) || rereads || why.Code == target.CodeNoProcess || m.awaitsCredential(in, why, now) || m.outlasts(in, cmp.Or(in.At.Since, now), now)) {
		return []events.Body{&events.StepDeferred{Ref: in.At.Ref, Error: *why, Until: m.retryAt(in, in.At.Tries, retryAfter, now)}}
	}
	if in.At.InDoubt {
		return m.leaveToPerson(in, why)
	}
	return m.giveUp(in, why, nil)
}

func (m *Machine) hasTries(in *Intent) bool { return in.At.Tries+1 < m.backoff(in).Tries }

// awaitsCredential reports whether the current call goes on because its target does not know
// who calls. That says nothing of the step, and ends when the credential is replaced.
func (s *State) awaitsCredential(in *Intent, why *events.Failure, now events.Time) bool {
	return why.Code == target.CodeUnauthorized && now < cmp.Or(in.At.Since, now).Add(RetryWindow(s.capability(in)))
}

// outlasts reports whether the current call goes on after its quick tries. A step
// that can fail cleanly does so. A call whose failure would need a person waits out the outage.
func (s *State) outlasts(in *Intent, since, now events.Time) bool {
	at := in.At
	needed := at.Inverse > 0 || at.Stage == StageCheck || in.onlyForward() && in.Stop == nil && !s.Step(in, at.Step).Optional
	return needed && now < since.Add(RetryWindow(s.capability(in)))
}

// leaveToPerson ends the tries of a call in doubt, which unlike giveUp says nothing of its outcome.
func (m *Machine) leaveToPerson(in *Intent, why *events.Failure) []events.Body {
	return []events.Body{&events.StepReconciled{Ref: in.At.Ref, Finding: events.FoundPerson, Why: failure(CodeUnknown,
		"%s may or may not have applied, and it is not sent again: %s", m.currentCall(in).Op, why.Message)}}
}

// giveUp ends the tries of a call. A step then fails; an inverse, or the read
// after a call that did apply, waits for an operator.
func (m *Machine) giveUp(in *Intent, why *events.Failure, conflicts []events.Conflict) []events.Body {
	failed := &events.StepFailed{Ref: in.At.Ref, Error: *why}
	switch {
	case in.At.Stage == StageCheck:
		return []events.Body{m.obstructed(in, failure("unverified", "the call applied, but its effect could not be read back: %s", why.Message), nil)}
	case in.At.Inverse == 0:
		return []events.Body{failed}
	}
	return []events.Body{failed, m.obstructed(in, why, conflicts)}
}

// sharedFilesSettle is how long after its deadline another node may still be writing a file, by this node's clock.
const sharedFilesSettle = 10 * time.Second

// unanswered answers an attempt that may have applied, and may yet.
// With ended, the epoch that made the call is over.
func (m *Machine) unanswered(in *Intent, why *events.Failure, retryAfter time.Duration, now events.Time, ended bool) []events.Body {
	c := m.capability(in)
	if c.Class == events.Read {
		return m.retryLater(in, why, retryAfter, now) // a read has no effect to be in doubt about
	}
	unknown := m.stillUnknown(in, why, now)
	unknown.Until = m.retryAt(in, max(in.At.Sends-1, 0), retryAfter, now)
	if ended && c.Traits().Hosted {
		unknown.Until = max(unknown.Until, now.Add(reconnectWithin))
		unknown.Settled = max(in.At.Deadline, unknown.Until).Add(c.Settle)
	} else if unknown.Settled = in.At.Deadline.Add(c.Settle); ended && c.Traits().EndsWithProcess {
		unknown.Settled = 0 // its system calls ended with it
		if m.Tenant().Shared {
			// It may be only paused. A look-up finishes or takes back what it finds, so that waits too.
			unknown.Settled = in.At.Deadline.Add(sharedFilesSettle)
			unknown.Until = max(unknown.Until, unknown.Settled)
		}
	}
	return []events.Body{unknown}
}

// stillUnknown sends the current call to the reconciler.
func (m *Machine) stillUnknown(in *Intent, why *events.Failure, now events.Time) *events.StepUnknown {
	return &events.StepUnknown{Ref: in.At.Ref, Error: *why, Until: m.retryAt(in, max(in.At.Sends-1, 0), 0, now)}
}

// keyLapsed keeps a resend from going out after the target may have forgotten
// its key, however long ago the reconciler found it safe.
func (m *Machine) keyLapsed(in *Intent, now events.Time) *events.StepUnknown {
	if !in.At.InDoubt || in.At.Ordered || KeyHolds(m.capability(in), m.currentCall(in).Now, now) {
		return nil
	}
	return m.stillUnknown(in, failure("key_lapsed", "the target may have forgotten this call's key, so sending it again is no longer safe"), now)
}

// KeyHolds reports whether a target will still know a key that was first sent
// at first, whenever an attempt that is prepared now reaches it.
func KeyHolds(c *catalog.Capability, first, now events.Time) bool {
	return now.Add(c.Timeout+c.Settle) < first.Add(c.KeyLifetime)
}
