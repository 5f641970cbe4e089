package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/twoway/twoway/httpapi"
	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/httpapi/thingsboard"
)

// A scopeCase describes how a route responds to a caller key with the label site:berlin. It is run for the device
// "berlin", for "paris", which has left that site, and for "absent", which does not exist.
//
// In path, body and contains, a placeholder stands for a resource of that device; see scopeFixture.createResource.
type scopeCase struct {
	path     string // defaults to that of the route
	body     string
	inside   int    // the status for "berlin"
	contains string // in that response, which must not mention "paris"
	// outside is the status for "paris" and "absent", whose responses must be equal. It is 0 if the request names neither.
	outside int
	check   func(*scopeFixture) // replaces the other fields
}

const (
	echoBody     = `{"method":"echo","params":"{device}"}`
	methodBody   = `{"methodName":"echo","payload":"{device}"}`
	echoJobBody  = `{"devices":["{device}"],"method":"echo"}`
	echoSiteBody = `{"labels":{"name":"{device}"},"method":"echo"}`
	yearlyCron   = "0 0 1 1 *"
)

// buildScopeCases returns the cases of each route.
func buildScopeCases() map[string][]scopeCase {
	const ok, created, accepted, noContent = http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent
	const invalid, forbidden, notFound = http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound
	call := scopeCase{body: echoBody, inside: ok, outside: forbidden}
	callByUUID := func(route string) []scopeCase {
		return []scopeCase{call, {path: route + "/{uuid}", body: echoBody, inside: ok, outside: forbidden}}
	}
	byID := func(path string, inside int) []scopeCase {
		return []scopeCase{{path: path, inside: inside, outside: notFound}}
	}
	list := func(path string) scopeCase { return scopeCase{path: path, inside: ok, contains: "berlin"} }
	filtered := func(path string) scopeCase {
		return scopeCase{path: path, inside: ok, contains: "berlin", outside: ok}
	}
	cases := map[string][]scopeCase{
		"POST /twoway/{device}": {
			call, {body: `{"method":"m","persistent":true,"notBefore":"{tomorrow}"}`, inside: accepted, outside: forbidden},
		},
		"POST /oneway/{device}": {{body: echoBody, inside: accepted, outside: forbidden}},
		"POST /batch": {
			{body: `{"device":"{device}","method":"echo"}`, inside: ok, contains: "berlin", outside: forbidden},
			{body: echoSiteBody, inside: ok, contains: "berlin", outside: invalid},
			{body: `{"labels":{"type":"lock"},"method":"echo"}`, inside: ok, contains: `"total":1`},
			{path: "/batch?dryRun=true", body: `{"labels":{"type":"lock"},"method":"echo"}`, inside: ok, contains: "berlin"},
		},

		"GET /calls": {
			list("/calls"), list("/calls?persistent=true"), list("/calls?endedAfter=2020-01-01T00:00:00Z"),
			{path: "/calls?device={device}", inside: ok, contains: "berlin", outside: forbidden},
		},
		"DELETE /calls":         {{path: "/calls?device={device}", inside: ok, outside: forbidden}},
		"GET /calls/{id}":       slices.Concat(byID("/calls/{call}", ok), byID("/calls/{command}", ok)),
		"GET /calls/{id}/reply": byID("/calls/{call}/reply", ok),
		"DELETE /calls/{id}":    byID("/calls/{command}", ok),
		"GET /events":           {{check: (*scopeFixture).checkEventStreams}},

		"GET /devices": {
			list("/devices"), list("/devices?format=csv"), list("/devices?online=true"), list("/devices?label=type:lock"),
			filtered("/devices?q={device}"), filtered("/devices?label=site:{device}"), filtered("/devices?label=name:{device}"),
		},
		"GET /devices/{device}":         {{inside: ok, contains: "berlin", outside: forbidden}},
		"GET /devices/{device}/history": {{inside: ok, outside: forbidden}},

		"POST /jobs": {
			{body: echoJobBody, inside: created, outside: forbidden},
			{body: echoSiteBody, inside: created, outside: invalid},
			{path: "/jobs?dryRun=true", body: `{"labels":{"type":"lock"},"method":"echo"}`, inside: ok, contains: "berlin"},
		},
		"GET /jobs":      {list("/jobs")},
		"GET /jobs/{id}": byID("/jobs/{job}", ok),
		"GET /jobs/{id}/results": {
			{path: "/jobs/{job}/results", inside: ok, contains: "berlin", outside: notFound},
			list("/jobs/{sharedJob}/results"), list("/jobs/{sharedJob}/results?format=csv"),
			{path: "/jobs/{sharedJob}/results?state=succeeded&limit=1", inside: ok, contains: `"next":null`},
		},
		"POST /jobs/{id}/pause":  byID("/jobs/{job}/pause", ok),
		"POST /jobs/{id}/resume": byID("/jobs/{job}/resume", ok),
		"POST /jobs/{id}/cancel": byID("/jobs/{job}/cancel", ok),
		"POST /jobs/{id}/retry": {
			{path: "/jobs/{cancelledJob}/retry", inside: created, outside: notFound},
			{path: "/jobs/{cancelledSharedJob}/retry", inside: created, contains: `"total":1`},
		},

		"POST /schedules": {
			{body: `{"name":"a","cron":"` + yearlyCron + `","job":` + echoJobBody + `}`, inside: created, outside: forbidden},
			{body: `{"name":"b","cron":"` + yearlyCron + `","job":` + echoSiteBody + `}`, inside: created, outside: invalid},
		},
		"GET /schedules":           {list("/schedules")},
		"GET /schedules/{name}":    byID("/schedules/{schedule}", ok),
		"PATCH /schedules/{name}":  {{path: "/schedules/{schedule}", body: `{"paused":true}`, inside: ok, outside: notFound}},
		"DELETE /schedules/{name}": byID("/schedules/{schedule}", noContent),

		"GET /status":         {{check: (*scopeFixture).checkStatus}},
		"GET /metrics":        {{inside: forbidden}},
		"GET /console/whoami": {{inside: ok, contains: `"labels":{"site":"berlin"}`}},

		"POST /twins/{device}/methods": {{body: methodBody, inside: ok, outside: http.StatusUnauthorized}},
		"POST /twins/{device}/modules/{module}/methods": {
			{path: "/twins/{device}/modules/m/methods", body: methodBody, inside: notFound, outside: notFound},
		},

		"POST /api/rpc/twoway/{device}":         callByUUID("/api/rpc/twoway"),
		"POST /api/rpc/oneway/{device}":         callByUUID("/api/rpc/oneway"),
		"POST /api/plugins/rpc/twoway/{device}": callByUUID("/api/plugins/rpc/twoway"),
		"POST /api/plugins/rpc/oneway/{device}": callByUUID("/api/plugins/rpc/oneway"),
		"GET /api/rpc/persistent/{id}":          byID("/api/rpc/persistent/{command}", ok),
		"DELETE /api/rpc/persistent/{id}":       byID("/api/rpc/persistent/{command}", ok),
		"GET /api/rpc/persistent/device/{device}": {
			{path: "/api/rpc/persistent/device/{uuid}?page=0&pageSize=10", inside: ok, outside: forbidden},
		},
		"GET /api/tenant/devices": append(byID("/api/tenant/devices?deviceName={device}", ok),
			list("/api/tenant/devices?pageSize=10&page=0"), list("/api/tenant/devices?pageSize=10&page=0&sortProperty=name"),
			scopeCase{path: "/api/tenant/devices?pageSize=10&page=0", inside: ok, contains: `"totalElements":1,`},
			filtered("/api/tenant/devices?pageSize=10&page=0&textSearch={device}")),
		"GET /api/device/{device}": {{path: "/api/device/{uuid}", inside: ok, contains: "berlin", outside: forbidden}},
		"GET /api/tenant/device":   byID("/api/tenant/device?deviceName={device}", ok),
		"POST /api/auth/login":     {{check: (*scopeFixture).checkLoginTokens}},
		"POST /api/auth/token":     {{check: (*scopeFixture).checkLoginTokens}},
	}
	addRoutes := func(c scopeCase, routes ...string) {
		for _, route := range routes {
			cases[route] = []scopeCase{c}
		}
	}
	// These name no device.
	addRoutes(scopeCase{inside: ok}, "GET /limits", "GET /healthz", "HEAD /healthz", "GET /readyz", "HEAD /readyz")
	addRoutes(scopeCase{inside: ok}, "GET /openapi.json", "GET /api/auth/user", "POST /api/auth/logout")
	addRoutes(scopeCase{body: "{}", inside: notFound}, // OIDC is off
		"POST /oidc/authorize", "POST /oidc/token", "DELETE /oidc/token")
	// These need an admin key, which has no scope.
	addRoutes(scopeCase{body: "{}", inside: forbidden, outside: forbidden},
		"POST /devices", "PATCH /devices/{device}", "DELETE /devices/{device}", "POST /devices/{device}/token",
		"GET /keys", "POST /keys", "DELETE /keys/{name}", "PATCH /keys/{name}", "POST /keys/{name}/rotate",
		"PATCH /limits",
		"GET /webhooks", "POST /webhooks", "GET /webhooks/{name}", "PATCH /webhooks/{name}", "DELETE /webhooks/{name}",
		"GET /handlers", "POST /handlers", "GET /handlers/{name}", "PATCH /handlers/{name}", "DELETE /handlers/{name}",
		"POST /webhooks/{name}/test", "POST /handlers/{name}/test",
		"POST /webhooks/{name}/rotate", "POST /handlers/{name}/rotate", "GET /keys/{name}/usage")
	// This needs a provisioner key in its body.
	addRoutes(scopeCase{body: "{}", inside: invalid}, "POST /api/v1/provision")
	// These need a device's token.
	addRoutes(scopeCase{body: "{}", inside: http.StatusUnauthorized},
		"GET /api/v1/{token}/rpc", "POST /api/v1/{token}/rpc", "POST /api/v1/{token}/rpc/{id}",
		"POST /api/v1/{token}/telemetry", "POST /api/v1/{token}/attributes", "GET /api/v1/{token}/attributes",
		"GET /api/v1/{token}/attributes/updates", "POST /api/v1/{token}/claim")
	return cases
}

func TestEveryRouteHasALabelScopeCase(t *testing.T) {
	t.Parallel()
	router := (&httpapi.API{}).Routes()
	(&thingsboard.API{}).AddRoutes(router)
	(&azure.API{}).AddRoutes(router)
	routes := append(listRoutes(router), "GET /console/whoami")
	cases := buildScopeCases()
	for _, route := range routes {
		if len(cases[route]) == 0 {
			t.Errorf("%s has no case in buildScopeCases", route)
		}
		delete(cases, route)
	}
	for route := range cases {
		t.Errorf("buildScopeCases has %s, which is not a route", route)
	}
}

func TestLabelScopeHoldsOnEveryRoute(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, broker *brokerFixture) {
		f := newScopeFixture(broker.gateway)
		cases := buildScopeCases()
		for _, route := range slices.Sorted(maps.Keys(cases)) {
			for _, c := range cases[route] {
				f.runCase(t, route, c)
			}
		}
	})
}

type scopeFixture struct {
	admin *gateway
	app   *gateway            // has the label site:berlin
	sites map[string]*gateway // keys with the label site:NAME
	// sharedResources were created by app for both devices, before "paris" left its scope.
	sharedResources map[string]string
}

func newScopeFixture(admin *gateway) *scopeFixture {
	f := &scopeFixture{admin: admin, sites: map[string]*gateway{}}
	for _, id := range []string{"berlin", "paris"} {
		admin.addDevice(id, 0).serveCommands(echoPayload)
		admin.patch("/devices/"+id, fmt.Sprintf(`{"labels":{"site":"berlin","type":"lock","name":%q}}`, id)).
			assertStatus(http.StatusOK)
		f.sites[id] = admin.withSiteKey(id)
	}
	f.app = f.sites["berlin"]
	f.sharedResources = map[string]string{"{sharedJob}": f.app.createLockJob("type", "lock", "")}
	f.app.waitForField("/jobs/"+f.sharedResources["{sharedJob}"], "[state,counts.total]", `["succeeded",2]`)
	f.sharedResources["{cancelledSharedJob}"] = f.app.cancelJob(f.app.createLockJob("type", "lock", formatTomorrow()))
	f.app.post("/twoway/paris", `{"method":"echo"}`).assertStatus(http.StatusOK)
	admin.moveDevice("paris", "paris")
	for device := range f.sites {
		for _, placeholder := range []string{"{call}", "{command}", "{job}", "{schedule}"} {
			f.createResource(placeholder, device) // for the lists
		}
	}
	return f
}

func formatTomorrow() string { return time.Now().Add(24 * time.Hour).Format(time.RFC3339) }

// createLockJob returns the id of a new job for the devices that have a label. notBefore may be "".
func (g *gateway) createLockJob(name, value, notBefore string) string {
	body := fmt.Sprintf(`{"labels":{%q:%q},"method":"echo","notBefore":%q}`, name, value,
		cmp.Or(notBefore, "2020-01-01T00:00:00Z"))
	return g.post("/jobs", body).assertStatus(http.StatusCreated).getField("id")
}

func (g *gateway) cancelJob(id string) string {
	g.post("/jobs/"+id+"/cancel", "").assertStatus(http.StatusOK, "state", "cancelled")
	return id
}

// createResource returns the value of placeholder for device. A call, command, job or schedule is a new one.
func (f *scopeFixture) createResource(placeholder, device string) string {
	owner := f.sites[device]
	switch placeholder {
	case "{device}", "{name}":
		return device
	case "{token}":
		return f.app.key
	case "{id}":
		return "1"
	case "{tomorrow}":
		return formatTomorrow()
	case "{sharedJob}", "{cancelledSharedJob}":
		return f.sharedResources[placeholder]
	}
	if owner == nil {
		return uuid.NewString()
	}
	switch placeholder {
	case "{uuid}":
		return f.admin.get("/devices/" + device).getField("uuid")
	case "{call}":
		return owner.post("/twoway/"+device, `{"method":"echo"}`).assertStatus(http.StatusOK).getTransactionID()
	case "{command}":
		return owner.postPersistent(device, "echo", fmt.Sprintf(`,"notBefore":%q`, formatTomorrow()))
	case "{job}":
		return owner.createLockJob("site", device, formatTomorrow())
	case "{cancelledJob}":
		return owner.cancelJob(f.createResource("{job}", device))
	case "{schedule}":
		name := uuid.NewString()
		job := strings.ReplaceAll(echoJobBody, "{device}", device)
		owner.post("/schedules", fmt.Sprintf(`{"name":%q,"cron":%q,"job":%s}`, name, yearlyCron, job)).
			assertStatus(http.StatusCreated)
		return name
	}
	panic("unknown placeholder " + placeholder)
}

var (
	placeholderPattern = regexp.MustCompile(`\{\w+\}`)
	// variablePattern matches what may differ between the responses for "paris" and "absent".
	variablePattern = regexp.MustCompile(`paris|absent|[0-9a-f-]{36}|"timestamp":\d+|\d{4}-\d\d-\d\dT[\d:.]+Z`)
)

func (f *scopeFixture) runCase(t *testing.T, route string, c scopeCase) {
	if c.check != nil {
		c.check(f)
		return
	}
	method, path, _ := strings.Cut(route, " ")
	path = cmp.Or(c.path, path)
	sendRequest := func(device string) *apiResponse {
		expand := func(template string) string {
			return placeholderPattern.ReplaceAllStringFunc(template, func(placeholder string) string {
				return f.createResource(placeholder, device)
			})
		}
		return f.app.send(method, expand(path), expand(c.body))
	}
	inside := sendRequest("berlin")
	if inside.status != c.inside || !strings.Contains(inside.body, c.contains) || strings.Contains(inside.body, "paris") {
		t.Errorf("%s %s %s responded %d %.2000s, expected %d with %q and without paris",
			method, path, c.body, inside.status, inside.body, c.inside, c.contains)
	}
	if c.outside == 0 {
		return
	}
	outside := sendRequest("paris")
	absent := sendRequest("absent")
	isEqual := variablePattern.ReplaceAllString(outside.body, "") == variablePattern.ReplaceAllString(absent.body, "")
	if outside.status != c.outside || absent.status != c.outside || !isEqual {
		t.Errorf("%s %s %s responded %d %.2000s outside the scope, and %d %.2000s for no device; expected %d for both",
			method, path, c.body, outside.status, outside.body, absent.status, absent.body, c.outside)
	}
}

func (f *scopeFixture) checkEventStreams() {
	f.app.get("/events?device=paris").assertStatus(http.StatusForbidden)
	f.app.get("/events?device=absent").assertStatus(http.StatusForbidden)
	live := f.app.watchAfter("")
	for _, device := range []string{"paris", "berlin"} {
		f.sites[device].cancelJob(f.createResource("{job}", device))
		f.createResource("{call}", device)
		f.admin.post("/twoway/"+device, `{"method":"last"}`, idempotencyKeyHeader, device).assertStatus(http.StatusOK)
	}
	for _, stream := range []*logWatcher{live, f.app.watchAfter("0")} {
		for isLast := false; !isLast; {
			event := must(stream.Next())
			if text := string(must(json.Marshal(event))); strings.Contains(text, "paris") {
				f.app.t.Errorf("received the event %s", text)
			}
			isLast = event.Call != nil && event.Call.Method == "last"
		}
		stream.Close()
	}
}

func (f *scopeFixture) checkStatus() {
	f.createResource("{command}", "berlin")
	queued := f.admin.get("/devices/berlin").getField("queued")
	f.app.waitForField("/status", "[devicesOnline,queued]", "[1,"+queued+"]")
	f.app.get("/status").assertStatus(http.StatusOK, "totals", "")
}

func (f *scopeFixture) checkLoginTokens() {
	anonymous := f.app.withAPIKey("")
	login := anonymous.post("/api/auth/login", fmt.Sprintf(`{"password":%q}`, f.app.key)).assertStatus(http.StatusOK)
	refresh := anonymous.post("/api/auth/token", fmt.Sprintf(`{"refreshToken":%q}`, login.getField("refreshToken")))
	for _, tokens := range []*apiResponse{login, refresh} {
		header := []string{"X-Authorization", "Bearer " + tokens.getField("token")}
		anonymous.post("/api/rpc/twoway/berlin", echoBody, header...).assertStatus(http.StatusOK)
		anonymous.post("/api/rpc/twoway/paris", echoBody, header...).assertStatus(http.StatusForbidden)
	}
}
