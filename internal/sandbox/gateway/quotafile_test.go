package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheFileOfQuotas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "quotas.yaml")
	for text, want := range map[string]string{
		"":                           "{{10000 100 109951162777600 -1 -1} 0}",
		`{"default":{"disk":"1Gi"}}`: "{{10000 100 1073741824 -1 -1} 0}",
		"\ufeffDefault:\r\n  Sandboxes: 5\r\n  maxLifetime: 1s\r\ntenants:\r\n  ada: {awakeGpus: 0, disk: -1}\r\n": "{{5 100 -1 -1 0} 1000000000}",
		"default: {maxLifetime: 1h, sandboxes: 2000000}\ntenants: {ada: {maxLifetime: -1}, bob: {templates: 1}}":   "{{2000000 100 109951162777600 -1 -1} 0}",
		"tenants: {ada: {awakeMemory: 512m}}": `quotas.yaml: tenants.ada.awakeMemory: "512m" is not a size`,
		"tenants: {ada: {memory: 1Gi}}":       "tenants.ada.memory: the fields are",
		"tenants: {Ada: {}}":                  "lower-case",
		"tenants: {ada: {}, ada: {}}":         "already set",
		"default: {sandboxes: -2}":            "default.sandboxes: \"-2\" is not a whole number",
		"default: {sandboxes: }":              "not a whole number",
		"default: {maxLifetime: 30}":          "not a positive duration",
		"default: {}\n---\ntenants: {}":       "line 2: a second document",
		"ada: {sandboxes: 1}":                 `unknown field "ada"`,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		read, err := readQuotas(path)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(read.of("ada"))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestATenantsNameIsReadAsItIsSpelled(t *testing.T) {
	for _, tenant := range []string{"no", "007", "1e3"} {
		read, err := parseQuotas(strings.NewReader("tenants: {" + tenant + ": {sandboxes: 3}}"))
		if err != nil || read.of(tenant).Limits.Sandboxes != 3 {
			t.Errorf("the quotas with %s are %+v: %v", tenant, read, err)
		}
	}
}

func FuzzParseQuotas(f *testing.F) {
	f.Add("default: {disk: 1Ti, sandboxes: 5, maxLifetime: 1h}\ntenants: {ada: {awakeMemory: 9999999Pi, awakeGPUs: -1}}")
	f.Add("tenants: {ada: {disk: 1.5Gi, templates: '3'}}")
	f.Fuzz(func(t *testing.T, text string) {
		if read, err := parseQuotas(strings.NewReader(text)); err == nil {
			q := read.of("ada")
			if min(q.Limits.Sandboxes, q.Limits.Templates, q.Limits.Disk, q.Limits.AwakeMemory, q.Limits.AwakeGPUs) < -1 || q.MaxLifetime < 0 {
				t.Fatalf("%q gives %+v", text, q)
			}
		}
	})
}
