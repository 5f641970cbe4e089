package azure

import (
	"net/url"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/topic"
)

const (
	telemetryReportName = "telemetry"
	contentTypeProperty = "$.ct"
)

// parseTelemetryTopic returns what follows devices/{deviceID}/messages/events/ in topicName.
func parseTelemetryTopic(deviceID, topicName string) (encodedProperties string, isTelemetry bool) {
	const eventsSuffix = "/messages/events"
	suffix, hasRoot := strings.CutPrefix(topicName, registry.DefaultTopicPrefix(""))
	suffix, hasID := strings.CutPrefix(suffix, deviceID)
	if !hasRoot || !hasID || !topic.HasPrefix(suffix, eventsSuffix) {
		return "", false
	}
	return strings.TrimPrefix(suffix[len(eventsSuffix):], "/"), true
}

// parseProperties decodes the `name=value&…` of a telemetry topic. $.ct is the content type.
func parseProperties(encoded string) (contentType string, properties []packets.UserProperty) {
	for pair := range strings.SplitSeq(strings.TrimSuffix(encoded, "/"), "&") {
		name, value, _ := strings.Cut(pair, "=")
		switch property := (packets.UserProperty{Key: decodeProperty(name), Val: decodeProperty(value)}); property.Key {
		case "":
		case contentTypeProperty:
			contentType = property.Val
		default:
			properties = append(properties, property)
		}
	}
	return contentType, properties
}

// decodeProperty returns encoded unchanged if the result would not be a valid MQTT string, which would make a
// subscriber disconnect.
func decodeProperty(encoded string) string {
	decoded, err := url.PathUnescape(encoded)
	if err != nil || !topic.IsValidText(decoded) {
		return encoded
	}
	return decoded
}

// republishTelemetry passes the properties in the topic of m to MQTT 5 subscribers.
func republishTelemetry(conn broker.Connection, m *broker.Message) *broker.ReasonError {
	encodedProperties, _ := parseTelemetryTopic(conn.Device().ID, m.Topic)
	if encodedProperties != "" {
		m = m.WithProperties(parseProperties(encodedProperties))
	}
	return conn.RepublishAsReport(telemetryReportName, m)
}
