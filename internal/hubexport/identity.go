package hubexport

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

// An identity is one object of the file. Member names are matched in any letter case, as a hub does.
type identity struct {
	id, moduleID   string
	isDisabled     *bool
	authentication authentication
	tags           jsondecode.Value // nil if there are none
	ignoredMembers []string
}

// decodeIdentity reads the next object, and returns its change unless it is a module. warnings may be nil.
func decodeIdentity(r *jsondecode.Reader, warnings *warningSet) (_ registry.DeviceChange, isDevice bool, _ error) {
	var d identity
	err := r.ReadObject(nil, d.setField)
	switch {
	case err != nil:
		return registry.DeviceChange{}, false, err
	case d.id == "":
		return registry.DeviceChange{}, false, apierror.Invalidf("id is required")
	case d.moduleID != "":
		warnings.addWarning(moduleWarning, d.id+"/"+d.moduleID)
		return registry.DeviceChange{}, false, nil
	}
	for _, name := range d.ignoredMembers {
		warnings.addIgnoredMember(name, d.id)
	}
	change := registry.DeviceChange{
		ID: d.id, Profile: new(registry.AzureProfile), Disabled: d.isDisabled, OmitsToken: true,
		SASKeys: d.authentication.selectSASKeys(d.id, warnings),
	}
	change.Labels, err = convertTags(d.tags, d.id, warnings)
	if err != nil {
		err = apierror.Invalidf("tags: %v", err)
	}
	return change, true, err
}

func (d *identity) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch strings.ToLower(name) {
	case "id", "deviceid":
		d.id, err = value.AsScalar()
	case "moduleid":
		d.moduleID, err = value.AsScalar()
	case "status":
		var isDisabled bool
		isDisabled, err = decodeIsDisabled(value)
		d.isDisabled = &isDisabled
	case "authentication":
		err = value.VisitMembers(d.authentication.setField)
	case "tags":
		d.tags = value
	case "importmode":
		err = checkImportMode(value)
	case "etag", "twinetag": // the hub's versions of the identity and the twin
	default:
		if hasContent(value, maxContentDepth) {
			d.ignoredMembers = append(d.ignoredMembers, name)
		}
	}
	return err
}

func decodeIsDisabled(value jsondecode.Value) (bool, error) {
	status, _ := value.AsString()
	switch strings.ToLower(status) {
	case "enabled":
		return false, nil
	case "disabled":
		return true, nil
	}
	return false, errors.New(`must be "enabled" or "disabled"`)
}

// checkImportMode rejects a line of a file that was written for a hub's import, if it would delete its device there.
func checkImportMode(value jsondecode.Value) error {
	mode, err := value.AsString()
	if strings.HasPrefix(strings.ToLower(mode), "delete") {
		return fmt.Errorf("is %.40q, but an import deletes no device; remove the line", mode)
	}
	return err
}

// maxContentDepth reaches the members of properties.desired. It bounds how often hasContent decodes the same bytes.
const maxContentDepth = 2

// hasContent reports whether value holds anything but the defaults and metadata that a hub writes for every device.
func hasContent(value jsondecode.Value, depth int) (isFound bool) {
	switch {
	case value[0] == '[':
		_ = value.VisitElements(func(jsondecode.Value) error {
			isFound = true
			return errIterationStopped
		})
		return isFound
	case value[0] != '{':
		return !value.IsNull() && string(value) != `""` && (depth == 0 || string(value) != "false")
	case depth == 0:
		return true
	}
	err := value.VisitMembers(func(name string, member jsondecode.Value) error {
		isFound = isFound || (!isMetadata(name) && hasContent(member, depth-1))
		return nil
	})
	return isFound || err != nil
}

// isMetadata reports whether name is one that a hub adds to a section of a twin.
func isMetadata(name string) bool {
	return name == "$metadata" || name == "$version" || name == "$etag"
}
