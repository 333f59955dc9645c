package compensator

import (
	"context"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/consumer"
	"example.com/amends/internal/target"
	"example.com/amends/projector"
)

// A judge puts an agent's undo to the policy, newest step first. Nothing stops
// an undo once it has begun, so all of it is judged beforehand. An operator's
// undo is bound only by the rules that name approvers, and with none has a nil judge.
type judge struct {
	v         *projector.View
	env       consumer.Env
	authority authority.Authority
	calls     int
	changed   resource.Set // by the steps judged so far
}

func newJudge(v *projector.View, env consumer.Env, session string) *judge {
	switch {
	case session == "" && v.Current().NamesApprovers():
		return &judge{v: v, env: env}
	case session == "":
		return nil
	}
	return &judge{v: v, env: env, authority: v.Authority(session)}
}

// step adds to a plan the rulings on the calls that take d back, as its step n.
func (j *judge) step(ctx context.Context, plan *rules.Plan, n int, d done, calls []events.Call) error {
	if j == nil {
		return nil
	}
	resources := slices.Concat(d.st.Resources, d.st.Forward.Resources)
	for _, call := range calls {
		ruling, err := j.call(ctx, n, d, call, resources)
		if err != nil {
			return err
		}
		j.calls++
		for i := range ruling.Claims {
			ruling.Claims[i].Step = j.calls // each call has a share of its own
		}
		if why := plan.Add(n, ruling); why != nil {
			return why
		}
		j.changed.Add(resources...)
	}
	return nil
}

// call rules on one inverse. A built-in restore has no arguments for a rule to
// read, so it is judged as the step that began its chain.
func (j *judge) call(ctx context.Context, n int, d done, call events.Call, resources []string) (r authority.Ruling, err error) {
	root := d.first(j.v, func(done) bool { return true })
	redo := !root.inForce(d)
	if j.authority.SessionID == "" {
		return j.operatorsCall(n, d, root, call, redo)
	}
	if r.Refusal = j.v.TargetHalted(call.Op); r.Refusal == nil && redo {
		r.Refusal = j.authority.Forbids(root.st.Forward.Op)
	}
	if r.Refusal != nil {
		return r, nil //nolint:nilerr // a refusal is a ruling
	}
	own := target.Request{Capability: j.v.Capability(d.in, d.st, call.Op), Store: j.env.Store("")}
	own.Session, own.Now = j.authority.Session, j.env.Now().Std()
	if own.Args, err = j.env.Vault().Open(call.Args); err != nil {
		return r, err
	}
	c := own.Capability
	q := authority.Question{Step: n, Op: call.Op, Class: c.Class, Known: expr.Args | expr.SessionVar | expr.Now, Scope: own.Scope}
	if c.InverseOnly {
		q.Op = root.st.Forward.Op
		if q.Scope.Args, err = j.env.Vault().Open(root.st.Forward.Args); err != nil {
			return r, err
		}
	}
	if r = j.authority.Judge(q); r.Refusal != nil {
		return r, nil //nolint:nilerr // likewise
	}
	if q.Readings, err = consumer.ReadForPolicy(ctx, j.env, j.authority, q.Op, target.Request{Scope: q.Scope, Store: own.Store}); err != nil {
		return r, problem(rules.CodeAuthority, "step %d cannot be put to the policy, which counts as a no: %v", n, err)
	} else if q.Readings != nil {
		r = j.authority.Judge(q)
	}
	if deferred := r.Deferred; r.Refusal == nil && (len(deferred) > 0 || c.ClassUses() != 0) {
		if q.Scope.Before, err = j.priorState(ctx, d, own); err == nil {
			q.Class, _, err = c.ClassFor(q.Scope)
		}
		if err != nil {
			return r, problem(rules.CodeAuthority, "step %d cannot be put to the policy, which counts as a no: %v", n, err)
		}
		q.Known |= expr.Before
		if r = j.authority.Judge(q); (len(deferred) > 0 || c.ClassUses()&expr.Before != 0) && slices.ContainsFunc(resources, j.changed.Overlaps) {
			// What was read is not what this call will find.
			r.Asks = append(r.Asks, events.Ask{Step: n, Rule: append(deferred, authority.RuleIrreversible)[0]})
			r.Deferred = deferred
		}
	}
	for _, rule := range r.Deferred { // named approvers are asked whatever cannot be ruled out
		if ask := (events.Ask{Step: n, Rule: rule}); len(j.authority.Quorums([]events.Ask{ask})) > 0 && !slices.Contains(r.Asks, ask) {
			r.Asks = append(r.Asks, ask)
		}
	}
	if c.InverseOnly && !redo {
		r.Claims = nil
	}
	return r, nil
}

// operatorsCall keeps an operator from sending by an undo what others would have to approve. A built-in
// restore only puts back what was there, unless it is a redo.
func (j *judge) operatorsCall(n int, d, root done, call events.Call, redo bool) (r authority.Ruling, err error) {
	if j.v.Capability(d.in, d.st, call.Op).InverseOnly {
		if !redo {
			return r, nil
		}
		call = events.Call{Op: root.st.Forward.Op, Args: root.st.Forward.Args}
	}
	q := authority.Question{Step: n, Op: call.Op, Known: expr.Args | expr.SessionVar | expr.Now}
	q.Scope.Session, q.Scope.Now = j.v.Authority(root.in.Session).Session, j.env.Now().Std()
	q.Scope.Args, err = j.env.Vault().Open(call.Args)
	return authority.AskApprovers(j.v.Current(), q), err
}

func (j *judge) priorState(ctx context.Context, d done, r target.Request) ([]byte, error) {
	t, err := j.env.Target(r.Capability, false)
	if err != nil {
		return nil, err
	}
	if r.Capability.InverseOnly {
		undoes, err := d.works(j.v)[0].Effect(j.env.Vault())
		if r.Undoes = &undoes; err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.Capability.Timeout)
	defer cancel()
	reading, err := t.Read(ctx, r)
	return reading.State, err
}
