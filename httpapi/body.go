package httpapi

import (
	"errors"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/jsondecode"
)

// nullableScalars decodes an object whose members are scalars, or null to clear a value.
type nullableScalars map[string]*string

func (s nullableScalars) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		s[name] = nil
		return nil
	}
	s[name], err = toPointer(value.AsScalar())
	return err
}

func toPointer[T any](value T, err error) (*T, error) { return &value, err }

// decodePositiveInt rejects 0, which jobs.Spec would take for an omitted field.
func decodePositiveInt(value jsondecode.Value) (int, error) {
	number, err := value.AsInt()
	if err != nil || number == 0 {
		return 0, errors.New("must be a whole number from 1 to 2147483647")
	}
	return number, nil
}

func decodePositiveNumber(value jsondecode.Value) (float64, error) {
	number, err := value.AsNumber()
	if err != nil || number == 0 {
		return 0, errors.New("must be a number over 0")
	}
	return number, nil
}

// readOptionalObject is ReadObject for a body that may be empty.
func (rc *requestContext) readOptionalObject(fieldNames []string, visit httpio.MemberVisitor) error {
	err := rc.ReadObject(fieldNames, visit)
	if errors.Is(err, jsondecode.ErrEmpty) {
		return nil
	}
	return err
}

// readGrace reads the body of a rotation, which may be empty.
func (rc *requestContext) readGrace() (grace time.Duration, err error) {
	err = rc.readOptionalObject([]string{"grace"}, func(_ string, value jsondecode.Value) (err error) {
		grace, err = httpio.DecodeGrace(value)
		return err
	})
	return grace, err
}

// readEmptyBody accepts no body, or {}. Otherwise a misplaced option such as {"dryRun":true} would be ignored.
func (rc *requestContext) readEmptyBody() error {
	return rc.readOptionalObject(nil, func(string, jsondecode.Value) error {
		return errors.New("is not allowed: this route has no fields, and its options are query parameters")
	})
}
