package thingsboard

import (
	"net/http"

	"github.com/google/uuid"
)

// userEntity is ThingsBoard's User.
type userEntity struct {
	ID             entityID `json:"id"`
	TenantID       entityID `json:"tenantId"`
	CustomerID     entityID `json:"customerId"`
	Email          string   `json:"email"`
	Name           string   `json:"name"`
	Authority      string   `json:"authority"`
	AdditionalInfo struct{} `json:"additionalInfo"`
}

// handleGetUser reports TENANT_ADMIN for every role, because clients select the /api/tenant routes by it.
func handleGetUser(rc *requestContext) error {
	name := rc.Principal.Name
	if user := rc.Principal.User; user != nil {
		name = user.Subject
	}
	return rc.WriteJSON(http.StatusOK, &userEntity{
		ID:       entityID{"USER", uuid.NewSHA1(uuid.NameSpaceOID, []byte(name)).String()},
		TenantID: tenantID, CustomerID: customerID, Email: name, Name: name, Authority: "TENANT_ADMIN",
	})
}

// handleLogout does nothing for an API key or an identity provider's token, which has no login.
func handleLogout(rc *requestContext) error {
	if rc.loginID != "" {
		if err := rc.api.Logins.endLogin(rc.Context(), rc.Principal.Name, rc.loginID); err != nil {
			return err
		}
		rc.api.Audit.LogChange(rc.Principal, "logged out")
	}
	return rc.WriteStatus(http.StatusOK)
}
