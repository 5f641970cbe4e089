package httpapi

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// problem is an error as RFC 9457 describes it.
type problem struct {
	Title         string        `json:"title"`
	Status        int           `json:"status"`
	Code          apierror.Code `json:"code"`
	Detail        string        `json:"detail"`
	TransactionID string        `json:"transactionId,omitempty"`
	Delivery      rpc.Delivery  `json:"delivery,omitempty"`
	*limit.Usage
	httpio.ReplyJSON

	cause *apierror.Error
}

func newProblem(err error) *problem {
	cause := apierror.AsError(err)
	return &problem{
		Status: httpio.GetStatusCode(cause.Code), Code: cause.Code, Detail: cause.Detail, Usage: cause.Usage,
		cause: cause,
	}
}

func newCallProblem(r *record.Record, err error) *problem {
	p := newProblem(err)
	p.TransactionID = r.ID
	p.Delivery = r.Delivery
	p.ReplyJSON = httpio.NewRecordReplyJSON(r)
	return p
}

func (rc *requestContext) writeProblem(p *problem) {
	p.Title = http.StatusText(p.Status)
	if p.Status == http.StatusUnauthorized {
		rc.Writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	rc.SetRetryAfter(p.cause)
	rc.Write(p.Status, httpio.ContentTypeProblem, httpio.MarshalLine(p))
}
