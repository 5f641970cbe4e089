package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twoway/twoway/client"
)

type webhooksCommand struct {
	List   listWebhooksCommand  `cmd:"" default:"withargs" help:"List the webhooks, with their backlogs."`
	Show   showWebhookCommand   `cmd:"" help:"Show a webhook."`
	Add    addWebhookCommand    `cmd:"" aliases:"create" help:"Create a webhook, and print its signing secret."`
	Set    setWebhookCommand    `cmd:"" help:"Change a webhook."`
	Test   testWebhookCommand   `cmd:"" help:"Post one test event to a webhook."`
	Rotate rotateWebhookCommand `cmd:"" help:"Give a webhook a new signing secret, and print it."`
	Remove removeWebhookCommand `cmd:"" aliases:"delete" help:"Delete a webhook, and discard its backlog."`
	Flags  `embed:""`
}

func (*webhooksCommand) Help() string {
	return `Examples:

    gateway webhooks add billing https://billing.example.com/twoway --devices 'valve-*' > billing.secret
    gateway webhooks set billing --events call,presence
    gateway webhooks test billing`
}

type listWebhooksCommand struct{}

func (listWebhooksCommand) Run(ctx context.Context, s *Session) error {
	webhooks, err := collectItems(s.Webhooks(ctx), 0)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Webhook{"webhooks": webhooks}, func(t *table) {
		t.addRow("NAME", "URL", "EVENTS", "DEVICES", "BACKLOG", "ERROR")
		for _, w := range webhooks {
			t.addRow(w.Name, w.URL, strings.Join(w.Events, ","), formatScope(w.Devices), fmt.Sprint(w.Backlog),
				cmp.Or(w.SecretError, w.LastError))
		}
	})
}

type showWebhookCommand struct {
	Name string `arg:""`
}

func (c *showWebhookCommand) Run(ctx context.Context, s *Session) error {
	webhook, err := s.Webhook(ctx, c.Name)
	if err != nil {
		return err
	}
	return s.printWebhook(webhook)
}

func (s *Session) printWebhook(w *client.Webhook) error {
	return printValue(s, w, func(t *table) {
		t.addEndpointFields(w.Endpoint)
		t.addField("events", strings.Join(w.Events, ","))
		t.addField("devices", formatScope(w.Devices))
		t.addField("backlog", fmt.Sprint(w.Backlog))
		t.addField("last error", joinNonEmpty(formatTime(w.LastErrorAt), w.LastError))
	})
}

type webhookFlags struct {
	Events  []string `sep:"none" placeholder:"TYPES" help:"Any of call, job and presence, with commas between. A new webhook has only call."`
	Devices []string `sep:"none" placeholder:"PATTERNS" help:"The devices whose events it gets, with commas between and * for any text. A new webhook has all."`
}

func (f *webhookFlags) buildChange(url string) client.WebhookChange {
	return client.WebhookChange{URL: url, Events: parseScope(f.Events), Devices: parseScope(f.Devices)}
}

type addWebhookCommand struct {
	newEndpointArguments
	webhookFlags
}

func (c *addWebhookCommand) Run(ctx context.Context, s *Session) error {
	webhook, err := s.CreateWebhook(withoutInterrupt(ctx), c.Name, c.buildChange(c.URL))
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printEndpointSecret(webhook.Endpoint)
}

type setWebhookCommand struct {
	endpointChangeArguments
	webhookFlags
}

func (c *setWebhookCommand) Run(ctx context.Context, s *Session) error {
	change := c.buildChange(c.URL)
	if change.URL == "" && change.Events == nil && change.Devices == nil {
		return errNoChange
	}
	webhook, err := s.UpdateWebhook(ctx, c.Name, change)
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printWebhook(webhook)
}

type testWebhookCommand struct {
	Name string `arg:""`
}

func (c *testWebhookCommand) Run(ctx context.Context, s *Session) error {
	return s.printTestResult(s.TestWebhook(ctx, c.Name))
}

type rotateWebhookCommand struct{ endpointRotationArguments }

func (c *rotateWebhookCommand) Run(ctx context.Context, s *Session) error {
	webhook, err := s.RotateWebhook(withoutInterrupt(ctx), c.Name, time.Duration(c.Grace))
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printEndpointSecret(webhook.Endpoint)
}

type removeWebhookCommand struct {
	Name string `arg:""`
}

func (c *removeWebhookCommand) Run(ctx context.Context, s *Session) error {
	return s.printDeleted(c.Name, s.DeleteWebhook(ctx, c.Name))
}
