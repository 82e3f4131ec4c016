package trace

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/table"
)

// Node is a machine. CPU or memory that was not stated is model.MaxAmount.
type Node struct {
	Name  string
	Size  model.Amounts
	Model string
	Pool  string // empty for the default pool
}

// A spreadsheet's row of totals would pass for one huge node.
var totalPattern = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum):?$`)

// ReadNodes reads a table of nodes.
func ReadNodes(file string, r io.Reader, warn Warn) ([]Node, error) {
	t, err := table.Read(file, r, "node", "gpus")
	if err != nil {
		return nil, err
	}
	var nodes []Node
	names := uniqueNames{}
	for row := range t.Rows() {
		node := Node{Name: names.take(row, "node"), Size: cpuAndMemory(row, model.MaxAmount)}
		node.Size[model.GPU] = int64(row.Int("gpus", 0, maxGPUs)) * model.OneGPU
		if row.Has("model") {
			node.Model = row.Name("model")
		}
		if row.Has("pool") && row.Text("pool") != api.DefaultNodePool {
			node.Pool = row.Name("pool")
		}
		if strings.ContainsAny(node.Name, ";/") {
			row.Fail("node", "%q has a ; or /, which placements are written with", node.Name)
		}
		if totalPattern.MatchString(node.Name) {
			row.Fail("node", "%q looks like a sum of the other rows: remove it, or rename the node", node.Name)
		}
		if err := row.Err(); err != nil {
			return nil, err
		}
		if nodes = append(nodes, node); len(nodes) > maxNodes {
			return nil, fmt.Errorf("%s: line %d: past the limit of %d nodes", file, row.Line, maxNodes)
		}
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s: there are no nodes below the header", file)
	}
	warnOfCommentedRows(file, t, warn)
	warnOfUnknownColumns(file, t.Others("cpu", "memory_mib", "model", "pool"), warn)
	return nodes, nil
}

var shapePattern = regexp.MustCompile(`^(\d+)[xX×](\d+)$`)

// IsShape reports whether text has the form COUNTxGPUS.
func IsShape(text string) bool { return shapePattern.MatchString(text) }

// ParseShape returns the equal nodes that a shape such as "22x8" stands for.
func ParseShape(shape string) ([]Node, error) {
	if parts := shapePattern.FindStringSubmatch(shape); parts != nil {
		count, countErr := strconv.Atoi(parts[1])
		gpus, gpusErr := strconv.Atoi(parts[2])
		if countErr == nil && gpusErr == nil && count >= 1 && count <= maxNodes && gpus <= maxGPUs {
			return EqualNodes(count, gpus), nil
		}
	}
	return nil, fmt.Errorf("%q is not COUNTxGPUS with 1 to %d nodes of at most %d GPUs", shape, maxNodes, maxGPUs)
}

// EqualNodes returns nodes that differ only in name, and do not bound CPU or memory.
func EqualNodes(count, gpus int) []Node {
	size := model.Amounts{model.CPU: model.MaxAmount, model.Memory: model.MaxAmount, model.GPU: int64(gpus) * model.OneGPU}
	digits := len(strconv.Itoa(count - 1))
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = Node{Name: fmt.Sprintf("node-%0*d", digits, i), Size: size}
	}
	return nodes
}

// GPUs returns what the nodes have together, in millionths of a device.
func GPUs(nodes []Node) int64 {
	var sum int64
	for _, node := range nodes {
		sum += node.Size[model.GPU]
	}
	return sum
}
