package profile

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/mqttbridge/topic"
)

const progressTopicField = "reply.progress.topic"

// compileProgress follows checkMatching, which determines how replies carry their id.
func (p *Profile) compileProgress() (err error) {
	spec := &p.spec.Reply.Progress
	p.progressPath, err = parsePath(spec.Path)
	switch {
	case err != nil:
		return &FieldError{"reply.progress.path", err}
	case len(spec.Equals) > 0 && p.progressPath == "":
		return newFieldError("reply.progress.equals", "reply.progress.path is required with it")
	case spec.Topic == "":
		return nil
	}
	p.progress, err = p.parseTopic(progressTopicField, spec.Topic, devicePlaceholder, idPlaceholder, methodPlaceholder,
		wildcardPlaceholder)
	if err != nil {
		return err
	}
	overlapsProgress := func(t template) bool { return topic.Overlap(t.buildFilter("x"), p.progress.buildFilter("x")) }
	switch hasID := p.progress.has(idPlaceholder); {
	case overlapsProgress(p.request) || slices.ContainsFunc(p.replies, overlapsProgress):
		return newFieldError(progressTopicField,
			"the topic also matches the request or reply topic; for progress on the reply topic, set reply.progress.path")
	case p.presence != nil && overlapsProgress(p.presence):
		return newFieldError(progressTopicField, "the topic also matches presence.topic")
	case !hasID && p.replies[0].has(idPlaceholder):
		return newFieldError(progressTopicField, "the topic needs {id}, because reply.topic has it")
	case hasID && (p.IDs() == "" || p.NeedsMQTT5()):
		return newFieldError(progressTopicField, "the topic may have {id} only if reply.topic has it, or with reply.id")
	}
	return nil
}

// matchProgressTopic returns the id in a progress topic, which is "" if reply.progress.topic has no {id}.
func (p *Profile) matchProgressTopic(name, text string) (id string, ok bool) {
	if p.progress == nil {
		return "", false
	}
	return p.progress.match(name, text)
}

// IsProgress reports whether a message on a topic that IsReply accepts is progress, and not the reply. isTruncated is
// set if message holds only the first part of its payload.
func (p *Profile) IsProgress(name string, message *Message, isTruncated bool) bool {
	if _, ok := p.matchProgressTopic(name, message.Topic); ok {
		return true
	}
	if p.progressPath == "" || !p.progressPath.mayExistIn(message.Payload) {
		return false
	}
	payload := TrimTrailingNULs(message.Payload)
	return (isTruncated || IsJSON(payload)) && p.isProgressSignal(p.progressPath.lookup(payload))
}

func (p *Profile) isProgressSignal(signal gjson.Result) bool {
	if equals := p.spec.Reply.Progress.Equals; len(equals) > 0 {
		return signal.Exists() && slices.Contains(equals, formatScalar(signal))
	}
	return signal.Type != gjson.Null && signal.Type != gjson.False
}

// ProgressFilter is the subscription that brings one device's messages on reply.progress.topic, or "".
func (p *Profile) ProgressFilter(name string) string { return p.progress.buildFilter(name) }
