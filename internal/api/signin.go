package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/api/provider"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
)

// SignInVerb is how the console turns a provider's code into a token, on the node that leads the tenant.
// It is not in the table of verbs, because its caller has no token yet: any that names the tenant will do.
const SignInVerb = "console.sign_in"

// SignInLifetime is how long a sign-in lasts.
const SignInLifetime = 12 * time.Hour

const signInBytesMax = 16 << 10

// A SignInRequest is the request of SignInVerb.
type SignInRequest struct {
	Flow provider.Flow `json:"flow"`
	Code string        `json:"code"`
}

// A SignInReply is its reply.
type SignInReply struct {
	Token    string            `json:"token"`
	Standing provider.Standing `json:"standing"`
}

func (a *API) serveSignIn(w http.ResponseWriter, h *http.Request, token string) {
	body, err := io.ReadAll(io.LimitReader(h.Body, signInBytesMax))
	if err != nil {
		respond(w, nil, failure(rules.CodeInvalid, "the body was cut short, so the request was not taken"))
		return
	}
	reply, err := a.signIn(h.Context(), token, body)
	respond(w, reply, err)
}

func (a *API) signIn(ctx context.Context, token string, body []byte) (_ []byte, err error) {
	defer a.contain(&err)
	t := a.options.Tenant(tenant.TenantOf(token))
	if t == nil || t.SignIn() == nil {
		return nil, failure(rules.CodeNotFound, "this tenant's config has no sign_in")
	}
	q, err := parse[SignInRequest](body)
	if err != nil {
		return nil, err
	}
	settings := t.SignIn()
	person, err := a.providers.Finish(ctx, settings, q.Flow, q.Code)
	role := settings.Role(person.Groups)
	if err == nil && role == "" {
		err = errors.New("the provider puts " + person.Email + " in no group that has a role here; ask whoever keeps sign_in.roles in amends.yaml")
	}
	if err != nil {
		a.sparse.Warn().Str("tenant", t.Name()).Err(err).Msg("a sign-in was refused")
		return nil, failure(rules.CodeForbidden, "%v", err)
	}
	token, hash := tenant.NewToken(t.Name())
	_, err = t.Do(ctx, rules.SignIn{PersonSignedIn: events.PersonSignedIn{
		Email: person.Email, Subject: person.Subject, Groups: person.Groups, Role: role,
		Expires: events.At(clock.Now().Add(SignInLifetime)), Settings: settings.Settings(), TokenHash: hash,
	}})
	if err != nil {
		return nil, err
	}
	return userjson.Encode(SignInReply{token, person.Standing})
}
