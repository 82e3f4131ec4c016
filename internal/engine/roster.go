package engine

// roster is a list in no order. Each item keeps its own place in it, counted from 1, so that it can be taken out at once.
type roster[T comparable] []T

// set puts the item on the roster, or takes it off. Given any item, place returns where that keeps its place.
func (r *roster[T]) set(item T, on bool, place func(T) *int) {
	at := place(item)
	switch isOn := *at > 0; {
	case on && !isOn:
		*r = append(*r, item)
		*at = len(*r)
	case isOn && !on:
		var none T
		list, last := *r, len(*r)-1
		list[*at-1] = list[last]
		*place(list[last]) = *at
		list[last], *r, *at = none, list[:last], 0
	}
}
