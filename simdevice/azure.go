package simdevice

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The defaults of Azure's Node.js SDK.
const (
	defaultRenewalInterval = 45 * time.Minute
	renewalMargin          = 15 * time.Minute
)

// newAzureProtocol follows Azure's Node.js SDK: methods use QoS 0, and one without a handler gets no reply.
func newAzureProtocol(string, *lamp) protocol {
	const requestPrefix = "$iothub/methods/POST/"
	return protocol{
		filter: requestPrefix + "#", isQoS0: true, signLogin: signAzureLogin,
		parseCommand: func(topic string, payload []byte) (command, bool) {
			method, requestID, ok := strings.Cut(strings.TrimPrefix(topic, requestPrefix), "/?$rid=")
			return command{method: method, params: payload, id: requestID}, ok
		},
		buildReply: buildAzureReply,
	}
}

func buildAzureReply(c command, result []byte, err error) []publication {
	status := http.StatusOK
	switch {
	case errors.Is(err, errUnknownMethod):
		return nil
	case errors.Is(err, errInvalidParams):
		status = http.StatusBadRequest
	case err != nil:
		status = http.StatusInternalServerError
	}
	if err != nil {
		result = fmt.Appendf(nil, `{"message":%s}`, quoteJSON(err.Error()))
	}
	return newPublications(fmt.Sprintf("$iothub/methods/res/%d/?$rid=%s", status, c.id), result)
}

// signAzureLogin returns no password without config.Token, for a device that has a client certificate.
func signAzureLogin(config *Config) (username, password string, err error) {
	broker, err := url.Parse(config.Broker)
	if err != nil {
		return "", "", err
	}
	username = broker.Host + "/" + config.ID + "/?api-version=2021-04-12&DeviceClientType=twoway-sim"
	if config.Token == "" {
		return username, "", nil
	}
	key, err := base64.StdEncoding.DecodeString(config.Token)
	if err != nil {
		return "", "", errors.New("the token of an azure device is its SAS key, which must be base64")
	}
	resource := strings.ReplaceAll(url.QueryEscape(broker.Host+"/devices/"+config.ID), "+", "%20")
	expiry := time.Now().Add(config.RenewalInterval + renewalMargin).Unix()
	mac := hmac.New(sha256.New, key)
	mac.Write(fmt.Appendf(nil, "%s\n%d", resource, expiry))
	signature := url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return username, fmt.Sprintf("SharedAccessSignature sr=%s&sig=%s&se=%d", resource, signature, expiry), nil
}
