package catalog

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"example.com/amends/internal/inputfile"
	"example.com/amends/internal/userjson"
)

// expandedBytesMax bounds a config once its aliases are written out.
const expandedBytesMax = 4 * FileBytesMax

type position struct{ line, column int }

func positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{1, 1}
	}
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// A shape is a kind of YAML value, in the words that messages use.
type shape string

const (
	nothing  shape = "nothing"
	aText    shape = "text"
	aNumber  shape = "a number"
	aBool    shape = "true or false"
	aList    shape = "a list"
	aMapping shape = "a mapping"
)

// A node is a YAML value that knows its place, with aliases and merges resolved.
type node struct {
	position
	shape      shape
	scalar     []byte // as JSON
	text       string // a scalar, as written
	items      []*node
	members    []member
	unreadable bool // already reported
}

type member struct {
	position
	name  string
	value *node
}

func (n *node) child(key string) (*node, position) {
	for _, m := range n.members {
		if m.name == key {
			return m.value, m.position
		}
	}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.items) {
		return n.items[i], n.items[i].position
	}
	return nil, position{}
}

func (n *node) has(key string) bool {
	child, _ := n.child(key)
	return child != nil
}

// wrap makes n the only element of a list, or with a key the only member of a mapping.
func (n *node) wrap(key string) {
	inner := *n
	if key == "" {
		*n = node{position: n.position, shape: aList, items: []*node{&inner}}
	} else {
		*n = node{position: n.position, shape: aMapping, members: []member{{n.position, key, &inner}}}
	}
}

func (n *node) json() []byte {
	switch n.shape {
	case aMapping:
		members := make([]userjson.Member, len(n.members))
		for i, m := range n.members {
			members[i] = userjson.Member{Name: m.name, Value: m.value.json()}
		}
		return userjson.Object(members...)
	case aList:
		out := []byte{'['}
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(out, item.json()...)
		}
		return append(out, ']')
	case nothing:
		return []byte("null")
	}
	return n.scalar
}

// readYAML returns the tree of a file, or nil if it has none that can be checked.
func readYAML(r *report, text string) (root *node) {
	defer func() {
		// The parser panics on some malformed input, which must not end a server that reloads.
		if recover() != nil {
			r.failAt(position{1, 1}, "check the indentation, brackets and quotes", "the file is not valid YAML")
			root = nil
		}
	}()
	tokens := lexer.Tokenize(text)
	if t := tooDeep(tokens); t != nil {
		r.failAt(positionOf(t), "flatten it", "the value is nested more than %d deep", userjson.DepthMax)
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		syntaxProblem(r, text, err)
		return nil
	}
	t := tree{report: r, anchors: map[string]ast.Node{}, aliases: map[*ast.AliasNode]ast.Node{}}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root != nil {
			r.failAt(positionOf(doc.Body.GetToken()), "remove the --- line and join the two", "the file holds a second YAML document")
			break
		}
		root = t.read(doc.Body, 0)
	}
	switch {
	case t.overflow:
		return nil
	case root == nil:
		return &node{position: position{1, 1}, shape: nothing}
	}
	return root
}

// tooDeep finds nesting that would cost the parser quadratic memory.
func tooDeep(tokens token.Tokens) *token.Token {
	flow, run := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			run++
		default:
			run = 0
		}
		if flow+run > userjson.DepthMax {
			return t
		}
	}
	return nil
}

func syntaxProblem(r *report, text string, err error) {
	pos, message := position{1, 1}, err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		pos, message = positionOf(syntax.GetToken()), syntax.GetMessage()
	}
	suggestion := `check the indentation and brackets, and put quotes around a value that holds ": " or starts with a sign such as * or !`
	if lines := strings.Split(text, "\n"); pos.line <= len(lines) {
		switch line := lines[pos.line-1]; {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			suggestion = "indent with spaces, not tabs"
		case strings.Contains(line, "${{"):
			suggestion = `put quotes around a value that holds an expression: "${{ … }}"`
		}
	}
	r.failAt(pos, suggestion, "not valid YAML: %s", message)
}

// A tree turns the parser's nodes into ours. Each alias gets its own copy.
type tree struct {
	*report
	anchors  map[string]ast.Node
	aliases  map[*ast.AliasNode]ast.Node // fixed at first sight, since an anchor's name may be used again
	copying  int                         // aliases being expanded
	bytes    int
	overflow bool
}

func (t *tree) read(source ast.Node, depth int) *node {
	if source == nil {
		return &node{position: position{1, 1}, shape: nothing}
	}
	n := &node{position: positionOf(source.GetToken()), shape: nothing}
	if t.bytes += 8; !t.overflow && (t.bytes > expandedBytesMax || depth > userjson.DepthMax) {
		t.overflow = true
		t.failAt(n.position, "use fewer aliases and less nesting",
			"written out, the config is over %d MiB or nested more than %d deep", expandedBytesMax>>20, userjson.DepthMax)
	}
	if t.overflow {
		return n
	}
	switch source := source.(type) {
	case *ast.AnchorNode:
		n = t.read(source.Value, depth)
		if t.copying == 0 {
			t.anchors[source.Name.GetToken().Value] = source.Value
		}
	case *ast.AliasNode:
		return t.alias(n, source, depth)
	case *ast.MappingKeyNode:
		return t.read(source.Value, depth)
	case *ast.MappingNode:
		t.mapping(n, source.Values, depth)
	case *ast.MappingValueNode:
		t.mapping(n, []*ast.MappingValueNode{source}, depth)
	case *ast.SequenceNode:
		n.shape = aList
		for _, item := range source.Values {
			n.items = append(n.items, t.read(item, depth+1))
		}
	case *ast.TagNode:
		switch tag := source.Start.Value; {
		case tag == "!!map" || tag == "!!seq":
			return t.read(source.Value, depth)
		case strings.HasPrefix(tag, "!!"):
			t.scalar(n, source)
		default:
			t.refuse(n, "put the whole value in quotes", "YAML reads a value that starts with ! as a tag")
		}
	default:
		t.scalar(n, source)
	}
	return n
}

func (t *tree) refuse(n *node, suggestion, format string, args ...any) {
	n.unreadable = true
	t.failAt(n.position, suggestion, format, args...)
}

func (t *tree) alias(n *node, source *ast.AliasNode, depth int) *node {
	name := source.Value.GetToken().Value
	if _, seen := t.aliases[source]; !seen {
		t.aliases[source] = t.anchors[name]
	}
	if t.aliases[source] == nil {
		t.refuse(n, "put a value that starts with * in quotes", "YAML reads *%s as an alias, and no anchor has that name", brief(name))
		return n
	}
	t.copying++
	defer func() { t.copying-- }()
	return t.read(t.aliases[source], depth)
}

func (t *tree) scalar(n *node, source ast.Node) {
	value, err := inputfile.YAMLToJSON(source)
	if err != nil {
		t.refuse(n, "put it in quotes if it is text", "%v", err)
		return
	}
	t.bytes += len(value)
	n.scalar, n.text = value, string(value)
	switch value[0] {
	case '"':
		n.shape = aText
		if err := json.Unmarshal(value, &n.text); err != nil {
			t.refuse(n, "save the file as UTF-8", "%v", err)
		}
	case 't', 'f':
		n.shape = aBool
	case '{', '[':
		t.refuse(n, "remove the tag", "the tag does not fit the value")
	case 'n':
	default:
		n.shape = aNumber
		if source.Type() != ast.TagType {
			n.text = source.GetToken().Value
		}
	}
}

func (t *tree) mapping(n *node, pairs []*ast.MappingValueNode, depth int) {
	n.shape = aMapping
	if len(pairs) > 0 {
		n.position = positionOf(pairs[0].Key.GetToken())
	}
	lines := map[string]int{}
	var merged []*node
	for _, pair := range pairs {
		if pair.Key.IsMergeKey() {
			if value := t.read(pair.Value, depth+1); value.shape == aList {
				merged = append(merged, value.items...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, value := t.read(pair.Key, depth+1), t.read(pair.Value, depth+1)
		switch line, seen := lines[key.text]; {
		case key.unreadable || t.overflow:
		case key.shape == aList || key.shape == aMapping:
			t.failAt(key.position, `put quotes around a value that holds an expression: "${{ … }}"`, "a key must be text, not %s", key.shape)
		case seen:
			t.failAt(key.position, "remove one of them, or join the two", "%q is given twice; the first is on line %d", brief(key.text), line)
		default:
			lines[key.text] = key.line
			n.members = append(n.members, member{key.position, key.text, value})
		}
	}
	for _, other := range slices.DeleteFunc(merged, func(m *node) bool { return m.unreadable || t.overflow }) {
		if other.shape != aMapping {
			t.failAt(other.position, "write <<: *NAME, where NAME is the anchor of a mapping", "only a mapping can be merged")
		}
		for _, m := range other.members {
			if _, seen := lines[m.name]; !seen {
				lines[m.name] = m.line
				n.members = append(n.members, m)
			}
		}
	}
}
