package azure

import (
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestReplyIsEncodedWithItsStatus(t *testing.T) {
	deviceErr := apierror.Errorf(apierror.DeviceError, "the device reported an error")
	withStatus := rpc.NewStatusMetadata(new(int32(404)))
	for _, c := range []struct {
		reply    rpc.Reply
		expected string // empty if the result is an error of the gateway
	}{
		{rpc.Reply{Body: []byte(`{"n": 1.0}`), JSON: true}, `{"status":200,"payload":{"n": 1.0}}`},
		{rpc.Reply{}, `{"status":200,"payload":null}`},
		{rpc.Reply{Body: []byte(`"ON`)}, `{"status":200,"payload":"\"ON"}`},
		{rpc.Reply{Body: []byte{0xff}}, `{"status":200,"payload":null,"payloadBase64":"/w=="}`},
		{rpc.Reply{Body: []byte("1"), IsBinary: true}, `{"status":200,"payload":null,"payloadBase64":"MQ=="}`},
		{rpc.Reply{Body: []byte("1"), JSON: true, Err: deviceErr}, `{"status":500,"payload":1}`},
		{rpc.Reply{Err: deviceErr, Metadata: withStatus}, `{"status":404,"payload":null}`},
		{rpc.Reply{Err: deviceErr}, ""},
		{rpc.Reply{Err: apierror.Errorf(apierror.BadReply, "too large"), Metadata: withStatus}, ""},
	} {
		r := &record.Record{Reply: c.reply}
		actual := ""
		if status, isReply := getDeviceStatus(r); isReply {
			actual = strings.TrimSpace(string(encodeMethodResult(status, r)))
		}
		if actual != c.expected {
			t.Errorf("%+v is %#q, expected %#q", c.reply, actual, c.expected)
		}
	}
}
