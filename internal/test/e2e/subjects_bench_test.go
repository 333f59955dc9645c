package e2e

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

var subjectCount = flag.Int("subjects", 100_000, "how many subjects BenchmarkSubjects gives the ledger before it measures")

// BenchmarkSubjects compares the five-step workload with the same one about a person: one who
// is known, and one who is new each time. Run it with -benchtime 1x.
func BenchmarkSubjects(b *testing.B) {
	const perStep = 500
	ops := strings.Replace(workOps, "  retry: safe\n", "  retry: safe\n  subject: args.who\n", 1)
	ops = strings.Replace(ops, "op: {type: integer}", "op: {type: integer}, who: {}", 1)
	plain, w := startWorkload(b), startWorkloadOn(b, rig.Binary(b), ops)
	id := func(n int64) string { return fmt.Sprintf("person%d@example.com", n) }
	w.submit(*subjectCount/perStep, client.StateCommitted, func() client.Intent {
		var who []string
		for n := w.done.Add(perStep); len(who) < perStep; n-- {
			who = append(who, strconv.Quote(id(n)))
		}
		return client.Intent{Wait: client.Wait(rig.Patience), Steps: []client.Step{rig.Step("work.step", `{"id":%s,"op":1,"who":[%s]}`, who[0], strings.Join(who, ","))}}
	})
	known := w.done.Load()
	about := func(count int, who func(n int64) int64) float64 {
		return w.submit(count, client.StateCommitted, func() client.Intent {
			n := w.done.Add(1)
			intent := saga(fmt.Sprint("s", n))
			for i := range intent.Steps {
				intent.Steps[i] = rig.Step("work.step", `{"id":"s%d","op":%d,"who":%q}`, n, i+1, id(who(n)))
			}
			return intent
		})
	}
	w.Stop()
	w.Serve()
	w.connect()
	b.ReportMetric(bytesIn(w.Rig, "data/tenants/default/keys")/float64(known), "key-bytes/subject")
	for _, clients := range []int{1, 64} {
		count := min(*subjectCount/50, 200*clients, 2000)
		plain.clients, w.clients = clients, clients
		for name, who := range map[string]func(int64) int64{"known": func(n int64) int64 { return 1 + n*7919%known }, "new": func(n int64) int64 { return n }} {
			b.ReportMetric(medianOf(5, func(int) float64 { return about(count, who) / plain.run(count) }), fmt.Sprintf("of-the-speed-%s-%d", name, clients))
		}
	}
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.PID())); err == nil {
		kilobytes, err := strconv.ParseFloat(string(resident.FindSubmatch(status)[1]), 64)
		w.Check(err)
		b.ReportMetric(kilobytes/1024, "MiB-resident")
	}
	b.ReportMetric(medianOf(5, func(i int) float64 {
		return millis(func() {
			equal(b, "a subject's steps", len(opsAbout(w.Rig, client.LogRequest{Subject: id(known + int64(i) - 4)})) > 0, true)
		})
	}), "ms-log")
	b.ReportMetric(medianOf(5, func(i int) float64 {
		return millis(func() {
			erased, err := w.Operator.EraseSubject(b.Context(), client.EraseSubjectRequest{Subject: id(int64(i + 1))})
			w.Check(err)
			equal(b, "erased", erased.Erased, true)
		})
	}), "ms-erase")
}
