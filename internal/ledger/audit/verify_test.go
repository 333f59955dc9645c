package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/ledger/audit"
	"example.com/amends/internal/test/rig"
)

func frameWith(frames []*nats.Msg, text string) int {
	return slices.IndexFunc(frames, func(m *nats.Msg) bool { return bytes.Contains(m.Data, []byte(text)) })
}

// rechain does what a careful forger would: it mends every link.
func rechain(frames []*nats.Msg) []*nats.Msg {
	var head events.Head
	for _, m := range frames {
		var f events.Frame
		err := events.Unmarshal(m.Data, &f)
		if m.Data, head, _ = head.Extend(f); err != nil {
			panic(err)
		}
	}
	return frames
}

func TestEveryChangeToTheFramesOf64WritersIsFound(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	auditor := r.Token("audit", "auditor")
	r.Agent().Do(client.StateCommitted, put("marked", `"owed 100"`))
	var writers errgroup.Group
	verified := make(chan struct{})
	for w := range 64 {
		agent := r.Agent()
		writers.Go(func() error {
			for n := 0; n < 8; n++ {
				if n == 7 {
					<-verified
				}
				receipt, err := agent.Submit(t.Context(), client.Intent{Wait: client.Wait(rig.Patience), Steps: []client.Step{put(fmt.Sprint(w), fmt.Sprint(n)), put("shared", fmt.Sprint(w))}})
				if err != nil || receipt.State != client.StateCommitted {
					return fmt.Errorf("writer %d got %+v: %w", w, receipt, err)
				}
			}
			return nil
		})
	}
	buildEventStream(r)
	underLoad, _, _ := r.Run("verify", "--token", auditor)
	close(verified)
	r.Check(writers.Wait())
	contains(t, underLoad, "verified: ledger")
	r.Write("head.json", "\ufeff"+strings.ReplaceAll(r.MustRun("head", "--token", auditor), "\n", "\r\n"))
	contains(t, r.MustRun("verify", "--token", auditor, "--head", "head.json"), "ok       kept head", "rows match", "messages match")
	r.Stop()
	before := r.MustRun("export")
	contains(t, r.MustRun("verify", "--head", "head.json"), "verified: ledger")
	if r.MustRun("export") != before {
		t.Fatal("verify wrote to a stopped ledger")
	}

	edit := func(f []*nats.Msg) []*nats.Msg {
		m := f[frameWith(f, "owed 100")]
		m.Data = bytes.Replace(m.Data, []byte("owed 100"), []byte("owed 900"), 1)
		return f
	}
	for _, c := range []struct {
		name   string
		change func([]*nats.Msg) []*nats.Msg
		want   string
		hidden bool // from the chain alone
	}{
		{"edit", edit, "does not carry the hash of frame", false},
		{"reorder", func(f []*nats.Msg) []*nats.Msg { f[20], f[21] = f[21], f[20]; return f }, "frame 21 is missing: frame 22 stands in its place", false},
		{"drop", func(f []*nats.Msg) []*nats.Msg { return slices.Delete(f, 30, 31) }, "frame 31 is missing", false},
		{"truncate", func(f []*nats.Msg) []*nats.Msg { return f[:40] }, "ends at frame 40", true},
		{"edit and rechain", func(f []*nats.Msg) []*nats.Msg { return rechain(edit(f)) }, "it or an earlier frame was rewritten", true},
	} {
		t.Log(c.name)
		data := copyOfData(r)
		rewrite(t, data, ledgerStream, c.change)
		contains(t, faults(r, "--data", data), "ledger: ", c.want, "next: keep a copy")
		contains(t, fails(r, "rebuild", "--data", data), "damaged")
		if !c.hidden {
			continue
		}
		// With every other trace removed, only the head that was kept elsewhere can tell.
		for _, name := range []string{"tenants/default/head", "tenants/default/views", "jetstream/jetstream/AMENDS/streams/" + eventStream} {
			must(os.Stat(filepath.Join(data, name)))
			r.Check(os.RemoveAll(filepath.Join(data, name)))
		}
		r.MustRun("verify", "--data", data)
		contains(t, faults(r, "--data", data, "--head", "head.json"), "kept head: ", c.want)
	}
}

func buildEventStream(r *rig.Rig) { r.MustRun("tail", "--from", "1", "--limit", "1") }

func smallLedger(t *testing.T) *rig.Rig {
	r := rig.Start(t, rig.Options{})
	agent := r.Agent()
	agent.Do(client.StateCommitted, put("1", `"owed 100"`), put("2", large("x", 100<<10)), write("a.txt", "a"))
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: agent.Do(client.StateCommitted, put("3", "3")).ID})
	buildEventStream(r)
	return r
}

func TestDamageBesideTheChainIsReportedAndNotRepaired(t *testing.T) {
	t.Parallel()
	r := smallLedger(t)
	r.Stop()
	editViews := func(data string, edit func(*pebble.DB) error) {
		db := must(pebble.Open(filepath.Join(data, "tenants/default/views"), &pebble.Options{}))
		r.Check(edit(db))
		r.Check(db.Flush())
		r.Check(db.Close())
	}
	for _, c := range []struct {
		damage  func(data string)
		want    []string
		rebuild []string
	}{
		{func(data string) {
			editViews(data, func(db *pebble.DB) error {
				r.Check(db.Set([]byte("r/records/orders/1"), []byte{0x80}, nil))
				r.Check(db.Set([]byte("zz"), []byte{0x80}, nil))
				return db.Delete([]byte("r/records/orders/2"), nil)
			})
		}, []string{`orders/1" differs`, `orders/2" is missing`, `"zz" does not follow`, "`amends rebuild`"}, []string{"rebuild"}},
		{func(data string) {
			for _, table := range must(filepath.Glob(filepath.Join(data, "tenants/default/views/*.sst"))) {
				r.Check(os.WriteFile(table, make([]byte, must(os.Stat(table)).Size()), 0o600))
			}
		}, []string{"views: the views are unreadable"}, []string{"rebuild"}},
		{func(data string) {
			rewrite(t, data, eventStream, func(m []*nats.Msg) []*nats.Msg {
				m[1].Data = bytes.Replace(m[1].Data, []byte(`"epoch":1`), []byte(`"epoch":7`), 1)
				return m
			})
		}, []string{"event stream: message 2 differs", "rebuild --events"}, []string{"rebuild", "--events"}},
		{func(data string) {
			rewrite(t, data, eventStream, func(m []*nats.Msg) []*nats.Msg { return slices.Delete(m, 4, 5) })
		}, []string{"message 5 is not the event"}, []string{"rebuild", "--events"}},
		{func(data string) {
			rewrite(t, data, blobStream, func(m []*nats.Msg) []*nats.Msg { m[len(m)-1].Data[100] ^= 1; return m })
		}, []string{"blobs: blob ", "does not match its digest", "names it", "backup restore"}, nil},
		{func(data string) {
			r.Check(os.WriteFile(filepath.Join(data, "tenants/default/head"), []byte("junk"), 0o600))
		}, []string{"saved head: ", "does not hold a head"}, nil},
	} {
		data := copyOfData(r)
		c.damage(data)
		for range 2 {
			contains(t, faults(r, "--data", data), c.want...)
		}
		if c.rebuild != nil {
			r.MustRun(append(c.rebuild, "--data", data)...)
			if report := r.MustRun("verify", "--data", data); strings.Contains(report, "will follow") {
				t.Fatalf("a rebuild left a lag:\n%s", report)
			}
		}
	}

	editViews(r.Path("data"), func(db *pebble.DB) error { return db.Delete([]byte("r/records/orders/1"), nil) })
	r.Serve()
	contains(t, fails(r, "verify"), "DAMAGED  views", "next: stop the server")
	contains(t, fails(r, "rebuild"), "stop the server")
}

func TestALostKeyIsFound(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	keyOf := func(content string) (session, path string) {
		agent := r.Agent()
		agent.Do(client.StateCommitted, write("page", content))
		return agent.Session.Session, r.Path("data/tenants/default/keys/sessions/" + agent.Session.Session)
	}
	erased, _ := keyOf("one")
	missing, missingKey := keyOf("two")
	wrong, wrongKey := keyOf(strings.Repeat("large", 50<<10))
	r.MustRun("erase", erased)
	contains(t, r.MustRun("verify"), "ok       keys")

	key := must(os.ReadFile(wrongKey))
	r.Check(os.Remove(missingKey))
	r.Check(os.WriteFile(wrongKey, make([]byte, len(key)), 0o600))
	contains(t, faults(r), "keys: keys/sessions/"+missing, "keys: keys/sessions/"+wrong, "put the key back")
	r.Stop()
	r.Check(os.WriteFile(wrongKey, key, 0o600))
	if found := faults(r); strings.Count(found, "keys: ") != 1 || !strings.Contains(found, missing) {
		t.Fatalf("with one key back: %s", found)
	}

	r.MustRun("backup", "backup.tar.gz")
	r.MustRun("backup", "restore", "backup.tar.gz", "--data", "restored")
	contains(t, faults(r, "--data", "restored"), missing)
	r.MustRun("erase", missing)
	r.MustRun("verify")
}

func TestLagIsNotDamage(t *testing.T) {
	t.Parallel()
	r := smallLedger(t)
	r.Stop()
	old, views := copyOfData(r), r.Path("data/tenants/default/views")
	r.Serve()
	r.Agent().Do(client.StateCommitted, put("4", "4"))
	r.Kill()
	r.MustRun("verify")
	r.Check(os.RemoveAll(views))
	contains(t, r.MustRun("verify"), "the next start builds them")
	r.Check(os.Rename(filepath.Join(old, "tenants/default/views"), views))
	rewrite(t, r.Path("data"), eventStream, func(m []*nats.Msg) []*nats.Msg { return m[:5] })
	for range 2 {
		contains(t, r.MustRun("verify"), "rows match, as of frame", "5 messages match, as of event 5")
	}
}

func TestHeadsThatProveNothing(t *testing.T) {
	t.Parallel()
	r, other := smallLedger(t), smallLedger(t)
	head := r.MustRun("head")
	for text, want := range map[string]string{
		strings.Replace(head, `"epoch":1`, `"epoch":2`, 1): "signature is not valid",
		other.MustRun("head"):                              "and this is ledger",
		"{}":                                               "names no frame",
		"hello":                                            "is not a head",
	} {
		r.Write("head.json", text)
		contains(t, fails(r, "verify", "--head", "head.json"), want)
	}
	r.Write("head.json", head)
	r.Check(os.Remove(r.Path("data/tenants/default/keys/head.key")))
	contains(t, faults(r, "--head", "head.json"), "is not this ledger's")
	r.Stop()
	contains(t, r.MustRun("verify", "--head", "data/tenants/default/head"), "the head is not signed")
}

func TestOnlyAuditorsAndOperatorsAudit(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	token := r.Token("host", "host")
	for _, command := range []string{"verify", "head", "drift", "export", "tail"} {
		contains(t, fails(r, command, "--token", token), "auditor")
	}
}

func TestTheStockCLIReplaysBothStreams(t *testing.T) {
	t.Parallel()
	program, r := rig.Program(t, "nats"), rig.Start(t, rig.Options{})
	r.Agent().Do(client.StateCommitted, put("1", "1"), put("2", large("x", 100<<10)), write("a.txt", "a"))
	token := r.Token("audit", "auditor")
	head := readHead(r)
	cli := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, append([]string{"--inbox-prefix", "_INBOX.audit", "--timeout", "1m"}, args...)...)
		cmd.Env = []string{"HOME=" + r.Dir, "NATS_URL=" + r.NATSURL(), "NATS_TOKEN=" + token}
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("nats %v: %v", args, err)
		}
		return string(out)
	}
	lines := strings.Split(strings.TrimSpace(cli("sub", "--stream", eventStream, "--all", "--raw", "--count", fmt.Sprint(head.Position))), "\n")
	for n, line := range lines {
		contains(t, line, fmt.Sprintf(`"id":"%d"`, n+1))
	}
	contains(t, lines[head.Position-1], head.Hash)

	r.Check(os.Mkdir(r.Path("frames"), 0o700))
	cli("sub", "--stream", ledgerStream, "--all", "--count", fmt.Sprint(head.Seq), "--dump", r.Path("frames"))
	var chain events.Head
	for seq := range head.Seq {
		var m struct{ Data []byte }
		r.Check(json.Unmarshal(must(os.ReadFile(r.Path(fmt.Sprintf("frames/%d.json", seq+1)))), &m))
		var err error
		_, chain, err = chain.Next(m.Data)
		r.Check(err)
	}
	if chain != head.Head {
		t.Fatalf("the frames lead to %+v, and the head is %+v", chain, head.Head)
	}
}

func readHead(r *rig.Rig) audit.SignedHead {
	return must(audit.ReadHead(strings.NewReader(r.MustRun("head"))))
}
