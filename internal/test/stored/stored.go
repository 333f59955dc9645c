// Package stored reads back all that a ledger has stored, as its readers get it. A search of the
// files alone would miss what is compressed or encoded, and pass for the wrong reason.
package stored

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/test/rig"
	"example.com/amends/projector"
)

// Contents is all that the default tenant stores.
type Contents struct {
	Places map[string]string // what each holds for a reader who has no key
	Opened string            // every value and text of every event, secrets too, as far as the data folder's keys open them
}

// Read stores a control value in the clear, and fails unless it then finds that in every place. It calls stop before it reads the views.
func Read(r *rig.Rig, stop func()) Contents {
	r.T.Helper()
	control := "control-" + rand.Text()
	// Its arguments are stored even if it is refused.
	_, err := r.Agent().Submit(r.T.Context(), client.Intent{Steps: []client.Step{rig.Step("records.get", `{"collection":"control","id":%q}`, control)}})
	r.Check(err)
	c := Contents{Places: map[string]string{"an export": r.MustRun("export"), "the event stream": eventStream(r, control)}}
	archive := newBackup(r)
	stop()
	c.Places["a new backup's files"] = string(archive)
	c.Places["a new backup's events"], c.Opened = eventsIn(r, archive)
	c.Places["the rows of the views"] = rows(r)
	for place, text := range c.Places {
		if !strings.Contains(text, control) && place != "a new backup's files" {
			r.T.Fatalf("%s lacks a value that is stored in the clear, so a search of it shows nothing", place)
		}
	}
	if !strings.Contains(c.Opened, control) {
		r.T.Fatal("what the keys open lacks a value that is stored in the clear")
	}
	return c
}

// eventStream returns the messages up to the first that holds last.
func eventStream(r *rig.Rig, last string) string {
	name := "reader" + strings.ToLower(rand.Text())
	conn, err := nats.Connect(r.NATSURL(), nats.Token(r.Token(name, "auditor")), nats.CustomInboxPrefix("_INBOX."+name), nats.Timeout(rig.Patience))
	r.Check(err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(rig.Patience))
	r.Check(err)
	consumer, err := js.OrderedConsumer(r.T.Context(), "AMENDS_EVENTS_default", jetstream.OrderedConsumerConfig{})
	r.Check(err)
	messages, err := consumer.Messages()
	r.Check(err)
	defer messages.Stop()
	var all strings.Builder
	for {
		m, err := messages.Next(jetstream.NextMaxWait(rig.Patience))
		if err != nil {
			r.T.Fatalf("the event stream does not come to a value that is stored in the clear: %v", err)
		}
		if fmt.Fprintf(&all, "%s %v %s\n", m.Subject(), m.Headers(), m.Data()); bytes.Contains(m.Data(), []byte(last)) {
			return all.String()
		}
	}
}

func newBackup(r *rig.Rig) []byte {
	name := filepath.Join(r.T.TempDir(), "backup.tar.gz")
	r.MustRun("backup", name, "--tenant", "default")
	file, err := os.Open(name)
	r.Check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	r.Check(err)
	archive, err := io.ReadAll(unzipped)
	r.Check(err)
	return archive
}

type blobsByDigest map[string][]byte

func (b blobsByDigest) PutVersion(context.Context, []byte, []byte) (events.Blob, error) {
	return events.Blob{}, errors.ErrUnsupported
}

func (b blobsByDigest) Blob(_ context.Context, blob events.Blob) ([]byte, error) {
	return b[blob.Digest], nil
}

// eventsIn returns the values and texts of a backup's events: as they are, and opened.
func eventsIn(r *rig.Rig, archive []byte) (decoded, opened string) {
	var asStored, asOpened strings.Builder
	blobs := blobsByDigest{}
	keys, err := vault.Open(r.Path("data/tenants/default/keys"), blobs)
	r.Check(err)
	entries := tar.NewReader(bytes.NewReader(archive))
	for entry, err := entries.Next(); !errors.Is(err, io.EOF); entry, err = entries.Next() {
		r.Check(err)
		data, err := io.ReadAll(entries)
		r.Check(err)
		if blobs[path.Base(entry.Name)] = data; !strings.Contains(entry.Name, "/frames/") {
			continue
		}
		for _, e := range eventsOf(r, data, blobs) {
			events.Walk(e.Body, func(p *events.Payload) {
				value, err := keys.OpenUnerased(*p)
				r.Check(err)
				fmt.Fprintf(&asStored, "%s %s\n", e.Body.Kind(), p.JSON)
				fmt.Fprintf(&asOpened, "%s %s\n", e.Body.Kind(), value)
			}, nil)
			events.Strings(e.Body, func(text *string) {
				value, err := keys.OpenText(*text)
				r.Check(err)
				fmt.Fprintln(&asStored, e.Body.Kind(), *text)
				fmt.Fprintln(&asOpened, e.Body.Kind(), value)
			})
		}
	}
	return asStored.String(), asOpened.String()
}

func eventsOf(r *rig.Rig, data []byte, blobs blobsByDigest) (all []events.Event) {
	var frame events.Frame
	if r.Check(events.Unmarshal(data, &frame)); frame.Blob != nil {
		frame.Events = blobs[frame.Blob.Digest]
	}
	split, err := frame.Split()
	r.Check(err)
	for _, stored := range split {
		e, err := stored.Decode()
		r.Check(err)
		all = append(all, e)
	}
	return all
}

func rows(r *rig.Rig) string {
	var all strings.Builder
	r.Check(projector.Inspect(r.Path("data/tenants/default/views"), zerolog.Nop(), func(v *projector.View) error {
		return v.Rows(func(key string, value []byte) bool {
			fmt.Fprintf(&all, "%s %s\n", key, value)
			return true
		})
	}))
	return all.String()
}
