// Package expr is the one expression language of catalog and policy: CEL, bare
// or inside ${{ }}. Evaluation is pure, bounded in cost, and safe for concurrent use.
//
// No error repeats a value from a Scope, since any of them may be a secret.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	// SourceBytesMax is the longest expression.
	SourceBytesMax = 16 << 10
	// OutputBytesMax is the largest value that an expression or a template may give.
	OutputBytesMax = 32 << 20
)

// An Expr is one compiled expression.
type Expr struct {
	source  string
	program cel.Program
	paths   paths
	whole   *path    // set if the expression is nothing but this path
	words   []string // the field names and strings in source, which errors may repeat
}

// Compile checks source, which may use only the allowed variables.
func Compile(source string, allowed Vars) (*Expr, error) {
	e := &Expr{source: source}
	switch {
	case strings.TrimSpace(source) == "":
		return nil, errors.New("the expression is empty")
	case len(source) > SourceBytesMax:
		return nil, e.fail(fmt.Errorf("it is longer than the limit of %d bytes", SourceBytesMax))
	case strings.HasPrefix(strings.TrimSpace(source), opening):
		return nil, e.fail(errors.New("this is already an expression; write it without ${{ }}"))
	}
	if err := e.compile(allowed); err != nil {
		return nil, e.fail(err)
	}
	return e, nil
}

func (e *Expr) compile(allowed Vars) error {
	lang := language()
	parsed, issues := lang.env.Parse(e.source)
	if issues.Err() != nil {
		return lang.explain(issues, allowed)
	}
	root := parsed.NativeRep().Expr()
	s := survey{loopCosts: map[int64]int{}}
	s.walk(root)
	for _, p := range s.paths {
		if err := p.check(allowed); err != nil {
			return err
		}
	}
	e.paths, e.words = s.paths, s.words
	if p, ok := s.pathOf(root); ok && !p.tested {
		e.whole = &p
	}
	checked, issues := lang.env.Check(parsed)
	if issues.Err() != nil {
		return lang.explain(issues, allowed)
	}
	var err error
	e.program, err = lang.env.Program(checked, cel.CustomDecoratorV2(lang.decorator(s.loopCosts)))
	return err
}

// String returns the source.
func (e *Expr) String() string {
	if e == nil {
		return ""
	}
	return e.source
}

func (e *Expr) mentions() paths {
	if e == nil {
		return nil
	}
	return e.paths
}

// Uses returns the variables that e mentions. A nil Expr uses none.
func (e *Expr) Uses() Vars { return e.mentions().uses() }

// Touches reports whether e's value may depend on the part of args at a JSON Pointer.
func (e *Expr) Touches(pointer string) bool { return e.mentions().touch(pointer) }

// Fields returns the top-level fields that e selects by name on the variables v, sorted.
// Those that it only tests, with has() or .?, are left out.
func (e *Expr) Fields(v Vars) []string { return e.mentions().fields(v) }

// Bool evaluates e. Any other type is an error.
func (e *Expr) Bool(s Scope) (bool, error) {
	if raw, ok := e.selected(&s); ok && (raw[0] == 't' || raw[0] == 'f') {
		return raw[0] == 't', nil
	}
	return e.truth(&run{scope: s, expr: e})
}

func (e *Expr) truth(r *run) (bool, error) {
	value, err := e.eval(r)
	if err != nil {
		return false, err
	}
	truth, ok := value.(types.Bool)
	if !ok {
		return false, e.fail(fmt.Errorf("it must give true or false, but gave %s", kindOf(value)))
	}
	return bool(truth), nil
}

// JSON evaluates e. An expression that only selects (args.a.b, reply.body[0])
// returns the very bytes, so 0.10 and integers of any length stay as they are.
// An empty optional is null.
func (e *Expr) JSON(s Scope) ([]byte, error) {
	value, err := e.optionalJSON(&s)
	if err == nil && value == nil {
		return []byte("null"), nil
	}
	return value, err
}

// optionalJSON returns nil for an empty optional.
func (e *Expr) optionalJSON(s *Scope) ([]byte, error) {
	raw, ok := e.selected(s)
	if !ok {
		value, err := e.eval(&run{scope: *s, expr: e})
		if err != nil || isAbsent(value) {
			return nil, err
		}
		if raw, err = toJSON(value); err != nil {
			return nil, e.fail(err)
		}
	}
	if len(raw) > OutputBytesMax {
		return nil, e.fail(errTooLarge)
	}
	return slices.Clip(raw), nil
}

// selected is the short way round CEL, for a plain path that leads to a value.
func (e *Expr) selected(s *Scope) ([]byte, bool) {
	if e.whole == nil {
		return nil, false
	}
	raw, followed := e.whole.follow(s)
	return raw, raw != nil && followed == len(e.whole.keys)
}

func (e *Expr) eval(r *run) (ref.Val, error) {
	value, _, err := e.program.Eval(r)
	if err != nil {
		return nil, e.fail(e.explain(err, &r.scope))
	}
	return value, nil
}
