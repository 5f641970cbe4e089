package wire

import (
	"time"

	"github.com/twoway/twoway/rpc"
)

// User is an rpc.User.
type User struct {
	Subject   string    `cbor:"1,keyasint,omitzero"`
	ExpiresAt time.Time `cbor:"2,keyasint,omitzero"`
}

func fromUser(u *rpc.User) *User { return (*User)(u) }

func toUser(u *User) *rpc.User { return (*rpc.User)(u) }
