package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"
)

// Command is a request to a device. A zero field selects the gateway's default.
type Command struct {
	Method string
	Params json.RawMessage // the device gets it byte for byte
	// BinaryParams replaces Params for a device whose profile has request.binary, unless it is nil. It may be empty.
	BinaryParams []byte

	Timeout       time.Duration  // for waiting, sending and the reply
	Wait          *time.Duration // how long it may queue for permits; zero rejects instead of queueing
	Weight        int            // how many of the device's permits it takes
	WaitForDevice bool           // wait for an offline device until Timeout

	// IdempotencyKey makes a retry safe: of all the commands with one key, at most one is sent.
	IdempotencyKey string

	OneWay     bool // no reply is expected
	Persistent bool // stored by the gateway until the device is reachable

	// OnProgress, if set, receives the device's progress messages. [Client.Call] calls it on the caller's goroutine. If it
	// is slow, older messages are skipped. The progress of other commands is in their records and in [Client.Watch].
	OnProgress func(*ProgressEvent)

	// Only for a persistent command.
	Retries        int
	ExpiresAt      time.Time       // an alternative to Timeout
	NotBefore      time.Time       // it is not sent earlier, and Timeout counts from then
	ReplaceKey     string          // cancels the device's unsent command that has this ReplaceKey and API key
	AdditionalInfo json.RawMessage // stored, and not sent
}

// Reply is a device's reply to a call.
type Reply struct {
	Body          []byte // as the device sent it
	IsJSON        bool
	TransactionID string
	Replayed      bool // the stored reply of an earlier call with the same idempotency key
	BestEffort    bool // matched by timing, without a correlation id
	DeviceStatus  *int // in the reply's topic, for a profile such as azure
}

// Call sends a command and waits for the reply. Canceling ctx cancels the command if it is still queued, but the client
// cannot confirm that, so the error's Delivery is Sent.
func (c *Client) Call(ctx context.Context, device string, command Command) (*Reply, error) {
	if command.OneWay || command.Persistent {
		return nil, newInvalidRequestError("a one-way or persistent command has no reply to wait for; use Submit")
	}
	response, err := c.postCall(ctx, device, &command, http.StatusOK)
	if err != nil {
		return nil, err
	}
	defer closeBody(response)
	if hasContentType(response, eventStreamType) && command.OnProgress != nil {
		return readCallStream(response, command.OnProgress)
	}
	header := response.Header
	reply := &Reply{
		IsJSON: hasContentType(response, "application/json"), TransactionID: header.Get(transactionHeader),
		Replayed: header.Get("Idempotent-Replayed") == "true", BestEffort: header.Get("X-Correlation") == "best-effort",
	}
	if status, err := strconv.Atoi(header.Get("X-Device-Status")); err == nil {
		reply.DeviceStatus = &status
	}
	reply.Body, err = io.ReadAll(response.Body)
	if err != nil {
		clientErr := newInterruptedError(err)
		clientErr.TransactionID = reply.TransactionID
		return nil, clientErr
	}
	return reply, nil
}

// Submit returns once a one-way command is sent, or a persistent command is stored. [Client.Await] waits for a
// persistent command to complete.
func (c *Client) Submit(ctx context.Context, device string, command Command) (*Record, error) {
	if !command.OneWay && !command.Persistent {
		return nil, newInvalidRequestError("Submit is for a one-way or persistent command; use Call")
	}
	response, err := c.postCall(ctx, device, &command, http.StatusAccepted)
	if err != nil {
		return nil, err
	}
	defer closeBody(response)
	return decodeResponse[Record](response)
}

const transactionHeader = "X-Transaction-Id"

func (c *Client) postCall(
	ctx context.Context, device string, command *Command, expectedStatus int,
) (*http.Response, error) {
	r, err := command.buildRequest()
	if err != nil {
		return nil, err
	}
	route := "twoway"
	if command.OneWay {
		route = "oneway"
	}
	r.path = buildPath(route, device)
	if command.OnProgress != nil && expectedStatus == http.StatusOK {
		r.accept = eventStreamType
	}
	response, err := c.doRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	// A response from a proxy, such as a login page, must not be mistaken for a device's reply. A stream may start before
	// its transaction id is known.
	isStream := r.accept != "" && hasContentType(response, r.accept)
	if response.StatusCode != expectedStatus || (response.Header.Get(transactionHeader) == "" && !isStream) {
		closeBody(response)
		return nil, newUnexpectedResponseError(response)
	}
	return response, nil
}

type callBody struct {
	// Only in a batch.
	Device string            `json:"device,omitzero"`
	Labels map[string]string `json:"labels,omitzero"`
	OneWay bool              `json:"oneway,omitzero"`

	Method         string `json:"method"`
	Timeout        string `json:"timeout,omitzero"`
	Wait           string `json:"wait,omitzero"`
	Weight         int    `json:"weight,omitzero"`
	WaitForDevice  bool   `json:"waitForDevice,omitzero"`
	Persistent     bool   `json:"persistent,omitzero"`
	Retries        int    `json:"retries,omitzero"`
	ExpirationTime *int64 `json:"expirationTime,omitzero"`
	NotBefore      string `json:"notBefore,omitzero"`
	ReplaceKey     string `json:"replaceKey,omitzero"`
	ParamsBase64   []byte `json:"paramsBase64,omitzero"`
}

func (c *Command) encode(call callBody) ([]byte, error) {
	if !utf8.ValidString(c.Method) || !utf8.ValidString(call.Device) || !utf8.ValidString(c.ReplaceKey) {
		// json.Marshal would replace invalid bytes.
		return nil, newInvalidRequestError("the method, the device and the replace key must be UTF-8")
	}
	call.ParamsBase64 = c.BinaryParams
	call.Method = c.Method
	call.Weight = c.Weight
	call.WaitForDevice = c.WaitForDevice
	call.Persistent = c.Persistent
	call.Retries = c.Retries
	call.NotBefore = formatTimestamp(c.NotBefore)
	call.ReplaceKey = c.ReplaceKey
	if c.Timeout != 0 {
		call.Timeout = c.Timeout.String()
	}
	if c.Wait != nil {
		call.Wait = c.Wait.String()
	}
	if !c.ExpiresAt.IsZero() {
		call.ExpirationTime = new(c.ExpiresAt.UnixMilli())
	}
	body, _ := json.Marshal(call) // strings, booleans and integers cannot fail
	body, err := appendRawMember(body, "params", c.Params)
	if err != nil {
		return nil, err
	}
	return appendRawMember(body, "additionalInfo", c.AdditionalInfo)
}

// appendRawMember adds value, unless it is empty, to a JSON object that has other members. An encoder would change the
// white space and escapes of value.
func appendRawMember(object []byte, name string, value []byte) ([]byte, error) {
	if len(value) == 0 {
		return object, nil
	}
	if !json.Valid(value) {
		return nil, newInvalidRequestError("%s is not JSON", name)
	}
	object = append(object[:len(object)-1], `,"`+name+`":`...)
	return append(append(object, value...), '}'), nil
}
