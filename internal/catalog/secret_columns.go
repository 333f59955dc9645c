package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/sqltext"
)

// Any stands for every table, or every column, in a target's Secret.
const Any = "*"

// SameTable reports whether two names may be of one table. One without a schema may be in any, so it errs towards yes.
func SameTable(a, b string) bool {
	return a == b || a == Any || b == Any || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}

// SecretColumns returns those of a table, which is named SCHEMA.TABLE, TABLE or Any.
func (t *Target) SecretColumns(table string) []string { return columnsOf(t.Secret, table) }

// columnsOf picks a table's among entries of the form TABLE.COLUMN.
func columnsOf(entries []string, table string) (columns []string) {
	for _, entry := range entries {
		if dot := strings.LastIndexByte(entry, '.'); dot > 0 && SameTable(entry[:dot], table) {
			columns = append(columns, entry[dot+1:])
		}
	}
	return columns
}

// shareSecrets makes a column that one row op's state marks a secret of every table, since a statement may show it too.
func (t *Target) shareSecrets(pointers []string) {
	for _, pointer := range pointers {
		at := append(userjson.Names(pointer), Any, Any, Any)
		if slices.Contains([]string{"before", "after", Any}, at[0]) && (at[1] == "row" || at[1] == Any) {
			t.Secret = append(slices.Clip(t.Secret), Any+"."+at[2])
		}
	}
}

// RowSecrets returns pointers like those of Secret, to where a built-in op has the secret columns of a table.
func (c *Capability) RowSecrets(table string) (pointers []string) {
	if !c.BuiltIn || c.TakesStatement() {
		return nil
	}
	for _, column := range c.Target.SecretColumns(table) {
		for _, at := range []string{"/args/row", "/args/set", "/result/row", "/before/row", "/after/row"} {
			pointers = append(pointers, userjson.Child(at, column))
		}
	}
	return pointers
}

const (
	// literalBytesMin is the length from which the ledger finds a secret in a text. A shorter string is found with its quotes.
	literalBytesMin = 3
	// numberBytesMin is the length from which even a number that stands apart is sealed, where it is not known which values go to a secret column.
	numberBytesMin = 4
)

// ColumnSecrets returns the places of secret columns in a call with some arguments. Where a statement's
// text does not show which of its values go there, all its params and literals are secret.
func (c *Capability) ColumnSecrets(args []byte) (pointers, literals []string) {
	text := func(pointer string) (string, bool) {
		value, _ := userjson.Get(args, pointer)
		return userjson.Text(value)
	}
	if !c.TakesStatement() {
		if table, ok := text("/table"); ok {
			return c.RowSecrets(table), nil
		}
		return c.RowSecrets(Any), nil
	}
	sql, given := text("/sql")
	tokens, err := sqltext.Split(sql)
	if err != nil || tokens.Verb() == "do" { // it will be refused, and stored, and a value may be anywhere in it
		return []string{everyParam, WholeStatement}, nil
	}
	var tables, columns []string
	names, wholeRows := tokens.Names(), false
	for _, entry := range c.Target.Secret {
		parts := strings.Split(entry, ".")
		table, column := parts[len(parts)-2], parts[len(parts)-1]
		tables, columns, wholeRows = append(tables, table), append(columns, column), wholeRows || column == Any && (table == Any || names[table])
	}
	isColumn := func(name string) bool { return slices.Contains(columns, name) }
	values, placed := tokens.ValuesOf(func(name string) bool { return slices.Contains(tables, name) || slices.Contains(tables, Any) }, isColumn)
	for i := 0; (!placed || wholeRows) && i < len(tokens); i++ {
		if tokens.IsNumber(i) && !tokens.StandsApart(i, func(name string) bool { return wholeRows || isColumn(name) }) {
			values[i] = true
		}
	}
	for i := range values {
		if tokens.IsNumber(i) && len(tokens[i].Text) < literalBytesMin { // the ledger could not find it, so this is refused too
			return []string{everyParam, WholeStatement}, nil
		}
	}
	placed = placed && given && !slices.Contains(columns, Any)
	params := map[int]bool{} // whether each is secret
	for i, t := range tokens {
		if n, err := strconv.Atoi(t.Text); err == nil && tokens.At(i-1).Is("$") {
			if secret, again := params[n]; again && secret != values[i] {
				placed = false // it also goes elsewhere, where an approver has to see it
			}
			params[n] = values[i]
		}
	}
	for i, t := range tokens {
		switch {
		case placed && !values[i]:
		case t.Kind == sqltext.Sign && (len(t.Text) >= numberBytesMin || values[i] && len(t.Text) >= literalBytesMin):
			literals = append(literals, t.Text)
		case t.Kind == sqltext.String,
			t.Kind == sqltext.Quoted && values[i] && !slices.Contains(columns, t.Text) && !tokens.At(i+1).Is(".", "(") && !tokens.At(i-1).Is(".", ":"): // a value in the wrong quotes
			if literals = append(literals, t.Written, t.Text); t.Written != "" && len(t.Written) < literalBytesMin {
				literals = append(literals, t.Quote+t.Written+t.Quote)
			}
		}
	}
	if !placed {
		return []string{everyParam}, literals
	}
	for _, n := range slices.Sorted(maps.Keys(params)) {
		if params[n] {
			pointers = append(pointers, "/args/params/"+strconv.Itoa(n-1))
		}
	}
	return pointers, literals
}

const everyParam = "/args/params/*"

// WholeStatement is among the ColumnSecrets of a statement whose secrets cannot be sealed apart from its text. It must not run.
const WholeStatement = "/args/sql"

// SecretParams returns pointers to the params of a statement that go only to secret columns, which an approver need not see.
func (c *Capability) SecretParams(args []byte) []string {
	if !c.TakesStatement() || len(c.Target.Secret) == 0 {
		return nil
	}
	pointers, _ := c.ColumnSecrets(args)
	if slices.Contains(pointers, everyParam) {
		return nil
	}
	return pointers
}
