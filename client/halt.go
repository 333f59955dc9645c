package client

import (
	"context"
	"time"
)

// HaltRequest is the request of Halt and Resume. Set at most one of Agent,
// Session and Target. None means the tenant, or for an agent its own session.
type HaltRequest struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Target  string `json:"target,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Position, for Resume, is that of the Halt that was seen. If a newer one is in force, it stays.
	Position uint64 `json:"position,omitempty"`
}

// HaltReply is the reply of Halt and Resume.
type HaltReply struct {
	Halted   bool       `json:"halted"`    // a halt covers the scope that was named
	Halts    []Halt     `json:"halts"`     // all in force; for an agent, those that cover it
	InFlight []OpenCall `json:"in_flight"` // after Halt: calls that were already sent, and may still land
}

// A Halt is a stop that only an operator lifts. With no Agent, Session or Target it covers the tenant.
type Halt struct {
	Agent   string    `json:"agent,omitempty"`
	Session string    `json:"session,omitempty"`
	Target  string    `json:"target,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	By      string    `json:"by"`
	Since   time.Time `json:"since"`
	// Position tells this halt from every other of its scope. It changes when an operator halts that scope again.
	Position uint64 `json:"position"`
}

// An OpenCall is an attempt that its target has not answered.
type OpenCall struct {
	Intent   string    `json:"intent"`
	Step     int       `json:"step"`
	Inverse  int       `json:"inverse,omitempty"`
	Op       string    `json:"op"`
	Deadline time.Time `json:"deadline"`
}

// Halt stops new work in a scope, until an operator resumes it.
func (c *Client) Halt(ctx context.Context, r HaltRequest) (*HaltReply, error) {
	return call[HaltReply](ctx, c, "halt", r)
}

// HaltPreviewRequest is the request of PreviewHalt. It names a scope as a HaltRequest does.
type HaltPreviewRequest struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Target  string `json:"target,omitempty"`
}

// A HaltPreview is what a halt would stop now.
type HaltPreview struct {
	Session string        `json:"session,omitempty"` // the whole id of the one that was named
	Agents  []HaltedAgent `json:"agents"`            // by name: those that it covers, or for a target those with an intent that needs it
	Targets []string      `json:"targets"`           // all that can be halted
}

// A HaltedAgent counts an agent's intents by what a halt would do to them.
type HaltedAgent struct {
	Name   string `json:"name"`
	Unwind int    `json:"unwind"` // they stop at their next step, and what they did is taken back
	Pause  int    `json:"pause"`  // they wait for the resume, as those past their point of no return do
	Wait   int    `json:"wait"`   // they go on waiting for a person
}

// PreviewHalt says what a halt would stop, and halts nothing.
func (c *Client) PreviewHalt(ctx context.Context, r HaltPreviewRequest) (*HaltPreview, error) {
	return call[HaltPreview](ctx, c, "halt.preview", r)
}

// Resume lifts the halt of exactly one scope. A wider one may still cover it.
func (c *Client) Resume(ctx context.Context, r HaltRequest) (*HaltReply, error) {
	return call[HaltReply](ctx, c, "resume", r)
}

// StatusReply is the reply of Status.
type StatusReply struct {
	Tenant        string         `json:"tenant"`
	Ledger        string         `json:"ledger"`
	Position      uint64         `json:"position"`
	Epoch         uint64         `json:"epoch"`
	PolicyVersion string         `json:"policy_version"`
	Halts         []Halt         `json:"halts"`
	Live          map[string]int `json:"live"`      // intents that have not ended, by state
	Attention     int            `json:"attention"` // how many intents Attention lists
	// ConfigWaiting says why the config files, which have changed, are not in force.
	ConfigWaiting []string `json:"config_waiting,omitempty"`
}

// Status sums up the tenant.
func (c *Client) Status(ctx context.Context) (*StatusReply, error) {
	return call[StatusReply](ctx, c, "status", nil)
}
