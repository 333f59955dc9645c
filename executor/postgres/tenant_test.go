package postgres_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/rig"
)

const quickly = "backoff: {tries: 6, first: 10ms, max: 100ms}"

// serve runs the real server, with the target db.
func serve(t *testing.T, url, tables, more string) *rig.Rig {
	r := rig.New(t, rig.Options{})
	r.Write("amends.yaml", fmt.Sprintf("targets:\n  db: {type: postgres, url: %q, %s, %s}\n%s\n%s", url, fields(tables), quickly, more, rig.Everything))
	r.Serve()
	return r
}

var missingItem = rig.Step("db.delete", `{"table":"items","key":{"id":0}}`)

func TestACutAtCommitLeavesOneWrite(t *testing.T) {
	for name, cut := range map[string]func(net.Conn, func()) bool{"before it arrives": cutBefore, "after it arrives": cutAfter} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := targettest.Postgres(t)
			db.SQL(items)
			p := newProxy(t, db.Address)
			r := serve(t, db.URLAt(p.address), "items", "capabilities: {db.insert: {timeout: 1h}, db.restore: {timeout: 1h}}") // an exact look-up waits for no deadline
			p.at(commit, cut)
			receipt := r.Agent().Do(client.StateCommitted, rig.Step("db.insert", newItem))
			id, _ := userjson.Get(receipt.Steps[0].Result, "/key/id")
			equal(t, "the new rows", db.SQL(`SELECT id FROM items WHERE id > 1`), string(id))

			p.at(commit, cut)
			r.Undo(client.StateCommitted, client.UndoRequest{Intent: receipt.ID})
			equal(t, "the rows", db.SQL(`SELECT id FROM items`), "1")
			equal(t, "the unknown outcomes", len(r.Events("step.unknown")), 2)
			if strings.Contains(r.Log()+r.MustRun("export"), targettest.Password) {
				t.Fatal("the password shows")
			}
		})
	}
}

func TestACrashAtCommitLeavesOneWrite(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(items)
	p, arrived, killed := newProxy(t, db.Address), make(chan struct{}), make(chan struct{})
	r := serve(t, db.URLAt(p.address), "items", "")
	p.at(commit, func(_ net.Conn, forward func()) bool {
		close(arrived)
		<-killed
		forward()
		return false
	})
	intent := r.Agent().Start(rig.Step("db.insert", newItem), missingItem)
	rig.Receive(t, arrived, "the commit")
	r.Kill()
	close(killed)
	r.Serve()
	equal(t, "the attempts", r.Await(client.StateCompensated, intent).Steps[0].Attempts, 1)
	equal(t, "the rows, and the last id used", db.SQL(`SELECT id, last_value FROM items, items_id_seq`), "1|2")
}

func TestRelatedRowsUnwindUndoAndConflict(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(items + `ALTER TABLE items ADD updated timestamptz; CREATE TABLE lines (item bigint REFERENCES items ON DELETE CASCADE, n int, PRIMARY KEY (item, n));` +
		trigger("BEFORE UPDATE", `NEW.updated = clock_timestamp()`))
	r := serve(t, db.URL(), "items, lines", `policy: {rules: [{name: tea, ops: [db.delete], deny: "before.row != null && before.row.name == 'tea'"}]}`)
	agent := r.Agent()
	steps := []client.Step{
		{Op: "db.insert", Name: "new", Args: []byte(newItem)},
		{Op: "db.insert", Args: []byte(`{"table":"lines","row":{"n":1}}`), Bind: map[string]string{"/row/item": "new/key/id"}},
		{Op: "db.update", Args: []byte(`{"table":"items","set":{"qty":4}}`), Bind: map[string]string{"/key": "new/key"}},
	}
	const counts = `SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM lines)`
	agent.Do(client.StateCompensated, append(steps, missingItem)...)
	equal(t, "after unwinding", db.SQL(counts), "1|0")
	undo := r.Undo(client.StateCommitted, client.UndoRequest{Intent: agent.Do(client.StateCommitted, steps...).ID})
	equal(t, "after the undo", db.SQL(counts), "1|0")
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: undo.ID})
	equal(t, "after the redo", db.SQL(`SELECT id, qty, price, n FROM items JOIN lines ON item = id`), "3|4|1.10|1")

	first := agent.Do(client.StateCommitted, rig.Step("db.insert", newItem))
	later := agent.Do(client.StateCommitted, rig.Step("db.insert", `{"table":"lines","row":{"item":"04","n":1}}`))
	c := r.Undo(client.StateRefused, client.UndoRequest{Intent: first.ID}).Conflicts[0]
	equal(t, "the conflict", c.Resource+" "+c.By, "db/lines/4/1 "+later.ID)
	equal(t, "the rule", agent.Do(client.StateRefused, rig.Step("db.delete", `{"table":"items","key":{"id":1}}`)).Refusal.Rule, "tea")
}

func TestForceAcceptsWhatATriggerKeeps(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(items)
	r := serve(t, db.URL(), "items", "")
	done := r.Agent().Do(client.StateCommitted, rig.Step("db.update", `{"table":"items","key":{"id":1},"set":{"qty":4,"name":"chai"}}`))
	db.SQL(trigger("BEFORE UPDATE", `NEW.qty = greatest(OLD.qty, NEW.qty); NEW.price = OLD.price + 20`))
	undo := r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID, OnConflict: "force"})
	equal(t, "the row", db.SQL(`SELECT name, qty, price FROM items`), "tea|4|22.0")
	equal(t, "restored", undo.Steps[0].Restored, false)
}

func TestASecretColumnIsSealedAndStillUndone(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(items + `UPDATE items SET name = 'old-card-4242'`)
	r := serve(t, db.URL(), "items", "capabilities: {db.update: {secret: [/args/set/name, /result/row/name, /before/row/name, /after/row/name]}}")
	receipt := r.Agent().Do(client.StateCommitted, rig.Step("db.update", `{"table":"items","key":{"id":1},"set":{"name":"new-card-5555"}}`))
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: receipt.ID})
	equal(t, "the column", db.SQL(`SELECT name FROM items`), "old-card-4242")
	for line := range strings.Lines(r.MustRun("export")) {
		if strings.Contains(line, "-card-") {
			t.Errorf("the secret shows: %s", line)
		}
	}
}

func TestABrokenDatabaseHarmsNoOtherTarget(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(items)
	var more, timeouts string
	for name, answer := range map[string]func(net.Conn){
		"down":    func(net.Conn) {},
		"hangs":   func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
		"garbage": func(c net.Conn) { _, _ = io.WriteString(c, "R\x7f\xff\xff\xffgarbage") },
	} {
		more += fmt.Sprintf("  %s: {type: postgres, url: %q, tables: [items], %s}\n", name, db.URLAt(listen(t, answer)), quickly)
		timeouts += name + ".insert: {timeout: 200ms},"
	}
	agent := serve(t, db.URL(), "items", more+"capabilities: {"+timeouts+"}").Agent()
	for _, name := range []string{"down", "hangs", "garbage"} {
		why := agent.Do(client.StateCompensated, rig.Step("db.insert", newItem), rig.Step(name+".insert", newItem)).Steps[1].Error
		if why.Code != "unreachable" || !strings.Contains(why.Message, "cannot connect to the database") {
			t.Errorf("%s: %+v", name, why)
		}
	}
	equal(t, "the rows", db.SQL(`SELECT id FROM items`), "1")
}

// The retail workload of tau-bench (Sierra, MIT licence), with a column for each field of a record.
// A field that a record lacks is NULL.
const retail = `
	CREATE TABLE users (id text PRIMARY KEY, name jsonb, address jsonb, email text, payment_methods jsonb, orders text[]);
	CREATE TABLE products (id text PRIMARY KEY, name text, product_id text, variants jsonb);
	CREATE TABLE orders (id text PRIMARY KEY, order_id text, user_id text REFERENCES users, address jsonb, items jsonb, fulfillments jsonb,
		status text, payment_history jsonb, cancel_reason text, exchange_items text[], exchange_new_items text[], exchange_payment_method_id text,
		exchange_price_difference float8, return_items text[], return_payment_method_id text);`

type tauChange struct {
	Collection, ID string
	Patch          json.RawMessage
	After          string `json:"after_sha256"`
}

func TestTauTasksReplayUnwindAndUndo(t *testing.T) {
	t.Parallel()
	_, records := rig.Tau(t, "retail_db.jsonl")
	_, lines := rig.Tau(t, "retail_tasks.jsonl")
	db, all := targettest.Postgres(t), "["+strings.ReplaceAll(records, "\n", ",")+"]"
	db.SQL(retail + "SET extra_float_digits = 3")
	for _, table := range []string{"users", "products", "orders"} {
		db.SQL(`INSERT INTO `+table+` SELECT r.* FROM jsonb_array_elements($1) line,
			jsonb_populate_record(NULL::`+table+`, (line->'value') || jsonb_build_object('id', line->'id')) r WHERE line->>'collection' = $2`, all, table)
	}
	r := serve(t, db.URL(), "users, products, orders", "")
	record := func(table, id string) []byte {
		return []byte(db.SQL(`SELECT jsonb_object_agg(key, value) FROM `+table+` t, jsonb_each(to_jsonb(t) - 'id') WHERE id = $1 AND value <> 'null'`, id))
	}
	hash := func(value jsontext.Value) string {
		value = value.Clone()
		r.Check(value.Canonicalize())
		return events.Digest(value)
	}
	const everything = `SELECT count(*), md5(string_agg(line, '' ORDER BY line)) FROM
		(SELECT md5(t::text) FROM users t UNION ALL SELECT md5(t::text) FROM products t UNION ALL SELECT md5(t::text) FROM orders t) rows(line)`
	initial, agent, tasks := db.SQL(everything), r.Agent(), 0
	equal(t, "the rows", initial[:5], "1550|")

	for line := range strings.Lines(lines) {
		var task struct {
			Calls []struct{ Changes []tauChange }
			Final []struct{ Collection, ID, SHA256 string }
		}
		r.Check(json.Unmarshal([]byte(line), &task))
		var steps []client.Step
		patched := map[string][]byte{}
		for _, call := range task.Calls {
			for _, c := range call.Changes {
				if patched[c.ID] == nil {
					patched[c.ID] = record(c.Collection, c.ID)
				}
				next, err := userjson.Merge(patched[c.ID], c.Patch)
				r.Check(err)
				equal(t, "the hash after a change", hash(next), c.After)
				patched[c.ID] = next
				set, _ := userjson.Members(c.Patch)
				for i := range set { // an update replaces whole columns
					set[i].Value = []byte(at(next, "/"+set[i].Name))
				}
				steps = append(steps, rig.Step("db.update", `{"table":%q,"key":{"id":%q},"set":%s}`, c.Collection, c.ID, userjson.Object(set...)))
			}
		}
		if tasks++; len(steps) == 0 { // it only reads, or its one write fails
			equal(t, "the records that such a task changes", len(task.Final), 0)
			continue
		}
		agent.Do(client.StateCompensated, append(steps, rig.Step("db.insert", `{"table":"orders","row":{"id":"x","user_id":"nobody"}}`))...)
		equal(t, "after a failing last step", db.SQL(everything), initial)
		receipt := agent.Do(client.StateCommitted, steps...)
		for _, final := range task.Final {
			equal(t, "the final hash of "+final.ID, hash(record(final.Collection, final.ID)), final.SHA256)
		}
		r.Undo(client.StateCommitted, client.UndoRequest{Intent: receipt.ID})
		equal(t, "after the undo", db.SQL(everything), initial)
	}
	equal(t, "the tasks", tasks, 115)
}

func TestALaterWriteIsAConflictForAStepOfManyRowsWhateverItsValue(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(`CREATE TABLE stock (id int PRIMARY KEY, qty int, note text); INSERT INTO stock SELECT n, 1, '' FROM generate_series(1, 201) n; SELECT`)
	install(t, db.URL(), "stock")
	r := serve(t, db.URL(), "stock", "")
	a := r.Agent()
	set := func(id int, values string) *client.Receipt {
		return a.Do(client.StateCommitted, rig.Step("db.update", `{"table":"stock","key":{"id":%d},"set":%s}`, id, values))
	}
	all := a.Do(client.StateCommitted, rig.Step("db.sql", `{"sql":"UPDATE stock SET qty = 5 WHERE id <= 200"}`))
	set(201, `{"qty":5}`)
	set(3, `{"note":"another column"}`)
	later := set(7, `{"qty":5,"note":"counted"}`)

	refused := r.Undo(client.StateRefused, client.UndoRequest{Intent: all.ID})
	equal(t, "the conflicts", len(refused.Conflicts), 1)
	equal(t, "whose it is", refused.Conflicts[0].By, later.ID)
	equal(t, "the row", db.SQL(`SELECT qty FROM stock WHERE id = 7`), "5")

	r.Undo(client.StateCommitted, client.UndoRequest{Intent: later.ID})
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: all.ID})
	equal(t, "the rows that stay changed", db.SQL(`SELECT id FROM stock WHERE qty = 5`), "201")
}

func TestStatementsOfManyRowsThatChangeAValueBackAreAConflict(t *testing.T) {
	t.Parallel()
	s, r := served(t, "stock", `CREATE TABLE stock (id int PRIMARY KEY, qty int, note text); INSERT INTO stock SELECT n, 1, '' FROM generate_series(1, 400) n; SELECT`, "")
	a := r.Agent()
	set := func(change string) *client.Receipt {
		return a.Do(client.StateCommitted, sqlStep("UPDATE stock SET "+change))
	}
	one, many := set("qty = 5 WHERE id = 1"), set("qty = 5 WHERE id BETWEEN 2 AND 150")
	set("note = 'another column'")
	set("qty = 9 WHERE id > 150")
	away, back := set("qty = 0 WHERE id <= 150"), set("qty = 5 WHERE id <= 150")
	for _, earlier := range []*client.Receipt{one, many} {
		equal(t, "whose conflict it is", r.Undo(client.StateRefused, client.UndoRequest{Intent: earlier.ID}).Conflicts[0].By, back.ID)
	}
	equal(t, "the rows", s.SQL(`SELECT count(*) FROM stock WHERE qty = 5`), "150")
	for _, done := range []*client.Receipt{back, away, one, many} {
		r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
	}
	equal(t, "the rows that are back", s.SQL(`SELECT count(*) FROM stock WHERE qty = 1 AND note <> ''`), "150")
}
