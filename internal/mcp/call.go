package mcp

import (
	"context"
	"crypto/sha256"
	"fmt"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/amends/client"
	"example.com/amends/internal/userjson"
)

// keyMeta is where, in a call's _meta, a client may give an idempotency key.
const keyMeta = "amends/key"

// callTool answers with a result whatever happens, because a model is shown no protocol error.
func (d *Door) callTool(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	v := d.visit(ctx, req)
	name, _ := ctx.Value(toolNameKey{}).(string)
	args := []byte(req.Params.Arguments)
	if len(args) == 0 || string(args) == "null" {
		args = []byte("{}")
	}
	switch name {
	case submitTool:
		return withArgs(args, v.submit), nil
	case statusTool:
		return withArgs(args, v.status), nil
	case savepointTool:
		return withArgs(args, v.savepoint), nil
	case undoTool:
		return withArgs(args, v.undo), nil
	}
	key, _ := req.Params.Meta[keyMeta].(string)
	return v.single(name, args, key), nil
}

func withArgs[Args any](raw []byte, run func(Args) *sdk.CallToolResult) *sdk.CallToolResult {
	var args Args
	if err := userjson.Decode(raw, &args); err != nil {
		return failed("Nothing was done: %v", err)
	}
	return run(args)
}

// single runs one call as an intent of its own, so that its error unwinds nothing else.
func (v visit) single(name string, args []byte, key string) *sdk.CallToolResult {
	g, err := v.grant()
	if err != nil {
		return failed("Nothing was done: %v", err)
	}
	intent := client.Intent{Key: key, DryRun: g.PlanOnly, Wait: v.wait(), Steps: []client.Step{{Op: g.op(name), Args: args}}}
	canonical, _ := userjson.Canonical(args) // the ledger refuses what this cannot read
	same := fingerprint(sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", v.token, intent.Steps[0].Op, key, canonical)))
	if id := v.open.find(same); id != "" {
		// An agent that repeats a call which has not ended wants its outcome, not a second effect.
		earlier, err := send[client.Receipt](v, "show", client.ShowRequest{Intent: id})
		if err != nil {
			return failed("Nothing was done: the same call was made before, as intent %s, and its state cannot be read: %v", id, err)
		}
		if v.open.track(same, earlier); !earlier.Final() {
			return handle(earlier, "The same call is already under way, and was not made again. ")
		}
	}
	receipt, refusal := v.propose("submit", intent, same)
	if refusal != nil {
		return refusal
	}
	return outcome(receipt)
}

// propose sends a verb that starts an intent, and keeps track of one that does not end.
func (v visit) propose(verb string, request any, same fingerprint) (*client.Receipt, *sdk.CallToolResult) {
	receipt, err := send[client.Receipt](v, verb, request)
	switch {
	case err == nil:
		v.open.track(same, receipt)
		return receipt, nil
	case notTaken(err):
		return nil, failed("Nothing was done: %v", err)
	}
	v.open.doubt()
	return nil, failed("It is not known whether this took effect: %v. Look at what it would have changed before you try again.", err)
}

type submitArgs struct {
	Steps  []client.Step `json:"steps"`
	Key    string        `json:"key"`
	Note   string        `json:"note"`
	DryRun bool          `json:"dry_run"`
}

func (v visit) submit(args submitArgs) *sdk.CallToolResult {
	g, err := v.grant()
	if err != nil {
		return failed("Nothing was done: %v", err)
	}
	for i := range args.Steps {
		args.Steps[i].Op = g.op(args.Steps[i].Op)
	}
	return v.report("submit", client.Intent{Key: args.Key, Note: args.Note, DryRun: args.DryRun, Wait: v.wait(), Steps: args.Steps})
}

func (v visit) report(verb string, request any) *sdk.CallToolResult {
	receipt, refusal := v.propose(verb, request, fingerprint{})
	if refusal != nil {
		return refusal
	}
	result := summary(receipt)
	result.IsError = receipt.State != client.StateCommitted && (!receipt.DryRun || receipt.State == client.StateRefused)
	return result
}

type statusArgs struct {
	Intent string `json:"intent"`
}

func (v visit) status(args statusArgs) *sdk.CallToolResult {
	receipt, err := send[client.Receipt](v, "show", client.ShowRequest{Intent: args.Intent, Wait: v.wait()})
	if err != nil {
		return failed("%v", err)
	}
	if receipt.Final() {
		v.open.track(fingerprint{}, receipt)
	}
	return summary(receipt)
}

func (v visit) savepoint(args client.SavepointRequest) *sdk.CallToolResult {
	savepoint, err := send[client.Savepoint](v, "savepoint", args)
	if err != nil {
		return failed("%v", err)
	}
	return structured(fmt.Sprintf("The savepoint %q is made.", savepoint.Name), savepoint)
}

type undoArgs struct {
	Intent    string `json:"intent"`
	Last      int    `json:"last"`
	Savepoint string `json:"savepoint"`
	Key       string `json:"key"`
	Note      string `json:"note"`
	DryRun    bool   `json:"dry_run"`
}

func (v visit) undo(args undoArgs) *sdk.CallToolResult {
	switch byIntent, byCount := args.Intent != "", args.Last != 0; {
	case args.Savepoint != "" && !byIntent && !byCount:
		return v.report("restore", client.RestoreRequest{Name: args.Savepoint, Key: args.Key, Note: args.Note, DryRun: args.DryRun, Wait: v.wait()})
	case args.Savepoint == "" && byIntent != byCount:
		return v.report("undo", client.UndoRequest{Intent: args.Intent, Last: args.Last, Key: args.Key, Note: args.Note, DryRun: args.DryRun, Wait: v.wait()})
	}
	return failed("Nothing was done: give exactly one of intent, last and savepoint.")
}
