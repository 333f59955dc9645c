package console

import (
	"example.com/amends/client"
	"example.com/amends/internal/api"
)

// listRows is the length of a page of most lists.
const listRows = 25

type intentsPage struct {
	*client.IntentsReply
	Chart *chart // of all intents, so not shown beside a filter
}

func listIntents(v *pageRequest) error {
	f, err := v.filters("/intents", "state", "agent", "requester", "subject", "op", "session", "by")
	f.States = api.IntentStates()
	var p intentsPage
	if err == nil {
		err = p.fill(v, f)
	}
	return v.showForm(page{Title: "Intents", Tab: "intents", Live: true, template: "intents", Filters: f, Data: p}, err)
}

func (p *intentsPage) fill(v *pageRequest, f *filters) (err error) {
	request := client.IntentsRequest{
		Session: f.Session, Agent: f.Agent, Requester: f.Requester, Subject: f.Subject, State: f.State, Op: f.Op, After: v.Param("after"), Limit: listRows,
	}
	if f.ByEnd {
		request.EndedSince, request.EndedUntil = f.Since, f.Until
	} else {
		request.Since, request.Until = f.Since, f.Until
	}
	if p.IntentsReply, err = call[client.IntentsReply](v, "intents", request); err != nil {
		return err
	}
	if len(p.Intents) > 0 {
		f.name(p.Intents[0].Subjects)
	}
	if !f.Any() && request.After == "" {
		p.Chart, err = v.chart(v.Param("span"))
	}
	return err
}
