package cli

import (
	"reflect"
	"time"

	"github.com/alecthomas/kong"
)

// Dependencies are the defaults and formats that the commands share with the server. The main package injects them,
// so that this package imports no server code.
type Dependencies struct {
	DefaultURL           string
	DefaultDataDirectory string
	ReadAdminKey         func(dataDirectory string) (string, error)
	ParseDuration        func(text string) (time.Duration, error)
	ReadDeviceIDs        func(file []byte) ([]string, error)
	FormatTokensCSV      func(tokensByID map[string]string) []byte
}

// Apply implements kong.Option. It binds d for the commands, and registers the decoders of times and durations.
func (d *Dependencies) Apply(parser *kong.Kong) error {
	if err := kong.Bind(d).Apply(parser); err != nil {
		return err
	}
	timestampMapper := kong.TypeMapper(reflect.TypeFor[timestamp](), kong.MapperFunc(d.decodeTimestamp))
	if err := timestampMapper.Apply(parser); err != nil {
		return err
	}
	pastTimeMapper := kong.TypeMapper(reflect.TypeFor[pastTime](), kong.MapperFunc(d.decodePastTime))
	if err := pastTimeMapper.Apply(parser); err != nil {
		return err
	}
	return kong.TypeMapper(reflect.TypeFor[duration](), kong.MapperFunc(d.decodeDuration)).Apply(parser)
}

// A duration is a flag value in the API's syntax: 500ms, 30s, 7d, or a number of milliseconds.
type duration time.Duration

func (d *Dependencies) decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("value", &text); err != nil {
		return err
	}
	parsed, err := d.ParseDuration(text)
	target.SetInt(int64(parsed))
	return err
}
