package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"example.com/amends/internal/api/console"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs a browser in to the web console",
		Long: `Print a link that signs a browser in to the web console, with your token's role.
The link works once, within 5 minutes, and does not hold the token. If no server
runs on the data folder, it keeps one running until you press Ctrl-C.`,
		Example: `  amends console
  amends console --url https://amends.example.com`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			folder, err := a.folder(reads)
			if _, serving := folder.Serving(); a.url != "" || err != nil || serving {
				return a.printConsoleLink(ctx)
			}
			ledger, err := a.hold(ctx, folder, a.config)
			if err != nil {
				return err
			}
			defer ledger.Leave(a.patience)
			if err = ledger.Start(ctx); err == nil {
				err = a.printConsoleLink(ctx)
			}
			if err == nil {
				a.note().Line("No server was running, so one runs until you press Ctrl-C.")
				<-ctx.Done()
			}
			return err
		},
	}
}

func (a *app) printConsoleLink(ctx context.Context) error {
	return a.withLedger(ctx, reads, func(c *connection) error {
		if c.own != nil {
			return errors.New("the server has just stopped\nnext: run this command again")
		}
		r, err := call[console.Link](ctx, c, console.LinkVerb, nil)
		if err != nil {
			return err
		}
		link := r.value
		if link.URL = strings.TrimRight(cmp.Or(c.consoleURL, c.url), "/") + link.URL; a.json {
			a.printValue(link)
			return nil
		}
		a.out().Line("%s", link.URL)
		a.note().Line("Open it in a browser. It works once, within 5 minutes.")
		return nil
	})
}

func consoleHostFlag(cmd *cobra.Command, hosts *[]string) {
	cmd.Flags().Var(parsed(func(host string) error {
		*hosts = append(*hosts, host)
		return console.CheckHost(host)
	}), "console-host", "a host `name` under which browsers may reach the console, as behind a proxy; may be repeated")
}
