package simdevice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/tidwall/gjson"
)

// InvokeError is a result of Invoke that has an error code, such as no_handler, timeout, handler_error or rate_limited.
type InvokeError struct{ Code string }

func (e *InvokeError) Error() string { return "the call failed with " + e.Code }

// invocations holds a device's calls that await their result.
type invocations struct {
	mu               sync.Mutex
	subscribedClient paho.Client
	lastID           uint32
	resultsByTopic   map[string]chan []byte
}

// Invoke calls the gateway's handler of method, and returns the handler's response body. params is JSON, or nil for
// null. A result with error.code is returned together with an *InvokeError. The result is lost if the device
// reconnects first, so ctx should have a deadline. A Model must not call Invoke from its Call method.
func (d *Device) Invoke(ctx context.Context, method string, params json.RawMessage) (result []byte, err error) {
	payload := fmt.Appendf(nil, `{"method":%s,"params":%s}`, quoteJSON(method), cmp.Or(string(params), "null"))
	invokePrefix, resultPrefix := d.getInvokePrefixes()
	client := d.currentClient()
	if err := d.invocations.ensureSubscribed(ctx, client, resultPrefix+"+", d.config.QoS); err != nil {
		return nil, err
	}
	id, results := d.invocations.addCall(resultPrefix)
	defer d.invocations.removeCall(resultPrefix + id)
	if err := waitForToken(ctx, client.Publish(invokePrefix+id, d.config.QoS, false, payload)); err != nil {
		return nil, err
	}
	select {
	case result = <-results:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-d.ctx.Done():
		return nil, errors.New("the device was closed before the result arrived")
	}
	if code := gjson.GetBytes(result, "error.code").Str; code != "" {
		return result, &InvokeError{code}
	}
	return result, nil
}

func (d *Device) getInvokePrefixes() (invokePrefix, resultPrefix string) {
	name := d.config.ID
	switch d.config.Profile {
	case "thingsboard":
		return "v1/devices/me/rpc/request/", "v1/devices/me/rpc/response/"
	case "", "native":
		name = cmp.Or(d.config.Topic, name)
	}
	return "devices/" + name + "/rpc/invoke/", "devices/" + name + "/rpc/result/"
}

// ensureSubscribed subscribes at a connection's first call, so a device that makes none needs no permission for filter.
func (v *invocations) ensureSubscribed(ctx context.Context, client paho.Client, filter string, qos byte) error {
	v.mu.Lock()
	isSubscribed := v.subscribedClient == client
	v.mu.Unlock()
	if isSubscribed {
		return nil
	}
	subscription := client.Subscribe(filter, qos, v.handleResult)
	if err := waitForToken(ctx, subscription); err != nil {
		return err
	}
	if subscription.(*paho.SubscribeToken).Result()[filter] > 2 {
		return errors.New("the broker rejected the subscription to " + filter)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.subscribedClient = client
	return nil
}

// addCall counts from a random id, so that a restarted device's calls are not taken for retransmissions.
func (v *invocations) addCall(resultPrefix string) (id string, results chan []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.resultsByTopic == nil {
		v.resultsByTopic = map[string]chan []byte{}
		v.lastID = rand.Uint32N(1 << 30)
	}
	v.lastID++
	id = strconv.FormatUint(uint64(v.lastID), 10)
	results = make(chan []byte, 1)
	v.resultsByTopic[resultPrefix+id] = results
	return id, results
}

func (v *invocations) removeCall(resultTopic string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.resultsByTopic, resultTopic)
}

func (v *invocations) handleResult(_ paho.Client, message paho.Message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if results := v.resultsByTopic[message.Topic()]; results != nil {
		results <- message.Payload()
		delete(v.resultsByTopic, message.Topic())
	}
}
