package cli

import (
	"time"

	"github.com/spf13/cobra"

	"example.com/amends/client"
	"example.com/amends/internal/api"
	"example.com/amends/internal/cli/render"
)

// filters are the fields that the requests of log, intents and sessions share.
type filters struct {
	agent, requester, subject *string
	since, until              *time.Time
}

func (f filters) addFlags(cmd *cobra.Command, rows string) {
	nameFlag(cmd, f.agent, "agent", "only the agent of this `name`")
	nameFlag(cmd, f.requester, "requester", "only the requester of this `name`")
	nameFlag(cmd, f.subject, "subject", "only "+rows+" about the person of this `id`")
	timeFlag(cmd, f.since, "since", "only from this `time` on: 2030-01-31, 2030-01-31T09:00:00Z, or 2h for two hours ago")
	timeFlag(cmd, f.until, "until", "only before this `time`")
}

func (a *app) intentsCommand() *cobra.Command {
	var r client.IntentsRequest
	list := listing[client.IntentRow]{
		verb: "intents", field: "intents", request: &r, after: &r.After, pageRows: &r.Limit,
		show: render.Printer.Intents, none: "no intent matches",
	}
	cmd := &cobra.Command{
		Use:   "intents",
		Short: "List intents, newest first",
		Long:  "List intents, newest first. An intent must pass all filters.",
		Example: `  amends intents --limit 20
  amends intents --subject 42 --since 24h
  amends intents --state partial --json`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return list.run(a, cmd) },
	}
	filters{&r.Agent, &r.Requester, &r.Subject, &r.Since, &r.Until}.addFlags(cmd, "intents")
	nameFlag(cmd, &r.Session, "session", "only the session of this `id`")
	choiceFlag(cmd, &r.State, "state", "only intents in this `state`", api.IntentStates()...)
	nameFlag(cmd, &r.Op, "op", "only intents with a step of the op of this `name`")
	list.addFlags(cmd)
	return cmd
}

func (a *app) sessionsCommand() *cobra.Command {
	var r client.SessionsRequest
	list := listing[client.SessionRow]{
		verb: "sessions", field: "sessions", request: &r, after: &r.After, pageRows: &r.Limit,
		show: render.Printer.Sessions, none: "no session matches",
	}
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "List sessions, newest first",
		Long:  "List sessions, newest first. A session must pass all filters; its time is when it opened.",
		Example: `  amends sessions --agent support --since 2h
  amends sessions --subject 42 --json`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return list.run(a, cmd) },
	}
	filters{&r.Agent, &r.Requester, &r.Subject, &r.Since, &r.Until}.addFlags(cmd, "sessions")
	list.addFlags(cmd)
	return cmd
}
