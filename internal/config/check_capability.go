package config

import (
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/catalog/spec"
	"example.com/amends/internal/core/resource"
)

var readName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// find returns the node at a place, or nil.
func (l *loader) find(at place) *node {
	n := l.root
	for _, key := range at {
		if n, _ = n.Child(key); n == nil {
			break
		}
	}
	return n
}

// written reports whether the file has anything at a place, be it right or wrong.
func (l *loader) written(at place) bool { return l.find(at) != nil }

func (l *loader) positive(at place, d *spec.Duration) {
	if d.Value() == 0 && l.written(at) {
		l.fail(at, "write a longer time, or leave it out", "cannot be zero")
	}
}

// A capabilityCheck looks for the mistakes in one capability that still let it compile.
type capabilityCheck struct {
	*loader
	at    place
	c     *catalog.Capability
	s     spec.Capability
	reads []string // the names that before and after hold at the place being checked
}

func (l *loader) checkCapability(op string) {
	k := capabilityCheck{loader: l, at: place{"capabilities", op}, c: l.catalog.Capabilities[op], s: l.spec.Capabilities[op]}
	if k.c == nil {
		l.fail(k.at, diag.Suggest(op, l.catalog.Ops(catalog.Patterns{resource.TargetOf(op) + ".*"})), "a %s target has only its built-in capabilities", l.spec.TargetType(op))
		return
	}
	if k.c.Target.Type == catalog.Process {
		l.fail(k.at, "remove it; agents, rules and budgets here can name it all the same", "a process declares its own tools")
		return
	}
	if k.c.BuiltIn {
		k.builtIn()
		return
	}
	if k.c.Name != "" && !plainName.MatchString(k.c.Name) {
		l.fail(k.at, "after the target and one dot, "+plainNameRule, "not a valid name for a capability")
	}
	k.checkSchema(k.at.Key("input"))
	k.readsInOrder()
	k.call(k.at.Key("call"), k.s.Call)
	k.sources(k.at, map[string]spec.Expr{"applied": k.s.Applied, "failed": k.s.Failed, "pending": k.s.Pending, "result": k.s.Result, "ensure": k.s.Ensure})
	if p := k.s.Preview; p != nil {
		k.sources(k.at.Key("preview"), map[string]spec.Expr{"before": p.Before, "after": p.After})
	}
	if k.s.Pending == "false" {
		k.warn(k.at.Key("pending"), "if a 202 means done, write applied: reply.status == 202", "only adds replies that are pending, so this changes nothing")
	}
	k.positive(k.at.Key("timeout"), k.s.Timeout)
	k.positive(k.at.Key("key_lifetime"), k.s.KeyLifetime)
	k.positive(k.at.Key("pending_for"), k.s.PendingFor)
	k.class()
	k.retry()
	k.resources()
	k.secrets()
	k.sources(k.at.Key("inverse"), map[string]spec.Expr{"when": k.s.Inverse.When, "restores": k.s.Inverse.Restores})
	if k.s.Inverse.Restores != "" && k.c.Class != events.Reversible {
		k.fail(k.at.Key("inverse", "restores"), "remove it, or make the class reversible", "applies only to a reversible capability")
	}
	for i, call := range k.s.Inverse.Calls {
		k.inverse(k.at.Key("inverse", "calls").Index(i), call)
	}
}

func (k *capabilityCheck) builtIn() {
	addable := []string{"subject", "delay", "secret"}
	if k.c.Target.Type == catalog.Postgres {
		addable = append(addable, "timeout")
		k.positive(k.at.Key("timeout"), k.s.Timeout)
	}
	for _, field := range yamlNames(reflect.TypeFor[spec.Capability]()) {
		if k.written(k.at.Key(field)) && !slices.Contains(addable, field) {
			k.fail(k.at.Key(field), "remove it; a config can add only "+strings.Join(addable[1:], ", ")+" and "+addable[0], "%s is built in", k.c.Op)
		}
	}
	if k.c.InverseOnly && k.c.Delay > 0 {
		k.fail(k.at.Key("delay"), "remove it", "an inverse is never delayed")
	}
	k.secrets()
	for _, name := range k.c.NamingArgs() {
		if k.isSecret(place{"args", name}) {
			k.fail(k.at.Key("secret"), "mark only the contents as secret", "args.%s names a resource, and those names are stored in the clear", name)
		}
	}
}

func (k *capabilityCheck) class() {
	if !k.oneOf(k.at.Key("class"), k.s.Class, string(events.Read), string(events.Reversible), string(events.Compensable), string(events.Irreversible)) {
		return
	}
	if k.c.Captured {
		k.captured()
		return
	}
	hasInverse := len(k.s.Inverse.Calls) > 0
	switch k.c.Class {
	case events.Read:
		for _, field := range []string{"inverse", "cannot_undo"} {
			if k.written(k.at.Key(field)) {
				k.fail(k.at.Key(field), "remove it, or change the class", "a read changes nothing, so there is nothing to undo")
			}
		}
		if call := k.s.Call; call != nil && slices.Contains([]string{"PUT", "PATCH", "DELETE"}, call.Method) {
			k.warn(k.at.Key("class"), "give it the class of a write", "a %s usually changes something, and a read is never unwound", call.Method)
		}
	case events.Irreversible:
		if hasInverse {
			k.fail(k.at.Key("inverse"), "remove it, or make the class compensable", "an irreversible capability has no inverse")
		} else if strings.TrimSpace(k.s.CannotUndo) == "" {
			k.fail(k.at.Key("cannot_undo"), "tell an approver why, such as cannot_undo: A sent mail cannot be recalled.", "is missing, and an irreversible capability needs it")
		}
	default:
		at := k.at.Key("inverse")
		if k.written(at.Key("calls")) {
			at = at.Key("calls")
		}
		if !hasInverse {
			k.fail(at, "add inverse: [{op: TARGET.NAME, args: {…}}], or make the class irreversible",
				"is missing or empty, and a %s capability needs an inverse", k.c.Class)
		}
	}
	conditional := k.s.Inverse.When != "" || slices.ContainsFunc(k.s.Inverse.Calls, func(call spec.InverseCall) bool { return call.When != "" })
	if k.written(k.at.Key("forceable")) && k.c.Class != events.Reversible {
		k.fail(k.at.Key("forceable"), "remove it", "applies only to a capability that is reversible")
	}
	if k.written(k.at.Key("pivot")) && k.c.Class != events.Irreversible && !conditional {
		k.fail(k.at.Key("pivot"), "remove it", "applies only to a capability that is irreversible, or whose inverse has a when")
	}
	if k.c.Class == events.Reversible && len(k.s.Reads) == 0 {
		k.warn(k.at, "add reads, or make the class compensable", "has no reads, so its inverse cannot be read back and an outside change goes unseen")
	}
	if k.c.Unaddressed() {
		k.warn(k.at, "add resources, naming what it changes", "has no resources, and no read or URL that says what it changes, so all such writes to its target take turns")
	}
}

func (k *capabilityCheck) retry() {
	if k.c.Target.Type == catalog.Postgres {
		k.settledByKey()
		return
	}
	k.oneOf(k.at.Key("retry"), k.s.Retry, string(catalog.RetrySafe), string(catalog.RetryLookup), string(catalog.RetryManual))
	at, lookup := k.at.Key("lookup"), k.s.Lookup
	repeatable := k.c.Class == events.Reversible || k.c.Class == events.Read
	if call := k.c.Call; k.c.Retry == catalog.RetrySafe && !repeatable && call != nil &&
		call.Method == http.MethodPost && call.IdempotencyHeader == "" && call.Uses()&expr.Step == 0 {
		k.warn(k.at.Key("retry"), "add idempotency_header to the call, or use retry: lookup or manual", "is safe, but the POST carries no key, so a retry may do it twice")
	}
	if lookup == nil {
		if k.c.Retry == catalog.RetryLookup && !k.written(at) {
			k.fail(k.at.Key("retry"), "add lookup: {call: …, applied: …, absent: …}, or use retry: manual", "is lookup, but there is no lookup")
		} else if k.s.Pending != "" {
			k.warn(k.at.Key("pending"), "add a lookup", "without a lookup, a pending reply cannot be followed up")
		}
		return
	}
	k.call(at.Key("call"), lookup.Call)
	k.sources(at, map[string]spec.Expr{"applied": lookup.Applied, "absent": lookup.Absent, "failed": lookup.Failed, "result": lookup.Result})
	if lookup.Applied == "" {
		k.fail(at.Key("applied"), "add an expression over reply that is true if the call took effect", "is missing")
	}
	if lookup.Absent == "" && k.c.Retry == catalog.RetryLookup {
		k.warn(at, "add absent: an expression over reply that is true if the call left no trace", "has no absent, so a call that never arrived waits for a person")
	}
	if call := k.c.Call; call != nil && k.c.Target.Type != catalog.NATS && call.IdempotencyHeader == "" && call.Uses()&expr.Step == 0 &&
		(k.c.Lookup.Call.Uses()|k.c.Lookup.Applied.Uses()|k.c.Lookup.Absent.Uses())&expr.Step != 0 {
		k.fail(at, "send ${{ step.key }} in the call too", "looks for step.key, which the call never sends, so it would find every call absent and have it sent again")
	}
	if !k.c.Lookup.ByKey && !repeatable {
		k.warn(at, "send ${{ step.key }} in the call, and look it up by that",
			"does not mention step.key, so it can never confirm a step that is not reversible")
	}
}

// settledByKey refuses the fields that say how other targets settle an unknown outcome.
func (k *capabilityCheck) settledByKey() {
	for _, field := range []string{"retry", "lookup", "settle", "key_lifetime", "pending", "pending_for"} {
		if k.written(k.at.Key(field)) {
			k.fail(k.at.Key(field), "remove it", "a postgres target settles every unknown outcome by itself, from the table %s", catalog.StepsTable)
		}
	}
}

// readsInOrder leaves every read's name in k.reads. A read sees only those before it.
func (k *capabilityCheck) readsInOrder() {
	for i, read := range k.s.Reads {
		at := k.at.Key("reads").Index(i)
		k.call(at.Key("call"), read.Call)
		k.sources(at, map[string]spec.Expr{"when": read.When, "each": read.Each, "found": read.Found, "absent": read.Absent, "value": read.Value})
		if read.Found != "" && !strings.Contains(string(read.Found), "reply.status") {
			k.fail(at.Key("found"), "name the status, such as reply.status == 422 && …", "does not test reply.status")
		}
		for j, pointer := range read.Ignore {
			if pointer == "" || userjson.CheckPointer(pointer) != nil {
				k.fail(at.Key("ignore").Index(j), "write a JSON Pointer into the read's value, such as /updated_at", "%q is not a pointer to a field", diag.Brief(pointer))
			}
		}
		if !readName.MatchString(read.Name) {
			k.fail(at.Key("name"), "name it with letters, digits and underscores, so that before.NAME can select it", "is missing or not valid")
		} else if slices.Contains(k.reads, read.Name) {
			k.fail(at.Key("name"), "rename one of them", "an earlier read is also named %q", read.Name)
		}
		k.reads = append(k.reads, read.Name)
	}
}

func (k *capabilityCheck) resources() {
	if len(k.s.Resources) > catalog.ResourcesMax {
		k.fail(k.at.Key("resources"), "name a parent that covers several", "there are more than %d", catalog.ResourcesMax)
	}
	for i, r := range k.s.Resources {
		at := k.at.Key("resources").Index(i)
		if catalog.HasEmptySegment(embedded.ReplaceAllString(r.Name, "x")) {
			k.fail(at.Key("name"), "write a path below the target, such as customers/${{ args.id }}", "is empty, or has an empty segment")
		}
		used := append(templateMentions(r.Name), mentions(string(r.Path))...)
		lists := mentions(string(r.Each))
		k.names(at, slices.Concat(used, lists))
		for _, m := range used {
			if m[0] != "item" {
				continue
			}
			for _, list := range lists {
				if len(lists) == 1 && strings.TrimSpace(string(r.Each)) == strings.Join(list, ".") {
					list = list.Key("*").Key(m[1:]...)
				}
				used = append(used, list)
			}
		}
		for _, m := range used {
			if k.isSecret(m) {
				k.fail(at, "name the resource by something that is not secret", "%s is secret, and the names of resources are stored in the clear", m)
			}
		}
	}
}

func (k *capabilityCheck) isSecret(at place) bool {
	return slices.ContainsFunc(k.c.Secret, func(pointer string) bool {
		secret := diag.PlaceOf(pointer)
		return len(secret) > 0 && (at.Overlaps(secret) || secret.Overlaps(at))
	})
}

func (k *capabilityCheck) secrets() {
	for i, pointer := range k.s.Secret {
		at, path := k.at.Key("secret").Index(i), diag.PlaceOf(pointer)
		switch {
		case userjson.CheckPointer(pointer) != nil || len(path) == 0 || !slices.Contains([]string{"args", "result", "before", "after"}, path[0]):
			k.fail(at, "start it with /args, /result, /before or /after, such as /args/card", "%q is not a pointer into a step", diag.Brief(pointer))
		case path[0] == "args" || !k.c.BuiltIn:
			k.names(at, []place{path})
		}
	}
}

func (k *capabilityCheck) inverse(at place, s spec.InverseCall) {
	k.sources(at, map[string]spec.Expr{"when": s.When, "each": s.Each})
	k.templates(at.Key("args"), s.Args)
	op := k.catalog.Capabilities[s.Op]
	switch {
	case op == nil:
		return
	case op.InverseOnly || op.Target.Type == catalog.Records:
		k.fail(at.Key("op"), "name a declared capability, or a write of a files target", "%s cannot be the inverse of a declared capability", s.Op)
		return
	case op.Class == events.Read:
		k.fail(at.Key("op"), "name a capability that writes", "%s is a read, so it takes nothing back", s.Op)
		return
	case op.Schema() == nil:
		return
	}
	var computed []string
	spec.EachTemplate(s.Args, nil, func(inner place, text string) {
		unknown := inner
		if i := slices.IndexFunc(inner, spec.IsComputed); i >= 0 {
			unknown = inner[:i] // an object with a computed key could be any object
		}
		if !catalog.IsBound(unknown.Pointer(), computed) {
			computed = append(computed, unknown.Pointer())
		}
		to := place{"args"}.Key(inner...)
		marks := func(pointer string) bool { return to.Overlaps(diag.PlaceOf(pointer)) }
		if slices.ContainsFunc(templateMentions(text), k.isSecret) && !slices.ContainsFunc(op.Secret, marks) {
			k.warn(at.Key(to...), fmt.Sprintf("add %s to the secret of %s", to.Pointer(), s.Op), "passes a secret to an argument that is not secret")
		}
	})
	for _, f := range op.Faults(s.Args, computed) {
		if f.Suggestion == "" {
			f.Suggestion = "make it fit that capability's input"
		}
		k.fail(at.Key("args").Key(f.At...), f.Suggestion, "%s, by the input of %s", f.Message, s.Op)
	}
}

func (k *capabilityCheck) sources(at place, fields map[string]spec.Expr) {
	for field, s := range fields {
		k.names(at.Key(field), mentions(string(s)))
	}
}

func (k *capabilityCheck) templates(at place, value []byte) {
	spec.EachTemplate(value, at, func(at place, text string) { k.names(at, templateMentions(text)) })
}

// names reports the mentions of things that can never be there.
func (k *capabilityCheck) names(at place, used []place) {
	for _, m := range used {
		switch {
		case len(m) < 2 || m[1] == "*":
		case m[0] == "args":
			if f := k.c.Lacks(m[1:]); f != nil {
				k.fail(at, orAdd(f.Suggestion, "add it under input.properties"), "the input schema has no %s", m[:len(f.At)+1])
			}
		case (m[0] == "before" || m[0] == "after") && !slices.Contains(k.reads, m[1]):
			k.fail(at, orAdd(diag.Suggest(m[1], k.reads), "add a read with that name under reads"), "%s: no read that runs before this is named %q", m[:2], m[1])
		}
	}
}

func orAdd(suggestion, add string) string {
	switch {
	case strings.HasPrefix(suggestion, "did you mean"):
		return suggestion
	case strings.HasPrefix(suggestion, "use"):
		return add + ", or " + suggestion
	}
	return add
}
