package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// IsReply reports whether the device's replies or progress messages are published on a topic.
func (p *Profile) IsReply(name, text string) bool {
	_, ok := p.matchReplyTopic(name, text)
	return ok
}

func (p *Profile) matchReplyTopic(name, text string) (id string, ok bool) {
	for _, reply := range p.replies {
		if id, ok := reply.match(name, text); ok {
			return id, true
		}
	}
	return p.matchProgressTopic(name, text)
}

// ParseID returns the correlation id of a message on a reply topic. It also works on the
// first part of a message that is too large to read.
func (p *Profile) ParseID(name string, message *Message) (string, error) {
	switch {
	case p.NeedsMQTT5() && len(message.Correlation) == 0:
		return "", errors.New("the message has no Correlation Data")
	case p.NeedsMQTT5():
		return string(message.Correlation), nil
	case p.idPath == "":
		id, _ := p.matchReplyTopic(name, message.Topic)
		return id, nil
	}
	if id, _ := p.matchProgressTopic(name, message.Topic); id != "" {
		return id, nil
	}
	id := p.idPath.lookup(TrimTrailingNULs(message.Payload))
	if id.Type != gjson.String && id.Type != gjson.Number {
		return "", fmt.Errorf("the payload is not JSON with an id at %s", p.spec.Reply.ID)
	}
	return formatScalar(id), nil
}

var errDevice = apierror.Errorf(apierror.DeviceError,
	"the device replied with an error; the reply field has its message")

// ParseReply reads the payload of a reply, and applies reply.error and reply.result to it.
func (p *Profile) ParseReply(received []byte) rpc.Reply {
	reply := p.parsePayload(received)
	switch {
	case !reply.JSON:
	case p.signalsError(reply.Body):
		reply.Err = errDevice
	case p.resultPath != "":
		reply.Body = []byte(cmp.Or(p.resultPath.lookup(reply.Body).Raw, "null"))
		reply.TrailingNULCount = 0
	}
	return reply
}

// parsePayload returns the whole payload as a reply. The trailing NULs of JSON are counted instead of kept in Body.
func (p *Profile) parsePayload(received []byte) rpc.Reply {
	if p.spec.Reply.Binary {
		return rpc.Reply{Body: received, IsBinary: true}
	}
	payload := TrimTrailingNULs(received)
	if !IsJSON(payload) {
		return rpc.Reply{Body: received}
	}
	return rpc.Reply{Body: payload, JSON: true, TrailingNULCount: uint32(len(received) - len(payload))}
}

func (p *Profile) signalsError(payload []byte) bool {
	if !p.errorPath.mayExistIn(payload) {
		return false
	}
	signal := p.errorPath.lookup(payload)
	if equals := p.spec.Reply.Error.Equals; len(equals) > 0 {
		return signal.Exists() && slices.Contains(equals, formatScalar(signal))
	}
	return signal.IsObject() || signal.Str != ""
}
