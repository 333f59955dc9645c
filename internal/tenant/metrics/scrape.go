package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// A Reading is one tenant at the moment of a scrape. One that is not Up has only its Counters.
type Reading struct {
	Tenant      string
	Counters    *Counters
	Up          bool
	Position    uint64
	Stats       rules.Stats
	Lag         map[string]uint64 // events, by consumer
	Subscribers map[string]uint64 // messages not yet acknowledged, by token
}

// A Scrape is all that one request for the metrics is told.
type Scrape struct {
	Tenants               []Reading
	DiskFree, DiskReserve int64 // bytes
}

// ServeHTTP answers in the format that the scraper asks for.
func (s Scrape) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge(registry, "amends_disk_free_bytes", "Free space on the data folder's disk.", float64(s.DiskFree))
	gauge(registry, "amends_disk_reserve_bytes", "The free space below which new intents are refused.", float64(s.DiskReserve))
	rowsRead := prometheus.CounterOpts{Name: "amends_view_rows_read_total", Help: "Rows that were read from the views of all tenants."}
	registry.MustRegister(prometheus.NewCounterFunc(rowsRead, func() float64 { return float64(projector.RowsRead()) }))
	for _, t := range s.Tenants {
		t.register(prometheus.WrapRegistererWith(prometheus.Labels{"tenant": t.Tenant}, registry))
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

func (t Reading) register(to prometheus.Registerer) {
	c, up := t.Counters, 0.0
	to.MustRegister(c.outcomes, c.refusals, c.notices, c.unknowns, c.held, c.intentTime, c.callTime)
	if t.Up {
		up = 1
		gauge(to, "amends_ledger_position", "The position of the ledger's last event.", float64(t.Position))
		gauge(to, "amends_intents_needing_person", "Intents that will not move until someone acts.", float64(t.Stats.NeedPerson))
		gauges(to, "amends_intents_live", "Intents that have not ended, by state.", "state", t.Stats.Live)
		gauges(to, "amends_halts", "Halts in force, by kind of scope.", "scope", t.Stats.Halts)
		gauges(to, "amends_consumer_lag_events", "How far one of the ledger's own consumers is behind it.", "consumer", t.Lag)
		gauges(to, "amends_subscriber_lag_events", "Events that a subscriber has yet to acknowledge.", "subscriber", t.Subscribers)
	}
	gauge(to, "amends_tenant_up", "1 while the tenant takes requests, and 0 after a fault has stopped it.", up)
}

func gauge(to prometheus.Registerer, name, help string, value float64) {
	to.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value }))
}

func gauges[N int | uint64](to prometheus.Registerer, name, help, label string, values map[string]N) {
	series := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{label})
	for key, value := range values {
		series.WithLabelValues(key).Set(float64(value))
	}
	to.MustRegister(series)
}
