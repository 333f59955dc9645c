package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// A growingJob fills a ledger to a size, and returns the job to measure on it and what must hold afterwards.
type growingJob func(r *rig.Rig, agent *rig.Agent, size int) (job, check func())

// A cost is what a job took of the server.
type cost struct{ millis, cpuMillis, rows float64 }

func costOf(t testing.TB, prepare growingJob, size int) cost {
	r := rig.Start(t, rig.Options{})
	job, check := prepare(r, r.Agent(), size)
	defer check()
	used := func() (cpu, rows float64) {
		return seriesOf(r, "process_cpu_seconds_total"), seriesOf(r, "amends_view_rows_read_total")
	}
	cpuBefore, rowsBefore := used()
	took := millis(job)
	cpu, rows := used()
	return cost{took, (cpu - cpuBefore) * 1000, rows - rowsBefore}
}

// BenchmarkGrowth does each job at one size and at ten times that.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		name    string
		prepare growingJob
		size    int
	}{
		{"keys", undoOfAddedKeys, 100},
		{"large", undoOfSmallPatches, 800_000},
		{"last", undoBehindUndone, 200},
		{"restore", restoreWhilePolled, 5000},
		{"log", logOfARareOp, 1000},
	} {
		for _, size := range []int{c.size, 10 * c.size} {
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				took := costOf(b, c.prepare, size)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took.millis, "ms")
				b.ReportMetric(took.cpuMillis, "CPU-ms")
				b.ReportMetric(took.rows, "rows")
			})
		}
	}
}

// The limits are far from both what a job reads and what it would if it outgrew its work.
func TestAJobReadsOnlyTheRowsThatItsWorkNeeds(t *testing.T) {
	for _, c := range []struct {
		name          string
		prepare       growingJob
		size, rowsMax int
	}{
		{"an undo of many keys in one record", undoOfAddedKeys, 200, 60 * 200},
		{"an undo of the last behind many that are undone", undoBehindUndone, 200, 150 * repeats},
		{"a restore", restoreOfNewRecords, 3000, 50 * 3000},
		{"the log of a pattern", logOfARareOp, 1000, 500 * repeats},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rows := int(costOf(t, c.prepare, c.size).rows)
			if t.Logf("it read %d rows", rows); rows == 0 || rows > c.rowsMax {
				t.Fatalf("the limit is %d", c.rowsMax)
			}
		})
	}
}

func TestAPatchOfALargeRecordStoresWhatItChanged(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	undo, check := undoOfSmallPatches(r, r.Agent(), 300_000)
	undo()
	r.Stop()
	// The put is there twice: as its arguments and as the record.
	if stored := bytesIn(r, "data/jetstream/jetstream/AMENDS/streams/AMENDS_BLOBS_default"); stored > 2*300_000+20_000 {
		t.Fatalf("a record of 300 kB, five patches and their undo take %.0f bytes", stored)
	}
	r.Serve()
	check()
	r.MustRun("verify")
}

// repeats is how often a job is done that is too quick to measure once.
const repeats = 50

func undoOfAddedKeys(r *rig.Rig, agent *rig.Agent, intents int) (job, check func()) {
	r.Agent().Do(client.StateCommitted, put("items", "one", `{}`))
	for i := range intents {
		agent.Do(client.StateCommitted, patch("items", "one", fmt.Sprintf(`{"key%d":%d}`, i, i)))
	}
	return func() { r.Undo(client.StateCommitted, client.UndoRequest{Session: agent.Session.Session}) },
		func() { same(r.T, "the records", r.Records("items"), map[string]string{"items/one": `{}`}) }
}

// largeRecord has members of about 100 bytes, named key0, key1 and so on.
func largeRecord(bytes int) string {
	members := make([]string, bytes/100)
	for i := range members {
		members[i] = fmt.Sprintf(`"key%d":"%085d"`, i, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func undoOfSmallPatches(r *rig.Rig, agent *rig.Agent, bytes int) (job, check func()) {
	record := largeRecord(bytes)
	r.Agent().Do(client.StateCommitted, put("items", "one", record))
	before := bytesIn(r, "data/jetstream")
	for i := range 5 {
		agent.Do(client.StateCommitted, patch("items", "one", fmt.Sprintf(`{"key%d":%d}`, i*bytes/500, i)))
	}
	if b, ok := r.T.(*testing.B); ok {
		b.ReportMetric((bytesIn(r, "data/jetstream")-before)/5000, "kB/patch")
	}
	return func() { r.Undo(client.StateCommitted, client.UndoRequest{Session: agent.Session.Session}) },
		func() { same(r.T, "the records", r.Records("items"), map[string]string{"items/one": record}) }
}

// undoBehindUndone takes back intents one at a time.
func undoBehindUndone(r *rig.Rig, agent *rig.Agent, undone int) (job, check func()) {
	later := r.Agent()
	for i := range repeats + undone {
		if i == repeats {
			agent = later
		}
		agent.Do(client.StateCommitted, put("items", strconv.Itoa(i), `{}`))
	}
	r.Undo(client.StateCommitted, client.UndoRequest{Session: later.Session.Session})
	return func() {
		for range repeats {
			r.Undo(client.StateCommitted, client.UndoRequest{Last: 1})
		}
	}, func() { equal(r.T, "the records left", len(r.Records("items")), 0) }
}

func restoreOfNewRecords(r *rig.Rig, agent *rig.Agent, records int) (job, check func()) {
	r.Savepoint("empty")
	for from := 0; from < records; from += 500 {
		steps := make([]client.Step, 500)
		for i := range steps {
			steps[i] = put("items", strconv.Itoa(from+i), `{"stock":10}`)
		}
		agent.Do(client.StateCommitted, steps...)
	}
	return func() { r.Restore(client.StateCommitted, "empty") },
		func() { equal(r.T, "the records left", len(r.Records("items")), 0) }
}

func restoreWhilePolled(r *rig.Rig, agent *rig.Agent, records int) (job, check func()) {
	restore, check := restoreOfNewRecords(r, agent, records)
	return func() {
		ctx, stop := context.WithCancel(r.T.Context())
		var poller sync.WaitGroup
		defer poller.Wait()
		defer stop()
		poller.Go(func() {
			for wait.Sleep(ctx, 2*time.Millisecond) {
				_, _ = r.Operator.GetRecord(ctx, client.GetRecordRequest{Collection: "items", ID: "0"}) // in the end it is not found
			}
		})
		restore()
	}, check
}

// logOfARareOp asks for the one step that is not a put.
func logOfARareOp(r *rig.Rig, agent *rig.Agent, intents int) (job, check func()) {
	var clients sync.WaitGroup
	for c := range 20 {
		clients.Go(func() {
			for i := c; i < intents; i += 20 {
				agent.Do(client.StateCommitted, put("items", strconv.Itoa(i), `{}`))
			}
		})
	}
	clients.Wait()
	agent.Do(client.StateCommitted, charge("c1", 100))
	rows := 0
	return func() {
		for range repeats {
			page, err := r.Operator.Log(r.T.Context(), client.LogRequest{Op: "billing.*"})
			r.Check(err)
			rows += len(page.Rows)
		}
	}, func() { equal(r.T, "the rows", rows, repeats) }
}

func TestAConflictIsFoundAmongManyLaterWritesToOtherFields(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	ana, bo := r.Agent(), r.Agent()
	bo.Do(client.StateCommitted, put("items", "one", `{"keys":{}}`))
	for i := range 30 {
		ana.Do(client.StateCommitted, patch("items", "one", fmt.Sprintf(`{"count":%d,"keys":{"k%d":1}}`, i, i)))
	}
	unchanged := bo.Do(client.StateCommitted, patch("items", "one", `{"keys":{"k3":1},"other":1}`)) // it sets k3, though to the value that it had
	changed := bo.Do(client.StateCommitted, patch("items", "one", `{"keys":{"k1":2}}`))
	var found []string
	for _, c := range r.Undo(client.StateRefused, client.UndoRequest{Session: ana.Session.Session}).Conflicts {
		found = append(found, c.Field, c.By)
	}
	equal(t, "the conflicts", found, []string{"/keys/k3", unchanged.ID, "/keys/k1", changed.ID})
}

func TestTheLastIntentInForceFollowsUndosAndRedos(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	agent := r.Agent()
	last := func(want *client.Receipt) *client.Receipt {
		t.Helper()
		undo := r.Want(client.StateCommitted)(agent.Undo(t.Context(), client.UndoRequest{Last: 1, Wait: client.Wait(rig.Patience)}))
		equal(t, "what is undone", r.Records("items")["items/"+want.Key], "")
		return undo
	}
	do := func(a *rig.Agent, key string) *client.Receipt {
		steps := []client.Step{put("items", key, `{}`), put("others", key, `{}`)}
		return r.Want(client.StateCommitted)(a.Submit(t.Context(), client.Intent{Key: key, Steps: steps, Wait: client.Wait(rig.Patience)}))
	}
	older, newer := do(agent, "older"), do(agent, "newer")
	do(r.Open(client.OpenSessionRequest{Agent: "default", Requester: "another"}), "anothers")
	for range 2 {
		r.Undo(client.StateCommitted, of(last(newer)))
	}
	last(newer)
	equal(t, "the records", len(r.Records("items")), 2)
	last(older)
	r.Undo(client.StateCommitted, client.UndoRequest{Last: 1})
	equal(t, "the records", len(r.Records("items", "others")), 0)
}

func TestTheLogOfAPatternMergesItsOps(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	agent := r.Agent()
	r.Billing.SetCustomer(billing.Customer{ID: "c1", Plan: "basic"})
	var want []string
	for _, step := range []client.Step{setPlan("c1", "gold"), charge("c1", 1), setPlan("c1", "free"), charge("c1", 2)} {
		want = append(want, agent.Do(client.StateCommitted, step).ID)
		agent.Do(client.StateCommitted, slices.Repeat([]client.Step{put("items", "one", `{}`)}, 300)...) // more than a block of the index
	}
	for _, q := range []client.LogRequest{{Op: "billing.*"}, {Op: "*ing.*a*", Session: agent.Session.Session}} {
		var got []string
		for q.Limit = 3; ; {
			page, err := r.Operator.Log(t.Context(), q)
			r.Check(err)
			for _, row := range page.Rows {
				got = append(got, row.Intent)
			}
			if q.After = page.Next; q.After == "" {
				break
			}
		}
		equal(t, q.Op, got, want)
	}
}
