// Package load holds the workload, the closed-loop load generator and the
// checks that all peer drivers share.
package load

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	count     = flag.Int("n", 1000, "most sagas to measure")
	clients   = flag.Int("c", 1, "concurrent clients")
	fail      = flag.Bool("fail", false, "variant B: step 4 fails and steps 3..1 are compensated")
	limit     = flag.Duration("d", 10*time.Second, "start no saga after this long")
	label     = flag.String("label", "", "peer name in the output")
	serverPID = flag.Int("pid", 0, "server process to include, with its children, in CPU and memory")
)

// CatchUp waits for work that follows the sagas. That counts towards their CPU, and not their time.
var CatchUp = func() {}

// Submit starts one saga and waits for its result.
type Submit func(context.Context, Input) (string, error)

// A Result is the line that Run prints.
type Result struct {
	Peer          string  `json:"peer"`
	Variant       string  `json:"variant"`
	Concurrency   int     `json:"concurrency"`
	SagasPerS     float64 `json:"sagas_per_s"`
	P50           float64 `json:"p50_ms"`
	P99           float64 `json:"p99_ms"`
	Sagas         int     `json:"sagas"`
	Steps         int     `json:"steps"`
	Compensations int     `json:"compensations"`
	CPU           float64 `json:"cpu_ms_per_saga"`
	RSS           int     `json:"rss_mb"`
	PSS           int     `json:"pss_mb"`
	Processes     int     `json:"processes"`
	OtherCores    float64 `json:"other_cores"` // noise: CPU used by everything else
	CatchUp       float64 `json:"catch_up_s"`
}

// Run warms up, measures, verifies and prints one JSON line. Flags must have
// been parsed. Any error or wrong count exits non-zero without a result.
func Run(peer string, submit Submit) {
	if *count < 1 || *clients < 1 || *limit <= 0 {
		log.Fatal("-n, -c and -d must be positive")
	}
	if *label != "" {
		peer = *label
	}
	warm, err := drive(submit, max(20, 2**clients), time.Second)
	Must(err)
	_, _, err = verify(len(warm), *fail)
	Must(err)
	CatchUp()

	cpuBefore, busyBefore, start := cpuMillis(processes(*serverPID)), busyMillis(), time.Now()
	lat, err := drive(submit, *count, *limit)
	Must(err)
	elapsed := time.Since(start)
	CatchUp()
	catchUp, pids := time.Since(start)-elapsed, processes(*serverPID)
	cpu := cpuMillis(pids) - cpuBefore
	otherCores := max(0, busyMillis()-busyBefore-cpu) / ((elapsed + catchUp).Seconds() * 1000)
	stepCalls, undoCalls, err := verify(len(lat), *fail)
	Must(err)

	variant := "A"
	if *fail {
		variant = "B"
	}
	n := float64(len(lat))
	rss, pss := memoryMB(pids)
	Must(json.NewEncoder(os.Stdout).Encode(Result{
		peer, variant, *clients, round(n / elapsed.Seconds()),
		percentile(lat, 0.50), percentile(lat, 0.99),
		len(lat), stepCalls, undoCalls, round(cpu / n), rss, pss, len(pids), round(otherCores), round(catchUp.Seconds()),
	}))
}

// drive runs at most n sagas, starting none after d, and returns their latencies.
func drive(submit Submit, n int, d time.Duration) ([]time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), d+time.Minute)
	defer cancel()
	hung := time.AfterFunc(d+70*time.Second, func() { log.Fatal("peer did not answer") })
	defer hung.Stop()

	want := completed
	if *fail {
		want = compensated
	}
	var (
		start = time.Now()
		next  atomic.Int64
		wg    sync.WaitGroup
		lat   = make([][]time.Duration, *clients)
		errs  = make([]error, *clients)
	)
	for w := range *clients {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(n) && time.Since(start) < d; i = next.Add(1) {
				in := Input{ID: fmt.Sprintf("s%x-%d", start.UnixNano(), i), Fail: *fail}
				t := time.Now()
				got, err := submit(ctx, in)
				if err != nil || got != want {
					errs[w] = fmt.Errorf("saga %s: got %q, want %q: %w", in.ID, got, want, err)
					return
				}
				lat[w] = append(lat[w], time.Since(t))
			}
		})
	}
	wg.Wait()
	return slices.Concat(lat...), errors.Join(errs...)
}

// percentile sorts lat and returns its nearest-rank percentile in milliseconds.
func percentile(lat []time.Duration, p float64) float64 {
	slices.Sort(lat)
	return round(lat[int(math.Ceil(p*float64(len(lat))))-1].Seconds() * 1000)
}

func round(f float64) float64 { return math.Round(f*1000) / 1000 }

// Must exits on an error.
func Must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Median sorts values and returns the middle one.
func Median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
