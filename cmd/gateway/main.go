// Command gateway lets anyone call an MQTT device like an HTTP endpoint.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/google/uuid"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/cli"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/devicecsv"
	"github.com/twoway/twoway/simdevice"
)

type commands struct {
	Demo  demoCommand  `cmd:"" help:"Try it: a gateway and simulated devices, with no key and nothing kept."`
	Serve serveCommand `cmd:"" help:"Run the gateway."`

	cli.Commands `embed:""`

	Check      checkCommand          `cmd:"" help:"Check the settings that serve would use, and print them with secrets masked."`
	Backup     backupCommand         `cmd:"" help:"Copy a single node's data, even while it serves."`
	Migrate    migrateCommand        `cmd:"" help:"Move a stopped gateway's data into PostgreSQL, for a cluster."`
	Sim        simCommand            `cmd:"" help:"Run simulated devices against a broker."`
	Completion cli.CompletionCommand `cmd:"" help:"Print the completion script for a shell: bash, zsh or fish."`
	Version    versionCommand        `cmd:"" help:"Print build information."`
}

func main() {
	uuid.EnableRandPool()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// The client sends the trace of its context.
	ctx = tracecontext.Parse(os.Getenv("TRACEPARENT"), os.Getenv("TRACESTATE")).AttachTo(ctx)
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&commands{},
		kong.Name("gateway"), kong.Description("Call an MQTT device like an HTTP endpoint."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		&cli.Dependencies{
			DefaultURL:           "http://" + config.DefaultHTTP,
			DefaultDataDirectory: config.DefaultData,
			ReadAdminKey:         config.ReadAdminKey,
			ParseDuration:        httpio.ParseWait,
			ReadDeviceIDs:        devicecsv.ReadIDs,
			FormatTokensCSV:      devicecsv.FormatTokens,
		},
		kong.Vars{
			"http": config.DefaultHTTP, "mqtt": config.DefaultMQTT, "data": config.DefaultData,
			"profiles": strings.Join(simdevice.Profiles(), ","),
		},
	)
	kongplete.Complete(parser,
		kongplete.WithPredictor("file", complete.PredictFiles("*")),
		kongplete.WithPredictor("directory", complete.PredictDirs("*")),
	)
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		err = cli.NewUsageError(err)
	} else {
		err = command.Run()
	}
	if err != nil {
		message, code := cli.FormatError(err)
		parser.Errorf("%s", message)
		os.Exit(code)
	}
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("gateway %s %s %s/%s\n", readVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// readVersion returns the module version, which includes the commit and its time if the build had VCS information.
func readVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "(unknown)"
}
