package console

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"example.com/amends/client"
	"example.com/amends/internal/core/rules"
)

func listSavepoints(v *pageRequest) error {
	reply, err := call[client.SavepointsReply](v, "savepoints", client.SavepointsRequest{NewestFirst: true, After: v.Param("after"), Limit: listRows})
	if err != nil {
		return err
	}
	return v.show(page{Title: "Savepoints", Tab: "savepoints", template: "savepoints", Data: reply})
}

func createSavepoint(v *pageRequest) error {
	s, err := call[client.Savepoint](v, "savepoint", client.SavepointRequest{Name: v.field("name")})
	if err != nil {
		return err
	}
	return v.done("/savepoints", notice{Text: fmt.Sprintf("The savepoint “%s” is at position %d.", s.Name, s.Position)})
}

// An undoChoice is what to take back: one of Intent, Session and Savepoint, or else what passes the filters.
type undoChoice struct {
	Intent, Savepoint, OnConflict string
	*filters
}

func (v *pageRequest) undoChoice() (undoChoice, error) {
	f, err := v.filters("/undo", "intent", "session", "subject", "requester")
	c := undoChoice{typedID(v.Param("intent")), v.Param("savepoint"), cmp.Or(v.Param("on_conflict"), rules.OnConflictRefuse), f}
	if err == nil && f.Any() == (c.Savepoint != "") {
		err = problem(http.StatusBadRequest, "An undo starts from the page of an intent or a session, from a filtered list of intents, or from the list of savepoints.")
	}
	return c, err
}

// takeBack sends q for what was chosen.
func (v *pageRequest) takeBack(c undoChoice, q client.UndoRequest) (*client.Receipt, error) {
	if c.Savepoint != "" {
		return call[client.Receipt](v, "restore", client.RestoreRequest{
			Name: c.Savepoint, OnConflict: c.OnConflict, Key: q.Key, Note: q.Note, DryRun: q.DryRun, PlanHash: q.PlanHash, Rows: q.Rows, Wait: formWait,
		})
	}
	q.Intent, q.Session, q.OnConflict, q.Wait = c.Intent, c.Session, c.OnConflict, formWait
	q.Subject, q.Requester, q.Since, q.Until = c.Subject, c.Requester, c.Since, c.Until
	return call[client.Receipt](v, "undo", q)
}

type undoPage struct {
	Choice  undoChoice
	Preview *intent
	Key     string // so that a form that is sent twice undoes once
}

func previewUndo(v *pageRequest) error {
	c, err := v.undoChoice()
	if err != nil {
		return err
	}
	r, err := v.takeBack(c, client.UndoRequest{DryRun: true, Rows: v.rowsPage()})
	if err != nil {
		return err
	}
	return v.show(page{Title: "Preview", template: "undo", Data: &undoPage{Choice: c, Preview: v.intent(r), Key: "console-" + rand.Text()}})
}

// undo runs only what the preview showed. If more has happened since, it shows a new one.
func undo(v *pageRequest) error {
	c, err := v.undoChoice()
	if err != nil {
		return err
	}
	hash := v.field("digest")
	if hash == "" {
		return problem(http.StatusBadRequest, "An undo is confirmed from its preview.")
	}
	r, err := v.takeBack(c, client.UndoRequest{Key: v.field("key"), Note: v.field("note"), PlanHash: hash})
	if err != nil {
		return err
	}
	if r.Refusal != nil && r.Refusal.Code == rules.CodePlanChanged {
		return v.done((&undoPage{Choice: c}).Address(c.OnConflict), notice{
			Text:  "Nothing was done, because things have changed since that preview. This is the new one. To hold things still, halt first.",
			Typed: v.field("note"),
		})
	}
	return v.redirect("/intents/" + r.ID)
}

// Forceable reports whether force can override every conflict.
func (p *undoPage) Forceable() bool {
	return !slices.ContainsFunc(p.Preview.Conflicts, func(c client.Conflict) bool { return c.Unforceable })
}

// Unreachable reports whether the preview was refused for a target that is down or has moved.
func (p *undoPage) Unreachable() bool {
	return p.Preview.Refusal != nil && p.Preview.Refusal.Code == rules.CodeUnreachable
}

// Address returns that of the same preview, for a way to treat conflicts.
func (p *undoPage) Address(onConflict string) string {
	query := maps.Clone(p.Choice.Typed)
	if query.Set("on_conflict", onConflict); p.Choice.Savepoint != "" {
		query.Set("savepoint", p.Choice.Savepoint)
	}
	return address("/undo", query)
}
