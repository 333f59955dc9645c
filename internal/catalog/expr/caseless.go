package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"example.com/amends/internal/core/resource"
)

// CaselessBool is Bool, except that some paths and their parts are compared as a file system
// does that ignores case and Unicode normalization.
func (e *Expr) CaselessBool(s Scope, paths []string) (bool, error) {
	return e.truth(&run{scope: s, expr: e, caseless: paths})
}

// ignoreCase respells the arguments of a comparison, if it is about one of the run's caseless paths.
func (r *run) ignoreCase(function string, args []ref.Val) {
	if len(r.caseless) == 0 || len(args) != 2 {
		return
	}
	symmetric := function == operators.Equals || function == operators.NotEquals
	if !r.inPath(args[0]) && (!symmetric || !r.inPath(args[1])) {
		return
	}
	switch function {
	case operators.Equals, operators.NotEquals, "startsWith", "endsWith", "contains":
		args[0], args[1] = r.folded(args[0]), r.folded(args[1])
	case "matches":
		if pattern, ok := args[1].(types.String); ok {
			args[1] = "(?i)" + pattern
		}
	case operators.In:
		if among, ok := args[1].(traits.Iterable); ok {
			for it, wanted := among.Iterator(), r.folded(args[0]); it.HasNext() == types.True; {
				if element := it.Next(); r.folded(element).Equal(wanted) == types.True {
					args[0] = element
				}
			}
		}
	}
}

func (r *run) inPath(value ref.Val) bool {
	text, ok := value.(types.String)
	return ok && text != "" && slices.ContainsFunc(r.caseless, func(path string) bool { return strings.Contains(path, string(text)) })
}

func (r *run) folded(value ref.Val) ref.Val {
	text, ok := value.(types.String)
	if r.charge(1 + len(text)/parseBytesPerUnit); !ok {
		return value
	}
	return types.String(resource.Fold(string(text)))
}
