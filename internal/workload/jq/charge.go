package jq

import (
	"encoding/json"
	"errors"
	"math/big"
	"strings"

	"github.com/itchyny/gojq"
)

// The costs, in bytes, are about what gojq spends.
const (
	itemCost  = 16
	entryCost = 48
	stepCost  = 32   // for each item that is yet to be iterated over
	frameCost = 128  // for each term of a function that calls itself
	matchCost = 512  // for each group of each match of a pattern
	levelCost = 1024 // for each level of a path
	// A directive of strftime can pad to 1,024 bytes.
	layoutCost = 256
	// maxFactor is in bytes. Products of longer numbers take too long.
	maxFactor = 512
)

// A meter is a function that charges the allowance, and yields its argument or else its input.
type meter string

const (
	made      meter = "made"
	iterated  meter = "iterated"
	factor    meter = "factor"
	frame     meter = "frame" // yields its input
	separator meter = "separator"
	pattern   meter = "pattern"
	path      meter = "path"
	layout    meter = "layout"
)

var meters = func() (options []gojq.CompilerOption) {
	for _, m := range []meter{made, iterated, factor, frame, separator, pattern, path, layout} {
		options = append(options, gojq.WithFunction(meterPrefix+string(m), 1, 2, m.run))
	}
	return options
}()

func (m meter) run(input Value, arguments []Value) Value {
	a, _ := arguments[0].(*allowance)
	result := input
	if len(arguments) > 1 && m != frame {
		result = arguments[1]
	}
	switch m {
	case made:
		a.chargeFor(input)
	case iterated:
		if _, isText := input.(string); !isText {
			a.charge(length(input), stepCost)
		}
	case factor:
		if err := checkFactor(input); err != nil {
			return err
		}
		a.chargeFor(input)
	case frame:
		terms, _ := arguments[1].(int)
		a.charge(terms, frameCost)
	case separator:
		a.charge(length(input), length(result))
	case pattern:
		a.charge(length(input)+1, matchCost*(1+strings.Count(Text(result), "(")))
	case path:
		a.chargePath(result)
	case layout:
		a.charge(length(result), layoutCost)
	}
	return result
}

// checkFactor keeps a product from repeating text. In a count, that would turn "4" times 2 into 44.
func checkFactor(v Value) error {
	switch v := v.(type) {
	case string:
		return errors.New("cannot multiply the text " + oneLine(asJSON(v), shownLength) + "; it must be a number")
	case json.Number, *big.Int:
		if length(v) > maxFactor {
			return errors.New("cannot multiply so long a number")
		}
	}
	return nil
}

// length is in items or bytes.
func length(v Value) int {
	switch v := v.(type) {
	case string:
		return len(v)
	case json.Number:
		return len(v)
	case *big.Int:
		return v.BitLen() / 8
	case []Value:
		return len(v)
	case map[string]Value:
		return len(v)
	}
	return 0
}

// weigh returns about how many bytes a value would take if it shared nothing. It stops once past the most.
func weigh(v Value, most int) (size int) {
	switch v := v.(type) {
	case []Value:
		size = itemCost * (1 + len(v))
		for i := 0; i < len(v) && size <= most; i++ {
			size += weigh(v[i], most-size)
		}
	case map[string]Value:
		size = entryCost * (1 + len(v))
		for key, item := range v {
			if size += len(key); size > most {
				break
			}
			size += weigh(item, most-size)
		}
	default:
		size = length(v)
	}
	return size
}

func (a *allowance) chargeFor(v Value) {
	most := valueLimit
	if _, isText := v.(string); isText {
		most = stringLimit
	}
	size := weigh(v, most)
	if size > most {
		size = memoryLimit + 1
	}
	a.charge(1, size)
}

// chargePath is for setting a value, which fills an array up to any index in the path.
func (a *allowance) chargePath(v Value) {
	steps, _ := v.([]Value)
	a.charge(len(steps), levelCost)
	for _, step := range steps {
		var index float64
		if _, isKey := step.(string); !isKey && Into(step, &index) == nil {
			a.charge(int(min(max(index, 0), memoryLimit)), itemCost)
		}
	}
}
