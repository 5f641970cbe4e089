package profile

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// defaultMinErrorStatus is the lowest {status} that signals an error, as in HTTP.
const defaultMinErrorStatus = 400

// compileStatus follows compileTopics and compilePaths.
func (p *Profile) compileStatus() error {
	signal := &p.spec.Reply.Error
	p.hasStatus = slices.ContainsFunc(p.replies, func(t template) bool { return t.has(statusPlaceholder) })
	switch {
	case len(signal.Equals) > 0 && p.errorPath == "" && !p.hasStatus:
		return newFieldError("reply.error.equals", "reply.error.path, or {status} in reply.topic, is required with it")
	case signal.MinStatus != 0 && (!p.hasStatus || p.hasTextStatus()):
		return newFieldError("reply.error.minStatus",
			"the field needs {status} in reply.topic, and excludes a reply.error.equals for that status")
	}
	return nil
}

// hasTextStatus reports whether reply.error.equals applies to {status}, which then need not be a number.
func (p *Profile) hasTextStatus() bool {
	return len(p.spec.Reply.Error.Equals) > 0 && p.errorPath == ""
}

// findStatus returns the {status} of a reply topic. found is false if the template that it matches has none.
func (p *Profile) findStatus(name, topicName string) (status string, found bool) {
	for _, reply := range p.replies {
		if status, ok := reply.extract(name, topicName, statusPlaceholder); ok {
			return status, reply.has(statusPlaceholder)
		}
	}
	return "", false
}

// ApplyStatus adds the {status} of topicName to reply, which ParseReply has returned for received. If the status
// signals an error, the reply keeps the whole payload, whatever reply.result selects.
func (p *Profile) ApplyStatus(reply *rpc.Reply, name, topicName string, received []byte) {
	if !p.hasStatus {
		return
	}
	text, found := p.findStatus(name, topicName)
	if !found {
		return
	}
	metadata, err := p.parseStatus(text)
	if err != nil {
		*reply = p.parsePayload(received)
		reply.Err = err
	}
	reply.Metadata = metadata
}

// parseStatus returns nil metadata unless text is a numeric status, and an error unless it signals success.
func (p *Profile) parseStatus(text string) (*rpc.ReplyMetadata, *apierror.Error) {
	signal := &p.spec.Reply.Error
	if p.hasTextStatus() {
		if slices.Contains(signal.Equals, text) {
			return nil, newStatusError(text)
		}
		return nil, nil
	}
	status, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil, apierror.Errorf(apierror.BadReply,
			"the device ran the command, but the status %.32q in its reply's topic is not a 32-bit integer", text)
	}
	metadata := &rpc.ReplyMetadata{Status: int32(status), HasStatus: true}
	if int(status) >= cmp.Or(signal.MinStatus, defaultMinErrorStatus) {
		return metadata, newStatusError(strconv.Itoa(int(status)))
	}
	return metadata, nil
}

func newStatusError(status string) *apierror.Error {
	return apierror.Errorf(apierror.DeviceError,
		"the device replied with the status %s; the reply field has its message", status)
}
