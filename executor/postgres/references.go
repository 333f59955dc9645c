package postgres

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"example.com/amends/events"
	"example.com/amends/internal/target"
)

// A reference is a foreign key that points at a table.
type reference struct {
	Name       string
	From       uint32   `json:",string"` // the table that has it
	Join       string   // matches its rows, c, with the row that they point at, t
	Columns    []string // that it points at
	Own        []string // its own
	OnDelete   bool     // the database changes its rows when that row is deleted
	OnUpdate   bool     // or when those columns change
	NotValid   bool     // its older rows may refer to none
	Triggered  bool     // its table has a statement trigger, which an action fires also where it finds no row
	Unreadable bool
	Hidden     bool // privileges or row security may hide its rows, though not from a cascade
}

const referencesQuery = `SELECT coalesce(json_agg(json_build_object('name', k.conname, 'from', k.conrelid, 'join', pairs.terms, 'columns', pairs.columns, 'own', pairs.own,
		'onDelete', k.confdeltype IN ('c', 'n', 'd'), 'onUpdate', k.confupdtype IN ('c', 'n', 'd'),
		'triggered', EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgtype & 1 = 0 AND tgtype & 24 > 0 AND tgname <> '` + deletesName + `'),
		'notValid', NOT k.convalidated, 'unreadable', unreadable, 'hidden', unreadable OR row_security_active(c.oid)) ORDER BY k.oid), '[]')
	FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid,
	LATERAL (SELECT string_agg(format('t.%I OPERATOR(%s.%s) c.%I%s', pa.attname, o.oprnamespace::regnamespace, o.oprname, ca.attname,
			CASE WHEN ca.attcollation NOT IN (0, pa.attcollation) THEN ' COLLATE ' || nullif(pa.attcollation, 0)::regcollation END), ' AND ') AS terms, json_agg(pa.attname) AS columns, json_agg(ca.attname) AS own,
			NOT has_schema_privilege(c.relnamespace, 'USAGE') OR NOT has_table_privilege(c.oid, 'SELECT') AS unreadable
		FROM unnest(k.conkey, k.confkey, k.conpfeqop) AS pair(child, parent, equals)
		JOIN pg_catalog.pg_operator o ON o.oid = pair.equals
		JOIN pg_catalog.pg_attribute ca ON ca.attrelid = k.conrelid AND ca.attnum = pair.child
		JOIN pg_catalog.pg_attribute pa ON pa.attrelid = k.confrelid AND pa.attnum = pair.parent) pairs
	WHERE k.contype = 'f' AND k.conparentid = 0
		AND (k.confrelid = $1::oid OR k.confrelid IN (SELECT relid FROM pg_catalog.pg_partition_tree($1::oid)))`

// references returns those that point at a table, which has been examined.
func (tx *tx) references(t *table) ([]reference, error) {
	if !t.Referred || t.references != nil {
		return t.references, nil
	}
	r, err := tx.query(referencesQuery, strconv.AppendUint(nil, uint64(t.oid), 10))
	if err == nil {
		err = json.Unmarshal(r.rows[0][0], &t.references)
	}
	return t.references, err
}

func (ref reference) toKey(t *table) bool {
	return !slices.ContainsFunc(ref.Columns, func(name string) bool { return !slices.Contains(names(t.key), name) })
}

func sets(e edit, columns []string) bool {
	return e.kind() == onDelete || e.kind() == onUpdate && len(parseRow(e.after).only(columns)) > 0
}

// acts reports whether the database would carry any of some edits on to the rows that refer.
func (ref reference) acts(edits []edit) bool {
	return slices.ContainsFunc(edits, func(e edit) bool {
		return (e.kind() == onDelete && ref.OnDelete || e.kind() == onUpdate && ref.OnUpdate) && sets(e, ref.Columns)
	})
}

// childOf returns the table that has a reference, as a whole and as the reference names it.
func (tx *tx) childOf(ref reference) (root, named *table, err error) {
	if named, err = tx.shapeOf(ref.From); err != nil || named.root == 0 {
		return named, named, err
	}
	root, err = tx.shapeOf(named.root)
	return root, named, err
}

// referrers visits the first rows that refer to those which a part is about to delete or change, unless the parts write them too.
func (tx *tx) referrers(p *part, ref reference, parts []*part, visit func(child *table, key row, parent string)) error {
	in := newInput(p.identity())
	var parents []edit
	for _, e := range p.edits {
		if sets(e, ref.Columns) {
			in.add(p.identify(e), nil)
			parents = append(parents, e)
		}
	}
	if parents == nil || ref.Unreadable {
		return nil
	}
	child, named, err := tx.childOf(ref)
	if err != nil {
		return err
	}
	own := map[string]bool{}
	for _, other := range parts {
		for _, e := range other.edits {
			if other.oid == child.oid && sets(e, ref.Own) {
				own[e.place()] = true
			}
		}
	}
	var params [][]byte
	sql := fmt.Sprintf("SELECT v.n, %s%s FROM %s JOIN %s t ON %s JOIN %s c ON %s AND (c.tableoid, c.ctid) <> (t.tableoid, t.ctid) LIMIT %d",
		placeOf("c"), alsoList("c.", child.key), in.source(&params), p.only, in.matches(), named.only, ref.Join, len(own)+conflictsMax)
	if in.err != nil {
		return in.err
	}
	_, err = tx.conn.query(tx.ctx, sql, params, func(values [][]byte) error {
		if !own[string(values[1])] {
			visit(child, parseRow(decodeRow(child.key, values[2:]).json()), p.resource(parseRow(parents[number(values[0])-1].before)))
		}
		return nil
	})
	return err
}

const codeCascade = "cascade"

// refuseCascade fails a write of one row that a foreign key would carry on to rows that are not captured.
func (tx *tx) refuseCascade(p *part) error {
	refs, err := tx.references(p.table)
	for _, ref := range refs {
		if !ref.acts(p.edits) || p.edits[0].kind() == onUpdate && ref.toKey(p.table) { // a key never changes
			continue
		}
		child, _, err := tx.childOf(ref)
		if err == nil {
			err = tx.examine(child)
		}
		if err != nil {
			return err
		}
		if listed, err := tx.isListed(child.oid); err != nil {
			return err
		} else if listed && child.Captured {
			continue
		}
		name, used := p.resource(parseRow(p.edits[0].before)), false
		if ref.Hidden {
			return ref.hides(name, child)
		}
		if err := tx.referrers(p, ref, nil, func(*table, row, string) { used = true }); err != nil {
			return err
		}
		if used {
			return target.Failf(codeCascade, "the foreign key %q would carry this write of %s on to rows of %s, and an undo could not bring those back; "+
				"list that table and run amends postgres install, or deal with its rows in earlier steps", ref.Name, name, child.label)
		}
	}
	return err
}

func (ref reference) hides(parent string, child *table) *events.Failure {
	return target.Failf(codeCascade, "the foreign key %q may carry this write of %s on to rows of %s, which this database role cannot see in full; "+
		"let it read all of that table", ref.Name, parent, child.label)
}

// dependents returns a conflict for each row that stands in the way of some writes, under its own name.
// hidden holds the tables in which a cascade may reach rows that the role does not see.
func (tx *tx) dependents(writes []*part) (conflicts []events.Conflict, hidden map[string]events.Conflict, err error) {
	hidden = map[string]events.Conflict{}
	for _, p := range writes {
		refs, err := tx.references(p.table)
		if err != nil {
			return nil, nil, err
		}
		for _, ref := range refs {
			if ref.Hidden && ref.acts(p.edits) {
				child, _, err := tx.childOf(ref)
				if err != nil {
					return nil, nil, err
				}
				hidden[child.label] = events.Conflict{Resource: p.subject(), Note: ref.hides(p.subject(), child).Message, Unforceable: true}
			}
			err := tx.referrers(p, ref, writes, func(child *table, key row, parent string) {
				conflicts = append(conflicts, events.Conflict{
					Resource: child.resource(key), Now: events.Inline(key.json()), Unforceable: true,
					Note: fmt.Sprintf("it refers to %s, which the undo would delete or change; undo or remove it first, or keep this step", parent),
				})
			})
			if err != nil {
				return nil, nil, err
			}
		}
	}
	return conflicts, hidden, nil
}
