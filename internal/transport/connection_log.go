package transport

import (
	"time"

	"github.com/twoway/twoway/internal/registry"
)

// ConnectionLog receives the connections and failed logins of devices. Except for RecordFailedLogin, its methods do
// not block, and may be called under any lock.
type ConnectionLog interface {
	RecordConnect(connection Connection)
	RecordDisconnect(connection Connection)
	// RecordPresence receives what a bridge or an external broker reports, which may repeat the previous report.
	RecordPresence(connection Connection, isOnline bool)
	// RecordFailedLogin may read the database.
	RecordFailedLogin(login *FailedLogin)
}

// Connection describes a device's own connection, or its link through another device.
type Connection struct {
	DeviceID string
	Address  string // empty unless the connection is the device's own
	Protocol string
	Via      string // the id of the gateway or bridge

	// The remaining fields describe a connection that has ended.
	Since, LastPacketAt time.Time
	Reason              string
}

// FailedLogin is a rejected MQTT connection, or a device's rejected HTTP request.
type FailedLogin struct {
	Address  string
	Protocol string // empty if the client was rejected before it named one
	IsHTTP   bool
	Reason   string // holds no part of Credentials

	// DeviceID is the device as which the client had authenticated, if any.
	DeviceID string
	// CertificateName is the Common Name of the client's certificate, which may have failed verification.
	CertificateName string
	// Credentials may hold a token in any field, so none may be logged or stored.
	Credentials registry.Credentials

	HasBadCredentials bool // Credentials match no device or API key
	IsUnavailable     bool // the gateway is overloaded or its database has failed, so the login must cause no query
}

type nopConnectionLog struct{}

func (nopConnectionLog) RecordConnect(Connection)        {}
func (nopConnectionLog) RecordDisconnect(Connection)     {}
func (nopConnectionLog) RecordPresence(Connection, bool) {}
func (nopConnectionLog) RecordFailedLogin(*FailedLogin)  {}

// RecordSharedPresence passes the presence of a device on a SharedTransport to m.ConnectionLog, if it is known.
func (m *Multiplexer) RecordSharedPresence(id string) {
	m.presenceCache.mu.Lock() // keeps concurrent reports in the order in which they read the presence
	defer m.presenceCache.mu.Unlock()
	for _, transport := range m.sharedTransports {
		var d Diagnosis
		transport.Describe(id, &d)
		if isOnline := d.Presence == PresenceOnline; isOnline || d.Presence == PresenceOffline {
			m.ConnectionLog.RecordPresence(Connection{DeviceID: id, Reason: d.LastDisconnect.Reason}, isOnline)
		}
	}
}

// GetLastSeen returns the last time at which d shows the device to be alive, or the zero time.
func (d *Diagnosis) GetLastSeen() time.Time {
	if d.Presence == PresenceOnline {
		return time.Now()
	}
	return d.LastPacketAt
}

// GetLastSeen is Diagnosis.GetLastSeen for what this node has in memory.
func (m *Multiplexer) GetLastSeen(id string) time.Time {
	var d Diagnosis
	for _, transport := range m.transports {
		transport.Describe(id, &d)
	}
	return d.GetLastSeen()
}

// ListConnected lists the devices that are connected to this node and, with includeShared, those that are online on a
// SharedTransport. It may read the database, and may list a device twice.
func (m *Multiplexer) ListConnected(includeShared bool) []string {
	ids := m.ListUnsubscribed()
	for _, transport := range m.transports {
		if _, isLocal := transport.(LocalTransport); isLocal || includeShared {
			transport.EachOnline(func(id string) { ids = append(ids, id) })
		}
	}
	return ids
}
