// Package jq runs jq expressions that come from outside the program. They are
// bounded in time, in memory and in results, and can read nothing but their input.
package jq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/itchyny/gojq"
	strictjson "sigs.k8s.io/json"
)

const (
	textLimit   = 64 << 10
	resultLimit = 1000

	// Errors show this much of an expression, and of what it says with error().
	shownLength, messageLength = 80, 300
)

// Value is JSON as jq holds it: nil, a bool, a number, a string, []Value or
// map[string]Value. Values are shared, and never changed in place.
type Value = any

// Path leads into a Value, by keys and indexes.
type Path = []Value

// Expression is a checked jq program. A nil one yields nothing.
type Expression struct {
	field, text string
	code        func() (*gojq.Code, error)
	locate      func() (*gojq.Code, error)
}

// Options widen the language for one expression.
type Options struct {
	// Variables, such as "$name", take their values in order when it runs.
	Variables []string
	// Library is jq text that defines functions for it to call.
	Library string
	// NullFactors makes null count as 1 in a product.
	NullFactors bool
}

// Parse checks the text found in a field, which errors will name. Blank text
// gives nil. A call to an unknown function is found by [Expression.Compile].
func Parse(field, text string, options Options) (*Expression, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	e := &Expression{field: field, text: text}
	if len(text) > textLimit {
		return nil, e.Errorf("is longer than %d KiB", textLimit>>10)
	}
	if strings.Contains(text, meterPrefix) {
		return nil, e.Errorf("names that begin with %s are not allowed", meterPrefix)
	}
	query, err := gojq.Parse(text)
	if err == nil {
		err = cmp.Or(walk(query, refuse), walk(query, refuseTerm))
	}
	if err == nil && options.NullFactors {
		err = walk(query, defaultFactors)
	}
	if err != nil {
		return nil, e.Errorf("%w", err)
	}
	addMeters(query)
	e.code = compileOnce(query, options)
	e.locate = compileOnce(call("path", query), options)
	return e, nil
}

func compileOnce(query *gojq.Query, options Options) func() (*gojq.Code, error) {
	return sync.OnceValues(func() (*gojq.Code, error) {
		library, err := gojq.Parse(options.Library + " .")
		if err != nil {
			return nil, err
		}
		library.Term = &gojq.Term{Type: gojq.TermTypeQuery, Query: query}
		variables := gojq.WithVariables(append([]string{allowanceVariable}, options.Variables...))
		return gojq.Compile(library, append(slices.Clip(meters), variables)...)
	})
}

// Compile reports what would stop the expression from running on any input.
func (e *Expression) Compile() error {
	if _, err := e.code(); err != nil {
		return e.Errorf("%w", err)
	}
	return nil
}

// All returns every result.
func (e *Expression) All(input Value, variables ...Value) ([]Value, error) {
	if e == nil {
		return nil, nil
	}
	return e.run(e.code, input, variables)
}

// First returns the first result, or nil if there is none.
func (e *Expression) First(input Value, variables ...Value) (Value, error) {
	results, err := e.All(input, variables...)
	if len(results) == 0 {
		return nil, err
	}
	return results[0], nil
}

// Key returns, as text, the only result, which may be neither null nor empty.
func (e *Expression) Key(input Value) (string, error) {
	results, err := e.All(input)
	switch {
	case err != nil:
		return "", err
	case len(results) != 1:
		return "", e.Errorf("gave %d results, not one", len(results))
	case Text(results[0]) == "":
		return "", e.Errorf("gave no value")
	}
	return Text(results[0]), nil
}

// Paths returns where in the input each result is. It fails for a computed result.
func (e *Expression) Paths(input Value) ([]Path, error) {
	results, err := e.run(e.locate, input, nil)
	paths := make([]Path, len(results))
	for i, result := range results {
		paths[i], _ = result.(Path)
	}
	return paths, err
}

func (e *Expression) run(compiled func() (*gojq.Code, error), input Value, variables []Value) ([]Value, error) {
	code, err := compiled()
	if err != nil {
		return nil, e.Errorf("%w", err)
	}
	ctx := newAllowance(stepLimit, timeLimit)
	defer ctx.cancel()
	var results []Value
	for iter := code.RunWithContext(ctx, input, append([]Value{ctx}, variables...)...); ; {
		result, ok := iter.Next()
		if !ok {
			return results, nil
		}
		if err, failed := result.(error); failed {
			return nil, e.failure(err)
		}
		if results = append(results, result); len(results) >= resultLimit {
			return nil, e.Errorf("gave %d results or more", resultLimit)
		}
	}
}

func (e *Expression) failure(err error) error {
	// What an expression says with error("...") is meant for the workload's author.
	if raised, ok := errors.AsType[gojq.ValueError](err); ok {
		if message, ok := raised.Value().(string); ok {
			return errors.New(oneLine(message, messageLength))
		}
	}
	return e.Errorf("%w", err)
}

// Errorf returns an error that names the expression and its field.
func (e *Expression) Errorf(format string, args ...any) error {
	if e == nil {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s: `%s`: %w", e.field, oneLine(e.text, shownLength), fmt.Errorf(format, args...))
}

// oneLine makes text from outside fit for an event or a terminal.
func oneLine(text string, length int) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := strings.Join(words, " ")
	if short := fmt.Sprintf("%.*s", length, line); short != line {
		return short + "…"
	}
	return line
}

// From converts anything that can be written as JSON.
func From(object any) (Value, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value Value
	err = decoder.Decode(&value)
	return value, err
}

// Into fills in a Go value. Keys that it has no field for are ignored.
func Into(value Value, target any) error {
	return strictjson.UnmarshalCaseSensitivePreserveInts([]byte(asJSON(value)), target)
}

// Text returns a string as it is, null as "", and anything else as JSON.
func Text(value Value) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	return asJSON(value)
}

func asJSON(value Value) string {
	text, _ := gojq.Marshal(value) // cannot fail on a Value
	return string(text)
}

// Equal reports whether two values are the same JSON.
func Equal(a, b Value) bool { return gojq.Compare(a, b) == 0 }
