package sso

import (
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/rpc"
)

func TestClaimsSelectOneKey(t *testing.T) {
	keys := map[string]*auth.Key{
		"readers": {Name: "readers", Role: auth.Viewer},
		"pumps":   {Name: "pumps", Role: auth.Caller},
		"doors":   {Name: "doors", Role: auth.Caller},
		"admin":   {Name: "admin", Role: auth.Admin},
	}
	s := &Service{FindKey: func(name string) *auth.Key { return keys[name] }}
	s.Keys = []GroupKey{{"old", "deleted"}, {"r", "readers"}, {"p", "pumps"}, {"d", "doors"}, {"1", "admin"}}
	for _, c := range []struct{ claim, claims, expectedKey string }{
		{"groups", `{"groups":["r","d"]}`, "doors"},
		{"groups", `{"groups":["d","p"]}`, "pumps"},
		{"groups", `{"groups":["p","d"]}`, "pumps"},
		{"groups", `{"groups":["p","1"]}`, "admin"},
		{"groups", `{"groups":["old","r"]}`, "readers"},
		{"groups", `{"groups":"r"}`, "readers"},
		{"groups", `{"groups":[1,["r"],"R","old"]}`, ""},
		{"groups", `{"groups":{"r":"r"}}`, ""},
		{"groups", `{"roles":["r"]}`, ""},
		{"group*", `{"groups":["r"]}`, ""},
		{"realm_access.roles", `{"realm_access":{"roles":["d"]}}`, "doors"},
		{"https://example.com/groups", `{"https://example.com/groups":["d"]}`, "doors"},
	} {
		s.Claim = c.claim
		identity, err := s.newIdentity(rpc.User{Subject: "user"}, []byte(c.claims))
		if err != nil {
			t.Fatal(err)
		}
		key, err := s.selectKey(identity)
		if key != keys[c.expectedKey] || (key == nil) != (err != nil) {
			t.Errorf("%s of %s selects %+v (%v), expected %q", c.claim, c.claims, key, err, c.expectedKey)
		}
	}
}
