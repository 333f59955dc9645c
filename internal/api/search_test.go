package api

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/base/clock"
)

func TestASearchOfAttentionIsBoundedAndSaysWhereToGoOn(t *testing.T) {
	r := newRig(t)
	ana := r.overHTTP(r.agent("ana"))
	long := slices.Repeat([]client.Step{step("shop.mail", "{}")}, 1000)
	for range searchedRowsMax / len(long) {
		r.submit(ana, long...)
	}
	wanted := r.submit(ana, step("shop.mail", `{"to":"Needle"}`)).ID
	first := must(r.operator.Attention(r.ctx, client.AttentionRequest{Search: "needle"}))
	r.equal([]any{len(first.Intents), first.Next != "", first.Total}, []any{0, true, 21})
	second := must(r.operator.Attention(r.ctx, client.AttentionRequest{Search: "needle", After: first.Next}))
	r.equal([]any{second.Intents[0].ID, string(second.Intents[0].Args), second.Next}, []any{wanted, `{"to":"Needle"}`, ""})
}

func TestIntentsAreFoundByWhenTheyEnded(t *testing.T) {
	var behind atomic.Int64
	behind.Store(int64(3 * time.Hour))
	clock.Now = func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	t.Cleanup(func() { clock.Now = time.Now })
	r := newRig(t)
	ana := r.overHTTP(r.agent("ana"))
	slow, early := r.submit(ana, step("shop.mail", "{}")).ID, r.submit(ana, put("1", "1")).ID
	behind.Store(0)
	must(r.operator.Deny(r.ctx, client.DecisionRequest{Intent: slow}))
	late := r.submit(ana, put("2", "1")).ID
	r.submit(ana, step("shop.mail", "{}"))

	list := func(q client.IntentsRequest) (ids []string) {
		for _, row := range must(r.operator.Intents(r.ctx, q)).Intents {
			ids = append(ids, row.ID)
		}
		return ids
	}
	between := time.Now().Add(-time.Hour)
	r.equal(list(client.IntentsRequest{EndedSince: between}), []string{late, slow})
	r.equal(list(client.IntentsRequest{EndedSince: between, State: client.StateRefused}), []string{slow})
	r.equal(list(client.IntentsRequest{EndedUntil: between}), []string{early})
	r.equal(list(client.IntentsRequest{EndedSince: between.Add(-time.Hour), EndedUntil: between}), []string(nil))
}
