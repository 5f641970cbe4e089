// Package azuretest signs SAS tokens for tests.
package azuretest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// SignToken returns a SAS token for resource that is valid until expiresAt. policy is empty for a device's own key.
func SignToken(resource, policy string, key []byte, expiresAt time.Time) string {
	encodedResource := percentEncode(resource)
	expiry := strconv.FormatInt(expiresAt.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(encodedResource + "\n" + expiry))
	signature := base64.StdEncoding.EncodeToString(mac.Sum(nil))
	text := "SharedAccessSignature sr=" + encodedResource + "&sig=" + percentEncode(signature) + "&se=" + expiry
	if policy != "" {
		text += "&skn=" + percentEncode(policy)
	}
	return text
}

func percentEncode(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}
