package profile

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/mqttbridge/topic"
	"github.com/twoway/twoway/rpc"
)

// parseWithStatus returns the reply, its error code and its status, which are "" if absent.
func parseWithStatus(p *Profile, topicName, payload string) (reply rpc.Reply, code apierror.Code, status string) {
	reply = p.ParseReply([]byte(payload))
	p.ApplyStatus(&reply, "d", topicName, []byte(payload))
	if reply.Err != nil {
		code = reply.Err.Code
	}
	if value := reply.DeviceStatus(); value != nil {
		status = strconv.Itoa(int(*value))
	}
	return reply, code, status
}

func TestStatusInTheReplyTopicSignalsErrors(t *testing.T) {
	set := BuiltIn()
	for name, reply := range map[string]string{
		"exit-code": `{topic: ["x/{device}/out/{status}/{id}"], result: data, error: {minStatus: 1}}`,
		"word":      `{topic: ["x/{device}/out/{status}/{id}"], error: {equals: [failed]}}`,
	} {
		spec := parseSpec(t, `{request: {topic: "x/{device}/in/{id}", body: "1"}, reply: `+reply+`}`)
		if err := set.Add(name, spec); err != nil {
			t.Fatal(err)
		}
	}
	const payload = `{"error":"x","data": 1}`
	for _, c := range []struct {
		profile, topic, status, body string
		code                         apierror.Code
	}{
		{"azure", "$iothub/methods/res/399/?$rid=7", "399", payload, ""},
		{"azure", "$iothub/methods/res/400/?$rid=7", "400", payload, apierror.DeviceError},
		{"azure", "$iothub/methods/res/-1/?$rid=7", "-1", payload, ""},
		{"azure", "$iothub/methods/res/200.5/?$rid=7", "", payload, apierror.BadReply},
		{"azure", "$iothub/methods/res/4294967496/?$rid=7", "", payload, apierror.BadReply},
		{"exit-code", "x/d/out/0/7", "0", "1", ""},
		{"exit-code", "x/d/out/1/7", "1", payload, apierror.DeviceError},
		{"word", "x/d/out/ok/7", "", payload, ""},
		{"word", "x/d/out/failed/7", "", payload, apierror.DeviceError},
	} {
		p := set.Get(c.profile)
		id, _ := p.ParseID("d", &Message{Topic: c.topic})
		reply, code, status := parseWithStatus(p, c.topic, payload)
		if id != "7" || code != c.code || status != c.status || string(reply.Body) != c.body {
			t.Errorf("%+v gave the id %q, the code %q, the status %q and the body %s", c, id, code, status, reply.Body)
		}
	}
}

func TestAzureRejectsMethodsThatTheSDKsWouldMisread(t *testing.T) {
	p := BuiltIn().Get("azure")
	for _, method := range []string{"a b", "a/b", "a+", "#", "a?$rid=1", "re%62oot", `reboot\x`, "a\n", `"`, "{a}"} {
		if m, err := p.Encode("d", &rpc.Request{Method: method, Params: []byte("null")}, "7", false); err == nil {
			t.Errorf("the method %q is sent on %s", method, m.Topic)
		}
	}
	m, err := p.Encode("d", &rpc.Request{Method: "thermostat*get.Max-1_ü", Params: []byte("null")}, "7", true)
	if err != nil || m.Topic != "$iothub/methods/POST/thermostat*get.Max-1_ü/?$rid=7" || string(m.Payload) != "null" {
		t.Errorf("got %+v and the error %v", m, err)
	}
}

func TestInvalidStatusOrConnectionTopicNamesItsField(t *testing.T) {
	const request, reply = `request: {topic: "in/{id}", body: "1"}, `, `reply: {topic: ["out/{id}"]}`
	for text, field := range map[string]string{
		request + `reply: {topic: ["out/{device}/{id}"]}`:                                   "request.topic",
		`request: {topic: "in/{device}/{id}", body: "1"}, ` + reply:                         "reply.topic",
		`request: {topic: "{method}/{id}", body: "1"}, ` + reply:                            "request.topic",
		`request: {topic: "in/{status}/{id}", body: "1"}, ` + reply:                         "request.topic",
		request + reply + `, presence: {topic: up, online: a, offline: b}`:                  "presence.topic",
		request + reply + `, owns: ["a/{device}"]`:                                          "owns",
		request + reply + `, carries: [native]`:                                             "carries",
		request + `reply: {topic: ["out/{id}"], progress: {topic: "p/{device}/{id}"}}`:      "reply.progress.topic",
		request + `reply: {topic: ["out/{id}"], error: {minStatus: 1}}`:                     "reply.error.minStatus",
		request + `reply: {topic: ["o/{status}/{id}"], error: {minStatus: 1, equals: [x]}}`: "reply.error.minStatus",
	} {
		err := BuiltIn().Add("mine", parseSpec(t, "{"+text+"}"))
		if fieldErr, ok := errors.AsType[*FieldError](err); !ok || fieldErr.Field != field {
			t.Errorf("%s gave %v, expected an error in %s", text, err, field)
		}
	}
}

func TestBestEffortMatchingWorksWithoutDevice(t *testing.T) {
	spec := parseSpec(t, `{request: {topic: "in/{method}", body: "1"}, reply: {topic: ["out/{method}"]}}`)
	p, err := Compile("mine", spec)
	if err != nil {
		t.Fatal(err)
	}
	accepts := p.ExpectReply(&rpc.Request{Method: "open", Params: []byte("null")}).Accepts
	if !accepts(&rpc.RawMessage{Topic: "out/open"}) || accepts(&rpc.RawMessage{Topic: "out/close"}) {
		t.Error("the method in the reply topic does not decide the match")
	}
}

func FuzzAzureReplyTopicYieldsItsIDAndStatus(f *testing.F) {
	f.Add("$iothub/methods/res/200/?$rid=7")
	f.Add("$iothub/methods/res//?$rid=")
	f.Add("$iothub/methods/res/0500/?$rid=7/8")
	p := BuiltIn().Get("azure")
	f.Fuzz(func(t *testing.T, topicName string) {
		if topic.CheckName(topicName) != nil || !p.IsConnectionReply(topicName) {
			return
		}
		levels := strings.Split(topicName, "/")
		id, _ := p.ParseID("d", &Message{Topic: topicName})
		if len(levels) != 5 || levels[4] != "?$rid="+id {
			t.Fatalf("%q is a reply with the id %q", topicName, id)
		}
		expected, err := strconv.ParseInt(levels[3], 10, 32)
		if _, code, _ := parseWithStatus(p, topicName, "null"); (code == "") != (err == nil && expected < 400) {
			t.Errorf("%q has the error code %q", topicName, code)
		}
	})
}
