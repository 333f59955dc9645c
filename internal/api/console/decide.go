package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/base/userjson"
)

// formWait is how long a form waits for what comes of it. The next page follows the rest.
var formWait = client.Wait(3 * time.Second)

func (v *pageRequest) decision() client.DecisionRequest {
	return client.DecisionRequest{Intent: v.pathID(), PlanHash: v.field("plan_hash"), Reason: v.field("reason"), Wait: formWait}
}

func approve(v *pageRequest) error { return v.decide("approve", v.decision()) }

func deny(v *pageRequest) error { return v.decide("deny", v.decision()) }

func cancel(v *pageRequest) error {
	return v.decide("cancel", client.CancelRequest{Intent: v.pathID(), Reason: v.field("reason"), Wait: formWait})
}

func dismiss(v *pageRequest) error {
	request := client.DismissRequest{Intent: v.pathID(), Reason: v.field("reason")}
	if _, err := call[client.Receipt](v, "dismiss", request); err != nil {
		return err
	}
	return v.done(v.field("back"), notice{Text: "It is dismissed, and off the inbox. Its receipt stays as it is."})
}

// resolve sends the hash of the way that was read, so that "It took effect", said of one call, does not settle the next.
func resolve(v *pageRequest) error {
	as := v.field("as")
	request := client.ResolveRequest{Intent: v.pathID(), As: as, PlanHash: v.field("plan_hash." + as), Reason: v.field("reason"), Wait: formWait}
	if request.PlanHash == "" { // to the API, none means whatever it does now
		return problem(http.StatusBadRequest, "Choose one of the ways that the page offers.")
	}
	if result := strings.TrimSpace(v.field("result." + as)); result != "" {
		if err := userjson.Check([]byte(result)); err != nil {
			return problem(http.StatusBadRequest, "The target's answer must be JSON: "+err.Error())
		}
		request.Result = []byte(result)
	}
	return v.decide("resolve", request)
}

// decide tells the intent's state afterwards, and claims no more: an approval
// of what has expired, or a cancel after the end, is answered with a receipt too.
func (v *pageRequest) decide(verb string, request any) error {
	r, err := call[client.Receipt](v, verb, request)
	if err != nil {
		return err
	}
	return v.follow(cmp.Or(v.field("back"), "/intents/"+r.ID), r.ID)
}

// happened is the receipt's account, less its pointers to fields of the JSON.
func happened(r *client.Receipt) string {
	if text, cut := strings.CutSuffix(r.Happened, ": see not_undone."); cut {
		return text + "."
	}
	return r.Happened
}

// Account says in words where the intent stands.
func (in *intent) Account() string { return happened(in.Receipt) }
