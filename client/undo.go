package client

import (
	"context"
	"time"
)

// UndoRequest is the request of Undo. Set one of Intent, Session and Last, or else any of Subject,
// Requester, Since and Until, which choose the agents' intents that pass them all.
type UndoRequest struct {
	Intent     string    `json:"intent,omitempty"`
	Session    string    `json:"session,omitempty"`
	Last       int       `json:"last,omitempty"`
	Subject    string    `json:"subject,omitempty"` // the id or the ref of whom they are about
	Requester  string    `json:"requester,omitempty"`
	Since      time.Time `json:"since,omitzero"` // proposed at or after
	Until      time.Time `json:"until,omitzero"` // proposed before
	Key        string    `json:"key,omitempty"`
	Note       string    `json:"note,omitempty"`
	Wait       *Duration `json:"wait,omitempty"` // 30 s if nil
	DryRun     bool      `json:"dry_run,omitempty"`
	OnConflict string    `json:"on_conflict,omitempty"` // refuse (the default), keep or force
	Rows       *RowsPage `json:"rows,omitempty"`        // which changed rows of a database to list
	// PlanHash is that of a dry run. With it, the undo runs only if its steps and conflicts are still the same.
	PlanHash string `json:"plan_hash,omitempty"`
}

// Undo takes back committed work, as one new intent, and returns that intent's receipt.
func (c *Client) Undo(ctx context.Context, r UndoRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "undo", r)
}

// UndoTerms are what an undo or a restore was asked to take back, and how.
type UndoTerms struct {
	Savepoint  string    `json:"savepoint,omitempty"` // of a restore
	Intent     string    `json:"intent,omitempty"`
	Session    string    `json:"session,omitempty"`
	Last       int       `json:"last,omitempty"`
	Subject    string    `json:"subject,omitempty"` // a ref
	Requester  string    `json:"requester,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	Until      time.Time `json:"until,omitzero"`
	OnConflict string    `json:"on_conflict"`
}

// An UndoPlan counts all that an undo will do, where a receipt's lists may be cut.
type UndoPlan struct {
	Sends  []Tally `json:"sends"`  // its calls, by op
	Leaves []Tally `json:"leaves"` // the steps that it will not take back, by op and reason
}

// A Tally counts the calls or steps of one op.
type Tally struct {
	Op         string `json:"op"`
	Count      int    `json:"count"`
	Class      string `json:"class,omitempty"`       // of a call
	Code       string `json:"code,omitempty"`        // why a step is left, as in NotUndone
	CannotUndo string `json:"cannot_undo,omitempty"` // in the catalog's words
}

// SavepointRequest is the request of Savepoint.
type SavepointRequest struct {
	Name string `json:"name"`
}

// A Savepoint names a position in the ledger.
type Savepoint struct {
	Name      string    `json:"name"`
	Position  uint64    `json:"position"`
	Time      time.Time `json:"time,omitzero"`
	By        string    `json:"by,omitempty"`
	Agent     string    `json:"agent,omitempty"` // with Requester, its owner; empty for an operator's
	Requester string    `json:"requester,omitempty"`
}

// Savepoint names the present position.
func (c *Client) Savepoint(ctx context.Context, r SavepointRequest) (*Savepoint, error) {
	return call[Savepoint](ctx, c, "savepoint", r)
}

// SavepointsRequest is the request of Savepoints.
type SavepointsRequest struct {
	NewestFirst bool   `json:"newest_first,omitempty"`
	After       string `json:"after,omitempty"` // the Next of the page before
	Limit       int    `json:"limit,omitempty"`
}

// SavepointsReply is one page of savepoints, oldest first unless NewestFirst was set.
type SavepointsReply struct {
	Savepoints []Savepoint `json:"savepoints"`
	Next       string      `json:"next"` // empty on the last page
}

// Savepoints lists an agent's own savepoints, or for others the tenant's.
func (c *Client) Savepoints(ctx context.Context, r SavepointsRequest) (*SavepointsReply, error) {
	return call[SavepointsReply](ctx, c, "savepoints", r)
}

// RestoreRequest is the request of Restore. Its other fields are as in UndoRequest.
type RestoreRequest struct {
	Name       string    `json:"name"`
	Key        string    `json:"key,omitempty"`
	Note       string    `json:"note,omitempty"`
	Wait       *Duration `json:"wait,omitempty"`
	DryRun     bool      `json:"dry_run,omitempty"`
	OnConflict string    `json:"on_conflict,omitempty"`
	PlanHash   string    `json:"plan_hash,omitempty"`
	Rows       *RowsPage `json:"rows,omitempty"` // which changed rows of a database to list
}

// Restore undoes all that ended after a savepoint, as one new intent.
func (c *Client) Restore(ctx context.Context, r RestoreRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "restore", r)
}
