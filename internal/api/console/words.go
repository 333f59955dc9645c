package console

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/cli/render"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/rules"
)

// shortIDBytes is how much of its end stands for an id.
const shortIDBytes = 8

// functions are what templates may call. None returns template.HTML, so all that they give is escaped.
var functions = template.FuncMap{
	"count":   render.Count,
	"waiting": render.Waiting,
	"actor":   rules.ActorInWords,
	"event":   eventOf,
	"words":   words,
	"tone":    tone,
	"when":    when,
	"instant": func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"clock":   func(t time.Time) string { return t.UTC().Format("15:04:05.000") },
	"short":   func(id string) string { return "…" + id[max(0, len(id)-shortIDBytes):] },
	"value":   showValue,
	"fields":  fieldsOf,
	"brief":   brief,
	"rule":    ruleOf,
	"subject": func(s client.Subject) string { return cmp.Or(s.ID, s.Ref) },
	"scope":   scopeOf,
	"minus":   func(a, b int) int { return a - b },
}

// words turns a name such as awaiting_approval or step.applied into words.
func words(name string) string { return strings.NewReplacer("_", " ", ".", " ").Replace(name) }

var tones = map[string]string{
	"committed": "good", "applied": "good", "stands": "good", "open": "good", "granted": "good",
	"proposed": "busy", "running": "busy", "prepared": "busy", "compensating": "busy",
	"awaiting_approval": "ask", "requested": "ask", "held": "ask",
	"compensated": "back", "compensation": "back", "undone": "back", "aborted": "back",
	"unknown": "bad", "stuck": "bad", "partial": "bad", "failed": "bad", "partly_undone": "bad", "kept": "bad",
}

// tone gives the colour of a state, or of an event's kind. The word is always shown with it.
func tone(name string) string { return cmp.Or(tones[name[strings.LastIndex(name, ".")+1:]], "quiet") }

func when(t time.Time) string {
	if t = t.UTC(); t.Year() != time.Now().UTC().Year() {
		return t.Format("2 Jan 2006, 15:04 UTC")
	}
	return t.Format("2 Jan, 15:04 UTC")
}

// eventOf names an event with the call that it is about, as in "step 2, inverse 1: applied".
func eventOf(m client.Moment) string {
	what := words(strings.TrimPrefix(m.Kind, "step."))
	switch {
	case m.Inverse > 0:
		return fmt.Sprintf("step %d, inverse %d: %s", m.Step, m.Inverse, what)
	case m.Step > 0:
		return fmt.Sprintf("step %d: %s", m.Step, what)
	}
	return what
}

// ruleOf names the rule behind a refusal, and never passes off a check of Amends' own as one that somebody wrote.
func ruleOf(f *client.Failure) string {
	why, own := rules.WhyAsked(f.Rule)
	switch {
	case !own:
		return "built-in check: " + why
	case f.Rule == "" || !slices.Contains(policyCodes, f.Code):
		return "built-in check: " + words(cmp.Or(f.Rule, f.Code))
	}
	return "rule " + f.Rule
}

// policyCodes are those of the refusals that a grant, a rule or a budget gives.
var policyCodes = []string{authority.CodeAuthority, authority.CodeBudget, rules.CodeDenied, rules.CodeExpired}

// scopeOf names what a halt covers.
func scopeOf(h client.Halt) string {
	switch {
	case h.Agent != "":
		return "The agent " + h.Agent
	case h.Session != "":
		return "The session " + h.Session
	case h.Target != "":
		return "The target " + h.Target
	}
	return "Everything"
}
