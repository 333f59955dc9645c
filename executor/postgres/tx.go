package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/amends/internal/target"
)

// How a transaction begins. Built-in writes lock a row and then look at its
// neighbours, which needs a fresh snapshot for each statement.
const (
	beginReading  = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	beginWriting  = "BEGIN ISOLATION LEVEL READ COMMITTED"
	beginDeclared = "BEGIN"
)

// textSettings make every value's text exact, and the same from any server.
var textSettings = []string{"TimeZone = 'UTC'", "DateStyle = 'ISO, YMD'", "IntervalStyle = 'postgres'", "extra_float_digits = 3", "bytea_output = 'hex'"}

// settings last for one transaction, so they hold behind a connection pooler too. The
// time-outs free the locks of a transaction whose client has vanished.
func settings(ctx context.Context) string {
	limit := int64(0)
	if deadline, ok := ctx.Deadline(); ok { // a little early, so that the database says so itself
		limit = min(max(time.Until(deadline).Milliseconds()*19/20, 1), math.MaxInt32)
	}
	return fmt.Sprintf(`SET LOCAL %s; SET LOCAL array_nulls = on; SET LOCAL client_encoding = 'UTF8';
		SET LOCAL statement_timeout = %[2]d; SET LOCAL idle_in_transaction_session_timeout = %[2]d;
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`, strings.Join(textSettings, "; SET LOCAL "), limit)
}

// A conn carries one transaction's statements. Values go both ways as text, and nil is NULL. The database's errors are *pgconn.PgError.
type conn interface {
	// run sends statements that have no parameters.
	run(ctx context.Context, sql string) error
	// query returns how many rows a statement returned or changed. The values are each's only during the call. Its error ends the transaction.
	query(ctx context.Context, sql string, params [][]byte, each func(values [][]byte) error) (count int64, err error)
	// commit's error is a *doubtError unless the transaction is known to be rolled back.
	commit(ctx context.Context) error
}

// A tx is one open transaction.
type tx struct {
	*database
	ctx       context.Context
	conn      conn
	shapes    map[string]*table // by the name or the OID that each was asked for by
	paged     secretSet         // of its latest outcome
	sources   []column          // the secret ones, of other rows, from which its statement may have made what it wrote
	lastWatch *watch            // after which it writes none of the user's tables
	oids      []uint32          // of the listed tables, once they are known
}

func (db *database) newTx(ctx context.Context, c conn) *tx {
	return &tx{database: db, ctx: ctx, conn: c, shapes: map[string]*table{}}
}

// own returns the connection of a transaction that came from a pool.
func (tx *tx) own() *pgconn.PgConn { return tx.conn.(pooled).PgConn }

// begin starts a transaction, which end rolls back unless it has been committed.
func (db *database) begin(ctx context.Context, pool *pgxpool.Pool, how string) (_ *tx, end func(), _ error) {
	acquired, err := pool.Acquire(ctx)
	if err != nil {
		return nil, func() {}, &connectError{err}
	}
	tx := db.newTx(ctx, pooled{acquired.Conn().PgConn()})
	return tx, func() {
		if !tx.own().IsClosed() && tx.own().TxStatus() != 'I' {
			_ = tx.run("ROLLBACK")
		}
		acquired.Release() // which closes a connection that is still in a transaction
	}, tx.run(how + "; " + settings(ctx))
}

// transact runs f in a transaction, and rolls back whatever f has not committed.
func (db *database) transact(ctx context.Context, how string, f func(*tx) error) error {
	tx, end, err := db.begin(ctx, db.pool, how)
	defer end()
	if err == nil {
		err = f(tx)
	}
	if how != beginReading && hasCode(err, readOnly) {
		// After a failover, the connections that are open still lead to the old server.
		db.pool.Reset()
		return &readOnlyError{err}
	}
	return err
}

// look runs f where nothing can be changed. Its errors are those of Target.Read.
func (db *database) look(ctx context.Context, f func(*tx) error) error {
	return db.readError(db.transact(ctx, beginReading, f))
}

// dryRun is look for an f that writes, and does not commit.
func (db *database) dryRun(ctx context.Context, f func(*tx) error) error {
	return db.readError(db.transact(ctx, beginWriting, f))
}

func (db *database) readError(err error) error {
	if err == nil {
		return nil
	}
	why, definite := db.explain(err)
	if definite {
		return why
	}
	return &target.WaitError{Message: why.Message, Code: why.Code}
}

func (tx *tx) run(sql string) error { return tx.conn.run(tx.ctx, sql) }

// A result is what one statement returned.
type result struct {
	rows  [][][]byte
	count int64 // of the rows that it returned or changed
}

func (tx *tx) query(sql string, params ...[]byte) (result, error) {
	return tx.queryUpTo(rowBytesMax, sql, params...)
}

func (tx *tx) queryUpTo(bytesMax int, sql string, params ...[]byte) (r result, err error) {
	r.count, err = tx.conn.query(tx.ctx, sql, params, func(values [][]byte) error {
		values = slices.Clone(values)
		for i, value := range values {
			values[i], bytesMax = bytes.Clone(value), bytesMax-len(value)-1
		}
		if r.rows, bytesMax = append(r.rows, values), bytesMax-1; bytesMax < 0 {
			return tooLarge()
		}
		return nil
	})
	return r, err
}

func (tx *tx) commit() error {
	if err := target.Overdue(tx.ctx); err != nil {
		return err
	}
	return tx.conn.commit(tx.ctx)
}

// atomically runs f, and rolls it back unless it says to keep it. refusal is f's error, if that would come again.
func (tx *tx) atomically(f func() (keep bool, err error)) (refusal, err error) {
	if err := tx.run("SAVEPOINT amends"); err != nil {
		return nil, err
	}
	keep, refusal := f()
	if keep && refusal == nil {
		return nil, tx.run("RELEASE amends")
	}
	if err := tx.run("ROLLBACK TO amends; RELEASE amends"); err != nil {
		return nil, cmp.Or(refusal, err)
	}
	if refusal != nil && (hasCode(refusal, readOnly) || tx.notApplied(refusal).Verdict != target.Failed) {
		return nil, refusal
	}
	return refusal, nil
}

// try runs f and rolls it back.
func (tx *tx) try(f func() error) (refusal, err error) {
	return tx.atomically(func() (bool, error) { return false, f() })
}

// A pooled is a conn of Amends' own.
type pooled struct{ *pgconn.PgConn }

func (p pooled) run(ctx context.Context, sql string) error { return p.Exec(ctx, sql).Close() }

func (p pooled) query(ctx context.Context, sql string, params [][]byte, each func([][]byte) error) (int64, error) {
	reader := p.ExecParams(ctx, sql, params, nil, nil, nil)
	for reader.NextRow() {
		if err := each(reader.Values()); err != nil {
			_ = p.Conn().Close() // rather than read the rest
			_, _ = reader.Close()
			return 0, err
		}
	}
	tag, err := reader.Close()
	return tag.RowsAffected(), err
}

func (p pooled) commit(ctx context.Context) error {
	if p.TxStatus() != 'T' {
		return errors.New("the transaction ended before it could be committed")
	}
	results, err := p.Exec(ctx, "COMMIT").ReadAll()
	switch {
	case hasCode(err, serializationFailure):
		return err
	case err != nil:
		return &doubtError{err}
	case len(results) != 1 || results[0].CommandTag.String() != "COMMIT": // a transaction that has failed answers ROLLBACK
		return &doubtError{errors.New("its answer was not COMMIT")}
	}
	return nil
}

func isTrue(value []byte) bool { return string(value) == "t" }
