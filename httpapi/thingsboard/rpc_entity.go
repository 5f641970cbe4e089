package thingsboard

import (
	"cmp"
	"encoding/json/jsontext"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

var rpcStatuses = []string{"QUEUED", "SENT", "DELIVERED", "SUCCESSFUL", "TIMEOUT", "EXPIRED", "FAILED", "DELETED"}

func getRPCStatus(r *record.Record) string {
	switch {
	case r.State == record.Queued:
		return "QUEUED"
	case r.State == record.Running && r.Delivery == rpc.Sent:
		return "SENT"
	case r.State == record.Running, r.OneWay && r.Err == nil:
		return "DELIVERED"
	case isSuccessful(r):
		return "SUCCESSFUL"
	case r.OneWay && r.Delivery == rpc.Sent && r.Attempts > r.Retries: // no attempt was acknowledged, and none is left
		return "FAILED"
	case r.Err.Code == apierror.Timeout:
		return "EXPIRED"
	}
	return "FAILED"
}

// rpcEntity is ThingsBoard's Rpc.
type rpcEntity struct {
	ID             entityID        `json:"id"`
	CreatedTime    int64           `json:"createdTime"`
	TenantID       entityID        `json:"tenantId"`
	DeviceID       entityID        `json:"deviceId"`
	ExpirationTime int64           `json:"expirationTime"`
	Request        rpcRequest      `json:"request"`
	Response       *jsontext.Value `json:"response"`
	Status         string          `json:"status"`
	AdditionalInfo *jsontext.Value `json:"additionalInfo"`
}

type rpcRequest struct {
	ID             string   `json:"id"`
	TenantID       entityID `json:"tenantId"`
	DeviceID       entityID `json:"deviceId"`
	OneWay         bool     `json:"oneway"`
	ExpirationTime int64    `json:"expirationTime"`
	Body           struct {
		Method       string  `json:"method"`
		Params       *string `json:"params"` // JSON in a string
		ParamsBase64 []byte  `json:"paramsBase64,omitzero"`
	} `json:"body"`
	Persisted bool `json:"persisted"`
	Retries   *int `json:"retries"`
}

func (rc *requestContext) newRPCEntity(r *record.Record) *rpcEntity {
	device := entityID{"DEVICE", r.Device}
	if registered, _ := rc.api.Devices.Get(rc.Principal, r.Device); registered != nil {
		device.ID = cmp.Or(registered.UUID, r.Device) // a routed device has no uuid
	}
	expiration := r.ExpiresAt.UnixMilli()
	entity := &rpcEntity{
		ID: entityID{"RPC", r.ID}, TenantID: tenantID, DeviceID: device, Status: getRPCStatus(r),
		CreatedTime: r.CreatedAt.UnixMilli(), ExpirationTime: expiration,
		Request: rpcRequest{
			ID: r.ID, TenantID: tenantID, DeviceID: device,
			OneWay: r.OneWay, ExpirationTime: expiration, Persisted: true,
		},
	}
	entity.Request.Body.Method = r.Method
	if r.Retries > 0 {
		entity.Request.Retries = &r.Retries
	}
	if !r.IsRedacted {
		jsonParams, binaryParams := httpio.GetRecordParams(r)
		entity.Request.Body.ParamsBase64 = binaryParams
		if !r.HasBinaryParams {
			entity.Request.Body.Params = new(string(jsonParams))
		}
		entity.AdditionalInfo = toNullableJSON(r.AdditionalInfo)
		entity.Response = toNullableJSON(encodeResponse(r, entity.Status))
	}
	return entity
}

func encodeResponse(r *record.Record, status string) []byte {
	switch {
	case status == "FAILED":
		return httpio.MarshalLine(map[string]string{"error": r.Err.Detail})
	case r.IsBinary:
		return httpio.MarshalLine(httpio.NewRecordReplyJSON(r))
	case len(r.Body) > 0 && !r.JSON:
		return httpio.MarshalLine(map[string]string{"error": string(r.Body)})
	case len(r.Body) > 0 && httpio.NewRecordReplyJSON(r).Reply == nil: // JSON that is nested too deeply to embed
		return httpio.MarshalLine(string(r.Body))
	}
	return r.Body
}

func toNullableJSON(value []byte) *jsontext.Value {
	if len(value) == 0 {
		return nil
	}
	return new(jsontext.Value(value))
}
