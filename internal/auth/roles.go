package auth

import (
	"github.com/twoway/twoway/internal/base/apierror"
)

// Each right lists the roles that have it, so a role has no right by default.

// CanCall reports whether the key's role may make and cancel calls, and publish over MQTT.
func (k *Key) CanCall() bool {
	role := k.Current().Role
	return role == Admin || role == Caller
}

// CheckRead rejects a key whose role may read nothing. Every entry point calls it after authentication, unless it
// requires another right.
func (k *Key) CheckRead() error {
	k = k.Current()
	if !k.CanCall() && k.Role != Viewer {
		return apierror.Errorf(apierror.Forbidden,
			"key %q is a %s, which can neither read nor call; use a key with another role", k.Name, k.Role)
	}
	return nil
}

// CheckCreateDevices rejects a key whose role may create no device.
func (k *Key) CheckCreateDevices() error {
	k = k.Current()
	if k.Role != Admin && k.Role != Provisioner {
		return apierror.Errorf(apierror.Forbidden,
			"key %q is a %s, and this needs an admin key or a provisioner key", k.Name, k.Role)
	}
	return nil
}

// CheckAdmin rejects a key that does not have the role Admin.
func (k *Key) CheckAdmin() error {
	k = k.Current()
	if k.Role != Admin {
		return apierror.Errorf(apierror.Forbidden, "key %q is a %s, and this needs an admin key", k.Name, k.Role)
	}
	return nil
}

// CanReadPayloads reports whether the key may see the params and replies of the calls in its scope.
func (k *Key) CanReadPayloads() bool { return k.CanCall() }

// CanReadPackets reports whether the key may see packets' payloads, which may belong to any method.
func (k *Key) CanReadPackets() bool { return k.CanReadPayloads() && k.Current().Methods == nil }

// CanReadLogins reports whether the key may see devices' user names and client ids.
func (k *Key) CanReadLogins() bool { return k.Current().Role == Admin }
