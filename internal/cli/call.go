package cli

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
	"example.com/amends/internal/api"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/cli/render"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/server"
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
	consoleURL  string // if browsers need another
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
	err := c.client.Call(ctx, verb, request, &r.raw)
	if err == nil {
		err = json.Unmarshal(r.raw, r.value)
	}
	return r, c.explain(err)
}

func (c *connection) explain(err error) error {
	rejection, rejected := errors.AsType[*client.Error](err)
	if rejected && rejection.Status == http.StatusConflict && rejection.Code == rules.CodeInvalid { // a config, whose faults take lines of their own
		rejection.Message = render.Lines(rejection.Message)
	} else if rejected {
		rejection.Message = render.Text(rejection.Message)
	}
	switch {
	case c.access.write && !c.access.dryRun && inDoubt(err):
		return failure{exitUnsettled, fmt.Errorf("%w\nThe request may have been taken. With the same --key, sending it again is safe.\nnext: amends log --since 10m%s",
			err, c.app.findingFlags())}
	case rejected && rejection.Code == api.CodeAmbiguous:
		return failure{exitUsage, err}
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
	return c.route(ctx, http.MethodGet, path)
}

func (c *connection) route(ctx context.Context, method, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.url, "/")+path, nil)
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
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNoContent {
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
	return a.withLedger(cmd.Context(), how, func(c *connection) error { return c.settle(cmd.Context(), verb, request, judge) })
}

func (c *connection) settle(ctx context.Context, verb string, request any, judge func(*client.Receipt) error) error {
	r, err := call[client.Receipt](ctx, c, verb, request)
	if err != nil {
		return err
	}
	c.printReceipt(r, false)
	return judge(r.value)
}

func (c *connection) printReceipt(r reply[client.Receipt], detail bool) {
	if c.app.json {
		c.app.printJSON(r.raw)
	} else {
		c.app.out().Receipt(r.value, detail)
	}
	if v := r.value; !v.Final() && !v.DryRun && !v.NeedsPerson && v.NeedsTool == "" && !render.AtRest(v) {
		c.noteNoServer()
	}
}

func (c *connection) noteNoServer() {
	if c.own != nil {
		c.app.note().Line("No server is running, so this intent rests until one is.")
		c.app.note().Next("serve")
	}
}

func (c *connection) whoami(ctx context.Context) (who server.Identity, err error) {
	body, err := c.get(ctx, "/v1/whoami")
	if err != nil {
		return who, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&who)
	return who, err
}
