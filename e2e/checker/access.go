package checker

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/match"
)

const maxRevocationDelay = 5 * time.Second

func isInScope(patterns []string, value string) bool {
	matches := func(pattern string) bool { return match.Match(value, pattern) }
	return patterns == nil || slices.ContainsFunc(patterns, matches)
}

func (k Key) allowsDevice(device string) bool {
	return isInScope(k.Devices, device) && (k.Labels == nil || k.Labels["id"] == device)
}

func (k Key) allowsCall(c Command) bool {
	return k.Role != "viewer" && k.allowsDevice(c.Device) && isInScope(k.Methods, c.Method)
}

// checkScopes requires that a key causes and reads only what its role and scope allow.
func checkScopes(x *index, report reportFunc) {
	for _, c := range x.traces {
		if len(c.receipts) > 0 && c.Published {
			report(fmt.Sprintf("%s received %s from an MQTT application with key %s", c.Device, c.Name, c.Key), c.Name)
		} else if len(c.receipts) > 0 && !x.Keys[c.Key].allowsCall(c.Command) {
			report(fmt.Sprintf("%s received %s outside the scope of key %s", c.Device, c.Name, c.Key), c.Name)
		}
		for _, request := range c.requests {
			key := x.Keys[request.Key]
			allowed := key.allowsCall(c.Command)
			if request.Kind == Read && request.Reply == "" {
				allowed = key.allowsDevice(c.Device)
			}
			if request.isSuccess() && !allowed {
				report(fmt.Sprintf("a %s of %s succeeded outside the scope of key %s",
					request.Kind, c.Name, key.Name), c.Name)
			}
		}
	}
}

// checkRevocations requires that a key causes and reads nothing from maxRevocationDelay after its revocation, or after
// its only device has left its scope.
func checkRevocations(x *index, report reportFunc) {
	for _, change := range x.Changes {
		if change.Kind != RevokeKey && change.Kind != Relabel {
			continue
		}
		cutoff := x.addUnpausedTime(change.End, maxRevocationDelay)
		newRequestCutoff := change.End
		if x.Clustered || change.Kind == Relabel {
			newRequestCutoff = cutoff
		}
		revocation := fmt.Sprintf("key %s was revoked by %s", change.Target, formatTime(change.End))
		for _, c := range x.traces {
			if receipt, found := x.findReceiptSentAfter(c, cutoff); found && c.Key == change.Target {
				report(fmt.Sprintf("%s, but %s was written after %s",
					revocation, c.Name, formatTime(receipt.WrittenAfter)), c.Name)
			}
		}
		for _, request := range x.Requests {
			if request.Key != change.Target {
				continue
			}
			isAcceptedLate := request.isSuccess() && request.Start > newRequestCutoff
			if isAcceptedLate || x.messagesByReply[request.Reply].At > cutoff {
				report(fmt.Sprintf("%s, but its %s of %s got status %d at %s", revocation,
					request.Kind, request.Command, request.Status, formatTime(request.End)), request.Command)
			}
		}
	}
}

// checkDisabledDevices requires that a device receives no command while it is disabled.
func checkDisabledDevices(x *index, report reportFunc) {
	for _, change := range x.Changes {
		if change.Kind != DisableDevice {
			continue
		}
		cutoff := change.End
		if x.Clustered {
			cutoff = x.addUnpausedTime(change.End, maxRevocationDelay)
		}
		for _, c := range x.traces {
			if c.Device != change.Target {
				continue
			}
			if receipt, found := x.findReceiptSentAfter(c, cutoff); found && receipt.At < change.RevertedAt {
				report(fmt.Sprintf("%s was disabled by %s, but %s was written after %s",
					c.Device, formatTime(change.End), c.Name, formatTime(receipt.WrittenAfter)), c.Name)
			}
		}
	}
}
