package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/authority"
	"example.com/amends/internal/resource"
	"example.com/amends/internal/rules"
	"example.com/amends/internal/target"
	"example.com/amends/internal/tracing"
	"example.com/amends/internal/userjson"
)

// Bounds of the previews of one intent. A step past them is shown without.
const (
	previewsBytesMax = 4 << 20
	previewsTimeout  = 10 * time.Second
)

// A Submission is an intent as an agent sent it.
type Submission struct {
	Session, Key, Note string
	Steps              []events.Step
	DryRun             bool
	Wait               time.Duration
}

// Submit judges an intent and, unless it is a dry run, hands it to the writer.
func (t *Tenant) Submit(ctx context.Context, s Submission) (*rules.Snapshot, error) {
	for {
		if why := t.unwritable(); why != nil {
			return nil, why
		}
		snap, err := t.submit(ctx, s)
		if why, ok := errors.AsType[*events.Failure](err); !ok || why.Code != rules.CodeStale {
			return snap, err
		}
	}
}

func (t *Tenant) submit(ctx context.Context, s Submission) (snap *rules.Snapshot, err error) {
	var a authority.Authority
	stopped := false
	t.inspect(func(m *rules.Machine) {
		a, stopped = m.Authority(s.Session), m.Barred(s.Session, s.Steps, now()) != nil
	})
	c := rules.Submit{ID: NewID("i"), Session: s.Session, Key: s.Key, Note: s.Note, Trace: tracing.From(ctx)}
	if c.Plan = rules.Review(a, t.vault, c.ID, s.Steps, now()); c.Plan.Refusal == nil && !stopped {
		t.locate(a, &c)
		if s.DryRun || len(c.Plan.Asks) > 0 {
			t.preview(ctx, a, &c)
		}
	}
	if c.Plan.Refusal == nil && len(c.Plan.Asks) > 0 {
		c.Plan.Refusal = t.hidden(a, c)
	}
	if !s.DryRun {
		return t.writer.Watch(ctx, c, s.Wait)
	}
	t.inspect(func(m *rules.Machine) { snap, err = m.Rehearse(c, now()) })
	return t.rehearsed(ctx, rules.Principal{Role: rules.RoleAgent, Name: s.Session}, "submit", snap, err)
}

// hidden refuses a step that needs approval if a secret would mask an argument
// that is not marked. The agent chooses its secrets, so it could hide a payee that way.
func (t *Tenant) hidden(a authority.Authority, c rules.Submit) *events.Failure {
	if !slices.ContainsFunc(c.Plan.Steps, func(step events.Step) bool { return len(a.Current.Capabilities[step.Op].Secret) > 0 }) {
		return nil
	}
	var snap *rules.Snapshot
	var err error
	t.inspect(func(m *rules.Machine) { snap, err = m.Rehearse(c, now()) })
	if snap != nil && snap.Phase == rules.Refused {
		return nil // the writer will say so too
	}
	for _, ask := range c.Plan.Asks {
		why := &events.Failure{Code: rules.CodeAuthority, Rule: "hidden-argument", Step: ask.Step}
		var shown []byte
		if err == nil {
			shown, err = t.vault.Public(snap.StepRows[ask.Step-1].Forward.Args)
		}
		if err != nil {
			why.Message = fmt.Sprintf("step %d cannot be shown to an approver: %v", ask.Step, err)
			return why
		}
		step := c.Plan.Steps[ask.Step-1]
		for _, field := range userjson.Diff(step.Args.JSON, shown) {
			if !slices.ContainsFunc(a.Current.Capabilities[step.Op].Secret, func(mark string) bool { return marks(mark, "/args"+field) }) {
				why.Message = fmt.Sprintf("step %d needs approval, and its field %s repeats a secret, so the approver could not see it; keep the secret out of that field", ask.Step, field)
				return why
			}
		}
	}
	return nil
}

// marks reports whether a secret mark lies at, above or below a JSON Pointer.
func marks(mark, pointer string) bool {
	want, got := strings.Split(mark, "/"), strings.Split(pointer, "/")
	n := min(len(want), len(got))
	return slices.EqualFunc(want[:n], got[:n], func(w, g string) bool { return w == "*" || w == g })
}

// request returns step n's target and call, if its arguments are final.
func (t *Tenant) request(a authority.Authority, c *rules.Submit, n int) (target.Target, target.Request) {
	step := c.Plan.Steps[n-1]
	r := target.Request{Capability: a.Current.Capabilities[step.Op], Scope: c.Plan.Scope(a, c.ID, n, now()), Store: store{t, c.ID}}
	found, err := t.targets.find(r.Capability, false)
	if err != nil || len(step.Bind) > 0 {
		return nil, r
	}
	return found, r
}

// locate adds the locks that targets can foresee.
func (t *Tenant) locate(a authority.Authority, c *rules.Submit) {
	for n := 1; n <= len(c.Plan.Steps); n++ {
		found, r := t.request(a, c, n)
		if locator, ok := found.(target.Locator); ok {
			c.Plan.Locks = append(c.Plan.Locks, resource.Uncovered(locator.Locate(r), c.Plan.Locks)...)
		}
	}
}

// preview reads what each step would find. It leaves out a step that an earlier
// one may affect, since what is there now is not what that step will find, and
// one that a rule over prior state may yet deny.
func (t *Tenant) preview(ctx context.Context, a authority.Authority, c *rules.Submit) {
	ctx, cancel := context.WithTimeout(ctx, previewsTimeout)
	defer cancel()
	var changed []string
	for n, room := 1, previewsBytesMax; n <= len(c.Plan.Steps) && room > 0 && ctx.Err() == nil; n++ {
		step := c.Plan.Steps[n-1]
		found, r := t.request(a, c, n)
		resources := step.Resources
		if len(resources) == 0 || len(step.Bind) > 0 {
			resources = []string{r.Capability.Target.Name}
		}
		if locator, ok := found.(target.Locator); ok {
			resources = slices.Concat(resources, locator.Locate(r))
		}
		if step.Class == events.Read { // its preview would be its result, without a record of the read
			continue
		}
		affected := resource.AnyOverlap(resources, changed)
		changed = append(changed, resources...)
		previewer, ok := found.(target.Previewer)
		if !ok || affected {
			continue
		}
		reading, err := found.Read(ctx, r)
		if r.Before = reading.State; err != nil || reading.State == nil || a.Denies(r.Capability, r.Scope) {
			continue
		}
		if before, after, err := previewer.Preview(ctx, r); err == nil && len(before)+len(after) <= room {
			room -= len(before) + len(after)
			c.Plan.Previews = append(c.Plan.Previews, events.Preview{Step: n, Before: events.Inline(before), After: events.Inline(after), Digest: reading.Digest})
		}
	}
}
