package trace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/internal/sim/table"
)

// slurmLayouts are the spellings that SLURM_TIME_FORMAT and spreadsheets give a time, and that can mean only one.
var slurmLayouts = func() []string {
	layouts := []string{"2006-01-02T15:04:05"} // sacct's own, so it is tried first
	for _, day := range []string{"2006-1-2T", "2006-1-2 ", "2006-1-2-", "2006/1/2 ", "2006.1.2 ", "2.1.2006 ", "2 Jan 2006 ", "2-Jan-2006 ", "Jan 2 2006 ", "Jan 2, 2006 ", "2 January 2006 ", "January 2, 2006 "} {
		for _, clock := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700", " UTC"} {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	return append(layouts, time.ANSIC, "Mon Jan _2 15:04:05 UTC 2006", "20060102T150405", "20060102150405")
}()

// slurmClock reads the times of one file, which mostly have one layout.
type slurmClock struct{ last string }

func (c *slurmClock) parse(text string) (time.Time, bool) {
	if at, err := time.Parse(c.last, text); err == nil && text != "" {
		return at, true
	}
	for _, layout := range slurmLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			c.last = layout
			return at, true
		}
	}
	return time.Time{}, false
}

// moment returns the time since 1970. sacct prints no zone, so a change of the clocks goes unseen.
func (c *slurmClock) moment(row *table.Row, column string) time.Duration {
	text, unix := row.Text(column), time.Unix(0, 0)
	// Fewer digits would be a spreadsheet's count of days.
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds > 1e8 && seconds <= int64(MaxTime/time.Second) {
		return time.Duration(seconds) * time.Second
	}
	if at, ok := c.parse(text); ok && at.After(unix) && at.Sub(unix) <= MaxTime {
		return at.Sub(unix)
	}
	row.Fail(column, "%.40q is neither a time such as 2026-01-31T09:00:00 nor seconds since 1970; run sacct with SLURM_TIME_FORMAT=standard", text)
	return 0
}

// slurmUnset reports whether a cell has one of sacct's words for no value.
func slurmUnset(row *table.Row, column string) bool {
	return slices.Contains([]string{"", "unknown", "none", "n/a", "invalid", "unlimited", "infinite", "partition_limit"}, strings.ToLower(row.Text(column)))
}

// The groups are days, hours, minutes and seconds. After days, two numbers are hours and minutes.
var slurmLengths = []*regexp.Regexp{
	regexp.MustCompile(`^()(?:(\d{1,5}):)?(\d{1,2}):(\d\d(?:\.\d{1,6})?)$`),
	regexp.MustCompile(`^(\d{1,5})(?:-| days?,? )(\d{1,5})(?::(\d{1,2})(?::(\d\d(?:\.\d{1,6})?))?)?$`),
}

// slurmLength reads [hours:]minutes:seconds, days-hours[:minutes[:seconds]] or, in a raw field, a number of units.
func slurmLength(row *table.Row, column string, rawUnit time.Duration) time.Duration {
	if strings.HasSuffix(column, "raw") {
		return timeIn(row, column, rawUnit)
	}
	for _, pattern := range slurmLengths {
		parts := pattern.FindStringSubmatch(row.Text(column))
		if parts == nil {
			continue
		}
		seconds := 0.0
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			number, _ := strconv.ParseFloat(parts[i+1], 64) // zero for a part that is left out
			seconds += number * unit.Seconds()
		}
		if seconds <= MaxTime.Seconds() {
			return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
		}
	}
	row.Fail(column, "%.40q is not a length of time such as 1-02:30:00; a plain number belongs in ElapsedRaw or TimelimitRaw", row.Text(column))
	return 0
}
