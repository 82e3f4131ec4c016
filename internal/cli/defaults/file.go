package defaults

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"allot.sh/allot/internal/inspect/why"
	"allot.sh/allot/internal/textfile"
)

const maxBytes = 64 << 10

// The keys are names of flags. None chooses the cluster, the namespace or the command, or lifts a check: a project's file may be a stranger's.
var (
	listKeys = []string{"env", "volume", "secret", "port"}
	keys     = append([]string{
		"image", "gpus", "gpu-memory", "cpu", "memory", "shm", "workdir", "retries", "queue", "pool", "priority", "preemptibility",
		"min-runtime", "max-runtime", "topology", "require-level", "prefer-level",
	}, listKeys...)
)

func isList(key string) bool { return slices.Contains(listKeys, key) }

// setting is one value for a flag.
type setting struct {
	key, value string
	path       string
	line       int
}

func (s setting) place() string { return fmt.Sprintf("%s: line %d", s.path, s.line) }

func readFile(path string) ([]setting, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	settings, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := range settings {
		settings[i].path = path
	}
	return settings, nil
}

func parse(r io.Reader) (settings []setting, _ error) {
	root, err := textfile.ReadYAML(r, maxBytes)
	if root == nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: expected keys and values, such as `gpus: 8`", root.Line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(root.Content, 2) {
		typed, line := pair[0].Value, pair[0].Line
		key := strings.ReplaceAll(strings.ToLower(typed), "_", "-")
		if near := why.Near(key, keys); !slices.Contains(keys, key) && len(near) > 0 {
			return nil, fmt.Errorf("line %d: unknown key %q; did you mean %s?", line, typed, strings.Join(near, " or "))
		} else if !slices.Contains(keys, key) {
			return nil, fmt.Errorf("line %d: unknown key %q; the keys are %s", line, typed, strings.Join(keys, ", "))
		}
		if seen[key] {
			return nil, fmt.Errorf("line %d: %s is set twice", line, key)
		}
		some, err := valuesOf(key, pair[1])
		if err != nil {
			return nil, err
		}
		settings, seen[key] = append(settings, some...), true
	}
	return settings, nil
}

// valuesOf takes each value as it is spelled, so that 010 and 1.10 stay what they are.
func valuesOf(key string, node *yaml.Node) (settings []setting, _ error) {
	values, names := []*yaml.Node{node}, []*yaml.Node(nil)
	switch {
	case node.Kind == yaml.SequenceNode && (isList(key) || key == "pool"):
		values = node.Content
	case node.Kind == yaml.MappingNode && key == "env":
		values = nil
		for pair := range slices.Chunk(node.Content, 2) {
			names, values = append(names, pair[0]), append(values, pair[1])
		}
	}
	for i, value := range values {
		if value.Kind != yaml.ScalarNode || value.Tag == "!!null" || strings.HasPrefix(value.Tag, "!") && !strings.HasPrefix(value.Tag, "!!") {
			return nil, fmt.Errorf("line %d: expected a plain value for %s; put quotes around one that has `: ` in it, is empty or begins with a sign", value.Line, key)
		}
		s := setting{key: key, value: value.Value, line: value.Line}
		if names != nil {
			s.value = names[i].Value + "=" + s.value
		}
		if key == "pool" && i > 0 {
			settings[0].value += "," + s.value
		} else {
			settings = append(settings, s)
		}
	}
	return settings, nil
}
