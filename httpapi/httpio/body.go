package httpio

import (
	"errors"
	"io"
	"os"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/rpc"
)

// Body is a request body that counts against limits.bytes until it is released.
type Body struct {
	Bytes         []byte
	memory        *rpc.Memory
	owner         string
	reservedBytes int
}

// Release returns the reservation, and is idempotent. Bytes stays readable.
func (b *Body) Release() {
	if b.reservedBytes > 0 {
		b.memory.Release(b.owner, b.reservedBytes)
		b.reservedBytes = 0
	}
}

// MemberVisitor receives each member of a JSON object.
type MemberVisitor = func(name string, value jsondecode.Value) error

// ReadObject reads a body that is one JSON object, within sizes.body.
// fieldNames lists the allowed members; nil allows any.
func (rc *RequestContext) ReadObject(fieldNames []string, visit MemberVisitor) error {
	return rc.ReadObjectWithLimit(rc.Sizes.Body, "sizes.body", fieldNames, visit)
}

// ReadObjectWithLimit is ReadObject for a body of at most limit bytes. setting names that limit.
func (rc *RequestContext) ReadObjectWithLimit(
	limit int, setting string, fieldNames []string, visit MemberVisitor,
) error {
	body, err := rc.ReadBody(limit, setting)
	if err != nil {
		return err
	}
	defer body.Release()
	return rc.DecodeJSON(body.Bytes, func(r *jsondecode.Reader) error { return r.ReadObject(fieldNames, visit) })
}

// maxSmallBodySize is the largest body that is decoded without a slot. It takes well under a millisecond.
const maxSmallBodySize = 128 << 10

// DecodeJSON calls walk with a Reader for body, within sizes.nesting.
func (rc *RequestContext) DecodeJSON(body []byte, walk func(*jsondecode.Reader) error) error {
	if len(body) > maxSmallBodySize {
		release, err := rc.acquireDecodeSlot()
		if err != nil {
			return err
		}
		defer release()
	}
	return jsondecode.Read(body, rc.Sizes.Nesting, walk)
}

// resizeReservation replaces the reservation of body as a whole, so that the size of a body, and not the steps in which
// it is read, decides whether it fits.
func (rc *RequestContext) resizeReservation(body *Body, size int) *apierror.Error {
	body.Release()
	var err *apierror.Error
	switch {
	case !rc.IsPriority:
		err = rc.Memory.Reserve(body.owner, size)
	case size > initialBufferSize:
		err = rc.Memory.ReserveOverdraft(body.owner, size)
	default:
		rc.Memory.ForceReserve(body.owner, size)
	}
	if err == nil {
		body.reservedBytes = size
	}
	return err
}

// A body's buffer grows as its bytes arrive, so that stalled callers cannot exhaust limits.bytes.
const (
	initialBufferSize  = 4 << 10
	bufferGrowthFactor = 20
)

// ReadBody reads a whole body of at most limit bytes. setting names that limit.
func (rc *RequestContext) ReadBody(limit int, setting string) (Body, error) {
	body := Body{memory: rc.Memory, owner: rc.memoryOwner}
	err := rc.fillBody(&body, limit)
	if err == nil {
		preauth.MarkAuthenticated(rc.Request, rc.memoryOwner)
		return body, nil
	}
	body.Release()
	if errors.Is(err, errBodyTooLarge) {
		err = apierror.Errorf(apierror.TooLarge, "the body is over the limit of %d bytes (%s)", limit, setting)
	}
	return body, err
}

var errBodyTooLarge = errors.New("the body is too large")

func (rc *RequestContext) fillBody(body *Body, maxSize int) error {
	contentLength := rc.Request.ContentLength
	if contentLength > int64(maxSize) {
		return errBodyTooLarge
	}
	if contentLength >= 0 {
		maxSize = int(contentLength)
	}
	capacity := min(initialBufferSize, maxSize)
	for {
		if err := rc.resizeReservation(body, capacity); err != nil {
			return err
		}
		body.Bytes = append(make([]byte, 0, capacity+1), body.Bytes...) // the extra byte lets a read return io.EOF
		err := fillBuffer(&body.Bytes, rc.Request.Body)
		revocation := rc.checkRevoked()
		switch {
		case len(body.Bytes) > maxSize:
			return errBodyTooLarge
		case revocation != nil:
			return revocation
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return apierror.Invalidf("the body did not arrive within %v (http.bodyTimeout)", rc.BodyTimeout)
		case err != nil:
			return apierror.Invalidf("the body could not be read: %v", err)
		}
		capacity = int(min(int64(capacity)*bufferGrowthFactor, int64(maxSize)))
	}
}

// fillBuffer reads until buffer is full or reader returns an error.
func fillBuffer(buffer *[]byte, reader io.Reader) (err error) {
	for err == nil && len(*buffer) < cap(*buffer) {
		var n int
		n, err = reader.Read((*buffer)[len(*buffer):cap(*buffer)])
		*buffer = (*buffer)[:len(*buffer)+n]
	}
	return err
}
