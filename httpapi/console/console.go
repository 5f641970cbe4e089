// Package console serves the web console: static files that use the same API as any other client.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
)

//go:embed static
var static embed.FS

// contentSecurityPolicy restricts the page to its own origin, and forbids turning a string into markup or script.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// NewHandler serves the console at / and under /console/, and passes every other request to api.
func NewHandler(api http.Handler, dependencies *httpio.Dependencies) (http.Handler, error) {
	routes := map[string]http.Handler{
		"/console/whoami": newWhoamiHandler(dependencies), "/console/sso": newSSOHandler(dependencies),
	}
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := static.ReadFile(name)
		path := "/console" + strings.TrimPrefix(name, "static")
		if path == "/console/index.html" {
			path = "/"
		}
		routes[path] = newFileHandler(dependencies, name, content)
		return err
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.Method == http.MethodGet || r.Method == http.MethodHead) && routes[r.URL.Path] != nil {
			routes[r.URL.Path].ServeHTTP(w, r)
			return
		}
		api.ServeHTTP(w, r)
	}), err
}

func newFileHandler(dependencies *httpio.Dependencies, name string, content []byte) http.HandlerFunc {
	etag := fmt.Sprintf(`"%x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-cache") // otherwise an upgrade would mix old modules with new ones
		header.Set("ETag", etag)
		rc := dependencies.NewRequestContext(w, r)
		rc.ExtendWriteDeadline()
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}
