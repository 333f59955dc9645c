package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/rig"
)

// Every value of Ada's has this in it.
const (
	adasMark = "QZX81"
	ada      = "ada-QZX81@example.com"
	bob      = "bob@example.com"
)

const subjectOps = `billing.look:
  class: read
  input: {type: object, properties: {id: {type: string}, why: {type: string}}}
  call: {method: GET, path: "/customers/${{ args.id }}"}
  subject: result.name
billing.rename:
  class: reversible
  input: {type: object, properties: {id: {type: string}, plan: {type: string}}}
  resources: ["customers/${{ args.id }}"]
  reads: [{name: customer, call: {method: GET, path: "/customers/${{ args.id }}"}, ignore: [/updated_at]}]
  call: {method: PATCH, path: "/customers/${{ args.id }}", body: {plan: "${{ args.plan }}"}}
  retry: safe
  subject: before.customer.name
  inverse: [{op: billing.rename, args: {id: "${{ args.id }}", plan: "${{ before.customer.plan }}"}}]
billing.move:
  class: reversible
  input: {type: object, properties: {id: {type: string}, plan: {type: string}, from: {type: string}}}
  resources: ["customers/${{ args.id }}"]
  call: {method: PATCH, path: "/customers/${{ args.id }}", body: {plan: "${{ args.plan }}"}}
  retry: safe
  subject: args.id
  inverse: [{op: billing.move, args: {id: "${{ args.id }}", plan: "${{ session.params.?home.orValue(args.from) }}", from: "${{ args.plan }}"}}]
records.put: {secret: [/args/value/card]}
`

const subjectAuthority = `agents:
  default: {may: ['*'], undo: true}
  own: {may: ['*'], undo: true, subject: session.requester}
collections:
  people: {subject: /id}
  orders: {subject: /value/customer}
policy:
  rules:
    - {name: large, ops: [billing.charge], ask: args.cents > 1000}
    - {name: huge, ops: [billing.charge], deny: args.cents > 100000}
    - {name: locked, ops: [billing.rename], deny: "before.customer.plan == 'locked'"}
  budgets:
    - {name: each, ops: [billing.charge], limit: 9, per: requester}
`

// withSubjects is a rig in which the billing service's ops are about their customer.
func withSubjects(t *testing.T, authority string) *rig.Rig {
	r := rig.New(t, rig.Options{Billing: billing.Options{Capabilities: subjectOps}, Authority: authority})
	nameSubjects(r)
	for _, id := range []string{ada, bob} {
		r.Billing.SetCustomer(billing.Customer{ID: id, Name: id, Plan: "free"})
	}
	r.Serve()
	return r
}

func nameSubjects(r *rig.Rig) {
	const resources = `resources: ["customers/${{ args.customer }}"]`
	r.Write("amends.yaml", strings.ReplaceAll(contentOf(r, "amends.yaml"), resources, resources+"\n    subject: ${{ args.customer }}"))
}

func submitAs(r *rig.Rig, a *rig.Agent, key string, steps ...client.Step) *client.Receipt {
	r.T.Helper()
	return r.Want(client.StateCommitted)(a.Submit(r.T.Context(), client.Intent{Key: key, Note: "about " + key, Steps: steps}))
}

func opsAbout(r *rig.Rig, q client.LogRequest) (ops []string) {
	r.T.Helper()
	reply, err := r.Operator.Log(r.T.Context(), q)
	r.Check(err)
	for _, row := range reply.Rows {
		ops = append(ops, row.Op)
	}
	return ops
}

// allShown returns all that the server shows an operator, with every key that it has.
func allShown(r *rig.Rig) (text string) {
	r.T.Helper()
	ctx := r.T.Context()
	add := func(reply any, err error) {
		r.Check(err)
		data, err := json.Marshal(reply)
		r.Check(err)
		text += string(data) + "\n"
	}
	intents, err := r.Operator.Intents(ctx, client.IntentsRequest{Limit: 1000})
	add(intents, err)
	for _, row := range intents.Intents {
		add(r.Operator.Show(ctx, client.ShowRequest{Intent: row.ID}))
	}
	sessions, err := r.Operator.Sessions(ctx, client.SessionsRequest{})
	add(sessions, err)
	for _, row := range sessions.Sessions {
		add(r.Operator.ShowSession(ctx, client.SessionRequest{Session: row.Session}))
	}
	for _, name := range []string{"records", "billing", "db"} {
		add(r.Operator.History(ctx, client.HistoryRequest{Resource: name}))
	}
	for _, name := range []string{"records/people", "billing/customers"} {
		add(r.Operator.Resources(ctx, client.ResourcesRequest{Under: name}))
	}
	add(r.Records("people", "orders"), nil)
	add(r.Operator.Savepoints(ctx, client.SavepointsRequest{}))
	add(r.Operator.Overview(ctx))
	return text + r.MustRun("log", "--json") + r.MustRun("log")
}

// adaIsNowhere looks in all that the server shows and stores, and leaves it stopped. It returns what the keys that are left can open.
func adaIsNowhere(r *rig.Rig) (opened string) {
	r.T.Helper()
	marks := []string{adasMark, strings.ToLower(adasMark)}
	lacks(r.T, "what is shown", allShown(r), marks...)
	opened = storedNowhere(r, marks...)
	contains(r.T, "what the keys that are left can open", opened, "[erased]")
	lacks(r.T, "what the keys that are left can open", opened, marks...)
	return opened
}

// adasLife puts Ada's values in every place that takes any.
func adasLife(r *rig.Rig) {
	ctx := r.T.Context()
	a := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "staff", Params: json.RawMessage(`{"customer":"` + ada + `","name":"Ada QZX81"}`)})
	order := `{"customer":"` + ada + `","street":"QZX81 Road","card":"4242-QZX81","QZX81 gift":1}`
	submitAs(r, a, "first-QZX81", charge(ada, 5), setPlan(ada, "QZX81 plan"), put("people", ada, `{"name":"Ada QZX81"}`), put("orders", "7", order))
	patched := a.Do(client.StateCommitted, patch("orders", "7", `{"QZX81 gift":2}`), rig.Step("records.get", `{"collection":"people","id":%q}`, ada))
	contains(r.T, "what the agent reads", string(patched.Steps[1].Result), "Ada QZX81")
	a.Do(client.StateCompensated, setPlan(ada, "QZX81 other"), put("people", ada, `{"name":"QZX81 again"}`), patch("orders", "none", `{"customer":"`+ada+`"}`))

	a.Do(client.StateRefused, charge(ada, 200000))
	a.Do(client.StateRefused, rig.Step("billing.charge", `{"custmer":%q,"name":"QZX81"}`, ada))
	a.Do(client.StateRefused, rig.Step("billing.chrage", `{"customer":%q,"name":"QZX81"}`, strings.ToUpper(ada)))
	_, err := a.Submit(ctx, client.Intent{Key: "first-QZX81", Note: "x", Steps: []client.Step{charge(ada, 6)}})
	contains(r.T, "a misused key", err.Error(), "belongs to intent")
	_, err = a.Submit(ctx, client.Intent{Key: ada, Steps: []client.Step{put("orders", "8", order)}})
	r.Check(err)
	_, err = a.Submit(ctx, client.Intent{Key: ada, Steps: []client.Step{put("orders", "9", order)}})
	contains(r.T, "a key that is her id", err.Error(), ada)

	asked := a.Do(client.StateAwaitingApproval, charge(ada, 2000))
	_, stderr, _ := r.Run("erase", "--subject", ada)
	contains(r.T, "an erasure beside her live intent", stderr, asked.ID)
	r.MustRun("deny", asked.ID, "--reason", "Ada QZX81 has left")

	// Only a read or a result says whom these are about.
	r.Billing.SetCustomer(billing.Customer{ID: "c7", Name: ada, Plan: "QZX81 old"})
	r.Billing.SetCustomer(billing.Customer{ID: "c8", Name: ada, Plan: "locked"})
	look, note := rig.Step("billing.look", `{"id":"c7","why":"QZX81"}`), put("orders", "copy", `{}`)
	look.Name, note.Bind = "QZX81", map[string]string{"/value/customer": "QZX81/name"}
	submitAs(r, a, "late-QZX81", look, note, rig.Step("billing.rename", `{"id":%q,"plan":"QZX81 new"}`, ada))
	a.Do(client.StateRefused, rig.Step("billing.rename", `{"id":"c8","plan":"QZX81 refused"}`))
	a.Do(client.StateRefused, charge("c1", 1), rig.Step("billing.rename", `{"id":"c8","plan":"QZX81 read ahead"}`))
	a.Do(client.StateRefused, charge("c1", 2000), rig.Step("billing.rename", `{"id":"c8","plan":"QZX81 previewed"}`))

	open := a.Open(client.BeginRequest{Key: "open-QZX81", Note: "QZX81"})
	add := open.Request(setPlan(ada, "QZX81 third"))
	add.Key, add.Name = "step-QZX81", "name-QZX81"
	open.Send(client.StepApplied, add)
	open.Commit(client.StateCommitted)

	own := r.Open(client.OpenSessionRequest{Agent: "own", Requester: ada})
	_, err = own.Savepoint(ctx, client.SavepointRequest{Name: "before " + ada})
	r.Check(err)
	submitAs(r, own, "own-QZX81", write("letter.txt", "QZX81"), charge(ada, 1))
	r.Undo(client.StateCommitted, client.UndoRequest{Last: 1, Note: "for QZX81"})
	r.Undo(client.StateRefused, client.UndoRequest{Subject: ada, Until: time.Now(), Requester: "staff", PlanHash: "0"})
	a.Do(client.StateCommitted, patch("orders", "7", `{"QZX81 gift":3}`))
	contains(r.T, "a conflict", r.Undo(client.StateRefused, client.UndoRequest{Intent: patched.ID}).Conflicts[0].Field, "QZX81 gift")
	r.MustRun("halt", "--reason", ada+" complained")
	r.MustRun("resume")
}

func TestAnErasedPersonIsNowhere(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	others := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "clerk"})
	bobs := submitAs(r, others, "bobs", charge(bob, 7), setPlan(bob, "pro"), put("people", bob, `{"name":"Bob"}`), put("orders", "1", `{"customer":"`+bob+`"}`))
	adasLife(r)
	migration := others.Do(client.StateCommitted, rig.Step("records.define_model", `{"collection":"people","fields":{"name":{"type":"string"}}}`),
		rig.Step("records.add_field", `{"collection":"people","field":"vip","type":"boolean","default":false}`))
	r.Write("head.json", r.MustRun("head"))
	contains(t, "what the keys open before", storedNowhere(r, adasMark), "about first-QZX81", "QZX81 Road", "4242-QZX81", "billing/customers/"+ada)
	r.Serve()
	contains(t, "what is shown before", allShown(r), "about first-QZX81", "Ada QZX81 has left", "billing/customers/"+ada, "name-QZX81", "QZX81 Road", "before "+ada, "QZX81 refused")

	contains(t, "the erasure", r.MustRun("erase", "--subject", strings.ToUpper(ada)), "is erased from", "2 sessions", "mentions", "backups")
	contains(t, "a repeat", r.MustRun("erase", "--subject", ada), "nothing was erased")
	equal(t, "her steps", opsAbout(r, client.LogRequest{Subject: ada}), nil)
	equal(t, "the records", r.Records("people", "orders"), map[string]string{"people/" + bob: `{"name":"Bob","vip":false}`, "orders/1": `{"customer":"` + bob + `"}`})
	r.MustRun("verify", "--head", "head.json")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: migration.ID})
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: bobs.ID})
	customer, _ := r.Billing.Customer(bob)
	equal(t, "what is left of Bob's intent", []any{r.Billing.Balance(bob), customer.Plan, len(r.Records("people", "orders"))}, []any{int64(0), "free", 0})
	contains(t, "what the keys still open", adaIsNowhere(r), `"name":"Bob"`, "about bobs")

	r.Check(os.RemoveAll(r.Path("data/tenants/default/views")))
	r.Serve()
	a := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "staff"})
	before := r.Billing.Balance(ada)
	_, err := a.Submit(t.Context(), client.Intent{Key: "first-QZX81", Steps: []client.Step{charge(ada, 5)}})
	_ = rig.WantError(t, err, 409, "key_conflict")
	equal(t, "what a repeated key charged", r.Billing.Balance(ada), before)

	// She comes back, as someone new.
	a.Do(client.StateCommitted, rig.Step("records.create", `{"collection":"people","id":%q,"value":{"name":"new"}}`, ada), put("orders", "7", `{"customer":"`+ada+`"}`))
	equal(t, "her steps", opsAbout(r, client.LogRequest{Subject: ada}), []string{"records.create", "records.put"})
	equal(t, "her record", r.Records("people"), map[string]string{"people/" + ada: `{"name":"new"}`})
	lacks(t, "what is shown", allShown(r), "QZX81 Road", "Ada QZX81")
	r.MustRun("erase", "--subject", ada)
	lacks(t, "what is shown", allShown(r), ada)
}

// Sealed names are the same names to locks, keys, budgets and history, also once the writer has only the views to go by.
func TestSealedNamesWorkAsTheyDid(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Billing: billing.Options{Capabilities: subjectOps}, Authority: rig.Everything})
	r.Write("amends.yaml", strings.NewReplacer("subject: result.name", "", "subject: before.customer.name", "", "subject: args.id", "").Replace(contentOf(r, "amends.yaml")))
	r.Billing.SetCustomer(billing.Customer{ID: ada, Name: ada, Plan: "free"})
	r.Serve()
	old := r.Agent().Do(client.StateCommitted, setPlan(ada, "pro"), put("people", ada, `{"n":1}`))
	r.Stop()
	r.Configure(rig.Options{Billing: billing.Options{Capabilities: subjectOps}, Authority: strings.Replace(subjectAuthority, "limit: 9", "limit: 3", 1)})
	nameSubjects(r)
	r.Serve()

	own := func() *rig.Agent { return r.Open(client.OpenSessionRequest{Agent: "own", Requester: ada}) }
	a := own()
	first := submitAs(r, a, "once", charge(ada, 1), charge(ada, 2), setPlan(ada, "pro"), patch("people", ada, `{"n":2}`))
	later := a.Do(client.StateCommitted, setPlan(ada, "team"))
	_, err := a.Savepoint(t.Context(), client.SavepointRequest{Name: ada})
	r.Check(err)
	open := a.Open(client.BeginRequest{Key: "open"})
	add := open.Request(setPlan(ada, "held"))
	add.Key = "add"
	open.Send(client.StepApplied, add)
	r.Kill()
	r.Serve()

	a = own()
	equal(t, "a repeated key", submitAs(r, a, "once", charge(ada, 1), charge(ada, 2), setPlan(ada, "pro"), patch("people", ada, `{"n":2}`)).ID, first.ID)
	equal(t, "the rule against two more charges", a.Do(client.StateRefused, charge(ada, 1), charge(ada, 1)).Refusal.Rule, "each")
	writes := len(r.Journal())
	open.Send(client.StepApplied, add)
	equal(t, "the writes after a repeated add", len(r.Journal()), writes)
	queued := r.Agent().Start(rig.Step("billing.rename", `{"id":%q,"plan":"next"}`, ada))
	waiting, err := r.Operator.Show(t.Context(), client.ShowRequest{Intent: queued})
	r.Check(err)
	equal(t, "an intent that needs the same lock", waiting.State, client.StateProposed)
	open.Cancel(client.StateCompensated)
	r.Await(client.StateCommitted, queued)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: queued})
	r.Want(client.StateCommitted)(a.Restore(t.Context(), client.RestoreRequest{Name: ada}))

	equal(t, "the record, which is still one", r.Records("people"), map[string]string{"people/" + ada: `{"n":2}`})
	by := map[string]bool{}
	for _, conflict := range r.Undo(client.StateRefused, client.UndoRequest{Intent: old.ID}).Conflicts {
		by[conflict.By] = true
	}
	equal(t, "whom an undo from before there were subjects meets", []bool{by[first.ID], by[later.ID]}, []bool{true, true})
	var changed []string
	for q := (client.HistoryRequest{Resource: "billing/customers/" + ada, Limit: 1}); len(changed) == 0 || q.After != ""; {
		page, err := r.Operator.History(t.Context(), q)
		r.Check(err)
		changed, q.After = append(changed, page.Rows[0].Intent), page.Next
	}
	equal(t, "the start of its history", changed[:5], []string{old.ID, first.ID, first.ID, first.ID, later.ID})
	listed, err := r.Operator.Resources(t.Context(), client.ResourcesRequest{Under: "billing/customers"})
	r.Check(err)
	equal(t, "the resources", listed.Resources, []string{"billing/customers/" + ada})
	equal(t, "her steps as a requester", len(opsAbout(r, client.LogRequest{Requester: ada, Op: "records.patch"})), 1)
}

func TestUndoWhatWasDoneForOneCustomer(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, strings.Replace(subjectAuthority, "limit: 9", "limit: 30", 1))
	a := r.Agent()
	undone := a.Do(client.StateCommitted, charge("42", 1))
	a.Do(client.StateCommitted, charge("42", 10))
	since := time.Now()
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: undone.ID})
	a.Do(client.StateCommitted, charge("42", 100), put("stock", "42", `1`))
	a.Do(client.StateCommitted, charge("7", 3), put("orders", "42", `{"customer":7}`))
	both := a.Do(client.StateCommitted, charge("42", 200), charge("7", 20))
	until := time.Now()
	a.Do(client.StateCommitted, charge("42", 400))

	equal(t, "the log", opsAbout(r, client.LogRequest{Subject: "7"}), []string{"billing.charge", "records.put", "billing.charge"})
	intents, err := r.Operator.Intents(t.Context(), client.IntentsRequest{Subject: "42", Since: since, Until: until})
	r.Check(err)
	equal(t, "the intents, and whom the newest is about", []any{len(intents.Intents), intents.Intents[0].Subjects[1].ID}, []any{3, "7"})
	sessions, err := r.Operator.Sessions(t.Context(), client.SessionsRequest{Subject: intents.Intents[0].Subjects[0].Ref})
	r.Check(err)
	equal(t, "the sessions", len(sessions.Sessions), 1)

	args := []string{"undo", "--subject", "42", "--since", since.Format(time.RFC3339Nano), "--until", until.Format(time.RFC3339Nano)}
	preview, _, _ := r.Run(append(args, "--dry-run")...)
	contains(t, "the preview", preview, "billing.refund", both.ID+" is about other people too", "--plan-hash")
	equal(t, "the balance after the preview", r.Billing.Balance("42"), 710)
	r.Run(append(args, "--plan-hash", preview[strings.LastIndexByte(preview, ' ')+1:len(preview)-1])...)
	equal(t, "what stands", []any{r.Billing.Balance("42"), r.Billing.Balance("7"), len(r.Records("stock"))}, []any{int64(610), int64(23), 0})

	_, err = r.Operator.Undo(t.Context(), client.UndoRequest{Subject: "nobody"})
	contains(t, "an undo for a stranger", err.Error(), "no intent that matches")
	r.MustRun("erase", "--subject", "42")
	equal(t, "an order that has the same number", r.Records("orders"), map[string]string{"orders/42": `{"customer":7}`})
	left := r.Undo(client.StatePartial, client.UndoRequest{Intent: both.ID})
	equal(t, "the undo of the intent about both", []any{left.NotUndone[0].Code, r.Billing.Balance("7")}, []any{"erased", int64(3)})
}

func TestAnErasureOutlastsAKillAndOlderKeys(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	adasLife(r)
	keys := r.Path("data/tenants/default/keys")
	r.Check(os.CopyFS(r.Path("keys"), os.DirFS(keys)))
	r.MustRun("backup", "old.tar.gz")

	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = r.Operator.EraseSubject(t.Context(), client.EraseSubjectRequest{Subject: ada}) // the kill may come first
	}()
	for begun := false; !begun; {
		marks, err := os.ReadDir(filepath.Join(keys, "erasing"))
		r.Check(err)
		select {
		case <-done:
			begun = true
		default:
			begun = len(marks) > 0
		}
	}
	r.Kill()
	<-done
	r.Serve()
	if !strings.Contains(r.MustRun("export"), "subject.erased") { // then nothing may be lost
		contains(t, "what is shown", allShown(r), "QZX81 Road", "about late-QZX81")
		r.MustRun("erase", "--subject", ada)
	}
	r.Write("erasures.jsonl", "\ufeff\r\n"+strings.ReplaceAll(r.MustRun("export"), "\n", "\r\n"))
	adaIsNowhere(r)

	// This is also how the folder is if the kill comes between the event and the first key.
	r.Check(os.RemoveAll(keys))
	r.Check(os.Rename(r.Path("keys"), keys))
	r.Serve()
	adaIsNowhere(r)

	r.Check(os.RemoveAll(r.Path("data")))
	_, notice, _ := r.Run("backup", "restore", "old.tar.gz", "--data", r.Path("data"))
	contains(t, "what a restore says", notice, "erase --repeat")
	r.Serve()
	r.Operator = r.OperatorOf("default")
	contains(t, "the restored ledger", allShown(r), "QZX81 Road", "erase --repeat")
	contains(t, "the repeat", r.MustRun("erase", "--repeat", "erasures.jsonl"), "1 now in force")
	adaIsNowhere(r)
}

func TestRowsAreErasedWithTheirSubject(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(`CREATE TABLE people (email text PRIMARY KEY, name text); CREATE TABLE orders (id int PRIMARY KEY, customer text, street text)`)
	r := rig.New(t, rig.Options{Billing: billing.Options{
		Targets: `db: {type: postgres, url: "` + db.URL() + `", tables: [people, orders], subject: [people.email, orders.customer], ask_over: 150}`,
	}})
	r.MustRun("postgres", "install", "db", "--yes")
	r.Serve()
	a := r.Agent()
	sql := func(text string) client.Step { return rig.Step("db.sql", `{"sql":%q}`, text) }
	a.Do(client.StateCommitted, rig.Step("db.insert", `{"table":"people","row":{"email":%q,"name":"QZX81"}}`, ada))
	a.Do(client.StateCommitted, rig.Step("db.update", `{"table":"people","key":{"email":%q},"set":{"name":"Ada QZX81"}}`, ada))
	a.Do(client.StateCommitted, sql(`INSERT INTO orders VALUES (1, '`+ada+`', 'QZX81 Road')`))
	a.Do(client.StateCommitted, rig.Step("db.get", `{"table":"orders","key":{"id":1}}`))
	a.Do(client.StateCommitted, rig.Step("db.query", `{"sql":"SELECT * FROM orders"}`))
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: a.Do(client.StateCommitted, sql(`UPDATE people SET name = 'QZX81 again'`)).ID})
	bobs := a.Do(client.StateCommitted, sql(`INSERT INTO people VALUES ('`+bob+`', 'Bob')`))
	crowd := a.Do(client.StateAwaitingApproval, sql(`INSERT INTO orders SELECT n, CASE n WHEN 200 THEN (SELECT min(email) FROM people) ELSE 'c' || n END, 'QZX81' FROM generate_series(2, 200) n`))
	r.Want(client.StateCommitted)(r.Operator.Approve(t.Context(), client.DecisionRequest{Intent: crowd.ID, PlanHash: crowd.Approval.PlanHash}))
	equal(t, "the steps about one of many", opsAbout(r, client.LogRequest{Subject: "c199"}), []string{"db.sql"})
	equal(t, "the steps about her", len(opsAbout(r, client.LogRequest{Subject: ada})), 7)

	r.MustRun("erase", "--subject", ada)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: bobs.ID})
	equal(t, "the people in the database", db.SQL(`SELECT count(*) FROM people`), "1")
	equal(t, "why the statement about many is left", r.Undo(client.StatePartial, client.UndoRequest{Intent: crowd.ID}).NotUndone[0].Code, "erased")
	adaIsNowhere(r)
}

func TestAToolNamesItsSubject(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	input := json.RawMessage(`{"type":"object","properties":{"customer":{"type":"string"}}}`)
	_, err := r.Operator.Declare(t.Context(), client.DeclareRequest{Process: strings.Repeat("p", 22), Tools: []client.Tool{{Name: "crm.find", ReadOnly: true, Input: input, Subject: "custmer"}}})
	contains(t, "a misspelt subject", err.Error(), `no argument "custmer"`)
	p := r.Connect(client.Tool{Name: "crm.find", ReadOnly: true, Input: input, Subject: "customer"})
	id := r.Agent().Start(rig.Step("crm.find", `{"customer":%q}`, ada))
	p.Report(p.Next("run"), "done", `{"street":"QZX81 Road"}`)
	contains(t, "the result", string(r.Await(client.StateCommitted, id).Steps[0].Result), "QZX81 Road")
	p.Die()
	r.MustRun("erase", "--subject", ada)
	adaIsNowhere(r)
}

func TestASubjectThatCannotNameAnyoneIsAMistake(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{
		Billing: billing.Options{
			Targets:      "db: {type: postgres, url: 'postgres://shop@127.0.0.1/shop', tables: [orders], subject: [order.customer, customer]}",
			Capabilities: strings.Replace(subjectOps, "result.name", "args.custmer", 1),
		},
		Authority: rig.Everything + "collections: {orders: {subject: customer}}\n",
	})
	stdout, stderr, _ := r.Run("check")
	contains(t, "the problems", stdout+stderr, `the table "order" is not listed`, "TABLE.COLUMN", "args.custmer", "/value/customer")
}

func planFor(r *rig.Rig, id string) string {
	customer, _ := r.Billing.Customer(id)
	return customer.Plan
}

// move has no reads, so only the ledger can tell that something came after it.
func move(id, from, plan string) client.Step {
	return rig.Step("billing.move", `{"id":%q,"from":%q,"plan":%q}`, id, from, plan)
}

func TestAnUndoMeetsAStepThatWasHeld(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	a := r.Agent()
	first := a.Do(client.StateCommitted, move(bob, "free", "pro"))
	open := a.Open(client.BeginRequest{})
	open.Add(client.StepApplied, charge(ada, 1))
	add := open.Request(move(bob, "pro", "team"))
	add.Hold = new(true)
	open.Send(client.StepHeld, add)
	open.Commit(client.StateCommitted)
	equal(t, "whom the undo meets", r.Undo(client.StateRefused, client.UndoRequest{Intent: first.ID}).Conflicts[0].By, open.ID)

	r.MustRun("erase", "--subject", ada)
	equal(t, "and once another in that intent is erased", r.Undo(client.StateRefused, client.UndoRequest{Intent: first.ID}).Conflicts[0].By, open.ID)
	equal(t, "the plan", planFor(r, bob), "team")
}

func TestAnInverseTakesNoDefaultForAnErasedParam(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	a := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "staff", Params: json.RawMessage(`{"home":"free","copy_to":"` + ada + `"}`)})
	charged, moved := a.Do(client.StateCommitted, charge(bob, 1)), a.Do(client.StateCommitted, move(bob, "wrong", "pro"))
	r.MustRun("erase", "--subject", ada)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: charged.ID})
	r.Undo(client.StatePartial, client.UndoRequest{Intent: moved.ID})
	equal(t, "the plan", planFor(r, bob), "pro")
}

func TestAConflictThatQuotesAPersonGoesWithThem(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	a, later := r.Agent(), r.Agent()
	later.Do(client.StateCommitted, rig.Step("records.define_model", `{"collection":"people","fields":{}}`))
	a.Do(client.StateCommitted, charge(bob, 1), rig.Step("records.add_field", `{"collection":"people","field":"name","type":"string"}`))
	later.Do(client.StateCommitted, put("people", ada, `{"name":"QZX81"}`))
	contains(t, "the refusal", r.Undo(client.StateRefused, client.UndoRequest{Session: a.Session.Session}).Refusal.Message, ada)
	r.Undo(client.StatePartial, client.UndoRequest{Session: a.Session.Session, OnConflict: "keep"})
	r.MustRun("erase", "--subject", ada)
	adaIsNowhere(r)
}

func TestANumberIsOneIDInAnySpelling(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	r.Agent().Do(client.StateCommitted, put("orders", "1", `{"customer":42.0}`), put("orders", "2", `{"customer":4.2e1}`), put("orders", "3", `{"customer":42.5}`))
	r.MustRun("erase", "--subject", "42")
	equal(t, "the orders", r.Records("orders"), map[string]string{"orders/3": `{"customer":42.5}`})
}

func TestAnErasureSaysThatASavepointKeepsTheID(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	r.Agent().Do(client.StateCommitted, charge(ada, 1))
	r.Savepoint("before erasing " + ada)
	contains(t, "the erasure", r.MustRun("erase", "--subject", ada), "the name of the savepoint")
}

func TestABudgetThatIsKeyedByAPersonKeepsNoDigestOfThem(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority+`    - {name: own, ops: [billing.charge], key: "[args.customer, 'x']", per: requester, limit: 2}
    - {name: plans, ops: [billing.move], key: args.plan, limit: 1}
`)
	spend := func(want string) {
		t.Helper()
		r.Open(client.OpenSessionRequest{Agent: "own", Requester: ada}).Do(want, charge(ada, 1))
		r.Agent().Do(want, charge(bob, 1))
		open := r.Agent().Open(client.BeginRequest{})
		open.Add(map[string]string{client.StateCommitted: client.StepApplied, client.StateRefused: client.StepRefused}[want], charge(ada, 1))
		_, err := r.Operator.Cancel(t.Context(), client.CancelRequest{Intent: open.ID, Wait: client.Wait(rig.Patience)})
		r.Check(err)
	}
	r.Agent().Do(client.StateCommitted, move(ada, "free", "pro"))
	for _, want := range []string{client.StateCommitted, client.StateCommitted, client.StateRefused} {
		spend(want)
		r.Kill()
		r.Serve()
	}
	r.MustRun("erase", "--subject", ada)
	r.Agent().Do(client.StateRefused, charge(bob, 1))
	r.Agent().Do(client.StateRefused, move(bob, "free", "pro"))

	opened := adaIsNowhere(r)
	keys, err := vault.Open(r.Path("data/tenants/default/keys"), nil)
	r.Check(err)
	contains(t, "what the keys open", opened, keys.Digest(catalog.SubjectDigestInput(bob))[:32])
	lacks(t, "what the keys open", opened, keys.Digest(catalog.SubjectDigestInput(ada))[:32])
}

// The order's status is again what the first patch made it, so only the ledger can tell that others have written it since.
func TestALaterWriteWhoseFieldsWereErasedIsAConflict(t *testing.T) {
	t.Parallel()
	r := withSubjects(t, subjectAuthority)
	a := r.Agent()
	a.Do(client.StateCommitted, put("orders", "1", `{"customer":"`+bob+`","status":"new"}`))
	first := a.Do(client.StateCommitted, patch("orders", "1", `{"status":"paid"}`))
	a.Do(client.StateCommitted, patch("orders", "1", `{"customer":"`+ada+`","status":"held"}`))
	last := a.Do(client.StateCommitted, patch("orders", "1", `{"customer":"`+bob+`","status":"paid"}`))
	r.MustRun("erase", "--subject", ada)

	undo, err := r.Operator.Undo(t.Context(), client.UndoRequest{Intent: first.ID})
	r.Check(err)
	equal(t, "the orders", r.Records("orders"), map[string]string{"orders/1": `{"customer":"` + bob + `","status":"paid"}`})
	equal(t, "whom the undo meets", r.Want(client.StateRefused)(undo, nil).Conflicts[0].By, last.ID)
}
