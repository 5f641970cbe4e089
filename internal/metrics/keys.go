package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/internal/auth"
)

// expiryWarningPeriod is how long before its expiry a key counts as expiring.
const expiryWarningPeriod = 7 * 24 * time.Hour

// RegisterKeyGauges registers the metrics that are read from listKeys at each scrape.
func (m *Metrics) RegisterKeyGauges(listKeys func() []*auth.Key) {
	for _, state := range []string{"valid", "expiring", "expired"} {
		m.registerGauge("twoway_keys", "API keys. An expiring one expires within 7 days.",
			prometheus.Labels{"state": state}, func() int { return countKeys(listKeys(), state) })
	}
}

func countKeys(keys []*auth.Key, state string) (count int) {
	now := time.Now()
	for _, key := range keys {
		if getKeyState(key, now) == state {
			count++
		}
	}
	return count
}

func getKeyState(key *auth.Key, now time.Time) string {
	switch {
	case key.HasExpired(now):
		return "expired"
	case key.HasExpired(now.Add(expiryWarningPeriod)):
		return "expiring"
	}
	return "valid"
}
