package broker

import "time"

// Settings are the broker's limits and timeouts, under mqtt: in the config.
type Settings struct {
	ConnectTimeout     time.Duration `json:"connectTimeout"`
	AckTimeout         time.Duration `json:"ackTimeout"` // for a command's PUBACK, and for any write
	SessionExpiry      time.Duration `json:"sessionExpiry"`
	MaxConnect         int           `json:"maxConnect" min:"64" unit:"bytes"`
	MaxMessage         int           `json:"maxMessage" min:"1" unit:"bytes"`
	MaxUnsent          int           `json:"maxUnsent" min:"1" unit:"bytes"`
	MaxUnsentTotal     int           `json:"maxUnsentTotal" min:"1" unit:"bytes"`
	MaxConnections     int           `json:"maxConnections" min:"1"`
	MaxConnectionsEach int           `json:"maxConnectionsEach" min:"1"` // per key
	MaxSubscriptions   int           `json:"maxSubscriptions" min:"1"`   // per connection
	MaxFiltersTotal    int           `json:"maxFiltersTotal" min:"1"`
	MaxSessions        int           `json:"maxSessions"`
	MaxSessionsEach    int           `json:"maxSessionsEach"` // per key
	MaxRetained        int           `json:"maxRetained" unit:"bytes"`
	MaxRetainedEach    int           `json:"maxRetainedEach" unit:"bytes"` // per device or key
	MaxSubDevices      int           `json:"maxSubDevices"`
}

// DefaultSettings returns the settings that apply unless the config overrides them.
func DefaultSettings() Settings {
	return Settings{
		ConnectTimeout: 10 * time.Second, AckTimeout: 30 * time.Second, SessionExpiry: 24 * time.Hour,
		MaxConnect: 16 << 10, MaxMessage: 1 << 20, MaxUnsent: 8 << 20, MaxUnsentTotal: 256 << 20,
		MaxConnections: 200_000, MaxConnectionsEach: 10_000, MaxSubscriptions: 1000, MaxFiltersTotal: 500_000,
		MaxSessions: 2000, MaxSessionsEach: 1000,
		MaxRetained: 256 << 20, MaxRetainedEach: 16 << 20, MaxSubDevices: 10_000,
	}
}
