package topology

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"allot.sh/allot/internal/textfile"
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

func (in Input) text() ([]byte, error) {
	text, err := textfile.Read(in.Reader, maxInput)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	return text, nil
}

// Lines calls visit with each line that is not blank, less the space around it.
// An error from visit ends the reading, and comes back with the place.
func (in Input) Lines(visit func(number int, line string) error) error {
	text, err := in.text()
	if err != nil {
		return err
	}
	number := 0
	for whole := range bytes.Lines(text) {
		number++
		if len(whole) > maxLine {
			return in.Errorf(number, "longer than the limit of %d MiB", maxLine>>20)
		}
		line := string(bytes.TrimSpace(whole))
		if line == "" {
			continue
		}
		line = strings.ReplaceAll(line, "\u00a0", " ") // pasted from a web page
		if err := visit(number, line); err != nil {
			return in.Errorf(number, "%w", err)
		}
	}
	return nil
}
