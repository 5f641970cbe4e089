package thingsboard

import (
	"cmp"
	"net/http"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/registry"
)

type entityID struct {
	Type string `json:"entityType"`
	ID   string `json:"id"`
}

const (
	// nullEntityID is ThingsBoard's id for "none". The gateway has no tenants, customers or device profiles.
	nullEntityID = "13814000-1dd2-11b2-8080-808080808080"
	// deviceType is the name of ThingsBoard's default device profile.
	deviceType = "default"
	// devicesPerQuery bounds the devices of a page that are in memory at once.
	devicesPerQuery = 250
)

var (
	tenantID   = entityID{"TENANT", nullEntityID}
	customerID = entityID{"CUSTOMER", nullEntityID}
)

// deviceEntity is ThingsBoard's Device.
type deviceEntity struct {
	ID             entityID `json:"id"`
	CreatedTime    int64    `json:"createdTime,omitzero"`
	TenantID       entityID `json:"tenantId"`
	CustomerID     entityID `json:"customerId"`
	ProfileID      entityID `json:"deviceProfileId"`
	Name           string   `json:"name"`
	Type           string   `json:"type"`
	AdditionalInfo struct {
		Gateway bool `json:"gateway"`
	} `json:"additionalInfo"`
}

func newDeviceEntity(device *registry.Device) *deviceEntity {
	entity := &deviceEntity{
		ID:          entityID{"DEVICE", cmp.Or(device.UUID, device.ID)}, // a routed device has no uuid
		CreatedTime: devices.ParseCreationTime(device.UUID),
		TenantID:    tenantID,
		CustomerID:  customerID,
		ProfileID:   entityID{"DEVICE_PROFILE", nullEntityID},
		Name:        cmp.Or(device.Name, device.ID),
		Type:        deviceType,
	}
	entity.AdditionalInfo.Gateway = device.Gateway
	return entity
}

// resolveDeviceParam returns the id of the device that the path names by its uuid or its id.
func (rc *requestContext) resolveDeviceParam() (string, error) {
	return rc.api.Devices.ResolveID(rc.Context(), rc.Principal, rc.GetPathParam("device"))
}

func (rc *requestContext) getDeviceParam() (*registry.Device, error) {
	id, err := rc.resolveDeviceParam()
	if err != nil {
		return nil, err
	}
	return rc.api.Devices.Get(rc.Principal, id)
}

func handleGetDevice(rc *requestContext) error {
	device, err := rc.getDeviceParam()
	if err != nil && apierror.AsError(err).Code == apierror.UnknownDevice {
		return errNotFound // only ThingsBoard's RPC routes report that as text
	}
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, newDeviceEntity(device))
}

func handleFindDevice(rc *requestContext) error {
	name := rc.Request.URL.Query().Get("deviceName")
	if name == "" {
		return apierror.Invalidf("deviceName is required; to list devices, use /api/tenant/devices?pageSize=100&page=0")
	}
	device, err := rc.api.Devices.FindByName(rc.Context(), rc.Principal, name)
	if device == nil {
		return cmp.Or[error](err, errNotFound)
	}
	return rc.WriteJSON(http.StatusOK, newDeviceEntity(device))
}

var (
	deviceSortProperties = []string{"id", "name", "createdTime", "type", "label", "deviceProfileName", "customerTitle"}
	// deviceOrders omits the properties that are equal for all devices.
	deviceOrders = map[string]devices.Order{"name": devices.ByName, "createdTime": devices.ByCreationTime}
)

func handleListDevices(rc *requestContext) error {
	values := rc.Request.URL.Query()
	if values.Has("deviceName") {
		return handleFindDevice(rc)
	}
	query, err := parsePageQuery(values, deviceSortProperties)
	if err != nil {
		return err
	}
	release, err := rc.AcquireListSlot()
	if err != nil {
		return err
	}
	defer release()
	var ids []string
	if cmp.Or(values.Get("type"), deviceType) == deviceType {
		ids, err = rc.api.Devices.ListSortedIDs(rc.Context(), rc.Principal, devices.SortedQuery{
			Text: values.Get("textSearch"), Order: deviceOrders[query.sortProperty], IsDescending: query.isDescending,
		}, query.pageIndex > 0)
	}
	if err != nil {
		return err
	}
	writePage(rc, query, len(ids), devicesPerQuery, func(start, end int) (entities []*deviceEntity, err error) {
		found, err := rc.api.Devices.GetMany(rc.Context(), rc.Principal, ids[start:end])
		for _, device := range found {
			entities = append(entities, newDeviceEntity(device))
		}
		return entities, err
	})
	return nil
}
