package sim

import (
	"flag"
	"maps"
	"runtime/debug"
	"slices"
	"testing"
	"testing/cryptotest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	histories = flag.Int("histories", sampleSize, "how many histories to run; with 1, its transcript is printed")

	withSubjects = flag.Int("with-subjects", subjectsSampleSize, "how many histories with subjects to run")
)

const (
	sampleSize         = 2000
	subjectsSampleSize = 150
	violationsMax      = 10 // that one run lists
)

func TestHistories(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a history leaves nothing but garbage
	if *histories == 1 {
		t.Log("\n" + Trace(*firstSeed, "").Transcript)
	}
	counts, violations := Counts{}, 0
	for i := 0; i < *histories && violations < violationsMax; i++ {
		seed := *firstSeed + uint64(i)
		result := Run(seed, "", counts)
		if result.Violation == "" {
			continue
		}
		if violations++; violations == 1 && *histories > 1 {
			t.Logf("the history of seed %d:\n%s", seed, Trace(seed, "").Transcript)
		}
		t.Errorf("seed %d: %s\n\tgo test ./internal/test/sim -run Histories -seed %[1]d -histories 1", seed, result.Violation)
	}
	if violations > 0 || *histories < sampleSize {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d  %s", counts[name], name)
	}
	for _, name := range mustReach {
		if counts[name] == 0 {
			t.Errorf("no history reached %q", name)
		}
	}
}

func TestErasures(t *testing.T) {
	counts := Counts{}
	for i := range *withSubjects {
		seed := *firstSeed + uint64(i)
		if cryptotest.SetGlobalRandom(t, seed); Run(seed, t.TempDir(), counts).Violation != "" {
			cryptotest.SetGlobalRandom(t, seed)
			again := Trace(seed, t.TempDir())
			t.Fatalf("%s\nseed %d: %s\n\tgo test ./internal/test/sim -run Erasures -seed %[2]d -with-subjects 1", again.Transcript, seed, again.Violation)
		}
	}
	for _, name := range []string{"subject.erased", "erasure refused", "left as erased", "step.attributed", "step.held", "undo refuse: committed", "crash in an erasure"} {
		if t.Logf("%9d  %s", counts[name], name); counts[name] == 0 && *withSubjects >= subjectsSampleSize {
			t.Errorf("no history reached %q", name)
		}
	}
}

func TestOneSeedIsOneHistory(t *testing.T) {
	for seed := range uint64(100) {
		quiet, first, second := Run(seed, "", Counts{}), Trace(seed, ""), Trace(seed, "")
		if first != second || quiet.Head != first.Head {
			t.Fatalf("seed %d gave two histories:\n%s\nand\n%s", seed, first.Transcript, second.Transcript)
		}
	}
}

// mustReach keeps the sample from passing because nothing happens in it.
var mustReach = []string{
	"crash before an append", "crash during an append", "crash after an append", "crash as a call lands",
	"append timed out", "writer fenced", "sent by a stale node", "report lost", "report doubled",
	"request lost", "reply lost", "landed after its deadline", "429", "4xx", "5xx before applying", "5xx after applying", "202",
	"look-up cannot tell", "key replayed", "field dropped", "outside write", "reload",
	"unknown: interrupted", "unknown: overdue", "unknown: pending",
	"found: applied", "found: absent", "found: failed", "found: undecided", "found: resend", "found: person",
	"resolved: applied", "resolved: not_applied", "resolved: retry", "resolved: force", "resolved: keep", "kept in doubt",
	"stuck: conflict", "stuck: not_restored", "stuck: postcondition", "stuck: rejected", "stuck: unverified",
	"intent.committed", "intent.compensated", "intent.aborted", "intent.partial", "inverse of several calls", "step.delayed",
	"approval.granted", "approval.denied", "approval.expired", "late approval", "approval.voted", "sent with a quorum",
	"refused: budget spend", "refused: budget mails", "refused: halted halt", "refused: conflict lock_wait",
	"stopped: budget spend", "stopped: halted halt", "stopped: cancelled", "stopped: authority session",
	"point of no return", "resolved: skip", "resolved: unwind", "step.skipped", "step.stalled", "step.renewed", "renewed past the point of no return",
	"ended as told", "intent.judged", "refused: authority round", "lock.released",
	"lock.granted", "stopped: conflict lock_wait", "stopped: conflict deadlock",
	"intent.opened", "intent.released", "intent.settling", "ran beside another", "stopped: idle", "stuck: idle", "resolved: commit", "reply to an agent lost",
	"held: irreversible", "held: asked", "held: resource", "held: bind", "commit raced a cancel", "commit raced a halt",
	"step refused: schema input", "step refused: budget spend", "step refused: denied large", "request rejected: wrong_state",
	"process died", "process came back", "process hung", "process reported late", "function outlasted its lease", "task lost", "step.extended",
	"unknown: threw", "unknown: process_gone", "deferred: no_process", "attention.raised",
	"412", "started over", "left by a cancelled undo",
	"undo refuse: committed", "undo keep: partial", "undo force: committed", "undo undone", "undos raced", "restore compared",
	"refused: conflict later-change", "refused: conflict live-intent", "refused: interrupted",
}
