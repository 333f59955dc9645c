package postgres

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A behaviour is what a table does, beyond holding rows, when it is written.
type behaviour struct {
	Triggers    []trigger
	Captured    bool     // the capture is installed on all of it
	Alone       bool     // it has no partitions, no parent and no children
	Deletes     bool     // it has the trigger deletesName
	Owned       bool     // this role may switch its triggers off
	Rules       bool     // it has some
	Functions   bool     // its defaults, checks or policies call functions of the user's
	Restricted  bool     // privileges, row security, a check that old rows need not pass, a publication or a type that names objects may bar the way back
	Constrained bool     // other rows, or a constraint that came later, may bar it by the time of an undo
	Referred    bool     // a foreign key points at it
	Cascades    bool     // and changes its own rows when these change
	Unique      []string // the columns on which its unique indexes may depend, other than the primary key

	stamps     []string // the timestamps that a trigger sets at an update
	references []reference
}

// A trigger is one of the user's that is enabled.
type trigger struct {
	Table, Name string // Table is quoted, and may be a partition
	Type        int
	Always      bool
	Constraint  bool
	Conditional bool   // it has a WHEN, or a list of columns
	Source      string // of its function
	Arguments   string

	stamps bool // it sets a column to the present time
}

// The bits of a trigger's Type.
const (
	forEachRow = 1 << iota
	firesBefore
	onInsert
	onDelete
	onUpdate
)

// behaviourQuery errs on the side of caution. Functions that come with PostgreSQL have no
// rows in pg_depend, and those in C, such as uuid_generate_v4, are taken to write nothing.
const behaviourQuery = `WITH tree AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_catalog.pg_partition_tree($1::oid)),
	own AS (SELECT relkind = 'r' AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE $1 IN (inhrelid, inhparent)) AS alone,
		(SELECT tgenabled IN ('O', 'A') FROM pg_catalog.pg_trigger WHERE tgrelid = $1 AND tgname = '` + deletesName + `') AS deletes
		FROM pg_catalog.pg_class WHERE oid = $1)
	SELECT json_build_object(
	'triggers', (SELECT json_agg(json_build_object('table', tgrelid::regclass, 'name', tgname, 'type', tgtype, 'always', tgenabled = 'A',
			'constraint', tgconstraint <> 0, 'conditional', tgqual IS NOT NULL OR cardinality(tgattr) > 0,
			'source', (SELECT prosrc FROM pg_catalog.pg_proc WHERE oid = tgfoid), 'arguments', encode(tgargs, 'escape')) ORDER BY tgrelid <> $1, tgrelid, tgname)
		FROM pg_catalog.pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgname NOT IN ('` + captureName + `', '` + deletesName + `')),
	'captured', NOT EXISTS (SELECT FROM tree WHERE NOT EXISTS (
		SELECT FROM pg_catalog.pg_trigger, own WHERE tgrelid = tree.oid AND tgname = '` + captureName + `' AND tgenabled IN ('O', 'A')
			AND CASE WHEN tgtype & 8 = 0 THEN alone AND deletes ELSE deletes IS NULL END)),
	'alone', (SELECT alone FROM own), 'deletes', (SELECT deletes IS NOT NULL FROM own),
	'owned', (SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM pg_catalog.pg_class WHERE oid IN (TABLE tree)),
	'rules', EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = $1),
	'functions', EXISTS (SELECT FROM (SELECT tableoid, oid FROM pg_catalog.pg_attrdef WHERE adrelid = $1
			UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_constraint WHERE conrelid IN (TABLE tree)
			UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_policy WHERE polrelid = $1
			UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_constraint WHERE conrelid = 0 AND $2
			UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_type WHERE typdefaultbin IS NOT NULL AND $2) part(class, oid)
		JOIN pg_catalog.pg_depend d ON d.classid = part.class AND d.objid = part.oid AND d.refclassid = 'pg_catalog.pg_proc'::regclass
		WHERE (SELECT probin IS NULL FROM pg_catalog.pg_proc WHERE oid = d.refobjid)),
	'restricted', row_security_active($1::oid) OR NOT (has_table_privilege($1::oid, 'SELECT') AND has_table_privilege($1::oid, 'INSERT')
			AND has_table_privilege($1::oid, 'UPDATE') AND has_table_privilege($1::oid, 'DELETE'))
		OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE (conrelid IN (TABLE tree) OR conrelid = 0 AND $2) AND (NOT convalidated OR conbin::text LIKE '%{SQLVALUEFUNCTION%'
			OR EXISTS (SELECT FROM regexp_matches(conbin::text, 'funcid ([0-9]+)', 'g') m JOIN pg_catalog.pg_proc p ON p.oid = m[1]::oid WHERE provolatile <> 'i')))
		OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid IN (TABLE tree) AND CASE WHEN contype = 'f' THEN NOT has_table_privilege(conrelid, 'SELECT') END)
		OR EXISTS (SELECT FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type y ON y.oid = atttypid WHERE attrelid = $1 AND attnum > 0
			AND (NOT has_schema_privilege(typnamespace, 'USAGE') OR typnamespace = 'pg_catalog'::regnamespace AND typname LIKE 'reg%'))
		OR EXISTS (SELECT FROM pg_catalog.pg_publication) AND EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.oid IN (TABLE tree) AND relkind = 'r'
			AND (relreplident <> 'f' AND pg_catalog.pg_get_replica_identity_index(c.oid) IS NULL
				OR EXISTS (SELECT FROM pg_catalog.pg_publication_rel WHERE prrelid IN (TABLE tree) AND (prqual IS NOT NULL OR prattrs IS NOT NULL)))),
	'constrained', $2 OR (SELECT count(*) > 1 FROM tree)
		OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = $1 AND contype IN ('c', 'f', 'x'))
		OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = $1 AND indisunique AND NOT indisprimary),
	'referred', EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid IN (TABLE tree)),
	'cascades', EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid IN (TABLE tree) AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))),
	'unique', (SELECT json_agg(DISTINCT a.attname) FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute used ON used.attrelid = indrelid AND used.attnum > 0
			AND (used.attnum = ANY (indkey) OR concat(indexprs, indpred) ~ (':varattno (0|' || used.attnum || ') '))
		JOIN pg_catalog.pg_attribute a ON a.attrelid = indrelid AND a.attnum > 0 AND (a.attnum = used.attnum OR used.attgenerated <> '')
		WHERE indrelid IN (TABLE tree) AND (indisunique OR indisexclusion) AND NOT indisprimary))`

// setsTime matches where a function sets a column to the present time.
var setsTime = regexp.MustCompile(`(?i)(?:"([^"]+)"|(\w+))\s*:?=[\s(]*(?:pg_catalog\.)?(?:timezone\s*\([^,]*,\s*)?` +
	`(?:now\s*\(|(?:current|clock|statement|transaction)_timestamp|localtimestamp)`)

// A time that a trigger sets only now and then, such as published_at, is a fact about the row, unless its name says that it marks any change.
var (
	branches    = regexp.MustCompile(`(?i)\b(if|case)\b`)
	marksChange = regexp.MustCompile(`(?i)updat|modif|chang|touch|mtime`)
)

// examine fills in a table's behaviour.
func (tx *tx) examine(t *table) error {
	if t.behaviour != nil {
		return nil
	}
	r, err := tx.query(behaviourQuery, strconv.AppendUint(nil, uint64(t.oid), 10), strconv.AppendBool(nil, t.ownTypes))
	b := &behaviour{}
	if err == nil {
		err = json.Unmarshal(r.rows[0][0], b)
	}
	if err != nil {
		return err
	}
	for i, g := range b.Triggers {
		set := strings.Split(g.Arguments, `\000`) // as moddatetime is told its column
		for _, m := range setsTime.FindAllStringSubmatch(g.Source, -1) {
			set = append(set, m[1]+strings.ToLower(m[2]))
		}
		for _, c := range t.columns {
			if c.isTime() && g.Type&forEachRow != 0 && slices.Contains(set, c.name) {
				if b.Triggers[i].stamps = true; g.Type&onUpdate != 0 && (marksChange.MatchString(c.name) || !g.Conditional && !branches.MatchString(g.Source)) {
					b.stamps = append(b.stamps, c.name)
				}
			}
		}
	}
	t.behaviour = b
	return nil
}

// firing returns the triggers that some kinds of write set off.
func (b *behaviour) firing(kinds int) []trigger {
	return slices.DeleteFunc(slices.Clone(b.Triggers), func(g trigger) bool { return g.Type&kinds == 0 })
}

// runsCode reports whether such writes may write other rows, foreign keys aside.
func (b *behaviour) runsCode(kinds int) bool {
	return b.Rules || b.Functions || len(b.firing(kinds)) > 0
}

// switchable reports whether an undo may switch its triggers off. Installing the capture allows that.
func (b *behaviour) switchable() bool { return b.Captured && b.Owned }

// isBookkeeping reports whether a column is the database's to keep, so that a later change to it is no conflict.
func (tx *tx) isBookkeeping(t *table, name string) bool {
	return slices.Contains(t.stamps, name) || tx.ignores(t.label, name)
}
