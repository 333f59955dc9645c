package client

import (
	"context"
	"encoding/json"
	"time"
)

// An Intent is a list of steps that lands whole or is unwound.
type Intent struct {
	Key    string    `json:"key,omitempty"`  // the same key and steps give the same intent, for ever
	Note   string    `json:"note,omitempty"` // why the agent wants this
	Wait   *Duration `json:"wait,omitempty"` // 30 s if nil; 90 s at most
	DryRun bool      `json:"dry_run,omitempty"`
	Steps  []Step    `json:"steps"`
	Rows   *RowsPage `json:"rows,omitempty"` // which changed rows of a database to list
	// Literal lets its writes hold the words [secret], [erased] and [struck by amends],
	// which are otherwise taken for stand-ins that came back from Amends.
	Literal bool `json:"literal,omitempty"`
	// Process names a connected process, which may then be answered with a Task.
	Process string `json:"process,omitempty"`

	// The W3C trace context that its calls and events are to carry.
	Traceparent string `json:"traceparent,omitempty"`
	Tracestate  string `json:"tracestate,omitempty"`
}

// A Step is one operation.
type Step struct {
	Op   string          `json:"op"`
	Name string          `json:"name,omitempty"` // for a later step's Bind
	Args json.RawMessage `json:"args,omitempty"` // an object
	// Bind copies from earlier results into Args: {"/to/pointer": "NAME/from/pointer"}.
	Bind map[string]string `json:"bind,omitempty"`
	// Optional lets the intent go on without this step, if it fails.
	Optional bool `json:"optional,omitempty"`
	// Resources are those of a tool, as its process has worked them out.
	Resources []string `json:"resources,omitzero"`
}

// Submit proposes an intent, with an agent's token. A receipt is not an error,
// whatever its state: look at Receipt.State.
func (c *Client) Submit(ctx context.Context, intent Intent) (*Receipt, error) {
	return call[Receipt](ctx, c, "submit", intent)
}

// ShowRequest is the request of Show.
type ShowRequest struct {
	Intent string    `json:"intent"`
	Wait   *Duration `json:"wait,omitempty"` // none if nil
	Rows   *RowsPage `json:"rows,omitempty"` // which changed rows of a database to list
	// Process names a connected process, which may then be answered with a Task.
	Process string  `json:"process,omitempty"`
	Report  *Report `json:"report,omitempty"` // on the Task that the last request was answered with
	// PastApproval waits on while the intent awaits approval.
	PastApproval bool `json:"past_approval,omitempty"`
}

// Show returns an intent's receipt, with its timeline.
func (c *Client) Show(ctx context.Context, r ShowRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "show", r)
}

// CancelRequest is the request of Cancel.
type CancelRequest struct {
	Intent string    `json:"intent"`
	Reason string    `json:"reason,omitempty"`
	Wait   *Duration `json:"wait,omitempty"` // 30 s if nil

	// UnlessBegun lets an intent go on that has changed something, or may have. One that it stops uses up no key.
	UnlessBegun bool   `json:"unless_begun,omitempty"`
	Run         string `json:"run,omitempty"` // as given to Begin
	// Process names a connected process, which may then be answered with a Task.
	Process string `json:"process,omitempty"`
}

// Cancel stops an intent and unwinds what it applied. One that has ended stays as it is.
func (c *Client) Cancel(ctx context.Context, r CancelRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "cancel", r)
}

// DecisionRequest is the request of Approve and Deny.
type DecisionRequest struct {
	Intent   string    `json:"intent"`
	PlanHash string    `json:"plan_hash,omitempty"` // of the receipt that was read; Approve requires it
	Reason   string    `json:"reason,omitempty"`
	Wait     *Duration `json:"wait,omitempty"` // 30 s if nil
}

// Approve lets the plan that an intent waits with run.
func (c *Client) Approve(ctx context.Context, r DecisionRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "approve", r)
}

// Deny refuses the plan that an intent waits with.
func (c *Client) Deny(ctx context.Context, r DecisionRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "deny", r)
}

// ResolveRequest is the request of Resolve.
type ResolveRequest struct {
	Intent   string          `json:"intent"`
	As       string          `json:"as"`                  // one of the receipt's Ways
	Result   json.RawMessage `json:"result,omitempty"`    // what the target answered, for a way that takes it
	PlanHash string          `json:"plan_hash,omitempty"` // of the way that was read; refused if it would now do something else
	Reason   string          `json:"reason,omitempty"`
	Wait     *Duration       `json:"wait,omitempty"` // 30 s if nil
}

// Resolve is an operator's decision on an intent that is stuck or unknown.
func (c *Client) Resolve(ctx context.Context, r ResolveRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "resolve", r)
}

// DismissRequest is the request of Dismiss.
type DismissRequest struct {
	Intent string `json:"intent"`
	Reason string `json:"reason,omitempty"`
}

// Dismiss takes an intent that has ended off the list of Attention.
func (c *Client) Dismiss(ctx context.Context, r DismissRequest) (*Receipt, error) {
	return call[Receipt](ctx, c, "dismiss", r)
}

// AttentionRequest is the request of Attention. An intent must pass every filter that is set.
type AttentionRequest struct {
	// Search is words that must all be found, in any case: in the note, key, agent, requester, subjects, rules, ops
	// or arguments, or as the start or the last 8 or more characters of the id of the intent or its session.
	Search    string    `json:"search,omitempty"`
	State     string    `json:"state,omitempty"`
	Agent     string    `json:"agent,omitempty"`
	Requester string    `json:"requester,omitempty"`
	Subject   string    `json:"subject,omitempty"` // the id or the ref of whom any of its steps is about
	Op        string    `json:"op,omitempty"`      // of any of its steps, in full
	Since     time.Time `json:"since,omitzero"`    // proposed at or after
	Until     time.Time `json:"until,omitzero"`    // proposed before
	After     string    `json:"after,omitempty"`   // the Next of the page before
	Limit     int       `json:"limit,omitempty"`
}

// AttentionReply is one page of intents, oldest first. Under a filter a page may be
// short, or empty, and still have a Next.
type AttentionReply struct {
	Intents []AttentionRow `json:"intents"`
	Total   int            `json:"total"` // on all pages, without a filter
	Next    string         `json:"next"`  // empty on the last page
}

// An AttentionRow is an intent that waits for a person or for an outage to end,
// or one that has ended with a step left or skipped, and is not yet dismissed.
type AttentionRow struct {
	ID          string          `json:"id"`
	State       string          `json:"state"`
	Key         string          `json:"key,omitempty"`
	Note        string          `json:"note,omitempty"`
	Session     string          `json:"session,omitempty"`
	Agent       string          `json:"agent,omitempty"`
	Requester   string          `json:"requester,omitempty"`
	Subjects    []Subject       `json:"subjects,omitempty"` // the first 8
	PlanHash    string          `json:"plan_hash,omitempty"`
	StepsTotal  int             `json:"steps_total"`
	Step        int             `json:"step,omitempty"`
	Op          string          `json:"op,omitempty"`
	Args        json.RawMessage `json:"args,omitempty"` // of that call; left out above 1 KiB
	Happened    string          `json:"happened"`       // in words
	Next        string          `json:"next"`           // the command to run
	Resolutions []string        `json:"resolutions,omitempty"`
	Dismissable bool            `json:"dismissable,omitempty"` // it has ended, and is listed until Dismiss
	Blocks      []string        `json:"blocks,omitempty"`      // the first 100 intents that wait for its locks
	ProposedAt  time.Time       `json:"proposed_at"`
	Expires     time.Time       `json:"expires,omitzero"` // of the approval that it waits for
}

// Attention lists the intents that wait for a person.
func (c *Client) Attention(ctx context.Context, r AttentionRequest) (*AttentionReply, error) {
	return call[AttentionReply](ctx, c, "attention", r)
}
