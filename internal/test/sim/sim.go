// Package sim runs the ledger's real rules and consumers against a model
// world, with faults, on one thread and a virtual clock. One seed gives one
// history, and an oracle judges what the ledger says by what the world shows.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// Counts says how often each noteworthy thing happened.
type Counts map[string]int

// A Result is what came of one history.
type Result struct {
	Head       events.Head // of its ledger
	Violation  string      // the first broken promise, if any
	Transcript string      // only from Trace
}

// Run plays the history of a seed, and adds what it reached to counts.
// Given an empty folder for their keys, the history has subjects, and it is one history only if crypto/rand is seeded too.
func Run(seed uint64, keysDir string, counts Counts) Result {
	return newSim(seed, keysDir, counts, nil).run()
}

// Trace plays the same history as Run, and writes down all that happens.
func Trace(seed uint64, keysDir string) Result {
	return newSim(seed, keysDir, Counts{}, &strings.Builder{}).run()
}

// A sim is one history.
type sim struct {
	clock
	rand       *rand.Rand
	odds       odds
	faultsLeft int
	counts     Counts
	transcript *strings.Builder
	violation  string

	frames   [][]byte // the ledger stream
	head     events.Head
	catalogs rules.Catalogs
	versions [2]*catalog.Catalog
	keysDir  string                           // empty unless the history has subjects
	views    map[rules.Vault]*projector.Views // none until an undo needs them
	nodes    []*node
	tasks    []*task
	running  *task // the one that has control, if any

	world  world
	host   host
	oracle oracle
	people people
}

func newSim(seed uint64, keysDir string, counts Counts, transcript *strings.Builder) *sim {
	s := &sim{rand: rand.New(rand.NewPCG(seed, 0)), counts: counts, transcript: transcript}
	s.now, s.odds = beginning, drawOdds(s.rand)
	s.world, s.oracle, s.people = newWorld(s), newOracle(s), people{sim: s}
	s.host.sim = s
	if s.keysDir, s.versions, s.views = keysDir, catalogs(), map[rules.Vault]*projector.Views{}; keysDir != "" {
		s.versions = catalogsWithSubjects()
	}
	for _, c := range s.versions {
		s.catalogs.Add(c)
	}
	return s
}

// faultsMax bounds the faults of one history, so that it ends.
const faultsMax = 40

func (s *sim) run() (result Result) {
	defer func() {
		if broken := recover(); broken != nil {
			s.fail("panic", "%v\n%s", broken, debug.Stack())
		}
		s.close()
		if result = (Result{Head: s.head, Violation: s.violation}); s.transcript != nil {
			result.Transcript = s.transcript.String()
		}
	}()
	s.start(newStore())
	s.people.arrive()
	s.people.work()
	s.drain()

	s.note("faults stop")
	s.faultsLeft = 0
	s.people.tidyUp()
	if s.violation == "" {
		s.oracle.conclude(s.leader())
		s.oracle.checkRaised()
	}
	return result
}

func (s *sim) close() {
	for _, t := range s.tasks {
		s.running = t
		t.stop()
	}
	for _, views := range s.views {
		s.must(views.Close())
	}
}

// fail records the first broken promise, which ends the history.
func (s *sim) fail(check, format string, args ...any) {
	if s.oracle.excuses(check) {
		return
	}
	if s.violation == "" {
		s.violation = check + ": " + fmt.Sprintf(format, args...)
		s.note("VIOLATION %s", s.violation)
	}
}

func (s *sim) must(err error) {
	if err != nil {
		s.fail("error", "%v", err)
	}
}

func (s *sim) note(format string, args ...any) {
	if s.transcript != nil {
		fmt.Fprintf(s.transcript, "%9.3fs  %s\n", time.Duration(s.now-beginning).Seconds(), fmt.Sprintf(format, args...))
	}
}

// momentsMax is far more than any history needs, unless it goes round in circles.
const momentsMax = 100_000

// runUntil lets all happen that is due by a time.
func (s *sim) runUntil(t events.Time) {
	for s.violation == "" && s.step(t) {
		if s.moments > momentsMax {
			s.fail("liveness", "the history does not end")
		}
	}
}

// drain runs until nothing more is going to happen by itself.
func (s *sim) drain() { s.runUntil(never) }
