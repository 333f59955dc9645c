package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/amends/client"
)

// completionTimeout bounds how long the tab key may hang.
const completionTimeout = 3 * time.Second

// completeIDs has the shell complete every argument and flag that takes an id.
func (a *app) completeIDs(cmd *cobra.Command) {
	for _, name := range []string{"intent", "session"} {
		complete := a.idCompletion(name + "s")
		if words := strings.Fields(cmd.Use); len(words) > 1 && strings.Trim(words[1], "[]") == strings.ToUpper(name) {
			cmd.ValidArgsFunction = complete
		}
		if cmd.Flags().Lookup(name) != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
		}
	}
	for _, sub := range cmd.Commands() {
		a.completeIDs(sub)
	}
}

func (a *app) idCompletion(of string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) (ids []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(a.root.Context(), completionTimeout)
		defer cancel()
		if len(args) == 0 && a.readEnvironment() == nil {
			_ = a.withLedger(ctx, reads, func(c *connection) error { // a shell has no place to show an error
				found, err := c.client.IDs(ctx, client.IDsRequest{Of: of, Like: typed})
				if err == nil {
					ids = found.IDs
				}
				return err
			})
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
