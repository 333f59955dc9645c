package console

import (
	"encoding/json"
	"fmt"
	"strings"

	"example.com/amends/client"
)

// What the inbox shows in place. A larger intent is decided on its own page.
const (
	inboxCards    = 10
	inboxRows     = 100 // of the compact list
	inboxStepsMax = 12
	inboxBytesMax = 64 << 10 // of one receipt
)

var inboxStates = []string{
	client.StateAwaitingApproval, client.StateUnknown, client.StateStuck, client.StatePartial, client.StateCommitted,
	client.StateRunning, client.StateCompensating, client.StateProposed,
}

type inboxPage struct {
	AsList    bool
	Rows      []client.AttentionRow
	Cards     []*intent
	Next      string
	Elsewhere matches // of a search that found nothing here
	Back      string
}

func inbox(v *pageRequest) error {
	f, err := v.filters("/inbox", "search", "state", "agent", "requester", "subject", "op")
	f.States = inboxStates
	p := &inboxPage{AsList: v.Param("view") == "list", Back: address("/inbox", v.r.URL.Query())}
	if err == nil {
		err = p.fill(v, f)
	}
	// A page that is open keeps its form, so only a new one turns into the list.
	if err == nil && p.Next != "" && v.Param("view") == "" && v.Param("after") == "" && !v.wantsNews() {
		query := v.r.URL.Query()
		query.Set("view", "list")
		return v.redirect(address("/inbox", query))
	}
	for i := 0; err == nil && !p.AsList && i < len(p.Rows); i++ {
		err = p.addCard(v, p.Rows[i])
	}
	return v.showForm(page{Title: "Inbox", Tab: "inbox", Live: true, template: "inbox", Filters: f, Data: p}, err)
}

func (p *inboxPage) fill(v *pageRequest, f *filters) error {
	request := client.AttentionRequest{
		Search: shortIDs.Replace(f.Search), State: f.State, Agent: f.Agent, Requester: f.Requester, Subject: f.Subject, Op: f.Op,
		Since: f.Since, Until: f.Until, After: v.Param("after"), Limit: inboxCards,
	}
	if p.AsList {
		request.Limit = inboxRows
	}
	waiting, err := call[client.AttentionReply](v, "attention", request)
	if err != nil {
		return err
	}
	if p.Rows, p.Next = waiting.Intents, waiting.Next; len(p.Rows) > 0 {
		f.name(p.Rows[0].Subjects)
	} else if len(typedID(f.Search)) >= shortIDBytes {
		p.Elsewhere, err = v.idsLike(f.Search)
	}
	return err
}

// shortIDs takes the dots off a short id, as pages and messages write it.
var shortIDs = strings.NewReplacer("…", " ", "...", " ")

func (p *inboxPage) addCard(v *pageRequest, row client.AttentionRow) error {
	raw, err := v.callRaw("show", client.ShowRequest{Intent: row.ID})
	if err != nil {
		return err
	}
	var r client.Receipt
	if err := json.Unmarshal(raw, &r); err != nil {
		return fmt.Errorf("decode the receipt of %s: %w", row.ID, err)
	}
	if r.State != row.State { // it moved on between the two calls
		return nil
	}
	in := v.intent(&r)
	in.Back, in.Large = p.Back, len(raw) > inboxBytesMax || r.StepsTotal > inboxStepsMax
	p.Cards = append(p.Cards, in)
	return v.addEarlier(in)
}
