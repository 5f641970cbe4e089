package history

import (
	"cmp"
	"time"

	"github.com/twoway/twoway/internal/transport"
)

const (
	// A device gets failedLoginBurst entries for failed logins at once, and then one in each failedLoginInterval.
	failedLoginBurst    = 20
	failedLoginInterval = time.Minute

	// The limit on the log lines for failed logins that have an entry.
	entryLinesPerSecond = 10
	entryLineBurst      = 200
)

// RecordFailedLogin implements transport.ConnectionLog. It also logs the login. A device is named by its registered id,
// never by what the client has sent.
func (l *Log) RecordFailedLogin(login *transport.FailedLogin) {
	l.Counters.FailedLogins.Add(1)
	now := time.Now()
	deviceID, reason := l.logins.identify(login)
	attrs := []any{"address", login.Address, "reason", cmp.Or(reason, login.Reason)}
	hasEntry := false
	if deviceID != "" {
		attrs = append(attrs, "device", deviceID)
		hasEntry = l.enqueueFailedLogin(&Row{DeviceID: deviceID, Entry: Entry{
			At: now, Type: TypeLoginFailed, Address: login.Address, Protocol: login.Protocol,
			Reason: truncateReason(cmp.Or(reason, login.Reason)),
		}})
	}
	message := "refused an MQTT connection"
	if login.IsHTTP {
		message = "refused a device's HTTP request"
	}
	writeLine := func() { l.options.Log.Warn(message, attrs...) }
	// Logins with an entry have a limit of their own, so that a flood of others does not hide them.
	if hasEntry && l.entryLineLimiter.Allow() {
		writeLine()
	} else {
		l.otherLineLimiter.Do(writeLine)
	}
}

func (l *Log) enqueueFailedLogin(row *Row) (isAllowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.enqueueLimitedLocked(row, &l.loginLimiter, shareLogins, shareRepeatedLogins)
}
