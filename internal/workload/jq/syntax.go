package jq

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// walk calls visit on every node of one type in a syntax tree, innermost first.
func walk[Node any](query *gojq.Query, visit func(*Node) error) error {
	var descend func(reflect.Value) error
	descend = func(node reflect.Value) (err error) {
		switch node.Kind() {
		case reflect.Pointer:
			if node.IsNil() {
				return nil
			}
			err = descend(node.Elem())
			if q, ok := reflect.TypeAssert[*Node](node); ok && err == nil {
				err = visit(q)
			}
		case reflect.Struct:
			for i := 0; i < node.NumField() && err == nil; i++ {
				err = descend(node.Field(i))
			}
		case reflect.Slice:
			for i := 0; i < node.Len() && err == nil; i++ {
				err = descend(node.Index(i))
			}
		}
		return err
	}
	return descend(reflect.ValueOf(query))
}

// refuse rejects what edits its input, can run without end, or reads outside its input.
func refuse(q *gojq.Query) error {
	switch q.Op {
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul,
		gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		return fmt.Errorf("the operator %s is not allowed", q.Op)
	}
	if len(q.Imports) > 0 {
		return errors.New("modules are not allowed")
	}
	return nil
}

// refuseTerm does the same for terms, and rejects what cannot be metered.
func refuseTerm(t *gojq.Term) error {
	switch {
	case t.Type == gojq.TermTypeRecurse:
		return errors.New("the operator .. is not allowed")
	case t.Func == nil:
	case slices.Contains(refusedFunctions, t.Func.Name) || strings.HasPrefix(t.Func.Name, "_") && isBuiltIn(t.Func):
		return fmt.Errorf("%s is not allowed", t.Func.Name)
	}
	return nil
}

var refusedFunctions = []string{
	"del", "range", "paths", "recurse", "walk", "repeat", "env", "$ENV", "input", "inputs",
	// One call of each of these can make a value far larger than its input.
	"combinations", "transpose", "pick", "tostream", "fromstream", "truncate_stream",
}

// isBuiltIn tells gojq's private functions from an author's own.
func isBuiltIn(f *gojq.Func) bool {
	identity := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIdentity}}
	_, err := gojq.Compile(call(f.Name, slices.Repeat([]*gojq.Query{identity}, len(f.Args))...))
	return err == nil
}

// defaultFactors turns a * b into (a // 1) * (b // 1).
func defaultFactors(q *gojq.Query) error {
	if q.Op == gojq.OpMul {
		one := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeNumber, Number: "1"}}
		q.Left = &gojq.Query{Left: q.Left, Op: gojq.OpAlt, Right: one}
		q.Right = &gojq.Query{Left: q.Right, Op: gojq.OpAlt, Right: one}
	}
	return nil
}

func call(function string, arguments ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: function, Args: arguments}}}
}
