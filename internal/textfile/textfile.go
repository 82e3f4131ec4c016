// Package textfile turns the bytes of a user's file into text. Every reader of such files goes through it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// dosEndOfFile is what some Windows tools still append to a file.
const dosEndOfFile = "\x1a"

// Read returns a file of at most limit bytes as UTF-8, with "\n" between its lines.
// The file is UTF-8, or UTF-16 if its byte-order mark says so. Anything else is an
// error that names the line and the column; the caller adds the file's name.
func Read(r io.Reader, limit int64) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > limit {
		return nil, fmt.Errorf("larger than the limit of %s", humanize.IBytes(uint64(limit)))
	}

	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	text = withUnixLineEndings(bytes.TrimRight(text, dosEndOfFile))

	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, fmt.Errorf("%s: a zero byte, so this is not a text file: unpack it, or save it as UTF-8", place(text, at))
	}
	if at := firstDamage(raw, text); at >= 0 {
		return nil, fmt.Errorf("%s: not valid text: save the file as UTF-8", place(text, at))
	}
	return text, nil
}

// firstDamage returns where the text has something that was no character in the file, or -1.
// The decoder passes bad UTF-8 on, and puts U+FFFD for bad UTF-16; IndexRune finds both.
// In valid UTF-8, a U+FFFD is the author's own.
func firstDamage(raw, text []byte) int {
	if utf8.Valid(raw) {
		return -1
	}
	return bytes.IndexRune(text, utf8.RuneError)
}

func withUnixLineEndings(text []byte) []byte {
	// The first is a Windows ending that was converted to Windows' again.
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {
		if bytes.Contains(text, []byte(ending)) {
			text = bytes.ReplaceAll(text, []byte(ending), []byte("\n"))
		}
	}
	return text
}

// place names an offset as an editor does, counting from 1.
func place(text []byte, offset int) string {
	before := text[:offset]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return fmt.Sprintf("line %d, column %d", 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[lineStart:]))
}
