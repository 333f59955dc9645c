package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"example.com/amends/client"
	"example.com/amends/internal/render"
	"example.com/amends/internal/server"
	"example.com/amends/internal/userjson"
)

const (
	pageRowsMax   = 1000
	errorBytesMax = 64 << 10 // read of the answer to a GET that failed
)

// A connection is a command's way to one tenant.
type connection struct {
	app    *app
	access access

	url, tenant string
	token       string
	tokenFile   string // where the token was found, unless the user gave it
	http        *http.Client
	client      *client.Client
	own         *server.Server // nil if a server was running
	leave       func()         // lets a server that wrap started stop
}

// A reply is an answer, and the JSON that it came as.
type reply[T any] struct {
	value *T
	raw   json.RawMessage
}

// call sends a verb, and words its error for the command line.
func call[T any](ctx context.Context, c *connection, verb string, request any) (reply[T], error) {
	r := reply[T]{value: new(T)}
	request, err := c.withFullIDs(ctx, request)
	if err != nil {
		return r, err
	}
	err = c.client.Call(ctx, verb, request, &r.raw)
	if err == nil {
		err = json.Unmarshal(r.raw, r.value)
	}
	return r, c.explain(err)
}

func (c *connection) explain(err error) error {
	rejection, rejected := errors.AsType[*client.Error](err)
	if rejected {
		rejection.Message = render.Text(rejection.Message)
	}
	switch {
	case c.access.write && !c.access.dryRun && inDoubt(err):
		return failure{exitUnsettled, fmt.Errorf("%w\nThe request may have been taken. With the same --key, sending it again is safe.\nnext: amends log --since 10m%s",
			err, c.app.findingFlags())}
	case neverSent(err):
		return fmt.Errorf("reach the server: %w\nnext: check --url and --ca, and that `amends serve` is running", err)
	case rejected && rejection.Status == http.StatusUnauthorized && c.tokenFile != "":
		return fmt.Errorf("%s: %w\nnext: start `amends serve` anew, which replaces that token", c.tokenFile, err)
	case rejected && rejection.Status == http.StatusUnauthorized:
		return fmt.Errorf("%w\nnext: check --token and AMENDS_TOKEN; an operator makes a new one with `amends token create`", err)
	}
	return err
}

// get returns the body of one of the server's routes that are not verbs.
func (c *connection) get(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.url, "/")+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil && neverSent(err) {
		return nil, c.explain(err)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var answer struct{ Error *client.Error }
	if json.NewDecoder(io.LimitReader(response.Body, errorBytesMax)).Decode(&answer) != nil || answer.Error == nil {
		return nil, fmt.Errorf("the answer, with status %d, is not from Amends; check the URL and any proxy", response.StatusCode)
	}
	answer.Error.Status = response.StatusCode
	return nil, c.explain(answer.Error)
}

func (a *app) printJSON(raw []byte) {
	fmt.Fprintf(a.stdout, "%s\n", render.JSON(raw))
}

func (a *app) printValue(value any) {
	raw, err := userjson.Encode(value)
	if err != nil {
		panic(fmt.Sprintf("the command line's own types encode: %v", err))
	}
	a.printJSON(raw)
}

// simple runs a command that is one verb and the printing of its reply.
func simple[T any](a *app, cmd *cobra.Command, how access, verb string, request any, show func(render.Printer, *T)) error {
	return a.withLedger(cmd.Context(), how, func(c *connection) error {
		r, err := call[T](cmd.Context(), c, verb, request)
		switch {
		case err != nil:
		case a.json:
			a.printJSON(r.raw)
		default:
			show(a.out(), r.value)
		}
		return err
	})
}

// settle runs a command that is one verb which replies with a receipt.
func (a *app) settle(cmd *cobra.Command, how access, verb string, request any, judge func(*client.Receipt) error) error {
	return a.withLedger(cmd.Context(), how, func(c *connection) error {
		r, err := call[client.Receipt](cmd.Context(), c, verb, request)
		if err != nil {
			return err
		}
		c.printReceipt(r, false)
		return judge(r.value)
	})
}

func (c *connection) printReceipt(r reply[client.Receipt], detail bool) {
	if c.app.json {
		c.app.printJSON(r.raw)
	} else {
		c.app.out().Receipt(r.value, detail)
	}
	if v := r.value; c.own != nil && !v.Final() && !v.DryRun && !v.NeedsPerson {
		c.app.note().Line("No server is running, so this intent rests until one is.")
		c.app.note().Next("serve")
	}
}

// A listing is a verb whose reply comes in pages.
type listing[T any] struct {
	verb, field string // the field of the reply that holds the rows
	request     any
	after       *string // within request
	pageRows    *int    // within request
	limit       int     // of rows in all; 0 means none
	lines       bool    // print JSON Lines
	show        func(p render.Printer, rows []T, first bool)
	none        string // said when there are no rows
}

func (l *listing[T]) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntVar(&l.limit, "limit", 0, "stop after this `number` of rows; default: all")
	cmd.Flags().StringVar(l.after, "after", "", "go on after this `place`, the \"next\" of an earlier reply")
}

func (l *listing[T]) run(a *app, cmd *cobra.Command) error {
	if l.limit < 0 {
		return usage("--limit is negative")
	}
	return a.withLedger(cmd.Context(), reads, func(c *connection) error {
		for count := 0; a.stdout.err == nil; {
			if *l.pageRows = pageRowsMax; l.limit > 0 {
				*l.pageRows = min(pageRowsMax, l.limit-count)
			}
			page, err := call[struct{ Next string }](cmd.Context(), c, l.verb, l.request)
			if err != nil {
				return err
			}
			list, _ := userjson.Get(page.raw, "/"+l.field)
			rows, _ := userjson.Elements(list)
			if err := l.print(a, rows, count == 0); err != nil {
				return err
			}
			count, *l.after = count+len(rows), page.value.Next
			if *l.after == "" || l.limit > 0 && count >= l.limit {
				l.finish(a, page.raw, count)
				break
			}
		}
		return nil
	})
}

// print streams, so that a long listing takes the memory of one page. With
// --json the pages add up to one reply.
func (l *listing[T]) print(a *app, rows [][]byte, first bool) error {
	values := make([]T, len(rows))
	for i, row := range rows {
		switch {
		case l.lines:
			a.printJSON(row)
		case a.json && first && i == 0:
			fmt.Fprintf(a.stdout, `{"%s":[%s`, l.field, render.JSON(row))
		case a.json:
			fmt.Fprintf(a.stdout, ",%s", render.JSON(row))
		default:
			if err := json.Unmarshal(row, &values[i]); err != nil {
				return err
			}
		}
	}
	if len(rows) > 0 && !l.lines && !a.json {
		l.show(a.out(), values, first)
	}
	return nil
}

func (l *listing[T]) finish(a *app, lastPage []byte, count int) {
	switch {
	case a.json && !l.lines && count == 0:
		a.printJSON(lastPage)
	case a.json && !l.lines:
		rest := userjson.Remove(lastPage, "/"+l.field)
		fmt.Fprintf(a.stdout, "],%s\n", render.JSON(rest[1:]))
	case *l.after != "":
		a.note().Line("there may be more: add --after %s", render.Word(*l.after))
	case count == 0 && l.none != "":
		a.note().Line("%s", l.none)
	case count == 0 && !l.lines:
		l.show(a.out(), nil, true)
	}
}
