package httpapi

import (
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

type deviceListEntry struct {
	registry.Device
	Online     bool              `json:"online"`
	Problem    transport.Problem `json:"problem,omitempty"`
	LastSeenAt time.Time         `json:"lastSeenAt,omitzero"`
}

func handleListDevices(rc *requestContext) error {
	filter, err := rc.parseDeviceFilter()
	if err != nil {
		return err
	}
	isCSV, err := rc.parseFormatParam()
	if err != nil {
		return err
	}
	if isCSV {
		return exportDevices(rc, filter)
	}
	limit, err := rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	if err != nil {
		return err
	}
	return rc.WritePage(func() (any, error) { return rc.loadDevicePage(filter, limit) })
}

// maxPageLabelBytes ends a page of devices early, since labels are most of the size of a large device.
const maxPageLabelBytes = 4 << 20

type devicePage struct {
	Devices []deviceListEntry `json:"devices"`
	Next    *string           `json:"next"`
}

func (rc *requestContext) loadDevicePage(filter devices.Filter, limit int) (*devicePage, error) {
	page := &devicePage{}
	labelBytes := 0
	addDevice := func(device *registry.Device, problem transport.Problem) bool {
		if len(page.Devices) == limit || labelBytes > maxPageLabelBytes {
			page.Next = new(encodeCursor(page.Devices[len(page.Devices)-1].ID))
			return false
		}
		for name, value := range device.Labels {
			labelBytes += len(name) + len(value)
		}
		entry := deviceListEntry{Device: *device, Online: problem == transport.NoProblem, Problem: problem}
		page.Devices = append(page.Devices, entry)
		return true
	}
	err := rc.api.Devices.Each(rc.Context(), rc.Principal, filter, limit+1, addDevice)
	if err != nil {
		return nil, err
	}
	return page, rc.addLastSeen(page.Devices)
}

func (rc *requestContext) parseDeviceFilter() (filter devices.Filter, err error) {
	filter.Text = rc.query.Get("q")
	filter.Labels = map[string]string{}
	filter.After, err = rc.decodeCursor()
	if err != nil || (filter.After != "" && registry.CheckID(filter.After) != nil) {
		return filter, errInvalidCursor
	}
	for _, label := range rc.query["label"] {
		name, value, ok := strings.Cut(label, ":")
		if _, isRepeated := filter.Labels[name]; !ok || isRepeated {
			return filter, apierror.Invalidf(
				"the query parameter label must look like site:berlin, once for each label")
		}
		filter.Labels[name] = value
	}
	filter.Problems, err = rc.parseProblemFilter()
	return filter, err
}

func (rc *requestContext) parseProblemFilter() ([]transport.Problem, error) {
	isOnline, err := rc.parseBoolParam("online")
	problem := transport.Problem(rc.query.Get("problem"))
	switch {
	case err != nil:
		return nil, err
	case rc.query.Has("problem") && !slices.Contains(transport.Problems, problem):
		return nil, apierror.Invalidf("the query parameter problem must be one of %v", transport.Problems)
	case rc.query.Has("problem") && isOnline:
		return nil, apierror.Invalidf("a device that is online has no problem; omit online or problem")
	case rc.query.Has("problem") || isOnline:
		return []transport.Problem{problem}, nil
	case rc.query.Has("online"):
		return transport.Problems, nil
	}
	return append([]transport.Problem{transport.NoProblem}, transport.Problems...), nil
}

// addLastSeen sets the LastSeenAt of devices.
func (rc *requestContext) addLastSeen(devices []deviceListEntry) error {
	ids := make([]string, len(devices))
	for index := range devices {
		ids[index] = devices[index].ID
	}
	times, err := rc.api.Devices.FindLastSeen(rc.Context(), ids)
	for index, seenAt := range times {
		devices[index].LastSeenAt = normalizeLastSeen(seenAt)
	}
	return err
}
