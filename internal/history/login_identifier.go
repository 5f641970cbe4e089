package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

const (
	// identificationTimeout bounds the queries for one failed login, including the wait for those of others.
	identificationTimeout = 2 * time.Second
	maxReplacedTokens     = 50_000
)

// A loginIdentifier finds the device that a failed login claims to be.
type loginIdentifier struct {
	store   Store
	devices *registry.Devices
	// queryPermit keeps a flood of failed logins to one database connection.
	queryPermit    *semaphore.Weighted
	replacedTokens *otter.Cache[auth.Hash, tokenOwner]
}

type tokenOwner struct{ id, uuid string }

func newLoginIdentifier(options Options) *loginIdentifier {
	return &loginIdentifier{
		store: options.Store, devices: options.Transports.Devices, queryPermit: semaphore.NewWeighted(1),
		replacedTokens: otter.Must(&otter.Options[auth.Hash, tokenOwner]{MaximumSize: maxReplacedTokens}),
	}
}

func (i *loginIdentifier) recordTokenChange(before, after *registry.Device) {
	if before.TokenHash != after.TokenHash {
		i.replacedTokens.Invalidate(after.TokenHash)
		i.replacedTokens.Set(before.TokenHash, tokenOwner{after.ID, after.UUID})
	}
}

// identify returns the id of the device, or "". reason is set if it is more specific than login.Reason.
func (i *loginIdentifier) identify(login *transport.FailedLogin) (deviceID, reason string) {
	if login.DeviceID != "" {
		return login.DeviceID, ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), identificationTimeout)
	defer cancel()
	if login.IsUnavailable {
		cancel()
	}
	c := login.Credentials
	var hashes []auth.Hash
	for _, field := range []string{c.Password, c.Username, c.ClientID} {
		if field != "" {
			hashes = append(hashes, auth.HashSecret(field))
		}
	}
	for _, findDevice := range []func() *registry.Device{ // from the most to the least reliable claim
		func() *registry.Device { return i.findByID(ctx, login.CertificateName) },
		func() *registry.Device { return i.findByID(ctx, c.Username) },
		func() *registry.Device { return i.findByReplacedToken(ctx, hashes) },
		func() *registry.Device { return i.findByToken(ctx, c.Password) },
		func() *registry.Device { return i.findByToken(ctx, cmp.Or(c.Username, c.ClientID)) },
		func() *registry.Device { return i.findByID(ctx, c.ClientID) },
		func() *registry.Device { return i.findByLoginName(ctx, c) },
	} {
		device := findDevice()
		switch {
		case device == nil:
		case login.HasBadCredentials:
			return device.ID, i.describeMismatch(device, hashes)
		default:
			return device.ID, ""
		}
	}
	return "", ""
}

func (i *loginIdentifier) describeMismatch(device *registry.Device, hashes []auth.Hash) string {
	wasReplaced := func(hash auth.Hash) bool {
		owner, _ := i.replacedTokens.GetIfPresent(hash)
		return owner.id == device.ID
	}
	switch {
	case slices.ContainsFunc(hashes, device.HasToken):
		return "the token is valid, but the user name or client id is not the one that the device must use"
	case slices.ContainsFunc(hashes, wasReplaced):
		return "the token has been replaced"
	}
	return "the credentials are not those of the device"
}

// findByID does not use registry.Devices.Find, whose cache a flood of unknown ids would fill.
func (i *loginIdentifier) findByID(ctx context.Context, id string) *registry.Device {
	if device, isKnown := i.devices.Peek(id); isKnown {
		return device
	}
	return i.runQuery(ctx, func() (*registry.Device, error) { return i.store.Device(ctx, id) })
}

func (i *loginIdentifier) findByReplacedToken(ctx context.Context, hashes []auth.Hash) *registry.Device {
	for _, hash := range hashes {
		owner, isReplaced := i.replacedTokens.GetIfPresent(hash)
		if !isReplaced {
			continue
		}
		// Peek may omit the UUID. Another one is that of a later device with the same id.
		if device := i.findByID(ctx, owner.id); device != nil && cmp.Or(device.UUID, owner.uuid) == owner.uuid {
			return device
		}
	}
	return nil
}

func (i *loginIdentifier) findByToken(ctx context.Context, token string) *registry.Device {
	if token == "" {
		return nil
	}
	return i.runQuery(ctx, func() (*registry.Device, error) { return i.store.DeviceByToken(ctx, auth.HashSecret(token)) })
}

func (i *loginIdentifier) findByLoginName(ctx context.Context, c registry.Credentials) *registry.Device {
	if c.Username == "" && c.ClientID == "" {
		return nil
	}
	return i.runQuery(ctx, func() (*registry.Device, error) {
		return i.store.DeviceByLoginName(ctx, c.Username, c.ClientID)
	})
}

// runQuery returns nil if query fails or ctx ends.
func (i *loginIdentifier) runQuery(ctx context.Context, query func() (*registry.Device, error)) *registry.Device {
	if err := i.queryPermit.Acquire(ctx, 1); err != nil {
		return nil
	}
	defer i.queryPermit.Release(1)
	device, _ := query()
	return device
}
