package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

func TestTheEventStreamIsBuiltWhenFirstRead(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	agent, token := r.Agent(), r.Token("shipping", "subscriber")
	var ids []string
	commit := func() {
		ids = append(ids, agent.Do(client.StateCommitted, put("notes", fmt.Sprint(len(ids)), `{}`)).ID)
	}
	exists := func() bool {
		_, err := os.Stat(r.Path("data/jetstream/jetstream/AMENDS/streams/AMENDS_EVENTS_default"))
		return !errors.Is(err, fs.ErrNotExist)
	}
	for range 70 { // past a checkpoint
		commit()
	}
	contains(t, "the metrics", scrape(r), `amends_consumer_lag_events{consumer="events",tenant="default"} 0`)
	contains(t, "the report", r.MustRun("verify"), "it is built when it is first read")
	r.Stop()
	r.MustRun("verify")
	r.MustRun("rebuild")
	r.Serve()
	equal(t, "whether the stream exists", exists(), false)

	var heard []string
	for line := range strings.Lines(r.MustRun("tail", "--token", token, "--limit", fmt.Sprint(len(ids)))) {
		heard = append(heard, strings.Fields(line)[3])
	}
	equal(t, "the commits heard", heard, ids)

	// From now on it is kept, whether or not anyone reads it.
	r.Stop()
	r.Serve()
	r.Agent().Do(client.StateCommitted, put("notes", "last", `{}`))
	r.Stop()
	contains(t, "the report", r.MustRun("verify"), fmt.Sprintf("%d messages match\n", strings.Count(r.MustRun("export"), "\n")))
}
