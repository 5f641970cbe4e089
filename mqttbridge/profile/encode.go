package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
	"github.com/twoway/twoway/rpc"
)

// Encode builds a command's message. The MQTT 5 fields are set only if mqtt5 is true.
func (p *Profile) Encode(name string, request *rpc.Request, id string, mqtt5 bool) (Message, error) {
	message, err := p.encode(name, request, id, mqtt5)
	if err != nil {
		return Message{}, apierror.Errorf(apierror.InvalidRequest, "%v (profile %s)", err, p.Name)
	}
	return message, nil
}

func (p *Profile) encode(name string, request *rpc.Request, id string, mqtt5 bool) (m Message, err error) {
	spec := &p.spec.Request
	v := placeholderValues{
		device: name, method: request.Method, params: request.Params, id: id, isNumericID: p.IDs() != transport.UUIDs,
	}
	if err := p.checkMethod(v.method); err != nil {
		return m, err
	}
	if request.IsBinary && !spec.Binary {
		return m, errBinaryParams
	}
	if spec.NullParams != "" && string(v.params) == "null" {
		v.params = []byte(spec.NullParams)
	}
	if spec.IDField != "" {
		if err := v.addID(spec.IDField); err != nil {
			return m, err
		}
	}
	inTopic := func(p segment) string { return v.getText(p.placeholder) }
	m.Topic = p.request.expand(inTopic)
	if mqtt5 && p.hasResponseTopic {
		m.ResponseTopic = p.replies[0].expand(inTopic)
		m.Correlation = []byte(id)
	}
	if p.hasMethodInTopic() {
		if err := cmp.Or(topic.CheckName(m.Topic), topic.CheckName(cmp.Or(m.ResponseTopic, m.Topic))); err != nil {
			return m, fmt.Errorf("method becomes part of a topic, and %w", err)
		}
	}
	if spec.Binary {
		m.Payload = getBinaryPayload(request)
		return m, nil
	}
	// make zeroes its capacity, and append does not zero what it copies, so large params are left to append.
	const maxPreallocatedParamsBytes = 2 << 10
	paramsCapacity := min(len(v.params), maxPreallocatedParamsBytes)
	body := make([]byte, 0, len(spec.Body)+len(v.method)+paramsCapacity+len(id)+len(name))
	if spec.Text != "" {
		m.Payload, err = p.body.appendText(body, &v)
		return m, err
	}
	m.Payload = p.body.appendJSON(body, &v)
	if p.hasPlaceholderInName {
		err = checkUniqueNames(m.Payload)
	}
	return m, err
}

func (p *Profile) hasMethodInTopic() bool {
	return p.request.has(methodPlaceholder) || (p.hasResponseTopic && p.replies[0].has(methodPlaceholder))
}

func (p *Profile) checkMethod(method string) error {
	spec := &p.spec.Request
	switch {
	case len(spec.Methods) > 0 && !slices.Contains(spec.Methods, method):
		return fmt.Errorf("method must be one of %s for this device", strings.Join(spec.Methods, ", "))
	case strings.ContainsAny(method, spec.ForbiddenInMethod):
		forbidden, _ := utf8.DecodeRuneInString(method[strings.IndexAny(method, spec.ForbiddenInMethod):])
		return fmt.Errorf("method may not contain %q for this device", forbidden)
	case !p.hasMethodInTopic():
	case !spec.MethodLevels && strings.Contains(method, "/"):
		return errors.New("method becomes one level of a topic, so it may not contain /")
	case slices.ContainsFunc(strings.Split(method, "/"), isInvalidMethodLevel):
		return errors.New("method becomes part of a topic, so none of its levels may be empty or two dots")
	}
	return nil
}

func isInvalidMethodLevel(level string) bool { return level == "" || level == ".." }
