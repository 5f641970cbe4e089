package schedules

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func parseTime(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02 15:04 -0700", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.UTC()
}

func TestTimetableListsOccurrences(t *testing.T) {
	for _, c := range []struct {
		name, cron, timeZone string
		times                []string // the start of the search, and the occurrences that follow
	}{
		{"skipped time", "30 2 * * *", "Europe/Berlin",
			[]string{"2027-03-27 02:30 +0100", "2027-03-28 03:30 +0200", "2027-03-29 02:30 +0200"}},
		{"repeated time", "30 2 * * *", "Europe/Berlin",
			[]string{"2027-10-30 02:30 +0200", "2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		{"start between the copies of a repeated time", "30 2 * * *", "Europe/Berlin",
			[]string{"2027-10-31 02:10 +0100", "2027-11-01 02:30 +0100"}},
		{"two skipped times", "0,30 2 * * *", "America/New_York",
			[]string{"2027-03-14 01:00 -0500", "2027-03-14 03:00 -0400", "2027-03-14 03:30 -0400", "2027-03-15 02:00 -0400"}},
		{"two repeated times", "0,30 1 * * *", "America/New_York",
			[]string{"2027-11-07 00:00 -0400", "2027-11-07 01:00 -0400", "2027-11-07 01:30 -0400", "2027-11-08 01:00 -0500"}},
		{"skipped time that coincides with the next", "30 2,3 * * *", "Europe/Berlin",
			[]string{"2027-03-28 01:00 +0100", "2027-03-28 03:30 +0200", "2027-03-29 02:30 +0200"}},
		{"skipped time that passes the next", "20,40 2 * * *", "Australia/Lord_Howe",
			[]string{"2027-10-03 01:00 +1030", "2027-10-03 02:40 +1100", "2027-10-03 02:50 +1100", "2027-10-04 02:20 +1100"}},
		{"skipped midnight", "@daily", "America/Santiago",
			[]string{"2027-09-04 00:00 -0400", "2027-09-05 01:00 -0300", "2027-09-06 00:00 -0300"}},
		{"every hour in spring", "30 * * * *", "Europe/Berlin",
			[]string{"2027-03-28 01:30 +0100", "2027-03-28 03:30 +0200", "2027-03-28 04:30 +0200"}},
		{"every hour in autumn", "30 * * * *", "Europe/Berlin",
			[]string{"2027-10-31 01:30 +0200", "2027-10-31 02:30 +0200", "2027-10-31 02:30 +0100", "2027-10-31 03:30 +0100"}},
		{"every hour of a local day", "0 * * * MON", "Asia/Kolkata",
			[]string{"2027-01-01 00:00 +0530", "2027-01-04 00:00 +0530", "2027-01-04 01:00 +0530"}},
		{"day of month or day of week", "0 0 13 * FRI", "UTC",
			[]string{"2027-01-02 00:00 +0000", "2027-01-08 00:00 +0000", "2027-01-13 00:00 +0000"}},
		{"leap day", "0 0 29 2 *", "UTC", []string{"2096-03-01 00:00 +0000", "2104-02-29 00:00 +0000"}},
		{"last day", "0 0 L * *", "UTC", []string{"2027-02-01 00:00 +0000", "2027-02-28 00:00 +0000"}},
		{"second Tuesday", "0 0 * * TUE#2", "UTC", []string{"2027-01-01 00:00 +0000", "2027-01-12 00:00 +0000"}},
		{"interval", "@every 90m", "Asia/Kolkata",
			[]string{"2027-01-01 00:10 +0000", "2027-01-01 01:30 +0000", "2027-01-01 03:00 +0000"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			table, err := parseTimetable(c.cron, c.timeZone)
			if err != nil {
				t.Fatal(err)
			}
			for index, text := range c.times[1:] {
				if actual := table.findNext(parseTime(t, c.times[index])); !actual.Equal(parseTime(t, text)) {
					t.Errorf("the occurrence after %s is %v, expected %s", c.times[index], actual.In(table.location), text)
				}
			}
		})
	}
}

func TestTimetableListsOnlyTheLatestOccurrences(t *testing.T) {
	now := parseTime(t, "2027-03-29 00:00 +0000")
	for _, c := range []struct {
		cron          string
		first         time.Time
		expectedFirst time.Time
	}{
		{"@every 1s", now.AddDate(-50, 0, 0), now.Add(-2 * time.Second)},
		{"0 0 * * *", now.AddDate(-50, 0, 0), now.AddDate(0, 0, -2)},
		{"0 0 * * *", now.AddDate(0, 0, -1), now.AddDate(0, 0, -1)},
		{"0 0 * * *", now, now},
	} {
		table, err := parseTimetable(c.cron, "UTC")
		if err != nil {
			t.Fatal(err)
		}
		var expected []time.Time
		for occurrence := c.expectedFirst; !occurrence.After(now); occurrence = table.findNext(occurrence) {
			expected = append(expected, occurrence)
		}
		if actual := table.listLatest(c.first, now, 3); !slices.EqualFunc(actual, expected, time.Time.Equal) {
			t.Errorf("%q from %v gives %v, expected %v", c.cron, c.first, actual, expected)
		}
	}
}

func FuzzTimetable(f *testing.F) {
	for _, cron := range []string{"30 2 * * *", "*/5 * * * *", "0 0 30 2 *", "@every 1s", "TZ=UTC", "0 0 L * 5#L", ""} {
		f.Add(cron, uint32(1806195600))
	}
	f.Fuzz(func(t *testing.T, cron string, seconds uint32) {
		table, err := parseTimetable(cron, "Europe/Berlin")
		if err != nil {
			if !strings.HasPrefix(err.Error(), "cron ") {
				t.Errorf("the error %q does not name cron", err)
			}
			return
		}
		after := time.Unix(int64(seconds), 0)
		next := table.findNext(after)
		if next.IsZero() {
			return
		}
		if !next.After(after) {
			t.Errorf("the occurrence after %v is %v", after, next)
		}
		if again := table.findNext(next.Add(-time.Nanosecond)); !again.Equal(next) {
			t.Errorf("the occurrence just before %v is followed by %v", next, again)
		}
	})
}
