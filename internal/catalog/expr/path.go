package expr

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"example.com/amends/internal/base/userjson"
)

// A path is a variable and the keys that the source spells out after it: args.lines[0].sku.
type path struct {
	variable Vars
	keys     []key
	tested   bool // it stands in has()
}

type key struct {
	name     string // or an index, in digits
	pointer  string // name as a JSON Pointer
	index    bool
	optional bool // its absence is no error
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// prefix spells the variable and its first n keys.
func (p path) prefix(n int) string {
	text := p.variable.String()
	for _, k := range p.keys[:n] {
		switch {
		case k.index:
			text += "[" + k.name + "]"
		case identifier.MatchString(k.name):
			text += "." + k.name
		default:
			text += "[" + strconv.Quote(k.name) + "]"
		}
	}
	return text
}

func (p path) check(allowed Vars) error {
	if p.variable&allowed == 0 {
		return fmt.Errorf("%s is not available here; %s", p.variable, available(allowed))
	}
	// A read that has failed must not pass for one that found nothing.
	if p.variable == Reads && (len(p.keys) == 0 || p.keys[0].optional || p.keys[0].index || p.tested && len(p.keys) == 1) {
		return errors.New("name one of the policy's reads, as in reads.charge, without has() or ? for the read itself")
	}
	if len(p.keys) == 0 {
		if p.variable == Env {
			return errors.New("name one environment variable, as in env.API_KEY")
		}
		return nil
	}
	name := p.keys[0].name
	if fields := fixedFields[p.variable]; fields != nil && fields[name] == nil {
		known := slices.Sorted(maps.Keys(fields))
		return fmt.Errorf("%s has no field %q%s; its fields are %s", p.variable, name, userjson.Suggest(name, known), strings.Join(known, ", "))
	}
	if p.variable == ReplyVar && name == "headers" && len(p.keys) > 1 {
		if lower := strings.ToLower(p.keys[1].name); lower != p.keys[1].name {
			return fmt.Errorf("header names are in lower case: write reply.headers[%q]", lower)
		}
	}
	return nil
}

// follow returns the JSON that lies as far along p as s goes, and how many keys
// lead there. It returns nil where the way does not start in JSON or text.
func (p path) follow(s *Scope) (value []byte, followed int) {
	value, ok := s.json(p.variable)
	if !ok {
		if len(p.keys) == 0 {
			return nil, 0
		}
		if value, ok = s.field(p.variable, p.keys[0].name); !ok {
			return nil, 0
		}
		followed = 1
	}
	if value = bytes.TrimSpace(value); len(value) == 0 {
		value = []byte("null")
	}
	for ; followed < len(p.keys); followed++ {
		k := p.keys[followed]
		child, ok := userjson.Get(value, k.pointer)
		if !ok || k.index != (value[0] == '[') {
			break
		}
		value = child
	}
	return value, followed
}

// field returns, as JSON, a field of a variable that is not JSON itself.
func (s *Scope) field(v Vars, name string) ([]byte, bool) {
	switch {
	case v == Step && name == "key":
		return userjson.String(s.Key), true
	case v == SessionVar && name == "agent":
		return userjson.String(s.Session.Agent), true
	case v == SessionVar && name == "requester":
		return userjson.String(s.Session.Requester), true
	case v == SessionVar && name == "params":
		return s.Session.params(), !s.Session.ParamsErased
	case v == ReplyVar && name == "body" && s.Reply != nil:
		return s.Reply.Body, true
	}
	return nil, false
}

type paths []path

func (ps paths) uses() (v Vars) {
	for _, p := range ps {
		v |= p.variable
	}
	return v
}

func (ps paths) touch(pointer string) bool {
	return slices.ContainsFunc(ps, func(p path) bool {
		var own string
		for _, k := range p.keys {
			own += k.pointer
		}
		return p.variable == Args && (strings.HasPrefix(own+"/", pointer+"/") || strings.HasPrefix(pointer+"/", own+"/"))
	})
}

func (ps paths) fields(v Vars) (names []string) {
	for _, p := range ps {
		if p.variable&v != 0 && len(p.keys) > 0 && !p.keys[0].optional && !p.keys[0].index {
			names = append(names, p.keys[0].name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A survey is what one walk over a syntax tree finds.
type survey struct {
	paths     paths
	words     []string
	loopCosts map[int64]int // the cost of one turn, by the id of the loop's condition
	locals    []string      // names that macros have bound, which hide variables
}

// walk returns the number of nodes in e.
func (s *survey) walk(e ast.Expr) (nodes int) {
	if p, ok := s.pathOf(e); ok {
		s.paths = append(s.paths, p)
		for _, k := range p.keys {
			s.words = append(s.words, k.name)
		}
		return 1 + len(p.keys)
	}
	var children []ast.Expr
	switch e.Kind() {
	case ast.LiteralKind:
		s.words = append(s.words, fmt.Sprint(e.AsLiteral().Value()))
	case ast.SelectKind:
		s.words = append(s.words, e.AsSelect().FieldName())
		children = append(children, e.AsSelect().Operand())
	case ast.CallKind:
		if e.AsCall().IsMemberFunction() {
			children = append(children, e.AsCall().Target())
		}
		children = append(children, e.AsCall().Args()...)
	case ast.ListKind:
		children, nodes = e.AsList().Elements(), literalCost
	case ast.MapKind:
		nodes = literalCost * (1 + e.AsMap().Size())
		for _, entry := range e.AsMap().Entries() {
			children = append(children, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			children = append(children, field.AsStructField().Value())
		}
	case ast.ComprehensionKind:
		nodes = s.walkLoop(e.AsComprehension())
	}
	for _, child := range children {
		nodes += s.walk(child)
	}
	return nodes + 1
}

func (s *survey) walkLoop(loop ast.ComprehensionExpr) (nodes int) {
	nodes = s.walk(loop.IterRange()) + s.walk(loop.AccuInit())
	outer := len(s.locals)
	s.locals = append(s.locals, loop.AccuVar())
	nodes += s.walk(loop.Result())
	s.locals = append(s.locals, loop.IterVar(), loop.IterVar2())
	turn := s.walk(loop.LoopCondition()) + s.walk(loop.LoopStep())
	s.loopCosts[loop.LoopCondition().ID()] = turn
	s.locals = s.locals[:outer]
	return nodes + turn
}

// pathOf reports whether e is a path and nothing else.
func (s *survey) pathOf(e ast.Expr) (p path, ok bool) {
	var operand ast.Expr
	var k key
	var tested bool
	switch e.Kind() {
	case ast.IdentKind:
		p.variable = variableNamed(strings.TrimPrefix(e.AsIdent(), "."))
		return p, p.variable != 0 && !slices.Contains(s.locals, e.AsIdent())
	case ast.SelectKind:
		tested = e.AsSelect().IsTestOnly()
		operand, k = e.AsSelect().Operand(), key{name: e.AsSelect().FieldName(), optional: tested}
	case ast.CallKind:
		function, args := e.AsCall().FunctionName(), e.AsCall().Args()
		k.optional = function == operators.OptSelect || function == operators.OptIndex
		if !k.optional && function != operators.Index {
			return p, false
		}
		switch literal := args[1].AsLiteral().(type) {
		case types.String:
			k.name = string(literal)
		case types.Int:
			k.name, k.index = strconv.FormatInt(int64(literal), 10), true
		default:
			return p, false
		}
		operand = args[0]
	default:
		return p, false
	}
	if p, ok = s.pathOf(operand); !ok || p.tested {
		return p, false
	}
	k.pointer = userjson.Child("", k.name)
	p.keys, p.tested = append(p.keys, k), tested
	return p, true
}
