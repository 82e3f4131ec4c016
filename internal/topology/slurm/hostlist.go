// Package slurm reads and writes Slurm's topology files and hostlists.
package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"allot.sh/allot/internal/topology"
)

const (
	// maxNames bounds what one hostlist, or one file, expands to.
	maxNames = 500_000
	// maxRange is Slurm's own limit on one range.
	maxRange = 65536
	// maxDigits keeps the tails of GUIDs, which only look like numbers, out of ranges.
	maxDigits = 9
	// maxPattern bounds a name's length, and so the memory that an expansion takes.
	maxPattern = 255
)

// numbered is a name cut before its trailing digits.
type numbered struct {
	prefix, digits string
	number         int
}

func cutNumber(name string) numbered {
	prefix := strings.TrimRight(name, "0123456789")
	digits := name[len(prefix):]
	if digits == "" || len(digits) > maxDigits || prefix == "" {
		return numbered{prefix: name}
	}
	number, _ := strconv.Atoi(digits)
	return numbered{prefix, digits, number}
}

// Compress writes a set of names as a hostlist, such as n[08-10],login.
func Compress(names []string) string {
	parts := make([]numbered, len(names))
	for i, name := range names {
		parts[i] = cutNumber(name)
	}
	slices.SortFunc(parts, func(a, b numbered) int {
		return cmp.Or(topology.Compare(a.prefix, b.prefix), cmp.Compare(min(len(a.digits), 1), min(len(b.digits), 1)),
			cmp.Compare(a.number, b.number), strings.Compare(a.digits, b.digits))
	})
	parts = slices.Compact(parts)
	var items []string
	for len(parts) > 0 {
		first, n := parts[0], 1
		for first.digits != "" && n < len(parts) && parts[n].prefix == first.prefix {
			n++
		}
		if n == 1 {
			items = append(items, first.prefix+first.digits)
		} else {
			items = append(items, first.prefix+"["+ranges(parts[:n])+"]")
		}
		parts = parts[n:]
	}
	return strings.Join(items, ",")
}

// ranges joins runs of numbers. The width of a run's first number pads all of it.
func ranges(parts []numbered) string {
	var runs []string
	for len(parts) > 0 {
		first, n := parts[0], 1
		for n < min(len(parts), maxRange) && parts[n].digits == pad(first.number+n, len(first.digits)) {
			n++
		}
		if n == 1 {
			runs = append(runs, first.digits)
		} else {
			runs = append(runs, first.digits+"-"+parts[n-1].digits)
		}
		parts = parts[n:]
	}
	return strings.Join(runs, ",")
}

func pad(number, width int) string {
	digits := strconv.Itoa(number)
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}

// Expand returns the names in a hostlist, in its order. Several brackets in one name multiply.
func Expand(list string) ([]string, error) {
	var names []string
	start, inside := 0, false
	for i := range len(list) + 1 {
		if i < len(list) && (inside || list[i] != ',' && list[i] != ' ') {
			inside = list[i] == '[' || inside && list[i] != ']'
			continue
		}
		if pattern := list[start:i]; pattern != "" {
			more, err := expandPattern(pattern, maxNames-len(names))
			if err != nil {
				return nil, fmt.Errorf("hostlist %.80q: %w", pattern, err)
			}
			names = append(names, more...)
		}
		start = i + 1
	}
	return names, nil
}

var errTooMany = fmt.Errorf("more than the limit of %d names", maxNames)

func expandPattern(pattern string, room int) ([]string, error) {
	factors, err := cutFactors(pattern, room)
	if err != nil {
		return nil, err
	}
	names := []string{""}
	for _, factor := range factors {
		product := make([]string, 0, len(names)*len(factor))
		for _, head := range names {
			for _, tail := range factor {
				product = append(product, head+tail)
			}
		}
		names = product
	}
	return names, nil
}

// cutFactors returns the choices for each part of a name, having checked the size of their product.
func cutFactors(pattern string, room int) (factors [][]string, err error) {
	count, length := 1, 0
	for pattern != "" {
		text, rest, opened := strings.Cut(pattern, "[")
		numbers, rest, closed := strings.Cut(rest, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, errors.New("its brackets do not match")
		}
		choices := []string{""}
		if opened {
			if choices, err = expandRanges(numbers, room); err != nil {
				return nil, err
			}
		}
		if count *= len(choices); count > room {
			return nil, errTooMany
		}
		if length += len(text) + len(choices[len(choices)-1]); length > maxPattern {
			return nil, fmt.Errorf("a name is longer than the limit of %d bytes", maxPattern)
		}
		for i := range choices {
			choices[i] = text + choices[i]
		}
		factors, pattern = append(factors, choices), rest
	}
	return factors, nil
}

func expandRanges(text string, room int) (numbers []string, err error) {
	for run := range strings.SplitSeq(text, ",") {
		run = strings.TrimSpace(run)
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		low, err1 := strconv.ParseUint(from, 10, 62)
		high, err2 := strconv.ParseUint(to, 10, 62)
		switch {
		case err1 != nil || err2 != nil || len(from) > 20:
			return nil, fmt.Errorf("%.40q is not a number or a range", run)
		case low > high:
			return nil, fmt.Errorf("the range %s runs backwards", run)
		case high-low >= maxRange:
			return nil, fmt.Errorf("the range %s is over Slurm's limit of %d", run, maxRange)
		case len(numbers)+int(high-low) >= room:
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, pad(int(n), len(from)))
		}
	}
	return numbers, nil
}
