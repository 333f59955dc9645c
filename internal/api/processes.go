package api

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"example.com/amends/client"
	"example.com/amends/executor/process"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/config"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/writer"
)

const (
	codeUnknownProcess = "unknown_process"

	processBytesMin = 22 // a process's id stands for it, so it must not be guessed
	extendTasksMax  = 1000
	errorBytesMax   = 2 << 10 // of a report's error; the rest is cut
)

func declare(r *request, q client.DeclareRequest) (*client.DeclareReply, error) {
	if len(q.Process) < processBytesMin || len(q.Process) > nameBytesMax {
		return nil, invalid("field /process: it must be from %d to %d random characters", processBytesMin, nameBytesMax)
	}
	tools, err := config.ParseTools(q.Tools)
	if err != nil {
		return nil, invalid("%v", err)
	}
	c, waiting, err := r.tenant.Declare(r.ctx, r.by, q.Process, tools, q.Again)
	if err != nil {
		return nil, err
	}
	reply := &client.DeclareReply{PolicyVersion: c.Version, Warnings: config.ToolWarnings(c, tools), Waiting: waiting}
	for _, warning := range reply.Warnings {
		r.api.sparse.Warn().Str("tenant", r.tenant.Name()).Msg(warning)
	}
	return reply, nil
}

func work(r *request, q client.WorkRequest) (*client.WorkReply, error) {
	if len(q.Until) > rules.WaitingMax {
		return nil, invalid("field /until: it has %d entries, and the limit is %d", len(q.Until), rules.WaitingMax)
	}
	hub, err := r.tenant.Processes()
	if err != nil {
		return nil, err
	}
	taker, err := hub.Take(q.Process, process.Wait{})
	if err != nil {
		return nil, ofProcess(err)
	}
	wait, given := r.wait(q.Wait, waitDefault), taker.Ready()
	ctx, cancel := context.WithTimeout(writer.Until(r.ctx, taker.Ready), wait)
	defer cancel()
	for _, intent := range q.Until {
		if _, err := r.tenant.Watch(ctx, rules.Show{By: rules.Principal{Role: rules.RoleOperator}, Intent: intent}, wait); err != nil || ctx.Err() != nil {
			break // it has a task, or cannot wait
		}
	}
	if len(q.Until) == 0 {
		select {
		case <-given:
		case <-ctx.Done():
		case <-r.tenant.Done():
		}
	}
	return &client.WorkReply{Tasks: append([]client.Task{}, taker.End(r.ctx.Err() != nil)...)}, nil
}

func extend(r *request, q client.ExtendRequest) (*struct{}, error) {
	if len(q.Tasks) > extendTasksMax {
		return nil, invalid("field /tasks: it has %d entries, and the limit is %d", len(q.Tasks), extendTasksMax)
	}
	hub, err := r.tenant.Processes()
	if err == nil {
		err = ofProcess(hub.Extend(q.Process, q.Tasks))
	}
	if err == nil {
		_, err = r.do(nil) // until what the hub has posted is durable
	}
	return &struct{}{}, err
}

func report(r *request, q client.ReportRequest) (*struct{}, error) {
	finished, err := r.handIn(q.Process, &q.Report)
	for _, c := range finished {
		_, err = r.do(c)
	}
	return &struct{}{}, err
}

func lend(r *request, q client.LendRequest) (*client.Order, error) {
	hub, err := r.tenant.Processes()
	if err != nil {
		return nil, err
	}
	if q.Answer.Error = clip(q.Answer.Error, errorBytesMax); len(q.Answer.Result) > 0 {
		if q.Answer.Result, err = compactValue(q.Answer.Result); err != nil {
			q.Answer = client.Answer{Error: "its result cannot be recorded: " + err.Error()}
		}
	}
	order, err := hub.Lend(r.ctx, q)
	if errors.Is(err, process.ErrTurn) {
		return nil, invalid("field /turn: %v", err)
	}
	return &order, ofProcess(err)
}

// handIn gives the hub a report, if there is one, and returns what the writer has yet to hear of it.
func (r *request) handIn(id string, report *client.Report) ([]rules.Command, error) {
	if report == nil {
		return nil, nil
	}
	hub, err := r.tenant.Processes()
	if err = cmp.Or(err, required("process", id, nameBytesMax), checkReport(report)); err != nil {
		return nil, err
	}
	finished, err := hub.Report(id, *report)
	return finished, ofProcess(err)
}

func ofProcess(err error) error {
	if errors.Is(err, process.ErrUnknown) {
		return failure(codeUnknownProcess, "%v", err)
	}
	return err
}

func checkReport(report *client.Report) (err error) {
	if report.Error = clip(report.Error, errorBytesMax); len(report.Result) > 0 {
		if report.Result, err = compactValue(report.Result); err != nil {
			return invalid("field /report/result: %v", err)
		}
	}
	return oneOf("report/outcome", report.Outcome,
		client.OutcomeDone, client.OutcomeAbsent, client.OutcomeRejected, client.OutcomeThrew, client.OutcomeDeclined)
}

// asProcess runs a request that waits for an intent. If the request names a process,
// it may be answered with a task, so that a function runs where it was called.
func (r *request) asProcess(id string, w process.Wait, wait func() (outcome, error)) (outcome, error) {
	if id == "" {
		return wait()
	}
	hub, err := r.tenant.Processes()
	if err != nil {
		return outcome{}, err
	}
	taker, err := hub.Take(id, w)
	if err != nil {
		return outcome{}, ofProcess(err)
	}
	outer := r.ctx
	r.ctx = writer.Until(outer, taker.Ready)
	o, err := wait()
	r.ctx = outer
	if tasks := taker.End(outer.Err() != nil); len(tasks) > 0 {
		return outcome{task: &tasks[0]}, nil
	}
	return o, err
}

func taskReply(t *client.Task) ([]byte, error) {
	return userjson.Encode(struct {
		Task *client.Task `json:"task"`
	}{t})
}

// namedResources checks the resources that a process has worked out for a step, and puts them below its target.
func namedResources(n int, step client.Step, byProcess bool) ([]string, error) {
	switch {
	case step.Resources == nil:
		return nil, nil
	case !byProcess:
		return nil, badField(n, "/resources", "only the process that has a tool names its resources; leave it out")
	case len(step.Resources) > catalog.ResourcesMax:
		return nil, badField(n, "/resources", "it has %d entries, and the limit is %d", len(step.Resources), catalog.ResourcesMax)
	}
	names := make([]string, len(step.Resources))
	for i, name := range step.Resources {
		names[i] = resource.Join(append([]string{resource.TargetOf(step.Op)}, strings.Split(name, "/")...)...)
		if catalog.HasEmptySegment(name) || len(names[i]) > resource.BytesMax {
			return nil, badField(n, "/resources", "entry %d must be a path such as customers/42, with no empty part, of at most %d bytes", i, resource.BytesMax)
		}
	}
	return names, nil
}
