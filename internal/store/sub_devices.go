package store

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/devicestate"
)

// reservationTTL is how long a reservation counts if its node fails before it registers the sub-device.
const reservationTTL = time.Minute

// SaveSubDevices implements devicestate.Store.
func (s *Store) SaveSubDevices(ctx context.Context, changes []devicestate.SubDeviceChange) error {
	const connect = `INSERT INTO connected_sub_devices (device, gateway)
		SELECT id, via FROM devices WHERE id = $1 AND via = $2
		ON CONFLICT (device) DO UPDATE SET gateway = excluded.gateway
		WHERE connected_sub_devices.gateway <> excluded.gateway`
	const disconnect = "DELETE FROM connected_sub_devices WHERE device = $1 AND gateway = $2"
	return writeEach(ctx, s, changes, func(tx *transaction, change devicestate.SubDeviceChange) error {
		if change.IsConnected {
			return tx.exec(ctx, connect, change.DeviceID, change.GatewayID)
		}
		return tx.exec(ctx, disconnect, change.DeviceID, change.GatewayID)
	})
}

// ListConnectedSubDevices implements devicestate.Store.
func (s *Store) ListConnectedSubDevices(ctx context.Context, gatewayID string) ([]string, error) {
	const query = "SELECT device FROM connected_sub_devices WHERE gateway = $1"
	return selectAll(ctx, s.reader, scanOne[string], query, gatewayID)
}

// ReserveSubDevice implements devicestate.Store.
func (s *Store) ReserveSubDevice(ctx context.Context, gatewayID, deviceID string, maxCount int) (bool, error) {
	// Both counts come from one snapshot, so a registration that commits meanwhile is counted exactly once.
	const countUsed = `SELECT (SELECT count(*) FROM devices WHERE via = $1 AND via <> '' AND id <> $2) +
		(SELECT count(*) FROM sub_device_reservations r WHERE gateway = $1 AND device <> $2
			AND NOT EXISTS (SELECT 1 FROM devices WHERE id = r.device))`
	const deleteObsolete = `DELETE FROM sub_device_reservations WHERE gateway = $1
		AND (expires_at < $2 OR EXISTS (SELECT 1 FROM devices WHERE id = sub_device_reservations.device))`
	const reserve = `INSERT INTO sub_device_reservations (gateway, device, expires_at) VALUES ($1, $2, $3)
		ON CONFLICT (gateway, device) DO UPDATE SET expires_at = excluded.expires_at`
	var isReserved bool
	err := s.writeDeviceState(ctx, func(tx *transaction) error {
		if err := tx.acquireDeviceLock(ctx, subDeviceLock, gatewayID); err != nil {
			return err
		}
		now := time.Now()
		if err := tx.exec(ctx, deleteObsolete, gatewayID, toUnixMicro(now)); err != nil {
			return err
		}
		usedCount, err := selectOne(ctx, tx, scanOne[int], countUsed, gatewayID, deviceID)
		isReserved = usedCount < maxCount
		if err != nil || !isReserved {
			return err
		}
		return tx.exec(ctx, reserve, gatewayID, deviceID, toUnixMicro(now.Add(reservationTTL)))
	})
	return isReserved && err == nil, err
}

// ReleaseSubDevice implements devicestate.Store.
func (s *Store) ReleaseSubDevice(ctx context.Context, gatewayID, deviceID string) error {
	const release = "DELETE FROM sub_device_reservations WHERE gateway = $1 AND device = $2"
	return s.write(ctx, func(tx *transaction) error { return tx.exec(ctx, release, gatewayID, deviceID) })
}
