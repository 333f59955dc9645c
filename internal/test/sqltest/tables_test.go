package sqltest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
)

// An oddTable is a schema that the generator lacks. In its SQL, @ is a prefix of its own, and the tables named @ and @2 are listed.
type oddTable struct {
	name, schema string
	exact        []string // statements that are undone exactly
	either       []string // those that may ask first instead, as irreversible
}

const everyType = `b bit(3), vb varbit, c char(5), q "char", m money, x xml, tv tsvector, tq tsquery, r real, tz timetz, ip inet, u uuid, bx box[], mr int4multirange,
	e mood[], ta text[], ja jsonb[], ba bytea[], o regclass, d word, ts timestamp(2), iv interval year to month, n numeric(3,-2)`

const everyValue = `'101', '', 'ab', 'é', 1.5, 'a<b/>', 'a:1A b', 'a & !b', 0.1, '24:00+15:59', '::1/64', gen_random_uuid(), '{(1,1),(0,0);(2,2),(0,0)}', '{[1,3),[5,)}',
	'{ok,"so, so"}', '{"NULL",NULL,"", "{"}', '{"null",NULL,"[1]"}', ARRAY['\x00'::bytea], 'pg_class', 'w', '-infinity', '14 months', 1234`

var oddTables = []oddTable{
	{name: "many types", schema: `CREATE TYPE mood AS ENUM ('ok', 'so, so'); CREATE DOMAIN word AS varchar(3) NOT NULL DEFAULT 'd';
		CREATE TABLE @ (` + everyType + `, id serial PRIMARY KEY); CREATE TABLE @2 (` + everyType + `);
		INSERT INTO @ VALUES (` + everyValue + `); INSERT INTO @2 VALUES (` + everyValue + `)`,
		exact: []string{`DELETE FROM @`, `DELETE FROM @2`, `UPDATE @ SET b = '000', c = 'z', e = NULL, ta = NULL, ja = NULL, x = NULL, bx = NULL`, `UPDATE @2 SET r = 2`, `INSERT INTO @2 TABLE @2`}},
	{name: "keys that are equal and differ", schema: `CREATE EXTENSION citext; CREATE TABLE @ (email citext PRIMARY KEY, n int); CREATE TABLE @2 (n numeric PRIMARY KEY);
		INSERT INTO @ VALUES ('Bob@example.com', 1); INSERT INTO @2 VALUES (1.0)`,
		exact: []string{`UPDATE @ SET email = lower(email)`, `UPDATE @2 SET n = 1.00`}},
	{name: "keys that move along", schema: `CREATE TABLE @ (id int PRIMARY KEY DEFERRABLE, name text UNIQUE); INSERT INTO @ VALUES (1, 'a'), (2, 'b'), (3, 'c')`,
		exact: []string{`UPDATE @ SET id = id + 1`, `UPDATE @ SET id = 4 - id`}},
	{name: "a unique value that moves along", schema: `CREATE TABLE @ (id int PRIMARY KEY, place int UNIQUE); INSERT INTO @ SELECT n, CASE WHEN n > 10 THEN 1000 - n ELSE n END FROM generate_series(1, 300) n`,
		exact: []string{`UPDATE @ SET place = place - 1 WHERE id < 5`, `UPDATE @ SET place = place + 1 WHERE id > 10`}},
	{name: "a foreign key to a unique column", schema: `CREATE TABLE @ (id int PRIMARY KEY, code text UNIQUE); CREATE TABLE @2 (id int PRIMARY KEY, code text REFERENCES @ (code) ON UPDATE CASCADE ON DELETE SET NULL);
		INSERT INTO @ VALUES (1, 'a'), (2, 'b'); INSERT INTO @2 VALUES (1, 'a'), (2, 'b')`,
		exact: []string{`UPDATE @ SET code = code || 'x'`, `DELETE FROM @`}, either: []string{`UPDATE @ SET id = id + 10`}},
	{name: "a foreign key to a table without a key", schema: `CREATE TABLE @ (code text UNIQUE, n int); CREATE TABLE @2 (code text REFERENCES @ (code) ON UPDATE CASCADE ON DELETE CASCADE);
		INSERT INTO @ VALUES ('a', 1); INSERT INTO @2 VALUES ('a'), ('a')`,
		exact: []string{`DELETE FROM @`, `UPDATE @ SET code = 'b'`}, either: []string{`UPDATE @ SET n = 2`}},
	{name: "SET DEFAULT, and a row that refers to itself", schema: `CREATE TABLE @ (id int PRIMARY KEY, boss int DEFAULT 1 REFERENCES @ ON DELETE SET DEFAULT ON UPDATE CASCADE);
		INSERT INTO @ VALUES (1, 1), (2, 2), (3, 2), (4, 3)`,
		exact: []string{`DELETE FROM @ WHERE id = 2`, `DELETE FROM @`, `UPDATE @ SET id = id + 10`}},
	{name: "partitions with their own column order, that are referred to", schema: `CREATE TABLE @ (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE @_low (gone int, name text, id int NOT NULL); ALTER TABLE @_low DROP gone; ALTER TABLE @ ATTACH PARTITION @_low FOR VALUES FROM (0) TO (10);
		CREATE TABLE @_rest PARTITION OF @ DEFAULT PARTITION BY HASH (id); CREATE TABLE @_all PARTITION OF @_rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE @2 (id int PRIMARY KEY, parent int REFERENCES @ ON UPDATE CASCADE ON DELETE CASCADE); INSERT INTO @ VALUES (1, 'a'), (20, 'b'); INSERT INTO @2 VALUES (1, 1), (2, 20)`,
		exact: []string{`UPDATE @ SET name = 'c'`, `DELETE FROM @`, `UPDATE @ SET id = 11 WHERE id = 1`}},
	{name: "partitions without a key", schema: `CREATE TABLE @ (side text, n int) PARTITION BY LIST (side); CREATE TABLE @_l PARTITION OF @ FOR VALUES IN ('l'); CREATE TABLE @_r PARTITION OF @ FOR VALUES IN ('r');
		INSERT INTO @ VALUES ('l', 1), ('l', 1), ('r', 1)`,
		exact: []string{`UPDATE @ SET side = 'r'`, `INSERT INTO @ VALUES ('r', 1)`, `DELETE FROM @ WHERE side = 'l'`}},
	{name: "inheritance", schema: `CREATE TABLE @ (id int PRIMARY KEY, n int); CREATE TABLE @2 (more text, PRIMARY KEY (id)) INHERITS (@); INSERT INTO @ VALUES (1, 1); INSERT INTO @2 VALUES (1, 1, 'x')`,
		exact: []string{`UPDATE @ SET n = 2`, `DELETE FROM @`, `DELETE FROM ONLY @`}},
	{name: "columns that came and went, or are named as the capture's own", schema: `CREATE TABLE @ (old int, id int PRIMARY KEY, gone text, tg_relid int, before text);
		INSERT INTO @ VALUES (0, 1, E'a\tb\r\n\\.\n"(,)', 2, E'\\N'), (0, 2, '', NULL, NULL); ALTER TABLE @ DROP old, ADD later text NOT NULL DEFAULT 'null';
		CREATE TABLE @2 (only_one text); INSERT INTO @2 VALUES (NULL), (''), (E'\\.'), (repeat(md5('x'), 9000))`,
		exact: []string{`DELETE FROM @`, `DELETE FROM @2`}},
	{name: "deletes that set off more of the same table", schema: `CREATE TABLE @ (id int PRIMARY KEY, parent int REFERENCES @ ON DELETE CASCADE);
		INSERT INTO @ SELECT n, nullif(n / 2, 0) FROM generate_series(1, 300) n; CREATE TABLE @2 (id int PRIMARY KEY, a int REFERENCES @ ON DELETE CASCADE, b int REFERENCES @ ON DELETE CASCADE);
		INSERT INTO @2 SELECT n, n, 301 - n FROM generate_series(1, 300) n;
		CREATE FUNCTION @_f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN DELETE FROM @ WHERE id = 4; BEGIN DELETE FROM @; RAISE 'no'; EXCEPTION WHEN raise_exception THEN END; END $$`,
		exact: []string{`DELETE FROM @ WHERE id = 1`, `WITH a AS (DELETE FROM @2 WHERE id < 9), b AS (DELETE FROM @ WHERE id = 6) DELETE FROM @ WHERE id = 2`, `SELECT @_f()`,
			`MERGE INTO @ USING (VALUES (3), (400)) v(n) ON id = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n)`}},
	{name: "a rule", schema: `CREATE TABLE @ (id int PRIMARY KEY, n int); CREATE TABLE @2 (n int); INSERT INTO @ VALUES (1, 1); CREATE RULE log AS ON UPDATE TO @ DO ALSO INSERT INTO @2 VALUES (NEW.n)`,
		exact: []string{`DELETE FROM @`}, either: []string{`UPDATE @ SET n = 2`}},
	{name: "a trigger that lets nothing go back", schema: `CREATE TABLE @ (id int PRIMARY KEY, stage int); INSERT INTO @ VALUES (1, 1);
		CREATE FUNCTION @_f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF TG_OP = 'DELETE' OR NEW.stage < OLD.stage THEN RAISE 'only forward'; END IF; RETURN NEW; END $$;
		CREATE TRIGGER forward BEFORE UPDATE OR DELETE ON @ FOR EACH ROW EXECUTE FUNCTION @_f()`,
		either: []string{`UPDATE @ SET stage = 2`, `INSERT INTO @ VALUES (2, 1)`}},
	{name: "a check that the old row no longer passes", schema: `CREATE TABLE @ (id int PRIMARY KEY, n int); INSERT INTO @ VALUES (1, -1); ALTER TABLE @ ADD CHECK (n > 0) NOT VALID;
		CREATE TABLE @2 (id int PRIMARY KEY, due timestamptz CHECK (due >= now())); INSERT INTO @2 VALUES (1, now())`,
		either: []string{`UPDATE @ SET n = 1`, `DELETE FROM @`, `DELETE FROM @2`}},
	{name: "a domain that the old row no longer fits", schema: `CREATE DOMAIN @_d AS int; CREATE TABLE @ (id int PRIMARY KEY, n @_d); INSERT INTO @ VALUES (1, -1); ALTER DOMAIN @_d ADD CHECK (VALUE > 0) NOT VALID`,
		either: []string{`DELETE FROM @`}},
	{name: "an identity that is not the key", schema: `CREATE TABLE @ (id int PRIMARY KEY, number int GENERATED ALWAYS AS IDENTITY); INSERT INTO @ VALUES (1), (2)`,
		exact: []string{`DELETE FROM @`, `UPDATE @ SET number = DEFAULT`}},
	{name: "an insert that fails and is caught", schema: `CREATE TABLE @ (id int PRIMARY KEY, n int); INSERT INTO @ VALUES (1, 1);
		CREATE FUNCTION @_f() RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO @ VALUES (1, 1); EXCEPTION WHEN unique_violation THEN UPDATE @ SET n = n + 1; END'`,
		exact: []string{`SELECT @_f()`}},
	{name: "a trigger that the same row sets off again", schema: `CREATE TABLE @ (id int PRIMARY KEY, parent int, n int); INSERT INTO @ VALUES (1, NULL, 0), (2, 1, 0), (3, 2, 0);
		CREATE FUNCTION @_f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE @ SET n = n + NEW.n - OLD.n WHERE id = NEW.parent; RETURN NULL; END';
		CREATE TRIGGER sums AFTER UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION @_f()`,
		exact: []string{`UPDATE @ SET n = n + 1`, `UPDATE @ SET n = 5 WHERE id = 3`}},
	{name: "a total that a trigger keeps in a table without triggers", schema: `CREATE TABLE @ (id int PRIMARY KEY, n int); CREATE TABLE @2 (id int PRIMARY KEY, total int);
		INSERT INTO @ VALUES (1, 0), (2, 0); INSERT INTO @2 VALUES (1, 0);
		CREATE FUNCTION @_f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE @2 SET total = total + NEW.n - OLD.n; RETURN NULL; END';
		CREATE TRIGGER sums AFTER UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION @_f()`,
		exact: []string{`UPDATE @ SET n = n + 1`}},
	{name: "large objects", schema: `CREATE TABLE @ (id int PRIMARY KEY, file oid); INSERT INTO @ VALUES (1, lo_from_bytea(0, 'x'));
		CREATE FUNCTION @_f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM lo_unlink(OLD.file); RETURN NULL; END';
		CREATE TRIGGER unlink AFTER DELETE ON @ FOR EACH ROW EXECUTE FUNCTION @_f()`,
		either: []string{`DELETE FROM @`}},
}

func TestOddTablesAreUndoneExactlyOrAskFirst(t *testing.T) {
	t.Parallel()
	tryOddTables(t, targettest.Postgres(t), oddTables)
}

func TestWhatOnlyTheNewestPostgresHas(t *testing.T) {
	t.Parallel()
	tryOddTables(t, targettest.Newest.Database(t), []oddTable{
		{name: "virtual columns", schema: `CREATE TABLE @ (id uuid PRIMARY KEY DEFAULT uuidv7(), twice int GENERATED ALWAYS AS (n * 2), n int); CREATE TABLE @2 (twice int GENERATED ALWAYS AS (n * 2), n int);
			INSERT INTO @ (n) VALUES (1), (2); INSERT INTO @2 (n) VALUES (2), (3), (3)`,
			exact: []string{`UPDATE @ SET n = 5 RETURNING old.twice AS was, new.twice`, `DELETE FROM @`, `UPDATE @2 SET n = 5`, `INSERT INTO @2 (n) VALUES (3)`,
				`WITH m AS (MERGE INTO @ t USING @2 s ON s.n = t.n WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED THEN INSERT (n) VALUES (s.n) RETURNING merge_action()) TABLE m`}},
		{name: "a key with a period", schema: `CREATE TABLE @ (room int4range, during int4range, guest text, PRIMARY KEY (room, during WITHOUT OVERLAPS));
			INSERT INTO @ VALUES ('[1,1]', '[1,5)', 'a'), ('[1,1]', '[5,9)', 'b')`,
			exact: []string{`UPDATE @ SET during = int4range(lower(during) - 1, upper(during) - 1)`, `DELETE FROM @`}},
	})
}

var prefix = regexp.MustCompile(`\B@`)

func tryOddTables(t *testing.T, db *targettest.Database, cases []oddTable) {
	own := func(i int, sql string) string { return prefix.ReplaceAllString(sql, fmt.Sprintf("t%d_", i)) }
	var tables []string
	for i, c := range cases {
		db.SQL(own(i, c.schema))
		if tables = append(tables, own(i, "@")); strings.Contains(c.schema, "@2") {
			tables = append(tables, own(i, "@2"))
		}
	}
	w := start(t, db, config{tables: strings.Join(tables, ", ")})
	for i, c := range cases {
		for _, statement := range c.exact {
			w.run(c.name+": "+statement, func(*testing.T) { w.roundTrip(sql(own(i, statement))) })
		}
		for _, statement := range c.either {
			w.run(c.name+": "+statement, func(*testing.T) { w.exactOrAsks(sql(own(i, statement))) })
		}
	}
}

// exactOrAsks wants a step to be undone exactly, or else to have changed nothing.
func (w *world) exactOrAsks(step client.Step) {
	w.T.Helper()
	objects := `SELECT count(*) FROM pg_largeobject_metadata`
	before, large := w.dumps.take(), w.db.SQL(objects)
	switch receipt := w.try(step); receipt.State {
	case client.StateAwaitingApproval:
		w.T.Log(receipt.Steps[0].CannotUndo)
		w.deny(receipt)
		w.wantAsk("irreversible", receipt)
	case client.StateCommitted:
		w.undo(client.StateCommitted, receipt)
	default:
		w.T.Fatalf("the intent is %s: %s", receipt.State, receipt.Happened)
	}
	if w.dumps.want(w.T, "at the end", before); w.db.SQL(objects) != large {
		w.T.Fatal("a large object is gone")
	}
}
