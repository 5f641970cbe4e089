package azure

import (
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/mqttbridge/azure/azuretest"
)

// sdkToken was signed with sdkKey by SharedAccessSignature.create of azure-iot-device.
const (
	sdkKey   = "the key of the device"
	sdkToken = "SharedAccessSignature sr=hub.example%3A8883%2Fdevices%2Fpump%201" +
		"&sig=TiXdeSvlN%2FwknSLElAnEpRuwr1LzuKvpYJeVPiN39T0%3D&se=1800000000"
)

func mustParseToken(t *testing.T, text string) Token {
	t.Helper()
	token, err := ParseToken(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return token
}

func TestTokenOfTheSDKIsVerifiedInAnyFieldOrder(t *testing.T) {
	fields := strings.Split(strings.TrimPrefix(sdkToken, TokenPrefix), "&")
	reordered := TokenPrefix + fields[2] + "&skn=&" + fields[1] + "&" + fields[0]
	expiresAt := time.Unix(1_800_000_000, 0)
	for _, text := range []string{sdkToken, reordered} {
		token := mustParseToken(t, text)
		if !token.IsSignedWith([]byte(sdkKey)) || token.IsSignedWith([]byte("another key")) || token.IsSignedWith(nil) {
			t.Errorf("%s does not match exactly its key", text)
		}
		if token.Resource != "hub.example:8883/devices/pump 1" || token.Policy != "" {
			t.Errorf("%s has the resource %q and the policy %q", text, token.Resource, token.Policy)
		}
		if token.IsExpired(expiresAt.Add(-time.Millisecond)) || !token.IsExpired(expiresAt) {
			t.Errorf("%s expires at %v, expected %v", text, token.ExpiresAt, expiresAt)
		}
	}
}

func TestSignatureCoversResourceAndExpiry(t *testing.T) {
	for original, replacement := range map[string]string{"pump": "door", "se=18": "se=19"} {
		text := strings.Replace(sdkToken, original, replacement, 1)
		if mustParseToken(t, text).IsSignedWith([]byte(sdkKey)) {
			t.Errorf("the altered token %s is accepted", text)
		}
	}
}

func TestResourceCoversOnlyWholeDeviceIDs(t *testing.T) {
	for resource, expected := range map[string]bool{
		"hub": true, "hub/": true, "hub/devices": true, "hub:8883/devices/pump": true, "https://hub/devices/pump": true,
		"hub/devices/pum": false, "hub/devices/pump2": false, "hub/devices/Pump": false, "hub/dev": false,
		"hub/devices/pump/modules/m": false, "hub/x/devices/pump": false,
	} {
		if actual := (Token{Resource: resource}).CoversDevice("pump"); actual != expected {
			t.Errorf("CoversDevice is %v for %s, expected %v", actual, resource, expected)
		}
	}
}

func TestInvalidTokenNamesItsFault(t *testing.T) {
	for text, expected := range map[string]string{
		"Bearer x":                                               "must start with",
		TokenPrefix + "sr=a&se=1":                                "no sig",
		TokenPrefix + "sr=a&sig=b&se=1":                          "HMAC-SHA256",
		TokenPrefix + "sr=%zz&sig=b&se=1":                        "sr has invalid",
		TokenPrefix + "sr=a&sig=b&se=-1":                         "Unix time",
		sdkToken + "&se=1900000000":                              "more than one se",
		sdkToken + "&secret=1":                                   "field other than",
		sdkToken + "&skn=" + strings.Repeat("x", maxTokenLength): "longer than",
	} {
		if _, err := ParseToken(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.100s gave %v, expected an error with %q", text, err, expected)
		}
	}
}

func FuzzTokenIsValidOnlyAsSigned(f *testing.F) {
	f.Add(sdkToken)
	f.Add(sdkToken + "&skn=a%20b")
	f.Add(strings.Replace(sdkToken, "se=18", "se=1844674407118", 1))
	f.Add(TokenPrefix + "sr=%&sig=&&se")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		if token.ExpiresAt.Unix() < 0 || token.ExpiresAt.UTC().Year() > 9999 {
			t.Errorf("%q expires at %v", text, token.ExpiresAt)
		}
		original := mustParseToken(t, sdkToken)
		isUnaltered := token.Resource == original.Resource && token.ExpiresAt.Equal(original.ExpiresAt)
		if token.IsSignedWith([]byte(sdkKey)) && !isUnaltered {
			t.Errorf("%q is accepted for another resource or expiry", text)
		}
	})
}

func FuzzSignedTokenRoundTrips(f *testing.F) {
	f.Add("hub/devices/a+b &se=1%", "policy&sr=x", []byte("key"), uint32(1_800_000_000))
	f.Fuzz(func(t *testing.T, resource, policy string, key []byte, expiry uint32) {
		text := azuretest.SignToken(resource, policy, key, time.Unix(int64(expiry), 0))
		if resource == "" || len(key) == 0 || len(text) > maxTokenLength {
			return
		}
		token := mustParseToken(t, text)
		if token.Resource != resource || token.Policy != policy || token.ExpiresAt.Unix() != int64(expiry) ||
			!token.IsSignedWith(key) {
			t.Errorf("%s was parsed as %+v", text, token)
		}
	})
}
