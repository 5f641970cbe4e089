package profile

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// customSpecs put placeholders where the built-in profiles have none.
var customSpecs = map[string]string{
	"quoted": `{request: {topic: "q/{device}/do-{method}/{id}", body: '{"say":"{method}: {params}","to":{device}}'},
		reply: {topic: ["q/{device}/is/done/{id}"]}}`,
	"named": `{request: {topic: "n/{device}/in", body: '{"{method}":{params},"ref":{id}}'},
		reply: {topic: ["n/{device}/out"], id: ref}}`,
	"form": `{request: {topic: "f/{device}/in", text: "cmd={method}&arg={params}"}, reply: {topic: ["f/{device}/out"]}}`,
	"line": `{request: {topic: "l/{device}/in", text: "{method} {params}"}, reply: {topic: ["l/{device}/out"]}}`,
}

func parseSpec(t testing.TB, text string) *Spec {
	t.Helper()
	var spec Spec
	if err := yaml.UnmarshalWithOptions([]byte(text), &spec, yaml.Strict()); err != nil {
		t.Fatal(err)
	}
	return &spec
}

func newTestSet(t testing.TB) *Set {
	t.Helper()
	set := BuiltIn()
	for name, text := range customSpecs {
		if err := set.Add(name, parseSpec(t, text)); err != nil {
			t.Fatal(err)
		}
	}
	return set
}

func TestEncodeProducesEachFirmwaresFormat(t *testing.T) {
	set := newTestSet(t)
	for _, c := range []struct{ profile, method, params, topic, payload string }{
		{"native", `a"b`, `{"n": 1.50}`, "devices/d/rpc/request/7", `{"method":"a\"b","params":{"n": 1.50}}`},
		{"thingsboard", "get", "null", "v1/devices/me/rpc/request/7", `{"method":"get","params":null}`},
		{"shelly", "Sys.GetStatus", "null", "d/rpc", `{"id":7,"src":"twoway/d","method":"Sys.GetStatus","params":{}}`},
		{"zigbee2mqtt", "device/remove", `{ "id":"x" }`, "d/bridge/request/device/remove", `{"transaction":"7","id":"x" }`},
		{"zigbee2mqtt", "restart", "null", "d/bridge/request/restart", `{"transaction":"7"}`},
		{"zigbee2mqtt-device", "set", `{"state":"ON"}`, "d/set", `{"state":"ON"}`},
		{"tasmota", "Power", `"TOGGLE"`, "cmnd/d/Power", "TOGGLE"},
		{"tasmota", "Power", "null", "cmnd/d/Power", ""},
		{"tasmota", "Template", `{"NAME":"x"}`, "cmnd/d/Template", `{"NAME":"x"}`},
		{"quoted", "{id}", `"\"{method}"`, "q/d/do-{id}/7", `{"say":"{id}: \"{method}","to":"d"}`},
		{"named", "level", "3", "n/d/in", `{"level":3,"ref":"7"}`},
		{"form", "show", `"a b"`, "f/d/in", "cmd=show&arg=a b"},
		{"line", "show", `"a b"`, "l/d/in", "show a b"},
	} {
		m, err := set.Get(c.profile).Encode("d", &rpc.Request{Method: c.method, Params: []byte(c.params)}, "7", false)
		if err != nil || m.Topic != c.topic || string(m.Payload) != c.payload {
			t.Errorf("%s: got %s on %s (%v), expected %s on %s", c.profile, m.Payload, m.Topic, err, c.payload, c.topic)
		}
	}
}

func TestEncodeRejectsInjection(t *testing.T) {
	set := newTestSet(t)
	for _, c := range []struct{ profile, method, params string }{
		{"tasmota", "a/b", "1"}, {"tasmota", "+", "1"}, {"tasmota", "a#", "1"}, {"tasmota", "a\x00", "1"},
		{"tasmota", "\uFFFF", "1"},
		{"tasmota", strings.Repeat("a", 2000), "1"},
		{"zigbee2mqtt", "../x", "{}"}, {"zigbee2mqtt", "a//b", "{}"}, {"zigbee2mqtt", "a", "[]"},
		{"zigbee2mqtt", "a", `{"\u0074ransaction":1}`},
		{"zigbee2mqtt-device", "availability", "{}"},
		{"named", "ref", "1"},
		{"form", "a&arg=b", "1"}, {"form", "show", `"x&cmd=reboot"`},
		{"line", "a b", "1"}, {"line", "show", `"x\nreboot"`},
	} {
		m, err := set.Get(c.profile).Encode("d", &rpc.Request{Method: c.method, Params: []byte(c.params)}, "7", true)
		if err == nil || apierror.AsError(err).Code != apierror.InvalidRequest {
			t.Errorf("%+.40q became %.80s on %.80s (%v)", c, m.Payload, m.Topic, err)
		}
	}
}

func TestReplyParsingExtractsIDResultAndError(t *testing.T) {
	set := BuiltIn()
	for _, c := range []struct {
		profile, topic, payload, id, body string // an empty body stands for the payload
		failed                            bool
	}{
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"error":"hot"}`, id: "7", failed: true},
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"error":{}}`, id: "7", failed: true},
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"\u0065rror":"hot"}`, id: "7", failed: true},
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"error":""}`, id: "7"},
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"error":0,"a":{"error":"x"}}`, id: "7"},
		{profile: "native", topic: "devices/d/rpc/response/7", payload: `{"error":"cut`, id: "7"},
		{profile: "shelly", topic: "twoway/d/rpc", payload: `{"result":{"id": 0},"id":7}`, id: "7", body: `{"id": 0}`},
		{profile: "shelly", topic: "twoway/d/rpc", payload: `{"id":"7"}`, id: "7", body: "null"},
		{profile: "shelly", topic: "twoway/d/rpc", payload: `{"id":7,"error":{"code":1}}`, id: "7", failed: true},
		{profile: "zigbee2mqtt", topic: "d/bridge/response/a/b", payload: `{"status":"error","transaction":"7"}`, id: "7",
			failed: true},
		{profile: "tasmota", topic: "stat/d/STATUS11", payload: `{"Command":"Done"}`},
		{profile: "tasmota", topic: "stat/d/RESULT", payload: `{"Command":"Unknown"}`, failed: true},
	} {
		if c.body == "" {
			c.body = c.payload
		}
		p := set.Get(c.profile)
		id, err := p.ParseID("d", &Message{Topic: c.topic, Payload: []byte(c.payload)})
		reply := p.ParseReply([]byte(c.payload))
		if !p.IsReply("d", c.topic) || err != nil || id != c.id || string(reply.Body) != c.body ||
			(reply.Err != nil) != c.failed {
			t.Errorf("%+v gave the id %q (%v), the body %s and the error %v", c, id, err, reply.Body, reply.Err)
		}
	}
}

func TestIsReplyRejectsOtherTopics(t *testing.T) {
	set := BuiltIn()
	for profile, topics := range map[string][]string{
		"native":             {"devices/d2/rpc/response/7", "devices/d/rpc/response/7/8", "devices/d/rpc/request/7"},
		"shelly":             {"d/rpc", "twoway/d2/rpc", "d/events/rpc"},
		"tasmota":            {"stat/d/POWER", "stat/d/RESULT2", "tele/d/RESULT"},
		"zigbee2mqtt-device": {"d/set", "d/availability", "d2"},
	} {
		for _, topic := range topics {
			if set.Get(profile).IsReply("d", topic) {
				t.Errorf("%s accepts %s as a reply topic", profile, topic)
			}
		}
	}
}

func TestPresenceIsPlainOrInJSON(t *testing.T) {
	p := BuiltIn().Get("zigbee2mqtt")
	for payload, expected := range map[string][2]bool{
		"online": {true, true}, "Offline\r\n": {false, true}, `{"state":"online"}`: {true, true},
		`{"state":"offline"}`: {false, true}, "": {}, `{"a":"online"}`: {},
	} {
		if online, known := p.ParsePresence([]byte(payload)); [2]bool{online, known} != expected {
			t.Errorf("%q gave online %v, known %v", payload, online, known)
		}
	}
}

func TestTopicPrefixesExcludeSharedTopics(t *testing.T) {
	set := BuiltIn()
	for profile, expected := range map[string][]string{
		"native": {"devices/d"}, "shelly": {"d", "twoway/d"}, "tasmota": {"cmnd/d", "stat/d", "tele/d"},
		"zigbee2mqtt": {"d/bridge"}, "thingsboard": nil,
	} {
		if prefixes, err := set.TopicPrefixes(profile, "d"); err != nil || !slices.Equal(prefixes, expected) {
			t.Errorf("%s has the topic prefixes %v (%v), expected %v", profile, prefixes, err, expected)
		}
	}
	for name, profile := range map[string]string{"tasmotas": "tasmota", "devices": "shelly", "twoway/x": "shelly",
		"v1": "shelly", "v2/r": "zigbee2mqtt-device"} {
		if prefixes, err := set.TopicPrefixes(profile, name); err == nil {
			t.Errorf("a %s device named %s got the topic prefixes %v", profile, name, prefixes)
		}
	}
}

func TestInvalidSpecNamesItsField(t *testing.T) {
	const request, reply = `request: {topic: "a/{device}/in", body: "{params}"}`, `reply: {topic: ["a/{device}/out"]}`
	for text, field := range map[string]string{
		reply:   "request.topic",
		request: "reply.topic",
		`request: {topic: "a/{method}/{device}", body: "1"}, ` + reply:                          "request.topic",
		`request: {topic: "a/{device}x", body: "1"}, ` + reply:                                  "request.topic",
		`request: {topic: "a/{device}/in/{params}", body: "1"}, ` + reply:                       "request.topic",
		`request: {topic: "a/{device}/{method}", body: "1"}, ` + reply:                          "reply.topic",
		`request: {topic: "a/{device}/in", body: "{id}"}, ` + reply:                             "reply.topic",
		`request: {topic: "a/{device}/in", body: "1{params}"}, ` + reply:                        "request.body",
		`request: {topic: "a/{device}/in", body: '"\{params}"'}, ` + reply:                      "request.body",
		`request: {topic: "a/{device}/in", body: "1", text: "1"}, ` + reply:                     "request.body",
		`request: {topic: "a/{device}/in", text: "{method}{params}"}, ` + reply:                 "request.text",
		request + `, reply: {topic: ["a/{device}/out/{id}"], id: ref}`:                          "reply.topic",
		request + `, reply: {topic: ["a/{device}/out*"], correlationData: true}`:                "reply.topic",
		request + `, reply: {topic: ["a/{device}/out"], error: {equals: [x]}}`:                  "reply.error.equals",
		request + `, ` + reply + `, presence: {topic: "a/{device}/out", online: a, offline: b}`: "presence.topic",
		request + `, ` + reply + `, owns: ["b/{device}"]`:                                       "owns",
		request + `, ` + reply + `, carries: [nothing]`:                                         "carries",
	} {
		err := BuiltIn().Add("mine", parseSpec(t, "{"+text+"}"))
		if fieldErr, ok := errors.AsType[*FieldError](err); !ok || fieldErr.Field != field {
			t.Errorf("%s gave %v, expected an error in %s", text, err, field)
		}
	}
}
