package api

import (
	"cmp"
	"slices"

	"example.com/amends/client"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

const earlierIntentsMax = 5

// listEarlier answers an approver only about what is put before them, so that they cannot walk through the ledger.
func listEarlier(r *request, q client.EarlierRequest) (*client.EarlierReply, error) {
	if err := required("intent", q.Intent, nameBytesMax); err != nil {
		return nil, err
	}
	reply := &client.EarlierReply{Intents: []client.IntentRow{}}
	return reply, r.view(func(v *projector.View) error {
		in := v.Intent(q.Intent)
		if in == nil {
			return rules.NoIntent(q.Intent)
		}
		if r.by.Role == approver && !in.Dismissable() && (in.Final() || !needsAttention(v, in)) {
			return nil
		}
		var found []*rules.Intent
		for _, subject := range in.Subjects {
			seen := 0
			rest, err := v.Browse(projector.Filter{Subject: subject.Ref, From: in.Position - 1}, browseBlocksMax, func(other *rules.Intent) bool {
				found, seen = append(found, other), seen+1
				return seen <= earlierIntentsMax
			})
			if reply.More = reply.More || rest != 0; err != nil {
				return err
			}
		}
		slices.SortFunc(found, func(a, b *rules.Intent) int { return cmp.Compare(b.Position, a.Position) })
		found = slices.CompactFunc(found, func(a, b *rules.Intent) bool { return a.ID == b.ID })
		for _, other := range found[:min(len(found), earlierIntentsMax)] {
			reply.Intents = append(reply.Intents, r.intentRow(v, other))
		}
		reply.More = reply.More || len(found) > earlierIntentsMax
		return nil
	})
}
