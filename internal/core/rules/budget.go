package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
)

// bucketsPerWindow bounds a budget's row. Spending stays counted for up to
// this fraction of a window too long, and never too short.
const bucketsPerWindow = 100

// An account is the row of one holder's use of one budget.
type account struct {
	Held  string   `json:"held,omitempty"` // by steps that may yet apply
	Spent []bucket `json:"spent,omitempty"`
}

type bucket struct {
	First  events.Time `json:"first"`
	Last   events.Time `json:"last"`
	Amount string      `json:"amount"`
}

// AccountKey returns the key of that row.
func AccountKey(budget, holder string) string { return budgetPrefix + budget + "\x00" + holder }

func (s *State) amount(text string) decimal.Decimal {
	d, err := decimal.NewFromString(cmp.Or(text, "0"))
	if err != nil {
		s.fail(fmt.Errorf("read a budget's amount: %w", err))
	}
	return d
}

// Used returns how much of a budget a holder has reserved, or spent within the window.
func (s *State) Used(budget, holder string, window time.Duration, now events.Time) decimal.Decimal {
	a := cmp.Or(get[account](s.rows, AccountKey(budget, holder)), &account{})
	used := s.amount(a.Held)
	for _, b := range a.Spent {
		if window == 0 || b.Last.Add(window) > now {
			used = used.Add(s.amount(b.Amount))
		}
	}
	return used
}

func (s *State) reserve(claims []authority.Claim, now events.Time) ([]events.Share, *events.Failure) {
	if len(claims) == 0 {
		return nil, nil
	}
	return authority.Reserve(claims, func(c authority.Claim) decimal.Decimal {
		return s.Used(c.Budget.Name, c.Holder, c.Budget.Window, now)
	})
}

// stillFit checks a step's claims against budgets that may have shrunk since it reserved its shares.
func (s *State) stillFit(claims []authority.Claim, held []events.Share, now events.Time) *events.Failure {
	_, why := authority.Reserve(claims, func(c authority.Claim) decimal.Decimal {
		used := s.Used(c.Budget.Name, c.Holder, c.Budget.Window, now)
		for _, share := range held {
			if share.Budget == c.Budget.Name && share.Holder == c.Holder {
				used = used.Sub(s.amount(share.Amount))
			}
		}
		return used
	})
	return why
}

// counter returns the authority whose budgets by key count the current inverse as it is sent, or nil,
// and whether they need the policy's reads. An agent's undo has reserved its shares with its plan.
func (m *Machine) counter(in *Intent) (_ *authority.Authority, reads bool) {
	call := m.currentCall(in)
	if call.Attempts > 0 || in.Undo != nil && in.Session != "" {
		return nil, false
	}
	counts, reads := authority.Authority{Current: m.Current()}.Counts(call.Op)
	if !counts {
		return nil, false
	}
	a := m.Authority(cmp.Or(m.Step(in, in.At.Step).Session, in.Session))
	a.Opened = a.Current
	halted := slices.ContainsFunc(a.PolicyReads(call.Op), func(read catalog.PolicyRead) bool { return m.TargetHalted(read.Op) != nil })
	return &a, reads && !halted
}

// inverseShares returns those of the current inverse.
func (m *Machine) inverseShares(in *Intent, r ReadReport, now events.Time) []events.Share {
	a, _ := m.counter(in)
	if a == nil {
		return nil
	}
	call := m.currentCall(in)
	args, err := m.vault.Open(call.Args)
	if err != nil {
		return nil
	}
	return a.Count(authority.Question{
		Step: in.At.Step, Op: call.Op, Known: expr.Args | expr.SessionVar | expr.Now | expr.Before, Readings: r.Readings,
		Scope: expr.Scope{Args: args, Session: a.Session, Now: now.Std(), Before: r.Reading.State},
	})
}

func (s *State) changeAccounts(shares []events.Share, change func(*account, events.Share, decimal.Decimal)) {
	for _, share := range shares {
		key := AccountKey(share.Budget, share.Holder)
		a := cmp.Or(get[account](s.rows, key), &account{})
		change(a, share, s.amount(share.Amount))
		s.rows.Put(key, a)
	}
}

func (s *State) hold(shares []events.Share) {
	s.changeAccounts(shares, func(a *account, _ events.Share, amount decimal.Decimal) {
		a.Held = s.amount(a.Held).Add(amount).String()
	})
}

func (s *State) release(shares []events.Share) {
	s.changeAccounts(shares, func(a *account, _ events.Share, amount decimal.Decimal) {
		a.Held = s.amount(a.Held).Sub(amount).String()
	})
}

// spend turns held shares into spending. Compensation does not give it back.
func (s *State) spend(shares []events.Share, now events.Time) {
	s.release(shares)
	s.changeAccounts(shares, func(a *account, share events.Share, amount decimal.Decimal) {
		if share.Window > 0 {
			a.Spent = slices.DeleteFunc(a.Spent, func(b bucket) bool { return b.Last.Add(share.Window) <= now })
		}
		if n := len(a.Spent); n == 0 || share.Window > 0 && a.Spent[n-1].First.Add(share.Window/bucketsPerWindow) <= now {
			a.Spent = append(a.Spent, bucket{First: now})
		}
		b := &a.Spent[len(a.Spent)-1]
		b.Last, b.Amount = max(b.Last, now), s.amount(b.Amount).Add(amount).String()
	})
}
