package azure

import (
	"encoding/base64"
	"net/url"
)

// FormatConnectionString returns the connection string of a shared access policy. It omits the port of host, because
// the service SDKs take HostName as a name to resolve, and connect to port 443.
func FormatConnectionString(host, policy string, sasKey []byte) string {
	return "HostName=" + (&url.URL{Host: host}).Hostname() + ";SharedAccessKeyName=" + policy +
		";SharedAccessKey=" + base64.StdEncoding.EncodeToString(sasKey)
}
