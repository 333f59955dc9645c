package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
)

// A Setup is how far a database is ready for db.sql, and the SQL that changes that.
type Setup struct {
	Install   string // empty if nothing is missing
	Uninstall string // empty if nothing is installed
	Tables    []TableStatus
	Unmatched []string // the entries of secret whose table has no such column
}

// A TableStatus is how far one listed table is.
type TableStatus struct {
	Name       string
	State      string
	CannotUndo []string // what would ask first there, in sentences
}

// The states of a table.
const (
	Captured = "captured"
	Missing  = "missing"   // Install adds the capture
	NotFound = "not_found" // the database has no such table
	NotOwned = "not_owned" // the role may not add a trigger to it
	View     = "view"      // it is a view or a partition, so it has no rows of its own to capture
)

// DropSteps removes the last trace of Amends. It is safe only when no step's outcome is unknown.
const DropSteps = "DROP TABLE IF EXISTS " + steps

// captureSource is the function's body. It casts the rows itself, under settings that make their text exact.
// A table may have got children since the install. Its deletes are then not captured, which the counts show.
//
// Deleted rows share entries, except in a subtransaction: if that is rolled back, the count of its entries must be the count of its rows.
// The first row's entry shows whether there is one.
const captureSource = `
#variable_conflict use_variable
DECLARE
  nested boolean; image pg_catalog.text; images pg_catalog.text[]; bytes int := 0;
BEGIN
  IF pg_catalog.current_setting('` + mark + `', true) IS DISTINCT FROM 'on' THEN
    RETURN NULL;
  ELSIF TG_LEVEL = 'ROW' THEN
    INSERT INTO %[1]s (relation, before, after, writer) VALUES (TG_RELID, OLD::pg_catalog.text, NEW::pg_catalog.text, OLD.xmin);
  ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = TG_RELID) THEN
    INSERT INTO %[1]s (relation, before) SELECT TG_RELID, (gone.*)::pg_catalog.text FROM gone LIMIT 1
      RETURNING xmin <> pg_catalog.pg_current_xact_id()::pg_catalog.xid INTO nested;
    IF nested THEN
      INSERT INTO %[1]s (relation, before) SELECT TG_RELID, (gone.*)::pg_catalog.text FROM gone OFFSET 1;
      RETURN NULL;
    END IF;
    FOR image IN SELECT (gone.*)::pg_catalog.text FROM gone OFFSET 1 LOOP
      images := pg_catalog.array_append(images, image);
      bytes := bytes + pg_catalog.octet_length(image);
      IF bytes > 60000 THEN
        INSERT INTO %[1]s (relation, before) VALUES (TG_RELID, pg_catalog.array_to_string(images, ''));
        images := NULL; bytes := 0;
      END IF;
    END LOOP;
    INSERT INTO %[1]s (relation, before) SELECT TG_RELID, pg_catalog.array_to_string(images, '') WHERE bytes > 0;
  END IF;
  RETURN NULL;
END
`

// triggersFor returns the SQL that has a table call the function.
func triggersFor(t *table, function string) string {
	create := func(name, writes, level string) string {
		return fmt.Sprintf("CREATE OR REPLACE TRIGGER %s AFTER %s ON %s %s\n  WHEN (%s) EXECUTE FUNCTION %s;\n", name, writes, t.quoted, level, hasSnapshot, function)
	}
	if t.Alone {
		return create(captureName, "INSERT OR UPDATE", "FOR EACH ROW") + create(deletesName, "DELETE", "REFERENCING OLD TABLE AS gone FOR EACH STATEMENT")
	}
	sql := create(captureName, "INSERT OR UPDATE OR DELETE", "FOR EACH ROW")
	if t.Deletes {
		sql += fmt.Sprintf("DROP TRIGGER %s ON %s;\n", deletesName, t.quoted)
	}
	return sql
}

// A writer is the transaction that wrote the row before. The changes table is unlogged, since no row of it is ever committed. To compress its entries would take longer than all the rest.
const createChanges = `CREATE UNLOGGED TABLE %[1]s (
  tx xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id(), relation oid NOT NULL, before text, after text, writer xid);
ALTER TABLE %[1]s ALTER before SET STORAGE EXTERNAL;
CREATE INDEX ON %[1]s (tx);
GRANT SELECT, INSERT, DELETE ON %[1]s TO %[2]s;
`

const setupQuery = `SELECT coalesce((SELECT nspname FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_class c ON relnamespace = n.oid WHERE c.oid = changes), current_schema()),
		changes IS NOT NULL, current_user, current_setting('track_counts')::bool
	FROM pg_catalog.to_regclass('` + catalog.ChangesTable + `') changes`

// Inspect returns the Setup of the database that conn describes. It only reads.
func Inspect(ctx context.Context, conn catalog.Connection) (setup Setup, err error) {
	err = lookOnce(ctx, conn, func(tx *tx) (err error) {
		setup, err = tx.setup()
		return err
	})
	return setup, err
}

func (tx *tx) setup() (setup Setup, err error) {
	r, err := tx.query(setupQuery)
	if err != nil {
		return setup, err
	}
	found := r.rows[0]
	if found[0] == nil {
		return setup, errors.New("the role's search_path has no schema in which to put the capture")
	}
	changes, function := quote(string(found[0]), catalog.ChangesTable), quote(string(found[0]), captureName)+"()"
	var install, uninstall strings.Builder
	if !isTrue(found[1]) {
		fmt.Fprintf(&install, createChanges, changes, quote(string(found[2])))
	}
	source := fmt.Sprintf(captureSource, changes)
	stored, err := tx.query(`SELECT prosrc = $2 FROM pg_catalog.pg_proc WHERE oid = pg_catalog.to_regprocedure($1)`, []byte(function), []byte(source))
	if err != nil {
		return setup, err
	}
	if stored.count == 0 || !isTrue(stored.rows[0][0]) {
		fmt.Fprintf(&install, "CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql\n  SET %s\n  AS $amends$%s$amends$;\n", function, strings.Join(textSettings, " SET "), source)
	}
	if setup.Unmatched, err = tx.unmatchedSecrets(); err != nil {
		return setup, err
	}
	for _, name := range tx.tables {
		status, t, err := tx.status(name, isTrue(found[3]))
		if err != nil {
			return setup, err
		}
		if setup.Tables = append(setup.Tables, status); status.State == Missing {
			install.WriteString(triggersFor(t, function))
		}
	}
	triggers, err := tx.query(`SELECT quote_ident(tgname), tgrelid::regclass FROM pg_catalog.pg_trigger
		WHERE tgfoid = pg_catalog.to_regprocedure($1) AND tgparentid = 0 ORDER BY tgrelid::regclass::text, tgname`, []byte(function))
	for _, found := range triggers.rows {
		fmt.Fprintf(&uninstall, "DROP TRIGGER %s ON %s;\n", found[0], found[1])
	}
	if stored.count > 0 {
		fmt.Fprintf(&uninstall, "DROP FUNCTION %s;\n", function)
	}
	if isTrue(found[1]) {
		fmt.Fprintf(&uninstall, "DROP TABLE %s;\n", changes)
	}
	setup.Install, setup.Uninstall = install.String(), uninstall.String()
	return setup, err
}

// status returns a listed table's, as it will be once the capture is installed.
func (tx *tx) status(name string, counted bool) (TableStatus, *table, error) {
	s := TableStatus{Name: name, State: Missing}
	t, err := tx.shape(quoteListed(name))
	if why, ok := errors.AsType[*events.Failure](err); ok && why.Code == codeNotFound {
		s.State = NotFound
		return s, nil, nil
	}
	if err == nil {
		err = tx.examine(t)
	}
	var refs []reference
	if err == nil {
		refs, err = tx.references(t)
	}
	if err != nil {
		return s, nil, err
	}
	note := func(holds bool, format string, values ...any) {
		if holds {
			s.CannotUndo = append(s.CannotUndo, fmt.Sprintf(format, values...))
		}
	}
	switch {
	case t.indirect:
		s.State = View
		return s, t, nil
	case t.Captured:
		s.State = Captured
	case !t.Owned:
		s.State = NotOwned
	}
	note(s.State == NotOwned, "This role does not own it, so it cannot install the capture, and every statement that writes it asks first.")
	note(!counted, "track_counts is off, so nothing shows what else a statement writes, and every one asks first.")
	note(t.Rules, "It has a rule, so a write may ask first.")
	note(t.Restricted, "Row security, a missing privilege, a NOT VALID constraint or a publication may bar the way back. Such a write asks first.")
	note(s.State == Captured && !t.Owned && len(t.Triggers) > 0, "This role cannot switch its triggers off, so a write that they would not take back asks first.")
	for _, ref := range refs {
		child, _, err := tx.childOf(ref)
		if err != nil {
			return s, nil, err
		}
		listed, err := tx.isListed(child.oid)
		if err != nil {
			return s, nil, err
		}
		note(!listed && (ref.OnDelete || ref.OnUpdate) && !tx.ignoresTable(child.label), "The foreign key %s carries a write on to %s, which is not listed. Such a write asks first.", ref.Name, child.label)
	}
	return s, t, nil
}

// Apply runs a Setup's SQL in one transaction. It waits only briefly for a table that is in use, since its other clients queue behind it.
func Apply(ctx context.Context, conn catalog.Connection, sql string) error {
	db, err := open("", conn)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.readError(db.transact(ctx, beginWriting, func(tx *tx) error {
		if err := tx.run("SET LOCAL lock_timeout = '5s'; " + sql); err != nil {
			return err
		}
		return tx.commit()
	}))
}
