package client

import (
	"context"
	"encoding/json"
)

// A DriftRequest asks which resources are no longer as the ledger left them.
type DriftRequest struct {
	Resource string `json:"resource,omitempty"` // only this one, and those below it
	After    string `json:"after,omitempty"`    // the Next of the page before
	Limit    int    `json:"limit,omitempty"`    // of resources to look at, not of rows
}

// A DriftReply is one page of the comparison. A page may have no rows and yet a Next.
type DriftReply struct {
	Rows     []DriftRow `json:"rows"`
	Compared int        `json:"compared"` // resources
	Busy     int        `json:"busy"`     // resources left out, because a live intent is changing them
	Next     string     `json:"next"`     // empty on the last page
}

// A DriftRow is a resource that is not known to match the ledger.
type DriftRow struct {
	Resource string `json:"resource"`
	// State is changed (outside the ledger), unreadable, or uncertain (the ledger itself may account for it).
	State    string          `json:"state"`
	Field    string          `json:"field,omitempty"` // a JSON Pointer; empty for the whole resource
	Expected json.RawMessage `json:"expected,omitempty"`
	Now      json.RawMessage `json:"now,omitempty"`
	Note     string          `json:"note,omitempty"`
	Intent   string          `json:"intent"` // with Step and Op, the write that it was compared with
	Step     int             `json:"step"`
	Op       string          `json:"op"`
}

// Drift reads resources at their targets, and compares them with the ledger.
func (c *Client) Drift(ctx context.Context, r DriftRequest) (*DriftReply, error) {
	return call[DriftReply](ctx, c, "drift", r)
}
