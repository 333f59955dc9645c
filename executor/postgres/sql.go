package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"example.com/amends/events"
	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/sqltext"
	"example.com/amends/internal/target"
)

// codeSchema is that of bad arguments, which an agent corrects by itself.
const codeSchema = "schema"

const changesSchema = "this statement changes the schema, or truncates a table, and no undo brings that back"

// An agentStatement is one that an agent wrote, and that has passed the checks which need not run it.
type agentStatement struct {
	*tx
	*prepared
	target *catalog.Target
	text   sqltext.Statement
	named  map[string]bool

	schema  bool     // it is DDL, or TRUNCATE
	writes  bool     // it may
	opaque  bool     // it goes through a function of the user's, or a view that is not listed, so its text does not show what it reaches
	secrets []string // the secret columns of the tables that it reaches
	passed  []column // those that it names, or takes with their rows
}

func refuse(rule, format string, values ...any) *events.Failure {
	return &events.Failure{Code: codeSchema, Rule: rule, Message: fmt.Sprintf(format, values...)}
}

func onlyReads(state []byte) bool { return parseRow(state).get(catalog.ReadsMember) != nil }

// readStatement says what kind of step a statement is. Only a rehearsal runs it, and never one that changes the schema.
func (db *database) readStatement(ctx context.Context, r target.Request) (reading target.Reading, err error) {
	if reading.State = []byte("{}"); r.Result != nil {
		return reading, nil
	}
	rehearses := false
	err = db.look(ctx, func(tx *tx) error {
		s, err := tx.check(r)
		switch {
		case err != nil:
		case s.schema:
			reading.State = effect{cannotUndo: changesSchema, schemaChange: true}.state(nil)
		case !s.writes || r.Capability.Class == events.Read:
			reading.State = effect{}.state(row{}.with(catalog.ReadsMember, []byte("true")))
		default:
			rehearses = r.Rehearse
		}
		return err
	})
	if err == nil && rehearses {
		return db.rehearse(ctx, r, true)
	}
	return reading, err
}

// rehearse returns what a statement would change, if that is wanted. Otherwise nothing is known of it until it runs.
func (db *database) rehearse(ctx context.Context, r target.Request, wanted bool) (reading target.Reading, err error) {
	if reading.State = []byte("{}"); wanted {
		err = db.dryRun(ctx, func(tx *tx) error {
			o, err := tx.perform(r)
			if err == nil {
				reading = o.Found.Reading
			}
			return err
		})
	}
	return reading, err
}

func (tx *tx) callStatement(r target.Request) (target.Outcome, error) {
	s, err := tx.check(r)
	if err != nil {
		return target.Outcome{}, err
	}
	var w *watch
	reads := r.Capability.Class == events.Read || onlyReads(r.Before)
	if !reads && !s.schema {
		if w, err = tx.watch(); err != nil {
			return target.Outcome{}, err
		}
	}
	returned, err := s.confined(w)
	if err != nil {
		return target.Outcome{}, s.discreet(err)
	}
	var changes []byte
	o := target.Outcome{Verdict: target.Applied, After: []byte("{}"), Unchanged: true}
	switch {
	case reads:
	case s.schema:
		f := effect{cannotUndo: changesSchema, schemaChange: true}
		o = tx.found(r, f, tx.outcome(r, f, nil), nil)
	default:
		if o, err = w.describe(r, s.named); err != nil {
			return o, err
		}
		changes = parseRow(o.After).get(rowset.Member)
	}
	hidden, err := s.hiddenColumns()
	if err != nil {
		return target.Outcome{}, err
	}
	for i := range s.columns {
		if slices.ContainsFunc(returned.rows, func(values [][]byte) bool { return tx.paged.within(values[i]) }) {
			hidden = append(hidden, i)
		}
	}
	reply, err := s.reply(returned, hidden)
	o.Result = reply.with(rowset.Member, changes).json()
	return o, err
}

var (
	dataVerbs   = []string{"select", "with", "values", "table", "explain", "insert", "update", "delete", "merge", "call"}
	schemaVerbs = []string{"create", "alter", "drop", "truncate", "comment", "refresh"}
	// beyondTables are the objects that are not an agent's to change, even with a person's yes.
	beyondTables = []string{"role", "user", "group", "system", "database", "default", "owned", "tablespace", "subscription", "event"}
)

// check parses a statement, and refuses one that could leave its transaction, its role or its tables.
func (tx *tx) check(r target.Request) (s *agentStatement, err error) {
	args := parseRow(r.Args)
	sql, _ := userjson.Text(args.get("sql"))
	params, _ := userjson.Elements(args.get("params"))
	s = &agentStatement{tx: tx, target: r.Capability.Target}
	if s.text, err = sqltext.Split(sql); err != nil {
		return nil, refuse("", "the statement cannot be read: %v", err)
	}
	verb := s.text.Verb()
	s.named, s.schema = s.text.Names(), slices.Contains(schemaVerbs, verb)
	s.writes = verb != "explain" && (verb == "call" || s.text.Has("insert", "update", "delete", "merge", "into", "share"))
	if err := s.checkWords(r.Capability.Class == events.Read); err != nil {
		return nil, err
	}
	if len(s.target.Secret) > 0 {
		if sealed, _ := r.Capability.ColumnSecrets(r.Args); slices.Contains(sealed, catalog.WholeStatement) {
			return nil, refuse("", "a number of one or two digits that may be the value of a secret column cannot be sealed in the statement's text; pass it as a param, as in SET pin = $1, and list the columns of an INSERT")
		}
	}
	installed, err := tx.query(`SELECT set_config('standard_conforming_strings', 'on', true) FROM pg_catalog.pg_trigger
		WHERE tgname = '` + captureName + `' AND pg_catalog.to_regclass('` + catalog.ChangesTable + `') IS NOT NULL LIMIT 1`)
	if err != nil {
		return nil, err
	}
	if installed.count == 0 {
		return nil, refuse("not_installed", "%s needs the capture, which this database does not have; an operator can run: amends postgres install %s", r.Capability.Op, tx.name)
	}
	if err := s.checkFunctions(); err != nil {
		return nil, err
	}
	if s.prepared, err = tx.prepare(sql, params, codeSchema); err != nil {
		hideLiterals(r, err)
		if why, definite := tx.explain(err); definite && !hasCode(err, readOnly) {
			return nil, refuse(why.Rule, "%s", why.Message)
		}
		return nil, err
	}
	return s, s.checkRelations()
}

// hideLiterals takes a statement's secret literals out of the error of its parse. The ledger looks for
// them only as they are written, and the database quotes what it has made of one, or a part of that.
func hideLiterals(r target.Request, err error) {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(r.Capability.Target.Secret) == 0 {
		return
	}
	_, literals := r.Capability.ColumnSecrets(r.Args)
	if len(literals) > 0 && hasCode(err, badValues) {
		refusal.Message, refusal.Detail = "a literal does not fit its type, and "+wordsLeftOut, ""
	}
	for _, literal := range literals {
		refusal.Message = strings.ReplaceAll(refusal.Message, `"`+literal+`"`, rowset.Hidden)
	}
}

const wordsLeftOut = "the database's words are left out because they may quote a secret column"

func (s *agentStatement) checkWords(onlyReads bool) error {
	verb, second := s.text.Verb(), s.text.At(1)
	temporary := s.named["pg_temp"]
	for i, t := range s.text {
		temporary = temporary || t.Is("create", "replace", "into", "global", "local") && s.text.At(i+1).Is("temp", "temporary") && s.text.At(i+2).IsName() && !s.text.At(i-1).Is("insert", "merge")
		if s.schema && t.IsName() && strings.HasPrefix(t.Text, "amends_") {
			return refuse(codeForbidden, "%s is Amends' own", t.Text)
		}
	}
	switch {
	case !s.schema && !slices.Contains(dataVerbs, verb):
		return refuse(codeForbidden, "a statement must start with one of %s; each runs in a transaction of its own, which it cannot end or change",
			strings.ToUpper(strings.Join(slices.Concat(dataVerbs, schemaVerbs), ", ")))
	case s.schema && onlyReads:
		return refuse(codeForbidden, "this op only reads; use %s.%s", s.name, catalog.SQLName)
	case s.schema && second.Is(beyondTables...), verb == "explain" && s.text.Has("execute", "declare", "create", "refresh"):
		return refuse(codeForbidden, "%s %s is not an agent's to run", strings.ToUpper(verb), strings.ToUpper(second.Text))
	case temporary:
		return refuse(codeForbidden, "a temporary object would outlast the step; use WITH")
	case s.schema && verb != "refresh" && s.text.Has("concurrently"):
		return refuse(codeForbidden, "CONCURRENTLY cannot run in a transaction, and each step is one")
	}
	return nil
}

// discreet puts an error of a statement that has run in the ledger's terms. Where it may quote a secret, only its code is kept.
func (s *agentStatement) discreet(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
	case refusal.Code == cancelled && strings.Contains(refusal.Message, "timeout"):
		return target.Failf("timeout", "the statement was rolled back, because it ran or waited for a lock until its timeout; do less at once, or raise the timeout of the op")
	case isPassing(refusal) || refusal.Code == readOnly:
	case len(s.secrets) > 0 || s.opaque && len(s.target.Secret) > 0:
		if !hasCode(err, integrityViolations) || refusal.ConstraintName == "" && refusal.ColumnName == "" {
			refusal.Message = "the statement failed, and " + wordsLeftOut
		}
		refusal.Detail = ""
	}
	return err
}

// hiddenColumns returns those of the result that may hold a secret: a secret column under any name, and what may be made from one.
func (s *agentStatement) hiddenColumns() (hidden []int, err error) {
	if len(s.secrets) == 0 {
		return nil, nil
	}
	namesSecret := slices.ContainsFunc(s.secrets, func(name string) bool { return s.named[name] || name == catalog.Any })
	for i, field := range s.fields {
		c := s.columns[i]
		secret := namesSecret || slices.Contains(s.secrets, c.name) || c.family() == anyText ||
			slices.ContainsFunc(s.passed, func(from column) bool { return from.oid == c.oid })
		if field.TableOID != 0 && field.TableAttributeNumber > 0 {
			t, err := s.shapeOf(field.TableOID)
			if err != nil {
				return nil, err
			}
			root := t
			if t.root != 0 {
				if root, err = s.shapeOf(t.root); err != nil {
					return nil, err
				}
			}
			if j := slices.IndexFunc(t.columns, func(c column) bool { return c.number == uint32(field.TableAttributeNumber) }); j >= 0 {
				marked := slices.Contains(root.secretColumns(s.target), t.columns[j].name)
				secret = marked || root.indirect && (secret || slices.Contains(s.secrets, t.columns[j].name))
			}
		}
		if secret {
			hidden = append(hidden, i)
		}
	}
	return hidden, nil
}
