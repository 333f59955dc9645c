package console

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"

	"example.com/amends/client"
)

func listSavepoints(v *visit) error {
	reply, err := call[client.SavepointsReply](v, "savepoints", client.SavepointsRequest{After: v.Param("after"), Limit: listRows})
	if err != nil {
		return err
	}
	return v.show(page{Title: "Savepoints", Tab: "savepoints", template: "savepoints", Data: reply})
}

func createSavepoint(v *visit) error {
	s, err := call[client.Savepoint](v, "savepoint", client.SavepointRequest{Name: v.field("name")})
	if err != nil {
		return err
	}
	return v.done("/savepoints", notice{Text: fmt.Sprintf("The savepoint “%s” is at position %d.", s.Name, s.Position)})
}

// An undoChoice is what to take back: one of Intent, Session and Savepoint.
type undoChoice struct{ Intent, Session, Savepoint, OnConflict string }

func (v *visit) undoChoice() undoChoice {
	return undoChoice{v.Param("intent"), v.Param("session"), v.Param("savepoint"), cmp.Or(v.Param("on_conflict"), "refuse")}
}

func (v *visit) takeBack(c undoChoice, key, note string, dryRun bool) (*client.Receipt, error) {
	if c.Savepoint != "" {
		return call[client.Receipt](v, "restore", client.RestoreRequest{
			Name: c.Savepoint, OnConflict: c.OnConflict, Key: key, Note: note, DryRun: dryRun, Wait: formWait,
		})
	}
	return call[client.Receipt](v, "undo", client.UndoRequest{
		Intent: c.Intent, Session: c.Session, OnConflict: c.OnConflict, Key: key, Note: note, DryRun: dryRun, Wait: formWait,
	})
}

type undoPage struct {
	Choice    undoChoice
	Preview   *intent
	Conflicts []client.Conflict
	Digest    string // of what the preview would do
	Key       string // so that a form that is sent twice undoes once
}

// preview always asks with "refuse" first, since only that lists the conflicts that the others keep or overwrite.
func (v *visit) preview(c undoChoice) (*undoPage, error) {
	strict := c
	strict.OnConflict = "refuse"
	r, err := v.takeBack(strict, "", "", true)
	if err != nil {
		return nil, err
	}
	p := &undoPage{Choice: c, Conflicts: r.Conflicts, Key: "console-" + rand.Text()}
	if c != strict {
		if r, err = v.takeBack(c, "", "", true); err != nil {
			return nil, err
		}
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%d %d %q", r.StepsTotal, r.NotUndoneTotal, p.Conflicts)
	for _, s := range r.Steps {
		fmt.Fprintln(digest, s.Undoes, s.State)
	}
	p.Preview, p.Digest = v.intent(r), fmt.Sprintf("%x", digest.Sum(nil))
	return p, nil
}

func previewUndo(v *visit) error {
	c := v.undoChoice()
	if c.Intent+c.Session+c.Savepoint == "" {
		return problem(http.StatusBadRequest, "An undo starts from the page of an intent or a session, or from the list of savepoints.")
	}
	p, err := v.preview(c)
	if err != nil {
		return err
	}
	return v.show(page{Title: "Preview", template: "undo", Data: p})
}

// undo runs only what the preview showed. If more has happened since, it shows a new one.
func undo(v *visit) error {
	c := v.undoChoice()
	p, err := v.preview(c)
	if err != nil {
		return err
	}
	if p.Digest != v.field("digest") {
		return v.done(p.Address(c.OnConflict), notice{
			Text: "Nothing was done, because things have changed since that preview. This is the new one. To hold things still, halt first.",
		})
	}
	r, err := v.takeBack(c, v.field("key"), v.field("note"), false)
	if err != nil {
		return err
	}
	return v.follow(r.ID)
}

// Address returns that of the same preview, for a way to treat conflicts.
func (p *undoPage) Address(onConflict string) string {
	query := url.Values{"on_conflict": {onConflict}}
	for name, value := range map[string]string{"intent": p.Choice.Intent, "session": p.Choice.Session, "savepoint": p.Choice.Savepoint} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return address("/undo", query)
}
