package wire

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// excludedFields are the exported fields of converted types that are not sent, with the reason.
var excludedFields = map[string]string{
	"rpc.Request.Journal":           "the owner sets its own",
	"rpc.Request.Authorization":     "the receiver derives it from the key's name and id",
	"rpc.Request.HasKeySlot":        "the slot belongs to the node that has acquired it",
	"record.CallResult.IsSkipped":   "a batch sets it for a call that it has not submitted",
	"record.CallRequest.OnProgress": "ForwardedCall.StreamsProgress stands for it",
	"events.Event.Progress":         "progress has its own topic",
	"events.Event.ID":               "every node reads the event log itself",
	"events.Event.Gap":              "every node reads the event log itself",
	"events.Event.Job":              "every node reads the event log itself",
	"auth.Key.ID":                   "the receiver does not authenticate the key",
	"auth.Key.ExpiresAt":            "the receiver does not authenticate the key",
	"auth.Key.PreviousSecrets":      "the receiver does not authenticate the key",
	"auth.Key.Hash":                 "the receiver does not authenticate the key",
	"auth.Key.SAS":                  "the receiver does not authenticate the key",
	"auth.Key.SASKeys":              "the receiver does not authenticate the key",
	"auth.DeviceScope.Index":        "each node has its own",
	"status.Status.Nodes":           "only the aggregated status has it",
	"status.Status.Queued":          "any node counts it in the database",
	"status.DeviceStatus.Queued":    "any node counts it in the database",
}

var exampleTime = time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)

// A filler sets exported fields to distinct non-zero values, except for excludedFields.
type filler struct {
	count int
	// onlyBool selects the one boolean that is set, by its index, so that two swapped booleans differ.
	onlyBool  int
	boolCount int
	// emptySlices makes slices empty but not nil.
	emptySlices bool
}

func (f *filler) fill(value reflect.Value) {
	f.count++
	switch {
	case value.Type() == reflect.TypeFor[time.Time]():
		value.Set(reflect.ValueOf(exampleTime.Add(time.Duration(f.count) * time.Second)))
	case value.Kind() == reflect.Struct:
		for field, fieldValue := range value.Fields() {
			if field.IsExported() && excludedFields[value.Type().String()+"."+field.Name] == "" {
				f.fill(fieldValue)
			}
		}
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.fill(value.Elem())
	case value.Kind() == reflect.Slice && f.emptySlices:
		value.Set(reflect.MakeSlice(value.Type(), 0, 0))
	case value.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		f.fill(value.Index(0))
	case value.Type().ConvertibleTo(reflect.TypeFor[map[string]string]()):
		value.Set(reflect.ValueOf(map[string]string{"name": fmt.Sprint("text", f.count)}).Convert(value.Type()))
	case value.Kind() == reflect.Bool:
		value.SetBool(f.boolCount == f.onlyBool)
		f.boolCount++
	case value.Kind() == reflect.String:
		value.SetString(fmt.Sprint("text", f.count))
	case value.CanInt(), value.CanUint(), value.CanFloat():
		value.Set(reflect.ValueOf(f.count).Convert(value.Type()))
	default:
		panic(fmt.Sprintf("cannot fill a field of type %v: add it to excludedFields, or extend filler", value.Type()))
	}
}

func encode(value any) []byte {
	var buffer bytes.Buffer
	Encode(&buffer, value)
	return buffer.Bytes()
}

// assertRoundTrip checks that converting, encoding, decoding and converting back preserves every field of Value.
func assertRoundTrip[Value, Message any](t *testing.T, from func(Value) Message, to func(Message) Value) {
	t.Helper()
	fill := func(f *filler) (value Value) {
		f.fill(reflect.ValueOf(&value).Elem())
		return value
	}
	counter := &filler{onlyBool: -1}
	values := []Value{fill(counter), fill(&filler{emptySlices: true})}
	for index := range counter.boolCount {
		values = append(values, fill(&filler{onlyBool: index}))
	}
	var zero Value
	if valueType := reflect.TypeFor[Value](); valueType.Kind() == reflect.Pointer {
		zero = reflect.New(valueType.Elem()).Interface().(Value)
	}
	for _, expected := range append(values, zero) {
		var message Message
		if _, err := DecodeFirst(encode(from(expected)), &message); err != nil {
			t.Fatal(err)
		}
		if actual := to(message); !reflect.DeepEqual(actual, expected) {
			t.Fatalf("%T lost a field: convert it, or add it to excludedFields\nexpected %+v\nactual   %+v",
				expected, expected, actual)
		}
	}
}

func TestConversionsPreserveEveryField(t *testing.T) {
	type listArguments struct {
		Query record.Query
		Limit int
		Key   *auth.Key
	}
	assertRoundTrip(t, FromRequest, func(r Request) *rpc.Request { return new(ToRequest(&r)) })
	assertRoundTrip(t, FromCallRequest, func(r CallRequest) *record.CallRequest { return ToCallRequest(&r) })
	assertRoundTrip(t, func(r record.CallResult) *Result { return FromCallResult(1, r) }, ToCallResult)
	assertRoundTrip(t, FromReply, ToReply)
	assertRoundTrip(t, FromError, ToError)
	assertRoundTrip(t, FromRecord, ToRecord)
	assertRoundTrip(t, FromProgressEvent, ToProgressEvent)
	assertRoundTrip(t, FromEventFilter, ToEventFilter)
	assertRoundTrip(t, FromSubscription, ToSubscription)
	assertRoundTrip(t, FromEvent, ToEvent)
	assertRoundTrip(t, FromClusterMessage, ToClusterMessage)
	assertRoundTrip(t, FromStatus, ToStatus)
	assertRoundTrip(t, FromDeviceScope, ToDeviceScope)
	assertRoundTrip(t, FromDeviceStatus, ToDeviceStatus)
	assertRoundTrip(t,
		func(a listArguments) RecordQuery { return FromQuery(a.Query, a.Limit, a.Key) },
		func(q RecordQuery) (a listArguments) {
			a.Query, a.Limit, a.Key = ToQuery(q)
			return a
		})
}

// A schema is a set of lines that describe message kinds, and the encoding of each field.
type schema map[string]bool

func formatType(valueType reflect.Type) string {
	return strings.ReplaceAll(valueType.String(), "wire.", "")
}

// addType adds a line for each field of the structs that valueType contains, and reports whether it contains any.
func (s schema) addType(t *testing.T, valueType reflect.Type) (hasStruct bool) {
	if valueType.Kind() == reflect.Pointer || valueType.Kind() == reflect.Slice {
		return s.addType(t, valueType.Elem())
	}
	if valueType.Kind() != reflect.Struct || valueType == reflect.TypeFor[time.Time]() {
		return false
	}
	if valueType.PkgPath() != reflect.TypeFor[Header]().PkgPath() {
		t.Errorf("a message contains %v, which is defined in another package", valueType)
	}
	name, _, _ := strings.Cut(valueType.Name(), "[")
	for field := range valueType.Fields() {
		key, isTagged := strings.CutSuffix(field.Tag.Get("cbor"), ",keyasint,omitzero")
		if !isTagged {
			t.Errorf(`%s.%s needs the tag cbor:"N,keyasint,omitzero"`, name, field.Name)
		}
		if s.addType(t, field.Type) {
			s[fmt.Sprintf("%s.%s {%s: %s}", name, field.Name, key, formatType(field.Type))] = true
			continue
		}
		message := reflect.New(valueType).Elem()
		new(filler).fill(message.FieldByIndex(field.Index))
		notation, err := cbor.Diagnose(encode(message.Interface()))
		if err != nil {
			t.Fatal(err)
		}
		s[fmt.Sprintf("%s.%s %s", name, field.Name, notation)] = true
	}
	return true
}

func addTopics[T any](t *testing.T, s schema, topics ...Topic[T]) {
	for _, topic := range topics {
		s[fmt.Sprintf("kind %s: %s", topic, formatType(reflect.TypeFor[T]()))] = true
	}
	s.addType(t, reflect.TypeFor[T]())
}

func addEndpoints[Request, Response any](t *testing.T, s schema, endpoints ...Endpoint[Request, Response]) {
	for _, endpoint := range endpoints {
		addTopics(t, s, Topic[Request](endpoint.RequestTopic()))
		addTopics(t, s, Topic[Response](endpoint.ResponseTopic()))
	}
}

// Nodes of a released version rely on every line of testdata/encoding.txt. Lines may be added, but not changed.
func TestEncodingMatchesPinnedSchema(t *testing.T) {
	s := schema{}
	s.addType(t, reflect.TypeFor[Header]())
	s.addType(t, reflect.TypeFor[Envelope[bool]]())
	addTopics(t, s, TopicProbe, TopicSyncLease, TopicInvokeLockReleased)
	addTopics(t, s, TopicCall)
	addTopics(t, s, TopicResult)
	addTopics(t, s, TopicCancel)
	addTopics(t, s, TopicRelay)
	addTopics(t, s, TopicDeliveryReport)
	addTopics(t, s, TopicRecordFinal)
	addTopics(t, s, TopicEvent)
	addTopics(t, s, TopicDeviceOnline)
	addTopics(t, s, TopicInboundCall)
	addTopics(t, s, TopicPublish)
	addTopics(t, s, TopicCallProgress)
	addTopics(t, s, TopicRecordProgress, TopicProgressEvent)
	addEndpoints(t, s, EndpointDeliverReply)
	addEndpoints(t, s, EndpointOfferReply)
	addEndpoints(t, s, EndpointRefreshDevice)
	addEndpoints(t, s, EndpointRefreshRegistry)
	addEndpoints(t, s, EndpointReleaseSessions)
	addEndpoints(t, s, EndpointSetSubscriptions)
	addEndpoints(t, s, EndpointFindRecord)
	addEndpoints(t, s, EndpointListRecords)
	addEndpoints(t, s, EndpointSealEnds)
	addEndpoints(t, s, EndpointCancelRecord, EndpointWatchRecord)
	addEndpoints(t, s, EndpointDiagnoseDevice)
	addEndpoints(t, s, EndpointGetStatus)
	addEndpoints(t, s, EndpointListUnsubscribed)

	pinned, err := os.ReadFile("testdata/encoding.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(pinned)) {
		line = strings.TrimSpace(line)
		if !s[line] {
			t.Errorf("changed or removed: %s", line)
		}
		delete(s, line)
	}
	for _, line := range slices.Sorted(maps.Keys(s)) {
		t.Errorf("missing from testdata/encoding.txt: %s", line)
	}
}
