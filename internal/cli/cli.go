// Package cli holds the operator's commands, which reach a gateway through the public client.
package cli

import (
	"github.com/twoway/twoway/client"
)

// Commands are the operator's commands, for embedding in a kong grammar.
type Commands struct {
	Call      callCommand      `cmd:"" help:"Send a command to a device, and print its reply."`
	Batch     batchCommand     `cmd:"" help:"Send many commands: from a file, or one to all devices with a label."`
	Jobs      jobsCommand      `cmd:"" help:"Roll a command out to many devices in stages, and follow it."`
	Schedules schedulesCommand `cmd:"" help:"Start jobs at the times of a cron expression."`
	Devices   devicesCommand   `cmd:"" help:"List, diagnose, import and change devices."`
	Calls     callsCommand     `cmd:"" help:"Look calls up, or cancel them."`
	Watch     watchCommand     `cmd:"" help:"Follow calls, jobs and presence as they happen, or one device with its packets."`
	Status    statusCommand    `cmd:"" help:"Show the work in flight, and whether the gateway is ready."`
	Keys      keysCommand      `cmd:"" help:"List, create, change, rotate and delete API keys."`
	Webhooks  webhooksCommand  `cmd:"" help:"Manage the endpoints that receive events."`
	Handlers  handlersCommand  `cmd:"" help:"Manage the endpoints that receive calls from devices."`
	Limits    limitsCommand    `cmd:"" help:"Show or change the limits on work in flight."`
}

// Flags are common to all commands. kong passes them to a subcommand's Run through ProvideSession.
type Flags struct {
	Connection `embed:""`
	JSON       bool `help:"Print JSON, for scripts."`
}

// A Session is a gateway client with an output format.
type Session struct {
	*client.Client
	deps   *Dependencies
	isJSON bool
}

// ProvideSession is called by kong.
func (f *Flags) ProvideSession(deps *Dependencies) (*Session, error) {
	gateway, err := f.NewClient(deps)
	return &Session{Client: gateway, deps: deps, isJSON: f.JSON}, err
}
