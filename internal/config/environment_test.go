package config

import (
	"strings"
	"testing"
)

func TestFlagOverridesVariableAndAlias(t *testing.T) {
	c, warnings, err := Load(Sources{
		Environment: []string{
			"GATEWAY_HTTP_ADDR=:1", "GATEWAY_MQTT=:2", "GATEWAY_MQTT_MAX_UNSENT=1MiB", "GATEWAY_NODE=",
			"GATEWAY_API_KEY= sixteen-letters!\n", "PATH=/bin",
		},
		Flags: []Flag{{"--http", "http", ":3"}},
	})
	if err != nil || len(warnings) > 0 || c.HTTP.Addr != ":3" || c.MQTT.Addr != ":2" || c.MQTT.MaxUnsent != 1<<20 ||
		c.APIKey != "sixteen-letters!" {
		t.Errorf("got %+v, %v and %v", c, warnings, err)
	}
}

func TestVariableErrorNamesVariableAndOmitsKey(t *testing.T) {
	for entry, expected := range map[string]string{
		"GATEWAY_LIMITS_DEVICE=0":                  "GATEWAY_LIMITS_DEVICE: limits.device",
		"GATEWAY_LIMITS_DEVICEQUEUE=1":             `"GATEWAY_LIMITS_DEVICE_QUEUE"`,
		"GATEWAY_APIKEY=secret-of-enough-letters":  `"GATEWAY_API_KEY"`,
		"GATEWAY_API_KEY=secret":                   "16 characters",
		"GATEWAY_API_KEY=secret-in\ntwo-long-rows": "one line",
	} {
		_, _, err := Load(Sources{Environment: []string{entry}})
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v, expected %s", entry, err, expected)
		}
	}
}

func TestKubernetesVariablesOnlyWarn(t *testing.T) {
	environment := []string{
		"GATEWAY_PORT=tcp://gateway:80", "GATEWAY_SERVICE_HOST=gateway", "GATEWAY_PORT_80_TCP_ADDR=gateway",
	}
	if _, warnings, err := Load(Sources{Environment: environment}); err != nil || len(warnings) != len(environment) {
		t.Errorf("got %v and %v", warnings, err)
	}
}
