package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"example.com/amends/events"
	"example.com/amends/internal/target"
)

const (
	failureBytesMax = 2 << 10

	serializationFailure = "40001"
	badLogin             = "28"
	badValues            = "22"
	integrityViolations  = "23"
	uniqueViolation      = "23505"
	exclusionViolation   = "23P01"
	setsIdentity         = "428C9"
	lockNotAvailable     = "55P03"
	deadlock             = "40P01"
	cancelled            = "57014"
	readOnly             = "25006"
	noPrivilege          = "42501" // or a row policy said no

	protocolViolation = "08P01"
	limitExceeded     = "53400" // one of the server's settings, such as temp_file_limit

	codeForbidden = "forbidden"
)

// passing holds the SQLSTATEs, and classes of them, that say "not now": a lost
// connection, a rollback, no resources, a time-out or shutdown, a system error,
// an old snapshot, a lock or object that is not free, and a transaction that lasted too long.
var passing = []string{"08", "40", "53", "57", "58", "72", "55P03", "55006", "25P03", "25P04"}

// isPassing leaves out the two codes of those classes that the same statement gets again.
// A pooler ends a connection with a protocol violation whatever the cause, so that one does pass.
func isPassing(e *pgconn.PgError) bool {
	if e.Code == limitExceeded || e.Code == protocolViolation && cmp.Or(e.SeverityUnlocalized, e.Severity) == "ERROR" {
		return false
	}
	return slices.ContainsFunc(passing, func(class string) bool { return strings.HasPrefix(e.Code, class) })
}

// hasCode reports whether the database answered with an SQLSTATE, or one of a class.
func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(refusal.Code, code)
}

// isForbidden reports whether privileges or row security kept the role from a write.
func isForbidden(err error) bool {
	own, ok := errors.AsType[*events.Failure](err)
	return ok && own.Code == codeForbidden || hasCode(err, noPrivilege)
}

// A readOnlyError says that the server takes no writes now, as a standby does not.
type readOnlyError struct{ error }

// A connectError says that no statement was sent.
type connectError struct{ error }

// A doubtError says that the write may have been committed.
type doubtError struct{ error }

// A conflictError is a restore's refusal.
type conflictError struct{ conflicts []events.Conflict }

func (e *conflictError) Error() string {
	return e.conflicts[0].Resource + " cannot be put back as it was"
}

func tooLarge() *events.Failure {
	return target.Failf("too_large", "a row, or all that a statement returns, is over the limit of %d MiB", rowBytesMax>>20)
}

// explain puts an error in the ledger's terms, and reports whether trying again is pointless.
func (db *database) explain(err error) (why *events.Failure, definite bool) {
	code, message, rule := "unreachable", err.Error(), ""
	if refused, ok := errors.AsType[*connectError](err); ok {
		if hasCode(refused.error, badLogin) {
			code = target.CodeUnauthorized
		}
		message = "cannot connect to the database: " + message
	} else if _, ok := errors.AsType[*readOnlyError](err); ok {
		message = "the database takes no writes now: " + message
	} else if own, ok := errors.AsType[*events.Failure](err); ok {
		code, message, rule, definite = own.Code, own.Message, own.Rule, true
	} else if _, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return tooLarge(), true
	} else if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		definite = !isPassing(refusal)
		if message = db.wordsOf(refusal); definite {
			code = "rejected"
		}
	} else if errors.Is(err, context.DeadlineExceeded) {
		message = "timed out waiting for the database, which may hang, or wait for a lock"
	}
	message = db.secrets.Replace(message)
	return &events.Failure{Code: code, Rule: rule, Message: strings.ToValidUTF8(message[:min(len(message), failureBytesMax)], "")}, definite
}

// wordsOf leaves out the detail of a failed check, which lists every value of the row, and any that speaks of a secret column.
func (db *database) wordsOf(e *pgconn.PgError) string {
	words := fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.Code)
	secret := slices.ContainsFunc(db.hidden, func(entry string) bool {
		return strings.Contains(e.Detail, entry[strings.LastIndexByte(entry, '.')+1:])
	})
	if e.Detail != "" && e.Code != "23502" && e.Code != "23514" && !secret {
		words += ": " + e.Detail
	}
	return words
}

// notApplied is the outcome of a transaction that was never asked to commit, or that refused to.
func (db *database) notApplied(err error) target.Outcome {
	why, definite := db.explain(err)
	if refusal, ok := errors.AsType[*conflictError](err); ok {
		why.Code = "conflict"
		return target.Outcome{Verdict: target.Failed, Error: why, Conflicts: refusal.conflicts[:min(len(refusal.conflicts), conflictsMax)]}
	}
	if definite {
		return target.Outcome{Verdict: target.Failed, Error: why}
	}
	return target.Outcome{Verdict: target.Later, Error: why}
}

func (db *database) unknown(lead string, err error) target.Outcome {
	why, _ := db.explain(err)
	return target.Outcome{Error: target.Failf("no_reply", "%s: %s", lead, why.Message)}
}
