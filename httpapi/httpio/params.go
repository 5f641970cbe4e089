package httpio

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"

	"github.com/twoway/twoway/internal/base/anybase64"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/rpc"
)

var errParamsRepeated = errors.New("conflicts with an earlier field; give either params or paramsBase64")

// SetParams stores the field params in request.
func SetParams(request *rpc.Request, value jsondecode.Value) error {
	if request.IsBinary {
		return errParamsRepeated
	}
	request.Params = value
	return nil
}

// SetParamsBase64 decodes the field paramsBase64 into request.
func SetParamsBase64(request *rpc.Request, value jsondecode.Value) error {
	if request.Params != nil {
		return errParamsRepeated
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return errors.New("must be a string of base64")
	}
	request.IsBinary = true
	request.Params, err = anybase64.Decode(text)
	if err != nil {
		return fmt.Errorf("must be a string of base64: %w", err)
	}
	return nil
}
