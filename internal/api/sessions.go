package api

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"example.com/amends/client"
	"example.com/amends/compensator"
	"example.com/amends/events"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
	"example.com/amends/projector"
)

const (
	ttlDefault        = 7 * 24 * time.Hour
	ttlMax            = 365 * 24 * time.Hour
	paramsBytesMax    = 64 << 10
	requesterBytesMax = 256
)

var tokenName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func createToken(r *request, q client.TokenRequest) (*client.TokenReply, error) {
	if !tokenName.MatchString(q.Name) {
		return nil, invalid("field /name: it must be 1 to 64 letters, digits, hyphens and underscores")
	}
	if q.Role == agent {
		return nil, invalid("field /role: an agent's token comes from session.open")
	}
	if err := oneOf("role", q.Role, operator, approver, auditor, host, rules.RoleSubscriber, rules.RoleService); err != nil {
		return nil, err
	}
	token, hash := tenant.NewToken(r.tenant.Name())
	replaced := r.tenant.HasToken(q.Name)
	if _, err := r.do(rules.CreateToken{By: r.by, Holder: rules.Principal{Role: q.Role, Name: q.Name, TokenHash: hash}}); err != nil {
		return nil, err
	}
	if q.Name != r.by.Name { // the caller's own connection has to carry the new token
		r.api.options.Revoked(r.tenant.Name(), q.Name)
	}
	return &client.TokenReply{Name: q.Name, Role: q.Role, Token: token, Replaced: replaced}, nil
}

func listTokens(r *request, _ struct{}) (*client.TokensReply, error) {
	reply := &client.TokensReply{Tokens: []client.TokenRow{}}
	return reply, r.view(func(v *projector.View) error {
		for _, p := range v.Holders() {
			if r.tenant.InForce(p) {
				reply.Tokens = append(reply.Tokens, client.TokenRow{
					Name: p.Name, Role: p.Role, CreatedAt: p.Since.Std(), CreatedBy: cmp.Or(nameOf(p.By), p.By), Expires: p.Expires.Std(), Delegated: p.Delegated,
				})
			}
		}
		return nil
	})
}

func revokeToken(r *request, q client.TokenRequest) (*client.TokenReply, error) {
	if err := required("name", q.Name, nameBytesMax); err != nil {
		return nil, err
	}
	if _, err := r.do(rules.RevokeToken{By: r.by, Name: q.Name}); err != nil {
		return nil, err
	}
	r.api.options.Revoked(r.tenant.Name(), q.Name)
	return &client.TokenReply{Name: q.Name, Revoked: true}, nil
}

func openSession(r *request, q client.OpenSessionRequest) (*client.Session, error) {
	params, err := sessionParams(q.Params)
	if err = cmp.Or(required("agent", q.Agent, nameBytesMax), required("requester", q.Requester, requesterBytesMax), err); err != nil {
		return nil, err
	}
	ttl := cmp.Or(time.Duration(q.TTL), ttlDefault)
	if ttl > ttlMax {
		return nil, invalid("field /ttl: it may be at most %s", client.Duration(ttlMax))
	}
	id := tenant.NewID("ses")
	token, hash := tenant.NewToken(r.tenant.Name())
	_, err = r.do(rules.OpenSession{
		By: r.by, ID: id, TokenHash: hash, TTL: ttl, PlanOnly: q.PlanOnly,
		Session: expr.Session{Agent: q.Agent, Requester: q.Requester, Params: params},
	})
	if err != nil {
		return nil, err
	}
	session, err := r.session(id, false)
	if err != nil {
		return nil, err
	}
	session.Token = token
	return session, nil
}

func sessionParams(params []byte) ([]byte, error) {
	if len(params) == 0 || string(params) == "null" {
		return []byte("{}"), nil
	}
	if params[0] != '{' {
		return nil, invalid("field /params: expected an object, found %s", userjson.Kind(params))
	}
	params, err := compactValue(params)
	if err != nil {
		return nil, invalid("field /params: %v", err)
	}
	if len(params) > paramsBytesMax {
		return nil, tooLarge("field /params: it has %d bytes, and the limit is %d", len(params), paramsBytesMax)
	}
	return params, nil
}

func closeSession(r *request, q client.SessionRequest) (*client.Session, error) {
	if err := required("session", q.Session, nameBytesMax); err != nil {
		return nil, err
	}
	if _, err := r.do(rules.CloseSession{By: r.by, Session: q.Session}); err != nil {
		return nil, err
	}
	r.api.options.Revoked(r.tenant.Name(), q.Session)
	return r.session(q.Session, false)
}

func showSession(r *request, q client.SessionRequest) (*client.Session, error) {
	id, err := r.ownSession(q.Session)
	if err = cmp.Or(err, required("session", id, nameBytesMax)); err != nil {
		return nil, err
	}
	return r.session(id, true)
}

// ownSession keeps an agent to its own session, which it need not name.
func (r *request) ownSession(id string) (string, error) {
	switch {
	case !r.isAgent():
		return id, label("session", id, nameBytesMax)
	case id != "" && id != r.by.Name:
		return "", forbidden("an agent may ask only about its own session")
	}
	return r.by.Name, nil
}

func noSession(id string) error {
	return failure(rules.CodeNotFound, "there is no session %q; the log gives each intent's session", id)
}

func (r *request) session(id string, inFull bool) (reply *client.Session, err error) {
	err = r.view(func(v *projector.View) error {
		s, now := v.Session(id), events.At(clock.Now())
		if s == nil {
			return noSession(id)
		}
		o := s.Opened
		reply = &client.Session{
			Session: id, GrantHash: o.GrantHash, Agent: o.Agent, AgentVersion: o.AgentVersion, Requester: o.Requester,
			Params: r.public(o.Params), Grant: client.Grant(o.Grant), PolicyVersion: o.Catalog, State: sessionState(s, now),
			OpenedBy: s.Host, OpenedAt: s.OpenedAt.Std(), Expires: o.Expires.Std(), ClosedAt: s.Closed.Std(),
		}
		if inFull {
			reply.Budgets = budgetUse(v, o, now)
		}
		if !inFull || r.by.Role != operator && r.by.Role != auditor {
			return nil
		}
		remains, err := compensator.RemainsOf(v, id)
		reply.Work = (*client.SessionWork)(&remains)
		return err
	})
	return reply, err
}

func sessionState(s *rules.Session, now events.Time) string {
	switch {
	case s.Erased != 0:
		return "erased"
	case s.Closed != 0:
		return "closed"
	case now >= s.Opened.Expires:
		return "expired"
	}
	return "open"
}

// budgetUse lists the budgets over a session's ops. It is bound by today's and
// by those that it opened under, so a budget that has changed is listed twice.
func budgetUse(v *projector.View, o events.SessionOpened, now events.Time) (uses []client.BudgetUse) {
	for _, b := range slices.Concat(v.Current().Budgets, v.Catalog(o.Catalog).Budgets) {
		if b.Key != nil || b.LimitOf != nil { // it has no one figure
			continue
		}
		used := v.Used(b.Name, authority.Holder(b.Per, o.Session, o.Agent, o.Requester), b.Window, now)
		use := client.BudgetUse{
			Name: b.Name, Per: b.Per, Window: client.Duration(b.Window), Limit: json.Number(b.Limit.String()), Used: json.Number(used.String()),
		}
		if slices.ContainsFunc(o.Grant.Ops, b.Ops.Match) && !slices.Contains(uses, use) {
			uses = append(uses, use)
		}
	}
	return uses
}

func listCapabilities(r *request, q client.SessionRequest) (*client.CapabilitiesReply, error) {
	id, err := r.ownSession(q.Session)
	if err != nil {
		return nil, err
	}
	reply := &client.CapabilitiesReply{Capabilities: []client.Capability{}}
	return reply, r.view(func(v *projector.View) error {
		var ops []string
		switch s := v.Session(id); {
		case id == "":
			ops, reply.Undo = v.Current().Ops(catalog.Patterns{"*"}), true
		case s == nil:
			return noSession(id)
		case sessionState(s, events.At(clock.Now())) == "open":
			a := v.Authority(id)
			ops, reply.Undo, reply.PlanOnly = a.Ops(), a.ForbidsUndo() == nil, a.Grant.PlanOnly
		}
		for _, op := range ops {
			c := v.Current().Capabilities[op]
			reply.Capabilities = append(reply.Capabilities, client.Capability{
				Op: op, Description: c.Description, Class: string(c.Class), Input: c.Input, Inverse: c.InverseOps(), CannotUndo: c.CannotUndo,
			})
		}
		return nil
	})
}
