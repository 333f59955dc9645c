package sqltext

import "slices"

// ValuesOf returns which tokens make up the values that a statement puts into some columns, or compares with them.
// It knows COLUMN = VALUE, COLUMN IS, a column that is only listed, and an INSERT that lists its columns. With any other use
// of such a column, or an INSERT into one of their tables that lists none, it is not ok: then any of the statement's values may go there.
func (s Statement) ValuesOf(isTable, isColumn func(name string) bool) (values map[int]bool, ok bool) {
	v := placing{s, isTable, isColumn, map[int]bool{}, map[int]bool{}}
	depth, combines := 0, s.Has("union", "intersect", "except")
	for i, t := range s {
		switch {
		case t.Is("(", "["):
			depth++
		case t.Is(")", "]"):
			depth--
		case t.Is("insert"):
			if !v.insert(i + 1) {
				return v.values, false
			}
		case !t.IsName() || !isColumn(t.Text) || v.values[i] || v.listed[i] || s.At(i+1).Is("is"):
		case depth == 0 && !combines && s.isItem(i):
		case !s.At(i+1).Is("=") || !s.At(s.unqualified(i)-1).Is("set", ",", "where", "and", "or", "on"):
			return v.values, false
		case !v.value(i+2, s.until(i+2, ",", ";", "where", "from", "returning", "and", "or", "when", "then", "order", "limit")):
			return v.values, false
		}
	}
	return v.values, true
}

// isItem reports whether a name is all of an item of a select list, RETURNING, GROUP BY or ORDER BY.
func (s Statement) isItem(i int) bool {
	return s.At(s.unqualified(i)-1).Is("select", "distinct", "returning", "by", ",") &&
		s.At(i+1).Is("", ";", ",", "from", "asc", "desc", "having", "order", "limit", "offset")
}

// IsNumber reports whether a token is a number that is a value: not that of a param, nor a size in a cast.
func (s Statement) IsNumber(i int) bool {
	digits := func(t Token) bool { return t.Kind == Sign && t.Text != "" && isDigit(t.Text[0]) }
	open := i - 1
	if s.At(open).Is(",") && digits(s.At(open-1)) {
		open -= 2
	}
	return digits(s.At(i)) && !s.At(i-1).Is("$") && (!s.At(open).Is("(") || !s.At(open-1).IsName() || !s.At(open-2).Is(":"))
}

// StandsApart reports whether a number is seen to be no value of some columns: it counts or orders rows, or is set against another column.
func (s Statement) StandsApart(i int, isColumn func(name string) bool) bool {
	first := i // of a list of numbers
	for s.At(first-1).Is(",") && s.IsNumber(first-2) {
		first -= 2
	}
	switch lead := s.At(first - 1); {
	case lead.Is("limit", "offset", "first", "next", "by"), lead.Is("select") && s.At(first-3).Is("exists"),
		lead.Is("(") && s.At(first-2).Is("count", "numeric", "decimal", "varchar", "char"):
		return true
	}
	name := i - 1
	for s.At(name).Is("=", "<", ">", "!", "-") {
		name--
	}
	return name < i-1 && s.At(name).IsName() && !isColumn(s.At(name).Text) && s.At(s.unqualified(name)-1).Is("set", ",", "where", "and", "or", "on", "when")
}

type placing struct {
	Statement
	isTable, isColumn func(name string) bool
	values, listed    map[int]bool // listed are the columns of an INSERT
}

// value notes an expression, and reports whether nothing outside it goes into it.
func (v placing) value(start, end int) bool {
	for i := start; i < end; i++ {
		t := v.At(i)
		own := t.Is("null", "default", "true", "false", "excluded") || v.At(i+1).Is("(") || v.At(i-1).Is(":") ||
			v.isColumn(t.Text) && (!v.At(i-1).Is(".") || v.At(i-2).Is("excluded"))
		if v.values[i] = true; t.Is("select", "table") || t.IsName() && !own {
			return false
		}
	}
	return true
}

// insert reads what follows that word. In a MERGE no table does.
func (v placing) insert(i int) bool {
	concerned := slices.ContainsFunc(v.Statement, func(t Token) bool { return t.IsName() && v.isTable(t.Text) })
	if v.At(i).Is("into") {
		for i++; v.At(i + 1).Is("."); i += 2 {
		}
		if i++; v.At(i).Is("as") {
			i += 2
		}
		concerned = slices.ContainsFunc(v.Statement[:min(i, len(v.Statement))], func(t Token) bool { return t.IsName() && v.isTable(t.Text) })
	}
	if !v.At(i).Is("(") || v.At(i+1).Is("select", "with", "values", "table", "(") {
		return !concerned
	}
	var places []int
	columns, i := v.items(i)
	for n, c := range columns {
		if v.isColumn(v.At(c[0]).Text) {
			places, v.listed[c[0]] = append(places, n), true
		}
	}
	if places == nil {
		return true
	}
	if !v.At(i).Is("values") {
		return false
	}
	for lead := "values"; v.At(i).Is(lead) && v.At(i+1).Is("("); lead = "," {
		var row [][2]int
		row, i = v.items(i + 1)
		if len(row) != len(columns) || slices.ContainsFunc(places, func(n int) bool { return !v.value(row[n][0], row[n][1]) }) {
			return false
		}
	}
	return i >= len(v.Statement) || v.At(i).Is(";", ")", "on", "returning", "when")
}

// items returns the start and end of each in the list that opens at a token, and where the statement goes on.
func (s Statement) items(open int) (items [][2]int, next int) {
	for next = open; next == open || s.At(next).Is(","); {
		end := s.until(next+1, ",")
		items, next = append(items, [2]int{next + 1, end}), end
	}
	return items, next + 1
}

// until returns where an expression ends: at one of some words or signs outside its brackets, or at a bracket that it did not open.
func (s Statement) until(i int, ends ...string) int {
	for depth := 0; i < len(s) && (depth > 0 || !s[i].Is(ends...) && !s[i].Is(")", "]")); i++ {
		if s[i].Is("(", "[") {
			depth++
		} else if s[i].Is(")", "]") {
			depth--
		}
	}
	return i
}

// unqualified returns where a name starts, with the names and dots before it.
func (s Statement) unqualified(i int) int {
	for s.At(i - 1).Is(".") {
		i -= 2
	}
	return i
}

// TakesRows reports whether a statement may use a table's columns without naming them: by *, TABLE, a whole row or a list of aliases.
func (s Statement) TakesRows(table string) bool {
	names, aliases := map[string]bool{table: true}, map[int]bool{}
	for i, t := range s {
		if t.IsName() && t.Text == table {
			if s.At(i + 1).Is("as") {
				i++
			}
			if next := s.At(i + 1); next.IsName() && !next.Is(afterTable...) {
				names[next.Text], aliases[i+1] = true, true
			}
		}
	}
	for i, t := range s {
		before, after := s.At(i-1), s.At(i+1)
		switch {
		case t.Is("*") && before.Is("."):
			if qualifier := s.At(i - 2); names[qualifier.Text] || !qualifier.IsName() {
				return true
			}
		case t.Is("*"):
			if after.Is("from", ",", ")", "into") && !before.Is("(") {
				return true
			}
		case aliases[i]:
			if after.Is("(") {
				return true
			}
		case t.IsName() && names[t.Text] && !after.Is(".") && !s.At(s.unqualified(i)-1).Is("from", "join", "into", "update", "using", "only"):
			return true
		}
	}
	return false
}

// afterTable are the keywords that may follow a table which has no alias.
var afterTable = []string{
	"where", "join", "inner", "left", "right", "full", "cross", "natural", "on", "using", "group", "having", "order", "limit", "offset",
	"for", "union", "intersect", "except", "returning", "set", "select", "values",
}
