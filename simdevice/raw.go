package simdevice

import "strings"

// newRawProtocol passes the payload to a method unchanged, so echo returns any bytes. The profile has no error signal,
// so a failure is the text "error: " and its message.
func newRawProtocol(name string, _ *lamp) protocol {
	base := "devices/" + name + "/raw/"
	return protocol{
		filter: base + "request/+/+", presenceTopic: "devices/" + name + "/status",
		onlinePayload: "online", offlinePayload: "offline",
		parseCommand: func(topic string, payload []byte) (command, bool) {
			method, id, ok := strings.Cut(strings.TrimPrefix(topic, base+"request/"), "/")
			return command{method: method, params: payload, replyTopic: base + "response/" + id}, ok
		},
		buildReply: func(c command, result []byte, err error) []publication {
			if err != nil {
				result = []byte("error: " + err.Error())
			}
			return newPublications(c.replyTopic, result)
		},
	}
}
