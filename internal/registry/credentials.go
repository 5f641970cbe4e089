package registry

import "cmp"

// Credentials are the authentication fields of an MQTT CONNECT packet.
type Credentials struct{ Username, Password, ClientID string }

// Authenticate returns the device that credentials identify, or nil. The token is the Password, with the device's
// username or else its id as Username; or the Username; or the ClientID, for a device that has a clientId and was given
// no token.
func (d *Devices) Authenticate(credentials Credentials) (*Device, error) {
	if credentials.Password != "" {
		device, err := d.FindByToken(credentials.Password)
		isMatch := credentials.matchesClientID(device) && credentials.Username == cmp.Or(device.Username, device.ID)
		if err != nil || isMatch {
			return device, err
		}
	}
	device, err := d.FindByToken(cmp.Or(credentials.Username, credentials.ClientID))
	if err != nil || !credentials.matchesClientID(device) || device.Username != "" ||
		(credentials.Username == "" && device.ClientID == "") {
		return nil, err
	}
	return device, nil
}

func (c Credentials) matchesClientID(device *Device) bool {
	return device != nil && (device.ClientID == "" || device.ClientID == c.ClientID)
}
