package sqltest

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

func TestDeletingEveryPaymentAsksFirstAndCanBeUndone(t *testing.T) {
	t.Parallel()
	w := start(t, pagila(t, targettest.Installed), config{tables: pagilaTables})
	before := w.dumps.take()
	asked := w.asks("ask-over", `DELETE FROM payment`)
	expect.Equal(t, "the preview", changesIn(asked.Approval.Previews[0].After).Deleted, map[string]int{"payment": 16049})
	expect.Matches(t, w.shown(asked.ID), `16,?049`)
	listed := map[string]bool{}
	for page := 1; page <= 17; page++ {
		receipt := expect.Must(w.Operator.Show(t.Context(), client.ShowRequest{Intent: asked.ID, Rows: &client.RowsPage{Page: page, Size: 1000}}))
		for _, row := range receipt.Steps[0].Tables[0].Rows {
			var payment struct {
				ID     json.Number `json:"payment_id"`
				Amount json.Number
			}
			w.Check(json.Unmarshal(row.Before, &payment))
			listed[string(payment.ID+"|"+payment.Amount)] = true
		}
	}
	expect.Same(t, len(listed), 16049)
	for payment := range strings.SplitSeq(w.db.SQL(`SELECT payment_id, amount FROM payment`), "\n") {
		if !listed[payment] {
			t.Fatalf("no page shows the payment %s", payment)
		}
	}

	done := w.approve(client.StateCommitted, asked)
	expect.Same(t, w.db.SQL(`SELECT count(*) FROM payment`), "0")
	w.undo(client.StateCommitted, done)
	w.dumps.want(t, "after the undo", before)
}

// shown returns what amends show prints, whatever its exit code says of the intent.
func (w *world) shown(intent string) string {
	stdout, _, _ := w.Run("show", intent)
	return stdout
}

const orders = `
	CREATE TABLE orders (id serial PRIMARY KEY, status text NOT NULL, cents int NOT NULL DEFAULT 0);
	INSERT INTO orders (status) SELECT CASE WHEN n <= 4 THEN 'old' ELSE 'new' END FROM generate_series(1, 8) n;`

func TestDropAndTruncateNeverRunWithoutAPerson(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, orders+`
		CREATE FUNCTION empty_orders() RETURNS void LANGUAGE sql AS 'TRUNCATE orders';
		CREATE FUNCTION drop_orders() RETURNS void LANGUAGE plpgsql AS 'BEGIN DROP TABLE orders; END';`), config{tables: "orders", more: waiveAll})
	before := w.dumps.take()
	for _, statement := range []string{`DROP TABLE orders`, `TRUNCATE orders`, "/* SELECT */ -- 1\n tRuNcAtE orders;", `ALTER TABLE orders DROP cents`, `DROP SCHEMA public CASCADE`} {
		w.run(statement, func(t *testing.T) {
			dry, err := w.agent.Submit(t.Context(), client.Intent{DryRun: true, Steps: []client.Step{sql(statement)}})
			w.Check(err)
			w.wantAsk("schema-change", dry)
			w.deny(w.asks("schema-change", statement))

			open := w.agent.Open(client.BeginRequest{})
			open.Add(client.StepHeld, sql(statement))
			w.deny(open.Commit(client.StateAwaitingApproval))

			open = w.agent.Open(client.BeginRequest{})
			now := open.Request(sql(statement))
			now.Hold = new(false)
			w.Check(expect.ErrOf(w.agent.Add(t.Context(), now)))
			w.deny(w.Await(client.StateAwaitingApproval, open.ID))
			w.dumps.want(t, "after every denial", before)
		})
	}
	for _, statement := range []string{`SELECT empty_orders()`, `SELECT drop_orders()`, `SELECT * INTO copied FROM orders`, `UPDATE orders SET cents = 1; TRUNCATE orders`} {
		w.run(statement, func(t *testing.T) {
			if receipt := w.try(sql(statement)); receipt.State == client.StateAwaitingApproval {
				w.deny(receipt)
			}
			w.dumps.want(t, "with no person's word", before)
			expect.Same(t, w.db.SQL(`SELECT to_regclass('copied')`), "")
		})
	}

	done := w.approve(client.StateCommitted, w.asks("schema-change", `TRUNCATE orders`))
	expect.Same(t, w.db.SQL(`SELECT count(*) FROM orders`), "0")
	undone, err := w.Operator.Undo(t.Context(), client.UndoRequest{Intent: done.ID, Wait: client.Wait(rig.Patience)})
	w.Check(err)
	expect.Same(t, len(undone.NotUndone), 1)
}

func TestTheQuestionNamesTheTablesThatAFunctionEmpties(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, orders+`
		CREATE TABLE lines (id int REFERENCES orders);
		CREATE TABLE log (day int) PARTITION BY LIST (day);
		CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1);
		CREATE FUNCTION run(statement text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; END';`), config{tables: "orders, lines, log"})
	for statement, tables := range map[string]string{
		`TRUNCATE lines`: "lines", `TRUNCATE orders CASCADE`: "lines, orders", `TRUNCATE log_1`: "log", `DROP TABLE log`: "log",
	} {
		w.run(statement, func(t *testing.T) {
			asked := w.asks("schema-change", `SELECT run('`+statement+`')`)
			contains(t, text(asked.Approval), "truncates, drops or changes the schema of "+tables+", and so")
			w.deny(asked)
		})
	}
	w.approve(client.StateCommitted, w.asks("schema-change", `SELECT run('TRUNCATE orders CASCADE')`))
	expect.Same(t, w.db.SQL(`SELECT count(*) FROM orders`), "0")
}

func TestAnApprovalHoldsOnlyForTheRowsThatWereShown(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, orders), config{tables: "orders", target: "ask_over: 3"})
	w.roundTrip(sql(`DELETE FROM orders WHERE id <= 3`))

	asked := w.asks("ask-over", `DELETE FROM orders WHERE status = 'old'`)
	for _, outside := range []string{
		`INSERT INTO orders (status) VALUES ('old')`,
		`UPDATE orders SET status = CASE id WHEN 1 THEN 'new' ELSE 'old' END WHERE id IN (1, 5)`, // as many rows, but another
	} {
		w.db.SQL(outside)
		before := w.dumps.take()
		asked = w.approve(client.StateAwaitingApproval, asked)
		w.wantAsk("state-changed", asked)
		expect.Same(t, changesIn(asked.Approval.Previews[0].After).Rows, 5)
		w.dumps.want(t, "while it asks again", before)
	}
	w.db.SQL(`UPDATE orders SET cents = 1 WHERE id = 8`) // not one of its rows
	before := w.dumps.take()
	done := w.approve(client.StateCommitted, asked)
	expect.Same(t, w.db.SQL(`SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders`), "1 6 7 8")
	w.undo(client.StateCommitted, done)
	w.dumps.want(t, "after the undo", before)

	// Each run of an insert draws other ids, which is no reason to ask again.
	w.approve(client.StateCommitted, w.asks("ask-over", `INSERT INTO orders (status) SELECT 'made' FROM generate_series(1, 4)`))
	expect.Same(t, w.db.SQL(`SELECT count(*) FROM orders WHERE status = 'made'`), "4")
}

func TestRulesSeeTheRowsThatCascadesChange(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, orders+`CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders ON DELETE CASCADE); INSERT INTO lines VALUES (1, 1), (2, 1)`),
		config{tables: "orders, lines", more: `policy: {rules: [{name: keep-lines, ops: [db.sql], deny: "'lines' in changes.tables && changes.rows > 2"}]}`})
	before := w.dumps.take()
	expect.Same(t, w.try(sql(`DELETE FROM orders WHERE id = 2`), sql(`DELETE FROM orders WHERE id = 1`)).Refusal.Rule, "keep-lines")
	w.dumps.want(t, "after the refusal", before)
	w.roundTrip(sql(`DELETE FROM orders WHERE id > $1`, 1))
}

func TestPastTheRowLimitNothingIsChanged(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, `CREATE TABLE numbers (n int PRIMARY KEY)`), config{tables: "numbers"})
	receipt := w.try(sql(`INSERT INTO numbers VALUES (0)`), sql(`INSERT INTO numbers SELECT generate_series(1, 250001)`))
	expect.Same(t, receipt.State, client.StateCompensated)
	expect.Same(t, receipt.Cause.Code, "too_large")
	expect.Matches(t, receipt.Cause.Message, `250,?000`)
	expect.Same(t, w.db.SQL(`SELECT count(*) FROM numbers`), "0")
}
