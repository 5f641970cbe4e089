package broker_test

import (
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/thingsboard"
)

func init() {
	broker.NewTestTopicHandler = func(options broker.Options) broker.TopicHandler {
		return thingsboard.NewHandler(thingsboard.Options{
			Settings: options.Settings, Bridge: options.Bridge, DeviceState: options.DeviceState,
		})
	}
}
