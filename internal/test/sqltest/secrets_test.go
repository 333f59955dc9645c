package sqltest

import (
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
)

// Every secret value has this in it, and no other value does.
const mark = "QZXSECRET"

const people = `
	CREATE TABLE teams (id int PRIMARY KEY);
	CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams ON DELETE CASCADE, name text NOT NULL, card text UNIQUE, note text);
	CREATE TABLE archive (id int PRIMARY KEY, data text UNIQUE);
	CREATE VIEW cards AS SELECT id, card AS number FROM people;
	INSERT INTO teams VALUES (1), (2);
	INSERT INTO people SELECT n, CASE WHEN n <= 2 THEN 1 ELSE 2 END, 'plain-name', '` + mark + `-' || n FROM generate_series(1, 150) n;`

func TestASecretColumnIsInNoReplyAndNotInTheDataFolder(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, people), config{tables: "teams, people, cards, archive", target: "secret: [people.card]\n    ask_over: 149"})
	hidden := func(what, text string) {
		w.T.Helper()
		lacks(w.T, what, text, mark)
		lacks(w.T, what, text, strings.ToLower(mark))
		lacks(w.T, what, text, hex.EncodeToString([]byte(mark)))
	}

	for _, statement := range []string{
		`SELECT * FROM people LIMIT 2`, `SELECT card AS other FROM people LIMIT 2`, `SELECT lower(card) || '' FROM people LIMIT 2`,
		`SELECT p FROM people p LIMIT 2`, `SELECT to_jsonb(p) FROM people p LIMIT 2`, `SELECT array_agg(card) FROM people`, `SELECT card::bytea FROM people LIMIT 2`,
		`SELECT number FROM cards LIMIT 2`, `SELECT name FROM people WHERE id = 1 UNION ALL SELECT card FROM people WHERE id = 1`,
		`WITH c AS MATERIALIZED (SELECT card AS name FROM people) SELECT name FROM c LIMIT 2`,
		`UPDATE people SET card = "` + mark + `-quotes"`, `UPDATE people SET card = 'it'` + mark + `' WHERE id = 1`,
		`SELECT card::int FROM people`, `UPDATE people SET name = NULL WHERE id = 1`, `UPDATE people SET card = (SELECT card FROM people WHERE id = 2) WHERE id = 1`,
	} {
		w.run(statement, func(*testing.T) { hidden("the receipt", text(w.try(sql(statement)))) })
	}
	for _, step := range []client.Step{
		sql(`UPDATE people SET name = 'other' WHERE id = 1 RETURNING *`), sql(`DELETE FROM teams WHERE id = 1`), sql(`DELETE FROM people WHERE id > 10 RETURNING card`),
		sql(`UPDATE people SET card = $1 WHERE id = 1`, mark+"-parameter"), sql(`INSERT INTO people VALUES (200, (SELECT min(id) FROM teams), 'new', '` + mark + `-literal')`),
		sql(`UPDATE people SET note = card WHERE id = 1`), sql(`UPDATE people SET note = (SELECT card FROM people WHERE id = 2) WHERE id = 1`),
		sql(`INSERT INTO archive SELECT id, card FROM people WHERE id = 1 RETURNING *`), sql(`INSERT INTO archive SELECT id, p FROM people p WHERE id > 10`),
		sql(`INSERT INTO archive SELECT * FROM cards WHERE id < 3`),
		{Op: "db.update", Args: []byte(`{"table":"people","key":{"id":1},"set":{"card":"` + mark + `-row"}}`)},
		{Op: "db.delete", Args: []byte(`{"table":"people","key":{"id":1}}`)},
	} {
		w.run(string(step.Args), func(t *testing.T) {
			before := w.dumps.take()
			hidden("the dry run", text(expect.Must(w.agent.Submit(t.Context(), client.Intent{DryRun: true, Steps: []client.Step{step}}))))
			done := w.agent.Do(client.StateCommitted, step)
			undone := w.undo(client.StateCommitted, done)
			hidden("the receipts", text(done)+text(undone)+w.shown(done.ID)+w.shown(undone.ID))
			w.dumps.want(t, "after the undo", before)
		})
	}

	// All the values of such a statement are hidden, and nobody is asked to approve what they cannot read.
	for _, step := range []client.Step{sql(`UPDATE people SET card = id || '` + mark + `'`), sql(`UPDATE people SET card = id || $1`, mark+"-new")} {
		expect.Same(t, w.agent.Do(client.StateRefused, step).Refusal.Rule, "hidden-argument")
	}
	asked := w.asks("ask-over", `UPDATE people SET card = card || card`)
	hidden("the question", text(asked)+w.shown(asked.ID))
	done := w.approve(client.StateCommitted, asked)
	w.db.SQL(`UPDATE people SET card = card || '-outside' WHERE id = 7`)
	hidden("the conflict", text(w.refusesUndo(done, "db/people/7", "/card")))
	copied := w.do(`INSERT INTO archive SELECT id, card FROM people WHERE id = 1`)
	w.db.SQL(`UPDATE archive SET data = data || '-outside'`)
	hidden("the conflict of a copy", text(w.refusesUndo(copied, "db/archive/1", "/data")))
	copied = w.do(`UPDATE archive SET data = (SELECT card FROM people WHERE id = 2)`)
	w.db.SQL(`INSERT INTO archive SELECT 2, card || '-outside' FROM people WHERE id = 1`)
	hidden("the refusal of a copy", text(w.refusesUndo(copied, "archive_data_key")))

	// Where the text shows which values go to the column, the approver sees the others.
	contains(t, text(w.approve(client.StateCommitted, w.asks("ask-over", `INSERT INTO people (id, name) SELECT generate_series(1001, 1150), 'guest'`))), "guest")
	asked = w.agent.Do(client.StateAwaitingApproval, sql(`UPDATE people SET card = md5(random()::text) || $1, name = $2 WHERE name = 'guest'`, mark+"-tail", "visitor"))
	hidden("the question with a param", text(asked)+w.shown(asked.ID))
	contains(t, text(asked), "guest", "visitor")
	w.deny(asked)

	deleted := w.do(`DELETE FROM people WHERE id BETWEEN 10 AND 130`)
	w.db.SQL(`ALTER TABLE people RENAME card TO pan`)
	undone := w.undo(client.StateCommitted, deleted)
	hidden("the undo after a rename", text(undone)+w.shown(undone.ID)+text(w.undo(client.StateCommitted, undone)))
	hidden("the history", w.MustRun("history", "db/people/1"))

	export := w.MustRun("export")
	contains(t, export, "plain-name")
	hidden("the export", export)
	w.Stop()
	plain := false
	w.Check(filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		hidden(path, string(content))
		plain = plain || strings.Contains(string(content), "plain-name")
		return err
	}))
	expect.Equal(t, "whether a search of the data folder finds a plain value", plain, true)
}

func TestASecretLiteralIsHiddenHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, people+`ALTER TABLE people ADD pin bigint, ADD pins int[]`), config{tables: "people", target: "secret: [people.card, people.pin, people.pins]"})
	hidden := func(what, text string) {
		w.T.Helper()
		for _, part := range []string{"~X", "517e58517e58", "7350.735", "= 735"} {
			lacks(w.T, what, text, part)
		}
	}
	for literal, value := range map[string]string{
		"'Q~Xa'\n'Q~Xb'":                     "Q~XaQ~Xb",
		"'Q~X' -- it's\r\n\t'c''Q~X'\n\n'd'": "Q~Xc'Q~Xd",
		`E'Q~X\'e''\x51~X\\'`:                `Q~X'e'Q~X\`,
		"e'Q~X\\146'\n'\\u0051~X'":           "Q~XfQ~X",
		"U&'Q~X\\0067'\n'Q~X'":               "Q~XgQ~X",
		`U&'Q~X!0068' UESCAPE '!'`:           "Q~Xh",
		"N'Q~X'\n'i'":                        "Q~Xi",
		`$$Q~X'j''$$`:                        "Q~X'j''",
		"$t$Q~X$$\nk$t$":                     "Q~X$$\nk",
		"text 'Q~X'\n'l'":                    "Q~Xl",
		"X'517e58517e58'\n'6d'::bigint":      "22938390903019629",
		`'~X'`:                               "~X",
		`$$~X$$`:                             "~X",
		`735`:                                "735",
		`7350.735e3`:                         "7350735",
	} {
		w.run(literal, func(t *testing.T) {
			done := w.do(`UPDATE people SET card = ` + literal + ` WHERE id = 1`)
			expect.Same(t, w.db.SQL(`SELECT card FROM people WHERE id = 1`), value)
			hidden("the receipt", text(done)+w.shown(done.ID))
		})
	}
	for _, statement := range []string{
		`UPDATE people SET pin = E'\x51~Xm'`, `UPDATE people SET pins = '{1,Q~Xn}'`, "UPDATE people SET card = 'Q~Xo' /* */\n'Q~Xp'\n'Q~Xq'",
		`UPDATE people SET card = "Q~X""r` + strings.Repeat("-", 70) + `Q~X"`, `UPDATE U&"people" SET card = 'Q~Xs'`,
		"UPDATE people SET card = 'Q~Xt\x00'", `WITH v AS (SELECT 1a) UPDATE people SET card = 'Q~Xu'`, `DO $$ BEGIN UPDATE people SET card = 'Q~Xv'; END $$`,
	} {
		w.run(statement, func(t *testing.T) {
			hidden("the receipt", text(w.agent.Do(client.StateAborted, sql(statement))))
		})
	}
	hidden("the export", w.MustRun("export"))
}

func TestNobodyApprovesAStatementWithHiddenValues(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, people), config{tables: "people", target: "secret: [people.card]", more: "policy: {rules: [{name: all, ops: [db.*], ask: 'true'}]}\n"})
	for _, step := range []client.Step{
		sql(`UPDATE people SET card = 'mallory', name = 'mallory' WHERE id = 1`),
		sql(`UPDATE people SET card = $1, name = $1 WHERE id = 1`, "mallory"),
		sql(`UPDATE people SET card = $1, name = $2 WHERE id = 1`, "mallory", "mallory"),
		{Op: "db.update", Args: []byte(`{"table":"people","key":{"id":1},"set":{"card":"mallory","name":"mallory"}}`)},
	} {
		expect.Same(t, w.agent.Do(client.StateRefused, step).Refusal.Rule, "hidden-argument")
	}
	w.approve(client.StateCommitted, w.agent.Do(client.StateAwaitingApproval, sql(`UPDATE people SET card = $1, name = $2 WHERE id = 1`, mark, "Eve")))
}
