package sim

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
)

// names are those of the items, and of the records.
var names = [...]string{"a", "b", "c"}

func indexOf(name string) int { return int(name[0] - 'a') }

// fields are x and y. Every value that an agent or an outsider writes is new,
// so a value tells who wrote it. Zero means none.
type fields [2]int

// A world is the outside systems: items whose fields are set, and entries
// (charges, refunds, mails) that are only ever added. It defends itself against
// nothing but a repeated key: a second refund is taken like the first.
type world struct {
	*sim
	items       [len(names)]fields
	rev         int
	revs        [len(names)]int // of each item, which is its entity tag
	conditional bool            // it gives those out, and honours If-Match
	values      int             // the last one given out
	entries     []*entry
	jobs        map[string]*job   // by step key: the latest write that was answered 202
	memory      map[string]memory // by idempotency key
}

type entry struct {
	id, cents int
	at        events.Time
	call      *call  // nil if a person made it
	answer    *entry // the refund, release or the like
}

type job struct{ done, failed bool }

type memory struct {
	reply expr.Reply
	until events.Time
}

func newWorld(s *sim) world {
	w := world{sim: s, jobs: map[string]*job{}, memory: map[string]memory{}}
	for i := range w.items {
		w.items[i] = fields{w.newValue(), w.newValue()}
	}
	return w
}

func (w *world) newValue() int {
	w.values++
	return w.values
}

func reply(status int, format string, args ...any) expr.Reply {
	return expr.Reply{Status: status, Body: fmt.Appendf(nil, format, args...)}
}

func (w *world) serve(m *message) expr.Reply {
	if !m.write {
		if w.fault(w.odds.reading, "read refused") {
			return reply(pick(w.sim, 400, 401, 423, 429, 500, 503, 503, 503), `{}`)
		}
		return w.read(m.path)
	}
	r := w.write(m)
	w.note("world: %s is answered %d %s", m.key, r.Status, r.Body)
	return r
}

func (w *world) read(path string) expr.Reply {
	kind, name, _ := strings.Cut(path[1:], "/")
	switch kind {
	case "items":
		item := w.items[indexOf(name)]
		r := reply(http.StatusOK, `{"x":%d,"y":%d,"rev":%d}`, item[0], item[1], w.rev)
		if w.conditional {
			r.Headers = map[string]string{"etag": w.tag(path)}
		}
		return r
	case "links":
		return reply(http.StatusOK, `{"item":%q}`, names[(indexOf(name)+1)%w.people.spread])
	case "echo":
		name, cents, _ := strings.Cut(name, "/")
		return reply(http.StatusOK, `{"item":%q,"cents":%s}`, name, cents)
	}
	switch c, j := w.oracle.calls[name], w.jobs[name]; {
	case w.fault(w.odds.reading, "look-up cannot tell"):
		return reply(http.StatusOK, `{"state":"indexing"}`)
	case c != nil && c.entry != nil:
		return reply(http.StatusOK, `{"state":"done","id":%d}`, c.entry.id)
	case j == nil:
		return reply(http.StatusOK, `{"state":"none"}`)
	case j.failed:
		return reply(http.StatusOK, `{"state":"failed"}`)
	}
	return reply(http.StatusOK, `{"state":"pending"}`)
}

func (w *world) tag(path string) string {
	return fmt.Sprintf(`"%d"`, w.revs[indexOf(strings.TrimPrefix(path, "/items/"))])
}

func (w *world) isPending(key string) bool { return w.jobs[key] != nil && !w.jobs[key].done }

func (w *world) write(m *message) expr.Reply {
	c := m.attempt.call
	switch {
	case w.fault(w.odds.refusal/2, "429"):
		r := reply(http.StatusTooManyRequests, `{}`)
		r.Headers = map[string]string{"retry-after": pick(w.sim, "", "1", "20", "3000")}
		return r
	case w.fault(w.odds.refusal/2, "4xx"):
		return reply(pick(w.sim, 400, 401, 404, 409, 423), `{}`)
	case w.fault(w.odds.unclear/2, "5xx before applying"):
		return reply(pick(w.sim, 408, 500, 503), `{}`)
	}
	if old, ok := w.memory[m.key]; ok && w.now < old.until {
		w.counts["key replayed"]++
		old.reply.Headers = map[string]string{"idempotent-replayed": "true"}
		return old.reply
	} else if ok {
		w.counts["key forgotten"]++
		delete(w.memory, m.key)
	}
	if m.ifMatch != "" && m.ifMatch != w.tag(m.path) {
		w.counts["412"]++
		return reply(http.StatusPreconditionFailed, `{}`)
	}
	var r expr.Reply
	switch {
	case w.fault(w.odds.refusal/3, "declined"):
		r = reply(http.StatusPaymentRequired, `{}`)
	case c.op.adds() && !c.op.hosted() && w.fault(w.odds.pending, "202"):
		r = w.accept(m)
	default:
		r = w.apply(m)
	}
	if w.remember(m, r); w.fault(w.odds.unclear/2, "5xx after applying") {
		return reply(http.StatusBadGateway, `{}`)
	}
	return r
}

func (w *world) remember(m *message, r expr.Reply) {
	if !m.keyed {
		return
	}
	known, ok := w.memory[m.key]
	if !ok {
		known.until = w.now.Add(keyLifetime)
	}
	w.memory[m.key] = memory{r, known.until}
}

// accept takes a write now, and does it or gives it up later.
func (w *world) accept(m *message) expr.Reply {
	j := &job{}
	w.jobs[m.key] = j
	w.after(pick(w.sim, w.lag(), w.upTo(timeout), w.upTo(20*time.Second)), func() {
		r := reply(http.StatusPaymentRequired, `{}`)
		if j.done, j.failed = true, w.oneIn(4); !j.failed {
			r = w.apply(m)
		}
		w.note("world: the job of %s ends with %d", m.key, r.Status)
		w.remember(m, r)
	})
	return reply(http.StatusAccepted, `{}`)
}

func (w *world) apply(m *message) expr.Reply {
	c := m.attempt.call
	w.oracle.landed(m.attempt)
	if c.op.adds() {
		c.entry = w.add(c, m.body.Cents, m.body.Of)
		c.result = reply(http.StatusOK, `{"id":%d}`, c.entry.id)
		return c.result
	}
	i := indexOf(strings.TrimPrefix(m.path, "/items/"))
	c.item, c.wants = i, fields{m.body.X, m.body.Y}
	c.result = reply(http.StatusOK, `{"old":%d}`, w.items[i][0])
	// A field is dropped only where the catalog gives the ledger a way to notice.
	noticed := c.op.ensured || c.op.noticed || c.op.guarded && c.Inverse > 0
	for f, value := range c.wants {
		if value != 0 {
			dropped := noticed && w.fault(w.odds.drop, "field dropped")
			if w.oracle.setting(m.attempt, i, f, dropped); !dropped {
				w.items[i][f] = value
			}
		}
	}
	w.rev++
	if w.revs[i]++; w.conditional {
		c.result.Headers = map[string]string{"etag": w.tag(m.path)}
	}
	w.note("world: item %s is %v", names[i], w.items[i])
	return c.result
}

func (w *world) add(c *call, cents, of int) *entry {
	e := &entry{id: len(w.entries) + 1, cents: cents, at: w.now, call: c}
	w.entries = append(w.entries, e)
	if w.oracle.adding(e, of); of != 0 {
		w.entries[of-1].answer = e
	}
	return e
}

// writeFromOutside changes a field behind the ledger's back.
func (w *world) writeFromOutside(item int) {
	value := w.newValue()
	w.items[item][pick(w.sim, 0, 0, 1)] = value
	w.rev++
	w.revs[item]++
	w.oracle.fromOutside[value] = true
	w.oracle.born[value], w.oracle.outside[item] = w.moments, w.moments
	w.note("world: an outsider makes item %s %v", names[item], w.items[item])
}
