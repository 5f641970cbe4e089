package inbound

import "time"

// Settings bound the calls from devices, under inbound: in the config. Each applies to one node.
type Settings struct {
	Device       int           `json:"device" min:"1"`
	Global       int           `json:"global" min:"1"`
	MaxRequest   int           `json:"maxRequest" min:"1" unit:"bytes"`
	MaxResult    int           `json:"maxResult" min:"1" unit:"bytes"`
	RepeatWindow time.Duration `json:"repeatWindow"`
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	return Settings{
		Device: 16, Global: 1000, MaxRequest: 256 << 10, MaxResult: 256 << 10,
		// A client retransmits only after its keepalive, commonly 1 or 2 minutes, has detected the broken connection.
		RepeatWindow: 5 * time.Minute,
	}
}
