package cli

import (
	"context"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/twoway/twoway/client"
)

type statusCommand struct {
	Flags `embed:""`
}

func (*statusCommand) Help() string { return "It exits with 1 if calls cannot work, and says why." }

func (*statusCommand) Run(ctx context.Context, s *Session) error {
	status, err := s.Status(ctx)
	if err != nil {
		return err
	}
	err = printValue(s, status, func(t *table) {
		addNodeRow := func(name string, n *client.Status) {
			t.addRow(name, strconv.Itoa(n.DevicesOnline), strconv.Itoa(n.InFlight), strconv.Itoa(n.Waiting),
				strconv.Itoa(n.Pending), humanize.IBytes(uint64(n.Bytes)), formatOptionalCount(n.Queued))
		}
		t.addRow("NODE", "DEVICES ONLINE", "IN FLIGHT", "WAITING", "PENDING", "BYTES HELD", "QUEUED")
		for _, node := range status.Nodes {
			addNodeRow(node.Node, &node)
		}
		if status.Nodes == nil {
			addNodeRow(status.Node, status)
		} else {
			addNodeRow("(all)", status)
		}
	})
	if err != nil {
		return err
	}
	return s.Ready(ctx)
}
