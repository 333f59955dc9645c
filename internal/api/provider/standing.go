package provider

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"example.com/amends/internal/config"
)

// A Standing is what it takes to ask a provider whether it still vouches for someone. It holds credentials.
type Standing struct {
	Subject   string    `json:"subject"`
	Access    string    `json:"access"`
	Refresh   string    `json:"refresh,omitempty"`
	Expires   time.Time `json:"expires"` // of Access
	Confirmed time.Time `json:"confirmed"`
	HasInfo   bool      `json:"has_info,omitempty"` // the provider gives user info for Access
	InToken   []string  `json:"in_token,omitempty"` // the groups at the sign-in, by where they were given
	InInfo    []string  `json:"in_info,omitempty"`
}

// ErrWithdrawn says that a provider no longer vouches for someone as it did.
var ErrWithdrawn = errors.New("the provider no longer vouches for this sign-in")

// Confirm asks the provider again. It may renew the tokens in st, even if it then fails.
func (c *Client) Confirm(ctx context.Context, s *config.SignIn, st *Standing) error {
	return c.with(ctx, s, Flow{}, func(ctx context.Context, p *oidc.Provider, client *oauth2.Config) error {
		if time.Until(st.Expires) < requestTimeout {
			if err := st.renew(ctx, p, client, s.GroupsClaim); err != nil {
				return err
			}
		}
		if st.HasInfo {
			info, err := userInfo(ctx, p, &oauth2.Token{AccessToken: st.Access}, st.Subject)
			if err != nil {
				return err
			} else if lost(st.InInfo, groupsIn(info[s.GroupsClaim])) {
				return ErrWithdrawn
			}
		}
		st.Confirmed = time.Now()
		return nil
	})
}

var errUnanswered = errors.New("the provider did not say whether you may still be signed in, so nothing was done; try again, or sign out and use a token")

func (st *Standing) renew(ctx context.Context, p *oidc.Provider, client *oauth2.Config, groupsClaim string) error {
	if st.Refresh == "" {
		return ErrWithdrawn
	}
	token, err := client.TokenSource(ctx, &oauth2.Token{RefreshToken: st.Refresh}).Token()
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.MatchString(refused.Response.Status) {
		return ErrWithdrawn
	} else if err != nil {
		return errUnanswered
	}
	st.Access, st.Refresh, st.Expires = token.AccessToken, token.RefreshToken, token.Expiry
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil
	}
	var inToken claims
	id, err := p.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, raw)
	if err != nil || id.Claims(&inToken) != nil || inToken[groupsClaim] != nil && lost(st.InToken, groupsIn(inToken[groupsClaim])) {
		return ErrWithdrawn
	}
	return nil
}

// refusal matches a status that says no, and not "later". The error of a request for user info begins with its status.
var refusal = regexp.MustCompile(`^40[0134]\b`)

func userInfo(ctx context.Context, p *oidc.Provider, token *oauth2.Token, subject string) (all claims, _ error) {
	switch info, err := p.UserInfo(ctx, oauth2.StaticTokenSource(token)); {
	case err != nil && !refusal.MatchString(err.Error()):
		return nil, errUnanswered
	case err != nil, info.Subject != subject, info.Claims(&all) != nil:
		return nil, ErrWithdrawn
	}
	return all, nil
}

func lost(had, has []string) bool {
	return slices.ContainsFunc(had, func(group string) bool { return !slices.Contains(has, group) })
}
