package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
)

// A span is a stretch of time that the chart can show.
type span struct {
	Name, Label string
	every       time.Duration
	periods     int
	layout      string // of a period's start
}

var spans = []span{
	{"2h", "2 hours", 5 * time.Minute, 24, "15:04"},
	{"24h", "24 hours", time.Hour, 24, "15:04"},
	{"30d", "30 days", 24 * time.Hour, 30, "2 Jan"},
}

func spanNamed(name string) span {
	if i := slices.IndexFunc(spans, func(s span) bool { return s.Name == name }); i >= 0 {
		return spans[i]
	}
	return spans[1]
}

// outcomes are the final states, as they are stacked from the bottom.
var outcomes = []string{client.StateCommitted, client.StateCompensated, client.StateAborted, client.StateRefused, client.StatePartial}

// The chart's measures. Heights are in pixels and widths in percent, so that it stretches and its text does not.
const (
	chartTop, chartBottom = 20.0, 140.0
	blockHeightMin        = 2.0 // so that one partial among thousands still shows
	barShare              = 0.72
	labelEvery            = 6 // bars
)

type chart struct {
	Span   span
	Spans  []span
	Totals []tally
	Bars   []bar
	Peak   int // the count at the top line
}

type tally struct {
	State   string
	Count   int
	Address string // of the intents that it counts
}

type bar struct {
	Start            string
	Labelled         bool
	X, Width         string
	SlotX, SlotWidth string // of the column that leads to its intents
	Address          string
	Counts           []tally
	Total            int
	Blocks           []block
}

type block struct{ State, Y, Height string }

func (v *pageRequest) chart(name string) (*chart, error) {
	s := spanNamed(name)
	reply, err := call[client.OutcomesReply](v, "outcomes", client.OutcomesRequest{Every: client.Duration(s.every), Periods: s.periods})
	if err != nil {
		return nil, err
	}
	return newChart(s, reply.Periods), nil
}

func newChart(s span, periods []client.Period) *chart {
	c := &chart{Span: s, Spans: spans, Totals: make([]tally, len(outcomes))}
	slot, highest := 100/float64(len(periods)), 0
	for i, p := range periods {
		end := p.Start.Add(s.every)
		b := bar{
			Start: p.Start.UTC().Format(s.layout), Labelled: i%labelEvery == 0,
			X: fmt.Sprintf("%.2f%%", (float64(i)+(1-barShare)/2)*slot), Width: fmt.Sprintf("%.2f%%", barShare*slot),
			SlotX: fmt.Sprintf("%.2f%%", float64(i)*slot), SlotWidth: fmt.Sprintf("%.2f%%", slot), Address: endedBetween(p.Start, end, ""),
		}
		for j, count := range []int{p.Committed, p.Compensated, p.Aborted, p.Refused, p.Partial} {
			b.Counts, b.Total = append(b.Counts, tally{outcomes[j], count, endedBetween(p.Start, end, outcomes[j])}), b.Total+count
			c.Totals[j] = tally{outcomes[j], c.Totals[j].Count + count, endedBetween(periods[0].Start, end, outcomes[j])}
		}
		c.Bars, highest = append(c.Bars, b), max(highest, b.Total)
	}
	c.Peak = roundUp(highest)
	for i := range c.Bars {
		b, y := &c.Bars[i], chartBottom
		for _, t := range b.Counts {
			if t.Count > 0 {
				height := max(blockHeightMin, (chartBottom-chartTop)*float64(t.Count)/float64(c.Peak))
				y -= height
				b.Blocks = append(b.Blocks, block{t.State, fmt.Sprintf("%.1f", y), fmt.Sprintf("%.1f", height)})
			}
		}
	}
	return c
}

// roundUp returns a round, even number that is at least n.
func roundUp(n int) int {
	for unit := 1; ; unit *= 10 {
		for _, digit := range []int{2, 4, 6, 8, 10} {
			if digit*unit >= n {
				return digit * unit
			}
		}
	}
}

// Half is the count at the middle line.
func (c *chart) Half() int { return c.Peak / 2 }

// Summary is the chart in words.
func (c *chart) Summary() string {
	return "Intents that ended in the last " + c.Span.Label + ": " + inWords(c.Totals) + "."
}

// Summary is the bar in words.
func (b bar) Summary() string { return b.Start + " UTC: " + inWords(b.Counts) }

func inWords(counts []tally) string {
	var parts []string
	for _, t := range counts {
		if t.Count > 0 {
			parts = append(parts, fmt.Sprint(t.Count, " ", t.State))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
