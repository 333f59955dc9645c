package clustertest

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

// BenchmarkHundredTenants is one run, whatever b.N is: use -benchtime 1x.
func BenchmarkHundredTenants(b *testing.B) {
	var o options
	for i := range 99 {
		o.tenants = append(o.tenants, fmt.Sprint("t", i))
	}
	c := prepare(b, o)
	began := time.Now()
	c.nodes[0].start()
	c.nodes[1].start()
	c.settled()
	started := time.Since(began)

	// Either way there are 100 clients, and half of them ask a node that does not lead their tenant.
	survivor, victim := c.nodes[0], c.nodes[1]
	var apart, together []*client.Client
	token := c.session(survivor).Token
	for i, name := range append(o.tenants, "default") {
		apart, together = append(apart, survivor.AgentOf(name).Client), append(together, c.nodes[i%2].Client(token))
	}

	b.Run("speed", func(b *testing.B) {
		one, hundred := speed(b, together, "one"), speed(b, apart, "hundred")
		b.ReportMetric(started.Seconds(), "s/first-start")
		b.ReportMetric(one, "intents/s/one-tenant")
		b.ReportMetric(hundred, "intents/s/100-tenants")
		b.ReportMetric(hundred/one, "ratio")
		for name, pid := range map[string]int{"node-1": survivor.PID(), "node-2": victim.PID(), "nats": c.servers[0].process.Process.Pid} {
			text := must(exec.Command(rig.Program(b, "ps"), "-o", "rss=", "-p", strconv.Itoa(pid)).Output())
			b.ReportMetric(must(strconv.ParseFloat(strings.TrimSpace(string(text)), 64))/1024, "MiB/"+name)
		}
		if log := survivor.Log() + victim.Log(); strings.Contains(log, "gone silent") {
			b.Error("a node lost its leases, and was only busy")
		}
	})
	b.Run("takeover", func(b *testing.B) {
		victim.Kill()
		began := time.Now()
		each(b, apart, func(_ int, agent *client.Client) error {
			_, err := finish(b.Context(), agent, "after", put("a", 0))
			return err
		})
		b.ReportMetric(time.Since(began).Seconds(), "s/takeover")
		began = time.Now()
		victim.start()
		c.settled()
		b.ReportMetric(time.Since(began).Seconds(), "s/spread-again")
	})
}

// speed returns how many one-step intents the agents commit in a second, each with one at a time.
func speed(b *testing.B, agents []*client.Client, keys string) float64 {
	var done atomic.Int64
	began := time.Now()
	each(b, agents, func(number int, agent *client.Client) error {
		for i := 0; time.Since(began) < 4*time.Second; i++ {
			receipt, err := finish(b.Context(), agent, fmt.Sprint(keys, number, "-", i), put(strconv.Itoa(number), i))
			if err != nil || receipt.State != client.StateCommitted {
				return fmt.Errorf("an intent ended as %+v: %w", receipt, err)
			}
			done.Add(1)
		}
		return nil
	})
	return float64(done.Load()) / time.Since(began).Seconds()
}

func each(b *testing.B, agents []*client.Client, do func(int, *client.Client) error) {
	var all errgroup.Group
	for i, agent := range agents {
		all.Go(func() error { return do(i, agent) })
	}
	if err := all.Wait(); err != nil {
		b.Fatal(err)
	}
}
