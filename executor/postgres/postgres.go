// Package postgres is the target type for PostgreSQL: any statement of an agent's,
// built-in capabilities on single rows, and declared statements. Every write commits
// together with its step key, so that an unknown outcome can be settled exactly.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/amends/events"
	"example.com/amends/internal/base/wait"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/target"
	"example.com/amends/internal/target/declared"
)

const (
	connectionsMax = 16 // unless the URL has pool_max_conns
	connectTimeout = 10 * time.Second
	closeTimeout   = time.Second

	rowBytesMax     = 8 << 20            // of one row as JSON, and of all that a statement returns
	messageBytesMax = 4*rowBytesMax + 64 // of the protocol: an outcome that an earlier release stored holds a row three times
	conflictsMax    = 100                // that one refusal lists

	trialsMax = 4 // undos that are planned at once
)

type database struct {
	name     string
	tables   []string
	ignored  []string      // COLUMN, TABLE.COLUMN or TABLE.*: what an undo leaves
	hidden   []string      // the secret columns, as TABLE.COLUMN
	trials   *pgxpool.Pool // apart, since a plan reads through the other while its trial is open
	pool     *pgxpool.Pool
	secrets  *strings.Replacer
	declared target.Target // gives declared statements their meaning
	lender   target.Lender

	holder  string       // names this connection to the database in a fence
	open    sync.Map     // the keys of the calls that are under way
	types   sync.Map     // OID → *sqlType
	keys    sync.Map     // table, as listed → *table; only a hint, for Locate
	quietAt atomic.Int64 // until when Locate leaves the database alone, in Unix nanoseconds
}

var (
	_ target.Previewer = (*database)(nil)
	_ target.Locator   = (*database)(nil)
	_ target.Trier     = (*database)(nil)
	_ target.Borrower  = (*database)(nil)
	_ target.Tidier    = (*database)(nil)
)

// Open returns the target with a name that conn describes. It connects at the first request.
func Open(name string, conn catalog.Connection) (target.Target, error) {
	db, err := open(name, conn)
	if err != nil {
		return nil, err
	}
	return db, nil
}

func open(name string, conn catalog.Connection) (*database, error) {
	config, err := pgxpool.ParseConfig(conn.URL)
	if err != nil { // its text repeats the URL
		return nil, errors.New("url must look like postgres://user:password@host:5432/database?sslmode=require; " +
			"check its parameters, and that any files it names can be read")
	}
	if !strings.Contains(conn.URL, "pool_max_conns=") {
		config.MaxConns = connectionsMax
	}
	c := config.ConnConfig
	c.ConnectTimeout, c.MaxProtocolMessageBodyLen = cmp.Or(c.ConnectTimeout, connectTimeout), messageBytesMax
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "amends")

	db := &database{
		name: name, tables: conn.Tables, ignored: conn.Ignore, hidden: conn.Secret, holder: rand.Text(),
		secrets: declared.Replacer(append(declared.Distinct(conn.Secrets), c.Password)), declared: declared.New(statements{}, conn.Secrets),
	}
	forTrials := config.Copy()
	forTrials.MinConns, forTrials.MinIdleConns, forTrials.MaxConns = 0, 0, trialsMax
	if db.pool, err = pgxpool.NewWithConfig(context.Background(), config); err == nil {
		db.trials, err = pgxpool.NewWithConfig(context.Background(), forTrials)
	}
	if err != nil {
		return nil, errors.New(db.secrets.Replace(err.Error()))
	}
	return db, nil
}

func (db *database) Read(ctx context.Context, r target.Request) (reading target.Reading, err error) {
	if c := r.Capability; len(db.hidden) > 0 && c.Traits().ListsChanges && !c.InverseOnly && r.Result == nil {
		if err := db.look(ctx, (*tx).checkSecrets); err != nil {
			return reading, err
		}
	}
	switch c := r.Capability; {
	case c.Traits().Borrows: // only a run shows what a function changes
		return target.Reading{State: []byte("{}")}, nil
	case c.TakesStatement():
		return db.readStatement(ctx, r)
	case c.InverseOnly:
		return db.readRestore(ctx, r)
	case c.BuiltIn:
		return db.readRow(ctx, r)
	case c.Captured:
		return db.rehearse(ctx, r, r.Rehearse)
	}
	err = db.look(ctx, func(tx *tx) (err error) {
		return tx.interpret(func(ctx context.Context) (err error) {
			reading, err = db.declared.Read(ctx, r)
			return err
		})
	})
	return reading, err
}

func (db *database) Call(ctx context.Context, r target.Request) target.Outcome {
	if r.Capability.Traits().Borrows {
		return db.callTool(ctx, r)
	}
	if r.Capability.Class != events.Read && (!r.Capability.TakesStatement() || !onlyReads(r.Before)) {
		how := beginDeclared
		if r.Capability.BuiltIn {
			how = beginWriting
		}
		return db.once(r, func(f func(*tx) error) error { return db.transact(ctx, how, f) }, (*tx).perform)
	}
	var o target.Outcome
	err := db.look(ctx, func(tx *tx) (err error) {
		o, err = tx.perform(r)
		return err
	})
	if err != nil {
		return db.notApplied(err)
	}
	return o
}

func (tx *tx) perform(r target.Request) (target.Outcome, error) {
	switch c := r.Capability; {
	case c.TakesStatement():
		return tx.callStatement(r)
	case c.InverseOnly:
		return tx.restore(r)
	case c.BuiltIn && c.Name == catalog.SchemaName:
		return tx.callSchema(r)
	case c.BuiltIn:
		return tx.callRow(r)
	case c.Captured:
		return tx.callCaptured(r)
	}
	return tx.callDeclared(r)
}

func (db *database) Conflicts(ctx context.Context, e target.Effect) ([]events.Conflict, error) {
	if e.Capability.Traits().ListsChanges {
		return db.conflicts(ctx, e, false)
	}
	return db.compare(ctx, e, db.declared.Conflicts)
}

func (db *database) Restored(ctx context.Context, e target.Effect) ([]events.Conflict, error) {
	if e.Capability.Traits().ListsChanges {
		return db.conflicts(ctx, e, true)
	}
	return db.compare(ctx, e, db.declared.Restored)
}

func (db *database) compare(ctx context.Context, e target.Effect,
	byReads func(context.Context, target.Effect) ([]events.Conflict, error),
) (conflicts []events.Conflict, err error) {
	err = db.look(ctx, func(tx *tx) error {
		return tx.interpret(func(ctx context.Context) (err error) {
			conflicts, err = byReads(ctx, e)
			return err
		})
	})
	return conflicts, err
}

// Between has nothing to say of a built-in call, which its Trial meets as the later one will leave it.
func (db *database) Between(earlier, later target.Effect) []events.Conflict {
	if earlier.Capability.Traits().ListsChanges {
		return nil
	}
	return db.declared.Between(earlier, later)
}

// Close does not wait long for a server that hangs: the driver gives its connections up by itself.
func (db *database) Close() error {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		db.pool.Close()
		db.trials.Close()
	}()
	wait.For(closed, closeTimeout)
	return nil
}
