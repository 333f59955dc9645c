package declared

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/target"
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
	send := d.send
	if c.Class == events.Read {
		send = d.ask
	}
	call := conditional(c.Call, r.Condition)
	a, err := send(withPurpose(ctx, r, true), c, call, r.Scope)
	if _, ok := errors.AsType[*AcceptedError](err); ok && c.Class != events.Read {
		return target.Outcome{Verdict: target.Pending, Result: null()}
	} else if err != nil {
		return d.unanswered(err)
	}
	o := d.judge(c, a)
	if o.Verdict == target.Failed && a.toolError() {
		o = d.weighToolError(ctx, r, a, o)
	}
	// Some APIs answer 400 to a condition that they do not support.
	if status := a.Reply.Status; call != c.Call && o.Verdict == target.Failed && (status == http.StatusPreconditionFailed || status == http.StatusBadRequest) {
		o = target.Outcome{Verdict: target.Later, Error: d.quote(target.CodeCondition, "refused with "+r.Condition.Header, a)}
	}
	if tag := a.Reply.Headers["etag"]; o.Verdict == target.Applied && c.Overwrites() && c.Call.SetsURL() && strongTag.MatchString(tag) {
		o.Tag = target.Condition{Header: "If-Match", Value: tag}
	}
	o.Halt = a.halt
	o.Replayed = a.replayed()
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
		return target.Outcome{Verdict: target.Later, Error: d.failure(target.CodeOf(err, codeUnreachable), "", err)}
	}
	if _, ok := errors.AsType[*OversizeError](err); ok {
		return target.Outcome{Error: d.failure(codeOversize, "", err)}
	}
	return target.Outcome{Error: d.failure(codeNoReply, "no readable reply", err)}
}

func (d *declared) judge(c *catalog.Capability, a answer) target.Outcome {
	busyKey := keyMayBeInUse(c, a)
	if a.rejected() && invitesRetry(a.Reply) && !busyKey {
		return target.Outcome{Verdict: target.Later, Error: d.quote(codeRateLimited, "", a)}
	}
	// On an error or a 202, an expression that does not fit leaves the status to speak.
	accepted := a.Reply.Status == http.StatusAccepted
	applied, _ := a.holds(c.Applied)
	applied = applied && a.claims(c.Applied)
	mustFit := applied || a.succeeded() && !accepted
	failed, err := a.holds(c.Failed)
	if failed && bytes.Equal(a.Reply.Body, null()) && a.byOmission(c.Failed) {
		failed, err = false, errNoFields
	}
	if err != nil && mustFit {
		return target.Outcome{Error: d.misfit("failed", err, a)}
	}
	pending, err := a.holds(c.Pending)
	if err != nil && mustFit {
		return target.Outcome{Error: d.misfit("pending", err, a)}
	}
	// A cache does not answer a write's method, though a store of keys may label its replays as one does.
	if c.Class != events.Read && c.Call.Method != http.MethodGet && c.Call.Method != http.MethodHead {
		a.Reply.Origin.Cached = false
	}
	unclear := func(why string) target.Outcome { return target.Outcome{Error: d.quote(codeUnclear, why, a)} }
	switch {
	case a.Reply.Origin.Cached:
		return unclear(isCached)
	case failed && pending:
		return unclear("both failed and pending hold")
	case failed:
		return target.Outcome{Verdict: target.Failed, Error: d.quote(codeRejected, "", a)}
	case applied && !pending && !a.Reply.Origin.Page:
		return d.applied(c, a)
	case pending, accepted:
		return target.Outcome{Verdict: target.Pending, Result: d.secrets.json(a.Reply.Body)}
	case busyKey:
		return unclear("another request under this key may be in progress; if this reply is a refusal, name it in the capability's failed")
	case a.Reply.Status == http.StatusUnauthorized:
		return target.Outcome{Verdict: target.Later, Error: d.quote(target.CodeUnauthorized, "", a)}
	case a.rejected():
		return target.Outcome{Verdict: target.Failed, Error: d.quote(codeRejected, "", a)}
	case !a.succeeded():
		return unclear("")
	case a.Reply.Origin.Page:
		return unclear(isPage)
	case c.Applied != nil:
		return unclear(fmt.Sprintf("applied (%s) does not hold for this reply", c.Applied))
	case !a.plain() && c.Class != events.Read:
		return unclear("the status does not say that all was done; if here it does, name it in the capability's applied")
	}
	return d.applied(c, a)
}

// keyMayBeInUse reports whether a reply is what an HTTP API answers while it works on
// another request with the same key. A proxy may have sent that one, even on a first attempt.
func keyMayBeInUse(c *catalog.Capability, a answer) bool {
	return a.Reply.Status == http.StatusConflict && !a.replayed() && c.Class != events.Read && c.Call.Method != "" && c.Call.CarriesKey()
}

// applied takes the result from a reply that says yes.
func (d *declared) applied(c *catalog.Capability, a answer) target.Outcome {
	result, err := a.result(c, c.Result)
	if err != nil {
		if c.Applied == nil && c.Class != events.Read {
			return target.Outcome{Error: d.misfit("result", err, a)}
		}
		result = a.Reply.Body // the catalog vouches for the effect, or there is none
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
	request, err := call.Spell(s)
	return err == nil && marked(request)
}
