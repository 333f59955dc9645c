package catalog

import (
	"encoding/json"
	"fmt"
)

// An Example is a call by which a capability's inverse can be tried. It is no part of the stored catalog.
type Example struct {
	Args    json.RawMessage `json:"args"`
	Setup   []ExampleStep   `json:"setup"`
	Compare *ExampleStep    `json:"compare"` // a read whose result must be the same after the undo as before the call
}

// An ExampleStep is another call that an Example needs.
type ExampleStep struct {
	Op   string          `json:"op"`
	Args json.RawMessage `json:"args"`
}

// TrialAgent is the one agent of a Trial catalog.
const TrialAgent = "trial"

func (s *spec) examples() map[string][]Example {
	all := map[string][]Example{}
	for op, capability := range s.Capabilities {
		if len(capability.Examples) > 0 {
			all[op] = capability.Examples
		}
	}
	return all
}

// Trial returns c with nothing in the way of a step: no policy, no approvals and no delays.
func (c *Catalog) Trial() (*Catalog, error) {
	var s spec
	if err := json.Unmarshal(c.Stored, &s); err != nil {
		return nil, fmt.Errorf("read catalog %s: %w", c.Version, err)
	}
	s.Agents, s.Requesters = map[string]agentSpec{TrialAgent: {May: []string{"*"}}}, nil
	s.Policy = policySpec{Rules: []ruleSpec{{Name: TrialAgent, Ops: []string{"*"}, Waive: "true"}}}
	for op, capability := range s.Capabilities {
		capability.Delay = 0
		s.Capabilities[op] = capability
	}
	return Restore(canonical(&s))
}
