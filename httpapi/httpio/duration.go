package httpio

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/jsondecode"
)

// A timeout without a unit and below this many milliseconds was probably meant as seconds.
const minUnitlessTimeout = 100

var errNotDuration = errors.New(`must be milliseconds, or text such as "500ms", "30s", "2h" or "7d"`)

// ParseDuration reads milliseconds, or a number with a unit.
func ParseDuration(text string) (time.Duration, error) {
	unit := time.Millisecond
	number, isInDays := strings.CutSuffix(text, "d")
	if isInDays {
		unit = 24 * time.Hour
	}
	if isDecimal(number) {
		if count, err := strconv.ParseFloat(number, 64); err == nil && count >= 0 {
			return time.Duration(min(count*float64(unit), math.MaxInt64/2)), nil
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errNotDuration
	}
	return duration, nil
}

// isDecimal excludes the other forms that strconv.ParseFloat accepts, such as inf, 0x1p4 and 1_000.
func isDecimal(number string) bool { return !strings.ContainsFunc(number, isNotDecimalCharacter) }

func isNotDecimalCharacter(r rune) bool {
	return (r < '0' || r > '9') && !strings.ContainsRune(".eE+-", r)
}

// DecodeDuration reads a field that holds a duration.
func DecodeDuration(value jsondecode.Value) (time.Duration, error) {
	text, err := value.AsScalar()
	if err != nil {
		return 0, errNotDuration
	}
	return ParseDuration(text)
}

// DecodeTimeout reads the timeout of a call.
func DecodeTimeout(value jsondecode.Value) (time.Duration, error) {
	text, err := value.AsScalar()
	if err != nil {
		return 0, errNotDuration
	}
	timeout, err := ParseWait(text)
	if err == nil && timeout == 0 {
		return 0, errors.New("must be more than 0; omit it for the default")
	}
	return timeout, err
}

// ParseWait is ParseDuration for a timeout. It rejects a number without a unit below minUnitlessTimeout.
func ParseWait(text string) (time.Duration, error) {
	wait, err := ParseDuration(text)
	if wait > 0 && wait < minUnitlessTimeout*time.Millisecond {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return 0, fmt.Errorf(`is in milliseconds, and %[1]s was probably meant as seconds; `+
				`write "%[1]ss", or "%[1]sms" if not`, text)
		}
	}
	return wait, err
}
