package wire

import "time"

// Topic is the kind of a one-way message with a body of type T.
type Topic[T any] string

// The one-way messages.
const (
	TopicProbe          Topic[Empty]          = "probe"
	TopicSyncLease      Topic[Empty]          = "sync_lease"
	TopicCall           Topic[ForwardedCall]  = "call"
	TopicResult         Topic[Result]         = "result"
	TopicCancel         Topic[Cancellation]   = "cancel"
	TopicRelay          Topic[RelayedCommand] = "relay"
	TopicDeliveryReport Topic[DeliveryReport] = "delivery_report"
	TopicRecordFinal    Topic[CallID]         = "record_final"
	TopicEvent          Topic[Event]          = "event"
	TopicDeviceOnline   Topic[DeviceID]       = "device_online"
	TopicPublish        Topic[Publication]    = "publish"

	TopicCallProgress   Topic[ForwardedProgress] = "call_progress"
	TopicRecordProgress Topic[ProgressEvent]     = "record_progress"
	TopicProgressEvent  Topic[ProgressEvent]     = "progress_event"

	TopicInvokeLockReleased Topic[Empty]       = "invoke_lock_released"
	TopicInboundCall        Topic[InboundCall] = "inbound_call"
)

// Endpoint is the kind of a request and its response.
type Endpoint[Request, Response any] string

// The requests.
const (
	EndpointDeliverReply     Endpoint[DeviceReply, Empty]      = "deliver_reply"
	EndpointOfferReply       Endpoint[DeviceReply, bool]       = "offer_reply" // true if it matches a call
	EndpointRefreshDevice    Endpoint[DeviceID, Empty]         = "refresh_device"
	EndpointRefreshRegistry  Endpoint[Empty, Empty]            = "refresh_registry"
	EndpointSetSubscriptions Endpoint[Subscriptions, Empty]    = "set_subscriptions"
	EndpointReleaseSessions  Endpoint[SessionIDs, Empty]       = "release_sessions"
	EndpointFindRecord       Endpoint[CallID, *Record]         = "find_record"
	EndpointListRecords      Endpoint[RecordQuery, RecordList] = "list_records"
	EndpointSealEnds         Endpoint[time.Time, *Error]       = "seal_ends"
	EndpointCancelRecord     Endpoint[CallID, Empty]           = "cancel_record"
	EndpointWatchRecord      Endpoint[CallID, Empty]           = "watch_record"
	EndpointDiagnoseDevice   Endpoint[DeviceID, DeviceStatus]  = "diagnose_device"
	EndpointGetStatus        Endpoint[StatusQuery, NodeStatus] = "get_status"
	EndpointListUnsubscribed Endpoint[IDRange, []string]       = "list_unsubscribed"
)

// RequestTopic returns the kind of the endpoint's requests.
func (e Endpoint[Request, Response]) RequestTopic() Topic[Envelope[Request]] {
	return Topic[Envelope[Request]](e + ".request")
}

// ResponseTopic returns the kind of the endpoint's responses.
func (e Endpoint[Request, Response]) ResponseTopic() Topic[Envelope[Response]] {
	return Topic[Envelope[Response]](e + ".response")
}

// Empty is a body without fields.
type Empty struct{}

// CallID identifies a call by its transaction id.
type CallID struct {
	ID string `cbor:"1,keyasint,omitzero"`
}

// InboundCall identifies a device's call that a node has posted to its handler.
type InboundCall struct {
	Device      string `cbor:"1,keyasint,omitzero"`
	Fingerprint []byte `cbor:"2,keyasint,omitzero"`
}

// DeviceID identifies a device.
type DeviceID struct {
	ID string `cbor:"1,keyasint,omitzero"`
}
