package cli

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// A timestamp is a flag value that is an RFC 3339 time, or an offset from now such as +10m or -7d.
type timestamp struct {
	value      time.Time
	isRelative bool
}

func (d *Dependencies) decodeTimestamp(ctx *kong.DecodeContext, target reflect.Value) error {
	// PopValue would take a negative offset for a flag.
	token := ctx.Scan.Pop()
	value, err := d.parseTimestamp(token.String())
	if token.IsEOL() || err != nil {
		return errors.New("must be an RFC 3339 time such as 2027-03-01T06:00:00Z, or an offset such as +10m or -7d")
	}
	target.Set(reflect.ValueOf(value))
	return nil
}

func (d *Dependencies) parseTimestamp(text string) (timestamp, error) {
	if !strings.HasPrefix(text, "+") && !strings.HasPrefix(text, "-") {
		value, err := time.Parse(time.RFC3339, text)
		return timestamp{value: value}, err
	}
	offset, err := d.ParseDuration(text[1:])
	if text[0] == '-' {
		offset = -offset
	}
	return timestamp{value: time.Now().Add(offset), isRelative: true}, err
}

// checkRepeatable rejects a --not-before that would make a different request each time that it is sent with key.
func (t timestamp) checkRepeatable(key idempotencyKey) error {
	if key != "" && t.isRelative {
		return newUsageErrorf("with --idempotency-key, --not-before must be an RFC 3339 time, so that a repeat matches")
	}
	return nil
}

// A pastTime is a flag value that is a timestamp, or a duration before now such as 24h.
type pastTime struct{ value time.Time }

func (d *Dependencies) decodePastTime(ctx *kong.DecodeContext, target reflect.Value) error {
	token := ctx.Scan.Pop() // PopValue would take a negative offset for a flag
	parsed, err := d.parseTimestamp(token.String())
	if err != nil {
		parsed, err = d.parseTimestamp("-" + token.String())
	}
	if token.IsEOL() || err != nil {
		return errors.New("must be a duration such as 24h or 7d, or an RFC 3339 time such as 2027-03-01T06:00:00Z")
	}
	target.Set(reflect.ValueOf(pastTime{parsed.value}))
	return nil
}
