package registry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/registry"
)

// paddingCount devices exceed one transaction.
const paddingCount = 510

// importAround imports first, the padding and last. It calls meanwhile when first is staged, and last is not.
func (f *fixture) importAround(
	ctx context.Context, first, last []change, meanwhile func(),
) (registry.SaveResult, error) {
	changes := slices.Clone(first)
	for i := range paddingCount {
		changes = append(changes, change{ID: fmt.Sprintf("padding-%03d", i)})
	}
	return f.devices.Import(ctx, func(yield func(change, error) bool) {
		for i, c := range slices.Concat(changes, last) {
			if i == len(changes)-1 {
				meanwhile()
			}
			if !yield(c, nil) {
				return
			}
		}
	}, false)
}

func (f *fixture) update(c change) {
	f.t.Helper()
	_, err := f.devices.Update(f.t.Context(), c)
	f.must(err)
}

func (f *fixture) assertUnknown(id string) {
	f.t.Helper()
	_, err := f.devices.Get(id)
	f.assertError(err, apierror.UnknownDevice, id)
}

// newPeer returns another node on PostgreSQL, and f itself on SQLite.
func (f *fixture) newPeer() *fixture {
	if f.server == nil {
		return f
	}
	return newNode(f.t, f.server)
}

func TestStagedImportIsInvisibleUntilItsCommit(t *testing.T) {
	f := newFixture(t)
	oldToken := f.save(newLabelChange("lamp", "site", "paris")).Tokens["lamp"]
	inParis := query{Labels: map[string]string{"site": "paris"}}
	inBerlin := query{Labels: map[string]string{"site": "berlin"}}
	lamp := newLabelChange("lamp", "site", "berlin")
	lamp.Token = new("new token")
	first := []change{lamp, newTopicChange("pump", "cellar")}
	assertNotImported := func() {
		f.assertListed(query{}, "lamp")
		f.assertListed(inParis, "lamp")
		f.assertListed(inBerlin)
		f.assertTokenOwner(oldToken, "lamp")
		f.assertTokenOwner("new token", "")
		f.assertUnknown("pump")
	}
	_, err := f.importAround(t.Context(), first, []change{{ID: "a/b"}}, assertNotImported)
	f.assertError(err, apierror.InvalidRequest, `device 513 ("a/b")`)
	ctx, cancel := context.WithCancel(t.Context())
	_, err = f.importAround(ctx, first, nil, cancel)
	f.assertError(err, apierror.Unavailable, "canceled")
	f.checkBeforeAndAfterRestart(assertNotImported)

	result, err := f.importAround(t.Context(), first, []change{{ID: "heir", Token: &oldToken}}, assertNotImported)
	f.must(err)
	if result.Created != paddingCount+2 || result.Updated != 1 || len(result.Tokens) != paddingCount+1 {
		t.Errorf("created %d, updated %d, and generated %d tokens", result.Created, result.Updated, len(result.Tokens))
	}
	f.checkBeforeAndAfterRestart(func() {
		f.assertListed(inParis)
		f.assertListed(inBerlin, "lamp")
		f.assertTokenOwner(oldToken, "heir")
		f.assertTokenOwner("new token", "lamp")
		if f.devices.FindTopicOwner("cellar/set") != f.getDevice("pump").ID {
			t.Error("pump does not own its topic")
		}
	})
}

func TestImportRejectsTokenOfEarlierBatch(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "stored", Token: new("stored secret")})
	first := []change{{ID: "staged", Token: new("staged secret")}}
	for _, owner := range []string{"stored", "staged"} {
		last := []change{{ID: "duplicate", Token: new(owner + " secret")}}
		_, err := f.importAround(t.Context(), first, last, func() {})
		f.assertError(err, apierror.InvalidRequest, owner)
	}
}

func TestImportReturnsOnlyValidGeneratedTokens(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "deleted"}, change{ID: "revoked"})
	first := []change{{ID: "deleted", Token: new("")}, {ID: "revoked", Token: new("")}}
	result, err := f.importAround(t.Context(), first, nil, func() {
		f.must(f.devices.Delete(t.Context(), "deleted"))
		f.update(change{ID: "revoked", Token: new("fresh")})
	})
	f.must(err)
	if len(result.Tokens) != paddingCount {
		t.Errorf("the import returned %d tokens, expected %d", len(result.Tokens), paddingCount)
	}
	f.checkBeforeAndAfterRestart(func() {
		for id, token := range result.Tokens {
			f.assertTokenOwner(token, id)
		}
	})
}

func TestConcurrentChangesOverrideTheImport(t *testing.T) {
	f := newFixture(t)
	peer := f.newPeer()
	buildRows := func(prefix string) (rows []change) {
		for _, id := range []string{prefix + "deleted", prefix + "revoked"} {
			f.save(change{ID: id, Token: new("leaked by " + id)})
			row := newLabelChange(id, "imported", "yes")
			row.Token = new("leaked by " + id)
			rows = append(rows, row)
		}
		return rows
	}
	prefixes := []string{"first-", "last-"}
	_, err := f.importAround(t.Context(), buildRows(prefixes[0]), buildRows(prefixes[1]), func() {
		for _, prefix := range prefixes {
			peer.must(peer.devices.Delete(t.Context(), prefix+"deleted"))
			revocation := newLabelChange(prefix+"revoked", "patched", "yes")
			revocation.Token = new(prefix + "fresh")
			peer.update(revocation)
		}
		peer.save(newTopicChange("unrelated", "attic"))
		peer.createKey(auth.Key{Name: "app", Role: auth.Caller})
	})
	f.must(err)
	f.checkBeforeAndAfterRestart(func() {
		for _, prefix := range prefixes {
			f.assertUnknown(prefix + "deleted")
			f.assertTokenOwner("leaked by "+prefix+"revoked", "")
			f.assertTokenOwner(prefix+"fresh", prefix+"revoked")
		}
		f.assertListed(query{Labels: map[string]string{"imported": "yes", "patched": "yes"}},
			"first-revoked", "last-revoked")
		f.getDevice("unrelated")
	})
}

func TestConflictingConcurrentChangeFailsTheImport(t *testing.T) {
	f := newFixture(t)
	peer := f.newPeer()
	f.save(change{ID: "lamp"})
	first := []change{
		{ID: "lamp", Name: new("Hall")},
		{ID: "door", Token: new("secret")},
		newTopicChange("pump", "cellar"),
	}
	for _, conflict := range []struct {
		change change
		cause  string
	}{
		{change{ID: "door", Via: new("hub")}, "was registered"},
		{change{ID: "twin", Token: new("secret")}, "token or uuid"},
		{newTopicChange("neighbor", "cellar"), "overlap"},
		{newTopicChange("lamp", "hall"), "other topics"},
	} {
		_, err := f.importAround(t.Context(), first, nil, func() { peer.save(conflict.change) })
		f.assertError(err, apierror.Unavailable, conflict.cause)
		f.assertUnknown("pump")
		f.must(f.devices.Delete(t.Context(), conflict.change.ID))
	}
}

func TestLaterChangeOvertakesTheReplayOfAnImport(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		a.save(newTopicChange("z-old", "hall"))
		moveTopic := []change{newTopicChange("z-old", "attic"), newTopicChange("a-new", "hall"), {ID: "z-deleted"}}
		_, err := a.importAround(t.Context(), moveTopic, nil, func() {})
		a.must(err)
		a.must(a.devices.Delete(t.Context(), "z-deleted"))
		b.catchUp()
		isUnrelated := func(notification string) bool { return notification != ">z-deleted" && notification != "z-deleted>" }
		totalCount := len(b.notifications)
		related := slices.DeleteFunc(b.notifications, isUnrelated)
		if totalCount != paddingCount+5 || !slices.Equal(related, []string{">z-deleted", "z-deleted>"}) {
			t.Errorf("the other node received %d notifications, among them %q", totalCount, related)
		}
		for _, node := range []*fixture{a, b} {
			if node.devices.FindTopicOwner("hall") != "a-new" || node.devices.FindTopicOwner("attic") != "z-old" {
				t.Error("the topics have the wrong owners")
			}
		}
	})
}

func TestImportsOfTwoRequestsRunInTurn(t *testing.T) {
	f := newFixture(t)
	peer := f.newPeer()
	_, err := f.importAround(t.Context(), nil, nil, func() {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := peer.importAround(ctx, nil, nil, func() { t.Error("two imports are staging") })
		if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Errorf("the second import returned %v before its deadline", err)
		}
	})
	f.must(err)
	result, err := peer.importAround(t.Context(), nil, nil, func() {})
	if err != nil || result.Unchanged != paddingCount {
		t.Errorf("the second import left %d devices unchanged, and returned %v", result.Unchanged, err)
	}
}
