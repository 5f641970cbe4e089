package remote

import "fmt"

// A reasonCode is the broker's result in a CONNACK, SUBACK, PUBACK or DISCONNECT. As an error it is a rejection.
type reasonCode byte

const (
	reasonNoSubscribers        reasonCode = 0x10
	reasonUnspecified          reasonCode = 0x80 // the lowest failure code, and the only one of an MQTT 3.1.1 SUBACK
	reasonNotAuthorized        reasonCode = 0x87
	reasonTopicNameInvalid     reasonCode = 0x90
	reasonPacketTooLarge       reasonCode = 0x95
	reasonQuotaExceeded        reasonCode = 0x97
	reasonWildcardsUnsupported reasonCode = 0xA2
)

var reasonDescriptions = map[reasonCode]string{
	reasonUnspecified:          "unspecified: check the broker's ACL, its limits and its log",
	0x81:                       "malformed packet",
	0x82:                       "protocol error",
	0x83:                       "implementation specific error",
	0x85:                       "client identifier not valid: check broker.clientId",
	reasonNotAuthorized:        "not authorized: check the broker's ACL",
	0x88:                       "server unavailable",
	0x89:                       "server busy",
	0x8A:                       "banned",
	0x8B:                       "server shutting down",
	0x8D:                       "keep alive timeout",
	0x8E:                       "session taken over: another client uses broker.clientId",
	0x8F:                       "topic filter invalid",
	reasonTopicNameInvalid:     "topic name invalid",
	0x93:                       "receive maximum exceeded",
	reasonPacketTooLarge:       "packet too large: check broker.maxPacket",
	0x96:                       "message rate too high",
	reasonQuotaExceeded:        "quota exceeded: check the broker's limits",
	0x98:                       "administrative action",
	0x99:                       "payload format invalid",
	0x9F:                       "connection rate exceeded",
	0xA0:                       "maximum connect time",
	reasonWildcardsUnsupported: "wildcard subscriptions not supported",
}

func (code reasonCode) Error() string {
	text := fmt.Sprintf("the reason code %#x", byte(code))
	if description := reasonDescriptions[code]; description != "" {
		text += " (" + description + ")"
	}
	return text
}
