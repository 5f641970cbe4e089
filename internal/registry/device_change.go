package registry

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/text/unicode/norm"

	"github.com/twoway/twoway/internal/auth"
)

// DeviceChange creates a device or changes one. A nil field keeps the stored
// value, and a pointer to the zero value clears it.
type DeviceChange struct {
	ID          string
	Token       *string // if empty, a token is generated
	Name        *string
	Profile     *string
	Topic       *string
	ClearLabels bool
	Labels      map[string]*string // nil removes a label
	MaxInFlight *int
	Gateway     *bool
	Via         *string
	UUID        *string
	Username    *string
	ClientID    *string
	Disabled    *bool
	SASKeys     *[]string // in base64
	// TokenGrace is how long the earlier tokens stay valid, at most. If it is nil, a different token ends them, and the
	// same token leaves them.
	TokenGrace *time.Duration
	// NeedsToken generates a token for a new device without one, instead of using its client id as its token.
	NeedsToken bool
	// OmitsToken gives a new device without one no token at all. SASKeys imply it.
	OmitsToken bool
	// TokenSeed is a secret that determines a generated token. A change with the same seed reports that token again.
	TokenSeed string `json:"-"`
	// IsCreateOnly rejects the id of an existing device.
	IsCreateOnly bool
	// Revision, unless it is empty, must be that of the stored device. Only Devices.Update checks it.
	Revision string
	// Policy is nil for an admin's change.
	Policy *CreationPolicy `json:"-"`
}

// ChangedFields lists the fields that the change sets, by their names in the API.
func (c *DeviceChange) ChangedFields() (fields []string) {
	for _, field := range []struct {
		name  string
		isSet bool
	}{
		{"token", c.Token != nil},
		{"name", c.Name != nil},
		{"profile", c.Profile != nil},
		{"topic", c.Topic != nil},
		{"labels", c.ClearLabels || len(c.Labels) > 0},
		{"maxInFlight", c.MaxInFlight != nil},
		{"gateway", c.Gateway != nil},
		{"via", c.Via != nil},
		{"uuid", c.UUID != nil},
		{"username", c.Username != nil},
		{"clientId", c.ClientID != nil},
		{"disabled", c.Disabled != nil},
		{"sasKeys", c.SASKeys != nil},
	} {
		if field.isSet {
			fields = append(fields, field.name)
		}
	}
	return fields
}

// LookupKeys returns the ids, token hash and UUID that saving the change is likely to look up.
func (c *DeviceChange) LookupKeys() (ids []string, token auth.Hash, uuid string) {
	var topic, secret string
	assign(&topic, c.Topic)
	assign(&secret, cmp.Or(c.Token, c.ClientID))
	if secret == "" && c.TokenSeed != "" {
		secret = c.generateToken()
	}
	assign(&uuid, c.UUID)
	topic, _, _ = strings.Cut(topic, "/") // the first level may be another device's id
	return []string{c.ID, topic}, auth.HashSecret(secret), strings.ToLower(uuid)
}

// applyTo returns the changed device, and its token if one had to be generated.
// stored is nil for a new device. It validates c.SASKeys, which deviceTx.encryptSASKeys applies.
func (c *DeviceChange) applyTo(stored *Device) (_ *Device, generatedToken string, err error) {
	d := Device{ID: c.ID}
	if stored != nil {
		d = *stored
	} else if c.setsSASKeys() {
		d.Profile = AzureProfile
	}
	if _, err := c.decodeSASKeys(); err != nil {
		return nil, "", err
	}
	assign(&d.Name, c.Name)
	assign(&d.Profile, c.Profile)
	assign(&d.Topic, c.Topic)
	assign(&d.MaxInFlight, c.MaxInFlight)
	assign(&d.Gateway, c.Gateway)
	assign(&d.Disabled, c.Disabled)
	if c.Token != nil || c.setsSASKeys() {
		d.Via = "" // otherwise the gateway that registered the id could impersonate the device
	}
	assign(&d.Via, c.Via)
	assign(&d.UUID, c.UUID)
	assign(&d.Username, c.Username)
	assign(&d.ClientID, c.ClientID)
	d.Profile = cmp.Or(d.Profile, DefaultProfile)
	d.UUID = strings.ToLower(d.UUID)
	d.Labels, err = c.mergeLabels(d.Labels)
	if err != nil {
		return nil, "", err
	}
	if d.UUID == "" {
		d.UUID = uuid.Must(uuid.NewV7()).String()
	}

	usesClientIDAsToken := stored != nil && stored.TokenHash == auth.HashSecret(stored.ClientID)
	switch {
	case c.Token != nil && *c.Token != "":
		if err := checkField("token", *c.Token, maxTextBytes); err != nil {
			return nil, "", err
		}
		d.TokenHash = auth.HashSecret(*c.Token)
	case c.Token == nil && stored == nil && (c.OmitsToken || c.setsSASKeys()):
		d.TokenHash = auth.HashSecret(auth.NewSecret()) // the hash of each device must be unique
	case c.Token == nil && d.Username == "" && d.ClientID != "" &&
		(usesClientIDAsToken || (stored == nil && !c.NeedsToken)):
		d.TokenHash = auth.HashSecret(d.ClientID) // as in ThingsBoard, a client id alone authenticates
	case c.Token != nil || stored == nil || usesClientIDAsToken || c.hasSeededToken(stored):
		generatedToken = c.generateToken()
		d.TokenHash = auth.HashSecret(generatedToken)
	}
	return &d, generatedToken, cmp.Or(c.rotateToken(stored, &d), d.validate())
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// mergeLabels stores names and values in Unicode NFC, so that a selector matches them however they were typed.
func (c *DeviceChange) mergeLabels(stored map[string]string) (map[string]string, error) {
	if c.ClearLabels {
		stored = nil
	}
	if len(c.Labels) == 0 {
		return stored, nil
	}
	labels := map[string]string{}
	maps.Copy(labels, stored)
	isChanged := make(map[string]bool, len(c.Labels))
	for name, value := range c.Labels {
		delete(labels, name)
		name = norm.NFC.String(name)
		if isChanged[name] {
			err := fmt.Errorf("label %.128q is given twice, in different Unicode forms", name)
			return nil, wrapFieldError(LabelField+name, err)
		}
		isChanged[name] = true
		if value == nil {
			delete(labels, name)
		} else {
			labels[name] = norm.NFC.String(*value)
		}
	}
	return labels, nil
}
