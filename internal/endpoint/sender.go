package endpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/twoway/twoway/internal/base/tracecontext"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout is below the 5 s after which Node.js, Apache and uvicorn close an idle connection. A request that is
	// written while the server closes fails, and cannot be repeated safely.
	idleTimeout         = 4 * time.Second
	maxIdleConns        = 1024
	maxIdleConnsPerHost = 512
	maxHeaderBytes      = 64 << 10
	// maxDiscardBytes is how much of an unneeded body is read in order to keep the connection.
	maxDiscardBytes = 64 << 10
)

// ErrResponseTooLarge is the error for a 2xx response whose body exceeds Request.MaxResponseBytes.
var ErrResponseTooLarge = errors.New("the endpoint's response body is too large")

// Request is one attempt to deliver a message.
type Request struct {
	ID               string // the header webhook-id, which is the same in each attempt; it must not contain a dot
	Body             []byte // JSON; net/http may still read it after Post has returned, so never modify it
	MaxResponseBytes int    // 0 discards the response body

	Trace *tracecontext.Context // may be nil
}

// Response is an endpoint's response.
type Response struct {
	Status int // 0 if none arrived
	Header http.Header
	Body   []byte // only of a 2xx response
}

// Sender posts requests that are signed as Standard Webhooks 1.0 specifies. It is safe for concurrent use, and does not
// limit the number of concurrent requests.
type Sender struct {
	// transport is used without an http.Client, which would follow redirects and quote the URL in its errors. It uses no
	// proxy, which would hide the destination from checkAddress, and only HTTP/1.1, on which it never repeats a POST of
	// which it has written a byte.
	transport *http.Transport
	userAgent string
}

// NewSender returns a Sender that names version in the header User-Agent.
func NewSender(version string) *Sender { return newSender(version, checkAddress) }

func newSender(version string, checkDestination func(netip.Addr) error) *Sender {
	// Control sees each address after name resolution, so a DNS record cannot bypass the check.
	dialer := &net.Dialer{Timeout: connectTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		destination, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return checkDestination(destination.Addr())
	}}
	return &Sender{userAgent: "Twoway/" + version, transport: &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: idleTimeout,
		MaxIdleConns: maxIdleConns, MaxIdleConnsPerHost: maxIdleConnsPerHost, MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression: true,
	}}
}

// Close closes the idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// Post sends request once, and waits until ctx ends at most, so ctx must have a deadline. The error is nil only for a
// 2xx response. It matches ctx.Err() if ctx has ended, and holds neither the URL nor the secret.
func (s *Sender) Post(ctx context.Context, e *Endpoint, request Request) (Response, error) {
	if e.SecretErr != nil {
		return Response{}, e.SecretErr
	}
	httpRequest, err := s.buildRequest(ctx, e.target, request)
	if err != nil {
		return Response{}, err
	}
	httpResponse, err := s.transport.RoundTrip(httpRequest)
	if err != nil {
		return Response{}, describeFailure(ctx, err)
	}
	defer func() { _ = httpResponse.Body.Close() }() // the result is known
	response := Response{Status: httpResponse.StatusCode, Header: httpResponse.Header}
	statusErr := checkStatus(response.Status)
	if statusErr != nil || request.MaxResponseBytes == 0 {
		if response.Status != http.StatusSwitchingProtocols { // ctx would not interrupt the read of that body
			_, _ = io.CopyN(io.Discard, httpResponse.Body, maxDiscardBytes) // the status is the result
		}
		return response, statusErr
	}
	body, err := io.ReadAll(io.LimitReader(httpResponse.Body, int64(request.MaxResponseBytes)+1))
	switch {
	case err != nil:
		return response, describeFailure(ctx, err)
	case len(body) > request.MaxResponseBytes:
		return response, fmt.Errorf("%w: the limit is %d bytes", ErrResponseTooLarge, request.MaxResponseBytes)
	}
	response.Body = body
	return response, nil
}

func (s *Sender) buildRequest(ctx context.Context, t *target, request Request) (*http.Request, error) {
	now := time.Now()
	signature, err := t.signRequest(request, now)
	if err != nil {
		return nil, err
	}
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, t.requestURL, bytes.NewReader(request.Body))
	if err != nil {
		return nil, errors.New("the endpoint's URL is invalid") // err quotes the URL
	}
	header := httpRequest.Header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", s.userAgent)
	// These names keep the specification's lower case, for receivers that look them up without normalization.
	header[standardwebhooks.HeaderWebhookID] = []string{request.ID}
	header[standardwebhooks.HeaderWebhookTimestamp] = []string{strconv.FormatInt(now.Unix(), 10)}
	header[standardwebhooks.HeaderWebhookSignature] = []string{signature}
	request.Trace.VisitFields(header.Set)
	if t.authorization != "" {
		header.Set("Authorization", t.authorization)
	}
	return httpRequest, nil
}

func checkStatus(status int) error {
	switch status / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the endpoint responded with HTTP %d, and redirects are not followed", status)
	}
	return fmt.Errorf("the endpoint responded with HTTP %d", status)
}

// describeFailure returns an error whose text is short and storable, although cause may quote a malformed response.
func describeFailure(ctx context.Context, cause error) error {
	switch err := ctx.Err(); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the endpoint did not respond within the timeout: %w", err)
	case err != nil:
		return err
	}
	text := strings.ReplaceAll(strings.ToValidUTF8(cause.Error(), "?"), "\x00", "?")
	return fmt.Errorf("the request to the endpoint failed: %.300s", text)
}
