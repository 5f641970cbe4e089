package inbound

// SetPeerNotifier makes s call notify with each MaybeRepeated call that it is about to post, for AddPeerCall on the
// other nodes. Call it before Start. notify must not block.
func (s *Service) SetPeerNotifier(notify func(device string, sum Fingerprint)) {
	s.notifyPeers = notify
}

// AddPeerCall records a call that another node has posted, so that s does not post its retransmission after it has
// taken over the subscription.
func (s *Service) AddPeerCall(device string, sum Fingerprint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.histories.addResult(device, sum, NewErrorResult(errResultUnknown.Code), s.options.RepeatWindow)
}
