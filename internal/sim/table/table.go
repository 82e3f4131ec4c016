// Package table reads delimited text as people and spreadsheets save it: with
// any common separator, below a title, among blank rows and comments.
// Columns are found by name. Every error names the file, and where it can the
// line and the column.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"allot.sh/allot/internal/textfile"
)

const (
	maxBytes   = 256 << 20
	separators = ",;\t|"
	// The header is sought this far into the file.
	maxHeaderLine  = 200
	maxHeaderBytes = 64 << 10
)

// Table is a file whose header has been found.
type Table struct {
	file       string
	required   []string
	separator  rune
	header     []string // normalised
	headerLine int
	body       []byte          // what follows the header
	marks      map[string]rune // by column: see decimalMark

	// Only a table without quoting has these.
	delimiter string
	prose     []string
}

// Read takes as the header the first line that names every required column.
// Columns are given in lower case, with underscores between words.
func Read(file string, r io.Reader, required ...string) (*Table, error) {
	text, err := textfile.Read(r, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	t := &Table{file: file, required: required, marks: map[string]rune{}}
	if err := t.checkHeader(text, t.findHeader(text)); err != nil {
		return nil, err
	}
	for i, column := range t.header {
		if column != "" && slices.Contains(t.header[:i], column) {
			return nil, fmt.Errorf("%s: line %d: there are two columns named %q", file, t.headerLine, column)
		}
	}
	return t, nil
}

func (t *Table) checkHeader(text []byte, missing []string) error {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return fmt.Errorf("%s: the file is empty", t.file)
	case len(missing) == len(t.required):
		return fmt.Errorf("%s: found no header with the columns %s", t.file, strings.Join(t.required, ", "))
	case len(missing) > 0:
		return fmt.Errorf("%s: line %d: the header lacks %s", t.file, t.headerLine, strings.Join(missing, ", "))
	}
	return nil
}

// findHeader settles on the line and separator that leave the fewest required
// columns missing, and returns those.
func (t *Table) findHeader(text []byte) (missing []string) {
	missing = t.required
	for number := 1; number <= maxHeaderLine && len(text) > 0 && len(missing) > 0; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		if len(line) > maxHeaderBytes {
			continue
		}
		for _, separator := range separators {
			cells, err := newReader(line, separator).Read()
			if err != nil {
				continue
			}
			for i := range cells {
				cells[i] = normalise(cells[i])
			}
			lacks := slices.DeleteFunc(slices.Clone(t.required), func(c string) bool { return slices.Contains(cells, c) })
			if len(lacks) < len(missing) {
				missing, t.separator, t.header, t.headerLine, t.body = lacks, separator, cells, number, text
			}
		}
	}
	return missing
}

func normalise(heading string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(heading, "-", " "))), "_")
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.Comment, reader.FieldsPerRecord = separator, '#', -1
	reader.TrimLeadingSpace = separator != '\t' // which would swallow empty cells
	return reader
}

// FirstOf returns the first of some columns that the table has, or "".
func (t *Table) FirstOf(columns ...string) string {
	if i := slices.IndexFunc(columns, func(column string) bool { return slices.Contains(t.header, column) }); i >= 0 {
		return columns[i]
	}
	return ""
}

// Others returns the table's columns that are neither required nor known.
func (t *Table) Others(known ...string) []string {
	return slices.DeleteFunc(slices.Clone(t.header), func(column string) bool {
		return column == "" || slices.Contains(t.required, column) || slices.Contains(known, column)
	})
}

// CommentedRows counts the comments that have the shape of a row, and so may
// be rows whose first cell begins with "#".
func (t *Table) CommentedRows() int {
	count := 0
	for line := range bytes.Lines(t.body) {
		if line[0] == '#' && bytes.Count(line, []byte{byte(t.separator)}) == len(t.header)-1 {
			count++
		}
	}
	return count
}

// Rows yields every row that is neither blank nor a repeat of the header. A row
// that cannot be split into the header's columns has its [Row.Err] set, and is the last.
func (t *Table) Rows() iter.Seq[*Row] {
	if t.delimiter != "" {
		return t.unquotedRows
	}
	return func(yield func(*Row) bool) {
		reader := newReader(t.body, t.separator)
		for {
			cells, err := reader.Read()
			if err != nil {
				if broken, ok := errors.AsType[*csv.ParseError](err); ok {
					row := &Row{table: t, Line: t.headerLine + broken.StartLine}
					row.Fail(t.heading(len(cells)), "%v", broken.Err)
					yield(row)
				}
				return
			}
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			if !slices.ContainsFunc(cells, filled) || t.isHeader(cells) || isFence(cells) {
				continue
			}
			line, _ := reader.FieldPos(0)
			row := &Row{table: t, Line: t.headerLine + line, cells: cells}
			row.checkWidth()
			if malformed := row.err != nil; !yield(row) || malformed {
				return
			}
		}
	}
}

func filled(cell string) bool { return cell != "" }

// isFence finds the end of a table that was pasted from Markdown.
func isFence(cells []string) bool { return len(cells) == 1 && cells[0] == "```" }

func (t *Table) isHeader(cells []string) bool {
	return slices.EqualFunc(cells, t.header, func(cell, column string) bool { return normalise(cell) == column })
}

// heading names a column for a message, by its number if it has no plain name.
func (t *Table) heading(index int) string {
	if index < len(t.header) && t.header[index] != "" && printable(t.header[index]) {
		return t.header[index]
	}
	return fmt.Sprint(index + 1)
}
