package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/amends/client"
	"example.com/amends/internal/base/tracing"
	"example.com/amends/internal/base/userjson"
)

// The endpoint's keys in _meta.
const (
	metaPrefix = "amends/"
	keyMeta    = metaPrefix + "key" // where a client may give an idempotency key
	opMeta     = metaPrefix + "op"
)

func (d *Endpoint) callOverHTTP(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	v, client := d.visit(ctx, req), req.ClientInfo()
	v.request = cmp.Or(d.requests.find(v.token, []byte(req.Extra.Header.Get(idHeader))), newRequest())
	v.silent = client != nil && client.Name == silentClient || strings.HasPrefix(req.Extra.Header.Get("User-Agent"), "python-httpx")
	defer context.AfterFunc(ctx, v.request.giveUp)() // the client has left
	name, _ := ctx.Value(toolNameKey{}).(string)
	meta := func(name string) string {
		text, _ := req.Params.Meta[name].(string)
		return text
	}
	v.trace = cmp.Or(traceIn(meta), tracing.FromHeader(req.Extra.Header))
	return d.arrive(v, name).callTool(name, req.Params.Arguments, meta(keyMeta)), nil
}

func startsPeriod(tool string) bool {
	return tool == beginTool || tool == commitTool || tool == rollbackTool
}

// arrive gives a call its place among those of its token.
func (d *Endpoint) arrive(v visit, name string) visit {
	v.ctx, v.arrived, v.turn = v.request.wanted, time.Now(), d.turns.take(v.token, startsPeriod(d.plainName(name)))
	v.request.extend(d.options.Wait)
	return v
}

// callTool answers with a result whatever happens, because a model is shown no protocol error.
func (v visit) callTool(name string, args []byte, key string) *sdk.CallToolResult {
	defer v.request.answered.Store(true)
	defer v.turn.end()
	own := v.plainName(name)
	if v.turn.wait(); v.turn.beginFailed && !startsPeriod(own) && own != statusTool {
		return failed("This call was NOT made, because the %s before it failed. %s", v.own(beginTool), v.own(wayOut))
	}
	if len(args) == 0 || string(args) == "null" {
		args = []byte("{}")
	}
	switch own {
	case beginTool:
		return v.begin(args)
	case commitTool:
		return withArgs(v, args, v.commit)
	case rollbackTool:
		return withArgs(v, args, v.rollback)
	case submitTool:
		return withArgs(v, args, v.submit)
	case statusTool:
		return withArgs(v, args, v.status)
	case savepointTool:
		return v.outsideIntent(name, func() *sdk.CallToolResult { return withArgs(v, args, v.savepoint) })
	case undoTool:
		return v.outsideIntent(name, func() *sdk.CallToolResult { return withArgs(v, args, v.undo) })
	}
	return v.single(name, args, key)
}

func withArgs[Args any](v visit, raw []byte, run func(Args) *sdk.CallToolResult) *sdk.CallToolResult {
	var args Args
	if err := userjson.Decode(raw, &args); err != nil {
		open, _ := v.joins(true) // it only adds to the answer
		return v.notJoined(open, err)
	}
	return run(args)
}

// single runs one call. With no intent open it is one of its own, so that its error unwinds nothing else.
func (v visit) single(name string, args []byte, key string) *sdk.CallToolResult {
	g, err := v.grant()
	if err != nil {
		return failed("Nothing was done: %v", err)
	}
	p := g.proposal(client.Intent{Key: key, DryRun: g.PlanOnly, Steps: []client.Step{v.step(g, name, args)}}, v.outcome)
	v.call.makeOffer(p.steps[0], p.reads)
	return v.propose(p)
}

func (g grant) proposal(intent client.Intent, answer func(*client.Receipt) *sdk.CallToolResult) proposal {
	only := func(classes ...string) bool {
		return !slices.ContainsFunc(intent.Steps, func(step client.Step) bool { return !slices.Contains(classes, g.class(step.Op)) })
	}
	return proposal{
		verb: "submit", key: intent.Key, dryRun: intent.DryRun, reads: only("read"), sets: only("read", "reversible"), answer: answer,
		steps: intent.Steps, literal: intent.Literal,
		request: func(key string, wait *client.Duration) any {
			intent.Key, intent.Wait = key, wait
			return intent
		},
	}
}

type submitArgs struct {
	Steps   []client.Step `json:"steps"`
	Key     string        `json:"key"`
	Note    string        `json:"note"`
	DryRun  bool          `json:"dry_run"`
	Literal bool          `json:"literal"`
}

func (v visit) submit(args submitArgs) *sdk.CallToolResult {
	g, err := v.grant()
	if err != nil {
		return failed("Nothing was done: %v", err)
	}
	for i, given := range args.Steps {
		step := v.step(g, given.Op, given.Args)
		args.Steps[i].Op, args.Steps[i].Args = step.Op, step.Args
	}
	p := g.proposal(client.Intent{Key: args.Key, Note: args.Note, DryRun: args.DryRun, Literal: args.Literal, Steps: args.Steps}, v.report)
	p.batch = true
	return v.propose(p)
}

func (v visit) report(receipt *client.Receipt) *sdk.CallToolResult {
	result := v.summary(receipt)
	result.IsError = receipt.State != client.StateCommitted && (!receipt.DryRun || receipt.State == client.StateRefused)
	return result
}

type statusArgs struct {
	Intent string `json:"intent"`
}

func (v visit) status(args statusArgs) *sdk.CallToolResult {
	v.turn.end()
	receipt, err := v.awaitIntent(args.Intent)
	if err != nil {
		return failed("%v", err)
	}
	v.told(receipt)
	if receipt.State != client.StateOpen {
		return v.summary(receipt)
	}
	words := fmt.Sprintf("Intent %s is open. Its calls are kept, and the held ones made, only if you call %s.", receipt.ID, v.own(commitTool))
	return about(receipt.ID, receipt.State, structured(words, v.summary(receipt).StructuredContent))
}

// told notes that the answer gives a receipt, after which the calls of an intent that has ended are not repeats.
func (v visit) told(r *client.Receipt) {
	if r.Final() && v.recall() == nil && v.heard() {
		v.calls.shown(r, v.request)
	}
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
	PlanHash  string `json:"plan_hash"`
}

func (v visit) undo(args undoArgs) *sdk.CallToolResult {
	p := proposal{key: args.Key, dryRun: args.DryRun, answer: v.report}
	switch byIntent, byCount := args.Intent != "", args.Last != 0; {
	case args.Savepoint != "" && !byIntent && !byCount:
		p.verb, p.request = "restore", func(key string, wait *client.Duration) any {
			return client.RestoreRequest{Name: args.Savepoint, Key: key, Note: args.Note, DryRun: args.DryRun, PlanHash: args.PlanHash, Wait: wait}
		}
	case args.Savepoint == "" && byIntent != byCount:
		p.verb, p.request = "undo", func(key string, wait *client.Duration) any {
			return client.UndoRequest{Intent: args.Intent, Last: args.Last, Key: key, Note: args.Note, DryRun: args.DryRun, PlanHash: args.PlanHash, Wait: wait}
		}
	default:
		return failed("Nothing was done: give exactly one of intent, last and savepoint.")
	}
	return v.propose(p)
}
