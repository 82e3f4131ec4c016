package workloadmap

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"

	"allot.sh/allot/internal/workload/jq"
)

// census is what one workload says about each of its components.
type census map[*component][]instance

// instance is one entry of a component. A component without instanceIdPath has one, with no ID.
type instance struct {
	id            string
	replicas, min int
	max           *int
	fragments     []jq.Value // one for each of the component's
}

// blank reports whether the workload has no part of the instance's template.
func (in instance) blank() bool {
	return !slices.ContainsFunc(in.fragments, func(v jq.Value) bool { return v != nil })
}

// measure picks the number that a count is made of.
type measure func(instance) int

func desired(in instance) int { return in.replicas }
func minimum(in instance) int { return in.min }

func (m *Map) census(workload jq.Value) (census, error) {
	all := census{}
	for _, c := range m.components {
		var err error
		if all[c], err = c.instances(workload); err != nil {
			return nil, err
		}
	}
	for _, c := range m.components {
		if all.borrowsCount(c) {
			all[c][0].replicas, all[c][0].min = 0, 0
		}
	}
	return all, nil
}

// borrowsCount reports whether a role has no template, and only seems to have pods because it reads the count of a sibling that has one.
func (all census) borrowsCount(c *component) bool {
	if c.parent == nil || c.ids != nil || len(c.fragments) == 0 || !all[c][0].blank() {
		return false
	}
	fields := c.countFields()
	return len(fields) > 0 && slices.ContainsFunc(c.parent.children, func(sibling *component) bool {
		hasTemplate := slices.ContainsFunc(all[sibling], func(in instance) bool { return !in.blank() })
		return hasTemplate && slices.ContainsFunc(sibling.countFields(), func(field string) bool { return slices.Contains(fields, field) })
	})
}

// countFields returns the fields of the workload from which the component's replicas are computed.
func (c *component) countFields() []string {
	return fieldPath.FindAllString(c.ScaleDefinition.ReplicasPath, -1)
}

func (c *component) instances(workload jq.Value) ([]instance, error) {
	ids, err := c.instanceIDs(workload)
	if err != nil {
		return nil, err
	}
	scale := []*jq.Expression{c.replicas, c.minReplicas, c.maxReplicas}
	expressions := slices.Clone(scale)
	for _, f := range c.fragments {
		expressions = append(expressions, f.Expression)
	}
	rows, err := c.table(workload, expressions, len(ids))
	if err != nil {
		return nil, err
	}
	instances := make([]instance, len(ids))
	for i, row := range rows {
		var counts [3]*int
		for j, e := range scale {
			if counts[j], err = count(e, row[j]); err != nil {
				return nil, err
			}
		}
		replicas, least := counts[0], counts[1]
		in := instance{id: ids[i], max: counts[2], fragments: row[len(scale):]}
		if !c.leftOut(workload, in, replicas != nil || least != nil) {
			in.replicas = *cmp.Or(replicas, least, new(1))
			in.min = cmp.Or(*cmp.Or(least, new(0)), in.replicas)
		}
		instances[i] = in
	}
	return instances, nil
}

func (c *component) instanceIDs(workload jq.Value) ([]string, error) {
	if c.ids == nil {
		return []string{""}, nil
	}
	results, err := c.ids.All(workload)
	ids := make([]string, len(results))
	for i, result := range results {
		if ids[i] = jq.Text(result); ids[i] == "" {
			return nil, c.ids.Errorf("instance %d has no name", i+1)
		}
	}
	return ids, err
}

// table returns a row for each instance, with the result of each expression.
func (c *component) table(workload jq.Value, expressions []*jq.Expression, instances int) ([][]jq.Value, error) {
	rows := make([][]jq.Value, instances)
	for _, e := range expressions {
		results, err := e.All(workload)
		switch {
		case err != nil:
			return nil, err
		case len(results) == 0:
			results = make([]jq.Value, instances)
		case len(results) != instances:
			return nil, e.Errorf("gave %d results for %d instances of %s", len(results), instances, c.Name)
		}
		for i, result := range results {
			rows[i] = append(rows[i], result)
		}
	}
	return rows, nil
}

// count reads a result that is a whole number, perhaps in a string, or null.
func count(e *jq.Expression, result jq.Value) (*int, error) {
	if result == nil {
		return nil, nil
	}
	n, err := strconv.ParseFloat(jq.Text(result), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > math.MaxInt32 {
		return nil, e.Errorf("gave %.40q, which is not a number of replicas", jq.Text(result))
	}
	return new(int(n)), nil
}

// leftOut reports whether the workload does without an optional role. The role
// then has no template, and any count is a default such as `// 1`, which shows
// in that the block around the template is missing too.
func (c *component) leftOut(workload jq.Value, in instance, counted bool) bool {
	if c.parent == nil || len(c.fragments) == 0 || !in.blank() {
		return false
	}
	paths, _ := c.fragments[0].Paths(workload)
	if c.ids != nil || len(paths) != 1 || len(paths[0]) == 0 {
		return !counted
	}
	block := paths[0][:len(paths[0])-1]
	return jq.Get(workload, block...) == nil || !counted && len(c.fragments[0].at) <= 1
}

// own sums a component's instances, or takes only the one with an ID.
func (all census) own(c *component, id string, of measure) (n int) {
	for _, in := range all[c] {
		if id == "" || in.id == id {
			n = sum(n, of(in))
		}
	}
	return n
}

// pods counts the pods of a component and of those below it, in one replica of its parent.
func (all census) pods(c *component, id string, of measure) int {
	n, own := 0, all.own(c, id, of)
	for _, child := range c.children {
		n = sum(n, all.pods(child, "", of))
	}
	if c.scaling() == byCopies {
		n = product(n, own)
	}
	if c.hasPods() {
		n = sum(n, own)
	}
	return n
}

// repeats is how many times over the components above c repeat it.
func (all census) repeats(c *component, of measure) int {
	n := 1
	for above := range c.parent.lineage() {
		if above.scaling() == byCopies {
			n = product(n, all.own(above, "", of))
		}
	}
	return n
}

// copies is how many copies there are of the components below c.
func (all census) copies(c *component, id string, of measure) int {
	own := max(all.own(c, id, of), 1)
	if c.scaling() == bySize {
		return max(all.pods(c, id, of)/own, 1)
	}
	return own
}

// Sums and products of counts stop at the largest that Kubernetes can hold.
func sum(a, b int) int     { return int(min(int64(a)+int64(b), math.MaxInt32)) }
func product(a, b int) int { return int(min(int64(a)*int64(b), math.MaxInt32)) }

// scaling is what a component's replicas mean for the components below it.
// The format says byCopies, but published maps mean the others too.
type scaling int

const (
	byCopies scaling = iota // it counts copies, and they count the pods of one copy
	byTotals                // it counts copies, and they count the pods of all copies
	bySize                  // it counts the pods of one copy, and they those of all copies
)

var fieldPath = regexp.MustCompile(`(\.\w+)+`)

// scaling tells the meanings apart by which children compute their count from
// the parent's own field: none, all or some.
func (c *component) scaling() scaling {
	fields := c.countFields()
	if c.ids != nil || len(fields) != 1 {
		return byCopies
	}
	sharing := 0
	for _, child := range c.children {
		if slices.Contains(child.countFields(), fields[0]) {
			sharing++
		}
	}
	switch sharing {
	case 0:
		return byCopies
	case len(c.children):
		return byTotals
	}
	return bySize
}
