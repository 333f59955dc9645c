package sqltest

import (
	"testing"

	"example.com/amends/client"
)

func TestASecretColumnThatWasRenamedStopsNewSteps(t *testing.T) {
	t.Parallel()
	w := start(t, database(t, people), config{tables: "teams, people", target: "secret: [people.card]"})
	w.db.SQL(`ALTER TABLE people RENAME card TO pan`)
	before := w.dumps.take()
	for _, step := range []client.Step{
		sql(`SELECT * FROM people LIMIT 2`), sql(`DELETE FROM teams WHERE id = 1`), {Op: "db.get", Args: []byte(`{"table":"people","key":{"id":1}}`)},
	} {
		contains(t, text(w.agent.Do(client.StateAborted, step)), "people.card", "new name")
	}
	w.dumps.want(t, "after those steps", before)
	lacks(t, "the export", w.MustRun("export"), mark)

	w.db.SQL(`ALTER TABLE people RENAME pan TO card`)
	w.do(`DELETE FROM teams WHERE id = 1`)
}
