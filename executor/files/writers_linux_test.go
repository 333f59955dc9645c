package files

import (
	"os"
	"testing"

	"example.com/amends/internal/target"
)

func TestAFileThatIsOpenForWritingIsNotDropped(t *testing.T) {
	g := newRig(t)
	written := g.do("write", `{"path":"logs/app","content":"one"}`)
	log, err := os.OpenFile(g.at("logs/app"), os.O_WRONLY|os.O_APPEND, 0)
	g.must(err)
	defer log.Close()
	for _, r := range []target.Request{
		g.request("write", `{"path":"logs/app","content":""}`), g.request("delete", `{"path":"logs","recursive":true}`), g.restoring(written, false),
	} {
		if _, out := g.try(r); out.Verdict != target.Later {
			t.Fatalf("%s of an open file: %+v", r.Capability.Name, out)
		}
	}
	g.do("move", `{"from":"logs","to":"old"}`)
	_, err = log.WriteString(" two")
	g.must(err)
	g.holds("old/app", "one two")

	g.must(log.Close())
	reader, err := os.Open(g.at("old/app"))
	g.must(err)
	defer reader.Close()
	g.do("write", `{"path":"old/app","content":"three"}`)
}
