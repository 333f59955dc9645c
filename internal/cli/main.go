// Package cli is the command line: one file for each command or group of commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/amends/internal/cli/render"
)

// Main runs the command in os.Args, and exits with its code.
func Main() {
	// With SIGPIPE caught, a closed pipe is an error, and the ledger is closed in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	patience, abort := context.WithCancel(context.Background())
	go func() {
		<-signals
		stop()
		<-signals
		abort()
		signal.Stop(signals)
	}()
	a := &app{stdout: &output{to: os.Stdout}, stderr: os.Stderr, patience: patience}
	os.Exit(int(a.run(ctx, os.Args[1:])))
}

// An app is one run of the command line.
type app struct {
	stdout   *output
	stderr   io.Writer
	patience context.Context // ends at the second signal

	url, token, ca, data, config, tenant string
	json                                 bool

	root  *cobra.Command
	begun bool // the flags and arguments have been accepted
}

// An output keeps its first error, so that printing need not check each write.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(data []byte) (n int, err error) {
	if o.err == nil {
		n, o.err = o.to.Write(data)
	}
	return n, o.err
}

func (a *app) run(ctx context.Context, args []string) exit {
	a.root = a.rootCommand()
	a.root.SetArgs(args)
	cmd, err := a.root.ExecuteContextC(ctx)
	if err != nil && !a.begun {
		err = failure{exitUsage, err}
	}
	if err == nil && a.stdout.err != nil {
		err = fmt.Errorf("write the output: %w", a.stdout.err)
	}
	return a.report(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "amends",
		Short: "A transaction ledger for AI agents: an intent lands whole, or is unwound",
		Long: `Amends is a transaction ledger for AI agents: an intent lands whole, or is unwound.

Commands find the server through --url and --token, or else through the data
folder. If no server is running there, they open the ledger themselves.

Exit codes: 0 done; 1 refused, unwound or failed; 2 wrong usage; 3 not settled yet.`,
		Example: `  amends demo
  amends init && amends serve
  amends submit intent.json
  amends undo --last 1 --dry-run`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.readEnvironment())
			a.begun = err == nil
			return err
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "url", "", "the server's `URL` (AMENDS_URL)")
	flags.StringVar(&a.token, "token", "", "your `token` (AMENDS_TOKEN); default: the data folder's operator.token")
	flags.StringVar(&a.ca, "ca", "", "a PEM `file` of authorities to trust for --url (AMENDS_CA)")
	flags.StringVar(&a.data, "data", "", "the data `folder` (AMENDS_DATA); default: ./.amends")
	flags.StringVar(&a.config, "config", "", "the config `file`; default: ./amends.yaml, or the one that the data folder was last served with")
	flags.StringVar(&a.tenant, "tenant", "", "the `name` of the tenant (AMENDS_TENANT); default: the token's, or \"default\"")
	flags.BoolVar(&a.json, "json", false, "print JSON")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Set up", a.demoCommand(), a.initCommand(), group(root, "import", "Write a config from another description of an API", a.importOpenAPICommand),
		a.checkCommand(), a.serveCommand(), a.reloadCommand(), a.statusCommand(),
		group(root, "postgres", "Prepare a PostgreSQL database for agents' SQL", a.installCommand, a.uninstallCommand))
	section("Connect agents", a.withSetup(a.wrapCommand()), a.mcpCommand(), a.attachCommand())
	section("Run intents", a.submitCommand(), a.beginCommand(), a.addCommand(), a.commitCommand(), a.showCommand(), a.cancelCommand(), a.capabilitiesCommand(),
		group(root, "records", "Read and import records", a.recordsGetCommand, a.recordsListCommand, a.recordsImportCommand))
	section("Decide", a.consoleCommand(), a.attentionCommand(), a.approveCommand(), a.denyCommand(), a.resolveCommand(), a.dismissCommand(), a.haltCommand(), a.resumeCommand())
	section("Go back", a.undoCommand(), a.savepointCommand(), a.savepointsCommand(), a.restoreCommand())
	section("Audit", a.logCommand(), a.intentsCommand(), a.sessionsCommand(), a.historyCommand(), a.tailCommand(), a.driftCommand(), a.exportCommand(), a.headCommand(), a.verifyCommand())
	section("Maintain", a.backupCommand(), a.rebuildCommand())
	section("Grant access", a.eraseCommand(),
		group(root, "token", "Create, list and revoke tokens", a.tokenCreateCommand, a.tokenListCommand, a.tokenRevokeCommand),
		group(root, "session", "Open, show and close agents' sessions", a.sessionOpenCommand, a.sessionShowCommand, a.sessionCloseCommand))
	root.AddCommand(a.versionCommand(), a.keepCommand())
	root.AddCommand(a.openAPICommand(), a.schemaCommand())
	a.completeIDs(root)
	return root
}

// group returns the parent of some commands, and gives root each of them under
// its verb's name too, such as token.create.
func group(root *cobra.Command, name, short string, commands ...func() *cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: name + " COMMAND", Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return usage("%s needs one of: %s", name, strings.Join(names, ", "))
		},
	}
	for _, build := range commands {
		dotted := build()
		dotted.Use, dotted.Hidden = name+"."+dotted.Use, true
		root.AddCommand(dotted)
		sub := build()
		parent.AddCommand(sub)
		parent.Example = strings.TrimPrefix(parent.Example+"\n"+sub.Example, "\n")
	}
	return parent
}

// readEnvironment fills in what no flag gave. A folder named by a flag outranks
// AMENDS_URL, or a command meant for it would reach another ledger.
func (a *app) readEnvironment() error {
	settings := map[string]*string{"token": &a.token, "ca": &a.ca, "data": &a.data, "tenant": &a.tenant, "url": &a.url, "config": &a.config}
	for name, value := range settings {
		switch {
		case a.given(name) && *value == "":
			return fmt.Errorf("--%s is empty", name)
		case a.given(name), name == "config", name == "url" && a.given("data"):
		default:
			*value = strings.TrimSpace(os.Getenv("AMENDS_" + strings.ToUpper(name)))
		}
	}
	return nil
}

func (a *app) given(flag string) bool { return a.root.PersistentFlags().Changed(flag) }

// out prints results, and note prints what is said beside them.
func (a *app) out() render.Printer  { return render.Printer{To: a.stdout, Flags: a.findingFlags()} }
func (a *app) note() render.Printer { return render.Printer{To: a.stderr, Flags: a.findingFlags()} }

// findingFlags repeats the flags by which this command found its ledger, but never the token.
func (a *app) findingFlags() (flags string) {
	for _, name := range []string{"url", "ca", "data", "tenant"} {
		if a.given(name) {
			flags += " --" + name + " " + render.Word(a.root.PersistentFlags().Lookup(name).Value.String())
		}
	}
	return flags
}
