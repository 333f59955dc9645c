package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/amends/client"
)

func showHalts(v *pageRequest) error { return v.haltsPage(nil) }

// haltsPage shows the halts and what can be halted, with the error of a choice that was made there.
func (v *pageRequest) haltsPage(failed error) (err error) {
	var all *client.HaltPreview
	if v.Can("halt.preview") {
		if all, err = call[client.HaltPreview](v, "halt.preview", client.HaltPreviewRequest{}); err != nil {
			return err
		}
	}
	return v.showForm(page{Title: "Halts", Tab: "halts", Live: true, template: "halt", Data: all}, failed)
}

// haltScope reads the scope that the address or the form names.
func (v *pageRequest) haltScope() (scope client.HaltPreviewRequest, err error) {
	switch kind, name := v.Param("scope"), strings.TrimSpace(v.Param("name")); kind {
	case "all":
		return scope, nil
	case "agent":
		scope.Agent = name
	case "session":
		scope.Session = typedID(name)
	case "target":
		scope.Target = name
	}
	if scope == (client.HaltPreviewRequest{}) { // to the API, no name means everything
		err = problem(http.StatusBadRequest, "Name the agent, session or target to halt.")
	}
	return scope, err
}

type confirmHaltPage struct {
	*client.HaltPreview
	Scope   client.Halt  // only its scope is set
	InForce *client.Halt // of the same scope
}

func confirmHalt(v *pageRequest) error {
	scope, err := v.haltScope()
	var p confirmHaltPage
	if err == nil {
		p.HaltPreview, err = call[client.HaltPreview](v, "halt.preview", scope)
	}
	if err != nil {
		return v.haltsPage(err)
	}
	scope.Session = p.Session
	p.Scope, p.InForce = client.Halt{Agent: scope.Agent, Session: scope.Session, Target: scope.Target}, v.haltOf(scope)
	return v.show(page{Title: "Halt", Tab: "halts", Live: true, template: "confirm-halt", Data: p})
}

// haltOf returns the halt of exactly one scope, or nil.
func (v *pageRequest) haltOf(scope client.HaltPreviewRequest) *client.Halt {
	for _, h := range v.Halts {
		if scope == (client.HaltPreviewRequest{Agent: h.Agent, Session: h.Session, Target: h.Target}) {
			return &h
		}
	}
	return nil
}

// AllHalted reports whether the whole tenant is halted.
func (v *pageRequest) AllHalted() bool { return v.haltOf(client.HaltPreviewRequest{}) != nil }

// haltOver returns a halt that covers an intent, or a target that it may still need.
func (v *pageRequest) haltOver(r *client.Receipt) *client.Halt {
	for _, h := range v.Halts {
		needed := func(s client.StepReceipt) bool {
			return (r.Approval == nil || s.State == client.StepProposed) && strings.HasPrefix(s.Op, h.Target+".")
		}
		if h.Agent+h.Session+h.Target == "" || h.Agent != "" && h.Agent == r.Agent || h.Session != "" && h.Session == r.Session || slices.ContainsFunc(r.Steps, needed) {
			return &h
		}
	}
	return nil
}

func halt(v *pageRequest) error {
	scope, err := v.haltScope()
	if err != nil {
		return err
	}
	reply, err := call[client.HaltReply](v, "halt", client.HaltRequest{Agent: scope.Agent, Session: scope.Session, Target: scope.Target, Reason: v.field("reason")})
	if err != nil {
		return err
	}
	n := notice{Text: "The halt is in force.", InFlight: reply.InFlight}
	if v.haltOf(scope) != nil {
		n.Text = "It was halted already. Your halt is recorded with the earlier one."
	}
	return v.done("/halt", n)
}

func resume(v *pageRequest) error {
	position, err := strconv.ParseUint(v.field("position"), 10, 64)
	if err != nil || position == 0 { // to the API, none means whichever is in force
		return problem(http.StatusBadRequest, "The form does not say which halt to lift. Look at the halts again.")
	}
	reply, err := call[client.HaltReply](v, "resume", client.HaltRequest{
		Agent: v.field("agent"), Session: v.field("session"), Target: v.field("target"), Position: position,
	})
	if err != nil {
		return err
	}
	if reply.Halted {
		return v.done("/halt", notice{Text: "That halt is lifted, but a wider one still holds the same work."})
	}
	return v.done("/halt", notice{Text: "The halt is lifted."})
}
