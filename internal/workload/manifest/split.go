package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"

	"allot.sh/allot/internal/textfile"
)

// maxBytes bounds a file, and also its documents once aliases are expanded.
const maxBytes = 16 << 20

var (
	errTooLarge = fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20)
	notFinite   = regexp.MustCompile(`(?i)^[-+]?\.(inf|nan)$`)
)

// split returns each document of a file as JSON.
func split(r io.Reader) ([][]byte, error) {
	text, err := textfile.Read(r, maxBytes)
	if err != nil {
		return nil, err
	}
	if documents, ok := splitJSON(text); ok {
		return documents, nil
	}
	return splitYAML(text)
}

// splitJSON reads JSON values that follow one another, which YAML does not allow.
func splitJSON(text []byte) (documents [][]byte, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

func splitYAML(text []byte) ([][]byte, error) {
	var documents [][]byte
	size := 0
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		document, err := nextYAML(decoder)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if size += len(document); size > maxBytes {
			err = errTooLarge
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %s", len(documents)+1, describe(err))
		}
		documents = append(documents, document)
	}
}

func nextYAML(decoder *yaml.Decoder) ([]byte, error) {
	var node yaml.Node
	if err := decoder.Decode(&node); err != nil {
		return nil, err
	}
	if _, err := measure(&node, map[*yaml.Node]int{}); err != nil {
		return nil, err
	}
	return textfile.YAMLToJSON(&node)
}

// measure returns the size of a node with its aliases expanded, and refuses
// on the way what JSON cannot hold. It notes the size of each anchor in anchors.
func measure(node *yaml.Node, anchors map[*yaml.Node]int) (int, error) {
	if node.Tag == "!!float" && notFinite.MatchString(node.Value) {
		return 0, fmt.Errorf("line %d: %s is not a finite number", node.Line, node.Value)
	}
	size := 1 + len(node.Value) + anchors[node.Alias]
	keys := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if keys[child.Value] {
				return 0, fmt.Errorf("line %d: duplicate field %q", child.Line, child.Value)
			}
			keys[child.Value] = true
		}
		childSize, err := measure(child, anchors)
		if err != nil {
			return 0, err
		}
		if size += childSize; size > maxBytes {
			return 0, errTooLarge
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size, nil
}
