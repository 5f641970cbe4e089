package registry_test

import (
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

func newRotation(id, token string) change {
	return change{ID: id, Token: &token, TokenGrace: new(time.Hour)}
}

func TestLargeImportKeepsOrEndsPreviousTokens(t *testing.T) {
	f := newFixture(t)
	peer := f.newPeer()
	for _, id := range []string{"relabeled", "replaced", "concurrent"} {
		f.save(change{ID: id, Token: new(id + "-1")})
	}
	f.update(newRotation("relabeled", "relabeled-2"))
	f.update(newRotation("replaced", "replaced-2"))
	rows := []change{
		newLabelChange("relabeled", "imported", "yes"),
		{ID: "replaced", Token: new("replaced-3")},
		{ID: "heir", Token: new("replaced-1")},
		newLabelChange("concurrent", "imported", "yes"),
	}
	_, err := f.importAround(t.Context(), rows, nil, func() { peer.update(newRotation("concurrent", "concurrent-2")) })
	f.must(err)
	f.checkBeforeAndAfterRestart(func() {
		for token, id := range map[string]string{
			"relabeled-1": "relabeled", "relabeled-2": "relabeled",
			"replaced-1": "heir", "replaced-2": "", "replaced-3": "replaced",
			"concurrent-1": "concurrent", "concurrent-2": "concurrent",
		} {
			f.assertTokenOwner(token, id)
		}
	})
	_, err = f.importAround(t.Context(), nil, []change{{ID: "twin", Token: new("relabeled-1")}}, func() {})
	f.assertError(err, apierror.InvalidRequest, "relabeled")
}
