package schedules

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the container image has no time zone database

	cron "github.com/netresearch/go-cron"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	maxCronBytes = 256
	// maxSearchYears covers the rarest expression: February 29 on a given weekday.
	maxSearchYears = 40
	allHours       = 1<<24 - 1
)

// cronParser follows crontab(5), also where the library's defaults do not. It accepts no field for seconds, because
// other schedulers read a sixth field as the year, and their daily expression would fire every hour.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
	cron.DowOrDom | cron.StepWildcard | cron.DomL | cron.DowNth | cron.DowLast | cron.AlignEvery,
).WithMaxSearchYears(maxSearchYears)

// A timetable computes the occurrences of a cron expression in a time zone.
type timetable struct {
	expression cron.Schedule // evaluated in the location of its argument
	location   *time.Location
	// isWallClock is false for an expression that fires in every hour or at an interval, and so follows elapsed time.
	isWallClock bool
}

func parseTimetable(expression, timeZone string) (*timetable, error) {
	location, err := time.LoadLocation(timeZone)
	// Local and localtime depend on the node's host.
	if err != nil || timeZone == "Local" || timeZone == "localtime" {
		return nil, apierror.Invalidf(`timeZone %.64q is not an IANA time zone, such as "Europe/Berlin"`, timeZone)
	}
	switch {
	case len(expression) > maxCronBytes:
		return nil, apierror.Invalidf("cron has %d bytes, which is over the limit of %d", len(expression), maxCronBytes)
	case strings.Contains(expression, "TZ="):
		return nil, apierror.Invalidf("cron %q names a time zone; put that in timeZone", expression)
	}
	parsed, err := cronParser.Parse(strings.TrimSpace(expression))
	if err != nil {
		return nil, apierror.Invalidf(`cron %q is not valid: %v; write minute, hour, day of month, month and `+
			`day of week, as in "0 3 * * *"`, expression, err)
	}
	fields, hasFields := parsed.(*cron.SpecSchedule)
	return &timetable{parsed, location, hasFields && fields.Hour&allHours != allHours}, nil
}

func (s *Schedule) loadTimetable() (*timetable, error) {
	table, err := parseTimetable(s.Cron, s.TimeZone)
	if err != nil {
		return nil, fmt.Errorf("this node cannot evaluate schedule %q: %s", s.Name, err.Error())
	}
	return table, nil
}

// findNext returns the first occurrence later than after, in UTC, or the zero time if there is none.
//
// The library fires twice for a local time that is repeated, and once for all local times that one transition skips.
// It therefore only enumerates local times here, which are represented as UTC times with the same clock reading.
func (t *timetable) findNext(after time.Time) (next time.Time) {
	if !t.isWallClock {
		return t.expression.Next(after.In(t.location)).UTC()
	}
	// Near a transition, local times and their instants are not in the same order.
	oldOffset, newOffset := t.getSurroundingOffsets(after)
	localTime := after.UTC().Add(min(oldOffset, newOffset))
	for {
		localTime = t.expression.Next(localTime)
		oldOffset, newOffset = t.getSurroundingOffsets(localTime)
		earliestInstant := localTime.Add(-max(oldOffset, newOffset))
		if localTime.IsZero() || (!next.IsZero() && !earliestInstant.Before(next)) {
			return next
		}
		instant := t.resolveLocalTime(localTime)
		if instant.After(after) && (next.IsZero() || instant.Before(next)) {
			next = instant
		}
	}
}

// resolveLocalTime returns the instant of localTime. One that a transition skips or repeats has the offset from before
// that transition. time.Date leaves both cases unspecified.
func (t *timetable) resolveLocalTime(localTime time.Time) time.Time {
	oldOffset, newOffset := t.getSurroundingOffsets(localTime)
	isValid := func(offset time.Duration) bool { return t.getOffset(localTime.Add(-offset)) == offset }
	if !isValid(oldOffset) && isValid(newOffset) {
		return localTime.Add(-newOffset)
	}
	return localTime.Add(-oldOffset)
}

// getSurroundingOffsets returns the UTC offsets one day before and one day after instant.
func (t *timetable) getSurroundingOffsets(instant time.Time) (oldOffset, newOffset time.Duration) {
	return t.getOffset(instant.Add(-24 * time.Hour)), t.getOffset(instant.Add(24 * time.Hour))
}

func (t *timetable) getOffset(instant time.Time) time.Duration {
	_, seconds := instant.In(t.location).Zone()
	return time.Duration(seconds) * time.Second
}

// listLatest returns the last maxCount occurrences from first to now, oldest first. It searches backwards in windows
// of doubling length, so the work does not grow with a downtime.
func (t *timetable) listLatest(first, now time.Time, maxCount int) []time.Time {
	for window := time.Minute; ; window *= 2 {
		isComplete := window >= now.Sub(first)/2
		occurrence := first
		if !isComplete {
			occurrence = t.findNext(now.Add(-window))
		}
		var latest []time.Time
		for ; !occurrence.IsZero() && !occurrence.After(now); occurrence = t.findNext(occurrence) {
			latest = append(latest, occurrence)
			latest = latest[max(0, len(latest)-maxCount):]
		}
		if isComplete || len(latest) == maxCount {
			return latest
		}
	}
}
