package table

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const maxNameBytes = 253

// Row is one record. Its methods keep the first fault that they meet, so that a
// reader can take every cell and then check [Row.Err] once.
type Row struct {
	Line int
	// Rivals are the other ways to read a row whose free text holds the delimiter.
	Rivals []*Row

	table *Table
	cells []string
	err   error
}

// Err returns the row's first fault.
func (r *Row) Err() error { return r.err }

// Fail records a fault in a column, unless there is one already.
func (r *Row) Fail(column, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: line %d, column %s: %s", r.table.file, r.Line, column, fmt.Sprintf(format, args...))
	}
}

// Has reports whether the table has the column, and this row something in it.
func (r *Row) Has(column string) bool { return r.cell(column) != "" }

// Text returns a cell as it is, or "" if the table lacks the column.
func (r *Row) Text(column string) string { return r.cell(column) }

// Name returns a cell that must be short, printable and not empty.
func (r *Row) Name(column string) string {
	name := r.cell(column)
	switch {
	case name == "":
		r.Fail(column, "is empty")
	case len(name) > maxNameBytes:
		r.Fail(column, "is longer than %d bytes", maxNameBytes)
	case !printable(name):
		r.Fail(column, "%q has an unprintable character", name)
	}
	return strings.Clone(name) // or it would keep its whole line in memory
}

// Number returns a cell that must be a number from least to most. After a fault it returns least.
func (r *Row) Number(column string, least, most float64) float64 {
	text := r.cell(column)
	value, err := parseNumber(text, func() rune { return r.table.decimalMark(column) })
	switch {
	case text == "":
		r.Fail(column, "is empty")
	case err != nil:
		r.Fail(column, "%.40q %v", text, err)
	case value < least || value > most:
		r.Fail(column, "%.40q is not between %s and %s", text, plain(least), plain(most))
	default:
		return value
	}
	return least
}

// Int is like [Row.Number] for a whole number.
func (r *Row) Int(column string, least, most int) int {
	value := r.Number(column, float64(least), float64(most))
	if value != math.Trunc(value) {
		r.Fail(column, "%s is not a whole number", plain(value))
	}
	return int(value)
}

func (r *Row) cell(column string) string {
	if i := slices.Index(r.table.header, column); i >= 0 && i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// checkWidth lets a row end early only if all that it leaves out is optional.
func (r *Row) checkWidth() {
	header := r.table.header
	for i := len(r.cells); i < len(header); i++ {
		if slices.Contains(r.table.required, header[i]) {
			r.Fail(header[i], "the row ends before this column")
		}
	}
	for i := len(header); i < len(r.cells); i++ {
		if filled(r.cells[i]) {
			r.Fail(r.table.heading(i), "the header has only %d columns; put quotes around a cell that holds %q",
				len(header), r.table.separator)
		}
	}
}

// printable allows the joiners that some scripts and emoji are spelt with.
func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) })
}

func plain(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
