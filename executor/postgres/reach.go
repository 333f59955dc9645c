package postgres

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
)

// An agent's statement runs as the role that owns the tables, so privileges do not confine it. Three things do.
// It can call a function only by name, and those that run other SQL or change the session are refused by name.
// Parsing it locks the relations that it names, so those are known before it runs. And where it goes through the
// owner's own functions or views, the locks and counts that it leaves show what it reached, before any of that is committed or returned.

var (
	// harmless are the functions in C that are not immutable, or not PostgreSQL's own, and still neither read a table nor leave anything.
	harmless = regexp.MustCompile(`^(nextval|currval|random|random_normal|array_shuffle|array_sample|clock_timestamp|timeofday|uuidv[47]|system|bernoulli|` +
		`pg_(sleep|sleep_for|typeof|column_size|size_pretty|input_is_valid|get_serial_sequence)|gen_random_\w+|gen_salt|uuid_generate_\w+|pgp_\w+)$`)
	// prying are those of PostgreSQL's that are not volatile, and show what is not in the listed tables.
	prying = regexp.MustCompile(`^_?pg_|_to_xml|^current_setting$`)
)

const functionsQuery = `SELECT proname, n.nspname IN ('pg_catalog', 'information_schema'), provolatile, l.lanname IN ('c', 'internal') AND prokind <> 'a'
	FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace JOIN pg_catalog.pg_language l ON l.oid = prolang WHERE proname = ANY ($1::name[])`

func (s *agentStatement) checkFunctions() error {
	r, err := s.query(functionsQuery, listOf(s.text.Calls()))
	for _, found := range r.rows {
		name, builtIn, volatility, compiled := string(found[0]), isTrue(found[1]), string(found[2]), isTrue(found[3])
		switch {
		case (builtIn || compiled) && harmless.MatchString(name):
		case (builtIn || compiled) && volatility == "v", builtIn && prying.MatchString(name), name == captureName:
			return refuse(codeForbidden, "the function %s reaches beyond the listed tables or outlasts the step, so an agent may not call it", name)
		case !builtIn && (!compiled || volatility != "i"):
			s.opaque, s.writes = true, s.writes || volatility == "v" && s.text.Verb() != "explain"
		}
	}
	return err
}

// A relation is a table, view or sequence, with what this transaction has done to it.
type relation struct {
	oid, root           uint32
	schema, name, label string // the label is its root's
	kind                string
	modes               []string // of its locks
	reads               string   // changes whenever it is read, even where that is rolled back
	linked              bool     // it has a foreign key, or one points at it
	listed              bool
}

// relationsQuery lists those that are locked; with $1, also every table of the user's.
const relationsQuery = `SELECT c.oid, root.oid, n.nspname, c.relname, root.relname, c.relkind, l.modes,
		CASE WHEN $1 THEN pg_catalog.pg_stat_get_xact_blocks_fetched(c.oid) + pg_catalog.pg_stat_get_xact_numscans(c.oid)
			+ (SELECT coalesce(sum(pg_catalog.pg_stat_get_xact_numscans(indexrelid)), 0) FROM pg_catalog.pg_index WHERE indrelid = c.oid) END,
		$1 AND l.modes IS NOT NULL AND EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)), rn.nspname
	FROM pg_catalog.pg_class c
	LEFT JOIN (SELECT relation, string_agg(mode, ' ' ORDER BY mode) AS modes FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() GROUP BY 1) l ON l.relation = c.oid
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	JOIN pg_catalog.pg_class root ON root.oid = CASE WHEN c.relispartition THEN pg_catalog.pg_partition_root(c.oid) ELSE c.oid END
	JOIN pg_catalog.pg_namespace rn ON rn.oid = root.relnamespace
	WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND (l.modes IS NOT NULL OR $1::bool AND c.oid >= 16384) ORDER BY n.nspname, c.relname`

// relations also notes the secret columns of those that are locked.
func (s *agentStatement) relations(all bool) (relations []relation, err error) {
	r, err := s.queryUpTo(messageBytesMax, relationsQuery, strconv.AppendBool(nil, all))
	for _, f := range r.rows {
		rel := relation{
			oid: number(f[0]), root: number(f[1]), schema: string(f[2]), name: string(f[3]), label: labelOf(string(f[9]), string(f[4])),
			kind: string(f[5]), modes: strings.Fields(string(f[6])), reads: string(f[7]), linked: isTrue(f[8]),
		}
		if rel.listed, err = s.isListed(rel.root); err != nil {
			return nil, err
		}
		if relations = append(relations, rel); len(rel.modes) > 0 {
			s.secrets = append(s.secrets, s.target.SecretColumns(rel.label)...)
		}
	}
	return relations, err
}

func (s *agentStatement) notListed(rel relation) string {
	if rel.name == steps || rel.name == catalog.ChangesTable {
		return rel.label + ", which is Amends' own"
	}
	return rel.label + ", which is not among targets." + s.name + ".tables"
}

// checkRelations follows the parse. That also locks what row policies and listed views refer to, which is not the statement's doing.
func (s *agentStatement) checkRelations() error {
	relations, err := s.relations(s.schema)
	for _, rel := range relations {
		named := s.named[rel.name]
		if s.schema { // parsing DDL locks nothing
			named = s.namesAsTable(rel)
		}
		switch {
		case rel.listed || !named:
		case rel.kind == "v" && rel.oid >= firstUserOID && !s.schema:
			s.opaque = true
		default:
			return refuse(codeForbidden, "the statement names %s", s.notListed(rel))
		}
	}
	if s.opaque && !s.schema && err == nil {
		if rel, beyond := s.beyond(relations, nil); beyond {
			return refuse(codeForbidden, "the statement reaches %s", s.notListed(rel))
		}
	}
	if err != nil || s.schema {
		return err
	}
	return s.noteTables(relations)
}

// noteTables finds what a statement reaches under other names: the tables that it writes through a view or a partition, and the secret columns that it may pass on.
func (s *agentStatement) noteTables(relations []relation) error {
	views := slices.DeleteFunc(slices.Clone(relations), func(rel relation) bool { return rel.kind != "v" || rel.oid < firstUserOID || !s.named[rel.name] })
	for _, rel := range relations {
		through := rel.written() && (s.named[rel.name] && rel.root != rel.oid || slices.ContainsFunc(views, relation.written))
		if rel.oid < firstUserOID || rel.name == steps || rel.kind == "S" || !through && s.target.SecretColumns(rel.label) == nil {
			continue
		}
		t, err := s.shapeOf(rel.root)
		if err != nil {
			return err
		}
		if through {
			s.named[t.schema], s.named[t.name] = true, true
		}
		secret, all := t.secretColumns(s.target), len(views) > 0 || s.text.TakesRows(rel.name)
		for _, c := range t.columns {
			if slices.Contains(secret, c.name) && (all || s.named[c.name]) {
				// A copy from a row that the step itself changes is found by its value.
				if s.passed = append(s.passed, c); !rel.written() || len(rel.modes) > 1 {
					s.sources = append(s.sources, c)
				}
			}
		}
	}
	return nil
}

func (rel relation) written() bool { return slices.Contains(rel.modes, "RowExclusiveLock") }

func (s *agentStatement) namesAsTable(rel relation) bool {
	for i, t := range s.text {
		if t.IsName() && t.Text == rel.name {
			if s.text.At(i - 1).Is(".") {
				if i -= 2; s.text.At(i).Text != rel.schema {
					continue
				}
			} else if rel.schema != systemSchema && rel.schema != "public" {
				continue // what the search path finds shows when it has run
			}
			if s.text.At(i-1).Is("table", "truncate", "only", "from", "join", "references", "view") || s.text.At(i-1).Is("exists") && s.text.At(i-3).Is("table", "view") ||
				s.text.At(i-1).Is(",") && s.text.At(0).Is("truncate", "drop") {
				return true
			}
		}
	}
	return false
}

// telling are the catalogs that hold users' data or credentials. Amends' own questions lock several others.
var telling = []string{"pg_statistic", "pg_statistic_ext_data", "pg_largeobject", "pg_authid", "pg_user_mapping", "pg_stat_activity", "pg_settings"}

// beyond returns a relation that the transaction should not have reached. earlier is how they were before the statement ran.
func (s *agentStatement) beyond(relations []relation, earlier map[uint32]relation) (relation, bool) {
	i := slices.IndexFunc(relations, func(rel relation) bool {
		was, known := earlier[rel.oid]
		switch {
		case rel.listed || rel.oid >= firstUserOID && (rel.kind == "v" || earlier != nil && !known):
			return false
		case rel.oid < firstUserOID:
			return slices.Contains(telling, rel.name)
		case len(rel.modes) == 0 || rel.name == steps && slices.Equal(rel.modes, was.modes):
			return known && rel.reads != was.reads
		}
		return slices.ContainsFunc(rel.modes, func(mode string) bool {
			writes := mode == "RowExclusiveLock"
			// A foreign key locks rows for its check, or writes them, and the counts then show that.
			allowed := writes && (rel.kind == "S" || rel.name == catalog.ChangesTable || s.ignoresTable(rel.label)) ||
				rel.name == steps && earlier == nil || rel.linked && mode == "RowShareLock" || rel.linked && writes && s.cascadesTo(rel)
			return !allowed
		})
	})
	if i < 0 {
		return relation{}, false
	}
	return relations[i], true
}

// altered is beyond for DDL, which may lock an unlisted neighbour, as for a foreign key, but not name, drop or empty one.
func (s *agentStatement) altered(relations []relation, earlier map[uint32]relation) (relation, bool) {
	now := map[uint32]relation{}
	for _, rel := range relations {
		now[rel.oid] = rel
	}
	for _, oid := range slices.Sorted(maps.Keys(earlier)) {
		was := earlier[oid]
		rel, remains := now[oid]
		locked := len(rel.modes) > len(was.modes)
		if !was.listed && oid >= firstUserOID && was.kind != "S" && (!remains || locked && (s.named[was.name] || s.text.Verb() == "truncate")) {
			return was, true
		}
	}
	return relation{}, false
}

// cascadesTo reports whether a foreign key of a table acts on it.
func (s *agentStatement) cascadesTo(rel relation) bool {
	r, _ := s.query(`SELECT FROM pg_catalog.pg_constraint k WHERE conrelid = $1::regclass AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))
		AND EXISTS (SELECT FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND relation = k.confrelid AND mode = 'RowExclusiveLock')`, []byte(quote(rel.schema, rel.name)))
	return r.count > 0 // after an error it is taken not to
}

const sessionQuery = `SELECT current_user, session_user, current_setting('search_path')`

// clearSession leaves the connection as its next user expects it, who behind a pooler may be any client.
const clearSession = `RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD TEMP; `

// confined runs the statement, and stops a watch of it. After an error, nothing of it may be committed.
func (s *agentStatement) confined(w *watch) (r result, err error) {
	run := func() (err error) {
		if r, err = s.query(s.sql, s.params...); err == nil && w != nil {
			err = s.run(fireDeferred)
		}
		return err
	}
	if !s.opaque && !s.schema {
		if err = run(); err == nil && w != nil {
			err = w.stop()
		}
		return r, err
	}
	session, err := s.query(sessionQuery)
	var relations []relation
	if err == nil {
		relations, err = s.relations(true)
	}
	if err != nil {
		return r, err
	}
	earlier := map[uint32]relation{}
	for _, rel := range relations {
		earlier[rel.oid] = rel
	}
	refusal, err := s.atomically(func() (bool, error) {
		if err := run(); err != nil {
			return false, err
		}
		return true, s.account(w, session.rows[0], earlier)
	})
	if _, theirs := errors.AsType[*pgconn.PgError](cmp.Or(refusal, err)); theirs && !s.schema {
		// The error may quote what was read. Its locks are gone, but not its counts.
		if relations, failed := s.relations(true); failed != nil {
			err = cmp.Or(failed, err)
		} else if rel, beyond := s.beyond(relations, earlier); beyond && rel.name != catalog.ChangesTable {
			refusal, err = target.Failf(codeForbidden, "it failed after it had reached %s", s.notListed(rel)), nil
		}
	}
	return r, cmp.Or(err, refusal, s.release())
}

// release frees what even a rollback leaves in the session: advisory locks and prepared statements.
func (s *agentStatement) release() error {
	r, err := s.query(`SELECT string_agg(format('DEALLOCATE %I', name), ';'), pg_catalog.pg_advisory_unlock_all()
		FROM pg_catalog.pg_prepared_statements WHERE from_sql AND prepare_time >= now()`)
	if err != nil || r.rows[0][0] == nil {
		return err
	}
	return s.run(string(r.rows[0][0]))
}

// account follows a statement that has run through code which its text does not show.
func (s *agentStatement) account(w *watch, session [][]byte, earlier map[uint32]relation) error {
	now, err := s.query(sessionQuery)
	if err != nil {
		return err
	}
	if string(now.rows[0][0]) != string(session[0]) || string(now.rows[0][1]) != string(session[1]) {
		return target.Failf(codeForbidden, "it was rolled back, because it changes the role")
	}
	if _, err := s.query(`SELECT pg_catalog.set_config('search_path', $1, true)`, session[2]); err != nil {
		return err
	}
	relations, err := s.relations(true)
	if err != nil {
		return err
	}
	rel, beyond := s.beyond(relations, earlier)
	if s.schema {
		rel, beyond = s.altered(relations, earlier)
	}
	if beyond {
		return target.Failf(codeForbidden, "it was rolled back, because it reaches %s", s.notListed(rel))
	}
	if w != nil {
		if err := w.stop(); err != nil {
			return err
		}
	}
	if err := s.run(clearSession + settings(s.ctx)); err != nil {
		return err
	}
	// A pooler may have set the path for this client, in which case RESET has not gone back to it.
	_, err = s.query(`SELECT pg_catalog.set_config('search_path', $1, false) WHERE current_setting('search_path') <> $1`, session[2])
	return err
}
