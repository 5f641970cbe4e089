package cli

import (
	"context"
	"time"

	"github.com/twoway/twoway/client"
)

type handlersCommand struct {
	List   listHandlersCommand  `cmd:"" default:"withargs" help:"List the handlers."`
	Show   showHandlerCommand   `cmd:"" help:"Show a handler."`
	Add    addHandlerCommand    `cmd:"" aliases:"create" help:"Create a handler, and print its signing secret."`
	Set    setHandlerCommand    `cmd:"" help:"Change a handler."`
	Test   testHandlerCommand   `cmd:"" help:"Post one call to a handler, marked as a test."`
	Rotate rotateHandlerCommand `cmd:"" help:"Give a handler a new signing secret, and print it."`
	Remove removeHandlerCommand `cmd:"" aliases:"delete" help:"Delete a handler."`
	Flags  `embed:""`
}

func (*handlersCommand) Help() string {
	return `Examples:

    gateway handlers add pins https://lockers.example.com/pins --methods 'check*' > pins.secret
    gateway handlers test pins checkPin '{"pin":"1234"}' --device locker-1`
}

type listHandlersCommand struct{}

func (listHandlersCommand) Run(ctx context.Context, s *Session) error {
	handlers, err := collectItems(s.Handlers(ctx), 0)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Handler{"handlers": handlers}, func(t *table) {
		t.addRow("NAME", "URL", "METHODS", "TIMEOUT", "ERROR")
		for _, h := range handlers {
			t.addRow(h.Name, h.URL, formatScope(h.Methods), h.Timeout.String(), h.SecretError)
		}
	})
}

type showHandlerCommand struct {
	Name string `arg:""`
}

func (c *showHandlerCommand) Run(ctx context.Context, s *Session) error {
	handler, err := s.Handler(ctx, c.Name)
	if err != nil {
		return err
	}
	return s.printHandler(handler)
}

func (s *Session) printHandler(h *client.Handler) error {
	return printValue(s, h, func(t *table) {
		t.addEndpointFields(h.Endpoint)
		t.addField("methods", formatScope(h.Methods))
		t.addField("timeout", h.Timeout.String())
	})
}

type handlerFlags struct {
	Methods []string  `sep:"none" placeholder:"PATTERNS" help:"The methods that it serves, with commas between and * for any text. A new handler requires them."`
	Timeout *duration `placeholder:"TIME" help:"For its response. A new handler has 5s."`
}

func (f *handlerFlags) buildChange(url string) (client.HandlerChange, error) {
	change := client.HandlerChange{
		URL: url, Methods: parseScope(f.Methods), Timeout: client.Duration(valueOrZero(f.Timeout)),
	}
	if f.Timeout != nil && change.Timeout == 0 {
		return change, newUsageErrorf("--timeout must be more than 0")
	}
	return change, nil
}

type addHandlerCommand struct {
	newEndpointArguments
	handlerFlags
}

func (c *addHandlerCommand) Run(ctx context.Context, s *Session) error {
	change, err := c.buildChange(c.URL)
	if err != nil {
		return err
	}
	handler, err := s.CreateHandler(withoutInterrupt(ctx), c.Name, change)
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printEndpointSecret(handler.Endpoint)
}

type setHandlerCommand struct {
	endpointChangeArguments
	handlerFlags
}

func (c *setHandlerCommand) Run(ctx context.Context, s *Session) error {
	change, err := c.buildChange(c.URL)
	if err != nil {
		return err
	}
	if change.URL == "" && change.Methods == nil && change.Timeout == 0 {
		return errNoChange
	}
	handler, err := s.UpdateHandler(ctx, c.Name, change)
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printHandler(handler)
}

type testHandlerCommand struct {
	Name   string  `arg:""`
	Method string  `arg:"" optional:"" help:"The method in the request (twoway.test)."`
	Params *string `arg:"" optional:"" help:"JSON, @FILE, or - for standard input."`
	Device string  `placeholder:"ID" help:"The device in the request."`
}

func (c *testHandlerCommand) Run(ctx context.Context, s *Session) (err error) {
	call := client.TestCall{Device: c.Device, Method: c.Method}
	if c.Params != nil {
		call.Params, err = readParams(ctx, *c.Params)
		if err != nil {
			return err
		}
	}
	return s.printTestResult(s.TestHandler(ctx, c.Name, call))
}

type rotateHandlerCommand struct{ endpointRotationArguments }

func (c *rotateHandlerCommand) Run(ctx context.Context, s *Session) error {
	handler, err := s.RotateHandler(withoutInterrupt(ctx), c.Name, time.Duration(c.Grace))
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printEndpointSecret(handler.Endpoint)
}

type removeHandlerCommand struct {
	Name string `arg:""`
}

func (c *removeHandlerCommand) Run(ctx context.Context, s *Session) error {
	return s.printDeleted(c.Name, s.DeleteHandler(ctx, c.Name))
}
