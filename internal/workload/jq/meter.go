package jq

import (
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// gojq cannot bound memory, so each expression is rewritten to report to its allowance whatever it makes.
// A value is charged in full, however much of it is shared. Nothing is ever given back.

// The names that the rewriting adds. No expression may contain the prefix.
const (
	meterPrefix       = "__allot_"
	allowanceVariable = "$" + meterPrefix + "allowance"
)

// freeFunctions neither make a value of any size nor go through their input's items.
var freeFunctions = strings.Fields(`select not empty error type length utf8bytelength has in first last nth limit skip isempty while until
	getpath values nulls booleans numbers strings arrays objects iterables scalars startswith endswith floor ceil round abs`)

// scaledFunctions can make something of their first argument for each byte or item of their input.
var scaledFunctions = map[string]meter{
	"join": separator, "setpath": path, "strftime": layout, "strflocaltime": layout,
	"match": pattern, "capture": pattern, "scan": pattern, "splits": pattern, "split": pattern, "sub": pattern, "gsub": pattern,
}

// metered returns a query's results, each having been through a meter.
func metered(q *gojq.Query, m meter) *gojq.Query {
	return &gojq.Query{Left: q, Op: gojq.OpPipe, Right: m.call()}
}

func (m meter) call(arguments ...*gojq.Query) *gojq.Query {
	return call(meterPrefix+string(m), append([]*gojq.Query{call(allowanceVariable)}, arguments...)...)
}

// addMeters rewrites an expression that has been checked. What one walk adds, no later one rewrites.
func addMeters(query *gojq.Query) {
	// None of these fails.
	_ = walk(query, meterTerm)
	_ = walk(query, meterInterpolation)
	_ = walk(query, meterOperator)
	_ = walk(query, meterRecursion)
}

func meterTerm(t *gojq.Term) error {
	suffixes, bare := t.SuffixList, *t
	bare.SuffixList = nil
	q := &gojq.Query{Term: &bare}
	switch t.Type {
	case gojq.TermTypeArray, gojq.TermTypeObject, gojq.TermTypeFormat:
		q = metered(q, made)
	case gojq.TermTypeString:
		if len(t.Str.Queries) > 0 {
			q = metered(q, made)
		}
	case gojq.TermTypeFunc:
		q = meterCall(q, t.Func)
	}
	for _, suffix := range suffixes {
		if suffix.Iter {
			q = metered(q, iterated)
		}
		if q.Term == nil {
			q = &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeQuery, Query: q}}
		}
		q.Term.SuffixList = append(q.Term.SuffixList, suffix)
	}
	if q.Term == nil {
		*t = gojq.Term{Type: gojq.TermTypeQuery, Query: q}
	} else {
		*t = *q.Term
	}
	return nil
}

func meterCall(q *gojq.Query, f *gojq.Func) *gojq.Query {
	if strings.HasPrefix(f.Name, "$") || slices.Contains(freeFunctions, f.Name) {
		return q
	}
	for i, argument := range f.Args {
		f.Args[i] = metered(argument, made)
	}
	isPlainSplit := f.Name == "split" && len(f.Args) == 1
	if m, scaled := scaledFunctions[f.Name]; scaled && len(f.Args) > 0 && !isPlainSplit {
		f.Args[0] = m.call(f.Args[0])
	}
	return &gojq.Query{Left: iterated.call(), Op: gojq.OpPipe, Right: metered(q, made)}
}

func meterInterpolation(s *gojq.String) error {
	for _, part := range s.Queries {
		if part.Term.Query != nil {
			part.Term.Query = metered(part.Term.Query, made)
		}
	}
	return nil
}

func meterOperator(q *gojq.Query) error {
	switch q.Op {
	case gojq.OpMul:
		q.Left, q.Right = metered(q.Left, factor), metered(q.Right, factor)
	case gojq.OpAdd, gojq.OpSub, gojq.OpDiv:
	default:
		return nil
	}
	q.Left, q.Op, q.Right = &gojq.Query{Left: q.Left, Op: q.Op, Right: q.Right}, gojq.OpPipe, made.call()
	return nil
}

// meterRecursion charges each call of a function that can call itself, for a frame in proportion to its text.
func meterRecursion(f *gojq.FuncDef) error {
	recursive, terms := false, 0
	_ = walk(f.Body, func(t *gojq.Term) error {
		recursive, terms = recursive || t.Func != nil && t.Func.Name == f.Name, terms+1
		return nil
	})
	_ = walk(f.Body, func(*gojq.Pattern) error { terms++; return nil })
	_ = walk(f.Body, func(*gojq.PatternObject) error { terms++; return nil })
	if recursive {
		size := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeNumber, Number: strconv.Itoa(terms + len(f.Args))}}
		f.Body = &gojq.Query{Left: frame.call(size), Op: gojq.OpPipe, Right: f.Body}
	}
	return nil
}
