package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	redYAML  = "apiVersion: toys/v1\nkind: Ball\nmetadata: {name: red}\nspec: {size: 1}\n"
	blueYAML = "apiVersion: toys/v1\nkind: Ball\nmetadata: {name: blue}\nspec: {size: 2}\n"
	redJSON  = `{"apiVersion": "toys/v1", "kind": "Ball", "metadata": {"name": "red"}, "spec": {"size": 1}}`
	blueJSON = `{"apiVersion": "toys/v1", "kind": "Ball", "metadata": {"name": "blue"}, "spec": {"size": 2}}`
	twoYAML  = redYAML + "---\n" + blueYAML
)

// balls loads and decodes a text, and describes each object in it.
func balls(text string) ([]string, error) {
	objects, err := Load([]string{"-"}, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	var found []string
	for _, object := range objects {
		var ball struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Metadata   map[string]string `json:"metadata"`
			Spec       struct {
				Size int `json:"size"`
			} `json:"spec"`
		}
		if err := object.Decode(&ball); err != nil {
			return nil, err
		}
		found = append(found, fmt.Sprintf("%s %s %s %d", object.Kind.GroupVersion(), object.Kind.Kind, object.Name, ball.Spec.Size))
	}
	return found, nil
}

func TestEveryLayoutGivesTheSameObjects(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoYAML)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"documents":       twoYAML,
		"empty documents": "---\n# nothing\n---\n" + twoYAML + "---\n",
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(twoYAML, "\n", "\r\n"),
		"UTF-16":          utf16,
		"JSON stream":     redJSON + "\n" + blueJSON,
		"JSON documents":  redJSON + "\n---\n" + blueJSON,
		"List":            `{"apiVersion": "v1", "kind": "List", "metadata": {}, "items": [` + redJSON + "," + blueJSON + "]}",
		"typed list with a merged anchor": `
apiVersion: toys/v1
kind: BallList
items:
- {metadata: {name: red}, spec: &small {size: 1}}
- {metadata: {name: blue}, spec: {<<: *small, size: 2}}`,
	} {
		got, err := balls(text)
		if want := []string{"toys/v1 Ball red 1", "toys/v1 Ball blue 2"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestErrorsSayWhere(t *testing.T) {
	second := func(old, replacement string) string {
		return redYAML + "---\n" + strings.Replace(blueYAML, old, replacement, 1)
	}
	aliases := []string{"a0: &a0 x"}
	for i := range 40 {
		aliases = append(aliases, fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]", i+1, i))
	}
	for _, test := range []struct{ text, want string }{
		{second("size", "sise"), `document 2 (Ball blue): unknown field "spec.sise"`},
		{second("size", "Size"), `document 2 (Ball blue): unknown field "spec.Size"`},
		{second("2", "big"), `document 2 (Ball blue): spec.size: expected a whole number, found string`},
		{second("2", "2, size: 3"), `document 2: line 9: duplicate field "size"`},
		{second("2", ".nan"), `document 2: line 9: .nan is not a finite number`},
		{second("2}", "2"), `document 2: yaml: line`},
		{second("blue", "red"), `document 2 (Ball red): already defined in standard input: document 1`},
		{second("blue", `"\e[2J"`), `document 2: apiVersion, kind, metadata.namespace or metadata.name has an unprintable`},
		{second("kind: Ball\n", ""), `document 2: kind is missing`},
		{second("apiVersion: toys/v1\n", ""), `document 2: apiVersion is missing`},
		{second("toys/v1", "a/b/c"), `document 2: apiVersion "a/b/c" is not GROUP/VERSION`},
		{strings.Replace(redJSON, `1}`, `1, "size": 2}`, 1), `document 1 (Ball red): duplicate field "spec.size"`},
		{"apiVersion: v1\nkind: List\nitems: [" + redJSON + ", {}]", `document 1, item 2: kind is missing`},
		{"job,queue\n", `document 1: expected a Kubernetes object`},
		{strings.Join(aliases, "\n"), `document 1: larger than the limit of 16 MiB`},
		{strings.Repeat("#", maxBytes+1), `larger than the limit of 16 MiB`},
	} {
		_, err := balls(test.text)
		if err == nil || !strings.HasPrefix(err.Error(), "standard input: "+test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestDuplicatesAreFoundAcrossFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "balls.yaml")
	if err := os.WriteFile(path, []byte(twoYAML), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Load([]string{path, "-"}, strings.NewReader(blueJSON))
	if want := "standard input: document 1 (Ball blue): already defined in " + path + ": document 2"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{twoYAML, redJSON + blueJSON, "kind: List\napiVersion: v1\nitems: [null]", "a: &a [*a]", "? [a]\n: b", "\xff\xfea\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := balls(text)
		if err != nil && (!strings.HasPrefix(err.Error(), "standard input: ") || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("the error is not one plain line that names the file: %q", err)
		}
	})
}
