package cli

import (
	"context"
	"fmt"

	"github.com/twoway/twoway/client"
)

type devicesCommand struct {
	List    listDevicesCommand   `cmd:"" default:"withargs" help:"List devices."`
	Show    showDeviceCommand    `cmd:"" help:"Show a device, and why it can or cannot be reached."`
	History deviceHistoryCommand `cmd:"" help:"Show a device's connections, failed logins and calls, newest first."`
	Add     addDeviceCommand     `cmd:"" help:"Register a device, and print its token."`
	Set     setDeviceCommand     `cmd:"" help:"Change a device. An empty value clears a field."`
	Import  importDevicesCommand `cmd:"" help:"Create or update devices from CSV or JSON: all, or none."`
	Export  exportDevicesCommand `cmd:"" help:"Print devices as CSV that imports back."`
	Token   tokenCommand         `cmd:"" help:"Give a device a new token, and print it. The old one stops working, at once or after --grace."`
	Delete  deleteDeviceCommand  `cmd:"" help:"Delete a device, and fail its persistent commands."`
	Flags   `embed:""`
}

func (*devicesCommand) Help() string {
	return `Examples:

    gateway devices add pump-1 --name "North pump" --label site:berlin
    gateway devices import devices.csv --tokens tokens.csv
    gateway devices list --problem not_subscribed
    gateway devices show pump-1
    gateway devices history pump-1 --since 24h`
}

type filterFlags struct {
	Label   []string `sep:"none" placeholder:"NAME:VALUE" help:"Only those with this label; if repeated, all of them."`
	Online  *bool    `negatable:"offline" help:"Only those that are online, or only those that are not."`
	Problem *string  `enum:"never_connected,disconnected,not_subscribed,unavailable" placeholder:"PROBLEM" help:"Only those that are never_connected, disconnected, not_subscribed or unavailable."`
	Search  string   `short:"q" placeholder:"TEXT" help:"Only those with this in their id or name."`
}

func (f *filterFlags) buildFilter() (client.DeviceFilter, error) {
	labels, err := parseLabels(f.Label)
	return client.DeviceFilter{Labels: labels, Online: f.Online, Problem: valueOrZero(f.Problem), Search: f.Search}, err
}

type listDevicesCommand struct {
	filterFlags `embed:""`
	Limit       uint `placeholder:"N" help:"At most this many."`
}

func (l *listDevicesCommand) Run(ctx context.Context, s *Session) error {
	filter, err := l.buildFilter()
	if err != nil {
		return err
	}
	filter.PageSize = selectPageSize(l.Limit)
	devices, err := collectItems(s.Devices(ctx, filter), l.Limit)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Device{"devices": devices}, func(t *table) {
		t.addRow("ID", "STATE", "PROBLEM", "PROFILE", "NAME", "LABELS")
		for _, d := range devices {
			t.addRow(d.ID, formatDeviceState(d), d.Problem, d.Profile, d.Name, formatLabels(d.Labels))
		}
	})
}

func formatDeviceState(d *client.Device) string {
	if d.Disabled && !d.Online {
		return "disabled"
	}
	return formatOnline(d.Online)
}

type exportDevicesCommand struct {
	filterFlags `embed:""`
}

func (e *exportDevicesCommand) Run(ctx context.Context, s *Session) error {
	if s.isJSON {
		return newUsageErrorf("an export is CSV; for JSON, use gateway devices list --json")
	}
	filter, err := e.buildFilter()
	if err != nil {
		return err
	}
	file, err := s.ExportDevices(ctx, filter)
	if err != nil {
		return err
	}
	return printData(file)
}

type showDeviceCommand struct {
	ID string `arg:""`
}

func (c *showDeviceCommand) Run(ctx context.Context, s *Session) error {
	device, err := s.Device(ctx, c.ID)
	if err != nil {
		return err
	}
	return s.printDevice(device)
}

func (s *Session) printDevice(d *client.Diagnosis) error {
	return printValue(s, d, func(t *table) {
		t.addField("id", d.ID)
		t.addField("name", d.Name)
		t.addField("state", formatDeviceState(&d.Device))
		t.addField("problem", d.Problem)
		t.addField("detail", d.Detail)
		t.addField("presence", d.Presence)
		t.addField("profile", d.Profile)
		t.addField("topic", d.Topic)
		t.addField("labels", formatLabels(d.Labels))
		t.addField("max in flight", formatNonZero(d.MaxInFlight))
		t.addField("gateway", formatNonZero(d.Gateway))
		t.addField("via", d.Via)
		t.addField("uuid", d.UUID)
		t.addField("username", d.Username)
		t.addField("client id", d.ClientID)
		t.addField("SAS keys", formatNonZero(d.SASKeyCount))
		t.addField("connected since", formatTime(d.ConnectedSince))
		t.addField("address", d.Address)
		t.addField("protocol", d.Protocol)
		t.addField("last seen", formatTime(d.LastSeenAt))
		t.addField("last packet", formatTime(d.LastPacketAt))
		t.addField("last disconnect", joinNonEmpty(formatTime(d.LastDisconnect.At), d.LastDisconnect.Reason))
		t.addField("last failed login", joinNonEmpty(formatTime(d.LastFailedLogin.At), d.LastFailedLogin.Reason))
		t.addField("calls", fmt.Sprintf("%d in flight, %d waiting", d.InFlight, d.Waiting))
		t.addField("queued", formatOptionalCount(d.Queued))
		for _, subscription := range d.Subscriptions {
			t.addField("subscribed to", fmt.Sprintf("%s (QoS %d)", subscription.Filter, subscription.QoS))
		}
		addNotes := func(name string, notes []client.Note) {
			for _, note := range notes {
				text := fmt.Sprintf("%s: %s (%d×, last at %s)", note.Topic, note.Reason, note.Count, formatTime(note.At))
				t.addField(name, text)
			}
		}
		addNotes("refused subscription", d.RefusedSubscriptions)
		addNotes("refused publish", d.RefusedPublishes)
		addNotes("unmatched reply", d.UnmatchedReplies)
		addNotes("unsupported", d.Unsupported)
	})
}
