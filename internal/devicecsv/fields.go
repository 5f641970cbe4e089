package devicecsv

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

type (
	device = registry.Device
	change = registry.DeviceChange
)

// A field maps a column to a device attribute.
type field struct {
	name    string   // in the API, and in an export's header
	aliases []string // alternative headers, normalized
	get     func(*device) string
	set     func(c *change, value string) error
}

var (
	idField = &field{
		"id", []string{"deviceid"}, func(d *device) string { return d.ID },
		func(c *change, value string) error {
			c.ID = value
			return nil
		},
	}
	nameField = newTextField("name", []string{"devicename"},
		func(d *device) string { return d.Name }, func(c *change) **string { return &c.Name })

	// A ThingsBoard file may have a column for each kind of secret, of which a row fills one.
	tokenField    = &field{name: "token", aliases: []string{"accesstoken", "devicetoken"}, set: setToken}
	passwordField = &field{name: "token", aliases: []string{"password", "mqttpassword"}, set: setToken}

	sasKeysField = &field{name: "sasKeys", set: setSASKeys}
	// An export has this column only if one of its devices is disabled.
	disabledField = newBoolField("disabled", nil,
		func(d *device) bool { return d.Disabled }, func(c *change) **bool { return &c.Disabled })

	exportedFields = []*field{
		idField, nameField,
		newTextField("profile", nil,
			func(d *device) string { return d.Profile }, func(c *change) **string { return &c.Profile }),
		newTextField("topic", nil,
			func(d *device) string { return d.Topic }, func(c *change) **string { return &c.Topic }),
		{"maxInFlight", nil, formatMaxInFlight, setMaxInFlight},
		newBoolField("gateway", []string{"isgateway"},
			func(d *device) bool { return d.Gateway }, func(c *change) **bool { return &c.Gateway }),
		newTextField("via", nil,
			func(d *device) string { return d.Via }, func(c *change) **string { return &c.Via }),
		newTextField("uuid", nil,
			func(d *device) string { return d.UUID }, func(c *change) **string { return &c.UUID }),
		newTextField("username", []string{"mqttusername"},
			func(d *device) string { return d.Username }, func(c *change) **string { return &c.Username }),
		newTextField("clientId", []string{"mqttclientid"},
			func(d *device) string { return d.ClientID }, func(c *change) **string { return &c.ClientID }),
	}

	fieldsByHeader = indexFields()
)

func indexFields() map[string]*field {
	byHeader := map[string]*field{}
	for _, f := range append([]*field{passwordField, tokenField, sasKeysField, disabledField}, exportedFields...) {
		byHeader[normalizeHeader(f.name)] = f
		for _, alias := range f.aliases {
			byHeader[alias] = f
		}
	}
	return byHeader
}

func newTextField(name string, aliases []string, get func(*device) string, target func(*change) **string) *field {
	return &field{name, aliases, get, func(c *change, value string) error {
		*target(c) = &value
		return nil
	}}
}

func newLabelField(label string) *field {
	return &field{name: registry.LabelField + label, set: func(c *change, value string) error {
		if c.Labels == nil {
			c.Labels = map[string]*string{}
		}
		c.Labels[label] = &value
		return nil
	}}
}

func setToken(c *change, value string) error {
	switch {
	case value == "": // the registry would generate a new token for an empty one
	case c.Token != nil:
		return errors.New("the row has both a token and a password; a device has one secret")
	default:
		c.Token = &value
	}
	return nil
}

func formatMaxInFlight(d *device) string {
	if d.MaxInFlight == 0 {
		return ""
	}
	return strconv.Itoa(d.MaxInFlight)
}

func setMaxInFlight(c *change, value string) error {
	// A column may be formatted with decimal places. Three digits are rejected, because they may be a thousands group.
	digits := value
	for _, decimals := range []string{".0", ",0", ".00", ",00"} {
		if whole, found := strings.CutSuffix(value, decimals); found {
			digits = whole
		}
	}
	n, err := strconv.Atoi(digits)
	if err != nil {
		return fmt.Errorf("%.40q must be a whole number, without separators", value)
	}
	c.MaxInFlight = &n
	return nil
}

// setSASKeys accepts keys that are separated by white space, commas or semicolons, none of which base64 has.
func setSASKeys(c *change, value string) error {
	c.SASKeys = new(strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(value)))
	return nil
}

// newBoolField returns a field whose cell is empty in an export if it is false.
func newBoolField(name string, aliases []string, get func(*device) bool, target func(*change) **bool) *field {
	format := func(d *device) string {
		if get(d) {
			return "true"
		}
		return ""
	}
	return &field{name, aliases, format, func(c *change, value string) error {
		switch strings.ToLower(value) {
		case "true", "yes", "y", "1":
			*target(c) = new(true)
		case "false", "no", "n", "0":
			*target(c) = new(false)
		default:
			return fmt.Errorf("%.40q must be true or false, yes or no, or 1 or 0", value)
		}
		return nil
	}}
}
