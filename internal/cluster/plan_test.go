package cluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPlanEvensOutAndThenRests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		offers, holders, nodes := map[string]string{}, map[string]string{}, map[string]candidate{}
		for i := range rapid.IntRange(1, 40).Draw(t, "tenants") {
			offers[fmt.Sprint(i)] = "v1"
			holders[fmt.Sprint(i)] = rapid.SampledFrom([]string{"", "gone", "a", "a", "b", "c"}).Draw(t, "holder")
		}
		load := map[string]int{}
		for _, id := range []string{"a", "b", "c", "d"}[:rapid.IntRange(1, 4).Draw(t, "nodes")] {
			nodes[id], load[id] = candidate{offers, true}, 0
		}
		leaders := plan(holders, nodes)
		for next, rounds := plan(leaders, nodes), 0; !maps.Equal(next, leaders); next, rounds = plan(leaders, nodes), rounds+1 {
			if leaders = next; rounds > 2 {
				t.Fatalf("tenants keep moving: %v", leaders)
			}
		}
		for tenant := range offers {
			load[leaders[tenant]]++
		}
		if counts := slices.Collect(maps.Values(load)); len(load) != len(nodes) || slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("the nodes lead %v", load)
		}
	})
}

func TestPlanMovesNothingToANodeThatIsNewOrLacksTheTenant(t *testing.T) {
	all := map[string]string{"x": "v1", "y": "v1", "z": "v1"}
	holders := map[string]string{"x": "a", "y": "a", "z": "a"}
	if got := plan(holders, map[string]candidate{"a": {all, true}, "new": {all, false}, "bare": {nil, true}}); !maps.Equal(got, holders) {
		t.Errorf("the plan is %v", got)
	}
}
