package simdevice

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A protocol is the device's side of a profile. It shares no code with the gateway's side, so that each verifies the
// other.
type protocol struct {
	filter                                       string
	presenceTopic, onlinePayload, offlinePayload string
	parseCommand                                 func(topic string, payload []byte) (command, bool)
	buildReply                                   func(c command, result []byte, err error) []publication

	isOnlineBeforeSubscribe bool // the firmware publishes online before it subscribes
	isQoS0                  bool // the firmware ignores Config.QoS
	// signLogin is set for firmware that logs in with an expiring token, and keeps its session when it renews that.
	signLogin func(config *Config) (username, password string, err error)
	// Both are optional. buildBootReport runs after the first subscription; buildEvent returns an unsolicited message.
	buildBootReport, buildEvent func() []publication
}

// A publication is one message that a device publishes.
type publication struct {
	topic   string
	payload []byte
	delay   time.Duration // after the previous message of the same reply
}

func newPublications(topic string, payload []byte) []publication {
	return []publication{{topic: topic, payload: payload}}
}

type command struct {
	method        string
	params        []byte
	id            string // as the request has it
	replyTopic    string
	progressTopic string // empty if the profile has none
}

// protocolsByProfile holds the constructors. light is the lamp that the firmware's own commands control.
var protocolsByProfile = map[string]func(name string, light *lamp) protocol{
	"native": func(name string, _ *lamp) protocol {
		p := newTopicIDProtocol("devices/" + name + "/rpc/")
		p.presenceTopic = "devices/" + name + "/status"
		p.onlinePayload, p.offlinePayload = "online", "offline"
		parseCommand := p.parseCommand
		p.parseCommand = func(topic string, payload []byte) (command, bool) {
			c, ok := parseCommand(topic, payload)
			c.progressTopic = "devices/" + name + "/rpc/progress/" + path.Base(topic)
			return c, ok
		}
		return p
	},
	"thingsboard":         func(string, *lamp) protocol { return newTopicIDProtocol("v1/devices/me/rpc/") },
	"azure":               newAzureProtocol,
	"shelly":              newShellyProtocol,
	"raw":                 newRawProtocol,
	"tasmota":             newTasmotaProtocol,
	"zigbee2mqtt":         newZigbeeBridgeProtocol,
	"zigbee2mqtt-device":  newZigbeeDeviceProtocol,
	"zigbee2mqtt-request": newZigbeeRequestProtocol,
}

// Profiles lists the profiles that can be simulated.
func Profiles() []string { return slices.Sorted(maps.Keys(protocolsByProfile)) }

func quoteJSON(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 is replaced
	return quoted
}

func parseMethodAndParams(payload []byte) command {
	return command{
		method: gjson.GetBytes(payload, "method").Str, params: []byte(cmp.Or(gjson.GetBytes(payload, "params").Raw, "null")),
	}
}

func newTopicIDProtocol(base string) protocol {
	return protocol{
		filter: base + "request/+",
		parseCommand: func(topic string, payload []byte) (command, bool) {
			c := parseMethodAndParams(payload)
			c.replyTopic = base + "response/" + strings.TrimPrefix(topic, base+"request/")
			return c, true
		},
		buildReply: func(c command, result []byte, err error) []publication {
			if err != nil {
				return newPublications(c.replyTopic, fmt.Appendf(nil, `{"error":%s}`, quoteJSON(err.Error())))
			}
			return newPublications(c.replyTopic, result)
		},
	}
}

func newShellyProtocol(name string, _ *lamp) protocol {
	return protocol{
		filter: name + "/rpc", presenceTopic: name + "/online", onlinePayload: "true", offlinePayload: "false",
		parseCommand: func(_ string, payload []byte) (command, bool) {
			c := parseMethodAndParams(payload)
			c.id = gjson.GetBytes(payload, "id").Raw
			c.replyTopic = gjson.GetBytes(payload, "src").Str + "/rpc"
			return c, c.id != "" && c.replyTopic != "/rpc"
		},
		buildReply: func(c command, result []byte, err error) []publication {
			destination := strings.TrimSuffix(c.replyTopic, "/rpc")
			frame := fmt.Appendf(nil, `{"id":%s,"src":%s,"dst":%s,`, c.id, quoteJSON(name), quoteJSON(destination))
			if err != nil {
				frame = fmt.Appendf(frame, `"error":{"code":-103,"message":%s}}`, quoteJSON(err.Error()))
				return newPublications(c.replyTopic, frame)
			}
			return newPublications(c.replyTopic, fmt.Appendf(frame, `"result":%s}`, result))
		},
	}
}
