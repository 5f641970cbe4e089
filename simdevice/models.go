package simdevice

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Model is the state and the methods of a device. It gets one command at a time.
type Model interface {
	// Call runs a method. params and result are JSON.
	Call(method string, params []byte) (result []byte, err error)
}

// The built-in models wrap these errors, so that a simulated firmware can handle the command itself.
var (
	errUnknownMethod = errors.New("unknown method")
	errInvalidParams = errors.New("params must look like")
)

func decodeParams[T any](params []byte, target *T, example string) error {
	if json.Unmarshal(params, target, json.RejectUnknownMembers(true)) != nil {
		return fmt.Errorf("%w %s", errInvalidParams, example)
	}
	return nil
}

func newUnknownMethodError(method, known string) error {
	return fmt.Errorf("%w %.80q; this device has %s, echo and sleep", errUnknownMethod, method, known)
}

type lamp struct {
	On         bool `json:"on"`
	Brightness int  `json:"brightness"`
}

// NewLamp returns a lamp with the methods get, set ({"on":true,"brightness":80}) and toggle.
func NewLamp() Model { return &lamp{Brightness: 100} }

func (l *lamp) Call(method string, params []byte) ([]byte, error) {
	switch method {
	case "get":
	case "toggle":
		l.On = !l.On
	case "set":
		requested := *l
		if err := decodeChange(params, &requested, `{"on":true,"brightness":80}`); err != nil {
			return nil, err
		}
		if requested.Brightness < 0 || requested.Brightness > 100 {
			return nil, errors.New("brightness must be from 0 to 100")
		}
		*l = requested
	default:
		return nil, newUnknownMethodError(method, "get, set, toggle")
	}
	return json.Marshal(l)
}

// applyPower executes a firmware's power argument. Any other argument is a query.
func (l *lamp) applyPower(argument string) {
	switch strings.ToUpper(argument) {
	case "ON", "1", "TRUE":
		l.On = true
	case "OFF", "0", "FALSE":
		l.On = false
	case "TOGGLE", "2":
		l.On = !l.On
	}
}

func formatPower(on bool) string {
	if on {
		return "ON"
	}
	return "OFF"
}

// decodeChange rejects null, which would reset every field.
func decodeChange[T any](params []byte, target *T, example string) error {
	if string(params) == "null" {
		params = nil
	}
	return decodeParams(params, target, example)
}

type thermostat struct {
	Temperature float64 `json:"temperature"`
	Target      float64 `json:"target"`
	Heating     bool    `json:"heating"`
	updatedAt   time.Time
}

// NewThermostat returns a thermostat with the methods get and set ({"target":21.5}). Its temperature approaches the
// target by one degree a minute.
func NewThermostat() Model { return &thermostat{Temperature: 19, Target: 19, updatedAt: time.Now()} }

func (t *thermostat) Call(method string, params []byte) ([]byte, error) {
	step := time.Since(t.updatedAt).Minutes()
	t.Temperature += max(-step, min(step, t.Target-t.Temperature))
	t.updatedAt = time.Now()
	switch method {
	case "get":
	case "set":
		var requested struct {
			Target float64 `json:"target"`
		}
		if err := decodeParams(params, &requested, `{"target":21.5}`); err != nil {
			return nil, err
		}
		if requested.Target < 5 || requested.Target > 35 {
			return nil, errors.New("target must be from 5 to 35")
		}
		t.Target = requested.Target
	default:
		return nil, newUnknownMethodError(method, "get, set")
	}
	return json.Marshal(thermostat{
		Temperature: math.Round(t.Temperature*10) / 10, Target: t.Target, Heating: t.Temperature < t.Target,
	})
}

type meter struct{ resetAt time.Time }

// NewMeter returns an energy meter on a steady load, with the methods get and reset.
func NewMeter() Model { return &meter{resetAt: time.Now()} }

func (m *meter) Call(method string, _ []byte) ([]byte, error) {
	const watts = 1200
	switch method {
	case "get":
	case "reset":
		m.resetAt = time.Now()
	default:
		return nil, newUnknownMethodError(method, "get, reset")
	}
	return fmt.Appendf(nil, `{"watts":%d,"wattHours":%.2f}`, watts, watts*time.Since(m.resetAt).Hours()), nil
}
