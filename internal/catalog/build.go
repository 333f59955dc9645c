package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/catalog/spec"
)

// The variables that each place may use. These sets may grow but never shrink,
// or a stored catalog would stop compiling.
const (
	callVars     = expr.Args | expr.Before | expr.Step | expr.SessionVar | expr.Now
	replyVars    = callVars | expr.ReplyVar
	lookupVars   = callVars | expr.Result
	appliedVars  = callVars | expr.Result | expr.After
	resourceVars = expr.Args | expr.Before | expr.Result | expr.SessionVar
	whenVars     = expr.Args | expr.Before | expr.SessionVar
	ruleVars     = expr.Args | expr.Before | expr.SessionVar | expr.Now | expr.Reads
)

type place = diag.Place

// A compiler gathers the faults of one spec.
type compiler struct{ faults []diag.Fault }

func (r *compiler) fail(at place, suggestion, format string, args ...any) {
	r.faults = append(r.faults, diag.Fault{At: at, Message: fmt.Sprintf(format, args...), Suggestion: suggestion})
}

// build compiles a spec. It reports only what cannot be compiled, and goes on
// with the rest; whether the result is wise, or complete, is for the checks.
func build(r *compiler, s *spec.File) *Catalog {
	c := &Catalog{
		Targets:      map[string]*Target{},
		Capabilities: map[string]*Capability{},
		Agents:       map[string]Agent{},
		Limits:       Limits{s.Limits.LockWait.Value(), s.Limits.ApprovalExpiry.Value(), s.Limits.LiveIntents, s.Limits.WaitingIntents, s.Limits.EventsRetention.Value()},
	}
	for name, t := range s.Targets {
		c.Targets[name] = &Target{
			Address: t.Address,
			Name:    name, Type: t.Type, Concurrency: t.Concurrency, Private: isPrivate(t), SharesWith: t.SharesWith,
			Secret: t.Secret, AskOver: *cmp.Or(t.AskOver, new(DefaultAskOver)),
			HaltWhen: r.expr(place{"targets", name, "halt_when"}, t.HaltWhen, expr.ReplyVar),
			Backoff:  Backoff{t.Backoff.Tries, t.Backoff.First.Value(), t.Backoff.Max.Value()},
		}
	}
	c.Targets[Records] = &Target{
		Name: Records, Type: Records, Concurrency: recordsConcurrency,
		Backoff: Backoff{8, 200 * time.Millisecond, 30 * time.Second},
	}
	for _, t := range c.Targets {
		c.addBuiltIns(t, s)
	}
	for op, declared := range s.Capabilities {
		targetName, name, _ := strings.Cut(op, ".")
		switch t := c.Targets[targetName]; {
		case name == "":
			r.fail(place{"capabilities", op}, "name it TARGET.NAME, such as billing.charge", "the name has no target")
		case t == nil:
			r.fail(place{"capabilities", op}, diag.Suggest(targetName, keys(c.Targets)), "there is no target %q under targets", diag.Brief(targetName))
		case declared.Function != nil:
			c.addFunction(r, op, t, declared)
		case builtIns(t.Type) == nil && c.Capabilities[op] == nil:
			c.Capabilities[op] = r.capability(op, name, t, declared)
		}
		if c.Capabilities[op] == nil && builtIns(s.TargetType(op)) == nil {
			// A stand-in lets the rest of it be checked, and keeps each mention of it from being a second problem.
			c.Capabilities[op] = r.capability(op, name, &Target{Name: targetName}, declared)
		}
	}
	c.link(r, s)
	c.holdBackGuesses(s)
	c.addPolicy(r, s)
	c.addSubjects(r, s)
	return c
}

// isPrivate is true by default where values have no fields that a config could mark beforehand.
func isPrivate(t spec.Target) bool {
	if t.Private != nil {
		return *t.Private
	}
	return t.Type == Files || t.Type == MCP
}

// link ties each inverse to its capability, and computes the digests.
func (c *Catalog) link(r *compiler, s *spec.File) {
	own := map[string]string{}
	for op, capability := range c.Capabilities {
		t := capability.Target
		own[op] = spec.Digest(op, t.Type, s.Targets[t.Name].Address, string(spec.Canonical(s.Capabilities[op])))
		if capability.function != nil { // its words and its schema change with each deployment, and a live step is checked against the new schema
			own[op] = spec.Digest(op, t.Type, string(capability.Class))
		}
	}
	for op, capability := range c.Capabilities {
		parts := []string{own[op]}
		for i := range capability.inverse {
			call := &capability.inverse[i]
			if call.capability = c.Capabilities[call.op]; call.capability == nil {
				at := place{"capabilities", op, "inverse", "calls"}.Index(i).Key("op")
				if capability.Captured {
					r.fail(place{"capabilities", op}, "list the tables that it writes under targets."+capability.Target.Name+".tables, or add an inverse", "has no inverse, and its target has no tables to capture")
					continue
				}
				r.faults = append(r.faults, diag.Unknown(at, call.op, c.Ops(Patterns{"*"})))
			}
			parts = append(parts, own[call.op])
		}
		capability.Digest = spec.Digest(parts...)
	}
}

func (r *compiler) capability(op, name string, t *Target, s spec.Capability) *Capability {
	at := place{"capabilities", op}
	c := &Capability{
		Op: op, Name: name, Target: t,
		Description: s.Description, Class: events.Class(s.Class), CannotUndo: s.CannotUndo, Retry: Retry(s.Retry),
		NoPivot: s.Pivot != nil && !*s.Pivot, Unforceable: s.Forceable != nil && !*s.Forceable,
		Timeout: s.Timeout.Value(), Settle: s.Settle.Value(), Delay: s.Delay.Value(),
		KeyLifetime: s.KeyLifetime.Value(), PendingFor: s.PendingFor.Value(),
		Call:    r.call(at.Key("call"), s.Call, callVars),
		Applied: r.expr(at.Key("applied"), s.Applied, replyVars),
		Failed:  r.expr(at.Key("failed"), s.Failed, replyVars),
		Pending: r.expr(at.Key("pending"), s.Pending, replyVars),
		Result:  r.expr(at.Key("result"), s.Result, replyVars),
		Ensure:  r.expr(at.Key("ensure"), s.Ensure, appliedVars),
	}
	if p := s.Preview; p != nil {
		c.Preview = &Preview{r.expr(at.Key("preview", "before"), p.Before, callVars), r.expr(at.Key("preview", "after"), p.After, callVars)}
	}
	var marked []string
	c.Input, c.schema, marked = r.input(at.Key("input"), s.Input, nil)
	c.plain = plainOf(c.Input)
	c.setSecret(slices.Concat(marked, s.Secret))
	for i, resource := range s.Resources {
		at := at.Key("resources").Index(i)
		c.resources = append(c.resources, resourceName{
			each: r.expr(at.Key("each"), resource.Each, resourceVars),
			name: r.text(at.Key("name"), resource.Name, withItem(resourceVars, resource.Each)),
			path: r.expr(at.Key("path"), resource.Path, withItem(resourceVars, resource.Each)),
		})
	}
	for i, read := range s.Reads {
		at := at.Key("reads").Index(i)
		c.Reads = append(c.Reads, Read{
			Name: read.Name, Ignore: read.Ignore, Once: read.Once, Paths: read.Paths,
			When:   r.expr(at.Key("when"), read.When, appliedVars),
			Each:   r.expr(at.Key("each"), read.Each, appliedVars),
			Found:  r.expr(at.Key("found"), read.Found, withItem(replyVars, read.Each)),
			Call:   r.call(at.Key("call"), read.Call, withItem(appliedVars, read.Each)),
			Absent: r.expr(at.Key("absent"), read.Absent, withItem(appliedVars|expr.ReplyVar, read.Each)),
			Value:  r.expr(at.Key("value"), read.Value, withItem(appliedVars|expr.ReplyVar, read.Each)),
		})
	}
	if t.Type == Postgres {
		c.settleByKey()
		if c.Captured = c.Class == events.Reversible && len(s.Inverse.Calls) == 0; c.Captured {
			c.inverse = []inverseCall{{op: t.Name + "." + restoreName}}
		}
	} else if s.Lookup != nil {
		c.Lookup = r.lookup(at.Key("lookup"), s.Lookup)
	}
	c.restores = r.expr(at.Key("inverse", "restores"), s.Inverse.Restores, whenVars)
	c.when = append(c.when, r.expr(at.Key("inverse", "when"), s.Inverse.When, whenVars))
	for i, call := range s.Inverse.Calls {
		at := at.Key("inverse", "calls").Index(i)
		c.when = append(c.when, r.expr(at.Key("when"), call.When, whenVars))
		c.inverse = append(c.inverse, r.inverseCall(at, call))
	}
	c.when = slices.DeleteFunc(c.when, func(e *expr.Expr) bool { return e == nil })
	return c
}

func (r *compiler) lookup(at place, s *spec.Lookup) *Lookup {
	l := &Lookup{
		Call:    r.call(at.Key("call"), s.Call, lookupVars),
		Applied: r.expr(at.Key("applied"), s.Applied, lookupVars|expr.ReplyVar),
		Absent:  r.expr(at.Key("absent"), s.Absent, lookupVars|expr.ReplyVar),
		Failed:  r.expr(at.Key("failed"), s.Failed, lookupVars|expr.ReplyVar),
		Result:  r.expr(at.Key("result"), s.Result, lookupVars|expr.ReplyVar),
	}
	// Only the question and its test for "applied" can tie an answer to this one step.
	l.ByKey = (l.Call.Uses()|l.Applied.Uses())&(expr.Step|expr.Result) != 0
	return l
}

func (r *compiler) inverseCall(at place, s spec.InverseCall) inverseCall {
	allowed := withItem(appliedVars, s.Each)
	call := inverseCall{
		op:   s.Op,
		each: r.expr(at.Key("each"), s.Each, appliedVars),
		args: r.template(at.Key("args"), s.Args, allowed),
	}
	members, _ := userjson.Members(s.Args)
	if call.args != nil && !slices.ContainsFunc(members, func(m userjson.Member) bool { return spec.IsComputed(m.Name) }) {
		for _, m := range members {
			call.parts = append(call.parts, argument{place{m.Name}.Pointer(), r.template(at.Key("args"), userjson.Object(m), allowed)})
		}
	}
	return call
}

func withItem(allowed expr.Vars, each spec.Expr) expr.Vars {
	if each != "" {
		return allowed | expr.Item
	}
	return allowed
}

func (r *compiler) call(at place, s *spec.Call, allowed expr.Vars) *Call {
	if s == nil {
		return nil
	}
	c := &Call{
		Method: s.Method, IdempotencyHeader: s.IdempotencyHeader, QuoteKey: s.QuoteKey, Tool: s.Tool, Pin: s.Pin,
		Path:    r.text(at.Key("path"), s.Path, allowed),
		Query:   r.template(at.Key("query"), s.Query, allowed),
		Subject: r.text(at.Key("subject"), s.Subject, allowed),
		Body:    r.template(at.Key("body"), s.Body, allowed),
		Form:    r.template(at.Key("form"), s.Form, allowed),
	}
	if s.SQL != "" {
		c.Tool, c.Body = s.SQL, r.template(at.Key("params"), s.Params, allowed)
	}
	if s.Args != nil {
		c.Body = r.template(at.Key("args"), s.Args, allowed)
	}
	if len(s.Headers) > 0 {
		c.Headers = map[string]*expr.Template{}
	}
	for name, value := range s.Headers {
		c.Headers[name] = r.template(at.Key("headers", name), userjson.String(string(value)), allowed)
	}
	return c
}

func (c *Catalog) addPolicy(r *compiler, s *spec.File) {
	for name, a := range s.Agents {
		c.Agents[name] = Agent{Version: a.Version, May: Patterns(a.May), Undo: a.Undo, Secret: a.Secret}
	}
	if s.Requesters != nil {
		c.Requesters = map[string]Requester{}
	}
	for name, requester := range s.Requesters {
		c.Requesters[name] = Requester{Patterns(requester.May)}
	}
	for i, rule := range s.Policy.Rules {
		at := place{"policy", "rules"}.Index(i)
		c.Rules = append(c.Rules, Rule{
			Name: rule.Name, Ops: Patterns(rule.Ops), Expires: rule.Expires.Value(), Message: rule.Message, Approvers: rule.Approvers, Quorum: max(rule.Quorum, 1),
			Deny:  r.expr(at.Key("deny"), rule.Deny, ruleVars|expr.Changes),
			Ask:   r.expr(at.Key("ask"), rule.Ask, ruleVars|expr.Changes),
			Waive: r.expr(at.Key("waive"), rule.Waive, ruleVars|expr.Changes),
		})
	}
	for i, b := range s.Policy.Budgets {
		at := place{"policy", "budgets"}.Index(i)
		budget := Budget{
			Name: b.Name, Ops: Patterns(b.Ops), Per: b.Per, Window: b.Window.Value(),
			Amount: r.expr(at.Key("amount"), b.Amount, ruleVars), Key: r.expr(at.Key("key"), b.Key, ruleVars),
		}
		if limit, fixed := b.Limit.Decimal(); fixed {
			budget.Limit = limit
		} else if budget.LimitOf = r.expr(at.Key("limit"), spec.Expr(b.Limit), ruleVars); b.Limit == "" {
			r.fail(at.Key("limit"), "add the most that may be spent, such as limit: 100", "is missing")
		}
		c.Budgets = append(c.Budgets, budget)
	}
	c.People = newPeople(s.People)
	c.addPolicyReads(r, s.Policy.Reads)
	for _, t := range s.Policy.Tripwires {
		c.Tripwires = append(c.Tripwires, Tripwire{t.Name, t.On, t.Count, t.Window.Value(), t.Per})
	}
}

func (r *compiler) expr(at place, s spec.Expr, allowed expr.Vars) *expr.Expr {
	if s == "" {
		return nil
	}
	e, err := expr.Compile(string(s), allowed)
	if err != nil {
		r.badExpression(at, err, allowed)
		return nil
	}
	return e
}

// CompileText compiles text with expressions in ${{ }}, and explains its faults as Compile does.
func CompileText(at place, text string, allowed expr.Vars) (*expr.Template, []diag.Fault) {
	r := &compiler{}
	t := r.text(at, text, allowed)
	return t, r.faults
}

func (r *compiler) text(at place, text string, allowed expr.Vars) *expr.Template {
	if text == "" {
		return nil
	}
	return r.template(at, userjson.String(text), allowed)
}

func (r *compiler) template(at place, value []byte, allowed expr.Vars) *expr.Template {
	if value == nil {
		return nil
	}
	t, err := expr.CompileTemplate(value, allowed)
	if err == nil {
		return t
	}
	// Compiling stops at the first mistake; each string alone finds them all, with their lines.
	found := false
	spec.EachTemplate(value, at, func(at place, text string) {
		if _, err := expr.CompileTemplate(userjson.String(text), allowed); err != nil {
			found = true
			r.badExpression(at, err, allowed)
		}
	})
	if !found {
		r.badExpression(at, err, allowed)
	}
	return nil
}

func (r *compiler) badExpression(at place, err error, allowed expr.Vars) {
	message := err.Error()
	if inner, ok := errors.AsType[*userjson.Error](err); ok {
		message = inner.Problem // at already says where
	}
	message, _, _ = strings.Cut(message, "; here you can use")
	r.fail(at, "write a CEL expression; here it may use "+allowed.String(), "%s", message)
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
