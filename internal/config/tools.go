package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/catalog/spec"
)

// Limits of what processes declare.
const (
	ToolsMax      = 1000
	toolsBytesMax = 4 << 20

	leaseDefault = 10 * time.Second
	leaseMin     = time.Second
	leaseMax     = time.Hour
)

// Tools are the capabilities that processes have declared, by op. The ledger keeps them, and no file does.
type Tools map[string]spec.Capability

// Fit reports whether one tenant may have them all.
func (t Tools) Fit() bool { return len(t) <= ToolsMax && len(spec.Canonical(t)) <= toolsBytesMax }

// ToolsIn returns those that a catalog has.
func ToolsIn(c *catalog.Catalog) Tools {
	tools := (&Config{Catalog: c}).spec().Capabilities
	maps.DeleteFunc(tools, func(_ string, s spec.Capability) bool { return s.Function == nil })
	return tools
}

// ParseTools checks a process's declarations.
func ParseTools(declared []client.Tool) (Tools, error) {
	tools := Tools{}
	for _, tool := range declared {
		s, err := parseTool(tool)
		if _, twice := tools[tool.Name]; twice {
			err = errors.New("it is declared twice; give each tool a name of its own")
		}
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", diag.Brief(tool.Name), err)
		}
		tools[tool.Name] = s
	}
	return tools, nil
}

func parseTool(t client.Tool) (s spec.Capability, err error) {
	s = spec.Capability{
		Description: t.Description, CannotUndo: t.CannotUndo, Pivot: t.Pivot, Input: t.Input, Secret: t.Secret, Retry: t.Retry,
		Subject: toolSubject(t.Subject),
		Timeout: (*spec.Duration)(t.Lease), Settle: (*spec.Duration)(t.Settle), KeyLifetime: (*spec.Duration)(t.KeyLifetime),
		Function: &spec.Function{Undo: t.Undo, Read: t.Read, Lookup: t.Lookup, Resources: t.Resources, Database: t.Database},
	}
	switch {
	case t.ReadOnly:
		s.Class = string(events.Read)
	case t.Undo && t.Read, t.Database:
		s.Class = string(events.Reversible)
	case t.Undo:
		s.Class = string(events.Compensable)
	default:
		s.Class, s.CannotUndo = string(events.Irreversible), cmp.Or(t.CannotUndo, "The tool has no undo function.")
	}
	if t.Lookup || t.Read {
		s.Retry = cmp.Or(s.Retry, string(catalog.RetryLookup))
	}
	if isNull(s.Input) {
		s.Input = json.RawMessage("{}")
	}
	fill(&s.Timeout, leaseDefault)
	fillCapability(&s, catalog.Process)
	return s, checkTool(t, s)
}

// toolSubject takes a bare name for that of an argument.
func toolSubject(subject string) spec.Expr {
	if subject = strings.TrimSpace(subject); readName.MatchString(subject) && subject != "result" {
		return spec.Expr("args." + subject)
	}
	return spec.Expr(subject)
}

func checkTool(t client.Tool, s spec.Capability) error {
	target, name, _ := strings.Cut(t.Name, ".")
	switch lease := s.Timeout.Value(); {
	case !plainName.MatchString(target) || !plainName.MatchString(name):
		return errors.New("name it TARGET.NAME, such as billing.charge; in each part " + plainNameRule)
	case t.ReadOnly && (t.Undo || t.Read || t.Lookup):
		return errors.New("a read-only tool changes nothing, so it has no undo, read or lookup; remove them, or do not mark it read-only")
	case t.Database && (t.ReadOnly || t.Undo || t.Read || t.Lookup || t.Resources || t.Retry != "" || t.CannotUndo != ""):
		return errors.New("a tool with a database is locked, looked up and undone by the rows that it changes; remove its undo, read, lookup, resources, retry, read-only and cannot-undo")
	case t.Retry != "" && t.Retry != string(catalog.RetrySafe):
		return errors.New(`retry is either "safe" or left out`)
	case lease < leaseMin || lease > leaseMax:
		return errors.New("its lease must be from 1s to 1h; a function may run for longer, as long as its process lives")
	case s.Settle.Value() > spec.DurationMax || s.KeyLifetime.Value() > spec.DurationMax || s.KeyLifetime.Value() == 0:
		return errors.New("its settle and key lifetime may be at most 3650d, and the latter must be more than 0")
	}
	if err := catalog.CheckSubject(s.Subject, s.Input); err != nil {
		return fmt.Errorf("subject: %w", err)
	}
	for _, pointer := range t.Secret {
		if names := userjson.Names(pointer); userjson.CheckPointer(pointer) != nil || len(names) == 0 || !slices.Contains([]string{"args", "result", "before"}, names[0]) {
			return fmt.Errorf("secret %q: write a JSON Pointer from /args, /result or /before, such as /args/card", diag.Brief(pointer))
		}
	}
	return nil
}

// Refuses says why the config leaves no place for one of some tools, or returns nil.
func (c *Config) Refuses(tools Tools) error {
	for _, op := range keys(tools) {
		name, _, _ := strings.Cut(op, ".")
		switch t, lends := c.Catalog.Targets[name], tools[op].Function.Database; {
		case lends && len(c.Connections[name].Tables) == 0:
			return fmt.Errorf("tool %q: it has a database, so its name must start with that of a postgres target which lists tables; `amends init --postgres URL` writes one", op)
		case lends && c.Catalog.Capabilities[op] != nil:
			return fmt.Errorf("tool %q: the target %s has an op of that name; give the tool another", op, name)
		case !lends && t != nil && t.Type == catalog.Postgres:
			return fmt.Errorf("tool %q: %s is a target of type %s; give the tool its database, or another prefix", op, name, t.Type)
		case !lends && t != nil && t.Type != catalog.Process:
			return fmt.Errorf("tool %q: %s is a target of type %s; give the tool another prefix", op, name, t.Type)
		}
	}
	return nil
}

// WithTools returns the config's catalog with some tools, less any that it refuses.
// Its agents and its policy stay as they are, so code cannot loosen them. Only where it
// names no agents does the default one get the tools.
func (c *Config) WithTools(tools Tools) (*catalog.Catalog, error) {
	if len(tools) == 0 {
		return c.Catalog, nil
	}
	if !tools.Fit() {
		return nil, fmt.Errorf("a tenant may have at most %d tools, of %d MiB in all", ToolsMax, toolsBytesMax>>20)
	}
	whole := c.spec()
	for op, tool := range tools {
		name, _, _ := strings.Cut(op, ".")
		if c.Refuses(Tools{op: tool}) != nil {
			continue
		}
		if _, listed := whole.Targets[name]; !listed {
			add(&whole.Targets, map[string]spec.Target{name: filledTarget(spec.Target{Type: catalog.Process})})
		}
		if add(&whole.Capabilities, Tools{op: tool}); c.defaultAgent {
			agent := whole.Agents[defaultName]
			agent.May = append(agent.May, name+".*")
			whole.Agents[defaultName] = agent
		}
	}
	joined, faults, err := catalog.Compile(spec.Canonical(whole))
	if len(faults) > 0 {
		return nil, fmt.Errorf("%s", faults[0])
	}
	return joined, err
}

// ToolWarnings are what `amends check` would say of the policy if it knew some tools.
func ToolWarnings(c *catalog.Catalog, tools Tools) []string {
	warnings := unmatched(c, tools)
	waived := func(op string) bool {
		return slices.ContainsFunc(c.Rules, func(r catalog.Rule) bool { return r.Waive != nil && r.Ops.Match(op) })
	}
	for _, rule := range c.Rules {
		var ops []*catalog.Capability
		for _, op := range keys(tools) {
			if rule.Ask != nil && rule.Ops.Match(op) && !slices.Equal(rule.Ops, catalog.Patterns{"*"}) {
				ops = append(ops, c.Capabilities[op])
			}
		}
		if problem, advice := asksAnyway(rule.Name, rule.Ask.String(), ops, waived); problem != "" {
			warnings = append(warnings, fmt.Sprintf("the rule %q has ask: %s, but %s; %s", rule.Name, rule.Ask, problem, advice))
		}
	}
	return warnings
}

// unmatched warns of each pattern of the policy that is about a target of some tools, and covers none that is declared.
// A file cannot be checked for that, and a rule on a misspelt tool would guard nothing.
func unmatched(c *catalog.Catalog, tools Tools) (warnings []string) {
	check := func(entry string, patterns catalog.Patterns) {
		for _, pattern := range patterns {
			name, _, _ := strings.Cut(pattern, ".")
			if slices.ContainsFunc(keys(tools), catalog.Patterns{name + ".*"}.Match) && len(c.Ops(catalog.Patterns{pattern})) == 0 {
				warnings = append(warnings, fmt.Sprintf("%q in the policy is about %s, and no such tool is declared%s", entry, pattern, userjson.Suggest(pattern, keys(tools))))
			}
		}
	}
	for _, rule := range c.Rules {
		check(rule.Name, rule.Ops)
	}
	for _, budget := range c.Budgets {
		check(budget.Name, budget.Ops)
	}
	return warnings
}
