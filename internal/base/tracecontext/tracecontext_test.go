package tracecontext

import (
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

const (
	traceID     = "0123456789abcdef0123456789abcdef"
	traceparent = "00-" + traceID + "-1122334455667788-01"
)

func TestParseHeaderKeepsOnlyValidValues(t *testing.T) {
	withoutState := &Context{Parent: traceparent}
	longValue := strings.Repeat("x", 250)
	for name, c := range map[string]struct {
		parents, states []string
		expected        *Context
	}{
		"no header":       {nil, nil, nil},
		"only a state":    {nil, []string{"a=1"}, nil},
		"repeated state":  {[]string{traceparent}, []string{"a=1", "b=2"}, &Context{traceparent, "a=1,b=2"}},
		"invalid state":   {[]string{traceparent}, []string{"no equals sign"}, withoutState},
		"oversized state": {[]string{traceparent}, []string{"a=" + longValue, "b=" + longValue, "c=1234567"}, withoutState},
		"later version":   {[]string{"01" + traceparent[2:] + "-extension"}, nil, withoutState},
		"repeated parent": {[]string{traceparent, traceparent}, nil, nil},
		"upper case":      {[]string{strings.ToUpper(traceparent)}, nil, nil},
		"zero trace id":   {[]string{strings.Replace(traceparent, traceID, strings.Repeat("0", 32), 1)}, nil, nil},
	} {
		actual := ParseHeader(http.Header{"Traceparent": c.parents, "Tracestate": c.states})
		if !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("%s: ParseHeader returned %+v, expected %+v", name, actual, c.expected)
		}
	}
}

func TestParseHeaderAllocatesNothingWithoutTraceparent(t *testing.T) {
	header := http.Header{"Authorization": {"Bearer key"}}
	if count := testing.AllocsPerRun(100, func() { ParseHeader(header) }); count != 0 {
		t.Errorf("ParseHeader made %v allocations", count)
	}
}

// FuzzParse requires a result that an HTTP header and an MQTT string can hold.
func FuzzParse(f *testing.F) {
	f.Add(traceparent, "a=1, b=2")
	f.Add(traceparent+"-\x00", "a=\r\n")
	parentPattern := regexp.MustCompile(`^00-([0-9a-f]{32})-[0-9a-f]{16}-0[0-3]$`)
	statePattern := regexp.MustCompile(`^[ -~]*$`)
	f.Fuzz(func(t *testing.T, parent, state string) {
		c := Parse(parent, state)
		if c == nil {
			return
		}
		match := parentPattern.FindStringSubmatch(c.Parent)
		isStateValid := len(c.State) <= maxStateBytes && statePattern.MatchString(c.State) &&
			httpguts.ValidHeaderFieldValue(c.State)
		if match == nil || match[1] != c.TraceID() || !isStateValid {
			t.Errorf("Parse(%q, %q) returned %+v", parent, state, c)
		}
	})
}
