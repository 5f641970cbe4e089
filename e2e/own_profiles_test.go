package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const customProfilesConfig = `
profiles:
  boiler:
    request:  {topic: "plant/{device}/cmd", body: '{"op":{method},"args":{params},"meta":{"ref":{id}}}'}
    reply:    {topic: "plant/{device}/ack", id: meta.ref, result: data, error: {path: status, equals: failed}}
    presence: {topic: "plant/{device}/state", online: up, offline: down}
  valve:
    request: {topic: "valves/{device}/do/{method}/{id}", body: "{params}", ids: small}
    reply:   {topic: "valves/{device}/done/{id}"}
  car:
    request: {topic: "cars/{device}/request/{method}", body: "{params}"}
    reply:   {topic: "cars/{device}/response", correlationData: true}
  sign:
    request: {topic: "signs/{device}/in", text: "{method} {params}"}
    reply:   {topic: "signs/{device}/out", pause: 10m}
  banner:
    request: {topic: "signs/{device}/in/banner", text: "{params}"}
    reply:   {topic: "signs/{device}/out*"}
`

func TestCustomProfilesMatchRepliesByEachCorrelationMethod(t *testing.T) {
	t.Parallel()
	runOnEveryBroker(t, customProfilesConfig, func(t *testing.T, f *brokerFixture) {
		assertMatchByJSONPath(t, f)
		assertMatchByTopicLevel(f)
		assertMatchByCorrelationData(f)
		assertMatchWithoutCorrelationID(f)
	})
}

func assertMatchByJSONPath(t *testing.T, f *brokerFixture) {
	boiler := f.addDeviceWithProfile("b1", "boiler", "plant/b1/cmd")
	callWithReply := func(replyFields string) *apiResponse {
		call := f.postAsync("/twoway/b1", `{"method":"he\"at","params":[60]}`)
		command := gjson.ParseBytes(boiler.ack(boiler.nextMessage()).Payload)
		if actual := command.Get("[op,args]").Raw; actual != `["he\"at",[60]]` {
			t.Fatalf("the boiler received %s", actual)
		}
		boiler.publish(newMessage("plant/b1/ack", `{"meta":{"ref":"other"},"data":"wrong"}`))
		boiler.publish(newMessage("plant/b1/ack", `{"meta":`+command.Get("meta").Raw+`,`+replyFields+`}`))
		return call.wait()
	}
	callWithReply(`"status":"ok","data":{"t": 60.0}`).assertReply(`{"t": 60.0}`)
	callWithReply(`"status":"failed"`).assertStatus(http.StatusBadGateway, "reply.status", "failed")
}

func assertMatchByTopicLevel(f *brokerFixture) {
	valve := f.addDeviceWithProfile("v1", "valve", "valves/v1/do/#")
	call := f.postAsync("/twoway/v1", `{"method":"open","params":50}`)
	valve.assertMessage("valves/v1/do/open/1", "50")
	valve.publish(newMessage("valves/v1/done/2", "wrong"))
	valve.publish(newMessage("valves/v1/done/1", "right"))
	call.wait().assertReply("right")
	for _, method := range []string{"a/b", "+", "#", "..", `a\u0000`} {
		f.post("/twoway/v1", `{"method":"`+method+`"}`).assertError(http.StatusBadRequest, "invalid_request", "not_sent")
	}
}

func assertMatchByCorrelationData(f *brokerFixture) {
	car := f.addDeviceWithProfile("c1", "car", "cars/c1/request/+", withMQTT5)
	call := f.postAsync("/twoway/c1", `{"method":"unlock"}`)
	if strings.Contains(f.getOutput(), "version=3.1.1") {
		call.wait().assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").assertDetailContains("MQTT 5")
		return
	}
	command := car.assertMessage("cars/c1/request/unlock", "null")
	for _, correlation := range []string{"", "other", string(command.Properties.CorrelationData)} {
		reply := newMessage(command.Properties.ResponseTopic, "for "+correlation)
		reply.Properties.CorrelationData = []byte(correlation)
		car.publish(reply)
	}
	call.wait().assertReply("for " + string(command.Properties.CorrelationData))
}

func assertMatchWithoutCorrelationID(f *brokerFixture) {
	sign := f.addDeviceWithProfile("s1", "sign", "signs/s1/in")
	// The overlapping subscription of a banner must not duplicate the replies of a sign.
	f.registerDevice("s2", `"profile":"banner"`)
	f.post("/twoway/s1", `{"method":"show","params":"a\nreboot"}`).
		assertError(http.StatusBadRequest, "invalid_request", "not_sent")
	f.post("/twoway/s1", `{"method":"show","params":"too late","timeout":500}`).assertStatus(http.StatusGatewayTimeout)
	sign.assertMessage("signs/s1/in", "show too late")

	call := f.postAsync("/twoway/s1", `{"method":"show","params":"hello"}`)
	f.waitForField("/status", "[inFlight,waiting]", "[0,1]")
	sign.publish(newMessage("signs/s1/out", "shown late"))
	sign.assertMessage("signs/s1/in", "show hello")
	sign.publish(newMessage("signs/s1/out", "shown"))
	call.wait().assertReply("shown")
	f.get("/devices/s1").assertStatus(http.StatusOK, "unmatchedReplies.#.count", "[1]")
}

func TestInvalidProfileOrRouteFailsStartupWithLineNumber(t *testing.T) {
	t.Parallel()
	const prefix = "profiles:\n  mine:\n    request:\n      topic: a/{device}/in\n      body: '{params}'\n"
	const replyPrefix = prefix + "    reply:\n      "
	for config, expected := range map[string]string{
		replyPrefix + "topic: a/out":                           `:7: profile mine: reply.topic: the topic needs \{device\}`,
		replyPrefix + "topic: a/{device}/+":                    `:7: profile mine: reply.topic: .*\+`,
		replyPrefix + "topik: a/{device}/out":                  `:7: .*reply.topik.*reply.topic`,
		replyPrefix + "topic: {device}":                        `:7: .*quotes`,
		replyPrefix + "topic: a/{device}/out\n      id: $.ref": `:8: profile mine: reply.id: a path is`,
		replyPrefix + "topic: a/{device}/out\n      id: ref":   `:4: profile mine: .*has no \{id\}`,
		prefix:                    `:2: profile mine: reply.topic: a value is required`,
		"profiles:\n  shelly: {}": `:2: profile shelly: .*exists`,
		"routes:\n  - {match: a, profile: native}\n  - {match: b, profile: sheli}": `:3: .*shelly`,
		"routes:\n  - {match: a, profile: thingsboard}":                            `:2: .*external broker`,
	} {
		p := startProcess(t, nil, gatewayBinary,
			buildServeArgs(t.TempDir(), "--config", writeFile(t, "gateway.yaml", config))...)
		p.waitForOutput(`gateway.yaml` + expected)
		if p.waitForExit() == 0 {
			t.Errorf("the exit code is 0 for\n%s", config)
		}
	}
}
