package catalog

import (
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/amends/events"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/catalog/spec"
	"example.com/amends/internal/core/resource"
)

// UndoSuffix turns a tool's op into that of its undo function.
const UndoSuffix = ".undo"

// StateName is the member of before and after that holds what a tool's read function gave.
const StateName = "state"

// NoResult is the result of a function that a person has said applied, without saying what it returned. Null would pass for that.
const NoResult = `{"$unrecorded":"a person said that it applied, and gave no result"}`

// GivenResult is the argument of an undo that holds the result which a person has given in place of NoResult.
const GivenResult = "result"

// addFunction adds the capability that a process has declared, and its inverse.
func (c *Catalog) addFunction(r *compiler, op string, t *Target, s spec.Capability) {
	at, has := place{"capabilities", op}, *s.Function
	_, name, _ := strings.Cut(op, ".")
	tool := &Capability{
		Op: op, Name: name, Target: t, Description: s.Description, Class: events.Class(s.Class), CannotUndo: s.CannotUndo,
		NoPivot: s.Pivot != nil && !*s.Pivot, Retry: Retry(s.Retry), function: &has,
		Timeout: s.Timeout.Value(), Settle: s.Settle.Value(), KeyLifetime: s.KeyLifetime.Value(), PendingFor: s.PendingFor.Value(),
	}
	undo := *tool
	var marked, undoMarked []string
	tool.Input, tool.schema, marked = r.input(at.Key("input"), s.Input, anyPatterns)
	tool.plain = plainOf(tool.Input)
	for _, pointer := range s.Secret {
		if rest, ok := strings.CutPrefix(pointer, "/before"); ok {
			marked = append(marked, "/after/"+StateName+rest)
			pointer = "/before/" + StateName + rest
		}
		if rest, ok := strings.CutPrefix(pointer, "/result"); ok {
			undoMarked = append(undoMarked, "/args/"+GivenResult+rest)
		}
		marked = append(marked, pointer)
	}
	tool.setSecret(marked)
	if has.Database { // its target records and undoes it, as it does a statement
		tool.BuiltIn, tool.KeyLifetime, tool.inverse = true, spec.DurationMax, []inverseCall{{op: t.Name + "." + restoreName}}
		tool.settleByKey()
	}
	if has.Read {
		tool.Reads = []Read{{Name: StateName, Call: &Call{Tool: op, Body: r.text(at, "${{ args }}", expr.Args)}}}
	}
	if has.Lookup {
		tool.Lookup = &Lookup{ByKey: true}
	}
	if c.Capabilities[op] = tool; !has.Undo {
		return
	}
	undo.Op, undo.Name, undo.Description = op+UndoSuffix, name+UndoSuffix, "Take back "+op+"."
	undo.Class, undo.CannotUndo, undo.InverseOnly = events.Irreversible, "There is no redo: to have the step back, call the tool again.", true
	undo.Input, undo.schema, _ = r.input(at, []byte("{}"), nil)
	undo.setSecret(undoMarked)
	if undo.function = (&spec.Function{Read: has.Read}); undo.Retry == RetryLookup && !has.Read {
		undo.Retry = RetryManual // the tool's lookup knows only of its runs
	}
	tool.inverse, c.Capabilities[undo.Op] = []inverseCall{{op: undo.Op}}, &undo
}

// anyPatterns lets through what Go cannot match, such as a look-ahead. The process checks arguments with its own schema.
func anyPatterns(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return regexp.Compile("")
}

// NamedResources returns a tool's resources, given those that its process named. Nil says that no process did.
func (c *Capability) NamedResources(given []string) []string {
	switch {
	case given != nil:
		return given
	case c.function.Resources:
		return []string{c.Target.Name} // it could be any
	case c.function.Read:
		return []string{resource.Join(c.Target.Name, c.Name)} // nobody else may come between its read and its undo
	}
	return nil
}
