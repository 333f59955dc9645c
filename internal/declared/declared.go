package declared

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/expr"
	"example.com/amends/internal/target"
)

// The codes of the failures that this package reports.
const (
	codeUnsendable  = "unsendable"   // the request cannot be built
	codeUnreachable = "unreachable"  // it was never sent
	codeNoReply     = "no_reply"     // it may have been sent, and no readable reply came
	codeRejected    = "rejected"     // the target said no
	codeRateLimited = "rate_limited" // the target said not now
	codeUnclear     = "unclear"      // the reply does not tell what happened
	codeOversize    = "oversize"     // the reply is over the limit
	codeExpression  = "expression"   // the catalog's expression does not fit the reply
)

type declared struct {
	transport Transport
	secrets   striker
}

// New returns the target that t reaches. It strikes the secrets from all that
// it returns. The target is also a target.Previewer.
func New(t Transport, secrets []string) target.Target {
	return &declared{transport: t, secrets: newStriker(secrets)}
}

func (d *declared) Close() error { return d.transport.Close() }

// Preview shows the prior state only: the catalog does not say what a call leaves.
func (d *declared) Preview(_ context.Context, r target.Request) (before, after []byte, err error) {
	return r.Before, nil, nil
}

// An answer is a reply, in the scope of the request that drew it.
type answer struct {
	expr.Scope
	halt string
	mcp  bool
}

func (d *declared) send(ctx context.Context, c *catalog.Capability, call *catalog.Call, s expr.Scope) (answer, error) {
	s.Reply = nil
	reply, err := d.transport.Send(ctx, call, s)
	if err != nil {
		return answer{}, err
	}
	if len(reply.Body) == 0 {
		reply.Body = null()
	}
	s.Reply = &reply
	a := answer{Scope: s, mcp: c.Target.Type == catalog.MCP}
	// A halt_when that does not fit this reply was written for other replies.
	if when := c.Target.HaltWhen; when != nil {
		if halt, _ := when.Bool(s); halt {
			a.halt = d.quote("", fmt.Sprintf("halt_when (%s) holds", when), a).Message
		}
	}
	return a, nil
}

// holds evaluates an optional condition. It is false whenever there is an error.
func (a answer) holds(e *expr.Expr) (bool, error) {
	if e == nil {
		return false, nil
	}
	ok, err := e.Bool(a.Scope)
	if ok && a.Reply.Body[0] == '"' && a.byOmission(e) {
		return false, errNoFields
	}
	return ok && err == nil, err
}

var (
	errNoFields = errors.New("it asks which fields the body has, and the body is not a JSON object")
	probesBody  = regexp.MustCompile(`has\(\s*reply\.body|reply\.body[.\[]\?`)
)

// byOmission reports whether e may hold merely because the body lacks a field,
// as a gateway's error page lacks them all.
func (a answer) byOmission(e *expr.Expr) bool {
	return probesBody.MatchString(e.String()) && (a.succeeded() || !minds(e))
}

// value evaluates an optional expression, in place of which stands the body.
func (a answer) value(e *expr.Expr) ([]byte, error) {
	if e == nil {
		return a.Reply.Body, nil
	}
	return e.JSON(a.Scope)
}

func (a answer) succeeded() bool { return a.Reply.Status/100 == 2 }

// rejected reports whether the target turned the request down, for now or for good.
func (a answer) rejected() bool {
	return a.Reply.Status/100 == 4 && a.Reply.Status != http.StatusRequestTimeout
}

// minds reports whether e looks at the status. One that does not was written
// for a successful reply, and holds for an error page only by accident.
func minds(e *expr.Expr) bool { return strings.Contains(e.String(), "reply.status") }

func null() []byte { return []byte("null") }

// failure reports an error, which may repeat what a target or a user wrote.
func (d *declared) failure(code, lead string, err error) *events.Failure {
	return &events.Failure{Code: code, Message: bound(join(lead, d.secrets.text(err.Error())))}
}

// quote reports a reply by its status and the target's own words.
func (d *declared) quote(code, lead string, a answer) *events.Failure {
	status := strings.TrimSpace(fmt.Sprintf("status %d %s", a.Reply.Status, http.StatusText(a.Reply.Status)))
	if a.toolError() {
		status = "" // the tool never gave one
	}
	said := d.secrets.text(words(d.secrets.json(a.Reply.Body)))
	return &events.Failure{Code: code, Message: bound(join(lead, status, said))}
}

// misfit reports an expression that cannot be evaluated on a reply.
func (d *declared) misfit(field string, err error, a answer) *events.Failure {
	return d.quote(codeExpression, fmt.Sprintf("%s cannot be evaluated (%s)", field, d.secrets.text(err.Error())), a)
}
