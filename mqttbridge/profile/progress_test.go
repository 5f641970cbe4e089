package profile

import (
	"errors"
	"testing"
)

func newProgressSpec(progressTopic, path string, equals ...string) *Spec {
	var spec Spec
	spec.Request.Topic = "a/{device}/in/{id}"
	spec.Request.Body = "{params}"
	spec.Reply.Topic = []string{"a/{device}/out/{id}"}
	spec.Reply.Progress.Topic = progressTopic
	spec.Reply.Progress.Path = path
	spec.Reply.Progress.Equals = equals
	return &spec
}

func TestProgressPathSelectsOnlyMarkedMessages(t *testing.T) {
	for _, c := range []struct {
		equals                  []string
		payload                 string
		isTruncated, isProgress bool
	}{
		{[]string{"accepted", "202"}, `{"s":"accepted"}` + "\x00", false, true},
		{[]string{"accepted", "202"}, `{"s":202}`, false, true},
		{[]string{"accepted"}, `{"s":"done","t":{"s":"accepted"}}`, false, false},
		{[]string{"accepted"}, `{"s":"accepted","log":"cut`, false, false},
		{[]string{"accepted"}, `{"s":"accepted","log":"cut`, true, true},
		{nil, `{"s":0}`, false, true},
		{nil, `{"s":null}`, false, false},
		{nil, `{"s":false}`, false, false},
		{nil, `{"result":1}`, false, false},
	} {
		p := mustCompile("test", newProgressSpec("", "s", c.equals...))
		message := &Message{Topic: "a/d/out/1", Payload: []byte(c.payload)}
		if actual := p.IsProgress("d", message, c.isTruncated); actual != c.isProgress {
			t.Errorf("IsProgress is %v for %+v", actual, c)
		}
	}
}

func TestInvalidProgressSpecNamesItsField(t *testing.T) {
	const replyTopic = "a/{device}/out/{id}"
	for _, c := range []struct {
		spec  *Spec
		field string
	}{
		{newProgressSpec("", "", "running"), "reply.progress.equals"},
		{newProgressSpec("", "$.s"), "reply.progress.path"},
		{newProgressSpec(replyTopic, ""), "reply.progress.topic"},
		{newProgressSpec("a/{device}/in/{id}", ""), "reply.progress.topic"},
		{newProgressSpec("a/{device}/progress", ""), "reply.progress.topic"},
		{newProgressSpec("a/progress/{id}", ""), "reply.progress.topic"},
	} {
		_, err := Compile("test", c.spec)
		if fieldErr, ok := errors.AsType[*FieldError](err); !ok || fieldErr.Field != c.field {
			t.Errorf("the error for %+v is %v, expected one for %s", c.spec.Reply.Progress, err, c.field)
		}
	}
}
