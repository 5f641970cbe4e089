package profile

import (
	"strings"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// checkConnectionTopics rejects the fields that need {device}, if the topics of p do not have it.
func (p *Profile) checkConnectionTopics() error {
	if !p.PerConnection {
		return nil
	}
	spec := &p.spec
	for _, field := range []struct {
		name  string
		isSet bool
	}{
		{"presence.topic", spec.Presence.Topic != ""}, {"reply.isState", spec.Reply.IsState},
		{"owns", len(spec.Owns) > 0}, {"carries", len(spec.Carries) > 0}, {"nestable", spec.Nestable},
	} {
		if field.isSet {
			return newFieldError(field.name, "the field needs {device} in request.topic; "+
				"without it, the topics and the presence are those of the device's connection to the bundled broker")
		}
	}
	p.requestRootLevel, _, _ = strings.Cut(spec.Request.Topic, "/")
	if topicPlaceholderPattern.MatchString(p.requestRootLevel) {
		return newFieldError("request.topic", "a topic without {device} may have no placeholder in its first level")
	}
	return nil
}

// IsConnectionReply reports whether topicName is a reply topic that names no device. Such a message belongs to the
// connection that publishes it.
func (p *Profile) IsConnectionReply(topicName string) bool {
	return p.PerConnection && p.IsReply("", topicName)
}

// IsConnectionFilter reports whether filter subscribes to request topics that name no device. It is false for a filter
// that starts with a wildcard, and for ThingsBoard's topics, which that API authorizes itself.
func (p *Profile) IsConnectionFilter(filter string) bool {
	return p.PerConnection && p != ThingsBoard && topic.HasPrefix(filter, p.requestRootLevel) &&
		p.MatchesRequestFilter("", filter)
}
