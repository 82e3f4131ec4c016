package jq

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/itchyny/gojq"
)

// walk calls visit on every query in a syntax tree, innermost first.
func walk(query *gojq.Query, visit func(*gojq.Query) error) error {
	var descend func(reflect.Value) error
	descend = func(node reflect.Value) (err error) {
		switch node.Kind() {
		case reflect.Pointer:
			if node.IsNil() {
				return nil
			}
			err = descend(node.Elem())
			if q, ok := reflect.TypeAssert[*gojq.Query](node); ok && err == nil {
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
	switch {
	case len(q.Imports) > 0:
		return errors.New("modules are not allowed")
	case q.Term == nil:
	case q.Term.Type == gojq.TermTypeRecurse:
		return errors.New("the operator .. is not allowed")
	case q.Term.Func != nil:
		switch name := q.Term.Func.Name; name {
		case "del", "range", "paths", "recurse", "walk", "repeat", "env", "$ENV", "input", "inputs":
			return fmt.Errorf("%s is not allowed", name)
		}
	}
	return nil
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

func call(function string, argument *gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: function, Args: []*gojq.Query{argument}}}}
}
