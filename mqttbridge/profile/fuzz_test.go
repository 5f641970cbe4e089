package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
	"github.com/twoway/twoway/rpc"
)

// decodeJSON reads JSON with a parser that the profiles do not use.
func decodeJSON(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil || !json.Valid(text) {
		t.Fatalf("%q is not JSON: %v", text, err)
	}
	return value
}

// A fuzzedCall is what a device must be able to read back from its command.
type fuzzedCall struct {
	device, method string
	params         any
	text           string // the params as plain text
	payload        string // the params as a binary profile sends them
}

type object = map[string]any

func (c *fuzzedCall) paramsOrEmpty() any {
	if c.params == nil {
		return object{}
	}
	return c.params
}

// getExpected returns the topic, and the body as decoded JSON or as the fields of a text.
func (c *fuzzedCall) getExpected(profile string) (name string, body any) {
	switch profile {
	case "native":
		return "devices/" + c.device + "/rpc/request/7", object{"method": c.method, "params": c.params}
	case "raw":
		return "devices/" + c.device + "/raw/request/" + c.method + "/7", []string{c.payload}
	case "azure":
		return "$iothub/methods/POST/" + c.method + "/?$rid=7", c.params
	case "shelly":
		return c.device + "/rpc", object{"id": json.Number("7"), "src": "twoway/" + c.device, "method": c.method,
			"params": c.paramsOrEmpty()}
	case "zigbee2mqtt":
		members := object{"transaction": "7"}
		maps.Copy(members, c.paramsOrEmpty().(object))
		return c.device + "/bridge/request/" + c.method, members
	case "zigbee2mqtt-request":
		members := object{"transaction": "7"}
		maps.Copy(members, c.paramsOrEmpty().(object))
		return c.device + "/request/" + c.method, members
	case "zigbee2mqtt-device":
		return c.device + "/" + c.method, c.paramsOrEmpty()
	case "tasmota":
		return "cmnd/" + c.device + "/" + c.method, []string{c.text}
	case "quoted":
		return "q/" + c.device + "/do-" + c.method + "/7", object{"say": c.method + ": " + c.text, "to": c.device}
	case "named":
		return "n/" + c.device + "/in", object{"ref": "7", c.method: c.params}
	case "form":
		return "f/" + c.device + "/in", []string{"cmd=" + c.method, "arg=" + c.text}
	case "line":
		return "l/" + c.device + "/in", []string{c.method, c.text}
	}
	return "v1/gateway/rpc", object{"device": c.device,
		"data": object{"id": json.Number("7"), "method": c.method, "params": c.params}}
}

func parseAsDevice(t *testing.T, profile string, payload []byte) any {
	switch profile {
	case "tasmota", "raw":
		return []string{string(payload)}
	case "form":
		return strings.Split(string(payload), "&")
	case "line":
		first, _, _ := strings.Cut(string(payload), "\n")
		return strings.SplitN(first, " ", 2)
	}
	return decodeJSON(t, payload)
}

func FuzzEncodePreventsInjection(f *testing.F) {
	f.Add("lamp", "set", `{"on":true}`)
	f.Add(`a","src":"b\`, `x","id":1,"y":"`, `"\",\"to\":\"x"`)
	f.Add("{method}", "../#", `{"transaction":1}`)
	f.Add("d", "ref", `"x&cmd=reboot\n"`)
	f.Add("d", "get", "null")
	set := newTestSet(f)
	set.byName["thingsboard"] = ThingsBoardSubDevice
	f.Fuzz(func(t *testing.T, device, method, params string) {
		// The API rejects any other input.
		params = strings.Trim(params, " \t\r\n")
		if registry.CheckID(device) != nil || method == "" || !utf8.ValidString(method) || !IsJSON([]byte(params)) ||
			len(params) > 5000 {
			return
		}
		call := fuzzedCall{device: device, method: method, params: decodeJSON(t, []byte(params)), text: params}
		if text, ok := call.params.(string); ok || call.params == nil {
			call.text = text
		}
		if call.params != nil {
			call.payload = params
		}
		for name, p := range set.byName {
			m, err := p.Encode(device, &rpc.Request{Method: method, Params: []byte(params)}, "7", true)
			if err != nil {
				continue
			}
			expectedTopic, expectedBody := call.getExpected(name)
			if m.Topic != expectedTopic || topic.CheckName(m.Topic) != nil || !p.IsRequest(device, m.Topic) ||
				p.IsReply(device, m.Topic) {
				t.Errorf("%s: the topic is %q", name, m.Topic)
			}
			if !p.PerConnection && !p.OwnsTopic(device, m.Topic) {
				t.Errorf("%s: the topic %q is not the device's", name, m.Topic)
			}
			if actual := parseAsDevice(t, name, m.Payload); !reflect.DeepEqual(actual, expectedBody) {
				t.Errorf("%s: the device reads %#v, expected %#v", name, actual, expectedBody)
			}
			expectedID := map[transport.IDKind]any{transport.UUIDs: "7", transport.Numbers: json.Number("7")}[p.IDs()]
			if p.idPath != "" && decodeJSON(t, m.Payload).(object)[p.spec.Reply.ID] != expectedID {
				t.Errorf("%s: the id was replaced in %s", name, m.Payload)
			}
		}
	})
}

func FuzzSpecIsRejectedOrUsable(f *testing.F) {
	f.Add("a/{device}/in/{id}", `{"m":{method},"p":"{params}"}`, "a/{device}/out/{id}", "a/{device}/up", "", "", byte(0))
	f.Add("{device}/r/{method}", "{params}", "{device}/s/{method}", "", "{device}", "a.b", byte(6))
	f.Add("c/{device}/{method}", "{method} {params}", "s/{device}/S*", "t/{device}", "", "", byte(1))
	f.Add("in/{method}/?n={id}", "{params}", "out/{status}/?n={id}", "", "", "", byte(0))
	f.Add("c{device}/in", "1", "c{device}/out", "", "", "", byte(8))
	f.Fuzz(func(t *testing.T, request, body, reply, presence, owns, path string, flags byte) {
		var spec Spec
		spec.Request.Topic = request
		spec.Request.Body = body
		spec.Request.MethodLevels = flags&2 != 0
		spec.Reply.Topic = []string{reply}
		spec.Reply.ID = path
		spec.Reply.Result = path
		spec.Reply.CorrelationData = flags&8 != 0
		if flags&1 != 0 {
			spec.Request.Body, spec.Request.Text = "", body
		}
		if flags&4 != 0 {
			spec.Request.IDField = path
		}
		if presence != "" {
			spec.Presence.Topic, spec.Presence.Online, spec.Presence.Offline = presence, "up", "down"
		}
		if owns != "" {
			spec.Owns = []string{owns}
		}
		p, err := Compile("fuzzed", &spec)
		if err != nil {
			if _, ok := errors.AsType[*FieldError](err); !ok {
				t.Fatalf("the error names no field: %v", err)
			}
			return
		}
		for _, subscription := range p.Subscriptions("") {
			if err := topic.CheckFilter(subscription.Filter); err != nil {
				t.Errorf("the profile subscribes to %q: %v", subscription.Filter, err)
			}
		}
		m, err := p.Encode("d", &rpc.Request{Method: "m", Params: []byte(`{"a":1}`)}, "7", true)
		if err != nil {
			return
		}
		if topic.CheckName(m.Topic) != nil || p.OwnsTopic("d", m.Topic) == p.PerConnection || p.IsReply("d", m.Topic) ||
			(spec.Request.Text == "" && !IsJSON(m.Payload)) {
			t.Errorf("the profile sends %q on %q", m.Payload, m.Topic)
		}
		p.ParseReply(m.Payload)
	})
}

func FuzzPrefilterMissesNoPath(f *testing.F) {
	f.Add("error", `{"\u0065rror":1}`)
	f.Add("1.code", `[null,{"code":true}]`)
	f.Add("a*b.c", `{"a*b":{"c":true}}`)
	f.Add("é", `{"é":true}`)
	f.Fuzz(func(t *testing.T, text, document string) {
		if path, err := parsePath(text); err == nil && IsJSON([]byte(document)) && path.lookup([]byte(document)).Exists() &&
			!path.mayExistIn([]byte(document)) {
			t.Errorf("%s is in %s", text, document)
		}
	})
}

func FuzzIsJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-0.5e+3,true,null,"\ud800\n"],"a":{}}`, "", "01", "1\x00", "1e999", "\"\t\"",
		"\"\xff\"", "{} {}"} {
		f.Add(seed, uint16(0))
	}
	f.Add("1", uint16(10_000))
	f.Add("1", uint16(10_001))
	f.Fuzz(func(t *testing.T, text string, depth uint16) {
		body := []byte(strings.Repeat("[", int(depth)) + text + strings.Repeat("]", int(depth)))
		if expected := json.Valid(body) && utf8.Valid(body); IsJSON(body) != expected {
			t.Errorf("for %q in %d arrays, expected %v", text, depth, expected)
		}
	})
}
