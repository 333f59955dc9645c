package authority

import (
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/spec"
)

// A Quorum is how many of which people one rule wants to approve.
type Quorum struct {
	Rule      string
	Approvers []string
	Needs     int

	people []catalog.People // of each catalog that has the rule so
}

// Quorums returns those of the rules that ask. A rule that has changed since the session opened has two.
func (a Authority) Quorums(asks []events.Ask) (all []Quorum) {
	for _, c := range a.catalogs() {
		for _, rule := range c.Rules {
			if len(rule.Approvers) == 0 || !slices.ContainsFunc(asks, func(ask events.Ask) bool { return ask.Rule == rule.Name }) {
				continue
			}
			i := slices.IndexFunc(all, func(q Quorum) bool {
				return q.Rule == rule.Name && q.Needs == rule.Quorum && slices.Equal(q.Approvers, rule.Approvers)
			})
			if i < 0 {
				i, all = len(all), append(all, Quorum{Rule: rule.Name, Approvers: rule.Approvers, Needs: rule.Quorum})
			}
			all[i].people = append(all[i].people, c.People)
		}
	}
	return all
}

// Admits reports whether a voter is among the approvers.
func (q Quorum) Admits(v events.Voter) bool {
	return !slices.ContainsFunc(q.people, func(people catalog.People) bool {
		return !slices.ContainsFunc(q.Approvers, func(approver string) bool { return people.Names(approver, v) })
	})
}

// NamesGroup reports whether a group is among the approvers.
func (q Quorum) NamesGroup(group string) bool {
	return slices.Contains(q.Approvers, spec.GroupPrefix+group)
}

// SamePerson reports whether two voters are known to be one.
func (a Authority) SamePerson(x, y events.Voter) bool {
	return x.Subject != "" && x.Subject == y.Subject ||
		slices.ContainsFunc(a.catalogs(), func(c *catalog.Catalog) bool { return c.People.Person(x.Name) == c.People.Person(y.Name) })
}

// MayBe reports whether a voter may be the requester. A host chooses that name
// freely, so the provider's id and the first part of an address count too.
func (a Authority) MayBe(v events.Voter, requester events.Voter) bool {
	local, _, _ := strings.Cut(v.Name, "@")
	requesterLocal, _, _ := strings.Cut(requester.Name, "@")
	return a.SamePerson(v, requester) || v.Subject != "" && v.Subject == requester.Name ||
		catalog.FoldName(local) == catalog.FoldName(requester.Name) || catalog.FoldName(v.Name) == catalog.FoldName(requesterLocal)
}

// AskApprovers judges an operator's call, which only the rules that name approvers bind.
// Each of those asks unless it is known to be false.
func AskApprovers(c *catalog.Catalog, q Question) (r Ruling) {
	q = q.cleaned(c)
	for _, rule := range c.Rules {
		if len(rule.Approvers) == 0 || !rule.Ops.Match(q.Op) {
			continue
		}
		if holds, err := q.holds(rule); holds || err != nil || !q.decides(rule.Ask) {
			r.ask(q.Step, rule.Name, rule.ExpiresIn(c))
		}
	}
	return r
}
