package table

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	errNotANumber = errors.New("is not a number")
	errAmbiguous  = errors.New("could have decimals or thousands: add a 0 after decimals, or remove the thousands separator")
)

// A notation is a way to write numbers: a decimal mark, and what may stand between thousands.
type notation struct {
	pattern *regexp.Regexp
	toGo    *strings.Replacer
}

func newNotation(mark, thousands string) notation {
	thousands += " '’\u00a0\u202f"
	pairs := []string{mark, "."}
	for _, r := range thousands {
		pairs = append(pairs, string(r), "")
	}
	whole := `(\d*|[1-9]\d{0,2}([` + thousands + `]\d{3})+)`
	return notation{regexp.MustCompile(`^[-+]?` + whole + `([` + mark + `]\d*)?([eE][-+]?\d+)?$`), strings.NewReplacer(pairs...)}
}

var withPoint, withComma = newNotation(".", ","), newNotation(",", ".")

func (n notation) parse(text string) (float64, bool) {
	if !n.pattern.MatchString(text) {
		return 0, false
	}
	value, err := strconv.ParseFloat(n.toGo.Replace(text), 64)
	return value, err == nil || errors.Is(err, strconv.ErrRange) // an infinity fails the caller's bounds
}

// parseNumber reads either notation. For a number such as 1,234, on which they
// disagree, it asks for the decimal mark: '.', ',' or 0 if that is unknown.
func parseNumber(text string, decimalMark func() rune) (float64, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return float64(whole), nil
	}
	byPoint, pointFits := withPoint.parse(text)
	byComma, commaFits := withComma.parse(text)
	switch {
	case !pointFits && !commaFits:
		return 0, errNotANumber
	case !pointFits:
		return byComma, nil
	case !commaFits || byPoint == byComma:
		return byPoint, nil
	}
	switch mark := decimalMark(); {
	case mark == '.':
		return byPoint, nil
	case mark == ',':
		return byComma, nil
	case mark == likelyPoint && strings.Contains(text, "."):
		return byPoint, nil
	}
	return 0, errAmbiguous
}

// likelyPoint stands for the decimal mark of a column that gives no sign of
// one, in a file that is not laid out for decimal commas. It is reason enough to
// read 1.234 as it stands, but not to read 1,234 as a thousand and more.
const likelyPoint = '?'

// decimalMark returns the mark of those numbers in a column that can be read
// only one way, or 0 if they disagree.
func (t *Table) decimalMark(column string) rune {
	if mark, known := t.marks[column]; known {
		return mark
	}
	var points, commas bool
	for row := range t.Rows() {
		if text := row.cell(column); strings.ContainsAny(text, ".,") {
			pointFits, commaFits := withPoint.pattern.MatchString(text), withComma.pattern.MatchString(text)
			points, commas = points || pointFits && !commaFits, commas || commaFits && !pointFits
		}
	}
	var mark rune
	switch {
	case points && !commas:
		mark = '.'
	case commas && !points:
		mark = ','
	case !points && t.separator != ';':
		mark = likelyPoint
	}
	t.marks[column] = mark
	return mark
}
