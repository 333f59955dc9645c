package declared

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"
	"unicode"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/target"
)

func (d *declared) Read(ctx context.Context, r target.Request) (target.Reading, error) {
	return d.readAll(withPurpose(ctx, r, false), r, r.Result != nil || r.InDoubt)
}

// readAll runs the reads in order. After the call, before stays as recorded, so
// that a read that depends on another still looks at what the call changed.
func (d *declared) readAll(ctx context.Context, r target.Request, called bool) (target.Reading, error) {
	var reading target.Reading
	if len(r.Capability.Reads) == 0 {
		return reading, nil
	}
	var state []userjson.Member
	for _, read := range r.Capability.Reads {
		if called {
			r.After = userjson.Object(state...)
		} else {
			r.Before = userjson.Object(state...)
		}
		value := null()
		switch wanted, err := wants(read, r.Scope, called && !r.InDoubt); {
		case err != nil:
			return reading, d.failure(codeExpression, "read "+read.Name, err)
		case called && read.Once:
			if recorded := member(r.Before, read.Name); recorded != nil {
				value = recorded
			}
		case wanted:
			if value, err = d.readEach(ctx, r, read, &reading); err != nil {
				return reading, err
			}
		}
		state = append(state, userjson.Member{Name: read.Name, Value: value})
	}
	canonical, err := compared(r.Capability, state)
	if err != nil {
		return reading, d.failure(codeUnclear, "the state cannot be recorded", err)
	}
	reading.State, reading.Digest = userjson.Object(state...), events.Digest(canonical)
	return reading, nil
}

// compared spells a state, which has a member for each read, less what the catalog ignores.
func compared(c *catalog.Capability, state []userjson.Member) ([]byte, error) {
	kept := make([]userjson.Member, len(state))
	for i, m := range state {
		kept[i] = userjson.Member{Name: m.Name, Value: without(m.Value, c.Reads[i].Ignore)}
	}
	return userjson.Canonical(userjson.Object(kept...))
}

// Stale reports whether a reading differs from the prior state that is frozen in a request.
func Stale(r target.Request, now target.Reading) bool {
	state, _ := userjson.Members(r.Before)
	if len(state) != len(r.Capability.Reads) {
		return true
	}
	frozen, err := compared(r.Capability, state)
	return err != nil || events.Digest(frozen) != now.Digest
}

// wants reports whether a read is to be sent.
func wants(read catalog.Read, s expr.Scope, called bool) (wanted bool, err error) {
	if wanted = called || !needsCall(read); wanted && read.When != nil {
		wanted, err = read.When.Bool(s)
	}
	if wanted && read.Call.Tool != "" && writesStruck(read.Call, s) {
		return false, errNamedStruck
	}
	return wanted, err
}

// needsCall reports whether a read names something that only the call creates.
func needsCall(read catalog.Read) bool {
	return (read.Call.Uses()|read.When.Uses()|read.Each.Uses()|read.Absent.Uses()|read.Value.Uses())&(expr.Result|expr.After) != 0
}

func (d *declared) unread(read catalog.Read, err error) error {
	failure := d.failure(codeUnsendable, "read "+read.Name, err)
	if _, ok := errors.AsType[*UnsendableError](err); ok {
		return failure
	}
	if _, ok := errors.AsType[*OversizeError](err); ok {
		failure.Code = codeOversize
		return failure
	}
	return &target.WaitError{Message: failure.Message, Code: target.CodeOf(err, "")}
}

// readValue returns an *events.Failure only if asking again cannot help.
func (d *declared) readValue(read catalog.Read, a answer) ([]byte, error) {
	lead, status := "read "+read.Name, a.Reply.Status
	if !a.describesState() {
		return nil, d.readAgain(lead, a)
	}
	if why := a.secondHand(); why != "" {
		return nil, d.readAgain(join(lead, why), a)
	}
	// A false "absent" would have the inverse delete what was there.
	absent, err := a.holds(read.Absent)
	valued, _ := a.holds(read.Found)
	switch found := a.plain() || valued; {
	case err != nil && a.succeeded() && found:
		return nil, d.misfit(lead+": absent", err, a)
	case read.Absent == nil && status == http.StatusNotFound,
		absent && (status == http.StatusNotFound || a.claims(read.Absent)):
		return null(), nil
	case !found && a.toolError():
		return nil, d.quote(codeRejected, "", a) // the call would have met the same
	case !found && a.succeeded():
		return nil, d.quote(codeUnclear, lead+": the status does not say that this is the whole value; if here it does, name it in the read's found", a)
	case !found:
		return nil, d.quote(codeRejected, lead, a)
	case a.blank && read.Value == nil:
		return nil, d.quote(codeUnclear, lead+": the reply has no body, which would pass for absent; say what it means in the read's absent or value", a)
	}
	value, err := a.value(read.Value)
	if err != nil {
		return nil, d.misfit(lead+": value", err, a)
	}
	if a.Reply.Origin.Binary && bytes.ContainsRune(value, unicode.ReplacementChar) {
		return nil, &events.Failure{Code: codeUnclear, Message: lead +
			": the body is not UTF-8, so it cannot be recorded as it is; keep something else in the read's value, such as reply.headers.etag"}
	}
	return d.secrets.json(value), nil
}

// describesState reports whether a reply is about what was asked for, and not about the caller or the moment.
func (a answer) describesState() bool {
	switch a.Reply.Status {
	case http.StatusAccepted, http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		return false
	}
	return a.succeeded() || a.rejected() && !invitesRetry(a.Reply)
}

func (d *declared) readAgain(lead string, a answer) error {
	later := &target.WaitError{Message: d.quote("", lead, a).Message, Wait: retryAfter(a.Reply, time.Now())}
	if a.Reply.Status == http.StatusUnauthorized {
		later.Code = target.CodeUnauthorized
	}
	return later
}
