package textfile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/textfile"
)

func TestYAMLAsJSON(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for text, want := range map[string]string{
		"":                                     "null",
		"# nothing\n":                          "null",
		"{a: , b: {c: }}\n":                    `{"a":null,"b":{"c":null}}`,
		"---\n---\na: 1\n---\n":                `{"a":1}`,
		"{N: a, no: b, 010: c, 1e3: d}":        `{"010":"c","1e3":"d","N":"a","no":"b"}`,
		"a: [{on: yes, off: 'yes', ~: 0o10}]":  `{"a":[{"off":"yes","on":true,"~":8}]}`,
		"a: &a {x: 1}\nb: {<<: *a, y: 2}":      `{"a":{"x":1},"b":{"x":1,"y":2}}`,
		"a: |\n  one\n   two\nb: 2027-01-02\n": `{"a":"one\n two\n","b":"2027-01-02"}`,
		"a: 1\n---\nb: 2":                      "line 2: a second document",
		"\n\na: 1\n\n'a': 2":                   `line 5: "a" is already set`,
		"a:\n\tb: 1":                           "line 2: found character that cannot start any token; the file must be YAML",
		bomb.String():                          "excessive aliasing",
	} {
		read, err := textfile.ReadYAMLAsJSON(strings.NewReader(text), 4096)
		if err == nil && string(read) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %s and %v, want %s", text, read, err, want)
		}
	}
}

func FuzzYAMLAsJSON(f *testing.F) {
	f.Add("a: &a {x: 1, N: [no, 010]}\nb: {<<: *a, ? [c] : 2}\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		if read, err := textfile.ReadYAMLAsJSON(strings.NewReader(text), 4096); err == nil && !json.Valid(read) {
			t.Errorf("%q gives %q", text, read)
		}
	})
}

func TestYAMLValuesAreThoseOfKubectl(t *testing.T) {
	for _, text := range []string{
		"a: >\n  for f in *; do\n    echo $f\n  done\n",
		"a: >-\n  one\n  two\n\n  three\n    four\n",
		"a: >+\n  one\n\n\nb: 1\n",
		"a: >2\n    one\n  two\n  three\n",
		"a: |\n\n  one\n",
		"a:\n- |2\n    one\n  two\n",
		"a: |\n  \tone\n  two \n",
		"a: |-\n  yes\n",
		"a:\n- |2-\n    one\n",
		"a: !!binary |\n  b25l\n",
		"a: [1:30, 2027-01-02T03:04:05Z, 'yes', 1_000, ~]\n",
		"a: one\n  two\n\n  three\n",
	} {
		want, wantErr := yaml.YAMLToJSON([]byte(text))
		got, err := textfile.ReadYAMLAsJSON(strings.NewReader(text), 4096)
		if string(got) != string(want) || (err == nil) != (wantErr == nil) {
			t.Errorf("%q gives %s and %v, want %s and %v", text, got, err, want, wantErr)
		}
	}
}
