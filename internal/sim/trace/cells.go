package trace

import (
	"fmt"
	"math"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/table"
)

// uniqueNames holds the line on which each name was taken.
type uniqueNames map[string]int

func (u uniqueNames) take(row *table.Row, column string) string {
	name := row.Name(column)
	if line, taken := u[name]; taken {
		row.Fail(column, "%q is also on line %d", name, line)
	}
	u[name] = row.Line
	return name
}

// timeIn reads a time that is written as a number of units.
func timeIn(row *table.Row, column string, unit time.Duration) time.Duration {
	return time.Duration(math.Round(row.Number(column, 0, float64(MaxTime/unit)) * float64(unit)))
}

// cpuAndMemory reads the optional columns that jobs and nodes have in common.
func cpuAndMemory(row *table.Row, absent int64) model.Amounts {
	read := func(column string, unit int64) int64 {
		if !row.Has(column) {
			return absent
		}
		return int64(math.Round(row.Number(column, 0, float64(model.MaxAmount/unit)) * float64(unit)))
	}
	return model.Amounts{model.CPU: read("cpu", 1000), model.Memory: read("memory_mib", 1<<20)}
}

func warnOfUnknownColumns(file string, columns []string, warn Warn) {
	if len(columns) > 0 {
		warn(fmt.Sprintf("%s: unknown columns are ignored: %.40q", file, columns))
	}
}

func warnOfCommentedRows(file string, t *table.Table, warn Warn) {
	if count := t.CommentedRows(); count > 0 {
		warn(fmt.Sprintf("%s: rows that begin with # are comments (%d skipped); put quotes around a name that begins with #", file, count))
	}
}
