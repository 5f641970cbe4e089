package sso

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/plaintext"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// maxSubjectBytes is the limit of OpenID Connect.
const maxSubjectBytes = 255

// Identity is what a verified token states about its user. It is immutable.
type Identity struct {
	rpc.User
	Name   string     // for display only; may be ""
	groups []GroupKey // the entries of Settings.Keys whose groups the user has

	// Only of a session token.
	sessionID registry.SessionID
	session   context.Context
}

// newIdentity reads the name and the groups of user from claims, a JSON object.
func (s *Service) newIdentity(user rpc.User, claims []byte) (*Identity, error) {
	subject := user.Subject
	if subject == "" || len(subject) > maxSubjectBytes || !plaintext.IsValid(subject) {
		return nil, apierror.Errorf(apierror.Unauthorized,
			"the token's sub claim must be 1 to %d bytes of text", maxSubjectBytes)
	}
	names := gjson.GetManyBytes(claims, "name", "preferred_username", "email")
	name := fmt.Sprintf("%.100s", cmp.Or(names[0].Str, names[1].Str, names[2].Str))
	var groups []string
	for _, group := range findClaim(claims, s.Claim).Array() { // a single value counts as a list of one
		if group.Type == gjson.String {
			groups = append(groups, group.Str)
		}
	}
	return &Identity{User: user, Name: strings.ToValidUTF8(name, ""), groups: s.matchGroups(groups)}, nil
}

// findClaim returns the claim with this name, or else the nested one that name denotes with dots.
func findClaim(claims []byte, name string) gjson.Result {
	escaped := gjson.Escape(name)
	if value := gjson.GetBytes(claims, escaped); value.Exists() {
		return value
	}
	return gjson.GetBytes(claims, strings.ReplaceAll(escaped, `\.`, "."))
}

func (s *Service) matchGroups(groups []string) (matches []GroupKey) {
	for _, entry := range s.Keys {
		if slices.Contains(groups, entry.Group) {
			matches = append(matches, entry)
		}
	}
	return matches
}
