package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

// A target is a real one, as a history needs it.
type target interface {
	shape() shape
	enter(place string) // an empty one, where all that follows happens
	step(op) client.Step
	read() world // not through a step

	lossPercent() int // of runs that lose a reply: less where that takes long
	lose(l loss, send func())
	down() bool // the outage after a loss has begun
	mend()
}

// A shared target is one that others write to as well.
type shared interface {
	write(top string, w world) // makes what is at and below top as in w
}

const (
	quickBackoff = "backoff: {tries: 12, first: 2ms, max: 50ms}"
	// A write whose reply is lost may hold its run up until its time-out has passed.
	shortTimeout = "timeout: 2s"
)

func fields(o op) []byte {
	named := map[string]string{}
	for p, value := range o.values {
		named[path.Base(p)] = value
	}
	text, _ := json.Marshal(named) // strings always encode
	return text
}

// crash kills the server as soon as a run shows at its target, and starts it again.
func crash(r *rig.Rig, t target, send, meanwhile func()) {
	before := t.read()
	send()
	for deadline := time.Now().Add(100 * time.Millisecond); maps.Equal(t.read(), before) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Microsecond)
	}
	r.Kill()
	meanwhile()
	r.Serve()
}

// recordStore has no reply to lose, so its server is killed while it works.
type recordStore struct {
	rig        *rig.Rig
	collection string
}

func newRecords(r *rig.Rig) target { return &recordStore{rig: r} }

func (*recordStore) shape() shape         { return rows }
func (s *recordStore) enter(place string) { s.collection = place }
func (*recordStore) lossPercent() int     { return 1 }
func (*recordStore) down() bool           { return false }
func (*recordStore) mend()                {}

func (s *recordStore) lose(_ loss, send func()) {
	send()
	s.rig.Kill()
	s.rig.Serve()
}

func (s *recordStore) step(o op) client.Step {
	switch o.kind {
	case "insert":
		return rig.Step("records.create", `{"collection":%q,"id":%q,"value":%s}`, s.collection, o.path, fields(o))
	case "update":
		return rig.Step("records.patch", `{"collection":%q,"id":%q,"patch":%s}`, s.collection, o.path, fields(o))
	}
	return rig.Step("records.delete", `{"collection":%q,"id":%q}`, s.collection, o.path)
}

func (s *recordStore) read() world {
	w := world{}
	for name, text := range s.rig.Records(s.collection) {
		var record map[string]string
		s.rig.Check(json.Unmarshal([]byte(text), &record))
		w[path.Base(name)] = folder
		for field, value := range record {
			w[path.Base(name)+"/"+field] = value
		}
	}
	return w
}

// database is reached through a proxy, which loses the reply to a COMMIT.
type database struct {
	*line
	db    *targettest.Database
	place string
}

func newPostgres(r *rig.Rig) target {
	d := &database{line: &line{}, db: targettest.Postgres(r.T)}
	d.db.SQL(`CREATE TABLE things (place text, id text, a text, b text, PRIMARY KEY (place, id))`)
	config := fmt.Sprintf("targets:\n  db: {type: postgres, url: %q, tables: [things], %s}\ncapabilities:\n", d.db.URLAt(d.proxy(r, d.db.Address)), quickBackoff)
	for _, name := range []string{"insert", "update", "delete", "restore"} {
		config += fmt.Sprintf("  db.%s: {%s}\n", name, shortTimeout)
	}
	r.Write("amends.yaml", config+rig.Everything)
	return d
}

func (*database) shape() shape         { return rows }
func (d *database) enter(place string) { d.place = place }
func (*database) lossPercent() int     { return 8 }

func (d *database) step(o op) client.Step {
	key := fmt.Sprintf(`"place":%q,"id":%q`, d.place, o.path)
	switch o.kind {
	case "insert":
		return rig.Step("db.insert", `{"table":"things","row":{%s,%s}`, key, fields(o)[1:])
	case "update":
		return rig.Step("db.update", `{"table":"things","key":{%s},"set":%s}`, key, fields(o))
	}
	return rig.Step("db.delete", `{"table":"things","key":{%s}}`, key)
}

func (d *database) read() world {
	w := world{}
	for _, text := range strings.Fields(d.db.SQL(`SELECT id, a, b FROM things WHERE place = $1`, d.place)) {
		row := strings.Split(text, "|")
		w[row[0]], w[row[0]+"/a"], w[row[0]+"/b"] = folder, row[1], row[2]
	}
	return w
}

func (d *database) write(top string, w world) {
	switch id, field, _ := strings.Cut(top, "/"); {
	case field != "":
		d.db.SQL(`UPDATE things SET `+field+` = $3 WHERE place = $1 AND id = $2`, d.place, id, w[top])
	case w[id] == "":
		d.db.SQL(`DELETE FROM things WHERE place = $1 AND id = $2`, d.place, id)
	default:
		d.db.SQL(`INSERT INTO things VALUES ($1, $2, $3, $4)`, d.place, id, w[id+"/a"], w[id+"/b"])
	}
}

// A directory is a place on the disk.
type directory struct {
	rig         *rig.Rig
	root, place string
	away        string // where the place is during an outage
}

func (d *directory) at(p string) string { return filepath.Join(d.root, cmp.Or(d.away, d.place), p) }

func (d *directory) enter(place string) {
	d.place = place
	d.rig.Check(os.MkdirAll(d.at(""), 0o755))
}

func (d *directory) read() world {
	w := world{}
	// What a write under way takes away in the middle of this is simply not there.
	_ = fs.WalkDir(os.DirFS(d.at("")), ".", func(p string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || p == ".":
		case entry.IsDir():
			w[p] = folder
		default:
			content, _ := os.ReadFile(d.at(p))
			w[p] = cmp.Or(string(content), "empty")
		}
		return nil //nolint:nilerr // see above
	})
	return w
}

func (d *directory) write(top string, w world) {
	if w[top] == "" {
		d.rig.Check(os.RemoveAll(d.at(top)))
	}
	for _, p := range w.tree(top).paths() {
		if w[p] == folder {
			d.rig.Check(os.Mkdir(d.at(p), 0o755))
		} else {
			d.rig.Check(os.WriteFile(d.at(p), []byte(w[p]), 0o644))
		}
	}
}

// site is the files target. Its replies are lost with the server, and in its
// outage a symlink stands where the place was, so that no look-up can tell.
type site struct{ directory }

func newFiles(r *rig.Rig) target {
	r.Write("amends.yaml", fmt.Sprintf("targets:\n  site: {type: files, root: ./site, %s}\n%s", quickBackoff, rig.Everything))
	return &site{directory{rig: r, root: r.Path("site")}}
}

func (*site) shape() shape     { return files }
func (*site) lossPercent() int { return 3 }
func (s *site) down() bool     { return s.away != "" }

func (s *site) lose(l loss, send func()) {
	crash(s.rig, s, send, func() {
		if place := s.at(""); l.outage {
			s.away = s.place + ".away"
			s.rig.Check(os.Rename(place, s.at("")))
			s.rig.Check(os.Symlink(s.away, place))
		}
	})
}

func (s *site) mend() {
	if away := s.at(""); s.down() {
		s.away = ""
		// In the moment between the two, the place would seem to be empty.
		s.rig.Signal(syscall.SIGSTOP)
		defer s.rig.Signal(syscall.SIGCONT)
		s.rig.Check(errors.Join(os.Remove(s.at("")), os.Rename(away, s.at(""))))
	}
}

func (s *site) step(o op) client.Step {
	p := s.place + "/" + o.path
	switch o.kind {
	case "write":
		return rig.Step("site.write", `{"path":%q,"content":%q}`, p, o.values[o.path])
	case "edit":
		return rig.Step("site.edit", `{"path":%q,"old":%q,"new":%q}`, p, o.old, o.values[o.path])
	case "move":
		return rig.Step("site.move", `{"from":%q,"to":%q}`, p, s.place+"/"+o.to)
	case "mkdir":
		return rig.Step("site.mkdir", `{"path":%q}`, p)
	}
	return rig.Step("site.delete", `{"path":%q,"recursive":true}`, p)
}

// wrapped is the official filesystem server under the catalog that wrap writes for it, behind a relay.
type wrapped struct {
	*line
	directory
}

var (
	backoffLine    = regexp.MustCompile(`backoff: \{.*\}`)
	capabilityLine = regexp.MustCompile(`(?m)^  "?filesystem\.\w+"?:( &\w+)?\n`)
	commandLine    = regexp.MustCompile(`(?m)^    command: .*`)
)

func newWrapped(r *rig.Rig) target {
	root, err := filepath.EvalSymlinks(r.T.TempDir())
	r.Check(err)
	w := &wrapped{&line{}, directory{rig: r, root: root}}
	server := mcptest.Filesystem(r.T, root)
	config := r.MustRun(append([]string{"wrap", "--print-catalog", "--"}, server...)...)
	command, _ := json.Marshal(w.relayTo(r, server)) // strings always encode
	config = commandLine.ReplaceAllLiteralString(config, "    command: "+string(command))
	config, _, _ = strings.Cut(config, "\nagents:")
	config = capabilityLine.ReplaceAllString(config, "$0    "+shortTimeout+"\n    settle: 10ms\n")
	if !strings.Contains(config, shortTimeout) { // each lost reply would then fence its path for 40 s
		r.T.Fatalf("the catalog's capabilities were not found in:\n%s", config)
	}
	r.Write("amends.yaml", backoffLine.ReplaceAllString(config, quickBackoff)+"\n"+rig.Everything)
	return w
}

func (*wrapped) shape() shape     { return served }
func (*wrapped) lossPercent() int { return 3 }

func (w *wrapped) step(o op) client.Step {
	switch o.kind {
	case "write":
		return rig.Step("filesystem.write_file", `{"path":%q,"content":%q}`, w.at(o.path), o.values[o.path])
	case "edit":
		return rig.Step("filesystem.edit_file", `{"path":%q,"edits":[{"oldText":%q,"newText":%q}]}`, w.at(o.path), o.old, o.values[o.path])
	case "move":
		return rig.Step("filesystem.move_file", `{"source":%q,"destination":%q}`, w.at(o.path), w.at(o.to))
	}
	return rig.Step("filesystem.create_directory", `{"path":%q}`, w.at(o.path))
}
