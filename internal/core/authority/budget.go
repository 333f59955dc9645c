package authority

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
)

// amountDigitsMax bounds an amount's digits on each side of the point, so that
// exact arithmetic on it stays cheap.
const amountDigitsMax = 60

// A Claim is what one step would take from one budget.
type Claim struct {
	Step   int
	Budget catalog.Budget // with the Limit that holds for this step
	Holder string
	Amount decimal.Decimal
}

func (r *Ruling) applyBudgets(c *catalog.Catalog, a Authority, q Question) *events.Failure {
	for _, b := range c.Budgets {
		if !b.Ops.Match(q.Op) {
			continue
		}
		if !q.decides(b.Amount) || !q.decides(b.Key) || !q.decides(b.LimitOf) {
			r.Deferred = append(r.Deferred, b.Name)
			continue
		}
		claim, err := a.claimOf(b, q)
		if err != nil {
			return &events.Failure{Code: CodeBudget, Rule: b.Name, Message: fmt.Sprintf("the budget %q cannot count this step: %v%s", b.Name, err, q.unread)}
		}
		r.Claims = append(r.Claims, claim)
	}
	return nil
}

// Counts reports whether a budget with a key covers an op, and whether any such needs the policy's reads.
func (a Authority) Counts(op string) (counts, reads bool) {
	for _, b := range a.Current.Budgets {
		if b.Key != nil && b.Ops.Match(op) {
			counts, reads = true, reads || (b.Key.Uses()|b.Amount.Uses())&expr.Reads != 0
		}
	}
	return counts, reads
}

// Count returns the shares that an inverse has in the budgets with a key, whatever is left of those.
// Nothing may keep work from being taken back, so a budget that cannot count it is passed over.
func (a Authority) Count(q Question) (shares []events.Share) {
	q = q.under(a.Current).cleaned(a.Current)
	for _, b := range a.Current.Budgets {
		if b.LimitOf = nil; b.Key == nil || !b.Ops.Match(q.Op) || !q.decides(b.Key) || !q.decides(b.Amount) {
			continue
		}
		if c, err := a.claimOf(b, q); err == nil {
			shares = append(shares, events.Share{Step: q.Step, Budget: b.Name, Holder: c.Holder, Amount: c.Amount.String(), Window: b.Window})
		}
	}
	return shares
}

func (a Authority) claimOf(b catalog.Budget, q Question) (c Claim, err error) {
	c = Claim{Step: q.Step, Budget: b, Amount: decimal.NewFromInt(1), Holder: Holder(b.Per, a.SessionID, q.Scope.Session.Agent, q.Scope.Session.Requester)}
	if b.Amount != nil {
		c.Amount, err = number("amount", b.Amount, q.Scope)
	}
	if b.LimitOf != nil && err == nil {
		c.Budget.Limit, err = number("limit", b.LimitOf, q.Scope)
	}
	if b.Key != nil && err == nil {
		var key []byte
		var parts []string
		if key, err = b.Key.JSON(q.Scope); err == nil {
			parts, err = keyParts(key)
		}
		c.Holder = a.keyedHolder(parts, c.Holder)
	}
	return c, err
}

// KeyedHolder begins the holder of a budget that has a key. The digests of the key's parts follow, with dots between, and after a space the Holder.
const KeyedHolder = "key:"

// keyPartsMax bounds the digests in a holder. A longer list has one for all of it.
const keyPartsMax = 8

// keyedHolder gives each part the digest that it has as a subject's id. So one that is a person's can be sealed with their key.
func (a Authority) keyedHolder(parts []string, holder string) string {
	if len(parts) > keyPartsMax {
		parts = []string{fmt.Sprintf("%q", parts)}
	}
	for i, part := range parts {
		parts[i] = fmt.Sprintf("%.32s", a.Digest(catalog.SubjectDigestInput(part)))
	}
	return KeyedHolder + strings.Join(parts, ".") + " " + holder
}

// keyParts gives one spelling to what a target is likely to take for one id, such as 42, 42.0 and "42".
func keyParts(value []byte) (parts []string, err error) {
	if items, ok := userjson.Elements(value); ok {
		for _, item := range items {
			more, err := keyParts(item)
			if err != nil {
				return nil, err
			}
			parts = append(parts, more...)
		}
		return parts, nil
	}
	if text, ok := userjson.Text(value); ok {
		return []string{text}, nil
	}
	n, err := parseNumber(value)
	if err != nil {
		return nil, errors.New("its key is not a text, a number or a list of those")
	}
	return []string{n.String()}, nil
}

// Holder names whose part of a budget a session draws on.
func Holder(per, session, agent, requester string) string {
	switch per {
	case "session":
		return "session:" + session
	case "agent":
		return "agent:" + agent
	case "requester":
		return "requester:" + requester
	}
	return "tenant"
}

// number evaluates a budget's amount or limit.
func number(field string, e *expr.Expr, s expr.Scope) (decimal.Decimal, error) {
	text, err := e.JSON(s)
	if err != nil {
		return decimal.Zero, err
	}
	n, err := parseNumber(text)
	switch {
	case err != nil:
		return n, fmt.Errorf("%s %w", e, err)
	case n.IsNegative():
		return n, fmt.Errorf("its %s is negative, and only zero or more can be spent", field)
	}
	return n, nil
}

var errTooLong = fmt.Errorf("has more than %d digits", amountDigitsMax)

func parseNumber(text []byte) (decimal.Decimal, error) {
	if len(text) > 2*amountDigitsMax {
		return decimal.Zero, errTooLong
	}
	n, err := decimal.NewFromString(string(text))
	switch {
	case err != nil:
		return n, errors.New("is not a number")
	case n.Exponent() > amountDigitsMax || n.Exponent() < -amountDigitsMax:
		return n, errTooLong
	}
	return n, nil
}

// Reserve turns claims into shares, or says which budget they would overrun.
// used tells how much of a claim's budget its holder has taken already.
//
// Where two versions of a budget claim for one step, the step has one share,
// of the larger amount, and it must fit both.
func Reserve(claims []Claim, used func(Claim) decimal.Decimal) ([]events.Share, *events.Failure) {
	type account struct{ budget, holder string }
	var shares []events.Share
	taken := map[account]decimal.Decimal{}
	for i, c := range claims {
		same := func(o Claim) bool { return o.Step == c.Step && o.Budget.Name == c.Budget.Name && o.Holder == c.Holder }
		from := i
		for from > 0 && claims[from-1].Step == c.Step {
			from--
		}
		if slices.ContainsFunc(claims[from:i], same) {
			continue
		}
		var versions []Claim
		amount, window := c.Amount, c.Budget.Window
		for j := i; j < len(claims) && claims[j].Step == c.Step; j++ {
			if o := claims[j]; same(o) {
				versions, amount = append(versions, o), decimal.Max(amount, o.Amount)
				if window != 0 && (o.Budget.Window == 0 || o.Budget.Window > window) {
					window = o.Budget.Window
				}
			}
		}
		key := account{c.Budget.Name, c.Holder}
		for _, v := range versions {
			if left := v.Budget.Limit.Sub(used(v)).Sub(taken[key]); amount.GreaterThan(left) {
				return nil, overrun(v, amount, decimal.Max(left, decimal.Zero))
			}
		}
		taken[key] = taken[key].Add(amount)
		shares = append(shares, events.Share{Step: c.Step, Budget: key.budget, Holder: key.holder, Amount: amount.String(), Window: window})
	}
	return shares, nil
}

func overrun(c Claim, amount, left decimal.Decimal) *events.Failure {
	period := ""
	if c.Budget.Window > 0 {
		period = " in any " + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(c.Budget.Window.String())
	}
	whose := "each " + c.Budget.Per
	if key := c.Budget.Key; key != nil && c.Budget.Per == "tenant" {
		whose = "this " + key.String()
	} else if key != nil {
		whose += " and this " + key.String()
	}
	return &events.Failure{Code: CodeBudget, Rule: c.Budget.Name, Step: c.Step, Message: fmt.Sprintf(
		"the budget %q allows %s for %s%s; this step needs %s, and at most %s is left",
		c.Budget.Name, c.Budget.Limit, whose, period, amount, left)}
}
