package record

import (
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// DiscardReply returns a copy of result that has err instead of its reply. The call's own record keeps the reply.
func DiscardReply(result CallResult, err *apierror.Error) CallResult {
	failed := *result.Record
	failed.End(rpc.Reply{Err: err}, failed.EndedAt)
	result.Record = &failed
	return result
}
