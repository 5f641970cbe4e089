package httpio

import (
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// SetDevice authenticates the request as that of a device.
func (rc *RequestContext) SetDevice(deviceID string) {
	rc.memoryOwner = rpc.FormatDeviceOwner(deviceID)
	rc.MarkAuthenticated()
}

// LimitReply returns result, but without its reply if the key's unread responses leave no memory for that.
func (rc *RequestContext) LimitReply(result record.CallResult) record.CallResult {
	size := len(result.Body)
	if size <= maxUncountedSize {
		return result
	}
	if err := rc.Memory.ReserveReply(rc.memoryOwner, size); err != nil {
		return record.DiscardReply(result, err)
	}
	rc.Memory.Release(rc.memoryOwner, size) // Write reserves the encoded size
	return result
}
