package simdevice

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	tasmotaStatusInterval  = 50 * time.Millisecond
	tasmotaBacklogInterval = 200 * time.Millisecond
)

// tasmotaStatusSections are the parts of the reply to Status 0, by topic suffix, in order.
var tasmotaStatusSections = [][2]string{
	{"", "Status"}, {"1", "StatusPRM"}, {"2", "StatusFWR"}, {"3", "StatusLOG"}, {"4", "StatusMEM"},
	{"5", "StatusNET"}, {"6", "StatusMQT"}, {"7", "StatusTIM"}, {"10", "StatusSNS"}, {"11", "StatusSTS"},
}

// tasmotaFirmware implements Power, Dimmer, Status and Backlog for a dimmer with one relay.
type tasmotaFirmware struct {
	statPrefix string
	light      *lamp
}

func newTasmotaProtocol(name string, light *lamp) protocol {
	firmware := &tasmotaFirmware{statPrefix: "stat/" + name + "/", light: light}
	return protocol{
		filter: "cmnd/" + name + "/#", presenceTopic: "tele/" + name + "/LWT",
		onlinePayload: "Online", offlinePayload: "Offline",
		isOnlineBeforeSubscribe: true,
		parseCommand:            parseTasmotaCommand,
		buildReply:              firmware.buildReply,
		buildBootReport:         firmware.reportPower,
		buildEvent: func() []publication {
			return firmware.buildResult(`{"Button1":{"Action":"SINGLE"}}`)
		},
	}
}

func parseTasmotaCommand(topic string, payload []byte) (command, bool) {
	_, method, _ := strings.CutLast(topic, "/")
	c := command{method: method, params: payload}
	if len(payload) == 0 {
		c.params = []byte("null")
	} else if !gjson.ValidBytes(payload) {
		c.params = quoteJSON(string(payload))
	}
	return c, true
}

func (f *tasmotaFirmware) buildReply(c command, result []byte, err error) []publication {
	switch {
	case errors.Is(err, errUnknownMethod):
		return f.execute(c.method, gjson.ParseBytes(c.params).String())
	case err != nil:
		return f.buildError("Error", c.method)
	}
	for name := range gjson.ParseBytes(result).ForEach {
		// A capitalised member names a command, so the reply must also name its own.
		if c.method == "echo" && name.Str != "" && unicode.IsUpper(rune(name.Str[0])) {
			return f.buildResult(`{"Echo":%s}`, result)
		}
	}
	return f.buildResult("%s", result)
}

func (f *tasmotaFirmware) buildResult(format string, args ...any) []publication {
	return []publication{{topic: f.statPrefix + "RESULT", payload: fmt.Appendf(nil, format, args...)}}
}

func (f *tasmotaFirmware) buildError(kind, method string) []publication {
	return f.buildResult(`{"Command":%q,"Input":%s}`, kind, quoteJSON(strings.ToUpper(method)))
}

func (f *tasmotaFirmware) reportPower() []publication {
	state := formatPower(f.light.On)
	plain := publication{topic: f.statPrefix + "POWER", payload: []byte(state)}
	return append(f.buildResult(`{"POWER":%q}`, state), plain)
}

func (f *tasmotaFirmware) execute(method, argument string) []publication {
	switch strings.ToLower(method) {
	case "power", "power0", "power1":
		f.light.applyPower(argument)
		return f.reportPower()
	case "dimmer":
		level, err := strconv.Atoi(argument)
		if err != nil || level < 0 || level > 100 {
			return f.buildResult(`{"Dimmer":%d}`, f.light.Brightness)
		}
		*f.light = lamp{On: level > 0, Brightness: level}
		return f.buildResult(`{"POWER":%q,"Dimmer":%d}`, formatPower(f.light.On), level)
	case "status":
		return f.reportStatus(argument)
	case "backlog":
		return f.executeBacklog(argument)
	}
	return f.buildError("Unknown", method)
}

func (f *tasmotaFirmware) reportStatus(argument string) (parts []publication) {
	for _, section := range tasmotaStatusSections {
		if argument == "0" || argument == section[0] {
			parts = append(parts, publication{
				topic:   f.statPrefix + "STATUS" + section[0],
				payload: fmt.Appendf(nil, `{%q:{"Simulated":true}}`, section[1]),
				delay:   time.Duration(min(len(parts), 1)) * tasmotaStatusInterval,
			})
		}
	}
	if parts == nil {
		return f.buildError("Error", "Status")
	}
	return parts
}

func (f *tasmotaFirmware) executeBacklog(commands string) (parts []publication) {
	for text := range strings.SplitSeq(commands, ";") {
		method, argument, _ := strings.Cut(strings.TrimSpace(text), " ")
		if method == "" {
			continue
		}
		reply := f.execute(method, strings.TrimSpace(argument))
		if parts != nil {
			reply[0].delay = tasmotaBacklogInterval
		}
		parts = append(parts, reply...)
	}
	if parts == nil {
		return f.buildResult(`{"Backlog":"Empty"}`)
	}
	return parts
}
