// Package inert keeps users' text from acting on whatever shows it.
package inert

import (
	"strings"
	"unicode"
)

// Terminal replaces the characters that could move the cursor or change colours. Line breaks stay.
func Terminal(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var lineBreaks = strings.NewReplacer(" \n", " ", "\n", " ", "\t", " ")

// Line is like Terminal, for a text that must stay on one line, such as a cell of a table.
func Line(text string) string { return Terminal(lineBreaks.Replace(text)) }

// Cell keeps a spreadsheet from taking a text for a formula.
func Cell(text string) string {
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
