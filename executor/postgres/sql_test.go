package postgres_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/targettest"
)

func sqlArgs(sql string) string {
	args, _ := json.Marshal(map[string]string{"sql": sql})
	return string(args)
}

func (s shop) run(sql string) target.Effect {
	s.T.Helper()
	return s.Do("db.sql", "%s", sqlArgs(sql))
}

func (s shop) dumpAll(tables string) (all string) {
	list, _, _ := strings.Cut(tables, " + ")
	for _, table := range strings.Split(list, ", ") {
		all += table + ":\n" + s.dump(table) + "\n"
	}
	return all
}

const (
	libraryTables = "shelves, books, log, loans, marks, seats, spans"
	library       = `
	CREATE TABLE shelves (id int PRIMARY KEY, name text, books int NOT NULL DEFAULT 0, updated timestamptz NOT NULL DEFAULT now());
	CREATE TABLE books (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, shelf int REFERENCES shelves ON UPDATE CASCADE ON DELETE CASCADE,
		sequel int REFERENCES books ON DELETE SET NULL, pages int, leaves int GENERATED ALWAYS AS (pages / 2) STORED);
	CREATE TABLE log (id serial PRIMARY KEY, what text);
	CREATE TABLE loans (month int, id int, who text, PRIMARY KEY (month, id)) PARTITION BY LIST (month);
	CREATE TABLE loans1 PARTITION OF loans FOR VALUES IN (1); CREATE TABLE loans2 (who text, id int NOT NULL, month int NOT NULL);
	ALTER TABLE loans ATTACH PARTITION loans2 FOR VALUES IN (2);
	CREATE TABLE marks (n numeric, detail json, note text);
	CREATE TABLE seats (id int PRIMARY KEY, place int NOT NULL UNIQUE);
	CREATE TABLE spans (length interval PRIMARY KEY); INSERT INTO spans VALUES ('1 day');
	CREATE PROCEDURE upsert() LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seats VALUES (1, -1); EXCEPTION WHEN unique_violation THEN UPDATE seats SET place = -1 WHERE id = 1; END $$;
	CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.updated = clock_timestamp(); RETURN NEW; END $$;
	CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON shelves FOR EACH ROW EXECUTE FUNCTION stamp();
	CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		UPDATE shelves SET books = books - 1 WHERE id = OLD.shelf; UPDATE shelves SET books = books + 1 WHERE id = NEW.shelf;
		INSERT INTO log (what) VALUES (TG_OP); RETURN NULL; END $$;
	CREATE CONSTRAINT TRIGGER tally AFTER INSERT OR DELETE ON books INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tally();
	CREATE FUNCTION swap() RETURNS void LANGUAGE sql AS 'UPDATE seats SET place = 0 WHERE id = 1; UPDATE seats SET place = 1 WHERE id = 2; UPDATE seats SET place = 2 WHERE id = 1';
	CREATE PROCEDURE reconsider() LANGUAGE plpgsql AS $$ BEGIN DELETE FROM seats; RAISE 'no'; EXCEPTION WHEN OTHERS THEN UPDATE loans SET who = 'x'; END $$;
	INSERT INTO shelves (id, name) VALUES (1, 'a'), (2, 'b');
	INSERT INTO books (shelf, sequel, pages) SELECT n % 2 + 1, nullif(n - 1, 0), n FROM generate_series(1, 300) n;
	INSERT INTO loans VALUES (1, 1, 'ann'), (2, 2, E'"b\\o,b"');
	INSERT INTO marks VALUES (1.0, '{"a": 1}', ''), (1.0, '{"a": 1}', ''), (1.00, '{"a": 1}', ''), (NULL, 'null', NULL);
	INSERT INTO seats SELECT n, n FROM generate_series(1, 300) n;`
)

func TestStatementsAreUndoneAndRedoneExactly(t *testing.T) {
	for name, server := range map[string]*targettest.Server{"installed": targettest.Installed, "newest": targettest.Newest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := server.Database(t)
			db.SQL(library)
			install(t, db.URL(), libraryTables)
			s := shop{open(t, db.URL(), libraryTables), db}
			for _, c := range []struct {
				sql  string
				rows int
			}{
				{`UPDATE shelves SET name = 'c'`, 2},
				{`UPDATE shelves SET name = name WHERE id = 1`, 1},
				{`UPDATE shelves SET id = id + 10`, 304},
				{`UPDATE shelves SET id = id - 1`, 303},
				{`INSERT INTO books (shelf, pages) VALUES (1, 9), (1, 9)`, 5},
				{`DELETE FROM shelves WHERE id = 1`, 450},
				{`UPDATE books SET pages = pages + 2`, 300},
				{`UPDATE books SET id = DEFAULT WHERE id = 300`, 2},
				{`UPDATE loans SET month = 3 - month`, 4},
				{`UPDATE loans2 SET who = NULL`, 1},
				{`INSERT INTO loans VALUES (1, 1, 'eve'), (2, 3, '') ON CONFLICT (month, id) DO UPDATE SET who = excluded.who`, 2},
				{`MERGE INTO loans l USING (VALUES (1), (2), (3)) v(id) ON l.id = v.id WHEN MATCHED AND l.id = 1 THEN DELETE
					WHEN MATCHED THEN UPDATE SET who = 'm' WHEN NOT MATCHED THEN INSERT VALUES (1, v.id)`, 3},
				{`WITH gone AS (DELETE FROM loans RETURNING who) INSERT INTO marks (note) TABLE gone`, 4},
				{`UPDATE marks SET note = 'x' WHERE ctid = '(0,1)'`, 1},
				{`INSERT INTO marks TABLE marks`, 4},
				{`DELETE FROM marks WHERE n IS NOT NULL`, 3},
				{`SELECT swap()`, 2},
				{`UPDATE seats SET place = place - 1 WHERE id IN (SELECT id FROM seats ORDER BY place)`, 300},
				{`CALL reconsider()`, 2},
				{`CALL upsert()`, 1},
				{`UPDATE spans SET length = '24 hours'`, 2},
			} {
				s.SQL(`CLUSTER seats USING seats_pkey; CREATE INDEX IF NOT EXISTS n ON marks (n); CLUSTER marks USING n`)
				before := s.dumpAll(libraryTables)
				e := s.run(c.sql)
				changes, _ := rowset.In(e.Result)
				equal(t, c.sql+": the rows, and why it is irreversible", fmt.Sprint(changes.Rows, at(e.Before, "/cannot_undo")), fmt.Sprint(c.rows, ""))
				after := s.dumpAll(libraryTables)
				undo := s.Undo(e)
				equal(t, "after the undo of "+c.sql, s.dumpAll(libraryTables), before)
				redo := s.Undo(undo)
				equal(t, "after the redo of "+c.sql, s.dumpAll(libraryTables), after)
				s.Undo(redo)
				equal(t, "after the second undo of "+c.sql, s.dumpAll(libraryTables), before)
			}
			equal(t, "what is left", s.SQL(`SELECT (SELECT count(*) FROM amends_changes), count(*) FROM pg_trigger WHERE tgenabled <> 'O'`), "0|0")
		})
	}
}

func TestAnUndoOfAStatementKeepsLaterWork(t *testing.T) {
	s := captured(t, libraryTables, library)
	e := s.run(`UPDATE books SET pages = 0`)
	s.SQL(`UPDATE books SET pages = 7 WHERE id = 5; UPDATE books SET sequel = NULL WHERE id = 6`)
	s.blocked(e, "db/books/5 /pages")
	s.SQL(`UPDATE books SET pages = 0 WHERE id = 5`)
	s.Undo(e)
	equal(t, "the row", s.SQL(`SELECT sequel, pages FROM books WHERE id = 6`), "|6")

	e = s.run(`UPDATE shelves SET name = 'z'`)
	stamp := s.SQL(`UPDATE shelves SET books = 0 WHERE id = 1 RETURNING updated`)
	s.Undo(e)
	equal(t, "a row whose timestamp has moved on", s.SQL(`SELECT name, updated FROM shelves WHERE id = 1`), "a|"+stamp)

	e = s.run(`INSERT INTO shelves (id) VALUES (3)`)
	s.SQL(`UPDATE books SET shelf = 3 WHERE id = 9`)
	s.blocked(e, "db/books/9")

	e = s.run(`INSERT INTO marks (note) VALUES ('new')`)
	s.SQL(`UPDATE marks SET n = 1 WHERE note = 'new'`)
	s.blocked(e, "db/marks")
}

func TestAnIgnoredLogSeesTheUndo(t *testing.T) {
	s := captured(t, "items + ignore: [audit.*, version]", items+`ALTER TABLE items ADD version int DEFAULT 1; CREATE TABLE audit (qty int);`+
		trigger("BEFORE UPDATE", `NEW.version = OLD.version + 1`)+trigger("AFTER UPDATE", `INSERT INTO audit VALUES (NEW.qty)`))
	s.Undo(s.run(`UPDATE items SET qty = 5`))
	equal(t, "the row and the log", s.SQL(`SELECT qty, version, (SELECT string_agg(qty::text, ' ') FROM audit) FROM items`), "1|3|5 1")
}

func TestIgnoreLeavesOnlyTheTableThatItNames(t *testing.T) {
	const tables = "people, orders, log, past.log"
	s := captured(t, tables+" + ignore: [audit.orders.*, log.*]", `CREATE SCHEMA audit; CREATE SCHEMA past;
		CREATE TABLE people (id int PRIMARY KEY); CREATE TABLE orders (id int PRIMARY KEY REFERENCES people ON DELETE CASCADE); CREATE TABLE audit.orders (id int);
		CREATE TABLE past.log (id int REFERENCES people ON DELETE CASCADE);
		CREATE TABLE log (month int) PARTITION BY LIST (month); CREATE TABLE log1 PARTITION OF log DEFAULT; CREATE VIEW recent AS TABLE log;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit.orders VALUES (OLD.id); RETURN NULL; END';
		CREATE TRIGGER note AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION note();
		INSERT INTO people VALUES (1); INSERT INTO orders VALUES (1); INSERT INTO past.log VALUES (1); INSERT INTO log VALUES (1)`)
	before := s.dumpAll(tables)
	for _, sql := range []string{`DELETE FROM people`, `DELETE FROM orders`, `DELETE FROM log`, `DELETE FROM log1`, `DELETE FROM recent`} {
		e := s.run(sql)
		equal(t, "why "+sql+" is irreversible", at(e.Before, "/cannot_undo"), "")
		s.Undo(e)
		equal(t, "after the undo of "+sql, s.dumpAll(tables), before)
	}
	equal(t, "the audit log", s.SQL(`SELECT count(*) FROM audit.orders`), "2")
}

func TestRowOpsUseTheCapture(t *testing.T) {
	s := captured(t, libraryTables, library)
	before := s.dumpAll(libraryTables)
	for _, c := range [][2]string{
		{"db.delete", `{"table":"shelves","key":{"id":1}}`},
		{"db.insert", `{"table":"books","row":{"shelf":1}}`},
		{"db.update", `{"table":"shelves","key":{"id":1},"set":{"name":"z"}}`},
	} {
		s.Undo(s.Do(c[0], "%s", c[1]))
		equal(t, "after the undo of "+c[0], s.dumpAll(libraryTables), before)
	}
}

func TestMigrationsBetweenAStepAndItsUndo(t *testing.T) {
	const schema = `CREATE TABLE things (id int PRIMARY KEY, name varchar(9), price numeric(5, 2), note text);
		INSERT INTO things VALUES (1, 'one', 1.25, 'n'), (2, 'two', 2.50, NULL)`
	const all = `WITH d AS (DELETE FROM things WHERE id = 2), u AS (UPDATE things SET price = 9 WHERE id = 1) INSERT INTO things VALUES (3, 'three', 3)`
	for _, c := range []struct{ migration, table, rows, conflicts string }{
		{`ADD more int NOT NULL DEFAULT 4`, "things", "(1,one,1.25,n,4) (2,two,2.50,,4)", ""},
		{`ALTER id TYPE bigint, ALTER name TYPE text, ALTER price TYPE numeric(8, 3)`, "things", "(1,one,1.250,n) (2,two,2.500,)", ""},
		{`DROP note`, "things", "(1,one,1.25) (2,two,2.50)", ""},
		{`RENAME price TO cost`, "things", "(1,one,1.25,n) (2,two,2.50,)", ""},
		{`RENAME TO goods`, "goods", "(1,one,1.25,n) (2,two,2.50,)", ""},
		{`RENAME TO goods; CREATE VIEW things AS TABLE goods`, "goods", "(1,one,1.25,n) (2,two,2.50,)", ""},
		{`ALTER price TYPE numeric(5, 1)`, "", "", "db/things/1 /price"},
		{`DROP name, ADD name text`, "", "", "db/things/2 /name"},
		{`ADD more int; UPDATE things SET more = 1`, "", "", "db/things/3 /more"},
		{`RENAME TO goods; DROP TABLE goods`, "", "", "db/things"},
		{`RENAME TO goods; CREATE TABLE things (LIKE goods INCLUDING ALL); INSERT INTO things TABLE goods`, "", "", "db/things"},
	} {
		s := captured(t, "things", schema)
		e := s.run(all)
		if s.SQL(`ALTER TABLE things ` + c.migration); c.conflicts != "" {
			s.blocked(e, c.conflicts)
			continue
		}
		s.Undo(e)
		equal(t, "the rows after "+c.migration, strings.ReplaceAll(s.dump(c.table), "\n", " "), c.rows)
	}
}

func TestAStatementStaysWithinItsTables(t *testing.T) {
	const schema = items + `CREATE TABLE vault (id int PRIMARY KEY, code text); INSERT INTO vault VALUES (1, 'hush');
		CREATE VIEW peek AS TABLE vault; CREATE VIEW cheap AS SELECT name FROM items;
		CREATE FUNCTION run(sql text) RETURNS text LANGUAGE plpgsql AS $$ DECLARE r text; BEGIN EXECUTE sql INTO r; RETURN r; END $$;
		CREATE FUNCTION quietly() RETURNS text LANGUAGE plpgsql STABLE AS $$ DECLARE r text;
			BEGIN SELECT code INTO r FROM vault; RAISE 'undo'; EXCEPTION WHEN OTHERS THEN RETURN r; END $$;`
	s := newShop(t, "items", schema)
	s.refuses("amends postgres install db", "db.sql", "%s", sqlArgs(`SELECT 1`))
	install(t, s.URL(), "items")
	s.Driver = open(t, s.URL()+"&pool_max_conns=1", "items")
	s.run(`UPDATE items SET qty = 2`)
	before := s.dump("items") + s.dump("vault")
	for sql, want := range map[string]string{
		`COMMIT`:                                                         "must start with",
		`/* /* */ */ DO $$ BEGIN END $$`:                                 "must start with",
		`SELECT 1; COMMIT`:                                               "multiple commands",
		`ALTER ROLE shop SET work_mem = '1MB'`:                           "not an agent's",
		`CREATE TEMP TABLE t (n int)`:                                    "temporary",
		`DROP TRIGGER amends_capture ON items`:                           "Amends' own",
		`DROP TABLE vault`:                                               "names vault",
		`TRUNCATE items, vault`:                                          "names vault",
		`DROP SCHEMA public CASCADE`:                                     "it reaches",
		`SELECT "set_config" /**/ ('a.b','',true)`:                       "set_config",
		`SELECT U&"set\005fconfig"('a.b','',true)`:                       "write a name as it is",
		`SELECT (1::int8).pg_advisory_lock`:                              "pg_advisory_lock",
		`SELECT E'\'', setval('items_id_seq', 9) --'`:                    "setval",
		`SELECT table_to_xml('vault', true, true, '')`:                   "table_to_xml",
		`SELECT nextval('items_id_seq')`:                                 "read-only",
		`EXPLAIN ANALYZE DELETE FROM items`:                              "read-only",
		`TABLE vault`:                                                    "names vault",
		`TABLE peek`:                                                     "reaches vault",
		`TABLE pg_stats`:                                                 "names pg_catalog.pg_stats",
		`DELETE FROM amends_changes`:                                     "Amends' own",
		`SELECT quietly()`:                                               "reaches vault",
		`SELECT run('SELECT code FROM vault')`:                           "reaches vault",
		`SELECT run('SELECT code FROM vault')::int`:                      "failed after it had reached vault",
		`SELECT run('DELETE FROM vault RETURNING 1')`:                    "reaches vault",
		`SELECT run('SELECT count(*) FROM amends_steps')`:                "Amends' own",
		`SELECT run('UPDATE amends_steps SET holder = key RETURNING 1')`: "Amends' own",
	} {
		_, o := s.Try(s.Request("db.sql", "%s", sqlArgs(sql)))
		if o.Verdict != target.Failed || !strings.Contains(o.Error.Message, want) || strings.Contains(o.Error.Message, "hush") {
			t.Errorf("%s gives %+v and %s, want %q", sql, o.Error, o.Result, want)
		}
	}
	s.refuses("read-only", "db.query", "%s", sqlArgs(`DELETE FROM items`))
	equal(t, "the rows", s.dump("items")+s.dump("vault"), before)
	equal(t, "a view of a listed table", string(s.run(`TABLE cheap`).Result), `{"count":1,"rows":[{"name":"tea"}]}`)

	s.run(`SELECT run('SELECT set_config(''work_mem'', ''77MB'', false) || pg_advisory_lock(1)')`)
	equal(t, "what a function has left", string(s.run(`SELECT run('SHOW work_mem') AS m`).Result[:32]), `{"count":1,"rows":[{"m":"4MB"}],`)
	equal(t, "the locks", s.SQL(`SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1`), "0")

	for sql, want := range map[string]string{
		`SELECT run('SELECT set_config(''amends.capture'', '''', true)') a, run('DELETE FROM items RETURNING 1') b,
			run('SELECT set_config(''amends.capture'', ''on'', true)') c`: "not captured, in items",
		`TRUNCATE items`:                "changes the schema",
		`SELECT * INTO copy FROM items`: "changes the schema",
	} {
		contains(t, sql, at(s.Prepared(s.Request("db.sql", "%s", sqlArgs(sql))).Before, "/cannot_undo"), want)
	}
	equal(t, "the rows", s.dump("items")+s.dump("vault"), before)
}

func TestAStatementReturnsNoSecretColumn(t *testing.T) {
	s := captured(t, "items + secret: [items.name]", items)
	equal(t, "the rows", at(s.run(`SELECT id, name AS n, i::text AS whole FROM items i`).Result, "/rows"), `[{"id":1,"n":"[secret]","whole":"[secret]"}]`)
	equal(t, "a count", at(s.run(`SELECT count(*) FROM items`).Result, "/rows"), `[{"count":1}]`)
	s.refuses("left out", "db.sql", "%s", sqlArgs(`SELECT name::int FROM items`))
}

func TestASecretNumberIsHiddenUnderAnotherName(t *testing.T) {
	s := captured(t, "staff + secret: [staff.salary]", `CREATE TABLE staff (id int PRIMARY KEY, salary numeric); INSERT INTO staff VALUES (1, 5);
		CREATE VIEW pay AS SELECT id, salary AS amount FROM staff`)
	for _, sql := range []string{`TABLE pay`, `SELECT id, max(amount) AS amount FROM pay GROUP BY id`, `SELECT * FROM (TABLE staff UNION TABLE staff) s(id, amount)`} {
		equal(t, sql, at(s.run(sql).Result, "/rows"), `[{"id":1,"amount":"[secret]"}]`)
	}
	equal(t, "another number", at(s.run(`SELECT sum(id * 1.0) FROM staff`).Result, "/rows"), `[{"sum":1.0}]`)
}

func TestAStatementPastTheRowLimitChangesNothing(t *testing.T) {
	s := captured(t, "many", `CREATE TABLE many (n int)`)
	s.refuses("250,000 rows", "db.sql", "%s", sqlArgs(`INSERT INTO many SELECT generate_series(0, 250000)`))
	equal(t, "the rows", s.SQL(`SELECT count(*) FROM many`), "0")
	s.SQL(`INSERT INTO many SELECT generate_series(0, 250000)`)
	s.refuses("250,000 rows", "db.sql", "%s", sqlArgs(`DELETE FROM many`))
	equal(t, "the rows", s.SQL(`SELECT count(*) FROM many`), "250001")
}

func TestManyDeletedRowsComeBack(t *testing.T) {
	for name, server := range map[string]*targettest.Server{"installed": targettest.Installed, "newest": targettest.Newest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := server.Database(t)
			db.SQL(`CREATE TABLE notes (id int PRIMARY KEY, image text, bytes text); CREATE TABLE kept AS SELECT generate_series(1, 50) n;
				INSERT INTO notes SELECT n * 2, (ARRAY[')', '")(', '\', '\")', '', NULL, '""', '(1,a)'])[n % 8 + 1], repeat(')', n % 90) FROM generate_series(-10, 3000) n;
				UPDATE notes SET bytes = repeat('"x)', 50000) WHERE id = 500;
				CREATE FUNCTION waver() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM kept; RAISE 'no'; EXCEPTION WHEN raise_exception THEN RETURN NULL; END $$;
				CREATE TRIGGER waver AFTER DELETE ON notes EXECUTE FUNCTION waver()`)
			install(t, db.URL(), "notes, kept")
			s := shop{open(t, db.URL(), "notes, kept"), db}
			before := s.dumpAll("notes, kept")
			e := s.run(`DELETE FROM notes`)
			equal(t, "the counts, and why it is irreversible", at(e.Result, "/changes/deleted")+at(e.Before, "/cannot_undo"), `{"notes":3011}`)
			for _, id := range []string{"-20", "700", "6000"} {
				s.SQL(`INSERT INTO notes VALUES (` + id + `)`)
				s.blocked(e, "db/notes/"+id)
				s.SQL(`DELETE FROM notes`)
			}
			s.Undo(e)
			equal(t, "after the undo", s.dumpAll("notes, kept"), before)

			e = s.run(`DELETE FROM notes WHERE id % 4 = 0`)
			s.Undo(e)
			equal(t, "after an undo among other rows", s.dumpAll("notes, kept"), before)
		})
	}
}

func TestAnotherClientThatReadsTheStatisticsIsNotCaptured(t *testing.T) {
	s := captured(t, "items", items)
	s.SQL(`BEGIN; SET LOCAL stats_fetch_consistency = snapshot; TABLE pg_stat_user_tables; UPDATE items SET name = 'mate'; DELETE FROM items; COMMIT`)
	equal(t, "the entries", s.SQL(`SELECT count(*) FROM amends_changes`), "0")
}

func TestATriggerThatReadsTheStatisticsLeavesTheCaptureOn(t *testing.T) {
	s := captured(t, "items", items+`; CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM FROM pg_stat_user_tables; PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN RETURN NEW; END';
		CREATE TRIGGER look BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION look()`)
	equal(t, "the rows", at(s.run(`UPDATE items SET name = 'mate'`).Changes[0].After, "/name"), `"mate"`)
}
