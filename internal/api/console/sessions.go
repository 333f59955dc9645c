package console

import "example.com/amends/client"

const sessionIntentRows = 10

func listSessions(v *pageRequest) error {
	f, err := v.filters("/sessions", "agent", "requester", "subject")
	var reply *client.SessionsReply
	if err == nil {
		reply, err = call[client.SessionsReply](v, "sessions", client.SessionsRequest{
			Agent: f.Agent, Requester: f.Requester, Subject: f.Subject, Since: f.Since, Until: f.Until, After: v.Param("after"), Limit: listRows,
		})
	}
	if err == nil && len(reply.Sessions) > 0 {
		f.name(reply.Sessions[0].Subjects)
	}
	return v.showForm(page{Title: "Sessions", Tab: "sessions", Live: true, template: "sessions", Filters: f, Data: reply}, err)
}

type sessionPage struct {
	Session  *client.Session
	Intents  *client.IntentsReply
	Refusals *client.LogReply
}

// showSession is not live: the log finds one session's refused requests only by reading everyone's.
func showSession(v *pageRequest) (err error) {
	var p sessionPage
	p.Session, err = call[client.Session](v, "session.show", client.SessionRequest{Session: v.pathID()})
	if err != nil || v.toWholeID(match{"session", p.Session.Session}) {
		return err
	}
	id := p.Session.Session
	if p.Intents, err = call[client.IntentsReply](v, "intents", client.IntentsRequest{Session: id, Limit: sessionIntentRows}); err != nil {
		return err
	}
	if p.Refusals, err = v.refusals(client.LogRequest{Session: id}); err != nil {
		return err
	}
	return v.show(page{Title: "Session", Tab: "sessions", template: "session", Data: p})
}
