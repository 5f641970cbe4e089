package profile

import (
	"slices"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
)

const thingsBoardBody = `{"method":{method},"params":{params}}`

// The profiles of ThingsBoard's device API, whose topics are the same for every device.
var (
	ThingsBoard = newThingsBoardProfile("v1/devices/me/rpc/request/{id}", "v1/devices/me/rpc/response/{id}",
		thingsBoardBody)
	// ThingsBoardVariants are the topics that a device can choose from by subscribing.
	ThingsBoardVariants = []*Profile{
		ThingsBoard,
		newThingsBoardProfile("v2/r/req/{id}", "v2/r/res/{id}", thingsBoardBody),
		newThingsBoardProfile("v2/r/req/j/{id}", "v2/r/res/j/{id}", thingsBoardBody),
	}
	// ThingsBoardSubDevice encodes for a device behind a gateway. Its replies share
	// one topic with the commands, so the broker parses them itself.
	ThingsBoardSubDevice = newThingsBoardProfile("v1/gateway/rpc", "unused/{id}",
		`{"device":{device},"data":{"id":{id},"method":{method},"params":{params}}}`)
	// ThingsBoardPoll encodes for a device that polls over HTTP, which uses no topics.
	ThingsBoardPoll = newThingsBoardProfile("unused", "unused/{id}", `{"id":{id},"method":{method},"params":{params}}`)
)

func newThingsBoardProfile(request, reply, body string) *Profile {
	var spec Spec
	spec.Request.Topic = request
	spec.Request.Body = body
	spec.Request.IDs = transport.SmallNumbers
	spec.Reply.Topic = []string{reply}
	spec.Reply.Error.Path = "error"
	return mustCompile("thingsboard", &spec)
}

var thingsBoardPrefixes = []string{"v1/devices/me", "v1/gateway", "v2/r", "v2/a", "v2/t", "v2/fw", "v2/sw"}

// IsThingsBoardTopic reports whether a topic or filter lies within ThingsBoard's device API.
func IsThingsBoardTopic(text string) bool {
	return text != "" && text[0] == 'v' &&
		slices.ContainsFunc(thingsBoardPrefixes, func(prefix string) bool { return topic.HasPrefix(text, prefix) })
}

func overlapsThingsBoard(text string) bool {
	return IsThingsBoardTopic(text) ||
		slices.ContainsFunc(thingsBoardPrefixes, func(prefix string) bool { return topic.HasPrefix(prefix, text) })
}
