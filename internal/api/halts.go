package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// haltsListedMax bounds the halts, and the calls in flight, of one reply.
const haltsListedMax = 1000

func (r *request) haltCommand(q client.HaltRequest) (rules.PlaceHalt, error) {
	c := rules.PlaceHalt{By: r.by, Scope: events.Scope{Agent: q.Agent, Session: q.Session, Target: q.Target}, Reason: q.Reason}
	switch given := countSet(q.Agent != "", q.Session != "", q.Target != ""); {
	case given > 1:
		return c, invalid("give at most one of agent, session and target; none means the whole tenant")
	case given == 0 && r.isAgent():
		c.Scope.Session = r.by.Name
	}
	return c, cmp.Or(label("agent", q.Agent, nameBytesMax), label("session", q.Session, nameBytesMax),
		label("target", q.Target, nameBytesMax), bounded("reason", q.Reason, noteBytesMax))
}

func halt(r *request, q client.HaltRequest) (*client.HaltReply, error) {
	if q.Position != 0 {
		return nil, invalid("field /position: it goes only with resume")
	}
	c, err := r.haltCommand(q)
	if err == nil {
		_, err = r.do(c)
	}
	if err != nil {
		return nil, err
	}
	reply := &client.HaltReply{Halted: true, InFlight: []client.OpenCall{}}
	var owner rules.Owner
	err = r.glance(func(v *projector.View) error {
		reply.Halts, owner = r.halts(v), r.owner(v)
		return nil
	})
	if err != nil { // The halt holds, and saying so matters more than the list.
		reply.Halts = []client.Halt{{Agent: c.Scope.Agent, Session: c.Scope.Session, Target: c.Scope.Target}}
	}
	for _, job := range r.tenant.InFlight(c.Scope) {
		if len(reply.InFlight) < haltsListedMax && (!r.isAgent() || job.Call.Owner == owner) {
			reply.InFlight = append(reply.InFlight, client.OpenCall{
				Intent: job.Intent, Step: job.At.Step, Inverse: job.At.Inverse, Op: job.Call.Op, Deadline: job.At.Deadline.Std(),
			})
		}
	}
	return reply, nil
}

func previewHalt(r *request, q client.HaltPreviewRequest) (*client.HaltPreview, error) {
	c, err := r.haltCommand(client.HaltRequest{Agent: q.Agent, Session: q.Session, Target: q.Target})
	if err != nil {
		return nil, err
	}
	reply := &client.HaltPreview{Session: q.Session}
	return reply, r.view(func(v *projector.View) error {
		if why := c.Check(v.State); why != nil {
			return why
		}
		reply.Agents, reply.Targets = haltedAgents(v, c.Scope), slices.Sorted(maps.Keys(v.Current().Targets))
		return nil
	})
}

func haltedAgents(v *projector.View, scope events.Scope) []client.HaltedAgent {
	counts := map[string]client.HaltedAgent{}
	switch {
	case scope.Agent != "":
		counts[scope.Agent] = client.HaltedAgent{}
	case scope.Session != "":
		counts[v.Session(scope.Session).Opened.Agent] = client.HaltedAgent{}
	case scope.Target == "":
		for name := range v.Current().Agents {
			counts[name] = client.HaltedAgent{}
		}
	}
	for _, in := range v.Live() {
		count := counts[in.Agent]
		switch v.EffectOf(scope, in) {
		case rules.HaltPasses:
			continue
		case rules.HaltUnwinds:
			count.Unwind++
		case rules.HaltPauses:
			count.Pause++
		case rules.HaltLeavesWaiting:
			count.Wait++
		}
		counts[in.Agent] = count
	}
	agents := []client.HaltedAgent{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		count := counts[name]
		count.Name = name
		agents = append(agents, count)
	}
	return agents
}

func resume(r *request, q client.HaltRequest) (*client.HaltReply, error) {
	c, err := r.haltCommand(q)
	if err == nil {
		_, err = r.do(rules.LiftHalt{By: c.By, Scope: c.Scope, Reason: c.Reason, Position: q.Position})
	}
	if err != nil {
		return nil, err
	}
	reply := &client.HaltReply{InFlight: []client.OpenCall{}}
	err = r.view(func(v *projector.View) error {
		reply.Halted, reply.Halts = len(covering(v, c.Scope)) > 0, r.halts(v)
		return nil
	})
	if err != nil {
		return nil, failure(codeUnsettled, "the halt is lifted, but whether another covers its scope could not be read; run: amends status")
	}
	return reply, nil
}

// covering returns the halts that stop all of a scope's work.
func covering(v *projector.View, scope events.Scope) (halts []*rules.Halt) {
	scopes := []events.Scope{{}}
	if session := v.Session(scope.Session); session != nil {
		scopes = append(scopes, events.Scope{Agent: session.Opened.Agent})
	}
	if scope != (events.Scope{}) {
		scopes = append(scopes, scope)
	}
	for _, s := range scopes {
		if h := v.Halt(s); h != nil {
			halts = append(halts, h)
		}
	}
	return halts
}

// halts lists those that the caller may know of.
func (r *request) halts(v *projector.View) []client.Halt {
	all, listed := v.Halts(), []client.Halt{}
	if r.isAgent() {
		all = covering(v, events.Scope{Session: r.by.Name})
	}
	for _, h := range all[:min(len(all), haltsListedMax)] {
		reason := clip(h.Reason, rowTextBytesMax)
		for _, again := range h.Again {
			reason = strings.TrimPrefix(reason+"; "+clip(again, rowTextBytesMax), "; ")
		}
		listed = append(listed, client.Halt{
			Agent: h.Scope.Agent, Session: h.Scope.Session, Target: h.Scope.Target, Reason: reason, By: h.By, Since: h.Since.Std(), Position: h.Position,
		})
	}
	return listed
}

func status(r *request, _ struct{}) (reply *client.StatusReply, err error) {
	err = r.view(func(v *projector.View) error {
		t := v.Tenant()
		reply = &client.StatusReply{
			Tenant: t.Name, Ledger: t.Ledger, Position: v.Position(), Epoch: t.Epoch, PolicyVersion: t.Catalog,
			Halts: r.halts(v), Live: map[string]int{}, Attention: attentionTotal(v),
		}
		for _, in := range v.Live() {
			reply.Live[in.State()]++
		}
		if waiting := r.api.options.ConfigWaiting; waiting != nil {
			reply.ConfigWaiting = waiting(t.Name)
		}
		return nil
	})
	return reply, err
}
