package config

import (
	"testing"
	"time"
)

func TestDefaultSizesAndTimeouts(t *testing.T) {
	c := Default()
	sizes := [...]int{c.Sizes.Body, c.Sizes.Reply, c.Sizes.Nesting, c.Sizes.Import, c.MQTT.MaxConnect, c.MQTT.MaxUnsent}
	if expected := [...]int{1 << 20, 1 << 20, 256, 64 << 20, 16 << 10, 8 << 20}; sizes != expected {
		t.Errorf("the sizes are %v, expected %v", sizes, expected)
	}
	const s = time.Second
	timeouts := [...]time.Duration{
		c.Calls.Timeout, c.Calls.MaxTimeout, c.HTTP.HeaderTimeout, c.HTTP.BodyTimeout, c.MQTT.ConnectTimeout,
		c.MQTT.AckTimeout, c.ShutdownGrace,
	}
	expected := [...]time.Duration{10 * s, 600 * s, 10 * s, 30 * s, 10 * s, 30 * s, 20 * s}
	if timeouts != expected {
		t.Errorf("the timeouts are %v, expected %v", timeouts, expected)
	}
}
