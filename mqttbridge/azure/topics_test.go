package azure

import (
	"slices"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge/topic"
)

func TestUsernameNamesItsDeviceAndSDK(t *testing.T) {
	const nodeQuery = "?api-version=2021-04-12&DeviceClientType=azure-iot-device%2F1.18.4%20(node%20v26.0.0%3B%20x64)"
	for _, c := range []struct {
		text                   string
		namesDevice, isNodeSDK bool
	}{
		{"hub:8883/a:b/" + nodeQuery, true, true},
		{"hub/a%3Ab/?api-version=2019-10-01&DeviceClientType=azure-iot-device-iothub-py%2F2.14.0", true, false},
		{"hub/a:b/api-version=2016-11-14", true, false},
		{"hub/a:b", true, false},
		{"hub/a:bc/" + nodeQuery, false, true},
		{"a:b", false, false},
	} {
		user := parseUsername(c.text)
		if user.namesDevice("a:b") != c.namesDevice || user.isNodeSDK() != c.isNodeSDK {
			t.Errorf("%+v was parsed as %+v", c, user)
		}
	}
}

func TestPropertiesAreDecodedUnlessInvalid(t *testing.T) {
	contentType, properties := parseProperties("%24.ct=application%2Fjson&a%2Fb=c%20d+e&flag&nul=%00&cut=%2&")
	expected := []packets.UserProperty{
		{Key: "a/b", Val: "c d+e"}, {Key: "flag"}, {Key: "nul", Val: "%00"}, {Key: "cut", Val: "%2"},
	}
	if contentType != "application/json" || !slices.Equal(properties, expected) {
		t.Errorf("got the content type %q and the properties %+v", contentType, properties)
	}
}

func FuzzTopicsYieldValidMQTTStrings(f *testing.F) {
	f.Add("devices/d/messages/events/%24.ct=a%00&b=%ff")
	f.Add("devices/d2/messages/events")
	f.Add("$iothub/twin/GET/?$version=1&$rid=7")
	f.Add("$iothub/twin/PATCH/properties/reported/?$rid=a/b?c")
	f.Fuzz(func(t *testing.T, topicName string) {
		parseUsername(topicName)
		if topic.CheckName(topicName) != nil {
			return
		}
		encoded, isTelemetry := parseTelemetryTopic("d", topicName)
		if isTelemetry != topic.Covers("devices/d/messages/events/#", topicName) {
			t.Errorf("isTelemetry is %v for %q", isTelemetry, topicName)
		}
		contentType, properties := parseProperties(encoded)
		for _, property := range append(properties, packets.UserProperty{Val: contentType}) {
			if !topic.IsValidText(property.Key) || !topic.IsValidText(property.Val) {
				t.Errorf("%q has the property %+v", topicName, property)
			}
		}
		_, requestID := parseTwinTopic(topicName)
		responseTopic := formatTwinResponseTopic(200, requestID)
		_, echoedID := parseTwinTopic(responseTopic)
		if echoedID != requestID || !topic.IsValidText(responseTopic) || strings.ContainsAny(responseTopic, "+#") {
			t.Errorf("%q gets its response on %q", topicName, responseTopic)
		}
	})
}
