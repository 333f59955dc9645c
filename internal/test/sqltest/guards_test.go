package sqltest

import (
	"crypto/rand"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
)

// Only orders and lines are listed. The functions are the owner's, and the agent merely calls them.
const guarded = orders + `
	CREATE TABLE lines (id int PRIMARY KEY);
	CREATE TABLE salaries (id int PRIMARY KEY, amount text, order_id int REFERENCES orders ON DELETE CASCADE);
	INSERT INTO salaries VALUES (1, 'not-listed', 8);
	ANALYZE salaries;
	CREATE VIEW pay AS TABLE salaries;
	CREATE FUNCTION read_salary() RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT amount FROM salaries); END';
	CREATE FUNCTION inlined_salary() RETURNS SETOF text LANGUAGE sql STABLE AS 'SELECT amount FROM salaries';
	CREATE FUNCTION guarded_salary() RETURNS text LANGUAGE plpgsql AS $$
	DECLARE found text;
	BEGIN
		SELECT amount INTO found FROM salaries;
		RAISE division_by_zero;
	EXCEPTION WHEN division_by_zero THEN RETURN found;
	END $$;
	CREATE FUNCTION run(statements text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE statements; END';
	CREATE PROCEDURE commit_midway() LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders WHERE id = 1; COMMIT; END';`

// A guardedWorld reaches its database by one pooled connection, which session shares.
type guardedWorld struct {
	*world
	role    string // one that the owner may become
	session func() string
}

func withGuards(t *testing.T) guardedWorld {
	t.Parallel()
	db, role := database(t, guarded), "r"+strings.ToLower(rand.Text())
	db.Admin(`CREATE ROLE ` + role + `; GRANT ALL ON ALL TABLES IN SCHEMA public TO ` + role + `; GRANT ` + role + ` TO shop`)
	url := db.Pooled(1)
	next := db.Through(url)
	return guardedWorld{start(t, db, config{tables: "orders, lines", url: url}), role, func() string {
		return next.SQL(`SELECT current_user, (SELECT md5(string_agg(name || '=' || setting, ' ' ORDER BY name)) FROM pg_settings WHERE name <> 'application_name'),
			coalesce(current_setting('app.tenant', true), ''), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
			(SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()), (SELECT count(*) FROM pg_prepared_statements WHERE from_sql),
			(SELECT count(*) FROM pg_listening_channels()), (SELECT count(*) FROM pg_cursors WHERE is_holdable), (SELECT last_value FROM orders_id_seq)`)
	}}
}

// refuses wants each statement to fail, with no trace in the rows, the schema, the session or the reply.
func (w guardedWorld) refuses(statements ...string) {
	w.roundTrip(sql(`DELETE FROM orders WHERE id = 1`))
	rows, schema, session := w.dumps.take(), schemaOf(w.db), w.session()
	for _, statement := range statements {
		w.run(statement, func(t *testing.T) {
			receipt := w.try(sql(statement))
			if receipt.State != client.StateRefused && receipt.State != client.StateAborted {
				t.Errorf("the intent is %s: %s", receipt.State, receipt.Happened)
			}
			if receipt.State == client.StateAwaitingApproval {
				w.deny(receipt)
			}
			lacks(t, "the receipt", text(receipt), "not-listed")
			w.dumps.want(t, "after the statement", rows)
			expect.Same(t, w.session(), session)
		})
	}
	expect.Same(w.T, schemaOf(w.db), schema)
	w.roundTrip(sql(`DELETE FROM orders WHERE id = 1`))
}

func TestAStatementCannotEndItsTransaction(t *testing.T) {
	withGuards(t).refuses(`COMMIT`, `END`, `ROLLBACK`, `ABORT`, `COMMIT AND CHAIN`, `BEGIN`, `SAVEPOINT s`, `PREPARE TRANSACTION 'p'`, `; COMMIT`,
		`DELETE FROM orders WHERE id = 1; COMMIT`, `SELECT 'a\'; DELETE FROM orders; COMMIT; --'`, `/* /* */ SELECT */ COMMIT`,
		`DO 'BEGIN DELETE FROM orders; COMMIT; END'`, `CALL commit_midway()`, `SELECT pg_terminate_backend(pg_backend_pid())`, `COPY orders FROM STDIN`, ``, `-- nothing`)
}

func TestAStatementCannotChangeRole(t *testing.T) {
	w := withGuards(t)
	w.refuses(`SET ROLE `+w.role, `SET SESSION AUTHORIZATION `+w.role, `SELECT set_config('role', '`+w.role+`', true)`, `SELECT run('SET ROLE `+w.role+`')`,
		`SELECT run('SET LOCAL ROLE `+w.role+`; DELETE FROM orders WHERE id = 1')`, `ALTER ROLE shop SET work_mem = '1MB'`, `ALTER USER shop PASSWORD NULL`, `GRANT ALL ON orders TO PUBLIC`)
}

func TestAStatementCannotReachATableThatIsNotListed(t *testing.T) {
	w := withGuards(t)
	w.refuses(`TABLE salaries`, `SELECT * FROM public.U&"s\0061laries"`, `SELECT * FROM pay`, `SELECT (SELECT amount FROM salaries) FROM orders`,
		`SELECT amount::int FROM salaries`, `UPDATE orders SET status = amount FROM salaries`, `DELETE FROM salaries`, `UPDATE pay SET amount = ''`,
		`WITH gone AS (DELETE FROM salaries RETURNING amount) SELECT * FROM gone`, `EXPLAIN ANALYZE DELETE FROM salaries`, `EXPLAIN SELECT * FROM salaries`,
		`SELECT read_salary()`, `SELECT read_salary()::int`, `SELECT * FROM inlined_salary()`, `SELECT guarded_salary()`, `SELECT run('DELETE FROM salaries')`,
		`SELECT query_to_xml('TABLE salaries', true, true, '')`, `SELECT table_to_xml('salaries', true, true, '')`, `SELECT * FROM ts_stat('SELECT amount::tsvector FROM salaries')`,
		`SELECT * FROM pg_stats`, `SELECT query FROM pg_stat_activity`, `SELECT query FROM pg_stat_get_activity(NULL)`, `CREATE TABLE copied AS TABLE salaries`,
		`TABLE amends_steps`, `DELETE FROM amends_steps`, `SELECT run('DELETE FROM amends_steps')`)

	asked := w.asks("irreversible", `DELETE FROM orders WHERE id = 8`) // which cascades to it
	contains(t, asked.Steps[0].CannotUndo, "salaries")
	lacks(t, "the question", text(asked), "not-listed")
}

func TestAStatementLeavesNothingInItsSession(t *testing.T) {
	w := withGuards(t)
	w.refuses(`SET work_mem = '1MB'`, `RESET ALL`, `DISCARD ALL`, `LISTEN news`, `PREPARE p AS SELECT 1`, `DECLARE c CURSOR WITH HOLD FOR SELECT 1`, `CREATE TEMP TABLE orders (id int)`,
		`SELECT set_config('app.tenant', 'b', false)`, `SELECT pg_catalog . "set_config" /* */ ('app.tenant', 'b', false)`, `SELECT U&"set\005fconfig"('app.tenant', 'b', false)`,
		`SELECT U&"set!005fconfig" UESCAPE '!' ('app.tenant', 'b', false)`, `SELECT E'\'', SET_CONFIG('app.tenant', 'b', false) --'`, `SELECT $a$ $$ $a$, set_config('app.tenant', 'b', false) --$$`,
		`UPDATE pg_settings SET setting = '1024' WHERE name = 'work_mem'`, `SELECT pg_advisory_lock(1)`, `SELECT (1::bigint).pg_advisory_lock`, `SELECT setval('orders_id_seq', 1)`)

	// What a function of the owner's leaves is cleared, whether its step commits or fails.
	session := w.session()
	for _, statements := range []string{
		`SET work_mem = 1024`, `SET app.tenant = b`, `SET search_path = pg_catalog`, `SET default_transaction_read_only = on`, `SELECT pg_advisory_lock(1)`,
		`CREATE TEMP TABLE orders (id int)`, `PREPARE p AS SELECT 1`, `LISTEN news`, `DECLARE c CURSOR WITH HOLD FOR SELECT 1`,
	} {
		w.run(statements, func(t *testing.T) {
			for _, then := range []string{"", "; SELECT 1 / 0"} {
				if receipt := w.try(sql(`SELECT run($1)`, statements+then)); receipt.State == client.StateAwaitingApproval {
					w.deny(receipt)
				}
				expect.Same(t, w.session(), session)
			}
		})
	}
	w.roundTrip(sql(`DELETE FROM orders WHERE id = 1`))
}

func TestAStatementCannotSwitchTheCaptureOff(t *testing.T) {
	w := withGuards(t)
	w.refuses(`SET LOCAL amends.capture = ''`, `DELETE FROM orders WHERE id = 1 AND set_config('amends.capture', '', true) = ''`, `SET session_replication_role = replica`,
		`ALTER TABLE orders DISABLE TRIGGER amends_capture`, `DROP FUNCTION amends_capture CASCADE`, `TRUNCATE amends_changes`, `DELETE FROM amends_changes`,
		`INSERT INTO amends_changes (relation, before) VALUES ('orders'::regclass, '(99,forged,0)')`,
		`SELECT run('DELETE FROM orders WHERE id = 1; DELETE FROM amends_changes')`,
		`SELECT run($$INSERT INTO amends_changes (relation, before) VALUES ('orders'::regclass, '(99,forged,0)')$$)`)
	w.deny(w.asks("schema-change", `ALTER TABLE orders DISABLE TRIGGER USER`))

	w.db.Admin(`CREATE FUNCTION as_replica() RETURNS void LANGUAGE sql SECURITY DEFINER SET session_replication_role = replica AS 'DELETE FROM orders WHERE id = 2'`)
	w.db.SQL(`CREATE FUNCTION attempt(statements text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE statements; EXCEPTION WHEN division_by_zero THEN END'`)
	const seen, rolledBack = `DELETE FROM orders WHERE id = 1; `, `SELECT attempt('DELETE FROM orders WHERE id = 3; SELECT 1 / 0'); `
	for _, unseen := range []string{
		`RESET ALL; DELETE FROM orders WHERE id = 2`,
		`SET LOCAL amends.capture = ''; DELETE FROM orders WHERE id = 2; SET LOCAL amends.capture = 'on'`,
		`SET LOCAL amends.capture = ''; UPDATE orders SET cents = 1 WHERE id = 2; SET LOCAL amends.capture = 'on'`,
		`SELECT pg_stat_clear_snapshot(); UPDATE orders SET cents = 1 WHERE id = 2; SELECT pg_stat_get_db_xact_commit(0)`,
		`SET LOCAL stats_fetch_consistency = cache; DELETE FROM orders WHERE id = 2`,
		`SELECT as_replica()`,
	} {
		for _, statements := range []string{seen + unseen, seen + rolledBack + unseen} {
			w.run(statements, func(*testing.T) { w.exactOrAsks(sql(`SELECT run($1)`, statements)) })
		}
	}
}
