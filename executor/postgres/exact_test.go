package postgres_test

import (
	"cmp"
	"fmt"
	"testing"

	"example.com/amends/internal/target"
	"example.com/amends/internal/target/targettest"
)

func procedure(body string) string {
	return `CREATE PROCEDURE work() LANGUAGE plpgsql AS $$ BEGIN ` + body + `; END $$;`
}

const (
	seats      = `CREATE TABLE t (id int PRIMARY KEY, a int UNIQUE, b int); INSERT INTO t VALUES (1, 1, 0), (2, 2, 0);`
	swapSeats  = `UPDATE t SET a = 0 WHERE id = 1; UPDATE t SET a = 1 WHERE id = 2; UPDATE t SET a = 2 WHERE id = 1`
	childOfT   = `CREATE TABLE child (parent int REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);`
	childRows  = `INSERT INTO child SELECT id FROM t;`
	noChild    = `CREATE TABLE child ();`
	caught     = `BEGIN INSERT INTO t VALUES (1); EXCEPTION WHEN unique_violation THEN END; `
	extensions = `CREATE SCHEMA ext; GRANT USAGE ON SCHEMA ext TO PUBLIC; CREATE EXTENSION ltree SCHEMA ext; CREATE EXTENSION citext SCHEMA ext`
)

// unseen spells a write that the capture misses.
func unseen(sql string) string {
	return `PERFORM pg_stat_clear_snapshot(); ` + sql + `; PERFORM pg_stat_get_db_xact_commit(0)`
}

func triggerOn(table, when, body string) string {
	return fmt.Sprintf(`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; RETURN NEW; END $$;
		CREATE %s ON %s EXECUTE FUNCTION note();`, body, when, table)
}

func keyed(key, rows string) string {
	return fmt.Sprintf(`CREATE TABLE t (k %s PRIMARY KEY, n int); INSERT INTO t VALUES %s; CREATE TABLE child (k %[1]s REFERENCES t ON DELETE CASCADE);`, key, rows)
}

func TestAStepIsUndoneExactlyOrAsksFirst(t *testing.T) {
	const notCaptured, tied = "not captured, in t", "a foreign key ties it"
	const everyKind = `WITH d AS (DELETE FROM t WHERE n = 1), u AS (UPDATE t SET n = 9 WHERE n = 2) INSERT INTO t VALUES (%s, 3)`
	logged := seats + childOfT + triggerOn("t FOR EACH ROW", "TRIGGER note AFTER INSERT OR UPDATE", `INSERT INTO child VALUES (NEW.id)`)
	stamped := `CREATE TABLE child (id int PRIMARY KEY, n int, k int GENERATED ALWAYS AS IDENTITY, made timestamptz); INSERT INTO child (id, n, made) VALUES (1, 0, '2020-01-01');` +
		triggerOn("child FOR EACH ROW", "TRIGGER note BEFORE INSERT", `NEW.made = now()`)
	const bySlug = `CREATE TABLE t (id int PRIMARY KEY, slug text UNIQUE); CREATE TABLE child (slug text REFERENCES t (slug) ON UPDATE CASCADE ON DELETE CASCADE);
		INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES ('a'), ('b');`
	cases := []struct {
		name, schema, ignore, sql, asks string
		either                          bool // it may ask, for any reason
	}{
		{name: "a caught error among writes of one row", schema: seats + noChild + procedure(`UPDATE t SET b = 1; `+caught+`UPDATE t SET b = 2; INSERT INTO t VALUES (3); UPDATE t SET b = 3`)},
		{name: "a missed write after a captured one", schema: seats + noChild + procedure(`UPDATE t SET a = -a; `+unseen(`UPDATE t SET b = 1`)), asks: notCaptured},
		{name: "a missed write before a captured one", schema: seats + noChild + procedure(unseen(`UPDATE t SET b = 1`)+`; UPDATE t SET a = -a`), asks: notCaptured},
		{name: "a missed insert that is updated", schema: seats + noChild + procedure(unseen(`INSERT INTO t VALUES (3)`)+`; UPDATE t SET b = 1`), asks: notCaptured},
		{name: "a missed write that is deleted", schema: seats + noChild + procedure(unseen(`UPDATE t SET b = 1`)+`; DELETE FROM t`), asks: notCaptured},
		{name: "only a missed write", schema: seats + noChild + procedure(unseen(`UPDATE t SET b = 1`)), asks: notCaptured},

		{name: "a swap with children that stay", schema: seats + `CREATE TABLE child (parent int REFERENCES t);` + childRows + procedure(swapSeats)},
		{name: "a swap with children that would go", schema: seats + childOfT + childRows + procedure(swapSeats), asks: tied},
		{name: "a swap with ignored children", schema: seats + childOfT + childRows + procedure(swapSeats), ignore: "child.*", asks: tied},
		{name: "a swap under an expression", asks: tied, schema: `CREATE TABLE t (id int PRIMARY KEY, e text); CREATE UNIQUE INDEX ON t (lower(e)); INSERT INTO t VALUES (1, 'a'), (2, 'b');` +
			childOfT + childRows + procedure(`UPDATE t SET e = '' WHERE id = 1; UPDATE t SET e = 'A' WHERE id = 2; UPDATE t SET e = 'B' WHERE id = 1`)},
		{name: "a swap under an exclusion", asks: tied, schema: `CREATE TABLE t (id int PRIMARY KEY, r int4range, EXCLUDE USING gist (r WITH &&)); INSERT INTO t VALUES (1, '[1,3)'), (2, '[5,7)');` +
			childOfT + childRows + procedure(`UPDATE t SET r = '[8,9)' WHERE id = 1; UPDATE t SET r = '[1,2)' WHERE id = 2; UPDATE t SET r = '[5,6)' WHERE id = 1`)},
		{name: "a new identity", asks: tied, sql: `UPDATE t SET k = DEFAULT`,
			schema: `CREATE TABLE t (id int PRIMARY KEY, k int GENERATED ALWAYS AS IDENTITY); INSERT INTO t VALUES (1);` + childOfT + childRows},
		{name: "a swap beside a table that stamps inserts", schema: seats + stamped + procedure(swapSeats+`; UPDATE child SET n = 1`)},
		{name: "a new identity in a table that stamps inserts", schema: seats + stamped, sql: `UPDATE child SET k = DEFAULT`},
		{name: "a swap beside an update of its parent", schema: seats + `CREATE TABLE child (id int PRIMARY KEY, n int); INSERT INTO child VALUES (0, 0);
			ALTER TABLE t ADD FOREIGN KEY (b) REFERENCES child ON DELETE CASCADE;` + procedure(swapSeats+`; UPDATE child SET n = 1`)},
		{name: "a swap under a generated column", schema: `CREATE TABLE t (id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2);` +
			noChild + procedure(swapSeats)},

		{name: "a trigger that sets the key", sql: `DELETE FROM t`, schema: seats + noChild + triggerOn("t FOR EACH ROW", "TRIGGER note BEFORE INSERT", `NEW.id = NEW.id + 10`)},
		{name: "a counter in a table without a key", sql: `UPDATE t SET a = 1`, schema: `CREATE TABLE t (a int, version int); INSERT INTO t VALUES (0, 1);` + noChild +
			triggerOn("t FOR EACH ROW", "TRIGGER note BEFORE UPDATE", `NEW.version = OLD.version + 1`)},
		{name: "triggers that defer again", sql: `INSERT INTO t VALUES (3)`, schema: seats + noChild + triggerOn("t INITIALLY DEFERRED FOR EACH ROW", "CONSTRAINT TRIGGER note AFTER INSERT",
			`SET CONSTRAINTS ALL DEFERRED; INSERT INTO t SELECT NEW.id + 1 WHERE NEW.id < 9`)},
		{name: "a cascade that sets off a statement trigger", sql: `INSERT INTO t VALUES (3)`, asks: "also writes other rows",
			schema: seats + childOfT + triggerOn("child", "TRIGGER note AFTER DELETE", `UPDATE t SET b = b + 1`)},
		{name: "a trigger that deletes an ignored parent", sql: `DELETE FROM t`, ignore: "child.*", asks: "23503", schema: seats +
			`CREATE TABLE child (id int PRIMARY KEY); INSERT INTO child VALUES (0); ALTER TABLE t ADD FOREIGN KEY (b) REFERENCES child;` + triggerOn("t", "TRIGGER note AFTER DELETE", `DELETE FROM child`)},
		{name: "a slug that passes to a new row", schema: bySlug + procedure(`UPDATE t SET slug = 'old' WHERE id = 1; INSERT INTO t VALUES (3, 'a')`), either: true},
		{name: "a slug that passes from a deleted row", schema: bySlug + procedure(`DELETE FROM t WHERE id = 1; UPDATE t SET slug = 'a'`), either: true},
		{name: "a key in another case", schema: keyed("ext.citext", `('A', 1)`) + `INSERT INTO child VALUES ('A')`, sql: `UPDATE t SET k = 'a'`, asks: tied},
		{name: "a generated foreign key", either: true, schema: seats + `CREATE TABLE child (n int, parent int GENERATED ALWAYS AS (n + 1) STORED REFERENCES t); INSERT INTO child VALUES (0);` +
			procedure(`INSERT INTO t VALUES (3); UPDATE child SET n = 2`)},
		{name: "a foreign key in another collation", sql: `INSERT INTO t VALUES ('a')`,
			schema: `CREATE TABLE t (k text COLLATE "C" PRIMARY KEY); CREATE TABLE child (k text COLLATE "POSIX" REFERENCES t);`},
		{name: "a table's name that a trigger logs", sql: `INSERT INTO t VALUES (3)`, either: true, schema: seats + `CREATE TABLE child (id serial PRIMARY KEY, of regclass);` +
			triggerOn("t", "TRIGGER note AFTER INSERT", `INSERT INTO public.child (of) VALUES (TG_RELID)`) + `ALTER FUNCTION note SET search_path = ''`},
		{name: "a published table without a key", schema: seats + `CREATE TABLE child (n int); ALTER PUBLICATION changes ADD TABLE child`, sql: `INSERT INTO child VALUES (1)`, asks: "55000"},

		{name: "an insert that a log refers to", schema: logged, sql: `INSERT INTO t VALUES (3)`},
		{name: "an insert that an ignored log refers to", schema: logged, ignore: "child.*", sql: `INSERT INTO t VALUES (3)`, asks: tied},
		{name: "a new key that an ignored log refers to", schema: logged, ignore: "child.*", sql: `UPDATE t SET id = 3 WHERE id = 1`, asks: tied},
		{name: "an insert that older rows refer to", sql: `INSERT INTO t VALUES (3)`, asks: tied,
			schema: seats + `CREATE TABLE child (parent int); INSERT INTO child VALUES (3); ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES t NOT VALID;`},

		{name: "JSON keys that read alike", schema: keyed("jsonb", `('1', 1), ('"1"', 1), ('true', 2), ('"true"', 1)`), sql: fmt.Sprintf(everyKind, `'5'`)},
		{name: "a JSON key that becomes its text", schema: keyed("jsonb", `('1', 1)`), sql: `UPDATE t SET k = '"1"'`},
		{name: "a number that is spelt anew", schema: keyed("numeric", `(1.0, 1)`), sql: `UPDATE t SET k = 1.00`},
		{name: "an ltree off the search path", schema: keyed("ext.ltree", `('a.b', 1), ('a.c', 2)`), sql: fmt.Sprintf(everyKind, `'a.d'`)},
		{name: "a citext off the search path", schema: keyed("ext.citext", `('a', 1), ('B', 2)`), sql: fmt.Sprintf(everyKind, `'c'`)},
		{name: "an enum", schema: `CREATE TYPE e AS ENUM ('a', 'b', 'c');` + keyed("e", `('a', 1), ('b', 2)`), sql: fmt.Sprintf(everyKind, `'c'`)},
		{name: "a domain over an enum", sql: fmt.Sprintf(everyKind, `'c'`),
			schema: `CREATE TYPE e AS ENUM ('a', 'b', 'c'); CREATE DOMAIN d AS e; CREATE TABLE t (k d PRIMARY KEY, n int); INSERT INTO t VALUES ('a', 1), ('b', 2);` + noChild},
	}
	for name, server := range map[string]*targettest.Server{"installed": targettest.Installed, "newest": targettest.Newest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := server.Database(t)
			db.Admin(extensions + `; CREATE PUBLICATION changes; ALTER PUBLICATION changes OWNER TO shop`)
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					db := db.Another(t)
					db.SQL(`DROP TABLE IF EXISTS t, child; DROP TYPE IF EXISTS d, e; DROP ROUTINE IF EXISTS work, note;` + c.schema)
					tables := "t, child + ignore: [" + c.ignore + "]"
					install(t, db.URL(), tables)
					s, sql := shop{open(t, db.URL(), tables), db}, cmp.Or(c.sql, "CALL work()")
					if why := at(s.Prepared(s.Request("db.sql", "%s", sqlArgs(sql))).Before, "/cannot_undo"); c.asks != "" || c.either && why != "" {
						contains(t, "why it asks", why, c.asks)
						return
					}
					before := s.dumpAll(tables)
					e := s.run(sql)
					equal(t, "why it is irreversible", at(e.Before, "/cannot_undo"), "")
					s.Undo(e)
					equal(t, "after the undo", s.dumpAll(tables), before)
				})
			}
		})
	}
}

func TestNeitherForceNorIgnoreLosesTheChildrenOfSwappedRows(t *testing.T) {
	for _, tables := range []string{"t, child", "t, child + ignore: [child.*]"} {
		s := captured(t, tables, seats+childOfT+procedure(swapSeats))
		e := s.run(`CALL work()`)
		s.SQL(childRows)
		before := s.dumpAll(tables)
		for _, force := range []bool{false, true} {
			_, o := s.TryUndo(e, force)
			s.Want(target.Failed, o, "conflict")
			contains(t, "the conflict", o.Conflicts[0].Note, "may change rows of child")
			equal(t, "after the undo", s.dumpAll(tables), before)
		}
	}
}

func TestAnUndoKeepsLaterRowsOfAnIgnoredTableThatItCannotSee(t *testing.T) {
	s := captured(t, "t + ignore: [child.*]", seats)
	s.Admin(childOfT)
	e := s.run(`INSERT INTO t VALUES (3)`)
	s.Admin(`INSERT INTO child VALUES (3)`)
	_, o := s.TryUndo(e, false)
	s.Want(target.Failed, o, "conflict")
	equal(t, "the hidden rows", s.Superuser().SQL(`TABLE child`), "3")
}

func TestEqualRowsThatAMigrationHasToldApartAreAConflict(t *testing.T) {
	s := captured(t, "t", `CREATE TABLE t (a int); INSERT INTO t VALUES (2), (1)`)
	e := s.run(`UPDATE t SET a = 2 WHERE a = 1`)
	s.SQL(`ALTER TABLE t ADD n serial`)
	s.blocked(e, "db/t")
	_, o := s.TryUndo(e, true)
	s.Want(target.Failed, o, "conflict")
	equal(t, "the rows", s.dump("t"), "(2,1)\n(2,2)")
}

func TestLaterWorkThatATriggerBearsOnIsAConflict(t *testing.T) {
	for name, c := range map[string]struct{ schema, sql, later string }{
		"a time that is set now and then": {
			`CREATE TABLE t (id int PRIMARY KEY, live bool, published timestamptz);` +
				triggerOn("t FOR EACH ROW", "TRIGGER note BEFORE UPDATE", `IF NEW.live THEN NEW.published = now(); END IF`),
			`INSERT INTO t VALUES (1, false)`, `UPDATE t SET published = '2027-03-01'`,
		},
		"a derived column": {
			`CREATE TABLE t (id int PRIMARY KEY, active bool, stock int, available bool); INSERT INTO t VALUES (1, true, 0, false);` +
				triggerOn("t FOR EACH ROW", "TRIGGER note BEFORE UPDATE", `NEW.available = NEW.active AND NEW.stock > 0`),
			`UPDATE t SET active = false`, `UPDATE t SET stock = 5`,
		},
		"a constraint trigger": {
			seats + triggerOn("t FOR EACH ROW", "CONSTRAINT TRIGGER note AFTER INSERT", `IF (SELECT count(*) FROM t) > 2 THEN RAISE check_violation; END IF`),
			`DELETE FROM t WHERE id = 1`, `INSERT INTO t VALUES (3)`,
		},
	} {
		s := captured(t, "t", c.schema)
		e := s.run(c.sql)
		s.SQL(c.later)
		before := s.dump("t")
		_, o := s.TryUndo(e, false)
		s.Want(target.Failed, o, "conflict")
		equal(t, "after the undo over "+name, s.dump("t"), before)
	}
}

func TestAStepDoesNotHoldItsRowsWhileItWaitsToTryItsUndo(t *testing.T) {
	s := captured(t, "t", `CREATE TABLE t (id int PRIMARY KEY, email text, plan text, updated timestamptz); CREATE UNIQUE INDEX ON t (lower(email));
		INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'); CREATE TABLE child (parent int REFERENCES t);`+triggerOn("t FOR EACH ROW", "TRIGGER note BEFORE UPDATE", `NEW.updated = now()`))
	emails := s.Prepared(s.Request("db.sql", "%s", sqlArgs(`UPDATE t SET email = email || 'x' WHERE id < 3`)))
	other := s.Another(t)
	other.SQL(`BEGIN; UPDATE t SET plan = 'theirs' WHERE id = 3`)
	s.run(`UPDATE t SET plan = 'ours' WHERE id < 3`) // which needs no trial
	_, o := s.Try(emails)
	s.Want(target.Later, o, "lock timeout")
	other.SQL(`UPDATE t SET plan = 'theirs' WHERE id = 1; COMMIT`)
	equal(t, "the rows", s.SQL(`SELECT string_agg(email || ' ' || plan, ', ' ORDER BY id) FROM t`), "a theirs, b ours, c theirs")
}

func TestARowOpFindsAKeyWhoseTypeIsOffTheSearchPath(t *testing.T) {
	db := targettest.Postgres(t)
	db.Admin(extensions)
	db.SQL(keyed("ext.ltree", `('a.b', 1)`))
	s := shop{open(t, db.URL(), "t"), db}
	e := s.Do("db.delete", `{"table":"t","key":{"k":"a.b"}}`)
	equal(t, "after the step", s.dump("t"), "")
	s.Undo(e)
	equal(t, "after the undo", s.dump("t"), "(a.b,1)")
}
