package profile

import (
	"errors"
	"strings"
	"testing"

	"github.com/twoway/twoway/rpc"
)

type matchCase struct {
	method, params     string
	accepted, rejected []string // payloads, each with an optional "TOPIC " prefix
}

func assertMatchCases(t *testing.T, p *Profile, topicPrefix, defaultTopic string, cases []matchCase) {
	t.Helper()
	for _, c := range cases {
		expected := p.ExpectReply(&rpc.Request{Method: c.method, Params: []byte(c.params)})
		for isAccepted, messages := range map[bool][]string{true: c.accepted, false: c.rejected} {
			for _, text := range messages {
				topic, payload := defaultTopic, text
				if text[0] != '{' {
					topic, payload, _ = strings.Cut(text, " ")
				}
				message := &rpc.RawMessage{Topic: topicPrefix + topic, Payload: []byte(payload)}
				if expected.Accepts(message) != isAccepted {
					t.Errorf("%s %s: Accepts(%q) = %v", c.method, c.params, text, !isAccepted)
				}
			}
		}
	}
}

func TestTasmotaRulesAcceptOnlyTheCommandsReply(t *testing.T) {
	const (
		on, off    = `{"POWER":"ON"}`, `{"POWER":"OFF"}`
		light      = `{"POWER":"ON","Dimmer":50,"Color":"800000","HSBColor":"0,100,50","CT":153,"Channel":[50,0,0]}`
		button     = `{"Button1":{"Action":"SINGLE"}}`
		state      = `{"Time":"2027-01-01T00:00:00","Uptime":"0T00:01:00","POWER":"ON"}`
		status     = `STATUS {"Status":{"Power":"1"}}`
		parameters = `STATUS1 {"StatusPRM":{"Sleep":50}}`
	)
	type list = []string
	assertMatchCases(t, BuiltIn().Get("tasmota"), "stat/a/b/", "RESULT", []matchCase{
		{"Power", `"ON"`, list{on, `{"POWER1": "ON"}` + "\x00", `{"POWER":"AN"}`},
			list{off, light, state, button, status, parameters,
				`{"POWER2":"ON"}`, `{"POWER":"Blink OFF"}`, "RESULT ON"}},
		{"power1", `0`, list{off, `{"POWER1":"OFF"}`}, list{on, `{"POWER10":"OFF"}`}},
		{"Power2", `"toggle"`, list{`{"POWER2":"ON"}`, `{"Command":"Error","Input":"POWER2 toggle"}`},
			list{on, `{"POWER1":"OFF"}`, `{"Command":"Unknown","Input":"FOO"}`}},
		{"Power0", `true`, list{on, `{"POWER3":"ON"}`}, list{off}},
		{"Power", `null`, list{on, off}, list{light}},
		{"Dimmer", `50`, list{light, `{"POWER1":"ON","Dimmer1":50,"Dimmer2":0}`}, list{on, `{"Dimmer":5}`}},
		{"Dimmer", `"+"`, list{light}, list{on}},
		{"Dimmer0", `50`, list{light, `{"Dimmer1":50}`}, list{on}},
		{"Color2", `"#FF0000"`, list{light}, list{on, button}},
		{"CT", `153`, list{light}, list{on}},
		{"Status", `0`, list{status}, list{parameters, on}},
		{"Status", `null`, list{status}, list{parameters}},
		{"Status", `1`, list{parameters}, list{status, `STATUS11 {"StatusSTS":{}}`}},
		{"Status", `99`, list{`{"Command":"Error","Input":"STATUS 99"}`}, list{status}},
		{"Status0", `null`, list{`STATUS0 {"Status":{},"StatusPRM":{}}`}, list{status}},
		{"State", `null`, list{state}, list{on}},
		{"Backlog", `"Power1 ON; Dimmer 50"`, list{on}, list{off, light}},
		{"Backlog0", `"Foo;Power"`, list{`{"Command":"Unknown","Input":"FOO"}`}, list{on}},
		{"Backlog", `null`, list{`{"Backlog":"Empty"}`}, list{on}},
		{"Json", `{"Power":"OFF"}`, list{off}, list{button}},
		{"SetOption19", `0`, list{`{"SetOption19":"OFF"}`}, list{`{"SetOption1":"OFF"}`}},
		{"SetOption10", `0`, list{`{"SetOption10":"OFF"}`}, list{`{"SetOption1":"OFF"}`}},
		{"FriendlyName", `"a"`, list{`{"FriendlyName1":"a"}`}, list{on}},
		{"PowerOnState", `1`, list{`{"PowerOnState":1}`}, list{on}},
		{"Sleep", `null`, list{`{"Sleep":{"50":{"Active":"50"}}}`}, list{parameters}},
		{"I2CScan", `null`, list{`{"I2CScan":"No devices found"}`}, list{on}},
		{"Template", `null`, list{`{"NAME":"Generic","GPIO":[1]}`}, list{on}},
		{"ShutterOpen2", `null`, list{`{"Shutter2":{"Direction":1}}`}, list{`{"Shutter1":{"Direction":1}}`, on}},
		{"my(script", `null`, list{`{"ok":true}`, `{"Command":"Unknown"}`, "RESULT [1]"}, list{on, button}},
	})
}

func TestZigbeeRulesAcceptOnlyAStateThatReflectsTheCommand(t *testing.T) {
	const on, off = `{"state":"ON","brightness":254,"color_temp":454}`, `{"state":"OFF","brightness":10}`
	const action, signal = `{"state":"ON","action":"single"}`, `{"linkquality":80}`
	type list = []string
	assertMatchCases(t, BuiltIn().Get("zigbee2mqtt-device"), "zigbee2mqtt/", "bulb", []matchCase{
		{"set", `{"state": "on", "transition": 1}`, list{on, `{"state":"ON","action":""}`}, list{off, action, signal}},
		{"set", `{"state": "TOGGLE"}`, list{on, off}, list{action, signal}},
		{"set", `{"brightness":10.0}`, list{off}, list{on}},
		{"set", `{"brightness":"10"}`, list{off}, list{on}},
		{"set", `{"state":"ON","brightness":255,"color_temp":"warmest"}`, list{on}, list{off}},
		{"set", `{"color":{"hex":"#ff0000"}}`, list{`{"color":{"x":0.7,"y":0.3}}`}, list{signal}},
		{"set", `{"brightness_step":10}`, list{on}, list{action}},
		{"get", `{"state":""}`, list{on, off}, list{action, signal}},
	})
}

func TestReplyTopicWithAnotherMethodIsRejectedByDefault(t *testing.T) {
	spec := parseSpec(t, `{request: {topic: "a/{device}/in/{method}", text: "{params}"},
		reply: {topic: ["a/{device}/out/re-{method}"]}}`)
	p, err := Compile("custom", spec)
	if err != nil {
		t.Fatal(err)
	}
	assertMatchCases(t, p, "a/hall/door/out/", "", []matchCase{
		{"open", "1", []string{"re-open 1"}, []string{"re-close 1"}},
	})
}

func TestInvalidMatchRuleNamesItsField(t *testing.T) {
	for _, rule := range []string{
		`{command: "("}`, `{member: "a)(b"}`, `{command: "(a)", as: $2}`, `{value: a}`, `{uncheckedParams: a}`,
	} {
		_, err := Compile("custom", parseSpec(t,
			`{request: {topic: "a/{device}/in", text: "{params}"},
			reply: {topic: ["a/{device}/out"], match: [`+rule+`]}}`))
		if fieldErr, ok := errors.AsType[*FieldError](err); !ok || fieldErr.Field != "reply.match" {
			t.Errorf("%s gave %v, expected an error in reply.match", rule, err)
		}
	}
}

func FuzzMatchRulesHandleAnyInput(f *testing.F) {
	f.Add(`(\w+) (.*)`, `$2+`, "Power", `"ON"`, `{"POWER":"ON"}`)
	f.Add(``, `a`, "set", `{"state":"ON"}`, "\x00")
	set := BuiltIn()
	f.Fuzz(func(t *testing.T, command, member, method, params, payload string) {
		spec := parseSpec(t, `{request: {topic: "a/{device}/in", text: "{params}"}, reply: {topic: ["a/{device}/out"]}}`)
		spec.Reply.Match = []MatchRule{{Command: command, Member: member, ReflectsParams: true}}
		profiles := []*Profile{set.Get("tasmota"), set.Get("zigbee2mqtt-device")}
		if custom, err := Compile("custom", spec); err == nil {
			profiles = append(profiles, custom)
		}
		for _, p := range profiles {
			expected := p.ExpectReply(&rpc.Request{Method: method, Params: []byte(params)})
			topic := strings.ReplaceAll(p.ReplyFilters("d")[0], "+", "x")
			plain := expected.Accepts(&rpc.RawMessage{Topic: topic, Payload: []byte(payload)})
			padded := expected.Accepts(&rpc.RawMessage{Topic: topic, Payload: []byte(payload + "\x00")})
			if padded != plain {
				t.Errorf("%s: a trailing NUL changes the result for %q", p.Name, payload)
			}
		}
	})
}
