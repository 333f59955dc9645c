package modeltest

import (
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
	r.Serve()
	agent := r.Agent()
	makeFolders := func(place string, meanwhile world) client.UndoRequest {
		at.enter(place)
		var made *client.Receipt
		at.lose(loss{landed: true, outage: true}, func() {
			made = expect.Must(agent.Submit(t.Context(), client.Intent{Steps: []client.Step{at.step(op{kind: "mkdir", path: "d/s"})}, Wait: client.Wait(0)}))
		})
		rig.Eventually(t, "the folders", func() bool { return at.down() && at.read()["d/s"] == folder })
		at.write("d/s/theirs", meanwhile)
		rig.Eventually(t, "a person's word to be taken", func() bool {
			return expect.ErrOf(r.Operator.Resolve(t.Context(), client.ResolveRequest{Intent: made.ID, As: "applied", Wait: client.Wait(0)})) == nil
		})
		at.mend()
		rig.Eventually(t, "the read after the call", func() bool {
			_, _ = r.Operator.Resolve(t.Context(), client.ResolveRequest{Intent: made.ID, As: "retry", Wait: client.Wait(0)}) // if its tries ran out
			return expect.Must(r.Operator.Show(t.Context(), client.ShowRequest{Intent: made.ID})).State == client.StateCommitted
		})
		return client.UndoRequest{Intent: made.ID}
	}
	r.Undo(client.StateCommitted, makeFolders("alone", nil))
	expect.Equal(t, "what is left", at.read(), world{})
	r.Undo(client.StateRefused, makeFolders("shared", world{"d/s/theirs": "text"}))
	expect.Same(t, at.read()["d/s/theirs"], "text")
}
