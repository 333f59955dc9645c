package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/rules"
)

// Codes that do not come from the rules.
const (
	codeUnauthorized = "unauthorized"
	codeMethod       = "method_not_allowed"
	codeTimeout      = "read_timeout"
	codeInternal     = "internal"
	codeUnavailable  = "unavailable"
	codeUnsettled    = "unsettled"
	codeDiskFull     = "disk_full"
)

// CodeAmbiguous answers a short id that fits several.
const CodeAmbiguous = "ambiguous"

var statuses = map[string]int{
	CodeAmbiguous:           http.StatusBadRequest,
	rules.CodeInvalid:       http.StatusBadRequest,
	rules.CodeSchema:        http.StatusBadRequest,
	codeUnauthorized:        http.StatusUnauthorized,
	rules.CodeForbidden:     http.StatusForbidden,
	rules.CodeAuthority:     http.StatusForbidden,
	rules.CodeNotFound:      http.StatusNotFound,
	codeMethod:              http.StatusMethodNotAllowed,
	codeTimeout:             http.StatusRequestTimeout,
	rules.CodeExists:        http.StatusConflict,
	rules.CodeKeyConflict:   http.StatusConflict,
	rules.CodeAlreadyUndone: http.StatusConflict,
	rules.CodeWrongState:    http.StatusConflict,
	rules.CodePlanChanged:   http.StatusConflict,
	rules.CodeConflict:      http.StatusConflict,
	rules.CodeSuperseded:    http.StatusConflict,
	codeUnknownProcess:      http.StatusConflict,
	rules.CodeHalted:        http.StatusConflict,
	rules.CodeTooLarge:      http.StatusRequestEntityTooLarge,
	rules.CodeOverloaded:    http.StatusTooManyRequests,
	rules.CodeRateLimited:   http.StatusTooManyRequests,
	rules.CodeStale:         http.StatusServiceUnavailable,
	codeUnavailable:         http.StatusServiceUnavailable,
	// Not 503, which proxies and clients take to mean "not done" and send again.
	codeUnsettled: http.StatusGatewayTimeout,
	codeDiskFull:  http.StatusInsufficientStorage,
}

const retryAfter = time.Second

var (
	errBusy     = failure(rules.CodeOverloaded, "too many requests are under way, so this one was not taken; try again shortly")
	errInternal = failure(codeInternal, "the server met a fault of its own, and its log has the cause; the request may or may not have been taken")
)

func failure(code, format string, args ...any) *events.Failure {
	return &events.Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

// An objection is a no that the writer has not seen, so the API has it recorded.
// Its message may name fields, and never quotes an argument's value.
type objection struct{ events.Failure }

func (o *objection) Unwrap() error { return &o.Failure }

func invalid(format string, args ...any) *objection {
	return &objection{events.Failure{Code: rules.CodeInvalid, Rule: "request", Message: fmt.Sprintf(format, args...)}}
}

func tooLarge(format string, args ...any) *objection {
	return &objection{events.Failure{Code: rules.CodeTooLarge, Rule: "request", Message: fmt.Sprintf(format, args...)}}
}

func forbidden(format string, args ...any) *objection {
	return &objection{events.Failure{Code: rules.CodeForbidden, Rule: "role", Message: fmt.Sprintf(format, args...)}}
}

// failed records or logs an error, and returns what the caller is to hear.
func (r *request) failed(err error) error {
	if o, ok := errors.AsType[*objection](err); ok {
		_, err := r.do(rules.Refuse{By: r.by, Verb: r.name, Refusal: o.Failure})
		if limited, ok := errors.AsType[*events.Failure](err); ok && limited.Code == rules.CodeRateLimited {
			return limited
		}
		return o
	}
	if f, ok := errors.AsType[*events.Failure](err); ok {
		if r.taken && f.Code == codeUnavailable {
			return failure(codeUnsettled, "the request was taken, but the ledger stopped here before it could answer; look at its state before you send it again")
		}
		return err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return failure(codeUnsettled, "the request was cut off, and may or may not have been taken; send it again with the same key")
	}
	r.api.sparse.Error().Err(err).Str("tenant", r.tenant.Name()).Str("verb", r.name).Msg("request failed")
	return errInternal
}

func wireError(err error) *client.Error {
	f, ok := errors.AsType[*events.Failure](err)
	if !ok {
		f = errInternal
	}
	e := &client.Error{Code: f.Code, Message: clip(f.Message, 16<<10), Rule: f.Rule, Step: f.Step, Status: statuses[f.Code]}
	switch e.Status {
	case 0:
		e.Status = http.StatusInternalServerError
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		e.RetryAfter = retryAfter
	}
	return e
}

// errorReply returns an error's body, and sets the header that both endpoints share.
func errorReply(e *client.Error, setHeader func(name, value string)) []byte {
	if e.RetryAfter > 0 {
		setHeader("Retry-After", strconv.Itoa(int(e.RetryAfter/time.Second)))
	}
	body, _ := userjson.Encode(e) // strings and a number always encode
	return userjson.Object(userjson.Member{Name: "error", Value: body})
}

// clip cuts text to about bytesMax, and leaves it valid UTF-8.
func clip(text string, bytesMax int) string {
	if len(text) > bytesMax {
		text = text[:bytesMax] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
