package thingsboard

import (
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

// A subDeviceRef is a sub-device as a gateway has named it.
type subDeviceRef struct{ name, id string }

var nameEscaper = strings.NewReplacer("%", "%25", "/", "%2F", "+", "%2B", "#", "%23", "$", "%24")

// newSubDeviceRef percent-encodes a name that is not one topic level. Any other name is its own id.
func newSubDeviceRef(name string) subDeviceRef {
	name = strings.Clone(name) // it outlives its message
	if strings.ContainsAny(name, "/+#") || strings.HasPrefix(name, "$") {
		return subDeviceRef{name, nameEscaper.Replace(name)}
	}
	return subDeviceRef{name, name}
}

// getSubDeviceRef returns the only subDeviceRef that stands for device. The names "a/b" and "a%2Fb" have the same id,
// so the device's name decides between them.
func getSubDeviceRef(device *registry.Device) subDeviceRef {
	if ref := newSubDeviceRef(device.Name); ref.id == device.ID {
		return ref
	}
	return subDeviceRef{device.ID, device.ID}
}
