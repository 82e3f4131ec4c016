package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 256 << 20

// readText returns a file as UTF-8 with "\n" between lines.
func readText(r io.Reader) ([]byte, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxBytes:
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("not a text file: unpack it, or save it as CSV in UTF-8")
	case !utf8.Valid(text):
		// What spreadsheets on Windows write unless asked for UTF-8.
		if text, err = charmap.Windows1252.NewDecoder().Bytes(text); err != nil {
			return nil, err
		}
	}
	text = bytes.TrimRight(text, "\x1a") // the end-of-file mark of DOS
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {
		if bytes.Contains(text, []byte(ending)) {
			text = bytes.ReplaceAll(text, []byte(ending), []byte("\n"))
		}
	}
	return text, nil
}
