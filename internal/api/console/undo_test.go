package console_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/amends/client"
)

// Hard case 39.
func TestAnUndoOverwritesOnlyWhatItsPageShowed(t *testing.T) {
	s := openShop(t)
	v := s.signedIn("on-call", "operator")
	s.do(client.StateCommitted, "", put("1", `{"status":"new","address":"Ash Road"}`))
	x := s.do(client.StateCommitted, "", patch("1", `{"status":"paid","address":"Birch Road"}`))
	s.do(client.StateCommitted, "", patch("1", `{"status":"shipped"}`))
	s.do(client.StateCommitted, "", patch("1", `{"address":"Cedar Road"}`))
	page := "/undo?intent=" + x.ID + "&on_conflict=force"
	old := v.get(page)
	contains(t, old.body, "2 conflicts", "shipped", "Cedar Road")

	s.do(client.StateCommitted, "", patch("1", `{"address":"Elm Road"}`))
	equal(t, "a form without a hash", v.post(page).status, 400)
	equal(t, "the old preview leads to", v.post(page, "digest", old.hidden(t, "digest"), "key", old.hidden(t, "key"), "note", "wrong <order>").header.Get("Location"), page)
	contains(t, s.Records("orders")["orders/1"], "Elm Road")
	fresh := v.get(page)
	contains(t, fresh.body, "things have changed", "Elm Road")
	equal(t, "the reason in the new preview", fresh.hidden(t, "note"), "wrong <order>")
	s.Await(client.StateCommitted, strings.TrimPrefix(v.post(page, "digest", fresh.hidden(t, "digest")).header.Get("Location"), "/intents/"))
	equal(t, "the order", s.Records("orders")["orders/1"], `{"status":"new","address":"Ash Road"}`)
}

// Hard case 41.
func TestAnUndosPageAnnouncesTheStepsThatItDoesNotList(t *testing.T) {
	s := openShop(t)
	s.approve(client.StateCommitted, s.do(client.StateAwaitingApproval, "", charge("c-1042", 500), mail("a@example.com")))
	for round := range 2 {
		var steps []client.Step
		for i := range 600 {
			steps = append(steps, put(fmt.Sprint(round, "-", i), `{}`))
		}
		s.do(client.StateCommitted, "", steps...)
	}
	contains(t, s.signedIn("on-call", "operator").get("/undo?session="+s.agent.Session.Session).body,
		"1201 steps to take back", "A refund cannot be recalled", "A mail cannot be unsent")
}
