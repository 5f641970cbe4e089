// Package profile encodes a command as an MQTT message, and parses a message as a reply. It does no I/O, and serves
// both the bundled and the external broker.
package profile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// Profile is a compiled Spec. In its methods, name is the value of {device}.
type Profile struct {
	Name string
	// PerConnection is set if the topics name no device, so that only the bundled broker can carry them.
	PerConnection bool

	spec                                        Spec
	request, body, presence, progress           template
	replies, topicPrefixes                      []template
	idPath, resultPath, errorPath, presencePath jsonPath
	errorCommandPath, progressPath              jsonPath
	ruleCommands                                []*regexp.Regexp // the command pattern of each entry of reply.match
	commandPatterns, refusalPatterns            topicPatterns
	usedLevels                                  []string // if nestable: the levels after {device} in its topics
	hasResponseTopic, hasPlaceholderInName      bool
	hasStatus, isCustom                         bool
	requestRootLevel                            string // if PerConnection: the first level of request.topic
}

// Message is an MQTT message to or from a device.
type Message struct {
	Topic         string
	Payload       []byte
	ResponseTopic string // MQTT 5 only
	Correlation   []byte // MQTT 5 only
}

// IDs is the form of the correlation ids, or "" if replies carry none.
func (p *Profile) IDs() transport.IDKind {
	if p.Pause() > 0 {
		return ""
	}
	return cmp.Or(p.spec.Request.IDs, transport.UUIDs)
}

// Pause is set if replies carry no id; see rpc.Device.
func (p *Profile) Pause() time.Duration { return p.spec.Reply.Pause }

// NeedsMQTT5 reports whether replies are matched by Correlation Data.
func (p *Profile) NeedsMQTT5() bool { return p.spec.Reply.CorrelationData }

// ReplyIsState reports whether the reply topic is also where the device publishes unsolicited state.
func (p *Profile) ReplyIsState() bool { return p.spec.Reply.IsState }

// BridgeStartupTime is how long after it connects a bridge may publish cached states, offline devices' included.
const BridgeStartupTime = 30 * time.Second

// IsBridge reports whether a device of this profile relays commands for other devices.
func (p *Profile) IsBridge() bool { return len(p.spec.Carries) > 0 }

// HasChildProfile reports whether a bridge of this profile relays commands for devices of profileName.
func (p *Profile) HasChildProfile(profileName string) bool {
	return slices.Contains(p.spec.Carries, profileName)
}

// IsCallRequest reports whether the gateway sends the device's commands on a topic.
func (p *Profile) IsCallRequest(name, text string) bool {
	last := p.request[len(p.request)-1]
	if methods := p.spec.Request.Methods; len(methods) > 0 && last.placeholder == methodPlaceholder &&
		!slices.ContainsFunc(methods, func(method string) bool { return strings.HasSuffix(text, last.text+method) }) {
		return false
	}
	_, ok := p.request.match(name, text)
	return ok
}

// RequestFilter is the subscription that a device needs to get its commands.
func (p *Profile) RequestFilter(name string) string { return p.request.buildFilter(name) }

// ReplyFilters are the subscriptions that bring one device's replies. One may cover another.
func (p *Profile) ReplyFilters(name string) []string {
	filters := make([]string, len(p.replies))
	for i, reply := range p.replies {
		filters[i] = reply.buildFilter(name)
	}
	return filters
}

// MatchesRequestFilter reports whether a subscription would get commands, whatever their id.
func (p *Profile) MatchesRequestFilter(name, filter string) bool {
	const impossibleID = "\x00"
	if !topic.Overlap(filter, p.request.buildFilterWithID(name, impossibleID)) {
		return false
	}
	return strings.ContainsAny(filter, "+#") || p.IsCallRequest(name, filter)
}

// OwnsTopic reports whether a topic or filter is within the device's topic prefixes.
func (p *Profile) OwnsTopic(name, text string) bool {
	return slices.ContainsFunc(p.topicPrefixes, func(prefix template) bool {
		rest, ok := strings.CutPrefix(text, prefix[0].text)
		if rest, found := strings.CutPrefix(rest, name); ok && found {
			return topic.HasPrefix(rest, prefix[1:].String())
		}
		return false
	})
}
