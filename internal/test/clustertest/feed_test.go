package clustertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

// A temporary consumer lives on one server, and JetStream cannot list the consumers while that one is lost.
func TestEventsFlowAfterAFailoverThoughAConsumersServerIsDown(t *testing.T) {
	t.Parallel()
	const stream = "AMENDS_EVENTS_default"
	c := start(t, options{})
	leader, follower := c.settled()
	token, agent := follower.Token("ana", "auditor"), follower.Client(c.session(follower).Token)
	var reader jetstream.Consumer
	rig.Eventually(t, "a consumer", func() bool {
		var err error
		reader, err = c.connect(follower, token, "ana").CreateConsumer(t.Context(), stream, jetstream.ConsumerConfig{InactiveThreshold: time.Hour})
		return err == nil
	})
	c.streamLeader(stream)

	c.servers[slices.IndexFunc(c.servers[:], func(s *natsServer) bool { return s.name == reader.CachedInfo().Cluster.Leader })].kill()
	leader.Kill()
	after := follower.Want(client.StateCommitted)(finish(t.Context(), agent, "after", put("a", 1)))
	rig.Eventually(t, "the commit of "+after.ID+" on the event stream", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s, err := c.js.Stream(ctx, stream)
		if err == nil {
			_, err = s.GetLastMsgForSubject(ctx, "amends.events.default.intent.committed")
		}
		return err == nil
	})
}
