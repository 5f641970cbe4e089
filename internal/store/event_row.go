package store

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/record"
)

const (
	// eventColumns are the columns that event_log and pending_events share.
	eventColumns     = "size, event_time, key_name, type, device, payload"
	eventColumnTypes = "bigint bigint text text text bytea"
	// eventOverheadBytes estimates what the database needs for a row, besides its text and payload.
	eventOverheadBytes = 64
)

// An eventRow is an encoded entry without its position.
type eventRow struct {
	size, time             int64
	key, eventType, device string
	payload                []byte
}

// listValues returns the values of eventColumns.
func (r *eventRow) listValues() []any {
	return []any{r.size, r.time, r.key, r.eventType, r.device, r.payload}
}

// newEventRow ignores entry.Call, which the caller has encoded as entry.Payload.
func newEventRow(entry *eventlog.Entry) eventRow {
	return eventRow{
		size: int64(eventOverheadBytes + len(entry.Key) + len(entry.Device) + len(entry.Payload)),
		time: toUnixMicro(entry.Time), key: entry.Key, eventType: string(entry.Type), device: entry.Device,
		payload: entry.Payload,
	}
}

func scanEvent(rows *sql.Rows) (_ *eventlog.Entry, err error) {
	var entry eventlog.Entry
	var size, eventTime int64
	err = rows.Scan(&entry.Position, &size, &eventTime, &entry.Key, &entry.Type, &entry.Device, &entry.Payload)
	entry.Time = fromUnixMicro(eventTime)
	if err == nil && entry.Type == eventlog.TypeCall {
		entry.Call, err = decodeLoggedCall(entry.Payload)
		entry.Payload = nil
	}
	return &entry, err
}

// An entry holds a copy of its call's row, by column name, so it outlives the row and follows the schema. Text is
// encoded as bytes, because the columns' encoder and decoder do not use the same one of the two for each.
var (
	callColumnNames      = strings.Split(strings.Join(strings.Fields(callColumns), ""), ",")
	loggedCallEncoder, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	loggedCallDecoder, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
)

// encodeLoggedCall takes the result of encodeCallColumns.
func encodeLoggedCall(values []any) ([]byte, error) {
	columns := make(map[string]any, len(values))
	for i, name := range callColumnNames {
		columns[name] = values[i]
	}
	return loggedCallEncoder.Marshal(columns)
}

// decodeLoggedCall uses the zero value for a column that was added after payload was written.
func decodeLoggedCall(payload []byte) (*record.Record, error) {
	var columns map[string]cbor.RawMessage
	if err := loggedCallDecoder.Unmarshal(payload, &columns); err != nil {
		return nil, err
	}
	return decodeCall(func(targets ...any) error {
		for i, name := range callColumnNames {
			if columns[name] == nil {
				continue
			}
			if err := loggedCallDecoder.Unmarshal(columns[name], targets[i]); err != nil {
				return fmt.Errorf("column %s of a logged call: %w", name, err)
			}
		}
		return nil
	})
}
