package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

const (
	searchBytesMax = 256
	// One page of attention stops after the intent with which it has read this many intents and steps, or bytes of arguments.
	searchedRowsMax  = 20_000
	searchedBytesMax = 16 << 20
)

// An attentionFilter picks the intents of one page of attention, and counts what that took.
type attentionFilter struct {
	projector.Filter
	words       []string // folded
	public      func(events.Payload) json.RawMessage
	rows, bytes int
}

func newAttentionFilter(r *request, q client.AttentionRequest) (f *attentionFilter, err error) {
	if q.State != "" {
		err = oneOf("state", q.State, intentStates...)
	}
	f = &attentionFilter{words: strings.Fields(resource.Fold(q.Search)), public: r.public, Filter: projector.Filter{
		State: q.State, Agent: q.Agent, Requester: q.Requester, Op: q.Op, Since: ledgerTime(q.Since), Until: ledgerTime(q.Until),
	}}
	return f, cmp.Or(err, bounded("search", q.Search, searchBytesMax), label("agent", q.Agent, nameBytesMax),
		label("requester", q.Requester, requesterBytesMax), label("subject", q.Subject, subjectBytesMax), label("op", q.Op, nameBytesMax))
}

func (f *attentionFilter) spent() bool {
	return f.rows >= searchedRowsMax || f.bytes >= searchedBytesMax
}

func (f *attentionFilter) passes(v *projector.View, in *rules.Intent) bool {
	f.rows++
	is := func(want, got string) bool { return want == "" || want == got }
	if !is(f.State, in.State()) || !is(f.Agent, in.Agent) || !is(f.Requester, in.Requester) || !f.Includes(in.ProposedAt) ||
		f.Subject != "" && !v.Concerns(in.ID, f.Subject) {
		return false
	}
	missing := without(slices.DeleteFunc(slices.Clone(f.words), func(word string) bool { return namesIntent(word, in) }), textsOf(in)...)
	if in.Approval != nil {
		missing = f.withoutValues(missing, in.Approval.Args)
	}
	op := f.Op
	for n := 1; n <= min(in.Steps, rules.StepsMax) && (op != "" || len(missing) > 0); n++ {
		f.rows++
		st := v.Step(in, n)
		for _, call := range slices.Concat([]rules.CallState{st.Forward}, st.Inverses) {
			if missing = f.withoutValues(without(missing, call.Op), call.Args); (catalog.Patterns{op}).Match(call.Op) {
				op = ""
			}
		}
	}
	return op == "" && len(missing) == 0
}

// namesIntent reports whether a word is a short form of an intent's id or its session's, or the key of one of its calls.
func namesIntent(word string, in *rules.Intent) bool {
	fits := func(id string) bool {
		return strings.HasPrefix(id, word) || len(word) >= idEndBytesMin && strings.HasSuffix(id, word)
	}
	return fits(in.ID) || fits(in.Session) || strings.HasPrefix(word, in.ID+"-")
}

func textsOf(in *rules.Intent) []string {
	texts := []string{in.Note, in.Key, in.Agent, in.Requester}
	for _, s := range in.Subjects {
		texts = append(texts, s.ID)
	}
	if in.Approval != nil {
		for _, ask := range in.Approval.Asks {
			texts = append(texts, ask.Rule)
		}
	}
	return texts
}

// without returns the words that are in none of some texts.
func without(words []string, texts ...string) []string {
	for i := 0; i < len(texts) && len(words) > 0; i++ {
		text := resource.Fold(texts[i])
		words = slices.DeleteFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	return words
}

// withoutValues looks in what a receipt would show of some JSON, so no search tells anything of a secret.
func (f *attentionFilter) withoutValues(words []string, p events.Payload) []string {
	if len(words) == 0 {
		return nil
	}
	f.bytes += p.Size()
	tokens := json.NewDecoder(bytes.NewReader(f.public(p)))
	tokens.UseNumber()
	for token, err := tokens.Token(); err == nil && len(words) > 0; token, err = tokens.Token() {
		if _, bracket := token.(json.Delim); !bracket && token != nil {
			words = without(words, fmt.Sprint(token))
		}
	}
	return words
}
