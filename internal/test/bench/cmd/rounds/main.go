// Command rounds runs run-peer.sh for each peer in turn, several times over, and
// prints the medians as a table. Taking turns spreads a noisy moment over all peers.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"

	"example.com/amends/internal/test/bench/internal/load"
)

type cell struct {
	Peer        string
	Variant     string
	Concurrency int
}

func main() {
	rounds := flag.Int("rounds", 5, "how often each peer runs")
	peers := flag.String("peers", "amends amends-subscriber amends-typescript restate dbos-postgres temporal", "the peers, as run-peer.sh names them")
	without := flag.String("without", "", "those of them to leave out")
	flag.Parse()

	var order []cell
	results := map[cell][]load.Result{}
	for round := 1; round <= *rounds; round++ {
		for peer := range strings.FieldsSeq(*peers) {
			if slices.Contains(strings.Fields(*without), peer) {
				continue
			}
			log.Printf("round %d of %d: %s", round, *rounds, peer)
			for _, r := range run(peer) {
				c := cell{r.Peer, r.Variant, r.Concurrency}
				if results[c] == nil {
					order = append(order, c)
				}
				results[c] = append(results[c], r)
			}
		}
	}
	slices.SortStableFunc(order, func(a, b cell) int { return strings.Compare(a.name(), b.name()) })
	fmt.Println("| workload | peer | intents/s | p50 ms | p99 ms | CPU ms each | MB with driver | other load, cores | catching up, s |\n|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, c := range order {
		median := func(of func(load.Result) float64) float64 {
			var values []float64
			for _, r := range results[c] {
				values = append(values, of(r))
			}
			return load.Median(values)
		}
		fmt.Printf("| %s | %s | %.0f | %.1f | %.1f | %.2f | %.0f | %.2f | %.1f |\n", c.name(), c.Peer,
			median(func(r load.Result) float64 { return r.SagasPerS }), median(func(r load.Result) float64 { return r.P50 }),
			median(func(r load.Result) float64 { return r.P99 }), median(func(r load.Result) float64 { return r.CPU }),
			median(func(r load.Result) float64 { return float64(r.PSS) }), median(func(r load.Result) float64 { return r.OtherCores }),
			median(func(r load.Result) float64 { return r.CatchUp }))
	}
}

func (c cell) name() string {
	outcome := "all succeed"
	if c.Variant == "B" {
		outcome = "step 4 fails"
	}
	return fmt.Sprintf("%d at once, %s", c.Concurrency, outcome)
}

func run(peer string) (results []load.Result) {
	cmd := exec.Command("./run-peer.sh", peer)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	load.Must(err)
	for lines := json.NewDecoder(bytes.NewReader(out)); lines.More(); {
		var r load.Result
		load.Must(lines.Decode(&r))
		results = append(results, r)
	}
	return results
}
