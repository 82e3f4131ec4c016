package topology

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxInput = 1 << 30
	maxLine  = 1 << 20
)

// Input is a text file, under the name by which errors refer to it.
type Input struct {
	Name string
	io.Reader
}

// Errorf returns an error that names a line of the file.
func (in Input) Errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s: line %d: %w", in.Name, line, fmt.Errorf(format, args...))
}

// decoded is the file as UTF-8. N reaches 0 only if it is too large.
func (in Input) decoded() *io.LimitedReader {
	return &io.LimitedReader{R: transform.NewReader(in.Reader, unicode.BOMOverride(transform.Nop)), N: maxInput + 1}
}

func (in Input) tooLarge() error {
	return fmt.Errorf("%s: larger than the limit of %d GiB", in.Name, maxInput>>30)
}

// Lines calls visit with each line that is not blank, less the space around it.
// An error from visit ends the reading, and comes back with the place.
func (in Input) Lines(visit func(number int, line string) error) error {
	text := in.decoded()
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	scanner.Split(splitLines)
	number := 0
	for scanner.Scan() {
		number++
		line := strings.TrimSpace(strings.TrimRight(scanner.Text(), "\x1a")) // the end-of-file mark of DOS
		line = strings.ReplaceAll(line, "\u00a0", " ")                       // pasted from a web page
		switch {
		case text.N == 0:
			return in.tooLarge()
		case strings.IndexByte(line, 0) >= 0:
			return fmt.Errorf("%s: not a text file: unpack it, or save it as UTF-8", in.Name)
		case line == "":
			continue
		}
		if err := visit(number, line); err != nil {
			return in.Errorf(number, "%w", err)
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return in.Errorf(number+1, "longer than the limit of %d MiB", maxLine>>20)
	case err != nil:
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	return nil
}

// splitLines ends a line at LF, with any CRs before it, or at a lone CR.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	advance, line, err := bufio.ScanLines(data, atEOF)
	if advance == 0 {
		line = data
	}
	if i := bytes.IndexByte(bytes.TrimRight(line, "\r"), '\r'); i >= 0 {
		return i + 1, line[:i], nil
	}
	if advance == 0 {
		return 0, nil, nil
	}
	return advance, line, err
}
