package e2e

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// A firmware is the wire format of a simulated device. In topics, {device} stands for the device's id.
type firmware struct {
	profile       string
	filters       []string // the device's command topic filters
	presenceTopic string
	online        string
	offline       string
	bundledOnly   bool
	bestEffort    bool
	isNative      bool // it reports progress and calls handlers
	isBinary      bool
	renewsToken   bool // it logs in with SAS tokens, and resumes its session after each renewal

	// formatCall returns the method and the params (JSON) of a call that carries commandName.
	formatCall func(random *rand.Rand, commandName string) (method, params string)
	// buildReplies returns the messages that reply to command. Each contains tag, which makes it unique.
	buildReplies func(command *packets.Packet, tag string, fails bool) []deviceMessage
	// buildBootReport returns the unsolicited message that follows a subscription. It may be nil.
	buildBootReport func(deviceID, tag string) deviceMessage
	// readCorrelationID may be nil.
	readCorrelationID func(command *packets.Packet) string
}

type deviceMessage struct {
	delay   time.Duration // after the previous message
	topic   string
	payload string
	reply   string // the part of payload that a caller gets
	method  string // see checker.Message
}

var (
	nativeFirmware = newNativeFirmware()

	rawFirmware = newRawFirmware()

	smallIDFirmware = newTopicFirmware("small-id", "small/{device}/request/+", "small/{device}/status")

	thingsBoardFirmware = newTopicFirmware("thingsboard", "v1/devices/me/rpc/request/+", "")

	shellyFirmware = firmware{
		profile: "shelly", filters: []string{"{device}/command/+", "{device}/command", "{device}/rpc"},
		presenceTopic: "{device}/online", online: "true", offline: "false",
		formatCall: formatJSONCall, buildReplies: buildShellyReplies,
		readCorrelationID: func(command *packets.Packet) string { return gjson.GetBytes(command.Payload, "id").Raw },
	}

	tasmotaFirmware = firmware{
		profile: "tasmota", filters: []string{"cmnd/{device}/#"}, bestEffort: true,
		presenceTopic: "tele/{device}/LWT", online: "Online", offline: "Offline",
		formatCall: formatTasmotaCall, buildReplies: buildTasmotaReplies, buildBootReport: buildTasmotaBootReport,
	}
)

// newTopicFirmware returns a firmware whose correlation id is the last topic level.
func newTopicFirmware(profile, filter, presenceTopic string) firmware {
	return firmware{
		profile: profile, filters: []string{filter}, bundledOnly: presenceTopic == "",
		presenceTopic: presenceTopic, online: "online", offline: "offline",
		formatCall: formatJSONCall, buildReplies: buildTopicReplies,
		readCorrelationID: func(command *packets.Packet) string { return path.Base(command.TopicName) },
	}
}

func newNativeFirmware() firmware {
	f := newTopicFirmware("native", "devices/{device}/rpc/request/+", "devices/{device}/status")
	f.isNative = true
	return f
}

func newRawFirmware() firmware {
	f := newTopicFirmware("raw", "devices/{device}/raw/request/+/+", "devices/{device}/status")
	f.isBinary = true
	f.formatCall = func(_ *rand.Rand, commandName string) (method, params string) {
		return "set." + commandName, "\x00\xff" + commandName
	}
	f.buildReplies = func(command *packets.Packet, tag string, _ bool) []deviceMessage {
		prefix, _, _ := strings.Cut(command.TopicName, "/request/")
		payload := " \xfe" + tag + "\n"
		topic := prefix + "/response/" + path.Base(command.TopicName)
		return []deviceMessage{{topic: topic, payload: payload, reply: payload}}
	}
	return f
}

// formatJSONCall repeats commandName in the method, since the record of an ordinary call has no params.
func formatJSONCall(random *rand.Rand, commandName string) (method, params string) {
	return chooseElement(random, []string{"get.", "set."}) + commandName, fmt.Sprintf(`{"command":%q}`, commandName)
}

func buildTopicReplies(command *packets.Packet, tag string, fails bool) []deviceMessage {
	payload := fmt.Sprintf(`{"tag":%q}`, tag)
	if fails {
		payload = fmt.Sprintf(`{"error":"jammed","tag":%q}`, tag)
	}
	return []deviceMessage{{topic: getReplyTopic(command), payload: payload, reply: payload}}
}

func buildShellyReplies(command *packets.Packet, tag string, _ bool) []deviceMessage {
	request := gjson.ParseBytes(command.Payload)
	result := fmt.Sprintf(`{"tag":%q}`, tag)
	payload := fmt.Sprintf(`{"id":%d,"result":%s}`, request.Get("id").Int(), result)
	return []deviceMessage{{topic: request.Get("src").Str + "/rpc", payload: payload, reply: result}}
}

// formatTasmotaCall appends commandName to the command's usual argument.
func formatTasmotaCall(random *rand.Rand, commandName string) (method, params string) {
	command := chooseElement(random, []string{"Power ON", "Power OFF", "Var1 7", "Status 0"})
	method, argument, _ := strings.Cut(command, " ")
	return method, fmt.Sprintf(`"%s %s"`, argument, commandName)
}

func buildTasmotaReplies(command *packets.Packet, tag string, _ bool) []deviceMessage {
	deviceID := path.Base(path.Dir(command.TopicName))
	method := path.Base(command.TopicName)
	argument, _, _ := strings.Cut(string(command.Payload), " ")
	switch method {
	case "Power":
		return []deviceMessage{buildTasmotaMessage(deviceID, method, "RESULT", "POWER", argument, tag, 0)}
	case "Status":
		return []deviceMessage{
			buildTasmotaMessage(deviceID, method, "STATUS", "Status", "", tag, 0),
			buildTasmotaMessage(deviceID, method, "STATUS1", "StatusPRM", "", tag, 40*time.Millisecond),
			buildTasmotaMessage(deviceID, method, "STATUS2", "StatusFWR", "", tag, 75*time.Millisecond),
			buildTasmotaMessage(deviceID, method, "STATUS11", "StatusSTS", "", tag, 50*time.Millisecond),
		}
	}
	return []deviceMessage{buildTasmotaMessage(deviceID, method, "RESULT", method, argument, tag, 0)}
}

func buildTasmotaBootReport(deviceID, tag string) deviceMessage {
	return buildTasmotaMessage(deviceID, "Power", "RESULT", "POWER", "OFF", tag, 30*time.Millisecond)
}

func buildTasmotaMessage(deviceID, method, level, member, value, tag string, delay time.Duration) deviceMessage {
	payload := fmt.Sprintf(`{%q:%q}`, member, strings.TrimSpace(value+" "+tag))
	topic := "stat/" + deviceID + "/" + level
	return deviceMessage{delay: delay, topic: topic, payload: payload, reply: payload, method: method}
}
