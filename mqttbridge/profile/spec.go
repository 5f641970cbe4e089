package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// Spec is a profile as written in the config file. The profiles page describes each field.
type Spec struct {
	Request struct {
		Topic        string           `json:"topic"`
		Body         string           `json:"body"`   // a JSON template
		Text         string           `json:"text"`   // or a plain one
		Binary       bool             `json:"binary"` // or no template: the params are the payload
		NullParams   string           `json:"nullParams"`
		IDField      string           `json:"idField"`
		IDs          transport.IDKind `json:"ids" oneof:"uuid number small"`
		Methods      []string         `json:"methods"`
		MethodLevels bool             `json:"methodLevels"`
		// ForbiddenInMethod holds the characters that a method may not contain.
		ForbiddenInMethod string `json:"forbiddenInMethod"`
	} `json:"request"`
	Reply struct {
		Topic           []string      `json:"topic"`
		ID              string        `json:"id"`
		CorrelationData bool          `json:"correlationData"`
		Pause           time.Duration `json:"pause"`
		QuietTime       time.Duration `json:"quietTime"`
		Match           []MatchRule   `json:"match"`
		IsState         bool          `json:"isState"`
		SameConnection  bool          `json:"sameConnection"`
		Result          string        `json:"result"`
		Binary          bool          `json:"binary"`
		Error           struct {
			Path      string   `json:"path"`
			Equals    []string `json:"equals"`
			Command   string   `json:"command"`
			MinStatus int      `json:"minStatus"`
		} `json:"error"`
		Progress struct {
			Topic  string   `json:"topic"`
			Path   string   `json:"path"`
			Equals []string `json:"equals"`
		} `json:"progress"`
	} `json:"reply"`
	Presence struct {
		Topic   string `json:"topic"`
		Path    string `json:"path"`
		Online  string `json:"online"`
		Offline string `json:"offline"`
		// SettleTime is zero to use the gateway's presence.settleTime.
		SettleTime time.Duration `json:"settleTime"`
	} `json:"presence"`
	Owns     []string `json:"owns"`
	Reserved []string `json:"reserved"`
	Carries  []string `json:"carries"`
	// CommandTopics are patterns of further topics on which the firmware executes commands.
	CommandTopics []string `json:"commandTopics"`
	// Nestable lets a device's topic name be below another's, if both have a nestable profile.
	Nestable bool `json:"nestable"`
	// Grants are filters for topics without an owner that the device may use on the bundled broker.
	Grants struct {
		Publish   []string `json:"publish"`
		Subscribe []string `json:"subscribe"`
	} `json:"grants"`
	// ExpectedRefusals are patterns of topics and filters whose refusal the diagnosis omits.
	ExpectedRefusals []string `json:"expectedRefusals"`
}

const defaultPause = 2 * time.Second

// FieldError is an error in one field of a Spec. Field lets the config loader report the line.
type FieldError struct {
	Field string // such as reply.topic
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

func newFieldError(field, format string, args ...any) error {
	return &FieldError{field, fmt.Errorf(format, args...)}
}

// Compile checks a spec and prepares it for use. Its errors are FieldErrors.
func Compile(name string, spec *Spec) (*Profile, error) {
	p := &Profile{Name: name, spec: *spec}
	p.PerConnection = !slices.ContainsFunc(slices.Concat([]string{spec.Request.Topic}, spec.Reply.Topic),
		func(text string) bool { return strings.Contains(text, string(devicePlaceholder)) })
	p.spec.Carries = slices.DeleteFunc(slices.Clone(spec.Carries), func(child string) bool { return child == "" })
	for _, step := range []func() error{
		p.checkConnectionTopics, p.compileTopics, p.compileBody, p.compilePaths, p.compileStatus, p.checkMatching,
		p.compileMatchRules, p.compileProgress, p.compileTopicPatterns, p.checkPresence, p.compileTopicPrefixes,
		p.checkNesting, p.checkGrants, p.checkBinaryFields,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Profile) parseTopic(field, text string, allowed ...placeholder) (template, error) {
	t, err := parseTopic(text, allowed, !p.PerConnection, p.spec.Request.MethodLevels)
	if err != nil {
		return nil, &FieldError{field, err}
	}
	return t, nil
}

func (p *Profile) compileTopics() (err error) {
	p.request, err = p.parseTopic("request.topic", p.spec.Request.Topic, devicePlaceholder, idPlaceholder,
		methodPlaceholder)
	if err != nil {
		return err
	}
	if len(p.spec.Reply.Topic) == 0 {
		return newFieldError("reply.topic", "a value is required")
	}
	for _, text := range p.spec.Reply.Topic {
		reply, err := p.parseTopic("reply.topic", text, devicePlaceholder, idPlaceholder, methodPlaceholder,
			statusPlaceholder, wildcardPlaceholder)
		if err != nil {
			return err
		}
		if topic.Overlap(reply.buildFilter("x"), p.request.buildFilter("x")) {
			return newFieldError("reply.topic",
				"the topic also matches the request topic, so a command could be matched as its own reply")
		}
		p.replies = append(p.replies, reply)
	}
	if p.spec.Presence.Topic != "" {
		p.presence, err = p.parseTopic("presence.topic", p.spec.Presence.Topic, devicePlaceholder)
	}
	return err
}

func (p *Profile) compileBody() (err error) {
	request := &p.spec.Request
	field := "request.body"
	switch {
	case request.Binary:
		return nil
	case (request.Body == "") == (request.Text == ""):
		err = errors.New("give either body, a JSON template, or text, a plain one, or set binary")
	case request.Text != "":
		field = "request.text"
		p.body, err = parseTextBody(request.Text)
	default:
		p.body, err = parseJSONBody(request.Body)
		p.hasPlaceholderInName = p.body.hasPlaceholderInName()
	}
	switch {
	case err != nil:
		return &FieldError{field, err}
	case request.NullParams != "" && !IsJSON([]byte(request.NullParams)):
		return newFieldError("request.nullParams", "the value must be JSON, such as '{}'")
	case request.IDField != "" && !p.body.has(paramsPlaceholder):
		return newFieldError("request.idField", "the id is added to the params, but the body has no {params}")
	}
	return nil
}

func (p *Profile) compilePaths() error {
	for _, path := range []struct {
		field, text string
		compiled    *jsonPath
	}{
		{"reply.id", p.spec.Reply.ID, &p.idPath},
		{"reply.result", p.spec.Reply.Result, &p.resultPath},
		{"reply.error.path", p.spec.Reply.Error.Path, &p.errorPath},
		{"reply.error.command", p.spec.Reply.Error.Command, &p.errorCommandPath},
		{"presence.path", p.spec.Presence.Path, &p.presencePath},
	} {
		var err error
		*path.compiled, err = parsePath(path.text)
		if err != nil {
			return &FieldError{path.field, err}
		}
	}
	if p.errorCommandPath != "" && p.errorPath == "" {
		return newFieldError("reply.error.command", "reply.error.path is required with it")
	}
	return nil
}

func (p *Profile) checkMatching() error {
	reply := &p.spec.Reply
	inTopic := p.replies[0].has(idPlaceholder)
	if slices.ContainsFunc(p.replies, func(t template) bool { return t.has(idPlaceholder) != inTopic }) {
		return newFieldError("reply.topic", "either all reply topics have {id} or none")
	}
	sendsID := p.request.has(idPlaceholder) || p.body.has(idPlaceholder) || p.spec.Request.IDField != ""
	// An MQTT 5 device can reply on the Response Topic without reading the id.
	p.hasResponseTopic = ((inTopic && !p.PerConnection) || reply.CorrelationData) && len(p.replies) == 1 &&
		!p.replies[0].has(wildcardPlaceholder) && !p.hasStatus
	switch {
	case inTopic && reply.ID != "", reply.CorrelationData && (inTopic || reply.ID != ""):
		return newFieldError("reply.topic",
			"match replies in one way only: {id} in the topic, reply.id, or reply.correlationData")
	case reply.CorrelationData && !p.hasResponseTopic:
		return newFieldError("reply.topic",
			"reply.correlationData needs one reply topic without * or {status}, to send as the Response Topic")
	case (inTopic || reply.ID != "") && !sendsID:
		return newFieldError("request.topic", "replies are matched by id, but the request has no {id}")
	case inTopic || reply.ID != "" || reply.CorrelationData:
		hasRules := len(reply.Match) > 0 || reply.Error.Command != ""
		if reply.Pause != 0 || reply.QuietTime != 0 || reply.IsState || reply.SameConnection || hasRules {
			return newFieldError("reply.topic",
				"reply.pause, quietTime, match, isState, sameConnection and error.command are for replies that carry no id")
		}
	case sendsID:
		return newFieldError("reply.topic",
			"the request has an {id} that no reply field returns; put {id} in the reply topic, or set reply.id")
	default:
		reply.Pause = cmp.Or(reply.Pause, defaultPause)
		reply.QuietTime = cmp.Or(reply.QuietTime, min(defaultQuietTime, reply.Pause))
	}
	return nil
}

func (p *Profile) checkPresence() error {
	presence := p.spec.Presence
	switch {
	case p.presence == nil && presence.Online+presence.Offline+presence.Path != "":
		return newFieldError("presence.topic", "the field is required")
	case p.presence == nil:
	case presence.Online == "" || presence.Offline == "" || strings.EqualFold(presence.Online, presence.Offline):
		return newFieldError("presence.topic", "presence.online and presence.offline are required, and must differ")
	case p.IsReply("x", p.PresenceTopic("x")) || p.IsRequest("x", p.PresenceTopic("x")):
		return newFieldError("presence.topic", "the topic also matches the request or reply topic")
	}
	return nil
}

// compileTopicPrefixes uses the entries of owns, or else each topic up to its {device} level.
func (p *Profile) compileTopicPrefixes() error {
	if p.PerConnection {
		return nil
	}
	for _, text := range p.spec.Owns {
		prefix, err := p.parseTopic("owns", text, devicePlaceholder)
		if err != nil {
			return err
		}
		p.addTopicPrefix(prefix)
	}
	for _, t := range p.listTopicTemplates() {
		if len(p.spec.Owns) == 0 {
			p.addTopicPrefix(t.truncateAfterDevice())
		} else if !p.OwnsTopic("x", t.buildFilter("x")) {
			return newFieldError("owns", "no entry covers the topic %s", t)
		}
	}
	return nil
}

func (p *Profile) listTopicTemplates() []template {
	templates := append([]template{p.request}, p.replies...)
	if p.presence != nil {
		templates = append(templates, p.presence)
	}
	if p.progress != nil {
		templates = append(templates, p.progress)
	}
	return templates
}

func (p *Profile) addTopicPrefix(prefix template) {
	if p.OwnsTopic("x", prefix.buildFilter("x")) {
		return
	}
	p.topicPrefixes = slices.DeleteFunc(p.topicPrefixes, func(existing template) bool {
		return topic.HasPrefix(existing.buildFilter("x"), prefix.buildFilter("x"))
	})
	p.topicPrefixes = append(p.topicPrefixes, prefix)
}
