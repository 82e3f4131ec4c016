package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxName  = 1024
	nameRule = "it must be 1 to 1024 bytes of printable text, with no space at either end"
	// examples is how many cases of one oddity a warning names.
	examples = 5
)

func isName(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && len(text) <= maxName && utf8.ValidString(text) && !strings.ContainsFunc(text, unprintable)
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// Printable replaces whatever could steer a terminal or start a new line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unprintable(r) {
			return ' '
		}
		return r
	}, text)
}

// List gives one warning for all cases of an oddity, if there are any, and names the first few.
func (warn Warn) List(oddity string, cases []string) {
	if len(cases) == 0 {
		return
	}
	sorted := slices.SortedFunc(slices.Values(cases), Compare)
	text := strings.Join(sorted[:min(len(sorted), examples)], ", ")
	if len(sorted) > examples {
		text += fmt.Sprintf(" and %d more", len(sorted)-examples)
	}
	warn("%s: %s", oddity, text)
}

// Compare orders names as people do, with n2 before n10.
func Compare(a, b string) int {
	i, j := 0, 0
	for i < len(a) && j < len(b) {
		if !isDigit(a[i]) || !isDigit(b[j]) {
			if a[i] != b[j] {
				return cmp.Compare(a[i], b[j])
			}
			i, j = i+1, j+1
			continue
		}
		var x, y string
		x, i = number(a, i)
		y, j = number(b, j)
		if order := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(len(a)-i, len(b)-j), strings.Compare(a, b))
}

// number returns the digits that start at i, less leading zeros, and where they end.
func number(text string, i int) (string, int) {
	for i < len(text) && text[i] == '0' {
		i++
	}
	end := i
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	return text[i:end], end
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
