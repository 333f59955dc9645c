package client

import (
	"context"
	"encoding/json"
	"time"
)

// An Overview is who the caller is, and what a person should know before anything else.
type Overview struct {
	Tenant    string `json:"tenant"`
	Name      string `json:"name"`
	Role      string `json:"role"`
	Position  uint64 `json:"position"` // of the ledger's last event
	Halts     []Halt `json:"halts"`
	Attention int    `json:"attention"` // intents that wait for a person
}

// Overview is for operators, approvers and auditors.
func (c *Client) Overview(ctx context.Context) (*Overview, error) {
	return call[Overview](ctx, c, "overview", nil)
}

// IntentsRequest is the request of Intents. An intent must pass every filter that is set.
type IntentsRequest struct {
	Session    string    `json:"session,omitempty"`
	Agent      string    `json:"agent,omitempty"`
	Requester  string    `json:"requester,omitempty"`
	Subject    string    `json:"subject,omitempty"`    // the id or the ref of whom any of its steps is about
	Since      time.Time `json:"since,omitzero"`       // proposed at or after
	Until      time.Time `json:"until,omitzero"`       // proposed before
	EndedSince time.Time `json:"ended_since,omitzero"` // ended at or after, as Outcomes counts them
	EndedUntil time.Time `json:"ended_until,omitzero"` // ended before
	State      string    `json:"state,omitempty"`
	Op         string    `json:"op,omitempty"`    // of any of its steps, in full
	After      string    `json:"after,omitempty"` // the Next of the page before
	Limit      int       `json:"limit,omitempty"`
}

// IntentsReply is one page of intents, newest first. Under a filter a page may be
// short, or empty, and still have a Next.
type IntentsReply struct {
	Intents []IntentRow `json:"intents"`
	Next    string      `json:"next"` // empty on the last page
}

// An IntentRow sums up an intent. Show has the rest.
type IntentRow struct {
	ID         string            `json:"id"`
	State      string            `json:"state"`
	Key        string            `json:"key,omitempty"`
	Note       string            `json:"note,omitempty"`
	Actor      string            `json:"actor"`
	Session    string            `json:"session,omitempty"`
	Agent      string            `json:"agent,omitempty"`
	Requester  string            `json:"requester,omitempty"`
	Subjects   []Subject         `json:"subjects,omitempty"` // the first 8
	Ops        []string          `json:"ops"`                // of its first 4 steps
	Args       []json.RawMessage `json:"args"`               // of the same steps, each left out above 1 KiB
	StepsTotal int               `json:"steps_total"`
	Undo       bool              `json:"undo,omitempty"` // it is an undo or a restore
	Restore    bool              `json:"restore,omitempty"`
	Forced     bool              `json:"forced,omitempty"` // it is an undo or a restore with on_conflict force
	Undone     bool              `json:"undone,omitempty"` // an undo has claimed a step of it
	Why        *Failure          `json:"why,omitempty"`    // it was refused, stopped or is stuck
	ProposedAt time.Time         `json:"proposed_at"`
	EndedAt    time.Time         `json:"ended_at,omitzero"`
}

// Intents lists intents, newest first.
func (c *Client) Intents(ctx context.Context, r IntentsRequest) (*IntentsReply, error) {
	return call[IntentsReply](ctx, c, "intents", r)
}

// EarlierRequest is the request of Earlier.
type EarlierRequest struct {
	Intent string `json:"intent"`
}

// EarlierReply has the last 5 intents, newest first.
type EarlierReply struct {
	Intents []IntentRow `json:"intents"`
	More    bool        `json:"more,omitempty"` // there are older ones, or may be
}

// Earlier lists what came before an intent, about the same subjects. An approver gets none unless it is in Attention.
func (c *Client) Earlier(ctx context.Context, r EarlierRequest) (*EarlierReply, error) {
	return call[EarlierReply](ctx, c, "earlier", r)
}

// SessionsRequest is the request of Sessions. A session must pass every filter that is set.
type SessionsRequest struct {
	Agent     string    `json:"agent,omitempty"`
	Requester string    `json:"requester,omitempty"`
	Subject   string    `json:"subject,omitempty"` // the id or the ref of whom it, or any of its steps, is about
	Since     time.Time `json:"since,omitzero"`    // opened at or after
	Until     time.Time `json:"until,omitzero"`    // opened before
	After     string    `json:"after,omitempty"`   // the Next of the page before
	Limit     int       `json:"limit,omitempty"`
}

// SessionsReply is one page of sessions, newest first. Under a filter a page may be
// short, or empty, and still have a Next.
type SessionsReply struct {
	Sessions []SessionRow `json:"sessions"`
	Next     string       `json:"next"` // empty on the last page
}

// A SessionRow sums up a session. ShowSession has the rest.
type SessionRow struct {
	Session      string    `json:"session"`
	Agent        string    `json:"agent"`
	AgentVersion string    `json:"agent_version,omitempty"`
	Requester    string    `json:"requester"`
	Subjects     []Subject `json:"subjects,omitempty"` // as its agent's manifest names them
	State        string    `json:"state"`              // open, closed, expired or erased
	OpenedAt     time.Time `json:"opened_at"`
	Expires      time.Time `json:"expires"`
}

// Sessions lists sessions, newest first.
func (c *Client) Sessions(ctx context.Context, r SessionsRequest) (*SessionsReply, error) {
	return call[SessionsReply](ctx, c, "sessions", r)
}

// ResourcesRequest is the request of Resources.
type ResourcesRequest struct {
	Under string `json:"under,omitempty"` // such as records/orders; the top if empty
	After string `json:"after,omitempty"` // the Next of the page before
	Limit int    `json:"limit,omitempty"`
}

// ResourcesReply is one page of names, in byte order. One that ends in "/" stands
// for the resources below it; any other has a history of its own.
type ResourcesReply struct {
	Resources []string `json:"resources"`
	Next      string   `json:"next"` // empty on the last page
}

// Resources lists one level of the resources that steps have changed.
func (c *Client) Resources(ctx context.Context, r ResourcesRequest) (*ResourcesReply, error) {
	return call[ResourcesReply](ctx, c, "resources", r)
}

// Changes is History for exactly one resource, newest first.
func (c *Client) Changes(ctx context.Context, r HistoryRequest) (*HistoryReply, error) {
	return call[HistoryReply](ctx, c, "changes", r)
}

// OutcomesRequest is the request of Outcomes. The periods may span 92 days in all.
type OutcomesRequest struct {
	Every   Duration `json:"every,omitempty"`   // a multiple of 5 minutes; 1 hour if zero
	Periods int      `json:"periods,omitempty"` // 24 if zero; 1,000 at most
}

// OutcomesReply has every period, oldest first. The last is the present one.
type OutcomesReply struct {
	Periods []Period `json:"periods"`
}

// A Period counts the intents that ended in it, by their final state.
type Period struct {
	Start       time.Time `json:"start"`
	Committed   int       `json:"committed"`
	Refused     int       `json:"refused"`
	Aborted     int       `json:"aborted"`
	Compensated int       `json:"compensated"`
	Partial     int       `json:"partial"`
}

// Outcomes counts how intents have ended, over time.
func (c *Client) Outcomes(ctx context.Context, r OutcomesRequest) (*OutcomesReply, error) {
	return call[OutcomesReply](ctx, c, "outcomes", r)
}
