package profile

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/rpc"
)

// MatchRule is one entry of reply.match. The profiles page describes each field.
type MatchRule struct {
	Command         string        `json:"command"`
	As              string        `json:"as"`
	Topic           string        `json:"topic"`
	Member          string        `json:"member"`
	Value           string        `json:"value"`
	ForeignMember   string        `json:"foreignMember"`
	Except          string        `json:"except"`
	ReflectsParams  bool          `json:"reflectsParams"`
	UncheckedParams string        `json:"uncheckedParams"`
	QuietTime       time.Duration `json:"quietTime"`
}

const (
	defaultQuietTime = 200 * time.Millisecond
	minBootQuietTime = 250 * time.Millisecond
	// maxCommandText bounds the bytes that rules read of a command, and so the size of the patterns built from them.
	maxCommandText = 4096
)

var captureReference = regexp.MustCompile(`\$[1-9]`)

// compilePattern returns a case-insensitive expression that must match a whole text.
func compilePattern(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil { // the added group could balance a stray parenthesis
		return nil, err
	}
	return regexp.Compile(`(?is)^(?:` + pattern + `)$`)
}

// expandCaptures replaces $1 to $9 in text.
func expandCaptures(text string, captures []string, escape func(string) string) string {
	return captureReference.ReplaceAllStringFunc(text, func(reference string) string {
		return escape(captures[reference[1]-'0'])
	})
}

func (p *Profile) compileMatchRules() error {
	for index := range p.spec.Reply.Match {
		command, err := p.spec.Reply.Match[index].compile()
		if err != nil {
			return newFieldError("reply.match", "rule %d: %w", index+1, err)
		}
		p.ruleCommands = append(p.ruleCommands, command)
	}
	return nil
}

// compile validates the rule and returns its command pattern.
func (r *MatchRule) compile() (*regexp.Regexp, error) {
	command, err := compilePattern(cmp.Or(r.Command, ".*"))
	switch {
	case err != nil:
		return nil, fmt.Errorf("command: %w", err)
	case r.Member == "" && r.Value+r.ForeignMember != "":
		return nil, errors.New("value and foreignMember require member")
	case !r.ReflectsParams && r.UncheckedParams != "":
		return nil, errors.New("uncheckedParams requires reflectsParams")
	}
	for _, text := range []string{r.As, r.Topic, r.Member, r.Value, r.ForeignMember, r.Except, r.UncheckedParams} {
		for _, reference := range captureReference.FindAllString(text, -1) {
			if int(reference[1]-'0') > command.NumSubexp() {
				return nil, fmt.Errorf("%s refers to a group that command does not have", reference)
			}
		}
	}
	_, err = r.bind(slices.Repeat([]string{"x"}, command.NumSubexp()+1))
	return command, err
}

// A condition is a MatchRule bound to one command. A nil pattern is not checked.
type condition struct {
	topic, member, value, foreignMember, except, uncheckedParams *regexp.Regexp
	reflectsParams                                               bool
}

func (r *MatchRule) bind(captures []string) (*condition, error) {
	c := &condition{reflectsParams: r.ReflectsParams}
	for _, field := range []struct {
		name, pattern string
		compiled      **regexp.Regexp
	}{
		{"topic", r.Topic, &c.topic},
		{"member", r.Member, &c.member},
		{"value", r.Value, &c.value},
		{"foreignMember", r.ForeignMember, &c.foreignMember},
		{"except", r.Except, &c.except},
		{"uncheckedParams", r.UncheckedParams, &c.uncheckedParams},
	} {
		if field.pattern == "" {
			continue
		}
		compiled, err := compilePattern(expandCaptures(field.pattern, captures, regexp.QuoteMeta))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.name, err)
		}
		*field.compiled = compiled
	}
	return c, nil
}

// BootQuietTime implements rpc.ReplyMatcher.
func (p *Profile) BootQuietTime() time.Duration { return max(p.spec.Reply.QuietTime, minBootQuietTime) }

// ExpectReply implements rpc.ReplyMatcher.
func (p *Profile) ExpectReply(request *rpc.Request) *rpc.ExpectedReply {
	e := &expectation{
		profile: p, method: request.Method, params: getJSONParams(request), command: formatCommand(request),
	}
	var quietTime time.Duration
	for index, pattern := range p.ruleCommands {
		captures := pattern.FindStringSubmatch(e.command)
		if captures == nil {
			continue
		}
		rule := &p.spec.Reply.Match[index]
		bound, err := rule.bind(captures)
		if err != nil { // an empty capture can invalidate a pattern, such as $1+
			return &rpc.ExpectedReply{Accepts: func(*rpc.RawMessage) bool { return false }}
		}
		e.conditions = append(e.conditions, bound)
		quietTime = max(quietTime, rule.QuietTime)
		if rule.As == "" {
			break
		}
		e.command = expandCaptures(rule.As, captures, strings.Clone)
	}
	return &rpc.ExpectedReply{
		Accepts: e.accepts, QuietTime: cmp.Or(quietTime, p.spec.Reply.QuietTime),
		NeedsSameConnection: p.spec.Reply.SameConnection,
	}
}

// formatCommand returns the text that a rule's command pattern reads: the method, a space and the params.
func formatCommand(request *rpc.Request) string {
	params := placeholderValues{params: compactJSON(getJSONParams(request))}
	text := strings.TrimSpace(request.Method + " " + strings.TrimSpace(params.getText(paramsPlaceholder)))
	return strings.ToValidUTF8(text[:min(len(text), maxCommandText)], "")
}

// compactJSON returns text unchanged if it is not JSON.
func compactJSON(text []byte) []byte {
	compact := jsontext.Value(slices.Clone(text))
	if compact.Compact() != nil {
		return text
	}
	return compact
}

// An expectation holds all that the reply to one command must satisfy.
type expectation struct {
	profile    *Profile
	method     string
	params     []byte
	command    string // after the rules' rewrites
	conditions []*condition
}

func (e *expectation) accepts(message *rpc.RawMessage) bool {
	if !e.isOnMethodTopic(message.Topic) {
		return false
	}
	payload := TrimTrailingNULs(message.Payload)
	var object gjson.Result
	if IsJSON(payload) {
		if e.profile.signalsError(payload) {
			return e.isOwnError(payload)
		}
		payload = compactJSON(payload)
		if payload[0] == '{' {
			object = gjson.ParseBytes(payload)
		}
	}
	lastLevel := message.Topic[strings.LastIndexByte(message.Topic, '/')+1:]
	for _, c := range e.conditions {
		if c.topic != nil && !c.topic.MatchString(lastLevel) {
			return false
		}
		if !message.Oversized && !c.acceptsPayload(payload, object, e.params) {
			return false
		}
	}
	return true
}

// isOnMethodTopic reports false for a reply topic whose {method} is another command's.
func (e *expectation) isOnMethodTopic(topic string) bool {
	return slices.ContainsFunc(e.profile.replies, func(t template) bool {
		return t.matchesMethod(topic, e.method)
	})
}

// isOwnError reports false for an error that quotes another command at reply.error.command.
func (e *expectation) isOwnError(payload []byte) bool {
	quoted := e.profile.errorCommandPath.lookup(payload)
	return quoted.Type != gjson.String || strings.EqualFold(extractFirstWord(quoted.Str), extractFirstWord(e.command))
}

// extractFirstWord returns the first run of letters in text.
func extractFirstWord(text string) string {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return word
	}
	return ""
}

// acceptsPayload takes the zero object if payload is not a JSON object.
func (c *condition) acceptsPayload(payload []byte, object gjson.Result, params []byte) bool {
	return (c.except == nil || !c.except.Match(payload)) &&
		(c.member == nil || c.acceptsMembers(object)) &&
		(!c.reflectsParams || c.isReflection(object, gjson.ParseBytes(params)))
}

func (c *condition) acceptsMembers(object gjson.Result) bool {
	accepted := c.foreignMember != nil
	for name, value := range object.ForEach {
		switch {
		case !c.member.MatchString(name.Str):
			accepted = accepted && !c.foreignMember.MatchString(name.Str)
		case c.value == nil || c.value.MatchString(formatScalar(value)):
			return true
		default:
			accepted = false
		}
	}
	return accepted
}

// isReflection reports whether state has at least one of the checked members of params, and contradicts none.
func (c *condition) isReflection(state, params gjson.Result) bool {
	if !params.IsObject() {
		return true
	}
	reportedValues := state.Map()
	hasChecked, hasReported := false, false
	for name, requested := range params.ForEach {
		if c.uncheckedParams != nil && c.uncheckedParams.MatchString(name.Str+"="+formatScalar(requested)) {
			continue
		}
		hasChecked = true
		if reported, ok := reportedValues[name.Str]; ok {
			if contradicts(reported, requested) {
				return false
			}
			hasReported = true
		}
	}
	return hasReported || !hasChecked
}

// contradicts compares scalars only. Firmware converts objects, and names such as "warm" for a number.
func contradicts(reported, requested gjson.Result) bool {
	switch {
	case requested.Type == gjson.JSON || requested.Type == gjson.Null:
		return false
	case reported.Type == gjson.Number:
		number, err := strconv.ParseFloat(formatScalar(requested), 64)
		return err == nil && number != reported.Num
	}
	return !strings.EqualFold(formatScalar(reported), formatScalar(requested))
}
