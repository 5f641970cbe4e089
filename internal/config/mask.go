package config

import (
	"net/url"
	"regexp"
	"strings"
)

const mask = "xxxxx"

var secretNamePattern = regexp.MustCompile(`(?i)pass|pwd|secret|token|auth|credential|signature|key`)

// maskURL masks the secrets in a URL, or the whole URL if their position is ambiguous.
func maskURL(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return mask
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	// A password with an unescaped /, ? or # is parsed as part of these components.
	hasMisplacedLogin := strings.Contains(parsed.Opaque+parsed.Path+parsed.RawQuery, "@")
	if err != nil || hasMisplacedLogin || parsed.Opaque+parsed.Fragment != "" {
		return mask
	}
	for name := range query {
		if secretNamePattern.MatchString(name) {
			query.Set(name, mask)
		}
	}
	parsed.RawQuery = query.Encode()
	if _, hasPassword := parsed.User.Password(); parsed.User != nil && !hasPassword && !isPostgresURL(text) {
		parsed.User = url.User(mask) // a user name without a password is probably a token
	}
	return parsed.Redacted()
}

func isPostgresURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}
