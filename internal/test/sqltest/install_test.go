package sqltest

import (
	"regexp"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/expect"
)

// schemaOf returns what pg_dump prints of the schema, less the random key that it guards its script with.
func schemaOf(db *targettest.Database) string {
	return string(regexp.MustCompile(`(?m)^\\(un)?restrict .*$`).ReplaceAll(expect.Must(db.Command("pg_dump", "--schema-only").Output()), nil))
}

func TestUninstallLeavesNoTrace(t *testing.T) {
	t.Parallel()
	db := pagila(t, targettest.Installed)
	db.SQL(`ALTER TABLE actor ENABLE ALWAYS TRIGGER last_updated; ALTER TABLE film_actor DISABLE TRIGGER last_updated; ALTER TABLE wishlist ENABLE REPLICA TRIGGER next_version`)
	w := configured(t, db, config{tables: pagilaTables})
	schema, rows := schemaOf(db), w.dumps.take()

	shown, _, _ := w.Run("postgres", "install", "db")
	contains(t, shown, "TRIGGER")
	expect.Same(t, schemaOf(db), schema)

	w.install()
	installed := schemaOf(db)
	w.install()
	expect.Same(t, schemaOf(db), installed)
	w.Serve()
	w.agent = w.Agent()
	w.roundTrip(sql(`UPDATE actor SET actor_id = 999 WHERE actor_id = 1`), sql(`DELETE FROM wishlist WHERE id = 1`), sql(`DELETE FROM payment WHERE customer_id = 1`))
	db.SQL(`UPDATE seat SET number = number`) // another client's write is not recorded
	expect.Same(t, db.SQL(`SELECT count(*) FROM amends_changes`), "0")

	w.Stop()
	w.MustRun("postgres", "uninstall", "db", "--yes")
	expect.Same(t, schemaOf(db), schema)
	w.dumps.want(t, "after the uninstall", rows)

	w.Serve()
	contains(t, w.agent.Do(client.StateAborted, sql(`DELETE FROM seat`)).Cause.Message, "amends postgres install db")
	w.dumps.want(t, "after a statement without the capture", rows)
}

func TestATableThatGetsAChildAsksUntilTheNextInstall(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, `CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, more text);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2, 'x')`), config{tables: "parent, child"})
	w.db.SQL(`ALTER TABLE child INHERIT parent`)
	for _, statement := range []string{`DELETE FROM parent`, `DELETE FROM parent WHERE id = 2`} {
		asked := w.asks("irreversible", statement)
		contains(t, asked.Steps[0].CannotUndo, "child", "amends postgres install")
		w.deny(asked)
	}
	w.install()
	w.roundTrip(sql(`DELETE FROM parent`))
}
