package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/projector"
)

// erasedOpsMax bounds the ops that an erase lists apart. A refused step can name any.
const erasedOpsMax = 200

func erase(r *request, q client.SessionRequest) (*client.EraseReply, error) {
	if err := required("session", q.Session, nameBytesMax); err != nil {
		return nil, err
	}
	if err := r.tenant.Erase(r.ctx, r.by, q.Session); err != nil {
		return nil, err
	}
	r.api.options.Revoked(r.tenant.Name(), q.Session)
	counts := erasure{session: q.Session, ops: map[string]*client.ErasedOp{}}
	err := r.view(func(v *projector.View) error {
		if v.Session(q.Session).Opened.Params.Seal != nil {
			counts.of("session.open").Erased++
		}
		err := v.Intents(projector.Filter{Session: q.Session}, func(in *rules.Intent) bool {
			for n := 1; n <= in.Steps; n++ {
				counts.step(v.Step(in, n))
			}
			return r.ctx.Err() == nil
		})
		return cmp.Or(err, r.ctx.Err())
	})
	if err != nil {
		return nil, failure(codeUnsettled, "the session's key is destroyed, but what that erased could not be counted; repeat the erase to learn it")
	}
	return counts.reply(), nil
}

// An erasure counts the stored values of a session's steps, by what the loss of its key does to them.
type erasure struct {
	session string
	ops     map[string]*client.ErasedOp
}

func (e *erasure) step(st *rules.Step) {
	for _, call := range append([]rules.CallState{st.Forward}, st.Inverses...) {
		values := []events.Payload{call.Args, call.Before, call.Result, call.After}
		for _, change := range call.Changes {
			values = append(values, change.Before, change.After)
		}
		for _, p := range values {
			switch {
			case p.Seal != nil && slices.Contains(p.Seal.Sessions, e.session):
				e.of(call.Op).Erased++
			case !p.IsZero() && string(p.JSON) != "null" && !vault.IsDigest(p):
				e.of(call.Op).Kept++
			}
		}
	}
}

func (e *erasure) of(op string) *client.ErasedOp {
	if e.ops[op] == nil && len(e.ops) >= erasedOpsMax {
		op = "other"
	}
	if e.ops[op] == nil {
		e.ops[op] = &client.ErasedOp{Op: op}
	}
	return e.ops[op]
}

func (e *erasure) reply() *client.EraseReply {
	reply := &client.EraseReply{Session: e.session, Ops: []client.ErasedOp{}}
	erased, kept := 0, 0
	for _, op := range slices.Sorted(maps.Keys(e.ops)) {
		reply.Ops = append(reply.Ops, *e.ops[op])
		erased, kept = erased+e.ops[op].Erased, kept+e.ops[op].Kept
	}
	if kept > 0 {
		reply.Remains = append(reply.Remains, fmt.Sprintf("%d of its stored values, whole: no part of them was marked as secret, or was a private target's data", kept))
	}
	if reply.Erased = erased > 0; reply.Erased {
		reply.Remains = append(reply.Remains, "the parts of the erased values that were neither secret nor private", "all of it, in backups that were made before now")
	}
	reply.Remains = append(reply.Remains,
		"its requester and unmarked params, its intents' keys, and the names of the resources that they touched",
		"the notes and messages of its intents that had nothing secret or private",
		"what it wrote to its targets, and what other sessions have since read or replaced there")
	return reply
}
