package auth

import "testing"

func TestScopeCoversOnlyNarrowerScopes(t *testing.T) {
	for _, c := range []struct {
		outer, inner Scope
		expected     bool
	}{
		{nil, nil, true},
		{Scope{"*"}, nil, true},
		{Scope{"lamp-*"}, nil, false},
		{Scope{"lamp-*"}, Scope{"lamp-1", "lamp-*-east"}, true},
		{Scope{"lamp-*"}, Scope{"lamp-1", "lamp*"}, false},
		{Scope{"lamp-1"}, Scope{"lamp-*"}, false},
		{Scope{}, Scope{"lamp-1"}, false},
	} {
		if actual := c.outer.Covers(c.inner); actual != c.expected {
			t.Errorf("%q covers %q: %t, expected %t", c.outer, c.inner, actual, c.expected)
		}
	}
}
