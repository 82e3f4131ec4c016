package table

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"allot.sh/allot/internal/textfile"
)

// maxRowLines bounds how many lines one row's free text may take.
const maxRowLines = 1000

// A delimiter is whatever first stands between two plain headings.
var delimiterPattern = regexp.MustCompile(`^\s*\w+ *([^\w\s"]+|\t)`)

// ReadUnquoted reads what a program printed without quoting, between delimiters of any
// length. Only the prose columns can hold a delimiter or a line break. Of two columns
// with one name, the first counts. A file that a spreadsheet has saved is left to [Read].
func ReadUnquoted(file string, r io.Reader, prose []string, required ...string) (*Table, error) {
	text, err := textfile.Read(r, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	rest := text
	for number := 1; number <= maxHeaderLine && len(rest) > 0; number++ {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		found := delimiterPattern.FindSubmatch(line)
		if len(line) > maxHeaderBytes || found == nil || len(found[1]) == 1 && bytes.ContainsAny(found[1], ",;\t") {
			continue
		}
		header := strings.Split(string(line), string(found[1]))
		for i := range header {
			header[i] = normalise(header[i])
		}
		if !slices.ContainsFunc(required, func(column string) bool { return !slices.Contains(header, column) }) {
			return &Table{
				file: file, required: required, marks: map[string]rune{},
				header: header, headerLine: number, body: rest, delimiter: string(found[1]), prose: prose,
			}, nil
		}
	}
	return Read(file, bytes.NewReader(text), required...)
}

func (t *Table) isProse(index int) bool {
	return index < len(t.header) && slices.Contains(t.prose, t.header[index])
}

func (t *Table) unquotedRows(yield func(*Row) bool) {
	var cells []string // of the row so far
	number, first, width := t.headerLine, 0, len(t.header)
	for line := range bytes.Lines(t.body) {
		number++
		more := strings.Split(string(line), t.delimiter)
		for i := range more {
			more[i] = strings.TrimSpace(more[i])
		}
		switch {
		case cells != nil:
			cells = append(cells, more[1:]...) // the rest of the prose is of no use
		case !slices.ContainsFunc(more, filled) || line[0] == '#' || t.isHeader(more) || isFence(more):
			continue
		case first > 0 && t.isProse(width-1) && len(more) <= width/2 && !t.isProse(len(more)-1):
			continue // more of the last row's last cell
		default:
			cells, first = more, number
		}
		if len(cells) < width && t.isProse(len(cells)-1) && number-first < maxRowLines {
			continue
		}
		if row := t.unquotedRow(first, cells); !yield(row) {
			return
		}
		cells = nil
	}
	if cells != nil {
		yield(t.unquotedRow(first, cells))
	}
}

// unquotedRow takes surplus cells to be part of a prose column, each of which gives one reading.
func (t *Table) unquotedRow(line int, cells []string) *Row {
	surplus := len(cells) - len(t.header)
	var readings []*Row
	for i := 0; surplus > 0 && i < len(t.header); i++ {
		if t.isProse(i) {
			readings = append(readings, &Row{table: t, Line: line, cells: slices.Concat(cells[:i+1], cells[i+1+surplus:])})
		}
	}
	if len(readings) > 0 {
		readings[0].Rivals = readings[1:]
		return readings[0]
	}
	row := &Row{table: t, Line: line, cells: cells}
	if surplus < 0 && slices.ContainsFunc(t.header[len(cells):], filled) {
		row.Fail(t.heading(len(cells)), "the row ends before this column")
	} else if surplus > 0 && slices.ContainsFunc(cells[len(t.header):], filled) {
		row.Fail(t.heading(len(t.header)), "the header has only %d columns", len(t.header))
	}
	return row
}
