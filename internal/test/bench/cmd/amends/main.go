// Command amends runs the workload as an Amends intent, using only the public
// contract. This process is both the NATS service the server calls and the agent
// that submits. With -config it prints the amends.yaml the server needs.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"example.com/amends/internal/test/bench/internal/load"
)

const config = `targets:
  work: {type: nats, prefix: bench, concurrency: 1024}
capabilities:
  work.step:
    class: compensable
    input:
      type: object
      required: [id, op, fail]
      properties: {id: {type: string}, op: {type: integer}, fail: {type: boolean}}
    resources: ["sagas/${{ args.id }}/${{ args.op }}"]
    call: {subject: do, body: {id: "${{ args.id }}", op: "${{ args.op }}", fail: "${{ args.fail }}"}}
    retry: safe
    inverse:
      - {op: work.undo, args: {id: "${{ args.id }}", op: "${{ args.op }}"}}
  work.undo:
    class: irreversible
    cannot_undo: A compensation is final.
    input:
      type: object
      required: [id, op]
      properties: {id: {type: string}, op: {type: integer}}
    call: {subject: do, body: {id: "${{ args.id }}", op: "${{ -args.op }}"}}
    retry: safe
agents:
  bench: {version: "1", may: [work.step]}
`

type object = map[string]any

// An answer has what this program needs of any verb's reply.
type answer struct {
	Session, Token string
	Position       uint64
}

func issue(url, operator, verb string, request object) (reply answer) {
	body, err := json.Marshal(request)
	load.Must(err)
	req, err := http.NewRequest(http.MethodPost, url+"/v1/"+verb, bytes.NewReader(body))
	load.Must(err)
	req.Header.Set("Authorization", "Bearer "+operator)
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	load.Must(err)
	defer resp.Body.Close()
	if body, _ = io.ReadAll(resp.Body); resp.StatusCode >= 300 {
		log.Fatalf("%s: %s: %s", verb, resp.Status, body)
	}
	load.Must(json.Unmarshal(body, &reply))
	return reply
}

func connect(url, principal, token string) *nats.Conn {
	nc, err := nats.Connect(url, nats.Token(token), nats.CustomInboxPrefix("_INBOX."+principal))
	load.Must(err)
	return nc
}

// do answers one step or compensation.
func do(m *nats.Msg) {
	var c load.Call
	load.Must(json.Unmarshal(m.Data, &c))
	reply := &nats.Msg{Data: []byte("{}")}
	if err := load.Do(c); err != nil {
		reply.Header = nats.Header{"Nats-Service-Error-Code": {"400"}, "Nats-Service-Error": {err.Error()}}
	}
	load.Must(m.RespondMsg(reply))
}

func intent(in load.Input) object {
	var steps []object
	for _, c := range load.Steps(in) {
		steps = append(steps, object{"op": "work.step", "args": object{"id": c.ID, "op": c.Op, "fail": c.Fail}})
	}
	return object{"key": in.ID, "steps": steps}
}

func main() {
	printConfig := flag.Bool("config", false, "print amends.yaml and exit")
	httpURL := flag.String("http", "", "HTTP URL of the server (required)")
	natsURL := flag.String("nats", "", "NATS URL of the server (required)")
	tokenFile := flag.String("token", "", "the server's operator.token (required)")
	subscriber := flag.Bool("subscriber", false, "attach a subscriber")
	typescript := flag.Bool("typescript", false, "run open intents through the TypeScript SDK")
	flag.Parse()
	if *printConfig {
		fmt.Print(config)
		return
	}
	if *httpURL == "" || *natsURL == "" || *tokenFile == "" {
		log.Fatal("-http, -nats and -token are required")
	}
	token, err := os.ReadFile(*tokenFile)
	load.Must(err)
	operator := strings.TrimSpace(string(token))
	if *typescript {
		runThroughSDK(*httpURL, operator)
		return
	}
	var commits atomic.Int64
	if *subscriber {
		await := subscribe(*natsURL, issue(*httpURL, operator, "token.create", object{"name": "subscriber", "role": "subscriber"}).Token)
		load.CatchUp = func() { await(issue(*httpURL, operator, "status", object{}).Position, commits.Load()) }
	}

	work := issue(*httpURL, operator, "token.create", object{"name": "work", "role": "service"})
	service := connect(*natsURL, "work", work.Token)
	_, err = service.Subscribe("bench.do", do)
	load.Must(err)
	load.Must(service.Flush())

	session := issue(*httpURL, operator, "session.open", object{"agent": "bench", "requester": "bench", "ttl": "1h"})
	agent := connect(*natsURL, session.Session, session.Token)
	header := nats.Header{"Authorization": {"Bearer " + session.Token}}

	load.Run("amends", func(ctx context.Context, in load.Input) (string, error) {
		body, err := json.Marshal(intent(in))
		load.Must(err)
		m, err := agent.RequestMsgWithContext(ctx, &nats.Msg{Subject: "amends.api.default.submit", Header: header, Data: body})
		if err != nil {
			return "", err
		}
		var receipt struct{ State string }
		err = json.Unmarshal(m.Data, &receipt)
		switch receipt.State {
		case "committed":
			commits.Add(1)
		case "compensated":
		default:
			return "", fmt.Errorf("unexpected reply %s", m.Data)
		}
		return outcome(receipt.State), err
	})
}

// outcome gives an intent's state in the words of the workload.
func outcome(state string) string {
	if state == "committed" {
		return "completed"
	}
	return state
}
