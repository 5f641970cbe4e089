package e2e

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/e2e/checker"
)

const (
	robustnessCallTimeout  = 2 * time.Second
	shortPersistentTimeout = 3 * time.Second
	// clientTimeoutMargin is how long a client waits beyond a call's timeout before it disconnects.
	clientTimeoutMargin = checker.DeadlineAllowance + time.Second
)

// A plannedCommand is a command with the reaction that its device will show.
type plannedCommand struct {
	checker.Command
	params        string
	notBeforeTime time.Time
	behavior      deviceBehavior
}

func (r *robustnessRun) findCommand(name string) *plannedCommand {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.commands[name]
}

// registerCommand adds c to the history, once. c must not change afterwards.
func (r *robustnessRun) registerCommand(c *plannedCommand) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.commands[c.Name] == nil {
		r.commands[c.Name] = c
		r.history.Commands = append(r.history.Commands, c.Command)
	}
}

func (c *plannedCommand) formatFields() string {
	fields := fmt.Sprintf(`"method":%q,"timeout":%d`, c.Method, c.Timeout.Milliseconds())
	if c.Binary {
		fields += fmt.Sprintf(`,"paramsBase64":%q`, base64.StdEncoding.EncodeToString([]byte(c.params)))
	} else {
		fields += `,"params":` + c.params
	}
	if c.NotBefore != 0 {
		fields += fmt.Sprintf(`,"notBefore":%q`, c.notBeforeTime.Format(time.RFC3339Nano))
	}
	if c.ReplaceKey != "" {
		fields += fmt.Sprintf(`,"replaceKey":%q`, c.ReplaceKey)
	}
	if c.Persistent {
		fields += `,"persistent":true`
	}
	if c.Retries > 0 {
		fields += fmt.Sprintf(`,"retries":%d`, c.Retries)
	}
	if c.WaitForDevice {
		fields += `,"waitForDevice":true`
	}
	return fields
}

// A recordingClient sends the requests of one operation to random nodes, and adds them to the history.
type recordingClient struct {
	*robustnessRun
	random       *rand.Rand
	number       int64 // unique in the run
	commandCount int
	gateway      *gateway // if not nil, the only node that gets requests
}

func (r *robustnessRun) newClient(number int64) *recordingClient {
	return &recordingClient{robustnessRun: r, random: r.newRandom(fmt.Sprint(number)), number: number}
}

// fork returns a client for another goroutine of the same operation. It must not create commands.
func (c *recordingClient) fork() *recordingClient {
	return &recordingClient{robustnessRun: c.robustnessRun, random: rand.New(rand.NewPCG(c.random.Uint64(), 0))}
}

func (c *recordingClient) chooseDevice() *simulatedDevice {
	var choices []weighted[*simulatedDevice]
	for _, d := range c.devices {
		choices = append(choices, weighted[*simulatedDevice]{d.trafficWeight, d})
	}
	return chooseWeighted(c.random, choices)
}

// newCommand returns an ordinary two-way command for d, with a random API key and device behavior.
func (c *recordingClient) newCommand(d *simulatedDevice) *plannedCommand {
	c.commandCount++
	command := &plannedCommand{behavior: chooseWeighted(c.random, deviceBehaviors), Command: checker.Command{
		Name: fmt.Sprintf("command-%d-%d", c.number, c.commandCount), Device: d.id, Key: c.keys.chooseName(c.random),
		Timeout: robustnessCallTimeout, BestEffort: d.firmware.bestEffort, Binary: d.firmware.isBinary,
	}}
	command.Method, command.params = d.firmware.formatCall(c.random, command.Name)
	if choosePercent(c.random, d.replyLoss) {
		command.behavior = replyNever
	}
	if command.behavior == replyLate || command.behavior == replyNever {
		command.Timeout = shortCallTimeout
	}
	return command
}

// sendRequest returns the response, and a Request with its times, status and body fields.
// One request in 25 is abandoned within the time that a call takes.
func (c *recordingClient) sendRequest(keyName string, timeout time.Duration, method, path, body string,
	headers ...string,
) (*apiResponse, checker.Request) {
	timeout += clientTimeoutMargin
	if choosePercent(c.random, 4) && !c.draining.Load() {
		timeout = chooseDuration(c.random, 0, 30*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	g := cmp.Or(c.gateway, c.chooseGateway(c.random)).withAPIKey(c.keys.findSecret(keyName))
	request := checker.Request{Key: keyName, Node: g.url, Start: c.now()}
	response := g.doRequest(ctx, method, path, body, headers...)
	request.End = c.now()
	request.Status = response.status
	return response, request
}

// recordRequest adds request to the history, with the fields of a record, a problem or a batch line.
func (c *recordingClient) recordRequest(kind checker.RequestKind, commandName string, request checker.Request,
	body gjson.Result,
) checker.Request {
	request.Kind = kind
	request.Command = commandName
	request.TransactionID = cmp.Or(body.Get("transactionId").Str, request.TransactionID)
	request.State = body.Get("state").Str
	request.Code = body.Get("code").Str
	request.Delivery = body.Get("delivery").Str
	request.Detail = body.Get("detail").Str
	binaryReply := must(base64.StdEncoding.DecodeString(body.Get("replyBase64").Str))
	request.Reply = cmp.Or(body.Get("reply").Raw, string(binaryReply), request.Reply)
	request.Progress = cmp.Or(request.Progress, body.Get("progress").Raw)
	request.ReplacedBy = body.Get("replacedBy").Str
	request.Attempts = int(body.Get("attempts").Int())
	request.Skipped = body.Get("skipped").Bool()
	request.Replayed = request.Replayed || body.Get("replayed").Bool()
	appendEvent(c.robustnessRun, &c.history.Requests, request)
	return request
}

func buildIdempotencyHeaders(command *plannedCommand) []string {
	if !command.Keyed {
		return nil
	}
	return []string{idempotencyKeyHeader, command.Name}
}

func (c *recordingClient) sendCall(command *plannedCommand) checker.Request {
	c.registerCommand(command)
	path := "/twoway/" + command.Device
	if command.OneWay {
		path = "/oneway/" + command.Device
	}
	timeout := command.Timeout
	if command.Persistent {
		timeout = min(timeout, shortPersistentTimeout) // the response does not wait for the device
	}
	headers := buildIdempotencyHeaders(command)
	if choosePercent(c.random, 20) {
		headers = append(headers, "Traceparent", fmt.Sprintf("00-%032x-%016x-01", 1+c.random.Uint32N(1e9), 1))
	}
	if command.Streamed {
		headers = append(headers, "Accept", "text/event-stream")
	}
	response, request := c.sendRequest(command.Key, timeout, http.MethodPost, path, "{"+command.formatFields()+"}",
		headers...)
	request.TransactionID = response.getTransactionID()
	request.Replayed = response.header.Get("Idempotent-Replayed") == "true"
	var body gjson.Result
	switch {
	case response.status == http.StatusOK && command.Streamed:
		body, request.Progress = parseCallStream(response.body)
		request.Status = int(body.Get("status").Int())
	case response.status == http.StatusOK:
		request.Reply = response.body
	case response.err == nil:
		body = gjson.Parse(response.body)
	}
	return c.recordRequest(checker.Call, command.Name, request, body)
}

// parseCallStream returns the data of the result event, and the value of the last progress event.
func parseCallStream(text string) (result gjson.Result, progress string) {
	for reader := bufio.NewReader(strings.NewReader(text)); ; {
		fields, isComplete := readEventFields(reader)
		if !isComplete || fields["event"] == "result" {
			return gjson.Parse(fields["data"]), progress
		}
		progress = cmp.Or(gjson.Get(fields["data"], "progress").Raw, progress)
	}
}

// sendBatch takes the API key, the Idempotency-Key and maxFailures from the first command.
func (c *recordingClient) sendBatch(commands []*plannedCommand) {
	var input strings.Builder
	for _, command := range commands {
		c.registerCommand(command)
		fmt.Fprintf(&input, `{"device":%q,"oneway":%t,%s}`+"\n", command.Device, command.OneWay, command.formatFields())
	}
	first := commands[0]
	path := "/batch"
	if first.MaxFailures > 0 {
		path += fmt.Sprint("?maxFailures=", first.MaxFailures)
	}
	response, request := c.sendRequest(first.Key, robustnessCallTimeout, http.MethodPost, path, input.String(),
		buildIdempotencyHeaders(first)...)
	linesByIndex := map[int]gjson.Result{}
	for line := range strings.Lines(response.body) {
		if index := gjson.Get(line, "index"); index.Exists() && gjson.Valid(line) {
			linesByIndex[int(index.Int())] = gjson.Parse(line)
		}
	}
	if strings.Contains(response.body, `{"summary":`) && len(linesByIndex) != len(commands) {
		c.t.Errorf("%s has a summary, but lines for %d of %d commands", first.Batch, len(linesByIndex), len(commands))
	}
	for index, command := range commands {
		line := linesByIndex[index]
		if response.status >= http.StatusBadRequest {
			line = gjson.Parse(response.body)
		}
		request.Status = int(line.Get("status").Int())
		c.recordRequest(checker.Call, command.Name, request, line)
	}
}

// sendRecordRequest reads or cancels the record with transactionID, which belongs to commandName.
func (c *recordingClient) sendRecordRequest(kind checker.RequestKind, keyName, commandName, transactionID string) {
	method := http.MethodGet
	if kind == checker.Cancel {
		method = http.MethodDelete
	}
	response, request := c.sendRequest(keyName, 0, method, "/calls/"+transactionID, "")
	var body gjson.Result
	if response.err == nil {
		body = gjson.Parse(response.body)
	}
	c.recordRequest(kind, commandName, request, body)
}

// listRecords returns one Request for each listed record that names its command.
func (c *recordingClient) listRecords(keyName, query string) (entries []checker.Request) {
	response, request := c.sendRequest(keyName, 0, http.MethodGet, "/calls?"+query, "")
	if response.status != http.StatusOK {
		return nil
	}
	for _, record := range gjson.Get(response.body, "calls").Array() {
		if name := commandNamePattern.FindString(record.Get("[method,params]").Raw); name != "" {
			entries = append(entries, c.recordRequest(checker.Read, name, request, record))
		}
	}
	return entries
}

// sendAdminRequest repeats a request until a node accepts or rejects it. It never abandons one, which could then
// take effect at an unknown time.
func (c *recordingClient) sendAdminRequest(method, path, body string, headers ...string) *apiResponse {
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(50 * time.Millisecond) {
		response := c.chooseGateway(c.random).send(method, path, body, headers...)
		isDefinite := response.err == nil && response.status < http.StatusInternalServerError
		if isDefinite || time.Now().After(deadline) || c.t.Failed() {
			return response
		}
	}
}

// applyChange deletes what path selects, and records when that took effect.
func (c *recordingClient) applyChange(kind checker.ChangeKind, target, path string) {
	change := checker.Change{Kind: kind, Target: target, Start: c.now()}
	response := c.sendAdminRequest(http.MethodDelete, path, "")
	change.End = c.now()
	// A 404 follows an attempt that took effect without a response.
	if response.status/100 != 2 && response.status != http.StatusNotFound {
		c.t.Errorf("DELETE %s got status %d: %s (%v)", path, response.status, response.body, response.err)
		return
	}
	appendEvent(c.robustnessRun, &c.history.Changes, change)
}

const adminKeyName = "admin"

// A keyring holds the API keys of a run, including the revoked ones.
type keyring struct {
	rotationMu sync.Mutex

	mu             sync.Mutex
	secrets        map[string]string // by name
	temporaryNames []string          // all but the last have been revoked, or are being revoked
}

func (r *robustnessRun) createInitialKeys() {
	r.keys.secrets = map[string]string{adminKeyName: adminKey}
	r.history.Keys[adminKeyName] = checker.Key{Name: adminKeyName, Role: "admin"}
	r.keys.temporaryNames = []string{"temporary"}
	for _, key := range []checker.Key{
		{Name: "caller", Role: "caller"},
		{Name: "temporary", Role: "caller"},
		{Name: "viewer", Role: "viewer"},
		{Name: "device-scoped", Role: "caller", Devices: []string{"native-*", "tasmota"}},
		{Name: "method-scoped", Role: "caller", Methods: []string{"get*"}},
		{Name: provisionerKeyName, Role: "provisioner", Devices: []string{"enrolled-*"}},
		{Name: checker.UserKeyName, Role: "caller", Devices: []string{"native-*", "thingsboard", "azure"}},
	} {
		r.newClient(0).createKey(key).assertStatus(http.StatusCreated)
	}
	r.keys.setSecret(checker.UserKeyName, r.provider.issueToken("user-2", tokenAudience))
}

func (c *recordingClient) createKey(key checker.Key) *apiResponse {
	response := c.sendAdminRequest(http.MethodPost, "/keys", string(must(json.Marshal(key))))
	c.keys.setSecret(key.Name, response.getField("key"))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history.Keys[key.Name] = key
	return response
}

func (k *keyring) setSecret(name, secret string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.secrets[name] = secret
}

func (k *keyring) findSecret(name string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.secrets[name]
}

func (k *keyring) chooseName(random *rand.Rand) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	lastIndex := len(k.temporaryNames) - 1
	return chooseWeighted(random, []weighted[string]{
		{50, "caller"}, {30, k.temporaryNames[lastIndex]}, {4, k.temporaryNames[max(0, lastIndex-1-random.IntN(5))]},
		{7, "device-scoped"}, {7, "method-scoped"}, {2, "viewer"}, {12, checker.UserKeyName},
	})
}

// replaceTemporaryKey makes name the temporary key, and returns the name of the previous one.
func (k *keyring) replaceTemporaryKey(name string) (previousName string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.temporaryNames = append(k.temporaryNames, name)
	return k.temporaryNames[len(k.temporaryNames)-2]
}
