package rpc

// ReplyMetadata holds the fields that most replies lack, which keeps a Reply small. It is immutable.
type ReplyMetadata struct {
	// Raw is set on a message without a correlation id, until it is matched. It is nil in a Result.
	Raw *RawMessage
	// Status is the status that the device has put in the reply's topic, if HasStatus is set.
	Status    int32
	HasStatus bool
}

// NewStatusMetadata returns the metadata of a reply that has only a status. It returns nil if status is nil.
func NewStatusMetadata(status *int32) *ReplyMetadata {
	if status == nil {
		return nil
	}
	return &ReplyMetadata{Status: *status, HasStatus: true}
}

// DeviceStatus returns the status that the device has put in the reply's topic. It is nil unless the device has replied
// and its profile has {status}.
func (r Reply) DeviceStatus() *int32 {
	if r.Metadata == nil || !r.Metadata.HasStatus {
		return nil
	}
	return &r.Metadata.Status
}

// RawMessage returns ReplyMetadata.Raw, or nil.
func (r Reply) RawMessage() *RawMessage {
	if r.Metadata == nil {
		return nil
	}
	return r.Metadata.Raw
}
