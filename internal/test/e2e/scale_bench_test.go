package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

var (
	ledgerSizes = flag.String("intents", "100000,1000000", "the ledger sizes at which BenchmarkScale measures")
	otherBuild  = flag.String("against", "", "the absolute path of the amends that BenchmarkAgainst compares this one with")
)

// The five-step workload of internal/test/bench, and a second target that is slow to answer.
const (
	workTargets = "work: {type: nats, prefix: bench, concurrency: 1024}\nslow: {type: nats, prefix: slow}\n"
	workOps     = `work.step:
  class: compensable
  input: {type: object, required: [id, op], properties: {id: {type: string}, op: {type: integer}}}
  resources: ["sagas/${{ args.id }}/${{ args.op }}"]
  call: {subject: do, body: {id: "${{ args.id }}", op: "${{ args.op }}"}}
  retry: safe
  inverse: [{op: work.undo}]
work.undo: {class: irreversible, cannot_undo: It is final., call: {subject: do, body: {}}, retry: safe}
slow.step: {class: read, timeout: 1h, call: {subject: do, body: {}}}
`
)

type workload struct {
	*rig.Rig
	agent   *rig.Agent
	tokens  map[string]string
	door    *client.Client
	done    atomic.Int64
	clients int
}

func startWorkload(b *testing.B) *workload { return startWorkloadOn(b, rig.Binary(b), workOps) }

func startWorkloadOn(b *testing.B, program, ops string) *workload {
	w := &workload{Rig: rig.New(b, rig.Options{Billing: billing.Options{Targets: workTargets, Capabilities: ops}}), clients: 64}
	w.Program = program
	w.Serve()
	w.agent, w.tokens = w.Agent(), map[string]string{"work": w.Token("work", "service"), "slow": w.Token("slow", "service")}
	w.connect()
	return w
}

func (w *workload) connect() {
	work, slow := connect(w.Rig, "work", w.tokens["work"]), connect(w.Rig, "slow", w.tokens["slow"])
	_, err := work.Subscribe("bench.do", func(m *nats.Msg) { _ = m.Respond([]byte("{}")) }) // a lost answer shows as a wrong state
	w.Check(err)
	_, err = slow.Subscribe("slow.do", func(*nats.Msg) {})
	w.Check(err)
	w.Check(work.Flush())
	w.Check(slow.Flush())
	w.door, err = client.New(w.NATSURL(), w.agent.Token, client.WithPrincipal(w.agent.Session.Session))
	w.Check(err)
	w.T.Cleanup(w.door.Close)
}

func saga(id string) client.Intent {
	intent := client.Intent{Key: id, Wait: client.Wait(rig.Patience)}
	for op := 1; op <= 5; op++ {
		intent.Steps = append(intent.Steps, rig.Step("work.step", `{"id":%q,"op":%d}`, id, op))
	}
	return intent
}

// submit sends count intents from many clients, and returns how many a second.
func (w *workload) submit(count int, want string, intent func() client.Intent) float64 {
	start := time.Now()
	var sent atomic.Int64
	var all sync.WaitGroup
	for range w.clients {
		all.Go(func() {
			for sent.Add(1) <= int64(count) {
				var receipt struct{ State string }
				if err := w.door.Call(w.T.Context(), "submit", intent(), &receipt); err != nil || want != "" && receipt.State != want {
					w.T.Errorf("got %q, want %q: %v", receipt.State, want, err)
					return
				}
			}
		})
	}
	all.Wait()
	return float64(count) / time.Since(start).Seconds()
}

func (w *workload) run(count int) float64 {
	return w.submit(count, client.StateCommitted, func() client.Intent { return saga(fmt.Sprint("s", w.done.Add(1))) })
}

func medianOf(times int, measure func(i int) float64) float64 {
	values := make([]float64, times)
	for i := range values {
		values[i] = measure(i)
	}
	slices.Sort(values)
	return values[times/2]
}

func millis(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds() * 1000
}

func bytesIn(r *rig.Rig, dir string) (total float64) {
	r.Check(filepath.WalkDir(r.Path(dir), func(path string, entry fs.DirEntry, err error) error {
		if info, _ := os.Stat(path); err == nil && info != nil && !entry.IsDir() {
			total += float64(info.Size())
		}
		return err
	}))
	return total
}

// A filled is a stopped ledger of a known size, with the intents of a rare session spread over it.
type filled struct {
	*workload
	size    int
	rare    string   // that session
	old     []string // its intents
	figures map[string][]float64
}

func fill(b *testing.B, size int) *filled {
	f := &filled{workload: startWorkload(b), size: size, figures: map[string][]float64{}}
	rare := f.Open(client.OpenSessionRequest{Agent: "default", Requester: "rare"})
	f.rare = rare.Session.Session
	for part := 100; part > 0; part-- {
		f.run((size - int(f.done.Load())) / part)
		f.old = append(f.old, f.Want(client.StateCommitted)(rare.Submit(b.Context(), saga(fmt.Sprint("rare", part)))).ID)
	}
	f.Stop()
	for name, dir := range map[string]string{"all": "data", "views": "data/tenants", "ledger": "data/jetstream/*/*/streams/AMENDS_LEDGER_*"} {
		found, _ := filepath.Glob(f.Path(dir)) // the pattern is fixed
		relative, _ := filepath.Rel(f.Dir, found[0])
		f.note("bytes each, "+name, bytesIn(f.Rig, relative)/float64(size))
	}
	return f
}

func (f *filled) note(what string, value float64) { f.figures[what] = append(f.figures[what], value) }

// measure starts the ledger, puts it under load, and stops it.
func (f *filled) measure() {
	f.note("start-up, ms", millis(f.Serve))
	defer f.Stop()
	f.connect()
	f.note("resident, MB", float64(peakMemory(f.Rig, func() { f.note("intents/s", f.run(5000)) }))/1024)
}

// read times one of each kind of read. No two values of i ask for the same intent or resource.
func (f *filled) read(i int) {
	for verb, request := range map[string]any{
		"show":    client.ShowRequest{Intent: f.old[i]},
		"history": client.HistoryRequest{Resource: fmt.Sprint("work/sagas/s", 1+i*f.size/len(f.old))},
		"log":     client.LogRequest{Session: f.rare},
	} {
		f.note(verb+", ms", millis(func() { f.Check(f.Operator.Call(f.T.Context(), verb, request, &struct{}{})) }))
	}
}

// BenchmarkScale fills a ledger of each size, and measures them in turns, so that
// a machine whose speed drifts treats them alike. Run it with -benchtime 1x.
func BenchmarkScale(b *testing.B) {
	const rounds = 5
	var ledgers []*filled
	for text := range strings.SplitSeq(*ledgerSizes, ",") {
		size, err := strconv.Atoi(text)
		if err != nil {
			b.Fatal(err)
		}
		ledgers = append(ledgers, fill(b, size))
	}
	for range rounds {
		for _, f := range ledgers {
			f.measure()
		}
		for _, f := range ledgers {
			f.Serve()
		}
		for i := range ledgers[0].old {
			for _, f := range ledgers {
				f.read(i)
			}
		}
		for _, f := range ledgers {
			f.Stop()
		}
	}
	for _, what := range slices.Sorted(maps.Keys(ledgers[0].figures)) {
		for _, f := range ledgers {
			values := f.figures[what]
			fmt.Printf("%-22s %8d intents: %9.2f, the median of %d\n", what, f.size, medianOf(len(values), func(i int) float64 { return values[i] }), len(values))
		}
	}
}

// BenchmarkRebuildAndVerify times the two commands that read a whole ledger. Run it with -benchtime 1x.
func BenchmarkRebuildAndVerify(b *testing.B) {
	const count = 30_000
	w := startWorkload(b)
	w.run(count)
	w.Stop()
	for _, command := range []string{"rebuild", "verify"} {
		b.ReportMetric(count/millis(func() { w.MustRun(command) })*1000, command+"-intents/s")
	}
}

// BenchmarkNeighbours measures the workload beside others that cannot move, as
// a share of its speed on a ledger without them. Run it with -benchtime 1x.
func BenchmarkNeighbours(b *testing.B) {
	stalled := rig.Step("slow.step", `{}`)
	for name, c := range map[string]struct {
		count int
		steps []client.Step
	}{
		"awaiting approval": {10_000, []client.Step{mail("someone")}},
		"hot resource":      {5000, []client.Step{put("hot", "1", `{}`), stalled}},
		"slow target":       {5000, []client.Step{stalled}},
		"open and idle":     {10_000, nil},
	} {
		b.Run(name, func(b *testing.B) {
			alone, beside := startWorkload(b), startWorkload(b)
			if c.steps == nil {
				beside.leaveOpen(c.count)
			} else {
				beside.submit(c.count, "", func() client.Intent { return client.Intent{Steps: c.steps, Wait: client.Wait(0)} })
			}
			alone.run(c.count)
			beside.compare(b, alone, 2000)
		})
	}
}

// BenchmarkAgainst measures the workload as a share of its speed on another build. Run it with -benchtime 1x.
func BenchmarkAgainst(b *testing.B) {
	if *otherBuild == "" {
		b.Skip("name the other build with -against")
	}
	for clients, count := range map[int]int{1: 300, 64: 2000} {
		b.Run(fmt.Sprint(clients, " at once"), func(b *testing.B) {
			this, other := startWorkload(b), startWorkloadOn(b, *otherBuild, workOps)
			for _, w := range []*workload{this, other} {
				w.clients = clients
				w.run(count) // to warm up
			}
			this.compare(b, other, count)
		})
	}
}

// compare runs two workloads in turns. The servers' CPU time depends less than their speed on what else the machine does.
func (w *workload) compare(b *testing.B, other *workload, count int) {
	own, others := w.cpuSeconds(), other.cpuSeconds()
	b.ReportMetric(medianOf(11, func(int) float64 { return w.run(count) / other.run(count) }), "of-the-speed")
	b.ReportMetric((w.cpuSeconds()-own)/(other.cpuSeconds()-others), "times-the-CPU")
}

func (w *workload) cpuSeconds() float64 { return seriesOf(w.Rig, "process_cpu_seconds_total") }

// seriesOf returns the value of a metric that has no labels.
func seriesOf(r *rig.Rig, name string) float64 {
	value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindStringSubmatch(scrape(r))[1], 64)
	r.Check(err)
	return value
}
