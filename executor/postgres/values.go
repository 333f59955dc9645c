package postgres

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target"
)

// An sqlType says how a column's text is spelt in JSON.
//
// Invariant: text(json(x)) gives the database x again, and two values have the
// same JSON bytes only if they have the same text. Whatever has no such natural
// spelling is a string of the database's own text.
type sqlType struct {
	oid     uint32   // below any domains
	element *sqlType // of an array
}

// verbatim marks a json or jsonb value that is given as text: {"$json": "null"}.
const verbatim = "$json"

// nestingRoom is how many levels a value may lie below the top of a stored state or result.
const nestingRoom = 12

func (tx *tx) typeOf(oid uint32) (*sqlType, error) {
	if t, ok := tx.types.Load(oid); ok {
		return t.(*sqlType), nil
	}
	r, err := tx.query(`SELECT t.typbasetype, coalesce(e.oid, 0) FROM pg_catalog.pg_type t
		LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid AND e.typdelim = ',' WHERE t.oid = $1`, fmt.Append(nil, oid))
	if err != nil {
		return nil, err
	}
	t := &sqlType{oid: oid}
	for _, found := range r.rows {
		if base := number(found[0]); base != 0 {
			t, err = tx.typeOf(base)
		} else if element := number(found[1]); element != 0 {
			t.element, err = tx.typeOf(element)
		}
	}
	if err == nil {
		tx.types.Store(oid, t)
	}
	return t, err
}

func number(text []byte) uint32 {
	n, _ := strconv.ParseUint(string(text), 10, 32) // NULL is 0
	return uint32(n)
}

func (t *sqlType) isJSON() bool { return t.oid == pgtype.JSONOID || t.oid == pgtype.JSONBOID }
func (t *sqlType) isNumber() bool {
	return t.isInteger() || t.oid == pgtype.NumericOID || t.oid == pgtype.Float4OID || t.oid == pgtype.Float8OID
}

func (t *sqlType) isInteger() bool {
	return t.oid == pgtype.Int2OID || t.oid == pgtype.Int4OID || t.oid == pgtype.Int8OID
}

func (t *sqlType) isTime() bool {
	return t.oid == pgtype.TimestampOID || t.oid == pgtype.TimestamptzOID
}

// appendTime spells a time in UTC as RFC 3339 does. It is not ok for infinity, a year BC or one past 9999.
func appendTime(out, text []byte) (_ []byte, ok bool) {
	const date = len("2024-02-03")
	text, zoned := bytes.CutSuffix(text, []byte("+00"))
	if len(text) <= date || text[date] != ' ' || slices.ContainsFunc(text[date+1:], func(c byte) bool { return c != '.' && (c < '0' || c > ':') }) {
		return out, false
	}
	out = append(append(append(append(out, '"'), text[:date]...), 'T'), text[date+1:]...)
	if zoned {
		out = append(out, 'Z')
	}
	return append(out, '"'), true
}

// json spells a value that the database sent.
func (t *sqlType) json(text []byte) []byte { return t.appendJSON(make([]byte, 0, len(text)+4), text) }

func (t *sqlType) appendJSON(out, text []byte) []byte {
	switch {
	case text == nil:
		return append(out, "null"...)
	case t.element != nil:
		if value, ok := t.arrayJSON(text); ok {
			return append(out, value...)
		}
	case t.isJSON():
		return append(out, t.embed(text)...)
	case t.isTime():
		if out, ok := appendTime(out, text); ok {
			return out
		}
	case t.oid == pgtype.BoolOID:
		return strconv.AppendBool(out, isTrue(text))
	case t.isNumber() && text[len(text)-1] <= '9': // NaN and Infinity are strings
		return append(out, text...)
	}
	return userjson.AppendString(out, text)
}

// embed returns a document as itself, unless it would then read as something else or lose anything.
func (t *sqlType) embed(text []byte) []byte {
	nested := bytes.Join([][]byte{bytes.Repeat([]byte("["), nestingRoom), text, bytes.Repeat([]byte("]"), nestingRoom)}, nil)
	if userjson.Check(nested) == nil {
		compact, err := userjson.Compact(text)
		_, marked := verbatimText(compact)
		if err == nil && !marked && string(compact) != "null" && (t.oid == pgtype.JSONBOID || bytes.Equal(compact, text)) {
			return compact
		}
	}
	return userjson.Object(userjson.Member{Name: verbatim, Value: userjson.String(string(text))})
}

func verbatimText(value []byte) (text string, ok bool) {
	if members, _ := userjson.Members(value); len(members) == 1 && members[0].Name == verbatim {
		return userjson.Text(members[0].Value)
	}
	return "", false
}

// text spells a JSON value as a parameter; nil is NULL.
func (t *sqlType) text(value []byte) ([]byte, error) {
	if string(value) == "null" {
		return nil, nil
	}
	if t.isJSON() {
		if text, ok := verbatimText(value); ok {
			return append([]byte{}, text...), nil
		}
		return userjson.Compact(value)
	}
	if text, ok := userjson.Unquoted(value); ok {
		return text, nil
	}
	if value[0] != '{' && value[0] != '[' {
		return value, nil
	}
	if elements, ok := userjson.Elements(value); ok && t.element != nil {
		return t.arrayText(elements)
	}
	return nil, fmt.Errorf("its type does not take %s; give the value as PostgreSQL spells it, in a string", userjson.Kind(value))
}

// textIn returns the text of a column in a row that is on record.
func (c *column) textIn(r row) ([]byte, error) {
	value := r.get(c.name)
	if value == nil {
		return nil, target.Failf("invalid", "the column %s is not on record", c.quoted)
	}
	text, err := c.text(value)
	if err != nil {
		return nil, target.Failf("invalid", "the column %s is %s: %v", c.quoted, c.typeName, err)
	}
	return text, nil
}
