package cluster

import (
	"maps"
	"slices"
)

// A candidate is a live node, as a plan sees it.
type candidate struct {
	offers map[string]string // the tenants that it could lead, with their catalogs' versions
	steady bool              // it has been live for long enough to be handed a tenant
}

// plan says which node should lead each tenant. Nodes that see the same leases
// and candidates make the same plan, and two that differ cost only a failed claim.
//
// A tenant stays with a live holder. One without goes to the node that has the
// fewest; then tenants move from node to node while that evens them out.
func plan(holders map[string]string, nodes map[string]candidate) map[string]string {
	leaders, load := map[string]string{}, map[string]int{}
	for tenant, holder := range holders {
		if _, live := nodes[holder]; live {
			leaders[tenant] = holder
			load[holder]++
		}
	}
	ids := slices.Sorted(maps.Keys(nodes))
	lightest := func(tenant string, steady bool) (best string) {
		for _, id := range ids {
			if _, offered := nodes[id].offers[tenant]; offered && (nodes[id].steady || !steady) && (best == "" || load[id] < load[best]) {
				best = id
			}
		}
		return best
	}
	var tenants []string
	for _, node := range nodes {
		tenants = slices.AppendSeq(tenants, maps.Keys(node.offers))
	}
	slices.Sort(tenants)
	tenants = slices.Compact(tenants)
	for _, tenant := range tenants {
		if leaders[tenant] == "" {
			leaders[tenant] = lightest(tenant, false)
			load[leaders[tenant]]++
		}
	}
	for _, tenant := range tenants {
		if from, to := leaders[tenant], lightest(tenant, true); from == holders[tenant] && to != "" && load[from] > load[to]+1 {
			leaders[tenant] = to
			load[from]--
			load[to]++
		}
	}
	return leaders
}
