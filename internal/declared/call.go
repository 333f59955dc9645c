package declared

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/expr"
	"example.com/amends/internal/target"
	"example.com/amends/internal/userjson"
)

var errStruck = &UnsendableError{fmt.Errorf(
	"it would write %q where the target had one of its own credentials; set that value by hand", struck)}

// Call judges the reply as if this were the first attempt. What it means after
// an attempt of unknown outcome is for the ledger to say.
func (d *declared) Call(ctx context.Context, r target.Request) target.Outcome {
	o := d.attempt(ctx, r)
	if o.Verdict == target.Unknown && r.Capability.Class == events.Read {
		o.Verdict = target.Later // a read has no effect to be unsure of
		if o.Error.Code == codeOversize {
			o.Verdict = target.Failed
		}
	}
	return o
}

func (d *declared) attempt(ctx context.Context, r target.Request) target.Outcome {
	c := r.Capability
	if writesStruck(c.Call, r.Scope) {
		return d.unanswered(errStruck)
	}
	a, err := d.send(ctx, c, c.Call, r.Scope)
	if err != nil {
		return d.unanswered(err)
	}
	o := d.judge(c, a)
	if o.Verdict == target.Failed && a.toolError() {
		o = d.weighToolError(ctx, r, a, o)
	}
	o.Halt = a.halt
	o.Replayed = strings.EqualFold(a.Reply.Headers["idempotent-replayed"], "true")
	if o.Verdict != target.Applied && o.Verdict != target.Failed {
		o.RetryAfter = retryAfter(a.Reply, time.Now())
	}
	return o
}

func (d *declared) unanswered(err error) target.Outcome {
	if _, ok := errors.AsType[*UnsendableError](err); ok {
		return target.Outcome{Verdict: target.Failed, Error: d.failure(codeUnsendable, "", err)}
	}
	if _, ok := errors.AsType[*UnsentError](err); ok {
		return target.Outcome{Verdict: target.Later, Error: d.failure(codeUnreachable, "", err)}
	}
	if _, ok := errors.AsType[*OversizeError](err); ok {
		return target.Outcome{Error: d.failure(codeOversize, "", err)}
	}
	return target.Outcome{Error: d.failure(codeNoReply, "no readable reply", err)}
}

func (d *declared) judge(c *catalog.Capability, a answer) target.Outcome {
	if a.rejected() && invitesRetry(a.Reply) {
		return target.Outcome{Verdict: target.Later, Error: d.quote(codeRateLimited, "", a)}
	}
	// On an error status, an expression that does not fit leaves the status to speak.
	failed, err := a.holds(c.Failed)
	if failed && bytes.Equal(a.Reply.Body, null()) && a.byOmission(c.Failed) {
		failed, err = false, errNoFields
	}
	if err != nil && a.succeeded() {
		return target.Outcome{Error: d.misfit("failed", err, a)}
	}
	pending, err := a.holds(c.Pending)
	if err != nil && a.succeeded() {
		return target.Outcome{Error: d.misfit("pending", err, a)}
	}
	switch {
	case failed && pending:
		return target.Outcome{Error: d.quote(codeUnclear, "both failed and pending hold", a)}
	case failed, a.rejected() && !pending:
		return target.Outcome{Verdict: target.Failed, Error: d.quote(codeRejected, "", a)}
	case pending, a.Reply.Status == http.StatusAccepted:
		return target.Outcome{Verdict: target.Pending, Result: d.secrets.json(a.Reply.Body)}
	case !a.succeeded():
		return target.Outcome{Error: d.quote(codeUnclear, "", a)}
	}
	result, err := a.value(c.Result)
	if err != nil {
		result = a.Reply.Body // the effect stands, whatever the catalog expected of the reply
	}
	return target.Outcome{Verdict: target.Applied, Result: d.secrets.json(result)}
}

// writesStruck reports whether a call would send the mark of a struck secret.
// An inverse that did would damage the value and then pass its read-back,
// since the mark reads the same as the secret that it replaced.
func writesStruck(call *catalog.Call, s expr.Scope) bool {
	marked := func(value []byte) bool { return bytes.Contains(value, []byte(struck)) }
	if !marked(s.Args) && !marked(s.Before) {
		return false
	}
	request, err := render(call, s)
	return err == nil && marked(request)
}

// render spells a request so that two can be compared, whatever their transport.
func render(call *catalog.Call, s expr.Scope) ([]byte, error) {
	parts := map[string]*expr.Template{"path": call.Path, "subject": call.Subject, "body": call.Body, "form": call.Form}
	for name, t := range call.Headers {
		parts["header "+strings.ToLower(name)] = t
	}
	lines := [][]byte{[]byte("call " + call.Method + " " + call.Tool)}
	for name, t := range parts {
		if t == nil {
			continue
		}
		value, err := t.JSON(s)
		if err == nil {
			value, err = userjson.Canonical(value)
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, append([]byte(name+" "), value...))
	}
	slices.SortFunc(lines, bytes.Compare)
	return bytes.Join(lines, []byte("\n")), nil
}
