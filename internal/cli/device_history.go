package cli

import (
	"cmp"
	"context"

	"github.com/twoway/twoway/client"
)

type deviceHistoryCommand struct {
	ID    string   `arg:""`
	Since pastTime `placeholder:"WHEN" help:"Only entries from then on: a duration before now such as 24h, or an RFC 3339 time."`
	Until pastTime `placeholder:"WHEN" help:"Only earlier entries."`
	Limit uint     `default:"1000" help:"At most this many; 0 is all."`
}

func (c *deviceHistoryCommand) Run(ctx context.Context, s *Session) error {
	history, isTruncated, err := c.fetchHistory(ctx, s)
	if err != nil {
		return err
	}
	err = printValue(s, history, func(t *table) {
		t.addRow("TIME", "TYPE", "DETAILS")
		for _, entry := range history.Entries {
			t.addRow(formatTime(entry.At), string(entry.Type), describeHistoryEntry(entry))
		}
	})
	if omitted := history.Omitted; omitted != (client.OmittedCounts{}) && !s.isJSON {
		printStderr("Omitted by the history's rate limits: %d calls, %d connects and disconnects, %d failed logins.",
			omitted.Calls, omitted.Connections, omitted.FailedLogins)
	}
	if isTruncated {
		printStderr("Only the newest %d entries are shown; --limit 0 shows all.", c.Limit)
	}
	return err
}

// fetchHistory merges the pages, up to c.Limit entries.
func (c *deviceHistoryCommand) fetchHistory(
	ctx context.Context, s *Session,
) (_ *client.HistoryPage, isTruncated bool, _ error) {
	merged := &client.HistoryPage{Entries: []*client.HistoryEntry{}}
	filter := client.HistoryFilter{Since: c.Since.value, Until: c.Until.value, PageSize: selectPageSize(c.Limit)}
	for page, err := range s.DeviceHistory(ctx, c.ID, filter) {
		if err != nil {
			return nil, false, err
		}
		count := uint(len(page.Entries))
		if c.Limit > 0 {
			count = min(count, c.Limit-uint(len(merged.Entries)))
		}
		isTruncated = count < uint(len(page.Entries))
		if count > 0 || !isTruncated {
			merged.Entries = append(merged.Entries, page.Entries[:count]...)
			merged.Omitted.Calls += page.Omitted.Calls
			merged.Omitted.Connections += page.Omitted.Connections
			merged.Omitted.FailedLogins += page.Omitted.FailedLogins
		}
		if isTruncated {
			break
		}
	}
	return merged, isTruncated, nil
}

func describeHistoryEntry(e *client.HistoryEntry) string {
	if e.Type != client.HistoryCall {
		return joinNonEmpty(e.Reason,
			addPrefix("from ", e.Address), addPrefix("via ", e.Via), addPrefix("using ", e.Protocol))
	}
	result := string(e.State)
	if e.Code != "" {
		result = string(e.Code) + " (" + string(e.Delivery) + ")"
	}
	if e.Late {
		result += " (late)"
	}
	method := formatMethod(&client.Record{Method: e.Method, Direction: e.Direction})
	return joinNonEmpty(method+":", result, addPrefix("by ", cmp.Or(e.Subject, e.Key)), "["+e.TransactionID+"]")
}
