package thingsboard

// The diagnostic reasons for the unsupported parts of ThingsBoard's device API.
const (
	AttributesUnsupported = "attributes are not stored: a request gets the response {}, and no update is ever sent"
	ClientRPCUnsupported  = "a call to the server failed with no_handler; add a handler for its method"
	ProtobufUnsupported   = "protobuf payloads are not supported; use the JSON topics"
	TopicUnsupported      = "this part of ThingsBoard's device API is not supported; " +
		"only RPC, telemetry and attribute reports are"
)
