package vault

import (
	"cmp"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// This file tells the rules where a secret is about to go, so that they can refuse it.
// A refusal costs more than a hidden value does, so neither goes by a match that may be chance.

// DropNames implements rules.Sealer.
func (v *Vault) DropNames(s *rules.State, session string, in *rules.Intent, key *string, steps []events.Step) (first rules.Exposure, err error) {
	v.storing.Lock()
	defer v.storing.Unlock()
	all := v.known.marks(s, s.Tenant().Catalog)
	if len(all.byOp) == 0 && !v.keys.used.Load() {
		return first, nil
	}
	w := &sealing{vault: v, known: &v.known, state: s}
	src := &source{catalog: all, owner: owner(session)}
	for i := range steps {
		if args := proposedArgs(src, &steps[i]); args.marks != nil && len(rootOf(args.payload.JSON, "").value) > 0 {
			if w.mark(&args, args.marks); args.whole != nil && writesModel(steps[i].Op) {
				first = cmp.Or(first, rules.Exposure{Step: i + 1, What: theModel})
			}
		}
	}
	var f finder
	if in != nil {
		f = w.finder([]*secrets{&w.intent(in).secrets})
	} else {
		f = w.finder(w.inParams(session))
	}
	if f.empty() {
		return first, w.err
	}
	exposes := func(step int, what string, texts ...string) bool {
		found := slices.ContainsFunc(texts, f.surelyIn)
		if found {
			first = cmp.Or(first, rules.Exposure{Step: step, What: what})
		}
		return found
	}
	if exposes(0, "the key", *key) {
		*key = ""
	}
	for i := range steps {
		step := &steps[i]
		if exposes(i+1, "its name", step.Name) {
			step.Name = ""
		}
		if exposes(i+1, "the name of a resource", belowTargets(step.Resources)...) {
			step.Resources = nil
		}
		if exposes(i+1, "a bind", pointersOf(step.Bind)...) {
			step.Bind = nil
		}
		if isLocal(step.Op) { // its changes list the fields of a patch
			exposes(i+1, "the name of a field", memberNames(rootOf(userjson.At(step.Args.JSON, "/patch"), ""))...)
		}
		if writesModel(step.Op) {
			exposes(i+1, theModel, string(step.Args.JSON))
		}
	}
	return first, w.err
}

const theModel = "the model"

// writesModel reports whether an op's arguments go into a model, which passes them on as defaults and in messages.
func writesModel(op string) bool {
	return op == catalog.Records+".define_model" || op == catalog.Records+".add_field"
}

// surelyIn reports whether a text holds a secret that is too long to be there by chance.
func (f finder) surelyIn(text string) bool {
	return slices.ContainsFunc(f.search(text), func(h hit) bool { return h.end-h.start >= anywhereBytesMin })
}

func belowTargets(resources []string) (names []string) {
	for _, name := range resources {
		names = append(names, strings.Join(resource.Split(name)[1:], "/"))
	}
	return names
}

func pointersOf(binds []events.Bind) (pointers []string) {
	for _, b := range binds {
		pointers = append(pointers, b.To, b.From)
	}
	return pointers
}

// memberNames returns those of an object, and of the objects in it.
func memberNames(n node) (names []string) {
	if len(n.value) == 0 || n.value[0] != '{' {
		return nil
	}
	children, _ := childrenOf(n)
	for _, child := range children {
		names = append(append(names, child.name), memberNames(child)...)
	}
	return names
}

// Withheld implements rules.Sealer.
func (v *Vault) Withheld(p events.Payload) ([]byte, error) {
	value, err := v.OpenUnerased(p)
	if err != nil || !p.HasSecret() {
		return value, err
	}
	set := &secrets{}
	if err := v.learn(set, p); err != nil {
		return nil, err
	}
	found := finder{[]*secrets{set}, new(int)}.redactions(rootOf(value, ""), nil, nil)
	return redacted(value, slices.DeleteFunc(found, func(h redaction) bool {
		return !slices.ContainsFunc(h.secrets, func(s *secret) bool { return s.name == h.name || len(textOf(s.value)) >= anywhereBytesMin })
	}))
}
