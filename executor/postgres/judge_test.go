package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/rig"
)

func sqlStep(sql string) client.Step { return rig.Step("db.sql", "%s", sqlArgs(sql)) }

// served is a database with the capture, and the real server in front of it.
func served(t *testing.T, tables, schema, more string) (shop, *rig.Rig) {
	db := targettest.Postgres(t)
	db.SQL(schema)
	install(t, db.URL(), tables)
	return shop{Database: db}, serve(t, db.URL(), tables, more)
}

func asks(waiting *client.Receipt) (rules []string) {
	for _, ask := range waiting.Approval.Asks {
		rules = append(rules, ask.Rule)
	}
	return rules
}

func TestTheRealRunIsJudgedBeforeItCommits(t *testing.T) {
	t.Parallel()
	s, r := served(t, libraryTables+" + ask_over: 10", library,
		`policy: {rules: [{name: loans, ops: [db.*], deny: "'loans' in changes.deleted"}, {name: all, ops: [db.sql], waive: "true"}]}`)
	agent, before := r.Agent(), s.dumpAll(libraryTables)
	equal(t, "the rule", agent.Do(client.StateRefused, sqlStep(`DELETE FROM loans`)).Refusal.Rule, "loans")
	equal(t, "the rule for a row op", agent.Do(client.StateRefused, rig.Step("db.delete", `{"table":"loans","key":{"month":1,"id":1}}`)).Refusal.Rule, "loans")
	truncates := agent.Do(client.StateAwaitingApproval, sqlStep(`TRUNCATE marks`))
	equal(t, "what a waiver does not lift", asks(truncates), []string{"schema-change"})

	waiting := agent.Do(client.StateAwaitingApproval, sqlStep(`UPDATE books SET pages = 0 WHERE pages > 100`))
	equal(t, "the asks", asks(waiting), []string{"ask-over"})
	equal(t, "the rows so far", s.dumpAll(libraryTables), before)
	s.SQL(`UPDATE books SET pages = 301 - pages WHERE pages IN (1, 300)`) // as many rows, and others
	before = s.dumpAll(libraryTables)
	waiting = approve(r, client.StateAwaitingApproval, waiting)
	contains(t, "the second question", strings.Join(asks(waiting), " "), "state-changed")
	done := approve(r, client.StateCommitted, waiting)
	equal(t, "the count", at(done.Steps[0].Result, "/changes/tables"), `{"books":200}`)
	equal(t, "restored", r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID}).Steps[0].Restored, true)
	equal(t, "after the undo", s.dumpAll(libraryTables), before)

	approve(r, client.StateCommitted, truncates)
	equal(t, "after the TRUNCATE", s.SQL(`SELECT count(*) FROM marks`), "0")
}

func TestLargeStepsConflictOnlyWhereTheirRowsDo(t *testing.T) {
	t.Parallel()
	s, r := served(t, libraryTables, library, "")
	agent := r.Agent()
	first := agent.Do(client.StateCommitted, sqlStep(`UPDATE books SET pages = 0 WHERE id <= 150`))
	second := agent.Do(client.StateCommitted, sqlStep(`UPDATE books SET pages = -1 WHERE id > 150`))
	third := agent.Do(client.StateCommitted, sqlStep(`UPDATE books SET pages = -2 WHERE id = 300`))
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: first.ID})
	c := r.Undo(client.StateRefused, client.UndoRequest{Intent: second.ID}).Conflicts[0]
	equal(t, "the conflict", c.Resource+c.Field+" "+c.By, "db/books/300/pages "+third.ID)
	equal(t, "the rows", s.SQL(`SELECT count(*) FROM books WHERE pages = id`), "150")
}

func TestAnObstacleIsFoundBehindAnyNumberOfNewerSteps(t *testing.T) {
	t.Parallel()
	s, r := served(t, "codes", `CREATE TABLE codes (id int PRIMARY KEY, code text UNIQUE); INSERT INTO codes SELECT n, n FROM generate_series(0, 70) n`, "")
	var steps []client.Step
	for id := range 70 { // each takes the code that the one before gave up
		steps = append(steps, sqlStep(fmt.Sprintf(`UPDATE codes SET code = '%d' WHERE id = %d`, id-1, id)))
	}
	steps = append([]client.Step{sqlStep(`UPDATE codes SET code = NULL WHERE id = 70`)}, steps...)
	done := r.Agent().Do(client.StateCommitted, steps...)
	s.SQL(`INSERT INTO codes VALUES (99, '70')`)
	before := s.dump("codes")
	contains(t, "the conflict", r.Undo(client.StateRefused, client.UndoRequest{Intent: done.ID}).Conflicts[0].Note, "codes_code_key")
	equal(t, "the rows", s.dump("codes"), before)
	s.SQL(`DELETE FROM codes WHERE id = 99`)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
	equal(t, "the rows as they began", s.SQL(`SELECT count(*) FROM codes WHERE code = id::text`), "71")
}

func TestDeclaredStatementsAnswerForTheirTriggersAndCascades(t *testing.T) {
	t.Parallel()
	s, r := served(t, "items, stock, lines", items+stock+`CREATE TABLE lines (item bigint REFERENCES items ON DELETE CASCADE); INSERT INTO lines VALUES (1);`+
		trigger("AFTER UPDATE", `UPDATE stock SET qty = qty - CASE WHEN NEW.qty = OLD.qty THEN 3 ELSE NEW.qty - OLD.qty END`), `capabilities:
  db.more: {class: compensable, call: {sql: "UPDATE items SET qty = qty + 1"}, inverse: [{op: db.less}]}
  db.less: {class: compensable, call: {sql: "UPDATE items SET qty = qty - 1"}, inverse: [{op: db.more}]}
  db.dearer: {class: compensable, call: {sql: "UPDATE items SET price = price + 1"}, inverse: [{op: db.cheaper}]}
  db.cheaper: {class: compensable, call: {sql: "UPDATE items SET price = price - 1"}, inverse: [{op: db.dearer}]}
  db.drop: {class: compensable, call: {sql: "DELETE FROM items"}, inverse: [{op: db.insert, args: {table: items, row: {name: tea}}}]}
  db.clear: {class: reversible, call: {sql: "DELETE FROM items"}}`)
	agent, before := r.Agent(), s.dumpAll("items, stock, lines")
	for op, table := range map[string]string{"db.dearer": "stock", "db.drop": "lines"} {
		contains(t, op, agent.Do(client.StateAwaitingApproval, rig.Step(op, `{}`)).Steps[0].CannotUndo, "in "+table+", and its inverse does not")
	}
	// The declared step is newer, so the plan has to take it back before it can judge the other.
	done := agent.Do(client.StateCommitted, sqlStep(`UPDATE items SET qty = 5`), rig.Step("db.more", `{}`), rig.Step("db.clear", `{}`))
	equal(t, "the rows", s.SQL(`SELECT (SELECT count(*) FROM lines), qty FROM stock`), "0|5")
	equal(t, "restored", r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID}).Steps[0].Restored, true)
	equal(t, "after the undo", s.dumpAll("items, stock, lines"), before)
	equal(t, "the class once approved", approve(r, client.StateCommitted, agent.Do(client.StateAwaitingApproval, rig.Step("db.dearer", `{}`))).Steps[0].Class, "irreversible")
}

func TestSecretColumnsAreSealedByTable(t *testing.T) {
	t.Parallel()
	const tables = "people, pets, audit + secret: [people.name]"
	s, r := served(t, tables, `CREATE TABLE people (id int PRIMARY KEY, name text, age int); INSERT INTO people SELECT n, 'hush-' || n * 1000 FROM generate_series(1, 120) n;
		CREATE TABLE pets (id int PRIMARY KEY, name text); CREATE TABLE audit (id serial PRIMARY KEY, was jsonb);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit (was) VALUES (to_jsonb(OLD)); RETURN NULL; END $$;
		CREATE TRIGGER audit AFTER UPDATE ON people FOR EACH ROW EXECUTE FUNCTION audit()`, "")
	agent, before := r.Agent(), s.dumpAll(tables)
	done := agent.Do(client.StateCommitted,
		sqlStep(`UPDATE people SET age = 1 RETURNING *`), sqlStep(`INSERT INTO people VALUES (200, 'hush-it''s')`),
		rig.Step("db.sql", `{"sql":"UPDATE people SET name = $1 WHERE id = 1","params":["hush-param"]}`),
		rig.Step("db.update", `{"table":"people","key":{"id":2},"set":{"name":"hush-row"}}`), rig.Step("db.insert", `{"table":"pets","row":{"id":1,"name":"rex-the-dog"}}`))
	s.SQL(`UPDATE people SET name = 'hush-outside' WHERE id = 200`)
	r.Undo(client.StateRefused, client.UndoRequest{Intent: done.ID})
	s.SQL(`UPDATE people SET name = 'hush-it''s' WHERE id = 200; DELETE FROM audit WHERE was->>'id' = '200'`)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
	equal(t, "after the undo", s.dumpAll(tables), before)
	export := r.MustRun("export")
	contains(t, "the export", export, "rex-the-dog")
	if i := strings.Index(export, "hush-"); i >= 0 {
		t.Fatalf("a secret shows: %s", export[max(0, i-300):i+50])
	}
}

func TestAnOpenIntentCorrectsAStatementAndHoldsWhatIsIrreversible(t *testing.T) {
	t.Parallel()
	s, r := served(t, "items", items+stock+trigger("AFTER DELETE", takeStock), "")
	open := r.Agent().Open(client.BeginRequest{})
	open.Add(client.StepFailed, sqlStep(`UPDATE items SET nothing = 1`))
	open.Add(client.StepFailed, sqlStep(`SELECT 1 / 0`))
	open.Add(client.StepHeld, sqlStep(`DELETE FROM items`))
	open.Add(client.StepApplied, sqlStep(`TABLE items`))
	open.Add(client.StepHeld, sqlStep(`UPDATE items SET qty = 3`))
	equal(t, "the rows so far", s.SQL(`SELECT qty FROM items`), "1")
	approve(r, client.StateCommitted, open.Commit(client.StateAwaitingApproval))
	equal(t, "the rows", s.SQL(`SELECT (SELECT count(*) FROM items), qty FROM stock`), "0|7")
}

func TestAShortSecretNumberMustBeAParam(t *testing.T) {
	t.Parallel()
	s, r := served(t, "doors + secret: [doors.pin]", `CREATE TABLE doors (id int PRIMARY KEY, pin int); INSERT INTO doors VALUES (1, 0); SELECT`, "")
	agent := r.Agent()
	for _, sql := range []string{
		`UPDATE doors SET pin = 42 WHERE id = 1`, `INSERT INTO doors (id, pin) VALUES (2, -7)`, `INSERT INTO doors VALUES (2, -7)`,
		`UPDATE doors SET pin = (SELECT 43)`, `INSERT INTO doors (id, pin) SELECT 2, 44`, `SELECT id FROM doors WHERE pin IN (45)`, `SELECT id FROM doors WHERE pin::int = 46`,
	} {
		if why := agent.Do(client.StateAborted, sqlStep(sql)).Steps[0].Error; !strings.Contains(why.Message, "pass it as a param") {
			t.Errorf("%s: %+v", sql, why)
		}
	}
	agent.Do(client.StateCommitted, rig.Step("db.sql", `{"sql":"UPDATE doors SET pin = $1::numeric(4, 0) WHERE id = 1","params":[42]}`))
	equal(t, "the rows", s.SQL(`SELECT id, pin FROM doors`), "1|42")
	agent.Do(client.StateCommitted, sqlStep(`INSERT INTO doors VALUES (3000, 731)`))
	agent.Do(client.StateCommitted, sqlStep(`SELECT count(1) FROM doors WHERE pin BETWEEN 732 AND 733 AND id >= 5 LIMIT 10`))
	agent.Do(client.StateCommitted, sqlStep(`SELECT id + 1, pin FROM doors WHERE id IN (1, 2)`),
		sqlStep(`SELECT CAST(id AS numeric(10, 2)) AS n, id FROM doors WHERE pin IN (731) ORDER BY 1, 2`))
	export := r.MustRun("export")
	contains(t, "the export", export, "= 5 LIMIT 10")
	for _, secret := range []string{", 731)", "pin = 42", "(2, -7)", "SELECT 43", "2, 44", "IN (45)", "= 46", "BETWEEN 732", "AND 733"} {
		equal(t, "the export has "+secret, strings.Contains(export, secret), false)
	}
}
