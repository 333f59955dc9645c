package sqltest

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/expect"
)

var (
	roundsFlag = flag.Int("rounds", 5, "how many rounds of a statement its times are the means of")
	turnsFlag  = flag.Int("turns", 250, "how often pgbench's database gets and loses the capture")
)

// figures are a benchmark's measurements, by unit.
type figures map[string][]float64

func (f figures) note(unit string, value float64) { f[unit] = append(f[unit], value) }

// mean suits a machine whose speed flips between two levels, where two medians may each be of another.
func (f figures) mean(unit string) (mean float64) {
	for _, value := range f[unit] {
		mean += value / float64(len(f[unit]))
	}
	return mean
}

func (f figures) time(unit string, work func()) {
	began := time.Now()
	work()
	f.note(unit, time.Since(began).Seconds()*1000)
}

const (
	products     = `CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, stock int NOT NULL, price numeric(8,2) NOT NULL, note text, added timestamptz NOT NULL)`
	fillProducts = `INSERT INTO products SELECT n, 'product ' || n, 10, n %% 1000 / 10.0, md5(n::text) || md5((-n)::text), '2024-01-01Z' FROM generate_series(1, %d) n`
	allProducts  = `SELECT count(*), sum(hashtext(products::text)) FROM products`
)

// BenchmarkRows times one statement and its undo, and the same statement in a database without the capture.
func BenchmarkRows(b *testing.B) {
	for _, rows := range []int{10_000, 100_000} {
		fill := fmt.Sprintf(fillProducts, rows)
		for _, kind := range []struct{ name, before, statement string }{
			{"insert", "", fill}, {"update", fill, `UPDATE products SET stock = 0, price = price + 1`}, {"delete", fill, `DELETE FROM products`},
		} {
			b.Run(fmt.Sprint(kind.name, "/", rows), func(b *testing.B) {
				bare, db, f := targettest.Durable.Database(b), targettest.Durable.Database(b), figures{}
				bare.SQL(products)
				db.SQL(products)
				for range *roundsFlag {
					w := start(b, db, config{tables: "products", target: "ask_over: 1000000"}) // a ledger that has these rows would not store them again
					for _, db := range []*targettest.Database{bare, db} {
						db.SQL(`TRUNCATE products; ` + kind.before)
						db.SQL(`VACUUM ANALYZE products`)
					}
					db.Admin(`CHECKPOINT`)
					before := db.SQL(allProducts)
					f.time("ms-bare", func() { bare.SQL(kind.statement) })
					var done *client.Receipt
					f.note("MB-statement", w.peakOf(func() { f.time("ms-statement", func() { done = w.do(kind.statement) }) }))
					expect.Same(b, db.SQL(allProducts), bare.SQL(allProducts))
					f.note("MB-undo", w.peakOf(func() { f.time("ms-undo", func() { w.undo(client.StateCommitted, done) }) }))
					expect.Same(b, db.SQL(allProducts), before)
					w.Stop()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(f.mean("ms-bare"), "ms-bare")
				for _, what := range []string{"statement", "undo"} {
					b.ReportMetric(f.mean("ms-"+what), "ms-"+what)
					b.ReportMetric(f.mean("ms-"+what)/f.mean("ms-bare"), "times-"+what)
					b.ReportMetric(slices.Max(f["MB-"+what]), "MB-"+what)
				}
			})
		}
	}
}

// peakOf starts the server afresh, and returns the most megabytes that it had resident until the work had ended. It needs Linux.
func (w *world) peakOf(work func()) float64 {
	w.Stop()
	w.Serve()
	w.do(`SELECT 1`) // so that it is connected
	work()
	return number(`VmHWM:\s*(\d+) kB`, string(expect.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", w.PID()))))) / 1024
}

func number(pattern, text string) float64 {
	return expect.Must(strconv.ParseFloat(regexp.MustCompile(pattern).FindStringSubmatch(text)[1], 64))
}

// BenchmarkOtherClients keeps pgbench running on one database, which gets and loses the capture in turns.
// A machine's speed drifts by more than the capture costs, so the turns are many and short.
func BenchmarkOtherClients(b *testing.B) {
	for _, server := range []struct {
		name string
		*targettest.Server
	}{{"fsync", targettest.Durable}, {"no-fsync", targettest.Installed}} {
		b.Run(server.name, func(b *testing.B) {
			db, f := server.Database(b), figures{}
			fillPgbench(b, db, 10)
			w := configured(b, db, config{tables: pgbenchTables})
			stop := keepWriting(b, db, "--client=4", "--jobs=2")
			progress := func() (transactions float64, at time.Time) { // each takes one id
				return number(`(\d+)`, db.SQL(`SELECT pg_snapshot_xmax(pg_current_snapshot())`)), time.Now()
			}
			for range *turnsFlag {
				for _, command := range []string{"install", "uninstall"} {
					w.MustRun("postgres", command, "db", "--yes")
					time.Sleep(30 * time.Millisecond) // while each connection reads the tables' definitions again
					from, began := progress()
					time.Sleep(150 * time.Millisecond)
					to, ended := progress()
					f.note(command, (to-from)/ended.Sub(began).Seconds())
				}
			}
			stop()
			share := f.mean("install") / f.mean("uninstall")
			for i, with := range f["install"] {
				off := with - share*f["uninstall"][i]
				f.note("square", off*off)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(f.mean("uninstall"), "tps-without")
			b.ReportMetric(share, "share")
			b.ReportMetric(math.Sqrt(f.mean("square")/float64(*turnsFlag))/f.mean("uninstall"), "standard-error")
		})
	}
}
