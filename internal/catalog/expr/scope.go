package expr

import (
	"maps"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
)

// A Scope is what expressions see. Its byte slices are JSON; nil reads as null.
// Values are data: nothing in them is ever evaluated.
type Scope struct {
	Args, Before, After, Result []byte
	Item                        []byte // the element, in an inverse over a list
	Reads                       []byte // the results of the policy's reads, by name
	Reply                       *Reply
	Key                         string // step.key
	Session                     Session
	Now                         time.Time
	Env                         func(name string) (string, bool) // only under targets
}

// A Session is the part of a session that expressions see.
type Session struct {
	Agent, Requester string
	Params           []byte // nil reads as {}
	ParamsErased     bool   // then any use of them fails, and none takes a default
}

// A Reply is a target's answer.
type Reply struct {
	Status  int
	Body    []byte            // JSON; a body that was not JSON is a JSON string
	Headers map[string]string // by lower-case name

	Origin Origin // expressions do not see it
}

// An Origin is what a transport knows of where a reply came from. The zero
// Origin says that the target made the reply for this very request.
type Origin struct {
	Page   bool          // it is a web page that was not asked for, as a gateway sends
	Binary bool          // the body is not UTF-8, so its text is not all of it
	Cached bool          // a cache says that it gave the reply without asking the target
	AgeMax time.Duration // how long before the request it may have been made
	Expiry time.Duration // how much longer a cache may give it
}

// Vars is a set of the variables of a Scope.
type Vars uint

// The variables.
const (
	Args Vars = 1 << iota
	Before
	After
	Result
	Item
	ReplyVar
	Step
	SessionVar
	Now
	Env
	Changes // the rows that a step changed, which its prior state holds once they are known
	Reads
)

// variableNames is in the order of the constants.
var variableNames = [...]string{"args", "before", "after", "result", "item", "reply", "step", "session", "now", "env", "changes", "reads"}

// variableNamed returns 0 for a name that is no variable.
func variableNamed(name string) Vars {
	if i := slices.Index(variableNames[:], name); i >= 0 {
		return 1 << i
	}
	return 0
}

// IsVariable reports whether name is one of the variables.
func IsVariable(name string) bool { return variableNamed(name) != 0 }

func (v Vars) names() (names []string) {
	for i, name := range variableNames {
		if v&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// String lists the variables by name.
func (v Vars) String() string { return strings.Join(v.names(), ", ") }

// json returns a variable that is JSON throughout.
func (s *Scope) json(v Vars) (value []byte, ok bool) {
	switch v {
	case Args:
		return s.Args, true
	case Before:
		return s.Before, true
	case After:
		return s.After, true
	case Result:
		return s.Result, true
	case Item:
		return s.Item, true
	case Reads:
		return s.Reads, true
	case Changes:
		if changes, ok := userjson.Get(s.Before, "/"+rowset.Member); ok {
			return changes, true
		}
		return rowset.NewChanges().JSON(), true
	}
	return nil, false
}

func (s Session) params() []byte {
	if len(s.Params) == 0 {
		return []byte("{}")
	}
	return s.Params
}

// A run is one evaluation of one expression.
type run struct {
	scope     Scope
	expr      *Expr
	variables [len(variableNames)]ref.Val // converted on first use
	cost      int
	caseless  []string // see CaselessBool
}

// runName is how a node of the program finds its run. No expression can spell it.
const runName = "#run"

func runOf(frame *interpreter.ExecutionFrame) *run {
	r, _ := frame.ResolveName(runName)
	return r.(*run)
}

func (r *run) Parent() interpreter.Activation { return nil }

func (r *run) ResolveName(name string) (any, bool) {
	if name == runName {
		return r, true
	}
	i := slices.Index(variableNames[:], name)
	if i < 0 {
		return nil, false
	}
	if r.variables[i] == nil {
		r.variables[i] = r.variable(1 << i)
	}
	return r.variables[i], true
}

func (r *run) variable(v Vars) ref.Val {
	s, o := &r.scope, &object{run: r}
	switch v {
	case Now:
		return types.Timestamp{Time: s.Now.UTC()}
	case Step:
		o.add("key", types.String(s.Key))
	case SessionVar:
		o.add("agent", types.String(s.Session.Agent))
		o.add("requester", types.String(s.Session.Requester))
		if !s.Session.ParamsErased {
			o.addJSON("params", s.Session.params())
		}
	case ReplyVar:
		if s.Reply == nil {
			return types.NullValue
		}
		headers := &object{run: r}
		for _, name := range slices.Sorted(maps.Keys(s.Reply.Headers)) {
			headers.add(name, types.String(s.Reply.Headers[name]))
		}
		o.add("status", types.Int(s.Reply.Status))
		o.addJSON("body", s.Reply.Body)
		o.add("headers", headers)
	case Env:
		for _, p := range r.expr.paths {
			if p.variable == Env && s.Env != nil {
				if text, ok := s.Env(p.keys[0].name); ok {
					o.add(p.keys[0].name, types.String(text))
				}
			}
		}
	default:
		raw, _ := s.json(v)
		return r.fromJSON(raw)
	}
	return o
}
