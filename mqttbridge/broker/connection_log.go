package broker

import (
	"crypto/tls"
	"errors"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

// recordFailedLogin logs the rejection of c, which is in the chain of cause. connect may be incomplete.
// It may read the database.
func (c *conn) recordFailedLogin(connect *packets.Packet, pending *pendingSocket, rejection *ReasonError, cause error) {
	login := &transport.FailedLogin{
		Address: c.remoteAddress(), Reason: rejection.text, DeviceID: pending.deviceID, CertificateName: c.certificateName(),
		HasBadCredentials: rejection == errBadCredentials, IsUnavailable: rejection.code == packets.ErrServerUnavailable,
	}
	if protocolNames[c.version] != "" {
		login.Protocol = c.describeProtocol()
	}
	invalid, hasInvalidCertificate := errors.AsType[*tls.CertificateVerificationError](cause)
	if hasInvalidCertificate && len(invalid.UnverifiedCertificates) > 0 {
		login.CertificateName = invalid.UnverifiedCertificates[0].Subject.CommonName
	}
	// An application's user name and client id are arbitrary, and say nothing about a device.
	if params := &connect.Connect; c.broker.findKey(params) == nil {
		login.Credentials = registry.Credentials{
			Username: string(params.Username), Password: string(params.Password), ClientID: params.ClientIdentifier,
		}
	}
	c.broker.Bridge.ConnectionLog.RecordFailedLogin(login)
}

func (d *deviceClient) recordConnect() {
	d.broker.Bridge.ConnectionLog.RecordConnect(transport.Connection{
		DeviceID: d.ID, Address: d.remoteAddress(), Protocol: d.describeProtocol(),
	})
}

func (d *deviceClient) recordDisconnect(reason *ReasonError) {
	d.broker.Bridge.ConnectionLog.RecordDisconnect(transport.Connection{
		DeviceID: d.ID, Address: d.remoteAddress(), Since: d.connectedAt, LastPacketAt: d.lastPacketAt(), Reason: reason.text,
	})
}

// recordSubDeviceLink records that l replaces previous, which may be nil, as the link of a device. It is called under
// connectionTable.mu.
func (l *link) recordSubDeviceLink(previous *link) {
	isSameGateway := previous != nil && previous.isRelayed() && l.isRelayed() && previous.client.ID == l.client.ID
	if isSameGateway {
		l.linkedAfter = previous.getLinkTime().Sub(l.client.connectedAt)
		return
	}
	if previous != nil && previous.isRelayed() {
		previous.recordSubDeviceUnlink(errTakenOver.text)
	}
	if l.isRelayed() {
		l.linkedAfter = time.Since(l.client.connectedAt)
		l.client.broker.Bridge.ConnectionLog.RecordConnect(transport.Connection{DeviceID: l.deviceID, Via: l.client.ID})
	}
}

func (l *link) getLinkTime() time.Time { return l.client.connectedAt.Add(l.linkedAfter) }

func (l *link) recordSubDeviceUnlink(reason string) {
	l.client.broker.Bridge.ConnectionLog.RecordDisconnect(transport.Connection{
		DeviceID: l.deviceID, Via: l.client.ID, Since: l.getLinkTime(), LastPacketAt: l.client.lastPacketAt(), Reason: reason,
	})
}

// recordChildPresence records what bridge d has published about childID.
func (d *deviceClient) recordChildPresence(childID string, isOnline bool) {
	connection := transport.Connection{DeviceID: childID, Via: d.ID}
	if !isOnline {
		connection.Reason = "its bridge reports that it is offline"
	}
	d.broker.Bridge.ConnectionLog.RecordPresence(connection, isOnline)
}
