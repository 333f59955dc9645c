package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/catalog/spec"
)

// nameBytesMax is the length of the longest name of an agent, requester, rule, budget or tripwire.
const nameBytesMax = 256

func (l *loader) checkPolicy() {
	for name, agent := range l.spec.Agents {
		l.checkName(place{"agents", name}, name)
		l.checkPatterns(place{"agents", name, "may"}, agent.May)
		for i, pointer := range agent.Secret {
			if userjson.CheckPointer(pointer) != nil || !strings.HasPrefix(pointer, "/params/") {
				l.fail(place{"agents", name, "secret"}.Index(i), "start it with /params/, such as /params/email", "%q is not a pointer into a session's params", diag.Brief(pointer))
			}
		}
		if len(agent.May) == 0 {
			l.warn(place{"agents", name}, "list its ops, such as may: [records.*]", "may do nothing")
		}
	}
	if len(l.spec.Agents) == 0 {
		l.warn(place{"agents"}, "add an agent, or remove the key to get one named default", "is empty, so no session can open")
	}
	for name, requester := range l.spec.Requesters {
		l.checkName(place{"requesters", name}, name)
		l.checkPatterns(place{"requesters", name, "may"}, requester.May)
	}
	if l.spec.Requesters != nil && len(l.spec.Requesters) == 0 {
		l.warn(place{"requesters"}, "add a requester, or remove the key to restrict nobody", "is empty, so nobody is entitled to anything")
	}

	l.checkPeople()
	l.checkPolicyReads()

	// A refusal names its rule, budget or tripwire in one field, so they share one set of names.
	names := map[string]place{}
	named := func(list string, i int, name string) place {
		at := place{"policy", list}.Index(i)
		if first, taken := names[name]; taken {
			l.fail(at.Key("name"), "rename one of them", "%q is already the name of %s", diag.Brief(name), first)
		} else if l.checkName(at.Key("name"), name) {
			names[name] = at
		}
		return at
	}
	for i, rule := range l.spec.Policy.Rules {
		l.checkRule(named("rules", i, rule.Name), rule)
	}
	for i, budget := range l.spec.Policy.Budgets {
		at := named("budgets", i, budget.Name)
		ops := l.checkOps(at.Key("ops"), budget.Ops)
		for field, s := range map[string]spec.Expr{"amount": budget.Amount, "key": budget.Key, "limit": spec.Expr(budget.Limit)} {
			l.checkOver(at.Key(field), s, ops)
		}
		l.oneOf(at.Key("per"), budget.Per, "session", "agent", "requester", "tenant")
		l.positive(at.Key("window"), &budget.Window)
	}
	for i, tripwire := range l.spec.Policy.Tripwires {
		at := named("tripwires", i, tripwire.Name)
		l.oneOf(at.Key("on"), tripwire.On, "refusals", "failures", "postconditions")
		l.oneOf(at.Key("per"), tripwire.Per, "session", "agent", "target", "tenant")
		l.positive(at.Key("window"), &tripwire.Window)
		if tripwire.Count == 0 {
			l.fail(at.Key("count"), "add how many it takes, such as count: 5", "is missing")
		}
	}
	l.positive(place{"limits", "lock_wait"}, l.spec.Limits.LockWait)
	l.positive(place{"limits", "approval_expiry"}, l.spec.Limits.ApprovalExpiry)
}

func (l *loader) checkName(at place, name string) bool {
	switch {
	case strings.TrimSpace(name) == "":
		l.fail(at, "give it a name, which the ledger will show", "the name is missing")
	case len(name) > nameBytesMax || diag.Printable(name) != name:
		l.fail(at, "choose a shorter, plainer name", "a name has at most %d bytes and no control characters", nameBytesMax)
	default:
		return true
	}
	return false
}

func (l *loader) checkRule(at place, rule spec.Rule) {
	ops := l.checkOps(at.Key("ops"), rule.Ops)
	verdicts := 0
	for field, s := range map[string]spec.Expr{"deny": rule.Deny, "ask": rule.Ask, "waive": rule.Waive} {
		if l.written(at.Key(field)) {
			verdicts++
			l.checkOver(at.Key(field), s, ops)
		}
	}
	if verdicts != 1 {
		l.fail(at, "give it one, such as ask: args.cents > 10000, and make another rule for each other", "a rule needs exactly one of deny, ask and waive")
	}
	if l.positive(at.Key("expires"), &rule.Expires); rule.Expires > 0 && verdicts == 1 && !l.written(at.Key("ask")) {
		l.fail(at.Key("expires"), "remove it", "only a rule with ask has an approval that can expire")
	}
	l.checkApprovers(at, rule)
	if rule.Waive != "" && len(ops) > 0 && !slices.ContainsFunc(ops, func(c *catalog.Capability) bool { return c.Class == events.Irreversible || c.InverseIsConditional() }) {
		l.warn(at.Key("waive"), "remove the rule, or narrow the rule that asks", "none of its ops can be irreversible, so there is nothing to waive")
	}
	if rule.Ask == "" || !l.written(at.Key("ops")) {
		return
	}
	waived := func(op string) bool {
		return slices.ContainsFunc(l.spec.Policy.Rules, func(r spec.Rule) bool { return r.Waive != "" && catalog.Patterns(r.Ops).Match(op) })
	}
	if problem, advice := asksAnyway(rule.Name, string(rule.Ask), ops, waived); problem != "" {
		l.warn(at.Key("ask"), advice, "%s", problem)
	}
}

// asksAnyway points out a rule's condition that reads as a threshold, below which a person is asked all the same.
func asksAnyway(rule, condition string, ops []*catalog.Capability, waived func(op string) bool) (problem, advice string) {
	var always []string
	for _, c := range ops {
		if c.Class == events.Irreversible && !waived(c.Op) {
			always = append(always, c.Op)
		}
	}
	if always == nil || strings.TrimSpace(condition) == "true" {
		return "", ""
	}
	return always[0] + " is irreversible, so it asks for approval even where this is false",
		fmt.Sprintf("to ask only where it is true, add the rule {name: %q, ops: [%s], waive: true}", rule+"-only", strings.Join(always, ", "))
}

func (l *loader) checkPolicyReads() {
	for name, read := range l.spec.Policy.Reads {
		at := place{"policy", "reads", name}
		if !readName.MatchString(name) {
			l.fail(at, "name it with letters, digits and underscores, so that reads.NAME can select it", "is not a valid name")
		}
		target, _, _ := strings.Cut(read.Op, ".")
		switch c, t := l.catalog.Capabilities[read.Op], l.catalog.Targets[target]; {
		case read.Op == "":
			l.fail(at.Key("op"), "name a capability of the class read, such as records.get", "is missing")
		case t != nil && t.Type == catalog.Process: // its tools are declared later
		case c == nil:
			l.add(diag.Unknown(at.Key("op"), read.Op, l.catalog.Ops(catalog.Patterns{"*"})))
		case c.Class != events.Read:
			l.fail(at.Key("op"), "name a capability of the class read", "%s may change something, and the policy only reads", read.Op)
		case c.Schema() != nil:
			l.checkReadArgs(at.Key("args"), c, read.Args)
		}
	}
}

func (l *loader) checkReadArgs(at place, c *catalog.Capability, args []byte) {
	if isNull(args) {
		args = []byte("{}")
	}
	var computed []string
	spec.EachTemplate(args, nil, func(inner place, _ string) {
		if i := slices.IndexFunc(inner, spec.IsComputed); i >= 0 {
			inner = inner[:i]
		}
		if !catalog.IsBound(inner.Pointer(), computed) {
			computed = append(computed, inner.Pointer())
		}
	})
	for _, f := range c.Faults(args, computed) {
		l.fail(at.Key(f.At...), cmp.Or(f.Suggestion, "make it fit that capability's input"), "%s, by the input of %s", f.Message, c.Op)
	}
}

func (l *loader) checkOps(at place, patterns spec.TextSet) (ops []*catalog.Capability) {
	if len(patterns) == 0 {
		l.fail(at, "list the ops, or leave it out to cover them all", "is empty, so it covers nothing")
	}
	l.checkPatterns(at, patterns)
	for _, op := range l.catalog.Ops(catalog.Patterns(patterns)) {
		ops = append(ops, l.catalog.Capabilities[op])
	}
	return ops
}

func (l *loader) checkPatterns(at place, patterns spec.TextSet) {
	for i, pattern := range patterns {
		if len(l.catalog.Ops(catalog.Patterns{pattern})) > 0 {
			continue
		}
		target, _, dotted := strings.Cut(pattern, ".")
		switch t, c := l.catalog.Targets[target], l.catalog.Capabilities[pattern]; {
		case c != nil:
			l.fail(at.Index(i), "remove it; undo: true lets an agent take its own steps back", "%s runs only as an inverse", pattern)
		case t != nil && t.Type == "": // the target is the problem
		case t != nil && t.Type == catalog.Process && dotted: // its tools are declared later
		case slices.ContainsFunc(l.spec.Targets[target].Tools, func(name string) bool { return catalog.Patterns{pattern}.Match(target + "." + name) }):
		case t != nil && !dotted:
			l.fail(at.Index(i), "did you mean \""+target+".*\"?", "%q matches no capability", pattern)
		case t != nil && t.Type == catalog.Postgres && len(l.spec.Targets[target].Tables) == 0:
			l.fail(at.Index(i), "list tables under targets."+target+", or declare it under capabilities", "%q matches no capability", diag.Brief(pattern))
		default:
			known := l.catalog.Ops(catalog.Patterns{"*"})
			for _, name := range keys(l.catalog.Targets) {
				if name != target {
					known = append(known, name+".*")
				}
			}
			tool := "give its target type: process"
			if t != nil && t.Type == catalog.Postgres {
				tool = "add its name to targets." + target + ".tools"
			}
			l.fail(at.Index(i), orAdd(diag.Suggest(pattern, known), "declare it under capabilities; if it is a tool in your code, "+tool), "%q matches no capability", diag.Brief(pattern))
		}
	}
}

// checkOver checks an expression that is evaluated for each of several ops.
func (l *loader) checkOver(at place, s spec.Expr, ops []*catalog.Capability) {
	guarded := strings.Contains(string(s), "has(") || strings.Contains(string(s), "?") || strings.Contains(string(s), " in ")
	for _, m := range mentions(string(s)) {
		var lacking []string
		var first *diag.Fault
		for _, c := range ops {
			if f := lacks(c, m); f != nil {
				if lacking = append(lacking, c.Op); first == nil {
					first = f
				}
			}
		}
		switch {
		case first == nil:
		case len(lacking) == len(ops):
			l.fail(at, orAdd(first.Suggestion, "change the ops"), "none of its ops has %s", m)
		case m[0] == "changes": // other ops change no rows
		case !guarded:
			l.warn(at, "test has("+m.String()+") first, or narrow the ops", "%s has no %s, so its steps may be refused", lacking[0], m)
		}
	}
}

// lacks returns the fault, if a policy's mention of args or before can never be there.
func lacks(c *catalog.Capability, mention place) *diag.Fault {
	if len(mention) < 2 {
		return nil
	}
	if mention[0] == "args" {
		return c.Lacks(mention[1:])
	}
	if fields := []string{"rows", "tables", "inserted", "updated", "deleted"}; mention[0] == "changes" && (c.Target.Type != catalog.Postgres || !slices.Contains(fields, mention[1])) {
		return &diag.Fault{Suggestion: diag.Suggest(mention[1], fields)}
	}
	var reads []string
	switch c.Target.Type {
	case catalog.Records:
		reads = []string{"record"}
	case catalog.Files:
		reads = []string{"files"}
	case catalog.Postgres:
		if c.BuiltIn {
			reads = []string{"row"}
		}
		reads = append(reads, catalog.CannotUndoMember)
	}
	for _, read := range c.Reads {
		reads = append(reads, read.Name)
	}
	if mention[0] == "before" && !slices.Contains(reads, mention[1]) {
		return &diag.Fault{Suggestion: diag.Suggest(mention[1], reads)}
	}
	return nil
}
