package httpio

import (
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/jsondecode"
)

// DecodeGrace reads the grace period of a rotation. null is 0.
func DecodeGrace(value jsondecode.Value) (time.Duration, error) {
	if value.IsNull() {
		return 0, nil
	}
	text, err := value.AsScalar()
	if err != nil {
		return 0, errNotDuration
	}
	grace, err := ParseWait(text)
	if grace > auth.MaxGrace {
		return 0, fmt.Errorf("must be at most %dd", auth.MaxGrace/(24*time.Hour))
	}
	return grace, err
}
