package cli

import (
	"cmp"
	"context"

	"github.com/twoway/twoway/internal/base/anybase64"
)

// paramsFlags are the alternatives to the argument PARAMS.
type paramsFlags struct {
	ParamsFile   *string `predictor:"file" placeholder:"FILE" help:"Send this file's bytes instead of PARAMS; - is standard input. The profile must be binary, such as raw."`
	ParamsBase64 *string `name:"params-base64" placeholder:"TEXT" help:"Send these bytes instead of PARAMS."`
}

// loadParams returns at most one of the two forms. params is the argument PARAMS, or nil.
func (f *paramsFlags) loadParams(ctx context.Context, params *string) (jsonParams, binaryParams []byte, err error) {
	switch {
	case (params != nil && cmp.Or(f.ParamsFile, f.ParamsBase64) != nil) || (f.ParamsFile != nil && f.ParamsBase64 != nil):
		err = newUsageErrorf("give only one of PARAMS, --params-file and --params-base64")
	case params != nil:
		jsonParams, err = readParams(ctx, *params)
	case f.ParamsFile != nil:
		binaryParams, err = readInput(ctx, *f.ParamsFile)
	case f.ParamsBase64 != nil:
		binaryParams, err = anybase64.Decode([]byte(*f.ParamsBase64))
		if err != nil {
			err = newUsageErrorf("--params-base64: %w", err)
		}
	}
	return jsonParams, binaryParams, err
}
