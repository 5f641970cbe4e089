package mqttbridge

import (
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

// The levels between a device's prefix and the request id, in the native topics of calls from devices.
const (
	invokeInfix = "/rpc/invoke/"
	resultInfix = "/rpc/result/"
)

// maxRequestIDBytes bounds the last level of an invoke topic, which the gateway repeats in the result topic.
const maxRequestIDBytes = 128

// InvokeFilterSuffix ends every filter of FormatInvokeFilter.
const InvokeFilterSuffix = invokeInfix + "+"

// FormatInvokeFilter returns the filter of the invoke topics of the devices whose names are namePrefix and one level.
func FormatInvokeFilter(namePrefix string) string {
	return registry.DefaultTopicPrefix(namePrefix+"+") + InvokeFilterSuffix
}

// MayBeInvocationTopic is a test without lookups that every topic of IsInvocationTopic passes.
func MayBeInvocationTopic(topicName string) bool {
	return strings.Contains(topicName, "/rpc/invoke") || strings.Contains(topicName, "/rpc/result")
}

// IsInvocationTopic reports whether topicName is an invoke or result topic of device, or the parent or a descendant of
// one, which a subscription with # also matches.
func IsInvocationTopic(device *registry.Device, topicName string) bool {
	for _, name := range listTopicNames(device) {
		suffix, isBelowPrefix := strings.CutPrefix(topicName+"/", registry.DefaultTopicPrefix(name))
		if isBelowPrefix && (strings.HasPrefix(suffix, invokeInfix) || strings.HasPrefix(suffix, resultInfix)) {
			return true
		}
	}
	return false
}

// FindResultTopic returns the topic for the result of a message on topicName, or "" unless that is an invoke topic of
// device.
func FindResultTopic(device *registry.Device, topicName string) string {
	for _, name := range listTopicNames(device) {
		prefix := registry.DefaultTopicPrefix(name)
		requestID, isInvoke := strings.CutPrefix(topicName, prefix+invokeInfix)
		if isInvoke && requestID != "" && len(requestID) <= maxRequestIDBytes && !strings.Contains(requestID, "/") {
			return prefix + resultInfix + requestID
		}
	}
	return ""
}

// listTopicNames returns the values of {device} in those topics: the id, and the topic of a native device.
func listTopicNames(device *registry.Device) [2]string {
	if device.Profile == registry.DefaultProfile {
		return [2]string{device.ID, device.TopicName()}
	}
	return [2]string{device.ID, device.ID}
}
