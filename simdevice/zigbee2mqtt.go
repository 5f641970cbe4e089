package simdevice

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// zigbeeReportDelay is the time between the state that follows a set and the device's own report of it.
const zigbeeReportDelay = 30 * time.Millisecond

func newZigbeeProtocol(filter, presenceTopic string) protocol {
	return protocol{
		filter: filter, presenceTopic: presenceTopic,
		onlinePayload: `{"state":"online"}`, offlinePayload: `{"state":"offline"}`,
		isOnlineBeforeSubscribe: true,
	}
}

// parseTransaction moves the member transaction of payload to the command's id.
func parseTransaction(method string, payload []byte) (command, bool) {
	c := command{method: method, id: "null"}
	var members []string
	for key, value := range gjson.ParseBytes(payload).ForEach {
		if key.Str == "transaction" {
			c.id = value.Raw
		} else {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	c.params = []byte("{" + strings.Join(members, ",") + "}")
	return c, gjson.ParseBytes(payload).IsObject()
}

func buildZigbeeResponse(topic string, c command, data []byte, err error) []publication {
	if err != nil {
		const format = `{"data":{},"status":"error","error":%s,"transaction":%s}`
		return newPublications(topic, fmt.Appendf(nil, format, quoteJSON(err.Error()), c.id))
	}
	return newPublications(topic, fmt.Appendf(nil, `{"data":%s,"status":"ok","transaction":%s}`, data, c.id))
}

func newZigbeeBridgeProtocol(name string, _ *lamp) protocol {
	base := name + "/bridge/"
	p := newZigbeeProtocol(base+"request/#", base+"state")
	p.parseCommand = func(topic string, payload []byte) (command, bool) {
		return parseTransaction(strings.TrimPrefix(topic, base+"request/"), payload)
	}
	p.buildReply = func(c command, result []byte, err error) []publication {
		return buildZigbeeResponse(base+"response/"+c.method, c, result, err)
	}
	return p
}

// A zigbeeLight implements the members state and transition, beside those of the device's Model.
type zigbeeLight struct {
	stateTopic string
	light      *lamp
}

func (z *zigbeeLight) newProtocol(filter string) protocol {
	p := newZigbeeProtocol(filter, z.stateTopic+"/availability")
	p.buildBootReport = func() []publication { return newPublications(z.stateTopic, z.formatState("")) }
	p.buildEvent = func() []publication { return newPublications(z.stateTopic, z.formatState(`,"action":"single"`)) }
	return p
}

func (z *zigbeeLight) formatState(extraMembers string) []byte {
	return fmt.Appendf(nil, `{"state":%q,"brightness":%d%s}`, formatPower(z.light.On), z.light.Brightness, extraMembers)
}

// reportState takes the Model's result for c, and returns the states to publish or the error that remains.
func (z *zigbeeLight) reportState(c command, result []byte, err error) ([]publication, error) {
	params := gjson.ParseBytes(c.params)
	state := params.Get("state")
	isBuiltInModel := errors.Is(err, errInvalidParams) || errors.Is(err, errUnknownMethod)
	switch {
	case c.method == "set" && isBuiltInModel && state.Exists():
		z.light.applyPower(state.Str)
		if brightness := params.Get("brightness"); brightness.Exists() {
			z.light.Brightness = int(min(max(brightness.Int(), 0), 254))
		}
		result = z.formatState("")
	case err != nil:
		return nil, err
	case c.method == "get" && state.Exists() && !gjson.GetBytes(result, "state").Exists():
		result = z.formatState("")
	}
	states := newPublications(z.stateTopic, result)
	if c.method == "set" {
		states = append(states, publication{topic: z.stateTopic, payload: result, delay: zigbeeReportDelay})
	}
	return states, nil
}

// newZigbeeDeviceProtocol has only set and get, and like the real one publishes nothing for a command that failed.
func newZigbeeDeviceProtocol(name string, light *lamp) protocol {
	z := &zigbeeLight{stateTopic: name, light: light}
	p := z.newProtocol(name + "/+")
	p.parseCommand = func(topic string, payload []byte) (command, bool) {
		method := strings.TrimPrefix(topic, name+"/")
		return command{method: method, params: payload}, method == "set" || method == "get"
	}
	p.buildReply = func(c command, result []byte, err error) []publication {
		states, _ := z.reportState(c, result, err)
		return states
	}
	return p
}

// newZigbeeRequestProtocol publishes its state, and then a response without data.
func newZigbeeRequestProtocol(name string, light *lamp) protocol {
	z := &zigbeeLight{stateTopic: name, light: light}
	p := z.newProtocol(name + "/request/+")
	p.parseCommand = func(topic string, payload []byte) (command, bool) {
		c, ok := parseTransaction(strings.TrimPrefix(topic, name+"/request/"), payload)
		return c, ok && (c.method == "set" || c.method == "get")
	}
	p.buildReply = func(c command, result []byte, err error) []publication {
		states, err := z.reportState(c, result, err)
		response := buildZigbeeResponse(name+"/response/"+c.method, c, []byte("{}"), err)
		return append(states[:min(len(states), 1)], response...)
	}
	return p
}
