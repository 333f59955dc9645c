package catalog

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/catalog/spec"
	"example.com/amends/internal/core/resource"
)

// subjectVars are those that a capability's subject may use.
const subjectVars = expr.Args | expr.Before | expr.Result | expr.SessionVar

// The pointers by which a collection names its records' subject.
const (
	SubjectIsID    = "/id"
	SubjectInValue = "/value" // and then a field
)

// addSubjects compiles all that says whom a step, a session, a record or a row is about.
func (c *Catalog) addSubjects(r *compiler, s *spec.File) {
	for op, declared := range s.Capabilities {
		if capability := c.Capabilities[op]; capability != nil && declared.Subject != "" {
			capability.Subject, c.HasSubjects = r.expr(place{"capabilities", op, "subject"}, declared.Subject, subjectVars), true
		}
	}
	for name, declared := range s.Agents {
		if agent := c.Agents[name]; declared.Subject != "" {
			agent.Subject, c.HasSubjects = r.expr(place{"agents", name, "subject"}, declared.Subject, expr.SessionVar), true
			c.Agents[name] = agent
		}
	}
	for name, declared := range s.Targets {
		if len(declared.Subject) > 0 {
			c.Targets[name].Subject, c.HasSubjects = declared.Subject, true
		}
	}
	c.Collections = map[string]string{}
	for name, declared := range s.Collections {
		c.Collections[name], c.HasSubjects = declared.Subject, true
	}
	for _, capability := range c.Capabilities {
		capability.Erasable = c.HasSubjects || len(capability.Secret) > 0
	}
}

// CheckSubject says why a tool's subject could never name anyone, given its input schema.
func CheckSubject(subject spec.Expr, input []byte) error {
	if subject == "" {
		return nil
	}
	e, err := expr.Compile(string(subject), subjectVars)
	if err != nil {
		return err
	}
	var names []string
	members, _ := userjson.Members(userjson.At(input, "/properties"))
	for _, m := range members {
		names = append(names, m.Name)
	}
	for _, name := range e.Fields(expr.Args) {
		if names != nil && !slices.Contains(names, name) {
			return fmt.Errorf("the tool has no argument %q%s", name, userjson.Suggest(name, names))
		}
	}
	return nil
}

// SubjectID returns the form in which two ids are compared. An e-mail address is one person's in any case.
func SubjectID(id string) string {
	if id = strings.TrimSpace(id); strings.Contains(id, "@") {
		return strings.ToLower(id)
	}
	return id
}

// SubjectDigestInput returns the text whose keyed digest stands for an id, where the id itself is not stored.
func SubjectDigestInput(id string) []byte { return []byte("subject " + SubjectID(id)) }

// wholeNumber spells 42.0 and 4.2e1 as 42, since many programs write any number so.
func wholeNumber(number string) string {
	if n, err := strconv.ParseFloat(number, 64); err == nil && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
		return strconv.FormatInt(int64(n), 10)
	}
	return number
}

// SubjectsIn returns the ids in a JSON value: a text, a number, or a list of those.
func SubjectsIn(value []byte) (ids []string) {
	if items, ok := userjson.Elements(value); ok {
		for _, item := range items {
			ids = append(ids, SubjectsIn(item)...)
		}
		return ids
	}
	id, isText := userjson.Text(value)
	if !isText && len(value) > 0 && (value[0] == '-' || '0' <= value[0] && value[0] <= '9') {
		id = wholeNumber(string(value))
	}
	if id = strings.TrimSpace(id); id == "" || id == "[erased]" || id == "[secret]" {
		return nil
	}
	return []string{id}
}

// SubjectsFrom returns the ids that an expression gives. One that fails gives none, and stops no step.
func SubjectsFrom(e *expr.Expr, s expr.Scope) []string {
	value, err := e.JSON(s)
	if err != nil {
		return nil
	}
	return SubjectsIn(value)
}

// PointerOf returns where a record has its subject, or "".
func (c *Catalog) PointerOf(record string) string {
	if segments := resource.Split(record); len(segments) == 3 {
		return c.Collections[segments[1]]
	}
	return ""
}

// SubjectsOfRecord returns whom a record with this value is about.
func (c *Catalog) SubjectsOfRecord(record string, value []byte) []string {
	switch pointer := c.PointerOf(record); pointer {
	case "":
		return nil
	case SubjectIsID:
		return SubjectsIn(userjson.String(resource.Split(record)[2]))
	default:
		return SubjectsIn(userjson.At(value, strings.TrimPrefix(pointer, SubjectInValue)))
	}
}

// SubjectColumns returns those of a table that say whom its rows are about.
func (t *Target) SubjectColumns(table string) []string { return columnsOf(t.Subject, table) }
