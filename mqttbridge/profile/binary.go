package profile

import (
	"errors"

	"github.com/twoway/twoway/rpc"
)

var errBinaryParams = errors.New("binary params (paramsBase64, or a request body with ?method=) need a profile " +
	"with request.binary, such as raw; this device takes JSON in params")

// checkBinaryFields rejects the fields that would write to a binary request, or read from a binary reply.
func (p *Profile) checkBinaryFields() error {
	request, reply := &p.spec.Request, &p.spec.Reply
	switch {
	case request.Binary && request.Body+request.Text+request.NullParams+request.IDField != "":
		return newFieldError("request.binary",
			"the params are the whole payload, so omit request.body, text, nullParams and idField")
	case reply.Binary && reply.ID+reply.Result+reply.Error.Path+reply.Progress.Path != "":
		return newFieldError("reply.binary",
			"the payload is not parsed, so omit reply.id, result, error and progress.path")
	}
	return nil
}

// getBinaryPayload returns the payload for request.binary. JSON params are sent as their text, and null as no bytes.
func getBinaryPayload(request *rpc.Request) []byte {
	if !request.IsBinary && string(request.Params) == "null" {
		return nil
	}
	return request.Params
}

// getJSONParams returns the params that reply.match reads, which are null for a binary request.
func getJSONParams(request *rpc.Request) []byte {
	if request.IsBinary {
		return []byte("null")
	}
	return request.Params
}
