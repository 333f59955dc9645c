package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"example.com/amends/internal/api"
	"example.com/amends/internal/api/provider"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/tenant"
)

// Both legs of a sign-in through a provider pass a page of the console, and are no plain redirects. A form may
// lead only to the console itself, and a browser that comes from another site brings none of its cookies.

const (
	callbackPath = "/sign-in/callback"
	flowLifetime = 10 * time.Minute
	// confirmedFor is how long pages are shown on a provider's last word. Each form asks it anew.
	confirmedFor = time.Minute
)

// A flow is kept in a cookie, so it may end on another node than it began on.
type flow struct {
	provider.Flow
	Tenant string `json:"tenant"`
	Next   string `json:"next"`
}

// A providerChoice is a button on the first page.
type providerChoice struct{ Tenant, Host string }

func (c *Console) providerChoices() (choices []providerChoice) {
	all := c.options.Providers()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		issuer, _ := url.Parse(all[name].Issuer) // the config has checked it
		choices = append(choices, providerChoice{name, issuer.Hostname()})
	}
	return choices
}

// A passingPage sends the browser on: to the provider, or back with its answer.
type passingPage struct{ Provider, Code, State string }

func (c *Console) startFlow(w http.ResponseWriter, r *http.Request) {
	v := c.newRequest(w, r)
	scheme := "http://"
	if isSecure(r) {
		scheme = "https://"
	}
	f := flow{Flow: provider.NewFlow(scheme + r.Host + callbackPath), Tenant: v.field("tenant"), Next: localPath(v.field("next"))}
	settings := c.options.Providers()[f.Tenant]
	if settings == nil {
		v.askToSignIn(http.StatusNotFound, f.Next, "That way to sign in is no longer offered.")
		return
	}
	address, err := c.providers.Start(r.Context(), settings, f.Flow)
	if err != nil {
		v.askToSignIn(http.StatusBadGateway, f.Next, sentence(err.Error()))
		return
	}
	text, _ := json.Marshal(f) // all of its fields encode
	setCookie(w, r, flowCookie(r), base64.RawURLEncoding.EncodeToString(text), flowLifetime)
	w.Header().Set("Refresh", "0; url="+address)
	v.render(http.StatusOK, page{Title: "Sign in", template: "passing", Data: passingPage{Provider: address}})
}

func flowCookie(r *http.Request) string { return cookieName(r) + "-flow" }

func (c *Console) callbackPage(w http.ResponseWriter, r *http.Request) {
	v := c.newRequest(w, r)
	if v.Param("code") == "" { // anyone can write this address, so only its code is repeated
		v.askToSignIn(http.StatusForbidden, "/", "The provider did not sign you in ("+diag.Clip(cmp.Or(v.Param("error"), "no answer"), 40)+").")
		return
	}
	v.render(http.StatusOK, page{Title: "Sign in", template: "passing", Data: passingPage{Code: v.Param("code"), State: v.Param("state")}})
}

func (c *Console) finishFlow(w http.ResponseWriter, r *http.Request) {
	v := c.newRequest(w, r)
	var f flow
	text, err := base64.RawURLEncoding.DecodeString(cookieValue(r, flowCookie(r)))
	if err != nil || json.Unmarshal(text, &f) != nil || f.State == "" || subtle.ConstantTimeCompare([]byte(f.State), []byte(v.field("state"))) != 1 {
		v.askToSignIn(http.StatusForbidden, "/", "That sign-in was not started in this browser, or took more than 10 minutes. Start again.")
		return
	}
	setCookie(w, r, flowCookie(r), "", -time.Second)
	v.token = tenant.NoToken(f.Tenant)
	reply, err := call[api.SignInReply](v, api.SignInVerb, api.SignInRequest{Flow: f.Flow, Code: v.field("code")})
	if err != nil {
		why := v.explain(err)
		v.askToSignIn(why.Status, f.Next, sentence(why.Message))
		return
	}
	v.signInWith(reply.Token, f.Next, &reply.Standing)
}

// confirm asks whether the provider that a sign-in came through still vouches for it.
func (v *pageRequest) confirm() (err error) {
	c, secret, name := v.console, secretOf(v.r), tenant.TenantOf(v.login.Token)
	holds := func() bool {
		return v.r.Method != http.MethodPost && time.Since(v.login.Standing.Confirmed) < confirmedFor
	}
	if v.login.Standing == nil || holds() {
		return nil
	}
	// A refresh token may be good for one use. So requests take turns, and its successor is stored even if the browser has left.
	turn, _ := c.confirming.LoadOrStore(name, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	if err := v.r.Context().Err(); err != nil {
		return problem(http.StatusServiceUnavailable, "The provider is slow to answer, so nothing was done.")
	}
	ctx, ended, settings := context.WithoutCancel(v.r.Context()), problem(http.StatusUnauthorized, provider.ErrWithdrawn.Error()), c.options.Providers()[name]
	if v.login, err = c.logins.find(ctx, signInKind, secret); v.login == nil || settings == nil {
		return cmp.Or(err, ended)
	} else if holds() {
		return nil
	}
	standing := v.login.Standing
	unconfirmed := c.providers.Confirm(ctx, settings, standing)
	if errors.Is(unconfirmed, provider.ErrWithdrawn) {
		return ended
	}
	if _, err := c.logins.replace(ctx, signInKind, secret, func(l *login) []byte { l.Standing = standing; return l.sealed() }); err != nil {
		return err
	}
	if unconfirmed != nil {
		return problem(http.StatusBadGateway, unconfirmed.Error())
	}
	if v.login, err = c.logins.find(ctx, signInKind, secret); v.login == nil {
		return cmp.Or(err, ended)
	}
	return nil
}
