package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// ReadYAML returns the only document of a file, or nil if the file has nothing in it.
func ReadYAML(r io.Reader, limit int64) (root *yaml.Node, _ error) {
	text, err := Read(r, limit)
	if err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s; the file must be YAML, indented with plain spaces", strings.TrimPrefix(err.Error(), "yaml: "))
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document, where one is expected", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// ReadYAMLAsJSON gives the values of a file's only document the meaning that they have for kubectl.
// Keys are names, and stay as they are spelled, where kubectl would read N as false and 010 as 8.
func ReadYAMLAsJSON(r io.Reader, limit int64) ([]byte, error) {
	root, err := ReadYAML(r, limit)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return []byte("null"), nil
	}
	if err := quoteKeys(root); err != nil {
		return nil, err
	}
	return YAMLToJSON(root)
}

// YAMLToJSON hands a node from the library that knows each line of a file to the one that reads values as kubectl does.
func YAMLToJSON(node *yaml.Node) ([]byte, error) {
	spellOut(node)
	text, err := yaml.Marshal(node)
	if err != nil {
		return nil, err
	}
	return kubeyaml.YAMLToJSON(text)
}

// spellOut restyles the values that the library would write back as others: it makes an empty string
// of one that is left out between braces, and adds lines to a block of text or misjudges its indent.
func spellOut(node *yaml.Node) {
	if node.Tag == "!!null" && node.Value == "" {
		node.Value = "null"
	}
	if isBlock := node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0; isBlock || strings.Contains(node.Value, "\n") {
		node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		spellOut(child)
	}
}

// quoteKeys also refuses a key that a mapping has twice.
func quoteKeys(node *yaml.Node) error {
	seen := map[string]bool{}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && child.Kind == yaml.ScalarNode && child.Tag != "!!merge" {
			if seen[child.Value] {
				return fmt.Errorf("line %d: %.80q is already set", child.Line, child.Value)
			}
			seen[child.Value] = true
			child.Tag, child.Style = "!!str", yaml.DoubleQuotedStyle
		}
		if err := quoteKeys(child); err != nil {
			return err
		}
	}
	return nil
}
