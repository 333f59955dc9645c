// Command agent-go is an agent and its host: it opens a session, places two
// orders, of which one unwinds, and takes the other back.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"example.com/amends/client"
)

const (
	triesMax   = 5
	retryAfter = time.Second
)

func main() {
	if err := host(context.Background(), cmp.Or(os.Getenv("AMENDS_URL"), "http://127.0.0.1:7420"), os.Getenv("AMENDS_TOKEN")); err != nil {
		log.Fatal(err)
	}
}

// host fixes the agent's authority before it runs. Only the session's token reaches the agent.
func host(ctx context.Context, url, token string) error {
	ledger, err := client.New(url, token)
	if err != nil {
		return err
	}
	defer ledger.Close()
	session, err := ledger.OpenSession(ctx, client.OpenSessionRequest{Agent: "default", Requester: "example"})
	if err != nil {
		return fmt.Errorf("open a session with AMENDS_TOKEN: %w", err)
	}
	agent, err := client.New(url, session.Token)
	if err != nil {
		return err
	}
	defer agent.Close()
	if err := work(ctx, agent, session.Session); err != nil {
		return err // the session stays open, since closing it would stop what is still live
	}
	_, err = ledger.CloseSession(ctx, client.SessionRequest{Session: session.Session})
	return err
}

func work(ctx context.Context, agent *client.Client, run string) error {
	var receipts []*client.Receipt
	for _, order := range []string{"1", "2"} {
		// Both orders want the same seat, so the second fails at its second step.
		receipt, err := submit(ctx, agent, client.Intent{Key: run + "-order-" + order, Steps: []client.Step{
			create("orders", order, `{"seat": "12A"}`),
			create("seats", "12A", `{"taken": true}`),
		}})
		if err != nil {
			return err
		}
		report("order "+order, receipt)
		receipts = append(receipts, receipt)
	}
	if receipts[0].State != client.StateCommitted {
		return errors.New(receipts[0].Next)
	}
	undone, err := agent.Undo(ctx, client.UndoRequest{Intent: receipts[0].ID, Key: run + "-undo-1"})
	if err == nil {
		report("undo of order 1", undone)
	}
	return err
}

func create(collection, id, value string) client.Step {
	args, _ := json.Marshal(map[string]any{"collection": collection, "id": id, "value": json.RawMessage(value)})
	return client.Step{Op: "records.create", Args: args}
}

// submit sends an intent again when it may have been lost, or the server was
// busy. Its key makes that safe: the same key and steps give the same intent.
func submit(ctx context.Context, agent *client.Client, intent client.Intent) (*client.Receipt, error) {
	for try := 1; ; try++ {
		receipt, err := agent.Submit(ctx, intent)
		no, answered := errors.AsType[*client.Error](err)
		if err == nil || try == triesMax || answered && no.Status < 500 && no.Status != 429 {
			return receipt, err
		}
		time.Sleep(retryAfter)
	}
}

// report goes by the state: a receipt is not an error, whatever became of the intent.
func report(what string, receipt *client.Receipt) {
	fmt.Printf("%s: %s\n", what, receipt.State)
	for _, step := range receipt.Steps {
		fmt.Printf("  %s: %s\n", step.Op, step.State)
	}
	if !receipt.Final() {
		fmt.Printf("  %s\n", receipt.Next)
	}
}
