package client

import (
	"context"
	"encoding/json"
	"time"
)

// TokenRequest is the request of CreateToken and RevokeToken.
type TokenRequest struct {
	Name string `json:"name"`
	Role string `json:"role,omitempty"` // operator, approver, auditor, host, subscriber or service
}

// TokenReply is the reply of CreateToken and RevokeToken.
type TokenReply struct {
	Name     string `json:"name"`
	Role     string `json:"role,omitempty"`
	Token    string `json:"token,omitempty"` // shown once; the server keeps only its hash
	Revoked  bool   `json:"revoked,omitempty"`
	Replaced bool   `json:"replaced,omitempty"` // the name had a token, which has ended
}

// CreateToken names a new principal, or replaces the token of one in the same role.
func (c *Client) CreateToken(ctx context.Context, r TokenRequest) (*TokenReply, error) {
	return call[TokenReply](ctx, c, "token.create", r)
}

// RevokeToken ends a principal's token, and closes its NATS connections.
func (c *Client) RevokeToken(ctx context.Context, r TokenRequest) (*TokenReply, error) {
	return call[TokenReply](ctx, c, "token.revoke", r)
}

// TokensReply is the reply of ListTokens.
type TokensReply struct {
	Tokens []TokenRow `json:"tokens"`
}

// A TokenRow is a named token, or a person who is signed in through the provider.
type TokenRow struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	CreatedBy string    `json:"created_by,omitempty"` // empty for a sign-in
	Expires   time.Time `json:"expires,omitzero"`     // only a sign-in does
	Delegated bool      `json:"delegated,omitempty"`  // it cannot stand for an approver whom a rule names
}

// ListTokens says who has a token, apart from agents. It gives no token and no hash.
func (c *Client) ListTokens(ctx context.Context) (*TokensReply, error) {
	return call[TokensReply](ctx, c, "token.list", struct{}{})
}

// OpenSessionRequest is the request of OpenSession.
type OpenSessionRequest struct {
	Agent     string          `json:"agent"`
	Requester string          `json:"requester"`
	Params    json.RawMessage `json:"params,omitempty"`    // an object, for the policy's rules
	TTL       Duration        `json:"ttl,omitempty"`       // 7 days if zero; 365 at most
	PlanOnly  bool            `json:"plan_only,omitempty"` // the session may only dry-run
}

// A Session is one run of an agent for a requester.
type Session struct {
	Session       string          `json:"session"`
	Token         string          `json:"token,omitempty"` // the agent's; only from OpenSession
	GrantHash     string          `json:"grant_hash"`
	Agent         string          `json:"agent"`
	AgentVersion  string          `json:"agent_version,omitempty"`
	Requester     string          `json:"requester"`
	Params        json.RawMessage `json:"params,omitempty"`
	Grant         Grant           `json:"grant"` // as it was fixed; Capabilities gives what is left of it
	PolicyVersion string          `json:"policy_version"`
	State         string          `json:"state"` // open, closed, expired or erased
	OpenedBy      string          `json:"opened_by"`
	OpenedAt      time.Time       `json:"opened_at"`
	Expires       time.Time       `json:"expires"`
	ClosedAt      time.Time       `json:"closed_at,omitzero"`
	Budgets       []BudgetUse     `json:"budgets,omitempty"` // only from ShowSession
	Work          *SessionWork    `json:"work,omitempty"`    // only from ShowSession, for operators and auditors
}

// SessionWork is what still stands of a session's ended intents.
type SessionWork struct {
	Undoable bool     `json:"undoable"`            // a step stands that has a way back
	Lasting  int      `json:"lasting,omitempty"`   // if none does: the irreversible steps that stand
	UndoneBy []string `json:"undone_by,omitempty"` // the first 20 undos that took back any of its steps
}

// A Grant is the most that a session may do.
type Grant struct {
	Ops      []string `json:"ops"`
	Undo     bool     `json:"undo,omitempty"`
	PlanOnly bool     `json:"plan_only,omitempty"`
}

// A BudgetUse is how much is taken of a budget that a session draws on.
type BudgetUse struct {
	Name   string      `json:"name"`
	Per    string      `json:"per"` // session, agent, requester or tenant
	Window Duration    `json:"window,omitempty"`
	Limit  json.Number `json:"limit"`
	Used   json.Number `json:"used"` // reserved, or spent within the window
}

// OpenSession fixes an agent's grant, and returns its token.
func (c *Client) OpenSession(ctx context.Context, r OpenSessionRequest) (*Session, error) {
	return call[Session](ctx, c, "session.open", r)
}

// SessionRequest names a session. An agent may leave out its own.
type SessionRequest struct {
	Session string `json:"session,omitempty"`
}

// CloseSession ends a session's authority. Its live intents stop at their next step.
func (c *Client) CloseSession(ctx context.Context, r SessionRequest) (*Session, error) {
	return call[Session](ctx, c, "session.close", r)
}

// ShowSession returns a session's grant, params and use of budgets.
func (c *Client) ShowSession(ctx context.Context, r SessionRequest) (*Session, error) {
	return call[Session](ctx, c, "session.show", r)
}

// EraseReply is the reply of Erase.
type EraseReply struct {
	Session string     `json:"session"`
	Erased  bool       `json:"erased"` // false if the session stored nothing that could be
	Ops     []ErasedOp `json:"ops"`
	Remains []string   `json:"remains"` // in words
}

// An ErasedOp counts the values that a session's calls of one op stored: arguments, results and states.
type ErasedOp struct {
	Op     string `json:"op"`
	Erased int    `json:"erased"` // have lost their secret and private parts
	Kept   int    `json:"kept"`   // had none, and remain whole
}

// Erase closes a session and destroys the key of its sealed values, for good.
func (c *Client) Erase(ctx context.Context, r SessionRequest) (*EraseReply, error) {
	return call[EraseReply](ctx, c, "erase", r)
}

// CapabilitiesReply is the reply of Capabilities.
type CapabilitiesReply struct {
	Capabilities []Capability `json:"capabilities"`
	Undo         bool         `json:"undo,omitempty"`
	PlanOnly     bool         `json:"plan_only,omitempty"`
}

// A Capability is an op that a step may name.
type Capability struct {
	Op          string          `json:"op"`
	Description string          `json:"description,omitempty"`
	Class       string          `json:"class"`
	Input       json.RawMessage `json:"input,omitempty"`   // the JSON Schema of its arguments
	Inverse     []string        `json:"inverse,omitempty"` // ops
	CannotUndo  string          `json:"cannot_undo,omitempty"`
}

// Capabilities lists what a session may use now. For an operator who names no
// session, it lists the whole catalog.
func (c *Client) Capabilities(ctx context.Context, r SessionRequest) (*CapabilitiesReply, error) {
	return call[CapabilitiesReply](ctx, c, "capabilities", r)
}
