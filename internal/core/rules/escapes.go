package rules

import (
	"bytes"
	"fmt"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
)

// Invariant: no secret is stored in a name or a model, and a bind sends one to a target only in an argument that is marked.

// ruleSecretInName refuses a key, a name or a model that repeats a secret.
const ruleSecretInName = "secret-in-name"

// An Exposure is a place that is stored in the clear, and repeats a secret. The zero value is none.
type Exposure struct {
	Step int // counted among those that were looked at; 0 for the key
	What string
}

// dropNames takes out of a request the names that repeat a secret, and returns the refusal that they come to, or nil.
func (s *State) dropNames(session string, in *Intent, key *string, steps []events.Step) *events.Failure {
	sealer, ok := s.vault.(Sealer)
	if !ok {
		return nil
	}
	found, err := sealer.DropNames(s, session, in, key, steps)
	if s.fail(err); found.What == "" {
		return nil
	}
	why := refusal(CodeSchema, ruleSecretInName, "%s repeats a secret; keys, names and models are stored in the clear, so use another", found.What)
	if found.Step == 0 {
		return why
	}
	n := found.Step
	if in != nil {
		n += in.Steps
	}
	why.Message = fmt.Sprintf("step %d (%s): %s", n, steps[found.Step-1].Op, why.Message)
	return atStep(n, why)
}

// checkSecretBinds refuses a bind that takes a secret where the catalog does not let it go.
func (s *State) checkSecretBinds(in *Intent, c candidate) error {
	sealer, ok := s.vault.(Sealer)
	for _, b := range c.step.Bind {
		result := s.Step(in, b.Step).Forward.Result
		if !ok || !result.HasSecret() {
			continue
		}
		withheld, err := sealer.Withheld(result)
		s.fail(err)
		shown, _ := userjson.Get(withheld, b.From)
		value, _ := userjson.Get(s.open(result), b.From)
		if bytes.Equal(shown, value) {
			continue
		}
		if !c.capability.Traits().Hosted {
			if without, _ := c.capability.Resources(c.scope, knownAtOnce, []string{b.To}); !slices.Equal(without, c.resources) {
				return fmt.Errorf("bind %q: the value is secret, and would name a resource; those names are stored in the clear, so use another", b.To)
			}
		}
		if isLocal(c.capability) {
			if err := checkRecordBind(b); err != nil {
				return err
			}
		} else if place, found := unmarkedDifference(value, shown, boundPlace(b), marksOf(c.capability)); found {
			return bindsSecret(b, c.capability, place)
		}
	}
	return nil
}

// checkRecordBind lets a secret into a record, where it stays sealed. A model would pass it on in the clear, as a default or in a message.
func checkRecordBind(b events.Bind) error {
	if place := boundPlace(b); len(place) > 1 && (place[1] == "value" || place[1] == "patch") {
		return nil
	}
	return fmt.Errorf("bind %q: the value is secret, and in the record store may go only into a record's value or patch", b.To)
}

// checkMarkedBind is checkSecretBinds before any effect, for what the marks on the source's result say already.
func checkMarkedBind(b events.Bind, from, to *catalog.Capability) error {
	if from == nil || isLocal(to) {
		return nil
	}
	source := append([]string{"result"}, userjson.Names(b.From)...)
	for _, mark := range marksOf(from) {
		n := min(len(mark), len(source))
		place := append(boundPlace(b), mark[n:]...)
		// A mark further down at the destination may cover all that the value turns out to hold.
		overlaps := func(own []string) bool { return markCovers(own[:min(len(own), len(place))], place) }
		if markCovers(mark[:n], source) && !slices.Contains(mark[n:], "*") && !slices.ContainsFunc(marksOf(to), overlaps) {
			return bindsSecret(b, to, place)
		}
	}
	return nil
}

func boundPlace(b events.Bind) []string { return append([]string{"args"}, userjson.Names(b.To)...) }

func bindsSecret(b events.Bind, to *catalog.Capability, place []string) error {
	return fmt.Errorf("bind %q: the value is secret, and may go only into an argument that is marked; bind only the parts around it, "+
		"or ask an operator to add %s to the secret of %s", b.To, userjson.Pointer(place...), to.Op)
}

func marksOf(c *catalog.Capability) [][]string {
	var marks [][]string
	for _, pointer := range c.Secret {
		marks = append(marks, userjson.Names(pointer))
	}
	for _, pointer := range c.RowSecrets(catalog.Any) { // whether a result has one depends on its table, and shows when it is bound
		if at := userjson.Names(pointer); at[0] == "args" {
			marks = append(marks, at)
		}
	}
	return marks
}

// markCovers reports whether a mark names a place, or a value around it.
func markCovers(mark, place []string) bool {
	return len(mark) <= len(place) && slices.EqualFunc(mark, place[:len(mark)], func(want, got string) bool { return want == "*" || want == got })
}
