package checker

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// minBootDelay is how long after a subscription a command must be held back, so that the report at boot precedes it.
const minBootDelay = 50 * time.Millisecond

// checkReplies requires that each reply given to a caller is one that the device published for that command.
func checkReplies(x *index, report reportFunc) {
	completedCommands := map[string]string{} // by reply
	for _, c := range x.traces {
		for _, request := range c.requests {
			requiresReply := (request.Kind == Call && request.Status == http.StatusOK) ||
				(request.Kind == FinalRead && request.State == "succeeded" && !c.OneWay)
			if request.Reply == "" && !requiresReply {
				continue
			}
			message, published := x.messagesByReply[request.Reply]
			if !published || (message.Command != c.Name && !x.isIndistinguishable(message, c)) {
				report(fmt.Sprintf("%s %s got the reply %#q", c.Name, c.Method, request.Reply), c.Name, message.Command)
				break
			}
			if other := completedCommands[request.Reply]; other != "" && other != c.Name {
				report(fmt.Sprintf("the reply %#q completed both %s and %s",
					request.Reply, other, c.Name), other, c.Name)
				break
			}
			completedCommands[request.Reply] = c.Name
		}
	}
}

// isIndistinguishable reports whether a gateway without correlation ids may take message for the reply to c.
func (x *index) isIndistinguishable(message Message, c *trace) bool {
	if !c.BestEffort || message.Device != c.Device || message.Method != c.Method {
		return false
	}
	if message.Command != "" || !x.isDirect() {
		return true
	}
	return !slices.ContainsFunc(c.receipts, func(receipt Receipt) bool {
		return receipt.SubscribedAt <= message.At && receipt.At < receipt.SubscribedAt+minBootDelay
	})
}

// checkRecipients requires that a device receives only commands that were addressed to it.
func checkRecipients(x *index, report reportFunc) {
	for _, receipt := range x.Receipts {
		if c := x.tracesByName[receipt.Command]; c == nil || c.Device != receipt.Device {
			report(fmt.Sprintf("%s received %q, which was not addressed to it", receipt.Device, receipt.Command),
				receipt.Command)
		}
	}
}

// checkProgress requires that a call shows only the progress that its device reported for it.
func checkProgress(x *index, report reportFunc) {
	for _, request := range x.Requests {
		if request.Progress != "" && !strings.Contains(request.Progress, request.Command+"/") {
			report(fmt.Sprintf("%s has the progress %s", request.Command, request.Progress), request.Command)
		}
	}
}
