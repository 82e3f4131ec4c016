package client

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// lines reads an answer that has one message on each line.
type lines[T any] struct{ *bufio.Scanner }

func newLines[T any](r io.Reader) lines[T] {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxLine)
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) { // leaves out a line that was cut short
		if line, _, whole := bytes.Cut(data, []byte("\n")); whole {
			return len(line) + 1, line, nil
		}
		return 0, nil, nil
	})
	return lines[T]{scanner}
}

// next returns a cutError at the end, which holds io.EOF if the answer was whole.
func (l lines[T]) next() (message T, err error) {
	switch {
	case l.Scan():
		err = json.Unmarshal(l.Bytes(), &message)
	case errors.Is(l.Err(), bufio.ErrTooLong):
		err = l.Err()
	default:
		return message, cutError{cmp.Or(l.Err(), io.EOF)}
	}
	if err != nil {
		return message, fmt.Errorf("cannot read the sandbox's answer: %w", err)
	}
	return message, nil
}
