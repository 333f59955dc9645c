package peopletest

import (
	"encoding/binary"
	"os"
	"sync"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

const refundCap = `policy:
  reads:
    charge: {op: orders.charge, args: {id: "${{ args.charge }}"}}
  budgets:
    - {name: cap, ops: [payments.refund], key: reads.charge.id, amount: args.cents, limit: reads.charge.cents}
  rules:
    - {name: own-charge, ops: [payments.refund], deny: reads.charge.customer != session.params.customer}
`

const unasked = "    - {name: unasked, ops: [payments.refund], waive: true}\n"

func TestTwentyRacingRefundsNeverExceedTheCharge(t *testing.T) {
	t.Parallel()
	s := openShop(t, refundCap+unasked)
	var all sync.WaitGroup
	for i := range 20 {
		agent, step := s.customer(), refund([]string{"ch_1", "CH_1"}[i%2], 150)
		all.Go(func() {
			if r, err := agent.Submit(t.Context(), client.Intent{Steps: []client.Step{step}, Wait: client.Wait(rig.Patience)}); err != nil {
				t.Error(err)
			} else if r.State != committed && (r.Refusal == nil || r.Refusal.Code != "budget") {
				t.Errorf("a refund is %s: %s", r.State, r.Happened)
			}
		})
	}
	all.Wait()
	expect.Same(t, s.paid("ch_1"), 900)

	s.Kill()
	s.Serve()
	agent := s.customer()
	contains(t, agent.Do(refused, refund("ch_1", 101)).Refusal.Message, "allows 1000 for this reads.charge.id", "at most 100 is left")
	agent.Do(committed, refund("ch_1", 100))
	expect.Same(t, agent.Do(refused, refund("ch_3", 1)).Refusal.Rule, "own-charge")
	contains(t, agent.Do(refused, refund("ch_9", 1)).Refusal.Message, "the read charge failed", "404")
	agent.Do(refused, refund("ch_2", 300), refund("ch_2", 300))
	expect.Equal(t, "the refunds", []int{s.paid("ch_1"), s.paid("ch_2"), s.paid("ch_3")}, []int{1000, 0, 0})
	lacks(t, s.MustRun("export"), `"c2"`) // only a read has given that
}

func TestNobodyIsAskedAboutARefundThatTheReadsRuleOut(t *testing.T) {
	t.Parallel()
	s := openShop(t, refundCap)
	agent := s.customer()
	agent.Do(refused, refund("ch_3", 1))
	s.Want(refused)(agent.Submit(t.Context(), client.Intent{Steps: []client.Step{refund("ch_2", 501)}, DryRun: true}))
	first, second := agent.Do(awaiting, refund("ch_2", 300)), agent.Do(awaiting, refund("ch_2", 300))
	s.Want(committed)(s.Operator.Approve(t.Context(), yes(first)))
	s.Want(refused)(s.Operator.Approve(t.Context(), yes(second)))

	open := expect.Must(agent.Begin(t.Context(), client.BeginRequest{}))
	expect.Must(agent.Add(t.Context(), client.AddRequest{Intent: open.ID, Op: "payments.refund", Args: refund("ch_2", 201).Args}))
	ended := s.Want(client.StateAborted)(agent.Commit(t.Context(), client.CommitRequest{Intent: open.ID, Wait: client.Wait(rig.Patience)}))
	expect.Equal(t, "the rule and the cents", []any{ended.Refusal.Rule, s.paid("ch_2")}, []any{"cap", 300})
}

func TestThePolicyReadsForABoundStepAndAnUndo(t *testing.T) {
	t.Parallel()
	s := openShop(t, expect.Edit(t, refundCap, "  budgets:", "    frozen: {op: records.get, args: {collection: flags, id: frozen}}\n  budgets:")+unasked+
		"    - {name: frozen, ops: [records.delete], deny: reads.frozen.value}\n")
	agent := s.customer()
	source, bound := rig.Step("records.put", `{"collection":"n","id":"1","value":"ch_3"}`), refund("ch_1", 1)
	source.Name, bound.Bind = "n", map[string]string{"/charge": "n/value"}
	expect.Same(t, agent.Do(client.StateCompensated, source, bound).Refusal.Rule, "own-charge")

	freeze := func(value bool) {
		agent.Do(committed, rig.Step("records.put", `{"collection":"flags","id":"frozen","value":%t}`, value))
	}
	freeze(false)
	deleted := agent.Do(committed, put("a"), rig.Step("records.delete", `{"collection":"notes","id":"a"}`))
	freeze(true)
	undo := s.Want(refused)(agent.Undo(t.Context(), client.UndoRequest{Intent: deleted.ID, Wait: client.Wait(rig.Patience)}))
	expect.Same(t, undo.Refusal.Rule, "frozen")
}

// This runs the same code as the binary, from the test's own main, which can move its clock by days.
func TestWindowsAndMidnightWithAMovedClock(t *testing.T) {
	t.Parallel()
	s := newShop(t, `policy:
  budgets:
    - {name: sliding, ops: [payments.refund], amount: args.cents, limit: 100, window: 24h}
    - {name: daily, ops: [records.put], limit: 1, key: "[now.getFullYear('Europe/Berlin'), now.getDayOfYear('Europe/Berlin')]"}
  rules:
`+unasked)
	s.Program = expect.Must(os.Executable())
	at := func(moment string) *rig.Agent {
		s.Kill()
		s.Env = []string{clockVariable + "=" + moment}
		s.Serve()
		return s.Agent()
	}
	agent := at("2040-03-01T23:50:00+01:00")
	expect.Same(t, agent.Do(committed, refund("ch_1", 100), put("a")).EndedAt.Year(), 2040)
	expect.Same(t, agent.Do(refused, put("b")).Refusal.Rule, "daily")

	agent = at("2040-03-02T00:00:00+01:00") // it is still the first of March in UTC
	agent.Do(committed, put("b"))
	agent.Do(refused, put("c"))
	expect.Same(t, agent.Do(refused, refund("ch_1", 1)).Refusal.Rule, "sliding")

	agent = at("2040-03-02T23:40:00+01:00")
	agent.Do(refused, refund("ch_1", 1))
	agent.Do(refused, put("c"))

	agent = at("2040-03-02T23:56:00+01:00")
	agent.Do(committed, refund("ch_1", 100))
	agent.Do(refused, refund("ch_1", 1))
	expect.Same(t, s.paid("ch_1"), 200)
}

// zoneFile returns a time zone, in the format of RFC 8536, that is always some seconds ahead of UTC.
func zoneFile(ahead time.Duration) string {
	file := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []int32{0, 0, 0, 0, 1, 4, int32(ahead / time.Second)} { // the counts of its parts, then its one offset
		file = binary.BigEndian.AppendUint32(file, uint32(n))
	}
	return string(file) + "\x00\x00SHP\x00"
}

// The built binary has no way to set its clock, so this moves the clock of the zone that the policy goes by.
// It then lets real time pass over a midnight and a window's end, and judges by the ledger's times, so a slow machine cannot fail it.
func TestWindowsAndMidnightOnTheBuiltBinary(t *testing.T) {
	t.Parallel()
	const policy = `policy:
  budgets:
    - {name: sliding, ops: [payments.refund], amount: args.cents, limit: 100, window: 1h}
    - {name: daily, ops: [records.put], limit: 1, key: "[now.getFullYear('Shop'), now.getDayOfYear('Shop')]"}
  rules:
` + unasked
	const window = 4 * time.Second
	s := newShop(t, policy)
	s.Env = []string{"ZONEINFO=" + s.Dir}
	dayEnd := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
	withMidnightIn := func(d time.Duration) (midnight time.Time) {
		s.Kill()
		midnight = time.Now().Add(d).Truncate(time.Second)
		s.Write("Shop", zoneFile(dayEnd.Sub(midnight)))
		s.Serve()
		return midnight
	}
	withMidnightIn(time.Hour)
	agent := s.Agent()
	first := agent.Do(committed, put("a"), refund("ch_1", 100))
	expect.Same(t, agent.Do(refused, put("b")).Refusal.Rule, "daily")
	expect.Same(t, agent.Do(refused, refund("ch_1", 1)).Refusal.Rule, "sliding")

	s.Kill()
	s.configure(expect.Edit(t, policy, "1h", window.String()))
	midnight := withMidnightIn(window)
	agent = s.Agent()
	allowedBetween := func(earliest, latest time.Time, step client.Step) (r *client.Receipt) {
		rig.Eventually(t, "the budget to have room", func() bool {
			sent := time.Now()
			r = expect.Must(agent.Submit(t.Context(), client.Intent{Steps: []client.Step{step}, Wait: client.Wait(rig.Patience)}))
			if r.State == committed && r.EndedAt.Before(earliest) || r.State != committed && sent.After(latest) {
				t.Fatalf("what was sent at %s is %s, and the budget has room from between %s and %s", sent, r.State, earliest, latest)
			}
			return r.State == committed
		})
		return r
	}
	allowedBetween(midnight, midnight, put("b"))
	expect.Same(t, agent.Do(refused, put("c")).Refusal.Rule, "daily")
	second := allowedBetween(first.ProposedAt.Add(window), first.EndedAt.Add(window), refund("ch_1", 100))
	allowedBetween(second.ProposedAt.Add(window), second.EndedAt.Add(window), refund("ch_1", 100))
	expect.Same(t, s.paid("ch_1"), 300)
}

func TestABudgetByKeyCountsInversesAndNeverStopsThem(t *testing.T) {
	t.Parallel()
	s := openShop(t, refundCap+unasked)
	agent := s.customer()
	collect := func(charge string, cents int) client.Step {
		return rig.Step("payments.collect", `{"charge":%q,"cents":%d}`, charge, cents)
	}
	fails := rig.Step("records.patch", `{"collection":"notes","id":"none","patch":{}}`)
	agent.Do(client.StateCompensated, collect("CH_1", 400), fails)
	s.Undo(committed, client.UndoRequest{Intent: agent.Do(committed, collect("ch_1", 300)).ID})
	s.Want(committed)(agent.Undo(t.Context(), client.UndoRequest{Intent: agent.Do(committed, collect("ch_1", 200)).ID, Wait: client.Wait(rig.Patience)}))
	s.Kill()
	s.Serve()
	agent.Do(refused, refund("ch_1", 101))
	agent.Do(committed, refund("ch_1", 100))
	expect.Same(t, s.paid("ch_1"), 1000)

	agent.Do(client.StateCompensated, collect("ch_1", 1), collect("ch_9", 2), fails) // over the limit, and one that cannot be read
	expect.Equal(t, "the refunds", []int{s.paid("ch_1"), s.paid("ch_9")}, []int{1001, 2})
}

func TestAnInverseWaitsForTheReadThatCountsIt(t *testing.T) {
	t.Parallel()
	s := openShop(t, refundCap+unasked)
	agent := s.customer()
	s.ordersDown.Store(true)
	unwinding := expect.Must(agent.Submit(t.Context(), client.Intent{Wait: client.Wait(0), Steps: []client.Step{
		rig.Step("payments.collect", `{"charge":"ch_1","cents":900}`), rig.Step("records.patch", `{"collection":"notes","id":"none","patch":{}}`),
	}}))
	rig.Eventually(t, "a second try of the read", func() bool { return s.unanswered.Load() > 1 })
	expect.Same(t, s.paid("ch_1"), 0)
	s.ordersDown.Store(false)
	s.Await(client.StateCompensated, unwinding.ID)
	agent.Do(refused, refund("ch_1", 101))
	expect.Same(t, s.paid("ch_1"), 900)
}
