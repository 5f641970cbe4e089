package record

import "time"

// Settings are the retention limits, under records: in the config.
type Settings struct {
	Count          int           `json:"count"` // cached ordinary calls: Count in each of the caches of selectCache
	Bytes          int           `json:"bytes" unit:"bytes"`
	KeepPersistent time.Duration `json:"keepPersistent"`
	KeepKeyed      time.Duration `json:"keepKeyed"`
	MaxStored      int64         `json:"maxStored" min:"1" unit:"bytes"` // stored bytes at which new calls are rejected
}

// DefaultSettings returns the default retention limits.
func DefaultSettings() Settings {
	return Settings{
		Count: 20_000, Bytes: 64 << 20,
		KeepPersistent: 7 * 24 * time.Hour, KeepKeyed: 24 * time.Hour, MaxStored: 16 << 30,
	}
}
