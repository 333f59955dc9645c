package authority

import (
	"cmp"
	"slices"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
)

// RuleIrreversible is the built-in rule that asks before an irreversible step.
const RuleIrreversible = "irreversible"

// An Authority is what one session may do now.
//
// Invariant: it only shrinks. A step must pass both the catalog that the
// session opened under and today's, so a looser policy widens nothing.
type Authority struct {
	SessionID       string
	Session         expr.Session
	Grant           events.Grant
	Opened, Current *catalog.Catalog
	Digest          func([]byte) string // keyed, so that a budget's key is not stored
}

func (a Authority) catalogs() []*catalog.Catalog {
	if a.Opened.Version == a.Current.Version {
		return []*catalog.Catalog{a.Current}
	}
	return []*catalog.Catalog{a.Opened, a.Current}
}

// Ops returns what is left of the grant under today's catalog.
func (a Authority) Ops() []string {
	return slices.DeleteFunc(slices.Clone(a.Grant.Ops), func(op string) bool { return !a.holds(op) })
}

func (a Authority) holds(op string) bool {
	_, granted := slices.BinarySearch(a.Grant.Ops, op)
	if !granted || a.Opened.Version == a.Current.Version {
		return granted
	}
	return a.Current.Capabilities[op] != nil && excludes(a.Current, a.Session, op) == nil
}

// Forbids says why the session may not use op, and what it may use, or returns nil.
func (a Authority) Forbids(op string) *events.Failure {
	if a.holds(op) {
		return nil
	}
	ops := a.Ops()
	why := cmp.Or(excludes(a.Current, a.Session, op), refusal("grant", "%s was not granted when this session opened", op))
	if a.Current.Capabilities[op] == nil {
		why = refusal("catalog", "there is no capability %q%s", op, userjson.Suggest(op, ops))
	}
	why.Message += "; this session may use " + list(ops)
	return why
}

// ForbidsUndo says why the session may not undo, or returns nil.
func (a Authority) ForbidsUndo() *events.Failure {
	if a.Grant.Undo && a.Current.Agents[a.Session.Agent].Undo {
		return nil
	}
	return refusal("manifest", "the agent %q may not undo; an operator can, or can set undo: true for it", a.Session.Agent)
}

// A Question is one step, as far as it is known.
type Question struct {
	Step  int
	Op    string
	Class events.Class
	Scope expr.Scope
	Known expr.Vars
	Bound []string // pointers into the arguments whose values are still to come

	Readings Readings
	unread   string // which of them failed, to follow an error

	paths []string // of the files that it names
	given []byte   // its arguments, before those were cleaned
}

// cleaned gives each path in the arguments its one spelling.
func (q Question) cleaned(c *catalog.Catalog) Question {
	if capability := c.Capabilities[q.Op]; capability != nil {
		q.given = q.Scope.Args
		q.Scope, q.paths = capability.Paths(q.Scope)
	}
	return q
}

// holds evaluates a rule. One that forbids or asks holds if it does for any spelling of the step's paths.
func (q Question) holds(rule catalog.Rule) (bool, error) {
	test := cmp.Or(rule.Deny, rule.Ask, rule.Waive)
	holds, err := test.Bool(q.Scope)
	if holds || err != nil || len(q.paths) == 0 || rule.Waive != nil {
		return holds, err
	}
	given := q.Scope
	given.Args = q.given
	if holds, _ := test.Bool(given); holds { // the prior state has only the clean path, so this may fail
		return true, nil
	}
	return test.CaselessBool(q.Scope, q.paths)
}

func (q Question) decides(e *expr.Expr) bool {
	return e.Uses()&^q.Known == 0 && !slices.ContainsFunc(q.Bound, e.Touches)
}

// A Ruling is the policy's answer to a Question.
type Ruling struct {
	Refusal  *events.Failure
	Asks     []events.Ask
	Expires  time.Duration // of the approval, if there are Asks
	Waiver   string        // the rule that let an irreversible step through
	Claims   []Claim
	Deferred []string // rules and budgets that wait for a value
}

// Judge applies the rules and budgets. It fails closed: an expression that
// cannot be evaluated is a refusal.
func (a Authority) Judge(q Question) Ruling {
	var r Ruling
	if c := a.Current.Capabilities[q.Op]; c != nil {
		q.Known = c.Knows(q.Known, q.Scope.Before)
	}
	for _, c := range a.catalogs() {
		q := q.under(c).cleaned(c)
		if r.Refusal = cmp.Or(r.applyRules(c, q), r.applyBudgets(c, a, q)); r.Refusal != nil {
			r.Refusal.Step = q.Step
			return Ruling{Refusal: r.Refusal}
		}
	}
	if slices.Contains(r.Asks, events.Ask{Step: q.Step, Rule: RuleIrreversible}) {
		r.Waiver = ""
	}
	return r
}

func (r *Ruling) applyRules(c *catalog.Catalog, q Question) *events.Failure {
	irreversible := q.Class == events.Irreversible
	waived := false
	for _, rule := range c.Rules {
		test := cmp.Or(rule.Deny, rule.Ask, rule.Waive)
		switch {
		case !rule.Ops.Match(q.Op), rule.Waive != nil && !irreversible:
		case !q.decides(test):
			r.Deferred = append(r.Deferred, rule.Name)
			waived = waived || rule.Waive != nil // until it can be evaluated
		case rule.Deny != nil:
			if denied := deny(rule, q); denied != nil {
				return denied
			}
		default:
			holds, failure := evaluate(rule, q)
			if failure != nil {
				return failure
			}
			if holds && rule.Ask != nil {
				r.ask(q.Step, rule.Name, rule.ExpiresIn(c))
			} else if holds {
				waived, r.Waiver = true, rule.Name
			}
		}
	}
	if irreversible && !waived {
		r.ask(q.Step, RuleIrreversible, c.Limits.ApprovalExpiry)
	}
	if capability := c.Capabilities[q.Op]; capability != nil {
		for _, rule := range capability.Asks(q.Scope.Before) {
			r.ask(q.Step, rule, c.Limits.ApprovalExpiry)
		}
	}
	return nil
}

func (r *Ruling) ask(step int, rule string, expires time.Duration) {
	if ask := (events.Ask{Step: step, Rule: rule}); !slices.Contains(r.Asks, ask) {
		r.Asks = append(r.Asks, ask)
	}
	if r.Expires == 0 || expires < r.Expires {
		r.Expires = expires
	}
}

func deny(rule catalog.Rule, q Question) *events.Failure {
	denied, failure := evaluate(rule, q)
	switch {
	case !denied:
		return failure
	case rule.Message != "":
		return refusal(rule.Name, "the rule %q denies this use of %s: %s", rule.Name, q.Op, rule.Message)
	}
	return refusal(rule.Name, "the rule %q denies %s when %s; it is allowed where that is false", rule.Name, q.Op, rule.Deny)
}

func evaluate(rule catalog.Rule, q Question) (bool, *events.Failure) {
	holds, err := q.holds(rule)
	if err != nil {
		return false, refusal(rule.Name, "the rule %q could not be evaluated, which counts as a no: %v%s", rule.Name, err, q.unread)
	}
	return holds, nil
}
