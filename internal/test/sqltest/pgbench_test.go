package sqltest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

const pgbenchTables = "pgbench_accounts, pgbench_branches, pgbench_tellers, pgbench_history"

func fillPgbench(t testing.TB, db *targettest.Database, scale int) {
	t.Helper()
	if out, err := db.Command("pgbench", "--initialize", "--quiet", fmt.Sprint("--scale=", scale)).CombinedOutput(); err != nil {
		t.Fatalf("pgbench: %v\n%s", err, out)
	}
}

// keepWriting runs pgbench until stop, which wants none of its transactions to have failed.
func keepWriting(t testing.TB, db *targettest.Database, args ...string) (stop func()) {
	var out bytes.Buffer
	cmd := db.Command("pgbench", append(args, "--no-vacuum", "--time=3600")...)
	cmd.Stdout, cmd.Stderr = &out, &out
	expect.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it, unless stop has
	rig.Eventually(t, "pgbench to write", func() bool { return db.SQL(`SELECT count(*) > 0 FROM pgbench_history`) == "t" })
	return func() {
		expect.OK(t, cmd.Process.Signal(syscall.SIGALRM)) // by which it learns that its time is up
		if err := cmd.Wait(); err != nil {
			t.Fatalf("pgbench: %v\n%s", err, &out)
		}
		contains(t, out.String(), "number of failed transactions: 0 ")
	}
}

// pgbench adds each amount to an account, a teller and a branch, and notes it in its history.
// So a balance that is not the sum of its history, and of the agent's steps that stand, has lost an update.
func TestUndoBesidePgbenchLosesNoUpdate(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	fillPgbench(t, db, 1)
	db.SQL(`CREATE TABLE renames (id serial PRIMARY KEY);
		CREATE FUNCTION note_rename() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO renames DEFAULT VALUES; RETURN NULL; END';
		CREATE TRIGGER note_rename AFTER UPDATE OF filler ON pgbench_tellers FOR EACH ROW EXECUTE FUNCTION note_rename();
		CREATE TRIGGER note_rename AFTER UPDATE OF filler ON pgbench_branches FOR EACH ROW EXECUTE FUNCTION note_rename();`)
	w := start(t, db, config{tables: pgbenchTables + ", renames"})
	stop := keepWriting(t, db, "--client=3", "--rate=200", "--max-tries=10")
	random, standing, undone := rand.New(rand.NewPCG(*seedFlag, 0)), []string{"0"}, 0

	for range 5 {
		// pgbench changes these rows all the time, but not this column.
		w.undo(client.StateCommitted, w.agent.Do(client.StateCommitted,
			sql(`UPDATE pgbench_tellers SET filler = 'renamed'`), sql(`UPDATE pgbench_branches SET filler = 'renamed'`),
			sql(`INSERT INTO pgbench_history (aid, tid, bid, delta) VALUES (1, 1, 1, 7), (1, 1, 1, 7)`)))
		w.undo(client.StateCommitted, w.do(`WITH t AS (UPDATE pgbench_tellers SET filler = 'both' RETURNING bid) UPDATE pgbench_branches SET filler = 'both' WHERE bid IN (TABLE t)`))

		// Now and then it changes one of these balances before the undo.
		first := 1 + random.IntN(99_000)
		these := fmt.Sprintf("aid BETWEEN %d AND %d", first, first+random.IntN(1000))
		done := w.do(`UPDATE pgbench_accounts SET abalance = abalance + 1000000 WHERE ` + these)
		undo, err := w.Operator.Undo(t.Context(), client.UndoRequest{Intent: done.ID, Wait: client.Wait(rig.Patience)})
		if w.Check(err); undo.State == client.StateCommitted {
			undone++
			continue
		}
		standing = append(standing, fmt.Sprintf("(%s)::int * 1000000", these))
		if len(undo.Conflicts) == 0 {
			t.Fatalf("the undo is %s, and names no conflict: %s", undo.State, undo.Happened)
		}
		for _, conflict := range undo.Conflicts {
			expect.Same(t, db.SQL(`SELECT count(*) > 0 FROM pgbench_history WHERE 'db/pgbench_accounts/' || aid = $1 AND `+these, conflict.Resource), "t")
		}
		if undo.State == client.StateStuck { // the change came between the plan and the inverse
			w.Resolve(client.StatePartial, undo.ID, "keep")
		}
	}

	done := w.do(`UPDATE pgbench_tellers SET tbalance = tbalance + 1000000 WHERE tid = 3`)
	seen := db.SQL(`SELECT tbalance FROM pgbench_tellers WHERE tid = 3`)
	rig.Eventually(t, "pgbench to change the teller", func() bool { return db.SQL(`SELECT tbalance FROM pgbench_tellers WHERE tid = 3`) != seen })
	conflicts := w.undo(client.StateRefused, done).Conflicts
	expect.Same(t, len(conflicts), 1)
	expect.Same(t, conflicts[0].Resource+" "+conflicts[0].Field, "db/pgbench_tellers/3 /tbalance")

	stop()
	t.Logf("beside %s transactions, %d changes of balances were undone and %d conflicted", db.SQL(`SELECT count(*) FROM pgbench_history`), undone, len(standing)-1)
	for _, table := range []struct{ name, key, balance, standing string }{
		{"accounts", "aid", "abalance", strings.Join(standing, " + ")}, {"tellers", "tid", "tbalance", "(tid = 3)::int * 1000000"}, {"branches", "bid", "bbalance", "0"},
	} {
		wrong := db.SQL(fmt.Sprintf(`SELECT %[2]s FROM pgbench_%[1]s LEFT JOIN (SELECT %[2]s, sum(delta) FROM pgbench_history GROUP BY 1) h USING (%[2]s)
			WHERE %[3]s <> coalesce(sum, 0) + %[4]s OR filler <> ''`, table.name, table.key, table.balance, table.standing))
		expect.Equal(t, "the wrong "+table.name, wrong, "")
	}
	expect.Same(t, db.SQL(`SELECT (SELECT count(*) FROM renames), (SELECT count(*) FROM pgbench_history WHERE mtime IS NULL)`), "0|0")
}
