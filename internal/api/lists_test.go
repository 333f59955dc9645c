package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/amends/client"
)

func (r *rig) log(q client.LogRequest) (rows []string) {
	for {
		page := must(r.operator.Log(r.ctx, q))
		for _, row := range page.Rows {
			rows = append(rows, fmt.Sprintf("%s %s%s %s", row.Requester, row.Verb, row.Op, row.State))
		}
		if q.After = page.Next; q.After == "" {
			return rows
		}
	}
}

func TestLogHasEveryProposalInOrder(t *testing.T) {
	r := newRig(t)
	ana := r.agent("ana")
	first, second := r.overHTTP(ana), r.overHTTP(r.agent("bo"))
	committed := r.submit(first, put("1", "1"), step("shop.charge", `{"cents":5}`))
	r.equal(statusOf(first.Status(r.ctx)), 403)
	r.submit(second, put("2", "2"), failing)
	r.submit(first, step("shop.charge", `{"cents":5000}`))
	r.equal(statusOf(second.CallRaw(r.ctx, "submit", []byte("{"))), 400)

	all := []string{
		"ana records.put applied", "ana shop.charge applied", "ana status refused",
		"bo records.put compensated", "bo records.patch failed", "ana shop.charge refused", "bo submit refused",
	}
	for limit := range len(all) + 2 {
		r.equal(r.log(client.LogRequest{Limit: limit}), all)
	}
	r.equal(r.log(client.LogRequest{Requester: "bo", Limit: 1}), []string{all[3], all[4], all[6]})
	r.equal(r.log(client.LogRequest{Session: ana.name, State: "refused"}), []string{all[2], all[5]})
	r.equal(r.log(client.LogRequest{State: "failed"}), all[4:5])
	r.equal(r.log(client.LogRequest{State: "committed"}), all[:2])
	r.equal(r.log(client.LogRequest{Op: "shop.*"}), []string{all[1], all[5]})
	r.equal(r.log(client.LogRequest{Intent: committed.ID, Limit: 1}), all[:2])
	r.equal(r.log(client.LogRequest{Until: committed.ProposedAt.Add(1)}), all[:2])
	r.equal(r.log(client.LogRequest{Since: committed.ProposedAt.Add(1), Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}), all[2:])

	row := must(r.operator.Log(r.ctx, client.LogRequest{Limit: 1})).Rows[0]
	session := must(first.ShowSession(r.ctx, client.SessionRequest{}))
	r.equal([]string{row.Agent, row.AgentVersion, row.GrantHash, row.PolicyVersion}, []string{"clerk", "1.4", session.GrantHash, session.PolicyVersion})
	r.equal([]bool{row.AuthorizedAt.IsZero(), row.ExecutedAt.IsZero(), row.CompensatedAt.IsZero()}, []bool{false, false, true})
	r.equal(session.Budgets, []client.BudgetUse{{Name: "spend", Per: "session", Limit: "1000", Used: "5"}})
}

func TestHistoryAndEarlierRecords(t *testing.T) {
	r := newRig(t)
	clerk := r.overHTTP(r.agent("ana"))
	history := func() (rows []string) {
		for q := (client.HistoryRequest{Resource: "records/c", Limit: 2}); ; {
			page := must(r.operator.History(r.ctx, q))
			for _, row := range page.Rows {
				rows = append(rows, fmt.Sprintf("%s>%s %s", string(row.From), string(row.To), row.State))
			}
			if q.After = page.Next; q.After == "" {
				return rows
			}
		}
	}
	r.submit(clerk, put("1", "1"))
	point := must(clerk.Savepoint(r.ctx, client.SavepointRequest{Name: "before"}))
	r.submit(clerk, put("1", "2"), failing)
	r.submit(clerk, put("1", "3"))
	for _, at := range []client.Point{{Savepoint: "before"}, {Position: point.Position}, {Savepoint: fmt.Sprint(point.Position)}} {
		r.equal(string(must(r.operator.GetRecord(r.ctx, client.GetRecordRequest{Collection: "c", ID: "1", At: at})).Value), "1")
	}
	restored := must(clerk.Restore(r.ctx, client.RestoreRequest{Name: "before"}))
	r.equal(history(), []string{">1 stands", "1>2 compensated", "2>1 compensation", "1>3 undone", "3>1 stands"})
	must(clerk.Undo(r.ctx, client.UndoRequest{Intent: restored.ID}))
	r.equal(history()[3:], []string{"1>3 stands", "3>1 undone", "1>3 stands"})
}

func TestRecordsAndSavepointsComeInPages(t *testing.T) {
	r := newRig(t)
	clerk := r.overHTTP(r.agent("ana"))
	large := `"` + strings.Repeat("x", 3<<20) + `"`
	r.submit(clerk, put("a/b", large), put("a%", large), put("z", "1"), put("é", "1"))
	var pages [][]string
	for q := (client.ListRecordsRequest{Collection: "c", Limit: 2}); len(pages) == 0 || q.After != ""; {
		page := must(r.operator.ListRecords(r.ctx, q))
		var ids []string
		for _, record := range page.Records {
			ids = append(ids, record.ID)
		}
		pages, q.After = append(pages, ids), page.Next
	}
	r.equal(pages, [][]string{{"a%"}, {"a/b", "z"}, {"é"}})

	must(clerk.Savepoint(r.ctx, client.SavepointRequest{Name: "z"}))
	must(r.operator.Savepoint(r.ctx, client.SavepointRequest{Name: "a"}))
	page := must(r.operator.Savepoints(r.ctx, client.SavepointsRequest{Limit: 1}))
	rest := must(r.operator.Savepoints(r.ctx, client.SavepointsRequest{After: page.Next}))
	r.equal([]string{page.Savepoints[0].Name, rest.Savepoints[0].Name, rest.Next}, []string{"z", "a", ""})
	r.equal(len(must(clerk.Savepoints(r.ctx, client.SavepointsRequest{})).Savepoints), 1)
}

func TestAgentLearnsOnlyOfItsOwn(t *testing.T) {
	r := newRig(t)
	ana, bo := r.agent("ana"), r.agent("bo")
	clerk := r.overHTTP(ana)
	must(r.overHTTP(bo).Submit(r.ctx, client.Intent{Wait: client.Wait(0), Steps: []client.Step{{Op: "shop.slow"}}}))
	<-r.arrived
	defer close(r.release)
	must(r.operator.Halt(r.ctx, client.HaltRequest{Session: bo.name}))

	own := must(clerk.Halt(r.ctx, client.HaltRequest{}))
	r.equal([]any{len(own.Halts), own.Halts[0].Session}, []any{1, ana.name})
	r.equal(must(clerk.Halt(r.ctx, client.HaltRequest{Agent: "clerk"})).InFlight, []client.OpenCall{})
	r.equal(must(r.operator.Resume(r.ctx, client.HaltRequest{Session: ana.name})).Halted, true) // by its agent's halt
	r.equal(statusOf(clerk.ShowSession(r.ctx, client.SessionRequest{Session: bo.name})), 403)

	var ops []string
	for _, c := range must(clerk.Capabilities(r.ctx, client.SessionRequest{})).Capabilities {
		if r.contains(string(c.Input), `"object"`); strings.HasPrefix(c.Op, "shop.") {
			ops = append(ops, c.Op)
		}
	}
	r.equal(ops, []string{"shop.charge", "shop.flaky", "shop.mail", "shop.slow"})
}
