package tlsconfig

import (
	"cmp"
	"crypto/tls"
	"fmt"
)

// A File is the path of a PEM file, empty if unset, and the name of its setting or flag for error messages.
type File struct{ Setting, Path string }

// Client returns the TLS configuration for an outgoing connection. It uses the system's CA pool unless ca is set. If
// key is unset, the private key is read from cert.
func Client(ca, cert, key File) (_ *tls.Config, err error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca.Path != "" {
		config.RootCAs, err = loadCertPool(ca.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ca.Setting, err)
		}
	}
	if cert.Path+key.Path != "" {
		pair, err := tls.LoadX509KeyPair(cert.Path, cmp.Or(key.Path, cert.Path))
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", cert.Setting, key.Setting, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
