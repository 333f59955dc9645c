package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"sync"

	"example.com/amends/internal/test/bench/internal/load"
)

type sagaReply struct {
	ID, State string
	Ops       []int
}

// runThroughSDK has sdk/sagas.mjs run each saga as an open intent, whose steps are its functions.
func runThroughSDK(httpURL, operator string) {
	node := exec.Command("node", "sdk/sagas.mjs", httpURL)
	node.Env, node.Stderr = append(os.Environ(), "OPERATOR_TOKEN="+operator), os.Stderr
	stdin, err := node.StdinPipe()
	load.Must(err)
	stdout, err := node.StdoutPipe()
	load.Must(err)
	load.Must(node.Start())

	var waiting sync.Map // a saga's id → chan sagaReply
	go func() {
		for replies := json.NewDecoder(stdout); replies.More(); {
			var reply sagaReply
			load.Must(replies.Decode(&reply))
			to, _ := waiting.LoadAndDelete(reply.ID)
			to.(chan sagaReply) <- reply
		}
	}()
	load.Run("amends", func(ctx context.Context, in load.Input) (string, error) {
		replied := make(chan sagaReply, 1)
		waiting.Store(in.ID, replied)
		load.Must(json.NewEncoder(stdin).Encode(load.Steps(in)))
		select {
		case reply := <-replied:
			for _, op := range reply.Ops {
				load.Must(load.Do(load.Call{ID: in.ID, Op: op}))
			}
			return outcome(reply.State), nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	load.Must(stdin.Close())
	load.Must(node.Wait())
}
