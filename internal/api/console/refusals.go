package console

import (
	"slices"
	"time"

	"example.com/amends/client"
)

// refusalLogRows is the length of a page of the log, where a refused intent has a row for each step.
const refusalLogRows = 100

type refusalsPage struct{ Refusals *client.LogReply }

func listRefusals(v *pageRequest) error {
	f, err := v.filters("/refusals", "agent", "requester", "subject")
	request := client.LogRequest{Agent: f.Agent, Requester: f.Requester, Subject: f.Subject, Since: f.Since, Until: f.Until}
	if !f.Any() {
		request.Since = time.Now().Add(-24 * time.Hour)
	}
	var p refusalsPage
	if err == nil {
		p.Refusals, err = v.refusals(request)
	}
	if err == nil && len(p.Refusals.Rows) > 0 {
		f.name(p.Refusals.Rows[0].Subjects)
	}
	return v.showForm(page{Title: "Refusals", Tab: "refusals", template: "refusals", Filters: f, Data: p}, err)
}

// refusals returns a page with one row for each request or intent that was refused, or that a rule stopped half-way.
func (v *pageRequest) refusals(filter client.LogRequest) (*client.LogReply, error) {
	filter.State, filter.After, filter.Limit = client.StateRefused, v.Param("after"), refusalLogRows
	reply, err := call[client.LogReply](v, "log", filter)
	if err != nil {
		return nil, err
	}
	// The step at fault stands for its intent.
	reply.Rows = slices.DeleteFunc(reply.Rows, func(row client.LogRow) bool {
		return row.IntentState == client.StateRefused && row.Step > 0 && row.Step != max(row.Refusal.Step, 1)
	})
	return reply, nil
}
