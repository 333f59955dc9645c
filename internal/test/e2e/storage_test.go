package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/server/natsserver"
	"example.com/amends/internal/test/rig"
)

const ledgerOfDefault = "AMENDS_LEDGER_default"

// withBystander is a rig whose second tenant, "other", has to go on serving.
func withBystander(t *testing.T, callTimeout time.Duration) *rig.Rig {
	r := rig.New(t, rig.Options{Billing: billing.Options{Timeout: callTimeout}, Authority: rig.Everything + "tenants: {other: {config: other.yaml}}\n"})
	r.Write("other.yaml", rig.Everything)
	r.Serve()
	return r
}

// wantStopped checks that every endpoint tells why the default tenant has stopped, and that the other works.
func wantStopped(r *rig.Rig, agent *rig.Agent, words ...string) {
	t, ctx := r.T, r.T.Context()
	t.Helper()
	words = append(words, "tenant default")
	contains(t, "/readyz", r.AwaitFault(), words...)
	charges := r.Billing.Requests(billing.PostCharge)
	overNATS, err := client.New(r.NATSURL(), agent.Token, client.WithPrincipal(agent.Session.Session))
	r.Check(err)
	defer overNATS.Close()
	for _, door := range []*client.Client{agent.Client, overNATS} {
		_, err := door.Submit(ctx, client.Intent{Steps: []client.Step{charge("c9", 1)}})
		contains(t, "the answer", rig.WantError(t, err, http.StatusServiceUnavailable, "unavailable").Message, words...)
	}
	r.AgentOf("other").Do(client.StateCommitted, put("notes", "1", `{}`))
	equal(t, "the charges sent", r.Billing.Requests(billing.PostCharge), charges)
}

// storedFrames returns a ledger's first block file, uncompressed, and where in it each frame
// begins and the last ends. A record of JetStream's begins with its length.
func storedFrames(r *rig.Rig) (path string, block []byte, starts []int) {
	path = filepath.Join(r.StreamDir(ledgerOfDefault), "msgs", "1.blk")
	block, err := os.ReadFile(path)
	r.Check(err)
	var compression server.CompressionInfo
	if header, _ := compression.UnmarshalMetadata(block); header > 0 {
		block, err = compression.Algorithm.Decompress(block[header:])
		r.Check(err)
	}
	for at := 0; at < len(block); at += int(binary.LittleEndian.Uint32(block[at:]) & (1<<31 - 1)) {
		starts = append(starts, at)
	}
	return path, block, append(starts, len(block))
}

func flipInFrame(r *rig.Rig, frame int) {
	path, block, starts := storedFrames(r)
	block[starts[frame]-20] ^= 1
	r.Check(os.WriteFile(path, block, 0o600))
}

func TestDamageBeyondTheSavedHeadIsFoundAfterACrash(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Stop()
	earlier, err := os.ReadFile(r.Path("data/tenants/default/head"))
	r.Check(err)
	r.Serve()
	r.Agent().Do(client.StateCommitted, put("orders", "1", `{}`))
	r.Kill()
	r.Write("data/tenants/default/head", string(earlier))
	_, _, starts := storedFrames(r)
	flipInFrame(r, len(starts)-1)
	out, _, code := r.Run("verify")
	equal(t, "the exit code of verify", code, 1)
	contains(t, "what it says", out, fmt.Sprintf("frame %d is corrupt", len(starts)-1))
	_, stderr, code := r.Run("serve", "--http", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0")
	equal(t, "the exit code of serve", code, 1)
	contains(t, "its fault", stderr, ".lost away")
}

func TestADamagedLedgerStopsItsTenantAlone(t *testing.T) {
	t.Parallel()
	// Each harm returns the frame that has to be named.
	harms := map[string]func(r *rig.Rig, last int) int{
		"a bit of an old frame":   func(r *rig.Rig, _ int) int { flipInFrame(r, 5); return 5 },
		"a bit of the last frame": func(r *rig.Rig, last int) int { flipInFrame(r, last); return last },
		"a bit of a sequence number": func(r *rig.Rig, _ int) int {
			path, block, starts := storedFrames(r)
			block[starts[4]+7] ^= 1
			r.Check(os.WriteFile(path, block, 0o600))
			return 5
		},
		"shortened": func(r *rig.Rig, last int) int {
			path, _, starts := storedFrames(r)
			r.Check(os.Truncate(path, int64(starts[last-2])))
			return last - 1
		},
		"deleted": func(r *rig.Rig, _ int) int { r.Check(os.RemoveAll(r.StreamDir(ledgerOfDefault))); return 1 },
	}
	for name, harm := range harms {
		// After a crash JetStream has no index, and cuts a block off at the damage without a word.
		for _, indexed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", indexed ", indexed), func(t *testing.T) {
				t.Parallel()
				r := withBystander(t, rig.Patience)
				agent := r.Agent()
				for i := range 4 {
					agent.Do(client.StateCommitted, put("orders", fmt.Sprint(i), `{}`), charge("c1", 1))
				}
				r.Stop()
				if !indexed {
					r.Check(os.Remove(filepath.Join(r.StreamDir(ledgerOfDefault), "msgs", "index.db")))
				}
				_, _, starts := storedFrames(r)
				frame := harm(r, len(starts)-1)
				for range 2 { // a second start must not take what is left for the whole
					r.Serve()
					wantStopped(r, agent, fmt.Sprintf("the ledger is damaged: frame %d ", frame), "amends verify", "amends backup restore")
					r.Stop()
				}
			})
		}
	}
}

func TestAServerWithNoSoundLedgerDoesNotStart(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Agent().Do(client.StateCommitted, charge("c1", 1))
	r.Stop()
	flipInFrame(r, 2)
	contains(t, "the error", fmt.Sprint(r.TryServe()), "exit status 1", "damaged: frame 2 ", "next: ")
}

// noiseJSON is a JSON string that does not compress.
func noiseJSON(size int) string {
	text := []byte{'"'}
	for len(text) < size {
		text = append(text, rand.Text()...)
	}
	return string(append(text, '"'))
}

// fillFirstBlock grows the default ledger until it has begun its second block file.
func fillFirstBlock(r *rig.Rig, agent *rig.Agent) {
	for i := 0; ; i++ {
		if _, err := os.Stat(filepath.Join(r.StreamDir(ledgerOfDefault), "msgs", "2.blk")); err == nil {
			return
		}
		agent.Do(client.StateCommitted, put("filler", fmt.Sprint(i), noiseJSON(60<<10)))
	}
}

func TestDamageFarBackInALongLedgerIsFoundAndRemembered(t *testing.T) {
	t.Parallel()
	r := withBystander(t, rig.Patience)
	agent := r.Agent()
	fillFirstBlock(r, agent)
	for i := range 5 {
		agent.Do(client.StateCommitted, put("more", fmt.Sprint(i), noiseJSON(60<<10)))
	}
	r.Stop()
	flipInFrame(r, 5)
	r.Serve()
	wantStopped(r, agent, "damaged: frame 5 ")
	r.Stop()

	r.Serve()
	ready, why := r.Ready()
	equal(t, "whether it ran for a moment on the next start", ready, false)
	contains(t, "/readyz", why, "damaged: frame 5 ")
	r.Stop()

	flipInFrame(r, 5) // as from a copy of the file
	r.Serve()
	agent.Do(client.StateCommitted, charge("c1", 1))
}

func TestALedgerDeletedWhileRunningAcknowledgesNothingMore(t *testing.T) {
	t.Parallel()
	r := withBystander(t, rig.Patience)
	agent := r.Agent()
	r.Check(os.RemoveAll(r.StreamDir(ledgerOfDefault)))
	_, err := agent.Submit(t.Context(), client.Intent{Steps: []client.Step{charge("c1", 1)}})
	rig.WantError(t, err, http.StatusGatewayTimeout, "unsettled")
	wantStopped(r, agent, "is missing, with the whole stream", "amends backup restore")
	equal(t, "the charges", len(r.Billing.Charges()), 0)
}

type laterKind struct{}

func (*laterKind) Kind() string { return "intent.teleported" }

func TestAnEventOfALaterReleaseStopsItsTenantByName(t *testing.T) {
	t.Parallel()
	r := withBystander(t, rig.Patience)
	agent := r.Agent()
	r.Stop()
	store, err := natsserver.Start(natsserver.Options{Dir: r.Path("data/jetstream"), Log: zerolog.Nop()})
	r.Check(err)
	ledger, err := store.Streams().Ledger(t.Context(), "default", r.Path("data/tenants/default/head"))
	r.Check(err)
	encoded, err := events.Append(nil, events.Event{Actor: "amends", Body: &laterKind{}})
	r.Check(err)
	head := ledger.SavedHead()
	_, err = ledger.Append(t.Context(), head, events.Frame{Epoch: head.Epoch, Count: 1, Events: encoded})
	r.Check(err)
	r.Check(ledger.Close())
	store.Shutdown()

	r.Serve()
	wantStopped(r, agent, `"intent.teleported"`, "a later release", "run the release that wrote it")
}

// damageViews flips a bit wherever a stopped ledger's tables hold some text.
func damageViews(r *rig.Rig, text string) {
	r.T.Helper()
	tables, err := filepath.Glob(r.Path("data/tenants/default/views/*.sst"))
	r.Check(err)
	flips := 0
	for _, table := range tables {
		data, err := os.ReadFile(table)
		r.Check(err)
		for at := bytes.Index(data, []byte(text)); at >= 0; at = bytes.Index(data, []byte(text)) {
			data[at] ^= 1
			flips++
		}
		r.Check(os.WriteFile(table, data, 0o600))
	}
	equal(r.T, "whether the views hold the text", flips > 0, true)
}

func TestDamagedViewsAreRebuiltWithoutAnOperator(t *testing.T) {
	t.Parallel()
	// spoiled has a record whose row is damaged, among others that keep it apart from what a start reads.
	spoiled := func(t *testing.T) (*rig.Rig, *rig.Agent, map[string]string) {
		r := rig.Start(t, rig.Options{})
		agent := r.Agent()
		for i := range 9 {
			agent.Do(client.StateCommitted, put("orders", fmt.Sprint(i), `{"text":`+noiseJSON(20<<10)+`}`))
		}
		want := r.Records("orders")
		r.Stop()
		damageViews(r, want["orders/4"][5000:5020])
		return r, agent, want
	}
	awaitRebuild := func(r *rig.Rig) {
		rig.Eventually(r.T, "the views to be rebuilt", func() bool { return strings.Contains(r.Log(), "the views are rebuilt") })
	}
	t.Run("met by a reader", func(t *testing.T) {
		t.Parallel()
		r, _, want := spoiled(t)
		r.Serve()
		_, err := r.Operator.GetRecord(t.Context(), client.GetRecordRequest{Collection: "orders", ID: "4"})
		equal(t, "whether the damaged row gave an error", err != nil, true)
		awaitRebuild(r)
		same(t, "the records", r.Records("orders"), want)
	})
	t.Run("met in mid-intent", func(t *testing.T) {
		t.Parallel()
		r, agent, _ := spoiled(t)
		r.Serve()
		intent := client.Intent{Key: "k", Wait: client.Wait(rig.Patience), Steps: []client.Step{charge("c1", 7), patch("orders", "4", `{"text":"paid"}`)}}
		if receipt, err := agent.Submit(t.Context(), intent); err == nil && receipt.Final() {
			t.Fatalf("the intent is %s, though its record could not be read", receipt.State)
		}
		awaitRebuild(r)
		r.Want(client.StateCommitted)(agent.Submit(t.Context(), intent))
		equal(t, "the record", r.Records("orders")["orders/4"], `{"text":"paid"}`)
		equal(t, "the journal", r.Journal(), []string{"POST /charges ch_1"})
	})
	t.Run("met at the start", func(t *testing.T) {
		t.Parallel()
		r, agent, want := spoiled(t)
		tables, err := filepath.Glob(r.Path("data/tenants/default/views/*.sst"))
		r.Check(err)
		r.Check(os.Truncate(tables[0], 100))
		r.Serve()
		contains(t, "the log", r.Log(), "will be rebuilt from the ledger")
		same(t, "the records", r.Records("orders"), want)
		agent.Do(client.StateCommitted, patch("orders", "4", `{"text":"paid"}`))
	})
}
