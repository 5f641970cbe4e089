package httpapi

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/mqttbridge/profile"
)

func FuzzPlainSuccessLineEqualsMarshaledLine(f *testing.F) {
	for _, reply := range []string{
		`{"a":1}`, "{\n\t\"a\": [1, 2.50],\r\n\"a\": \"b c\"}", " 1", `"\ud800<\u0041>"`, "\"\u2028\"", "null", `""`,
	} {
		f.Add("lamp-1", []byte(reply))
	}
	f.Add("a\"<\u2028\xff", []byte("1"))
	f.Fuzz(func(t *testing.T, device string, reply []byte) {
		line := &batchLine{
			Index: len(reply), Device: device, TransactionID: "id", Status: http.StatusOK,
			ReplyJSON: httpio.NewReplyJSON(reply, profile.IsJSON(reply)),
		}
		if !line.isPlainSuccess() {
			return
		}
		if actual, expected := line.appendPlainSuccess(nil), httpio.MarshalLine(line); !bytes.Equal(actual, expected) {
			t.Errorf("the line is %q, expected %q", actual, expected)
		}
	})
}
