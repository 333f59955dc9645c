// Package provider signs people in through an OpenID provider, by the authorization code flow.
package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/config"
)

const (
	requestTimeout = 10 * time.Second
	discoveryLasts = 10 * time.Minute
	// requestsMax bounds what people who have yet to sign in can have under way.
	requestsMax = 32

	nameBytesMax = 256 // of an address, a subject or a group
	groupsMax    = 1000

	errorCharsMax = 400 // enough for the two issuers that do not match, but not for a provider's whole error page
)

// A Flow is what one browser keeps from its start to its return.
type Flow struct {
	Redirect string `json:"redirect"` // where the provider sends it back to
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
}

// NewFlow returns one with fresh secrets.
func NewFlow(redirect string) Flow {
	return Flow{Redirect: redirect, State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
}

// A Person is whom a provider has vouched for.
type Person struct {
	Email, Subject string
	Groups         []string
	Standing       Standing
}

// A Client talks to any number of providers. The zero Client is ready.
type Client struct {
	mu         sync.Mutex
	discovered map[string]discovery // by issuer
	requests   int
}

type discovery struct {
	*oidc.Provider
	at time.Time
}

var httpClient = &http.Client{Timeout: requestTimeout}

func (c *Client) with(ctx context.Context, s *config.SignIn, f Flow, use func(context.Context, *oidc.Provider, *oauth2.Config) error) (err error) {
	c.mu.Lock()
	c.requests++
	known, busy := c.discovered[s.Issuer], c.requests > requestsMax
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.requests--
	}()
	if busy {
		return errors.New("too many sign-ins are under way; try again shortly")
	}
	if ctx = oidc.ClientContext(ctx, httpClient); time.Since(known.at) > discoveryLasts {
		if known.Provider, err = oidc.NewProvider(ctx, s.Issuer); err != nil {
			return fmt.Errorf("the provider at %s cannot be used: %s", s.Issuer, diag.Clip(err.Error(), errorCharsMax))
		}
		c.remember(s.Issuer, known.Provider)
	}
	return use(ctx, known.Provider, &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: known.Endpoint(), RedirectURL: f.Redirect,
		Scopes: slices.Compact(slices.Sorted(slices.Values(append([]string{oidc.ScopeOpenID, "email"}, s.Scopes...)))),
	})
}

func (c *Client) remember(issuer string, p *oidc.Provider) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.discovered == nil {
		c.discovered = map[string]discovery{}
	}
	c.discovered[issuer] = discovery{p, time.Now()}
}

// Start returns where to send a browser.
func (c *Client) Start(ctx context.Context, s *config.SignIn, f Flow) (address string, err error) {
	err = c.with(ctx, s, f, func(_ context.Context, _ *oidc.Provider, client *oauth2.Config) error {
		address = client.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier))
		return nil
	})
	return address, err
}

// Finish spends the code that a browser came back with. Its errors are for that person to read.
func (c *Client) Finish(ctx context.Context, s *config.SignIn, f Flow, code string) (person Person, err error) {
	err = c.with(ctx, s, f, func(ctx context.Context, p *oidc.Provider, client *oauth2.Config) error {
		token, err := client.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body is not for showing
			return fmt.Errorf("the provider did not take the code (%s); start again, and if that fails too, check sign_in.client_secret",
				diag.Brief(cmp.Or(refused.ErrorCode, refused.Response.Status)))
		} else if err != nil {
			return fmt.Errorf("the provider did not answer: %w", err)
		}
		raw, _ := token.Extra("id_token").(string)
		id, err := p.Verifier(&oidc.Config{ClientID: s.ClientID}).Verify(ctx, raw)
		if err != nil {
			return fmt.Errorf("the provider's ID token is not valid: %w", err)
		}
		if f.Nonce == "" || subtle.ConstantTimeCompare([]byte(id.Nonce), []byte(f.Nonce)) != 1 {
			return errors.New("the provider's ID token is for another sign-in; start again")
		}
		var inToken, inInfo claims
		if err := id.Claims(&inToken); err != nil {
			return err
		}
		if p.UserInfoEndpoint() != "" {
			if inInfo, err = userInfo(ctx, p, token, id.Subject); err != nil && (inToken["email_verified"] == nil || inToken[s.GroupsClaim] == nil) {
				return errors.New("the provider did not say who you are when asked; try again")
			}
		}
		person, err = personOf(id.Subject, s.GroupsClaim, inToken, inInfo)
		person.Standing = Standing{
			Subject: id.Subject, Access: token.AccessToken, Refresh: token.RefreshToken, Expires: cmp.Or(token.Expiry, id.Expiry), Confirmed: time.Now(),
			HasInfo: inInfo != nil, InToken: groupsIn(inToken[s.GroupsClaim]), InInfo: groupsIn(inInfo[s.GroupsClaim]),
		}
		return err
	})
	return person, err
}

type claims map[string]json.RawMessage

// personOf prefers what the ID token says. An address and the word that it is verified come from one place.
func personOf(subject, groupsClaim string, inToken, inInfo claims) (Person, error) {
	p, address, groups := Person{Subject: subject}, inToken, inToken[groupsClaim]
	if address["email_verified"] == nil && inInfo != nil {
		address = inInfo
	}
	if groups == nil {
		groups = inInfo[groupsClaim]
	}
	p.Groups = groupsIn(groups)
	_ = json.Unmarshal(address["email"], &p.Email) // what is not text is no address
	p.Email = catalog.FoldName(p.Email)
	switch verified := strings.Trim(string(address["email_verified"]), `"`); {
	case !config.IsEmail(p.Email) || len(p.Email) > nameBytesMax || subject == "" || len(subject) > nameBytesMax:
		return Person{}, errors.New("the provider gave no e-mail address, and that is what the ledger knows a person by")
	case verified != "true":
		return Person{}, fmt.Errorf("the provider has not verified the address %s, so it does not say who you are", p.Email)
	case len(p.Groups) > groupsMax:
		return Person{}, fmt.Errorf("the provider gave more than %d groups; have it send only those that Amends uses", groupsMax)
	}
	return p, nil
}

func groupsIn(claim json.RawMessage) (groups []string) {
	if json.Unmarshal(claim, &groups) != nil { // some providers give one group as text
		var one string
		if groups = nil; json.Unmarshal(claim, &one) == nil {
			groups = []string{one}
		}
	}
	return slices.DeleteFunc(groups, func(group string) bool { return len(group) > nameBytesMax })
}
