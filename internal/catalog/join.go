package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Join returns c with the targets, capabilities, agents and policy of another
// file added. The requesters, limits and tenants stay those of c.
func (c *Config) Join(part *Config) (*Config, error) {
	var whole, more spec
	if err := json.Unmarshal(c.Catalog.Stored, &whole); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(part.Catalog.Stored, &more); err != nil {
		return nil, err
	}
	taken := slices.Concat(
		add(&whole.Targets, more.Targets), add(&whole.Capabilities, more.Capabilities), add(&whole.Agents, more.Agents))
	for _, name := range more.Policy.names() {
		if slices.Contains(whole.Policy.names(), name) {
			taken = append(taken, name)
		}
	}
	if len(taken) > 0 {
		return nil, fmt.Errorf("%s uses the name %q, which another config file has taken; rename one of them", part.Path, taken[0])
	}
	whole.Policy.Rules = append(whole.Policy.Rules, more.Policy.Rules...)
	whole.Policy.Budgets = append(whole.Policy.Budgets, more.Policy.Budgets...)
	whole.Policy.Tripwires = append(whole.Policy.Tripwires, more.Policy.Tripwires...)

	joined := *c
	joined.Connections = maps.Clone(c.Connections)
	add(&joined.Connections, part.Connections)
	var err error
	joined.Catalog, err = Restore(canonical(whole))
	return &joined, err
}

// add copies entries into a map, and returns the names that it already had.
func add[V any](into *map[string]V, more map[string]V) (taken []string) {
	for _, name := range keys(more) {
		if *into == nil {
			*into = map[string]V{}
		}
		if _, ok := (*into)[name]; ok {
			taken = append(taken, name)
		}
		(*into)[name] = more[name]
	}
	return taken
}

func (p policySpec) names() (names []string) {
	for _, rule := range p.Rules {
		names = append(names, rule.Name)
	}
	for _, budget := range p.Budgets {
		names = append(names, budget.Name)
	}
	for _, tripwire := range p.Tripwires {
		names = append(names, tripwire.Name)
	}
	return names
}
