package clustertest

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
	"example.com/amends/internal/test/stored"
)

// A person whom one node came to know is found by the other, and is erased on a node that was down at the time.
func subjects(c *cluster, leader, follower *node) {
	const ada, bob = "ada-QZX81@example.com", "bob@example.com"
	person := func(id, street string) client.Step {
		return rig.Step("records.put", `{"collection":"people","id":%q,"value":{"street":%q}}`, id, street)
	}
	agent := leader.Client(c.session(leader).Token)
	leader.Want(client.StateCommitted)(finish(c.Context(), agent, "move "+ada, person(ada, "QZX81 Road")))
	bobs := leader.Want(client.StateCommitted)(finish(c.Context(), agent, "move "+bob, person(bob, "Elm Road")))
	leader.Write("head.json", leader.MustRun("head"))
	var keys []string
	files, err := filepath.Glob(leader.Path("data/tenants/default/keys/subjects/*"))
	c.check(err)
	for _, file := range files {
		for data := must(os.ReadFile(file)); len(data) > 0; data = data[64:] {
			keys = append(keys, string(data[16:48]))
		}
	}

	leader.Kill()
	erased := must(insist(c.Context(), func(ctx context.Context) (*client.EraseSubjectReply, error) {
		if _, err := follower.Operator.GetRecord(ctx, client.GetRecordRequest{Collection: "people", ID: ada}); err != nil {
			return nil, err
		}
		return follower.Operator.EraseSubject(ctx, client.EraseSubjectRequest{Subject: ada})
	}))
	if erased.Intents != 1 {
		c.Errorf("the erasure came to %+v", erased)
	}
	follower.MustRun("verify", "--head", leader.Path("head.json"))
	leader.start()
	c.settled()

	folders := []string{leader.Path("data"), follower.Path("data"), c.servers[0].dir, c.servers[1].dir, c.servers[2].dir}
	if found := c.holding(folders, "QZX81", "qzx81"); found != nil {
		c.Errorf("an erased value is in %v", found)
	}
	gone := 0
	for _, key := range keys {
		if c.holding(folders, key) == nil {
			gone++
		}
	}
	if gone != 1 {
		c.Errorf("%d of %d keys are gone from every node, and only one should be", gone, len(keys))
	}
	contents := stored.Read(follower.Rig, follower.Stop)
	if contents.Places["what the keys that are left can open"] = contents.Opened; !strings.Contains(contents.Opened, "Elm Road") {
		c.Error("the keys do not open the value of a person who was not erased")
	}
	for place, text := range contents.Places {
		if strings.Contains(strings.ToUpper(text), "QZX81") {
			c.Errorf("an erased value is in %s", place)
		}
	}
	leader.Want(client.StateCommitted)(insist(c.Context(), func(ctx context.Context) (*client.Receipt, error) {
		return leader.Operator.Undo(ctx, client.UndoRequest{Intent: bobs.ID, Key: "undo bob"})
	}))
	if shown := leader.MustRun("log", "--json") + leader.MustRun("export"); strings.Contains(shown, "QZX81") || !strings.Contains(shown, "Elm Road") {
		c.Errorf("after the erasure the ledger shows %s", shown)
	}
	follower.start()
	c.settled()
}
