package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/amends/client"
	"example.com/amends/internal/api"
	"example.com/amends/internal/cli/render"
)

func (a *app) logCommand() *cobra.Command {
	var r client.LogRequest
	var format string
	list := listing[client.LogRow]{
		verb: "log", field: "rows", request: &r, after: &r.After, pageRows: &r.Limit,
		show: render.Printer.Log, none: "no proposed action matches",
	}
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List every proposed action, refused ones too",
		Long:  "List every proposed action, oldest first, refused ones too. A row must pass all filters.",
		Example: `  amends log --since 2h --state refused
  amends log --agent support --op 'billing.*'
  amends log --subject 42 --since 24h
  amends log --format csv > audit.csv`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case a.json && format != "":
				return usage("give either --json or --format")
			case format == "csv":
				list.show, list.none = render.Printer.LogCSV, ""
			case format == "jsonl":
				list.lines = true
			}
			return list.run(a, cmd)
		},
	}
	nameFlag(cmd, &r.Session, "session", "only the session of this `id`")
	filters{&r.Agent, &r.Requester, &r.Subject, &r.Since, &r.Until}.addFlags(cmd, "steps")
	choiceFlag(cmd, &r.State, "state", "only steps or intents in this `state`", api.LogStates()...)
	nameFlag(cmd, &r.Op, "op", "only ops that fit this `pattern`, where * is any text")
	nameFlag(cmd, &r.Intent, "intent", "only the intent of this `id`")
	choiceFlag(cmd, &format, "format", "the `form` of the output", "table", "jsonl", "csv")
	list.addFlags(cmd)
	return cmd
}

func (a *app) historyCommand() *cobra.Command {
	var r client.HistoryRequest
	list := listing[client.HistoryRow]{
		verb: "history", field: "rows", request: &r, after: &r.After, pageRows: &r.Limit,
		show: render.Printer.History, none: "no intent has changed that resource; `amends log` shows how resources are named",
	}
	cmd := &cobra.Command{
		Use:   "history RESOURCE",
		Short: "Show who changed a resource, from what, to what",
		Example: `  amends history records/orders/42
  amends history site/index.html`,
		Args: needs("RESOURCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Resource = args[0]
			return list.run(a, cmd)
		},
	}
	list.addFlags(cmd)
	return cmd
}

func (a *app) exportCommand() *cobra.Command {
	var proof bool
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print every event as a line of JSON",
		Example: `  amends export > ledger.jsonl
  amends export --proof > ledger.jsonl && amends verify --export ledger.jsonl`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withLedger(cmd.Context(), reads, func(c *connection) error {
				body, err := c.get(cmd.Context(), "/v1/export?proof="+strconv.FormatBool(proof))
				if err != nil {
					return err
				}
				defer body.Close()
				return copyEvents(a.stdout, body)
			})
		},
	}
	cmd.Flags().BoolVar(&proof, "proof", false, "add the stored bytes and a signed head, so that the export verifies offline")
	return cmd
}

// copyEvents prints only whole lines.
func copyEvents(to io.Writer, from io.Reader) error {
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for count := 0; ; count++ {
		line, err := in.ReadBytes('\n')
		switch {
		case errors.Is(err, io.EOF) && len(line) == 0:
			return out.Flush()
		case err != nil:
			return errors.Join(out.Flush(), fmt.Errorf("the export is incomplete: it broke off after %s: %w\nnext: look at the server's log, and export again",
				render.Count(count, "event"), err))
		}
		if _, err := out.Write(render.JSON(line)); err != nil {
			return err
		}
	}
}
