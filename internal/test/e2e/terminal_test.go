package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

func TestShortIDs(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	mine, theirs := r.Agent(), r.Open(client.OpenSessionRequest{Agent: "default", Requester: "user-2"})
	one := mine.Do(client.StateCommitted, put("notes", "1", "1")).ID
	two := theirs.Do(client.StateAwaitingApproval, mail("someone")).ID
	end := func(id string) string { return id[len(id)-8:] }

	contains(t, "by its start", r.MustRun("show", one[:20]), "intent "+one)
	contains(t, "by its end", r.MustRun("log", "--intent", end(two)), two)
	contains(t, "a session", r.MustRun("session", "show", end(mine.Session.Session)), mine.Session.Session)
	_, said, exit := r.Run("undo", "i")
	equal(t, "the exit code of an ambiguous id", exit, 2)
	contains(t, "the candidates", said, one, two)
	equal(t, "the records", len(r.Records("notes")), 1)

	contains(t, "an agent's only intent", r.MustRun("show", one[:8], "--token", mine.Token), "intent "+one)
	contains(t, "as the console prints it", r.MustRun("show", "…"+end(one)), "intent "+one)
	_, said, _ = r.Run("undo", "i0", "--token", mine.Token)
	contains(t, "the answer to a made-up id", said, "too short")
	equal(t, "the records", len(r.Records("notes")), 1)
	_, said, exit = r.Run("show", end(two), "--token", mine.Token)
	equal(t, "whether an agent learns of another's id", exit == 0 || strings.Contains(said, two), false)
	for token, want := range map[string][2][]string{
		mine.Token:                  {{one}, {mine.Session.Session}},
		r.Token("desk", "approver"): {{two}, {}},
		r.Token("stranger", "host"): {{}, {}},
	} {
		for i, of := range []string{"intents", "sessions"} {
			found, err := r.Client(token).IDs(t.Context(), client.IDsRequest{Of: of})
			r.Check(err)
			equal(t, of, found.IDs, want[i])
		}
	}

	rig.Eventually(t, "a completion in time", func() bool { return strings.HasPrefix(r.MustRun("__complete", "show", ""), two+"\n"+one+"\n") })
	rig.Eventually(t, "a flag's completion in time", func() bool {
		return strings.Contains(r.MustRun("__complete", "undo", "--session", "s"), mine.Session.Session)
	})
	contains(t, "the script", r.MustRun("completion", "bash"), "__start_amends")
	cancelled := r.MustRun("cancel", end(two)) + r.MustRun("show", two)
	contains(t, "the receipt", cancelled, "by the operator")
	equal(t, "whether it has an actor's raw name, or colour", strings.Contains(cancelled, "operator:operator") || strings.Contains(cancelled+r.Log(), "\x1b"), false)
}

func TestEveryVerbTakesAShortID(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	ctx, end := t.Context(), func(id string) string { return id[len(id)-8:] }
	mine, theirs := r.Agent(), r.Open(client.OpenSessionRequest{Agent: "default", Requester: "user-2"})
	desk := r.Client(r.Token("desk", "approver"))
	hidden := theirs.Do(client.StateCommitted, put("notes", "2", "2")).ID
	waiting := mine.Do(client.StateAwaitingApproval, mail("someone"))
	open, err := mine.Begin(ctx, client.BeginRequest{})
	r.Check(err)

	for _, call := range []struct {
		by                *client.Client
		verb, field, id   string
		rest, answersWith string
	}{
		{mine.Client, "add", "intent", open.ID, `,"op":"records.put","args":{"collection":"notes","id":"1","value":1}`, `"applied"`},
		{mine.Client, "step", "intent", open.ID, `,"step":1`, `"applied"`},
		{mine.Client, "commit", "intent", open.ID, "", `"state":"committed"`},
		{desk, "approve", "intent", waiting.ID, `,"plan_hash":"` + waiting.PlanHash + `"`, `"state":"committed"`},
		{desk, "show", "intent", waiting.ID, "", `"state":"committed"`},
		{r.Operator, "undo", "intent", open.ID, "", `"state":"committed"`},
		{r.Operator, "intents", "session", mine.Session.Session, "", open.ID},
		{r.Operator, "halt", "session", mine.Session.Session, "", `"halted":true`},
		{r.Operator, "session.close", "session", theirs.Session.Session, "", `"closed"`},
	} {
		var reply json.RawMessage
		r.Check(call.by.Call(ctx, call.verb, json.RawMessage(fmt.Sprintf(`{%q:%q%s}`, call.field, end(call.id), call.rest)), &reply))
		contains(t, "the reply to "+call.verb, string(reply), call.id, call.answersWith)
	}
	equal(t, "the records", len(r.Records("notes")), 1)

	_, err = mine.Show(ctx, client.ShowRequest{Intent: "i"})
	contains(t, "an agent's candidates", fmt.Sprint(err), "fits several intents", open.ID, waiting.ID)
	equal(t, "whether another's is among them", strings.Contains(fmt.Sprint(err), hidden), false)
	for _, outsider := range []*client.Client{mine.Client, desk} {
		_, err = outsider.Show(ctx, client.ShowRequest{Intent: end(hidden)})
		contains(t, "the answer for another's id", fmt.Sprint(err), `there is no intent "`+end(hidden)+`"`)
	}
}

func TestListingIntentsAndSessions(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	ana, bo := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "ana"}), r.Open(client.OpenSessionRequest{Agent: "default", Requester: "bo\u202e"})
	paid := ana.Do(client.StateCommitted, charge("c1", 1250)).ID
	waits := bo.Do(client.StateAwaitingApproval, put("notes", "1", `"\u001b[2J"`), mail("someone")).ID

	log := r.MustRun("log")
	contains(t, "the log", log, ana.Session.Session, "customer=c1", "cents=1250", `value="\u001b[2J"`)
	contains(t, "the intents", r.MustRun("intents"), paid, waits, "records.put billing.mail", ana.Session.Session)
	equal(t, "whether a terminal would act on it", strings.ContainsAny(log+r.MustRun("intents")+r.MustRun("sessions"), "\x1b\u202e"), false)
	for args, want := range map[string][]string{
		"intents":                            {waits, paid},
		"intents --limit 1":                  {waits},
		"intents --state awaiting_approval":  {waits},
		"intents --requester ana --since 1h": {paid},
		"intents --op billing.charge":        {paid},
		"intents --until 1h":                 nil,
		"intents --subject nobody":           nil,
		"sessions":                           {bo.Session.Session, ana.Session.Session},
		"sessions --requester ana":           {ana.Session.Session},
		"sessions --agent other":             nil,
		"sessions --until 1h":                nil,
	} {
		var reply struct {
			Intents  []client.IntentRow
			Sessions []client.SessionRow
		}
		r.Check(json.Unmarshal([]byte(r.MustRun(append(strings.Fields(args), "--json")...)), &reply))
		var got []string
		for _, row := range reply.Intents {
			got = append(got, row.ID)
		}
		for _, row := range reply.Sessions {
			got = append(got, row.Session)
		}
		equal(t, args, got, want)
	}
}

func TestAReceiptSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Billing: billing.Options{Settle: time.Hour}})
	agent := r.Agent()
	says := func(intent, words string) {
		t.Helper()
		rig.Eventually(t, "a receipt that says "+words, func() bool {
			receipt, err := r.Operator.Show(t.Context(), client.ShowRequest{Intent: intent})
			r.Check(err)
			return strings.Contains(receipt.Happened, words)
		})
	}
	r.Billing.Inject(billing.PostCharge, 1, billing.Refuse(http.StatusTooManyRequests).WithHeader("Retry-After", "600"))
	says(agent.Start(put("notes", "1", "1"), charge("c1", 100)), "backs off, and tries step 2 (billing.charge) again at")
	says(agent.Start(put("notes", "1", "2")), "waits for its locks, on records/notes/1")

	r.Billing.SetCustomer(billing.Customer{ID: "c2", Plan: "free"})
	r.Billing.Inject(billing.PatchCustomer, 1, billing.Drop())
	committed := agent.Do(client.StateCommitted, setPlan("c2", "pro"))
	fenced := agent.Start(setPlan("c2", "team"))
	says(fenced, "may still land on the same resource")
	_, err := agent.Cancel(t.Context(), client.CancelRequest{Intent: fenced})
	r.Check(err)
	undo, err := agent.Undo(t.Context(), client.UndoRequest{Intent: committed.ID, Wait: client.Wait(0)})
	r.Check(err)
	says(undo.ID, "Nothing is taken back before")

	r.Billing.SetCustomer(billing.Customer{ID: "c3", Plan: "free"})
	committed = agent.Do(client.StateCommitted, setPlan("c3", "pro"))
	r.Billing.Inject(billing.PatchCustomer, 1, billing.Drop())
	undone := r.Undo(client.StateCommitted, client.UndoRequest{Intent: committed.ID})
	redo, err := r.Operator.Undo(t.Context(), client.UndoRequest{Intent: undone.ID, Wait: client.Wait(0)})
	r.Check(err)
	says(redo.ID, "may still land on the same resource")
}
