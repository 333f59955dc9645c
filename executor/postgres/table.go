package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/target"
)

// A table is the shape of one, as a transaction finds it. It is read anew for
// each, so that a migration needs no restart and no image lacks a column.
type table struct {
	oid     uint32
	schema  string
	name    string
	label   string // SCHEMA.TABLE, less the schema public
	prefix  string // of its rows' resources
	quoted  string
	only    string // quoted, without the tables that inherit from it
	columns []column
	key     []column
	root    uint32 // of a partition: the table that it belongs to
	// indirect is set for a view, and for a partition, whose rows would have two names.
	indirect    bool
	rowSecurity bool // it may hide rows from this role
	ownTypes    bool // a column's type is not one of PostgreSQL's, so it may be or hold a domain
	visible     bool // the search path finds it by its name alone

	sealed     []string // the columns that hold secrets in this transaction's steps, though the config does not mark them
	*behaviour          // once it has been examined
}

type column struct {
	name, quoted string
	number       uint32
	typeName     string
	baseName     string // typeName without a length, to which a cast would cut a value
	*sqlType
	generated bool
	virtual   bool // it is generated, and a trigger does not see its value
	identity  bool // an update cannot set it
	notNull   bool
	keyIndex  uint32 // from 1
	// Of a key whose type is not PostgreSQL's. An extension's = need not be on the search path, and a domain over an enum has none.
	cast, operator string
}

// equals spells the condition that a key's column, which a qualifier leads to, has a value.
func (c column) equals(qualifier, value string) string {
	return fmt.Sprintf("%s%s%s %s %s%[3]s", qualifier, c.quoted, c.cast, cmp.Or(c.operator, "="), value)
}

const equalsQuery = `SELECT '::' || pg_catalog.format_type(t.oid, -1), (SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_catalog.pg_operator
	WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid AND oprnamespace = typnamespace) FROM pg_catalog.pg_type t WHERE t.oid = $1`

const firstUserOID = 16384

const shapeQuery = `SELECT n.nspname, c.relname, c.relkind, CASE WHEN c.relispartition THEN pg_catalog.pg_partition_root(c.oid)::oid END,
		a.attname, a.atttypid, pg_catalog.format_type(a.atttypid, a.atttypmod), a.attgenerated, array_position(k.conkey, a.attnum),
		c.relrowsecurity AND row_security_active(c.oid), c.oid, a.attnum, pg_catalog.format_type(a.atttypid, -1), a.attidentity = 'a', a.attnotnull,
		pg_catalog.pg_table_is_visible(c.oid)
	FROM pg_catalog.pg_class c
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
	LEFT JOIN pg_catalog.pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
	WHERE c.oid = CASE WHEN $1 LIKE '"%' THEN pg_catalog.to_regclass($1)::oid ELSE $1::text::oid END ORDER BY a.attnum`

func labelOf(schema, name string) string { return strings.TrimPrefix(schema+"."+name, "public.") }

func quoteListed(name string) string { return quote(strings.Split(name, ".")...) }

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// listed returns a table that the config allows, and whose rows can be named. With lock, its shape holds until the transaction ends.
func (tx *tx) listed(name string, lock bool) (*table, error) {
	if !tx.lists(name) {
		return nil, target.Failf("invalid", "the table %q is not among targets.%s.tables", name, tx.name)
	}
	if lock {
		if err := tx.run("LOCK TABLE ONLY " + quoteListed(name) + " IN ROW EXCLUSIVE MODE"); err != nil {
			return nil, err
		}
	}
	t, err := tx.shape(quoteListed(name))
	switch {
	case err != nil:
		return nil, err
	case t.indirect:
		return nil, target.Failf("invalid", "%s is a view or a partition; list the table that it belongs to, or use %s.sql", t.label, tx.name)
	case len(t.key) == 0:
		return nil, target.Failf("invalid", "%s has no primary key, so a row of it cannot be named; add one, or use %s.sql", t.label, tx.name)
	}
	tx.keys.Store(name, &table{prefix: t.prefix, key: t.key})
	return t, nil
}

// isListed reports whether the config allows the table with an OID.
func (tx *tx) isListed(oid uint32) (bool, error) {
	if tx.oids == nil {
		var quoted textList
		for _, name := range tx.tables {
			quoted.add([]byte(quoteListed(name)))
		}
		r, err := tx.query(`SELECT pg_catalog.to_regclass(name)::oid FROM unnest($1::text[]) name`, quoted.text())
		if err != nil {
			return false, err
		}
		for _, found := range r.rows {
			tx.oids = append(tx.oids, number(found[0]))
		}
	}
	return slices.Contains(tx.oids, oid), nil
}

func (tx *tx) shapeOf(oid uint32) (*table, error) { return tx.shape(fmt.Sprint(oid)) }

const codeNotFound = "not_found"

// shape returns the table with a quoted name, or an OID.
func (tx *tx) shape(id string) (*table, error) {
	if t := tx.shapes[id]; t != nil {
		return t, nil
	}
	r, err := tx.query(shapeQuery, []byte(id))
	if err != nil {
		return nil, err
	}
	if len(r.rows) == 0 {
		return nil, target.Failf(codeNotFound, "the database has no table %s; upper and lower case count", id)
	}
	first := r.rows[0]
	schema, name, kind := string(first[0]), string(first[1]), string(first[2])
	t := &table{
		oid: number(first[10]), schema: schema, name: name, label: labelOf(schema, name), quoted: quote(schema, name), root: number(first[3]),
		indirect: kind != "r" && kind != "p" || first[3] != nil, rowSecurity: isTrue(first[9]), visible: isTrue(first[15]),
	}
	if t.prefix, t.only = resource.Join(tx.name, t.label), t.quoted; kind == "r" {
		t.only = "ONLY " + t.quoted
	}
	for _, found := range r.rows {
		c := column{
			name: string(found[4]), quoted: quote(string(found[4])), number: number(found[11]), typeName: string(found[6]), baseName: string(found[12]),
			generated: len(found[7]) > 0, virtual: string(found[7]) == "v", identity: isTrue(found[13]), notNull: isTrue(found[14]), keyIndex: number(found[8]),
		}
		if c.sqlType, err = tx.typeOf(number(found[5])); err != nil {
			return nil, err
		}
		if c.keyIndex > 0 && c.oid >= firstUserOID {
			r, err := tx.query(equalsQuery, fmt.Append(nil, c.oid))
			if err != nil {
				return nil, err
			}
			c.cast, c.operator = string(r.rows[0][0]), string(r.rows[0][1])
		}
		t.ownTypes = t.ownTypes || number(found[5]) >= firstUserOID
		if t.columns = append(t.columns, c); c.keyIndex > 0 {
			t.key = append(t.key, c)
		}
	}
	slices.SortFunc(t.key, func(a, b column) int { return cmp.Compare(a.keyIndex, b.keyIndex) })
	t = cmp.Or(tx.shapes[fmt.Sprint(t.oid)], t)
	tx.shapes[id], tx.shapes[fmt.Sprint(t.oid)] = t, t
	return t, nil
}

// ignoresTable reports whether the config says that an undo leaves a whole table.
func (db *database) ignoresTable(label string) bool { return db.ignores(label, "*") }

// ignores reports whether it says so of a column. A table without a schema may be in any, unless two of that name are listed.
func (db *database) ignores(label, column string) bool {
	return slices.ContainsFunc(db.ignored, func(entry string) bool {
		table, ok := strings.CutSuffix(entry, "."+column)
		return entry == column || ok && (table == label || table == "public."+label ||
			strings.HasSuffix(label, "."+table) && (!db.lists(label) || !db.lists(table) && !db.lists("public."+table)))
	})
}

func (db *database) lists(name string) bool { return slices.Contains(db.tables, name) }

// leaves reports whether an undo leaves a table, given the names in its step.
func (db *database) leaves(t *table, named map[string]bool) bool {
	return db.ignoresTable(t.label) && (!named[t.name] || !t.visible && !named[t.schema])
}

// stored leaves out generated columns, which follow from the rest.
func (t *table) stored(r row) row {
	return slices.DeleteFunc(slices.Clone(r), func(m userjson.Member) bool {
		c, _ := t.column(m.Name)
		return c.generated
	})
}

func (t *table) column(name string) (column, bool) {
	i := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name })
	if i < 0 {
		return column{}, false
	}
	return t.columns[i], true
}

// resource names the row with a key as the database spells it, or is empty if r lacks part of the key.
func (t *table) resource(r row) string {
	name := t.prefix
	for _, c := range t.key {
		value := r.get(c.name)
		if value == nil || string(value) == "null" {
			return ""
		}
		text, ok := userjson.Text(value)
		if !ok {
			text = string(value)
		}
		if c.oid == pgtype.NumericOID && strings.Contains(text, ".") { // 1.50 and 1.5 are one key
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		name += "/" + resource.Escape(text)
	}
	return name
}

func names(columns []column) []string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.name
	}
	return list
}

func quotedList(qualifier string, columns []column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = qualifier + c.quoted
	}
	return strings.Join(list, ", ")
}
