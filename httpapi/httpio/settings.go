package httpio

import "time"

// Settings are the deadlines and limits of HTTP, under http: in the config.
type Settings struct {
	HeaderTimeout time.Duration `json:"headerTimeout"`
	BodyTimeout   time.Duration `json:"bodyTimeout"`
	WriteTimeout  time.Duration `json:"writeTimeout"`
	IdleTimeout   time.Duration `json:"idleTimeout"`
	MaxHeader     int           `json:"maxHeader" min:"1024" unit:"bytes"`
	MaxLogouts    int           `json:"maxLogouts" min:"1"`
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	return Settings{
		HeaderTimeout: 10 * time.Second,
		BodyTimeout:   30 * time.Second,
		WriteTimeout:  30 * time.Second,
		IdleTimeout:   2 * time.Minute,
		MaxHeader:     32 << 10,
		MaxLogouts:    10_000,
	}
}

// Sizes are the caps on what callers and devices send, under sizes: in the config.
type Sizes struct {
	Body       int `json:"body" min:"1" unit:"bytes"`
	Reply      int `json:"reply" min:"1" unit:"bytes"`
	Nesting    int `json:"nesting" min:"2"`
	Import     int `json:"import" min:"1" unit:"bytes"`
	Batch      int `json:"batch" min:"1" unit:"bytes"`
	BatchCalls int `json:"batchCalls" min:"1"`
}

// DefaultSizes returns the sizes for an empty config.
func DefaultSizes() Sizes {
	return Sizes{Body: 1 << 20, Reply: 1 << 20, Nesting: 256, Import: 64 << 20, Batch: 32 << 20, BatchCalls: 100_000}
}
