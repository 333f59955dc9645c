package modeltest

import (
	"os"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

// Histories seldom lose just this reply.
func TestFoldersAreToldFromAnOutsidersFileAfterALostReply(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{})
	at := newWrapped(r).(*wrapped)
	r.Write("amends.yaml", strings.Replace(string(expect.Must(os.ReadFile(r.Path("amends.yaml")))), "tries: 12", "tries: 1000", 1)) // so that it outlasts each outage
	r.Serve()
	agent := r.Agent()
	makeFolders := func(place, as string, meanwhile func()) *client.Receipt {
		at.enter(place)
		var made *client.Receipt
		at.lose(loss{landed: true, outage: true}, func() {
			made = expect.Must(agent.Submit(t.Context(), client.Intent{Steps: []client.Step{at.step(op{kind: "mkdir", path: "d/s"})}, Wait: client.Wait(0)}))
		})
		rig.Eventually(t, "the folders", func() bool { return at.down() && at.read()["d/s"] == folder })
		meanwhile()
		resolve := func(as string) error {
			return expect.ErrOf(r.Operator.Resolve(t.Context(), client.ResolveRequest{Intent: made.ID, As: as, Wait: client.Wait(0)}))
		}
		if as != "" {
			rig.Eventually(t, "a person's word to be taken", func() bool { return resolve(as) == nil })
		}
		at.mend()
		rig.Eventually(t, "the intent to stand still", func() bool {
			made = expect.Must(r.Operator.Show(t.Context(), client.ShowRequest{Intent: made.ID}))
			return made.Final() || made.NeedsPerson
		})
		return made
	}
	for _, as := range []string{"", "applied"} {
		r.Undo(client.StateCommitted, client.UndoRequest{Intent: makeFolders("alone-"+as, as, func() {}).ID})
		expect.Equal(t, "what is left", at.read(), world{})
	}

	made := makeFolders("shared", "applied", func() { at.write("d/s/theirs", world{"d/s/theirs": "text"}) })
	r.Undo(client.StateRefused, client.UndoRequest{Intent: made.ID})
	expect.Same(t, at.read()["d/s/theirs"], "text")

	made = makeFolders("replaced", "applied", func() { at.write("d/s", nil); at.write("d/s", world{"d/s": "text"}) })
	expect.Same(t, made.State, client.StateStuck)
	expect.Same(t, at.read()["d/s"], "text")
}
