// Command subscriber copies every commit of an Amends ledger into a file, once
// each and in order, however often it or the server is killed.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"example.com/amends/client"
)

func main() {
	s := client.Subscriber{Token: os.Getenv("AMENDS_TOKEN"), Trouble: func(err error) { log.Print("reconnecting: ", err) }}
	flag.StringVar(&s.URL, "nats", "nats://127.0.0.1:7422", "the server's NATS URL")
	flag.StringVar(&s.Name, "name", "shipping", "the name of the token in AMENDS_TOKEN")
	flag.StringVar(&s.Tenant, "tenant", "default", "the token's tenant")
	path := flag.String("out", "commits.jsonl", "the file to append to")
	flag.Parse()
	if err := run(s, *path); !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(s client.Subscriber, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	handled, err := load(file)
	if err != nil {
		return err
	}
	return s.Run(ctx, func(_ context.Context, c client.Commit) error {
		// A commit may come again. A service with a database would insert c.Intent
		// under a unique key, in the same transaction as its own work.
		if handled[c.Intent] {
			return nil
		}
		handled[c.Intent] = true
		if err := json.NewEncoder(file).Encode(c); err != nil {
			return err
		}
		return file.Sync() // before the server is told that it is handled
	})
}

// load returns the intents in the file, and drops a last line that a crash cut short.
func load(file *os.File) (map[string]bool, error) {
	handled, size := map[string]bool{}, int64(0)
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return handled, file.Truncate(size)
		}
		var c client.Commit
		if err := errors.Join(err, json.Unmarshal(line, &c)); err != nil {
			return nil, err
		}
		handled[c.Intent], size = true, size+int64(len(line))
	}
}
