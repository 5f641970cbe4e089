package mqttbridge

import (
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

// A result must go to a reserved topic of the device that has called, with the same request id.
func FuzzFindResultTopic(f *testing.F) {
	for _, seed := range []string{
		"devices/locker/rpc/invoke/1", "devices/hall/locker/rpc/invoke/1", "devices/locker/rpc/invoke/",
		"devices/locker/rpc/invoke/1/2", "devices/locker2/rpc/invoke/1", "devices/locker/rpc/result/1",
	} {
		f.Add(seed)
	}
	device := &registry.Device{ID: "locker", Profile: registry.DefaultProfile, Topic: "hall/locker"}
	f.Fuzz(func(t *testing.T, topicName string) {
		resultTopic := FindResultTopic(device, topicName)
		if resultTopic == "" {
			return
		}
		for _, reserved := range []string{topicName, resultTopic} {
			if !MayBeInvocationTopic(reserved) || !IsInvocationTopic(device, reserved) {
				t.Errorf("%q is not reserved", reserved)
			}
		}
		if expected := strings.Replace(topicName, invokeInfix, resultInfix, 1); resultTopic != expected {
			t.Errorf("the result topic is %q, expected %q", resultTopic, expected)
		}
	})
}
